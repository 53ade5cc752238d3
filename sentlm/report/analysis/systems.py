"""Finds the scores of two systems that are named by `AXIS=VALUE` terms, and the axes along which they pair up."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from sentlm.errors import InputError, unknown
from sentlm.report.analysis import averages
from sentlm.report.analysis.entries import ExperimentResults, spelt
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Axes, Place, Point, entries_of, matches_typed
from sentlm.report.analysis.scores import Scores, require_main_metric
from sentlm.utils.wording import some

Terms = dict[str, str]
AxisValues = tuple[str | None, ...]
"""None on an axis that a point lacks."""
_Key = tuple[AxisValues, AxisValues]
"""The places of A and of B in one pair."""
_CORPUS_TASK = re.compile(r"^corpus/[^/]+/")


def parse(text: str) -> Terms:
    """The terms in a text. A comma ends a value only where another `AXIS=` follows, so that a value may hold one."""
    terms: Terms = {}
    for term in re.split(r",(?=\s*[\w.@-]+\s*=)", text.strip().removesuffix(",")):
        axis, equals, value = (part.strip() for part in term.partition("="))
        if not (axis and equals and value):
            raise InputError(
                f"{term!r} names no system. Write AXIS=VALUE terms with commas: encoder=bert,pooling=mean."
            )
        if axis in terms:
            raise InputError(f"{text!r} names {axis} twice. Give it one value.")
        terms[axis] = value
    return terms


def matching(points: list[Point], terms: Terms, axes: Axes) -> list[Point]:
    """The points that have all the terms' values. It is an error if there are none."""
    for axis, wanted in terms.items():
        axes.require(points, [axis])
        values = dict.fromkeys(axes.value(point, axis) for point in points)
        points = [point for point in points if matches_typed(axes.value(point, axis), wanted)]
        if not points:
            raise unknown(axis, wanted, filter(None, values))
    return points


def _following(points: list[Point], own: Terms, other: Terms, axes: Axes) -> list[Point]:
    """An axis that only the other system names is held at that value here too, where this system has it."""
    for axis, wanted in other.items():
        if axes.base(axis) not in map(axes.base, own):
            points = [point for point in points if matches_typed(axes.value(point, axis), wanted)] or points
    return points


def all_points(experiments: Sequence[ExperimentResults], metric: str | None, scores: Scores) -> list[Point]:
    """Every entry's score in a metric, or in its experiment's main one."""
    finished = [experiment for experiment in experiments if experiment.metrics]
    if not finished:
        raise InputError("no run has finished with a score yet. `sentlm status` shows where the sweep stands.")
    points = [
        point
        for experiment in finished
        for point in (scores.measured(experiment, metric) if metric else scores.main(experiment))
    ]
    if not any(point.finished for point in points) and metric:
        scores.require_computed(points)
        raise scores.unknown_metric(metric, dict.fromkeys(name for own in finished for name in own.metrics))
    return points


@dataclass
class Pairing:
    """The scores of two systems, side by side at each place on the other axes."""

    by: list[str]
    """The other compared axes."""
    pairs: dict[Place, tuple[Point, Point]]


def _one_score(points: list[Point], terms: Terms, pretraining: str | None, axes: Axes) -> Point:
    """A system's score at one place: its one entry's, or the mean over its pretraining seeds."""
    if len(points) == 1:
        return points[0]
    seeds = {axes.listed_value(point, pretraining) for point in points} if pretraining else set()
    if None not in seeds and len(seeds) == len(points):
        first = points[0].axes
        shared = {
            axis: value for axis, value in first.items() if all(point.axes.get(axis) == value for point in points)
        }
        members: dict[str, Point | None] = {str(point): point for point in points}
        return averages.mean_of(shared, spelt(terms), "pretraining seed", members, spread=True)
    names = dict.fromkeys(axis for point in points for axis in point.axes)
    differing = [axis for axis in names if len({point.axes.get(axis) for point in points}) > 1]
    named = ", ".join(axis.removeprefix("@") for axis in differing)
    typed = ",".join(f"{axis}={value}" for axis, value in terms.items())
    raise InputError(
        f"{typed} matches several entries, which differ in {named}. "
        "Add a term that picks one or, if they are pretraining seeds, name their axis with --pretraining."
    )


