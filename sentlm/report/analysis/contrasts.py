"""Takes the difference of two points apart into the runs behind it, and tests it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sentlm.report.analysis import differences, tuning_luck
from sentlm.report.analysis.differences import Difference, Term, TuningLuck
from sentlm.report.analysis.entries import Entry
from sentlm.report.analysis.own_metrics import MetricFailed, OwnMetrics
from sentlm.report.analysis.points import METRIC, Axes, Point
from sentlm.report.analysis.repeats import Joined, Repeats, Seeds, UnequalSeeds, Weighted
from sentlm.report.analysis.run_shifts import RunShifts, UndefinedOnPart
from sentlm.utils.wording import counted, some

ONE_RUN = "one run without test predictions shows no spread"


@dataclass(kw_only=True, eq=False)
class Contrast:
    """The test of one point against another, or against 0, and what it rests on."""

    left: Point
    right: Point | None
    difference: Difference
    joined: Sequence[Joined] = ()
    """The runs of each of the difference's terms."""
    without_predictions: list[Entry] = field(default_factory=list)
    """Entries whose runs kept no predictions of the metric, so that no documents are resampled."""
    one_run: bool = False
    """Whether a side rests on one run or one upstream run, so that what another seed would change is left out."""
    pretraining: str | None = None
    """`paired` or `unpaired`, where pretraining seeds are the repeats."""
    quoted: bool = False
    """Whether a published number is taken as exact."""
    out_of_line: bool = False
    """Whether predictions without ids were paired by position, though their labels do not line up."""
    tuning_left_out: bool = False
    """Whether a setting was chosen in a way whose luck the runs cannot show."""

    @property
    def takes_seeds(self) -> bool:
        """Whether each entry's stage could be run with more seeds as it is."""
        return all(term.seeded for term in self.joined)

    @property
    def p(self) -> float:
        return self.difference.p


def _with_parts(point: Point, weight: float) -> Iterator[Weighted]:
    """A point and all that it is a mean or a difference of, each with its weight."""
    yield weight, point
    if point.is_mean:
        for part in point.parts:
            yield from _with_parts(part, weight / len(point.parts))
    elif point.is_difference:
        for sign, part in zip((1, -1), point.parts, strict=True):
            yield from _with_parts(part, sign * weight)


def _weighted(contrast: Contrast) -> list[Weighted]:
    return [*_with_parts(contrast.left, 1.0), *(_with_parts(contrast.right, -1.0) if contrast.right else ())]


