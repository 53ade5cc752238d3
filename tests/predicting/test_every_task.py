"""Every task on each of the three stages: its metrics, and its model from the store and from a saved folder."""

import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import f1_score, mean_squared_error
from sklearn.preprocessing import MultiLabelBinarizer

from sentlm.data.datasets.example_ids import example_ids
from sentlm.models.documents import Documents
from sentlm.models.downstream_training import Problem
from sentlm.predictions import Predictions, hashed
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.sweep.store import results
from sentlm.sweep.store.paths import Store
from tests.predicting.invented import NOUNS, TASKS
from tests.support import catalogue_with

STAGES = ["probe", "sentence_model", "token_model"]
ENTRIES = [(stage, task) for stage in STAGES for task in TASKS if (stage, task) != ("probe", "ordering")]


def terms(stage, task):
    return {"experiment": stage, **({"task": f"corpus/labels/{task}"} if stage == "probe" else {"dataset": task})}


def rows_of(project, task, split="test"):
    return [json.loads(line) for line in (project.folder / task / f"{split}.jsonl").read_text().splitlines()]


def kept_by(project, run_id):
    store = Store(project.store)
    return Predictions.decode(results.read_predictions(store, results.read(store, run_id)))


def shuffles(lengths):
    """The order in which a run is shown the sentences of each test document."""
    lengths = np.array(lengths)
    test = Documents("ordering", lengths, np.arange(lengths.sum()), np.concatenate([np.arange(n) for n in lengths]))
    shown = Problem(splits={"test": test}, objective=None, inputs=None).held_out("test")
    return np.split(shown.labels, lengths.cumsum()[:-1])


def file_to_label(project, task):
    """The test split without its labels, and for ordering as the run saw it. Also its items' places in the split."""
    rows = [{key: value for key, value in row.items() if "label" not in key} for row in rows_of(project, task)]
    order = slice(None)
    if task == "ordering":
        lengths = [len(row["sentences"]) for row in rows]
        shown = shuffles(lengths)
        rows = [{"sentences": [row["sentences"][at] for at in own]} for row, own in zip(rows, shown, strict=True)]
        order = np.concatenate([start + own for start, own in zip(np.cumsum([0, *lengths]), shown, strict=False)])
    return project.write(f"new/{task}.jsonl", "".join(json.dumps(row) + "\n" for row in rows)), order


def assert_as_kept(out, kept, order):
    frame = pd.read_json(out, lines=True, precise_float=True)
    shares = [name for name in frame if name.startswith("probability_")]
    if "predicted_sentences" in frame:
        frame = frame.explode(["predicted", *shares])
    assert [name.removeprefix("probability_").casefold() for name in shares] == list(kept.classes)
    if kept.kind == "values":
        assert frame["predicted"].tolist() == pytest.approx(kept.predicted, abs=1e-3)
    elif kept.kind == "orders":
        assert frame["predicted"].tolist() == kept.predicted[order].tolist()
    elif kept.kind == "label_sets":
        assert frame["predicted"].tolist() == [np.array(kept.classes)[row].tolist() for row in kept.predicted]
    else:
        assert frame["predicted"].str.casefold().tolist() == [kept.classes[number] for number in kept.predicted]
    if shares:
        assert frame[shares].to_numpy(float) == pytest.approx(kept.probabilities, abs=1e-3)


@pytest.fixture(scope="module")
def models(sweep):
    return {entry: sweep.load(**terms(*entry)) for entry in ENTRIES}


@pytest.fixture(scope="module")
def saved(models, tmp_path_factory):
    """The folder of all the saved models, and what each says opens it."""
    folder = tmp_path_factory.mktemp("saved")
    return folder, {entry: model.save(folder / "-".join(entry)) for entry, model in models.items()}


@pytest.mark.parametrize("task", ["regression", "pair_regression"])
@pytest.mark.parametrize("stage", STAGES)
def test_the_metrics_of_scores_are_scipys(project, sweep, stage, task):
    frame = sweep.predictions(**terms(stage, task))
    true, given = [row["label"] for row in rows_of(project, task)], frame["predicted"]
    mean = np.mean([row["label"] for row in rows_of(project, task, "train")])
    metrics = project.records()[frame["id"][0]]["metrics"]
    assert frame["label"].tolist() == true
    assert metrics == pytest.approx(
        {
            "dev_spearman": metrics["dev_spearman"],
            "test_spearman": 100 * stats.spearmanr(true, given).statistic,
            "test_pearson": 100 * stats.pearsonr(true, given).statistic,
            "test_mse": mean_squared_error(true, given),
            "constant_mse": mean_squared_error(true, [mean] * len(true)),
        }
    )


@pytest.mark.parametrize("stage", STAGES)
def test_the_metrics_of_label_sets_are_scikit_learns_at_the_best_threshold_on_validation(project, sweep, models, stage):
    frame, flags = sweep.predictions(**terms(stage, "multilabel")), MultiLabelBinarizer(classes=NOUNS[:3]).fit_transform
    true, record = flags([row["labels"] for row in rows_of(project, "multilabel")]), project.records()[frame["id"][0]]
    for average in ("micro", "macro"):
        expected = 100 * f1_score(true, flags(frame["predicted"]), average=average)
        assert record["metrics"][f"test_{average}_f1"] == pytest.approx(expected)
    assert record["metrics"]["constant_micro_f1"] == pytest.approx(100 * f1_score(true, 1 + 0 * true, average="micro"))
    dev = rows_of(project, "multilabel", "dev")
    shares = models[stage, "multilabel"].predict([row["text"] for row in dev]).filter(like="probability").to_numpy()

    def f1_above(threshold):
        true, given = flags([row["labels"] for row in dev]), shares > threshold
        return 200 * (true & given).sum() / (true.sum() + given.sum())

    best = max(map(f1_above, [0, *shares.ravel()]))
    assert record["metrics"]["dev_micro_f1"] == pytest.approx(best) == f1_above(record["details"]["threshold"])


