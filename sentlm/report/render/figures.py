"""Draws charts at a paper's column width. Series differ in shape as well as colour, so they survive grey print."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import MaxNLocator

from sentlm.report.analysis.points import Point
from sentlm.report.escape import one_line
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import is_bare_value
from sentlm.report.labels import Latex, joined, plain_text

WIDTH = 3.03
"""Inches: a column of the ACL style."""
DPI = 250
_COLOURS = ("#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
"""Okabe and Ito's palette for colour-blind readers, with grey in place of yellow."""
_MARKERS = "os^DvPX<>*h"
_DASHES = ("-", "--", "-.", ":")
_SHADES = LinearSegmentedColormap.from_list("shades", ["#f7fbff", "#9ecae1", "#08468c"])
_CHARACTER = 0.052
"""Inches that a character of a label takes, near enough."""
_UNREADABLE_SIZE = 3.5
"""Points. A heat map whose numbers would be this small has only its shades."""
_STYLE = {
    "font.size": 6.5,
    "axes.titlesize": 7,
    "axes.titlepad": 3,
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
    "figure.constrained_layout.h_pad": 0.03,
    "figure.constrained_layout.w_pad": 0.04,
    "mathtext.default": "regular",
    "pdf.fonttype": 42,
}


def _as_text(text: str) -> str:
    """Text in which matplotlib finds no formula."""
    return text.replace("$", r"\$")


def _with_formulas(label: Latex) -> str | None:
    """A label with its formulas as matplotlib sets them, or None if it has none or they are beyond matplotlib."""
    parts = re.split(r"(?<!\\)\$", label.source)
    if len(parts) == 1:
        return None
    try:
        for at, part in enumerate(parts):
            if at % 2:
                parts[at] = "$" + re.sub(r"\\text(?:rm|sc|normal)?(?=\{)", r"\\mathrm", part) + "$"
            else:
                text = plain_text(part)
                parts[at] = " " * (part[:1] == " " and bool(text)) + _as_text(text) + " " * (part[-1:] == " ")
        drawn = "".join(parts).strip()
        MathTextParser("path").parse(drawn)
    except ValueError:
        return None
    return drawn


def _wrap(label: str, width: int, lines: int = 2) -> str:
    """A label as it is drawn, in lines of some characters. One with a formula stays on one line, if it is not long."""
    if isinstance(label, Latex) and len(label) <= 1.25 * width and (drawn := _with_formulas(label)):
        return drawn
    return _as_text("\n".join(textwrap.wrap(one_line(label), width, max_lines=lines, placeholder="…")))


def _title(label: str, width: int) -> str:
    """What a panel holds goes on a line of its own."""
    name, bracket, held = label.partition(" (")
    if bracket and len(label) > width and not isinstance(label, Latex):
        return f"{_wrap(name, width)}\n{_wrap(f'({held}', width + 2)}"
    return _wrap(label, width)


def _share_limits(panels: list[Axes], along: str) -> None:
    intervals = [getattr(axes.dataLim, f"interval{along}") for axes in panels]
    low, high = min(low for low, _ in intervals), max(high for _, high in intervals)
    if len(panels) > 1 and high > low:
        for axes in panels:
            axes.set(**{f"{along}lim": (low - 0.08 * (high - low), high + 0.08 * (high - low))})


def _series_style(series: int) -> dict[str, Any]:
    colour = _COLOURS[series % len(_COLOURS)]
    face = "white" if series % 2 else colour
    return {"color": colour, "marker": _MARKERS[series % len(_MARKERS)], "mfc": face, "ms": 3.2, "mew": 0.8}


def _in_panel(chart: Chart, panel: int) -> Iterator[tuple[int, int, Point]]:
    return ((row, column, point) for (at, row, column), point in chart.points.items() if at == panel)


def _longest(labels: list[str]) -> int:
    """The most characters that a line of these labels shows, of which a formula's commands are none."""
    shown = (
        re.sub(r"\\math[a-z]+|\\[A-Za-z]+(?=[A-Za-z])|[${}_^]", "", label) if "$" in label else label
        for label in labels
    )
    return max(len(line) for label in shown for line in label.split("\n"))


