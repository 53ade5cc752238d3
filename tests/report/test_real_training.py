"""From real training runs to a comparison, and to predictions beside their examples."""

import json
import random
import zipfile

import pytest

import sentlm
from sentlm.api import error_analysis, reporting
from sentlm.errors import InputError
from sentlm.report.exhibits.completeness import count_runs
from tests.support import Project

pytestmark = pytest.mark.slow

ENCODERS = """
    import zlib

    import numpy as np

    def noisy(sentences, signal, salt):  # each sentence's class, under noise that is the encoder's own
        noise = [np.random.default_rng([zlib.crc32(each.encode()), salt]).standard_normal(8) for each in sentences]
        signs = np.array([1.0 if "method" in each else -1.0 for each in sentences])
        return (np.array(noise) + signal * signs[:, None] * np.eye(8)[0]).astype("float32")
"""
SWEEP = """
    encoders:
      strong: {function: "encoders_here:noisy", params: {signal: 1.5, salt: 1}}
      twin: {function: "encoders_here:noisy", params: {signal: 1.5, salt: 2}}
      weak: {function: "encoders_here:noisy", params: {signal: 0.5, salt: 3}}
    datasets:
      abstracts: {task: labelling, path: abstracts}
    experiments:
      fit:
        stage: sentence_model
        grid: {encoder: [strong, twin, weak], dataset: [abstracts]}
        repeats: 3
        params: {model_layers: 1, model_width: 64, epochs: 3, batch_size: 32, lr: 3e-3}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project, generator = Project(tmp_path_factory.mktemp("trained")), random.Random(0)
    for split, count in (("train", 160), ("dev", 30), ("test", 100)):
        lines = []
        for number in range(count):
            labels = generator.choices(["method", "result"], k=4)
            sentences = [f"The secret {label} {place} of {split} text {number}." for place, label in enumerate(labels)]
            lines.append(json.dumps({"sentences": sentences, "labels": labels}))
        project.write(f"abstracts/{split}.jsonl", "\n".join(lines))
    project.write("encoders_here.py", ENCODERS)
    project.write("study.yaml", SWEEP)
    project.sentlm("run", "study.yaml", "--workers", 1)
    return project


@pytest.mark.parametrize("metric", ["test_accuracy", "test_macro_f1"])
def test_compare_finds_the_planted_gap_and_not_the_null_one(trained, metric):
    [gap], [null] = (
        reporting.compare("study", trained.store, "encoder=strong", f"encoder={other}", metric=metric).items
        for other in ("weak", "twin")
    )
    assert gap["resampled"] == null["resampled"] == ["documents", "seeds"]
    assert gap["low"] < 24.2 < gap["high"] and gap["p"] < 0.05  # the best classifiers score 93.3 and 69.1
    assert null["low"] < 0 < null["high"] and null["p"] > 0.05


def test_predictions_stand_beside_their_examples(trained):
    study = sentlm.Sweep(trained.folder / "study.yaml", store=trained.store)
    frame = study.predictions(encoder="weak")
    assert len(frame) == 3 * 400
    for row in frame.itertuples():
        assert row.text == f"The secret {row.label} {row.position} of test text {row.document}."
    recorded = {run_id: result["metrics"].get("test_accuracy") for run_id, result in trained.records().items()}
    for run_id, rows in frame.groupby("id"):
        assert 100 * (rows["label"] == rows["predicted"]).mean() == pytest.approx(recorded[run_id])
    with pytest.raises(InputError, match="Did you mean 'weak'"):
        study.predictions(encoder="week")
    assert study.compare("encoder=strong", "encoder=weak")["low"].item() > 0


def test_an_archive_has_the_predictions_and_none_of_the_text(trained, tmp_path):
    path = str(reporting.export("study", trained.store, tmp_path / "study.zip", None, False).path)
    frame, [warning] = error_analysis.predictions_frame(path, None, {})
    assert len(frame) == 9 * 400 and frame["text"].isna().all() and "`text` is empty" in warning
    with zipfile.ZipFile(path) as archive:
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())


def test_the_reports_total_is_that_of_status_and_its_appendix_is_filled(trained):
    report = reporting.build_report("study", trained.store, None, False)
    assert count_runs(report.source, report.experiments).total == trained.status("study")["total"] == 12
    assert report.appendix["appendix/compute"].records[-1]["finished runs"] == 12
    assert report.appendix_charts["appendix/curves_fit"].rows == ["1", "2", "3"]
    assert "Majority: " in report.tables["fit"].notes[0]