def test_each_dataset_of_an_experiment_is_tuned_on_the_metric_of_its_own_task(sweep, models):
    runs = sweep.results().query("experiment == 'sentence_model'")
    for task, metric in [("regression", "dev_spearman"), ("multilabel", "dev_micro_f1"), ("nli", "dev_accuracy")]:
        own = runs[runs["dataset"] == task].set_index("id")[metric]
        assert own.nunique() == 2 and models["sentence_model", task].run_id == own.idxmax()


def test_the_report_shows_each_tasks_main_metric_and_baseline(sweep, tmp_path, recwarn):
    text = (sweep.report(tmp_path, tables_only=True) / "report.md").read_text().replace("\\", "")
    assert all(name in text for name in ("test_spearman", "test_micro_f1", "MSE of the training mean"))
    assert not [str(warning.message) for warning in recwarn if "select" in str(warning.message)]


@pytest.mark.parametrize("task", ["pair_regression", "multilabel"])
def test_a_comparison_of_single_runs_is_paired_on_the_test_documents(sweep, recwarn, task):
    [row] = sweep.compare(
        f"experiment=token_model,dataset={task}", f"experiment=probe,task=corpus/labels/{task}"
    ).itertuples()
    assert 0 < row.p <= 1


@pytest.mark.parametrize("task", ["labelling", "nli", "multilabel"])
def test_all_stages_know_a_document_by_its_examples_id(project, models, task):
    catalogue = catalogue_with(project.folder, datasets={"mine": {"task": task, "path": task}})
    expected = hashed(example_ids(load_dataset(dataset_input(catalogue, "mine").location))["test"]).tolist()
    assert [kept_by(project, models[stage, task].run_id).ids.tolist() for stage in STAGES] == [expected] * 3


@pytest.mark.parametrize(("stage", "task"), ENTRIES)
def test_predicting_the_test_split_gives_the_kept_predictions(project, models, tmp_path, stage, task):
    model, (path, order) = models[stage, task], file_to_label(project, task)
    model.predict_file(path, tmp_path / "out.jsonl")
    assert_as_kept(tmp_path / "out.jsonl", kept_by(project, model.run_id), order)
    assert model.metrics == pytest.approx(project.records()[model.run_id]["metrics"])


@contextlib.contextmanager
def moved_away(*folders):
    for folder in folders:
        folder.rename(folder.with_suffix(".away"))
    try:
        yield
    finally:
        for folder in folders:
            folder.with_suffix(".away").rename(folder)


def test_so_does_each_saved_folder_in_a_process_without_the_store_or_the_encoder(project, models, saved, tmp_path):
    files = {task: file_to_label(project, task) for task in TASKS}
    work = [
        [str(saved[0] / f"{stage}-{task}"), str(files[task][0]), f"{stage}-{task}.jsonl"] for stage, task in ENTRIES
    ]
    script = f"import sentlm\nfor folder, file, out in {work}: sentlm.Model.load(folder).predict_file(file, out)"
    with moved_away(project.store, project.folder / "bert"):
        subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"}, check=True
        )
    assert len(list(tmp_path.iterdir())) == len(ENTRIES)  # and no store
    for stage, task in ENTRIES:
        assert_as_kept(tmp_path / f"{stage}-{task}.jsonl", kept_by(project, models[stage, task].run_id), files[task][1])


def assert_logits_as_kept(logits, kept):
    if kept.kind == "values":
        assert logits[:, 0] == pytest.approx(kept.predicted, abs=2e-3)
    else:
        shares = special.softmax(logits, axis=1) if kept.kind == "classes" else special.expit(logits)
        assert shares == pytest.approx(kept.probabilities, abs=1e-3)


@pytest.mark.parametrize("task", ["classification", "nli", "multilabel", "regression", "pair_regression"])
def test_transformers_opens_a_token_model_as_a_classifier(project, models, saved, task):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder, model = saved[0] / f"token_model-{task}", models["token_model", task]
    assert "AutoModelForSequenceClassification" in saved[1]["token_model", task]
    theirs, report = AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and list(theirs.config.id2label.values()) == (model.classes or ["score"])
    rows = rows_of(project, task)
    texts = [[row[key] for row in rows] for key in ("text", "premise", "hypothesis") if key in rows[0]]
    logits = theirs(**AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")).logits
    assert_logits_as_kept(logits.detach().numpy(), kept_by(project, model.run_id))


@pytest.mark.parametrize("task", ["classification", "labelling", "multilabel", "regression"])
def test_sentence_transformers_opens_a_probe_with_its_prompt_layer_and_standardisation(project, models, saved, task):
    from sentence_transformers import SentenceTransformer

    assert "SentenceTransformer" in saved[1]["probe", task]
    texts = [text for row in rows_of(project, task) for text in row.get("sentences") or [row["text"]]]
    logits = SentenceTransformer(str(saved[0] / f"probe-{task}"), device="cpu").encode(texts)
    assert_logits_as_kept(logits, kept_by(project, models["probe", task].run_id))


def test_no_library_is_said_to_open_what_it_cannot_compute(saved):
    folder, openers = saved
    assert openers["probe", "nli"] is openers["sentence_model", "regression"] is None
    assert "AutoModel.from" in openers["token_model", "labelling"]
    assert not (folder / "probe-nli/modules.json").exists()
