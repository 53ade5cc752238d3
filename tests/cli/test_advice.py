"""What the commands tell a user to do next can be done, and what they show on the way is true."""

import itertools
import shutil
import sys
from types import SimpleNamespace

import pytest

import sentlm
from sentlm.api import budget, doctor, launching
from sentlm.api import status as statuses
from sentlm.api.estimate import estimate
from sentlm.api.planning import plan_named
from sentlm.cli.commands.status import status
from sentlm.cli.show import progress
from sentlm.cli.show.prices import print_estimate
from sentlm.cluster.backend import LaunchStatus
from sentlm.cluster.facts import Role
from sentlm.cluster.slurm import squeue
from sentlm.errors import InputError
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import results, spending
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.spending import Hours
from sentlm.utils import atomic
from tests.support import ROOT, Project

NEEDY = """
from priced import Fit
from sentlm import Input

class Needy(Fit):
    def needs(self, catalogue):
        return {"data": Input(self.batch, missing="no data" if self.batch > 1 else None)}
"""


@pytest.fixture(autouse=True)
def in_the_labs_folder(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copy(ROOT / "tests/sweep/priced.py", lab.folder)
    lab.write("needy.py", NEEDY)


def planned(lab, cluster=None):
    return plan_named("sweep", (), Store(lab.store), None, cluster)


def needy_sweep(lab, batches):
    experiment = {"stage": "needy:Needy", "params": {"rows": 8}, "grid": {"batch": batches}}
    lab.write("sweep.yaml", {"experiments": {"e": experiment}})


def test_plan_offers_no_timing_and_no_trial_when_all_data_is_missing(lab, capsys):
    needy_sweep(lab, [2, 4])
    print_estimate("sweep", None, estimate(Store(lab.store), planned(lab)))
    said = capsys.readouterr().out
    assert "sentlm fetch sweep" in said
    assert "sentlm time" not in said and "--trial" not in said


def test_plan_offers_a_timing_with_its_overrides_until_all_that_can_be_is_timed(lab):
    needy_sweep(lab, [2])
    override = "experiments.e.grid.batch=[1,2]"
    said = lab.sentlm("plan", "sweep", override).stdout
    assert f"`sentlm time sweep '{override}'`" in said and f"`sentlm run sweep '{override}' --trial`" in said
    assert f"`sentlm plan sweep '{override}'`" in lab.sentlm("time", "sweep", override).stderr
    after = lab.plan("sweep", override)
    assert (after["not_measured"], after["can_be_timed"]) == (1, False)


def test_a_timing_that_has_spent_its_budget_names_the_command_that_goes_on(lab):
    needy_sweep(lab, [1])
    lab.write("profile.yaml", {"backend": "local", "max_cpu_hours": 1})
    store = Store(lab.store)
    store.create()
    spending.note(store, "sweep.timing", "a job", Hours(cpu=1))
    with pytest.raises(InputError, match=r"sentlm resume sweep\.timing --max-cpu-hours"):
        launching.time("sweep", (), store, None, launching.Options(cluster="profile"))


def test_redo_keeps_the_results_that_the_budget_could_not_replace(lab):
    lab.sweep("nothing", 1)
    lab.sentlm("run", "sweep", "--max-cpu-hours", 50)
    spending.note(Store(lab.store), "sweep", "another job", Hours(cpu=50))
    assert "nothing was started or changed" in lab.sentlm("redo", "sweep", "i=0", "--yes", status=2).stderr
    assert len(lab.records()) == 1


def test_redo_keeps_the_results_when_the_code_no_longer_loads(lab):
    lab.sweep("nothing", 3)
    lab.sentlm("run", "sweep")
    lab.write("cells.py", "def nothing(i:")
    assert "cells.py" in lab.sentlm("redo", "sweep", "state=done", "--yes", status=2).stderr
    assert len(lab.records()) == 3


def test_redo_keeps_the_results_of_an_imported_sweep(lab):
    lab.sweep("nothing", 1)
    lab.sentlm("run", "sweep")
    lab.sentlm("export", "sweep", "--out", "sweep.zip")
    elsewhere = Project(lab.folder / "elsewhere")
    elsewhere.sentlm("import", lab.folder / "sweep.zip")
    assert "`sentlm run` its sweep file" in elsewhere.sentlm("redo", "sweep", "i=0", "--yes", status=2).stderr
    assert len(results.present(Store(elsewhere.store))) == 1


def test_a_profile_with_gpus_for_one_stage_and_a_gpu_budget_takes_a_sweep_that_needs_none(lab):
    lab.sweep("nothing", 1)
    lab.profile(max_gpu_hours=5, stages={"embed": {"gpus": 1}})
    store, manifest = Store(lab.store), planned(lab, "profile").manifest
    budget.apply("sweep", store, manifest, {}, "run")
    assert spending.budget(store, "sweep").gpu == 5
    with pytest.raises(InputError, match="would never be spent"):
        budget.apply("sweep", store, manifest, {"max_gpu_hours": 5}, "run")


def test_the_mean_progress_of_many_running_runs(lab, monkeypatch, capsys):
    lab.sweep("nothing", 100)
    store, manifest = Store(lab.store), planned(lab).manifest
    for run_id in manifest.runs:
        atomic.write_json(store.progress(run_id), [9, 10])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count(step=60).__next__))
    progress.Progress(store).show(State(manifest, running=dict.fromkeys(manifest.runs, Owner.me())))
    assert "100 running, 90% through" in capsys.readouterr().err


def test_a_piped_watch_says_why_it_ends(lab, monkeypatch, capsys):
    lab.sweep("nothing", 1)
    manifest = planned(lab).manifest
    state = State(manifest, waiting=set(manifest.runs))
    store = Store(lab.store)
    row = squeue.QueuedJob(
        "7", "PENDING", 0, None, 0, "", "", "main", "None", squeue.job_name(store, "sweep", Role.WORKER, 1)
    )
    jobs = squeue.of_sweep(store, "sweep", [row, row._replace(reason="PartitionTimeLimit")])
    monkeypatch.setattr(statuses, "watch", lambda *_: (LaunchStatus(state, [job], None, None) for job in jobs))
    status("sweep", watch=True, store=lab.store)
    assert "Job 7 will not start" in capsys.readouterr().out


def test_doctor_tries_no_job_in_a_store_that_it_cannot_write(lab):
    lab.sweep("nothing", 1)
    tried = []

    def try_jobs(plan):
        tried.append(plan.manifest.sweep)
        return iter(())

    for folder in (lab.folder / "cells.py" / "store", lab.store):
        list(doctor.examine("sweep", (), Store(folder), None, None, try_jobs))
    assert tried == ["sweep"]


def test_overrides_that_can_be_read_only_once_are_kept(lab):
    lab.sweep("nothing", 5)
    assert sentlm.Sweep("sweep", overrides=iter(["experiments.main.grid.i=[0]"]), store=lab.store).plan().total == 1
