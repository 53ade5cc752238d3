"""What many worker jobs ask of a shared disk and of Slurm's controller: 3,000 runs of 2 seconds, on 100 jobs.

Method: it starts a test cluster of its own, and so needs root, whose nodes take 8 jobs on each CPU. The store is behind
the counting mount of `shared_disk`. The counts are those of the whole launch, from `sentlm run` until its last job has
ended, and so include the start of every job. Slurm's commands are counted by wrappers on PATH. Give a number of jobs as
the argument to try another.
"""

import contextlib
import os
import shutil
import sys
import time

from benchmarks.allocation import slurm
from benchmarks.measure import HERE, folder, report, timed
from benchmarks.shared_disk import counted

RUNS_A_JOB, SECONDS = 30, 2
COMMANDS = ("squeue", "scontrol", "sbatch", "scancel", "sacct", "sacctmgr", "sinfo")


@contextlib.contextmanager
def crowded_cluster(here):
    """Runs a cluster. Gives a PATH on which each of Slurm's commands adds a line to the file `calls`."""
    script = HERE.parent / "slurm" / "test-cluster.sh"
    os.environ |= {
        "CLUSTER_DIR": str(here.path / "cluster"),
        "CLUSTER_PORT": str(int(os.environ.get("CLUSTER_PORT", 16810)) + 50),
        "CLUSTER_EXTRA": "PartitionName=crowded Nodes=ALL OverSubscribe=FORCE:8",
    }
    here.path.chmod(0o755)
    exports = slurm(script, "start")
    try:
        os.environ["SLURM_CONF"], os.environ["PATH"] = slurm(
            "bash", "-c", f"{exports}\nprintenv SLURM_CONF PATH"
        ).splitlines()
        (here.path / "bin").mkdir()
        for command in COMMANDS:
            wrapper = here.path / "bin" / command
            wrapper.write_text(f'#!/bin/sh\necho >>{here.path}/calls\nexec {shutil.which(command)} "$@"\n')
            wrapper.chmod(0o755)
        yield f"{here.path / 'bin'}:{os.environ['PATH']}"
    finally:
        slurm(script, "stop")


def main(jobs=100):
    runs = RUNS_A_JOB * jobs
    with folder() as here, counted(here) as (store, requests), crowded_cluster(here) as path:  # its nodes see the mount
        experiment = {"stage": "cells:sleep", "grid": {"i": {"range": [0, runs]}}, "params": {"seconds": SECONDS}}
        here.write("sweep.yaml", {"experiments": {"e": experiment}})
        here.write("profile.yaml", {"partition": "crowded", "max_jobs": jobs, "memory_gb": 0.3})
        sentlm = [sys.executable, "-m", "sentlm"]
        timed([*sentlm, "run", "sweep", "--cluster", "profile", "--store", store], here.path, env={"PATH": path})
        while slurm("squeue", "--noheader"):
            time.sleep(5)
        assert len(here.records()) == runs
        of_the_launch = requests()
        timed([*sentlm, "status", "sweep", "--store", store], here.path)
        working = len({record["job"] for record in here.records()})
        report(f"a launch in which {working} jobs did runs", of_the_launch / runs, "operations a run")
        report("its calls to Slurm", len((here.path / "calls").read_text()), "calls")
        report("status after it", (requests() - of_the_launch) / runs, "operations a run")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
