"""Takes the difference of two points apart into the runs behind it, and tests it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sentlm.predictions import Predictions
from sentlm.report.analysis import resampling
from sentlm.report.analysis.entries import Entry
from sentlm.report.analysis.points import METRIC, Axes, Point
from sentlm.report.analysis.resampling import Difference, Replicates
from sentlm.report.results.stored import SweepResults
from sentlm.sweep import metrics
from sentlm.utils.wording import counted, some

_RUNS_AT_ONCE = 48
_ROUNDING = 0.05
"""How far, in points, a recorded score may be from that of its predictions: some protocols round theirs."""
Weighted = tuple[float, Point]
"""An entry's score, and what it is multiplied by in a difference."""
RunShifts = dict[tuple[str, str], np.ndarray]
"""By metric and run."""


@dataclass(kw_only=True, eq=False)
class Contrast:
    """The test of one point against another, or against 0, and what it rests on."""

    left: Point
    right: Point | None
    difference: Difference
    without_predictions: list[Entry] = field(default_factory=list)
    """Entries whose runs kept no predictions of the metric, so that no documents are resampled."""
    one_seed: bool = False
    """Whether an entry has a single run, so that its spread over seeds is not in the interval."""
    pretraining: str | None = None
    """`paired` or `unpaired`, where pretraining seeds are resampled."""
    quoted: bool = False
    """Whether a published number is taken as exact."""

    @property
    def p(self) -> float:
        return self.difference.p


@dataclass
class _Shifts:
    """How far each run's score moves as the documents are resampled."""

    by_run: dict[str, np.ndarray]
    documents: int


class _Waiting(NamedTuple):
    """A run that is about to be resampled."""

    id: str
    predictions: Predictions
    scale: float
    into: _Shifts


def _key(point: Point) -> tuple[str, ...]:
    return point.axes[METRIC], *point.by_run


def _leaves(point: Point, weight: float) -> Iterator[Weighted]:
    if point.is_mean:
        for part in point.parts:
            yield from _leaves(part, weight / len(point.parts))
    else:
        yield weight, point


def _averages_metrics(side: Sequence[Weighted]) -> bool:
    """Two metrics of one run are not independent, as the terms of a difference must be."""
    scores = {(run_id, point.axes[METRIC]) for _, point in side for run_id in point.by_run}
    return len(scores) > len({run_id for run_id, _ in scores})


def _kept_as(runs: Sequence[Predictions], point: Point) -> tuple[str, float] | None:
    """Which of the predictions' metrics is the point's, and its scale. It must give every run's recorded score."""
    metric = point.axes[METRIC]
    if metric not in runs[0].metrics and not _is_of_test_split(point):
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


