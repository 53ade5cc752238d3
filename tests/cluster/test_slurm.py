"""Sweeps on a real Slurm. Unless a test types `resume`, nothing but the followers carries a sweep on."""

import json
import os
import subprocess

import pytest

from tests.lab import ClusterLab
from tests.support import ROOT, wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture
def project(lab):
    return lab


def test_stages_follow_each_other_through_crashes_and_a_memory_overrun(project, slurm):
    project.sweep("Reader", 6, megabytes=400)
    project.profile(memory_gb=0.3)
    project.write("fault-2", "segfault")
    project.write("fault-4", "exit")
    project.hold("source0")
    project.launch()
    project.started("source0")
    assert project.status("sweep")["done"] == 0
    project.release()
    slurm.drain(project)
    assert project.calls() == {"source0": 1, "source1": 2, "0": 1, "1": 1, "2": 2, "3": 1, "4": 2, "5": 1}
    project.assert_as_undisturbed()
    assert "Submitted" not in project.launch().stderr
    assert not slurm.jobs(project)

    damaged = next(
        path for path in project.store.glob("results/*/*") if json.loads(path.read_text())["params"].get("i") == 3
    )
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert project.status("sweep")["pending"] == 1
    project.sentlm("resume", "sweep", "--wait")
    assert project.calls()["3"] == 2
    project.assert_as_undisturbed()


@pytest.mark.parametrize("what", ["everything", "the array"])
def test_scancel_then_resume(project, slurm, what):
    project.sweep("Chain", 4)
    project.profile(max_jobs=1)
    project.hold(2)
    project.launch()
    project.waiting(2)
    jobs = slurm.jobs(project) if what == "everything" else slurm.workers(project)
    slurm.call("scancel", *sorted({job.array for job in jobs}, key=int, reverse=True))
    slurm.drain(project)
    assert project.status("sweep").items() >= {"done": 2, "pending": 2, "running": 0}.items()
    project.release()
    project.sentlm("resume", "sweep")
    slurm.drain(project)
    assert project.calls() == {"0": 1, "1": 1, "2": 2, "3": 1}
    assert sorted(record["details"]["resumed_at"] for record in project.records().values()) == [0, 0, 0, 10]
    project.assert_as_undisturbed()


def test_preemption_and_a_warning_signal_without_accounting(project, own_slurm):
    slurm = own_slurm()
    project.sweep("Chain", 2)
    project.profile(partition="scavenge", max_jobs=1)
    project.hold(1)
    project.launch()
    project.waiting(1)
    [job] = slurm.workers(project)
    slurm.preempt(job.id)
    project.started(1, times=2)
    project.waiting(1)
    slurm.call("scancel", "--batch", "--signal=USR2", job.id)
    project.started(1, times=3)
    project.release()
    slurm.drain(project)
    last = max(project.records().values(), key=lambda record: record["attempt"])
    assert (last["job"], last["attempt"], last["details"]) == (job.id, 3, {"resumed_at": 11})
    project.assert_as_undisturbed()


def test_two_commands_at_once_submit_once(project, slurm):
    project.sweep("plain", 10)
    project.hold(0, 5)
    commands = [project.start("run", "sweep", "--cluster", "profile") for _ in range(2)]
    said = [command.communicate()[1] for command in commands]
    assert [command.returncode for command in commands] == [0, 0], said
    assert len(slurm.jobs(project)) == 3
    project.release()
    slurm.drain(project)
    assert set(project.calls().values()) == {1}
    project.assert_as_undisturbed()


def test_cancelling_one_sweep_does_not_strand_another_that_shares_its_runs(project, slurm):
    project.sweep("Reader", 1, name="first")
    project.sweep("Reader", 3)
    project.hold("source0")
    project.launch(sweep="first")
    project.started("source0")
    project.launch()
    wait_for(lambda: project.calls()["1"])
    project.sentlm("cancel", "first")
    wait_for(lambda: not any(job.name.startswith("first") for job in slurm.jobs(project)), every=0.5)
    project.release()
    slurm.drain(project)
    project.assert_as_undisturbed()


