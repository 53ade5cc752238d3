"""What a figure shows, ready to draw. It imports no plotting library."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sentlm.report.analysis import marks
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Place, Point
from sentlm.report.analysis.queries import Names, Number
from sentlm.report.analysis.resampling import ALPHA
from sentlm.report.exhibits.tables import heading, span_text, style_for

_MOST_NAMED = 8
Spot = tuple[int, int, int]
"""The numbers of a panel, a row and a column."""


class Drawing(Number):
    """The keys of a table or a figure that say where its numbers stand, and how they are drawn."""

    rows: Names = []
    columns: Names = []
    panels: Names = []
    draw: Literal["points", "lines", "heatmap"] | None = None
    unit: str = ""
    """The label of a figure's scale."""
    shade: Literal["all", "rows", "columns"] = "all"
    """What a heat map's shades are relative to."""
    scale: Literal["shared", "own"] | None = None
    """Of a figure's panels. By default they share one if they show the same metric."""

    @property
    def shown_axes(self) -> list[str]:
        return [*self.panels, *self.rows, *self.columns]


@dataclass(kw_only=True, repr=False)
class Layout:
    """Points in panels, rows and columns, with the label of each."""

    panels: list[str]
    """With the datasets that each one holds."""
    short_panels: list[str]
    """Without them, for a note."""
    rows: list[str]
    """The categories of a dot plot, the x values of lines, or the rows of a heat map."""
    columns: list[str]
    """The series, or the columns of a heat map."""
    points: dict[Spot, Point]
    """Those that are finished."""

    def in_panel(self, panel: int) -> list[Point]:
        return [point for spot, point in self.points.items() if spot[0] == panel]


@dataclass(kw_only=True, repr=False)
class Chart(Layout):
    """A layout, with all else that drawing it takes."""

    kind: str
    unit: str
    note: str
    """What the error bars and the marks are. It is drawn under the panels."""
    doubtful: set[Spot]
    """The points that get a `?`."""
    significant: set[Spot] = field(default_factory=set)
    """The correlations or differences whose marker is filled."""
    shared_scale: bool = True
    row_axis: str = ""
    column_axis: str = ""
    style: str = ".1f"
    shade: str = "all"

    @property
    def compares_nothing(self) -> bool:
        return all(len(self.in_panel(panel)) < 2 for panel in range(len(self.panels)))


def _bars(points: Sequence[Point]) -> str:
    counts: dict[str, set[int]] = {}
    for point in points:
        if not math.isnan(point.sd):
            counts.setdefault(point.across, set()).add(point.n)
    spans = {across: span_text(str(min(ns)), str(max(ns))) for across, ns in counts.items()}
    return " or ".join(f"{span} {across}s" for across, span in spans.items())


def _error_note(layout: Layout) -> str:
    where: dict[str, list[str]] = {}
    for number, panel in enumerate(layout.short_panels):
        where.setdefault(_bars(layout.in_panel(number)), []).append(panel)
    kinds = [bars if len(where) == 1 else f"{bars} ({'; '.join(at)})" for bars, at in where.items() if bars]
    return f"Error bars: standard deviation across {' or '.join(kinds)}." if kinds else ""


def _doubts(layout: Layout) -> tuple[set[Spot], list[str]]:
    """The points that get a `?`, and the notes. What is true of a whole figure, panel or row is said once instead.

    A figure has no room for marks beside its numbers, so `?` stands for them: a star would read as significance.
    """
    doubtful: set[Spot] = set()
    notes, at_points = [], []
    for mark in marks.in_order(marks.union(point.marks for point in layout.points.values()) - {Mark.EDGE}):
        unsaid = {spot for spot, point in layout.points.items() if mark in point.marks}
        unmarked = layout.points.keys() - unsaid
        if not unmarked:
            notes.append(f"Every point: {mark.meaning}.")
            continue
        wholes = []
        for position, names in enumerate((layout.short_panels, layout.rows)):
            whole = {spot[position] for spot in unsaid} - {spot[position] for spot in unmarked}
            if len(whole) <= _MOST_NAMED:
                wholes += [names[number] for number in sorted(whole)]
                unsaid = {spot for spot in unsaid if spot[position] not in whole}
        if wholes:
            notes.append(f"{mark.meaning.capitalize()}: all of {'; '.join(wholes).rstrip('.')}.")
        if unsaid:
            doubtful |= unsaid
            at_points.append(mark.meaning)
    if at_points:
        notes.append(f"?: {'; '.join(at_points)}.")
    return doubtful, notes


