"""Tests a table's numbers against a baseline, or against the best of their rivals."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sentlm.errors import InputError
from sentlm.report.analysis import families
from sentlm.report.analysis.comparing import mark_of
from sentlm.report.analysis.contrasts import Contrast
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.entries import as_text, spelt
from sentlm.report.analysis.families import AgainstBest, Family
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Point, matches
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits.charts import head_of
from sentlm.report.exhibits.number_text import six_figures
from sentlm.report.exhibits.tables import Column, csv_only
from sentlm.report.labels import mid_sentence
from sentlm.utils.wording import counted


@dataclass(kw_only=True)
class CellTests:
    """Some tests among a table's numbers, and how the table shows their outcomes."""

    prefix: str
    """How the names of its CSV columns start."""
    contrasts: dict[Point, Contrast]
    """The test of each number that was set against another."""
    p_holm: dict[Contrast, float]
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
            csv_only(f"{self.prefix}_p_holm", lambda test: six_figures(self.p_holm[test])),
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


def _equal_note(equal_within: float | None) -> str:
    return (
        "" if equal_within is None else f" About equal means that the gap's 90% interval is within ±{equal_within:g}."
    )


def against_baseline(
    points: Sequence[Point],
    shown: list[str],
    baseline: Mapping[str, Any],
    scores: Scores,
    equal_within: float | None = None,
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
    family = Family(contrasts.values())
    marks = {point: mark for point, test in contrasts.items() if (mark := mark_of(test, family, equal_within))}
    shown_as = ", ".join(head_of(axis, as_text(value), [], scores.axes) for axis, value in baseline.items())
    note = (
        f"The baseline is {shown_as}. Above and below mean p < {ALPHA} after Holm's correction over "
        f"{counted(family.size, 'test')}. A number without such a mark is not shown to differ, nor to be equal."
    )
    return CellTests(
        prefix="against",
        contrasts=contrasts,
        p_holm={test: family.p_holm(test) for test in contrasts.values()},
        marks=marks,
        note=note + _equal_note(equal_within) if pairs else "",
    )


def against_best(
    points: Sequence[Point], shown: list[str], along: list[str], scores: Scores, equal_within: float | None = None
) -> CellTests:
    """Tests each number against the best of those that differ from it only along some axes."""
    tests = CellTests(prefix="best", contrasts={}, p_holm={}, marks={}, note="")
    for group in _rivals(points, shown, along, "bold_best", scores.axes):
        choose = min if group[0].lower_is_better else max
        best = choose(group, key=lambda point: point.value)
        tests.bold |= {point for point in group if point.value == best.value}
        contrasts = scores.contrasts.of_pairs([(point, best) for point in group if point.value != best.value])
        family = AgainstBest(contrasts, len(group))
        for contrast in contrasts:
            tests.contrasts[contrast.left], tests.p_holm[contrast] = contrast, family.p_holm(contrast)
            mark = mark_of(contrast, family, equal_within) or Mark.OPEN
            if mark not in (Mark.ABOVE, Mark.BELOW):
                tests.marks[contrast.left] = mark
    if tests.bold:
        names = ", ".join(mid_sentence(scores.axes.heading(axis)) for axis in along)
        tests.note = (
            f"Bold is the best of those that differ only in {names}. One with no mark of this test is "
            f"behind it at p < {ALPHA}, after a correction for the best being picked from all of them."
        ) + _equal_note(equal_within)
    return tests
