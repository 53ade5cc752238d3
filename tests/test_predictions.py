import zlib

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from sentlm.predictions import Predictions
from sentlm.sweep import metrics


def orders(generator, lengths):
    return [generator.permutation(length) for length in lengths]


def resampled(predictions, metric, drawn):
    counts = np.bincount(drawn, minlength=len(predictions.lengths))[None].astype(float)
    return predictions.from_totals(metric, counts @ predictions.tallies(metric))[0]


def test_the_worst_orders_of_rocstories_fit_in_25_kb():
    generator, lengths = np.random.default_rng(0), [5] * 9817
    predicted, labels = (np.concatenate(orders(generator, lengths)) for _ in range(2))
    assert len(Predictions.of_orders(predicted, labels, lengths).encode()) < 20_000


@pytest.mark.parametrize("seed", range(5))
def test_orders_score_any_resampling_as_a_plain_loop_does(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(2, 7, 30)
    predicted, labels = orders(generator, lengths), orders(generator, lengths)
    flat = (np.concatenate(predicted), np.concatenate(labels), lengths)
    kept = Predictions.decode(Predictions.of_orders(*flat).encode())
    by_document = Predictions.decode(Predictions.of_orders(*flat, by_document=True).encode())
    drawn = generator.integers(0, 30, 30)
    right = [predicted[each] == labels[each] for each in drawn]
    taus = [stats.kendalltau(predicted[each], labels[each]).statistic for each in drawn]
    assert resampled(kept, "test_accuracy", drawn) == pytest.approx(100 * np.concatenate(right).mean())
    assert resampled(by_document, "test_accuracy", drawn) == pytest.approx(100 * np.mean(list(map(np.mean, right))))
    assert resampled(kept, "test_perfect_match", drawn) == pytest.approx(100 * np.mean(list(map(all, right))))
    assert resampled(kept, "test_tau", drawn) == pytest.approx(100 * np.mean(taus))


@pytest.mark.parametrize("seed", range(5))
def test_macro_f1_of_any_resampling_is_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(1, 5, 12)
    predicted, labels = ([generator.choice([0, 1, 2, 5, 7, 9, 300], n) for n in lengths] for _ in range(2))
    kept = Predictions.decode(
        Predictions.of_classes(np.concatenate(predicted), np.concatenate(labels), lengths).encode()
    )
    for drawn in (np.arange(12), generator.integers(0, 3, 12)):
        true, given = (np.concatenate([side[each] for each in drawn]) for side in (labels, predicted))
        assert resampled(kept, "test_macro_f1", drawn) == pytest.approx(100 * f1_score(true, given, average="macro"))
        assert resampled(kept, "test_accuracy", drawn) == pytest.approx(100 * np.mean(true == given))


def test_scores_are_means_over_items():
    kept = Predictions.decode(Predictions.of_scores({"rouge": [1.5, 2, 7]}, [2, 1]).encode())
    assert (kept.metrics, kept.score("rouge"), resampled(kept, "rouge", [0, 0])) == (("rouge",), 3.5, 1.75)


def test_two_shuffles_of_one_answer_are_the_same_file():
    one = Predictions.of_orders([1, 0, 2], [0, 1, 2], [3])
    assert one.encode() == Predictions.of_orders([2, 1, 0], [2, 0, 1], [3]).encode()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Predictions.of_classes(["cat"], [0]), "whole numbers"),
        (lambda: Predictions.of_classes([0, 1], [0]), "2 values for 1 items"),
        (lambda: Predictions.of_orders([0, 1], [1, 1], [2]), "each place of a document once"),
        (lambda: Predictions.of_scores({"f1": [float("nan")]}), "finite"),
        (lambda: Predictions.decode(b"{}"), "no file of predictions"),
        (lambda: Predictions.decode(Predictions.of_classes([0], [0]).encode()[:-3]), "cut short"),
        (lambda: Predictions.decode(b"sentlm predictions 1\n" + zlib.compress(b"{}\n")), "damaged"),
    ],
)
def test_what_is_not_predictions_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_metrics_name_says_its_split_and_direction():
    assert all(map(metrics.means_loss, ["eval_loss", "dev.loss", "valLoss", "WER", "top1_error", "val/cross_entropy"]))
    assert not any(map(metrics.means_loss, ["gloss_score", "answer", "neg_mean_squared_error", "error_detection_f1"]))
    assert all(map(metrics.is_test, ["test_f1", "test.f1", "testAcc", "acc/Test"]))
    assert not any(map(metrics.is_test, ["latest", "dev_contest"]))


def test_nested_metrics_get_dotted_names():
    nested = {"dev": {"f1": 1, "by": {"cat": 2}, "n": 0}, "dev.n": 3, "curve": [1]}
    assert metrics.flat(nested) == {"dev.f1": 1, "dev.by.cat": 2, "dev.n": 3, "curve": [1]}
