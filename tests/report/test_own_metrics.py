"""Metrics that a report file names as functions of the predictions."""

import json

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from sentlm.api import reporting
from sentlm.errors import InputError
from sentlm.predictions import Predictions
from tests.report.planted import record

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 2, 150)
PREDICTED = LABELS ^ (RANDOM.random((2, 2, 150)) < np.array([[[0.1]], [[0.3]]]))
MODULE = """
import pathlib
import numpy as np

pathlib.Path(__file__).with_name("imported").touch()

def matthews(predictions):
    return np.corrcoef(predictions.labels, predictions.predicted)[0, 1]

def wrong(predictions):
    return 100 * np.mean(predictions.labels != predictions.predicted)

def needs_probabilities(predictions):
    return predictions.probabilities[:, 1].mean()

def several(predictions):
    return predictions.labels

def whole_only(predictions):
    assert len(predictions.labels) == 150
    return matthews(predictions)
"""
TABLES = """
tables:
  own: {from: fit, metric: test_own, rows: model, bold_best: model}
  recorded: {from: fit, rows: model}
"""


@pytest.fixture
def own(study, request):
    """Gives the path of a report file whose `test_own` is a function. Each test has a module of its own name."""

    def answer(name, model, seed):
        kept = Predictions.of_classes(PREDICTED[model, seed], LABELS)
        return {"metrics": {"test_accuracy": kept.score("test_accuracy")}, "predictions": kept}

    module = f"metrics_{abs(hash(request.node.name))}"
    study.plant(answer, fit={"grid": {"model": [0, 1]}, "repeats": 2}).project.write(f"{module}.py", MODULE)

    def write(function, name="test_own", **keys):
        declared = {"function": f"{module}:{function}", **keys} if keys else f"{module}:{function}"
        return str(study.project.write("report.yaml", f"metrics: {json.dumps({name: declared})}{TABLES}"))

    return write


def compared(study, file, metric="test_own"):
    return reporting.compare("study", study.store.root, "model=0", "model=1", metric=metric, file=file).items[0]


def test_it_fills_a_table_from_the_kept_predictions(study, own):
    report = reporting.build_report("study", study.store.root, own("matthews"), False)
    theirs = [matthews_corrcoef(LABELS, run) for run in PREDICTED[1]]
    row = record(report, "own", model="1")
    assert (row["mean"], row["sd"]) == pytest.approx((np.mean(theirs), np.std(theirs, ddof=1))) and row["best_p"] < 0.5


def test_it_is_tested_like_the_recorded_metric_that_it_mirrors(study, own):
    file = own("wrong", mode="min")
    errors, accuracy = compared(study, file), compared(study, file, "test_accuracy")
    assert (
        errors["difference"] == pytest.approx(-accuracy["difference"]) and errors["resampled"] == accuracy["resampled"]
    )
    assert errors["high"] - errors["low"] == pytest.approx(accuracy["high"] - accuracy["low"], rel=0.1)
    report = reporting.build_report("study", study.store.root, file, False)
    assert [row[1].strong for row in report.tables["own"].rows] == [True, False]


@pytest.mark.parametrize(
    ("function", "name", "message"),
    [
        ("needs_probabilities", "test_own", r"raised TypeError at .*metrics_\d+\.py:14"),
        ("several", "test_own", "returned a ndarray. Make it return one number"),
        ("mathews", "test_own", "Did you mean 'matthews'"),
        ("not a name", "test_own", "names no function. Write module:name"),
        ("matthews", "test_accuracy", "records a metric test_accuracy itself"),
        ("matthews", "test_owm", "Did you mean 'test_owm'"),
    ],
)
def test_a_mistake_is_named(study, own, function, name, message):
    with pytest.raises(InputError, match=message):
        compared(study, own(function, name), "test_accuracy" if name == "test_accuracy" else "test_own")


def test_one_that_fails_on_part_of_the_test_set_is_shown_but_not_tested(study, own):
    item = compared(study, own("whole_only"))
    assert item["difference"] > 0 and "not defined on every part" in item["untested"]


def test_an_archive_runs_no_code_unless_a_file_here_names_it(study, own, tmp_path):
    project, file = study.project, own("matthews")
    path = reporting.export("study", study.store.root, project.folder / "study.zip", file, False).path
    (project.folder / "imported").unlink()
    project.env["PYTHONPATH"] = str(project.folder)
    done = project.sentlm("report", path, "--tables-only", "--out", "out")
    assert "an archive runs no code" in " ".join(done.stderr.split())
    assert {path.stem for path in (project.folder / "out/tables").glob("*.md")} == {"recorded"}
    assert (
        "runs no code" in project.sentlm("compare", path, "model=0", "model=1", "--metric", "test_own", status=2).stderr
    )
    project.sentlm("import", path, "--store", tmp_path / "other")
    project.sentlm("report", "study", "--store", tmp_path / "other", "--tables-only", "--out", "out")
    assert not (project.folder / "imported").exists()
    assert reporting.compare(str(path), None, "model=0", "model=1", metric="test_own", file=file).items == [
        compared(study, file)
    ]
