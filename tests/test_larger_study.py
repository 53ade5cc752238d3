"""The finished part of the study in analysis/study/larger, against its page in the manual and its exported runs."""

import re
import statistics

import pytest

from sentlm.report import report_file
from sentlm.report.results import archive
from tests.support import ROOT, Project
from tests.test_study import results_in, rows_of

STUDY = ROOT / "analysis" / "study" / "larger"


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("larger"))
    done = project.sentlm("report", STUDY / "results.zip", "--out", "report", "--tables-only")
    assert re.findall(r"^warning: (\w+)", done.stderr, re.MULTILINE) == ["downstream", "labelling", "token_level"]
    return project.folder / "report"


def test_the_manual_gives_each_pair_that_has_a_result_with_its_verdict(rebuilt):
    interval = r"-?\d+\.\d+ \[-?\d+\.\d+, -?\d+\.\d+\]"
    page = (ROOT / "docs/larger-study.md").read_text().replace("*", "")
    pairs = (rebuilt / "appendix/scorecard_pairs.md").read_text().replace("\\", "")
    given = re.findall(rf"\| +({interval}) +\| (\w+)", pairs)
    assert len(given) == 6
    assert [(numbers, verdict.lower()) for verdict, numbers in re.findall(rf"(\w+): ({interval})", page)] == given


def test_a_score_after_simcse_is_the_mean_over_four_trainings_at_the_rate_that_won_the_run_off(rebuilt):
    entry = {"encoder": "tiny_200", "layer": 2, "dataset": "rocstories"}
    runs = [run for run in results_in(STUDY / "results.zip") if entry.items() <= run["params"].items()]
    runs = [run for run in runs if run["stage"] == "sentence_model"]
    on_validation = {}
    for run in runs:
        if run["params"]["seed"] >= 1000:
            on_validation.setdefault(run["params"]["lr"], []).append(run["metrics"]["dev_accuracy"])
    finalists = {rate: statistics.mean(scores) for rate, scores in on_validation.items() if len(scores) > 1}
    reported = [run for run in runs if run["params"]["seed"] < 1000]
    assert [run["params"]["lr"] for run in reported] == [max(finalists, key=finalists.get)] * 4
    assert len({vectors for run in reported for vectors in run["needs"].values()}) == 4

    rows = rows_of(rebuilt / "tables/maturity_accuracy.csv")
    [row] = (row for row in rows if (row["steps"], row["layer"], row["dataset"]) == ("200", "2", "rocstories"))
    assert float(row["mean"]) == pytest.approx(statistics.mean(run["metrics"]["test_accuracy"] for run in reported))


def test_the_archive_carries_the_rules_that_stand_beside_it():
    carried = report_file.for_sweep(archive.read(STUDY / "results.zip").manifest)
    assert carried.file == report_file.load(STUDY / "findings.yaml").file
