"""The measured study in analysis/study: its tables follow from its exported results alone."""

import base64
import csv
import json
import re
import statistics
import zipfile

import pytest
from scipy.stats import spearmanr

from sentlm.predictions import Predictions
from sentlm.report import report_file
from sentlm.report.results import archive
from tests.support import ROOT, Project

STUDY = ROOT / "analysis" / "study"
ENCODERS = ["bert", "sbert", "sbert_nli", "distilbert", "minilm", "e5", "tiny"]
INTERVAL = r"-?\d+\.\d+ \[-?\d+\.\d+, -?\d+\.\d+\]"


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """The report, made with no store, no data and no models. It is strict, so no run is missing."""
    project = Project(tmp_path_factory.mktemp("study"))
    project.env["HF_HUB_CACHE"] = str(project.folder / "no models")
    project.sentlm("report", STUDY / "results.zip", "--out", "report", "--tables-only", "--strict")
    assert not project.store.exists()
    return project.folder / "report"


@pytest.fixture(scope="module")
def results():
    return results_in(STUDY / "results.zip")


@pytest.fixture(scope="module")
def reported(results):
    """Gives an entry's runs at the rate that wins the run-off, by a count of its own: a list of each seed's folds."""
    with zipfile.ZipFile(STUDY / "results.zip") as opened:
        shortlists = json.loads(opened.read("sweep.json"))["shortlists"]
    models = runs_of(results, "sentence_model")

    def of_fold(experiment, entry, seeds):
        pilots = runs_of(models, "sentence_model", dataset=entry["dataset"])
        rates = sorted(run["params"]["lr"] for run in pilots if run["id"] in shortlists[experiment])
        own = {(run["params"]["lr"], run["params"]["seed"]): run for run in runs_of(pilots, "sentence_model", **entry)}
        assert len(rates) == 3
        finalists = sorted(rates, key=lambda rate: -own[rate, 1000]["metrics"]["dev_accuracy"])[:2]
        won = max(finalists, key=lambda rate: sum(own[rate, seed]["metrics"]["dev_accuracy"] for seed in (1000, 1001)))
        return [own[won, seed] for seed in range(seeds)]

    def of_entry(dataset, *, experiment=None, layer="last", pooling="mean", encoder):
        has_folds = dataset == "csabstruct"
        experiment = experiment or ("labelling" if has_folds else "downstream")
        seeds = {"downstream": 16, "labelling": 4, "maturity": 8}[experiment]
        folds = [f"{dataset}#{fold}" for fold in range(1, 6)] if has_folds else [dataset]
        entry = {"encoder": encoder, "layer": layer, "pooling": pooling}
        return list(zip(*(of_fold(experiment, entry | {"dataset": fold}, seeds) for fold in folds), strict=True))

    return of_entry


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


def accuracies(by_seed):
    """Each seed's test accuracy. That of several folds is over all their sentences."""

    def accuracy(folds):
        if len(folds) == 1:
            return folds[0]["metrics"]["test_accuracy"]
        kept = [Predictions.decode(base64.b64decode(run["predictions_base64"])) for run in folds]
        return (
            100 * sum((fold.predicted == fold.labels).sum() for fold in kept) / sum(len(fold.labels) for fold in kept)
        )

    return list(map(accuracy, by_seed))


def test_the_tables_that_are_kept_are_the_ones_that_the_results_give(rebuilt):
    def tables(folder):
        return {path.name: path.read_text() for path in folder.glob("*/*") if path.suffix in (".md", ".tex")}

    assert tables(rebuilt) == tables(STUDY / "report") != {}


def test_each_accuracy_is_the_mean_over_seeds_of_the_rate_that_won_the_run_off(rebuilt, reported):
    rows = rows_of(rebuilt / "tables/representations.csv")
    assert len(rows) == 46
    for row in rows:
        scores = accuracies(reported(**{axis: row[axis] for axis in ("encoder", "layer", "pooling", "dataset")}))
        expected = statistics.mean(scores), statistics.stdev(scores)
        assert (float(row["mean"]), float(row["sd"])) == pytest.approx(expected)


def test_no_chosen_rate_is_at_an_edge_of_the_grid(rebuilt):
    settings = {row["setting"] for row in rows_of(rebuilt / "entries.csv")} - {""}
    rates = {float(rate) for setting in settings for rate in setting.removeprefix("lr=").split("/")}
    assert 3e-5 < min(rates) < max(rates) < 3e-2


