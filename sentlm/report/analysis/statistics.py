"""Correlations with permutation p-values and intervals. Every draw is seeded."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import special

from sentlm.report.analysis.differences import ALPHA

Method = Literal["spearman", "pearson", "kendall"]
SYMBOLS = {"spearman": "\N{GREEK SMALL LETTER RHO}", "pearson": "r", "kendall": "\N{GREEK SMALL LETTER TAU}"}
EXACT_UP_TO = 50_000
"""Every permutation is tried when there are no more than this: up to n = 8 without groups."""
LEAST_N = 3
INTERVAL_FROM = 5
_LARGE = 200
"""Above this n there are fewer random draws, since each costs more."""
_MOST_FOR_ALL_PAIRS = 50
"""Above this n, Kendall's coefficient is left to scipy, which needs no array of all pairs."""
_BATCH_VALUES = 1_000_000
Blocks = tuple[tuple[int, ...], ...]
"""Numbers that a permutation exchanges only with others of their block."""


def name_of(method: Method) -> str:
    return f"{method.capitalize()}'s {SYMBOLS[method]}"


@dataclass(kw_only=True, eq=False)
class Correlation:
    """A coefficient over n entries, with its permutation test."""

    n: int
    method: Method = "spearman"
    coefficient: float = math.nan
    """With groups, the mean of each group's own."""
    undefined: str | None = None
    """Why there is no coefficient."""
    groups: int = 1
    pooled: float = math.nan
    """With groups, the coefficient over all entries at once. It mixes in the differences between groups."""
    p: float = math.nan
    """Two-sided: twice the smaller tail."""
    least_p: float = math.nan
    """What the most extreme order of these values would give."""
    permutations: int = 0
    exact: bool = False
    effective_n: float = 0.0
    """How many independent entries would pin a coefficient down as well."""
    scores: Mapping[Hashable, tuple[float, float]] = field(default_factory=dict)
    """x and y by entry, from which two correlations show how they depend on each other."""

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.bounds() if self.effective_n >= INTERVAL_FROM else None

    def bounds(self, alpha: float = ALPHA) -> tuple[float, float]:
        """By Fisher's z, with the variances of Bonett and Wright (2000) for ranks.

        Ranks move in steps, so each bound starts half a step out. Otherwise tau's would cover too little at n = 7.
        Whether 0 is inside is for the permutation test to say. Where Fisher's z says otherwise, the bound on that
        side is the one that the p-value implies (Altman and Bland, 2011).
        """
        n, r = self.effective_n, self.coefficient
        if self.method == "spearman":
            variance, half_step = (1 + r**2 / 2) / (n - 3), 6 / (n**3 - n)
        elif self.method == "kendall":
            variance, half_step = 0.437 / (n - 4), 2 / (n**2 - n)
        else:
            variance, half_step = 1 / (n - 3), 1e-12
        margin = -float(special.ndtri(alpha / 2)) * math.sqrt(variance)
        low = math.tanh(math.atanh(r - half_step) - margin) if r - half_step > -1 else -1.0
        high = math.tanh(math.atanh(r + half_step) + margin) if r + half_step < 1 else 1.0
        if math.isnan(self.p) or (self.p < alpha) == (low > 0 or high < 0):
            return low, high
        share = float(special.ndtri(alpha / 2) / special.ndtri(min(self.p, 0.999) / 2))
        implied = math.tanh(math.atanh(r * (1 - half_step)) * (1 - share))
        return (implied, high) if r > 0 else (low, implied)


def is_constant(values: Sequence[float]) -> bool:
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def why_undefined(x: Sequence[float], y: Sequence[float]) -> str | None:
    """Why these values have no correlation, or None if they have one."""
    if len(x) < LEAST_N:
        return f"n = {len(x)} is below {LEAST_N}"
    constant = [name for name, values in (("x", x), ("y", y)) if is_constant(values)]
    if len(constant) == 2:
        return "x and y are constant"
    return f"{constant[0]} is constant" if constant else None


def _prepared(values: Sequence[float], method: Method) -> np.ndarray:
    """For Spearman's coefficient the ranks, with ties sharing their mean."""
    array = np.asarray(values, dtype=float)
    if method != "spearman":
        return array
    ordered = np.sort(array)
    return (np.searchsorted(ordered, array, "left") + np.searchsorted(ordered, array, "right")) / 2


