"""Ranges, sampled axes, and dotted axes that reach into a parameter."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sentlm.errors import InputError
from sentlm.sweep.plan.axis_forms import values_of

STAGES = """
import sentlm

def anything(**params):
    return {"got": params}

def fit(optimizer: dict = {"name": "adam", "lr": 1.0}, size: int = 1):
    return {"got": optimizer}

class Fit(sentlm.Stage):
    optimizer: dict = {"name": "adam", "lr": 1.0}

    def run(self, context):
        return {"got": self.optimizer}
"""
SAMPLED = {"lr": {"log_uniform": [1e-5, 1e-2]}, "dropout": {"uniform": [0, 0.5]}}


@pytest.fixture
def block(plan, project):
    project.write("forms.py", STAGES)

    def planned(*overrides, stage="anything", **experiment):
        return plan({"experiments": {"e": {"stage": f"forms:{stage}", **experiment}}}, *overrides).blocks[0]

    return planned


@given(st.integers(-50, 50), st.integers(0, 30), st.sampled_from([1, 5, 7, -3]))
def test_a_range_of_fractions_has_the_values_that_one_would_type(start, size, step):
    bounds = [start / 100, (start + size * step) / 100, step / 100]
    assert list(values_of("x", {"range": bounds}, None)) == [(start + at * step) / 100 for at in range(size)]


def test_draws_follow_their_distribution_and_differ_between_axes():
    rates = list(values_of("lr", SAMPLED["lr"], 2000))
    dropouts = list(values_of("dropout", SAMPLED["dropout"], 2000))
    assert stats.kstest(rates, stats.loguniform(1e-5, 1e-2).cdf).pvalue > 0.01
    assert stats.kstest(dropouts, stats.uniform(0, 0.5).cdf).pvalue > 0.01
    assert abs(stats.spearmanr(rates, dropouts).statistic) < 3 / math.sqrt(2000)
    assert len(set(values_of("beta", {"uniform": [0.9998, 0.9999]}, 20))) == 20


def test_the_draws_never_change():
    assert list(values_of("lr", SAMPLED["lr"], 2)) == [0.008636, 1.25e-05]


def test_every_entry_gets_the_same_draws_and_more_samples_keep_them(block):
    few, more = (block(grid={"tag": ["a", "b"]}, tune=SAMPLED | {"size": [1, 2]}, samples=n) for n in (5, 8))
    assert (len(few.ids), len(more.ids)) == (2 * 2 * 5, 2 * 2 * 8) and set(few.ids) < set(more.ids)
    cells = [few.varied(cell) for cell in range(20)]
    a, b = ([(each["lr"], each["dropout"], each["size"]) for each in cells if each["tag"] == tag] for tag in "ab")
    assert a == b and len(set(a)) == 10


@pytest.mark.parametrize(
    ("experiment", "said"),
    [
        ({"tune": SAMPLED}, "Add `samples"),
        ({"tune": {"lr": [1]}, "samples": 3}, "no axis is sampled"),
        ({"tune": {"lr": {"log_uniform": [0, 1]}}, "samples": 3}, "above 0"),
        ({"tune": {"lr": {"uniform": [2, 1]}}, "samples": 3}, "lower one first"),
        ({"tune": {"lr": {"loguniform": [1, 2]}}, "samples": 3}, "Did you mean 'log_uniform'"),
        ({"tune": {"lr": {"range": [0.1, 0.5]}}}, "needs its step"),
        ({"tune": SAMPLED, "samples": 10**12}, "the limit is"),
        ({"tune": {"lr": {"range": [0, 1, 1e-300]}}}, "the limit is"),
        ({"stage": "fit", "grid": {"size.x": [1]}}, "grid.size.x: size is 1"),
        ({"stage": "fit", "grid": {"optimiser.lr": [1]}}, "Did you mean 'optimizer'"),
    ],
)
def test_bad_axes(block, experiment, said):
    with pytest.raises(InputError, match=said):
        block(**experiment)


@pytest.mark.parametrize("stage", ["fit", "Fit"])
def test_a_dotted_axis_is_the_same_run_as_the_whole_mapping(block, stage):
    dotted = block("experiments.e.grid.optimizer.lr=[0.1,0.2]", stage=stage, grid={"optimizer.lr": [9]})
    whole = block(stage=stage, grid={"optimizer": [{"name": "adam", "lr": 0.1}, {"name": "adam", "lr": 0.2}]})
    assert dotted.ids == whole.ids and [axis.name for axis in dotted.axes] == ["optimizer.lr"]


def test_a_stage_is_given_the_mapping(block, project):
    experiments = {
        name: {"stage": f"forms:{name}", "grid": {"optimizer.lr": [0.5]}} for name in ("fit", "Fit", "anything")
    }
    project.write("sweep.yaml", {"experiments": experiments})
    project.sentlm("run", "sweep", "--workers", 1)
    got = {each["stage"]: each["metrics"]["got"] for each in project.records().values()}
    assert got["forms:fit"] == got["forms:Fit"] == {"name": "adam", "lr": 0.5}
    assert got["forms:anything"] == {"optimizer.lr": 0.5}  # it has no parameter `optimizer`


def test_whole_draws_follow_their_distribution_with_both_ends():
    even = Counter(values_of("n", {"int_uniform": [-1, 3]}, 3000))
    assert sorted(even) == [-1, 0, 1, 2, 3]
    assert stats.chisquare(list(even.values())).pvalue > 0.01
    logged = Counter(values_of("n", {"int_log_uniform": [1, 7]}, 3000))
    expected = [3000 * math.log((number + 1) / number, 8) for number in range(1, 8)]
    assert stats.chisquare([logged[number] for number in range(1, 8)], expected).pvalue > 0.01
    assert {type(number) for number in (*even, *logged)} == {int}


@pytest.mark.parametrize("given", [{"int_uniform": [0.5, 3]}, {"int_log_uniform": [0, 3]}])
def test_bounds_that_give_no_whole_draws(given):
    with pytest.raises(InputError, match=r"use `(int_)?uniform`"):
        values_of("n", given, 3)


def test_fractions_for_a_whole_number_are_refused_with_the_form_that_fits(block):
    with pytest.raises(InputError, match="`int_log_uniform`"):
        block(stage="fit", grid={"size": {"log_uniform": [16, 256]}}, samples=2)
