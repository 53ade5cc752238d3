"""The objective of each target in `sentlm/data/task_types.py`: its head's size, loss, decoding and metrics."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sentlm.data.task_types import TASK_TYPES
from sentlm.models.documents import Documents
from sentlm.predictions import Predictions, positions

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

    @property
    def outputs(self) -> int:
        """The width of the linear head."""
        return 1

    def targets(self, documents: Documents) -> np.ndarray:
        """What `loss` compares the outputs with."""
        return documents.labels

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


class OrderObjective(Objective):
    """Squared error to each sentence's relative position. Sorting the outputs gives the order."""

    def targets(self, documents: Documents) -> np.ndarray:
        """From 1/n to 1, in a document of n sentences."""
        return ((documents.labels + 1) / np.repeat(documents.lengths, documents.lengths)).astype(np.float32)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        predicted = outputs[:, 0]
        targets = torch.where(targets == self.padding, predicted.detach(), targets)  # padding makes no error
        return F.mse_loss(predicted, targets, reduction="sum")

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


OBJECTIVES: dict[str, type[Objective]] = {"order": OrderObjective, "classes": ClassObjective}
"""By `Target.name`."""


def objective_for(task: str, classes: int = 0, averaging: Averaging = "sentences") -> Objective:
    """The objective of a task in `TASK_TYPES`, on a dataset with this many classes."""
    return OBJECTIVES[TASK_TYPES[task].target.name](classes, averaging)
