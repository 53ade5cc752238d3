import runpy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from sentlm.data.records import SPLITS
from sentlm.probes.classifier import Stack, fit
from sentlm.probes.tasks import ClassifierSettings
from tests.support import ROOT

plain_loop = runpy.run_path(str(ROOT / "benchmarks" / "probe_grid.py"))["plain_loop"]


def blobs(rows=(400, 500, 500), width=12, classes=3, seed=0):
    """Overlapping clouds, so that no classifier is near 100%."""
    chance = np.random.default_rng(seed)
    centres = chance.normal(size=(classes, width)) * 0.4
    splits = {}
    for split, count in zip(SPLITS, rows, strict=True):
        labels = chance.integers(classes, size=count)
        splits[split] = ((centres[labels] + chance.normal(size=(count, width))).astype(np.float32), labels)
    return splits


@pytest.mark.parametrize(
    "protocol",
    [
        ClassifierSettings(),
        ClassifierSettings(hidden=16, dropout=0.2, tenacity=2, strengths=(1e-5, 1e-2, 0.3)),
        ClassifierSettings(strengths=(1e-9,), epoch_size=1, max_epoch=15),
    ],
    ids=["linear", "mlp", "pdtb"],
)
def test_every_score_is_that_of_a_plain_loop(protocol):
    splits = blobs(rows=(200, 1000, 1000), width=64)
    dev, test = plain_loop(splits, 3, protocol, 1111)
    found = fit(splits, 3, protocol, seed=1111)
    assert found.dev_by_l2 == pytest.approx(dev, abs=0.2)
    assert found.test_accuracy == pytest.approx(test, abs=0.2)
    assert 45 < test < 99


@settings(max_examples=15)
@given(hidden=st.sampled_from([0, 1, 5]), classes=st.integers(2, 4), batch=st.integers(1, 9), seed=st.integers(0, 99))
def test_steps_equal_autograd_and_adam_at_each_strength(hidden, classes, batch, seed):
    protocol = ClassifierSettings(strengths=(0.0, 0.5))
    sizes = [4, hidden, classes] if hidden else [4, classes]
    stack = Stack(sizes, protocol, seed, torch.device("cpu"))
    x, y = (torch.from_numpy(each) for each in blobs((batch, 1, 1), 4, classes, seed)["train"])
    for _ in range(3):
        stack.step(x, y)
    for model, l2 in enumerate(protocol.strengths):
        torch.manual_seed(seed)
        network = torch.nn.Sequential(torch.nn.Linear(4, sizes[1]))
        if hidden:
            network.extend([torch.nn.Sigmoid(), torch.nn.Linear(hidden, classes)])
        optimizer = torch.optim.Adam(network.parameters(), weight_decay=l2)
        for _ in range(3):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(x), y).backward()
            optimizer.step()
        for ours, theirs in zip(stack.weights, network.parameters(), strict=True):
            torch.testing.assert_close(ours[model].flatten(), theirs.detach().flatten(), atol=2e-5, rtol=0)


def test_accuracy_is_that_of_scikit_learn_on_the_same_features():
    splits = blobs(rows=(3000, 2000, 4000))
    expected = 100 * LogisticRegression().fit(*splits["train"]).score(*splits["test"])
    assert 55 < expected < 90
    assert fit(splits, 3, ClassifierSettings(), seed=1111).test_accuracy == pytest.approx(expected, abs=1)


def test_shuffled_labels_score_chance():
    chance = np.random.default_rng(1)
    splits = {split: (x, chance.permutation(y)) for split, (x, y) in blobs(rows=(1000, 500, 6000)).items()}
    assert fit(splits, 3, ClassifierSettings(), seed=1111).test_accuracy == pytest.approx(100 / 3, abs=2)


def test_only_the_hidden_layer_learns_what_no_line_separates():
    splits = {
        split: (4 * x, (x[:, 0] * x[:, 1] > 0).astype(np.int64)) for split, (x, _) in blobs((2000,) * 3, 2).items()
    }
    linear, mlp = (fit(splits, 2, ClassifierSettings(hidden=hidden, strengths=(1e-5,)), seed=0) for hidden in (0, 50))
    assert linear.test_accuracy < 70 < 90 < mlp.test_accuracy


def test_the_test_split_chooses_nothing():
    splits = blobs()
    x, y = splits["test"]
    one, other = (fit(splits | {"test": (x, labels)}, 3, ClassifierSettings(), seed=3) for labels in (y, (y + 1) % 3))
    assert (one.l2, one.dev_by_l2, one.passes_by_l2) == (other.l2, other.dev_by_l2, other.passes_by_l2)
    assert one.test_accuracy > other.test_accuracy


def test_training_ends_at_the_sixth_round_without_a_gain_and_a_tie_goes_to_the_smallest_strength():
    # Two equal rows with different labels: every round of every strength scores 50.
    splits = blobs(classes=2) | {"dev": (np.zeros((2, 12), np.float32), np.array([0, 1]))}
    found = fit(splits, 2, ClassifierSettings(), seed=0)
    assert found.l2 == 1e-5
    assert set(found.passes_by_l2.values()) == {4 * (1 + 6)}


def test_max_epoch_15_allows_16_passes():
    found = fit(blobs(), 3, ClassifierSettings(strengths=(1e-9,), epoch_size=1, max_epoch=15, tenacity=99), seed=0)
    assert found.passes_by_l2 == {1e-9: 16}


def test_the_seed_alone_decides_and_global_state_is_left_alone():
    protocol = ClassifierSettings(hidden=4, dropout=0.5, max_epoch=8)
    torch.manual_seed(1)
    first = fit(blobs(), 3, protocol, seed=7)
    before = torch.manual_seed(2).get_state()
    assert fit(blobs(), 3, protocol, seed=7) == first != fit(blobs(), 3, protocol, seed=8)
    assert torch.equal(torch.get_rng_state(), before)


def test_features_that_are_not_finite_give_no_score():
    splits = blobs()
    splits["train"][0][5, 0] = np.nan
    with pytest.raises(FloatingPointError, match="not finite"):
        fit(splits, 3, ClassifierSettings(), seed=0)
