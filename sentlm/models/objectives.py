"""The objective of each target in `sentlm/data/task_types.py`: its head's size, loss, decoding and metrics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sentlm.data.task_types import TASK_TYPES
from sentlm.models.documents import Documents
from sentlm.predictions import Predictions, positions, sigmoid, softmax_log_odds

Averaging = Literal["sentences", "documents"]


@dataclass(frozen=True)
class Objective(ABC):
    """How a model learns one kind of target, and is scored on it.

    Arrays and tensors have a row for each item: a sentence or a whole example, as the task type says.
    """

    classes: int = 0
    """The number of the dataset's classes."""
    averaging: Averaging = "sentences"
    """The stage's `ordering_accuracy`."""

    padding: ClassVar[float] = -100
    """The target of a row that only pads a batch. No real target may have this value."""
    calibrates: ClassVar[bool] = False
    """Whether `calibrated` changes anything, and so is worth a pass over the validation split."""

    @property
    def outputs(self) -> int:
        """The width of the linear head."""
        return 1

    def fitted(self, train: Documents) -> Self:
        """The objective with what it takes from the training labels, such as their scale."""
        return self

    def calibrated(self, outputs: np.ndarray, dev: Documents) -> Self:
        """The objective with what `decode` takes from a model's outputs on validation, such as a threshold."""
        return self

    def first_bias(self, train: Documents) -> np.ndarray | None:
        """The head's bias before training, if it is not 0."""
        return None

    def targets(self, documents: Documents) -> np.ndarray:
        """What `loss` compares the outputs with."""
        return documents.labels

    def log_odds(self, outputs: np.ndarray) -> np.ndarray | None:
        """Each item's log-odds of each class, if the target has classes."""
        return None

    def details(self) -> dict[str, float]:
        """What a result records of `fitted` and `calibrated`."""
        return {}

    def kept(self, outputs: np.ndarray, documents: Documents, classes: Sequence[str]) -> Predictions:
        """What a run keeps of these outputs: the predicted labels, with the classes' names and probabilities."""
        predictions = self.predictions(self.decode(outputs, documents), documents)
        return predictions.with_classes(classes, self.log_odds(outputs)) if classes else predictions

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The sum over the rows that are not padding. For CUDA graphs, no shape in it may depend on a value."""

    @abstractmethod
    def decode(self, outputs: np.ndarray, documents: Documents) -> np.ndarray:
        """The labels that the outputs predict."""

    @abstractmethod
    def predictions(self, predicted: np.ndarray, documents: Documents) -> Predictions:
        """The predicted labels, as a run keeps them."""

    @abstractmethod
    def validation_score(self, predicted: np.ndarray, dev: Documents) -> float:
        """The value of the target's `validation_metric`."""

    @abstractmethod
    def test_metrics(self, predicted: np.ndarray, test: Documents, train: Documents) -> dict[str, float]:
        """The values of the target's `test_metrics` and `baselines`."""


def _squared_error(predicted: Tensor, targets: Tensor, padding: float) -> Tensor:
    targets = torch.where(targets == padding, predicted.detach(), targets)  # padding makes no error
    return F.mse_loss(predicted, targets, reduction="sum")


class OrderObjective(Objective):
    """Squared error to each sentence's relative position. Sorting the outputs gives the order."""

    def targets(self, documents: Documents) -> np.ndarray:
        """From 1/n to 1, in a document of n sentences."""
        return ((documents.labels + 1) / np.repeat(documents.lengths, documents.lengths)).astype(np.float32)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return _squared_error(outputs[:, 0], targets, self.padding)

    def decode(self, outputs: np.ndarray, documents: Documents) -> np.ndarray:
        """Each sentence's rank in its document. Ties keep the shuffled order, so they tell nothing of the true one."""
        ranks = np.empty_like(documents.labels)
        ranks[documents.sorted_rows(outputs[:, 0])] = positions(documents.lengths)
        return ranks

    def predictions(self, predicted: np.ndarray, documents: Documents) -> Predictions:
        by_document = self.averaging == "documents"
        return Predictions.of_orders(predicted, documents.labels, documents.lengths, by_document=by_document)

    def validation_score(self, predicted: np.ndarray, dev: Documents) -> float:
        return self.predictions(predicted, dev).score("test_accuracy")

    def test_metrics(self, predicted: np.ndarray, test: Documents, train: Documents) -> dict[str, float]:
        predictions = self.predictions(predicted, test)
        # A random order puts one sentence of each document in its place, on average.
        chance = (1 / test.lengths).mean() if predictions.by_document else 1 / test.lengths.mean()
        return {
            "test_accuracy": predictions.score("test_accuracy"),
            "random_accuracy": 100 * float(chance),
            "test_tau": predictions.score("test_tau"),
            "test_perfect_match": predictions.score("test_perfect_match"),
        }


class ClassObjective(Objective):
    """Cross-entropy over the classes. The highest output is the prediction."""

    @property
    def outputs(self) -> int:
        return self.classes

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, ignore_index=int(self.padding), reduction="sum")

    def decode(self, outputs: np.ndarray, documents: Documents) -> np.ndarray:
        return outputs.argmax(axis=1)

    def log_odds(self, outputs: np.ndarray) -> np.ndarray:
        return softmax_log_odds(outputs)

    def predictions(self, predicted: np.ndarray, documents: Documents) -> Predictions:
        return Predictions.of_classes(predicted, documents.labels, documents.item_counts)

    def validation_score(self, predicted: np.ndarray, dev: Documents) -> float:
        return self.predictions(predicted, dev).score("test_accuracy")

    def test_metrics(self, predicted: np.ndarray, test: Documents, train: Documents) -> dict[str, float]:
        predictions = self.predictions(predicted, test)
        majority = np.full_like(test.labels, np.bincount(train.labels).argmax())
        return {
            "test_accuracy": predictions.score("test_accuracy"),
            "random_accuracy": 100 / self.classes,
            "majority_accuracy": self.predictions(majority, test).score("test_accuracy"),
            "test_macro_f1": predictions.score("test_macro_f1"),
        }


