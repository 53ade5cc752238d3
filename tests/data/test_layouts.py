"""Every layout gives the same records, however its file was saved."""

import csv
import gzip
import json
import unicodedata

import pyarrow
import pyarrow.parquet
import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.datasets import dataset_summary
from tests.data import samples
from tests.data.samples import EXPECTED, FILES, PAIRS, STORIES, TABLES, jsonl, load, load_file, records, table, write

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "no final newline": str.rstrip,
    "empty lines around": lambda text: f"\n \n{text}\n\n",
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "gzip": lambda text: gzip.compress(text.encode()),
    "line separators inside": lambda text: text.replace("his keys", "his\u2028keys").replace("e sofa", "e\x85sofa"),
}
SPREADSHEET = {
    "semicolons": lambda rows: table(rows, ";"),
    "all quoted": lambda rows: table(rows, "\t", quoting=csv.QUOTE_ALL),
    "empty rows": lambda rows: table([rows[0], [], rows[1], [""] * len(rows[0]), *rows[2:], []]),
    "title": lambda rows: table([["My data, second draft", *[""] * (len(rows[0]) - 1)], [], *rows], ";"),
    "excel's sep line": lambda rows: "sep=;\n" + table(rows, ";"),
    "header case": lambda rows: table([[f" {name.upper().replace('_', ' ')} " for name in rows[0]], *rows[1:]]),
    "columns reversed": lambda rows: table(row[::-1] for row in rows),
    "extra columns": lambda rows: table([["", *rows[0], "note", ""], *([1, *row, "ok", ""] for row in rows[1:])]),
    "two files joined": lambda rows: table(rows[:3]) + "\ufeff" + table([rows[0], *rows[3:]]),
}


@pytest.mark.parametrize("name", FILES)
def test_each_layout_is_detected_and_can_be_named(tmp_path, name):
    layout, task, ending, text = FILES[name]
    assert records(load_file(tmp_path, task, ending, text)) == sorted(EXPECTED[task])
    catalogue = samples.catalogue_of(tmp_path, mine={"task": task, "path": "mine", "as_published": True})
    assert dataset_summary(catalogue, "mine")["layouts"] == [layout]
    named = name if name in ("vist", "rebart") else layout
    assert records(load(tmp_path, task=task, path="mine", layout=named, as_published=True)) == sorted(EXPECTED[task])


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    for name, (_, task, ending, text) in FILES.items():
        dataset = load_file(tmp_path / name, task, ending, SAVED[saved](text))
        assert (records(dataset), dataset.counts) == (sorted(EXPECTED[task]), {}), name


@pytest.mark.parametrize("saved", SPREADSHEET)
def test_a_table_as_spreadsheets_save_it_reads_like_a_clean_one(tmp_path, saved):
    for name, (task, rows) in TABLES.items():
        dataset = load_file(tmp_path / name, task, ".csv", SPREADSHEET[saved](rows))
        assert records(dataset) == sorted(EXPECTED[task]), name


def test_the_same_data_has_one_identity_in_every_layout(tmp_path):
    identities = []
    for name in ("eos", "tabs", "rebart", "blocks", "rocstories csv"):
        _, task, ending, text = FILES[name]
        load_file(tmp_path / name, task, ending, text)
        identities.append(samples.resolve(tmp_path / name, task=task, path="mine", as_published=True).identity)
    assert identities == [{"records": "436ca8467149215880cd7f0369e43aa42c09fc9db19b1585227b29814a4c5a6f"}] * 5


def test_labels_in_another_case_or_with_spaces_are_the_same_class(tmp_path):
    spellings = [" Entailment ", "NEUTRAL", "2.0", "n"]
    rows = [("premise", "hypothesis", "label"), *((p, h, s) for (p, h, _), s in zip(PAIRS, spellings, strict=True))]
    assert records(load_file(tmp_path, "nli", ".csv", table(rows))) == sorted(EXPECTED["nli"])


