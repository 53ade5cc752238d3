"""The chain of jobs that carries a launch on: what can befall it, and how it ends."""

import itertools
import os

import psutil
import pytest

from tests.lab import ClusterLab
from tests.support import wait_for

pytestmark = pytest.mark.slurm


def test_the_last_worker_submits_the_next_stage_and_asks_only_about_its_users_jobs(lab, slurm):
    lab.sweep("Reader", 1)
    # The follower never gets through the queue, and the next stage needs another job.
    lab.profile(follower={"sbatch": ["--hold"]}, stages={"cells:Reader": {"cpus": 2}})
    lab.shim("squeue", f'[ -z "$SLURM_JOB_ID" ] || echo "$*" >>{lab.folder}/asked; exec "$real" "$@"')
    lab.launch()
    wait_for(lambda: len(lab.records()) == 2, 60)
    slurm.finish(lab)
    asked = (lab.folder / "asked").read_text().splitlines()
    assert asked
    assert all("--user=61001" in line.split() or " --jobs=" in line for line in asked), asked


def test_wait_asks_squeue_seldom(lab, slurm):
    lab.sweep("plain", 1)
    lab.profile(sbatch=["--hold"])
    lab.shim("squeue", f'date +%s.%N >>{lab.folder}/asked; exec "$real" "$@"')
    lab.write("asked", "").chmod(0o666)
    with lab.start("run", "sweep", "--cluster", "profile", "--wait") as command:
        times = wait_for(lambda: len(found := (lab.folder / "asked").read_text().split()) >= 5 and found)
        command.terminate()
    assert max(float(later) - float(earlier) for earlier, later in itertools.pairwise(times[2:])) >= 5


@pytest.mark.parametrize("victim", ["the array", pytest.param("the follower", marks=pytest.mark.slow_fault)])
def test_a_job_that_is_held_after_a_failed_prolog_does_not_end_the_sweep(lab, own_slurm, victim):
    armed = lab.folder / "armed"
    prolog = lab.write("prolog", f"#!/bin/sh\n! /bin/rm {armed} 2>/dev/null")
    prolog.chmod(0o755)
    slurm = own_slurm(f"Prolog={prolog}", "SchedulerParameters=batch_sched_delay=0,sched_interval=2")
    lab.sweep("plain", 1)
    lab.profile(watchdog_minutes=0.3)
    if victim == "the array":
        armed.touch()
        lab.launch()
    else:
        lab.hold(0)
        lab.launch()
        lab.started(0)
        armed.touch()
        slurm.call("scancel", "--full", "--signal=STOP", slurm.workers(lab)[0].id)
        slot = psutil.Process(int(os.readlink(next(lab.store.glob("attempts/*/*.1"))).split()[3]))
        slot.parent().kill()
        lab.release()
    wait_for(lambda: not armed.exists())
    slurm.finish(lab)
    assert len(lab.records()) == 1


@pytest.mark.slow_fault
def test_status_names_a_held_job_and_resume_replaces_it(lab, slurm):
    lab.sweep("plain", 1)
    lab.profile(watchdog_minutes=0)
    lab.hold(0)
    lab.launch()
    lab.started(0)
    [job] = slurm.workers(lab)
    slurm.call("scontrol", "requeuehold", job.id)
    wait_for(lambda: not any(each.started for each in slurm.jobs(lab)), every=0.5)
    assert f"Job {job.id} will not start" in lab.said("status", "sweep")
    lab.release()
    lab.sentlm("resume", "sweep")
    slurm.finish(lab)
    assert len(lab.records()) == 1


def test_a_follower_outlives_a_setup_line_that_fails_and_tells_the_user(lab, slurm):
    lab.sweep("plain", 1)
    lab.profile(setup=["echo no module x; false || exit 1"], mail=f"{lab.folder.name}@example.org")
    lab.launch()
    slurm.finish(lab)
    assert "did no work" in (said := lab.said("status", "sweep"))
    assert "no module x" in said
    assert ".stopped Failed" in mail_of(lab, slurm)


def test_status_says_what_became_of_a_follower_that_died(lab, slurm):
    lab.sweep("plain", 1)
    lab.profile(python="/no/such/python")
    lab.launch()
    slurm.drain(lab)
    said = lab.said("status", "sweep")
    assert "was to submit the next runs, and ended without doing so" in said
    assert "/no/such/python: No such file" in said


def test_a_node_that_kills_jobs_at_their_start_is_excluded(lab, slurm):
    lab.sweep("Reader", 1)
    first_node_kills = (
        '[ -e bad ] || echo "$SLURMD_NODENAME" >bad; [ "$SLURMD_NODENAME" != "$(cat bad)" ] || kill -9 $$'
    )
    lab.profile(setup=[first_node_kills], follower={"setup": []}, sbatch=["--exclude=n4"])
    lab.hold(0)
    lab.launch()
    lab.started(0)
    bad = (lab.folder / "bad").read_text().strip()
    excluded = slurm.fields(slurm.workers(lab)[0].id)["ExcNodeList"]
    assert set(slurm.call("scontrol", "show", "hostnames", excluded).split()) == {bad, "n4"}
    lab.release()
    slurm.finish(lab)
    assert f"Node {bad} is bad" in lab.said("status", "sweep")
    assert len(lab.records()) == 2


