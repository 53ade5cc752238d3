"""Steering a sweep on Slurm: cancelling some runs, on a full disk, and in a store that two users share."""

import subprocess

import pytest

from tests.lab import ClusterLab
from tests.support import wait_for

pytestmark = pytest.mark.slurm


def queued(slurm, state):
    return slurm.call("squeue", "--noheader", "--array", f"--states={state}", "--format=%j").split()


def test_cancelled_runs_stop_and_give_up_their_waiting_jobs_and_a_colleague_cannot_cancel(lab, slurm):
    slurm.call("install", "-d", "-m", "2775", "-g", "61000", lab.store)
    later = {"stage": "cells:plain", "grid": {"i": [8, 9]}, "resources": {"sbatch": ["--begin=now+1day"]}}
    lab.write("sweep.yaml", {"experiments": {"now": {"stage": "cells:plain", "grid": {"i": [0, 1]}}, "later": later}})
    lab.profile(max_jobs=4)
    lab.hold(0, 1)
    lab.launch()
    lab.started(0, 1)
    colleague = ClusterLab(lab.folder, user="bob")
    for terms in ([], ["i=0"]):
        assert "has jobs of alice" in colleague.said("cancel", "sweep", *terms, status=2)
    assert not list(lab.store.glob("sweeps/sweep/launches/*.closed"))
    assert "Cancelled 3 runs, with 1 under way" in lab.said("cancel", "sweep", "i=0|8|9")
    (lab.folder / "hold-1").unlink()
    slurm.drain(lab)
    status = lab.status("sweep")
    assert (status["done"], status["cancelled"], lab.calls()) == (1, 3, {"0": 1, "1": 1})


def test_two_users_have_a_sweep_of_one_name_in_closed_folders(open_folder, slurm):
    store = open_folder / "store"
    slurm.call("install", "-d", "-m", "2775", "-g", "61000", store)
    for runs, user in enumerate(("alice", "bob"), 1):
        own = ClusterLab(open_folder / user, store=store, user=user)
        own.sweep("plain", runs)
        slurm.script("as", "root", "chown", user, own.folder)
        own.folder.chmod(0o700)
        own.sentlm("run", "sweep")
        assert own.status("sweep")["done"] == runs


def test_a_full_disk_is_named_and_cancel_still_stops_the_jobs(open_folder, own_slurm):
    disk = open_folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    try:
        slurm = own_slurm()  # started after the mount, which its nodes then see
        lab = ClusterLab(open_folder, store=disk / "store")
        lab.sweep("plain", 1)
        lab.hold(0)
        lab.launch()
        lab.started(0)
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(9 << 20))
        assert "is full" in lab.said("status", "sweep")
        lab.sentlm("cancel", "sweep")
        wait_for(lambda: not queued(slurm, "PENDING,RUNNING"), every=1)
        assert "it was cancelled" in lab.said("status", "sweep")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
