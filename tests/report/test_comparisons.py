"""Differences between systems, against independent computations."""

import json
import random

import numpy as np
import pytest
from scipy import stats

from sentlm.api import reporting
from sentlm.errors import InputError
from sentlm.predictions import Predictions
from sentlm.report.results import archive
from sentlm.report.results.merging import merge
from sentlm.sweep.store.paths import Store
from tests.report.planted import record, records

DOCUMENTS = 120
LENGTHS = np.random.default_rng(0).integers(2, 7, DOCUMENTS)
OWNERS = np.repeat(np.arange(DOCUMENTS), LENGTHS)


def normal(size, *key):
    return np.random.default_rng(random.Random(repr(key)).getrandbits(64)).standard_normal(size)


def is_right(model, checkpoint=0, seed=0, dataset="x"):
    """Whether each sentence is right. Checkpoints of one number lift every model alike."""
    level = {"a": 0.8, "b": 0.3, "c": 0.8}[model] + 0.3 * normal(1, checkpoint) + 0.05 * normal(1, model, checkpoint)
    level = level + (normal(DOCUMENTS, dataset) + 0.5 * normal(DOCUMENTS, dataset, model))[OWNERS]
    return level + normal(len(OWNERS), model, checkpoint, seed, dataset) > 0


def answer(_, lr=1, **params):
    right = is_right(**params)
    kept = Predictions.of_classes(right, np.ones_like(right), LENGTHS)
    return {"metrics": {"dev": -lr + params["seed"] / 9, "test_accuracy": 100 * right.mean()}, "predictions": kept}


def scores_only(_, **params):
    return answer(_, **params)["metrics"]


GRID = {"grid": {"model": ["a", "b", "c"], "dataset": ["x", "y"]}, "repeats": 4}


def compared(study, a, b, sweep="study", **options):
    return reporting.compare(str(sweep), study.store.root, a, b, **options).items


def plain_multi_bootstrap(first, second, paired, draws=3000):
    """As Sellam et al. describe it. Each side is (pretraining seeds, runs, sentences) of right and wrong."""
    generator, found = np.random.default_rng(7), []
    sides = [np.array([np.bincount(OWNERS, seed.mean(axis=0)) for seed in side]) for side in (first, second)]
    for _ in range(draws):
        documents = generator.integers(0, DOCUMENTS, DOCUMENTS)
        seeds = [generator.integers(0, len(side), len(side)) for side in sides]
        seeds[1] = seeds[0] if paired else seeds[1]
        one, other = (side[own][:, documents].sum(axis=1).mean() for side, own in zip(sides, seeds, strict=True))
        found.append(100 * (one - other) / LENGTHS[documents].sum())
    return np.array(found)


def outcomes(model, checkpoints, seeds=2):
    return np.array([[is_right(model, checkpoint, seed) for seed in range(seeds)] for checkpoint in checkpoints])


@pytest.mark.parametrize("paired", [True, False])
def test_with_many_pretraining_seeds_the_interval_is_the_multi_bootstraps(study, paired):
    checkpoints = {"a": list(range(25)), "b": list(range(25)) if paired else list(range(25, 50))}
    grid = [{"model": [model], "checkpoint": own} for model, own in checkpoints.items()]
    study.plant(answer, fit={"grid": grid, "repeats": 2})
    [item] = compared(study, "model=a", "model=b", pretraining="checkpoint")
    sides = [outcomes(model, own) for model, own in checkpoints.items()]
    low, high = np.percentile(plain_multi_bootstrap(*sides, paired), [2.5, 97.5])
    assert item["difference"] == pytest.approx(100 * (sides[0].mean() - sides[1].mean()))
    assert (item["low"], item["high"]) == pytest.approx((low, high), abs=0.06 * (high - low))
    assert item["pretraining_seeds"] == ("paired" if paired else "unpaired")
    shares = [item[f"share_{source}"] for source in ("documents", "seeds", "pretraining")]
    assert sum(shares) == pytest.approx(1, abs=1e-3) and (shares[2] < 0.05 if paired else shares[2] > 0.25)


