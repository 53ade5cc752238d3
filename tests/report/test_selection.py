"""Which setting stands for an entry, and what the report says when that could mislead."""

import csv
import math
import os
import statistics
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm import load_results
from sentlm.api.reporting import open_results
from sentlm.report.analysis.selection import choose
from sentlm.report.render import formats, latex
from sentlm.sweep.store import launches, results
from tests.report.planted import record, warnings_of
from tests.tuning_records import record_choices

TUNED = {"grid": {"model": ["a", "b"]}, "tune": {"lr": [1, 2, 3]}, "select": {"metric": "dev"}, "repeats": 3}


def peak(experiment, model, lr, seed):
    """lr 2 is best on validation, and lr 3 on test."""
    return {"dev": -abs(lr - 2) + seed, "test": 10 * lr + seed**2}


def chosen(study, model="a"):
    return record(study.report(), "fit", model=model, metric="test")


def test_validation_chooses_and_test_is_only_reported(study):
    row = chosen(study.plant(peak, fit=TUNED))
    assert (row["setting"], row["n"], row["across"], row["marks"]) == ("lr=2", 3, "seeds", "")
    assert (row["mean"], row["sd"]) == pytest.approx((statistics.mean([20, 21, 24]), statistics.stdev([20, 21, 24])))
    assert not study.report().notices


def test_the_lowest_wins_in_mode_min_and_an_edge_is_marked_but_is_no_gap(study):
    study.plant(lambda _, lr, **rest: {"dev": lr, "test": 1}, fit=TUNED | {"select": {"metric": "dev", "mode": "min"}})
    assert (chosen(study)["setting"], chosen(study)["marks"]) == ("lr=1", "e")
    [notice] = study.report().notices
    assert "edge of the grid" in notice.text and not notice.gap


@pytest.mark.parametrize(("mode", "words"), [("max", "higher is better"), ("min", "lower is better")])
def test_every_caption_states_the_direction_of_select(study, mode, words):
    fit = TUNED | {"grid": {"model": [1, 2, 3]}, "select": {"metric": "dev", "mode": mode}}
    report = study.plant(lambda _, **p: peak(_, **p) | {"test": p["model"] + p["seed"]}, fit=fit).report("""
        figures: {f: {from: fit, rows: model}}
        correlations: {c: {x: {from: fit}, y: {from: fit}, over: model}}
        comparisons: {d: &d {left: {from: fit, where: {model: 1}}, right: {from: fit, where: {model: 2}}}}
        findings: [{claim: c, rules: [{<<: *d, says: s, above: 0}]}]
    """)
    sentence = f"Settings are chosen on mean dev ({words})."
    assert len(report.tables) == 4 and all(sentence in table.notes for table in report.tables.values())
    assert f"\\caption{{f. {sentence}}}" in latex.document(report, figures=True)


def test_experiments_that_choose_differently_are_named_in_the_caption(study):
    study.plant(peak, fit=TUNED, low=TUNED | {"select": {"metric": "dev", "mode": "min"}})
    report = study.report("tables: {both: {from: [fit, low], metric: test, rows: model, columns: experiment}}")
    assert [note for note in report.tables["both"].notes if "are chosen" in note] == [
        "fit: Settings are chosen on mean dev (higher is better).",
        "low: Settings are chosen on mean dev (lower is better).",
    ]


def test_choosing_on_a_test_score_fails_strict(study):
    study.plant(peak, fit=TUNED | {"select": {"metric": "test"}})
    done = study.project.sentlm("report", "study", "--strict", "--tables-only", status=1)
    assert "warning: fit: settings are chosen on test, a test score" in done.stderr


def test_choosing_on_a_test_score_on_purpose_is_said_in_the_caption_and_is_no_gap(study):
    study.plant(peak, fit=TUNED | {"select": {"metric": "test"}})
    written = {"experiments": {"fit": {"select": {"metric": "test", "on_test": True}}}}
    launches.save(study.store, replace(study.manifest, definition=written))
    report = study.report()
    assert not report.gaps and any("an upper bound" in note for note in report.tables["fit"].notes)


@pytest.mark.parametrize("protocol", ["full", "winner"])
def test_the_lowest_loss_wins_where_an_earlier_release_maximised_it_for_want_of_a_mode(study, protocol):
    fit = TUNED | {"select": {"metric": "val_logloss", "mode": "max"}, "protocol": protocol}
    study.plant(lambda _, lr, **rest: {"val_logloss": lr, "test": 10 * lr}, fit=fit)
    record_choices(study.store, study.manifest)
    for written, lr in (({"metric": "val_logloss"}, 1), ({"metric": "val_logloss", "mode": "max"}, 3)):
        launches.save(study.store, replace(study.manifest, definition={"experiments": {"fit": {"select": written}}}))
        assert (chosen(study)["setting"], chosen(study)["mean"]) == (f"lr={lr}", 10 * lr)


