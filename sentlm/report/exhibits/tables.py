"""A table as every format draws it, and the text of its numbers."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sentlm.report.analysis import marks
from sentlm.report.analysis.marks import NONE, Mark, Marks
from sentlm.report.analysis.points import Point
from sentlm.report.escape import slug

MISSING = "\N{EN DASH}"


@dataclass(slots=True)
class Cell:
    text: str
    number: float | None = None
    """What the page sorts by."""
    point: Point | None = None
    key: str = ""
    """The name by which `trace` and LaTeX know this number."""
    marks: Marks = NONE
    strong: bool = False
    bare: str = ""
    """The number alone, where `text` goes on with its deviation or its n."""


@dataclass
class Column:
    head: str
    numeric: bool = True
    under: str = ""
    """A second line of the heading."""
    prose: bool = False
    setting: bool = False
    """Whether it holds the winning value of a tuned axis."""
    lowest_first: bool = False
    """Whether its best number is the lowest, by which the page first sorts it."""
    terminal: bool = True


@dataclass(kw_only=True, repr=False)
class Table:
    name: str
    title: str
    columns: list[Column]
    rows: list[list[Cell]]
    records: list[dict[str, Any]]
    """The same numbers unrounded, one a row, for CSV."""
    notes: list[str] = field(default_factory=list)
    caption: list[str] = field(default_factory=list)
    """Those of its notes that its figure's caption needs too."""
    warnings: list[str] = field(default_factory=list)
    """Those of its notes that are warnings about the whole report too."""
    terminal: bool = True
    sortable: bool = True

    def __post_init__(self) -> None:
        taken: Counter[str] = Counter()
        for cell in self.numbers:
            taken[cell.key] += 1
            if taken[cell.key] > 1:
                cell.key += f"/{taken[cell.key]}"

    def add_caution(self, note: str) -> None:
        """A note that its figure needs too."""
        self.notes.append(note)
        self.caption.append(note)

    @property
    def numbers(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row if cell.key]

    @property
    def legend(self) -> list[Mark]:
        return marks.in_order(marks.union({cell.marks for row in self.rows for cell in row}))


def key_of(name: str, *values: str) -> str:
    return "/".join([name, *map(slug, filter(None, values))])


def heading(axis: str) -> str:
    return axis.removeprefix("@")


def style_for(points: Sequence[Point], digits: int | None) -> str:
    """A format for numbers that stand together: two decimals for percentages, and four figures for smaller ones."""
    if digits is not None:
        return f".{digits}f"
    values = [point.value for point in points if point.finished]
    largest = max(map(abs, values), default=0.0)
    if largest >= 1e9 or 0 < largest < 1e-3:
        return ".2e"
    are_means = any(point.n for point in points)
    if all(value == int(value) for value in values) and (largest > 100 or not are_means):
        return ".0f"
    if largest == 0 or (largest >= 1 and not are_means):
        return ".2f"
    decimals = max(2, 3 - math.floor(math.log10(largest)))
    return f".{decimals}f"


def rounded(value: float, style: str) -> str:
    return MISSING if math.isnan(value) else format(value, f"z{style}")


def interval_text(interval: tuple[float, float], style: str) -> str:
    return f"[{rounded(interval[0], style)}, {rounded(interval[1], style)}]"


def p_cell(value: float, point: Point | None = None, key: str = "") -> Cell:
    if math.isnan(value):
        return Cell(MISSING)
    return Cell("<0.001" if value < 0.0005 else f"{value:.3f}", value, point, key)


def terms_note(text: str, terms: Mapping[str, str]) -> str:
    """What each abbreviation in a text stands for."""
    found = [term for term in terms if re.search(rf"(?<![\w-]){re.escape(term)}(?![\w-])", text)]
    return "; ".join(f"{term}: {terms[term].rstrip('.')}" for term in found) + "." if found else ""


def explain_terms(table: Table, terms: Mapping[str, str]) -> None:
    texts = {cell.text for row in table.rows for cell in row if cell.number is None}
    note = terms_note("\n".join([table.title, *(column.head for column in table.columns), *texts]), terms)
    if note:
        table.add_caution(note)


def span_text(lowest: str, highest: str) -> str:
    return lowest if lowest == highest else f"{lowest} to {highest}"


def six_figures(value: float) -> float:
    """The later digits of a resampled number differ between machines."""
    return float(f"{value:.6g}")


def csv_record(axes: dict[str, Any], numbers: dict[str, Any]) -> dict[str, Any]:
    """A CSV row. An axis that is named like one of the number columns gets a prefix."""
    return {f"axis_{axis}" if axis in numbers else axis: value for axis, value in axes.items()} | numbers
