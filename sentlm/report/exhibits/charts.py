"""What a figure shows, ready to draw. It imports no plotting library."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from sentlm.report.analysis import marks
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.marks import OF_TESTS, Mark
from sentlm.report.analysis.points import METRIC, Axes, Place, Point
from sentlm.report.analysis.queries import Names, Number
from sentlm.report.exhibits.number_text import span_text, style_for
from sentlm.report.exhibits.tables import is_bare_value
from sentlm.report.labels import Text, joined
from sentlm.utils.wording import some

_MOST_NAMED = 8
Spot = tuple[int, int, int]
"""The numbers of a panel, a row and a column."""


class Drawing(Number):
    """The keys of a table or a figure that say where its numbers stand, and how they are drawn."""

    rows: Names = []
    columns: Names = []
    panels: Names = []
    draw: Literal["points", "lines", "heatmap"] | None = None
    unit: Text = ""
    """What the numbers are: the label of a figure's scale, and the heading over a table's scores."""
    shade: Literal["all", "rows", "columns"] = "all"
    """What a heat map's shades are relative to."""
    scale: Literal["shared", "own"] | None = None
    """Of a figure's panels. By default they share one if they show the same metric, and each fills half of it."""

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


def head_of(axis: str, value: str, points: Iterable[Point], axes: Axes) -> str:
    """A value as it heads a column or a panel of these points. A bare number follows its axis's name: `layer 2`."""
    label = axes.named([axis], (value,), points)
    return joined(" ", [axes.heading(axis), label]) if is_bare_value(label) else label


def _kind(point: Point) -> str:
    """`score`, `difference`, or `other` for what only has its metric's name, such as the number of a best layer."""
    if point.is_mean:
        return _kind(point.parts[0])
    if point.is_difference:
        return "difference"
    return "score" if not point.parts or point.correlation else "other"


def unit_of(spec: Drawing, points: Sequence[Point], axes: Axes) -> str:
    """What these numbers are, if one name fits them all."""
    if spec.unit or spec.best:
        return spec.unit or joined(" ", ["best", axes.heading(spec.best or "")])
    metrics, kinds = {point.axes[METRIC] for point in points}, {_kind(point) for point in points if point.finished}
    if len(metrics) > 1 or len(kinds) > 1 or "other" in kinds:
        return ""
    return joined(" ", ["Difference in" if "difference" in kinds else "", axes.label(METRIC, metrics.pop())])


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
    if any(point.interval for point in layout.points.values()):
        return "Error bars: 95% interval."
    return f"Error bars: standard deviation across {' or '.join(kinds)}." if kinds else ""


def _doubts(layout: Layout) -> tuple[set[Spot], list[str]]:
    """The points that get a `?`, and the notes. What is true of a whole figure, panel or row is said once instead.

    A figure has no room for marks beside its numbers, so `?` stands for them: a star would read as significance.
    """
    doubtful: set[Spot] = set()
    notes, at_points = [], []
    for mark in marks.in_order(marks.union(point.marks for point in layout.points.values()) - {Mark.EDGE, *OF_TESTS}):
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


def _numbered(points: Sequence[Point], names: list[str], axes: Axes, *, alone: bool) -> tuple[list[str], list[int]]:
    """The labels of the places on these axes, in order, and the number of each point's place among them.

    Labels that stand `alone` have no axis title that says what their numbers are.
    """
    places = [axes.place(point, names) for point in points]
    at: dict[Place, list[Point]] = {place: [] for place in axes.ordered(names, places)}
    for place, point in zip(places, points, strict=True):
        at[place].append(point)
    labels = []
    for place, alike in at.items():
        words = dict.fromkeys(head_of(axis, value, alike, axes) for axis, value in zip(names, place, strict=True))
        is_mean = len(words) < len(names) and alike[0].is_mean  # which has its name on each axis that it spans
        labels.append(joined(", ", words) if alone or is_mean else axes.named(names, place, alike))
    numbers = {place: number for number, place in enumerate(at)}
    return labels, [numbers[place] for place in places]


def _layout(points: Sequence[Point], panels: list[str], rows: list[str], columns: list[str], axes: Axes) -> Layout:
    """A panel with no finished point is left out."""
    filled = {axes.place(point, panels) for point in points if point.finished}
    points = [point for point in points if axes.place(point, panels) in filled]
    panel_labels, panel_numbers = _numbered(points, panels, axes, alone=True)
    row_labels, row_numbers = _numbered(points, rows, axes, alone=False)
    column_labels, column_numbers = _numbered(points, columns, axes, alone=False)
    spots = zip(panel_numbers, row_numbers, column_numbers, strict=True)
    panel_places = axes.ordered(panels, (axes.place(point, panels) for point in points))
    return Layout(
        panels=panel_labels,
        short_panels=[axes.shown(panels, place) for place in panel_places],
        rows=row_labels,
        columns=column_labels,
        points={spot: point for spot, point in zip(spots, points, strict=True) if point.finished},
    )