def test_site_limits_are_kept(project, own_slurm):
    slurm = own_slurm("MaxArraySize=3", accounting=True)
    slurm.manage("modify", "user", "alice", "set", "maxsubmitjobs=7")
    slurm.call("scontrol", "update", "partition=main", "MaxTime=10")
    project.shim("sbatch", f'"$real" "$@" 2>>{project.folder}/refusals')
    project.sweep("nothing", 3000)
    project.profile(max_jobs=50)
    said = project.launch().stderr
    assert "Submitted 5 jobs" in said
    assert "above the limit of 10" in said
    slurm.drain(project)
    assert project.status("sweep")["done"] == 3000
    assert (project.folder / "refusals").read_text() == ""

    project.shim("sacctmgr", "exit 1")  # now the limit can only be found by running into it
    (project.folder / "bin" / "sbatch").unlink()
    project.sweep("Reader", 30)
    project.launch()
    slurm.drain(project)
    project.assert_as_undisturbed()


def test_a_lost_reply_and_a_killed_submitter_neither_lose_nor_double_a_job(project, slurm):
    project.sweep("plain", 4)
    project.hold(0, 2)
    lost = 'echo "sbatch: error: Socket timed out on send/recv operation" >&2; exit 1'
    flag = project.folder / "lost"
    project.shim("sbatch", f'[ -e {flag} ] && exec "$real" "$@"; touch {flag}; "$real" "$@" >/dev/null; {lost}')
    project.launch()
    assert len(slurm.jobs(project)) == 3
    project.sentlm("cancel", "sweep")
    slurm.drain(project)

    project.shim("sbatch", '"$real" "$@"; kill -KILL $PPID')
    project.sentlm("resume", "sweep", status=-9)
    (project.folder / "bin" / "sbatch").unlink()
    assert len(slurm.jobs(project)) == 2
    project.sentlm("resume", "sweep")
    assert len(slurm.jobs(project)) == 3
    project.release()
    slurm.drain(project)
    project.assert_as_undisturbed()


def test_a_worker_stands_in_for_a_follower_that_vanished(project, slurm):
    project.sweep("Reader", 1)
    project.profile(stages={"cells:Reader": {"cpus": 2}})
    project.hold("source0")
    project.launch()
    slurm.call("scancel", *(job.id for job in slurm.jobs(project) if job.name.endswith(".next")))
    project.release()
    slurm.drain(project)
    project.assert_as_undisturbed()


def test_wait_takes_the_followers_place_where_nodes_may_not_submit(project, slurm):
    project.shim(
        "sbatch",
        '[ -z "$SUBMIT_FORBIDDEN" ] && exec "$real" "$@"; echo "Access/permission denied" >&2; exit 1',
    )
    project.profile(setup=["export SUBMIT_FORBIDDEN=1"], stages={"cells:Reader": {"cpus": 2}})
    project.sweep("Reader", 2)
    project.launch()
    slurm.drain(project)
    assert "could not submit" in project.sentlm("status", "sweep").stdout
    project.sentlm("resume", "sweep", "--wait")
    slurm.drain(project)
    project.assert_as_undisturbed()


def test_jobs_that_cannot_start_end_the_chain(project, slurm):
    project.sweep("plain", 2)
    project.profile(max_jobs=1, setup=["echo no such module; exit 1"], follower={"setup": []})
    project.launch()
    slurm.drain(project)
    assert len(list(project.store.glob("logs/*_0.log"))) == 2
    assert "no such module" in project.sentlm("status", "sweep").stdout


def test_status_asks_squeue_once_and_other_jobs_do_not_confuse_it(project, slurm):
    project.sweep("plain", 3)
    project.profile(sbatch=["--hold"])
    project.launch()
    odd = ("--parsable", "-H", "-a", "1-39:2%1", "-J", "a|b\n7|x", "--wrap", "true")
    other = slurm.script("as", "alice", "sbatch", *odd).strip()
    project.shim("squeue", f'echo >>{project.folder}/asked; exec "$real" "$@"')
    project.env["SQUEUE_STATES"] = "RUNNING"
    said = project.sentlm("status", "sweep").stdout
    slurm.call("scancel", other)
    assert "0 running, 2 pending, 1 follower" in said
    assert "JobHeldUser" in said
    assert (project.folder / "asked").read_text() == "\n"


BUGGY = """
import helper

def work(encoder, pooling, size, seed):
    if encoder == "x" and pooling == "cls":
        raise ValueError("no pooler")
    return {"y": helper.scale(size)}
"""


