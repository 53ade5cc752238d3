"""The interval of a difference: shared seeds, shared documents, metrics and tuning, against computations by hand."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from benchmarks.calibration import studies
from sentlm.api import reporting
from sentlm.predictions import Predictions
from sentlm.report.analysis.differences import Documents, Term, TuningLuck, estimate
from sentlm.report.analysis.queries import Query
from tests.report import planted

RANDOM = np.random.default_rng(0)


def result(predictions):
    return {"metrics": {name: predictions.score(name) for name in predictions.metrics}, "predictions": predictions}


def contrast(answer, metric, seeds=4, upstream=None, right=None, average=None, **axes):
    """A minus B, whose runs `answer(system, seed, ...)` gives."""
    manifest = studies.grid_of(1, seeds, **axes)
    if upstream:
        planted.with_upstream(manifest, upstream)
    scores = studies.scores_of(manifest, lambda trial, **at: answer(**at))
    [found] = studies.contrasts_of(scores, metric, right, **({"average": {"over": average}} if average else {}))
    return found


def jackknife_margin(difference, units):
    """For one run a side. `difference(kept)` scores a mask of the items."""
    left_out = [difference(units != unit) for unit in np.unique(units)]
    return stats.t.ppf(0.975, len(left_out) - 1) * math.sqrt((len(left_out) - 1) * np.var(left_out))


def test_six_documents_by_hand():
    runs = [["111011", "110011", "111111", "100010"], ["100010", "001010", "100001", "100100"]]

    def answer(system, seed):
        return result(Predictions.of_classes(list(map(int, runs[system][seed])), [1] * 6))

    found = contrast(answer, "test_accuracy").difference
    of_terms = [
        number
        for term in sorted(found.terms, key=lambda own: own.own_errors)
        for number in (term.spread, term.own_errors)
    ]
    assert (found.value, found.documents.variance, *of_terms) == pytest.approx(
        (37.5, 114.58, 202.55, 49.77, 0, 111.11), abs=0.005
    )
    assert (*found.parts[0], found.margin()) == pytest.approx((267.36, 4.385, 43.87), abs=0.005)


def test_three_runs_give_the_seeds_a_margin_of_their_own():
    terms = [Term(repeats=3, spread=2.0, own_errors=0.5), Term(repeats=5, spread=0.1, own_errors=0.3)]
    found = estimate(0, terms, Documents(variance=1.5, count=100, degrees=99), TuningLuck())
    assert found.margin() == pytest.approx(
        math.sqrt(1.5 * stats.t.ppf(0.975, 99) ** 2 + 1.5 * stats.t.ppf(0.975, 2) ** 2)
    )


@settings(max_examples=40, deadline=None)
@given(st.floats(0.1, 8), st.integers(1, 6), st.floats(0, 2), st.floats(0, 1), st.floats(-9, 9), st.floats(0, 1))
def test_the_interval_at_level_p_just_reaches_zero(value, repeats, spread, own_errors, bias, of_tuning):
    terms = [Term(repeats=repeats, spread=spread, own_errors=own_errors)]
    found = estimate(value, terms, Documents(variance=1.5, count=50, degrees=49), TuningLuck(bias, of_tuning))
    assert (found.p < 0.05) == (found.bounds()[0] > 0)
    assert found.p > 0.5 or found.margin(found.p) == pytest.approx(value, rel=1e-4)


def test_a_known_bias_widens_the_interval_until_it_covers_95_percent():
    for bias in (0.3, 1, 5):
        found = estimate(0, [], Documents(variance=1, count=10**9, degrees=10**9), TuningLuck(bias=bias))
        assert stats.foldnorm.cdf(found.margin(), bias) == pytest.approx(0.95, abs=1e-4)


SCORES = RANDOM.normal(0, 2, 4) + RANDOM.normal(0, 0.3, (2, 4))


def plain(system, seed, **_):
    return {"metrics": {"test": SCORES[system, seed]}}


def test_sides_that_share_each_seeds_upstream_run_get_a_paired_t():
    paired = contrast(plain, "test", upstream=lambda own: {"seed": own["seed"]})
    assert paired.difference.bounds() == pytest.approx(tuple(stats.ttest_rel(*SCORES).confidence_interval()))
    apart = contrast(plain, "test", upstream=lambda own: {"seed": own["seed"], "system": own["system"]})
    assert apart.p == pytest.approx(stats.ttest_ind(*SCORES, equal_var=False).pvalue) and not apart.one_run


def test_runs_under_one_upstream_run_are_one_repeat():
    found = contrast(plain, "test", upstream=lambda own: {"seed": own["seed"] // 2, "system": own["system"]})
    assert found.p == pytest.approx(stats.ttest_ind(*SCORES.reshape(2, 2, 2).mean(axis=2), equal_var=False).pvalue)


def test_sides_that_share_only_some_of_their_seeds_are_untested():
    found = contrast(plain, "test", seeds=(3, 4), upstream=lambda own: {"seed": own["seed"]}, average="seed")
    assert "do not have the same seeds" in found.difference.untested


def test_two_metrics_of_the_same_runs_get_a_paired_t():
    dev, test = [60, 64, 68, 72], [59, 63.1, 66.9, 71]
    found = contrast(lambda system, seed: {"metrics": {"dev": dev[seed], "test": test[seed]}}, "dev", right="test")
    assert (found.difference.value, found.difference.margin()) == pytest.approx((1, 0.13), abs=0.001)


def test_a_mean_keeps_its_test_when_one_run_has_no_score():
    def answer(system, seed, task):
        return {"metrics": {"test": None if (system, seed, task) == (0, 3, 5) else SCORES[system, seed]}}

    found = contrast(answer, "test", average="task", task=list(range(20))).difference
    interval = stats.ttest_ind(*SCORES, equal_var=False).confidence_interval()
    assert found.margin() == pytest.approx((interval.high - interval.low) / 2, rel=0.1)


@pytest.mark.parametrize(
    ("upstream", "marked"),
    [
        (lambda own: {"seed": 0, "system": own["system"]}, True),
        (lambda own: {"seed": 0}, False),  # both sides are about that one model
        (lambda own: {"system": own["system"]}, False),  # it takes no seed, as embedding does not
    ],
)
def test_one_upstream_run_a_side_is_marked(upstream, marked):
    assert contrast(plain, "test", upstream=upstream).one_run == marked


LABELS = RANDOM.integers(0, 3, 300)
RIGHT = RANDOM.random(300) < np.array([[0.75], [0.7]])
RIGHT[0, 200:] = RIGHT[1, 200:]
PREDICTED = (LABELS + ~RIGHT) % 3
ITEMS = np.arange(300)


def gap_in_accuracy(kept):
    return 100 * (RIGHT[0, kept].mean() - RIGHT[1, kept].mean())


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own,
        lambda own: Predictions.of_classes((own.predicted + 1) % 3, (own.labels + 1) % 3),
        lambda own: own.with_ids(ITEMS),
    ],
)
def test_runs_are_paired_by_items_whatever_their_class_numbers(change):
    def answer(system, seed):
        own = Predictions.of_classes(PREDICTED[system], LABELS)
        return result(change(own) if system else own)

    found = contrast(answer, "test_accuracy", seeds=1)
    assert (
        found.difference.margin() == pytest.approx(jackknife_margin(gap_in_accuracy, ITEMS)) and not found.out_of_line
    )


def test_runs_in_another_order_are_paired_by_their_ids_or_said_to_be_out_of_line():
    def answer(system, seed, ids=ITEMS):
        return result(Predictions.of_classes(PREDICTED[system], LABELS).with_ids(ids).take(ITEMS[:: 1 - 2 * system]))

    assert contrast(answer, "test_accuracy", 1).difference.margin() == pytest.approx(
        jackknife_margin(gap_in_accuracy, ITEMS)
    )
    assert contrast(lambda **at: answer(**at, ids=None), "test_accuracy", 1).out_of_line


@pytest.mark.parametrize("grouped", [(0, 1), (0,)])
def test_items_of_one_group_are_left_out_together_if_either_side_names_groups(grouped):
    def answer(system, seed):
        own = Predictions.of_classes(PREDICTED[system], LABELS)
        return result(own.with_ids(ITEMS, [f"g{item // 5}" for item in ITEMS] if system in grouped else None))

    found = contrast(answer, "test_accuracy", seeds=1).difference
    assert found.documents.count == 60
    assert found.margin() == pytest.approx(jackknife_margin(gap_in_accuracy, ITEMS // 5), rel=0.01)


def test_a_mean_over_a_dataset_and_its_copy_is_no_surer_than_the_dataset():
    def answer(system, seed, task, start=0):
        order = np.roll(ITEMS, task)
        return result(Predictions.of_classes(PREDICTED[system], LABELS).with_ids(ITEMS + start * task).take(order))

    alone = jackknife_margin(gap_in_accuracy, ITEMS)
    copies = contrast(answer, "test_accuracy", 1, average="task", task=[0, 1])
    others = contrast(lambda **at: answer(**at, start=1000), "test_accuracy", 1, average="task", task=[0, 1])
    assert (copies.difference.margin(), others.difference.margin()) == pytest.approx((alone, alone / math.sqrt(2)))


def _cases():
    labels, sets = RANDOM.integers(0, 12, 60), RANDOM.random((60, 4)) < 0.3
    classes = np.where(RANDOM.random((2, 60)) < 0.6, labels, RANDOM.integers(0, 12, (2, 60)))
    values, flipped = labels + RANDOM.normal(0, 2, (2, 60)).astype(np.float32), sets ^ (RANDOM.random((2, 60, 4)) < 0.2)

    def f1(average):
        return lambda true, own: 100 * metrics.f1_score(true, own, average=average, zero_division=0)

    return [
        (Predictions.of_classes, classes, labels, "test_macro_f1", f1("macro"), 1e-6),
        (Predictions.of_label_sets, flipped, sets, "test_micro_f1", f1("micro"), 1e-6),
        (Predictions.of_label_sets, flipped, sets, "test_macro_f1", f1("macro"), 1e-6),
        (Predictions.of_values, values, labels, "test_mse", metrics.mean_squared_error, 1e-4),
        (Predictions.of_values, values, labels, "test_pearson", lambda *both: 100 * stats.pearsonr(*both)[0], 1e-4),
        (Predictions.of_values, values, labels, "test_spearman", lambda *both: 100 * stats.spearmanr(*both)[0], 0.12),
    ]


@pytest.mark.parametrize(("make", "predicted", "labels", "metric", "theirs", "within"), _cases())
def test_each_metric_gets_the_jackknife_of_scikit_learn_or_scipy(make, predicted, labels, metric, theirs, within):
    def gap(kept):
        return theirs(labels[kept], predicted[0][kept]) - theirs(labels[kept], predicted[1][kept])

    found = contrast(lambda system, seed: result(make(predicted[system], labels)), metric, seeds=1).difference
    assert found.value == pytest.approx(gap(slice(None)), rel=1e-4)
    expected = jackknife_margin(gap, np.arange(60)) / stats.t.ppf(0.975, 59)
    assert math.sqrt(found.documents.variance) == pytest.approx(expected, rel=within)


@pytest.mark.parametrize(("wins", "low", "high"), [(4, 0.125, 0.15), (12, 0, 0.001)])
def test_a_handful_of_wins_is_no_more_significant_than_by_the_sign_test(wins, low, high):
    def answer(system, seed):
        return result(Predictions.of_classes(np.arange(400) < 200 + wins * (1 - system), [1] * 400))

    assert low <= contrast(answer, "test_accuracy", seeds=1).p <= high


def test_sides_that_agree_on_every_document_are_not_shown_to_be_equal():
    found = contrast(lambda **_: result(Predictions.of_classes(PREDICTED[0], LABELS)), "test_accuracy")
    assert found.difference.untested == "no test document tells the two apart"


def test_an_average_may_mix_a_metric_of_sums_with_one_of_ranks():
    values = LABELS + RANDOM.normal(0, 1, (2, 300))
    scores = studies.scores_of(
        studies.grid_of(1, 1), lambda system, **_: result(Predictions.of_values(values[system], LABELS))
    )
    query = {"from": "fit", "metric": ["test_pearson", "test_spearman"], "average": {"over": "metric"}}
    [both] = scores.contrasts.of_pairs([tuple(scores.points(Query.model_validate(query)))])
    [alone] = studies.contrasts_of(scores, "test_pearson")
    assert both.difference.margin() == pytest.approx(alone.difference.margin(), rel=0.15)


def tuned(study, true_dev, true_test, shared, mode="max"):
    """A, tuned by `full`, against a fixed B that has no luck."""
    luck = np.random.default_rng(3).standard_normal((2, len(true_dev), 4))

    def answer(name, seed, lr=None):
        if name == "b":
            return {"test_score": seed * 1e-6}
        dev = true_dev[lr] + luck[0, lr, seed]
        return {"dev": dev if mode == "max" else -dev, "test_score": true_test[lr] + luck[1 - shared, lr, seed]}

    a = {"tune": {"lr": list(range(len(true_dev)))}, "select": {"metric": "dev", "mode": mode}, "repeats": 4}
    study.plant(answer, a=a, b={"repeats": 4})
    made = reporting.compare("study", study.store.root, "experiment=a", "experiment=b")
    return made.items[0], made.table.notes


@pytest.mark.parametrize("mode", ["max", "min"])
def test_the_best_of_many_equal_settings_is_not_shown_to_lead(study, mode):
    item, notes = tuned(study, [0] * 60, [0] * 60, shared=True, mode=mode)
    assert item["low"] < 0 < 0.8 < item["difference"] and item["share_tuning"] > 0.5
    assert item["chance_8"] is not None and item["runs_8"] == 60 * 4 + 4  # every setting needs the new seeds
    assert "The luck of choosing the settings is allowed for." in notes


def test_a_close_choice_between_unlike_settings_widens_the_interval(study):
    item, _ = tuned(study, [0, 0], [10, 30], shared=False)
    assert item["high"] - item["difference"] > 10


def test_a_clear_choice_adds_nothing(study):
    item, _ = tuned(study, [0, 50], [10, 30], shared=True)
    assert item["resampled"] == ["seeds"] and item["high"] - item["difference"] < 4


def test_the_best_of_many_equal_layers_is_not_shown_to_lead(study):
    luck = np.random.default_rng(3).standard_normal((60, 4))

    def answer(name, seed, layer=None):
        return dict.fromkeys(("dev_score", "test_score"), seed * 1e-6 if name == "b" else luck[layer, seed])

    report = study.plant(answer, a={"grid": {"layer": list(range(60))}, "repeats": 4}, b={"repeats": 4}).report(
        "comparisons: {c: {left: {from: a, choose: layer}, right: {from: b}}}"
    )
    row = planted.record(report, "c")
    assert row["low"] < 0 < 0.8 < row["difference"] and row["share_tuning"] > 0.5
