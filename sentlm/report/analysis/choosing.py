"""The score at the value of a compared axis that is best on validation, such as the test score at the best layer."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sentlm.errors import InputError, unknown
from sentlm.report.analysis import main_metric, tuning_luck
from sentlm.report.analysis.differences import TuningLuck
from sentlm.report.analysis.entries import Entry
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Point, mean
from sentlm.sweep.metrics import alternatives, is_test
from sentlm.utils.wording import counted

Measure = Callable[[Entry, str], Point | None]
"""Gives an entry's score in a metric, or None if it has no such metric."""


def _validation_metric(entry: Entry, asked: str | None) -> str:
    """One metric chooses for all of an entry's scores, so that they all come from the same model."""
    experiment = entry.experiment
    if asked and asked not in experiment.metrics:
        raise InputError(f"in {experiment.name}, {unknown('metric', asked, experiment.metrics)}")
    main = experiment.main_metrics_of(entry)[0]
    twins = [name for name in experiment.metrics if main_metric.are_twins(name, main) and name != main]
    own = next(
        (name for name in alternatives(experiment.selects_on or "") if entry.values(name)), experiment.selects_on
    )
    metric = asked or own or (twins[0] if len(twins) == 1 else None)
    if metric is None:
        raise InputError(f"`choose` finds no validation score in {experiment.name}. Name one with `choose_by`.")
    if is_test(metric):
        raise InputError(f"`choose` would choose on {metric}, a test score. Set `choose_by` to a validation score.")
    return metric


def _merit(point: Point, asked: str | None, measure: Measure, used: dict[str, None]) -> float:
    """A point's validation score, with the sign by which more is better. The metrics that it takes go into `used`."""
    if point.is_mean:
        return mean([_merit(part, asked, measure, used) for part in point.parts])
    if point.entry is None or point.parts:
        raise InputError("`choose` needs measured scores, or means of them. Leave the others out with `where`.")
    if point.entry.folds:
        raise InputError(
            f"`choose` would see the test documents of {point.entry}, since one fold validates on another's. "
            "Put that axis under the experiment's `tune`, which chooses within each fold."
        )
    metric = _validation_metric(point.entry, asked)
    used[metric] = None
    validation = measure(point.entry, metric)
    if validation is None:
        raise InputError(f"{point.entry} has no {metric} to choose by. Leave it out with `where`, or set `choose_by`.")
    return -validation.value if point.entry.experiment.lower_is_better(metric) else validation.value


def _luck(rivals: list[Point], asked: str | None, measure: Measure) -> TuningLuck | None:
    """The luck in the score of the first rival, which won. None unless all their entries have the same repeats."""
    tables = []
    for rival in rivals:
        rows = []
        for leaf in rival.leaves():
            assert leaf.entry
            metric = _validation_metric(leaf.entry, asked)
            sign, validation = -1 if leaf.entry.experiment.lower_is_better(metric) else 1, measure(leaf.entry, metric)
            if not validation or validation.by_run.keys() != leaf.by_run.keys() or leaf.n != next(rivals[0].leaves()).n:
                return None
            rows.append([[sign * value for value in validation.by_run.values()], list(leaf.by_run.values())])
        tables.append(np.mean(rows, axis=0))
    if tables[0].shape[1] < 2:
        return None
    return tuning_luck.of_choice_on_all_seeds([table[0] for table in tables], [table[1] for table in tables])


def on_validation(points: list[Point], axis: str, asked: str | None, axes: Axes, measure: Measure) -> list[Point]:
    """For each combination of the other axes, the point along `axis` that is best on validation. The first wins a tie.

    A point that lacks the axis, such as a baseline without layers, is kept as it is.
    """
    axes.require(points, [axis])
    kept, own = [], (axis, f"@{axis}", axes.base(axis))
    rivals: dict[frozenset[tuple[str, str]], list[Point]] = {}
    for point in points:
        if axes.value(point, axis) is None:
            kept.append(point)
        else:
            rivals.setdefault(frozenset(item for item in point.axes.items() if item[0] not in own), []).append(point)
    winners = []
    for alike in rivals.values():
        others = {name: value for name, value in alike[0].axes.items() if name not in own or name == METRIC}
        used: dict[str, None] = {}
        comparable = [point for point in alike if point.finished and Mark.UNEVEN not in point.marks]
        merits = {point: _merit(point, asked, measure, used) for point in comparable}
        merits = {point: merit for point, merit in merits.items() if not math.isnan(merit)}
        if not merits:
            winners.append(Point(axes=others, fixed=alike[0].fixed, blocked=all(point.blocked for point in alike)))
            continue
        best = max(merits, key=merits.__getitem__)
        value, by = axes.value(best, axis) or "", " or ".join(used)
        awaited = any(not point.blocked for point in alike if point not in merits)
        winners.append(
            replace(
                best,
                axes=others,
                fixed={**best.fixed, **{name: best.axes[name] for name in own if name in best.axes}},
                chosen={**best.chosen, axis: value},
                luck_of_choice=_luck([best, *(point for point in merits if point is not best)], asked, measure),
                marks=best.marks | {Mark.UNFINISHED} if awaited else best.marks,
                how=f"Of {counted(len(merits), axis)}, {axis} {value} has the best {by}.",
                remarks=(f"Each score is that of the {axis} with the best {by}.", *best.remarks),
            )
        )
    return winners + kept
