"""The `tables` and `figures` of a report file: scores laid out by rows and columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sentlm.report.analysis import joining, marks
from sentlm.report.analysis.contrasts import method_notes
from sentlm.report.analysis.entries import Entry, ExperimentResults, as_text, spelt
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Absent, Axes, Place, Point, entries_of, sources_of
from sentlm.report.analysis.queries import Alternatives, Names
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits import charts, tested_cells
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.charts import Drawing
from sentlm.report.exhibits.context import Context, Exhibit
from sentlm.report.exhibits.tables import (
    MISSING,
    NO_FIELD,
    Cell,
    Column,
    LongForm,
    Table,
    TableBuilder,
    csv_only,
    heading,
    of_part,
    rounded,
    span_text,
    style_for,
)
from sentlm.report.exhibits.tested_cells import CellTests
from sentlm.utils.wording import counted


class Pivot(Drawing):
    """A table or a figure of a report file."""

    title: str = ""
    note: str = ""
    settings: bool = False
    """Whether each row also shows its winning setting."""
    terminal: bool | None = None
    needs: Alternatives = []
    """Each must match a score that was measured here, or the exhibit is left out."""
    compares: Names = []
    """Axes that must have two values with a score, or the exhibit is left out."""
    against: dict[str, Any] = {}
    """The baseline: each number is tested against the one that has these values and is otherwise in its place."""
    bold_best: Names = []
    """The axes along which numbers compete. The best is bold, and those not clearly behind it are marked."""


def _size_note(points: Sequence[Point], scores: Scores) -> list[str]:
    """A note on how large our models are, which a reader must know where they stand beside published numbers."""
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


def _with_own_spelling(points: list[Point], shown: list[str], axes: Axes) -> list[Point]:
    """The points, with a published `BERT` in the row of `bert`, unless it would take a measured number's place."""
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
    """The highest place that can state each n once: a note, a heading, a row's end, or else the number's cell."""
    if len({count for counts in by_column for count in counts}) < 2:
        return "note"
    if all(len(counts) < 2 for counts in by_column):
        return "column"
    if all(len(counts) < 2 for counts in by_row):
        return "row"
    return "cell"


def _spread_note(points: Sequence[Point], where_n: str, counts: set[_Count], kinds: set[str]) -> str:
    spread = any(not math.isnan(point.sd) for point in points)
    if counts == {_Count(1, "seed")}:
        return "One run each (n = 1)."
    start = "Mean ± standard deviation across" if spread else "Mean of"
    if where_n == "note":
        return f"{start} n = {_only(counts)}."
    what = f"the n {next(iter(kinds))}s" if len(kinds) == 1 else "what is counted"
    where = {"column": "under each heading", "row": "in each row", "cell": "in brackets"}[where_n]
    return f"{start} {what} {where}."


class _Row(NamedTuple):
    place: Place
    points: list[Point | None]
    """One for each column of scores."""


class _Score(NamedTuple):
    """A cell that has a point. The CSV has a record for each."""

    place: Place
    point: Point


