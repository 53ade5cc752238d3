"""What `status` says beyond its counts: the leading scores, runs that are tried many times, and resources."""

import json
from dataclasses import replace

import yaml

import sentlm
from sentlm.sweep.operate import usage
from sentlm.sweep.operate.leaders import leaders
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import attempts, launches, results
from sentlm.sweep.store.attempts import Attempt, ending
from sentlm.sweep.store.manifest import FOLD, Axis, Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun
from sentlm.sweep.store.settings import Resources

SCORES = """
import random
def fit(model, lr, seed):
    chance = random.Random(f"{model} {lr} {seed}")
    return {"test_f1": chance.random(), "dev": {"f1": chance.random()}, "dev_loss": chance.random()}
def only_test(model):
    return {"test_f1": model}
"""


def test_the_leaders_are_the_best_validation_means_and_cost_no_reading_of_results(lab, monkeypatch):
    lab.write("scores.py", SCORES)
    fit = {"stage": "scores:fit", "grid": {"model": [0, 1, 2]}, "tune": {"lr": {"range": [0, 25]}}, "repeats": 3}
    others = {"on_test": {"stage": "scores:only_test", "grid": {"model": [1]}}}
    lab.write("sweep.yaml", {"experiments": {"e": fit | {"select": {"metric": "dev_loss", "mode": "min"}}} | others})
    study = sentlm.Sweep(lab.folder / "sweep.yaml", store=lab.store)
    study.run(workers=1)
    means = study.results().groupby(["model", "lr"])[["dev_loss", "dev.f1"]].mean()

    def shown(found):
        return [(*leader["params"].values(), round(leader["score"], 9), leader["runs"]) for leader in found]

    def expected(best):
        return [(*key, round(mean, 9), 3) for key, mean in best.items()]

    with monkeypatch.context() as patched:
        patched.setattr(results, "read", None)
        assert shown(study.status().leaders) == expected(means.dev_loss.nsmallest(3))
    by_model = json.loads(lab.sentlm("status", "sweep", "--by", "model", "--json").stdout)["leaders"]
    assert shown(by_model) == expected(means.dev_loss[means.dev_loss.groupby("model").idxmin()])
    reselected = sentlm.Sweep(lab.folder / "sweep.yaml", ["experiments.e.select={metric: dev.f1}"], store=lab.store)
    reselected.run()
    assert shown(reselected.status().leaders) == expected(means["dev.f1"].nlargest(3))
    text = lab.sentlm("status", "sweep").stdout
    assert "model={:.0f} lr={:.0f}".format(*means["dev.f1"].idxmax()) in text
    assert "test_f1" not in text


def test_the_suggested_profile_line_fits_and_a_run_that_is_tried_many_times_is_named(lab):
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:Source", "params": {"group": 0, "megabytes": 300}}}})
    profile = {"backend": "local", "memory_gb": 16, "stages": {"cells:plain": {"retries": 1}}}
    lab.write("profile.yaml", profile)
    lab.sentlm("run", "sweep", "--cluster", "profile")
    status = lab.status("sweep")
    assert 0.29 < status["resources"][0]["used"]["memory_gb"] < 0.45
    assert status["profile_line"] in lab.sentlm("status", "sweep").stdout
    line = yaml.safe_load(status["profile_line"])
    assert line["stages"].pop("cells:Source")["memory_gb"] in (0.5, 0.75)
    assert line == {"stages": profile["stages"]}
    lab.write("profile.yaml", profile | yaml.safe_load(status["profile_line"]))
    lab.sentlm("run", "sweep", "experiments.e.params.group=1", "--cluster", "profile")
    assert [record["attempt"] for record in lab.records().values()] == [1, 1]
    assert lab.status("sweep")["profile_line"] is None

    store = Store(lab.store)
    [run_id] = launches.latest(store, "sweep").runs
    results.set_aside(store, run_id)
    for number in range(1, 5):
        attempts.end(store, run_id, number, ending("time", "out of time", progressed=True, steps=None, seconds=3600))
    text = lab.sentlm("status", "sweep").stdout
    assert f"{run_id[:8]} e: 4 attempts, 4.0 h so far (4 out of time)" in text
    assert "does not start over" in text


def test_a_leader_is_the_mean_over_its_folds():
    folds = Axis(name=FOLD, role="compared", values=["1", "2"], index=[0, 1])
    cells = {"axes": [folds], "ids": ["a", "b"], "requirement_index": [0, 0]}
    block = Block(experiment="e", stage="s", target="s", params={}, folded="dataset", **cells)
    run = DoneRun(1, 0, 0, "", None, 1, 0, 0, metric="dev_f1", score=1.0)
    [leader] = leaders(State(Manifest(sweep="s", blocks=[block]), done={"a": run, "b": run._replace(score=2.0)}))
    assert (leader.score, leader.runs, leader.params) == (1.5, 2, {})


def fits(done, **more):
    """The keys that fit a block of two kinds of run, given those that are done."""
    asked = Resources(memory_gb=64, cpus=16, gpus=1, time_minutes=600, workers_per_job=2)
    sizes = Axis(name="size", role="compared", values=[1, 2], index=[0, 1, 1])
    cells = {"axes": [sizes], "ids": ["a", "b", "c"], "requirement_index": [0] * 3}
    block = Block(experiment="e", stage="s", target="s", params={}, resources=asked, costs=["size"], **cells)
    state = State(Manifest(sweep="s", blocks=[block]), done=done, waiting={"a", "b", "c"} - done.keys())
    return [row.fits for row in usage.usage(replace(state, **more), jobs=1)]


def test_what_fits_has_room_for_each_worker_and_waits_for_the_evidence():
    run = DoneRun(600, 0, 0, "", "cpu", 8, 0.5, 0, cpu_seconds=900, peak_memory_mb=4096)
    both = {"a": run, "b": run}
    assert fits(both) == [{"memory_gb": 10, "cpus": 3, "gpus": 0, "time_minutes": 50}]
    assert fits({"a": run}) == [{}], "the larger kind is not measured"
    assert fits(dict.fromkeys(both, run._replace(gpus=0))) == [], "they were done without a GPU"
    assert "gpus" not in fits(both | {"b": run._replace(device=None)})[0]
    assert "memory_gb" not in fits(both, histories={"c": [Attempt(1, record=ending("memory", ""))]})[0]
    assert fits(both | {"b": run._replace(peak_memory_mb=40 * 1024)})[0]["memory_gb"] == 97
