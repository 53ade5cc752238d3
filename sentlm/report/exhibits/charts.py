"""What a figure shows, ready to draw. It imports no plotting library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sentlm.report.analysis import marks
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Point
from sentlm.report.exhibits.tables import heading, style_for
from sentlm.report.report_file import Exhibit


@dataclass(kw_only=True, repr=False)
class Chart:
    kind: str
    unit: str
    panels: list[str]
    rows: list[str]
    """The categories of a dot plot, the x values of lines, or the rows of a heat map."""
    columns: list[str]
    """The series, or the columns of a heat map."""
    points: dict[tuple[int, int, int], Point]
    """By panel, row and column."""
    note: str
    """What the error bars are."""
    row_axis: str = ""
    column_axis: str = ""
    style: str = ".1f"
    shade: str = "all"


def _bars(points: Sequence[Point]) -> str:
    counts: dict[str, set[int]] = {}
    for point in points:
        if not math.isnan(point.sd):
            counts.setdefault(point.across, set()).add(point.n)
    spans = {across: f"{min(ns)} to {max(ns)}" if len(ns) > 1 else str(min(ns)) for across, ns in counts.items()}
    return " or ".join(f"{span} {across}s" for across, span in spans.items())


def _error_note(panels: list[str], points: dict[tuple[int, int, int], Point]) -> str:
    where: dict[str, list[str]] = {}
    for number, panel in enumerate(panels):
        where.setdefault(_bars([point for place, point in points.items() if place[0] == number]), []).append(panel)
    if len(where) == 1:
        return "".join(f"Error bars: SD across {bars}." if bars else "" for bars in where)
    each = [f"{bars} ({'; '.join(at)})" for bars, at in where.items() if bars]
    return f"Error bars: SD across {' or '.join(each)}."


def legend(points: Sequence[Point]) -> str:
    """A figure has no room for marks beside its numbers, so `?` stands for them: a star would read as significance."""
    found = marks.union(point.marks for point in points if point.finished) - {Mark.EDGE}
    return f"?: {'; '.join(mark.meaning for mark in marks.in_order(found))}." if found else ""


def doubtful(point: Point) -> bool:
    return bool(point.marks - {Mark.EDGE})


def layout(
    points: Sequence[Point], panels: list[str], rows: list[str], columns: list[str], axes: Axes
) -> tuple[list[list[str]], dict[tuple[int, int, int], Point]]:
    """The labels of panels, rows and columns, and each finished point by its numbers among those."""
    labels, numbers = [], []
    for names in (panels, rows, columns):
        places = axes.ordered(names, (axes.place(point, names) for point in points))
        labels.append([axes.shown(names, place) for place in places])
        rank = {place: number for number, place in enumerate(places)}
        numbers.append([rank[axes.place(point, names)] for point in points])
    placed = zip(zip(*numbers, strict=True), points, strict=True)
    return labels, {place: point for place, point in placed if point.finished}


def chart_of(exhibit: Exhibit, points: list[Point], axes: Axes) -> Chart:
    (panels, rows, columns), placed = layout(points, exhibit.panels, exhibit.rows, exhibit.columns, axes)
    metrics = {point.axes[METRIC] for point in points}
    kind = exhibit.draw or "points"
    note = _error_note(panels, placed)
    if kind == "heatmap":
        note = "" if exhibit.shade == "all" else f"Shades compare within each {exhibit.shade.removesuffix('s')}."
    percent = max(abs(point.value) for point in placed.values()) >= 10
    return Chart(
        kind=kind,
        unit=exhibit.unit or (axes.label(METRIC, metrics.pop()) if len(metrics) == 1 else "score"),
        panels=panels,
        rows=rows,
        columns=columns,
        points=placed,
        note=f"{note} {legend(points)}".strip(),
        row_axis=", ".join(map(heading, exhibit.rows)),
        column_axis=", ".join(map(heading, exhibit.columns)),
        style=style_for(points, 1 if percent and exhibit.digits is None else exhibit.digits),
        shade=exhibit.shade,
    )
