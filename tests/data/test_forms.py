"""Files as they are passed around: without a header, in two files, as one JSON object, and as benchmarks have them."""

import csv
import json

import openpyxl
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.datasets import columns
from sentlm.data.datasets.reading_options import Options
from sentlm.errors import InputError
from tests.data.samples import jsonl, load, records, resolve, table, write
from tests.data.test_misreads import every_record
from tests.data.test_workbooks import workbook

THINGS = [
    "kettle",
    "ladder",
    "blanket",
    "torch",
    "basket",
    "mirror",
    "pencil",
    "wallet",
    "helmet",
    "candle",
    "saddle",
    "pot",
]
ITEMS = [(f"the {thing} {('broke , at once', 'works well')[n % 2]} .", n % 2) for n, thing in enumerate(THINGS)]
RECORDS = sorted(((text,), (str(label),)) for text, label in ITEMS)
NUMBERED = [(n, *item) for n, item in enumerate(ITEMS)]
POSITIONS = {"columns": {"text": 2, "label": 3}}
PARTS = {"train": ITEMS[:8], "dev": ITEMS[8:10], "test": ITEMS[10:]}


def lines(form, items=ITEMS):
    return "".join(form.format(text=text, label=label) + "\n" for text, label in items)


def objects(items):
    return [{"text": text, "label": label} for text, label in items]


def read(folder, files, task="classification", **spec):
    write(folder / "mine", files)
    return load(folder, task=task, path="mine", **spec)


def by_split(dataset):
    return {split: [(one.sentences[0], one.labels[0]) for one in dataset.splits[split]] for split in dataset.splits}