@pytest.mark.slow_fault
def test_the_watchdog_goes_on_when_one_node_kills_the_array_and_its_follower(lab, own_slurm):
    prolog = lab.write("prolog", '#!/bin/sh\n[ "$SLURMD_NODENAME" != n1 ]')
    prolog.chmod(0o755)
    slurm = own_slurm(f"TaskProlog={prolog}")
    lab.sweep("plain", 2)
    lab.profile(watchdog_minutes=0.2)
    lab.launch()
    slurm.finish(lab)
    said = lab.said("status", "sweep")
    assert "2 of 2 runs done" in said
    assert "Node n1 is bad" in said


def test_a_node_on_which_runs_fail_is_named_and_costs_them_nothing(lab, slurm):
    lab.sweep("plain", 30, seconds=0.4)  # n2 must not have done them all when n1's job starts
    lab.write("fault-on-n1", "")
    lab.profile(partition=slurm.partition("two", "Nodes=n1,n2", "MaxCPUsPerNode=4"), cpus=3, retries=0)
    lab.launch()
    slurm.finish(lab)
    assert len(lab.records()) == 30
    assert "Node n1 is bad" in lab.said("status", "sweep")


BAD_GPU = """
import glob, os, time, cells
from sentlm.runtime import BadDevice

def work(i):
    while os.environ["SLURMD_NODENAME"] == "n1":
        if os.path.exists("waiting"):
            raise BadDevice("the GPU has fallen off the bus")
        time.sleep(0.1)
    while glob.glob("store/results/*/*.json") and cells._held("rest"):
        open("waiting", "w").close()
        time.sleep(0.1)
    return {}
"""


@pytest.mark.slow_fault
def test_the_waiting_jobs_of_an_array_are_moved_off_a_node_with_a_bad_gpu(lab, own_slurm):
    slurm = own_slurm("PartitionName=two Nodes=n1,n2")
    lab.write("gpu.py", BAD_GPU)
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "gpu:work", "grid": {"i": {"range": [0, 6]}}}}})
    lab.profile(partition="two", cpus=3, max_jobs=4)
    lab.hold("rest")
    lab.launch()
    wait_for(lambda: (lab.folder / "waiting").exists() and len(slurm.jobs(lab)) == 4, every=0.5)
    waiting = [job for job in slurm.jobs(lab) if job.name.endswith(".1") and not job.started]
    assert [slurm.fields(job.id)["ExcNodeList"] for job in waiting] == ["n1", "n1"]
    assert "Node n1 is bad, and later jobs exclude it: its GPU cannot be used" in lab.said("status", "sweep")
    lab.release()
    slurm.finish(lab)
    assert len(lab.records()) == 6


def test_the_grace_time_of_a_preemption_is_used_for_saving(lab, own_slurm):
    slurm = own_slurm("KillWait=1", "PartitionName=gentle Nodes=ALL PriorityTier=1 PreemptMode=REQUEUE GraceTime=20")
    lab.sweep("Chain", 1, save_seconds=5)
    lab.profile(partition="gentle")
    lab.hold(0)
    lab.launch()
    lab.waiting(0)
    [job] = slurm.workers(lab)
    slurm.preempt(job.id)
    wait_for(lambda: any(each.restart for each in slurm.jobs(lab)), every=0.5)
    lab.release()
    slurm.finish(lab)
    [record] = lab.records().values()
    assert record["details"] == {"resumed_at": 10}


def test_a_colleagues_hidden_job_is_not_taken_for_dead(lab, own_slurm):
    slurm = own_slurm("PrivateData=jobs")
    lab.store.mkdir()
    slurm.call("install", "-d", "-m", "2775", "-g", "61000", lab.store)
    lab.write("calls", "").chmod(0o666)
    colleague = ClusterLab(lab.folder, user="bob")
    lab.sweep("plain", 2)
    lab.profile(max_jobs=1)
    lab.hold(0)
    lab.launch()
    lab.started(0)
    status = colleague.status("sweep")
    assert status["running"] == 1
    assert "PrivateData" in status["warnings"][0]
    colleague.sentlm("resume", "sweep")
    lab.started(1)
    lab.release()
    wait_for(lambda: len(lab.records()) == 2)
    assert lab.calls() == {"0": 1, "1": 1}
    assert not list(lab.store.glob("sweeps/sweep/launches/*.closed"))


def mail_of(lab, slurm):
    mailbox = slurm.folder / "mailbox"

    def arrived():
        return mailbox.exists() and [line for line in mailbox.read_text().splitlines() if lab.folder.name in line]

    [mail] = wait_for(arrived, 30)
    return mail


def test_the_last_job_writes_the_report_and_slurm_mails_once(lab, slurm):
    lab.sweep("plain", 3)
    lab.profile(report="my report", mail=f"{lab.folder.name}@example.org")
    lab.launch()
    slurm.finish(lab)
    assert (lab.folder / "my report" / "index.html").stat().st_size
    assert f"The report is in {lab.folder}/my report." in lab.said("status", "sweep")
    lab.sentlm("resume", "sweep")
    assert not slurm.jobs(lab)
    assert ".finished Ended" in mail_of(lab, slurm)


def test_the_mail_says_when_runs_have_failed_and_wait_sends_it_without_followers(lab, slurm):
    lab.sweep("plain", 2)
    lab.write("fault-1", "raise")
    lab.profile(followers=False, mail=f"{lab.folder.name}@example.org")
    lab.launch("--wait", status=1)
    slurm.finish(lab)
    assert ".incomplete Failed" in mail_of(lab, slurm)
