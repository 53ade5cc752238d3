"""The short form of benchmarks/inference.py: tests keep their level, and intervals their coverage.

So few studies give a rate only to a few points, so the limits hold for each group of designs together.
"""

import numpy as np

from benchmarks import inference


def test_differences():
    rates = [
        inference.differences(design, 12 if design.checkpoints > 1 else 40) for design in inference.DESIGNS.values()
    ]
    rejected, covered = np.mean(rates, axis=0)
    assert rejected <= 0.065 and covered >= 0.92


def test_correlations_within_encoders_that_share_their_views():
    rejected, covered = inference.coefficients(200, **inference.CORRELATIONS["within 3 encoders, views shared"])
    assert rejected <= 0.065 and covered >= 0.92


def test_gaps_between_correlations_of_opposite_probes():
    assert inference.gaps_between_coefficients(200, -0.9) >= 0.92


def test_the_papers_rules_on_pure_noise():
    held = inference.rules(6, of_equality=False)
    assert len(held) > 20 and np.mean(list(held.values())) <= 0.03 and max(held.values()) <= 1 / 6
