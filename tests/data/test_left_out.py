"""Data beside a dataset's splits, in a sheet, a file or a column, is never passed over in silence."""

import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.corpora import corpus_input, corpus_sentences
from tests.data.samples import catalogue_of, jsonl, load, stories, table, write
from tests.data.test_workbooks import workbook


def reviews(start, count, split=None, column="split"):
    rows = [["text", "label", column], *([f"Review {n}.", "ab"[n % 2], split] for n in range(start, start + count))]
    return rows if split else [row[:2] for row in rows]


SPLITS = {"train": reviews(0, 6), "dev": reviews(10, 2), "test": reviews(20, 3)}
FILES = {f"{split}.csv": table(rows) for split, rows in SPLITS.items()}
EXTRA = reviews(30, 4)


def sizes(folder, task="classification", **spec):
    return [len(split) for split in load(folder, task=task, **spec).splits.values()]


@pytest.mark.parametrize(("name", "rows"), [("extra", EXTRA), ("train (2)", EXTRA), ("Test set", EXTRA[1:])])
def test_a_sheet_of_data_beside_the_splits_is_refused_until_the_sheets_are_named(tmp_path, name, rows):
    workbook(tmp_path / "a.xlsx", **SPLITS, **{name: rows}, notes=[["Collected in May."]])
    with pytest.raises(InputError, match=r"would be left out.*`sheet: \[train, dev, test\]`") as refusal:
        sizes(tmp_path, path="a.xlsx")
    assert name in str(refusal.value) and "notes" not in str(refusal.value).partition("a.xlsx")[2]
    assert sizes(tmp_path, path="a.xlsx", sheet=["train", "dev", "test"]) == [6, 2, 3]


def test_a_named_sheet_that_is_no_split_is_trained_on(tmp_path):
    workbook(tmp_path / "a.xlsx", **SPLITS, extra=EXTRA)
    assert sizes(tmp_path, path="a.xlsx", sheet=["train", "extra", "dev", "test"]) == [10, 2, 3]
    assert sum(sizes(tmp_path, path="a.xlsx", sheet=["train", "extra"])) == 10


def test_a_sheet_of_notes_beside_the_splits_is_no_data(tmp_path):
    workbook(tmp_path / "a.xlsx", **SPLITS, notes=[["Collected in May."]])
    assert sizes(tmp_path, path="a.xlsx") == [6, 2, 3]


def test_a_sheet_that_its_split_column_contradicts_is_refused(tmp_path):
    workbook(tmp_path / "a.xlsx", **SPLITS | {"train": [*reviews(0, 6, "train"), *reviews(40, 1, "test")[1:]]})
    with pytest.raises(InputError, match="sheet train, row 8: the split is 'test'"):
        sizes(tmp_path, path="a.xlsx")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("extra.csv", table(EXTRA)),
        ("train_and_dev.csv", table(EXTRA)),
        ("damaged.csv", table(EXTRA) + "No label.,\n"),
        ("more.jsonl", jsonl([{"text": "Another.", "label": "a"}])),
    ],
)
def test_a_file_of_data_beside_the_splits_is_refused_until_the_files_are_named(tmp_path, name, content):
    write(tmp_path / "mine", FILES)
    assert sizes(tmp_path, path="mine") == [6, 2, 3]
    write(tmp_path / "mine", {name: content})
    with pytest.raises(InputError, match=f"{name}.* would be left out.*`train:`"):
        sizes(tmp_path, path="mine")
    assert sizes(tmp_path, path="mine", train="train.csv") == [6, 2, 3]


def test_files_that_add_no_example_are_passed_over(tmp_path):
    whole = [*SPLITS["train"], *SPLITS["dev"][1:], *SPLITS["test"][1:]]
    others = {"all.csv": table(whole), "stats.json": '{"rows": 11}', "unlabelled.csv": "text\nNew.\n", "x.txt": "a\nb"}
    write(tmp_path / "mine", FILES | others | {"old/train.csv": table(EXTRA), "test.xls": b"\xd0\xcf\x11\xe0"})
    workbook(tmp_path / "mine/source.xlsx", data=whole)
    assert sizes(tmp_path, path="mine") == [6, 2, 3]


