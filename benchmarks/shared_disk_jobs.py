"""What many worker jobs ask of a shared disk and of Slurm's controller: 3,000 runs of 2 seconds, on 100 jobs.

Method: it starts a test cluster of its own, and so needs root, whose nodes take 8 jobs on each CPU. The store is behind
the counting mount of `shared_disk`. The counts are those of the whole launch, from `sentlm run` until its last job has
ended, and so include the start of every job. Slurm's commands are counted by wrappers on PATH. Give a number of jobs as
the argument to try another.
"""

import os
import shutil
import subprocess
import sys
import time

from benchmarks.allocation import slurm
from benchmarks.measure import HERE, folder, report, timed
from benchmarks.shared_disk import counted

RUNS_A_JOB, SECONDS = 30, 2
COMMANDS = ("squeue", "scontrol", "sbatch", "scancel", "sacct", "sacctmgr", "sinfo")


def main(jobs=100):
    runs, script = RUNS_A_JOB * jobs, HERE.parent / "slurm" / "test-cluster.sh"
    with folder() as here, counted(here) as (store, requests):  # mounted first, so that the nodes see it
        os.environ |= {
            "CLUSTER_DIR": str(here.path / "cluster"),
            "CLUSTER_PORT": str(int(os.environ.get("CLUSTER_PORT", 16810)) + 50),
            "CLUSTER_EXTRA": "PartitionName=crowded Nodes=ALL OverSubscribe=FORCE:8",
            "SLURM_CONF": str(here.path / "cluster" / "slurm.conf"),
        }
        here.path.chmod(0o755)
        (here.path / "bin").mkdir()
        for command in COMMANDS:
            wrapper = here.path / "bin" / command
            wrapper.write_text(f'#!/bin/sh\necho >>{here.path}/calls\nexec {shutil.which(command)} "$@"\n')
            wrapper.chmod(0o755)
        experiment = {"stage": "cells:sleep", "grid": {"i": {"range": [0, runs]}}, "params": {"seconds": SECONDS}}
        here.write("sweep.yaml", {"experiments": {"e": experiment}})
        here.write("profile.yaml", {"partition": "crowded", "max_jobs": jobs, "memory_gb": 0.3})
        subprocess.run([script, "start"], check=True, capture_output=True)
        try:
            command = [sys.executable, "-m", "sentlm", "run", "sweep", "--cluster", "profile", "--store", store]
            timed(command, here.path, env={"PATH": f"{here.path / 'bin'}:{os.environ['PATH']}"})
            while slurm("squeue", "--noheader"):
                time.sleep(5)
        finally:
            subprocess.run([script, "stop"], check=True, capture_output=True)
        assert len(here.records()) == runs
        of_the_launch = requests()
        timed([sys.executable, "-m", "sentlm", "status", "sweep", "--store", store], here.path, env={"PATH": ""})
        working = len({record["job"] for record in here.records()})
        report(f"a launch in which {working} jobs did runs", of_the_launch / runs, "operations a run")
        report("its calls to Slurm", len((here.path / "calls").read_text()), "calls")
        report("status after it", (requests() - of_the_launch) / runs, "operations a run")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