def _numbered(points: Sequence[Point], names: list[str], axes: Axes) -> tuple[list[str], list[int]]:
    """The labels of the places on these axes, in order, and the number of each point's place among them."""
    places = [axes.place(point, names) for point in points]
    at: dict[Place, list[Point]] = {place: [] for place in axes.ordered(names, places)}
    for place, point in zip(places, points, strict=True):
        at[place].append(point)
    labels = [axes.named(names, place, alike) for place, alike in at.items()]
    numbers = {place: number for number, place in enumerate(at)}
    return labels, [numbers[place] for place in places]


def _layout(points: Sequence[Point], panels: list[str], rows: list[str], columns: list[str], axes: Axes) -> Layout:
    """A panel with no finished point is left out."""
    filled = {axes.place(point, panels) for point in points if point.finished}
    points = [point for point in points if axes.place(point, panels) in filled]
    panel_labels, panel_numbers = _numbered(points, panels, axes)
    row_labels, row_numbers = _numbered(points, rows, axes)
    column_labels, column_numbers = _numbered(points, columns, axes)
    spots = zip(panel_numbers, row_numbers, column_numbers, strict=True)
    panel_places = axes.ordered(panels, (axes.place(point, panels) for point in points))
    return Layout(
        panels=panel_labels,
        short_panels=[axes.shown(panels, place) for place in panel_places],
        rows=row_labels,
        columns=column_labels,
        points={spot: point for spot, point in zip(spots, points, strict=True) if point.finished},
    )


def chart_of(spec: Drawing, points: list[Point], axes: Axes) -> Chart:
    """The figure of a table's scores."""
    layout = _layout(points, spec.panels, spec.rows, spec.columns, axes)
    metrics = {point.axes[METRIC] for point in points}
    kind, several = spec.draw or "points", len(layout.panels) > 1
    shared_scale = len(metrics) == 1 if spec.scale is None else spec.scale == "shared"
    notes = []
    if kind != "heatmap":
        if spec.columns and len(layout.columns) == 1:  # a lone series has no legend
            notes.append(f"Only {layout.columns[0]} is shown.")
        notes.append(_error_note(layout))
    if kind == "heatmap" and spec.shade != "all":
        notes.append(f"Shades compare within each {spec.shade.removesuffix('s')}{' of a panel' if several else ''}.")
    elif several and not shared_scale:
        notes.append("Each panel has its own scale.")
    doubtful, about_marks = _doubts(layout)
    percent = max(abs(point.value) for point in layout.points.values()) >= 10
    return Chart(
        **vars(layout),
        kind=kind,
        unit=spec.unit or (axes.label(METRIC, metrics.pop()) if len(metrics) == 1 else "score"),
        note=" ".join(note for note in (*notes, *about_marks) if note),
        doubtful=doubtful,
        shared_scale=shared_scale,
        row_axis=", ".join(map(heading, spec.rows)),
        column_axis=", ".join(map(heading, spec.columns)),
        style=style_for(points, 1 if percent and spec.digits is None else spec.digits),
        shade=spec.shade,
    )


def of_intervals(
    kind: str,
    points: list[Point],
    panels: list[str],
    rows: list[str],
    axes: Axes,
    *,
    significant: Container[Point],
    unit: str,
    note: str = "",
) -> Chart:
    """A dot plot of correlations or differences. At least one point must be finished."""
    layout = _layout(points, panels, rows, [], axes)
    notes = [note, "Bars: 95% interval."] if any(point.interval for point in points) else [note]
    notes.append(f"Filled: p < {ALPHA} after Holm's correction.")
    doubtful, about_marks = _doubts(layout)
    text, row_axis = " ".join([*notes, *about_marks]).strip(), ", ".join(map(heading, rows))
    filled = {spot for spot, point in layout.points.items() if point in significant}
    return Chart(
        **vars(layout), kind=kind, unit=unit, note=text, doubtful=doubtful, significant=filled, row_axis=row_axis
    )
