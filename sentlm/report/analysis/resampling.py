"""The jackknife over test documents: how far each run's score moves as documents are left out.

What is left out at once is a *unit*: the documents that share an id or a group, in whichever test set. A run's *shifts*
are scaled so that their squares add up to the variance of its score. The shifts of several runs can then be weighted
and added unit by unit, which pairs the runs, and the squares of that sum give the variance of any difference or mean.

To take two independent documents for one unit costs a little precision and no validity. So predictions without ids are
paired by position wherever their documents have the same lengths.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sentlm.predictions import Predictions
from sentlm.report.analysis.differences import Documents

BLOCKS, ROUNDS = 10, 20
"""A metric that is no function of sums is scored without each of so many random blocks, in so many rounds."""
_BATCH_CELLS = 200_000
"""So few that a batch stays in the processor's cache."""
_FEW_UNITS = 10


def _digest(*arrays: np.ndarray | None) -> bytes:
    return hashlib.sha256(b"|".join(b"" if array is None else array.tobytes() for array in arrays)).digest()


def _components(ids: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A number for each document, from 0. It is the same for those that a chain of shared ids and groups links."""
    names, numbers = np.unique(np.concatenate([ids, groups]), return_inverse=True)
    of_ids, of_groups = np.split(numbers, 2)
    if np.array_equal(of_ids, of_groups):
        return of_ids
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(ids)), (of_ids, of_groups)), shape=(len(names), len(names)))
    return csgraph.connected_components(links, directed=False)[1][of_ids]


@dataclass(frozen=True, eq=False)
class TestSet:
    """The documents that some runs were scored on."""

    shape: bytes
    """A digest of their lengths."""
    ids: np.ndarray
    groups: np.ndarray
    has_ids: bool
    """If not, `ids` stand for positions in a test set of this shape."""
    contents: np.ndarray | None
    """Where documents have several labels, a number for each one's sequence of them."""

    def place_in(self, whole: "TestSet") -> list[int] | None:
        """The index of each of its documents in a larger test set, if it is that one with some left out."""
        if self.contents is None or whole.contents is None or not len(self.ids) < len(whole.ids) < 4 * len(self.ids):
            return None
        remaining = enumerate(whole.contents.tolist())
        places = [next((at for at, theirs in remaining if theirs == own), -1) for own in self.contents.tolist()]
        return None if places[-1] < 0 else places

    @cached_property
    def units(self) -> np.ndarray:
        """The number of each document's unit, within this test set."""
        return _components(self.ids, self.groups)

    @cached_property
    def count(self) -> int:
        return int(self.units.max()) + 1


def _ids_by_shape(test_sets: Sequence[TestSet]) -> dict[bytes, np.ndarray]:
    """The ids for a test set that has none: those of one of its shape, or of one that it is a part of, or its own."""
    ids = {own.shape: own.ids for own in test_sets if own.has_ids}
    largest_first = sorted(test_sets, key=lambda own: -len(own.ids))
    for own in largest_first:
        if own.shape not in ids:
            parts = (ids[whole.shape][places] for whole in largest_first if (places := own.place_in(whole)))
            ids[own.shape] = next(parts, own.ids)
    return ids


def _contents(run: Predictions) -> np.ndarray | None:
    if run.kind != "classes" or run.lengths.mean() < 2:
        return None
    by_place = np.random.default_rng(0).integers(1, 2**31, run.lengths.max())
    return np.add.reduceat((run.labels + 1) * by_place[run.places], run.lengths.cumsum() - run.lengths)


class Units:
    """The units of the test sets behind one difference, numbered together."""

    def __init__(self, test_sets: Iterable[TestSet]) -> None:
        ordered = sorted(test_sets, key=lambda own: (own.shape, _digest(own.ids, own.groups, own.contents)))
        by_shape = _ids_by_shape(ordered)
        ids = [own.ids if own.has_ids else by_shape[own.shape] for own in ordered]
        groups = [np.where(own.groups == own.ids, names, own.groups) for own, names in zip(ordered, ids, strict=True)]
        numbers = _components(np.concatenate(ids), np.concatenate(groups))
        parts = np.split(numbers, np.cumsum([len(own.ids) for own in ordered])[:-1])
        self.count = int(numbers.max()) + 1
        self.fewest = min(len(np.unique(part)) for part in parts)
        """How many the smallest test set has."""
        self._of_documents = dict(zip(ordered, parts, strict=True))
        self._of_own_units = {}
        for own, part in self._of_documents.items():
            self._of_own_units[own] = np.empty(own.count, dtype=np.intp)
            self._of_own_units[own][own.units] = part

    def placed(self, test_set: TestSet, shifts: np.ndarray) -> np.ndarray:
        """Rows of shifts over a test set's own units, as rows over all these."""
        if len(self._of_documents) == 1:
            return shifts
        return np.array([np.bincount(self._of_own_units[test_set], row, self.count) for row in shifts])

    @cached_property
    def _blocks(self) -> np.ndarray:
        """The block of each unit in each round."""
        generator = np.random.default_rng(0)
        return np.array([generator.permutation(self.count) for _ in range(ROUNDS)]) % self._blocks_a_round

    @property
    def _blocks_a_round(self) -> int:
        return min(BLOCKS, self.count)

    def in_blocks(self, shifts: np.ndarray) -> np.ndarray:
        """Rows of shifts over these units, as rows over the blocks of all rounds."""
        blocks = self._blocks_a_round
        summed = np.array([np.concatenate([np.bincount(own, row, blocks) for own in self._blocks]) for row in shifts])
        return summed * math.sqrt(blocks / (blocks - 1) * (self.count - 1) / self.count / ROUNDS)

    def block_shifts(self, test_set: TestSet, run: Predictions, score: Callable[[Predictions], float]) -> np.ndarray:
        """A run's shifts over the blocks of all rounds, for any metric.

        Unlike single units, blocks also suit a metric that moves in steps, such as a median.
        """
        blocks = self._blocks_a_round
        scores = np.empty((ROUNDS, blocks))
        for own, of_documents in zip(scores, self._blocks[:, self._of_documents[test_set]], strict=True):
            for block in range(blocks):
                kept = np.flatnonzero(of_documents != block)
                own[block] = score(run.take(kept)) if len(kept) else math.nan
        return (scores.mean(axis=1, keepdims=True) - scores).ravel() * math.sqrt((blocks - 1) / blocks / ROUNDS)

    def documents(self, shifts: np.ndarray, *, in_blocks: bool) -> Documents:
        """What the test sets add to a difference that has these shifts."""
        variance, degrees = float(shifts @ shifts), self.fewest - 1.0
        if in_blocks:
            degrees = 1 / (1 / degrees + 1 / (ROUNDS * (self._blocks_a_round - 1)))
        elif variance:
            # Where a handful of many units carry all the variance, it is known only as well as from that handful.
            carrying = 1 / float(np.sum((shifts**2 / variance) ** 2))
            if carrying < min(_FEW_UNITS, self.fewest / _FEW_UNITS):
                degrees = max(carrying - 1, 3.0)
        return Documents(variance=variance, count=self.fewest, degrees=degrees)


class TestSets:
    """Gives runs on the same documents one `TestSet`, and each choice of test sets one `Units`."""

    def __init__(self) -> None:
        self._test_sets: dict[bytes, TestSet] = {}
        self._units: dict[frozenset[TestSet], Units] = {}

    def of(self, run: Predictions) -> TestSet:
        contents = _contents(run)
        key = _digest(run.lengths, run.ids, run.groups, contents)
        if key not in self._test_sets:
            shape = _digest(run.lengths)
            above_all_ids = (1 + int.from_bytes(shape[:3])) << 32
            ids = above_all_ids + np.arange(len(run.lengths)) if run.ids is None else run.ids.astype(np.int64)
            groups = ids if run.groups is None else run.groups.astype(np.int64)
            self._test_sets[key] = TestSet(shape, ids, groups, has_ids=run.ids is not None, contents=contents)
        return self._test_sets[key]

    def units(self, test_sets: Iterable[TestSet]) -> Units:
        key = frozenset(test_sets)
        if key not in self._units:
            self._units[key] = Units(key)
        return self._units[key]


def unit_shifts(test_set: TestSet, run: Predictions, metric: str) -> np.ndarray:
    """A run's shifts over its test set's own units, for a metric that is a function of sums."""
    tallies, count = run.tallies(metric), test_set.count
    if isinstance(tallies, np.ndarray) and count == len(test_set.units):
        by_unit = np.empty(tallies.shape)
        by_unit[test_set.units] = tallies
    else:
        from scipy import sparse

        documents = np.arange(len(test_set.units))
        by_unit = sparse.csr_array((np.ones(len(documents)), (test_set.units, documents))) @ tallies
    total, step = np.asarray(by_unit.sum(axis=0)).ravel(), max(1, _BATCH_CELLS // tallies.shape[-1])
    scores = np.concatenate(
        [run.from_totals(metric, total - by_unit[start : start + step]) for start in range(0, count, step)]
    )
    if np.ptp(scores) <= 1e-12 * np.abs(scores).max():  # rounding is no shift
        return np.zeros(count)
    return (scores.mean() - scores) * math.sqrt((count - 1) / count)


def label_pattern(run: Predictions) -> bytes:
    """A digest of the true classes in their order, whatever their numbers. Empty where ids show the order."""
    if run.kind != "classes" or run.ids is not None:
        return b""
    _, first, numbers = np.unique(run.labels, return_index=True, return_inverse=True)
    return _digest(first[numbers])