def _title_of(names: Iterable[str], axes: Axes) -> str:
    return joined(", ", map(axes.heading, names))


def _fill_a_shared_scale(layout: Layout) -> bool:
    """Whether each panel's numbers would take half of a scale that all share. On less, their gaps are hard to see."""
    values = [[point.value for point in layout.in_panel(panel)] for panel in range(len(layout.panels))]
    whole = max(map(max, values), default=0) - min(map(min, values), default=0)
    return all(2 * (max(own) - min(own)) >= whole for own in values if len(own) > 1)


def _is_spaced_unevenly(labels: list[str]) -> bool:
    try:
        steps = {round(right - left, 12) for left, right in pairwise(map(float, labels))}
    except ValueError:
        return False
    return len(steps) > 1


def _comparable(spec: Drawing, points: list[Point], axes: Axes) -> tuple[list[Point], str]:
    """The points without the means that are over other things than their neighbours', and a note that names those."""
    uneven = [point for point in points if Mark.UNEVEN in point.marks]
    if not uneven or spec.draw == "heatmap":
        return points, ""
    names = [*spec.panels, *(spec.columns if spec.draw == "lines" and spec.columns else [*spec.rows, *spec.columns])]
    named = some(list(dict.fromkeys(axes.shown(names, axes.place(point, names)) for point in uneven)), 4, "; ")
    kept = [point for point in points if Mark.UNEVEN not in point.marks]
    return kept, f"Means over other sets than their neighbours' are not drawn: {named}."


def chart_of(spec: Drawing, points: list[Point], axes: Axes, note: str = "") -> Chart:
    """The figure of a table's scores. `note` is drawn under it."""
    points, not_drawn = _comparable(spec, points, axes)
    layout = _layout(points, spec.panels, spec.rows, spec.columns, axes)
    kind, several = spec.draw or "points", len(layout.panels) > 1
    shared_scale = spec.scale == "shared"
    if spec.scale is None and len({point.axes[METRIC] for point in points}) == 1:
        shared_scale = kind == "heatmap" or _fill_a_shared_scale(layout)
    notes = [note, not_drawn]
    if kind != "heatmap":
        if spec.columns and len(layout.columns) == 1:  # a lone series has no legend
            [only] = layout.columns
            notes.append(f"Only {f'{_title_of(spec.columns, axes)} ' if is_bare_value(only) else ''}{only} is shown.")
        notes.append(_error_note(layout))
    if kind == "lines" and _is_spaced_unevenly(layout.rows):
        notes.append("The horizontal axis is not to scale.")
    if kind == "heatmap":
        within = f", within each {spec.shade.removesuffix('s')}{' of a panel' if several else ''}"
        notes.append(f"Darker is higher{'' if spec.shade == 'all' else within}.")
    if several and not shared_scale and (kind != "heatmap" or spec.shade == "all"):
        notes.append("Each panel has its own scale.")
    doubtful, about_marks = _doubts(layout)
    percent = any(abs(point.value) >= 10 for point in layout.points.values())
    return Chart(
        **vars(layout),
        kind=kind,
        unit=(unit_of(spec, points, axes) if points else "") or "score",
        note=" ".join(note for note in (*notes, *about_marks) if note),
        doubtful=doubtful,
        shared_scale=shared_scale,
        row_axis=_title_of(spec.rows, axes),
        column_axis=_title_of(spec.columns, axes),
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
    row_axis: str | None = None,
) -> Chart:
    """A dot plot of correlations or differences. At least one point must be finished.

    `row_axis` says what the rows are, where the names of their axes do not.
    """
    layout = _layout(points, panels, rows, [], axes)
    notes = [note, "Bars: 95% interval."] if any(point.interval for point in points) else [note]
    filled = {spot for spot, point in layout.points.items() if point in significant}
    notes.append(f"{'Filled:' if filled else 'No point has'} p < {ALPHA} after Holm's correction.")
    doubtful, about_marks = _doubts(layout)
    text = " ".join([*notes, *about_marks]).strip()
    row_axis = _title_of(rows, axes) if row_axis is None else row_axis
    return Chart(
        **vars(layout), kind=kind, unit=unit, note=text, doubtful=doubtful, significant=filled, row_axis=row_axis
    )
