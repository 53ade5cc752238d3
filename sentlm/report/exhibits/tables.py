"""A table as every format draws it, and the notes that it carries."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sentlm.report.analysis import marks
from sentlm.report.analysis.entries import Entry, ExperimentResults
from sentlm.report.analysis.marks import NONE, Mark, Marks
from sentlm.report.analysis.points import Point, credit, remarks_of, sources_of
from sentlm.report.escape import slug
from sentlm.report.results.stored import Summary
from sentlm.wording import counted, some

MISSING = "\N{EN DASH}"
_MOST_REMARKS = 12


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
        table.notes.append(note)
        table.caption.append(note)


def selection_note(experiment: ExperimentResults) -> str:
    direction = "lower" if experiment.minimises else "higher"
    return f"Settings are chosen {experiment.protocol.choice_in_words} {experiment.selects_on} ({direction} is better)."


def entries_of(points: Iterable[Point]) -> list[Entry]:
    return list({id(leaf.entry): leaf.entry for point in points for leaf in point.leaves() if leaf.entry}.values())


def mixture(values: Iterable[str | None], noun: str, of: str) -> list[str]:
    """A sentence that says so, if runs differ in these values."""
    counts = Counter(value for value in values if value)
    if len(counts) < 2:
        return []
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    listed = some([f"{value} ({counted(count, 'run')})" for value, count in ranked])
    return [f"Results of {of} come from different {noun}: {listed}."]


def mixed_code(summaries: Iterable[Summary], of: str) -> list[str]:
    return mixture((summary.code[:8] for summary in summaries), "code", of)


def mixed_precision(summaries: Iterable[Summary], of: str) -> list[str]:
    return mixture((summary.precision for summary in summaries), "precision", of)


@dataclass
class Cautions:
    """What a table of some points must say, whatever its layout."""

    notes: list[str]
    warnings: list[str]
    """Those of the notes that are warnings about the whole report too."""

    def add_to(self, table: Table) -> None:
        table.notes += self.notes
        table.caption += self.notes
        table.warnings += self.warnings


def cautions(points: Sequence[Point]) -> Cautions:
    credits = [credit(source) for source in sources_of(points)]
    others = [remark for remark in remarks_of(points) if remark not in credits]
    scored = entries_of(leaf for point in points for leaf in point.leaves() if leaf.n)
    chosen = dict.fromkeys(entry.experiment for entry in scored if entry.settings > 1)
    notes = [*sorted(set(map(selection_note, chosen))), *credits, *others[:_MOST_REMARKS]]
    if len(others) > _MOST_REMARKS:
        notes.append(f"{counted(len(others) - _MOST_REMARKS, 'more such remark')}: trace a number to see its own.")
    by_experiment: dict[str, list[Entry]] = {}
    for entry in entries_of(points):
        by_experiment.setdefault(entry.experiment.name, []).append(entry)
    settings = {}
    for name, entries in by_experiment.items():
        summaries = [entry.experiment.source.summaries[run_id] for entry in entries for run_id in entry.runs]
        notes += mixed_code(summaries, name) + mixed_precision(summaries, name)
        settings[name] = max(entry.settings for entry in entries)
    tuned = {name: count for name, count in settings.items() if count > 1}
    warnings = []
    if len(set(tuned.values())) > 1:
        warnings.append(f"Tuning is unequal: {', '.join(f'{name} has {n} settings' for name, n in tuned.items())}.")
    return Cautions(notes + warnings, warnings)


def beside(axes: dict[str, Any], numbers: dict[str, Any]) -> dict[str, Any]:
    """A CSV row. An axis that is named like one of the number columns gets a prefix."""
    return {f"axis_{axis}" if axis in numbers else axis: value for axis, value in axes.items()} | numbers
