"""Intervals, forecasts and marks on the real runs of the study that release 0.2 shipped."""

import csv
import functools
import io
import json
import math
import subprocess
import zipfile

import pytest

from benchmarks.calibration.populations import REAL_RUNS
from benchmarks.calibration.studies import released_margin
from sentlm.api.reporting import build_report
from sentlm.report import report_file
from sentlm.report.analysis import verdicts
from sentlm.report.analysis.forecasts import Forecast
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.queries import Query
from sentlm.report.results import archive
from tests.support import ROOT, require


def results_in(path):
    with zipfile.ZipFile(path) as opened:
        return [json.loads(line) for line in opened.read("results.jsonl").splitlines()]


@pytest.fixture(scope="module")
def report():
    return build_report(str(REAL_RUNS), None, None, False)


@functools.cache
def carried():
    return report_file.for_sweep(archive.read(REAL_RUNS).manifest)


def difference_of(report, rule, dataset):
    finding, number = map(int, rule.split("."))
    spec = carried().file.findings[finding - 1].rules[number - 1]
    pairs = verdicts.outcome_of(spec, report.scores).pairs
    [pair] = [pair for pair in pairs if next(pair.left.leaves()).axes["dataset"] == dataset]
    return pair.tested


@pytest.mark.parametrize(
    ("rule", "dataset", "value", "degrees", "margin", "released"),
    [
        ("1.1", "rocstories", -2.75, 69, 2.549, 3.29),
        ("1.1", "nips", 10.92, 242, 2.52, 2.84),
        ("1.1", "csabstruct", 6.43, 169, 2.11, 2.44),
        ("1.6", "nips", 14.14, 273, 3.01, 3.33),
        ("2.1", "csabstruct", 1.91, 41, 1.98, 2.51),
        ("15.1", "rocstories", 7.30, 7, 4.55, 5.69),
        ("16.2", "nips", 1.59, 376, 1.38, 2.09),
    ],
)
def test_margins_that_were_worked_out_without_sentlm(report, rule, dataset, value, degrees, margin, released):
    found = difference_of(report, rule, dataset)
    assert (found.value, found.margin()) == pytest.approx((value, margin), abs=0.011)
    assert found.parts[0][1] == pytest.approx(degrees, rel=0.02, abs=0.5)
    assert released_margin(found) == pytest.approx(released, rel=0.04)  # which had the noise of 2,000 draws


def test_the_parts_of_one_margin(report):
    found = difference_of(report, "1.1", "rocstories")
    terms = sorted((term.spread, term.own_errors) for term in found.terms)
    assert (found.documents.variance, *terms[0], *terms[1], found.parts[0][0], found.p) == pytest.approx(
        (1.5077, 0.1327, 0.1303, 0.2852, 0.1622, 1.6330, 0.0349), abs=1e-4
    )


@pytest.mark.parametrize(
    ("rule", "dataset", "limit", "margins", "chances", "documents"),
    [
        ("2.1", "csabstruct", 0, (1.76, 1.66, 1.55), (0.64, 0.69), (706, 389)),
        ("3.1", "nips", 0, (2.56, 2.43, 2.30), (0.59, 0.65), (None, 1892)),
        ("12.1", "rocstories", -0.5, (2.90, 2.87, 2.84), (0, 0), (1794, 1714)),
        ("15.2", "csabstruct", 0, (1.82, 1.39, 0.90), (0.58, 0.74), (None, None)),
    ],
)
def test_forecasts_that_were_worked_out_without_sentlm(report, rule, dataset, limit, margins, chances, documents):
    forecast = Forecast(difference_of(report, rule, dataset))
    regions = [(limit, math.inf, 0.05), (-math.inf, limit, 0.05)]
    assert (forecast.margin(8), forecast.margin(16), forecast.floor) == pytest.approx(margins, abs=0.011)
    assert (forecast.chance(8, regions), forecast.chance(16, regions)) == pytest.approx(chances, abs=0.011)
    assert [forecast.documents_for(2, seeds) for seeds in (4, 8)] == [
        n and pytest.approx(n, rel=0.02) for n in documents
    ]
    assert rule != "15.2" or 8 < forecast.seeds_for(2) <= 16


def test_a_mean_over_a_test_set_and_most_of_it_again_is_no_surer_than_either(report):
    where = {"layer": "last", "pooling": "mean", "encoder": ["bert", "sbert"], "dataset": "csabstruct*"}
    query = Query.model_validate({"from": "downstream", "where": where, "average": {"over": "dataset"}})
    [mean] = report.scores.contrasts.of_pairs([tuple(report.scores.points(query))])
    assert 0.95 * 2.11 < mean.difference.margin() < 1.1 * 2.25


def test_nothing_that_is_far_behind_is_marked_as_level_with_the_best(report):
    table = report.tables["representations"]
    highest = {row["trace"]: row["best_high"] for row in table.records if "best_high" in row}
    marked = [cell for cell in table.numbers if cell.marks & {Mark.EQUAL, Mark.OPEN, Mark.ALONE}]
    assert len(highest) == 43 and marked and all(highest[cell.key] > -3 for cell in marked)


def test_a_parameter_that_one_grid_sets_is_compared_and_not_fixed(report):
    rows = report.appendix["appendix/search_space"].records
    said = {row["what"]: row["values"] for row in rows if row["experiment"] == "token_level"}
    assert said["reshuffle (compared)"] == "true, false" and "reshuffle" not in said["fixed"]


def released_file(commit, name):
    shown = subprocess.run(["git", "show", f"{commit}:analysis/study/{name}"], cwd=ROOT, capture_output=True)
    require(shown.returncode == 0, "needs the git history back to the first release")
    return shown.stdout


def test_the_archive_of_the_second_release_gives_the_same_tables(tmp_path, report):
    path = tmp_path / "released.zip"
    path.write_bytes(released_file("310c72b", "results.zip"))
    (tmp_path / "findings.yaml").write_text(
        json.dumps(archive.read(REAL_RUNS).manifest.definition["report"], ensure_ascii=False)
    )
    earlier = build_report(str(path), None, str(tmp_path / "findings.yaml"), False)

    def shown(made):
        tables = made.tables | made.appendix
        return {name: [[cell.text for cell in row] for row in table.rows] for name, table in tables.items()}

    assert shown(earlier) == shown(report)


def test_the_archive_of_the_first_release_still_gives_its_results_and_tables(tmp_path):
    path = tmp_path / "released.zip"
    path.write_bytes(released_file("2cd1bba", "results.zip"))
    report = build_report(str(path), None, None, False)
    results = results_in(path)
    assert len(results) > 300 and not report.gaps
    upgraded = [result | {key: result["details"].get(key) for key in ("device", "precision")} for result in results]
    assert [report.source.read(result["id"]) for result in results] == upgraded
    rows = csv.DictReader(io.StringIO(released_file("2cd1bba", "report/tables/representations.csv").decode()))
    means = [float(row["mean"]) for row in rows]
    assert [row["mean"] for row in report.tables["representations"].records] == pytest.approx(means)
