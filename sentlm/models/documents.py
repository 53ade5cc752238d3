"""A split of a downstream task as flat arrays, and how predictions for it are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from sentlm.data.records import Example
from sentlm.data.task_types import TASK_TYPES, TaskType

Averaging = Literal["sentences", "documents"]


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each sentence's position in its document: 0, 1, 2, 0, 1 for lengths 3 and 2."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


@dataclass(frozen=True, eq=False)
class Documents:
    """Documents laid end to end."""

    task: str
    """A name in `TASK_TYPES`."""
    lengths: np.ndarray
    """The number of sentences in each document."""
    sentences: np.ndarray
    """A number for each sentence, by which a model finds its vector or its tokens."""
    labels: np.ndarray
    """By the task's target: each sentence's true position from 0, each sentence's class, or each document's class."""

    @classmethod
    def of(cls, task: str, examples: Sequence[Example], sentences: np.ndarray) -> Self:
        """The documents of these examples, given a number for each of their sentences."""
        lengths = np.array([len(example.sentences) for example in examples], dtype=np.int64)
        if TASK_TYPES[task].target == "order":
            labels = positions(lengths)
        else:
            labels = np.array([label for example in examples for label in example.labels], dtype=np.int64)
        return cls(task, lengths, sentences, labels)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def task_type(self) -> TaskType:
        return TASK_TYPES[self.task]

    @property
    def to_order(self) -> bool:
        """Whether the task is to put each document's sentences in order. Otherwise it has classes."""
        return self.task_type.target == "order"

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, indices: np.ndarray) -> "Documents":
        """The documents with these indices, in that order."""
        lengths = self.lengths[indices]
        rows = np.repeat(self._starts[indices], lengths) + positions(lengths)
        labelled = indices if self.task_type.target == "document" else rows
        return Documents(self.task, lengths, self.sentences[rows], self.labels[labelled])

    def shuffled(self, seed: Sequence[int], copies: int = 1) -> "Documents":
        """For ordering, `copies` shuffles of each document. The other tasks keep their order, and one copy."""
        if not self.to_order:
            return self
        whole = self.take(np.tile(np.arange(len(self)), copies))
        rows = whole._sorted_by(np.random.default_rng(seed).random(len(whole.sentences)))
        return Documents(self.task, whole.lengths, whole.sentences[rows], whole.labels[rows])

    def targets(self) -> np.ndarray:
        """What a model learns to give: classes or, for ordering, true position / n, from 1/n to 1."""
        if not self.to_order:
            return self.labels
        return ((self.labels + 1) / np.repeat(self.lengths, self.lengths)).astype(np.float32)

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        """A model's outputs as labels: the highest class or, for ordering, each sentence's rank in its document.

        Ties keep the order of the input, which is shuffled, so they tell nothing of the true one.
        """
        if not self.to_order:
            return outputs.argmax(axis=1)
        ranks = np.empty_like(self.labels)
        ranks[self._sorted_by(outputs[:, 0])] = positions(self.lengths)
        return ranks

    def accuracy(self, predicted: np.ndarray, averaging: Averaging = "sentences") -> float:
        """In percent. Only ordering can be averaged over documents."""
        right = predicted == self.labels
        if self.to_order and averaging == "documents":
            return 100 * float((np.add.reduceat(right, self._starts, dtype=np.int64) / self.lengths).mean())
        return 100 * float(right.mean())

    def chance(self, classes: int, averaging: Averaging = "sentences") -> float:
        """The expected accuracy of a uniformly random guess. A random order puts one sentence a document in place."""
        if not self.to_order:
            return 100 / classes
        if averaging == "documents":
            return 100 * float((1 / self.lengths).mean())
        return 100 * float(1 / self.lengths.mean())

    def perfect_match(self, predicted: np.ndarray) -> float:
        """The percentage of documents with every sentence in its place."""
        return 100 * float(np.logical_and.reduceat(predicted == self.labels, self._starts).mean())

    def tau(self, predicted: np.ndarray) -> float:
        """Kendall's tau between the predicted and the true order, averaged over documents, times 100."""
        agreement = np.zeros(len(self))
        for gap in range(1, self.lengths.max()):  # every pair of sentences that lie `gap` apart in the input
            signs = np.sign((predicted[gap:] - predicted[:-gap]) * (self.labels[gap:] - self.labels[:-gap]))
            together = self._owners[gap:] == self._owners[:-gap]
            agreement += np.bincount(self._owners[gap:], signs * together, len(self))
        pairs = self.lengths * (self.lengths - 1) / 2
        return 100 * float(np.divide(agreement, pairs, out=np.ones(len(self)), where=pairs > 0).mean())

    def _sorted_by(self, keys: np.ndarray) -> np.ndarray:
        """The rows in order of their keys, within each document."""
        return np.lexsort((keys, self._owners))
