"""What worker jobs make of their allocation: they go on with any runs that fit, and hold nothing for long in vain."""

import pytest

from tests.cluster.test_chain import mail_of
from tests.shortlist_cells import EXPERIMENT, write_sweep
from tests.support import wait_for

pytestmark = pytest.mark.slurm

SHARED_READERS = {"cells:Reader": {"workers_per_job": 3}}
# The names of worker jobs end in their batch's number.
ONLY_THE_FIRST_ARRAY_STARTS = """
if [[ "$*" =~ --job-name=[^\\ ]*[0-9]\\  ]] && ! mkdir "$0.first" 2>/dev/null; then
    set -- --begin=now+1hour "$@"
fi
exec "$real" "$@"
"""


def jobs_of(lab):
    return {record["job"] for record in lab.records().values()}


def test_one_job_does_every_stage_and_changes_its_slots(lab, slurm):
    lab.sweep("Reader", 3)
    lab.profile(gpus=1, cpus=3, max_jobs=1, memory_gb=1, stages=SHARED_READERS)
    lab.hold(0, 1, 2)
    lab.launch()
    lab.started(0, 1, 2)
    lab.release()
    slurm.finish(lab)
    assert len(jobs_of(lab)) == 1
    assert sorted(round(record["gpus"], 2) for record in lab.records().values()) == [0.33, 0.33, 0.33, 1, 1]
    lab.assert_as_undisturbed()


def test_a_shortlist_waits_once_and_its_jobs_ask_slurm_only_in_surveys(lab, slurm):
    write_sweep(lab, grid=EXPERIMENT["grid"] | {"dataset": ["x"]}, shortlist={"size": 3, "pilots": 3})
    lab.shim("sbatch", ONLY_THE_FIRST_ARRAY_STARTS)
    holder = f"ls -v {lab.store}/sweeps/sweep/leases | tail -1"
    note = f'echo "$SLURM_ARRAY_TASK_ID $(readlink {lab.store}/sweeps/sweep/leases/$({holder}))" >>{lab.folder}/asked'
    lab.shim("squeue", f'[ -z "$SLURM_ARRAY_TASK_ID" ] || {note}; exec "$real" "$@"')
    lab.profile(max_jobs=3)
    lab.launch()
    slurm.finish(lab)
    status = lab.status("sweep")
    assert status["done"] == status["total"]
    assert len({job.partition("_")[0] for job in jobs_of(lab)}) == 1
    asked = [line.split() for line in (lab.folder / "asked").read_text().splitlines()]
    assert asked
    assert all(lease and lease[0].endswith(f"_{element}") for element, *lease in asked), asked


def test_runs_do_not_wait_for_a_straggler_and_a_job_stays_only_if_it_will_be_needed(lab, slurm):
    lab.sweep("Reader", 3)
    lab.profile(watchdog_minutes=60)
    lab.hold("source1")
    lab.launch()
    lab.started(0, 2, "source1")
    wait_for(lambda: len(slurm.workers(lab)) == 1, 50, every=0.5)  # the busy job can do the one that is left
    lab.release()
    slurm.finish(lab)
    assert len(lab.records()) == 5


@pytest.mark.parametrize(("linger_minutes", "jobs"), [(5, 2), (0.05, 1)])
def test_an_idle_job_lingers_for_runs_that_are_about_to_come_but_not_for_long(lab, slurm, linger_minutes, jobs):
    experiment = {"stage": "cells:Reader", "grid": {"i": [0, 1, 3, 5]}}
    lab.write("sweep.yaml", {"experiments": {"e": experiment}})
    lab.shim("sbatch", ONLY_THE_FIRST_ARRAY_STARTS)
    lab.profile(linger_minutes=linger_minutes)
    lab.hold("source0", "source1", 1, 3, 5)
    lab.launch()
    lab.started("source0", "source1")
    (lab.folder / "hold-source0").unlink()
    wait_for(lambda: len(lab.records()) == 2)
    if jobs == 1:
        wait_for(lambda: len(slurm.workers(lab)) == 1, 50, every=0.5)
    (lab.folder / "hold-source1").unlink()
    lab.started(*[1, 3][:jobs])
    if jobs == 1:  # the job that left has to be replaced, which costs a wait in the queue
        wait_for(lambda: any(job.reason == "BeginTime" and job.name[-1].isdigit() for job in slurm.jobs(lab)), 50)
    assert len(slurm.workers(lab)) == jobs
    lab.release()
    wait_for(lambda: len(lab.records()) == 6)


