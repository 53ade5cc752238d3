"""The numbers that a table derives from its scores: means, differences from a baseline, and ranks."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator

from sentlm.config.schema import Section
from sentlm.errors import InputError
from sentlm.report.analysis import averages, families, marks
from sentlm.report.analysis.entries import as_text, spelt
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Place, Point, matches, mean
from sentlm.report.analysis.queries import Names
from sentlm.report.labels import mid_sentence
from sentlm.utils.wording import counted


class Mean(Section):
    """One more column or row of a table: the mean over an axis that it shows."""

    over: str
    name: str = "Mean"
    within: Names = []
    """Axes that group the values of `over`. Each group then gets a mean of its own."""


def _as_means(given: Any) -> list[Any]:
    asked = given if isinstance(given, list) else [given]
    return [one if isinstance(one, dict | Mean) else {"over": one} for one in asked]


Means = Annotated[list[Mean], BeforeValidator(_as_means)]
"""As a report file gives them: an axis, a mapping, or a list of either."""


@dataclass
class Averaged:
    """The means that one `Mean` adds to a table."""

    spec: Mean
    spanned: list[str]
    """The axes on which they stand under the mean's name: `over`, and those that group its values."""
    points: list[Point] = field(default_factory=list)
    sizes: set[int] = field(default_factory=set)
    has_gaps: bool = False

    def note(self, axes: Axes) -> str:
        """What the means are over."""
        over, *groups = (mid_sentence(axes.heading(axis)) for axis in (self.spec.over, *self.spec.within))
        members = f"the {counted(min(self.sizes), over)}" if len(self.sizes) == 1 else f"every {over}"
        within = f" of its {' and '.join(groups)}" if groups else ""
        note = f"{self.spec.name} is the unweighted mean over {members}{within}"
        if any(point.across == "seed" and point.n > 1 for point in self.points):
            note += ", taken for each seed"
        return note + (", and is left out where a score is missing." if self.has_gaps else ".")


def require_shown(key: str, named: Iterable[str], shown: Collection[str]) -> None:
    """Raise `InputError` if a key of a table names an axis that the table does not lay out."""
    for axis in named:
        if axis not in shown:
            raise InputError(f"`{key}` names {axis}, which is not in `rows`, `columns` or `panels`. Use one that is.")


def _groups_values(axis: str, over: str, points: Sequence[Point], axes: Axes) -> bool:
    """Whether each value of `over` has one value on an axis, as each dataset has one domain."""
    pairs = {axes.place(point, [over, axis]) for point in points}
    is_determined = len(pairs) == len({member for member, _ in pairs})
    return is_determined and (len({group for _, group in pairs}) > 1 or axes.base(axis) == axes.base(over))


def _mean_point(averaged: Averaged, members: dict[str, Point], axes: Axes) -> Point:
    spec, parts = averaged.spec, list(members.values())
    if len({part.lower_is_better for part in parts if not part.is_published}) > 1:
        raise InputError(f"lower is better in only some of the scores, so their mean over {spec.over} says nothing.")
    first, metrics = parts[0], {part.axes[METRIC] for part in parts}
    place = first.axes | {axis: axes.value(first, axis) or "" for axis in spec.within}
    place[METRIC] = first.axes[METRIC] if len(metrics) == 1 else "mean"
    for axis in averaged.spanned:
        place[axes.base(axis)] = place[axis] = spec.name
    point = averages.mean_of(place, spec.name, spec.over.removeprefix("@"), dict(members), "seeds")
    point.metric_varies = len(metrics) > 1
    point.marks -= {Mark.EDGE}  # it is about one score, which has it
    return point


