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


def _small_job(store: Store, sweep: str, verb: str, arguments: list[str]) -> int:
    from sentlm.cluster.follower import follow
    from sentlm.cluster.job import slurm_owner
    from sentlm.cluster.meter import metering_job
    from sentlm.sweep.store.settings import Resources

    me = slurm_owner()
    with metering_job(store, sweep, me.job, Resources()):
        return follow(store, sweep, me, *map(int, arguments)) if verb == "follow" else _end(store, sweep, *arguments)


def main() -> None:
    root, sweep, verb, *arguments = sys.argv[1:]
    store = Store(root)
    from sentlm.cluster import job, job_environment

    job_environment.take_over()
    if verb in ("follow", "end"):
        sys.exit(_small_job(store, sweep, verb, arguments))
    if verb == "rank":
        # A failed rank's exit handlers could wait for the others, which wait for it.
        os._exit(_rank(store, sweep, *arguments))
    sys.exit((job.work_on_slurm if verb == "work" else job.work_here)(store, sweep, *map(int, arguments)))
