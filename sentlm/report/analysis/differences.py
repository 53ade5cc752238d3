"""A difference between systems with its interval, from the variance that test documents, seeds and tuning give it.

Runs by test documents are a two-way table. Each run errs on documents of its own, and that variance, R, is part both of
the documents' variance, D, and of the spread between runs, S. It is counted once: V = D + max(0, S - R), summed over
the independent terms of the difference. Without documents this is Welch's t-test. docs/statistics.md has the formulas.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from scipy import special

ALPHA = 0.05
LEAST_P = 1e-12
_TUNING_DEGREES = 3
"""The variance from tuning is known about as well as that of four seeds."""
Part = tuple[float, float]
"""A variance and its degrees of freedom."""


@dataclass(frozen=True, kw_only=True)
class Term:
    """The mean of some exchangeable repeats, such as an entry's seeds, whose luck no other term shares."""

    repeats: int
    spread: float = 0.0
    """S: the variance of the mean, as far as the repeats show it."""
    own_errors: float = 0.0
    """R: how much of that comes from each repeat's own errors on single documents."""
    pretraining: bool = False
    spread_from_runs: float = 0.0
    """For pretraining seeds: how much of the spread the runs under each one explain."""

    @property
    def excess(self) -> float:
        """G: the spread that the documents' variance does not hold already."""
        return max(0.0, self.spread - self.own_errors)


@dataclass(frozen=True, kw_only=True)
class Documents:
    """What the luck of the test set adds to a difference."""

    variance: float
    """D: that of the difference between the means over runs."""
    count: int
    """The number of independent documents in the smallest test set."""
    degrees: float


@dataclass(frozen=True)
class TuningLuck:
    """What the choice of settings adds to a difference."""

    bias: float = 0.0
    """From reporting the same runs on which the settings were chosen."""
    variance: float = 0.0
    """From the chance that other seeds would have chosen other settings."""
    lasting: float = 0.0
    """The part of that variance that more repeats leave, since they have no say in the choice."""


def quantile(degrees: float, alpha: float = ALPHA) -> float:
    """Student's t for a two-sided level."""
    return -float(special.stdtrit(degrees, alpha / 2))


def _allowing_for(bias: float, margin: float, alpha: float) -> float:
    """The margin that keeps its level though the estimate is off by `bias` (Armstrong and Kolesár, 2018)."""
    deviation = margin / -float(special.ndtri(alpha / 2)) if margin else 0.0
    if abs(bias) >= 3 * deviation:  # only one tail is left
        return abs(bias) + max(0.0, deviation * -float(special.ndtri(alpha)))
    return deviation * math.sqrt(special.chndtrix(1 - alpha, 1, (bias / deviation) ** 2))


@dataclass(kw_only=True)
class Difference:
    """One score minus another, with its uncertainty."""

    value: float
    untested: str | None = None
    """Why there is no interval."""
    parts: list[Part] = field(default_factory=list)
    """The sources that each have a margin of their own. Those are added in quadrature."""
    variances: dict[str, float] = field(default_factory=dict)
    """By source: `documents`, `seeds`, `pretraining` and `tuning`, of those that the interval allows for."""
    terms: Sequence[Term] = ()
    documents: Documents | None = None
    tuning: TuningLuck = field(default_factory=TuningLuck)

    def margin(self, alpha: float = ALPHA) -> float:
        """Half the width of the interval at a level."""
        if self.untested:
            return math.nan
        margin = math.sqrt(sum(variance * quantile(degrees, alpha) ** 2 for variance, degrees in self.parts))
        return _allowing_for(self.tuning.bias, margin, alpha) if self.tuning.bias else margin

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
        for _ in range(32):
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


def pooled(parts: Sequence[Part]) -> Part:
    """The sum of some variances, with Welch and Satterthwaite's degrees of freedom."""
    total = sum(variance for variance, _ in parts)
    if not total:
        return 0.0, math.inf
    return total, 1 / sum((variance / total) ** 2 / degrees for variance, degrees in parts)


def _doubt_between(terms: Sequence[Term], total: float) -> float:
    """What is added to 1 / degrees where the seeds of several terms make most of the variance.

    There Satterthwaite's degrees run high just when the noisier term's few runs happen to agree.
    """
    shares = [term.excess / total / math.sqrt(term.repeats - 1) for term in terms]
    of_pairs = (sum(shares) ** 2 - sum(share**2 for share in shares)) / 2
    return of_pairs * sum(term.excess for term in terms) / total


def _with_documents(terms: Sequence[Term], documents: Documents, of_tuning: Part) -> list[Part]:
    """The fewer the runs, the less their spread is trusted: the last two forms are wider than the first."""
    repeated = [term for term in terms if term.repeats > 1]
    fewest = min((term.repeats for term in terms), default=1)
    beyond = [term for term in repeated if term.excess]
    if fewest >= 4:
        total = documents.variance + sum(term.excess for term in beyond) + of_tuning[0]
        known_from = [(documents.variance, documents.degrees), of_tuning]
        known_from += [(term.spread, term.repeats - 1) for term in beyond]
        if not total:
            return []
        doubt = sum((variance / total) ** 2 / degrees for variance, degrees in known_from)
        degrees = 1 / (doubt + _doubt_between(beyond, total))
        return [(total, max(degrees, min(fewest - 1, documents.degrees)))]
    if fewest == 3:
        of_seeds = [(term.excess, float(term.repeats - 1)) for term in beyond]
        return [(documents.variance, documents.degrees), *of_seeds, of_tuning]
    spreads = [(term.spread, term.repeats - 1.0) for term in repeated if term.spread]
    spread, degrees = pooled(spreads)
    # Those degrees run high where one system's few runs vary far more than the other's, so one side's share counts.
    degrees = max(degrees / 2, min((own for _, own in spreads), default=1))
    again = sum(term.own_errors * (term.repeats - 1) / term.repeats for term in repeated)
    return [(documents.variance + again, documents.degrees), (spread, degrees), of_tuning]


def _variances(terms: Sequence[Term], documents: Documents | None, tuning: TuningLuck) -> dict[str, float]:
    """The variance by source. The documents' own is what no number of seeds removes."""
    variances = {}
    of_repeats = sum(term.excess for term in terms)
    if documents:
        variances["documents"] = max(0.0, documents.variance - sum(term.own_errors for term in terms))
        of_repeats += documents.variance - variances["documents"]
    of_pretraining = sum(max(0.0, term.spread - term.spread_from_runs) for term in terms if term.pretraining)
    if any(term.repeats > 1 for term in terms):
        variances["seeds"] = max(0.0, of_repeats - of_pretraining)
    if any(term.pretraining for term in terms):
        variances["pretraining"] = min(of_pretraining, of_repeats)
    if tuning.bias or tuning.variance:
        variances["tuning"] = tuning.bias**2 + tuning.variance
    return variances


def estimate(value: float, terms: Sequence[Term], documents: Documents | None, tuning: TuningLuck) -> Difference:
    """A difference with its uncertainty. `documents` is None where the runs kept no predictions."""
    of_tuning = (tuning.variance, _TUNING_DEGREES)
    if documents:
        parts = _with_documents(terms, documents, of_tuning)
    else:
        parts = [pooled([*((term.spread, term.repeats - 1) for term in terms if term.spread), of_tuning])]
    return Difference(
        value=value,
        parts=[part for part in parts if part[0]],
        variances=_variances(terms, documents, tuning),
        terms=terms,
        documents=documents,
        tuning=tuning,
    )
