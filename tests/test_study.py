"""The measured study in analysis/study: its tables follow from its exported results alone."""

import csv
import json
import re
import statistics
import zipfile

import pytest
from scipy.stats import spearmanr

from sentlm.report import report_file
from sentlm.report.results import archive
from tests.support import ROOT, Project

STUDY = ROOT / "analysis" / "study"
FINDINGS = report_file.load(STUDY / "findings.yaml").file.findings
ENCODERS = ["bert", "sbert", "sbert_nli", "distilbert", "minilm", "e5", "tiny"]


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """The report, made with no store, no data and no models. No warning says that a run is missing."""
    project = Project(tmp_path_factory.mktemp("study"))
    project.env["HF_HUB_CACHE"] = str(project.folder / "no models")
    done = project.sentlm("report", STUDY / "results.zip", "--out", "report", "--tables-only")
    assert not project.store.exists()
    warnings = re.findall(r"^warning: .*", done.stderr, re.MULTILINE)
    assert len(warnings) == 1 and "Tuning is unequal" in warnings[0], warnings
    return project.folder / "report"


@pytest.fixture(scope="module")
def results():
    return results_in(STUDY / "results.zip")


@pytest.fixture(scope="module")
def shortlisted():
    """The ids of the pilot runs whose rates are on a shortlist."""
    with zipfile.ZipFile(STUDY / "results.zip") as opened:
        return json.loads(opened.read("sweep.json"))["shortlists"]["downstream"]


def results_in(path):
    with zipfile.ZipFile(path) as opened:
        return [json.loads(line) for line in opened.read("results.jsonl").splitlines()]


def rows_of(path):
    with path.open() as stream:
        return list(csv.DictReader(stream))


def runs_of(results, stage, **params):
    """BERT-tiny has two layers, so its last layer and its layer 2 are the same runs."""

    def spelt(run):
        is_last = (run["params"].get("encoder"), run["params"].get("layer")) == ("tiny", 2)
        return run["params"] | ({"layer": "last"} if is_last else {})

    return [run for run in results if run["stage"] == stage and params.items() <= spelt(run).items()]


def accuracies(results, shortlisted, entry):
    """The test scores of the shortlisted rate that is best on the first seed's validation split."""
    pilots = runs_of(results, "sentence_model", dataset=entry["dataset"])
    rates = [run["params"]["lr"] for run in pilots if run["id"] in shortlisted]
    firsts = [run for rate in rates for run in runs_of(results, "sentence_model", **entry, lr=rate, seed=0)]
    assert len(firsts) == 3
    best = max(firsts, key=lambda run: (run["metrics"]["dev_accuracy"], -run["params"]["lr"]))["params"]["lr"]
    repeats = [run for seed in range(4) for run in runs_of(results, "sentence_model", **entry, lr=best, seed=seed)]
    assert len(repeats) == 4
    return [run["metrics"]["test_accuracy"] for run in repeats]


def test_the_tables_that_are_kept_are_the_ones_that_the_results_give(rebuilt):
    def tables(folder):
        return {path.name: path.read_text() for path in folder.glob("*/*") if path.suffix in (".md", ".tex")}

    assert tables(rebuilt) == tables(STUDY / "report") != {}


def test_each_accuracy_is_the_mean_over_seeds_of_the_rate_that_won_on_validation(rebuilt, results, shortlisted):
    rows = rows_of(rebuilt / "tables/representations.csv")
    assert len(rows) == 47
    for row in rows:
        entry = {axis: row[axis] for axis in ("encoder", "layer", "pooling", "dataset")}
        scores = accuracies(results, shortlisted, entry)
        expected = statistics.mean(scores), statistics.stdev(scores)
        assert (float(row["mean"]), float(row["sd"])) == pytest.approx(expected)


def test_the_correlation_of_decodability_with_accuracy_is_scipys(rebuilt, results, shortlisted):
    datasets = {"Ordering, sci.": "nips", "Ordering, gen.": "rocstories", "Labelling, sci.": "csabstruct"}
    rows = rows_of(rebuilt / "tables/figure8.csv")
    assert len(rows) == 5 * 3
    for row in rows:
        decoded, accuracy = [], []
        for encoder in ENCODERS:
            [run] = runs_of(results, "decoder", encoder=encoder)
            decoded.append(run["metrics"][row["x"]])
            entry = {"encoder": encoder, "layer": "last", "pooling": "mean", "dataset": datasets[row["y"]]}
            accuracy.append(statistics.mean(accuracies(results, shortlisted, entry)))
        assert float(row["coefficient"]) == pytest.approx(spearmanr(decoded, accuracy).statistic)


def test_the_archive_carries_todays_report_file():
    carried = report_file.for_sweep(archive.read(STUDY / "results.zip").manifest)
    assert carried.file == report_file.load(STUDY / "findings.yaml").file


def test_the_archive_names_no_host_and_no_job(results):
    assert len(results) == 939 and not any(run.get("host") or run.get("job") for run in results)


def test_each_part_of_the_scorecard_names_the_sides_and_the_unit_of_its_numbers(rebuilt):
    lines = (rebuilt / "tables/scorecard.tex").read_text().splitlines()
    for number, words in (("306.25", "Sentence minus Token, in Seconds"), ("55.38", "BERT minus SBERT, in Accuracy")):
        found = [line for line in lines if number in line]
        assert found and all(words in line for line in found)
    assert not [line for line in lines if re.match(r"1\.2( +&)+ *\\(\\|tabularnewline)", line)], "a row without numbers"


def test_counts_have_separators(rebuilt):
    assert "| 4,171,265 |" in re.sub(" +", " ", (rebuilt / "appendix/settings_token_level.md").read_text())


def test_the_manual_quotes_the_report(rebuilt):
    quoted = re.findall(r"\d+\.\d+ ± \d+\.\d+", (ROOT / "docs/study.md").read_text())
    assert quoted and set(quoted) <= set(re.findall(r"\d+\.\d+ ± \d+\.\d+", (rebuilt / "report.md").read_text()))


def test_the_manuals_intervals_are_the_scorecards(rebuilt):
    pattern = r"-?\d+\.\d+ \[-?\d+\.\d+, -?\d+\.\d+\]"
    quoted = re.findall(pattern, (ROOT / "docs/study.md").read_text())
    pairs = (rebuilt / "appendix/scorecard_pairs.md").read_text().replace("\\", "")
    assert len(quoted) > 10 and set(quoted) <= set(re.findall(pattern, pairs))


def test_the_manuals_verdicts_are_the_scorecards(rebuilt):
    quoted = re.findall(
        r"^\| (\d+\.\d+)\. [^|]*\| \**([^|*]*)\** \|", (ROOT / "docs/study.md").read_text(), re.MULTILINE
    )
    given = {row["rule"]: row["verdict"] for row in rows_of(rebuilt / "tables/scorecard.csv") if row["rule"]}
    assert {rule: verdict.lower() for rule, verdict in quoted} == {
        rule: verdict for rule, verdict in given.items() if verdict != "too little data"
    }
