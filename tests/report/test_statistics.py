import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from sentlm.report.analysis.families import AgainstBest, Family
from sentlm.report.analysis.statistics import Correlation, correlate

SCIPY = {"spearman": stats.spearmanr, "pearson": stats.pearsonr, "kendall": stats.kendalltau}
X = [3.1, 1.0, 4.0, 1.0, 5.9, 2.6]
Y = [2.7, 1.8, 2.8, 0.1, 2.8, 4.5]


def sample(n, slope=0.4):
    generator = np.random.default_rng(n)
    x = generator.normal(size=n)
    return list(x), list(slope * x + generator.normal(size=n))


@pytest.mark.parametrize("method", SCIPY)
def test_small_samples_get_scipys_exact_p_even_with_ties(method):
    theirs = stats.permutation_test(
        (Y,), lambda y: SCIPY[method](X, y).statistic, permutation_type="pairings", n_resamples=np.inf
    )
    ours = correlate(X, Y, method)
    assert (ours.n, ours.exact, ours.permutations) == (6, True, 720)
    assert (ours.coefficient, ours.p) == pytest.approx((theirs.statistic, theirs.pvalue))


def test_seven_encoders_in_perfect_order():
    assert correlate(range(7), range(7)).p == pytest.approx(2 / 5040)


@pytest.mark.parametrize(("method", "n"), [("spearman", 30), ("pearson", 30), ("kendall", 30), ("spearman", 250)])
def test_random_permutations_agree_with_the_large_sample_p(method, n):
    x, y = sample(n, slope=1.5 / math.sqrt(n))
    ours = correlate(x, y, method)
    assert not ours.exact
    assert ours.p == pytest.approx(SCIPY[method](x, y).pvalue, abs=0.04)
    again = correlate(x, y, method)
    assert (again.p, again.interval) == (ours.p, ours.interval)


def mean_within(x, y, groups):
    places = [[place for place, name in enumerate(groups) if name == group] for group in set(groups)]
    return np.mean([stats.spearmanr(np.take(x, own), np.take(y, own)).statistic for own in places])


def p_among(null, observed):
    tail = min(sum(each >= observed - 1e-9 for each in null), sum(each <= observed + 1e-9 for each in null))
    return min(1, 2 * tail / len(null))


def test_permuting_within_groups_matches_brute_force():
    groups = list("abbaab")
    orders = [order for order in itertools.permutations(range(6)) if [groups[place] for place in order] == groups]
    null = [mean_within(X, np.take(Y, order), groups) for order in orders]
    ours = correlate(X, Y, within=groups)
    assert ours.coefficient == pytest.approx(mean_within(X, Y, groups))
    assert (ours.permutations, ours.p) == (36, pytest.approx(p_among(null, ours.coefficient)))


def test_shared_views_are_permuted_together():
    x, y = sample(12, slope=1)
    groups, views = list("aaaabbbbcccc"), [0, 1, 2, 3, 3, 2, 1, 0, 2, 0, 1, 3]
    at = dict(zip(zip(groups, views, strict=True), y, strict=True))
    null = [
        mean_within(x, [at[group, order[view]] for group, view in at], groups)
        for order in itertools.permutations(range(4))
    ]
    ours = correlate(x, y, within=groups, views=views)
    assert (ours.permutations, ours.p) == (24, pytest.approx(p_among(null, mean_within(x, y, groups))))


def test_a_fall_inside_every_encoder_is_not_reported_as_a_rise():
    level, view = np.repeat([0, 10, 20], 7), np.tile(np.arange(7), 3)
    found = correlate(list(level + view), list(level - view), within=list(map(str, level)), views=list(view))
    assert (found.coefficient, found.p, found.effective_n) == pytest.approx((-1, 2 / 5040, 7))
    assert found.interval[0] <= found.coefficient < found.interval[1] < -0.7
    assert found.pooled == pytest.approx(0.78, abs=0.01)


def test_a_group_of_one_is_left_out_of_the_mean():
    found = correlate([1, 2, 3, 9], [3, 2, 1, 9], within=list("aaab"))
    assert (found.n, found.coefficient, found.least_p) == pytest.approx((3, -1, 2 / 6))


def test_a_difference_between_encoders_alone_is_not_significant_within_them():
    generator = np.random.default_rng(0)
    level = np.repeat([0, 10, 20], 7)
    x, y = (list(level + generator.normal(size=21)) for _ in range(2))
    assert correlate(x, y).p < 0.001
    assert correlate(x, y, within=list(map(str, level))).p > 0.1


def test_the_interval_starts_at_five_and_agrees_with_scipys():
    assert correlate(*sample(4)).interval is None
    assert correlate(*sample(5)).interval is not None
    x, y = sample(25)
    assert correlate(x, y, "pearson").interval == pytest.approx(tuple(stats.pearsonr(x, y).confidence_interval()))


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        ([1, 2], [1, 2], "n = 2 is below 3"),
        ([1, 1, 1], [1, 2, 3], "x is constant"),
        ([1, 2, 3], [0, 0, 0], "y is constant"),
    ],
)
def test_undefined_says_why(x, y, reason):
    found = correlate(x, y)
    assert found.undefined == reason and math.isnan(found.coefficient) and math.isnan(found.p)


def test_holm_on_a_worked_example_leaves_out_what_is_undefined():
    tests = [Correlation(n=9, p=p) for p in (0.04, 0.01, math.nan, 0.03, 0.005)]
    family = Family(tests)
    assert family.size == 4
    assert list(map(family.p_holm, tests)) == pytest.approx([0.06, 0.03, math.nan, 0.06, 0.02], nan_ok=True)


def test_against_the_best_the_correction_shrinks_as_rivals_drop_out():
    tests = [Correlation(n=9, p=p) for p in (0.001, 0.01, 0.04)]
    family = AgainstBest(tests, rivals=4)
    assert list(map(family.p_holm, tests)) == pytest.approx([6 * 0.001, 3 * 0.01, 0.04])


@pytest.mark.parametrize("method", SCIPY)
def test_an_interval_leaves_out_zero_just_where_p_is_below_its_level(method):
    generator = np.random.default_rng(0)
    for n in (5, 6, 7):
        for _ in range(80):
            x = generator.normal(size=n)
            found = correlate(list(x), list(generator.choice([-2, 2]) * x + generator.normal(size=n)), method)
            for alpha in (0.05, 0.02):
                low, high = found.bounds(alpha)
                assert low <= found.coefficient <= high and (low > 0 or high < 0) == (found.p < alpha)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=3, max_size=6))
def test_p_is_a_probability_and_ignores_sides_and_sign(pairs):
    x, y = zip(*pairs, strict=True)
    found = correlate(x, y)
    assume(not found.undefined)
    assert 0 < found.p <= 1
    assert correlate(y, x).p == pytest.approx(found.p) == correlate(x, [-each for each in y]).p
