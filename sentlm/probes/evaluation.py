"""Runs a task's protocol on its vectors, and gives the metrics, the details and the test predictions."""

import itertools
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from sentlm.data.records import Example
from sentlm.data.task_types import TASK_TYPES
from sentlm.models.documents import Documents, label_array
from sentlm.models.objectives import ClassObjective, Objective, objective_for
from sentlm.predictions import Predictions, softmax_log_odds
from sentlm.probes import classifier, penalised
from sentlm.probes.features import Lookup, combine, examples, official_order, part_vectors
from sentlm.probes.tasks import ClassifierSettings, Features, ProbeTask


class Head(NamedTuple):
    """A trained probe, with all that it takes to go from vectors to labels."""

    features: Features
    layers: list[torch.Tensor]
    objective: Objective


class ProbeScores(NamedTuple):
    """What a probe run reports."""

    metrics: dict[str, float]
    details: dict[str, Any]
    predictions: Predictions | None = None
    head: Head | None = None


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
        if self.task.kind.evaluation == "objective":
            return self._by_objective()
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
        as_read = np.argsort(official_order(task, "test", self.seed))
        predicted = fit.predicted[as_read]
        predictions = Predictions.of_classes(predicted, labels, _document_lengths(task))
        predictions = predictions.with_classes(task.classes, softmax_log_odds(fit.logits[as_read])).with_ids(
            *_test_ids(task)
        )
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
        head = Head(task.kind.features, fit.layers, ClassObjective(len(task.classes)))
        return ProbeScores(metrics, details, predictions, head)

    def _by_objective(self) -> ProbeScores:
        """A probe that learns a dataset's labels by their own objective.

        For a pair, validation also chooses whether it sees the two vectors themselves, or only how they compare.
        """
        task, task_type = self.task, str(self.task.kind.task_type)
        labels = {split: self._labels(task_type, split) for split in task.splits}
        parts = {split: part_vectors(rows, self.lookup) for split, rows in task.splits.items()}
        objective = objective_for(task_type, len(task.classes)).fitted(labels["train"])

        def fit(features: Features) -> penalised.PenalisedFit:
            train, dev = (
                (combine(features, parts[split]), objective.targets(labels[split])) for split in ("train", "dev")
            )
            blocks = train[0].shape[1] // parts["train"][0].shape[1]
            options: dict[str, Any] = {"hidden": self.protocol.hidden, "seed": self.seed, "progress": self.progress}
            return penalised.fit(train, dev, objective, blocks=blocks, device=self.device, **options)

        candidates: list[Features] = ["symmetric", task.kind.features] if task.kind.parts == 2 else [task.kind.features]
        fits = {features: fit(features) for features in candidates}
        features = min(fits, key=lambda features: fits[features].dev_loss)
        chosen = fits[features]

        def outputs(split: str) -> np.ndarray:
            rows = torch.from_numpy(combine(features, parts[split])).to(self.device)
            return classifier.outputs_of(chosen.layers, rows).cpu().numpy()

        dev, test = labels["dev"], labels["test"]
        of_dev, of_test = outputs("dev"), outputs("test")
        objective = objective.calibrated(of_dev, dev)
        validation = objective.validation_score(objective.decode(of_dev, dev), dev)
        metrics = {TASK_TYPES[task_type].target.validation_metric: validation}
        metrics |= objective.test_metrics(objective.decode(of_test, test), test, labels["train"])
        strengths = [{"l2": l2, "dev_loss": loss} for l2, loss in chosen.dev_loss_by_l2.items()]
        details = {"hidden": self.protocol.hidden, "features": features, "l2": chosen.l2, "strengths": strengths}
        predictions = objective.kept(of_test, test, task.classes).with_ids(*_test_ids(task))
        return ProbeScores(
            metrics, details | objective.details(), predictions, Head(features, chosen.layers, objective)
        )

    def _labels(self, task_type: str, split: str) -> Documents:
        """A split's labels as an objective takes them, with each row as a document."""
        rows = self.task.splits[split]
        labels = label_array(task_type, [json.loads(row.label) for row in rows], len(self.task.classes))
        return Documents(task_type, np.ones(len(rows), np.int64), np.arange(len(rows)), labels)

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


def _test_ids(task: ProbeTask) -> tuple[list[str], list[str] | None]:
    """The names of the test documents and their groups. On a dataset's labels, those that the models give them too."""
    rows = iter(task.splits["test"])
    documents = [list(itertools.islice(rows, length)) for length in _document_lengths(task)]
    texts = [Example(tuple(text for row in own for part in row.parts for text in part)) for own in documents]
    if task.kind.task_type is None:
        return ["\n".join(example.sentences) for example in texts], None
    return [own[0].origin for own in documents], TASK_TYPES[task.kind.task_type].test_groups(texts)


def _document_lengths(task: ProbeTask) -> list[int]:
    """The lengths of the runs of test rows from one text. They are not independent, so they are resampled together."""
    rows = task.splits["test"]
    texts = [row.origin or index // task.kind.block for index, row in enumerate(rows)]
    return [len(list(run)) for _, run in itertools.groupby(texts)]
