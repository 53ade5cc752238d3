"""A budget in hours, on this machine. tests/cluster/test_budget.py has it on Slurm."""

import math
import os
import time
from types import SimpleNamespace

import pytest

import sentlm
from sentlm.cluster import meter
from sentlm.cluster.meter import Meter
from sentlm.cluster.slurm import allocation
from sentlm.errors import InputError
from sentlm.sweep.store import spending
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.store.spending import Hours
from tests.lab import Lab


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Lab(tmp_path)


def study(lab):
    return sentlm.Sweep(lab.folder / "sweep.yaml", store=lab.store)


def test_runs_save_when_it_is_spent_and_only_a_larger_one_goes_on(lab):
    lab.sweep("Chain", 3)
    lab.write("profile.yaml", {"backend": "local", "max_jobs": 2, "retries": 0})
    lab.hold(0, 1)
    with lab.start("run", "sweep", "--cluster", "profile", "--max-cpu-hours", 50) as pool:
        lab.waiting(0)
        lab.waiting(1)
        spending.note(Store(lab.store), "sweep", "another job", Hours(cpu=50))
        said = " ".join(pool.communicate()[1].split())
    assert pool.returncode == 1
    assert "Stopped, since the budget is spent: 50 of 50 CPU hours" in said
    assert "sentlm resume sweep --max-cpu-hours HOURS" in said
    status = study(lab).status()
    assert (status.pending, status.out_of_budget, status.budget) == (3, True, {"cpu_hours": 50, "gpu_hours": None})

    lab.release()
    for again in (study(lab).resume, study(lab).run, lambda: study(lab).resume(max_cpu_hours=40)):
        with pytest.raises(InputError, match="nothing was started or changed, since the budget is spent"):
            again()
    assert lab.calls() == {"0": 1, "1": 1}
    assert study(lab).status().budget["cpu_hours"] == 50
    status = study(lab).resume(max_cpu_hours=51)
    assert (status.done, status.out_of_budget) == (3, False)
    assert sorted(each["details"]["resumed_at"] for each in lab.records().values()) == [0, 10, 10]
    assert study(lab).run(max_cpu_hours=1).done == 3  # with nothing left to do, it is no error


def test_work_without_a_result_counts_and_a_shared_gpu_counts_once(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    lab.sweep("plain", 2)
    lab.write("profile.yaml", {"backend": "local", "gpus": 1, "cpus": 6, "workers_per_job": 2, "max_jobs": 1})
    lab.hold(0, 1)
    started = time.monotonic()
    status = study(lab).run("profile", max_gpu_hours=2 / 3600)
    assert (status.done, status.pending, status.out_of_budget) == (0, 2, True)
    assert 2 <= status.spent["gpu_hours"] * 3600 <= time.monotonic() - started
    assert status.spent["cpu_hours"] == pytest.approx(6 * status.spent["gpu_hours"], rel=0.01)


def test_the_overshoot_of_many_jobs_is_a_few_seconds_of_each_and_they_seldom_look(tmp_path, monkeypatch):
    store, clock, looks = Store(tmp_path), SimpleNamespace(now=0.0), []
    monkeypatch.setattr(meter, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(spending, "spent", lambda *a, real=spending.spent, **k: looks.append(0) or real(*a, **k))
    spending.set_budget(store, "s", {"max_gpu_hours": 10}, {})
    jobs = [Meter(store, "s", str(job), Hours(8, 2), jobs=10) for job in range(10)]
    gpu_seconds = 0
    while jobs:
        clock.now += 1
        gpu_seconds += 2 * len(jobs)
        for job in jobs:
            job.tick()
        if clock.now == 900:
            jobs.pop()  # killed, with no last record
        jobs = [job for job in jobs if not job.is_used_up]
    assert 0 <= gpu_seconds - 10 * 3600 <= 2 * (30 + 9 * 3)
    assert len(looks) < 10 * clock.now / 15
    assert spending.spent(store, "s") == pytest.approx((gpu_seconds / 900, gpu_seconds / 3600), abs=8 * 30 / 3600)
    assert len(os.listdir(tmp_path / "sweeps/s/spent")) == 10


def test_a_job_pays_for_what_slurm_gave_it(monkeypatch):
    asked = Resources(cpus=3, gpus=1, nodes=3)
    assert allocation.granted(asked) == (9, 3)
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "64(x2),32")
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "4")
    assert allocation.granted(asked) == (160, 12)


def test_a_flag_holds_until_another_and_beats_the_profile(lab):
    lab.sweep("nothing", 1)

    def budget(in_profile, **flags):
        lab.write("profile.yaml", {"backend": "local"} | ({"max_cpu_hours": in_profile} if in_profile else {}))
        return study(lab).run("profile", **flags).budget["cpu_hours"]

    assert [budget(5), budget(6), budget(None), budget(6, max_cpu_hours=2), budget(6)] == [5, 6, None, 2, 2]
    assert [budget(6, max_cpu_hours=math.inf), budget(6)] == [None, None]


@pytest.mark.parametrize(
    ("flags", "profile", "said"),
    [
        *(({"max_cpu_hours": bad}, {}, "Give a number of hours above 0") for bad in (0, -1, math.nan, "5", True)),
        ({"max_gpu_hours": 5}, {}, "get no GPU on this machine.*--max-cpu-hours"),
        ({}, {"max_gpu_hours": 5}, "get no GPU on this machine"),
        ({}, {"max_cpu_hours": 0}, "max_cpu_hours"),
    ],
)
def test_bad_budgets_are_refused_before_anything_starts(lab, flags, profile, said):
    lab.sweep("nothing", 1)
    lab.write("profile.yaml", {"backend": "local"} | profile)
    with pytest.raises(InputError, match=said):
        study(lab).run("profile", **flags)
    assert not (lab.store / "sweeps").exists()
