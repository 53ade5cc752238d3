"""Chooses the ticks of a figure's axes, so that their labels fit side by side. Lengths are in inches."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sentlm.report.render.lettering import LINE, fits, height, width, wrap

OVERHANG = 0.05
"""How far a label may reach past the end of its axis."""
LONGEST_TURNED = 1.4
_APART = 0.06
_SLANT = math.sqrt(0.5)


class Scale(NamedTuple):
    """An axis of numbers."""

    limits: tuple[float, float]
    ticks: list[float]
    labels: list[str]


def limits_of(values: Iterable[float], margin: float) -> tuple[float, float]:
    """The ends of an axis that holds these values, with a share of their range free at each end."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    free = margin * (high - low) if not math.isclose(low, high) else 0.05 * abs(high) or 0.05
    return low - free, high + free


def _numerals(ticks: list[float], step: float) -> list[str]:
    """Round numbers with the digits that tell them apart, and with an exponent where that is much shorter."""
    last = math.floor(math.log10(step) + 1e-6)
    plain = [f"{tick:z.{max(0, -last)}f}" for tick in ticks]
    digits = max(0, math.floor(math.log10(max(step, *map(abs, ticks)))) - last)
    parts = (f"{tick:.{digits}e}".split("e") for tick in ticks)
    short = [f"{factor}e{int(power)}" if float(factor) else "0" for factor, power in parts]
    labels = short if max(map(len, short)) + 2 < max(map(len, plain)) else plain
    return [label.replace("-", "\N{MINUS SIGN}") for label in labels]


def scale(limits: tuple[float, float], length: float, *, upright: bool = False) -> Scale:
    """The scale with the most round ticks, up to six, whose labels stay apart."""
    low, high = limits
    best = Scale(limits, [], [])
    for bins in range(1, 9):
        ticks = [float(tick) for tick in MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(low, high)]
        step = ticks[1] - ticks[0]
        ticks = [round(tick / step) * step for tick in ticks if low <= tick <= high]
        placed = []
        for tick, label in zip(ticks, _numerals(ticks, step) if ticks else [], strict=True):
            middle, half = length * (tick - low) / (high - low), (LINE if upright else width(label)) / 2
            if middle - half >= -OVERHANG and middle + half <= length + OVERHANG:
                placed.append((middle - half, middle + half, tick, label))
        if len(best.ticks) < len(placed) <= 6 and all(b[0] - a[1] >= _APART for a, b in pairwise(placed)):
            best = Scale(limits, [tick for *_, tick, _ in placed], [label for *_, label in placed])
    return best


class Names(NamedTuple):
    """The labels of a horizontal axis of categories, which stand at 0, 1, 2 and so on."""

    labels: dict[int, str]
    angle: int = 0

    @property
    def height(self) -> float:
        long, high = width(*self.labels.values()), height(*self.labels.values())
        return {0: high, 45: _SLANT * (long + high), 90: long}[self.angle]

    def put_on(self, axes: Axes) -> None:
        slant: dict[str, Any] = {"ha": "right", "rotation_mode": "anchor"} if self.angle == 45 else {}
        axes.set_xticks(list(self.labels), list(self.labels.values()), rotation=self.angle, **slant)


def names(labels: Sequence[str], pitch: float, free_at_left: float) -> Names:
    """Labels at this distance from each other: level if they fit, or else slanted, or else upright.

    If even upright ones would touch, only every so many is named.
    """
    if fits(labels, pitch - _APART / 2, 3):
        return Names({at: wrap(label, pitch - _APART / 2) for at, label in enumerate(labels)})
    every = math.ceil(LINE / pitch - 1e-9)
    lines = max(1, int(pitch / LINE + 1e-9))
    turned = {at: wrap(labels[at], LONGEST_TURNED, lines) for at in range(0, len(labels), every)}
    stay_inside = all(_SLANT * width(label) <= free_at_left + (at + 0.5) * pitch for at, label in turned.items())
    return Names(turned, 45 if stay_inside and height(*turned.values()) <= _SLANT * pitch else 90)


def numbers(labels: Sequence[str], pitch: float) -> Names:
    """Level labels for every so many of a rising row of numbers."""
    drawn = [wrap(label, LONGEST_TURNED, 1) for label in labels]
    every = math.ceil((width(*drawn) + _APART) / pitch)
    inside = [at for at, text in enumerate(drawn) if width(text) / 2 <= (len(drawn) - at - 0.5) * pitch + OVERHANG]
    return Names({at: drawn[at] for at in inside if at % every == 0})
