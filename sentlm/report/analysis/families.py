"""A family of tests: how points are paired for testing, and how a set of tests is corrected for its size.

Every exhibit that tests takes the same steps. It pairs its points, `Contrasts.of_pairs` or `statistics.correlate`
tests the pairs, and `Family` or `conjunction_levels` allows for the number of tests.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from sentlm.report.analysis import joining
from sentlm.report.analysis.points import Axes, Place, Point
from sentlm.report.analysis.resampling import ALPHA
from sentlm.utils.wording import counted


def spelt_alike(
    lefts: Sequence[Point], rights: Sequence[Point], by: Sequence[str], axes: Axes
) -> tuple[list[Point], list[Point]]:
    """Both sides, with published names on the axes `by` spelt as the other side's measured points spell them."""
    return joining.respelt(lefts, rights, by, axes), joining.respelt(rights, lefts, by, axes)


def grouped(points: Iterable[Point], by: Sequence[str], axes: Axes) -> dict[Place, list[Point]]:
    """The points at each place on the axes `by`."""
    groups: dict[Place, list[Point]] = {}
    for point in points:
        groups.setdefault(axes.place(point, by), []).append(point)
    return groups


def pair_up(
    lefts: Iterable[Point], rights: Iterable[Point], by: Sequence[str], axes: Axes
) -> list[tuple[Point, Point]]:
    """Each left point with each right one that agrees with it on the axes `by`."""
    partners = grouped(rights, by, axes)
    return [(left, right) for left in lefts for right in partners.get(axes.place(left, by), ())]


class Test(Protocol):
    """A difference or a correlation that was tested."""

    @property
    def p(self) -> float:
        """Its own two-sided p-value, or NaN if it could not be tested."""


class Family:
    """Tests that share one Holm correction. Those without a p-value do not count.

    `size` is the number of tests to correct for, where more could have been made than were.
    """

    def __init__(self, tests: Iterable[Test], size: int | None = None) -> None:
        ranked = sorted((test for test in tests if not math.isnan(test.p)), key=lambda test: test.p)
        self.size = size or len(ranked)
        self._adjusted: dict[Test, float] = {}
        highest = 0.0
        for rank, test in enumerate(ranked):
            highest = max(highest, min(1.0, (self.size - rank) * test.p))
            self._adjusted[test] = highest

    def p_holm(self, test: Test) -> float:
        """The corrected p-value of one of its tests."""
        return self._adjusted.get(test, math.nan)

    def is_significant(self, test: Test) -> bool:
        return self.p_holm(test) < ALPHA

    def note(self, exhibits: Sequence[str]) -> str:
        """The sentence that states the correction, under each of the exhibits that share it."""
        where = ", ".join(exhibits) if len(exhibits) > 1 else "this table"
        return f"Holm's correction is over the {counted(self.size, 'test')} of {where}."


def conjunction_levels(needed: int, tests: int) -> tuple[float, float]:
    """The levels at which a test counts for, and against, the claim that `needed` of so many tests hold.

    A claim on k of m tests has m - k + 1 chances to hold by luck and k to fail, so each level is divided. This is
    Bonferroni's test of a partial conjunction (Benjamini and Heller, 2008).
    """
    return ALPHA / (tests - needed + 1), ALPHA / needed
