"""What a probing task is: its rows, and the features and classifier that its protocol prescribes."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")

Features = Literal["side_by_side", "first_minus_each", "ordered_pair", "relation", "symmetric"]
Evaluation = Literal["split", "folds", "nested_folds", "cosine", "relatedness", "objective"]


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings:
    """How a classifier is trained. The defaults are SentEval's."""

    hidden: int = 0
    """Sigmoid units between two linear layers. 0 is one linear layer."""
    dropout: float = 0.0
    strengths: tuple[float, ...] = (1e-5, 1e-4, 1e-3, 1e-2)
    """The L2 strengths to choose from on validation, smallest first."""
    batch_size: int = 64
    epoch_size: int = 4
    """Passes over the training rows in a round. Each round ends with a validation."""
    tenacity: int = 5
    """Rounds without a gain, in a row or not, that are put up with. One more ends training."""
    max_epoch: int = 200
    """No round starts after more than this many passes."""


@dataclass(frozen=True, kw_only=True)
class ProbeKind:
    """A probing protocol, which tasks that differ only in their text have in common."""

    suite: str
    group: str
    evaluation: Evaluation = "split"
    """A classifier on given splits; one that is cross-validated on `train`, or on `test`, which is then all there is;
    for SentEval's scored pairs, the cosine or a trained regressor; or the objective of `task_type`."""
    features: Features = "side_by_side"
    order: Literal["as_read", "by_length", "shuffled_pairs"] = "as_read"
    """The order in which the official code hands rows to the classifier. With it, a seed gives the same batches."""
    protocol: ClassifierSettings = ClassifierSettings()
    parts: int = 1
    """Sentences, or spans of them, in a row."""
    labels: tuple[str, ...] | None = None
    """The classes, where the data does not decide them."""
    block: int = 1
    """This many rows in a row are variants of one text, and a sample takes all of them or none."""
    always_linear: bool = False
    new_sentences: bool = False
    """Whether a task that is built from a dataset has sentences that the dataset has not."""
    positive: str | None = None
    """The class whose own F1 the official protocol reports."""
    task_type: str | None = None
    """For a dataset's own labels: its task, a key of `TASK_TYPES`."""

    @property
    def classifies(self) -> bool:
        return self.evaluation in ("split", "folds", "nested_folds")

    @property
    def cross_validates(self) -> bool:
        return self.evaluation in ("folds", "nested_folds")

    @property
    def has_training_split(self) -> bool:
        return self.evaluation in ("split", "folds", "relatedness", "objective")


class ProbeRow(NamedTuple):
    """One example of a probing task."""

    label: str
    """A class or a score, or the JSON list of the numbers of several classes."""
    parts: tuple[tuple[str, ...], ...]
    """A part is one sentence, or in RST a span of units whose vectors are averaged."""
    origin: str = ""
    """The document, or the part of an STS year, that the row shares with its neighbours."""

    @classmethod
    def of(cls, label: object, *sentences: str) -> "ProbeRow":
        """A row whose parts are one sentence each."""
        return cls(str(label), tuple((sentence,) for sentence in sentences))


@dataclass(frozen=True)
class ProbeTask:
    """A probing task's protocol, classes and rows by split."""

    kind: ProbeKind
    splits: Mapping[str, Sequence[ProbeRow]]
    classes: tuple[str, ...]
    unscored: int = 0
    """Pairs that were left out, since they have no score."""

    @classmethod
    def of(cls, kind: ProbeKind, splits: Mapping[str, Sequence[ProbeRow]]) -> "ProbeTask":
        """The task with the kind's classes, or else with the rows' labels in order."""
        if kind.labels is not None:
            return cls(kind, splits, kind.labels)
        return cls(kind, splits, tuple(sorted({row.label for rows in splits.values() for row in rows})))

    def sentences(self) -> Iterator[str]:
        """Every sentence of every row, with repeats."""
        return (sentence for rows in self.splits.values() for row in rows for part in row.parts for sentence in part)

    def sample(self, limit: int) -> "ProbeTask":
        """At most `limit` rows of each split, always the same ones. A smaller sample is part of a larger one."""
        size = self.kind.block
        splits = {}
        for name, rows in self.splits.items():
            starts = sample(range(0, len(rows), size), max(1, limit // size), name)
            splits[name] = [row for start in starts for row in rows[start : start + size]][:limit]
        return replace(self, splits=splits)


def sample(items: Sequence[T], count: int, seed: str) -> list[T]:
    """At most `count` of the items, in their order."""
    # Of the methods of `random`, only this one promises the same numbers in every version of Python.
    draw = random.Random(seed).random
    chosen = sorted(range(len(items)), key=lambda _: draw())[:count]
    return [items[index] for index in sorted(chosen)]


def both_orders(first: str, second: str) -> list[ProbeRow]:
    """The two rows that BSO makes of sentences given in their true order."""
    return [ProbeRow.of(1, first, second), ProbeRow.of(0, second, first)]