def test_two_bugs_are_named_with_their_values_and_resume_runs_only_those(project, slurm):
    grid = {"encoder": ["w", "x"], "pooling": ["mean", "cls"], "size": [0, 1, 2]}
    project.write("sweep.yaml", {"experiments": {"e": {"stage": "bugs:work", "grid": grid, "repeats": 2}}})
    project.write("bugs.py", BUGGY)
    project.write("helper.py", "def scale(size):\n    return 2 / size")
    project.profile(sbatch=["--hold"], follower={"sbatch": []})
    project.launch()
    project.write("helper.py", "half-edited (")  # queued jobs have their own copy
    slurm.call("scontrol", "release", *{job.array for job in slurm.jobs(project) if job.name[-1].isdigit()})
    slurm.drain(project)
    said = project.sentlm("status", "sweep").stdout
    lines = {line.strip() for line in said.splitlines()}
    assert "6 runs, ValueError at bugs.py:6, all with encoder=x pooling=cls" in lines
    assert "6 runs, ZeroDivisionError at helper.py:2, all with size=0" in lines
    assert "ValueError: no pooler" in project.sentlm("logs", "sweep", "encoder=x", "pooling=cls").stdout

    before = project.records()
    project.write("bugs.py", BUGGY.replace('"x"', '"none"'))
    project.write("helper.py", "def scale(size):\n    return size and 2 / size")
    project.profile()
    project.sentlm("resume", "sweep", "--cluster", "profile", "--wait")
    assert (len(before), len(project.records())) == (12, 12 + 24)
    assert project.records().items() >= before.items()
    assert len({row["id"] for row in project.results("sweep")} - before.keys()) == 24  # none is of the old code


def test_a_resume_takes_over_from_jobs_that_still_have_the_bug(project, slurm):
    source = "import cells\ndef work(i):\n    cells.plain(i)\n    return {'code': %r}"
    project.write("mine.py", source % "old")
    project.write("sweep.yaml", {"experiments": {"e": {"stage": "mine:work", "grid": {"i": [0, 1, 2]}}}})
    project.profile(max_jobs=1)
    project.hold(0)
    project.launch()
    project.started(0)
    project.write("mine.py", source % "new")
    project.sentlm("resume", "sweep", "--workers", 2)
    project.started(2)
    project.release()
    slurm.drain(project)
    assert [row["metrics"]["code"] for row in project.results("sweep")] == ["new", "new", "new"]


def test_a_launch_is_refused_beside_the_queued_jobs_of_another_release(project, slurm, released):
    project.sweep("plain", 2)
    project.profile(sbatch=["--hold"])
    project.use_code_of(released)
    project.launch()
    del project.env["PYTHONPATH"]
    queued = {job.id for job in (*slurm.jobs(project), *slurm.watchdogs(project))}
    project.profile()
    assert "jobs of another release" in project.said("run", "sweep", "--cluster", "profile", status=2)
    assert "jobs of another release" in project.said("run", "sweep", status=2)
    assert {job.id for job in (*slurm.jobs(project), *slurm.watchdogs(project))} == queued
    project.sentlm("cancel", "sweep")
    slurm.finish(project)
    project.launch()
    slurm.finish(project)
    project.assert_as_undisturbed()


def test_the_cheaper_protocol_survives_a_cancel_and_a_full_sweep_reuses_it(project, slurm):
    experiment = {
        "stage": "cells:tuned",
        "grid": {"model": [1, 5]},
        "repeats": 4,
        "select": {"metric": "dev", "mode": "max"},
    }
    experiment |= {"tune": {"lr": {"range": [0, 10]}, "width": {"range": [0, 6]}}, "protocol": "winner"}
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    assert project.plan("sweep")["total"] == 2 * 70
    project.hold("repeats")
    project.launch()
    project.started("1-1-5-0")
    project.sentlm("cancel", "sweep")
    slurm.drain(project)
    assert project.status("sweep").items() >= {"total": 140, "done": 132, "pending": 8}.items()
    project.release()
    project.sentlm("resume", "sweep")
    slurm.drain(project)
    rows = [row["params"] for row in project.results("sweep")]
    assert len(rows) == project.status("sweep")["done"] == 140
    assert {(row["model"], row["lr"], row["width"]) for row in rows if row["seed"] < 4} == {(1, 1, 5), (5, 5, 5)}
    assert project.plan("sweep", "experiments.e.protocol=full")["to_run"] == 2 * (240 - 4)


