"""How much of an allocation is lost to runs that cannot save: 6 runs of 61 seconds, in two jobs of 2 minutes.

Method: on the test cluster, which must be running. Held time is sacct's elapsed time for every start of every worker
job. Lost work is the time of the attempts that gave no result, as the results record it.
"""

from benchmarks.allocation import require_test_cluster, run_to_its_end, slurm
from benchmarks.measure import folder, report

RUNS, SECONDS = 6, 61


def main():
    require_test_cluster()
    with folder() as here:
        experiment = {"stage": "cells:sleep", "grid": {"i": list(range(RUNS))}, "params": {"seconds": SECONDS}}
        here.write("sweep.yaml", {"experiments": {"e": experiment}})
        here.write("profile.yaml", {"max_jobs": 2, "gpus": 1, "memory_gb": 1, "time_minutes": 2})
        run_to_its_end(here)
        records = here.records()
        assert len(records) == RUNS
        workers = ",".join(path.stem for path in here.store.glob("logs/*_*.log"))
        held = sum(map(int, slurm("sacct", "-nPXD", "--format=ElapsedRaw", f"--jobs={workers}").split()))
    lost = sum(record["earlier"]["seconds"] for record in records if "earlier" in record)
    report("held time that is lost work", 100 * lost / held, "%", "<= 5")
    report("held time inside runs that finished", 100 * sum(record["seconds"] for record in records) / held, "%")


if __name__ == "__main__":
    main()
