"""What `plan` says a sweep will cost, from results whose times are known."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from sentlm.api import status
from sentlm.api.estimate import estimate
from sentlm.api.planning import plan_named
from sentlm.cli.show.prices import print_estimate
from sentlm.cluster import launch
from sentlm.prices.estimate import total_cost
from sentlm.prices.pricer import Pricer
from sentlm.sweep.store import results
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from tests.support import Project

H100 = {"device": "NVIDIA H100 80GB HBM3", "gpus": 1}
A100 = {"device": "NVIDIA A100-SXM4-80GB", "gpus": 1}
TIMED = {"parts": {"steps": [100, 50.0], "scoring": [300, 3.0]}, "other_seconds": 7.0}
PILOT = {"seconds": 60, "timings": TIMED, "details": {"steps": 100, "length": 10}}


class Study(Project):
    def __init__(self, folder):
        super().__init__(folder)
        shutil.copy(Path(__file__).with_name("priced.py"), self.folder)

    def planned(self, experiment, profile=None):
        sweep = self.write("sweep.yaml", {"experiments": {"e": experiment}})
        cluster = self.write("profile.yaml", {"time_minutes": 30, "cpus": 1} | (profile or {}))
        return plan_named(str(sweep), (), Store(self.store), None, str(cluster))

    def estimate(self, experiment, **profile):
        return estimate(Store(self.store), self.planned(experiment, profile))

    def price(self, experiment, **profile):
        return self.estimate(experiment, **profile).parts[0]

    def finish(self, experiment, only=lambda params: True, **fields):
        """Leave results as if the experiment's runs had been done."""
        manifest = self.planned(experiment).manifest
        for run_id, (block, cell) in manifest.runs.items():
            if not block.is_derived and not only(block.params_of(cell)):
                continue
            inputs = {
                name: manifest.inputs[at].identity for name, at in manifest.requirements_of(run_id).inputs.items()
            }
            result = dict.fromkeys(results.Result.__required_keys__, 0) | {"format": 1, "id": run_id, "cpus": 1}
            result |= {"stage": block.stage, "version": 1, "params": block.params_of(cell), "inputs": inputs}
            result |= {"metrics": {}, "details": {}, "needs": {}, "code": ""} | ({} if block.is_derived else fields)
            required = manifest.requirements_of(run_id)
            code = manifest.revisions[required.revision].digest
            result["revision"] = {"code": code, "reads": "", "salt": required.salt}
            result["device"] = fields.get("device", result["details"].get("device"))
            self.write(Store(self.store).result(run_id), json.dumps(result))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Study(tmp_path)
    sys.modules.pop("priced", None)


def fit(**params):
    return {"stage": "priced:Fit", "params": params}


def tuned(**more):
    grid = {"grid": {"rows": [800], "length": [10, 10.1, 10.2, 10.3, 10.4]}, "repeats": 3}
    return {"stage": "priced:Fit", "tune": {"batch": [1, 8], "lr": [1, 2, 3, 4, 5]}} | grid | more


def printed(summary, capsys):
    print_estimate("sweep", None, summary)
    return " ".join(capsys.readouterr().out.split())


def test_a_pilot_on_a_sample_prices_the_whole_by_its_parts(study):
    study.finish(fit(rows=100), **PILOT)
    price = study.price(fit(rows=2500))
    assert price.cpu_hours * 3600 == pytest.approx(2500 * 0.5 + 3 + 7)
    assert (price.steps, price.lower_bounds, price.assumptions, price.devices) == (2500, [], [], ["cpu"])


def test_a_smaller_size_in_the_same_sweep_prices_a_larger(study):
    both = {"stage": "priced:Fit", "grid": {"rows": [100, 2500]}}
    study.finish(both, lambda params: params["rows"] == 100, **PILOT)
    assert study.price(both).cpu_hours * 3600 == pytest.approx(2500 * 0.5 + 3 + 7)


