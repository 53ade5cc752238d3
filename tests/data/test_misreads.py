"""Files that could be read as something that they are not: each gives the right records, or names the cause."""

import json
import re

import pytest

from sentlm.data.corpora.triples import count_unscored, read_scored_pairs
from sentlm.data.datasets.known import KNOWN
from sentlm.errors import InputError
from sentlm.stages.inputs.corpora import corpus_input
from sentlm.stages.inputs.datasets import dataset_input
from tests.data.samples import EXPECTED, FILES, STORIES, catalogue_of, jsonl, load, load_file, records, table, write

ROLES = ("Facts", "Finding of first court", "Argument", "Reason for the ruling of the court on the matter of the goods")
GOODS = ["barley", "timber", "wool", "salt", "iron", "tea", "rope", "flax", "coal", "silk"]


def case(goods, stop="."):
    sentences = (f"A buyer ordered {goods}", f"The {goods} was sound", f"The {goods} came late", f"Late {goods} is bad")
    return [(sentence + stop, role) for sentence, role in zip(sentences, ROLES, strict=True)]


def every_record(dataset):
    return sorted(record for split in dataset.splits for record in records(dataset, split))


def lines(rows, label_first=False, delimiter="\t"):
    return table([row[::-1] if label_first else row for row in rows], delimiter)


@pytest.mark.parametrize("stop", [".", ""])
@pytest.mark.parametrize("delimiter", "\t;,")
@pytest.mark.parametrize("label_first", [True, False])
@pytest.mark.parametrize("form", ["a file each", "marks", "empty lines"])
def test_labels_of_any_length_stand_on_either_side(tmp_path, form, label_first, delimiter, stop):
    texts = [lines(case(goods, stop), label_first, delimiter) for goods in GOODS]
    files = {
        "a file each": {f"docs/{number}.txt": text for number, text in enumerate(texts)},
        "marks": {"docs/all.txt": "".join(f"###{number}\n{text}\n" for number, text in enumerate(texts))},
        "empty lines": {"docs/all.txt": "\n".join(texts)},
    }
    write(tmp_path, files[form])
    expected = sorted((tuple(s for s, _ in case(goods, stop)), tuple(map(str.lower, ROLES))) for goods in GOODS)
    assert every_record(load(tmp_path, task="labelling", path="docs")) == expected
    ordered = load(tmp_path, task="ordering", path="docs", layout="pubmed")
    assert every_record(ordered) == [(sentences, ()) for sentences, _ in expected]


@pytest.mark.parametrize("stop", [".", ""])
@pytest.mark.parametrize(("label_first", "side"), [(True, "first"), (False, "last")])
def test_a_column_of_labels_is_never_ordered_as_a_sentence(tmp_path, label_first, side, stop):
    write(tmp_path, {f"docs/{goods}.txt": lines(case(goods, stop), label_first) for goods in GOODS})
    with pytest.raises(InputError, match=f"the {side} column holds labels.*`layout: pubmed`"):
        load(tmp_path, task="ordering", path="docs")
    with pytest.raises(InputError, match=r"second column.*`layout: pubmed`"):
        load(tmp_path, task="ordering", path="docs", layout="blocks")
    assert len(every_record(load(tmp_path, task="ordering", path="docs", layout="tabs"))) == 40


def test_ordering_reads_marked_lines_without_their_labels(tmp_path):
    text = "".join(f"###{goods}\n{lines(case(goods))}" for goods in GOODS)
    assert records(load_file(tmp_path, "ordering", ".txt", text))[0] == (tuple(s for s, _ in case("barley")), ())


LABELLED = "\n".join(lines(case(goods)) for goods in GOODS)
REFUSED = [
    ("ordering", table([(f"The tale of number {n}", *s) for n, s in enumerate(STORIES)], "\t"), "labels or titles"),
    ("ordering", "".join(" <eos> ".join(s) + "\tA label of five words\n" for s in STORIES), "beside the text"),
    ("ordering", table([" <eos> ".join(s), "Remarks"] for s in STORIES), "beside the text"),
    ("labelling", LABELLED + "\nFacts\tThe line is reversed.\n", "line 51: .*'Facts' stands where"),
    ("labelling", "Satz\tKlasse\n" + LABELLED, "line 1: this looks like a header"),
    ("classification", "\nText of the review,Stars out of five\nBad.,1\nGood.,5\nFine.,5\n", "line 2: .* a header"),
    ("labelling", "".join(f"It was {n}.\tIt is {n}.\n" for n in range(30)), "neither repeats"),
]


