"""Tests a table's numbers against a baseline, or against the best of their rivals."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sentlm.errors import InputError
from sentlm.report.analysis import families
from sentlm.report.analysis.contrasts import Contrast
from sentlm.report.analysis.entries import as_text, spelt
from sentlm.report.analysis.families import Family
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Point, matches
from sentlm.report.analysis.resampling import ALPHA
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits.tables import Column, csv_only, six_figures
from sentlm.utils.wording import counted


@dataclass(kw_only=True)
class CellTests:
    """One family of tests among a table's numbers, and how the table shows its outcome."""

    prefix: str
    """How the names of its CSV columns start."""
    contrasts: dict[Point, Contrast]
    """The test of each number that was set against another."""
    family: Family
    marks: dict[Point, Mark]
    note: str
    bold: set[Point] = field(default_factory=set)

    @property
    def columns(self) -> list[Column[Contrast]]:
        return [
            csv_only(f"{self.prefix}_difference", lambda test: test.difference.value),
            csv_only(f"{self.prefix}_low", lambda test: six_figures(test.difference.bounds()[0])),
            csv_only(f"{self.prefix}_high", lambda test: six_figures(test.difference.bounds()[1])),
            csv_only(f"{self.prefix}_p", lambda test: six_figures(test.p)),
            csv_only(f"{self.prefix}_p_holm", lambda test: six_figures(self.family.p_holm(test))),
        ]


def _rivals(
    points: Sequence[Point], shown: list[str], along: Collection[str], key: str, axes: Axes
) -> list[list[Point]]:
    """The measured numbers, in groups that differ only along some of the axes that are shown."""
    for axis in along:
        if axis not in shown:
            raise InputError(f"`{key}` names {axis}, which is not in `rows`, `columns` or `panels`. Use one that is.")
    measured = [point for point in points if point.finished and not point.is_published]
    others = [axis for axis in (*shown, METRIC) if axis not in along]
    return [group for group in families.grouped(measured, others, axes).values() if len(group) > 1]


def against_baseline(
    points: Sequence[Point], shown: list[str], baseline: Mapping[str, Any], scores: Scores
) -> CellTests:
    """Tests each number against the one that has the baseline's values and is otherwise in its place."""

    def is_baseline(point: Point) -> bool:
        return all(matches(scores.axes.value(point, axis), value) for axis, value in baseline.items())

    named = spelt({axis: as_text(value) for axis, value in baseline.items()})
    pairs = []
    for group in _rivals(points, shown, baseline, "against", scores.axes):
        baselines = list(filter(is_baseline, group))
        if len(baselines) > 1:
            raise InputError(f"several numbers match `against`: {named}. Name one baseline.")
        pairs += [(point, other) for other in baselines for point in group if point is not other]
    if not (pairs or scores.lenient):
        raise InputError(f"no number has a baseline with {named} beside it. Check `against`.")
    contrasts = {contrast.left: contrast for contrast in scores.contrasts.of_pairs(pairs)}
    family, marks = Family(contrasts.values()), {}
    for point, contrast in contrasts.items():
        if math.isnan(contrast.p):
            marks[point] = Mark.UNTESTED
        elif family.is_significant(contrast):
            marks[point] = Mark.ABOVE if contrast.difference.value > 0 else Mark.BELOW
    tests = counted(family.size, "test")
    note = f"The baseline is {named}. A mark means p < {ALPHA} after Holm's correction over {tests}."
    return CellTests(prefix="against", contrasts=contrasts, family=family, marks=marks, note=note if pairs else "")


def against_best(points: Sequence[Point], shown: list[str], along: list[str], scores: Scores) -> CellTests:
    """Tests each number against the best of those that differ from it only along some axes.

    The best is known only after the fact, so any two rivals might have been tested: the family has all pairs.
    """
    pairs, bold, all_pairs = [], set(), 0
    for group in _rivals(points, shown, along, "bold_best", scores.axes):
        choose = min if group[0].lower_is_better else max
        best = choose(group, key=lambda point: point.value)
        bold |= {point for point in group if point.value == best.value}
        pairs += [(point, best) for point in group if point.value != best.value]
        all_pairs += math.comb(len(group), 2)
    contrasts = {contrast.left: contrast for contrast in scores.contrasts.of_pairs(pairs)}
    family, marks = Family(contrasts.values(), all_pairs), {}
    for point, contrast in contrasts.items():
        if math.isnan(contrast.p):
            marks[point] = Mark.UNTESTED
        elif not family.is_significant(contrast):
            marks[point] = Mark.TIED
    note = ""
    if all_pairs:
        note = (
            f"Bold is the best of those that differ only in {', '.join(along)}. Unless it is marked as "
            f"tied or untested, each other is behind it at p < {ALPHA}, after Holm's correction over all "
            f"{counted(all_pairs, 'pair')}."
        )
    return CellTests(prefix="best", contrasts=contrasts, family=family, marks=marks, note=note, bold=bold)