def test_nested_metrics_are_found_by_dotted_names(study):
    def answer(_, model, lr, seed):
        return {"dev": {"f1": -abs(lr - 2)}, "test": {"f1": 10 * lr, "recall": 1}}

    study.plant(answer, fit=TUNED | {"select": {"metric": "dev.f1"}})
    row = record(study.report(), "fit", model="a", metric="test.f1")
    assert (row["setting"], row["mean"]) == ("lr=2", 20)
    frame = load_results(study.path, study.store.root)
    assert (frame["test.f1"] == 10 * frame["lr"]).all() and (frame["test.recall"] == 1).all() and "test" not in frame
    assert next(csv.DictReader(study.project.sentlm("results", "study").stdout.splitlines()))["dev.f1"] == "-1"


def test_nested_metrics_of_an_experiment_with_no_compared_axis_reach_the_entries(study):
    def answer(experiment, **params):
        return {"dev": {"f1": params["lr"]}, "test": {"f1": 7}} if experiment == "fit" else {"score": 1}

    study.plant(answer, fit={"tune": {"lr": [1, 2]}, "select": {"metric": "dev.f1"}}, other={"grid": {"x": [1, 2]}})
    rows = [row for row in formats.entry_records(study.report().experiments) if row["experiment"] == "fit"]
    assert [(row["metric"], row["mean"], row["setting"]) for row in rows] == [
        ("dev.f1", 2, "lr=2"),
        ("test.f1", 7, "lr=2"),
    ]


def test_settings_are_compared_on_the_same_seeds(study):
    """lr 1 has only the luckiest seed. Its mean is the highest, yet it loses on that seed."""
    study.plant(
        lambda _, **p: None if p["lr"] == 1 and p["seed"] < 2 else peak(_, **p | {"seed": 5 * p["seed"]}), fit=TUNED
    )
    assert (chosen(study)["setting"], chosen(study)["marks"], chosen(study)["n"]) == ("lr=2", "t", 3)
    assert "3 settings compared on 1 seed" in warnings_of(study.report())


def test_nan_never_wins(study):
    def answer(_, model, lr, seed):
        return {"dev": math.nan if model == "b" or (lr == 3 and seed == 1) else lr, "test": lr}

    study.plant(answer, fit=TUNED)
    assert (chosen(study)["setting"], chosen(study)["marks"]) == ("lr=2", "n")
    assert math.isnan(chosen(study, "b")["mean"])
    assert "not finite in 2 of 2 entries" in warnings_of(study.report())


def test_a_test_score_that_is_not_finite_is_not_counted(study):
    study.plant(lambda _, **p: peak(_, **p) | ({"test": math.inf} if p["seed"] == 2 else {}), fit=TUNED)
    assert [chosen(study)[key] for key in ("mean", "n", "marks")] == [20.5, 2, "n"]


def test_missing_repeats_and_a_smaller_grid_are_marked(study):
    smaller = TUNED | {"exclude": [{"model": "b", "lr": 3}]}
    study.plant(lambda _, **p: None if (p["model"], p["seed"]) == ("a", 2) else peak(_, **p), fit=smaller)
    assert (chosen(study)["n"], chosen(study)["marks"], chosen(study, "b")["marks"]) == (2, "rt", "t")
    assert "repeats are missing in 1 of 2 entries, such as model=a (2 of 3)" in warnings_of(study.report())


def test_a_misspelt_select_is_named(study):
    report = study.plant(peak, fit=TUNED | {"select": {"metric": "val"}}).report()
    assert "no run has val, which `select` names. Its metrics: dev, test" in warnings_of(report)


def test_different_versions_and_precision_are_said_under_the_table(study):
    def answer(_, **p):
        first = p["model"] == "a"
        return {
            "metrics": peak(_, **p),
            "versions": {"torch": "2.12" if first else "2.13"},
            "details": {"precision": "bf16" if first else "fp32"},
        }

    report = study.plant(answer, fit=TUNED).report()
    notes = " ".join(report.tables["fit"].notes)
    assert "different versions of torch: 2.12" in notes and "different precision: bf16" in notes
    assert "different precision: bf16" in warnings_of(report)