@pytest.mark.parametrize(("task", "content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_cells_that_are_not_what_they_seem_are_refused(tmp_path, task, content, message):
    with pytest.raises(InputError, match=message):
        load_file(tmp_path, task, ".txt", content)


@pytest.mark.parametrize(
    "content",
    [
        table([" <eos> ".join(story), ""] for story in STORIES),
        table([[*story, ""] for story in STORIES], ";"),
        "".join("; ".join(story) + "\n" for story in STORIES).replace('She said, "Come in; it is warm."', "Hm."),
        table([["text"], *([str(list(story))] for story in STORIES)]),
        table([["sentences"], *([str(story)] for story in STORIES)]),
    ],
    ids=["eos and an empty column", "cells and an empty column", "a space after ;", "a list as text", "tuples"],
)
def test_separators_and_brackets_never_stick_to_a_sentence(tmp_path, content):
    found = [sentences for sentences, _ in records(load_file(tmp_path, "ordering", ".csv", content))]
    assert [(each[0], each[-1]) for each in found] == [(each[0], each[-1]) for each in sorted(STORIES)]


@pytest.mark.parametrize("spell", [lambda labels: f"[{', '.join(labels)}]", str, " ".join])
def test_brackets_never_stick_to_a_label(tmp_path, spell):
    rows = [("sentences", "labels"), *((json.dumps(s), spell(labels)) for s, labels in EXPECTED["labelling"])]
    assert records(load_file(tmp_path, "labelling", ".csv", table(rows))) == sorted(EXPECTED["labelling"])


def test_the_one_label_of_one_sentence_may_have_several_words(tmp_path):
    rows = [("sentences", "labels"), *((json.dumps([sentence]), role) for sentence, role in case("tea"))]
    assert set(load_file(tmp_path, "labelling", ".csv", table(rows)).classes) == set(map(str.lower, ROLES))


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("sentences", "['One.' 'Two.']"),
        ("sentences", "['One.'\n \"It's two.\"]"),
        ("sentences", "array(['One.', 'Two.'], dtype=object)"),
        ("labels", "['a' 'b']"),
        ("labels", "[0 1]"),
        ("labels", "[0. 1.]"),
        ("labels", "[np.int64(0), np.int64(1)]"),
        ("text", "['One.' 'Two.']"),
    ],
)
def test_a_list_that_numpy_printed_is_named(tmp_path, column, cell):
    row = {column: cell} if column == "text" else {"sentences": '["One.", "Two."]', "labels": "a,b", column: cell}
    task = "ordering" if column == "text" else "labelling"
    with pytest.raises(InputError, match=rf"line 2: `{column}` .*numpy printed this array. Call `.tolist\(\)`"):
        load_file(tmp_path, task, ".csv", table([row.keys(), row.values()]))


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        ([10, 35, 70, 100], "look like scores"),
        (["a", "b", "a|c", "b"], r"several labels in one cell.*: a\|c"),
        (["a", "b", "a+b", "b"], "several labels in one cell"),
        ([1, 2, 3, 4], None),
        (["research and development", "sales", "a/b testing", "sales"], None),
    ],
)
def test_labels_that_may_be_no_classes_get_a_warning(tmp_path, labels, warning):
    rows = jsonl({"premise": f"P{n}.", "hypothesis": "H.", "label": label} for n, label in enumerate(labels * 3))
    write(tmp_path, {"rows.jsonl": rows})
    catalogue = catalogue_of(tmp_path, mine={"task": "nli", "path": "rows.jsonl"})
    dataset_input(catalogue, "mine")
    assert len(catalogue.warnings) == bool(warning)
    assert warning is None or re.search(warning, catalogue.warnings[0])


def test_the_data_command_shows_the_classes(project):
    write(
        project.folder, {f"data/csabstruct/{split}.jsonl": FILES["csabstruct"][3] for split in ("train", "dev", "test")}
    )
    shown = project.sentlm("data", "paper", "csabstruct", "--data", "data").stdout
    assert "3 classes, with their counts in train: background (4), method (4), result (4)" in shown


PAIRS = [("", "a", "b"), ("5", "c", "d"), ("NaN", "e", "f"), ("2,5", "g", "h")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pairs.tsv", table([("score", "sentence1", "sentence2"), *PAIRS], "\t")),
        ("sts-dev.csv", table([("news", "file", "2012", "7", *pair) for pair in PAIRS], "\t")),
        ("pairs.jsonl", jsonl({"score": s or None, "sentence1": a, "sentence2": b} for s, a, b in PAIRS)),
    ],
    ids=["table", "official", "jsonl"],
)
def test_unscored_pairs_are_left_out_and_counted(tmp_path, caplog, name, content):
    write(tmp_path, {name: content})
    assert read_scored_pairs([tmp_path / name]) == [("c", "d", 5.0), ("g", "h", 2.5)]
    assert count_unscored([tmp_path / name]) == 2
    for _ in range(2):  # the second plan finds the count in the store's cache
        catalogue = catalogue_of(tmp_path, mine={"task": "sts", "path": name})
        corpus_input(catalogue, "mine", "sts")
    assert caplog.messages == ["dataset mine: rows without a score left out (2)."] * 2


def test_every_built_in_download_is_over_https():
    assert {url.partition(":")[0] for known in KNOWN.values() for url in known.downloads} == {"https"}