class Contrasts:
    """Tests differences between points. Each run's predictions are resampled once, however often it is compared."""

    def __init__(self, axes: Axes, pretraining: str | None, own: OwnMetrics) -> None:
        self._axes, self._pretraining, self._own = axes, pretraining, own
        self._shifts, self._repeats = RunShifts(own), Repeats()
        self._lucks: dict[tuple[Entry, str], TuningLuck | None] = {}

    def of_pairs(self, pairs: Sequence[tuple[Point, Point | None]]) -> list[Contrast]:
        """For each pair, the test of its first point minus its second, or of the first alone."""
        return [self._between(left, right) for left, right in pairs]

    def _between(self, left: Point, right: Point | None) -> Contrast:
        value = left.value - (right.value if right else 0.0)
        contrast = Contrast(left=left, right=right, difference=Difference(value=value))
        if math.isnan(value):
            contrast.difference.untested = "there is no result"
            return contrast
        leaves = [
            (weight, point) for weight, point in _weighted(contrast) if not (point.is_mean or point.is_difference)
        ]
        if not all(point.entry or point.source for _, point in leaves):
            contrast.difference.untested = "it is not a mean of scores"
            return contrast
        contrast.quoted = any(point.source for _, point in leaves)
        if measured := [(weight, point) for weight, point in leaves if point.entry and point.n]:  # the others are exact
            try:
                self._test(contrast, measured)
            except UnequalSeeds:
                contrast.difference.untested = "its runs share the luck of some seeds, but do not have the same seeds"
            except UndefinedOnPart:
                contrast.difference.untested = "the metric is not defined on every part of the test set"
        return contrast

    def _by_pretraining_seed(self, side: Sequence[Weighted]) -> tuple[Seeds, list[Weighted]]:
        """A side's scores by pretraining seed, if it has several of those, and its other scores."""
        seeds: Seeds = defaultdict(list)
        others: list[Weighted] = []
        for weight, point in side:
            seed = self._axes.listed_value(point, self._pretraining) if self._pretraining else None
            if seed is None:
                others.append((weight, point))
            else:
                seeds[seed].append((weight, point))
        return (seeds, others) if len(seeds) > 1 else ({}, list(side))

    def _join(self, contrast: Contrast, measured: Sequence[Weighted]) -> None:
        left_seeds, left_others = self._by_pretraining_seed([own for own in measured if own[0] > 0])
        right_seeds, right_others = self._by_pretraining_seed([own for own in measured if own[0] < 0])
        pretrained = [seeds for seeds in (left_seeds, right_seeds) if seeds]
        if left_seeds and left_seeds.keys() == right_seeds.keys():
            pretrained = [{seed: left_seeds[seed] + right_seeds[seed] for seed in left_seeds}]
            contrast.pretraining = "paired"
        elif pretrained:
            contrast.pretraining = "unpaired"
        contrast.joined, one_upstream = self._repeats.terms([*left_others, *right_others], pretrained)
        contrast.one_run = one_upstream or any(term.repeats == 1 for term in contrast.joined)

    def _test(self, contrast: Contrast, measured: Sequence[Weighted]) -> None:
        lacking = [point for _, point in measured if not self._shifts.has(point)]
        contrast.without_predictions = [own.entry for own in lacking if own.entry and self._shifts.is_of_test(own)]
        self._join(contrast, measured)
        if not contrast.joined:
            contrast.difference.untested = "both sides are the same runs"
            return
        documents, own_errors = None, [0.0] * len(contrast.joined)
        if not lacking:
            documents, own_errors = self._shifts.variances(contrast.joined)
            contrast.out_of_line = self._shifts.are_out_of_line(measured)
        terms = [
            Term(
                repeats=term.repeats,
                spread=term.spread,
                own_errors=errors,
                pretraining=term.pretraining,
                spread_from_runs=term.spread_from_runs,
            )
            for term, errors in zip(contrast.joined, own_errors, strict=True)
        ]
        value, varies = contrast.difference.value, any(term.spread for term in terms)
        if lacking and any(term.repeats == 1 for term in terms):
            contrast.difference.untested = ONE_RUN
        elif lacking and not varies:
            contrast.difference.untested = "the seeds all give the same difference"
        elif documents and not (varies or documents.variance) and abs(value) < 1e-12:
            contrast.difference.untested = "no test document tells the two apart"
        else:
            contrast.difference = differences.estimate(value, terms, documents, self._tuning(contrast, measured))

    def _score_of(self, metric: str, entry: Entry, run_id: str) -> float | None:
        if metric not in self._own:
            return entry.experiment.source.summaries[run_id].metrics.get(metric)
        try:
            return self._own.of_run(entry, run_id, metric)
        except MetricFailed:
            return None

    def _tuning(self, contrast: Contrast, measured: Sequence[Weighted]) -> TuningLuck:
        """The luck of all the choices behind a difference. Two names for the same runs had one choice."""
        weights: dict[tuple[str, str], float] = defaultdict(float)
        entries: dict[str, Entry] = {}
        for weight, point in measured:
            if point.entry and point.entry.settings > 1:
                weights[point.entry.runs[0], point.axes[METRIC]] += weight
                entries.setdefault(point.entry.runs[0], point.entry)
        chosen = [(weight, point.luck_of_choice) for weight, point in _weighted(contrast) if point.chosen]
        lucks = [(weight, luck) for weight, luck in chosen if luck]
        contrast.tuning_left_out = len(lucks) < len(chosen)
        for (run_id, metric), weight in weights.items():
            entry = entries[run_id]
            if (entry, metric) not in self._lucks:
                self._lucks[entry, metric] = tuning_luck.luck_of(entry, partial(self._score_of, metric))
            if luck := self._lucks[entry, metric]:
                lucks.append((weight, luck))
            elif not np.isclose(weight, 0):
                contrast.tuning_left_out = True
        return tuning_luck.combined(lucks)


def method_notes(contrasts: Sequence[Contrast]) -> list[str]:
    """What a caption must say of how these were tested."""
    tested = [contrast for contrast in contrasts if contrast.difference.variances]
    with_documents = [contrast for contrast in tested if contrast.difference.documents]
    notes = []
    if any(term.repeats > 1 for contrast in with_documents for term in contrast.joined):
        notes.append("Intervals allow for the luck of the test documents, by the jackknife, and for that of the seeds.")
    elif with_documents:
        notes.append("Intervals allow for the luck of the test documents, by the jackknife.")
    if any("tuning" in contrast.difference.variances for contrast in tested):
        notes.append("The luck of choosing the settings is allowed for.")
    if any(contrast.tuning_left_out for contrast in tested):
        notes.append("The luck of choosing a setting is left out where no runs show it, as when one seed chose.")
    if any(contrast.one_run for contrast in tested):
        notes.append(
            "Where a side rests on one run or one upstream run, the interval is about those models, and leaves out "
            "what another seed would change."
        )
    if any(contrast.out_of_line for contrast in tested):
        notes.append(
            "Predictions without ids are paired by position, and some have their labels in another order, which "
            "widens the intervals. Give the predictions `ids`."
        )
    pairings = sorted({contrast.pretraining for contrast in tested if contrast.pretraining})
    if pairings:
        notes.append(f"Pretraining seeds are the repeats, {' or '.join(pairings)}.")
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
