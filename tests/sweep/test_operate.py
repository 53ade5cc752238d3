"""Choosing runs, and forgetting what rests on them."""

import pytest

from sentlm.errors import InputError
from sentlm.sweep.operate import cleanup, selectors
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Axis, Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning.searches import searches


def tuned_block():
    rates = Axis(name="lr", role="tuned", values=[1, 2], index=[0, 1])
    select = {"metric": "dev", "mode": "max"}
    return Block(
        experiment="e",
        stage="s",
        target="s",
        params={},
        axes=[rates],
        ids=["a1", "a2"],
        requirement_index=[0, 0],
        select=select,
    )


def test_redoing_a_run_that_lost_without_a_score_reopens_the_choice(tmp_path):
    store, done, block = Store(tmp_path), {"a1", "a2"}, tuned_block()
    [search] = searches(block, Manifest(sweep="s", blocks=[block]))
    search.restore(store, done, "a1")
    cleanup.forget_winners(store, {"another"})
    assert search.winner(store, done) == "a1"
    cleanup.forget_winners(store, {"a2"})
    assert search.winner(store, done) is None


def test_the_id_of_a_derived_run_may_be_narrowed():
    derived = Block(experiment=None, stage="up", target="up", params={}, axes=[], ids=["b1"], requirement_index=[0])
    state = State(Manifest(sweep="s", blocks=[tuned_block(), derived]), waiting={"a1", "a2", "b1"})
    assert selectors.select(state, ["state=pending"]) == ["a1", "a2"]
    assert selectors.select(state, ["b1", "a2", "state=pending"]) == ["b1", "a2"]
    with pytest.raises(InputError, match="no run has all of"):
        selectors.select(state, ["b1", "lr=1"])