def test_two_numbered_classes_keep_their_numbers(tmp_path):
    rows = jsonl({"premise": p, "hypothesis": h, "label": n % 2} for n, (p, h, _) in enumerate(PAIRS))
    assert load_file(tmp_path, "nli", ".jsonl", rows).classes == ("0", "1")


def test_a_lone_quote_in_a_tab_separated_file_swallows_nothing(tmp_path):
    stories = [('"Stop, he said.', "She ran."), ('"Go home."', "He left."), ("It rained.", 'It was 5"')]
    dataset = load_file(tmp_path, "ordering", ".tsv", "".join("\t".join(story) + "\n" for story in stories))
    assert [example.sentences for example in dataset.splits["test"]] == stories


def test_a_title_above_pubmed_abstracts_is_skipped(tmp_path):
    dataset = load_file(tmp_path, "labelling", ".txt", "Trial abstracts\n\n" + FILES["pubmed"][3])
    assert records(dataset) == sorted(EXPECTED["labelling"])


@pytest.mark.parametrize(
    ("lists", "file"), [("2013le_papers 2014_papers 2015_papers", "a{}.txt"), ("train valid test", "{}")]
)
def test_logeswarans_archive(tmp_path, lists, file):
    train, dev, test = lists.split()
    write(tmp_path / "set/split", {train: "0\n1\n", dev: "2\r\n", test: "3"})
    write(tmp_path / "set/txt_tokenized", {file.format(n): "\n".join(story) for n, story in enumerate(STORIES)})
    splits = load(tmp_path, task="ordering", path="set").splits
    assert [[one.sentences for one in split] for split in splits.values()] == [STORIES[:2], STORIES[2:3], STORIES[3:]]

    write(tmp_path / "set/txt_tokenized", {file.format(3): "A new start.\nA new end.\n"})
    assert load(tmp_path, task="ordering", path="set").splits["test"][0].sentences == ("A new start.", "A new end.")
    (tmp_path / "set/txt_tokenized" / file.format(1)).unlink()
    with pytest.raises(InputError, match=rf"{train}, line 2: .* has no file for '1'"):
        load(tmp_path, task="ordering", path="set")