FORMS = {
    "tabs": ({"a.tsv": table(NUMBERED, "\t")}, POSITIONS),
    "commas": ({"a.csv": table(NUMBERED)}, POSITIONS),
    "semicolons": ({"a.csv": "sep=;\n" + table(NUMBERED, ";")}, POSITIONS),
    "a usual header after all": ({"a.csv": table([("Ours", "", ""), ("id", "Text", "Label"), *NUMBERED])}, POSITIONS),
    "pandas' numbers for names": ({"a.csv": pd.DataFrame(ITEMS).to_csv()}, POSITIONS),
    "lists in JSON": ({"a.json": json.dumps(NUMBERED, indent=1)}, POSITIONS),
    "label, space, text": ({"a.txt": lines("{label} {text}")}, {}),
    "the same by position": ({"a.all": lines("{label} {text}")}, {"columns": {"label": 1, "text": 2}}),
    "fastText": ({"a.txt": lines("__label__{label} {text}")}, {}),
    "fastText with the label last": ({"a.txt": lines("{text} __label__{label}")}, {}),
    "two files": ({"texts.txt": lines("{text}"), "labels.txt": lines("{label}") + "\n"}, {}),
    "two files by ending": ({"a.txt": "\n" + lines("{text}"), "a.labels": lines("{label}")}, {}),
    "two tables": (
        {
            "X.csv": table([("id", "text"), *(row[:2] for row in NUMBERED)]),
            "y.csv": table([("id", "label"), *(row[::2] for row in NUMBERED)]),
        },
        {},
    ),
    "rows under a key": ({"a.json": json.dumps({"version": 2, "examples": objects(ITEMS)})}, {}),
    "pandas' JSON": ({"a.json": pd.DataFrame(objects(ITEMS)).to_json()}, {}),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_has_the_records_and_the_id_of_a_table_with_a_header(tmp_path, name):
    files, spec = FORMS[name]
    assert every_record(read(tmp_path, files, **spec)) == RECORDS
    write(tmp_path, {"plain.csv": table([("text", "label"), *ITEMS])})
    plain = resolve(tmp_path, task="classification", path="plain.csv")
    assert resolve(tmp_path, task="classification", path="mine", **spec).identity == plain.identity


@pytest.mark.parametrize(
    "files",
    [
        {f"stsa.binary.{split}": lines("{label} {text}", items) for split, items in PARTS.items()},
        {
            f"{split}_{name}.txt": lines(form, items)
            for split, items in PARTS.items()
            for name, form in (("text", "{text}"), ("labels", "{label}"))
        }
        | {"mapping.txt": "0\tbad\n1\tgood\n"},
        {
            f"{split}/{name}": lines(form, items)
            for split, items in PARTS.items()
            for name, form in (("seq.in", "{text}"), ("label", "{label}"))
        },
        {"a.json": json.dumps({split: objects(items) for split, items in PARTS.items()} | {"classes": ["a", "b"]})},
        {"a.json": json.dumps({split: pd.DataFrame(objects(items)).to_dict("list") for split, items in PARTS.items()})},
    ],
    ids=["endings", "two files each", "two files in folders", "one object", "one object of columns"],
)
def test_splits_are_kept(tmp_path, files):
    assert by_split(read(tmp_path, files)) == PARTS


def test_a_list_of_classes_beside_a_table_is_no_file_of_labels(tmp_path):
    files = {f"{split}.csv": table([("text", "label"), *items]) for split, items in PARTS.items()}
    assert by_split(read(tmp_path, files | {"train.labels": "0\n1\n", "labels.txt": "0\n1\n"})) == PARTS


def test_a_further_list_in_an_object_of_splits_is_refused_until_the_lists_are_named(tmp_path):
    files = {"a.json": json.dumps({"oos_test": ITEMS[:1], **PARTS})}
    spec = {"columns": {"text": 1, "label": 2}}
    with pytest.raises(InputError, match=r"the list 'oos_test' .* left out.*`sheet: \[train, dev, test\]`"):
        read(tmp_path, files, **spec)
    assert by_split(read(tmp_path, files, **spec, sheet=list(PARTS))) == PARTS


@pytest.mark.parametrize("header", [True, False])
def test_sheets_are_named_after_their_splits_in_several_words(tmp_path, header):
    names = {"train": "Training set", "dev": "Validation", "test": "Test data"}
    top = [("text", "label")] if header else []
    sheets = {names[split]: [*top, *items] for split, items in PARTS.items()}
    workbook(tmp_path / "a.xlsx", **sheets, Notes=[["Collected in May."]])
    spec = {} if header else {"columns": {"text": 1, "label": 2}}
    assert by_split(load(tmp_path, task="classification", path="a.xlsx", **spec)) == PARTS


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [(f"story {d}", p, f"Step {p} of {d}.", "body" if p else "start") for d in range(6) for p in range(3)]
    frame = pd.DataFrame(rows, columns=["document", "position", "text", "label"])
    frame.set_index(["document", "position"]).to_excel(tmp_path / "a.xlsx")
    expected = [(tuple(f"Step {p} of {d}." for p in range(3)), ("start", "body", "body")) for d in range(6)]
    assert every_record(load(tmp_path, task="labelling", path="a.xlsx")) == expected


def test_a_header_of_two_rows_and_a_title_across_columns(tmp_path):
    rows = [["Our data"], ["text", "labels"], [None, "bad", "good"], *([text, 1 - n, n] for text, n in ITEMS)]
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", data=rows))
    for cells in ("A1:C1", "A2:A3", "B2:C2"):
        book["data"].merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert load(tmp_path, task="multilabel", path="a.xlsx").classes == ("bad", "good")


def suggested(folder, files, **spec):
    """The dataset that is read with the line which the refusal gives."""
    with pytest.raises(InputError, match=r"line 1: found no usable header; the table starts '") as refusal:
        read(folder, files, **spec)
    line = [part for part in str(refusal.value).split("`") if part.startswith(("columns: {", "layout: "))][-1]
    return read(folder, files, **spec, **yaml.safe_load(line))


@pytest.mark.parametrize("rows", [NUMBERED, [("id", "The review", "Verdict: 0/1"), *NUMBERED]], ids=["none", "unusual"])
def test_the_refusal_of_a_table_without_a_usable_header_gives_the_line_that_reads_it(tmp_path, rows):
    assert every_record(suggested(tmp_path, {"a.tsv": table(rows, "\t")})) == RECORDS


def test_a_first_word_is_a_label_only_if_the_user_says_so(tmp_path):
    files = {"a.txt": lines("{label} {text}", [(text.replace(",", ""), ("bad", "good")[n]) for text, n in ITEMS])}
    assert suggested(tmp_path, files).classes == ("bad", "good")


def test_ag_news(tmp_path):
    news = [(n % 4 + 1, f"Price of the {thing} rises", f'Shops say, "{thing}" sells') for n, thing in enumerate(THINGS)]
    files = {
        "train.csv": table(news[:9], quoting=csv.QUOTE_ALL),
        "test.csv": table(news[9:], quoting=csv.QUOTE_ALL),
        "classes.txt": "World\nSports\nBusiness\nSci/Tech\n",
        "readme.txt": "News, by topic.",
    }
    assert records(suggested(tmp_path, files)) == sorted(((f"{a} {b}",), (str(n),)) for n, a, b in news[9:])


def test_go_emotions(tmp_path):
    labels = ["27", "4,27", "25", "4"] * 3
    rows = [(f'Wow, a "{thing}" again', cell, f"ed{thing}") for thing, cell in zip(THINGS, labels, strict=True)]
    files = {"train.tsv": table(rows[:8], "\t"), "dev.tsv": table(rows[8:9], "\t"), "test.tsv": table(rows[9:], "\t")}
    beside = {"emotions.txt": "joy\nanger\n", "ekman_mapping.json": '{\n"anger": ["anger", "annoyance"]\n}'}
    dataset = suggested(tmp_path, files | beside, task="multilabel")
    assert dataset.classes == ("4", "25", "27")
    assert by_split(dataset)["test"] == [(rows[9][0], [0, 2]), (rows[10][0], [1]), (rows[11][0], [0])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.tsv", table([("index", "sentence"), (0, "who knows ?")], "\t")),
        ("test.jsonl", jsonl([{"idx": 0, "sentence": "who knows ?", "label": -1}])),
        ("test.csv", "sentence,label\nwho knows ?,\n"),
    ],
)
def test_sst2_whose_test_labels_are_secret_is_tested_on_dev(tmp_path, caplog, name, content):
    files = {f"{split}.tsv": table([("sentence", "label"), *PARTS[split]], "\t") for split in ("train", "dev")}
    splits = by_split(read(tmp_path, files | {name: content, "original/dictionary.txt": "a|0\n"}))
    assert splits["test"] == PARTS["dev"]
    assert sorted(splits["train"] + splits["dev"]) == sorted(PARTS["train"])
    assert f"{name} has no labels, so dev takes its place" in caplog.text


