"""Lays points out in a table, by rows and columns."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sentlm.report.analysis import joining, marks
from sentlm.report.analysis.entries import Entry, ExperimentResults, spelt
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Place, Point, entries_of, sources_of
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits.cautions import add_cautions
from sentlm.report.exhibits.tables import (
    MISSING,
    Cell,
    Column,
    Table,
    csv_record,
    heading,
    key_of,
    rounded,
    span_text,
    style_for,
)
from sentlm.report.report_file import Exhibit
from sentlm.utils.wording import counted


def _size_note(points: Sequence[Point], scores: Scores) -> list[str]:
    """Beside published numbers, a reader must know how large our models are."""
    if not any(point.is_published for point in points):
        return []
    by_experiment: dict[ExperimentResults, list[Entry]] = {}
    for entry in entries_of(point for point in points if point.n):
        by_experiment.setdefault(entry.experiment, []).append(entry)
    sizes = []
    for experiment, entries in by_experiment.items():
        given = (scores.detail_of(entry.runs[0], "parameters") for entry in entries if entry.runs)
        counts = sorted(count for count in given if type(count) is int)
        facts = []
        if counts:
            millions = span_text(f"{counts[0] / 1e6:.3g}", f"{counts[-1] / 1e6:.3g}")
            facts.append(f"{millions} million parameters")
        for name in experiment.reporting.model_size:
            values = dict.fromkeys((experiment.fixed | entry.axes | entry.setting).get(name) for entry in entries)
            stated = [value for value in values if value is not None and value != "null"]
            if stated:
                facts.append(f"{name} {' or '.join(stated)}")
        if facts:
            sizes.append(f"{experiment.name} has {', '.join(facts)}")
    return [f"Our models: {'; '.join(sizes)}."] if sizes else []


def with_own_spelling(exhibit: Exhibit, points: list[Point], axes: Axes) -> list[Point]:
    """A published `BERT` joins the row of `bert`, unless it would then take a measured number's place."""
    shown = exhibit.shown_axes
    joined = joining.respelt(points, points, shown, axes)
    if all(ours is given for ours, given in zip(joined, points, strict=True)):
        return points
    return joined if len({axes.place(point, shown) for point in joined}) == len(joined) else points


class _Count(NamedTuple):
    """A point's n, and what it counts."""

    n: int
    across: str

    def __str__(self) -> str:
        return counted(self.n, self.across)


def _counts(points: Iterable[Point | None]) -> set[_Count]:
    return {_Count(point.n, point.across) for point in points if point and point.n}


def _only(counts: set[_Count], *, with_noun: bool = True) -> str:
    """The one count, or nothing if there is none."""
    if not counts:
        return ""
    [count] = counts
    return str(count) if with_noun else f"{count.n:,}"


def _where_to_say_n(by_column: list[set[_Count]], by_row: list[set[_Count]]) -> str:
    """Each n is said once, as high up as it can be: in a note, under a heading, at a row's end, or else in its cell."""
    if len({count for counts in by_column for count in counts}) < 2:
        return "note"
    if all(len(counts) < 2 for counts in by_column):
        return "column"
    if all(len(counts) < 2 for counts in by_row):
        return "row"
    return "cell"


def _record(point: Point) -> dict[str, Any]:
    return {
        "mean": point.value,
        "sd": point.sd,
        "n": point.n or None,
        "across": f"{point.across}s" if point.n else "",
        "setting": spelt(point.entry.setting) if point.entry else "",
        "marks": marks.letters(point.marks),
        "published": " ".join(sources_of([point])) if point.is_published else "",
    }