def _frame(chart: Chart, across: int, height: float, *, legend: bool) -> tuple[Figure, list[Axes]]:
    """A figure with its panels, the legend above them and the note below. `height` is that of a row of panels."""
    down = math.ceil(len(chart.panels) / across)
    bare = any(is_bare_value(name.partition(",")[0]) for name in chart.columns) and "," not in chart.column_axis
    names = [joined(" ", [chart.column_axis, name]) if bare else name for name in chart.columns]
    names = [_wrap(name, 44) for name in names] if legend and len(names) > 1 else []
    legend_rows = math.ceil(len(names) / max(1, int(WIDTH / (_longest([*names, ""]) * _CHARACTER + 0.28))))
    if sum(_longest([name]) * _CHARACTER + 0.28 for name in names) < WIDTH:
        legend_rows = min(legend_rows, 1)
    note = textwrap.wrap(one_line(chart.note), 66)
    below = 0.1 * len(note) + 0.03
    titles = [_title(title, 36 // across + 2) for title in chart.panels]
    above = 0.05 + 0.11 * max(len(title.split("\n")) for title in titles) if any(titles) else 0
    total = down * (height + above) + 0.13 * (legend_rows + bool(names and not bare)) + below
    figure = Figure(figsize=(WIDTH, total + 0.15), dpi=DPI)
    figure.set_layout_engine("constrained", rect=(0, below / (total + 0.15), 1, 1 - below / (total + 0.15)))
    figure.text(0.01, 0.02 / total, _as_text("\n".join(note)), fontsize=5.8, va="bottom", color="#333333")
    grid = list(figure.subplots(down, across, squeeze=False).flat)
    for axes in grid[len(chart.panels) :]:
        axes.remove()
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
    if names:
        dashes = [_DASHES[n % len(_DASHES)] if chart.kind == "lines" else "" for n in range(len(names))]
        handles = [Line2D([], [], ls=dash, lw=0.8, **_series_style(n)) for n, dash in enumerate(dashes)]
        spacing = {"handletextpad": 0.3, "handlelength": 1.7, "columnspacing": 0.8, "labelspacing": 0.25}
        columns = math.ceil(len(names) / legend_rows)
        of_series = None if bare else _wrap(chart.column_axis, 44, 1)
        figure.legend(
            handles,
            names,
            title=of_series,
            loc="outside upper center",
            ncols=columns,
            borderpad=0.1,
            frameon=False,
            **spacing,
        )
    return figure, grid[: len(chart.panels)]


def _bar(point: Point) -> tuple[float, float]:
    """The ends of a point's error bar: its interval, or else its standard deviation on each side."""
    return point.interval or (point.value - point.sd, point.value + point.sd)


def _question_mark(axes: Axes, x: float, y: float) -> None:
    axes.annotate("?", (x, y), xytext=(1.8, 0.5), textcoords="offset points", fontsize=5)


def _dots(chart: Chart) -> Figure:
    """A row for each category. Dots need no zero, so small differences show without a cut bar."""
    labels = [_wrap(label, 24) for label in chart.rows]
    series = len(chart.columns)
    step = max(0.125, 0.07 * series + 0.04, 0.22 if any("\n" in label for label in labels) else 0)
    across = 2 if len(chart.panels) > 1 else 1
    unit = _wrap(chart.unit, 42 if across == 1 else 18, 4)
    figure, panels = _frame(
        chart, across, max(0.45, step * len(labels)) + 0.22 + 0.1 * len(unit.splitlines()), legend=True
    )
    for number, axes in enumerate(panels):
        for row, column, point in _in_panel(chart, number):
            y, style = row + (column - (series - 1) / 2) * 0.75 / series, _series_style(column)
            low, high = _bar(point)
            if chart.kind in ("correlation", "difference"):
                style["mfc"] = "black" if (number, row, column) in chart.significant else "white"
            axes.plot([low, high], [y, y], color=style["color"], lw=0.7, marker="|", ms=2.5, mew=0.6)
            axes.plot([point.value], [y], ls="", **style)
            if (number, row, column) in chart.doubtful:
                _question_mark(axes, point.value, y)
        for row in range(1, len(labels), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", lw=0, zorder=0)
        axes.set_yticks(range(len(labels)), labels if number % across == 0 else [""] * len(labels))
        if number % across == 0:
            axes.set_ylabel(_wrap(chart.row_axis, max(10, int(step * len(labels) / _CHARACTER)), 3), labelpad=2)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.margins(x=0.1)
        axes.xaxis.set_major_locator(MaxNLocator(3 if across == 2 else 6, min_n_ticks=3, steps=[1, 2, 5, 10]))
        axes.grid(axis="x")
        if chart.kind == "correlation":
            axes.set(xlim=(-1.15, 1.15), xticks=[-1, 0, 1])
        if any(point.interval for point in chart.points.values()) or chart.kind != "points":
            axes.axvline(0, color="#888888", lw=0.5, zorder=1.6)
        axes.set_xlabel(unit, labelpad=2)
    if chart.shared_scale and chart.kind == "points":
        _share_limits(panels, "x")
    return figure


def _lines(chart: Chart) -> Figure:
    """The x values stand in order at equal steps, since sweeps often space them by factors."""
    across = 2 if len(chart.panels) > 2 else 1
    figure, panels = _frame(chart, across, 1.6 if across == 1 else 1.15, legend=True)
    room = (WIDTH - 0.5) / across - 0.2
    every = math.ceil(len(chart.rows) * (min(_longest(chart.rows), 14) + 0.8) * _CHARACTER / room)
    slanted = every > 1 and len(chart.rows) <= 8
    for number, axes in enumerate(panels):
        for column in range(len(chart.columns)):
            points = [chart.points.get((number, row, column)) for row in range(len(chart.rows))]
            values = [point.value if point else math.nan for point in points]
            ends = np.array([_bar(point) if point else (math.nan, math.nan) for point in points])
            bars = np.abs(ends.T - values)
            dash = _DASHES[column % len(_DASHES)]
            # Series with error bars stand a little apart, so that one bar does not hide another.
            shift = 0 if np.isnan(bars).all() else (column - (len(chart.columns) - 1) / 2) * 0.5 / len(chart.columns)
            axes.errorbar(
                np.arange(len(points)) + shift,
                values,
                bars,
                elinewidth=0.5,
                ls=dash,
                lw=0.8,
                capsize=1.2,
                **_series_style(column),
            )
        for row, column, point in _in_panel(chart, number):
            if (number, row, column) in chart.doubtful:
                _question_mark(axes, row, point.value)
        ticks = range(0, len(chart.rows), 1 if slanted else every)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(ticks, [_wrap(chart.rows[row], 14, 1) for row in ticks], **slant)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
        if number % across == 0:
            axes.set_ylabel(_wrap(chart.unit, 24, 3), labelpad=2)
        if number >= len(panels) - across:
            axes.set_xlabel(_wrap(chart.row_axis, 36 // across), labelpad=2)
    if chart.shared_scale:
        _share_limits(panels, "y")
    return figure


def _heat(chart: Chart) -> Figure:
    """Shades run from light to dark, and each cell has its number."""
    rows, columns = ([_wrap(label, 22, 1) for label in labels] for labels in (chart.rows, chart.columns))
    cell = (WIDTH - 0.3 - _longest(rows) * _CHARACTER) / len(columns)
    slanted = (_longest(columns) + 0.5) * _CHARACTER > cell
    heads = _longest(columns) * _CHARACTER * 0.8 if slanted else 0.1
    figure, panels = _frame(chart, 1, 0.135 * len(rows) + heads + 0.3, legend=False)
    for number, axes in enumerate(panels):
        values = np.ma.masked_all((len(rows), len(columns)))
        for row, column, point in _in_panel(chart, number):
            values[row, column] = point.value
        along = {"all": None, "rows": 1, "columns": 0}[chart.shade]
        low, high = values.min(along, keepdims=True), values.max(along, keepdims=True)
        if along is None and chart.shared_scale:
            everything = [point.value for point in chart.points.values()]
            low, high = np.full_like(low, min(everything)), np.full_like(high, max(everything))
        shades = (values - low) / np.ma.where(high > low, high - low, 1)
        axes.pcolormesh(shades, cmap=_SHADES, vmin=0, vmax=1, edgecolors="white", lw=0.3)
        texts = {
            (row, column): format(point.value, chart.style) + ("?" if (number, row, column) in chart.doubtful else "")
            for row, column, point in _in_panel(chart, number)
        }
        size = min(6.0, 72 * cell / (0.62 * max(map(len, texts.values()), default=1) + 0.25))
        if size <= _UNREADABLE_SIZE:
            texts = {}
        for (row, column), text in texts.items():
            ink = "white" if shades[row, column] > 0.72 else "black"
            axes.text(column + 0.5, row + 0.55, text, ha="center", va="center", size=size, color=ink, in_layout=False)
        slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **slant)
        axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.set_title(_wrap(joined(": ", [chart.panels[number], chart.unit]), 40))
        axes.set_ylabel(_wrap(chart.row_axis, 24), labelpad=2)
        axes.set_xlabel(_wrap(chart.column_axis, 36), labelpad=2)
    return figure


def draw(chart: Chart) -> dict[str, bytes]:
    """The chart as `pdf` and `png`. Neither holds a date, so the same chart gives the same bytes."""
    files = {}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = {"lines": _lines, "heatmap": _heat}.get(chart.kind, _dots)(chart)
        for ending, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            stream = io.BytesIO()
            figure.savefig(stream, format=ending, metadata=metadata)
            figure.set_layout_engine("none")  # the second format keeps the first one's layout
            files[ending] = stream.getvalue()
    return files
