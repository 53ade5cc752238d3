"""The uncertainty of a difference between systems, from resampling test documents and seeds together.

This is the Multi-Bootstrap of Sellam et al. (2022), with one change. Resampling four or five seeds understates their
spread, so that a 95% percentile interval covers about 80%. The seeds' own part of the draws is therefore replaced by
Student's t, and the two parts' margins are added in quadrature, which is conservative whichever is the larger
(Banerjee, 1961). With many seeds it is the Multi-Bootstrap's interval. Without documents it is Welch's t-test.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from sentlm.predictions import Predictions

DRAWS = 2_000
ALPHA = 0.05
LEAST_P = 1e-12
_BATCH_COUNTS = 200_000
"""So few that a batch stays in the processor's cache."""
_KEPT_COUNTS = 100_000_000
"""How many counts of drawn documents stay in memory, at one byte each."""


class DocumentDraws:
    """Scores runs on resamplings of their test documents. All runs on one test set get the same resamplings."""

    def __init__(self) -> None:
        self._kept: dict[str, list[np.ndarray]] = {}

    def _batches(self, test_set: str, documents: int) -> Iterator[np.ndarray]:
        """How often each document is drawn: a row for each draw."""
        generator = np.random.default_rng(list(hashlib.sha256(test_set.encode()).digest()))
        step = max(1, _BATCH_COUNTS // documents)
        for start in range(0, DRAWS, step):
            rows = min(step, DRAWS - start)
            drawn = generator.integers(0, documents, (rows, documents)) + documents * np.arange(rows)[:, None]
            yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.uint8)

    def _counts(self, test_set: str, documents: int) -> Iterator[np.ndarray]:
        if documents * DRAWS > _KEPT_COUNTS:
            return self._batches(test_set, documents)
        batches = self._kept.pop(test_set, None) or list(self._batches(test_set, documents))
        self._kept[test_set] = batches  # the latest used stands last
        while DRAWS * sum(kept[0].shape[1] for kept in self._kept.values()) > _KEPT_COUNTS:
            del self._kept[next(iter(self._kept))]
        return iter(batches)

    def shifts(self, test_set: str, runs: Sequence[Predictions], metric: str) -> np.ndarray:
        """How far each run's score moves in each draw: (runs, DRAWS)."""
        tallies = [run.tallies(metric) for run in runs]
        batches = (counts.astype(np.float32) for counts in self._counts(test_set, len(runs[0].lengths)))

        def scores(totals: Sequence[np.ndarray]) -> np.ndarray:
            return np.array([run.from_totals(metric, own.astype(float)) for run, own in zip(runs, totals, strict=True)])

        if isinstance(tallies[0], np.ndarray):
            together = np.hstack(tallies).astype(np.float32)
            drawn = scores(np.hsplit(np.vstack([counts @ together for counts in batches]), len(runs)))
        else:  # sparse, with columns for every class: the totals of all draws at once could be large
            drawn = np.hstack([scores([counts @ tally for tally in tallies]) for counts in batches])
        return drawn - drawn.mean(axis=1, keepdims=True)


@dataclass(kw_only=True)
class Replicates:
    """Exchangeable repeats, whose mean is one term of a difference: an entry's seeds, or some pretraining seeds."""

    values: np.ndarray
    """Signed and weighted as the difference has them."""
    shifts: np.ndarray | None = None
    """How far each one moves in each draw of the documents: (repeats, DRAWS)."""
    pretraining: bool = False
    variance_from_runs: float = 0.0
    """For pretraining seeds: how much of the variance of their mean the runs under each one explain."""

    @cached_property
    def variance(self) -> float:
        """Of the mean, as far as the repeats show it."""
        if np.ptp(self.values) <= 1e-10 * np.abs(self.values).max():  # rounding is no spread
            return 0.0
        return float(self.values.var(ddof=1)) / len(self.values)


