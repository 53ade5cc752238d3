import gzip
import json
import tracemalloc
from collections import Counter

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.corpora import corpus_sample
from sentlm.data.corpora.corpus_files import read_sentences
from sentlm.data.corpora.corpus_sample import Sample, choose, write_split
from sentlm.data.corpora.structured import DocumentSection, StructuredDocument, read_documents
from sentlm.data.corpora.triples import read_scored_pairs, read_triples
from sentlm.errors import InputError

SENTENCES = ['he said , " no', "a café ; two", "one more ."]


def written(folder, name, content):
    path = folder / name
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
    elif isinstance(content, list):
        path.write_text("\n".join(map(json.dumps, content)))
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", "\n".join(SENTENCES)),
        ("no ending", "\n\n  ".join(SENTENCES) + "\n \n"),
        ("windows.txt", "\r\n".join(SENTENCES).encode("cp1252")),
        ("wide.txt", "\r\n".join(SENTENCES).encode("utf-16")),
        ("separator.txt", "\n".join(SENTENCES).replace("one more", "one\u2028more")),
        ("packed.txt.gz", gzip.compress("\n".join(SENTENCES).encode(), mtime=0)),
        ("rows.jsonl", [{"id": 1, "text": each} for each in [*SENTENCES, None]]),
        ("rows.parquet", [{"Sentence": each} for each in SENTENCES]),
        ("table.csv", 'id,Text\n1,"he said , "" no"\n2,a café ; two\n3,one more .'),
        ("table.tsv", "text\tid\n" + "\n".join(f"{each}\t1" for each in SENTENCES)),
    ],
)
def test_every_form_gives_the_same_sentences(tmp_path, name, content):
    assert list(read_sentences([written(tmp_path, name, content)])) == SENTENCES


def sample(sentences, **options):
    splits, total = choose(lambda: iter(sentences), **{"size": 5, "held_out": 2, "seed": 0} | options)
    assert total == len(sentences)
    return {name: list(each) for name, each in splits.items()}


@given(st.lists(st.integers(0, 40).map(str), max_size=200), st.integers(1, 60), st.integers(0, 9), st.integers(1, 50))
def test_a_sample_is_exact_disjoint_and_the_same_for_any_block_size(sentences, size, seed, block):
    splits = sample(sentences, size=size, seed=seed)
    aside = splits["dev"] + splits["test"]
    assert len(set(aside)) == len(aside) == min(4, len(set(sentences)))
    others = Counter(each for each in sentences if each not in aside)
    assert len(splits["train"]) == min(size, others.total())
    assert Counter(splits["train"]) <= others
    larger = sample(sentences, size=size + 7, seed=seed)
    assert larger["test"] == splits["test"] and Counter(splits["train"]) <= Counter(larger["train"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus_sample, "BLOCK", block)
        assert sample(sentences, size=size, seed=seed) == splits


def test_a_sample_is_spread_over_the_whole_corpus():
    lines = [str(number) for number in range(50_000)]
    splits = sample(lines, size=5000, held_out=500)
    for name, expected in [("train", 500), ("test", 50)]:
        tenths = Counter(int(each) // 5000 for each in splits[name])
        assert len(tenths) == 10 and all(abs(count - expected) < 4 * expected**0.5 for count in tenths.values())
    assert sample(lines, seed=1) != sample(lines)
    assert sample([str(number) for number in range(20)])["test"] == ["3", "2"]  # stored samples rely on this draw


def test_drawing_holds_neither_the_corpus_nor_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_sample, "BLOCK", 256)

    def read():
        return (f"{number} é{'x' * 1000}" for number in range(30_000))

    tracemalloc.start()
    splits, _ = choose(read, size=20_000, held_out=10, seed=0)
    write_split(tmp_path, "train", splits["train"])
    train = Sample(tmp_path, "train")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "train.txt").stat().st_size / 10
    lines = (tmp_path / "train.txt").read_text().splitlines()
    assert (len(train), train.take([19_999, 0])) == (20_000, [lines[-1], lines[0]])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("official.csv", 'sent0,sent1,hard_neg\n"A, b.",N/A,"""No"""\nx,,z\n'),
        ("excel.csv", '\ufeffTriples\r\n Hard_Neg ;SENT0;sent1\r\n"""No""";A, b.;N/A\r\n;;\r\nz;x;'),
        ("hub.parquet", [{"anchor": "A, b.", "positive": "N/A", "negative": '"No"'}, {"anchor": "x"}]),
    ],
)
def test_triples_are_read_and_incomplete_ones_counted(tmp_path, name, content):
    assert read_triples([written(tmp_path, name, content)]) == ([("A, b.", "N/A", '"No"')], 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sts-dev.csv", 'news\tMSRpar\t2012\t0001\t2.500\t"He said\tNo.\tsource\tsource\n'),
        ("glue.tsv", 'index\tgenre\tfile\tyear\told\tsentence1\tsentence2\tscore\n0\tn\tf\ty\t1\t"He said\tNo.\t2.5\n'),
        ("german.csv", 'Sentence 1;Sentence 2;Score\n"""He said";No.;2,5'),
        ("hub.jsonl", [{"sentence1": '"He said', "sentence2": "No.", "score": 2.5}]),
    ],
)
def test_scored_pairs_are_read(tmp_path, name, content):
    assert read_scored_pairs([written(tmp_path, name, content)]) == [('"He said', "No.", 2.5)]