class _Grid:
    """Points by rows and columns, and the columns of the table that shows them."""

    def __init__(self, spec: Pivot, points: list[Point], scores: Scores) -> None:
        self._spec, self._points, self._axes = spec, points, scores.axes
        self._down = [*spec.panels, *spec.rows] if spec.columns else spec.rows
        self._along = spec.columns or spec.panels
        split = len(self._down)
        at = self._axes.index(points, [*self._down, *self._along], "`rows`, `columns`, `where` or `average`")
        self._heads = self._axes.ordered(self._along, (place[split:] for place in at))
        self.rows = [
            _Row(start, [at.get(start + head) for head in self._heads])
            for start in self._axes.ordered(self._down, (place[:split] for place in at))
        ]
        self.cells = [
            _Score(row.place + head, point)
            for row in self.rows
            for head, point in zip(self._heads, row.points, strict=True)
            if point
        ]

        self._by_column = [_counts(column) for column in zip(*(row.points for row in self.rows), strict=True)]
        self._where_n = _where_to_say_n(self._by_column, [_counts(row.points) for row in self.rows])
        self._counted = {point.across for point in points if point.n}
        by_metric: dict[str, list[Point]] = {}
        for point in points:
            by_metric.setdefault(point.axes[METRIC], []).append(point)
        self._styles = {metric: style_for(alike, spec.digits) for metric, alike in by_metric.items()}

        in_order = [cell.point for cell in self.cells]
        self.tests: list[CellTests] = []
        if spec.against:
            self.tests.append(tested_cells.against_baseline(in_order, spec.shown_axes, spec.against, scores))
        if spec.bold_best:
            self.tests.append(tested_cells.against_best(in_order, spec.shown_axes, spec.bold_best, scores))

    def spread_note(self) -> str:
        counts = set().union(*self._by_column)
        return _spread_note(self._points, self._where_n, counts, self._counted) if counts else ""

    def _cell(self, point: Point | None) -> Cell:
        if point is None:
            return Cell("")
        if not point.finished:
            return Cell(MISSING, marks=point.marks & {Mark.NOT_FINITE})
        whole = point.is_published and isinstance(point.value, int)  # it gains no decimals by being quoted
        style = ".0f" if whole else self._styles[point.axes[METRIC]]
        bare = rounded(point.value, style)
        text = bare if math.isnan(point.sd) else f"{bare} ± {rounded(point.sd, style)}"
        if self._where_n == "cell" and point.n:
            text += f" ({point.n if len(self._counted) == 1 else counted(point.n, point.across)})"
        cell = Cell(text, point.value, point, point.marks, bare=bare)
        for tests in self.tests:
            cell.strong = cell.strong or point in tests.bold
            if point in tests.marks:
                cell.marks |= {tests.marks[point]}
        return cell

    def _name_column(self, index: int, axis: str) -> Column[_Row]:
        def name(row: _Row) -> str:
            return self._axes.named([axis], (row.place[index],), filter(None, row.points))

        return Column(heading(axis), name, numeric=False)

    def _score_column(self, index: int, head: Place) -> Column[_Row]:
        points = [point for row in self.rows if (point := row.points[index])]
        only_metric = self._axes.label(METRIC, next(iter(self._styles))) if len(self._styles) == 1 else "score"
        return Column(
            self._axes.named(self._along, head, points) or only_metric,
            format=lambda row: self._cell(row.points[index]),
            key=head,
            under=_only(self._by_column[index]) if self._where_n == "column" else "",
            lowest_first=points[0].lower_is_better,
        )

    def columns(self) -> list[Column[_Row]]:
        """Those that are shown: the names of a row, its scores, its n and its winning setting."""
        tuned = [axis for entry in entries_of(self._points) for axis in entry.setting] if self._spec.settings else []
        with_noun = len(self._counted) > 1
        return [
            *(self._name_column(index, axis) for index, axis in enumerate(self._down)),
            *(self._score_column(index, head) for index, head in enumerate(self._heads)),
            Column("n", lambda row: _only(_counts(row.points), with_noun=with_noun), shown=self._where_n == "row"),
            *map(_setting_column, dict.fromkeys(tuned)),
        ]

    def csv_columns(self) -> list[Column[_Score]]:
        axes = [*self._down, *self._along]
        return [
            *(_axis_field(index, axis) for index, axis in enumerate(axes) if axis != METRIC),
            *_SCORE_FIELDS,
            *(column for tests in self.tests for column in _test_fields(tests)),
        ]


def _setting_column(axis: str) -> Column[_Row]:
    def setting(row: _Row) -> str:
        entries = entries_of(filter(None, row.points))
        return entries[0].setting.get(axis, "") if len(entries) == 1 else ""

    return Column(axis, setting, under="best", setting=True)


def _axis_field(index: int, axis: str) -> Column[_Score]:
    def value(cell: _Score) -> Any:
        means_the_metric = axis == "metric" and axis not in cell.point.axes  # which has its own column
        return NO_FIELD if means_the_metric else cell.place[index]

    return csv_only(heading(axis), value, axis=True)


