"""The measured study in analysis/study: its tables follow from its exported results alone."""

import csv
import json
import re
import statistics
import zipfile

import pytest

from tests.support import ROOT, Project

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
    with zipfile.ZipFile(STUDY / "results.zip") as archive:
        return [json.loads(line) for line in archive.read("results.jsonl").splitlines()]


def test_the_tables_that_are_kept_are_the_ones_that_the_results_give(rebuilt):
    def tables(folder):
        return {path.name: path.read_text() for path in folder.glob("tables/*") if path.suffix in (".md", ".tex")}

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


def test_the_manual_quotes_the_report(rebuilt):
    quoted = re.findall(r"\d+\.\d+ ± \d+\.\d+", (ROOT / "docs/study.md").read_text())
    assert quoted and set(quoted) <= set(re.findall(r"\d+\.\d+ ± \d+\.\d+", (rebuilt / "report.md").read_text()))
