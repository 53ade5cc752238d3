"""A run's test predictions, in one small file that holds no text of the dataset.

The file is `_MAGIC`, then one zlib stream: a line of JSON that names the arrays, and their bytes. Documents stand in
the order of the test split, and sentences in their true order.

Every metric is a function of sums over documents. `tallies` gives what is summed and `from_totals` the function, so
that a bootstrap can score any resampling of the documents with one matrix product.
"""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import orjson
from numpy.typing import ArrayLike

_MAGIC = b"sentlm predictions 1\n"
MAX_UNPACKED_BYTES = 256 << 20
Kind = Literal["orders", "classes", "scores"]
ACCURACY, TAU, PERFECT_MATCH, MACRO_F1 = "test_accuracy", "test_tau", "test_perfect_match", "test_macro_f1"


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each item's position in its document: 0, 1, 2, 0, 1 for lengths 3 and 2."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


def _whole_numbers(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or not len(array) or array.dtype.kind not in "biu" or array.min() < 0:
        raise ValueError(f"`{name}` must be a flat list of whole numbers from 0, and not empty.")
    return array.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a run predicted for each item of its test split. Make one with `of_classes`, `of_orders` or `of_scores`."""

    kind: Kind
    lengths: np.ndarray
    """The number of items in each document. A document is what a bootstrap draws, whole."""
    arrays: Mapping[str, np.ndarray]
    """One value an item: `predicted`, with `labels` for classes; or each metric's scores."""
    by_document: bool = False
    """Whether accuracy is the mean of each document's, and not pooled over items."""

    def __post_init__(self) -> None:
        if not len(self.lengths) or self.lengths.min() < 1:
            raise ValueError("there must be a document, and each must have an item.")
        for name, array in self.arrays.items():
            if array.shape != (self.lengths.sum(),):
                raise ValueError(f"`{name}` has {array.size:,} values for {self.lengths.sum():,} items.")

    @classmethod
    def of_classes(cls, predicted: ArrayLike, labels: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Class numbers. Without `lengths`, each item is a document."""
        arrays = {"predicted": _whole_numbers("predicted", predicted), "labels": _whole_numbers("labels", labels)}
        sizes = np.ones_like(arrays["labels"]) if lengths is None else _whole_numbers("lengths", lengths)
        return cls("classes", sizes, arrays)

    @classmethod
    def of_orders(cls, predicted: ArrayLike, labels: ArrayLike, lengths: ArrayLike, by_document: bool = False) -> Self:
        """Each sentence's predicted and true place in its document, from 0. A document may come in any shuffle."""
        places, sizes = _whole_numbers("labels", labels), _whole_numbers("lengths", lengths)
        given = cls("orders", sizes, {"predicted": _whole_numbers("predicted", predicted), "labels": places})
        true_order = np.lexsort((places, given.documents))
        if not np.array_equal(places[true_order], positions(sizes)):
            raise ValueError("`labels` must hold each place of a document once, from 0.")
        return cls("orders", sizes, {"predicted": given.arrays["predicted"][true_order]}, by_document)

    @classmethod
    def of_scores(cls, scores: Mapping[str, ArrayLike], lengths: ArrayLike | None = None) -> Self:
        """For metrics that are means over items: each one's value for every item, by the metric's name."""
        arrays = {name: np.asarray(values, dtype=np.float32) for name, values in scores.items()}
        if not arrays or not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("`scores` must name a metric, and hold finite numbers.")
        items = next(iter(arrays.values())).size
        sizes = np.ones(items, dtype=np.int64) if lengths is None else _whole_numbers("lengths", lengths)
        return cls("scores", sizes, arrays)

    @cached_property
    def documents(self) -> np.ndarray:
        """The number of each item's document."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def places(self) -> np.ndarray:
        return positions(self.lengths)

    @property
    def predicted(self) -> np.ndarray:
        return self.arrays["predicted"]

    @cached_property
    def labels(self) -> np.ndarray:
        return self.places if self.kind == "orders" else self.arrays["labels"]

    @property
    def metrics(self) -> tuple[str, ...]:
        """Those that `score` can compute."""
        if self.kind == "scores":
            return tuple(self.arrays)
        return (ACCURACY, TAU, PERFECT_MATCH) if self.kind == "orders" else (ACCURACY, MACRO_F1)

    @property
    def shape_digest(self) -> str:
        """The same for all runs on one test split."""
        digest = hashlib.sha256(self.lengths.astype("<i8").tobytes())
        if self.kind == "classes":
            digest.update(self.labels.astype("<i8").tobytes())
        return digest.hexdigest()[:16]

    def score(self, metric: str) -> float:
        """Accuracy, perfect match, Kendall's tau and macro-F1 are times 100."""
        self._require(metric)
        if self.kind != "scores" and metric != MACRO_F1:
            return 100 * float(self._fractions(metric).mean())
        totals = np.asarray(self.tallies(metric).sum(axis=0)).reshape(1, -1)
        return float(self.from_totals(metric, totals)[0])

    def tallies(self, metric: str) -> Any:
        """A row for each document. For macro-F1, which has two columns a class, it is a sparse array."""
        self._require(metric)
        if self.kind == "scores":
            return np.column_stack([self._sums(self.arrays[metric]), self.lengths])
        if metric == MACRO_F1:
            return self._class_tallies()
        fractions = self._fractions(metric)
        if metric == ACCURACY and not self.by_document:
            return np.column_stack([100 * self._sums(fractions), self.lengths])
        return np.column_stack([100.0 * fractions, np.ones(len(fractions))])

    def from_totals(self, metric: str, totals: np.ndarray) -> np.ndarray:
        """The metric for each row of summed tallies."""
        if self.kind != "classes" or metric != MACRO_F1:
            return totals[:, 0] / totals[:, 1]
        right, mentions = np.split(totals, 2, axis=1)
        f1 = 2 * right / np.maximum(mentions, 1)
        return 100 * f1.sum(axis=1) / (mentions > 0).sum(axis=1)  # over the classes that are true or predicted

    def _require(self, metric: str) -> None:
        if metric not in self.metrics:
            raise ValueError(f"these predictions give {', '.join(self.metrics)}, and not {metric}.")

    def _fractions(self, metric: str) -> np.ndarray:
        """What a metric in percent is the mean of: a value for each item in pooled accuracy, else for each document."""
        if metric == TAU:
            return self._taus()
        right = self.predicted == self.labels
        if metric == PERFECT_MATCH:
            return self._sums(right) == self.lengths
        return self._sums(right) / self.lengths if self.by_document else right

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.lengths.cumsum() - self.lengths, dtype=float)

    def _taus(self) -> np.ndarray:
        """Kendall's tau of each document. One of a single sentence is in order."""
        agreement = np.zeros(len(self.lengths))
        for gap in range(1, self.lengths.max()):
            signs = np.sign(self.predicted[gap:] - self.predicted[:-gap])
            together = self.documents[gap:] == self.documents[:-gap]
            agreement += np.bincount(self.documents[gap:], signs * together, len(self.lengths))
        pairs = self.lengths * (self.lengths - 1) / 2
        return np.divide(agreement, pairs, out=np.ones(len(pairs)), where=pairs > 0)

    def _class_tallies(self) -> Any:
        """For each class the right predictions; then how often it is true, plus how often it is predicted."""
        from scipy import sparse

        classes, numbers = np.unique(np.concatenate([self.labels, self.predicted]), return_inverse=True)
        right = self.predicted == self.labels
        rows = np.concatenate([self.documents[right], self.documents, self.documents])
        columns = np.concatenate([numbers[: len(right)][right], len(classes) + numbers])
        return sparse.csc_array((np.ones(len(rows)), (rows, columns)), shape=(len(self.lengths), 2 * len(classes)))

    def encode(self) -> bytes:
        packed = [_narrowest(array) for array in (self.lengths, *self.arrays.values())]
        head: dict[str, Any] = {"kind": self.kind, "by_document": self.by_document, "names": list(self.arrays)}
        head["arrays"] = [[array.dtype.str, len(array)] for array in packed]
        content = b"".join([orjson.dumps(head), b"\n", *(array.tobytes() for array in packed)])
        return _MAGIC + zlib.compress(content)

    @classmethod
    def decode(cls, content: bytes) -> Self:
        """Raise ValueError for bytes that `encode` did not write."""
        if not content.startswith(_MAGIC):
            raise ValueError("it is no file of predictions that this sentlm reads.")
        try:
            unpacker = zlib.decompressobj()
            line, _, body = unpacker.decompress(content[len(_MAGIC) :], MAX_UNPACKED_BYTES).partition(b"\n")
            if not unpacker.eof:
                raise ValueError("it is cut short, or too large.")
            head = orjson.loads(line)
            arrays = []
            start = 0
            for dtype, count in head["arrays"]:
                arrays.append(np.frombuffer(body, dtype, count, start))
                start += arrays[-1].nbytes
            lengths = _whole_numbers("lengths", arrays[0])
            named = dict(zip(head["names"], arrays[1:], strict=True))
            if head["kind"] == "scores":
                return cls.of_scores(named, lengths)
            if head["kind"] == "classes":
                return cls.of_classes(named["predicted"], named["labels"], lengths)
            predicted = _whole_numbers("predicted", named["predicted"])
            return cls("orders", lengths, {"predicted": predicted}, bool(head["by_document"]))
        except (zlib.error, LookupError, TypeError):
            raise ValueError("it is damaged.") from None


def _narrowest(array: np.ndarray) -> np.ndarray:
    """In the smallest type that holds it, with the same byte order on every machine."""
    dtype = array.dtype if array.dtype.kind == "f" else np.min_scalar_type(int(array.max()))
    return array.astype(dtype.newbyteorder("<"))