class Contrasts:
    """Tests differences between points. Each run's predictions are resampled once, however often it is compared."""

    def __init__(self, source: SweepResults, axes: Axes, pretraining: str | None) -> None:
        self._source, self._axes, self._pretraining = source, axes, pretraining
        self._draws = resampling.DocumentDraws()
        self._known: dict[tuple[str, ...], _Shifts | None] = {}

    def of_pairs(self, pairs: Sequence[tuple[Point, Point | None]]) -> list[Contrast]:
        """For each pair, the test of its first point minus its second, or of the first alone."""
        self._prepare(point for pair in pairs for point in pair if point)
        return [self._between(left, right) for left, right in pairs]

    def _predictions(self, point: Point) -> list[Predictions] | None:
        try:
            runs = [Predictions.decode(self._source.read_predictions(run_id) or b"") for run_id in point.by_run]
        except ValueError:
            return None
        return runs if min(len(run.lengths) for run in runs) > 1 else None

    def _prepare(self, points: Iterable[Point]) -> None:
        """Resample the runs behind points that will be compared. Many at once cost little more than one."""
        waiting: dict[tuple[str, str], list[_Waiting]] = defaultdict(list)
        leaves = [leaf for point in points for _, leaf in _leaves(point, 1.0)]
        for point in leaves:
            if not (point.entry and point.n) or _key(point) in self._known:
                continue
            self._known[_key(point)] = None
            runs = self._predictions(point)
            kept = _kept_as(runs, point) if runs else None
            if not (runs and kept):
                continue
            name, scale = kept
            shifts = self._known[_key(point)] = _Shifts({}, min(len(run.lengths) for run in runs))
            for run_id, run in zip(point.by_run, runs, strict=True):
                key = (run.shape_digest, name)
                waiting[key].append(_Waiting(run_id, run, scale, shifts))
                if len(waiting[key]) == _RUNS_AT_ONCE:
                    self._resample(*key, waiting.pop(key))
        for key, some_runs in waiting.items():
            self._resample(*key, some_runs)

    def _resample(self, test_set: str, metric: str, runs: Sequence[_Waiting]) -> None:
        drawn = self._draws.shifts(test_set, [run.predictions for run in runs], metric)
        for run, moved in zip(runs, drawn, strict=True):
            run.into.by_run[run.id] = run.scale * moved

    def _by_pretraining_seed(self, side: Sequence[Weighted]) -> tuple[dict[str, list[Weighted]], list[Weighted]]:
        """A side's scores by pretraining seed, if it has several of those, and its other scores."""
        seeds: dict[str, list[Weighted]] = defaultdict(list)
        others: list[Weighted] = []
        for weight, point in side:
            seed = self._axes.listed_value(point, self._pretraining) if self._pretraining else None
            if seed is None:
                others.append((weight, point))
            else:
                seeds[seed].append((weight, point))
        return (seeds, others) if len(seeds) > 1 else ({}, list(side))

    def _between(self, left: Point, right: Point | None) -> Contrast:
        value = left.value - (right.value if right else 0.0)
        contrast = Contrast(left=left, right=right, difference=Difference(value=value))
        sides = [list(_leaves(left, 1.0)), list(_leaves(right, -1.0)) if right else []]
        leaves = [point for side in sides for _, point in side]
        if math.isnan(value):
            contrast.difference.untested = "there is no result"
        elif not all(point.entry or point.source for point in leaves):
            contrast.difference.untested = "it is not a mean of scores"
        elif any(map(_averages_metrics, sides)):
            contrast.difference.untested = "it averages several metrics of the same runs"
        else:
            contrast.quoted = any(point.source for point in leaves)
            measured = [[(weight, point) for weight, point in side if point.entry and point.n] for side in sides]
            self._test(contrast, measured)
        return contrast

    def _test(self, contrast: Contrast, sides: Sequence[Sequence[Weighted]]) -> None:
        points = [point for side in sides for _, point in side]
        if not points:
            return  # facts and published numbers are exact
        shifts = [self._known[_key(point)] for point in points]
        lacking = [point for point, own in zip(points, shifts, strict=True) if own is None]
        contrast.without_predictions = [point.entry for point in lacking if point.entry and _is_of_test_split(point)]
        by_run, documents = None, None
        if not lacking:
            by_run = {
                (point.axes[METRIC], run_id): shift
                for point, own in zip(points, shifts, strict=True)
                for run_id, shift in (own.by_run if own else {}).items()
            }
            documents = min(own.documents for own in shifts if own)

        (left_seeds, left_others), (right_seeds, right_others) = map(self._by_pretraining_seed, sides)
        pretrained = [seeds for seeds in (left_seeds, right_seeds) if seeds]
        if left_seeds and left_seeds.keys() == right_seeds.keys():
            pretrained = [{seed: left_seeds[seed] + right_seeds[seed] for seed in left_seeds}]
            contrast.pretraining = "paired"
        elif pretrained:
            contrast.pretraining = "unpaired"
        terms = [_over_pretraining(seeds, by_run) for seeds in pretrained]
        terms += _over_seeds([*left_others, *right_others], by_run)

        contrast.one_seed = any(len(term.values) == 1 for term in terms)
        if not terms:
            contrast.difference.untested = "both sides are the same runs"
        elif lacking and contrast.one_seed:
            contrast.difference.untested = "one run without test predictions shows no spread"
        elif lacking and not any(term.variance for term in terms):
            contrast.difference.untested = "the seeds all give the same difference"
        else:
            contrast.difference = resampling.estimate(contrast.difference.value, terms, documents)