def test_a_job_turns_to_a_higher_priority_that_needs_other_slots(lab, slurm):
    usual = {"stage": "cells:plain", "grid": {"i": {"range": [10, 410]}}, "params": {"seconds": 0.3}}
    urgent = {"stage": "cells:Reader", "grid": {"i": [0]}, "priority": 1}
    lab.write("sweep.yaml", {"experiments": {"usual": usual, "urgent": urgent}})
    lab.profile(gpus=1, cpus=3, max_jobs=1, memory_gb=2, stages=SHARED_READERS)
    lab.launch()
    lab.started(0)
    assert next(iter(lab.calls())) == "source0"
    assert list(lab.calls()).index("0") < 300
    assert len(jobs_of(lab)) == 1


def test_placements_feed_on_one_queue_and_the_jobs_that_never_started_are_cancelled(lab, slurm):
    jammed = slurm.partition("jammed", "State=DOWN")
    lab.sweep("Reader", 4)
    lab.profile(max_jobs=4, placements=[{"partition": jammed}, {"partition": "scavenge", "time_minutes": 7}])
    lab.write("profile.yaml", (lab.folder / "profile.yaml").read_text() + "follower: {partition: main}\n")
    lab.hold("source0")
    lab.launch()
    lab.started("source0")
    assert {job.partition for job in slurm.jobs(lab) if job.name[-1].isdigit()} == {jammed, "scavenge"}
    assert {slurm.fields(job.id)["TimeLimit"] for job in slurm.workers(lab)} == {"00:07:00"}
    lab.release()
    slurm.finish(lab)
    assert set(lab.calls().values()) == {1}
    lab.assert_as_undisturbed()


def test_a_job_that_started_with_less_time_is_replaced_and_not_requeued(lab, own_slurm):
    slurm = own_slurm()
    ahead = ("StartTime=now+20minutes", "Duration=10", "Users=root", "Flags=MAINT", "Nodes=ALL")
    slurm.call("scontrol", "create", "reservation", "ReservationName=repairs", *ahead)
    lab.sweep("Chain", 1)
    lab.profile(time_minutes=720, min_time_minutes=5, follower={"time_minutes": 2})
    lab.hold(0)
    lab.launch()
    lab.waiting(0)
    [first] = slurm.workers(lab)
    assert slurm.fields(first.id)["TimeLimit"] < "00:21:00"
    slurm.call("scancel", "--batch", "--signal=USR2", first.id)
    lab.started(0, times=2)
    [second] = wait_for(lambda: [job for job in slurm.workers(lab) if job.id != first.id], 10)
    script = slurm.call("scontrol", "write", "batch_script", second.id, "-").splitlines()
    assert {"#SBATCH --time=720", "#SBATCH --time-min=5"} <= set(script)
    lab.release()
    slurm.finish(lab)
    assert [record["details"] for record in lab.records().values()] == [{"resumed_at": 10}]


@pytest.mark.slow_fault
def test_a_run_that_cannot_save_is_not_started_too_late(lab, slurm):
    lab.sweep("plain", 2, seconds=62)
    lab.profile(time_minutes=2, max_jobs=1, memory_gb=1)
    lab.launch()
    slurm.finish(lab, 400)
    assert lab.calls() == {"0": 1, "1": 1}
    assert len(lab.records()) == 2


