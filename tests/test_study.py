"""The measured study in analysis/study: its tables follow from its exported results alone."""

import csv
import json
import re
import statistics
import subprocess
import zipfile

import pytest

from sentlm.api.reporting import build_report
from sentlm.report import report_file
from sentlm.report.results import archive
from tests.support import ROOT, Project, require

STUDY = ROOT / "analysis" / "study"


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """The report, made with no store, no data and no models."""
    project = Project(tmp_path_factory.mktemp("study"))
    project.env["HF_HUB_CACHE"] = str(project.folder / "no models")
    project.sentlm("report", STUDY / "results.zip", "--out", "report", "--tables-only", "--strict")
    assert not project.store.exists()
    return project.folder / "report"


@pytest.fixture(scope="module")
def results():
    with zipfile.ZipFile(STUDY / "results.zip") as opened:
        return [json.loads(line) for line in opened.read("results.jsonl").splitlines()]


def test_the_tables_that_are_kept_are_the_ones_that_the_results_give(rebuilt):
    def tables(folder):
        return {path.name: path.read_text() for path in folder.glob("*/*") if path.suffix in (".md", ".tex")}

    assert tables(rebuilt) == tables(STUDY / "report") != {}


def test_each_accuracy_is_the_mean_over_seeds_of_the_rate_that_won_on_validation(rebuilt, results):
    with (rebuilt / "tables/representations.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == 8 * 3
    for row in rows:
        entry = {axis: row[axis] for axis in ("encoder", "layer", "pooling", "dataset")}
        runs = [
            each for each in results if each["stage"] == "sentence_model" and entry.items() <= each["params"].items()
        ]
        firsts = [each for each in runs if each["params"]["seed"] == 0]
        rate = max(firsts, key=lambda each: (each["metrics"]["dev_accuracy"], -each["params"]["lr"]))["params"]["lr"]
        scores = [each["metrics"]["test_accuracy"] for each in runs if each["params"]["lr"] == rate]
        assert (len(firsts), len(scores)) == (4, 4)
        expected = statistics.mean(scores), statistics.stdev(scores)
        assert (float(row["mean"]), float(row["sd"])) == pytest.approx(expected)


def test_the_archive_carries_todays_report_file():
    carried = report_file.for_sweep(archive.read(STUDY / "results.zip").manifest)
    assert carried.file == report_file.load(ROOT / "analysis/paper.yaml").file


def test_the_released_archive_has_the_same_results_and_still_gives_its_tables(results, rebuilt, tmp_path):
    shown = subprocess.run(["git", "show", "2cd1bba:analysis/study/results.zip"], cwd=ROOT, capture_output=True)
    require(shown.returncode == 0, "needs the git history back to the first release")
    (tmp_path / "released.zip").write_bytes(shown.stdout)
    report = build_report(str(tmp_path / "released.zip"), None, None, False)
    assert [report.source.read(each["id"]) for each in results] == results and not report.gaps
    with (rebuilt / "tables/representations.csv").open() as stream:
        means = [float(row["mean"]) for row in csv.DictReader(stream)]
    assert [row["mean"] for row in report.tables["representations"].records] == pytest.approx(means)


def test_the_manual_quotes_the_report(rebuilt):
    quoted = re.findall(r"\d+\.\d+ ± \d+\.\d+", (ROOT / "docs/study.md").read_text())
    assert quoted and set(quoted) <= set(re.findall(r"\d+\.\d+ ± \d+\.\d+", (rebuilt / "report.md").read_text()))


def test_the_manuals_intervals_are_the_scorecards(rebuilt):
    pattern = r"-?\d+\.\d+ \[-?\d+\.\d+, -?\d+\.\d+\]"
    quoted = re.findall(pattern, (ROOT / "docs/study.md").read_text())
    pairs = (rebuilt / "appendix/scorecard_pairs.md").read_text().replace("\\", "")
    assert len(quoted) > 10 and set(quoted) <= set(re.findall(pattern, pairs))
