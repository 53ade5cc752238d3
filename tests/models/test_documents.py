import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

from sentlm.data.records import Example
from sentlm.models.documents import Documents
from sentlm.models.objectives import objective_for

LENGTHS = st.lists(st.integers(2, 9), min_size=1, max_size=12)
ORDER = objective_for("ordering")


def ordering(lengths):
    return Documents.of("ordering", [Example(("",) * n) for n in lengths], np.arange(sum(lengths)))


def each(documents, flat):
    return np.split(flat, documents.lengths.cumsum()[:-1])


@given(LENGTHS, st.integers(0, 99), st.integers(1, 3))
def test_a_shuffle_keeps_each_sentence_with_its_document_and_its_true_position(lengths, seed, copies):
    true = ordering(lengths)
    shuffled = true.shuffled([seed], copies)
    originals = each(true, true.sentences) * copies
    parts = zip(each(shuffled, shuffled.sentences), each(shuffled, ORDER.targets(shuffled)), originals, strict=True)
    for sentences, targets, original in parts:
        assert sorted(sentences) == list(original)
        assert targets == pytest.approx((sentences - original[0] + 1) / len(original))


@given(LENGTHS, st.integers(0, 99))
def test_scores_equal_a_plain_computation(lengths, seed):
    documents = ordering(lengths).shuffled([seed])
    outputs = ORDER.targets(documents) + np.random.default_rng(seed).normal(0, 0.2, sum(lengths))
    predicted = ORDER.decode(outputs[:, None], documents)
    pooled = ORDER.test_metrics(predicted, documents, documents)
    averaged = objective_for("ordering", averaging="documents").test_metrics(predicted, documents, documents)
    pairs = list(zip(each(documents, outputs), each(documents, documents.labels), strict=True))
    right = [
        [sorted(values).index(v) == true for v, true in zip(values, truth, strict=True)] for values, truth in pairs
    ]
    assert pooled["test_accuracy"] == pytest.approx(100 * sum(map(sum, right)) / sum(lengths))
    assert averaged["test_accuracy"] == pytest.approx(100 * np.mean([np.mean(r) for r in right]))
    assert pooled["test_perfect_match"] == pytest.approx(100 * np.mean([all(r) for r in right]))
    assert pooled["test_tau"] == pytest.approx(100 * np.mean([kendalltau(*pair).statistic for pair in pairs]))


@pytest.mark.parametrize("averaging", ["sentences", "documents"])
def test_the_random_baseline_is_what_random_orders_score(averaging):
    documents = ordering([2, 3, 10] * 4000).shuffled([0])
    guesses = ORDER.decode(np.random.default_rng(1).random((len(documents.labels), 1)), documents)
    metrics = objective_for("ordering", averaging=averaging).test_metrics(guesses, documents, documents)
    assert metrics["test_accuracy"] == pytest.approx(metrics["random_accuracy"], abs=0.7)
