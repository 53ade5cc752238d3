"""Starts, waits for and cancels a launch, on either backend."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from sentlm import atomic
from sentlm.cluster import lease, sbatch, slurm_commands
from sentlm.cluster.queue import Job, Queue
from sentlm.cluster.reconcile import reconcile
from sentlm.sweep.state import run_batches
from sentlm.sweep.state.handover import wanted
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import attempts, launches
from sentlm.sweep.store.attempts import Owner, ending
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store

_RECONCILE_SECONDS = 60


@dataclass
class LaunchStatus:
    """A launch as it stands, from the store and one `squeue` call."""

    state: State
    jobs: list[Job]
    """The sweep's jobs in the queue, followers included."""
    closure: dict[str, str] | None
    error: slurm_commands.SlurmError | None

    @classmethod
    def of_ended(cls, store: Store, state: State) -> "LaunchStatus":
        return cls(state, [], launches.closure(store, state.manifest.sweep, state.manifest.number), None)

    @property
    def workers(self) -> list[Job]:
        return [job for job in self.jobs if job.name.rpartition(".")[2].isdecimal()]


def _queue(store: Store, sweep: str, owners: Iterable[Owner], always: bool) -> tuple[Queue, list[Job]]:
    found = Queue(store, owners, users=run_batches.users(store, sweep), always=always)
    prefix = sbatch.prefix(store, sweep)
    return found, [job for job in found.jobs.values() if job.name.startswith(prefix)]


def status_of(store: Store, manifest: Manifest, surveyor: Surveyor | None = None) -> LaunchStatus:
    seen: list[tuple[Queue, list[Job]]] = []

    def liveness(owners: set[Owner]) -> Queue:
        seen.append(_queue(store, manifest.sweep, owners, manifest.on_slurm))
        return seen[0][0]

    state = (surveyor or Surveyor(store)).survey(manifest, liveness)
    return LaunchStatus(state, seen[0][1], launches.closure(store, manifest.sweep, manifest.number), seen[0][0].error)


def earlier_at_work(store: Store, manifest: Manifest) -> list[int]:
    """The earlier launches of this sweep that are not closed, and list runs that this one lacks."""
    earlier = [each for each in launches.open_numbers(store, manifest.sweep) if each < manifest.number]
    listed = (folder.load() for folder in run_batches.open_folders(store, manifest.sweep)) if earlier else ()
    mine = wanted(manifest) if earlier else ()
    found = {batch.launch for batch in listed if batch and any(each not in mine for each in batch.runs())}
    return sorted(found.intersection(earlier))


def record(store: Store, manifest: Manifest, code: Code, *, force: bool = False) -> Manifest:
    """Freeze the code and write the launch. With `force`, owners that cannot be asked after count as dead."""
    store.create()
    code.freeze(store)
    histories = {run_id: attempts.history(store, run_id) for run_id in attempts.attempted(store) & manifest.runs.keys()}
    owners = {history[-1].owner for history in histories.values() if history and history[-1].owner}
    found, jobs = _queue(store, manifest.sweep, owners, manifest.on_slurm)
    earlier_attempts = {}
    for run_id, history in sorted(histories.items()):
        if history and (owner := history[-1].owner) and (alive := found.alive(owner)) is not False:
            if alive or not force:
                history.pop()
            else:
                attempts.end(store, run_id, len(history), ending("lost", "its worker was given up"))
        if history:
            earlier_attempts[run_id] = len(history)
    if not jobs and not found.error and not any(map(found.alive, owners)):
        earlier = launches.open_numbers(store, manifest.sweep)
    else:
        earlier = []  # their jobs go on, with the runs that this launch does not have
    saved = launches.save(store, replace(manifest, earlier_attempts=earlier_attempts))
    for number in earlier:
        if number < saved.number:
            launches.close(store, manifest.sweep, number, "superseded")
    return saved


def wait(store: Store, manifest: Manifest, show: Callable[[State], None]) -> LaunchStatus:
    """Watch a launch on Slurm to its end, and take the followers' step whenever they may not have."""
    surveyor, me = Surveyor(store), Owner.me()
    started = reconciled = time.monotonic()
    arrays: set[str] = set()
    while True:
        before = time.process_time()
        now = status_of(store, manifest, surveyor)
        show(now.state)
        if now.state.settled or (now.closure and now.closure["why"] != "superseded"):
            return now
        if now.closure:
            manifest = launches.load(store, manifest.sweep, launches.numbers(store, manifest.sweep)[-1])
        if not now.error and not now.state.ready and now.state.running and now.state.running.keys() == now.state.unsure:
            return now
        ended, arrays = arrays - {job.array for job in now.workers}, {job.array for job in now.workers}
        if not now.error and (ended or not arrays or time.monotonic() - reconciled > _RECONCILE_SECONDS):
            try:
                arrays |= {job for job, _ in reconcile(store, manifest.sweep, me, surveyor=surveyor).submitted}
            except (slurm_commands.Unanswered, OSError) as error:
                if isinstance(error, OSError) and not atomic.is_disk_full(error):
                    raise
            reconciled = time.monotonic()
        time.sleep(max(min(1 + (time.monotonic() - started) / 60, 30), (time.process_time() - before) * 10))


def cancel(store: Store, manifest: Manifest) -> int:
    """Close every launch of the sweep, so that no follower submits again, then cancel its jobs and count them."""
    sweep = manifest.sweep
    closed = []
    for number in launches.open_numbers(store, sweep):
        closed.append(launches.load(store, sweep, number))
        launches.close(store, sweep, number, "cancelled", "it was cancelled")
    jobs: list[Job] = []
    if any(each.on_slurm for each in (manifest, *closed)):
        with lease.held(store, sweep, Owner.me()):  # a follower that is submitting finishes first
            found, jobs = _queue(store, sweep, (), always=True)
            if found.error:
                raise found.error
            if arrays := sorted({job.array for job in jobs}, key=int, reverse=True):  # followers before their arrays
                slurm_commands.call("scancel", "--quiet", *arrays)
    return len(jobs)
