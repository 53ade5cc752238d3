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
    assert re.findall(r"^warning: (\w+)", done.stderr, re.MULTILINE) == ["labelling", "Tuning"]
    return project.folder / "report"


def winner_of_run_off(runs):
    """The rate with the best mean on validation, of those that ran on several of the seeds that are not reported."""
    on_validation = {}
    for run in runs:
        if run["params"]["seed"] >= 1000:
            on_validation.setdefault(run["params"]["lr"], []).append(run["metrics"]["dev_accuracy"])
    finalists = {rate: statistics.mean(scores) for rate, scores in on_validation.items() if len(scores) > 1}
    return max(finalists, key=finalists.get)


def test_the_manual_gives_each_pair_that_is_no_correlation_with_its_verdict(rebuilt):
    interval = r"-?\d+\.\d+ \[-?\d+\.\d+, -?\d+\.\d+\]"
    page = (ROOT / "docs/larger-study.md").read_text().replace("*", "")
    quoted = [
        (rule, numbers, verdict.lower())
        for rule, cells in re.findall(r"^\| (\d+\.\d+)\. (.*)", page, re.MULTILINE)
        for verdict, numbers in re.findall(rf"\| ([\w ]+): ({interval})", cells)
    ]
    lines = (rebuilt / "appendix/scorecard_pairs.md").read_text().replace("\\", "").splitlines()
    pattern = rf"\| (\d+\.\d+) .*\| +({interval}) +\| (holds|does not hold|open)"
    given = [match.groups() for line in lines if "Spearman" not in line and (match := re.match(pattern, line))]
    assert len(given) == 29 and sorted(quoted) == sorted(given)


def test_the_readme_gives_the_leads_that_the_runs_at_the_run_offs_rates_give():
    runs = [run for run in results_in(STUDY / "results.zip") if run["stage"] == "sentence_model"]

    def accuracy(**entry):
        own = [run for run in runs if (entry | {"layer": "last", "pooling": "mean"}).items() <= run["params"].items()]
        rate = winner_of_run_off(own)
        reported = [run for run in own if run["params"]["lr"] == rate and run["params"]["seed"] < 1000]
        assert len(reported) == 8
        return statistics.mean(run["metrics"]["test_accuracy"] for run in reported)

    nips, stories = (
        accuracy(encoder="bert", dataset=name) - accuracy(encoder="sbert_nli", dataset=name)
        for name in ("nips", "rocstories")
    )
    readme = (ROOT / "README.md").read_text()
    assert f"costs {nips:.1f} points" in readme and f"and {stories:.1f} on ordering" in readme


def test_a_score_after_simcse_is_the_mean_over_four_trainings_at_the_rate_that_won_the_run_off(rebuilt):
    entry = {"encoder": "tiny_200", "layer": 2, "dataset": "rocstories"}
    runs = [run for run in results_in(STUDY / "results.zip") if entry.items() <= run["params"].items()]
    runs = [run for run in runs if run["stage"] == "sentence_model"]
    reported = [run for run in runs if run["params"]["seed"] < 1000]
    assert [run["params"]["lr"] for run in reported] == [winner_of_run_off(runs)] * 4
    assert len({vectors for run in reported for vectors in run["needs"].values()}) == 4

    rows = rows_of(rebuilt / "tables/maturity_accuracy.csv")
    [row] = (row for row in rows if (row["steps"], row["layer"], row["dataset"]) == ("200", "2", "rocstories"))
    assert float(row["mean"]) == pytest.approx(statistics.mean(run["metrics"]["test_accuracy"] for run in reported))


def test_the_archive_carries_the_rules_that_stand_beside_it():
    carried = report_file.for_sweep(archive.read(STUDY / "results.zip").manifest)
    assert carried.file == report_file.load(STUDY / "findings.yaml").file