@dataclass(frozen=True)
class LabelSetObjective(Objective):
    """Binary cross-entropy, averaged over the classes. An item gets each class whose output is above a threshold."""

    threshold: float = 0.0
    """As log-odds. All classes share it, since a rare class has too few validation examples to choose its own."""

    calibrates = True

    @property
    def outputs(self) -> int:
        return self.classes

    def calibrated(self, outputs: np.ndarray, dev: Documents) -> Self:
        return replace(self, threshold=best_threshold(outputs, dev.labels))

    def first_bias(self, train: Documents) -> np.ndarray:
        """The log-odds of each class in training. From 0, the first epochs would only learn that most are absent."""
        having = train.labels.sum(axis=0)
        return np.log((having + 0.5) / (len(train.labels) - having + 0.5))

    def targets(self, documents: Documents) -> np.ndarray:
        return documents.labels.astype(np.float32)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        real = (targets != self.padding).to(targets.dtype)
        return F.binary_cross_entropy_with_logits(outputs, targets * real, real, reduction="sum") / self.classes

    def decode(self, outputs: np.ndarray, documents: Documents) -> np.ndarray:
        return outputs.astype(np.float64) > self.threshold

    def log_odds(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def details(self) -> dict[str, float]:
        return {"threshold": float(sigmoid(np.array(self.threshold)))}

    def predictions(self, predicted: np.ndarray, documents: Documents) -> Predictions:
        return Predictions.of_label_sets(predicted, documents.labels, documents.item_counts)

    def validation_score(self, predicted: np.ndarray, dev: Documents) -> float:
        return self.predictions(predicted, dev).score("test_micro_f1")

    def test_metrics(self, predicted: np.ndarray, test: Documents, train: Documents) -> dict[str, float]:
        predictions = self.predictions(predicted, test)
        # The baseline gives every text the same labels: as many of the commonest as score best in training.
        having = train.labels.sum(axis=0)
        by_count = np.argsort(-having, kind="stable")
        f1 = having[by_count].cumsum() / (len(train.labels) * np.arange(1, self.classes + 1) + having.sum())
        constant = np.zeros_like(test.labels)
        constant[:, by_count[: f1.argmax() + 1]] = True
        return {
            "test_micro_f1": predictions.score("test_micro_f1"),
            "constant_micro_f1": self.predictions(constant, test).score("test_micro_f1"),
            "test_macro_f1": predictions.score("test_macro_f1"),
        }


def best_threshold(outputs: np.ndarray, labels: np.ndarray) -> float:
    """The threshold with the highest micro-F1, halfway between two outputs. It is 0 if no item has a label."""
    if not labels.any():
        return 0.0
    order = np.argsort(-outputs, axis=None)
    falling = outputs.ravel()[order].astype(np.float64)
    below = np.append(falling[1:], falling[-1] - 1)
    f1 = labels.ravel()[order].cumsum() / (np.arange(1, len(order) + 1) + labels.sum())
    last = np.where(falling > below, f1, -1).argmax()  # no threshold can part equal outputs
    return float(falling[last] + below[last]) / 2


@dataclass(frozen=True)
class ScoreObjective(Objective):
    """Squared error to the standardised score, so that one learning rate suits scores of any scale."""

    mean: float = 0.0
    scale: float = 1.0
    """The standard deviation of the training scores."""

    def fitted(self, train: Documents) -> Self:
        return replace(self, mean=float(train.labels.mean()), scale=float(train.labels.std()) or 1.0)

    def targets(self, documents: Documents) -> np.ndarray:
        return ((documents.labels - self.mean) / self.scale).astype(np.float32)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return _squared_error(outputs[:, 0], targets, self.padding)

    def decode(self, outputs: np.ndarray, documents: Documents) -> np.ndarray:
        return self.mean + self.scale * outputs[:, 0].astype(np.float64)

    def predictions(self, predicted: np.ndarray, documents: Documents) -> Predictions:
        return Predictions.of_values(predicted, documents.labels, documents.item_counts)

    def validation_score(self, predicted: np.ndarray, dev: Documents) -> float:
        return self.predictions(predicted, dev).score("test_spearman")

    def test_metrics(self, predicted: np.ndarray, test: Documents, train: Documents) -> dict[str, float]:
        predictions = self.predictions(predicted, test)
        metrics = {name: predictions.score(name) for name in predictions.metrics}
        return metrics | {"constant_mse": float(np.mean((test.labels - train.labels.mean()) ** 2))}


OBJECTIVES: dict[str, type[Objective]] = {
    "order": OrderObjective,
    "classes": ClassObjective,
    "label_set": LabelSetObjective,
    "score": ScoreObjective,
}
"""By `Target.name`."""


def objective_for(task: str, classes: int = 0, averaging: Averaging = "sentences") -> Objective:
    """The objective of a task in `TASK_TYPES`, on a dataset with this many classes."""
    return OBJECTIVES[TASK_TYPES[task].target.name](classes, averaging)