def _coefficients(x: np.ndarray, ys: np.ndarray, method: Method) -> np.ndarray:
    """The coefficient of `x` with each row of `ys`, which are all orders of the same prepared values."""
    if method != "kendall":
        x, ys = x - x.mean(), ys - ys[0].mean()
    elif len(x) > _MOST_FOR_ALL_PAIRS:
        from scipy import stats  # it takes half a second to load

        return np.array([stats.kendalltau(x, y).statistic for y in ys])
    else:
        first, second = np.triu_indices(len(x), 1)
        x, ys = np.sign(x[first] - x[second]), np.sign(ys[:, first] - ys[:, second])
    return np.clip(ys @ x / math.sqrt((x @ x) * (ys[0] @ ys[0])), -1, 1)


def coefficient(x: Sequence[float], y: Sequence[float], method: Method) -> float:
    """The coefficient alone, with no test."""
    return float(_coefficients(_prepared(x, method), _prepared(y, method)[None], method)[0])


@lru_cache(maxsize=8)
def _every_order(blocks: Blocks) -> np.ndarray:
    orders = itertools.product(*map(itertools.permutations, blocks))
    table = np.array([sum(order, ()) for order in orders])
    return table[:, np.argsort(sum(blocks, ()))]


def _random_orders(blocks: Blocks, count: int) -> Iterator[np.ndarray]:
    generator, n = np.random.default_rng(0), sum(map(len, blocks))
    step = max(1, _BATCH_VALUES // (n * min(n, 25)))
    for start in range(0, count, step):
        batch = np.empty((min(step, count - start), n), dtype=np.intp)
        for block in map(np.array, blocks):
            batch[:, block] = generator.permuted(np.broadcast_to(block, (len(batch), len(block))), axis=1)
        yield batch


@lru_cache(maxsize=4)
def _kept_orders(blocks: Blocks) -> list[np.ndarray]:
    return list(_random_orders(blocks, 19_999))


@dataclass
class _Group:
    x: np.ndarray
    y: np.ndarray
    views: list[int]
    """The number of each entry's view. Entries of other groups may have the same."""


def _null(groups: Sequence[_Group], method: Method) -> tuple[np.ndarray, bool]:
    """Each group's coefficient under each order of the views, (groups, orders), and whether those are all orders.

    One order serves all groups, and a view changes places only with those that the same groups have.
    """
    holders: dict[int, list[int]] = {}
    for number, group in enumerate(groups):
        for view in group.views:
            holders.setdefault(view, []).append(number)
    alike: dict[tuple[int, ...], list[int]] = {}
    for view, numbers in holders.items():
        alike.setdefault(tuple(numbers), []).append(view)
    blocks = tuple(map(tuple, alike.values()))
    exact = math.prod(math.factorial(min(len(block), 10)) for block in blocks) <= EXACT_UP_TO
    if exact:
        batches = iter([_every_order(blocks)])
    else:
        batches = iter(_kept_orders(blocks)) if len(holders) <= _LARGE else _random_orders(blocks, 1_999)
    by_view = np.zeros((len(groups), len(holders)))
    for row, group in zip(by_view, groups, strict=True):
        row[group.views] = group.y
    null = [
        [_coefficients(group.x, y[batch[:, group.views]], method) for group, y in zip(groups, by_view, strict=True)]
        for batch in batches
    ]
    return np.hstack(null), exact


def _test(correlation: Correlation, groups: Sequence[_Group]) -> None:
    by_group, correlation.exact = _null(groups, correlation.method)
    null = by_group.mean(axis=0)
    observed = 0 if correlation.exact else 1  # random orders may miss the observed one, so it is added

    def p_of(value: float) -> float:
        tail = min(np.sum(null >= value - 1e-10), np.sum(null <= value + 1e-10))
        return min(1.0, 2 * float(tail + observed) / (len(null) + observed))

    correlation.p, correlation.permutations = p_of(correlation.coefficient), len(null)
    correlation.least_p = min(p_of(null.min()), p_of(null.max())) if correlation.exact else 2 / (len(null) + 1)
    # Groups that rise and fall alike over their views repeat each other, so their mean varies as much as one does.
    independent_groups = len(groups)
    if null.var() > 0:
        independent_groups = min(len(groups), by_group.var(axis=1).mean() / null.var())
    correlation.effective_n = round(1 + (correlation.n / len(groups) - 1) * independent_groups, 6)


def correlate(
    x: Sequence[float],
    y: Sequence[float],
    method: Method = "spearman",
    within: Sequence[str] | None = None,
    views: Sequence[Hashable] | None = None,
) -> Correlation:
    """The correlation of x with y, and its permutation test.

    `within` gives each entry's group, and `views` what sets it apart there, such as its layer and pooling.
    A group whose own coefficient is undefined is left out.
    """
    correlation = Correlation(n=len(x), method=method, undefined=why_undefined(x, y))
    if correlation.undefined:
        return correlation
    members: dict[str, list[int]] = {}
    for index, name in enumerate(within or [""] * len(x)):
        members.setdefault(name, []).append(index)
    numbers: dict[Hashable, int] = {}
    groups = []
    for indexes in members.values():
        xs, ys = [x[index] for index in indexes], [y[index] for index in indexes]
        if why_undefined(xs, ys):
            continue
        own, seen = [], Counter[Hashable]()
        for index in indexes:
            view = views[index] if views else index
            seen[view] += 1
            own.append(numbers.setdefault((view, seen[view]), len(numbers)))
        groups.append(_Group(_prepared(xs, method), _prepared(ys, method), own))
    if within:
        correlation.pooled = coefficient(x, y, method)
    if not groups:
        correlation.undefined = f"no group has {LEAST_N} entries that vary"
        return correlation
    correlation.n, correlation.groups = sum(len(group.views) for group in groups), len(groups)
    correlation.coefficient = float(np.mean([_coefficients(group.x, group.y[None], method)[0] for group in groups]))
    _test(correlation, groups)
    return correlation


def _dependence(one: Correlation, other: Correlation) -> float:
    """The correlation between two coefficients of the same entries (Pearson and Filon), if it is below 0.

    Above 0 it would narrow the interval of their difference, and a few entries estimate it too poorly for that.
    """
    if not one.scores or one.scores.keys() != other.scores.keys():
        return 0.0
    columns = zip(*((*one.scores[entry], *other.scores[entry]) for entry in one.scores), strict=True)
    r = np.corrcoef([_prepared(column, "pearson" if one.method == "pearson" else "spearman") for column in columns])
    # a and b are the x and y of one coefficient, and c and d those of the other.
    ab, ac, ad = r[0, 1], r[0, 2], r[0, 3]
    bc, bd, cd = r[1, 2], r[1, 3], r[2, 3]
    covariance = ab * cd * (ac**2 + ad**2 + bc**2 + bd**2) / 2 + ac * bd + ad * bc
    covariance -= ab * ac * ad + ab * bc * bd + ac * bc * cd + ad * bd * cd
    return float(np.clip(covariance / max((1 - ab**2) * (1 - cd**2), 1e-9), -1, 0))


@dataclass
class CorrelationGap:
    """One correlation minus another, or minus nothing."""

    left: Correlation
    right: Correlation | None = None

    @property
    def value(self) -> float:
        return self.left.coefficient - (self.right.coefficient if self.right else 0.0)

    @property
    def untested(self) -> str | None:
        if all(side.interval for side in (self.left, self.right) if side):
            return None
        return f"a correlation needs {INTERVAL_FROM} entries for an interval"

    def bounds(self, alpha: float = ALPHA) -> tuple[float, float]:
        """From the two intervals, by Zou's (2007) method."""
        if self.untested:
            return math.nan, math.nan
        if self.right is None:
            return self.left.bounds(alpha)
        dependence = _dependence(self.left, self.right)
        margins = []
        for ours, theirs in zip(self.left.bounds(alpha), reversed(self.right.bounds(alpha)), strict=True):
            first, second = abs(ours - self.left.coefficient), abs(theirs - self.right.coefficient)
            margins.append(math.sqrt(first**2 + second**2 - 2 * dependence * first * second))
        return self.value - margins[0], self.value + margins[1]
