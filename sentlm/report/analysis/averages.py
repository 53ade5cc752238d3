"""Means over an axis, which say when they cover less than they should."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from sentlm.errors import InputError
from sentlm.report.analysis import across_seeds
from sentlm.report.analysis.entries import as_text
from sentlm.report.analysis.marks import Mark, inherited
from sentlm.report.analysis.points import METRIC, Axes, Point, deviation, matches, mean, remarks_of
from sentlm.report.analysis.queries import Average
from sentlm.sweep.reporting import Suite
from sentlm.utils.wording import counted, some

_MOST_NAMED = 3
Detail = Callable[[Point, str], object]
"""Gives a fact, by its name, from the details of a point's result."""
_OtherAxes = tuple[tuple[str, str], ...]


def of_suite(suite: Suite) -> Average:
    """How a suite is averaged. Its tasks are on different scales, so their deviation means nothing."""
    groups = suite.groups if isinstance(suite.groups, str) else dict(suite.groups)
    return Average(
        over=suite.over, groups=groups, into=suite.into, overall=suite.title, overall_of=suite.overall_of, spread=False
    )


def mean_of(axes: dict[str, str], name: str, noun: str, members: dict[str, Point | None], spread: bool | str) -> Point:
    """The mean of some points. `members` has all that belong in it: None for those that the sweep lacks."""
    there = [point for point in members.values() if point]
    parts = [point for point in there if point.finished]
    values = [point.value for point in parts]
    result = Point(axes=axes, fixed=there[0].fixed, value=mean(values), n=len(parts), across=noun, parts=parts)
    result.marks, result.remarks = inherited(point.marks for point in parts), remarks_of(parts)
    result.is_mean, result.blocked = bool(parts), all(point.blocked for point in there)
    if spread and len(parts) == 1:
        result.sd, result.n, result.across = parts[0].sd, parts[0].n, parts[0].across
    elif spread == "seeds":
        across_seeds.set_spread(result)
    elif spread:
        result.sd = deviation(values)
    if parts and len(parts) < len(members):
        lacking = [member for member, point in members.items() if not (point and point.finished)]
        awaited = any(not (point.finished or point.blocked) for point in there)
        result.marks |= {Mark.PARTIAL, Mark.UNFINISHED} if awaited else {Mark.PARTIAL}
        remark = f"{name} is over {len(parts)} of {counted(len(members), noun)}, without {some(lacking)}."
        result.remarks += (remark,)
    return result


def _by_other_axes(
    points: list[Point], left_out: Collection[str], *, across_main_metrics: bool = False
) -> dict[_OtherAxes, list[Point]]:
    groups: dict[_OtherAxes, list[Point]] = {}
    in_first_order: dict[frozenset[tuple[str, str]], _OtherAxes] = {}
    for point in points:
        ignored = (*left_out, METRIC) if across_main_metrics and point.metric_varies else left_out
        others = tuple((axis, value) for axis, value in point.axes.items() if axis not in ignored)
        groups.setdefault(in_first_order.setdefault(frozenset(others), others), []).append(point)
    return groups


def _metric_of_mean(members: list[Point]) -> str:
    """The name for a mean of main scores, which may be in different metrics so long as they point the same way."""
    losses = [point.axes[METRIC] for point in members if point.lower_is_better]
    if 0 < len(losses) < len(members):
        raise InputError(
            f"lower is better in {losses[0]} but not in the other main scores, so their mean says nothing. "
            "Name one `metric`, or leave some out with `where`."
        )
    names = {point.axes[METRIC] for point in members}
    return names.pop() if len(names) == 1 else "main score"


class _Groups(NamedTuple):
    """The values of the averaged axis, as an average divides them."""

    members: dict[str, list[str]]
    """By the group's name, which is empty where there is only one mean."""
    everything: list[str]
    """The members of the overall mean."""
    ungrouped: list[str]
    """Values whose group is given by a detail of a result that they do not have yet."""


def _listed_groups(groups: dict[str, list[Any]], values: list[str]) -> _Groups:
    """A member that matches no value stays in its group, so that the mean is marked as partial."""
    members = {}
    for name, patterns in groups.items():
        matched: list[str] = []
        for pattern in patterns:
            matched += [value for value in values if matches(value, pattern)] or [as_text(pattern)]
        members[name] = list(dict.fromkeys(matched))
    return _Groups(members, [value for group in members.values() for value in group], [])