def test_text_reaches_the_run_as_text(open_folder, slurm):
    odd = "a b 'c' \"d\" $(touch pwned) `touch pwned` %j;\n#SBATCH --x"
    lab = ClusterLab(open_folder / odd, store=open_folder / f"store {odd}")
    lab.write(f"{odd}.yaml", {"experiments": {odd: {"stage": "cells:echo", "grid": {odd: [odd, "é\u2028"]}}}})
    lab.launch("--wait", sweep=f"{odd}.yaml")
    rows = lab.results(f"{odd}.yaml")
    assert [(row["experiment"], row["metrics"]) for row in rows] == [(odd, {odd: odd}), (odd, {odd: "é\u2028"})]
    assert "sentlm run" in lab.sentlm("logs", f"{odd}.yaml").stdout
    slurm.drain(lab)
    assert not [*open_folder.rglob("pwned"), *ROOT.glob("pwned")]


def test_workers_share_a_gpu_and_ranks_spread_over_nodes(project, slurm):
    project.write(
        "gpu.py",
        "import os, cells\ndef f(i):\n    cells.plain(i)\n    return {'gpu': os.environ['CUDA_VISIBLE_DEVICES']}",
    )
    shared = {"stage": "gpu:f", "grid": {"i": [0, 1, 2]}, "resources": {"workers_per_job": 3}}
    spread = {"stage": "cells:Ranked", "params": {"i": 0}, "resources": {"nodes": 2}}
    project.write("sweep.yaml", {"experiments": {"shared": shared, "spread": spread}})
    project.profile(gpus=1)
    project.hold(0, 1, 2)
    project.launch()
    project.started(0, 1, 2)
    project.release()
    slurm.drain(project)
    records = [record for record in project.records().values() if record["stage"] == "gpu:f"]
    assert len(records) == 3
    assert len({(record["job"], record["metrics"]["gpu"]) for record in records}) == 1
    assert "output of 2" in project.sentlm("logs", "sweep", "i=2").stdout
    assert len({(project.folder / f"rank-{rank}").read_text() for rank in (0, 1)}) == 2
    assert project.status("sweep")["done"] == 4


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"partition": "mian"}, "Did you mean 'main'"),
        ({"time_minutes": 5000}, "Set `time_minutes: 2880`"),
        ({"memory_gb": 64}, "has 7.8"),
        ({"account": "nobody"}, "Invalid account"),
    ],
)
def test_doctor_checks_the_profile_against_the_cluster(project, slurm, settings, said):
    project.sentlm("doctor", "--cluster", "profile")
    project.profile(**settings)
    assert said in project.sentlm("doctor", "--cluster", "profile", status=1).stdout


def test_the_cluster_script_refuses_a_host_name_beyond_loopback(tmp_path, slurm):
    hosts = tmp_path / "hosts"
    hosts.write_text("192.0.2.1 outward\n")
    inside = 'hostname outward && mount --bind "$1" /etc/hosts && exec "$2" start'
    command = ["unshare", "--uts", "--mount", "--net", "sh", "-c", inside, "sh", hosts, ROOT / "slurm/test-cluster.sh"]
    done = subprocess.run(
        command, env=os.environ | {"CLUSTER_DIR": str(tmp_path / "c")}, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "beyond loopback" in done.stderr
    assert not (tmp_path / "c").exists()


def test_the_clusters_users_reach_a_shared_folder_and_nothing_else_of_a_closed_one(open_folder, own_slurm, monkeypatch):
    closed = open_folder / "closed"
    for name in ("a/shared/file", "a/private", "private"):
        (closed / name).parent.mkdir(parents=True, exist_ok=True)
        (closed / name).write_text(name)
    closed.chmod(0o700)
    monkeypatch.setenv("CLUSTER_SHARE", str(closed / "a/shared"))
    slurm = own_slurm()
    read = ("srun", "sh", "-c", 'cat "$0/a/shared/file" "$0/a/private" "$0/private"; true', closed)
    assert slurm.script("as", "alice", *read) == "a/shared/file"
    assert slurm.script("as", "root", *read) == "a/shared/filea/privateprivate"
    assert closed.stat().st_mode & 0o777 == 0o700
    assert sorted(path.name for path in closed.iterdir()) == ["a", "private"]
