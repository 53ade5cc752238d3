"""Runs go in an order that informs early, however many workers share them."""

import os
import random
import threading
from collections import Counter
from itertools import pairwise

import pytest

from sentlm.api.planning import plan_named
from sentlm.cluster.facts import Launch as Surveyed
from sentlm.cluster.launch import state_of
from sentlm.sweep.state.run_order import in_order, ordered_units, priorities
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store.paths import Store
from tests.lab import Lab
from tests.support import wait_for
from tests.sweep.workers import Launch

STAGES = """
import os, time
from sentlm import Stage

def _note(*words):
    with open("calls", "a") as calls:
        calls.write("-".join(map(str, words)) + "\\n")
    with open("calls") as calls:
        return len(calls.readlines())

def score(model, dataset, lr, seed):
    if _note(seed, lr, dataset, model) > 27:
        while os.path.exists("hold-late"):
            time.sleep(0.05)
    time.sleep(0.02)
    return {"dev": lr, "test": model + lr}

class Slow(Stage):
    def run(self, context):
        while not os.path.exists("calls"):
            time.sleep(0.05)
        return {}

class Late(Stage):
    seed: int

    def needs(self, catalogue):
        return {"slow": Slow()}

    def run(self, context):
        _note("late", self.seed)
        return {}

class Early(Stage):
    i: int
    seed: int

    def run(self, context):
        _note("early", self.seed, self.i)
        time.sleep(0 if "late-0" in open("calls").read() else 0.6)
        return {}
"""
TUNED = {
    "stage": "ordered:score",
    "grid": {"model": [0, 1, 2], "dataset": ["a", "b"]},
    "tune": {"lr": [1, 2, 3]},
    "select": {"metric": "dev", "mode": "max"},
    "repeats": 3,
}


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    lab.write("ordered.py", STAGES)
    return lab


def planned(lab, **experiments):
    path = lab.write("sweep.yaml", {"experiments": experiments})
    return plan_named(str(path), (), Store(lab.store), None).manifest


def described(manifest, ids):
    return [(block.label, block.params_of(cell)) for block, cell in map(manifest.runs.get, ids)]


def test_the_papers_order(tmp_path):
    manifest = plan_named("downstream", (), Store(tmp_path), None).manifest
    ordered = in_order(manifest, manifest.runs)
    assert sorted(ordered) == sorted(manifest.runs)
    runs = described(manifest, ordered)
    embeds = [label for label, _ in runs].index("downstream")
    params = [each for _, each in runs[embeds:]]
    assert {label for label, _ in runs[embeds:]} == {"downstream"}
    assert [each["seed"] for each in params] == sorted(each["seed"] for each in params)

    [block] = manifest.experiments
    entries, tuned = len(set(block.keys("compared"))), [axis for axis in block.axes if axis.role == "tuned"]
    tables = [params[start : start + entries] for start in range(0, len(params), entries)]
    for table in tables:
        assert len({(each["seed"], *(each[axis.name] for axis in tuned)) for each in table}) == 1
        datasets = [each["dataset"] for each in table]
        assert datasets == sorted(datasets, key=datasets.index)
    for axis in tuned:
        assert {table[0][axis.name] for table in tables[:12]} == set(axis.values)


def test_experiments_take_turns_but_seldom(lab):
    wide = TUNED | {"tune": {"lr": list(range(100))}}
    listed = {"stage": "cells:plain", "grid": {"i": [0, 1], "seed": [5, 6]}}
    manifest = planned(lab, one=wide, two=wide | {"grid": {"model": [7], "dataset": ["a"]}}, three=listed)
    ordered = in_order(manifest, manifest.runs)
    runs = described(manifest, ordered)
    labels = [label for label, _ in runs]
    assert labels[:9] == ["one"] * 6 + ["two", "three", "three"]
    assert [params["seed"] for _, params in runs[7:9]] == [5, 5]
    assert sum(label != before for before, label in pairwise(labels)) < 25


