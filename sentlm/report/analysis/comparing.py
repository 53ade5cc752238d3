"""Compares two sets of points at each place that they share, and names the two sides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sentlm.report.analysis import families, marks
from sentlm.report.analysis.contrasts import Contrast, Contrasts
from sentlm.report.analysis.correlating import ACROSS
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.entries import as_text
from sentlm.report.analysis.families import Family
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Absent, Axes, Place, Point, remarks_of
from sentlm.report.analysis.queries import Comparison, Query
from sentlm.report.labels import joined


def difference_point(contrast: Contrast, axes: dict[str, str]) -> Point:
    """A tested difference as a number of the report, with the marks of its sides."""
    sides, difference = [side for side in (contrast.left, contrast.right) if side], contrast.difference
    own = {Mark.ONE_RUN} if contrast.one_run and not difference.untested else set()
    return Point(
        axes=axes,
        value=difference.value,
        marks=marks.inherited(side.marks for side in sides) - {Mark.EDGE} | own,
        remarks=remarks_of(sides),
        parts=sides,
        is_difference=len(sides) == 2,
        holds=contrast.left.holds,
        interval=None if difference.untested else difference.bounds(),
    )


@dataclass(kw_only=True)
class Compared:
    """The differences of one comparison, before the correction over its family."""

    name: str
    title: str
    by: list[str]
    contrasts: dict[Place, Contrast]
    sides: tuple[str, str]
    """The names of what is compared."""
    note: str = ""
    digits: int | None = None
    gap: float | None = None
    """The least difference that matters, if the user named one."""

    @cached_property
    def points(self) -> dict[Place, Point]:
        points = {}
        for place, contrast in self.contrasts.items():
            axes = dict(zip(self.by, place, strict=True)) | {METRIC: contrast.left.axes[METRIC], EXPERIMENT: self.name}
            points[place] = difference_point(contrast, axes)
        return points


def contrasts_by_place(
    pairs: Mapping[Place, tuple[Point, Point]], by: list[str], contrasts: Contrasts, axes: Axes
) -> dict[Place, Contrast]:
    """The test of the pair at each place on the axes `by`, in the order in which a table shows them."""
    places = axes.ordered(by, pairs)
    return dict(zip(places, contrasts.of_pairs([pairs[place] for place in places]), strict=True))


def _constants(query: Query, points: Sequence[Point], axes: Axes) -> dict[str, str]:
    """The values that all of a side's points have: first as its `where` gives them, then on their own axes."""
    asked = query.where[0] if len(query.where) == 1 else {}
    constants = {axis: as_text(values[0]) for axis, values in asked.items() if len(values) == 1}
    constants = {axis: value for axis, value in constants.items() if "*" not in value}
    named = set(map(axes.base, constants))
    for axis in points[0].axes:
        if axis not in named and len(values := {point.axes.get(axis) for point in points}) == 1:
            constants[axis] = values.pop() or ""
    return constants


def side_names(
    queries: tuple[Query, Query], pairs: Sequence[tuple[Point, Point]], by: Sequence[str], axes: Axes
) -> tuple[str, str]:
    """Names for the two sides of some pairs: the values in which they differ, or else their sources."""
    sides = list(zip(*pairs, strict=True))
    constants = [_constants(query, points, axes) for query, points in zip(queries, sides, strict=True)]
    names = []
    for side, query in enumerate(queries):
        own, other, points, opposite = constants[side], constants[1 - side], sides[side], sides[1 - side]
        words, is_named = [], False
        for axis, value in own.items():
            theirs = other.get(axis) or axes.value(opposite[0], axis)
            if axis not in (*by, EXPERIMENT) and theirs not in (value, None):
                label = axes.label(axis, value)
                words.append(f"{axes.heading(axis)} {label}" if _needs_its_axis(label) else label)
                is_named |= _was_set(points[0], axis)
        if not words or (not is_named and constants[0].get(EXPERIMENT) != constants[1].get(EXPERIMENT)):
            source = axes.label("experiment", own.get(EXPERIMENT) or ", ".join(query.sources))
            words.insert(0, points[0].fixed.get(ACROSS, source))
        names.append(joined(", ", words))
    if names[0] == names[1]:
        names = [", ".join(query.sources) for query in queries]
    return (names[0], names[1]) if names[0] != names[1] else ("left", "right")


def _was_set(point: Point, axis: str) -> bool:
    """Whether the report file gave an entry this axis, with `set`, as a name for where it comes from."""
    return bool(point.entry and axis != METRIC and axis in point.axes and axis not in point.entry.axes)


def _needs_its_axis(label: str) -> bool:
    return label in ("first", "last", "true", "false", "null") or not label[:1].isalpha()


def compare(
    name: str, spec: Comparison, lefts: list[Point], rights: list[Point], contrasts: Contrasts, axes: Axes
) -> Compared:
    """The difference at each place that both sides have."""
    by = spec.pair
    lefts, rights = families.spelt_alike(lefts, rights, by, axes)
    for side in (lefts, rights):
        axes.index(side, by, "`pair`, `where` or `average`")  # refuses two points at one place
    pairs = {axes.place(left, by): (left, right) for left, right in families.pair_up(lefts, rights, by, axes)}
    tested = contrasts_by_place(pairs, by, contrasts, axes)
    if all(math.isnan(contrast.difference.value) for contrast in tested.values()):
        raise Absent("no pair has a result on both sides.")
    left, right = spec.names or side_names((spec.left, spec.right), list(pairs.values()), by, axes)
    return Compared(
        name=name,
        title=spec.title or name,
        by=by,
        contrasts=tested,
        sides=(left, right),
        note=spec.note,
        digits=spec.digits,
        gap=spec.gap,
    )


def mark_of(contrast: Contrast, family: Family, equal_within: float | None = None) -> Mark | None:
    """The outcome of a test in its family. None if it shows neither a difference nor that there is hardly any."""
    if math.isnan(contrast.p):
        return Mark.UNTESTED
    low, high = contrast.difference.bounds(2 * ALPHA)  # two one-sided tests
    is_equal = equal_within is not None and -equal_within < low and high < equal_within
    if not (is_equal or contrast.p < ALPHA):
        return None
    if not (is_equal or family.is_significant(contrast)):
        return Mark.ALONE
    if contrast.one_run:
        return Mark.ONE_RUN
    if is_equal:
        return Mark.EQUAL
    return Mark.ABOVE if contrast.difference.value > 0 else Mark.BELOW


def as_source(compared: Compared, family: Family, axes: Axes) -> list[Point]:
    """A comparison's differences for other exhibits to show, each with the mark of its test."""
    points = []
    for place, point in compared.points.items():
        mark = mark_of(compared.contrasts[place], family) if point.finished else None
        left, right = compared.sides
        remark = f"{compared.title}: {left} minus {right} in {axes.label(METRIC, point.axes[METRIC])}."
        own = point.marks | {mark} if mark else point.marks
        points.append(replace(point, marks=own, remarks=(remark, *point.remarks)))
    return points