def averaged(spec: Mean, points: Sequence[Point], down: list[str], along: list[str], axes: Axes) -> Averaged:
    """A table's means over an axis. Where a score is missing there is no mean, which would not compare with others."""
    require_shown("mean", [spec.over, *spec.within], [*down, *along])
    if any(axes.value(point, spec.over) == spec.name for point in points):
        raise InputError(f"{spec.name} is a value of {spec.over} already. Give the mean another `name`.")
    side = down if spec.over in down else along
    free = [axis for axis in side if axis != spec.over and axis not in spec.within]
    result = Averaged(spec, [spec.over, *(axis for axis in free if _groups_values(axis, spec.over, points, axes))])
    beside = [axis for axis in side if axis not in result.spanned]
    across = along if side is down else down
    for block in families.grouped(points, beside, axes).values():
        wanted = {axes.value(point, spec.over) for point in block}
        if spec.within and len(wanted) == 1:
            continue  # it would repeat its one member
        result.sizes.add(len(wanted))
        for line in families.grouped(block, across, axes).values():
            members = {axes.value(point, spec.over) or "": point for point in line if point.finished}
            if len(members) == len(wanted):
                result.points.append(_mean_point(result, members, axes))
            else:
                result.has_gaps = True
    return result


def _rivals(points: Iterable[Point], shown: list[str], along: Collection[str], axes: Axes) -> list[list[Point]]:
    """The finished points, in groups that differ only along some of the axes that are shown."""
    others = [axis for axis in shown if axis not in along]
    if not {"metric", METRIC} & set(along):
        others.append(METRIC)
    return list(families.grouped((point for point in points if point.finished), others, axes).values())


def differences(
    points: Sequence[Point], shown: list[str], baseline: Mapping[str, Any], axes: Axes
) -> dict[Point, Point]:
    """Each point minus the one that has the baseline's values and is otherwise in its place."""
    require_shown("delta", baseline, shown)
    of_points = {}
    for group in _rivals(points, shown, baseline, axes):
        bases = [
            point for point in group if all(matches(axes.value(point, axis), value) for axis, value in baseline.items())
        ]
        if len(bases) > 1:
            named = spelt({axis: as_text(value) for axis, value in baseline.items()})
            raise InputError(f"several numbers match `delta`: {named}. Name one baseline.")
        for point in group:
            if bases and point is not bases[0]:
                sides, value = [point, bases[0]], point.value - bases[0].value
                doubts = marks.inherited(side.marks for side in sides) - {Mark.EDGE}
                of_points[point] = Point(
                    axes=point.axes, fixed=point.fixed, value=value, parts=sides, marks=doubts, is_difference=True
                )
    return of_points


def ranks(points: Sequence[Point], shown: list[str], along: list[str], axes: Axes) -> dict[Point, Point]:
    """Each point's rank among those that differ from it only along some axes. Equal ones share their mean rank."""
    require_shown("rank", along, shown)
    of_points = {}
    for group in _rivals(points, shown, along, axes):
        sign = 1 if any(point.lower_is_better for point in group) else -1
        merit = {point: sign * float(f"{point.value:.12g}") for point in group}  # equal but for the order of adding
        ordered = sorted(merit.values())
        for point in group:
            rank = (bisect_left(ordered, merit[point]) + 1 + bisect_right(ordered, merit[point])) / 2
            how = f"It is this score's rank among {len(group):,}, where 1 is the best."
            of_points[point] = Point(axes=point.axes, fixed=point.fixed, value=rank, parts=[point], how=how)
    return of_points


def mean_ranks(means: Iterable[Point], ranked: Mapping[Point, Point], over: str, axes: Axes) -> dict[Point, Point]:
    """For each mean, the mean of the ranks of its scores."""
    of_means = {}
    for point in means:
        if all(part in ranked for part in point.parts):
            own: dict[Place, float] = {axes.place(part, [over]): ranked[part].value for part in point.parts}
            listed = ", ".join(f"{rank:g} on {axes.shown([over], place)}" for place, rank in own.items())
            value, how = mean(list(own.values())), f"It is the mean of these scores' ranks: {listed}."
            of_means[point] = Point(axes=point.axes, fixed=point.fixed, value=value, parts=point.parts, how=how)
    return of_means
