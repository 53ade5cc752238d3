"""The `tables` and `figures` of a report file: scores laid out by rows and columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sentlm.report.analysis import joining
from sentlm.report.analysis.contrasts import method_notes
from sentlm.report.analysis.entries import Entry, ExperimentResults, as_text, spelt
from sentlm.report.analysis.points import Absent, Axes, Point, entries_of
from sentlm.report.analysis.queries import Alternatives, Names
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits import charts
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.context import Context, Exhibit
from sentlm.report.exhibits.grid import Grid, GridKeys
from sentlm.report.exhibits.number_text import MISSING, span_text
from sentlm.report.exhibits.tables import LongForm, Table, TableBuilder
from sentlm.report.labels import Text


class Pivot(GridKeys):
    """A table or a figure of a report file."""

    note: Text = ""
    terminal: bool | None = None
    bare: bool | None = None
    """Whether its LaTeX is the tabular alone, without a float or a caption. By default, as the report file says."""
    needs: Alternatives = []
    """Each must match a score that was measured here, or the exhibit is left out."""
    compares: Names = []
    """Axes that must have two values with a score, or the exhibit is left out."""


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


def _table(name: str, spec: Pivot, grid: Grid, scores: Scores, builder: TableBuilder, *, terminal: bool) -> Table:
    points = grid.points
    table = builder.build(
        name,
        spec.title or name,
        grid.rows,
        grid.columns(),
        key=grid.row_key,
        total=grid.is_mean,
        banner=grid.banner,
        csv=LongForm(grid.cells, grid.csv_columns()),
        notes=[
            spec.note,
            *grid.notes,
            *_size_note(points, scores),
            *cautions(points),
            "" if all(point.finished for point in points) else f"{MISSING} has no result.",
            *(tests.note for tests in grid.tests),
            *method_notes([contrast for tests in grid.tests for contrast in tests.contrasts.values()]),
        ],
        terminal=terminal,
    )
    return table if spec.bare is None else replace(table, bare=spec.bare)


def pivot(name: str, spec: Pivot, points: list[Point], scores: Scores, builder: TableBuilder) -> Table:
    """The table of some points, with the tests that `spec` asks for."""
    return _table(name, spec, Grid(spec, points, scores), scores, builder, terminal=True)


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
    grid = Grid(spec, _points_to_show(spec, context), context.scores)
    terminal = not is_figure if spec.terminal is None else spec.terminal
    table = _table(name, spec, grid, context.scores, context.tables, terminal=terminal)
    chart = charts.chart_of(spec, grid.points, context.scores.axes) if is_figure or spec.draw else None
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