@pytest.mark.parametrize(
    ("params", "is_priced"), [({"length": 12}, True), ({"length": 13}, False), ({"batch": 2}, False)]
)
def test_only_steps_that_are_alike_stand_for_each_other(study, params, is_priced):
    study.finish(fit(rows=100), **PILOT)
    assert (study.price(fit(rows=2500, **params)).cpu_hours is not None) == is_priced


def test_a_result_without_timings_is_scaled_and_marked(study, capsys):
    study.finish(fit(rows=100), seconds=72, details=PILOT["details"])
    summary = study.estimate(fit(rows=2500))
    assert (summary.parts[0].cpu_hours, summary.parts[0].assumptions) == (pytest.approx(0.5), ["scaled"])
    said = printed(summary, capsys)
    assert "2,500 ~ 0.5" in said and "whole runs of another size" in said


def test_a_part_that_was_never_timed_makes_a_lower_bound(study):
    study.finish(fit(rows=100), **PILOT | {"timings": {"parts": {"steps": [100, 50.0]}, "other_seconds": 0}})
    price = study.price(fit(rows=7200))
    assert (price.cpu_hours, price.lower_bounds) == (pytest.approx(1), ["cpu_hours"])


def test_training_that_was_continued_counts_with_its_earlier_attempts(study):
    study.finish(fit(rows=100), seconds=600, earlier={"seconds": 3000})
    assert study.price(fit(rows=100) | {"repeats": 2}).cpu_hours == pytest.approx(1)


def test_siblings_cost_one_pass_of_the_deepest(study):
    timings = {"parts": {"layers": [20, 2.0]}, "other_seconds": 5.0}
    study.finish({"stage": "priced:Pass", "params": {"rows": 10, "depth": 2}}, seconds=7, timings=timings)
    price = study.price({"stage": "priced:Pass", "params": {"rows": 1000}, "grid": {"depth": [1, 12, 6]}})
    assert price.cpu_hours * 3600 == pytest.approx(1000 * 12 * 0.1 + 5)


@pytest.mark.parametrize(("content", "assumptions"), [(1, []), (2, ["other_inputs"])])
def test_a_stage_without_an_amount_is_marked_when_its_data_differs(study, content, assumptions):
    def experiment(content):
        return {"stage": "priced:Undeclared", "params": {"data": "a", "content": content}}

    study.finish(experiment(1), seconds=3600)
    [path] = study.store.glob("results/*/*.json")
    path.write_text(path.read_text().replace(path.stem, path.stem[:2] + "0" * 14))
    path.rename(path.with_stem(path.stem[:2] + "0" * 14))  # as if another parameter had differed
    price = study.price(experiment(content))
    assert (price.cpu_hours, price.assumptions) == (pytest.approx(1), assumptions)


def test_cpu_timings_are_never_gpu_hours(study, capsys):
    study.finish(fit(rows=100), **PILOT)
    summary = study.estimate(fit(rows=7180), gpus=1)
    price = summary.parts[0]
    assert (price.cpu_hours, price.gpu_hours, price.timed_on_cpu_only) == (pytest.approx(1), None, 1)
    assert summary.gpu_hours is None
    said = printed(summary, capsys)
    assert "GPU hours" in said and "1.0 not measured" in said and "timed only on a CPU" in said


def test_each_profile_is_priced_by_its_own_device(study):
    for seed, (seconds, hardware) in enumerate([(36000, {"device": "cpu"}), (3600, H100), (7200, A100)]):
        study.finish(fit(rows=100, seed=seed), seconds=seconds, **hardware)
    for wanted in (fit(rows=100, seed=9), fit(rows=100) | {"repeats": 4}):  # from other sweeps, and from its own
        price = partial(study.price, wanted)
        assert (price().cpu_hours, price().gpu_hours) == (pytest.approx(10), 0)
        on_h100 = price(gpus=1, gpu_type="h100", cpus=8)
        assert (on_h100.gpu_hours, on_h100.cpu_hours) == pytest.approx((1, 8))
        assert (on_h100.devices, on_h100.assumptions) == ([H100["device"]], [])
        assert price(gpus=1).gpu_hours == pytest.approx(1.5)
        assert price(gpus=1, gpu_type="v100").assumptions == ["other_hardware"]
        assert price(gpus=4).assumptions == ["other_hardware"]


