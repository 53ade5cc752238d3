"""How much of a Slurm allocation goes into runs: 600 runs that sleep 1 to 10 seconds, on 8 workers.

Method: on the test cluster, which must be running. Allocated time is sacct's elapsed time for every job of the sweep,
followers included, in whole seconds. The sweep's length runs from the start of `sentlm run` to the last result, and the
ideal is the sum of the sleeps over 8.
"""

import random
import subprocess
import time

from benchmarks.measure import folder, report

RUNS, WORKERS = 600, 8


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def require_test_cluster():
    if "ClusterName             = sentlm" not in slurm("scontrol", "show", "config"):
        raise SystemExit('this needs the test cluster: eval "$(slurm/test-cluster.sh start)"')


def run_to_its_end(here):
    """Launch the folder's sweep with its profile, and wait without helping."""
    here.sentlm("run", "sweep", "--cluster", "profile")
    while str(here.store) in slurm("squeue", "--noheader", "--Format=StdOut:4096"):
        time.sleep(5)
    time.sleep(10)  # accounting lags


def main():
    require_test_cluster()
    chance = random.Random(0)
    sleeps = [round(chance.uniform(1, 10), 2) for _ in range(RUNS)]
    with folder() as here:
        grid = {"zip": {"i": list(range(RUNS)), "seconds": sleeps}}
        here.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:sleep", "grid": grid}}})
        here.write("profile.yaml", {"max_jobs": WORKERS, "memory_gb": 0.5})
        started = time.time()
        run_to_its_end(here)
        results = list(here.store.glob("results/*/*.json"))
        assert len(results) == RUNS
        length = max(path.stat().st_mtime for path in results) - started
        jobs = ",".join(path.stem for path in here.store.glob("logs/*.log"))
        allocated = sum(map(int, slurm("sacct", "-nPX", "--format=ElapsedRaw", f"--jobs={jobs}").split()))
    report("allocated time spent inside runs", 100 * sum(sleeps) / allocated, "%", ">= 95")
    report("length of the sweep against the ideal", length / (sum(sleeps) / WORKERS), "times", "<= 1.15")


if __name__ == "__main__":
    main()