def _test_fields(tests: CellTests) -> list[Column[_Score]]:
    return of_part(lambda cell: tests.contrasts.get(cell.point), tests.columns)


_SCORE_FIELDS: list[Column[_Score]] = [
    csv_only("metric", lambda cell: cell.point.axes[METRIC]),
    csv_only("mean", lambda cell: cell.point.value),
    csv_only("sd", lambda cell: cell.point.sd),
    csv_only("n", lambda cell: cell.point.n or None),
    csv_only("across", lambda cell: f"{cell.point.across}s" if cell.point.n else ""),
    csv_only("setting", lambda cell: spelt(cell.point.entry.setting) if cell.point.entry else ""),
    csv_only("marks", lambda cell: marks.letters(cell.point.marks)),
    csv_only("published", lambda cell: " ".join(sources_of([cell.point])) if cell.point.is_published else ""),
    csv_only("trace", lambda cell: cell.point),
]


def pivot(
    name: str, spec: Pivot, points: list[Point], scores: Scores, builder: TableBuilder, *, terminal: bool = True
) -> Table:
    """The table of some points, with the tests that `spec` asks for."""
    grid = _Grid(spec, points, scores)
    return builder.build(
        name,
        spec.title or name,
        grid.rows,
        grid.columns(),
        key=lambda row: row.place,
        csv=LongForm(grid.cells, grid.csv_columns()),
        notes=[
            spec.note,
            grid.spread_note(),
            *_size_note(points, scores),
            *cautions(points),
            "" if all(point.finished for point in points) else f"{MISSING} has no result.",
            *(tests.note for tests in grid.tests),
            *method_notes([contrast for tests in grid.tests for contrast in tests.contrasts.values()]),
        ],
        terminal=terminal,
    )


def _points_to_show(spec: Pivot, context: Context) -> list[Point]:
    """An exhibit's points. It is left out without what it is about, since it would mislead under its title."""
    scores = context.scores
    points = _with_own_spelling(scores.points(spec), spec.shown_axes, scores.axes)
    measured = [point for point in points if point.finished and not point.is_published]
    if not any(point.finished for point in points) or (context.optional and not measured):
        raise Absent("there is no result for them." if scores.lenient else "no run has a finite score for it.")
    for wanted in spec.needs:
        if not any(scores.fits(point, wanted) for point in measured):
            named = spelt({axis: " or ".join(map(as_text, values)) for axis, values in wanted.items()})
            raise Absent(f"there is no result for {named}.")
    scores.axes.require(points, spec.compares)
    for axis in spec.compares:
        if len({scores.axes.value(point, axis) for point in measured}) < 2:
            raise Absent(f"there is no second {axis} to compare.")
    return points


def _exhibit(name: str, spec: Pivot, context: Context, *, is_figure: bool) -> Exhibit:
    points = _points_to_show(spec, context)
    terminal = not is_figure if spec.terminal is None else spec.terminal
    table = pivot(name, spec, points, context.scores, context.tables, terminal=terminal)
    chart = charts.chart_of(spec, points, context.scores.axes) if is_figure or spec.draw else None
    if chart and chart.compares_nothing:
        if is_figure and context.optional:
            raise Absent("each panel would have one point, and so nothing to compare.")
        context.not_drawn.append(name)
        chart = None
    return Exhibit(table, chart, for_look_up=not (is_figure or terminal))


def tables(specs: Mapping[str, Pivot], context: Context) -> Iterable[Exhibit]:
    """The exhibits of a report file's `tables`."""
    return context.make_all("tables", specs, partial(_exhibit, context=context, is_figure=False)).values()


def figures(specs: Mapping[str, Pivot], context: Context) -> Iterable[Exhibit]:
    """The exhibits of a report file's `figures`."""
    return context.make_all("figures", specs, partial(_exhibit, context=context, is_figure=True)).values()