def _groups(points: list[Point], average: Average, axes: Axes, detail: Detail) -> _Groups:
    of_points = [axes.value(point, average.over) or "" for point in points]
    values = list(dict.fromkeys(of_points))
    if average.groups is None:
        return _Groups({"": values}, values, [])
    if not isinstance(average.groups, str):
        return _listed_groups(average.groups, values)
    group_of: dict[str, str] = {}
    for point, value in zip(points, of_points, strict=True):
        if value not in group_of:
            group = detail(point, average.groups)
            if group is not None:
                group_of[value] = as_text(group)
    names = sorted(set(group_of.values()))
    members = {name: [value for value in values if group_of.get(value) == name] for name in names}
    return _Groups(members, values, [value for value in values if value not in group_of])


class _Mean(NamedTuple):
    point: Point
    covered: frozenset[str]
    """Its members that have a result."""


def _mark_uneven(means: list[_Mean]) -> None:
    """Among the means of one group, those that lack a member which another one has."""
    whole = {member for one_mean in means for member in one_mean.covered}
    for point, covered in means:
        if point.finished and covered != whole:
            point.marks |= {Mark.UNEVEN}


def averaged(points: list[Point], average: Average, axes: Axes, detail: Detail, suite: Suite | None) -> list[Point]:
    """One mean for each group, and each combination of the other axes."""
    over = average.over
    axes.require(points, [over])
    groups = _groups(points, average, axes, detail)
    wanted = list(groups.members.items())
    if average.overall:
        wanted.append((average.overall, groups.everything))

    means: dict[str, list[_Mean]] = {name: [] for name, _ in wanted}
    for others, alike in _by_other_axes(points, (over, f"@{over}", axes.base(over)), across_main_metrics=True).items():
        by_member = {place[0]: point for place, point in axes.index(alike, [over], "`where`").items()}
        by_group: dict[str, Point | None] = dict.fromkeys(groups.members)
        for name, members in wanted:
            is_overall = name == average.overall
            if is_overall and average.overall_of == "groups":
                noun, parts = "group", dict(by_group)
            else:
                noun, parts = over, {member: by_member.get(member) for member in members}
            if not any(parts.values()):
                continue
            place = dict(others)
            if name:
                place[average.into] = name
            metric_varies = alike[0].metric_varies
            if metric_varies:
                place[METRIC] = _metric_of_mean([part for part in parts.values() if part])
            place.setdefault(METRIC, "mean")  # every point has a metric, even a mean over several
            point = mean_of(place, name or "The mean", noun, parts, average.spread)
            point.metric_varies = metric_varies
            by_group[name] = point

            if groups.ungrouped and not is_overall:
                awaited = any(not by_member[value].blocked for value in groups.ungrouped if value in by_member)
                point.marks |= {Mark.UNFINISHED if awaited else Mark.PARTIAL}
                remark = f"The {average.groups} of {some(groups.ungrouped)} is not known until it has a result."
                point.remarks += (remark,)
            covered = frozenset(member for member in members if member in by_member and by_member[member].finished)
            held = [axes.label(over, member) for member in members if member in covered]
            if name and suite is None and len(held) <= _MOST_NAMED and held != [axes.label(average.into, name)]:
                point.holds = {average.into: ", ".join(held)}
            if suite and suite.size and is_overall and 0 < len(covered) < suite.size:
                point.marks |= {Mark.PARTIAL}
                if len(covered) == len(members):  # otherwise the remark that names the missing ones is there
                    point.remarks += (f"{name} is over {len(covered)} of {counted(suite.size, over)}.",)
            means[name].append(_Mean(point, covered))
    for of_group in means.values():
        _mark_uneven(of_group)
    return [one_mean.point for of_group in means.values() for one_mean in of_group]


def best_of(points: list[Point], axis: str, axes: Axes) -> list[Point]:
    """The value of a numeric axis at which the score is best, for each combination of the other axes."""
    minimised = {point.axes[METRIC] for point in points if point.lower_is_better}
    peaks = []
    for others, alike in _by_other_axes(points, (axis, axes.base(axis))).items():
        axes.index(alike, [axis], "`where`")
        result = Point(axes=dict(others), fixed=alike[0].fixed)
        finished = [point for point in alike if point.finished]
        if finished:
            choose = min if finished[0].axes[METRIC] in minimised else max
            best = choose(finished, key=lambda point: point.value)
            result.value = float(axes.value(best, axis) or "")
            result.parts, result.how = finished, f"It is the {axis} at which these scores are best."
            result.remarks = (f"Each best {axis} is of {counted(len(finished), axis)}.", *remarks_of(finished))
            result.marks = inherited(point.marks for point in finished)
            if len(finished) < len(alike):
                result.marks |= {Mark.UNFINISHED}
        peaks.append(result)
    return peaks
