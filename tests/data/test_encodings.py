"""The key `encoding`, and the warning for an encoding that is only a guess."""

import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.corpora import corpus_input, corpus_pairs, corpus_sentences
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from tests.data.samples import EXPECTED, FILES, catalogue_of, load_file, records, resolve, stories, write

POLISH = "".join(f"Zażółć gęślą jaźń {number}. <eos> Łukasz śpi.\n" for number in range(10))


def corpus(folder, content, task="sentences", name="a.txt", **spec):
    write(folder, {name: content})
    return corpus_input(catalogue_of(folder, mine={"task": task, "path": name, **spec}), "mine", task)


@pytest.mark.parametrize("name", FILES)
def test_every_layout_is_read_in_the_named_encoding(tmp_path, name):
    _, task, ending, content = FILES[name]
    dataset = load_file(tmp_path, task, ending, content.encode("mac-roman"), encoding="mac-roman")
    assert records(dataset) == sorted(EXPECTED[task])


def test_a_dataset_that_reads_the_same_keeps_its_id(tmp_path, caplog):
    write(tmp_path, {"old.txt": POLISH.encode("cp1250"), "new.txt": POLISH})
    expected = resolve(tmp_path, task="ordering", path="new.txt").identity
    for path, encoding in [("new.txt", "utf-8"), ("old.txt", "cp1250"), ("old.txt", 1250)]:
        assert resolve(tmp_path, task="ordering", path=path, encoding=encoding).identity == expected
    assert not caplog.text


def test_ascii_with_a_control_character_is_no_guess(tmp_path, caplog):
    corpus(tmp_path, stories(50) + "One \x0f mark. <eos> It stays.\n")
    assert not resolve(tmp_path, task="ordering", path="a.txt").missing
    assert not caplog.text


@pytest.mark.parametrize("task", ["ordering", "sentences"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Jedzenie było świetne. <eos> Obsługa też jest miła, dziękuję.", "cp1250"),
        ("Yemekler çok güzeldi. <eos> Herkes çok ilgiliydi, değil mi, teşekkür ederiz.", "cp1254"),
        ("Еда была прекрасной. <eos> Персонал был вежливым.", "koi8-r"),
    ],
)
def test_a_file_that_the_guess_would_garble_is_refused_until_its_encoding_is_named(tmp_path, task, text, encoding):
    def read(**spec):
        catalogue = catalogue_of(tmp_path, mine={"task": task, "path": "a.txt", **spec})
        if task == "sentences":
            return next(corpus_sentences(corpus_input(catalogue, "mine", task).location))
        return " <eos> ".join(load_dataset(dataset_input(catalogue, "mine").location).splits["test"][0].sentences)

    write(tmp_path, {"a.txt": "".join(f"{text} {number}\n" for number in range(30)).encode(encoding)})
    with pytest.raises(InputError, match=rf"a\.txt: .*may be \S+ or {encoding}.*with `encoding:`"):
        read()
    assert read(encoding=encoding).startswith(text)


def test_a_guess_is_warned_of_at_every_plan(tmp_path, caplog):
    content = "".join(f"Le dîner {n} était très bon. <eos> C'est à côté de l'hôtel.\n" for n in range(9)).encode(
        "cp1252"
    )
    for _ in range(2):
        corpus(tmp_path, content)
        resolve(tmp_path, task="ordering", path="a.txt")
    assert caplog.text.count(f"which is a guess ({tmp_path}/a.txt). Confirm or correct it with `encoding:`") == 4


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (POLISH, "cp-polish", r"datasets\.mine.*unknown encoding 'cp-polish'"),
        (POLISH, "base64", "unknown encoding 'base64'"),
        (POLISH, "cp1250", r"a\.txt: this file is utf-8, but `encoding` is cp1250"),
        (POLISH.encode("utf-16"), "latin-1", "this file is utf-16, but"),
        (POLISH.encode("cp1250"), "utf-8", r"a\.txt, line 1: this is not valid utf-8"),
        (POLISH, "utf-16", "line 1: this is not valid utf-16"),
    ],
    ids=range(6),
)
def test_an_unknown_or_wrong_encoding_is_refused(tmp_path, content, encoding, message):
    with pytest.raises(InputError, match=message):
        corpus(tmp_path, content, encoding=encoding)
    with pytest.raises(InputError, match=message):
        resolve(tmp_path, task="ordering", path="a.txt", encoding=encoding)


def test_the_id_of_a_corpus_changes_only_with_its_text(tmp_path):
    def identities(content, *encodings):
        return [corpus(tmp_path, content, encoding=encoding).identity for encoding in encodings]

    for content, encoding in [(b"plain\n", "cp1250"), ("Жизнь прекрасна\n".encode("cp1251"), "windows-1251")]:
        detected, named = identities(content, None, encoding)
        assert detected == named
    western, central = identities("Łukasz\n".encode("cp1250"), "cp1252", "cp1250")
    assert western != central
    assert set(western) == {"task", "column", "layout", "files"}


def test_a_corpus_is_read_in_the_named_encoding(tmp_path):
    sentences = corpus(tmp_path, POLISH.encode("cp1250"), encoding="cp1250")
    assert list(corpus_sentences(sentences.location)) == POLISH.splitlines()
    table = "sentence1,sentence2,score\nŁoś,śpi,1\nżółw,je,2\n".encode("cp1250")
    pairs = corpus(tmp_path, table, "sts", "a.csv", encoding="cp1250")
    assert corpus_pairs(pairs.location) == ([("Łoś", "śpi", 1), ("żółw", "je", 2)], 0)