def test_test_labels_are_not_secret_if_they_are_misnamed_or_minus_one_is_a_class(tmp_path):
    files = {"train.csv": table([("text", "label"), *((text, 2 * n - 1) for text, n in ITEMS)])}
    with pytest.raises(InputError, match=r"test\.csv, line 1: this looks like a header"):
        read(tmp_path, files | {"test.csv": "text,lable\nNew.,1\n"})
    assert records(read(tmp_path, files | {"test.csv": "text,label\nNew.,-1\n"})) == [(("New.",), ("-1",))]


def test_trec(tmp_path):
    kinds = ["NUM:date", "NUM:count", "LOC:city"] * 4
    questions = [(f"When , or where , was the {thing} made ?", kind) for thing, kind in zip(THINGS, kinds, strict=True)]
    questions[0] = ("Which city has a sister\xf0city ?", "LOC:city")
    files = {
        "train_5500.label": lines("{label} {text}", questions[:10]).encode("latin-1"),
        "TREC_10.label": lines("{label} {text}", questions[10:]),
    }
    fine, coarse = read(tmp_path, files), read(tmp_path, files, columns={"label": "coarse_label"})
    assert (fine.classes, coarse.classes) == (("loc:city", "num:count", "num:date"), ("loc", "num"))
    assert records(coarse) == [((questions[11][0],), ("loc",)), ((questions[10][0],), ("num",))]
    assert resolve(tmp_path, task="classification", path="mine").location["spellings"][0] == "LOC:city"
    with pytest.raises(InputError, match="several files could be the train split"):
        read(tmp_path, {"train_1000.label": lines("{label} {text}", questions[1:4])})