def pair_up(
    a: Terms,
    b: Terms,
    experiments: Sequence[ExperimentResults],
    scores: Scores,
    *,
    metric: str | None,
    pooled: bool,
) -> Pairing:
    """The scores of systems A and B in pairs. With `pooled`, pretraining seeds are averaged even if left free."""
    axes, pretraining = scores.axes, scores.pretraining
    points = all_points(experiments, metric, scores)
    sides = [_following(matching(points, a, axes), a, b, axes), _following(matching(points, b, axes), b, a, axes)]
    if not metric:
        for experiment in dict.fromkeys(entry.experiment for side in sides for entry in entries_of(side)):
            require_main_metric(experiment, "--metric")
    named = {axes.base(axis) for axis in (*a, *b)}
    if pretraining and (pooled or axes.base(pretraining) == pretraining):
        if pooled:
            axes.require([*sides[0], *sides[1]], [pretraining])
        named.add(axes.base(pretraining))
    if "experiment" in named:
        named.add(EXPERIMENT)
    free = dict.fromkeys(axis for side in sides for point in side for axis in point.axes if axis not in named)
    by = sorted((axis for axis in free if axis != METRIC), key=lambda axis: axis != EXPERIMENT)

    grouped: list[dict[AxisValues, list[Point]]] = [{}, {}]
    for groups, side in zip(grouped, sides, strict=True):
        for point in side:
            groups.setdefault(tuple(axes.value(point, axis) for axis in (*by, METRIC)), []).append(point)
    agreeing = _agreeing(*grouped)
    data_axes = {axis for experiment in experiments for axis in experiment.reporting.measured_on}
    if not all(data_axes.intersection([*terms, *map(axes.base, terms)]) for terms in (a, b)):
        examples = {(left, right): (grouped[0][left][0], grouped[1][right][0]) for left, right in agreeing}
        agreeing = _on_the_same_data(examples, by, axes)
    pairs = {}
    for left, right in agreeing:
        place = tuple(ours or theirs or "" for ours, theirs in zip(left[:-1], right[:-1], strict=True))
        one, other = grouped[0][left], grouped[1][right]
        scores.require_computed([*one, *other])
        pairs[place] = (_one_score(one, a, pretraining, axes), _one_score(other, b, pretraining, axes))
    if not pairs:
        ours, theirs = (dict.fromkeys(point.axes[METRIC] for point in side) for side in sides)
        if ours.keys().isdisjoint(theirs):
            raise InputError(
                f"A is scored in {some(list(ours))} and B in {some(list(theirs))}. Name one with --metric."
            )
        others = ", ".join(axis.removeprefix("@") for axis in by)
        raise InputError(f"the two systems never agree on {others}. Name what they differ in, on both sides.")
    used = [number for number, axis in enumerate(by) if any(place[number] for place in pairs)]
    if by[:1] == [EXPERIMENT] and len(experiments) == 1:
        used.remove(0)
    return Pairing([by[n] for n in used], {tuple(place[n] for n in used): pair for place, pair in pairs.items()})


def _data_of(point: Point, axes: Axes) -> Terms:
    """The dataset or task that a score was measured on, by the name of its axis or fixed parameter."""
    names = point.entry.experiment.reporting.measured_on if point.entry else ()
    return {name: value for name in names if (value := axes.value(point, name)) not in (None, "null") and value}


def _is_same_data(ours: Terms, theirs: Terms) -> bool:
    """Whether two scores are on the same data. The task `corpus/labels/reviews` is on the dataset `reviews`."""
    if shared := ours.keys() & theirs.keys():
        return all(ours[name] == theirs[name] for name in shared)
    names = [{_CORPUS_TASK.sub("", value) for value in side.values()} for side in (ours, theirs)]
    return not names[0].isdisjoint(names[1])


def _varied_by_one_side(pairs: Iterable[tuple[Point, Point]], by: Sequence[str], axes: Axes) -> list[str]:
    """The axes on which the first points of these pairs have several values, and the second have none."""
    values: dict[str, set[str | None]] = {axis: set() for axis in by}
    for ours, theirs in pairs:
        for axis in by:
            if axes.value(theirs, axis) is None and (value := axes.value(ours, axis)) is not None:
                values[axis].add(value)
    return [axis for axis in by if len(values[axis]) > 1]


def _on_the_same_data(pairs: dict[_Key, tuple[Point, Point]], by: Sequence[str], axes: Axes) -> list[_Key]:
    """Those pairs whose two scores were measured on the same data. It is an error if that cannot be known."""
    remedy = "Name the data on both sides, or give both experiments the same axis for it."
    kept, unknown_data, data_axes = [], [], set()
    for key, (left, right) in pairs.items():
        ours, theirs = _data_of(left, axes), _data_of(right, axes)
        if not (ours and theirs):
            unknown_data.append((left, right))
            data_axes |= {*ours, *theirs}
        elif not _is_same_data(ours, theirs):
            continue
        kept.append(key)
    if pairs and not kept:
        raise InputError(f"the two systems share no data: A has {spelt(ours)} where B has {spelt(theirs)}. {remedy}")
    of_a = _varied_by_one_side(unknown_data, by, axes)
    of_b = _varied_by_one_side([(right, left) for left, right in unknown_data], by, axes)
    if (of_a and of_b) or not data_axes.isdisjoint([*of_a, *of_b]):
        varied = " and ".join(f"only {side} varies {some(own)}" for side, own in (("A", of_a), ("B", of_b)) if own)
        raise InputError(
            f"{varied}, so one dataset could be tested against another. "
            "Add terms that pick one value, or give the data the same axis on both sides."
        )
    return kept


def _agreeing(lefts: Collection[AxisValues], rights: Collection[AxisValues]) -> list[_Key]:
    """The places that are equal wherever both have a value. Two experiments need not have the same axes."""

    def agree(left: AxisValues, right: AxisValues) -> bool:
        return all(ours is None or theirs is None or ours == theirs for ours, theirs in zip(left, right, strict=True))

    agreeing = []
    for left in lefts:
        if left in rights:
            agreeing.append((left, left))
        else:
            agreeing += [(left, right) for right in rights if agree(left, right)]
    return agreeing
