"""Reads the predictions behind points, and finds what the luck of the test documents adds to a difference of them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sentlm.predictions import Predictions
from sentlm.report.analysis import resampling
from sentlm.report.analysis.differences import Documents
from sentlm.report.analysis.own_metrics import MetricFailed, OwnMetrics, predictions_of
from sentlm.report.analysis.points import METRIC, Point
from sentlm.report.analysis.repeats import Joined, RunScore, Weighted
from sentlm.report.analysis.resampling import TestSet, Units
from sentlm.sweep import metrics

_ROUNDING = 0.05
"""How far, in points, a recorded score may be from that of its predictions: some protocols round theirs."""


class UndefinedOnPart(Exception):
    """A metric has no value once some of the test documents are left out."""


@dataclass(kw_only=True)
class _Run:
    """One run's score in one metric, ready to be resampled."""

    test_set: TestSet
    labels: bytes
    by_unit: np.ndarray | None
    """Its shifts, if the metric is a function of sums."""
    score: Callable[[Predictions], float]
    by_block: dict[Units, np.ndarray] = field(default_factory=dict)


def _scaled(name: str, scale: float, run: Predictions) -> float:
    return scale * run.score(name)


class RunShifts:
    """Keeps the shifts of each run that has been compared."""

    def __init__(self, own: OwnMetrics) -> None:
        self._own = own
        self._test_sets = resampling.TestSets()
        self._runs: dict[tuple[str, str], _Run | None] = {}

    def is_of_test(self, point: Point) -> bool:
        """Whether an entry's score is one that test predictions could give."""
        metric = point.axes[METRIC]
        return point.entry is not None and (metrics.is_test(metric) or metric in point.entry.experiment.headline)

    def _kept_as(self, runs: Sequence[Predictions], point: Point) -> tuple[str, float] | None:
        """Which of the predictions' metrics is the point's, and its scale. It must give every run's recorded score."""
        metric = point.axes[METRIC]
        if metric not in runs[0].metrics and not self.is_of_test(point):
            return None
        rounding = 1e-6 if runs[0].kind == "scores" else _ROUNDING
        for name in [metric] if metric in runs[0].metrics else runs[0].metrics:
            if not all(name in run.metrics for run in runs):
                continue
            scores = np.array([run.score(name) for run in runs])
            for scale in (1.0, 0.01):
                if np.allclose(scale * scores, list(point.by_run.values()), rtol=1e-4, atol=rounding * scale):
                    return name, scale
        return None

    def _read(self, point: Point) -> list[_Run] | None:
        metric = point.axes[METRIC]
        runs = [run for run_id in point.by_run if point.entry and (run := predictions_of(point.entry, run_id))]
        test_sets = list(map(self._test_sets.of, runs))
        if len(runs) < len(point.by_run) or min(test_set.count for test_set in test_sets) < 2:
            return None
        kept = None if metric in self._own else self._kept_as(runs, point)
        if not (kept or metric in self._own):
            return None
        score = partial(_scaled, *kept) if kept else partial(self._own.score, metric)
        read, labels = [], resampling.label_pattern(runs[0])
        for run, test_set in zip(runs, test_sets, strict=True):
            is_summed = kept and kept[0] in run.summed_metrics
            by_unit = kept[1] * resampling.unit_shifts(test_set, run, kept[0]) if kept and is_summed else None
            read.append(_Run(test_set=test_set, labels=labels, by_unit=by_unit, score=score))
        return read

    def has(self, point: Point) -> bool:
        """Whether all of an entry's runs kept predictions that give its score."""
        keys = [(point.axes[METRIC], run_id) for run_id in point.by_run]
        if not all(key in self._runs for key in keys):
            runs = self._read(point)
            self._runs |= dict(zip(keys, runs, strict=True)) if runs else dict.fromkeys(keys)
        return all(self._runs[key] for key in keys)

    def _run(self, point: Point, run_id: str) -> _Run:
        run = self._runs[point.axes[METRIC], run_id]
        assert run
        return run

    def _by_block(self, score: RunScore, units: Units) -> np.ndarray:
        run = self._run(score.point, score.run)
        if run.by_unit is not None:
            return np.ravel(units.in_blocks(units.placed(run.test_set, run.by_unit[None])))
        if units not in run.by_block:
            predictions = predictions_of(score.entry, score.run)
            assert predictions
            try:
                run.by_block[units] = units.block_shifts(run.test_set, predictions, run.score)
            except MetricFailed:
                raise UndefinedOnPart from None
        return run.by_block[units]

    def _by_unit(self, scores: Sequence[RunScore], weights: np.ndarray, units: Units) -> np.ndarray:
        """For each row of weights, the weighted sum of these scores' shifts."""
        columns: dict[TestSet, list[int]] = defaultdict(list)
        runs = [self._run(score.point, score.run) for score in scores]
        for column, run in enumerate(runs):
            columns[run.test_set].append(column)
        summed = np.zeros((len(weights), units.count))
        for test_set, own in columns.items():
            summed += units.placed(test_set, weights[:, own] @ np.array([runs[column].by_unit for column in own]))
        return summed

    def variances(self, terms: Sequence[Joined]) -> tuple[Documents, list[float]]:
        """What the documents add to a difference, and the variance of each term's own errors on single documents."""
        runs = [self._run(score.point, score.run) for term in terms for score in term.scores]
        units = self._test_sets.units(run.test_set for run in runs)
        in_blocks = any(run.by_unit is None for run in runs)
        of_means, own_errors = [], []
        for term in terms:
            weights = np.vstack([[score.weight for score in term.scores], term.deviations])
            if in_blocks:
                summed = weights @ np.array([self._by_block(score, units) for score in term.scores])
            else:
                summed = self._by_unit(term.scores, weights, units)
            of_means.append(summed[0])
            own_errors.append(float(np.sum(summed[1:] ** 2)))
        shifts = np.sum(of_means, axis=0)
        if not np.isfinite(shifts).all():
            raise UndefinedOnPart
        if np.abs(shifts).max() <= 1e-9 * np.abs(of_means).max():  # what is left when two sides cancel is rounding
            shifts = np.zeros_like(shifts)
        return units.documents(shifts, in_blocks=in_blocks), own_errors

    def are_out_of_line(self, points: Sequence[Weighted]) -> bool:
        """Whether the two sides are paired by position, though their labels are in different orders."""
        sides: dict[bool, set[tuple[bytes, bytes]]] = {True: set(), False: set()}
        for weight, point in points:
            run = self._run(point, next(iter(point.by_run)))
            if run.labels:
                sides[weight > 0].add((run.test_set.shape, run.labels))
        shapes = [
            {shape for shape, _ in own - other}
            for own, other in ((sides[True], sides[False]), (sides[False], sides[True]))
        ]
        return not shapes[0].isdisjoint(shapes[1])