def test_documents_and_seeds_are_resampled_together(study):
    items = compared(study.plant(answer, fit=GRID), "model=a", "model=b")
    assert [(item["dataset"], item["resampled"]) for item in items] == [(name, ["documents", "seeds"]) for name in "xy"]
    sides = [np.array([[is_right(model, seed=seed)] for seed in range(4)]) for model in "ab"]
    of_documents = plain_multi_bootstrap(*(side.swapaxes(0, 1) for side in sides), paired=False).std()
    with_seeds_again = plain_multi_bootstrap(*sides, paired=False).std()  # it counts each run's own errors twice
    assert 1.9 * of_documents < items[0]["high"] - items[0]["difference"] < 2.2 * with_seeds_again
    assert (
        max(item["p_holm"] for item in items) < 0.05 < min(item["p"] for item in compared(study, "model=a", "model=c"))
    )
    [back, _] = compared(study, "model=b", "model=a")
    assert (back["low"], back["p"]) == pytest.approx((-items[0]["high"], items[0]["p"]))


def test_seeds_alone_are_welchs_t_and_the_runs_without_predictions_are_named(study):
    study.plant(lambda _, **p: answer(_, **p) if p["model"] == "a" else scores_only(_, **p), fit=GRID)
    made = reporting.compare("study", study.store.root, "model=a,dataset=x", "model=b")
    [item] = made.items
    theirs = stats.ttest_ind(*([100 * is_right(m, seed=s).mean() for s in range(4)] for m in "ab"), equal_var=False)
    assert (item["p"], item["low"], item["high"]) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval()), rel=1e-4
    )
    assert item["resampled"] == ["seeds"] and len(item["without_predictions"]) == 4
    assert "There are no test predictions for 1 entry: fit model=b dataset=x." in made.table.notes


def test_pretraining_seeds_alone_are_a_paired_t(study):
    study.plant(scores_only, fit={"grid": {"model": ["a", "b"], "checkpoint": [0, 1, 2, 3, 4]}, "repeats": 2})
    [item] = compared(study, "model=a", "model=b", pretraining="checkpoint")
    theirs = stats.ttest_rel(*(100 * outcomes(model, range(5)).mean(axis=(1, 2)) for model in "ab"))
    assert (item["p"], item["low"], item["high"]) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval()), rel=1e-4
    )
    assert len(compared(study, "model=a", "model=b")) == 5


def test_predictions_that_do_not_give_the_recorded_score_are_not_used(study):
    def another_score(_, **params):
        return answer(_, **params) | {"metrics": {"test_accuracy": params["seed"]}}

    assert compared(study.plant(another_score, fit=GRID), "model=a", "model=b")[0]["resampled"] == ["seeds"]


def test_a_users_own_name_and_scale_for_accuracy_are_recognised(study):
    expected = compared(study.plant(answer, fit=GRID), "model=a", "model=b")[0]
    study.plant(lambda _, **p: answer(_, **p) | {"metrics": {"acc": float(is_right(**p).mean())}}, fit=GRID)
    found = compared(study, "model=a", "model=b")[0]
    assert (100 * found["low"], found["p"]) == pytest.approx((expected["low"], expected["p"]), rel=0.05)


@pytest.mark.parametrize(
    ("repeats", "b", "reason"),
    [(1, "b", "one run without test predictions"), (2, "a", "the same runs"), (2, "b", "all give the same difference")],
)
def test_what_cannot_be_tested_gets_a_reason_and_no_p(study, repeats, b, reason):
    study.plant(lambda _, model, seed: {"test": ord(model)}, fit={"grid": {"model": ["a", "b"]}, "repeats": repeats})
    [item] = compared(study, "model=a", f"model={b}")
    assert (item["difference"], item["low"], item["p"]) == (ord("a") - ord(b), None, None) and reason in item[
        "untested"
    ]


def test_two_experiments_are_compared_on_the_axes_that_they_share(study):
    other = {"grid": {"dataset": ["y", "z"]}, "params": {"model": "b"}, "repeats": 4}
    study.plant(answer, fit=GRID, baseline=other)
    [item] = compared(study, "experiment=fit,model=a", "experiment=baseline")
    within_one = compared(study, "experiment=fit,model=a", "model=b")[1]
    assert (item["dataset"], item["difference"]) == ("y", within_one["difference"])


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        ("a", {}, "Write AXIS=VALUE"),
        ("modle=a", {}, "unknown axis 'modle'. Did you mean 'model'"),
        ("model=aa", {}, "unknown model 'aa'. Did you mean 'a'"),
        ("model=a,model=c", {}, "names model twice"),
        ("seed=1", {}, "seed is replicated"),
        ("model=*", {}, "matches several entries, which differ in model.*--pretraining"),
        ("model=a", {"metric": "test_acuracy"}, "Did you mean 'test_accuracy'"),
        ("model=a", {"pretraining": "init"}, "unknown axis 'init'"),
    ],
)
def test_a_mistake_is_named(study, a, options, message):
    with pytest.raises(InputError, match=message):
        compared(study.plant(scores_only, fit=GRID), a, "model=b", **options)


