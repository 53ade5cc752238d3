"""Where every job starts: `python sentlm.zip STORE SWEEP VERB ...`, in the code that was frozen at launch."""

import os
import sys
from pathlib import Path

from sentlm.sweep.store.paths import Store


def _rank(store: Store, sweep: str, launch: str, folder: str) -> int:
    from sentlm.cluster.job import enter
    from sentlm.sweep.store import launches
    from sentlm.sweep.worker.ranks import serve_rank

    if "SENTLM_PARENT" not in os.environ:  # started by srun
        os.environ |= {"RANK": os.environ["SLURM_PROCID"], "LOCAL_RANK": os.environ["SLURM_LOCALID"]}
    enter(store, launches.load(store, sweep, int(launch)))
    return serve_rank(store, Path(folder))


def _end(store: Store, sweep: str, launch: str, outcome: str) -> int:
    from sentlm.cluster import last_job
    from sentlm.cluster.job import slurm_owner
    from sentlm.sweep.store import launches

    return last_job.run(store, launches.load(store, sweep, int(launch)), slurm_owner().job, outcome)


def main() -> None:
    root, sweep, verb, *arguments = sys.argv[1:]
    store = Store(root)
    from sentlm.cluster import job, job_environment

    job_environment.take_over()
    if verb == "follow":
        from sentlm.cluster.follower import follow

        sys.exit(follow(store, sweep, job.slurm_owner(), *map(int, arguments)))
    if verb == "end":
        sys.exit(_end(store, sweep, *arguments))
    if verb == "rank":
        # A failed rank's exit handlers could wait for the others, which wait for it.
        os._exit(_rank(store, sweep, *arguments))
    sys.exit((job.work_on_slurm if verb == "work" else job.work_here)(store, sweep, *map(int, arguments)))
