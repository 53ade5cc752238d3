"""What sentlm itself costs on a large sweep of runs that do nothing.

Method: whole commands, start-up included, as CPU time of the process tree. `plan` and `status` are the least of three
rounds; `run` is measured once, on two local workers. In the sweep with failures, all runs raise but 200.
"""

import os
import sys
import time

from benchmarks.measure import folder, least, report, timed
from sentlm.utils import atomic

RUNS = 100_000


def measure(runs):
    with folder() as here:
        here.grid(runs)
        plan = least(lambda: here.sentlm("plan", "sweep"))
        run = here.sentlm("run", "sweep", "--workers", 2)
        status = least(lambda: here.sentlm("status", "sweep"))
        assert sum(1 for _ in here.store.glob("results/*/*.json")) == runs
        return plan, run, status, sum(not path.is_dir() for path in here.store.rglob("*"))


def file_operations(folder, runs=5000):
    """CPU milliseconds for what a run must do on disk: a claim, a synced result, and the claim's removal."""
    started = time.process_time()
    for run in range(runs):
        os.symlink("owner", f"{folder}/{run}.1")
        atomic.create(f"{folder}/{run}.json", bytes(600))
        os.unlink(f"{folder}/{run}.1")
    return (time.process_time() - started) / runs * 1000


def main():
    small_plan, _, small_status, _ = measure(RUNS // 10)
    plan, run, status, files = measure(RUNS)
    report("plan of 100,000 runs", plan.cpu, "CPU s", "<= 3")
    report("plan of 100,000 runs, peak memory", plan.megabytes, "MB", "<= 300")
    report("status of 100,000 finished runs", status.cpu, "CPU s", "<= 4")
    report("plan, 100,000 runs against 10,000", plan.cpu / small_plan.cpu, "times", "<= 12")
    report("status, 100,000 runs against 10,000", status.cpu / small_status.cpu, "times", "<= 12")
    report("overhead of a run", run.cpu / RUNS * 1000, "CPU ms", "<= 2")
    report("files a finished run", files / RUNS, "files", "<= 1.05")
    with folder() as here:
        report("of the overhead, the file operations alone", file_operations(here.path), "CPU ms")
        here.grid(RUNS, "buggy")
        here.sentlm("run", "sweep", "--workers", 1, status=1)
        assert sum(1 for _ in here.store.glob("attempts/*/*")) == RUNS - 200
        report(
            "status of 100,000 runs with grouped failures",
            least(lambda: here.sentlm("status", "sweep")).cpu,
            "CPU s",
            "<= 5",
        )
        here.grid(10**9)
        report("refusal of a billion runs", here.sentlm("plan", "sweep", status=2).cpu, "CPU s")
        report("plan of the paper, with no data or models", least(lambda: here.sentlm("plan", "paper"), 2).cpu, "CPU s")
        report(
            "--help",
            min(timed([sys.executable, "-m", "sentlm", "--help"], here.path).wall for _ in range(5)),
            "s",
            "< 0.5",
        )


if __name__ == "__main__":
    main()
