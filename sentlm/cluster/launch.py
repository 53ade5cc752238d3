"""Starts, waits for and cancels a launch, on either backend."""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from sentlm.cluster import lease, queue, sbatch, slurm_commands, wait_reasons
from sentlm.cluster.flags import cluster_of
from sentlm.cluster.queue import Job, Queue
from sentlm.cluster.reconcile import reconcile
from sentlm.sweep.state import run_batches
from sentlm.sweep.state.handover import wanted
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import attempts, launches, result_index
from sentlm.sweep.store.attempts import Owner, ending
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_RECONCILE_SECONDS = 60
_CONFIRM_SECONDS = 20


@dataclass
class LaunchStatus:
    """A launch as it stands, from the store and one `squeue` call."""

    state: State
    jobs: list[Job]
    """The sweep's jobs in the queue, followers included."""
    closure: dict[str, str] | None
    error: slurm_commands.SlurmError | None
    watchdog: Job | None = None
    hidden_users: set[int] = field(default_factory=set)
    """Those with runs or batches here whose jobs the site hides."""

    @classmethod
    def of_ended(cls, store: Store, state: State) -> "LaunchStatus":
        return cls(state, [], launches.closure(store, state.manifest.sweep, state.manifest.number), None)

    @property
    def workers(self) -> list[Job]:
        return [job for job in self.jobs if job.is_worker]

    @property
    def cannot_start(self) -> bool:
        """Whether every worker waits for a reason that will not pass."""
        return bool(self.workers) and all(map(wait_reasons.never_starts, self.workers))


def _queue(store: Store, manifest: Manifest, owners: Iterable[Owner]) -> tuple[Queue, list[Job]]:
    """The queue of the launch's cluster, and in it the sweep's workers and followers."""
    with slurm_commands.on_cluster(cluster_of(manifest.profile)):
        found = Queue(
            store, owners, users=run_batches.users(store, manifest.sweep), always=(manifest.profile.backend == "slurm")
        )
    prefix = sbatch.prefix(store, manifest.sweep)
    return found, [job for job in found.jobs.values() if job.name.startswith(prefix)]


def _watchdogs(store: Store, sweep: str, found: Queue) -> list[Job]:
    return [job for job in found.jobs.values() if job.name == sbatch.watchdog_name(store, sweep)]


def _hidden_at_work(store: Store, sweep: str, found: Queue) -> set[int]:
    """The users whose jobs cannot be seen, and who have a batch that has not ended."""
    if not found.hidden:
        return set()
    return found.hidden & {folder.path.stat().st_uid for folder in run_batches.open_folders(store, sweep)}


def status_of(store: Store, manifest: Manifest, surveyor: Surveyor | None = None) -> LaunchStatus:
    answers: list[tuple[Queue, list[Job]]] = []

    def liveness(owners: set[Owner]) -> Queue:
        """The survey asks once, between reading claims and results. The same answer gives the sweep's jobs."""
        found, jobs = _queue(store, manifest, owners)
        answers.append((found, jobs))
        return found

    state = (surveyor or Surveyor(store)).survey(manifest, liveness)
    found, jobs = answers[0]
    sweep = manifest.sweep
    watchdog = next(iter(_watchdogs(store, sweep, found)), None)
    hidden = _hidden_at_work(store, sweep, found) if manifest.profile.backend == "slurm" else set()
    return LaunchStatus(state, jobs, launches.closure(store, sweep, manifest.number), found.error, watchdog, hidden)


def state_of(store: Store, manifest: Manifest) -> State:
    """Where each run of a manifest stands, whether or not it was launched. Slurm is asked only about claimed runs."""
    with slurm_commands.on_cluster(cluster_of(manifest.profile)):
        return Surveyor(store).survey(manifest, lambda owners: Queue(store, owners))


def confirm_never_starts(store: Store, manifest: Manifest, arrays: Collection[str]) -> Job | None:
    """A job of these arrays that Slurm will never start. It gives a job's reason only when its scheduler next runs."""
    deadline = time.monotonic() + _CONFIRM_SECONDS
    while True:
        with slurm_commands.on_cluster(cluster_of(manifest.profile)):
            waiting = [job for job in queue.of_users(()) if job.array in arrays and not job.started]
        stuck = next(filter(wait_reasons.never_starts, waiting), None)
        if stuck or not waiting or time.monotonic() > deadline:
            return stuck
        time.sleep(2)


def earlier_at_work(store: Store, manifest: Manifest) -> list[int]:
    """The earlier launches of this sweep that are not closed, and list runs that this one lacks."""
    earlier = [each for each in launches.open_numbers(store, manifest.sweep) if each < manifest.number]
    if not earlier:
        return []
    mine = wanted(manifest)
    found = set()
    for folder in run_batches.open_folders(store, manifest.sweep):
        batch = folder.load()
        if batch and any(run_id not in mine for run_id in batch.runs()):
            found.add(batch.launch)
    return sorted(found.intersection(earlier))