def test_a_gpu_timing_does_not_price_a_job_without_one(study):
    study.finish(fit(rows=100), **PILOT | H100)
    assert study.price(fit(rows=200)).not_measured == 1


def test_whatever_leaves_something_out_is_marked(study, capsys):
    study.finish(fit(rows=100), **PILOT | H100)
    summary = study.estimate({"stage": "priced:Fit", "grid": {"batch": [1, 2]}, "params": {"rows": 7180}}, gpus=1)
    assert summary.parts[0].lower_bounds == ["cpu_hours", "gpu_hours"]
    assert summary.lower_bounds == ["cpu_hours", "gpu_hours", "disk_bytes"]  # nobody knows what a table leaves
    assert "total 3 3 10,770 > 1.0 > 1.0 > 12 kB" in printed(summary, capsys)


def test_the_protocols_stand_side_by_side(study, capsys):
    for batch in (1, 8):
        timings = {"parts": {"steps": [100, 100.0], "scoring": [1, 0.0]}, "other_seconds": 0}
        study.finish(fit(rows=100, batch=batch), **PILOT | {"timings": timings})
    summary = study.estimate(tuned())
    entries, settings, mean_steps = 5, 10, (800 + 100) / 2
    runs = {"full": entries * settings * 3, "winner": entries * (settings + 3 * 2 + 3)}
    shortlisted = study.estimate(tuned(protocol="shortlist"))
    runs["shortlist"] = sum(part.runs for part in shortlisted.parts if part.stage == "priced:Fit")
    assert runs["shortlist"] < runs["full"] and shortlisted.steps == runs["shortlist"] * mean_steps
    for found in (summary, shortlisted):
        assert {row.protocol: row.runs for row in found.protocols} == runs
        for row in found.protocols:
            assert row.steps == row.runs * mean_steps == pytest.approx(row.cpu_hours * 3600)
            assert ("unchosen_settings" in row.assumptions) == (row.protocol != "full")
    said = printed(summary, capsys)
    assert "full (in use) 150 67,500 18.8 winner 95 ~ 42,750 ~ 11.9" in said and "an expectation" in said


def test_a_setting_that_is_not_chosen_costs_the_mean_in_plan_and_status(study):
    experiment = tuned(protocol="winner", grid={"rows": [800]})
    study.finish({"stage": "priced:Table", "params": {"rows": 800}})
    for batch, seconds in ((1, 800), (8, 100)):
        first = {"batch": batch, "lr": 1, "seed": 1000}
        study.finish(experiment, lambda params, first=first: params.items() >= first.items(), seconds=seconds)
    expected = 4 * 800 + 4 * 100 + (3 * 2 + 3) * 450
    price = study.estimate(experiment)
    assert (price.steps, price.cpu_hours * 3600) == (expected, pytest.approx(expected))
    assert price.assumptions == ["unchosen_settings"]

    def seconds_left(**profile):
        store = Store(study.store)
        state = launch.state_of(store, study.planned(experiment, profile).manifest)
        state.running[state.ready.popitem()[0]] = Owner.me()
        return status.seconds_left(state)

    assert seconds_left() == pytest.approx(expected, abs=1)
    assert seconds_left(gpus=1) is None