@lru_cache(maxsize=256)
def _seed_weights(repeats: int, term: int) -> np.ndarray:
    return np.random.default_rng([repeats, term]).multinomial(repeats, np.full(repeats, 1 / repeats), DRAWS) / repeats


def multi_bootstrap(terms: Sequence[Replicates]) -> tuple[np.ndarray, np.ndarray]:
    """Each draw of the difference, as two parts that add up to it.

    The first is what the drawn seeds score on all documents. The second is how far the drawn documents move that.
    """
    of_seeds, of_documents = np.zeros(DRAWS), np.zeros(DRAWS)
    for number, term in enumerate(terms):
        weights = _seed_weights(len(term.values), number)
        of_seeds += weights @ term.values
        if term.shifts is not None:
            of_documents += np.einsum("dr,rd->d", weights, term.shifts)
    return of_seeds, of_documents


def _quantile(degrees: float, alpha: float) -> float:
    return -float(special.stdtrit(degrees, alpha / 2))


@dataclass(kw_only=True)
class Difference:
    """One score minus another, with its uncertainty."""

    value: float
    untested: str | None = None
    """Why there is no interval."""
    parts: list[tuple[float, float]] = field(default_factory=list)
    """The variance and the degrees of freedom of each source that has its own margin."""
    variances: dict[str, float] = field(default_factory=dict)
    """By source: `documents`, `seeds` and `pretraining`, of those that were resampled."""

    def margin(self, alpha: float = ALPHA) -> float:
        """Half the width of the interval at a level."""
        if self.untested:
            return math.nan
        return math.sqrt(sum(variance * _quantile(degrees, alpha) ** 2 for variance, degrees in self.parts))

    def bounds(self, alpha: float = ALPHA) -> tuple[float, float]:
        margin = self.margin(alpha)
        return self.value - margin, self.value + margin

    @cached_property
    def p(self) -> float:
        """Two-sided: the level at which the interval just reaches 0."""
        if self.untested or not self.variances:
            return math.nan
        if abs(self.value) < 1e-12:
            return 1.0
        low, high = math.log(LEAST_P), 0.0
        for _ in range(40):
            middle = (low + high) / 2
            if self.margin(math.exp(middle)) > abs(self.value):
                low = middle
            else:
                high = middle
        return math.exp(high)

    @property
    def shares(self) -> dict[str, float]:
        total = sum(self.variances.values())
        return {source: variance / total for source, variance in self.variances.items()} if total else {}


def estimate(value: float, terms: Sequence[Replicates], documents: int | None = None) -> Difference:
    """A difference with its uncertainty. `documents` is the size of the smallest test set, where terms have shifts."""
    difference = Difference(value=value)
    of_seeds = sum(term.variance for term in terms)
    if of_seeds:
        squares = sum(term.variance**2 / (len(term.values) - 1) for term in terms if term.variance)
        degrees = of_seeds**2 / squares  # Welch and Satterthwaite's
        if documents:
            # Those run high where one system's few runs vary far more than the other's, so one side's share counts.
            degrees = max(degrees / 2, min(len(term.values) - 1 for term in terms if term.variance))
        difference.parts.append((of_seeds, degrees))
    of_pretraining = sum(max(0.0, term.variance - term.variance_from_runs) for term in terms if term.pretraining)
    of_runs = of_seeds - of_pretraining
    if documents:
        unbiased = documents / (documents - 1)
        _, of_documents = multi_bootstrap(terms)
        moved = unbiased * float(of_documents.var())
        difference.parts.append((moved, documents - 1))
        alone = sum(term.shifts.mean(axis=0) for term in terms if term.shifts is not None)
        difference.variances["documents"] = min(moved, unbiased * float(np.var(alone)))
        of_runs += moved - difference.variances["documents"]  # each run errs on documents of its own
    if any(len(term.values) > 1 for term in terms):
        difference.variances["seeds"] = max(0.0, of_runs)
    if any(term.pretraining for term in terms):
        difference.variances["pretraining"] = of_pretraining
    return difference
