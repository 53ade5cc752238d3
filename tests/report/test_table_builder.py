"""Headings, cells, CSV records and trace keys all follow from a table's columns."""

import math
from typing import NamedTuple

from sentlm.report.analysis.points import Point
from sentlm.report.exhibits.number_text import MISSING
from sentlm.report.exhibits.tables import Caution, Cell, Column, LongForm, TableBuilder, csv_only, of_part


class Row(NamedTuple):
    model: str
    point: Point


def score_cell(row):
    return Cell(str(row.point.value), row.point.value, row.point) if row.point.finished else Cell(MISSING)


ROWS = [Row(model, Point(axes={}, value=value)) for model, value in (("a b", 1.26), ("a/b", 2.0), ("c", math.nan))]
MODEL = Column("model", lambda row: row.model, numeric=False)


def test_a_column_gives_its_heading_its_rounded_cells_and_its_unrounded_field():
    columns = [MODEL, Column("mean score", lambda row: row.point.value, ".1f", csv="mean")]
    table = TableBuilder().build("t", "T", ROWS, columns)
    assert [column.head for column in table.columns] == ["model", "mean score"]
    assert [(row[1].text, row[1].number) for row in table.rows] == [("1.3", 1.26), ("2.0", 2.0), (MISSING, None)]
    assert table.records[0] == {"model": "a b", "mean": 1.26}


def test_a_column_may_be_only_shown_or_only_in_the_csv():
    table = TableBuilder().build("t", "T", ROWS[:1], [Column("score", format=score_cell), csv_only("n", lambda row: 4)])
    assert [[cell.text for cell in row] for row in table.rows] == [["1.26"]]
    assert table.records == [{"n": 4}]


def test_trace_keys_are_distinct_and_the_csv_has_the_same_ones():
    columns = [Column("score", format=score_cell, key=("test",)), csv_only("trace", lambda row: row.point)]
    table = TableBuilder().build("t", "T", ROWS, columns, key=lambda row: (row.model,))
    assert [cell.key for cell in table.numbers] == ["t/a-b/test", "t/a-b/test/2"]
    assert [record["trace"] for record in table.records] == ["t/a-b/test", "t/a-b/test/2", ""]


def test_an_axis_that_is_named_like_another_column_gets_a_prefix():
    columns = [csv_only("n", lambda row: row.model, axis=True), Column("n", lambda row: 4)]
    assert TableBuilder().build("t", "T", ROWS[:1], columns).records == [{"axis_n": "a b", "n": 4}]


def test_a_finer_csv_has_its_own_rows_which_lack_the_fields_of_a_part_that_they_lack():
    fields = [csv_only("word", str), *of_part(lambda word: word[1:] or None, [csv_only("rest", str)])]
    table = TableBuilder().build("t", "T", ROWS, [MODEL], csv=LongForm(["a", "bc"], fields))
    assert len(table.rows) == 3
    assert table.records == [{"word": "a"}, {"word": "bc", "rest": "c"}]


def test_cautions_and_terms_reach_the_caption_and_a_warning_reaches_the_report():
    notes = ["Plain.", "", Caution("Careful."), Caution("Unequal.", (("a", 2), ("b", 3)))]
    table = TableBuilder({"c": "a model", "unused": "a term"}).build("t", "T", ROWS, [MODEL], notes=notes)
    assert table.notes == ["Plain.", "Careful.", "Unequal.", "c: a model."]
    assert (table.caption, table.unequal_tuning) == (table.notes[1:], {"a": 2, "b": 3})
