"""Correlations with permutation p-values, bootstrap intervals and Holm's correction. Every draw is seeded."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import stats

Method = Literal["spearman", "pearson", "kendall"]
EXACT_UP_TO = 50_000
"""Every permutation is tried when there are no more than this: up to n = 8 without groups."""
LEAST_N = 3
INTERVAL_FROM = 10
_LARGE = 200
"""Above this n there are fewer random draws, since each costs more."""
_BATCH_VALUES = 1_000_000
_TESTS = {"spearman": stats.spearmanr, "pearson": stats.pearsonr, "kendall": stats.kendalltau}
Groups = tuple[tuple[int, ...], ...]


@dataclass(kw_only=True)
class Correlation:
    n: int
    coefficient: float = math.nan
    undefined: str | None = None
    """Why there is no coefficient."""
    p: float = math.nan
    """Two-sided: twice the smaller tail. NaN when the groups allow no permutation."""
    p_holm: float = math.nan
    permutations: int = 0
    exact: bool = False
    interval: tuple[float, float] | None = None
    """The middle 95% of the bootstrap's coefficients."""


def is_constant(values: Sequence[float]) -> bool:
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def why_undefined(x: Sequence[float], y: Sequence[float]) -> str | None:
    if len(x) < LEAST_N:
        return f"n = {len(x)} is below {LEAST_N}"
    constant = [name for name, values in (("x", x), ("y", y)) if is_constant(values)]
    if len(constant) == 2:
        return "x and y are constant"
    return f"{constant[0]} is constant" if constant else None


def coefficient(x: Sequence[float], y: Sequence[float], method: Method) -> float:
    return float(_TESTS[method](x, y).statistic)


def _coefficients(x: np.ndarray, y: np.ndarray, method: Method, *, ranked: bool = False) -> np.ndarray:
    """The coefficient of each row of `y` (draws, n) with that row of `x`, or with all of a single `x`."""
    if method == "kendall":
        if x.shape[-1] > _LARGE // 4:
            return np.array([stats.kendalltau(a, b).statistic for a, b in zip(*np.broadcast_arrays(x, y), strict=True)])
        first, second = np.triu_indices(x.shape[-1], 1)
        x, y = np.sign(x[..., first] - x[..., second]), np.sign(y[..., first] - y[..., second])
    else:
        if method == "spearman" and not ranked:
            x, y = stats.rankdata(x, axis=-1), stats.rankdata(y, axis=-1)
        x, y = x - x[..., :1], y - y[..., :1]  # a constant draw becomes exactly zero
        x, y = x - x.mean(-1, keepdims=True), y - y.mean(-1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1))


@lru_cache(maxsize=8)
def _every_permutation(groups: Groups) -> np.ndarray:
    orders = itertools.product(*map(itertools.permutations, groups))
    table = np.array([sum(order, ()) for order in orders])
    return table[:, np.argsort(sum(groups, ()))]


def _draws(groups: Groups, count: int, *, replace: bool) -> Iterator[np.ndarray]:
    """Batches of random rearrangements of the entries, each entry staying in its group."""
    generator, n = np.random.default_rng(0), sum(map(len, groups))
    step = max(1, _BATCH_VALUES // (n * min(n, 25)))
    for start in range(0, count, step):
        batch = np.empty((min(step, count - start), n), dtype=np.intp)
        for group in map(np.array, groups):
            shape = (len(batch), len(group))
            drawn = (
                generator.choice(group, shape) if replace else generator.permuted(np.broadcast_to(group, shape), axis=1)
            )
            batch[:, group] = drawn
        yield batch


@lru_cache(maxsize=4)
def _kept_draws(groups: Groups, count: int, replace: bool) -> list[np.ndarray]:
    return list(_draws(groups, count, replace=replace))


def _random(groups: Groups, few: int, many: int, *, replace: bool) -> Iterator[np.ndarray]:
    small = sum(map(len, groups)) <= _LARGE
    return iter(_kept_draws(groups, many, replace)) if small else _draws(groups, few, replace=replace)


def _permute(found: Correlation, x: np.ndarray, y: np.ndarray, method: Method, groups: Groups) -> None:
    possible = math.prod(math.factorial(min(len(group), 10)) for group in groups)
    if possible == 1:
        return
    if method == "spearman":
        x, y = stats.rankdata(x), stats.rankdata(y)
    found.exact = possible <= EXACT_UP_TO
    batches = [_every_permutation(groups)] if found.exact else _random(groups, 1_999, 19_999, replace=False)
    null = np.concatenate([_coefficients(x, y[batch], method, ranked=True) for batch in batches])
    observed = 0 if found.exact else 1  # random draws may miss the observed order, so it is added
    tail = min(np.sum(null >= found.coefficient - 1e-10), np.sum(null <= found.coefficient + 1e-10))
    found.p, found.permutations = min(1.0, 2 * float(tail + observed) / (len(null) + observed)), len(null)


def correlate(
    x: Sequence[float], y: Sequence[float], method: Method = "spearman", within: Sequence[str] | None = None
) -> Correlation:
    """With `within`, which gives each entry's group, entries are permuted and resampled only inside their group."""
    found = Correlation(n=len(x), undefined=why_undefined(x, y))
    if found.undefined:
        return found
    found.coefficient = coefficient(x, y, method)
    members: dict[str, list[int]] = {}
    for place, name in enumerate(within or [""] * len(x)):
        members.setdefault(name, []).append(place)
    groups = tuple(map(tuple, members.values()))
    xs, ys = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    _permute(found, xs, ys, method, groups)
    if found.n >= INTERVAL_FROM and found.permutations:
        batches = _random(groups, 1_000, 4_000, replace=True)
        drawn = np.concatenate([_coefficients(xs[batch], ys[batch], method) for batch in batches])
        low, high = np.nanpercentile(drawn, [2.5, 97.5]).clip(-1, 1)
        found.interval = (float(low), float(high))
    return found


def holm(family: Sequence[Correlation]) -> int:
    """Set `p_holm` of each correlation that has a p-value, and say how many those are."""
    tested = sorted((each for each in family if not math.isnan(each.p)), key=lambda each: each.p)
    highest = 0.0
    for rank, each in enumerate(tested):
        each.p_holm = highest = max(highest, min(1.0, (len(tested) - rank) * each.p))
    return len(tested)
