"""Small tasks in the layouts that SentEval's download script leaves, and vectors from which they can be learnt."""

import random
import zlib

import numpy as np

WORDS = [f"w{number}" for number in range(30)]
SUBSETS = ("FNWN", "headlines", "OnWN")
TREC = ("ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM")
ENTAILMENT = ("CONTRADICTION", "NEUTRAL", "ENTAILMENT")


def lookup(sentences):
    """The mean of a random vector for each word."""

    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=12)

    return np.array([np.mean([vector(word) for word in each.split()], axis=0) for each in sentences], np.float32)


def write_transfer_files(folder, rows=60, seed=0):
    chance = random.Random(seed)

    def sentence(label):
        return " ".join([WORDS[label], *chance.choices(WORDS, k=chance.randint(1, 5))])

    def pair():
        """Two sentences, and a score that rises with the words that they share."""
        words, shared = chance.choices(WORDS, k=5), chance.randint(0, 4)
        other = [*words[:shared], *chance.choices(WORDS, k=chance.randint(1, 5 - shared))]
        return " ".join(words), " ".join(other), round(1 + shared * 0.8 + chance.random() * 0.8, 2)

    def write(name, lines):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines))

    def pairs(count=rows):
        return [pair() for _ in range(count)]

    for name in ("MR/rt-polarity", "CR/custrev", "MPQA/mpqa"):
        write(f"{name}.pos", [sentence(1) for _ in range(rows)])
        write(f"{name}.neg", ["", *(sentence(0) for _ in range(rows))])
    write("SUBJ/subj.objective", [sentence(1) for _ in range(rows)])
    write("SUBJ/subj.subjective", [sentence(0) for _ in range(rows)])
    for name in ("train_5500", "TREC_10"):
        write(f"TREC/{name}.label", [f"{TREC[n % 6]}:other {sentence(n % 6)}" for n in range(rows)])
    for name in ("train", "test"):
        lines = [f"{int(score > 3)}\t1\t2\t{a}\t{b}" for a, b, score in pairs()]
        write(f"MRPC/msr_paraphrase_{name}.txt", ["\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String", *lines])
    for split, sick in (("train", "train"), ("dev", "trial"), ("test", "test_annotated")):
        write(f"SST/binary/sentiment-{split}", [f"{sentence(n % 2)}\t{n % 2}" for n in range(rows)])
        write(f"SST/fine/sentiment-{split}", [f"{n % 5} {sentence(n % 5)}" for n in range(rows)])
        write(f"STS/STSBenchmark/sts-{split}.csv", [f"g\tf\t2012\t1\t{s - 1:.2f}\t{a}\t{b}" for a, b, s in pairs()])
        lines = [f"7\t{a}\t{b}\t{score}\t{ENTAILMENT[int(score / 2)]}" for a, b, score in pairs()]
        write(f"SICK/SICK_{sick}.txt", ["pair_ID\tsentence_A\tsentence_B\trelatedness_score\tjudgment", *lines])
    for number, subset in enumerate(SUBSETS, 1):
        found = pairs(rows * number // 2)
        write(f"STS/STS13-en-test/STS.input.{subset}.txt", [f"{a}\t{b}" for a, b, _ in found])
        write(f"STS/STS13-en-test/STS.gs.{subset}.txt", ["", *(score for *_, score in found[1:-1]), ""])
    return folder
