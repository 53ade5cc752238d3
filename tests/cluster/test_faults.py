"""Faults of the cluster itself. Each takes a minute or more, so only `make faults` runs them."""

import os
import signal
import subprocess
import time

import pytest

from tests.lab import ClusterLab
from tests.support import wait_for

pytestmark = [pytest.mark.slurm, pytest.mark.slow_fault]


@pytest.fixture
def project(lab):
    return lab


def test_a_time_limit_requeues_a_run_that_saves(project, slurm):
    project.sweep("Chain", 1)
    project.profile(time_minutes=1)
    project.hold(0)
    project.sentlm("run", "sweep", "--cluster", "profile")
    project.started(0, times=3)
    project.release()
    slurm.drain(project)
    [record] = project.records().values()
    assert record["details"] == {"resumed_at": 11}
    assert [path.stem for path in project.store.glob("logs/*_*.log")] == [record["job"]]
    project.assert_as_undisturbed()


def test_a_time_limit_gives_more_time_to_a_run_that_cannot_save(project, slurm):
    project.sweep("plain", 1)
    project.profile(time_minutes=1)
    project.hold(0)
    project.sentlm("run", "sweep", "--cluster", "profile")
    project.started(0, times=2)
    [job] = slurm.workers(project)
    assert slurm.call("squeue", "-h", "-j", job.id, "-o", "%l").strip() == "2:00"
    project.release()
    slurm.drain(project)
    project.assert_as_undisturbed()


def test_a_job_that_slurm_kills_for_memory_gets_more(project, own_slurm):
    slurm = own_slurm()
    hog = "import subprocess, sys\ndef f():\n    code = 'import time; x = b\"x\" * 350_000_000; time.sleep(12)'\n"
    project.write("hog.py", hog + "    subprocess.run([sys.executable, '-c', code], check=True)\n    return {}")
    project.write("sweep.yaml", {"experiments": {"e": {"stage": "hog:f"}}})
    project.profile(memory_gb=0.3)
    project.sentlm("run", "sweep", "--cluster", "profile")
    slurm.drain(project)
    [record] = project.records().values()
    assert record["attempt"] == 2
    assert '"memory_gb":0.6' in (project.store / record["log"]).read_text()


def test_a_lost_node_leaves_two_copies_of_a_job_and_one_result(project, own_slurm):
    slurm = own_slurm()
    project.sweep("Reader", 4)
    project.profile(max_jobs=1)
    project.hold("source0")
    project.sentlm("run", "sweep", "--cluster", "profile")
    project.started("source0")
    [job] = slurm.workers(project)
    node = slurm.call("squeue", "-h", "-j", job.id, "-o", "%N").strip()
    slurm.script("down", node, "KILL")
    project.started("source0", times=2)
    for line in (project.folder / "calls").read_text().splitlines():
        os.kill(int(line.split()[1]), 0)  # both copies are alive
    project.release()
    slurm.drain(project)
    slurm.script("up", node)
    project.assert_as_undisturbed()


def test_the_controller_restarts_under_a_running_sweep(project, own_slurm):
    slurm = own_slurm()
    project.sweep("Reader", 40)
    project.profile(max_jobs=6)
    project.hold("source0", 20)
    project.sentlm("run", "sweep", "--cluster", "profile")
    for name in ("source0", 20):
        project.started(name)
        time.sleep(7)  # it saves its state every five seconds
        slurm.script("down", "ctld", "KILL")
        said = project.status("sweep")
        assert said["running"] >= 1
        assert "could not be asked" in said["warnings"][0]
        (project.folder / f"hold-{name}").unlink()
        slurm.script("up", "ctld")
    slurm.drain(project)
    assert set(project.calls().values()) == {1}
    project.assert_as_undisturbed()


def test_a_controller_that_stalls_during_submit_gets_the_job_once(project, own_slurm):
    slurm = own_slurm()
    project.sweep("plain", 6)
    project.hold(0, 3)
    stalled, controller = project.folder / "stalled", slurm.pid("ctld")
    asked = project.folder / "asked"
    stall = f'touch {asked}; until [ -e {stalled} ]; do sleep 0.1; done; "$real" "$@" 2> >(tee {stalled}.said >&2)'
    project.shim("sbatch", f'[ -e {asked} ] && exec "$real" "$@"; {stall}')
    with project.start("run", "sweep", "--cluster", "profile") as command:
        try:
            wait_for(asked.exists)
            os.kill(controller, signal.SIGSTOP)
            stalled.touch()
            wait_for(lambda: any("timed out" in path.read_text() for path in project.folder.glob("stalled.said")))
        finally:
            os.kill(controller, signal.SIGCONT)
        said = command.communicate()[1]
    assert command.returncode == 0, said
    assert len(slurm.jobs(project)) == 3
    project.release()
    slurm.drain(project)
    assert set(project.calls().values()) == {1}
    project.assert_as_undisturbed()


def test_a_full_disk_is_waited_out(open_folder, own_slurm):
    disk = open_folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    try:
        slurm = own_slurm()  # started after the mount, which its nodes then see
        project = ClusterLab(open_folder, store=disk / "store")
        project.sweep("Reader", 6)
        project.profile()
        project.hold("source0", "source1")
        project.sentlm("run", "sweep", "--cluster", "profile")
        project.started("source0", "source1")
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(9 << 20))
        project.release()
        wait_for(
            lambda: len(list(project.store.glob("scratch/*/1.artifact"))) == 0 and "waiting up to" in logs(project)
        )
        assert not project.records()
        (disk / "ballast").unlink()
        slurm.drain(project)
        assert project.calls()["source0"] == 2
        project.assert_as_undisturbed()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_100000_runs_finish_from_one_command_inside_tight_limits(project, own_slurm):
    slurm = own_slurm("MaxArraySize=10", accounting=True)
    slurm.manage("modify", "user", "alice", "set", "maxsubmitjobs=20")
    project.sweep("nothing", 100_000)
    project.profile(max_jobs=100)
    assert "Submitted 18 jobs" in project.sentlm("run", "sweep", "--cluster", "profile").stderr
    slurm.drain(project, seconds=1200)
    assert project.status("sweep")["done"] == 100_000


def logs(project):
    return "".join(path.read_text() for path in project.store.glob("logs/*"))