@pytest.mark.parametrize(
    ("form", "classes"),
    [("{label} stars for {text}\tx{label}", ("x0", "x1")), ("__label__{label}\t{text}", ("__label__0", "__label__1"))],
)
def test_two_columns_are_not_taken_for_a_label_and_a_space(tmp_path, form, classes):
    assert read(tmp_path, {"a.txt": lines(form)}).classes == classes


REFUSED = [
    (
        {"a.csv": table([("id", "review", "verdict"), *NUMBERED])},
        POSITIONS,
        "line 1: .*header.*text: review, label: verd",
    ),
    (
        {"a.csv": table(NUMBERED) + "12,good, very,1\n"},
        POSITIONS,
        "line 13: this row has 4 cells, and the others have 3",
    ),
    ({"a.csv": "Our data\n" + table(NUMBERED)}, POSITIONS, "line 1: this row has 1 cell"),
    ({"a.csv": table(ITEMS)}, POSITIONS, "the columns are 1, 2.*names text: 2, label: 3"),
    ({"a.csv": ""}, {"columns": {"text": 0, "label": 1}}, "counts from 1"),
    ({"a.csv": ""}, {"columns": {"text": "a", "label": 1}}, "all columns by name, or all by position"),
    ({"a.txt": "Our data\n" + lines("{label} {text}")}, {}, "line 1: expected a label, a space and a text"),
    ({"a.txt": "".join(f"{n} {text}\n" for n, text, _ in NUMBERED)}, {}, "counts the lines"),
    ({"a.txt": lines("__label__a __label__{label} {text}")}, {}, "line 1: .*several labels.*`task: multilabel`"),
    ({"a.txt": lines("__label__{label} {text}") + "no label\n"}, {}, "line 13: expected `__label__NAME`"),
    ({"texts.txt": lines("{text}"), "labels.txt": "0\n1\n"}, {}, "12 texts, and labels.txt has 2 labels"),
    ({"texts.txt": "a\n\nb\nc\n", "labels.txt": "0\n1\n\n0\n"}, {}, "line 2: a sentence or a label is empty|line 3: "),
    (
        {"x.csv": "id,text\n1,a\n2,b\n", "y.csv": "id,label\n2,0\n1,1\n"},
        {},
        "line 2: `id` is '1' here, and '2' in y.csv",
    ),
    ({"a.json": json.dumps({"train": objects(ITEMS), "test": "see the site"})}, {}, "`test` must hold a list"),
]


@pytest.mark.parametrize(("files", "spec", "message"), REFUSED, ids=range(len(REFUSED)))
def test_what_would_be_misread_is_refused(tmp_path, files, spec, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files, **spec)


PROSE = st.lists(st.sampled_from(["a", "cat,", "dog;", '"so"', "x|y", "7"]), min_size=1, max_size=5).map(" ".join)


@given(st.lists(PROSE, min_size=5, max_size=9), st.sampled_from(",;|\t"))
def test_a_table_without_a_header_is_read_whatever_marks_its_texts_hold(tmp_path_factory, texts, mark):
    rows = [(n, f"Text {n} {text} end", n % 2) for n, text in enumerate(texts)]
    dataset = read(tmp_path_factory.mktemp("marks"), {"a.csv": table(rows, mark)}, **POSITIONS)
    assert sorted((" ".join(texts), int(label)) for texts, [label] in every_record(dataset)) == [
        row[1:] for row in rows
    ]


def test_rows_without_labels_give_documents_one_at_a_time(tmp_path):
    rows = [{"doc": doc, "position": at, "text": text} for doc, at, text in [(1, 2, "b"), (1, 1, "a"), (2, 1, "c")]]
    remaining = enumerate([*rows, {}])
    sources, document = next(columns.unlabelled(tmp_path, remaining, Options(task="labelling")))
    assert (sources, document.texts, list(remaining)) == ([rows[1], rows[0]], ("a", "b"), [(3, {})])