def pivot(name: str, exhibit: Exhibit, points: list[Point], scores: Scores) -> Table:
    axes = scores.axes
    down = [*exhibit.panels, *exhibit.rows] if exhibit.columns else exhibit.rows
    along = exhibit.columns or exhibit.panels
    at = axes.index(points, [*down, *along], "`rows`, `columns`, `where` or `average`")
    rows = axes.ordered(down, (place[: len(down)] for place in at))
    heads = axes.ordered(along, (place[len(down) :] for place in at))
    grid = [[at.get(row + head) for head in heads] for row in rows]
    by_column = [_counts(column) for column in zip(*grid, strict=True)]
    by_row = [_counts(row) for row in grid]
    everywhere = set().union(*by_column)
    where_n = _where_to_say_n(by_column, by_row)
    kinds = {point.across for point in points if point.n}

    by_metric: dict[str, list[Point]] = {}
    for point in points:
        by_metric.setdefault(point.axes[METRIC], []).append(point)
    styles = {metric: style_for(alike, exhibit.digits) for metric, alike in by_metric.items()}

    def cell(point: Point | None, place: Place) -> Cell:
        if point is None:
            return Cell("")
        if not point.finished:
            return Cell(MISSING, marks=point.marks & {Mark.NOT_FINITE})
        whole = point.is_published and isinstance(point.value, int)  # it gains no decimals by being quoted
        style = ".0f" if whole else styles[point.axes[METRIC]]
        bare = rounded(point.value, style)
        text = bare if math.isnan(point.sd) else f"{bare} ± {rounded(point.sd, style)}"
        if where_n == "cell" and point.n:
            text += f" ({point.n if len(kinds) == 1 else counted(point.n, point.across)})"
        return Cell(text, point.value, point, key_of(name, *place), point.marks, bare=bare)

    single = axes.label(METRIC, next(iter(by_metric))) if len(by_metric) == 1 else "score"
    columns = [Column(heading(axis), numeric=False) for axis in down]
    for head, counts, below in zip(heads, by_column, zip(*grid, strict=True), strict=True):
        there = [point for point in below if point]
        column = Column(axes.named(along, head, there) or single, under=_only(counts) if where_n == "column" else "")
        column.lowest_first = bool(there) and there[0].lower_is_better
        columns.append(column)
    if where_n == "row":
        columns.append(Column("n"))
    tuned: list[str] = []
    if exhibit.settings:
        tuned = list(dict.fromkeys(axis for entry in entries_of(points) for axis in entry.setting))
    columns += [Column(axis, under="best", setting=True) for axis in tuned]

    body, placed = [], []
    for row, line, counts in zip(rows, grid, by_row, strict=True):
        cells = [Cell(axes.named([axis], (value,), filter(None, line))) for axis, value in zip(down, row, strict=True)]
        for head, found in zip(heads, line, strict=True):
            cells.append(cell(found, row + head))
            if found:
                placed.append((row + head, found, cells[-1]))
        if where_n == "row":
            cells.append(Cell(_only(counts, with_noun=len(kinds) > 1)))
        entries = entries_of(filter(None, line)) if tuned else []
        cells += [Cell(entries[0].setting.get(axis, "") if len(entries) == 1 else "") for axis in tuned]
        body.append(cells)

    notes = [exhibit.note] if exhibit.note else []
    if everywhere:
        notes.append(_spread_note(points, where_n, everywhere, kinds))
    notes += _size_note(points, scores)
    table = Table(name=name, title=exhibit.title or name, columns=columns, rows=body, records=[], notes=notes)
    add_cautions(table, points)
    if any(not point.finished for point in points):
        table.notes.append(f"{MISSING} has no result.")
    for place, point, made in placed:
        named = {heading(axis): value for axis, value in zip([*down, *along], place, strict=True) if axis != METRIC}
        if "metric" in named and "metric" not in point.axes:  # then it means METRIC, which has its own column
            del named["metric"]
        table.records.append(csv_record(named, {"metric": point.axes[METRIC], **_record(point), "trace": made.key}))
    return table


def _spread_note(points: Sequence[Point], where_n: str, counts: set[_Count], kinds: set[str]) -> str:
    spread = any(not math.isnan(point.sd) for point in points)
    if counts == {_Count(1, "seed")}:
        return "One run each (n = 1)."
    start = "Mean ± standard deviation across" if spread else "Mean of"
    if where_n == "note":
        return f"{start} n = {_only(counts)}."
    what = f"the n {next(iter(kinds))}s" if len(kinds) == 1 else "what is counted"
    place = {"column": "under each heading", "row": "in each row", "cell": "in brackets"}[where_n]
    return f"{start} {what} {place}."