class TestWinnerProtocol:
    @staticmethod
    def answer(_, model, lr, seed):
        """lr 1 wins on the first seed. A later full sweep has shown that lr 3 is better on the mean."""
        return {"dev": -lr if seed == 0 else 10 * lr, "test": lr}

    def decide(self, study):
        record_choices(study.store, study.manifest)

    def test_the_record_is_honoured_whatever_else_has_run(self, study):
        study.plant(self.answer, fit=TUNED | {"protocol": "winner"})
        assert "no winner is on record" in warnings_of(study.report())
        self.decide(study)
        assert (chosen(study)["setting"], chosen(study)["n"]) == ("lr=1", 3)
        assert not study.report().gaps

    def test_the_record_overrules_the_scores(self, study):
        study.plant(self.answer, fit=TUNED | {"protocol": "winner"})
        self.decide(study)
        study.plant(lambda _, **p: {"dev": p["lr"], "test": p["lr"]}, fit=TUNED | {"protocol": "winner"})
        assert chosen(study)["setting"] == "lr=1"

    def test_repeats_of_losers_are_not_missed(self, study):
        cheap = TUNED | {"protocol": "winner"}
        study.plant(lambda _, **p: self.answer(_, **p) if p["seed"] == 0 or p["lr"] == 1 else None, fit=cheap)
        self.decide(study)
        [experiment] = study.report().experiments
        assert (len(experiment.done), experiment.wanted) == (10, 10)
        assert not study.report().gaps


class TestDamage:
    def test_corrupt_and_foreign_files_are_named_and_the_rest_is_reported(self, study):
        study.plant(peak, fit=TUNED)
        assert not study.report().gaps  # and now there is an index, which must not hide the damage
        first, second = study.manifest.blocks[0].ids[:2]
        os.truncate(study.store.result(first), 20)
        with open(study.store.result(second), "w") as stream:
            stream.write('["another program"]')
        (study.store.root / "results/notes.json").write_text("{}")
        said = warnings_of(study.report())
        assert "2 damaged result files" in said and first in said and second in said
        assert "1 foreign JSON file" in said and "results/notes.json" in said
        assert chosen(study, "b")["mean"] == pytest.approx(65 / 3)

    def test_a_second_report_takes_the_same_summaries_from_the_index_and_opens_no_result(self, study, monkeypatch):
        earlier = {"attempts": 1, "seconds": 2.5, "cpu_seconds": 10.0, "gpu_seconds": 2.5}
        study.plant(lambda _, **p: {"metrics": peak(_, **p)} | ({"earlier": earlier} if p["seed"] else {}), fit=TUNED)
        first = open_results("study", study.store.root).summaries
        monkeypatch.delattr(results, "parse")
        again = open_results("study", study.store.root).summaries
        assert len(again) == 18 and again == first
        assert {summary.earlier and summary.earlier.seconds for summary in again.values()} == {None, 2.5}

    def test_a_redone_run_or_a_broken_index_changes_nothing_but_the_run(self, study):
        study.plant(peak, fit=TUNED).report()
        study.plant(lambda _, **p: peak(_, **p) | {"test": 7.25}, fit=TUNED)
        assert chosen(study)["mean"] == 7.25
        [index] = study.store.index("study").iterdir()
        index.write_text("[1, 2")
        assert chosen(study)["mean"] == 7.25


RUNS = st.dictionaries(
    st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 2)),
    st.one_of(st.integers(0, 3).map(float), st.just(math.nan)),
    max_size=24,
)


@given(RUNS)
def test_choose_agrees_with_a_plain_loop(runs):
    frame = pd.DataFrame([(*key, score) for key, score in runs.items()], columns=["entry", "setting", "seed", "score"])
    found = choose(frame.astype({"entry": int, "setting": int, "seed": int, "score": float}), "max")
    expected = {}
    for entry in (0, 1):
        settings = [{seed: runs[entry, n, seed] for seed in range(3) if (entry, n, seed) in runs} for n in range(4)]
        sound = {n: each for n, each in enumerate(settings) if each and not any(map(math.isnan, each.values()))}
        if sound:
            anchor = max(range(3), key=lambda seed: sum(seed in each for each in sound.values()))
            field = {n: each for n, each in sound.items() if anchor in each}
            seeds = set.intersection(*map(set, field.values()))
            expected[entry] = max(field, key=lambda n: sum(field[n][seed] for seed in seeds))
    assert found["setting"].to_dict() == expected