def test_a_broken_node_that_is_the_only_free_one_does_not_stop_the_sweep(lab, slurm):
    lab.sweep("plain", 70)
    lab.write("cells.py", (lab.folder / "cells.py").read_text().replace("CUDA error: unspecified launch", "no library"))
    lab.profile(partition=slurm.partition("two", "Nodes=n1,n2"), cpus=3, max_jobs=1, sbatch=["--hold"])
    lab.write("profile.yaml", (lab.folder / "profile.yaml").read_text() + "follower: {sbatch: []}\n")
    lab.launch()
    [job] = [job for job in slurm.jobs(lab) if job.name[-1].isdigit()]
    lab.write("fault-on-n1", "")
    slurm.call("scontrol", "update", f"JobId={job.id}", "ReqNodeList=n1")
    slurm.call("scontrol", "release", job.id)
    [retry] = wait_for(lambda: [job for job in slurm.jobs(lab) if job.name.endswith(".2")], every=0.5)
    assert slurm.fields(retry.id)["ExcNodeList"] == "n1"
    assert "Node n1 is avoided by later jobs: all 50 runs that failed" in lab.said("status", "sweep")
    slurm.call("scontrol", "release", retry.id)
    slurm.finish(lab)
    assert len(lab.records()) == 70
    assert "Node n1 is bad" in lab.said("status", "sweep")


@pytest.mark.parametrize(("nodes", "failed"), [("n1", 50), ("n1,n2", 51)])
def test_a_bug_stops_its_experiment_on_a_second_node_or_for_lack_of_one(lab, slurm, nodes, failed):
    lab.write("bug.py", "def work(i):\n    raise KeyError('f1')")
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "bug:work", "grid": {"i": {"range": [0, 70]}}}}})
    lab.profile(partition=slurm.partition("few", f"Nodes={nodes}"), max_jobs=1)
    lab.launch()
    slurm.finish(lab)
    assert lab.status("sweep").items() >= {"failed": failed, "blocked": 70 - failed}.items()
    assert ("all on node n1" in lab.said("status", "sweep")) == (nodes == "n1")


def test_a_resume_with_a_mistyped_profile_leaves_a_healthy_launch_alone(lab, slurm):
    lab.sweep("plain", 3)
    lab.profile(max_jobs=1)
    lab.profile("typo", max_jobs=1, account="tpyo")
    lab.hold(0)
    lab.launch()
    said = lab.said("resume", "sweep", "--cluster", "typo", status=2)
    assert "nothing was started or changed" in said
    assert "Invalid account" in said
    lab.release()
    slurm.finish(lab)
    assert len(lab.records()) == 3


def test_a_budget_counts_jobs_that_die_in_their_setup(lab, slurm):
    lab.sweep("plain", 1)
    lab.profile(gpus=1, setup=["sleep 5; exit 1"], follower={"setup": []})
    lab.launch("--max-gpu-hours", 3 / 3600)
    slurm.finish(lab)
    status = lab.status("sweep")
    assert status["out_of_budget"]
    assert status["spent"]["gpu_hours"] * 3600 >= 4
    assert len(list(lab.store.glob("logs/*_0.log"))) == 1


def test_resume_goes_on_with_every_launch_that_the_budget_stopped(lab, slurm):
    lab.sweep("plain", 2, seed=0)
    lab.profile(max_jobs=1, mail=f"{lab.folder.name}@example.org")
    lab.hold(0)
    lab.launch()
    lab.launch("experiments.main.params.seed=1")
    lab.started(0, times=2)
    lab.sentlm("resume", "sweep", "--max-cpu-hours", lab.status("sweep")["spent"]["cpu_hours"] + 15 / 3600)
    slurm.finish(lab)
    assert ".out-of-budget" in mail_of(lab, slurm)
    lab.release()
    lab.sentlm("resume", "sweep", "--max-cpu-hours", "inf")
    slurm.finish(lab)
    assert len(lab.records()) == 4


def test_a_trial_beside_a_launch_does_not_take_its_report_away(lab, slurm):
    lab.sweep("plain", 5)
    lab.profile(max_jobs=1, report=True)
    lab.hold(0)
    lab.launch()
    lab.launch("--trial")
    lab.release()
    slurm.finish(lab)
    assert len(lab.records()) == 5
    assert (lab.folder / "sentlm-report/sweep/index.html").stat().st_size
