"""A new kind of target needs only a `Target` and an `Objective`. Here it is a text's or a pair's rating."""

import json
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sentlm.data.task_types import TASK_TYPES, PairTask, Target, TextTask
from sentlm.errors import InputError
from sentlm.models.objectives import OBJECTIVES, Objective
from sentlm.predictions import Predictions
from sentlm.runtime import Execution
from sentlm.stages.downstream import task_reporting
from sentlm.stages.inputs.datasets import dataset_input, dataset_summary, load_dataset
from sentlm.stages.probe import Probe
from sentlm.stages.sentence_model import SentenceModel
from sentlm.stages.token_model import TokenModel
from sentlm.text import fault, number
from tests.support import catalogue_with, run_stage
from tests.tiny import tiny_bert


class Rating(Target):
    """A number from 1 to 5."""

    name = "rating"
    validation_metric = "dev_pearson"
    test_metrics = ("test_pearson", "test_mse")
    baselines = {"mean_mse": "The mean"}

    def encode(self, document, class_ids):
        if (rating := number(document.labels[0])) is None:
            raise fault(document.path, document.line, "a rating must be a number.")
        return (rating,)

    def summary(self, dataset):
        return super().summary(dataset) | {"highest": max(example.labels[0] for example in dataset.splits["train"])}


class RatingObjective(Objective):
    def targets(self, documents):
        return documents.labels.astype(np.float32)

    def loss(self, outputs, targets):
        targets = torch.where(targets == self.padding, outputs[:, 0].detach(), targets)
        return F.mse_loss(outputs[:, 0], targets, reduction="sum")

    def decode(self, outputs, documents):
        return outputs[:, 0]

    def predictions(self, predicted, documents):
        return Predictions.of_scores({"test_mse": (predicted - documents.labels) ** 2})

    def validation_score(self, predicted, dev):
        return 100 * float(np.corrcoef(predicted, dev.labels)[0, 1])

    def test_metrics(self, predicted, test, train):
        return {
            "test_pearson": self.validation_score(predicted, test),
            "test_mse": self.predictions(predicted, test).score("test_mse"),
            "mean_mse": float(np.mean((train.labels.mean() - test.labels) ** 2)),
        }


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(TASK_TYPES, "rating", TextTask(Rating(), columns=(("text", "label"),)))
    monkeypatch.setitem(TASK_TYPES, "pair_rating", PairTask(Rating(), columns=(("premise", "hypothesis", "label"),)))
    monkeypatch.setitem(OBJECTIVES, "rating", RatingObjective)


RATINGS = {"one": 1.25, "two": 2, "three": 3, "four": 4, "five": 4.75}
CPU = Execution(gpus=0)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A word gives the rating, up to some noise. So hardly any test label occurs in training, as a class must."""
    folder, choose = tmp_path_factory.mktemp("ratings"), random.Random(0)
    rows = []
    for index in range(160):
        word = choose.choice(list(RATINGS))
        label = RATINGS[word] + choose.uniform(-0.2, 0.2)
        split = ["train", "train", "dev", "test"][index % 4]
        text = f"It is {word}."
        rows.append({"text": text, "premise": "The cat sat.", "hypothesis": text, "label": label, "split": split})
    (folder / "ratings.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tiny_bert(folder / "bert", layers=1, initializer_range=0.1)
    datasets = {
        task: {"task": task, "path": "ratings.jsonl", "as_published": True} for task in ("rating", "pair_rating")
    }
    return catalogue_with(folder, datasets=datasets, encoders={"tiny": {"model": "bert"}})


def test_its_labels_are_read_and_summarised(study):
    rows = [json.loads(line) for line in (study.base / "ratings.jsonl").read_text().splitlines()]
    ratings = [row["label"] for row in rows if row["split"] == "train"]
    dataset = load_dataset(dataset_input(study, "rating").location)
    assert [example.labels for example in dataset.splits["train"]] == [(rating,) for rating in ratings]
    summary = dataset_summary(study, "rating")
    assert (summary["classes"], summary["score_classes"], summary["highest"]) == ([], [], max(ratings))


def test_its_own_check_of_a_label_names_the_line(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nGood.,4.5\nBad.,low\nFine.,3\n")
    with pytest.raises(InputError, match="line 3: a rating must be a number"):
        dataset_input(catalogue_with(tmp_path, datasets={"mine": {"task": "rating", "path": "a.csv"}}), "mine")


@pytest.mark.parametrize("task", ["rating", "pair_rating"])
@pytest.mark.parametrize("kind", [SentenceModel, TokenModel])
def test_both_models_learn_it_and_give_the_metrics_that_it_names(study, kind, task):
    own = {"model_width": 32, "pooling": "mean", "standardize": True} if kind is SentenceModel else {}
    stage = kind(
        encoder="tiny",
        dataset=task,
        model_layers=1,
        epochs=12,
        batch_size=8,
        lr=0.005,
        dropout=0.0,
        test_epoch="last",
        **own,
    )
    metrics = run_stage(stage, study, execution=CPU).metrics
    assert metrics["test_pearson"] > 90 and metrics["test_mse"] < metrics["mean_mse"] / 4
    assert set(metrics) == {"dev_pearson", "test_pearson", "test_mse", "mean_mse"} <= set(task_reporting().metrics)
    assert "test_pearson" in task_reporting().headline


def test_the_probe_learns_it_by_its_objective(study, monkeypatch):
    probe = Probe(encoder="tiny", task="corpus/labels/rating", pooling="mean", standardize=True)
    assert run_stage(probe, study, execution=CPU).metrics["test_pearson"] > 90
    monkeypatch.setattr(Rating, "probe_evaluation", None)
    with pytest.raises(InputError, match="no probe learns the labels of the pair_rating task"):
        Probe(encoder="tiny", task="corpus/labels/pair_rating").needs(study)