def record(store: Store, manifest: Manifest, code: Code, *, force: bool = False) -> Manifest:
    """Freeze the code and write the launch. With `force`, owners that cannot be asked after count as dead."""
    store.create()
    code.freeze(store)
    result_index.check_files(store, manifest)
    histories = {run_id: attempts.history(store, run_id) for run_id in attempts.attempted(store) & manifest.runs.keys()}
    owners = {history[-1].owner for history in histories.values() if history and history[-1].owner}
    found, jobs = _queue(store, manifest, owners)
    earlier_attempts = {}
    for run_id, history in sorted(histories.items()):
        owner = history[-1].owner if history else None
        alive = found.alive(owner) if owner else False
        if alive is None and force:
            attempts.end(store, run_id, len(history), ending("lost", "its worker was given up"))
        elif alive is not False:
            history.pop()  # the attempt goes on, so it counts for this launch
        if history:
            earlier_attempts[run_id] = len(history)
    unseen = found.error or (
        (manifest.profile.backend == "slurm") and not force and _hidden_at_work(store, manifest.sweep, found)
    )
    if not jobs and not unseen and not any(map(found.alive, owners)):
        earlier = launches.open_numbers(store, manifest.sweep)
    else:
        earlier = []  # their jobs go on, with the runs that this launch does not have
    saved = launches.save(store, replace(manifest, earlier_attempts=earlier_attempts))
    for number in earlier:
        if number < saved.number:
            launches.close(store, manifest.sweep, number, "superseded")
    return saved


def _is_over(now: LaunchStatus) -> bool:
    """Whether waiting longer would show nothing new."""
    if now.state.settled or (now.closure and now.closure["why"] != "superseded"):
        return True
    if now.error or now.hidden_users:
        return False
    state = now.state
    return not state.ready and bool(state.running) and state.running.keys() == state.unsure


def wait(store: Store, manifest: Manifest, show: Callable[[State], None]) -> LaunchStatus:
    """Watch a launch on Slurm to its end, and take the followers' step whenever they may not have."""
    surveyor = Surveyor(store)
    started = reconciled = time.monotonic()
    arrays: set[str] = set()
    could_not_start = False

    def step() -> set[str]:
        try:
            return {job for job, _ in reconcile(store, manifest.sweep, Owner.me(), surveyor=surveyor).submitted}
        except (slurm_commands.Unanswered, OSError) as error:
            if isinstance(error, OSError) and not atomic.is_disk_full(error):
                raise
            return set()

    while True:
        before = time.process_time()
        now = status_of(store, manifest, surveyor)
        show(now.state)
        if now.state.settled and not now.error and not manifest.profile.followers:
            step()  # for the last job, which nobody else would submit
            return status_of(store, manifest, surveyor)
        if _is_over(now) or (now.cannot_start and could_not_start):
            return now
        if now.closure:
            manifest = launches.load(store, manifest.sweep, launches.numbers(store, manifest.sweep)[-1])
        could_not_start = now.cannot_start  # a step may yet mend it
        queued = {job.array for job in now.workers}
        held = any(map(wait_reasons.failed_to_launch, now.jobs))
        is_due = not queued or arrays - queued or time.monotonic() - reconciled > _RECONCILE_SECONDS
        arrays = queued
        if not now.error and (is_due or held or could_not_start):
            arrays |= step()
            reconciled = time.monotonic()
        time.sleep(max(pause_between_queries(started), (time.process_time() - before) * 10))


def pause_between_queries(started: float) -> float:
    """Sites ask that squeue is not called in a tight loop."""
    return min(5 + (time.monotonic() - started) / 20, 60)


def cancel(store: Store, manifest: Manifest) -> int:
    """Close every launch of the sweep, so that no follower submits again, then cancel its jobs and count them."""
    sweep = manifest.sweep
    closed = []
    for number in launches.open_numbers(store, sweep):
        closed.append(launches.load(store, sweep, number))
        launches.close(store, sweep, number, "cancelled", "it was cancelled")
    count = 0
    by_cluster = {cluster_of(each.profile): each for each in (manifest, *closed) if each.profile.backend == "slurm"}
    for cluster, there in by_cluster.items():
        with slurm_commands.on_cluster(cluster), lease.held(store, sweep, Owner.me()):  # a step finishes first
            found, jobs = _queue(store, there, ())
            if found.error:
                raise found.error
            every = {job.array for job in (*jobs, *_watchdogs(store, sweep, found))}
            if every:
                slurm_commands.call("scancel", "--quiet", *sorted(every, key=int, reverse=True))  # followers first
            count += len(jobs)
    return count
