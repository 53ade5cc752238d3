"""A run's test predictions, in one small file that holds no text of the dataset.

The file is `_MAGIC`, then one zlib stream: a line of JSON that names the arrays, and their bytes. Documents stand in
the order of the test split, and sentences in their true order.

Every metric but Spearman's correlation is a function of sums over documents. `tallies` gives what is summed and
`from_totals` the function, so that many resamplings of the documents can be scored with one matrix product.
"""

import hashlib
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import orjson
from numpy.typing import ArrayLike

_MAGIC = b"sentlm predictions 1\n"
MAX_UNPACKED_BYTES = 256 << 20
_OWN = "_"
"""Starts the names of a file's arrays that are not among `Predictions.arrays`."""
MAX_PROBABILITIES = 1_000_000
"""The most that a run keeps, as items times classes. Beyond it, it keeps none."""
Kind = Literal["orders", "classes", "label_sets", "values", "scores"]
ACCURACY, TAU, PERFECT_MATCH, MACRO_F1 = "test_accuracy", "test_tau", "test_perfect_match", "test_macro_f1"
MICRO_F1, SPEARMAN, PEARSON, MSE = "test_micro_f1", "test_spearman", "test_pearson", "test_mse"
_METRICS = {
    "orders": (ACCURACY, TAU, PERFECT_MATCH),
    "classes": (ACCURACY, MACRO_F1),
    "label_sets": (MICRO_F1, MACRO_F1),
    "values": (SPEARMAN, PEARSON, MSE),
}
_LARGEST_LOG_ODDS = 700.0
"""Its exponential is still finite."""


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each item's position in its document: 0, 1, 2, 0, 1 for lengths 3 and 2."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


