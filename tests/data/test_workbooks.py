"""Excel workbooks give the records of the same table as CSV."""

import datetime

import openpyxl
import pytest

from sentlm.data.corpora.triples import read_scored_pairs
from sentlm.errors import InputError
from sentlm.text import workbooks
from tests.data.samples import EXPECTED, TABLES, load, load_file, records, resolve, table, write

REVIEWS = TABLES["reviews"][1]


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(list(row))
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path


@pytest.mark.parametrize("name", TABLES)
def test_a_sheet_below_a_title_and_beside_notes_has_the_identity_of_the_csv_file(tmp_path, name):
    task, rows = TABLES[name]
    untidy = [
        ["Our data"],
        [],
        *([None, *row, None, "a remark"] if n == 1 else [None, *row] for n, row in enumerate(rows)),
    ]
    for split in ("train", "dev", "test"):
        workbook(tmp_path / f"books/{split}.xlsx", ["old"], notes=[["Collected in May."]], data=untidy, old=rows[:2])
    load_file(tmp_path, task, ".csv", table(rows))
    books, csv = (resolve(tmp_path, task=task, path=path, as_published=True) for path in ("books", "mine"))
    assert books.identity == csv.identity


def test_sheets_may_be_the_splits_or_be_named(tmp_path):
    workbook(tmp_path / "a.xlsx", Train=REVIEWS, validation=REVIEWS[:2], Test=REVIEWS[:3])
    splits = load(tmp_path, task="classification", path="a.xlsx", as_published=True).splits
    assert {split: len(examples) for split, examples in splits.items()} == {"train": 4, "dev": 1, "test": 2}
    workbook(tmp_path / "b.xlsx", **{"2023": REVIEWS[:2], "2024": REVIEWS})
    with pytest.raises(InputError, match=r"several sheets could hold the data \(2023, 2024\).*`sheet:`"):
        load(tmp_path, task="classification", path="b.xlsx")
    assert sum(map(len, load(tmp_path, task="classification", path="b.xlsx", sheet=2024).splits.values())) == 4
    with pytest.raises(InputError, match=r"unknown sheet '2O24'. Did you mean '2024'"):
        load(tmp_path, task="classification", path="b.xlsx", sheet="2O24")


def test_a_workbook_beside_text_files_is_not_read(tmp_path):
    workbook(tmp_path / "mine/train.xlsx", data=REVIEWS[:2])
    assert records(load_file(tmp_path, "classification", ".csv", table(REVIEWS))) == sorted(EXPECTED["classification"])


def test_numbers_and_escaped_line_breaks_are_text(tmp_path):
    workbook(tmp_path / "a.xlsx", train=[["text", "label"], [1984, 1], ["a_x000D_\nb", 2.0]], dev=[], test=[])
    assert [row for _, row in workbooks.read_sheets(tmp_path / "a.xlsx")[0].rows_under(0)] == [
        {"text": "1984", "label": "1"},
        {"text": "a\r\nb", "label": "2"},
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["#NAME?", "a"], "row 6: `text` must hold text, and it is the error #NAME"),
        (["Fine.", datetime.date(2024, 1, 2)], "row 6: `category` must hold a label, and it is the date"),
        (["Fine.", None], "row 6: `category` must hold a label, and it is empty"),
    ],
)
def test_what_excel_made_of_a_text_is_refused(tmp_path, row, message):
    workbook(tmp_path / "a.xlsx", data=[*REVIEWS, row])
    with pytest.raises(InputError, match=f"a.xlsx, sheet data, {message}"):
        load(tmp_path, task="classification", path="a.xlsx")


def test_what_is_no_usable_workbook_is_refused(tmp_path, monkeypatch):
    whole = workbook(tmp_path / "whole.xlsx", data=REVIEWS[1:]).read_bytes()
    write(tmp_path, {"cut.xlsx": whole[:-200], "pointer.xlsx": "version https://git-lfs.github.com/spec/v1"})
    for name, message in [("whole", "found no usable header"), ("cut", "damaged"), ("pointer", "Git LFS pointer")]:
        with pytest.raises(InputError, match=message):
            load(tmp_path, task="classification", path=f"{name}.xlsx")
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to over"):
        load(tmp_path, task="classification", path="whole.xlsx")


def test_a_corpus_may_be_a_workbook(tmp_path):
    rows = [["score", "sentence1", "sentence2"], [2.5, "a", "b"], [None, "c", "d"]]
    assert read_scored_pairs([workbook(tmp_path / "a.xlsx", pairs=rows)]) == [("a", "b", 2.5)]
