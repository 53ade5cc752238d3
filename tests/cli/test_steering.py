"""Stopping some runs of a live sweep, running only some experiments, and relaunching without some runs."""

import os
import random

import pytest

import sentlm
from sentlm.api.planning import load_profile, make_plan
from sentlm.cluster import launch
from sentlm.sweep.operate import steering
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.state import withholding
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store
from tests.support import wait_for

TUNED = {
    "stage": "cells:tuned",
    "grid": {"model": [1, 2]},
    "tune": {"lr": [1, 2, 3]},
    "params": {"width": 0},
    "select": {"metric": "dev", "mode": "max"},
    "repeats": 3,
    "protocol": "winner",
}


def counts(status):
    states = ("done", "running", "pending", "failed", "blocked", "cancelled", "skipped", "stale")
    assert sum(status[name] for name in states) == status["total"]
    return {name: status[name] for name in states if status[name]}


def planned(lab, experiments, *overrides, **options):
    path = lab.write("sweep.yaml", {"experiments": experiments})
    return make_plan(sweep_file.load(str(path), overrides), Store(lab.store), None, load_profile(None), **options)


def recorded(lab, experiments, **options):
    plan = planned(lab, experiments, **options)
    plan.record_revisions()
    return launch.record(Store(lab.store), plan.manifest, plan.code)


def test_cancel_with_terms_stops_a_running_run_which_saves_and_the_others_go_on(lab):
    lab.sweep("Chain", 4)
    lab.hold(0, 2)
    with lab.start("run", "sweep", "--workers", 1) as pool:
        wait_for(lambda: list(lab.folder.glob("waiting-*")))
        assert "Cancelled 2 runs, with 1 under way" in lab.sentlm("cancel", "sweep", "i=0|2").stderr
        _, said = pool.communicate()
    assert pool.returncode == 1
    assert "2 of 4 runs done, 2 cancelled" in said
    assert sorted(lab.calls().values()) == [1, 1, 1]
    assert counts(lab.status("sweep")) == {"done": 2, "cancelled": 2}
    lab.release()
    lab.sentlm("resume", "sweep")
    assert sorted(record["details"]["resumed_at"] for record in lab.records().values()) == [0, 0, 0, 10]


def test_the_siblings_of_a_cancelled_run_are_still_done(lab):
    source = """
    import cells
    class Held(cells.Sibling):
        @classmethod
        def run_together(cls, runs):
            return [cells.plain(stage.i) for stage, _ in runs]
    """
    lab.write("mine.py", source)
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "mine:Held", "grid": {"i": [0, 1, 2]}}}})
    lab.hold(1)
    with lab.start("run", "sweep") as pool:
        lab.started(1)
        sentlm.Sweep(lab.folder / "sweep.yaml", store=lab.store).cancel(i=1)
        pool.communicate()
    assert [row["params"]["i"] for row in lab.results("sweep")] == [0, 2]


