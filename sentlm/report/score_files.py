"""Reads a table of scores from elsewhere, such as a leaderboard."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentlm import text
from sentlm.text import tables
from sentlm.text.cells import UnreadableNumber, column_of_numbers, names_a_total

MAX_OUTSIDE_ROWS = 100_000
_BLANK = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "nan", "null", "none")
_SPREAD = re.compile(r"\s*(?:(?:±|\+/?-)\s*[\d.,]+\s*%?|\(\s*±?\s*[\d.,]+\s*\))$")
"""The end of `38.3 ± 0.1` and of `38.3 (0.1)`."""
_MARKDOWN = re.compile(r"\*\*(.+)\*\*|\[([^]]+)\]\(\S+\)")


@dataclass
class ScoreTable:
    """The rows of a file of scores, with their numbers read."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """Columns that seem to hold numbers and cannot be read, each with the cause."""


def _bare(cell: str) -> str:
    return _SPREAD.sub("", cell).removesuffix("%").strip()


def _is_number(cell: str) -> bool:
    try:
        float(cell.removesuffix("%"))
    except ValueError:
        return False
    return True


def _column(cells: dict[int, str]) -> dict[int, float]:
    """The numbers by row. Those that are written as whole numbers stay so, and an infinite one is absent."""
    bare = {row: _bare(cell) for row, cell in cells.items()}
    return {
        row: int(value) if re.fullmatch(r"\d{1,15}", bare[row].replace(",", "")) and value.is_integer() else value
        for row, value in column_of_numbers(bare).items()
        if math.isfinite(value)
    }


def _shown(cell: Any) -> str:
    """A cell's text, without the link or the bold type that Markdown gives it."""
    shown = "" if cell is None else text.tidy(str(cell))
    while marked := _MARKDOWN.fullmatch(shown):
        shown = marked[1] or marked[2]
    return shown


def read_table(path: Path, axes: list[str]) -> ScoreTable:
    """The scores in a file of any table format. A column of words, such as a link or a licence, is dropped."""
    spelt = {text.column_key(axis): axis for axis in axes}
    remedy = f"Give it a header with the columns {', '.join(axes)}, or change `axes`."
    options = tables.TableOptions(is_header=lambda keys: spelt.keys() <= set(keys), remedy=remedy)
    table = ScoreTable()
    lines: list[int | str] = []
    columns: dict[str, dict[int, str]] = {}
    for line, cells in tables.read_table(path, options).rows:
        shown = {key: _shown(cell) for key, cell in cells.items()}
        row = {spelt[text.column_key(key)]: cell for key, cell in shown.items() if text.column_key(key) in spelt}
        if len(row) < len(spelt):
            raise text.fault(path, line, f"each row needs {', '.join(axes)}. Add it here, or change `axes`.")
        if all(not name.strip("`") or names_a_total(name) for name in row.values()):
            continue  # a row of sums or units, or the fence round a pasted table
        for key, cell in shown.items():
            if text.column_key(key) not in spelt and cell.lower() not in _BLANK:
                columns.setdefault(key, {})[len(lines)] = cell
        table.rows.append(row)
        lines.append(line)
        if len(lines) > MAX_OUTSIDE_ROWS:
            raise text.fault(path, line, f"more than {MAX_OUTSIDE_ROWS:,} rows. Keep those that the report joins.")
    if not lines:
        raise text.fault(path, None, f"no row has a value for {', '.join(axes)}. Get the whole file again.")
    for key, column in columns.items():
        try:
            for index, number in _column(column).items():
                table.rows[index][key] = number
        except UnreadableNumber as error:
            cause = f"{key} is {column[error.key]!r}. {error}"
            if any(map(_is_number, column.values())):
                raise text.fault(path, lines[error.key], cause) from None
            if any(re.match(r"\W*\d", cell) for cell in column.values()):
                table.unread[key] = f"{path.name}:{lines[error.key]}: {cause}"
    return table