def test_pilots_go_first_and_what_matters_least_goes_last(lab):
    shortlisted = TUNED | {"protocol": "shortlist", "shortlist": {"pilots": 1, "size": 1}}
    manifest = planned(lab, other={"stage": "cells:plain", "grid": {"i": [0]}, "repeats": 2}, e=shortlisted)
    state = state_of(Store(lab.store), manifest)
    state.last = {manifest.blocks[0].ids[0]}
    [demand] = Surveyed(state).demands
    runs = described(manifest, [run_id for [run_id] in ordered_units(state, demand.resources, demand.runs)])
    assert [label for label, _ in runs] == ["e (pilot)"] * 6 + ["other"] * 2
    assert [params["dataset"] for _, params in runs[:6]] == list("aaabbb")
    assert [params["seed"] for _, params in runs[6:]] == [1, 0]


def test_a_sweep_that_is_stopped_half_way_holds_whole_comparisons(lab):
    lab.write("sweep.yaml", {"experiments": {"e": TUNED}})
    lab.hold("late")
    with lab.start("run", "sweep", "--workers", 4) as pool:
        wait_for(lambda: lab.calls().total() >= 27 + 4 and len(lab.records()) >= 24)
        pool.terminate()
        pool.communicate()
    assert set(lab.calls().values()) == {1}
    started = Counter(name.rpartition("-")[0] for name in lab.calls())
    assert sum(count for name, count in started.items() if name.startswith("0")) == 18
    assert not any(name.startswith("2") for name in started)
    assert sum(count == 3 for count in started.values()) >= 8  # of 10 that 31 runs could fill
    assert not os.listdir(lab.store / "sweeps/sweep/queues")


def test_a_first_seed_that_becomes_ready_goes_before_the_repeats_that_a_worker_has_listed(lab):
    early = {"stage": "ordered:Early", "grid": {"i": [0, 1]}, "repeats": 40}
    lab.write("sweep.yaml", {"experiments": {"early": early, "late": {"stage": "ordered:Late", "repeats": 1}}})
    lab.sentlm("run", "sweep", "--workers", 2)
    assert list(lab.calls()).index("late-0") < 40


def test_each_unit_is_taken_once_and_what_is_given_back_comes_first(lab):
    launch = Launch(lab, "cells:nothing", {"i": list(range(600))})
    launch.batch()
    [name] = os.listdir(launch.store.queues("sweep"))
    mine = WorkQueue(launch.store, "sweep", name)
    assert (mine.take(5), mine.take(5)) == (range(5), range(5, 10))
    mine.give_back(range(2, 5))
    assert mine.take(9) == range(2, 5)
    taken = []

    def take_all(seed):
        own, chance = WorkQueue(launch.store, "sweep", name), random.Random(seed)
        while units := own.take(chance.randint(1, 3)):
            taken.extend(units)

    threads = [threading.Thread(target=take_all, args=[seed]) for seed in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(taken) == list(range(10, 600))

    launch.batch(launch.ids[7:9])
    mine.give_back(range(3))  # of the version before
    assert [mine.work.unit(unit, launch.manifest)[0].id for unit in mine.take(9)] == launch.ids[7:9]
    assert not mine.take(1)


def test_runs_that_a_dead_worker_had_taken_are_done(lab):
    launch = Launch(lab, "cells:plain", {"i": list(range(30))})
    batch = launch.batch()
    launch.queue.take(12)
    launch.work(batch)
    assert list(lab.calls()) == [str(i) for i in (*range(12, 30), *range(12))]


def test_a_higher_priority_goes_first_with_all_that_it_needs(lab):
    experiments = {
        "last": {"stage": "cells:Reader", "grid": {"i": [1]}, "priority": -1},
        "usual": {"stage": "cells:plain", "grid": {"i": [10]}, "repeats": 2},
        "urgent": {"stage": "cells:SeededReader", "grid": {"i": [0]}, "repeats": 2, "priority": 2},
    }
    manifest = planned(lab, **experiments)
    ordered = in_order(manifest, manifest.runs)
    labels = [label.removeprefix("(cells:") for label, _ in described(manifest, ordered)]
    assert labels == ["Source)", "urgent", "urgent", "usual", "usual", "Source)", "last"]
    assert [priorities(manifest)[run_id] for run_id in ordered] == [2, 2, 2, 0, 0, -1, -1]
    assert planned(lab, e=experiments["urgent"] | {"priority": 0}).blocks[0].ids == ordered[1:3]
