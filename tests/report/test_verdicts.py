"""Verdicts, marks in tables, and advice on what would decide a comparison."""

import json
import subprocess
import sys

import numpy as np
import pytest

from sentlm.api import reporting
from sentlm.errors import InputError
from sentlm.predictions import Predictions
from sentlm.report import report_file
from sentlm.report.analysis import feasibility
from sentlm.report.analysis.marks import letters
from sentlm.report.exhibits.tables import p_cell
from sentlm.utils import shipped
from tests.report import planted
from tests.report.planted import record, records

SIDES = "left: {from: fit, where: {model: a}}, right: {from: fit, where: {model: b}}"
DOCUMENTS = np.tile([10.0, -10.0], 50)
"""With these, the margin of a difference is 1.99."""


def plant_gaps(study, gaps, repeats=4, spread=0.0):
    """A leads B by a gap on each dataset."""

    def answer(_, model, dataset, seed):
        scores = 50 + (model == "a") * (gaps[dataset] + DOCUMENTS + spread * (-1) ** seed)
        return {"metrics": {"test": scores.mean()}, "predictions": Predictions.of_scores({"test": scores})}

    return study.plant(
        answer, fit={"grid": {"model": ["a", "b"], "dataset": list(range(len(gaps)))}, "repeats": repeats}
    )


def finding(*rules):
    listed = ", ".join(f"{{says: s, {SIDES}, pair: dataset, {rule}}}" for rule in rules)
    return f"findings: [{{claim: c, rules: [{listed}]}}]"


def shown_pairs(report):
    return [row[-1].text for row in report.appendix["appendix/scorecard_pairs"].rows]


@pytest.mark.parametrize(
    ("gaps", "options", "verdict"),
    [
        ([5, 5, 5], {}, "holds"),
        ([2.1, 2.1, 2.1], {}, "holds"),  # it needs all three, so none has a second chance
        ([5, 5, 1], {}, "holds on 2 of 3"),
        ([5, 5, -2.1], {}, "mixed: 2 for, 1 against"),
        ([1, 1, -5], {}, "does not hold"),
        ([0.5, 0, 0], {}, "open: needs more test data"),
        ([2.5, 0, 0], {"spread": 2}, "open: needs more seeds"),
        ([5, 5, 5], {"repeats": 1}, "open: needs more seeds"),
    ],
)
def test_a_rule_says_what_its_pairs_decided(study, gaps, options, verdict):
    report = plant_gaps(study, gaps, **options).report(finding("above: 0"))
    assert [row["verdict"] for row in records(report, "scorecard")] == [verdict, verdict]


def test_a_verdict_on_one_run_is_marked_and_says_what_those_runs_show(study):
    report = plant_gaps(study, [5, -5], repeats=1).report(finding("above: 0"))
    assert "o" in record(report, "scorecard", rule="1.1")["marks"]
    assert shown_pairs(report) == [
        "open: needs more seeds (it holds for these runs)",
        "open: needs more seeds (it does not hold for these runs)",
    ]


def test_one_run_decides_nothing_even_if_its_stage_names_no_seed(study):
    def answer(_, model, dataset):
        scores = 50 + (model == "a") * (5 + DOCUMENTS)
        return {"metrics": {"test": scores.mean()}, "predictions": Predictions.of_scores({"test": scores})}

    report = study.plant(answer, fit={"grid": {"model": ["a", "b"], "dataset": ["x"]}}).report(finding("above: 0"))
    assert record(report, "scorecard", rule="1.1")["verdict"] == "open: needs more seeds"
    assert report.appendix["appendix/scorecard_open"].records[0]["advice"].startswith("Give the stage a `seed`")


def test_a_pair_shows_the_interval_that_decided_it_where_that_is_another(study):
    assert shown_pairs(plant_gaps(study, [2.1, 0]).report(finding("above: 0")))[0] == (
        "open: needs more test data ([-0.19, 4.39] at 97.5%, which allows for the other pairs)"
    )
    [shown] = shown_pairs(plant_gaps(study, [0]).report(finding("above: -1.8, below: 1.8")))
    assert shown == "holds (by [-1.67, 1.67] at 90%, as a test of equivalence)"


def test_the_scorecard_names_each_pair_and_its_means_subtract(study):
    report = plant_gaps(study, [9, 0, -3]).report(
        f"labels: {{dataset: {{'0': X, '1': Y, '2': Z}}}}\n{finding('above: 0')}"
    )
    row = record(report, "scorecard", rule="1.1")
    assert row["pairs"] == "For: X. Against: Z. Open: Y. The gaps differ in size." and row["scope"] == "X, Y, Z"
    assert (row["left"], row["right"], row["difference"]) == pytest.approx((52, 50, 2))