LOBSTER = StructuredDocument(
    "Lobster",
    [
        DocumentSection("", 0, ["It is a well-known animal. It is blue.", "It has claws."]),
        DocumentSection("Eggs", 2, ["They hatch."]),
        DocumentSection("Range", 1, ["The Atlantic."]),
    ],
)
CRAB = StructuredDocument("Crab", [DocumentSection("", 0, ["It walks."])])
WIKITEXT = (
    " \n = Lobster = \n \n It is a well @-@ known animal. It is blue. \n It has claws. \n \n = = Life = = \n \n"
    " = = = Eggs = = = \n \n They hatch. \n \n = = Range = = \n The Atlantic. \n \n = Crab = \n \n It walks. \n"
)
BODY = (
    "It is a *well-known* [animal](x.md).\nIt is `blue`.\n\n```\n# not a title\n```\n\n- It has claws.\n\n"
    "![photo](x.png)\n\n| a |\n|---|\n| b |\n\n## Life\n\n#### Eggs ####\n\n"
    "They hatch.\n\nRange\n-----\nThe Atlantic.\n"
)
LEAD = LOBSTER.sections[0].paragraphs
EGGS, RANGE = {"title": "Eggs", "paragraphs": ["They hatch."]}, {"title": "Range", "paragraphs": ["The Atlantic."]}
WALKS = {"title": "Crab", "text": "It walks."}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wiki.tokens", WIKITEXT),
        ("mediawiki.txt", WIKITEXT.replace("= = =", "===").replace("= =", "==").encode("utf-16")),
        ("hub.parquet", [{"text": line} for line in WIKITEXT.splitlines(keepends=True)]),
        ("pages.md", f"# Lobster\n{BODY}\n# Crab\nIt walks."),
        ("pages.txt", f"# Lobster\n{BODY}\n# Crab\nIt walks.".replace("\n", "\r\n")),
        ("front.md", f'---\ntitle: "Lobster"\ndraft: no\n---\n{BODY}\n# Crab\nIt walks.'),
        ("text.jsonl", [{"title": "Lobster", "text": f"# Lobster\n{BODY}"}, WALKS]),
        ("nested.jsonl", [{"title": "Lobster", "paragraphs": LEAD, "sections": [{"sections": [EGGS]}, RANGE]}, WALKS]),
        ("flat.jsonl", [{"title": "Lobster", "paragraphs": LEAD, "sections": [EGGS | {"level": 2}, RANGE]}, WALKS]),
    ],
)
def test_every_layout_gives_the_same_documents(tmp_path, name, content):
    assert list(read_documents([written(tmp_path, name, content)])) == [LOBSTER, CRAB]


def test_sentences_that_come_apart_stay_as_they_are(tmp_path):
    path = written(tmp_path, "split.jsonl", [{"paragraphs": [["No. Really.", " "], []]}])
    assert list(read_documents([path])) == [StructuredDocument("", [DocumentSection("", 0, [("No. Really.",)])])]


READERS = {
    "sentences": lambda paths: list(read_sentences(paths)),
    "triples": read_triples,
    "pairs": read_scored_pairs,
    "documents": lambda paths: list(read_documents(paths)),
}


@pytest.mark.parametrize(
    ("reader", "name", "content", "message"),
    [
        ("sentences", "a.txt", "version https://git-lfs.github.com/spec/v1\n", "line 1: this is a Git LFS pointer"),
        ("sentences", "a.jsonl", [{"text": "a"}, {"body": "b"}], "line 2: expected text or sentence, and found body"),
        ("sentences", "a.jsonl", [{"text": ["a"]}], r"line 1: expected text, and found \['a'\]"),
        ("sentences", "a.jsonl", [{"text": "\ud83d"}], "line 1: .* surrogate"),
        ("triples", "a.csv", "a,b,c\n", "no usable header.*with the columns sent0,sent1,hard_neg"),
        ("triples", "a.csv", "sent0,sent1,hard_neg\na,b,c\na,b,c,d\n", "line 3: this row has more cells"),
        ("pairs", "a.csv", "g\tf\ty\t1\t5\ta\tb\ng\tf\ty\t2\t5\ta\n", "line 2: found 6 tab-separated fields"),
        ("pairs", "a.csv", "sentence1,sentence2,score\na,b,inf\n", "line 2: the score 'inf' is not a number"),
        ("documents", "a.txt", "Only prose.\n", "found no heading"),
        ("documents", "a.jsonl", [{"title": "a"}], "line 1: a document needs `sections`, `paragraphs` or `text`"),
        ("documents", "a.jsonl", [{"sections": [{"title": "a", "text": "b"}]}], "line 1: .* under `paragraphs`"),
        ("documents", "a.jsonl", [{"sections": [EGGS | {"level": "two"}]}], "line 1: a section's level"),
    ],
)
def test_what_is_broken_is_refused_with_its_place(tmp_path, reader, name, content, message):
    with pytest.raises(InputError, match=message):
        READERS[reader]([written(tmp_path, name, content)])


KEYS = st.sampled_from(["text", "title", "sections", "paragraphs", "level", "sentence1", "sentence2", "score"])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text("a=# \n", max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
SEEDS = st.sampled_from([WIKITEXT, BODY, 'sent0,sent1,hard_neg\n"a, b",c,d\n', "g\tf\ty\t1\t5\ta\tb\n" * 2])


@given(SEEDS, st.integers(0, 200), st.integers(0, 9), st.binary(max_size=4), st.dictionaries(KEYS, VALUES))
def test_damage_gives_records_or_a_clear_error(tmp_path, text, start, length, junk, record):
    damaged = text.encode()[:start] + junk + text.encode()[start + length :]
    paths = [written(tmp_path, name, damaged) for name in ("a.txt", "a.md", "a.csv", "a.jsonl")]
    for path in [*paths, written(tmp_path, "b.jsonl", [record])]:
        for read in READERS.values():
            try:
                read([path])
            except InputError as error:
                assert str(error).startswith(str(path))
