"""A family of tests: how points are paired for testing, and how a set of tests is corrected for its size.

Every exhibit that tests takes the same steps. It pairs its points, `Contrasts.of_pairs` or `statistics.correlate`
tests the pairs, and `Family`, `AgainstBest` or `verdicts` allows for the number of tests.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from sentlm.report.analysis import joining
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.points import Axes, Place, Point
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
    """Tests that share one Holm correction. Those without a p-value do not count."""

    def __init__(self, tests: Iterable[Test]) -> None:
        ranked = sorted((test for test in tests if not math.isnan(test.p)), key=lambda test: test.p)
        self.size = len(ranked)
        self._adjusted: dict[Test, float] = {}
        highest = 0.0
        for rank, test in enumerate(ranked):
            highest = max(highest, min(1.0, self._chances(rank) * test.p))
            self._adjusted[test] = highest

    def _chances(self, passed: int) -> int:
        """How many tests could be significant by luck, once so many have passed."""
        return self.size - passed

    def p_holm(self, test: Test) -> float:
        """The corrected p-value of one of its tests."""
        return self._adjusted.get(test, math.nan)

    def is_significant(self, test: Test) -> bool:
        return self.p_holm(test) < ALPHA

    def note(self, exhibits: Sequence[str]) -> str:
        """The sentence that states the correction, under each of the exhibits that share it."""
        where = ", ".join(exhibits) if len(exhibits) > 1 else "this table"
        return f"Holm's correction is over the {counted(self.size, 'test')} of {where}."


class AgainstBest(Family):
    """The tests of some rivals against the best of them. Those that it leaves are a model confidence set.

    The best is known only after the fact, so any two rivals might have been tested. But one that is shown to be behind
    drops out, and the next test is corrected only for the pairs among those that are left (Hansen et al., 2011, with
    Bonferroni's bound). All that are truly best stay in with a chance of 95%.
    """

    def __init__(self, tests: Iterable[Test], rivals: int) -> None:
        self._rivals = rivals
        super().__init__(tests)

    def _chances(self, passed: int) -> int:
        return math.comb(self._rivals - passed, 2)
