"""How a report writes its numbers: their decimals, intervals and ranges."""

import math
from collections.abc import Sequence

from sentlm.report.analysis.points import Point

MISSING = "\N{EN DASH}"
WHOLE = ",.0f"
"""The format of counts."""


def style_for(points: Sequence[Point], digits: int | None) -> str:
    """A format for numbers that stand together: two decimals for percentages, and four figures for smaller ones."""
    if digits is not None:
        return f".{digits}f"
    values = [point.value for point in points if point.finished]
    largest = max(map(abs, values), default=0.0)
    if largest >= 1e9 or 0 < largest < 1e-3:
        return ".2e"
    are_means = any(point.n for point in points)
    if all(value == int(value) for value in values) and (largest > 100 or not are_means):
        return WHOLE
    if largest == 0 or (largest >= 1 and not are_means):
        return ".2f"
    decimals = max(2, 3 - math.floor(math.log10(largest)))
    return f".{decimals}f"


def rounded(value: float, style: str) -> str:
    """A number as text, with a dash for NaN and no sign on zero."""
    return MISSING if math.isnan(value) else format(value, f"z{style}")


def interval_text(interval: tuple[float, float], style: str) -> str:
    return f"[{rounded(interval[0], style)}, {rounded(interval[1], style)}]"


def span_text(lowest: str, highest: str) -> str:
    """A range such as `3 to 5`, or its one value."""
    return lowest if lowest == highest else f"{lowest} to {highest}"


def six_figures(value: float) -> float:
    """A resampled number without its later digits, which differ between machines."""
    return float(f"{value:.6g}")
