def counts(sentences):
    return [[sentence.count(letter) for letter in "ehikoprs"] for sentence in sentences]