@pytest.mark.parametrize("name", ["test.xlsx", "test/a.csv", "test.xls", "test.csv.bz2"])
def test_a_test_split_in_another_form_is_not_replaced_by_part_of_train(tmp_path, name):
    write(tmp_path / "mine", {"train.csv": FILES["train.csv"], "dev.csv": FILES["dev.csv"], name: FILES["test.csv"]})
    if name == "test.xlsx":
        workbook(tmp_path / "mine" / name, data=SPLITS["test"])
    with pytest.raises(InputError, match=f"{name}.* would be left out.*`test:`"):
        sizes(tmp_path, path="mine")


@pytest.mark.parametrize("name", ["extra/a.txt", "extra.txt"])
def test_data_beside_folders_of_splits_is_refused(tmp_path, name):
    files = {"train/a.txt": stories(5), "dev/a.txt": stories(2, 10), "test/a.txt": stories(2, 20), name: stories(2, 30)}
    write(tmp_path / "mine", files)
    with pytest.raises(InputError, match=f"{name}.* would be left out"):
        sizes(tmp_path, "ordering", path="mine")


def test_a_workbook_beside_files_without_splits_is_refused(tmp_path):
    write(tmp_path / "mine", {"2016.csv": FILES["train.csv"]})
    workbook(tmp_path / "mine/2017.xlsx", data=EXTRA)
    with pytest.raises(InputError, match=r"2017\.xlsx.* would be left out"):
        sizes(tmp_path, path="mine")
    assert sum(sizes(tmp_path, path="mine/201*")) == 10


def test_a_workbook_among_the_files_of_a_corpus_is_refused_until_the_files_are_chosen(tmp_path):
    def sentences(**spec):
        catalogue = catalogue_of(tmp_path, mine={"task": "sentences", "path": "mine", **spec})
        return len(list(corpus_sentences(corpus_input(catalogue, "mine", "sentences").location)))

    write(tmp_path / "mine", {"2016.csv": FILES["train.csv"]})
    workbook(tmp_path / "mine/2016.xlsx", data=SPLITS["train"])
    assert sentences() == 6
    workbook(tmp_path / "mine/2017.xlsx", data=EXTRA)
    with pytest.raises(InputError, match=r"2017\.xlsx.* would be left out.*`files`"):
        sentences()
    assert sentences(files="*.xlsx") == 10


def test_test_rows_in_a_later_shard_of_train_are_refused(tmp_path):
    mixed = [*reviews(30, 2, "train"), *reviews(40, 1, "test")[1:]]
    write(tmp_path / "mine", {"train-0.csv": table(reviews(0, 6, "train")), "train-1.csv": table(mixed)})
    with pytest.raises(InputError, match=r"train-1\.csv, line 4: this train file holds rows of several splits"):
        sizes(tmp_path, path="mine")


def test_splits_in_a_column_of_another_name_are_not_drawn_anew(tmp_path):
    parts = [reviews(0, 6, "Train", "Set"), reviews(10, 2, "val")[1:], reviews(20, 3, "test")[1:]]
    write(tmp_path, {"a.csv": "".join(map(table, parts))})
    with pytest.raises(InputError, match=r"`Set` holds the names of splits.*`columns: \{split: Set\}`"):
        sizes(tmp_path, path="a.csv")
    assert sizes(tmp_path, path="a.csv", columns={"split": "Set"}) == [6, 2, 3]
    assert sizes(tmp_path, path="a.csv", resplit=True) == [9, 1, 1]


def test_a_minus_beside_a_plus_is_not_taken_for_an_absent_label(tmp_path):
    write(tmp_path, {"a.csv": table([["text", "label"], *([f"Review {n}.", "+0-"[n % 3]] for n in range(30))])})
    with pytest.raises(InputError, match=r"`-` marks an example without a label.*`\+`"):
        sizes(tmp_path, path="a.csv")
