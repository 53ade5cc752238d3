"""A worker starts a run that cannot save only if its job has the time for it."""

import time
from pathlib import Path

import pytest

from sentlm.api.planning import plan_named
from sentlm.cluster.slurm.dispatch import linger_seconds
from sentlm.sweep.state.work_list import PlannedRun
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.lookahead import Lookahead
from sentlm.sweep.worker.supervisor import Host
from tests.lab import Lab

EXPERIMENTS = {
    "function": {"stage": "cells:plain", "grid": {"i": [0, 1]}},
    "trains": {"stage": "cells:Chain", "grid": {"i": [0, 1]}},
    "script": {"command": ["true", "{i}", "{metrics}"], "grid": {"i": [0, 1]}},
    "saving script": {"command": ["true", "{i}", "{metrics}", "{checkpoints}"], "grid": {"i": [0, 1]}},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lookahead"))
    manifest = plan_named(
        str(lab.write("sweep.yaml", {"experiments": EXPERIMENTS})), (), Store(lab.store), None
    ).manifest
    return {block.label: [PlannedRun.of(manifest, run_id) for run_id in block.ids] for block in manifest.blocks}


def in_an_hours_job(seconds_left):
    started = time.monotonic() + seconds_left - 3600
    host = Host(
        owner=None, log=Path(), liveness=None, rank_command=(), started=started, limit_seconds=3600, warning_seconds=365
    )
    lookahead = Lookahead(host)
    lookahead.job_has_worked = True
    return lookahead


@pytest.mark.parametrize(
    ("experiment", "took", "left", "starts"),
    [
        ("function", [1000], 1100, True),
        ("function", [1000], 1000, False),
        ("function", [], 10, True),
        ("function", [30], 10, True),
        ("function", [100, 100, 1000], 500, False),
        ("function", [*[100] * 19, 3000], 500, True),
        ("script", [1000], 1100, False),
        ("script", [1000], 1500, True),
        ("trains", [1000], 100, True),
        ("saving script", [1000], 100, True),
    ],
)
def test_whether_a_run_starts(runs, experiment, took, left, starts):
    lookahead, (earlier, following) = in_an_hours_job(left), runs[experiment]
    for seconds in took:
        lookahead.note([earlier], seconds)
    assert lookahead.has_time_for([following]) == starts


def test_it_goes_by_other_workers_runs_adds_up_siblings_and_always_tries_a_jobs_first_run(runs):
    other, lookahead = in_an_hours_job(0), in_an_hours_job(1500)
    other.note(runs["function"], 2000)
    lookahead.run_times.from_survey = other.run_times.estimates()
    assert lookahead.has_time_for(runs["function"][:1])
    assert not lookahead.has_time_for(runs["function"])
    lookahead.job_has_worked = False
    assert lookahead.has_time_for(runs["function"])


@pytest.mark.parametrize(("worked", "minutes", "seconds"), [(0, 5, 60), (1200, 5, 120), (36000, 5, 300), (36000, 0, 0)])
def test_a_job_lingers_for_a_tenth_of_the_time_that_it_has_worked(worked, minutes, seconds):
    assert linger_seconds(worked, minutes) == seconds
