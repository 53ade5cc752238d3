"""Reads a table of scores from elsewhere, such as a leaderboard."""

import math
from pathlib import Path
from typing import Any

from sentlm import text

MAX_OUTSIDE_ROWS = 100_000
_BLANK = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "nan", "null", "none")


def _number(cell: str) -> float | None:
    if cell.isdecimal() and len(cell) < 16:
        return int(cell)
    value = float(cell.removesuffix("%").replace("\N{MINUS SIGN}", "-"))
    return value if math.isfinite(value) else None


def read_rows(path: Path, axes: list[str]) -> list[dict[str, Any]]:
    """A table's rows. A column that has no number at all, such as a link or a licence, is dropped."""
    header = text.find_header(path, lambda keys: all(text.column_key(axis) in keys for axis in axes))
    if header is None:
        raise text.fault(path, 1, f"found no header with the columns {', '.join(axes)}. Add one, or change `axes`.")
    spelt = {text.column_key(axis): axis for axis in axes}
    rows, numeric = [], set()
    faults: dict[str, tuple[int, str]] = {}
    for line, cells in text.rows_under(path, header):
        row: dict[str, Any] = {}
        for key, cell in cells.items():
            if axis := spelt.get(text.column_key(key)):
                row[axis] = cell
            elif cell.lower() not in _BLANK:
                try:
                    row[key] = _number(cell)
                    numeric.add(key)
                except ValueError:
                    faults.setdefault(key, (line, cell))
        rows.append(row)
        if len(rows) > MAX_OUTSIDE_ROWS:
            raise text.fault(path, line, f"more than {MAX_OUTSIDE_ROWS:,} rows. Keep those that the report joins.")
    for key, (line, cell) in faults.items():
        if key in numeric:
            raise text.fault(path, line, f"{key} is {cell!r}. Write a number with a point, or leave it empty.")
    return rows
