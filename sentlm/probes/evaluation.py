"""Runs a task's protocol on its vectors, and gives the metrics, the details and the test predictions."""

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from sentlm.predictions import Predictions
from sentlm.probes import classifier
from sentlm.probes.features import Lookup, combine, examples, official_order, part_vectors
from sentlm.probes.tasks import ClassifierSettings, ProbeTask


class ProbeScores(NamedTuple):
    """What a probe run reports."""

    metrics: dict[str, float]
    details: dict[str, Any]
    predictions: Predictions | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluator:
    """Scores one representation on one task. `lookup` gives the vectors of sentences."""

    task: ProbeTask
    lookup: Lookup
    protocol: ClassifierSettings
    seed: int
    folds: int
    device: torch.device
    progress: classifier.Progress = lambda done, total: None

    def scores(self) -> ProbeScores:
        """The result of the task's own protocol."""
        if self.task.kind.classifies:
            return self._classification()
        return self._cosine() if self.task.kind.evaluation == "cosine" else self._relatedness()

    def _fit(self) -> classifier.Fit:
        task, classes = self.task, len(self.task.classes)
        splits = {split: examples(task, split, self.lookup, self.seed) for split in task.splits}
        if task.kind.evaluation == "split":
            return classifier.fit(
                splits, classes, self.protocol, seed=self.seed, device=self.device, progress=self.progress
            )
        from sentlm.probes.cross_validation import CrossValidation

        nested = task.kind.evaluation == "nested_folds"
        total = self.folds**2 if nested else self.folds
        done = itertools.count(1)
        validation = CrossValidation(
            classes, self.protocol, self.folds, self.seed, lambda: self.progress(next(done), total)
        )
        rows = {split: classifier.on_device(arrays, self.device) for split, arrays in splits.items()}
        return validation.fit_nested(rows["test"]) if nested else validation.fit(rows["train"], rows["test"])

    def _classification(self) -> ProbeScores:
        task, fit = self.task, self._fit()
        ids = {label: number for number, label in enumerate(task.classes)}
        labels = np.array([ids[row.label] for row in task.splits["test"]])
        predicted = np.empty_like(labels)
        predicted[official_order(task, "test", self.seed)] = fit.predicted
        predictions = Predictions.of_classes(predicted, labels, _document_lengths(task))
        trained_on = Counter(ids[row.label] for row in task.splits.get("train", task.splits["test"]))
        commonest = max(sorted(trained_on), key=trained_on.__getitem__)
        metrics = {
            "dev_accuracy": fit.dev_accuracy,
            "test_accuracy": fit.test_accuracy,
            "random_accuracy": 100 / len(task.classes),
            "majority_accuracy": 100 * float(np.mean(labels == commonest)),
            "test_macro_f1": predictions.score("test_macro_f1"),
        }
        if task.kind.suite == "transfer":  # its groups mix accuracies and correlations, so they need one name
            metrics |= {"dev_score": fit.dev_accuracy, "test_score": fit.test_accuracy}
        if task.kind.positive is not None:
            true, given = labels == ids[task.kind.positive], predicted == ids[task.kind.positive]
            both, total = int((true & given).sum()), int(true.sum() + given.sum())
            metrics["test_f1"] = classifier.percent(2 * both, max(1, total))
        strengths = [
            {"l2": l2, "dev_accuracy": accuracy, "passes": fit.passes_by_l2.get(l2)}
            for l2, accuracy in fit.dev_by_l2.items()
        ]
        details = {"classes": len(task.classes), "hidden": self.protocol.hidden, "l2": fit.l2, "strengths": strengths}
        return ProbeScores(metrics, details, predictions)

    def _gold(self, split: str) -> np.ndarray:
        return np.array([float(row.label) for row in self.task.splits[split]])

    def _cosine(self) -> ProbeScores:
        from sentlm.probes.similarity import correlations, cosines

        rows = self.task.splits["test"]
        given, gold = cosines(*part_vectors(rows, self.lookup)), self._gold("test")
        origins = np.array([row.origin for row in rows])
        sizes = Counter(row.origin for row in rows)
        # A small sample can leave a subset with one score, and so with no correlation.
        varied = Counter({name: size for name, size in sizes.items() if np.ptp(gold[origins == name]) > 0})
        if varied:
            sizes = varied
        subsets = {name: correlations(given[origins == name], gold[origins == name]) for name in sizes}
        metrics = {}
        for kind in ("spearman", "pearson"):
            values = [scores[kind] for scores in subsets.values()]
            metrics[f"test_{kind}"] = float(np.mean(values))
            metrics[f"test_weighted_{kind}"] = float(np.average(values, weights=list(sizes.values())))
        details = {"subsets": {name: {"rows": sizes[name], **scores} for name, scores in subsets.items()}}
        return ProbeScores(metrics | {"test_score": metrics["test_spearman"]}, details)

    def _relatedness(self) -> ProbeScores:
        from sentlm.probes.similarity import correlations, fit_relatedness

        splits = {
            split: (combine(self.task.kind.features, part_vectors(rows, self.lookup)), self._gold(split))
            for split, rows in self.task.splits.items()
        }
        score = fit_relatedness(
            splits["train"], splits["dev"], seed=self.seed, device=self.device, progress=self.progress
        )
        given = {split: score(splits[split][0]) for split in ("dev", "test")}
        metrics = {"test_mse": float(np.mean((given["test"] - splits["test"][1]) ** 2))}
        for split, scores in given.items():
            by_kind = correlations(scores, splits[split][1])
            metrics |= {f"{split}_{kind}": value for kind, value in by_kind.items()}
            metrics[f"{split}_score"] = by_kind["spearman"]
        return ProbeScores(metrics, {})


def _document_lengths(task: ProbeTask) -> list[int]:
    """The lengths of the runs of test rows from one text. They are not independent, so they are resampled together."""
    rows = task.splits["test"]
    texts = [row.origin or index // task.kind.block for index, row in enumerate(rows)]
    return [len(list(run)) for _, run in itertools.groupby(texts)]