def test_a_score_after_simcse_is_the_mean_over_eight_trainings(rebuilt, reported):
    by_seed = reported("rocstories", experiment="maturity", encoder="tiny_200", layer=2)
    assert len({run["needs"]["vectors"] for [run] in by_seed}) == 8
    rows = rows_of(rebuilt / "tables/maturity_accuracy.csv")
    [row] = (row for row in rows if (row["steps"], row["layer"], row["dataset"]) == ("200", "2", "rocstories"))
    assert float(row["mean"]) == pytest.approx(statistics.mean(accuracies(by_seed)))


def test_the_correlation_of_decodability_with_accuracy_is_scipys(rebuilt, results, reported):
    datasets = {"Ordering, sci.": "nips", "Ordering, gen.": "rocstories", "Labelling, sci.": "csabstruct"}
    accuracy = {
        domain: [statistics.mean(accuracies(reported(dataset, encoder=encoder))) for encoder in ENCODERS]
        for domain, dataset in datasets.items()
    }
    decoders = [run for encoder in ENCODERS for run in runs_of(results, "decoder", encoder=encoder)]
    rows = rows_of(rebuilt / "tables/figure8.csv")
    assert len(rows) == 5 * 3
    for row in rows:
        decoded = [run["metrics"][row["x"]] for run in decoders]
        assert float(row["coefficient"]) == pytest.approx(spearmanr(decoded, accuracy[row["y"]]).statistic)


def test_the_readme_gives_the_leads_that_the_runs_give(reported):
    nips, stories, abstracts = (
        statistics.mean(accuracies(reported(dataset, encoder="bert")))
        - statistics.mean(accuracies(reported(dataset, encoder="sbert_nli")))
        for dataset in ("nips", "rocstories", "csabstruct")
    )
    said = rf"costs {nips:.1f} points .* NIPS abstracts, {stories:.1f} on .* stories, and {abstracts:.1f} on labelling"
    assert re.search(said, " ".join((ROOT / "README.md").read_text().split()))


def test_the_archive_carries_todays_report_file():
    carried = report_file.for_sweep(archive.read(STUDY / "results.zip").manifest)
    assert carried.file == report_file.load(STUDY / "findings.yaml").file


def test_the_archive_names_no_host_and_no_job(results):
    assert len(results) == 2568 and not any(run.get("host") or run.get("job") for run in results)


def test_each_part_of_the_scorecard_names_the_sides_and_the_unit_of_its_numbers(rebuilt):
    lines = (rebuilt / "tables/scorecard.tex").read_text().splitlines()
    for number, words in (("271.42", "Sentence minus Token, in Seconds"), ("51.63", "BERT minus SBERT, in Accuracy")):
        found = [line for line in lines if number in line]
        assert found and all(words in line for line in found)
    assert not [line for line in lines if re.match(r"1\.2( +&)+ *\\(\\|tabularnewline)", line)], "a row without numbers"


def test_counts_have_separators(rebuilt):
    assert "| 4,171,265 |" in re.sub(" +", " ", (rebuilt / "appendix/settings_token_level.md").read_text())


def test_the_manual_quotes_the_report(rebuilt):
    quoted = re.findall(r"\d+\.\d+ ± \d+\.\d+", (ROOT / "docs/study.md").read_text())
    assert quoted and set(quoted) <= set(re.findall(r"\d+\.\d+ ± \d+\.\d+", (rebuilt / "report.md").read_text()))


def test_the_manual_gives_each_pair_that_is_no_correlation_with_its_verdict(rebuilt):
    page = (ROOT / "docs/study.md").read_text().replace("*", "")
    quoted = [
        (rule, numbers, verdict.lower())
        for rule, cells in re.findall(r"^\| (\d+\.\d+)\. (.*)", page, re.MULTILINE)
        for verdict, numbers in re.findall(rf"\| ([\w ]+): ({INTERVAL})", cells)
    ]
    lines = (rebuilt / "appendix/scorecard_pairs.md").read_text().replace("\\", "").splitlines()
    pattern = rf"\| (\d+\.\d+) .*\| +({INTERVAL}) +\| (holds|does not hold|open)"
    given = [match.groups() for line in lines if "Spearman" not in line and (match := re.match(pattern, line))]
    assert len(given) == 35 and sorted(quoted) == sorted(given)


def test_the_manual_counts_the_pairs_on_accuracy_that_are_decided_or_bounded(rebuilt):
    pairs = [row for row in rows_of(rebuilt / "appendix/scorecard_pairs.csv") if "in Accuracy" in row["compared"]]
    undecided = [row for row in pairs if row["pair_verdict"] not in ("holds", "does not hold")]
    bounded = [row for row in undecided if -1.5 < float(row["low"]) < float(row["high"]) < 1.5]
    said = f"Of the {len(pairs)} pairs on accuracy, {len(pairs) - len(undecided)} are decided. Another {len(bounded)} "
    assert said in (ROOT / "docs/study.md").read_text()
