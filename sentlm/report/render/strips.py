"""Stacks the strips of a figure, such as a legend and rows of panels, on pages. Lengths are in inches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from sentlm.report.render.lettering import LINE, SPACING, wrap

WIDTH = 3.03
"""A column of the ACL style."""
HEIGHT = 6.5
"""With a caption of four lines, this fills the page of the class `article`, which is shorter than ACL's."""
EDGE = 0.03
"""The blank border."""
DPI = 250
_MOST_REPEATED = 2.0
"""A legend and a note that are higher together stand once, and not on each page."""


@dataclass
class Pen:
    """Draws a strip. Places are measured from the figure's left edge, and down from the top of the strip."""

    figure: Figure
    top: float

    def text(self, x: float, y: float, text: str, va: str = "top", **style: Any) -> None:
        if text:
            self.figure.text(x, self.top - y, text, transform=self.figure.dpi_scale_trans, va=va, **style)

    def sample(self, x: float, y: float, length: float, **style: Any) -> None:
        """A piece of a line with a marker in its middle."""
        xs, ys = [x, x + length / 2, x + length], [self.top - y] * 3
        self.figure.add_artist(Line2D(xs, ys, markevery=[1], transform=self.figure.dpi_scale_trans, **style))

    def axes(self, x: float, y: float, width: float, height: float) -> Axes:
        whole = self.figure.get_figheight()
        return self.figure.add_axes((x / WIDTH, (self.top - y - height) / whole, width / WIDTH, height / whole))


class Strip(NamedTuple):
    """A part of a figure that has its full width, and is never divided between pages."""

    height: float
    draw: Callable[[Pen], None]


def _height(strips: Sequence[Strip]) -> float:
    return sum(strip.height for strip in strips)


def _line(text: str) -> Strip:
    return Strip(LINE, lambda pen: pen.text(EDGE, 0.75 * LINE, text, va="baseline"))


def paragraph(text: str) -> list[Strip]:
    """A strip for each line of a text."""
    return [_line(line) for line in wrap(text, WIDTH - 2 * EDGE, None).splitlines()]


def runs(sizes: Sequence[float], room: float) -> list[range]:
    """The fewest runs of neighbours that each fit the room, of like lengths where that takes no more of them."""

    def filled(longest: int) -> list[range]:
        starts, used = [0], 0.0
        for at, size in enumerate(sizes):
            if used and (used + size > room + 1e-9 or at - starts[-1] == longest):
                starts.append(at)
                used = 0.0
            used += size
        return list(map(range, starts, [*starts[1:], len(sizes)]))

    fewest = filled(len(sizes))
    return min(filled(math.ceil(len(sizes) / len(fewest))), fewest, key=len)


@dataclass
class Frame:
    """What stands above and below a figure's panels."""

    legend: list[Strip]
    note: list[Strip]

    @property
    def _repeats(self) -> bool:
        return _height([*self.legend, *self.note]) <= _MOST_REPEATED

    @property
    def room(self) -> float:
        """The height that a page has left for panels."""
        return HEIGHT - 2 * EDGE - LINE - (_height([*self.legend, *self.note]) if self._repeats else 0)

    def around(self, panels: list[Strip]) -> list[Strip]:
        return [*self.legend, *panels, *self.note]

    def pages(self, panels: list[Strip]) -> list[list[Strip]]:
        """The strips of each page. If there are several, each says which it is."""
        flowing = panels if self._repeats else self.around(panels)
        pages = [[flowing[at] for at in run] for run in runs([strip.height for strip in flowing], self.room)]
        if len(pages) == 1:
            return [self.around(panels)]
        return [
            [*(self.around(page) if self._repeats else page), _line(f"Part {number} of {len(pages)}.")]
            for number, page in enumerate(pages, 1)
        ]


def stacked(strips: Sequence[Strip]) -> Figure:
    """A figure of these strips, one under another."""
    figure = Figure(figsize=(WIDTH, _height(strips) + 2 * EDGE), dpi=DPI)
    top = figure.get_figheight() - EDGE
    for strip in strips:
        strip.draw(Pen(figure, top))
        top -= strip.height
    for text in figure.findobj(Text):
        text.set_linespacing(SPACING)
    return figure