def _whole_numbers(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or not len(array) or array.dtype.kind not in "biu" or array.min() < 0:
        raise ValueError(f"`{name}` must be a flat list of whole numbers from 0, and not empty.")
    return array.astype(np.int64)


def _finite_numbers(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or not len(array) or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"`{name}` must be a flat list of finite numbers, and not empty.")
    return array.astype(np.float64)


def _indicators(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf" or ((array != 0) & (array != 1)).any():
        raise ValueError(
            f"`{name}` must be a table of 0s and 1s, with a row for each item and a column for each class."
        )
    return array.astype(bool)


def _sizes(lengths: ArrayLike | None, items: int) -> np.ndarray:
    """The number of items in each document. Without `lengths`, each item is a document."""
    return np.ones(items, dtype=np.int64) if lengths is None else _whole_numbers("lengths", lengths)


def hashed(names: Iterable[object]) -> np.ndarray:
    """The 32-bit hash of each name as text, as `Predictions.ids` and `Predictions.groups` hold them."""
    digests = (hashlib.blake2b(str(name).encode(errors="surrogatepass"), digest_size=4).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u4")


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """The probabilities that have these log-odds."""
    return np.exp(-np.logaddexp(0, -log_odds.astype(np.float64)))


def softmax_log_odds(logits: np.ndarray) -> np.ndarray:
    """The log-odds of each class against all the others, under a softmax of logits [items, classes]."""
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    weights = np.exp(shifted)
    rows, best = np.arange(len(logits)), logits.argmax(axis=1)
    weights[rows, best] = 0  # summed apart, since beside its 1 the others could be lost to rounding
    rest = weights.sum(axis=1)
    others = 1 + rest[:, None] - weights
    others[rows, best] = np.maximum(rest, np.exp(-_LARGEST_LOG_ODDS))
    return shifted - np.log(others)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a run predicted for each item of its test split. Make one with a method whose name starts with `of_`."""

    kind: Kind
    lengths: np.ndarray
    """The number of items in each document. A document is what a bootstrap draws, whole."""
    arrays: Mapping[str, np.ndarray]
    """`predicted` and, but for orders, `labels`; or each metric's scores. Label sets have a column for each class."""
    by_document: bool = False
    """Whether accuracy is the mean of each document's, and not pooled over items."""
    classes: tuple[str, ...] = ()
    """The names of the classes by number, if they were kept."""
    log_odds: np.ndarray | None = field(default=None, repr=False)
    """The probabilities, if they were kept: float16 [items, classes]. As log-odds they stay apart near 0 and 1."""
    ids: np.ndarray | None = field(default=None, repr=False)
    """A hash for each document, by which it is found among another run's. Built-in stages hash its text."""
    groups: np.ndarray | None = field(default=None, repr=False)
    """A hash for each document, which those share that are not independent, such as the pairs of one premise."""

    def __post_init__(self) -> None:
        if not len(self.lengths) or self.lengths.min() < 1:
            raise ValueError("there must be a document, and each must have an item.")
        for name, array in self.arrays.items():
            if array.ndim != 1 + (self.kind == "label_sets") or len(array) != self.lengths.sum():
                raise ValueError(f"`{name}` has {array.size:,} values for {self.lengths.sum():,} items.")
        for name, hashes in self._per_document.items():
            if hashes.shape != self.lengths.shape:
                raise ValueError(f"`{name}` has {hashes.size:,} values for {len(self.lengths):,} documents.")

    @property
    def _per_document(self) -> dict[str, np.ndarray]:
        return {name: hashes for name, hashes in (("ids", self.ids), ("groups", self.groups)) if hashes is not None}

    @classmethod
    def of_classes(cls, predicted: ArrayLike, labels: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Class numbers. Without `lengths`, each item is a document."""
        arrays = {"predicted": _whole_numbers("predicted", predicted), "labels": _whole_numbers("labels", labels)}
        return cls("classes", _sizes(lengths, len(arrays["labels"])), arrays)

    @classmethod
    def of_label_sets(cls, predicted: ArrayLike, labels: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Tables [items, classes] that have a 1 for each label of an item."""
        arrays = {"predicted": _indicators("predicted", predicted), "labels": _indicators("labels", labels)}
        if arrays["predicted"].shape[1] != arrays["labels"].shape[1]:
            raise ValueError("`predicted` and `labels` must have the same classes as columns.")
        return cls("label_sets", _sizes(lengths, len(arrays["labels"])), arrays)

    @classmethod
    def of_values(cls, predicted: ArrayLike, labels: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """The predicted and the true number for each item of a regression."""
        arrays = {"predicted": _finite_numbers("predicted", predicted), "labels": _finite_numbers("labels", labels)}
        return cls("values", _sizes(lengths, len(arrays["labels"])), arrays)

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
        return cls("scores", _sizes(lengths, next(iter(arrays.values())).size), arrays)

    def with_classes(self, names: Sequence[str], log_odds: ArrayLike | None = None) -> Self:
        """The same with the names of the classes, and with each item's log-odds of each, unless those are too many."""
        kept = None
        if log_odds is not None:
            given = np.asarray(log_odds)
            if given.shape != (self.lengths.sum(), len(names)) or np.isnan(given).any():
                raise ValueError("`log_odds` must have a row for each item, and in it a number for each class.")
            if given.size <= MAX_PROBABILITIES:
                kept = given.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS).astype(np.float16)
        return replace(self, classes=tuple(names), log_odds=kept)

    def with_ids(self, ids: Iterable[object] | None, groups: Iterable[object] | None = None) -> Self:
        """The same with a name for each document, and for its group. Both are texts or numbers, and are hashed."""
        return replace(
            self, ids=None if ids is None else hashed(ids), groups=None if groups is None else hashed(groups)
        )

    def take(self, documents: np.ndarray) -> Self:
        """The predictions for the documents with these indexes, in that order. An index may be repeated."""
        lengths = self.lengths[documents]
        items = np.repeat((self.lengths.cumsum() - self.lengths)[documents], lengths) + positions(lengths)
        return replace(
            self,
            lengths=lengths,
            arrays={name: array[items] for name, array in self.arrays.items()},
            log_odds=None if self.log_odds is None else self.log_odds[items],
            ids=None if self.ids is None else self.ids[documents],
            groups=None if self.groups is None else self.groups[documents],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The documents of several test splits, such as folds, in turn. What one of them did not keep is left out."""
        first = parts[0]
        if len({(part.kind, part.by_document, part.classes, *part.arrays) for part in parts}) > 1:
            raise ValueError("these predictions are of different tasks or classes.")

        def of_all(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in first.arrays}
        return replace(
            first, arrays=arrays, **{name: of_all(name) for name in ("lengths", "log_odds", "ids", "groups")}
        )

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

    @cached_property
    def probabilities(self) -> np.ndarray | None:
        """Each item's probability of each class, [items, classes], to three digits. None if the run kept none."""
        if self.log_odds is None:
            return None
        each = sigmoid(self.log_odds)
        return each / each.sum(axis=1, keepdims=True) if self.kind == "classes" else each

    @property
    def metrics(self) -> tuple[str, ...]:
        """Those that `score` can compute."""
        return tuple(self.arrays) if self.kind == "scores" else _METRICS[self.kind]

    @property
    def summed_metrics(self) -> tuple[str, ...]:
        """Those that have `tallies`."""
        return tuple(metric for metric in self.metrics if metric != SPEARMAN or self.kind != "values")

    def score(self, metric: str) -> float:
        """The metric on all the documents. Accuracies, F1 and correlations are times 100."""
        _require(metric, self.metrics)
        if metric not in self.summed_metrics:
            x, y = _centred_ranks(self.predicted), _centred_ranks(self.labels)
            return float(_correlation(*np.array([[x @ y], [x @ x], [y @ y]]))[0])
        if self.kind != "scores" and metric in (ACCURACY, TAU, PERFECT_MATCH):
            return 100 * float(self._fractions(metric).mean())
        totals = np.asarray(self.tallies(metric).sum(axis=0)).reshape(1, -1)
        return float(self.from_totals(metric, totals)[0])

    def tallies(self, metric: str) -> Any:
        """A row for each document. For macro-F1, which has two columns a class, it is a sparse array."""
        _require(metric, self.summed_metrics)
        if self.kind == "scores":
            return np.column_stack([self._sums(self.arrays[metric]), self.lengths])
        if self.kind == "values":
            return self._value_tallies(metric)
        if self.kind == "label_sets":
            return self._label_tallies(metric)
        if metric == MACRO_F1:
            return self._class_tallies()
        fractions = self._fractions(metric)
        if metric == ACCURACY and not self.by_document:
            return np.column_stack([100 * self._sums(fractions), self.lengths])
        return np.column_stack([100.0 * fractions, np.ones(len(fractions))])

    def from_totals(self, metric: str, totals: np.ndarray) -> np.ndarray:
        """The metric for each row of summed tallies."""
        if self.kind == "values" and metric == PEARSON:
            return _pearson(totals)
        if self.kind == "scores" or metric not in (MICRO_F1, MACRO_F1):
            return totals[:, 0] / totals[:, 1]
        right, mentions = np.split(totals, 2, axis=1)
        f1 = 2 * right / np.maximum(mentions, 1)
        if self.kind == "label_sets":
            return 100 * f1.mean(axis=1)  # a class that is neither true nor predicted counts as 0, as in scikit-learn
        return 100 * f1.sum(axis=1) / (mentions > 0).sum(axis=1)  # over the classes that are true or predicted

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

    def _label_tallies(self, metric: str) -> Any:
        """The columns of `_class_tallies`. For micro-F1, all the classes count as one."""
        from scipy import sparse

        right, mentions = self.predicted & self.labels, self.predicted.astype(np.uint8) + self.labels
        if metric == MICRO_F1:
            return np.column_stack([self._sums(right.sum(axis=1)), self._sums(mentions.sum(axis=1))])
        by_item = np.hstack([right, mentions])
        items, columns = by_item.nonzero()
        counts = by_item[items, columns].astype(float)
        return sparse.csc_array((counts, (self.documents[items], columns)), shape=(len(self.lengths), by_item.shape[1]))

    def _value_tallies(self, metric: str) -> Any:
        if metric == MSE:
            return np.column_stack([self._sums((self.predicted - self.labels) ** 2), self.lengths])
        x, y = _standardised(self.predicted), _standardised(self.labels)  # so that their sums lose no digits
        return np.column_stack([self.lengths, *(self._sums(term) for term in (x, y, x * x, y * y, x * y))])

    def encode(self) -> bytes:
        arrays = {**self.arrays, **{f"{_OWN}{name}": hashes for name, hashes in self._per_document.items()}}
        if self.log_odds is not None:
            arrays[f"{_OWN}log_odds"] = self._packed_log_odds(self.log_odds)
        packed = [_narrowest(array.ravel()) for array in (self.lengths, *arrays.values())]
        head: dict[str, Any] = {"kind": self.kind, "by_document": self.by_document, "names": list(arrays)}
        head["arrays"] = [[array.dtype.str, len(array)] for array in packed]
        if self.classes:
            head["classes"] = self.classes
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
            own = {name: named.pop(f"{_OWN}{name}", None) for name in ("ids", "groups", "log_odds")}
            plain = cls._of_flat(head["kind"], lengths, named, bool(head["by_document"]))
            log_odds = None if own["log_odds"] is None else plain._unpacked_log_odds(own["log_odds"])
            ids, groups = (None if each is None else each.astype(np.uint32) for each in (own["ids"], own["groups"]))
            return replace(plain, ids=ids, groups=groups).with_classes(
                list(map(str, head.get("classes", ()))), log_odds
            )
        except (zlib.error, LookupError, TypeError):
            raise ValueError("it is damaged.") from None

    @classmethod
    def _of_flat(cls, kind: str, lengths: np.ndarray, flat: Mapping[str, np.ndarray], by_document: bool) -> Self:
        if kind == "scores":
            return cls.of_scores(flat, lengths)
        if kind == "orders":
            return cls("orders", lengths, {"predicted": _whole_numbers("predicted", flat["predicted"])}, by_document)
        predicted, labels = flat["predicted"], flat["labels"]
        if kind == "label_sets":
            return cls.of_label_sets(predicted.reshape(lengths.sum(), -1), labels.reshape(lengths.sum(), -1), lengths)
        return {"classes": cls.of_classes, "values": cls.of_values}[kind](predicted, labels, lengths)

    def _packed_log_odds(self, log_odds: np.ndarray) -> np.ndarray:
        """The bytes of each class in turn, all the low ones before the high ones, which then compress well.

        Of two classes that exclude each other, the second stands for both.
        """
        columns = log_odds[:, 1:] if self.kind == "classes" and log_odds.shape[1] == 2 else log_odds
        return np.ascontiguousarray(columns.T, "<f2").view(np.uint8).reshape(-1, 2).T.ravel()

    def _unpacked_log_odds(self, packed: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(packed.reshape(2, -1).T).view("<f2").reshape(-1, self.lengths.sum()).T
        return np.hstack([-columns, columns]) if self.kind == "classes" and columns.shape[1] == 1 else columns


def _require(metric: str, among: Sequence[str]) -> None:
    if metric not in among:
        raise ValueError(f"these predictions give {', '.join(among)}, and not {metric}.")


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank less the mean rank. Equal values share the mean of their ranks."""
    _, distinct, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts + len(values)) / 2)[distinct]


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(values))


def _correlation(xy: np.ndarray, xx: np.ndarray, yy: np.ndarray) -> np.ndarray:
    """Correlations times 100, from sums of products about the means. They are 0 where one side is constant."""
    spread = np.sqrt(xx * yy)
    return 100 * np.divide(xy, spread, out=np.zeros(len(xy)), where=spread > 0).clip(-1, 1)


def _pearson(totals: np.ndarray) -> np.ndarray:
    """Pearson's correlation for each row of the count and the sums of x, y, x², y² and xy."""
    count, x, y, xx, yy, xy = totals.T

    def about_the_mean(squares: np.ndarray, sums: np.ndarray) -> np.ndarray:
        centred = squares - sums * sums / count
        return np.where(centred > 1e-6 * squares, centred, 0)  # what is left of a constant is rounding

    return _correlation(xy - x * y / count, about_the_mean(xx, x), about_the_mean(yy, y))


def _narrowest(array: np.ndarray) -> np.ndarray:
    """In the smallest type that holds it, with the same byte order on every machine."""
    if array.dtype.kind != "f":
        dtype = np.min_scalar_type(int(array.max()))
    else:
        with np.errstate(over="ignore"):
            dtype = np.dtype(np.float32) if np.array_equal(array.astype(np.float32), array) else array.dtype
    return array.astype(dtype.newbyteorder("<"))
