"""Where every job starts: `python sentlm.zip STORE SWEEP VERB ...`, in the code that was frozen at launch.

Each verb imports only what it needs, since most of an archive's modules are compiled anew in every job.
"""

import contextlib
import os
import sys
from pathlib import Path

from sentlm.cluster import job
from sentlm.sweep.state.batches import BatchFolder
from sentlm.sweep.state.claims import Liveness
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.claim_loop import Worker
from sentlm.sweep.worker.guard import die_with_parent
from sentlm.sweep.worker.ranks import serve_rank
from sentlm.sweep.worker.supervisor import Host, Stop, Supervisor


def _work_here(store: Store, sweep: str, number: int, pool: int, shares_gpu: int, *, gpus: float) -> int:
    """Be one worker of the local pool."""
    stop = Stop()
    die_with_parent(pool)
    owner, folder = Owner.me(), BatchFolder(store, sweep, number)
    job.log_to(store, owner.name)
    if (opened := job.open_batch(store, folder)) is None:
        return 0
    manifest, batch = opened
    logs.mark_job(0, {"memory_gb": batch.resources.memory_gb})

    def liveness(owners: set[Owner]) -> Liveness:
        from sentlm.cluster.slurm.liveness import JobLiveness

        return JobLiveness(store, owners)

    host = Host(
        owner=owner,
        log=store.log(owner.name),
        liveness=liveness,
        rank_command=job.command(store, manifest, "rank", manifest.number),
        gpus=gpus,
        shares_gpu=bool(shares_gpu),
        memory_gb=batch.resources.memory_gb,
    )
    job.set_threads(batch.resources)
    with contextlib.closing(Supervisor(store, host, stop)) as supervisor:
        Worker(store, manifest, folder, batch.queue, batch.resources, supervisor).run()
    return 0


def _rank(store: Store, sweep: str, launch: str, folder: str) -> int:
    """Be one process of a distributed run."""
    if "SENTLM_PARENT" not in os.environ:  # started by srun
        os.environ |= {"RANK": os.environ["SLURM_PROCID"], "LOCAL_RANK": os.environ["SLURM_LOCALID"]}
    job.enter(store, launches.load(store, sweep, int(launch)))
    return serve_rank(store, Path(folder))


def main() -> None:
    root, sweep, verb, *arguments = sys.argv[1:]
    store = Store(root)
    if verb == "work-here":
        *numbers, gpus = arguments
        sys.exit(_work_here(store, sweep, *map(int, numbers), gpus=float(gpus)))
    if verb == "rank":
        # A failed rank's exit handlers could wait for the others, which wait for it.
        os._exit(_rank(store, sweep, *arguments))

    from sentlm.cluster.slurm import environment

    environment.take_over()
    if verb == "work":
        from sentlm.cluster.slurm.worker_job import work

        sys.exit(work(store, sweep, int(arguments[0])))

    from sentlm.cluster.slurm import step

    sys.exit(step.run_small_job(store, sweep, verb, arguments))
