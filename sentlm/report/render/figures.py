"""Draws charts at a paper's column width and footnote size. What does not fit wraps, and nothing shrinks.

Series differ in shape as well as colour, so they survive grey print. Lengths are in inches.
"""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import LinearSegmentedColormap

from sentlm.report.analysis.points import Point
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import is_bare_value
from sentlm.report.labels import Latex, joined
from sentlm.report.render import ticks
from sentlm.report.render.lettering import FONTS, LINE, SIZE, fits, height, width, wrap
from sentlm.report.render.strips import EDGE, WIDTH, Frame, Pen, Strip, paragraph, runs, stacked

_COLOURS = ("#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
"""Okabe and Ito's palette for colour-blind readers, with grey in place of yellow."""
_MARKERS = "os^DvPX<>*h"
_DASHES = ("-", "--", "-.", ":")
_SHADES = LinearSegmentedColormap.from_list("shades", ["#f7fbff", "#9ecae1", "#08468c"])
_PAD = 0.06
"""Between an axis and its labels, and under a row of panels."""
_RIGHT = WIDTH - EDGE - ticks.OVERHANG
"""Where the panels end."""
_BETWEEN = 0.14
"""Between panels that stand side by side."""
_MOST_BLOCKS = 3
"""A heat map whose numbers would wrap its columns into more blocks has only its shades."""
_STYLE = {
    "font.family": FONTS,
    "font.size": SIZE,
    "mathtext.fontset": "stix",
    "text.hinting": "no_hinting",  # so that text is as wide in the PNG as it was measured
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.5,
    "xtick.major.size": 2,
    "xtick.major.pad": 2,
    "ytick.major.width": 0.5,
    "ytick.major.size": 2,
    "ytick.major.pad": 2,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.4,
    "pdf.fonttype": 42,
}


class _Panel(NamedTuple):
    title: str
    paint: Callable[[Axes], None]


class _Grid(NamedTuple):
    """Where panels stand across a figure."""

    left: float
    across: int
    between: float = _BETWEEN

    @property
    def width(self) -> float:
        """Of one panel."""
        return (_RIGHT - self.left - self.between * (self.across - 1)) / self.across

    def rows(self, panels: int) -> list[range]:
        return [range(first, min(first + self.across, panels)) for first in range(0, panels, self.across)]

    def titles(self, labels: Sequence[str]) -> list[str]:
        """What each panel holds goes on a line of its own, if some title takes more than one."""
        if fits(labels, self.width, 1):
            return [wrap(label, self.width) for label in labels]
        titles = []
        for label in labels:
            name, bracket, held = label.partition(" (")
            parts = [name, f"({held}"] if bracket and not isinstance(label, Latex) else [label]
            titles.append("\n".join(wrap(part, self.width, 4 // len(parts)) for part in parts))
        return titles

    def label(self, text: str) -> str:
        """The name of the horizontal axis."""
        return wrap(text, WIDTH - 2 * EDGE, 3)

    def surround(self, titles: Sequence[str], under: float, x_label: str, corner: str) -> float:
        """The height that a row of panels takes beside their own."""
        return height(corner, *titles) + under + height(x_label) + 2.5 * _PAD

    def strip(
        self, panels: list[_Panel], high: float, under: float, x_label: str, *, corner: str = "", y_label: str = ""
    ) -> Strip:
        """A row of panels. Their ticks take the height `under`, and `corner` heads the names of their rows."""
        above = height(corner, *(panel.title for panel in panels)) + _PAD / 2
        below = above + high + _PAD + under

        def draw(pen: Pen) -> None:
            for at, panel in enumerate(panels):
                x = self.left + at * (self.width + self.between)
                pen.text(x + self.width / 2, above - _PAD / 2, panel.title, ha="center", va="bottom")
                panel.paint(pen.axes(x, above, self.width, high))
            pen.text(self.left - _PAD, above - _PAD / 2, corner, ha="right", va="bottom", style="italic")
            pen.text(EDGE, above + high / 2, y_label, rotation=90, va="center", multialignment="center")
            middle = min((self.left + x + self.width) / 2, WIDTH - EDGE - width(x_label) / 2)
            pen.text(max(middle, EDGE + width(x_label) / 2), below, x_label, ha="center")

        return Strip(high + self.surround([panel.title for panel in panels], under, x_label, corner), draw)


def _series_style(series: int) -> dict[str, Any]:
    colour = _COLOURS[series % len(_COLOURS)]
    face = "white" if series % 2 else colour
    return {"color": colour, "marker": _MARKERS[series % len(_MARKERS)], "mfc": face, "ms": 3.6, "mew": 0.8}


def _in_panel(chart: Chart, panel: int) -> Iterator[tuple[int, int, Point]]:
    return ((row, column, point) for (at, row, column), point in chart.points.items() if at == panel)


def _legend(chart: Chart) -> list[Strip]:
    """The series in as many columns as fit, under the name of their axis."""
    if chart.kind == "heatmap" or len(chart.columns) < 2:
        return []
    bare = any(is_bare_value(name.partition(",")[0]) for name in chart.columns) and "," not in chart.column_axis
    sample, room = 0.26 if chart.kind == "lines" else 0.1, WIDTH - 2 * EDGE
    names = [joined(" ", [chart.column_axis, name]) if bare else name for name in chart.columns]
    names = [wrap(name, room - sample - 2 * _PAD, 4) for name in names]
    for across in range(len(names), 0, -1):
        widths = [sample + width(*names[at::across]) + 2 * _PAD for at in range(across)]
        if sum(widths) <= room:
            break
    starts = list(accumulate(widths, initial=(WIDTH - sum(widths) + _PAD) / 2))

    def draw(first: int, pen: Pen) -> None:
        for series, x in zip(range(first, min(first + across, len(names))), starts, strict=False):
            dash = _DASHES[series % len(_DASHES)] if chart.kind == "lines" else ""
            pen.sample(x, 0.45 * LINE, sample, ls=dash, lw=0.8, **_series_style(series))
            pen.text(x + sample + _PAD / 2, 0, names[series])

    title = "" if bare else wrap(chart.column_axis, room, 3)
    return [
        Strip(height(title), lambda pen: pen.text(WIDTH / 2, 0, title, ha="center", style="italic")),
        *(Strip(height(*names[at : at + across]), partial(draw, at)) for at in range(0, len(names), across)),
        Strip(_PAD / 2, lambda pen: None),
    ]


def _bar(point: Point) -> tuple[float, float]:
    """The ends of a point's error bar: its interval, or else its standard deviation on each side."""
    return point.interval or (point.value - point.sd, point.value + point.sd)


def _reach(chart: Chart, panel: int, *, shared: bool) -> list[float]:
    """The numbers that a panel's scale must hold."""
    points = chart.points.values() if shared else chart.in_panel(panel)
    return [value for point in points for value in (point.value, *_bar(point))]


def _question_mark(axes: Axes, x: float, y: float) -> None:
    axes.annotate("?", (x, y), xytext=(2.2, 0), textcoords="offset points", va="center")


def _row_names(chart: Chart, room: float) -> tuple[list[str], str, float]:
    """The names of the rows, the heading over them, and where the panels start."""
    labels = [wrap(label, room) for label in chart.rows]
    corner = wrap(chart.row_axis, max(width(*labels), 0.7 * room), 4)
    return labels, corner, EDGE + max(width(*labels), 1.08 * width(corner)) + _PAD  # italics are a little wider


def _name_rows(axes: Axes, labels: Sequence[str], heights: Sequence[float]) -> list[float]:
    """Make the vertical axis run down through rows of these heights, and give their edges."""
    edges = list(accumulate(heights, initial=0.0))
    middles = [(top + bottom) / 2 for top, bottom in pairwise(edges)]
    axes.set_yticks(middles[: len(labels)], labels, va="center")
    axes.set_ylim(edges[-1], 0)
    axes.tick_params(axis="y", length=0, pad=3)
    return edges


def _dots(chart: Chart, room: float) -> Iterator[Strip]:
    """A row for each category. Dots need no zero, so small differences show without a cut bar."""
    has_zero = chart.kind != "points" or any(point.interval for point in chart.points.values())
    shared, series = chart.shared_scale and chart.kind == "points", len(chart.columns)
    limits = [
        ticks.limits_of([*_reach(chart, panel, shared=shared), *[0.0] * has_zero], 0.16 if chart.doubtful else 0.1)
        for panel in range(len(chart.panels))
    ]
    if chart.kind == "correlation":
        limits = [(-1.2, 1.2)] * len(limits)
    labels, corner, left = _row_names(chart, 1.0)
    grid = _Grid(left, 2)
    if not (
        len(chart.panels) > 1
        and fits(chart.rows, 1.0, 2)
        and fits(chart.panels, grid.width, 3)
        and all(len(ticks.scale(own, grid.width).ticks) > 1 for own in limits)
    ):
        labels, corner, left = _row_names(chart, 1.4)
        grid = _Grid(left, 1)
    titles, unit = grid.titles(chart.panels), grid.label(chart.unit)
    room -= grid.surround(titles, LINE, unit, corner)
    of_series = min(room, (0.13 if chart.doubtful else 0.07) * series + 0.04)
    heights = [max(height(label) + 0.01, of_series, 0.45 / len(labels)) for label in labels]

    def paint(panel: int, rows: range, axes: Axes) -> None:
        named = [labels[row] for row in rows] if panel % grid.across == 0 else []
        edges = _name_rows(axes, named, [heights[row] for row in rows])
        for row, column, point in _in_panel(chart, panel):
            if row not in rows:
                continue
            y = edges[row - rows.start] + heights[row] / 2 + (column - (series - 1) / 2) * (of_series - 0.04) / series
            style, (low, high) = _series_style(column), _bar(point)
            if chart.kind in ("correlation", "difference"):
                style["mfc"] = "black" if (panel, row, column) in chart.significant else "white"
            axes.plot([low, high], [y, y], color=style["color"], lw=0.7, marker="|", ms=2.5, mew=0.6)
            axes.plot([point.value], [y], ls="", **style)
            if (panel, row, column) in chart.doubtful:
                _question_mark(axes, high if math.isfinite(high) else point.value, y)
        for top, bottom in list(pairwise(edges))[1::2]:
            axes.axhspan(top, bottom, color="#f3f3f3", lw=0, zorder=0)
        if has_zero:
            axes.axvline(0, color="#888888", lw=0.5, zorder=1.6)
        scale = ticks.scale(limits[panel], grid.width)
        axes.set_xticks(scale.ticks, scale.labels)
        axes.set_xlim(scale.limits)
        axes.grid(axis="x")

    for side_by_side in grid.rows(len(titles)):
        for rows in runs(heights, room):
            panels = [_Panel(titles[panel], partial(paint, panel, rows)) for panel in side_by_side]
            yield grid.strip(panels, sum(heights[row] for row in rows), LINE, unit, corner=corner)


def _lines(chart: Chart, room: float) -> Iterator[Strip]:
    """The x values stand in order at equal steps, since sweeps often space them by factors."""
    count, high = len(chart.rows), 1.35
    reaches = (_reach(chart, panel, shared=chart.shared_scale) for panel in range(len(chart.panels)))
    scales = [ticks.scale(ticks.limits_of(reach, 0.08), high, upright=True) for reach in reaches]
    unit, of_ticks = wrap(chart.unit, high, 5), width(*(label for scale in scales for label in scale.labels)) + _PAD
    are_numbers = all(map(is_bare_value, chart.rows))
    grid = _Grid(EDGE + height(unit) + _PAD / 2 + of_ticks, 2, of_ticks + _BETWEEN / 2 + ticks.OVERHANG)
    if not (
        len(chart.panels) > 2
        and grid.width > 0.85
        and fits(chart.panels, grid.width, 3)
        and (are_numbers or (grid.width / count >= LINE and fits(chart.rows, ticks.LONGEST_TURNED, 1)))
    ):
        grid = grid._replace(across=1)
    pitch = grid.width / count
    if are_numbers and count > 6:
        names = ticks.numbers(chart.rows, pitch)
    else:
        names = ticks.names(chart.rows, pitch, min(grid.left - EDGE, grid.between) if grid.across > 1 else of_ticks)

    def paint(panel: int, axes: Axes) -> None:
        for column in range(len(chart.columns)):
            points = [chart.points.get((panel, row, column)) for row in range(count)]
            values = [point.value if point else math.nan for point in points]
            ends = np.array([_bar(point) if point else (math.nan, math.nan) for point in points])
            bars = np.abs(ends.T - values)
            # Series with error bars stand a little apart, so that one bar does not hide another.
            shift = 0 if np.isnan(bars).all() else (column - (len(chart.columns) - 1) / 2) * 0.5 / len(chart.columns)
            line: dict[str, Any] = {"ls": _DASHES[column % len(_DASHES)], "lw": 0.8, "elinewidth": 0.5, "capsize": 1.2}
            axes.errorbar(np.arange(count) + shift, values, bars, **line, **_series_style(column))
            for row in range(count):
                if (panel, row, column) in chart.doubtful:
                    _question_mark(axes, row + shift, values[row])
        names.put_on(axes)
        axes.set_yticks(scales[panel].ticks, scales[panel].labels, va="center")
        axes.set(xlim=(-0.5, count - 0.5), ylim=scales[panel].limits)
        axes.grid(axis="y")

    titles = grid.titles(chart.panels)
    for side_by_side in grid.rows(len(titles)):
        panels = [_Panel(titles[panel], partial(paint, panel)) for panel in side_by_side]
        yield grid.strip(panels, high, names.height, grid.label(chart.row_axis), y_label=unit)


def _shades(chart: Chart, panel: int) -> Any:
    """A panel's cells from 0 to 1, as an array that masks the empty ones."""
    values = np.ma.masked_all((len(chart.rows), len(chart.columns)))
    for row, column, point in _in_panel(chart, panel):
        values[row, column] = point.value
    along = {"all": None, "rows": 1, "columns": 0}[chart.shade]
    low, high = values.min(along, keepdims=True), values.max(along, keepdims=True)
    if along is None and chart.shared_scale:
        everything = [point.value for point in chart.points.values()]
        low, high = np.full_like(low, min(everything)), np.full_like(high, max(everything))
    return (values - low) / np.ma.where(high > low, high - low, 1)


def _heat(chart: Chart, room: float) -> Iterator[Strip]:
    """Shades run from light to dark, and each cell has its number. Columns that do not fit go on in a block below."""
    labels, corner, left = _row_names(chart, 1.0 if fits(chart.rows, 1.0, 2) else 1.3)
    grid, count = _Grid(left, 1), len(chart.columns)
    x_label = grid.label(chart.column_axis)
    texts = {
        spot: format(point.value, chart.style).replace("-", "\N{MINUS SIGN}") + "?" * (spot in chart.doubtful)
        for spot, point in chart.points.items()
    }
    of_heads = height(*(wrap(label, ticks.LONGEST_TURNED, 3) for label in chart.columns))
    blocks = runs([max(of_heads, width(*texts.values()) + 0.03)] * count, grid.width)
    has_numbers = len(blocks) <= _MOST_BLOCKS and width(*texts.values()) < grid.width
    if not has_numbers:
        blocks = runs([of_heads] * count, grid.width)
    across, heights = len(blocks[0]), [max(height(label), LINE) + 0.02 for label in labels]

    def paint(panel: int, rows: range, columns: range, heads: ticks.Names, axes: Axes) -> None:
        shades = _shades(chart, panel)[rows.start : rows.stop, columns.start : columns.stop]
        edges = _name_rows(axes, [labels[row] for row in rows], [heights[row] for row in rows])
        sides = np.arange(len(columns) + 1) - 0.5
        axes.pcolormesh(sides, edges, shades, cmap=_SHADES, vmin=0, vmax=1, edgecolors="white", lw=0.3)
        for y, x in np.ndindex(shades.shape):
            spot = (panel, rows[y], columns[x])
            if text := texts.get(spot) if has_numbers else "?" * (spot in chart.doubtful):
                ink = "white" if shades[y, x] > 0.72 else "black"
                axes.text(x, (edges[y] + edges[y + 1]) / 2 + 0.01, text, ha="center", va="center", color=ink)
        heads.put_on(axes)
        axes.set(xlim=(-0.5, across - 0.5), ylim=(edges[-1], 0))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    for panel, name in enumerate(chart.panels):
        values = [point.value for point in chart.in_panel(panel)]
        span = "" if has_numbers else f"from {min(values):{chart.style}} to {max(values):{chart.style}}"
        title = wrap(joined(", ", [joined(": ", [name, chart.unit]), span]), grid.width, 5)
        for columns in blocks:
            heads = ticks.names([chart.columns[column] for column in columns], grid.width / across, left - EDGE)
            for rows in runs(heights, room - grid.surround([title], heads.height, x_label, corner)):
                block = _Panel(title, partial(paint, panel, rows, columns, heads))
                yield grid.strip([block], sum(heights[row] for row in rows), heads.height, x_label, corner=corner)


@contextmanager
def _laid_out(chart: Chart) -> Iterator[tuple[Frame, list[Strip]]]:
    """A chart's frame and its rows of panels, which are measured and must be drawn in one style."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        frame = Frame(_legend(chart), paragraph(chart.note))
        yield frame, list({"lines": _lines, "heatmap": _heat}.get(chart.kind, _dots)(chart, frame.room))


def page_count(chart: Chart) -> int:
    """The pages of a chart's PDF. It has several if it is too high for a paper's page."""
    with _laid_out(chart) as (frame, panels):
        return len(frame.pages(panels))


def draw(chart: Chart) -> dict[str, bytes]:
    """The chart as `pdf`, and in one piece as `png`. Neither holds a date, so the same chart gives the same bytes."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with _laid_out(chart) as (frame, panels), PdfPages(pdf, metadata={"CreationDate": None}) as document:
        whole, pages = stacked(frame.around(panels)), frame.pages(panels)
        whole.savefig(png, format="png", metadata={"Software": None})
        for page in pages:
            document.savefig(whole if len(pages) == 1 else stacked(page))
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}
