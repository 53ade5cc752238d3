"""Reads a table of scores from elsewhere, such as a leaderboard."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentlm import text

MAX_OUTSIDE_ROWS = 100_000
_BLANK = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "nan", "null", "none")
_SPREAD = re.compile(r"\s*(?:(?:±|\+/?-)\s*[\d.,]+\s*%?|\(\s*±?\s*[\d.,]+\s*\))$")
"""The end of `38.3 ± 0.1` and of `38.3 (0.1)`."""
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass
class ScoreTable:
    """The rows of a file of scores, with their numbers read."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """Columns that seem to hold numbers and cannot be read, each with the cause."""


class _UnreadableError(Exception):
    def __init__(self, line: int, remedy: str) -> None:
        self.line, self.remedy = line, remedy


def _bare(cell: str) -> str:
    return _SPREAD.sub("", cell).removesuffix("%").strip().replace("\N{MINUS SIGN}", "-")


def _number(cell: str) -> float | None:
    if cell.isdecimal() and len(cell) < 16:
        return int(cell)
    value = float(cell)
    return value if math.isfinite(value) else None


def _is_number(cell: str) -> bool:
    try:
        _number(cell.removesuffix("%"))
    except ValueError:
        return False
    return True


def _column(cells: dict[int, str]) -> dict[int, float | None]:
    """The numbers by line. All of a column's cells together say what a comma means."""
    bare = {line: _bare(cell) for line, cell in cells.items()}
    with_comma = {line: cell for line, cell in bare.items() if "," in cell}
    has_point = any("." in cell for cell in bare.values())
    if with_comma and not has_point and all(map(_EITHER.fullmatch, with_comma.values())):
        raise _UnreadableError(min(with_comma), "Its comma may mark decimals or thousands. Write a point, or no comma.")
    if all(map(_THOUSANDS.fullmatch, with_comma.values())):
        bare = {line: cell.replace(",", "") for line, cell in bare.items()}
    elif not has_point:
        bare = {line: cell.replace(",", ".") for line, cell in bare.items()}
    numbers = {}
    for line, cell in bare.items():
        try:
            numbers[line] = _number(cell)
        except ValueError:
            raise _UnreadableError(line, "Write a number as the rest of its column does, or leave it empty.") from None
    return numbers


def read_table(path: Path, axes: list[str]) -> ScoreTable:
    """The scores in a file. A column of words, such as a link or a licence, is dropped."""
    header = text.find_header(path, lambda keys: all(text.column_key(axis) in keys for axis in axes))
    if header is None:
        raise text.fault(path, 1, f"found no header with the columns {', '.join(axes)}. Add one, or change `axes`.")
    spelt = {text.column_key(axis): axis for axis in axes}
    rows: dict[int, dict[str, Any]] = {}
    columns: dict[str, dict[int, str]] = {}
    for line, cells in text.rows_under(path, header):
        row = rows[line] = {}
        for key, cell in cells.items():
            if text.column_key(key) in spelt:
                row[spelt[text.column_key(key)]] = cell
            else:
                filled = columns.setdefault(key, {})
                if cell.lower() not in _BLANK:
                    filled[line] = cell
        if len(rows) > MAX_OUTSIDE_ROWS:
            raise text.fault(path, line, f"more than {MAX_OUTSIDE_ROWS:,} rows. Keep those that the report joins.")
    table = ScoreTable(list(rows.values()))
    for key, column in columns.items():
        try:
            for line, number in _column(column).items():
                rows[line][key] = number
        except _UnreadableError as error:
            cause = f"{key} is {column[error.line]!r}. {error.remedy}"
            if any(map(_is_number, column.values())):
                raise text.fault(path, error.line, cause) from None
            if any(re.match(r"\W*\d", cell) for cell in column.values()):
                table.unread[key] = f"{path.name}:{error.line}: {cause}"
    return table