@pytest.mark.parametrize("wrap", [lambda labels: {"feature": labels, "_type": "Sequence"}, lambda labels: [labels]])
def test_parquet_from_the_hub_takes_class_names_from_its_features(tmp_path, wrap):
    names = ["result", "background", "method"]
    rows = [{"sentences": s, "labels": [names.index(each) for each in ls]} for s, ls in EXPECTED["labelling"]]
    features = {"sentences": {"dtype": "string"}, "labels": wrap({"names": names, "_type": "ClassLabel"})}
    content = pyarrow.Table.from_pylist(rows, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    (tmp_path / "hub/data").mkdir(parents=True)
    (tmp_path / "hub/README.md").write_text("A card.")
    for split in ("train", "validation", "test"):
        pyarrow.parquet.write_table(content, tmp_path / f"hub/data/{split}-00000-of-00001.parquet")
    assert records(load(tmp_path, task="labelling", path="hub", as_published=True), "dev") == sorted(
        EXPECTED["labelling"]
    )


def test_columns_with_other_names_can_be_named(tmp_path):
    text = table([("Evidence", "The claim", "verdict", "label"), *((*pair, "x") for pair in PAIRS)])
    columns = {"premise": "evidence", "hypothesis": "the claim", "label": "verdict"}
    assert records(load_file(tmp_path, "nli", ".csv", text, columns=columns)) == sorted(EXPECTED["nli"])
    text = table([("end", "start", "middle"), *((c, a, b) for a, b, c in STORIES)])
    dataset = load_file(tmp_path, "ordering", ".csv", text, columns={"sentences": ["start", "middle", "end"]})
    assert records(dataset) == sorted(EXPECTED["ordering"])


GOOD = {"sentences": ["One.", "Two."], "labels": ["a", "b"]}
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
REFUSED = [
    ("labelling", ".jsonl", jsonl([GOOD, GOOD | {"labels": ["a"]}]), "line 2: 2 sentences but 1 label"),
    ("labelling", ".jsonl", jsonl([GOOD, {"sentences": ["One."]}]), "line 2: `labels` must hold a label"),
    ("labelling", ".jsonl", jsonl([GOOD]) + '{"sentences": ["On', "line 2: this is not JSON"),
    ("labelling", ".jsonl", jsonl([GOOD | {"sentences": ["One.", 2]}]), "line 1: `sentences` must hold text"),
    ("labelling", ".jsonl", jsonl([GOOD | {"labels": ["a", "A "]}]), "every training label is 'a'"),
    ("labelling", ".jsonl", json.dumps(GOOD | {"sentences": ["\ud83d", "Two."]}), "line 1: the text holds half"),
    ("labelling", ".txt", "###1\nMETHOD\tWe did it.\nWe forgot the label.\n", "line 3: expected `###id`"),
    ("labelling", ".csv", "doc,label,text\n1,a,One.\n2,b,Two.\n1,b,Three.\n", "line 4: document '1' starts again"),
    ("labelling", ".csv", "sentences,labels\n['One.' 'Two.'],a\n", "line 2: `sentences` must hold a list"),
    ("ordering", ".jsonl", LFS, "line 1: this is a Git LFS pointer"),
    ("ordering", ".parquet", LFS, "line 1: this is a Git LFS pointer"),
    ("ordering", ".parquet", "PAR1 cut short", "Parquet file is damaged"),
    ("ordering", ".txt", "\n\n", "the file is empty"),
    ("ordering", ".csv", "sentence1,sentence2\n", "holds no documents"),
    ("ordering", ".txt", "One sentence.\nAnother one.\nA third.\n", "line 1: cannot tell where documents"),
    ("ordering", ".txt", "Text that is. Wrapped at\na margin. Like in\na book. It is.\n", "cannot tell where"),
    ("ordering", ".txt", "A long one. " * 9000, "line 1: this text has over 100,000 characters"),
    ("ordering", ".tsv", "first\tsecond\nIt began.\tIt ended.\n", "line 1: this looks like a header"),
    ("ordering", ".tsv", "7\tIt began.\tIt ended.\n" * 3, "line 1: the first column holds names or numbers"),
    ("ordering", ".tsv", "7\tIt began. <eos> It ended.\n" * 3, "line 1: a column of names or numbers"),
    ("ordering", ".jsonl", jsonl([{"orig_sents": ["0", "0"], "shuf_sents": ["A.", "B."]}]), "each of the 2 positions"),
    ("ordering", ".jsonl", jsonl([{"sentences": ["B.", "A."], "order": [1, 0]}]), "not in their true order"),
    ("nli", ".csv", "left,right,label\nA.,B.,e\n", "line 1: found no usable header.*`columns:`"),
    ("nli", ".csv", "premise,hypothesis,label\nYes, he did.,He did.,e\n", "line 2: this row has more cells"),
    ("nli", ".csv", 'premise,hypothesis,label\n"He ran.,He did.,e\nA.,B.,n\n', 'line 2: a " opens a cell'),
    ("nli", ".csv", "He ran.,He did.,e\npremise,hypothesis,label\nA.,B.,n\n", "line 1: this looks like data"),
    ("nli", ".csv", "premise,hypothesis,label,Label\nA.,B.,e,n\n", "line 1: two columns are named 'label'"),
    ("nli", ".csv", "premise,hypothesis,label\nA.,,e\n", "line 2: a sentence or a label is empty"),
]


@pytest.mark.parametrize(("task", "ending", "content", "message"), REFUSED, ids=[each[3] for each in REFUSED])
def test_what_is_broken_or_ambiguous_is_refused_with_file_line_and_cause(tmp_path, task, ending, content, message):
    with pytest.raises(InputError, match=rf"^sweep.yaml:3: datasets.mine: .*mine/train\{ending}[,:] .*{message}"):
        load_file(tmp_path, task, ending, content)


def test_a_layout_that_cannot_hold_the_task_is_refused(tmp_path):
    with pytest.raises(InputError, match="the eos layout cannot hold the nli task"):
        load_file(tmp_path, "nli", ".txt", FILES["eos"][3], layout="eos")