def test_tuning_goes_on_without_a_cancelled_setting(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    recorded(lab, {"e": TUNED})
    lab.sentlm("cancel", "sweep", "lr=1")
    store = Store(lab.store)
    manifest = launches.latest(store, "sweep")
    state = launch.backend_for(store, manifest.profile).wait(manifest, lambda state: None).state
    assert counts(state.counts()) == {"done": 14, "cancelled": 2}
    assert not [call for call in lab.calls() if call.split("-")[1] == "1"]


def test_cancelling_takes_along_what_needs_the_runs_and_what_only_they_need(lab):
    readers = {"stage": "cells:Reader", "grid": {"i": [0, 1, 2, 3]}}
    manifest, store = recorded(lab, {"e": readers}), Store(lab.store)

    def withheld_after(*terms):
        launch.cancel_runs("sweep", store, manifest, terms)
        runs = map(manifest.runs.get, launch.state_of(store, manifest).withheld)
        return sorted(str(block.params_of(cell).get("i", "source")) for block, cell in runs)

    assert withheld_after("i=1") == ["1"]
    assert withheld_after("i=3") == ["1", "3", "source"]
    [source] = manifest.upstream(manifest.blocks[0].ids[0])
    assert withheld_after(source[:10]) == ["0", "1", "2", "3", "source", "source"]


def test_a_run_that_another_experiment_has_too_stays_and_a_typo_cancels_nothing(lab):
    grids = {"a": [0, 1], "b": [1, 2]}
    manifest = recorded(lab, {name: {"stage": "cells:plain", "grid": {"i": grid}} for name, grid in grids.items()})
    store = Store(lab.store)
    for terms in (["i=9"], ["j=1"], ["experiment=a", "i=2"], [""]):
        with pytest.raises(sentlm.InputError):
            launch.cancel_runs("sweep", store, manifest, terms)
    assert not launch.state_of(store, manifest).withheld
    launch.cancel_runs("sweep", store, manifest, ["experiment=a"])
    assert list(launch.state_of(store, manifest).withheld) == manifest.blocks[0].ids[:1]


def test_only_runs_some_experiments_and_keeps_the_results_of_the_others(lab):
    experiments = {
        "a": {"stage": "cells:Reader", "grid": {"i": [0]}},
        "b": {"stage": "cells:Reader", "grid": {"i": [1]}},
    }
    lab.write("sweep.yaml", {"experiments": experiments | {"tuned": TUNED}})
    assert lab.plan("sweep", "--only", "a")["to_run"] == 2
    assert "unknown experiment" in lab.sentlm("run", "sweep", "--only", "c", status=2).stderr
    assert "2 of 20 runs done, 18 skipped" in lab.sentlm("run", "sweep", "--only", "a").stderr
    study = sentlm.Sweep(lab.folder / "sweep.yaml", store=lab.store)
    assert study.resume().skipped == 18
    lab.sentlm("run", "sweep", "--only", "b")
    assert set(lab.calls()) == {"0", "1", "source0", "source1"}
    assert list(study.results().experiment) == ["a", "b"]


@pytest.mark.parametrize("how", ["only", "cancel"])
@pytest.mark.parametrize("protocol", ["winner", "shortlist"])
def test_an_experiment_that_is_left_out_is_not_tuned_for_the_runs_that_it_shares(lab, how, protocol):
    tuned = (
        TUNED | {"protocol": protocol} | ({"shortlist": {"size": 2, "pilots": 1}} if protocol == "shortlist" else {})
    )
    experiments = {"a": tuned | {"grid": {"model": [1]}}, "b": tuned | {"grid": {"model": [2, 1, 3]}}}
    manifest, store = recorded(lab, experiments, only=["a"] if how == "only" else []), Store(lab.store)
    if how == "cancel":
        launch.cancel_runs("sweep", store, manifest, ["experiment=b"])
    left = manifest.runs.keys() - withholding.of_launch(store, manifest).keys()
    assert left == {run_id for block in manifest.blocks if block.for_experiment == "a" for run_id in block.ids}

    lab.sentlm("run", "sweep", "--only", "a")
    assert {record["params"]["model"] for record in lab.records().values()} == {1}
    assert counts(lab.status("sweep")).keys() == {"done", "skipped"}


def test_an_experiment_neither_runs_nor_counts_a_cell_of_its_grid_that_only_another_wants(lab):
    tuned = TUNED | {"grid": {"model": [2]}}
    loser = tuned | {"tune": {"lr": [1]}, "protocol": "full"}
    lab.write("sweep.yaml", {"experiments": {"tuned": tuned, "loser": loser}})
    lab.sentlm("run", "sweep", "--only", "tuned")
    parts = {part["label"]: (part["runs"], part["to_run"]) for part in lab.plan("sweep")["parts"]}
    assert (parts["tuned"], parts["loser"]) == ((3, 0), (3, 3))
    assert sum(runs for runs, _ in parts.values()) == lab.status("sweep")["total"]
    [row] = (line.split() for line in lab.sentlm("status", "sweep").stdout.splitlines() if line.startswith("tuned  "))
    assert row[1] == "3/3"
    lab.sentlm("run", "sweep", "--only", "loser")
    assert counts(lab.status("sweep")).keys() == {"done"}


def test_tuning_does_not_choose_without_stale_runs_and_nothing_waits_for_them(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    plan = planned(lab, {"e": TUNED, "r": {"stage": "cells:Reader", "grid": {"i": [0]}}})
    manifest, store = plan.manifest, Store(lab.store)
    [screened] = [block.ids[0] for block in manifest.blocks if block.is_tuning]
    manifest.withheld["stale"] = [screened, *manifest.upstream(manifest.blocks[1].ids[0])]
    plan.record_revisions()
    manifest = launch.record(store, manifest, plan.code)
    state = launch.backend_for(store, manifest.profile).wait(manifest, lambda state: None).state
    assert counts(state.counts()) == {"stale": 1 + 5 + 2, "done": 2 + 8}
    assert state.settled
    assert not state.is_complete


@pytest.mark.parametrize("how", ["edit", "override"])
def test_a_relaunch_that_excludes_runs_stops_them(lab, how):
    lab.sweep("plain", 4)
    lab.hold(0, 1, 2, 3)
    with lab.start("run", "sweep", "--workers", 1) as old:
        [first] = wait_for(lab.calls)
        kept = (int(first) + 1) % 4
        (lab.folder / f"hold-{kept}").unlink()
        overrides = [f"experiments.main.exclude=[{{i: {[i for i in range(4) if i != kept]}}}]"]
        if how == "edit":
            lab.sweep("plain", 1, start=kept)
        said = lab.sentlm("run", "sweep", *(overrides if how == "override" else ())).stderr
        old.communicate()
    assert "They are cancelled" in said
    assert "still at work" not in said
    assert (lab.calls(), len(lab.records())) == ({first: 1, str(kept): 1}, 1)


def test_launches_with_other_overrides_or_variables_go_on_side_by_side(lab, monkeypatch):
    def launch_with(value, *overrides, x=1, **options):
        monkeypatch.setitem(os.environ, "PART", value)
        experiments = {"e": {"stage": "cells:echo", "grid": {"part": ["${oc.env:PART}"], "x": [x]}}}
        return planned(lab, experiments, *overrides, **options).manifest

    first = launch_with("a")
    for later in (launch_with("b"), launch_with("a", "experiments.e.grid.x=[3]"), launch_with("a", x=2, trial=True)):
        assert not steering.dropped_by(later, [first])
    assert steering.dropped_by(launch_with("a", x=2), [first]) == first.runs.keys()


def test_a_relaunch_drops_exactly_the_runs_that_no_variant_has_any_more(lab):
    chance = random.Random(0)
    for _ in range(15):
        before, after, beside = (set(chance.sample(range(6), chance.randint(1, 4))) for _ in range(3))

        def manifest(values, *overrides):
            experiments = {"e": {"stage": "cells:Reader", "grid": {"i": sorted(values)}}}
            return planned(lab, experiments, *overrides).manifest

        earlier = [manifest(before), manifest(beside, "max_runs=99")]
        dropped = map(earlier[0].runs.get, steering.dropped_by(manifest(after), earlier))
        params = [block.params_of(cell) for block, cell in dropped]
        assert {one["i"] for one in params if "i" in one} == before - after - beside
        sources = {i % 2 for i in before} - {i % 2 for i in after | beside}
        assert {one["group"] for one in params if "group" in one} == sources