@pytest.mark.parametrize(
    ("rules", "verdict"),
    [
        (["above: 0", "above: 5"], "holds in part"),
        (["above: 0", "above: 9"], "does not hold"),
        (["above: 0"] * 2, "holds"),
    ],
)
def test_a_finding_has_the_verdict_of_its_worst_rule_without_hiding_the_others(study, rules, verdict):
    assert record(plant_gaps(study, [5]).report(finding(*rules)), "scorecard", rule="")["verdict"] == verdict


def test_marks_tell_apart_behind_open_equal_and_behind_alone(study):
    levels = {"best": 10, "twin": 9.9, "noisy": 9, "near": 7.9, "far": 0}

    def answer(_, model, seed):
        scores = levels[model] + DOCUMENTS * {"best": 0, "twin": 0.1}.get(model, 1)
        return {"metrics": {"test": scores.mean()}, "predictions": Predictions.of_scores({"test": scores})}

    report = study.plant(answer, fit={"grid": {"model": list(levels)}, "repeats": 4}).report("""
        tables:
          plain: {from: fit, rows: model, bold_best: model}
          within: {from: fit, rows: model, bold_best: model, equal_within: 0.5}
          baseline: {from: fit, rows: model, against: {model: best}, equal_within: 0.5}
    """)
    shown = {name: [letters(row[1].marks) for row in table.rows] for name, table in report.tables.items()}
    assert shown == {
        "plain": ["", "?", "?", "c", ""],
        "within": ["", "=", "?", "c", ""],
        "baseline": ["", "=", "", "c", "\N{MINUS SIGN}"],
    }


def test_a_comparison_names_its_sides_and_is_a_source_with_the_same_answers(study):
    report = plant_gaps(study, [5, 2.1, 0]).report(f"""
        labels: {{model: {{a: Ours, b: Theirs}}}}
        comparisons: {{gaps: {{{SIDES}, pair: dataset}}}}
        tables: {{t: {{from: gaps, rows: dataset}}, mean: {{from: gaps, average: {{over: dataset}}}}}}
    """)
    assert [column.head for column in report.tables["gaps"].columns][1:3] == ["Ours", "Theirs"]
    assert {(row["left_name"], row["right_name"]) for row in records(report, "gaps")} == {("Ours", "Theirs")}
    assert [(row[1].number, letters(row[1].marks)) for row in report.tables["t"].rows] == [
        (pytest.approx(5), "+"),
        (pytest.approx(2.1), "c"),
        (0, ""),
    ]
    assert not report.tables["mean"].rows[0][-1].marks


def test_compare_says_under_an_open_row_what_would_decide_it(study):
    project = plant_gaps(study, [9, 2.5], spread=2).project
    decided, still_open = json.loads(
        project.sentlm("compare", "study", "model=a", "model=b", "--gap", 4, "--json").stdout
    )
    assert (decided["floor"], decided["chance_8"]) == (pytest.approx(1.994, abs=0.001), None)
    assert 0.2 < still_open["chance_8"] < still_open["chance_16"] < 1 and still_open["runs_16"] == 24
    assert (still_open["gpu_hours_8"], still_open["cpu_hours_8"]) == pytest.approx(
        (8 * 61.5 / 3600, 32 * 61.5 / 3600), rel=1e-4
    )
    assert 4 < still_open["seeds_needed"] < 16
    shown = " ".join(project.sentlm("compare", "study", "model=a", "model=b").stdout.split())
    assert shown.count("What would decide") == 1 and "(8 more runs, 8.2 GPU minutes)" in shown
    assert "No number of seeds narrows the interval below ±1.99." in shown


def test_a_significant_p_value_is_not_rounded_up_to_the_level():
    shown = [p_cell(p).text for p in (0.0001, 0.0006, 0.0494, 0.0496, 0.05)]
    assert shown == ["<0.001", "0.001", "0.049", "<0.050", "0.050"]


@pytest.mark.parametrize("gap", [0, -1, float("nan"), float("inf")])
def test_a_gap_must_be_a_size(study, gap):
    with pytest.raises(InputError, match="a number above 0"):
        reporting.compare("study", plant_gaps(study, [1]).store.root, "model=a", "model=b", gap=gap)


CORRELATED = "correlations: {c: {x: {from: probe}, y: {from: fit}, over: encoder}}\n"