def test_the_command_prints_a_table_or_json_and_warns_of_missing_runs(study):
    study.plant(lambda _, **p: None if (p["model"], p["dataset"]) == ("b", "y") else answer(_, **p), fit=GRID)
    done = study.project.sentlm("compare", "study", "model=a", "model=b", "--json")
    first, second = json.loads(done.stdout)
    assert first["low"] < first["difference"] < first["high"] and second["difference"] is None
    assert "20 of 24 runs finished" in done.stderr
    shown = study.project.sentlm("compare", "study", "model=a", "model=b").stdout
    assert f"[{first['low']:.2f}, {first['high']:.2f}]" in shown and "by the jackknife" in " ".join(shown.split())


def test_a_report_file_compares_as_the_command_does_and_corrects_over_its_family(study):
    report = study.plant(answer, fit=GRID).report("""
        comparisons:
          ab: &ab {left: {from: fit, where: {model: a}}, right: {from: fit, where: {model: b}},
                   pair: dataset, family: f}
          ac: {<<: *ab, right: {from: fit, where: {model: c}}}
    """)
    direct = compared(study, "model=a", "model=b")
    assert [(row["low"], row["p"]) for row in records(report, "ab")] == [(item["low"], item["p"]) for item in direct]
    least = min(records(report, "ab"), key=lambda row: row["p"])
    assert least["p_holm"] == pytest.approx(4 * least["p"], rel=1e-4)
    charts = [report.charts[name] for name in ("ab", "ac")]
    assert [spot in chart.significant for chart in charts for spot in chart.points] == [1, 1, 0, 0]
    assert "ab/x/interval" in report.numbers


def test_a_mean_over_datasets_has_the_variance_of_each_seeds_mean(study):
    report = study.plant(scores_only, fit=GRID).report("""
        scores: {means: {from: fit, average: {over: dataset}}}
        comparisons: {ab: {left: {from: means, where: {model: a}}, right: {from: means, where: {model: b}}}}
    """)
    means = [[np.mean([100 * is_right(m, 0, s, d).mean() for d in "xy"]) for s in range(4)] for m in "ab"]
    row = record(report, "ab")
    assert (row["low"], row["high"]) == pytest.approx(
        stats.ttest_ind(*means, equal_var=False).confidence_interval(), rel=1e-4
    )


def test_tables_mark_numbers_against_a_baseline_or_the_best(study):
    report = study.plant(answer, fit=GRID).report("""
        tables:
          baseline: {from: fit, rows: model, columns: dataset, against: {model: a}}
          best: {from: fit, rows: model, columns: dataset, bold_best: model}
    """)

    def shown(name):
        cells = [row[1] for row in report.tables[name].rows]
        return ["".join(mark.letter for mark in cell.marks) + "*" * cell.strong for cell in cells]

    assert shown("baseline") == ["", "\N{MINUS SIGN}", ""] and shown("best") in (["*", "", "?"], ["?", "", "*"])
    lowest = min((row for row in records(report, "best") if "best_p" in row), key=lambda row: row["best_p"])
    assert lowest["best_p_holm"] == pytest.approx(3 * lowest["best_p"], rel=1e-4)  # all pairs, since any might have won
    with pytest.raises(InputError, match="no number has a baseline with model=z"):
        study.report("tables: {t: {from: fit, rows: model, columns: dataset, against: {model: z}}}")


def test_an_archive_carries_the_predictions_of_the_chosen_settings_only(study, tmp_path):
    study.plant(answer, fit=GRID | {"tune": {"lr": [1, 2]}, "select": {"metric": "dev"}})
    path = reporting.export("study", study.store.root, tmp_path / "study.zip", None, False).path
    carried = archive.read(path)
    rates = [carried.read(run_id)["params"]["lr"] for run_id in carried.summaries if carried.read_predictions(run_id)]
    assert rates == [1] * 24
    merge(carried, Store(tmp_path / "elsewhere"))
    imported = reporting.compare("study", tmp_path / "elsewhere", "model=a", "model=b").items
    assert imported == compared(study, "model=a", "model=b", path) == compared(study, "model=a", "model=b")
    assert imported[0]["resampled"] == ["documents", "seeds"]