def _is_of_test_split(point: Point) -> bool:
    metric = point.axes[METRIC]
    return point.entry is not None and (metrics.is_test(metric) or metric in point.entry.experiment.headline)


def _over_pretraining(seeds: dict[str, list[Weighted]], by_run: RunShifts | None) -> Replicates:
    """The runs under one pretraining seed are averaged, not resampled."""
    values, shifts, variance_from_runs = [], [], 0.0
    for seed in sorted(seeds):
        values.append(len(seeds) * sum(weight * point.value for weight, point in seeds[seed]))
        variance_from_runs += sum((weight * point.sd) ** 2 / point.n for weight, point in seeds[seed] if point.n > 1)
        if by_run is not None:
            moved = (
                weight / point.n * by_run[point.axes[METRIC], run_id]
                for weight, point in seeds[seed]
                for run_id in point.by_run
            )
            shifts.append(len(seeds) * sum(moved))
    return Replicates(
        values=np.array(values),
        shifts=np.array(shifts) if shifts else None,
        pretraining=True,
        variance_from_runs=variance_from_runs,
    )


def _over_seeds(scores: Sequence[Weighted], by_run: RunShifts | None) -> list[Replicates]:
    """One term for each entry. A run on both sides cancels, and entries that differ only in `seed` are one."""
    weights: dict[tuple[str, str], float] = defaultdict(float)
    origins: dict[tuple[str, str], Point] = {}
    for weight, point in scores:
        for run_id in point.by_run:
            weights[point.axes[METRIC], run_id] += weight / point.n
            origins.setdefault((point.axes[METRIC], run_id), point)
    alike: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for run in sorted(weights):
        entry = origins[run].entry
        if entry and abs(weights[run]) > 1e-12:
            others = tuple(item for item in entry.axes.items() if item[0] != "seed")
            alike[entry.experiment.name, others, run[0], round(weights[run], 12)].append(run)
    terms = []
    for runs in alike.values():
        scale = weights[runs[0]] * len(runs)
        values = scale * np.array([origins[run].by_run[run[1]] for run in runs], dtype=float)
        shifts = None if by_run is None else scale * np.array([by_run[run] for run in runs])
        terms.append(Replicates(values=values, shifts=shifts))
    return terms


def method_notes(contrasts: Sequence[Contrast]) -> list[str]:
    """What a caption must say of how these were tested."""
    tested = [contrast for contrast in contrasts if contrast.difference.variances]
    with_documents = [contrast for contrast in tested if "documents" in contrast.difference.variances]
    notes = []
    if any(len(contrast.difference.variances) > 1 for contrast in with_documents):
        notes.append(f"Test documents and seeds are resampled together, {resampling.DRAWS:,} times.")
    elif with_documents:
        notes.append(f"Test documents are resampled {resampling.DRAWS:,} times.")
    if any(contrast.one_seed for contrast in tested):
        notes.append("Where an entry has one run, the interval leaves out what another seed would change.")
    pairings = sorted({contrast.pretraining for contrast in tested if contrast.pretraining})
    if pairings:
        notes.append(f"Pretraining seeds are resampled by the Multi-Bootstrap, {' or '.join(pairings)}.")
    lacking = list(dict.fromkeys(entry for contrast in contrasts for entry in contrast.without_predictions))
    if len(with_documents) < len(tested):
        which = "The others are" if with_documents else "Scores are"
        notes.append(f"{which} compared over seeds alone, by t, so the luck of the test set is not in their intervals.")
    if lacking:
        names = some([f"{entry.experiment.name} {entry}" if entry.axes else str(entry) for entry in lacking], 2, "; ")
        notes.append(f"There are no test predictions for {counted(len(lacking), 'entry')}: {names}.")
    if any(contrast.quoted for contrast in tested):
        notes.append("Published numbers are taken as exact.")
    return notes
