"""A dataset with `folds`: a run for each fold, a setting chosen within each, and one score over all its documents."""

import json
import random
from collections import Counter
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from sentlm import InputError, Sweep
from sentlm.api import reporting
from sentlm.api.planning import plan_named
from sentlm.predictions import Predictions
from sentlm.report import trace
from sentlm.sweep.store.paths import Store
from tests.report import planted
from tests.tuning_records import record_choices

TEXTS = [f"Review number {number}" for number in range(62)]
LABELS = [("bad", "good", "good", "mixed")[number % 4] for number in range(62)]
SIZES = {"reviews#1": 21, "reviews#2": 30, "reviews#3": 11, "plain": 12}
FIT = {
    "stage": "sentence_model",
    "grid": {"dataset": ["reviews", "plain"], "encoder": ["sharp", "blunt"]},
    "tune": {"lr": [1, 2]},
    "repeats": 2,
}


@pytest.fixture
def write(project):
    """Writes a sweep with two datasets, one of them in folds, and two encoders whose vectors are stored."""
    rows = (f"{text},{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    project.write("reviews.csv", "text,label\n" + "".join(rows))
    project.write("sentences.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    chance, signal = np.random.default_rng(0), np.eye(3)[np.unique(LABELS, return_inverse=True)[1]]
    for name, strength in (("sharp", 3), ("blunt", 0)):
        np.save(project.folder / f"{name}.npy", (strength * signal + chance.normal(size=signal.shape)).astype("f4"))
    reviews = {"task": "classification", "path": "reviews.csv"}
    head = {
        "datasets": {"reviews": reviews | {"folds": 3}, "plain": reviews},
        "encoders": {name: {"vectors": f"{name}.npy", "sentences": "sentences.jsonl"} for name in ("sharp", "blunt")},
    }
    return lambda experiment, **more: project.write("study.yaml", head | {"experiments": {"fit": experiment}} | more)


@pytest.fixture
def planned(project, write):
    def plan(experiment, **more):
        manifest = plan_named(str(write(experiment, **more)), [], Store(project.store), None).manifest
        return replace(manifest, code="a" * 16)

    return plan


def made_up(params):
    """Unequal folds, in which rate 1 is best on the first fold's validation split, and rate 2 on any other."""
    data = params.get("fold", params["dataset"])
    labels = random.Random(data).choices(range(3), [6, 3, 1], k=SIZES[data])
    chance = random.Random(f"{data} {params['encoder']} {params['lr']} {params['seed']}")
    predicted = [label if chance.random() < 0.6 else chance.randrange(3) for label in labels]
    return labels, predicted, -params["lr"] if data == "reviews#1" else params["lr"]


def answer(_, params):
    if "lr" not in params:
        return {"metrics": {}}
    labels, predicted, dev = made_up(params)
    predictions = Predictions.of_classes(predicted, labels)
    metrics = {name: predictions.score(name) for name in predictions.metrics} | {"dev_accuracy": dev}
    return {
        "metrics": metrics,
        "predictions": predictions,
        "details": {"dev_curve": [0, dev], "task": "classification", "data": {"test": len(labels)}},
    }


def on_all_documents(encoder, seed):
    """The labels and the predictions of each fold's own best rate."""
    runs = [
        made_up({"dataset": "reviews", "fold": f"reviews#{fold}", "encoder": encoder, "lr": lr, "seed": seed})
        for fold, lr in ((1, 1), (2, 2), (3, 2))
    ]
    return [label for run in runs for label in run[0]], [label for run in runs for label in run[1]]


def test_each_fold_is_the_run_that_its_name_gives_and_all_share_one_embedding(planned):
    fit, embed = planned(FIT).blocks
    assert Counter(fit.arguments_of(cell)["dataset"] for cell in range(len(fit.ids))) == dict.fromkeys(SIZES, 8)
    by_name = planned(FIT | {"grid": FIT["grid"] | {"dataset": list(SIZES)}}).blocks[0]
    assert sorted(fit.ids) == sorted(by_name.ids) and by_name.folded is None
    assert len(embed.ids) == 2 * 2


@pytest.mark.parametrize("stage", ["sentence_model", "probe"])
@pytest.mark.parametrize(("standardize", "embeddings"), [(False, 1), (True, 3)])
def test_vectors_that_are_standardised_are_fitted_on_each_folds_own_train(planned, stage, standardize, embeddings):
    data = {"dataset": "reviews"} if stage == "sentence_model" else {"task": "corpus/labels/reviews"}
    fit, embed = planned({"stage": stage, "params": data | {"encoder": "sharp", "standardize": standardize}}).blocks
    assert (len(set(fit.ids)), len(embed.ids)) == (3, embeddings)


@pytest.mark.parametrize("protocol", ["full", "winner"])
def test_settings_are_chosen_within_folds_and_scored_on_all_documents(project, planned, tmp_path, protocol):
    manifest = planned(FIT | {"protocol": protocol})
    store = planted.plant(project.store, manifest, answer)
    record_choices(store, manifest)
    exported = reporting.export("study", store.root, tmp_path / "study.zip", None, False).path
    for name in ("study", exported):
        report = planted.report_of(store, name)
        assert not report.gaps
        [experiment] = report.experiments
        assert [str(entry) for entry in experiment.entries] == [
            f"dataset={dataset} encoder={encoder}" for dataset in ("reviews", "plain") for encoder in ("sharp", "blunt")
        ]
        assert [entry.setting["lr"] for entry in experiment.entries] == ["1/2/2", "1/2/2", "2", "2"]
        sharp = [on_all_documents("sharp", seed) for seed in (0, 1)]
        f1 = report.scores.measured(experiment, "test_macro_f1")[0]
        assert (f1.value, f1.n) == (pytest.approx(fmean(100 * f1_score(*run, average="macro") for run in sharp)), 2)
        assert report.scores.detail(f1, "dev_curve") == [0, pytest.approx(1)]
        assert report.scores.detail(f1, "data")["test"] == 21, "a fold has 20.67 documents on average"
        assert experiment.choice_in_words.startswith("within each fold where a dataset has folds, ")
        assert "within each of 3 folds" in trace.of_entry(f1.entry)["chosen"]

        [compared, _] = reporting.compare(str(name), store.root, "encoder=sharp", "encoder=blunt").items
        gaps = [
            100 * (accuracy_score(*on_all_documents("sharp", seed)) - accuracy_score(*on_all_documents("blunt", seed)))
            for seed in (0, 1)
        ]
        assert compared["difference"] == pytest.approx(fmean(gaps))
        assert "s" not in compared["marks"], "it is tested over the documents"


def test_a_seed_that_lacks_a_fold_is_left_out_whole(project, planned):
    def all_but_one(experiment, params):
        return None if (params.get("fold"), params.get("seed")) == ("reviews#2", 0) else answer(experiment, params)

    report = planted.report_of(planted.plant(project.store, planned(FIT), all_but_one), "study")
    point = report.scores.measured(report.experiments[0], "test_accuracy")[0]
    assert (point.value, point.n) == (pytest.approx(100 * accuracy_score(*on_all_documents("sharp", 1))), 1)
    assert "repeats are missing in 2 of 4 entries" in planted.warnings_of(report)


def test_each_fold_has_a_shortlist_of_its_own(planned):
    options = {"protocol": "shortlist", "shortlist": {"size": 1, "pilots": 1, "per": []}}
    pilot = planned(FIT | options).blocks[1]
    assert {pilot.arguments_of(cell)["dataset"] for cell in range(len(pilot.ids))} == set(SIZES)


@pytest.mark.parametrize(
    ("changes", "more", "said"),
    [
        ({"grid": {"encoder": ["sharp"]}, "tune": {"dataset": ["reviews", "plain"]}}, {}, "is not tuned"),
        ({}, {"max_runs": 20}, "with its folds this has 32 runs, and the limit is 20"),
    ],
)
def test_folds_that_cannot_work_are_refused_with_their_place(planned, changes, more, said):
    with pytest.raises(InputError, match=rf"study\.yaml:\d+: .*{said}"):
        planned(FIT | changes, **more)


@pytest.mark.slow
@pytest.mark.parametrize(
    "experiment",
    [
        {"stage": "probe", "params": {"task": "corpus/labels/reviews"}},
        {"stage": "sentence_model", "params": {"dataset": "reviews", "model_layers": 1, "model_width": 8, "epochs": 1}},
    ],
    ids=lambda experiment: experiment["stage"],
)
def test_real_runs_test_every_document_once(project, write, experiment):
    study = Sweep(write(experiment | {"grid": {"encoder": ["sharp", "blunt"]}}), store=project.store)
    assert study.run(workers=1).done == 2 * (1 + 3)
    predictions = study.predictions(encoder="sharp")
    assert sorted(predictions["text"]) == sorted(TEXTS)
    report = planted.report_of(Store(project.store), "study")
    sharp, _ = report.scores.measured(report.experiments[0], "test_accuracy")
    assert sharp.value == pytest.approx(100 * predictions["correct"].mean())


def test_a_report_neither_chooses_across_folds_nor_decides_on_one_repeat(project, planned):
    store = planted.plant(project.store, planned(FIT | {"repeats": 1}), answer)
    sides = "left: {from: fit, where: {encoder: sharp, dataset: reviews}}, above: 0"
    findings = project.write("findings.yaml", f"findings: [{{claim: c, rules: [{{says: s, {sides}}}]}}]")
    row = planted.record(planted.report_of(store, "study", findings), "scorecard", rule="1.1")
    assert row["low"] > 0 and row["verdict"] == "open: needs more seeds"
    choosing = project.write("choosing.yaml", "tables: {t: {from: fit, choose: encoder, rows: dataset}}")
    with pytest.raises(InputError, match=r"would see the test documents.*under the experiment's `tune`"):
        planted.report_of(store, "study", choosing)
