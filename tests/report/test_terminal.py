"""Tables in a terminal that is too narrow for them."""

import io
from dataclasses import replace
from operator import itemgetter

import pytest
from rich.console import Console

from sentlm.report.exhibits.tables import Column, TableBuilder
from sentlm.report.render.terminal import show_table

REASON = "one run without test predictions shows no spread"


def printed(columns, row, width):
    filled = [replace(column, value=itemgetter(index)) for index, column in enumerate(columns)]
    table = TableBuilder().build("t", "T", [row], filled)
    console = Console(file=io.StringIO(), width=width)
    show_table(console, table)
    lines = console.file.getvalue().splitlines()
    assert max(map(len, lines)) <= width
    return lines


@pytest.mark.parametrize("width", [70, 80, 200])
def test_a_remark_after_the_numbers_folds_and_the_names_stay_whole(width):
    names = [Column("experiment", numeric=False), Column("task", numeric=False)]
    columns = [*names, Column("A"), Column("interval"), Column("why", numeric=False, prose=True)]
    row = ["decodability", "senteval/coordination_inversion", "50.70", "[-8.64, 8.64]", REASON]
    words = " ".join(printed(columns, row, width)).split()
    assert set(" ".join(row).split()) <= set(words)


def test_prose_that_names_a_row_folds_until_all_its_numbers_are_beside_it():
    columns = [Column("finding", numeric=False, prose=True), Column("left"), Column("right")]
    lines = printed(columns, [REASON, "50.70", "45.42"], 40)
    assert any("50.70" in line and "45.42" in line for line in lines)
