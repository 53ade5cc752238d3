"""Means over an axis, which say when they cover less than they should."""

import math
from collections.abc import Callable
from dataclasses import replace

from sentlm.report.analysis.entries import as_text
from sentlm.report.analysis.marks import Mark, union
from sentlm.report.analysis.points import METRIC, Axes, Point, deviation, matches, mean, remarks_of
from sentlm.report.report_file import Average
from sentlm.sweep.reporting import Suite
from sentlm.wording import counted, some

_MOST_NAMED = 3


def of_suite(suite: Suite) -> Average:
    """A suite's tasks are on different scales, so their deviation means nothing."""
    groups = suite.groups if isinstance(suite.groups, str) else dict(suite.groups)
    return Average(
        over=suite.over, groups=groups, into=suite.into, overall=suite.title, overall_of=suite.overall_of, spread=False
    )


def mean_of(axes: dict[str, str], name: str, noun: str, members: dict[str, Point | None], spread: bool) -> Point:
    """`members` has all that belong in the mean: None for those that the sweep lacks."""
    there = [point for point in members.values() if point]
    parts = [point for point in there if point.finished]
    values = [point.value for point in parts]
    result = Point(axes=axes, fixed=there[0].fixed, value=mean(values), n=len(parts), across=noun, parts=parts)
    result.marks, result.remarks = union(point.marks for point in parts), remarks_of(parts)
    result.is_mean, result.blocked = bool(parts), all(point.blocked for point in there)
    if spread and len(parts) == 1:
        result.sd, result.n, result.across = parts[0].sd, parts[0].n, parts[0].across
    elif spread:
        result.sd = deviation(values)
    if parts and len(parts) < len(members):
        lacking = [member for member, point in members.items() if not (point and point.finished)]
        awaited = any(not (point.finished or point.blocked) for point in there)
        result.marks |= {Mark.PARTIAL, Mark.UNFINISHED} if awaited else {Mark.PARTIAL}
        remark = f"{name} is over {len(parts)} of {counted(len(members), noun)}, without {some(lacking)}."
        result.remarks += (remark,)
    return result


def _groups(average: Average, values: list[str], group_of: dict[str, str]) -> dict[str, list[str]]:
    if average.groups is None:
        return {"": values}
    if isinstance(average.groups, str):
        return {name: [each for each in values if group_of.get(each) == name] for name in sorted({*group_of.values()})}
    groups = {}
    for name, members in average.groups.items():
        found = ([each for each in values if matches(each, member)] or [as_text(member)] for member in members)
        groups[name] = list(dict.fromkeys(value for each in found for value in each))
    return groups


def averaged(
    points: list[Point], average: Average, axes: Axes, detail: Callable[[Point, str], object], suite: Suite | None
) -> list[Point]:
    """One mean for each group, and each combination of the other axes."""
    over = average.over
    axes.require(points, [over])
    rest: dict[tuple[tuple[str, str], ...], list[Point]] = {}
    for point in points:
        others = tuple((axis, value) for axis, value in point.axes.items() if axis not in (over, f"@{over}"))
        rest.setdefault(others, []).append(point)
    values = list(dict.fromkeys(axes.value(point, over) or "" for point in points))
    group_of: dict[str, str] = {}
    for point in points if isinstance(average.groups, str) else ():
        value = axes.value(point, over) or ""
        if value not in group_of and (name := detail(point, str(average.groups))) is not None:
            group_of[value] = as_text(name)
    groups = _groups(average, values, group_of)
    by_detail = isinstance(average.groups, str)
    ungrouped = [value for value in values if value not in group_of] if by_detail else []
    everything = values if by_detail else [member for members in groups.values() for member in members]

    means: dict[str, list[tuple[Point, frozenset[str]]]] = {}
    for others, alike in rest.items():
        at = {place[0]: point for place, point in axes.index(alike, [over], "`where`").items()}
        made: dict[str, Point | None] = dict.fromkeys(groups)
        for name, members in [*groups.items(), *([(average.overall, everything)] if average.overall else [])]:
            of_groups = name == average.overall and average.overall_of == "groups"
            chosen = dict(made) if of_groups else {member: at.get(member) for member in members}
            if not any(chosen.values()):
                continue
            place = dict(others) | ({average.into: name} if name else {})
            place.setdefault(METRIC, "mean")  # every point has a metric, even a mean over several
            noun = "group" if of_groups else over
            made[name] = point = mean_of(place, name or "The mean", noun, chosen, average.spread)
            if ungrouped and name != average.overall:
                awaited = any(not at[value].blocked for value in ungrouped if value in at)
                point.marks |= {Mark.UNFINISHED if awaited else Mark.PARTIAL}
                point.remarks += (f"The {average.groups} of {some(ungrouped)} is not known until it has a result.",)
            covered = frozenset(member for member in members if member in at and at[member].finished)
            held = [axes.label(over, member) for member in members if member in covered]
            if name and suite is None and len(held) <= _MOST_NAMED and held != [axes.label(average.into, name)]:
                point.holds = {average.into: ", ".join(held)}
            if suite and suite.size and name == average.overall and 0 < len(covered) < suite.size:
                point.marks |= {Mark.PARTIAL}
                if len(covered) == len(members):  # otherwise the remark that names the missing ones is there
                    point.remarks += (f"{name} is over {len(covered)} of {counted(suite.size, over)}.",)
            means.setdefault(name, []).append((point, covered))
    for alike_means in means.values():
        if len({covered for point, covered in alike_means if point.finished}) > 1:
            whole = frozenset().union(*(covered for _, covered in alike_means))
            for point, covered in alike_means:
                if point.finished and covered != whole:
                    point.marks |= {Mark.UNEVEN}
    order = [*groups, average.overall or ""]
    return [point for name in dict.fromkeys(order) for point, _ in means.get(name, ())]


def best_of(points: list[Point], axis: str, axes: Axes, lowest: bool) -> list[Point]:
    """The value of a numeric axis at which the score is best, for each combination of the other axes."""
    rest: dict[tuple[tuple[str, str], ...], list[Point]] = {}
    for point in points:
        rest.setdefault(tuple(item for item in point.axes.items() if item[0] != axis), []).append(point)
    found = []
    for others, alike in rest.items():
        parts = [point for point in alike if point.finished]
        result = Point(axes=dict(others), fixed=alike[0].fixed, value=math.nan)
        if parts:
            best = (min if lowest else max)(parts, key=lambda point: point.value)
            marks = union(point.marks for point in parts) | ({Mark.UNFINISHED} if len(parts) < len(alike) else set())
            value = float(axes.value(best, axis) or "")
            remarks = (f"Each best {axis} is of {counted(len(parts), axis)}.", *remarks_of(parts))
            result = replace(result, value=value, marks=marks, remarks=remarks, parts=parts)
        found.append(result)
    return found