def test_any_runs_can_be_priced_whether_done_or_not_planned(study):
    experiment = {"stage": "priced:Fit", "grid": {"rows": [100, 2500]}, "repeats": 2}
    study.finish(experiment, lambda params: params["rows"] == 100, **PILOT)
    plan = study.planned(experiment)
    state = launch.state_of(Store(study.store), plan.manifest)
    pricer, block = Pricer(state, plan.catalogue), plan.manifest.blocks[0]
    eight_larger = [4 * (block.params_of(cell)["rows"] == 2500) for cell in range(len(block.ids))]
    with plan.code.in_use():
        again, more = total_cost(pricer.prices(state.done)[:1]), total_cost([pricer.price(block, eight_larger)])
    assert (again.files, again.steps, again.cpu_hours * 3600) == (2, 200, pytest.approx(120))
    assert (more.files, more.cpu_hours * 3600) == (8, pytest.approx(8 * (2500 * 0.5 + 3 + 7)))


def test_the_nearest_pace_on_the_best_hardware_gives_the_rate(study):
    def timed(seconds_a_step, length):
        timings = {"parts": {"steps": [100, 100 * seconds_a_step], "scoring": [1, 0.0]}, "other_seconds": 0}
        return {"timings": timings, "details": {"steps": 100, "length": length}}

    study.finish(fit(rows=100, length=10), **timed(9, 10), cpus=4)
    study.finish(fit(rows=100, length=12), **timed(5, 12))
    study.finish(fit(rows=100, length=11), **timed(1, 11))
    study.finish(fit(rows=100, length=11.1), **timed(3, 11.1))
    price = study.price(fit(rows=3600, length=10))
    assert (price.cpu_hours, price.assumptions) == (pytest.approx(2), [])


def test_a_trial_prices_a_protocol_that_does_not_want_its_run(study):
    experiment = {"stage": "priced:score", "tune": {"lr": [1, 2, 3]}, "repeats": 3, "protocol": "winner"}
    experiment["select"] = {"metric": "dev", "mode": "max"}
    study.finish(experiment, lambda params: params == {"lr": 2, "seed": 1}, seconds=720)
    price = study.estimate(experiment)
    assert (price.to_run, price.cpu_hours, price.steps, price.lower_bounds) == (8, pytest.approx(1.6), None, [])


def test_plan_opens_only_a_few_results_of_each_kind(study, monkeypatch):
    experiment = {"stage": "priced:Fit", "grid": {"rows": [100, 200]}, "repeats": 150}
    study.finish(experiment, lambda params: params["rows"] == 100, **PILOT)
    study.estimate(experiment)  # writes the index
    opened, read = [], results.read
    monkeypatch.setattr(results, "read", lambda store, run_id: opened.append(run_id) or read(store, run_id))
    assert study.price(experiment).cpu_hours * 3600 == pytest.approx(150 * (200 * 0.5 + 3 + 7))
    assert 0 < sum(read(Store(study.store), run_id)["stage"] == "priced:Fit" for run_id in opened) <= 3


def test_time_prices_a_sweep_and_does_none_of_it(study):
    study.write("sweep.yaml", {"experiments": {"e": tuned(grid={"rows": [800, 8000]})}})
    study.sentlm("time", "sweep", "--workers", 1)
    records = study.records()
    assert [(each["stage"], each["metrics"]) for each in records.values()] == [("timing", {})] * 2  # one a batch size
    plan = study.plan("sweep")
    assert (plan["done"], plan["parts"][0]["not_measured"]) == (0, 0)
    seconds = 30 * (800 + 8000) * 0.5 + 60 * 300 * 0.01
    assert plan["parts"][0]["cpu_hours"] * 3600 == pytest.approx(seconds, rel=1e-3)
    assert "has not been launched" in study.sentlm("results", "sweep", status=2).stderr

    os.remove(Store(study.store).result(min(records)))
    study.sentlm("resume", "sweep.timing")
    assert study.records().keys() == records.keys()


def test_time_says_what_to_do_when_nothing_can_be_cut_short(study):
    study.write("sweep.yaml", {"experiments": {"e": {"stage": "priced:score", "params": {"lr": 1, "seed": 1000}}}})
    assert "--trial" in study.sentlm("time", "sweep", status=2).stderr
    assert not study.records()
