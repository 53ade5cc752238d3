"""A table as every format draws it, and the notes that it carries."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sentlm.report.analysis import marks
from sentlm.report.analysis.entries import Entry
from sentlm.report.analysis.marks import NONE, Mark, Marks
from sentlm.report.analysis.points import Point, remarks_of
from sentlm.report.escape import slug
from sentlm.wording import counted, some

MISSING = "\N{EN DASH}"
_MOST_REMARKS = 6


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


@dataclass
class Column:
    head: str
    numeric: bool = True
    under: str = ""
    """A second line of the heading."""
    prose: bool = False


@dataclass(kw_only=True, repr=False)
class Table:
    name: str
    title: str
    columns: list[Column]
    rows: list[list[Cell]]
    records: list[dict[str, Any]]
    """The same numbers unrounded, one a row, for CSV."""
    notes: list[str] = field(default_factory=list)
    terminal: bool = True
    sortable: bool = True

    def __post_init__(self) -> None:
        taken: Counter[str] = Counter()
        for cell in self.numbers:
            taken[cell.key] += 1
            if taken[cell.key] > 1:
                cell.key += f"/{taken[cell.key]}"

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
    if all(value == int(value) for value in values) and (largest > 100 or not any(point.n for point in points)):
        return ".0f"
    if largest >= 1 and not any(point.n for point in points):
        return ".2f"
    return f".{max(2, 3 - math.floor(math.log10(largest))) if largest else 2}f"


def rounded(value: float, style: str) -> str:
    return MISSING if math.isnan(value) else format(value, f"z{style}")


def entries_of(points: Iterable[Point]) -> list[Entry]:
    return list({id(leaf.entry): leaf.entry for point in points for leaf in point.leaves() if leaf.entry}.values())


def mixtures(summaries: Sequence[Any], of: str) -> list[str]:
    """Sentences that say so if these runs differ in code or in precision."""
    found = []
    for noun, values in (
        ("code", (each.code[:8] for each in summaries)),
        ("precision", (each.precision for each in summaries)),
    ):
        if len(counts := Counter(filter(None, values))) > 1:
            ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
            listed = some([f"{value} ({counted(count, 'run')})" for value, count in ranked])
            found.append(f"Results of {of} come from different {noun}: {listed}.")
    return found


def cautions(points: Sequence[Point]) -> list[str]:
    """The notes that a table of these points must carry, whatever its layout."""
    remarks = remarks_of(points)
    published = [remark for remark in remarks if remark.startswith("Published")]
    others = [remark for remark in remarks if remark not in published]
    notes = [*published, *others[:_MOST_REMARKS]]
    if len(others) > _MOST_REMARKS:
        notes.append(f"{counted(len(others) - _MOST_REMARKS, 'more such remark')}: trace a number to see its own.")
    by_experiment: dict[str, list[Entry]] = {}
    for entry in entries_of(points):
        by_experiment.setdefault(entry.experiment.name, []).append(entry)
    for name, entries in by_experiment.items():
        summaries = entries[0].experiment.source.summaries
        notes += mixtures([summaries[run_id] for entry in entries for run_id in entry.runs], name)
    tuned = {name: most for name, entries in by_experiment.items() if (most := max(e.settings for e in entries)) > 1}
    if len(set(tuned.values())) > 1:
        notes.append(f"Tuning is unequal: {', '.join(f'{name} has {n} settings' for name, n in tuned.items())}.")
    return notes


def beside(axes: dict[str, Any], numbers: dict[str, Any]) -> dict[str, Any]:
    """A CSV row. An axis that is named like one of the number columns gets a prefix."""
    return {f"axis_{axis}" if axis in numbers else axis: value for axis, value in axes.items()} | numbers
