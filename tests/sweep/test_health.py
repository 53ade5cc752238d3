"""The verdict on a launch's outcomes, and the table of causes behind it."""

import math

import pytest

from sentlm.sweep.state import causes
from sentlm.sweep.state.causes import Cause
from sentlm.sweep.state.health import Outcome, judge
from sentlm.sweep.store.attempts import ending
from sentlm.sweep.worker import failures
from tests.sweep.test_retry import after


def worked(node, block=0):
    return [Outcome(kind="worked", node=node, block=block)]


def failed(node, runs, *, also_on=()):
    return [Outcome(kind="failed", node=node, block=0, subject=run, failed_on=(node, *also_on)) for run in runs]


def gpu(node="", **details):
    return [Outcome(kind="device", node=node, **details)]


def died(node, job="7_0", **details):
    return [Outcome(kind="died", node=node, subject=job, **details)]


def lost(node, runs, kind="run-lost", workers=1):
    return [Outcome(kind=kind, node=node, block=0, subject=f"{run} {run % workers}") for run in range(runs)]


@pytest.mark.parametrize(
    ("outcomes", "avoided", "at_fault"),
    [
        (failed("n1", "abc") + worked("n2"), {"n1"}, {"n1"}),
        (failed("n1", "ab") + worked("n2"), set(), set()),
        (failed("n1", "abc"), set(), set()),
        (failed("n1", "abc") + worked("n2", block=1), set(), set()),
        (failed("n1", "abc", also_on=["n2"]) + worked("n2"), set(), set()),
        (failed("n1", "abc", also_on=["n3", "n4"]) + worked("n2"), set(), set()),
        (failed("n1", "abc") + failed("n2", "def") + worked("n1") + worked("n2"), set(), set()),
        (died("n1"), {"n1"}, set()),
        (died("n1") + worked("n2"), {"n1"}, {"n1"}),
        (died("n1") + died("n2") + worked("n2"), {"n1", "n2"}, set()),
        (died("n1") + died("n2") + worked("n3"), set(), set()),
        (died("n1") + died("n2", message="no mount") + worked("n3"), {"n1", "n2"}, {"n1", "n2"}),
        (died("n1") + died("n1", "9_0") + died("n2") + worked("n3"), {"n1"}, {"n1"}),
        (died("n1", age=1000) + died("n1", "7_1", age=1000) + worked("n2"), set(), set()),
        (died("n1", age=1000) + died("n1", "9_0", age=1000) + worked("n2"), {"n1"}, {"n1"}),
        (gpu("n1") + worked("n2"), {"n1"}, set()),
        (gpu("n1", shared=True) + worked("n1"), set(), set()),
        (gpu(host="laptop"), set(), set()),
    ],
)
def test_which_nodes_are_avoided_and_which_are_at_fault(outcomes, avoided, at_fault):
    health = judge(outcomes)
    assert (health.bad_nodes.keys(), health.faulty_nodes) == (avoided, at_fault)


@pytest.mark.parametrize(
    ("more", "is_stopped", "avoided"),
    [
        ([], False, {"n1"}),
        (lost("n2", 1), True, set()),
        ([Outcome(kind="gave-up", block=0, message="all failed")], True, set()),
        (worked("n2"), False, {"n1"}),
        (lost("n2", 1) + worked("n1"), False, set()),
    ],
)
def test_an_experiment_is_stopped_only_after_a_second_node_and_until_a_success(more, is_stopped, avoided):
    gave_up = [Outcome(kind="gave-up", node="n1", block=0, message="all failed"), *failed("n1", "abc"), *lost("n1", 50)]
    health = judge(gave_up + more)
    assert (health.stopped_blocks, health.bad_nodes.keys()) == ({0: "all failed"} if is_stopped else {}, avoided)


@pytest.mark.parametrize(("workers", "draws"), [(1, 45), (8, 45), (50, 100), (100, 200), (150, 200)])
def test_the_brake_counts_the_draws_of_all_workers(workers, draws):
    in_order = lost("", workers, workers=workers)
    assert not judge(in_order + lost("", draws - 1, "draw-lost", workers)).hopeless_blocks
    assert judge(in_order + lost("", draws, "draw-lost", workers)).hopeless_blocks == {0}


@pytest.mark.parametrize(
    ("faults", "workers"),
    [
        (gpu(host="elsewhere", gpus="0"), math.inf),
        (gpu(host="here", gpus="1"), math.inf),
        (gpu(host="here", gpus="0", shared=True), 1),
        (gpu(host="here", gpus="0", shared=True) + gpu(host="here", gpus="0,1"), 0),
    ],
)
def test_a_local_gpu_that_failed_while_shared_still_serves_one_worker(faults, workers):
    assert judge(faults).workers_on_gpu("here", "0") == workers


def test_a_new_cause_needs_only_its_row(monkeypatch):
    row = Cause(patterns=("licence server",), retries=lambda resources, record: 2, remedy="Wait for a licence.")
    monkeypatch.setitem(causes.CAUSES, "licence", row)
    try:
        raise RuntimeError("the licence server is busy")
    except RuntimeError as error:
        record = failures.from_exception(error)
    assert causes.of(record).remedy == "Wait for a licence."
    assert (after("licence", "licence"), after("licence", "licence", "licence")) == ({}, None)


def test_a_cause_of_a_later_release_has_the_profiles_retries():
    assert causes.of(ending("novel", "")) not in causes.CAUSES.values()
    assert (after(*["novel"] * 3), after(*["novel"] * 4)) == ({}, None)
