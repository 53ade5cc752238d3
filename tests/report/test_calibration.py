"""The short form of benchmarks/inference.py: tests keep their level and their power, and intervals their coverage.

So few studies give a rate only to a few points, so the tight limits hold for each group of designs together. The limit
for each case alone is far below what a test that ignores its pitfall rejects.
"""

import numpy as np
import pytest

from benchmarks import inference
from benchmarks.calibration import pitfalls, populations


def test_differences():
    rates = [
        inference.differences(design, 12 if design.checkpoints > 1 else 40) for design in inference.DESIGNS.values()
    ]
    rejected, covered = np.mean(rates, axis=0)
    assert rejected <= 0.065 and covered >= 0.92


@pytest.mark.slow
def test_the_pitfalls():
    rates = {name: case(80) for name, (case, _) in pitfalls.CASES.items()}
    sharp = [rates[name] for name, (_, is_sharp) in pitfalls.CASES.items() if is_sharp]
    assert np.mean(list(rates.values())) <= 0.07 and 0.025 <= np.mean(sharp) <= 0.07, rates
    assert max(rates.values()) <= 0.125, rates
    assert pitfalls.shared_upstream(80, gap=1.5) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("basis", ["run-off", "all seeds"])
def test_tuning_inside_each_study(basis):
    rejected, power, released = populations.fitted_to_the_study(basis, 40).mean(axis=0)
    assert 0.025 <= rejected <= 0.07 and power >= 1.2 * released
    assert populations.sixty_equal_settings(basis, 150, predictions=True) <= 0.09


@pytest.mark.slow
def test_forecasts_come_true():
    bands, _ = populations.more_seeds(12)
    assert len(bands) == 4 and np.abs(bands[:, 0] - bands[:, 1]).max() <= 0.1


def test_correlations_within_encoders_that_share_their_views():
    rejected, covered = inference.coefficients(200, **inference.CORRELATIONS["within 3 encoders, views shared"])
    assert rejected <= 0.065 and covered >= 0.92


def test_the_stated_reliability_is_the_planted_one():
    assert pitfalls.attenuation(20)[0] <= 0.08


def test_gaps_between_correlations_of_opposite_probes():
    assert inference.gaps_between_coefficients(200, -0.9) >= 0.92


def test_the_papers_rules_on_pure_noise():
    held = inference.rules(6, of_equality=False)
    assert len(held) > 20 and np.mean(list(held.values())) <= 0.03 and max(held.values()) <= 1 / 6
