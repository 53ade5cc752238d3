import zlib

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import f1_score, mean_squared_error, roc_auc_score

from sentlm.predictions import Predictions, hashed, softmax_log_odds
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


@pytest.mark.parametrize("seed", range(5))
def test_correlations_and_error_of_any_resampling_are_scipys(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(1, 4, 25)
    labels = [1e6 + generator.integers(0, 6, n) / 5 for n in lengths]  # with ties, and far from 0
    predicted = [np.round(true + generator.normal(0, 0.4, len(true)), 1) for true in labels]
    kept = Predictions.decode(
        Predictions.of_values(np.concatenate(predicted), np.concatenate(labels), lengths).encode()
    )
    for drawn in (np.arange(25), generator.integers(0, 25, 25)):
        true, given = (np.concatenate([side[each] for each in drawn]) for side in (labels, predicted))
        assert kept.take(drawn).score("test_spearman") == pytest.approx(100 * stats.spearmanr(true, given).statistic)
        assert resampled(kept, "test_pearson", drawn) == pytest.approx(100 * stats.pearsonr(true, given).statistic)
        assert resampled(kept, "test_mse", drawn) == pytest.approx(mean_squared_error(true, given))
    assert kept.summed_metrics == ("test_pearson", "test_mse")


def test_a_constant_has_no_correlation():
    constant = Predictions.of_values([0.1] * 3, [1, 2, 4])
    assert (constant.score("test_spearman"), constant.score("test_pearson")) == (0, 0)
    assert resampled(Predictions.of_values([0.3, 0.3, 7], [1, 2, 4]), "test_pearson", [0, 1, 1]) == 0


@pytest.mark.parametrize("seed", range(5))
def test_f1_of_label_sets_in_any_resampling_is_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(1, 3, 20)
    predicted, labels = ([generator.random((n, 5)) < [0, 0.05, 0.3, 0.5, 0.9] for n in lengths] for _ in range(2))
    kept = Predictions.decode(Predictions.of_label_sets(np.vstack(predicted), np.vstack(labels), lengths).encode())
    for drawn in (np.arange(20), generator.integers(0, 4, 20)):
        true, given = (np.vstack([side[each] for each in drawn]) for side in (labels, predicted))
        for average in ("micro", "macro"):
            expected = 100 * f1_score(true, given, average=average, zero_division=0)
            assert resampled(kept, f"test_{average}_f1", drawn) == pytest.approx(expected)


@pytest.mark.parametrize("spread", [0.02, 2, 30])
@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_take_under_two_bytes_and_keep_their_order(classes, spread):
    generator = np.random.default_rng(0)
    labels = generator.integers(0, classes, 2000)
    logits = spread * (generator.normal(size=(2000, classes)) + np.eye(classes)[labels])
    plain = Predictions.of_classes(logits.argmax(axis=1), labels)
    content = plain.with_classes("abcde"[:classes], softmax_log_odds(logits)).encode()
    kept, exact = Predictions.decode(content), special.softmax(logits, axis=1)
    assert kept.classes == tuple("abcde"[:classes]) and np.abs(kept.probabilities - exact).max() < 5e-4
    area = roc_auc_score(labels == 0, exact[:, 0])
    assert roc_auc_score(labels == 0, kept.probabilities[:, 0]) == pytest.approx(area, abs=2e-3)
    assert len(content) - len(plain.encode()) < 2 * 2000 * (1 if classes == 2 else classes) + 100


def test_label_sets_keep_a_probability_for_each_class_and_too_many_are_not_kept():
    log_odds = np.array([[2.0, 1.0], [-3.0, 0.5]])
    kept = Predictions.of_label_sets(log_odds > 0, [[1, 0], [0, 0]]).with_classes(["a", "b"], log_odds)
    assert Predictions.decode(kept.encode()).probabilities == pytest.approx(special.expit(log_odds))
    names, first = [str(number) for number in range(1000)], np.zeros(1001, int)
    large = Predictions.decode(Predictions.of_classes(first, first).with_classes(names, np.ones((1001, 1000))).encode())
    assert large.probabilities is None and len(large.classes) == 1000


def test_documents_keep_their_ids_and_probabilities_when_taken_and_joined():
    log_odds = np.array([[1.0, -1.0], [-2.0, 2.0], [3.0, -3.0], [-4.0, 4.0]])
    whole = Predictions.of_classes([0, 1, 0, 1], [0, 1, 1, 1], [1, 2, 1]).with_classes("ab", log_odds)
    whole = Predictions.decode(whole.with_ids(["x", 7, "z"], groups="ppq").encode())
    last, others = whole.take(np.array([2])), whole.take(np.array([0, 1]))
    assert others.ids.tolist() == hashed(["x", "7"]).tolist() and others.groups[0] == others.groups[1] != last.groups[0]
    assert Predictions.joined([last, others]).log_odds[:, 1].tolist() == [4, -1, 2, -3]
    assert Predictions.joined([others, last]).encode() == whole.encode()
    assert Predictions.joined([others, last.with_ids(None)]).ids is None
    with pytest.raises(ValueError, match="2 values for 3 documents"):
        whole.with_ids("xy")
