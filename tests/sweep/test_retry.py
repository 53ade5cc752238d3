"""Which failures get another try, and with what."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.cluster.profile import resources_for
from sentlm.sweep.state.causes import CAUSES
from sentlm.sweep.state.retry import next_try
from sentlm.sweep.store.attempts import Attempt, ending
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.settings import Profile

PROFILE = Profile(resources={"memory_gb": 4, "max_memory_gb": 12, "time_minutes": 10, "workers_per_job": 2})


def after(*causes, forgiven=0, accumulates=True):
    resources = resources_for(PROFILE, "s", True, {})
    block = Block(
        experiment="e", stage="s", target="s", params={}, axes=[], ids=["a"], requirement_index=[0], resources=resources
    )
    block.trains, block.accumulates = True, accumulates
    history = [
        Attempt(
            number,
            record=ending("interrupted", "", progressed=True, steps=number) if cause == "saved" else ending(cause, ""),
        )
        for number, cause in enumerate(causes, 1)
    ]
    found = next_try(Manifest(sweep="s", blocks=[block], earlier_attempts={"a": forgiven}), "a", history)
    return found and {name: value for name, value in vars(found).items() if value != vars(resources)[name]}


@pytest.mark.parametrize(
    ("causes", "expected"),
    [
        (["exception"], None),
        (["nan"], None),
        (["crash"], {}),
        (["crash"] * 2, None),
        (["lost"] * 3, {}),
        (["lost"] * 4, None),
        (["memory"], {"memory_gb": 8}),
        (["memory"] * 2, {"memory_gb": 12}),
        (["memory"] * 3, None),
        (["time", "memory", "time"], {"time_minutes": 40, "memory_gb": 8}),
        (["time"] * 4, None),
        (["cuda_memory"], {"workers_per_job": 1}),
        (["cuda_memory"] * 3, {"workers_per_job": 1, "activation_checkpointing": True, "accumulation": 2}),
        (["saved"] * 500, {}),
        (["lost", "lost", "saved"] * 5, {}),
    ],
)
def test_policy(causes, expected):
    assert after(*causes) == expected


def after_time_limits(count, refused_at=None):
    """The minutes of the next job for a run that wrote files, but no steps, before each of so many time limits."""
    resources = resources_for(PROFILE, "s", True, {})
    block = Block(
        experiment="e", stage="s", target="s", params={}, axes=[], ids=["a"], requirement_index=[0], resources=resources
    )
    records = [ending("time", "", progressed=True, steps=None, refused=at == refused_at) for at in range(count)]
    history = [Attempt(number, record=record) for number, record in enumerate(records, 1)]
    found = next_try(Manifest(sweep="s", blocks=[block]), "a", history)
    return found and found.time_minutes


def test_a_run_that_may_be_starting_over_gets_more_time_and_in_the_end_fails():
    assert [after_time_limits(count) for count in range(1, 9)] == [10, 20, 20, 40, 40, 80, 80, 80]
    assert after_time_limits(25) is None


def test_a_run_that_saves_goes_on_where_the_site_gives_no_more_time():
    assert [after_time_limits(count, refused_at=2) for count in (3, 4, 10)] == [10, 10, 10]


def test_a_stage_that_cannot_accumulate_is_never_made_to():
    assert "accumulation" not in after(*["cuda_memory"] * 3, accumulates=False)


def test_a_new_launch_forgives_failures_but_remembers_the_memory():
    assert after("memory", "exception", forgiven=2) == {"memory_gb": 8}
    assert after("memory", "exception", "exception", forgiven=2) is None


@given(st.lists(st.sampled_from(list(CAUSES)), min_size=1, max_size=4))
def test_no_pattern_of_failures_is_retried_for_ever(pattern):
    assert after(*pattern * 25) is None


def test_a_retry_that_the_site_refused_is_final_until_a_resume_starts_afresh():
    resources = resources_for(PROFILE, "s", True, {})
    block = Block(
        experiment="e", stage="s", target="s", params={}, axes=[], ids=["a"], requirement_index=[0], resources=resources
    )
    history = [Attempt(1, record=ending("memory", "")), Attempt(2, record=ending("memory", "", refused=True))]
    assert next_try(Manifest(sweep="s", blocks=[block]), "a", history) is None
    assert next_try(Manifest(sweep="s", blocks=[block], earlier_attempts={"a": 2}), "a", history) == resources