def planned(project, file, encoders=7):
    each = {"stage": "cells:fit", "grid": {"encoder": list(range(encoders))}, "repeats": 2}
    manifest = planted.manifest_of(project.write("s.yaml", {"experiments": {"probe": each, "fit": each}}))
    spec = report_file.load(project.write("r.yaml", file))
    feasibility.refuse_impossible(spec.file.findings, spec.file, spec.places, manifest)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("left: {from: c}, above: 0, below: 0.7", r"over 7 entries .* at least \d\d entries"),
        ("left: {from: c}, above: 0.9", "over 7 entries"),
        ("left: {from: c}, above: 70", "between -1 and 1"),
        ("left: {from: c}, above: 0, min_n: 9", "at least 9 entries"),
        ("left: {from: fit}, above: 2, below: -2", "nothing is both above 2 and below -2"),
        ("left: {from: fit}, above: 0, min_n: 3", "needs 3 seeds, and the sweep has 2"),
        ("left: {from: fit}, above: 0, min_pairs: 8", "needs 8 pairs, and the sweep has 7"),
    ],
)
def test_a_rule_that_could_never_hold_is_refused(project, rule, reason):
    with pytest.raises(InputError, match=rf"r\.yaml:2: findings\.0\.rules\.0: this rule could never hold: .*{reason}"):
        planned(project, f"{CORRELATED}findings: [{{claim: c, rules: [{{says: s, {rule}}}]}}]")


@pytest.mark.parametrize(
    ("start", "rule", "encoders"),
    [
        ("", "above: 0.7", 7),  # by a perfect order
        ("", "above: 0, below: 0.7", 30),
        ("optional: true\n", "above: 0, below: 0.7, min_n: 30", 7),  # it is meant for another sweep
    ],
)
def test_a_rule_that_could_hold_is_not(project, start, rule, encoders):
    planned(
        project,
        f"{start}{CORRELATED}findings: [{{claim: c, rules: [{{says: s, left: {{from: c}}, {rule}}}]}}]",
        encoders,
    )


def test_plan_and_run_refuse_it_before_anything_is_done(project):
    project.write("mine.py", "def fit(size):\n    return {'test': size}\n")
    project.write("r.yaml", "findings: [{claim: c, rules: [{says: s, left: {from: fit}, above: 2, below: 1}]}]")
    project.write("s.yaml", {"report": "r.yaml", "experiments": {"fit": {"stage": "mine:fit", "grid": {"size": [1]}}}})
    for command in ("plan", "run"):
        assert "could never hold" in project.sentlm(command, "s.yaml", status=2).stderr
    assert not list(project.store.glob("results/*/*"))


def test_it_is_refused_in_a_file_that_is_extended(project):
    project.write("mine.py", "def fit(size):\n    return {'test': size}\n")
    project.write("base.yaml", "findings: [{claim: c, rules: [{says: s, left: {from: fit}, above: 2, below: 1}]}]")
    project.write("r.yaml", "extends: base.yaml")
    project.write("s.yaml", {"report": "r.yaml", "experiments": {"fit": {"stage": "mine:fit", "grid": {"size": [1]}}}})
    assert "could never hold" in project.sentlm("plan", "s.yaml", status=2).stderr


@pytest.mark.parametrize("name", shipped.names("analysis"))
def test_a_shipped_report_file_has_no_such_rule_whatever_the_sweep(name):
    """So `plan` need not check it. Without a manifest, a rule that depends on the sweep raises AttributeError."""
    spec = report_file.load(shipped.find("analysis", name, shipped.folder("analysis")))
    feasibility.refuse_impossible(spec.file.findings, spec.file, spec.places, manifest=None)


def test_a_report_file_without_findings_is_passed_without_loading_pandas_or_scipy(project):
    project.write("base.yaml", "tables: {t: {from: fit}}")
    path = project.write("r.yaml", "extends: base.yaml")
    code = (
        "import sys; from sentlm.api import reporting; from sentlm.sweep.store.manifest import Manifest\n"
        "reporting.refuse_impossible_rules(Manifest(sweep='s', blocks=[], requirements=[], report=sys.argv[1]))\n"
        "assert not {'pandas', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_entries_that_share_an_encoder_are_correlated_within_it_unless_the_file_says_not(study):
    def answer(name, encoder, layer):
        return {"test": 10 * encoder + (layer if name == "fit" else -layer)}

    each = {"grid": {"encoder": [0, 1, 2], "layer": [0, 1, 2, 3]}}
    report = study.plant(answer, probe=each, fit=each).report("""
        correlations:
          usual: &usual {x: {from: probe}, y: {from: fit}, over: [encoder, layer]}
          pooled: {<<: *usual, within: false}
    """)
    usual, pooled = record(report, "usual"), record(report, "pooled")
    assert (usual["within"], usual["coefficient"]) == ("encoder", pytest.approx(-1))
    assert pooled["coefficient"] == pytest.approx(usual["pooled"]) and pooled["within"] is None
    assert any("taken as independent" in note for note in report.tables["pooled"].notes)
