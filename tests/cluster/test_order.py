"""The order of runs among several jobs."""

import pytest

from tests.support import wait_for
from tests.sweep.test_order import STAGES

pytestmark = pytest.mark.slurm


def test_the_jobs_of_an_array_start_at_the_front(lab, slurm):
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:plain", "grid": {"i": [0, 1, 2]}, "repeats": 5}}})
    lab.profile(max_jobs=3)
    lab.hold(0, 1, 2)
    lab.launch()
    wait_for(lambda: lab.calls().total() == 3)
    assert lab.calls() == {"0": 1, "1": 1, "2": 1}
    running = {path.name.partition(".")[0] for path in lab.store.glob("attempts/*/*.1")}
    lab.release()
    slurm.drain(lab)
    assert [lab.records()[run_id]["params"]["seed"] for run_id in running] == [0, 0, 0]
    assert lab.calls() == {"0": 5, "1": 5, "2": 5}


def test_the_watchdog_shows_a_busy_job_the_runs_that_have_become_ready(lab, slurm):
    lab.write("ordered.py", STAGES)
    early = {"stage": "ordered:Early", "grid": {"i": [0, 1]}, "repeats": 100}
    lab.write("sweep.yaml", {"experiments": {"early": early, "late": {"stage": "ordered:Late", "repeats": 1}}})
    lab.write("calls", "").chmod(0o666)
    lab.profile(max_jobs=1, watchdog_minutes=0.1)
    lab.launch()
    slurm.drain(lab)
    assert list(lab.calls()).index("late-0") < 190
    assert len({each["job"] for each in lab.records().values()}) == 1
