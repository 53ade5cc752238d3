"""A split of a downstream task as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sentlm.data.records import Example, Label
from sentlm.data.task_types import TASK_TYPES, TaskType
from sentlm.predictions import positions


def label_array(task: str, labels: Sequence[Label], classes: int) -> np.ndarray:
    """Items' labels as `Documents.labels` holds them."""
    if TASK_TYPES[task].target.cell != "set":
        return np.array(labels)
    flags = np.zeros((len(labels), classes), dtype=bool)
    for row, class_ids in zip(flags, labels, strict=True):
        row[class_ids] = True
    return flags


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
    """One for each item, which is a sentence or a document. For ordering, the sentence's true position from 0.
    A set of labels is a row with a flag for each class."""

    @classmethod
    def of(cls, task: str, examples: Sequence[Example], sentences: np.ndarray, classes: int = 0) -> Self:
        """The documents of these examples, given a number for each of their sentences, and the number of classes."""
        lengths = np.array([len(example.sentences) for example in examples], dtype=np.int64)
        if TASK_TYPES[task].labelled:
            labels = label_array(task, [label for example in examples for label in example.labels], classes)
        else:
            labels = positions(lengths)
        return cls(task, lengths, sentences, labels)

    @classmethod
    def unlabelled(cls, task: str, examples: Sequence[Example]) -> Self:
        """New documents, whose sentences are numbered in order. In place of labels, so are their items."""
        lengths = np.array([len(example.sentences) for example in examples], dtype=np.int64)
        items = lengths.sum() if TASK_TYPES[task].per_sentence else len(lengths)
        return cls(task, lengths, np.arange(lengths.sum()), np.arange(items))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def task_type(self) -> TaskType:
        return TASK_TYPES[self.task]

    @property
    def item_counts(self) -> np.ndarray:
        """The number of predictions for each document."""
        return self.lengths if self.task_type.per_sentence else np.ones_like(self.lengths)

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
        labelled = rows if self.task_type.per_sentence else indices
        return Documents(self.task, lengths, self.sentences[rows], self.labels[labelled])

    def shuffled(self, seed: Sequence[int], copies: int = 1) -> "Documents":
        """For ordering, `copies` shuffles of each document. The other tasks keep their order, and one copy."""
        if not self.task_type.shuffled:
            return self
        whole = self.take(np.tile(np.arange(len(self)), copies))
        rows = whole.sorted_rows(np.random.default_rng(seed).random(len(whole.sentences)))
        return Documents(self.task, whole.lengths, whole.sentences[rows], whole.labels[rows])

    def sorted_rows(self, keys: np.ndarray) -> np.ndarray:
        """The rows in order of their keys, within each document."""
        return np.lexsort((keys, self._owners))
