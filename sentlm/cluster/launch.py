"""A launch's life in the store, on either backend: recording it, asking how it stands, and cancelling it."""

import logging
import os
import pwd
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sentlm.cluster.backend import Backend
from sentlm.cluster.backend import LaunchStatus as LaunchStatus
from sentlm.cluster.facts import Role
from sentlm.cluster.local import LocalBackend
from sentlm.cluster.slurm.backend import SlurmBackend
from sentlm.errors import InputError
from sentlm.sweep.operate import steering
from sentlm.sweep.state import batches, withholding
from sentlm.sweep.state.handover import wanted
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store import attempts, launches, result_index, results
from sentlm.sweep.store.attempts import ending
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import FORMAT, Store
from sentlm.sweep.store.settings import Profile
from sentlm.utils import atomic
from sentlm.utils.wording import command, counted
from sentlm.version import __version__

BACKENDS: dict[str, type[Backend]] = {"local": LocalBackend, "slurm": SlurmBackend}
_log = logging.getLogger(__name__)


def backend_for(store: Store, profile: Profile) -> Backend:
    return BACKENDS[profile.backend](store, profile)


def status_of(store: Store, manifest: Manifest, surveyor: Surveyor | None = None) -> LaunchStatus:
    """A launch as it stands, with its jobs."""
    return backend_for(store, manifest.profile).status(manifest, surveyor)


def state_of(store: Store, manifest: Manifest, surveyor: Surveyor | None = None) -> State:
    """Where each run of a manifest stands, whether or not it was launched. Slurm is asked only about claimed runs."""
    return (surveyor or Surveyor(store)).survey(manifest, backend_for(store, manifest.profile).liveness)


def earlier_at_work(store: Store, manifest: Manifest) -> list[int]:
    """The earlier launches of this sweep that are not closed, and have queued runs that this one does not do."""
    earlier = {number for number in launches.open_numbers(store, manifest.sweep) if number < manifest.number}
    at_work: set[int] = set()
    for _, batch in batches.open_batches(store, manifest.sweep) if earlier else ():
        if batch.launch in earlier - at_work:
            queue = WorkQueue(store, manifest.sweep, batch.queue)
            queue.refresh()
            records = launches.listing(store, manifest.sweep).withheld_from(batch.launch)
            withheld = withholding.since_the_start(store, manifest.sweep, records)
            if not queue.work.run_ids.difference(withheld) <= wanted(manifest):
                at_work.add(batch.launch)
    return sorted(at_work)


def _at_work(store: Store, sweep: str) -> list[int]:
    """The launches that may have jobs, newest first. A local one that was superseded goes on with its other runs."""
    numbers = {batch.launch for _, batch in batches.open_batches(store, sweep)}
    closures = {number: launches.closure(store, sweep, number) for number in sorted(numbers, reverse=True)}
    return [number for number, closure in closures.items() if not closure or closure["why"] == "superseded"]


def _has_jobs_of_another_release(store: Store, sweep: str) -> bool:
    has_open_batch = not all(folder.has_ended for folder in batches.every_folder(store, sweep))
    for number in sorted({*launches.numbers(store, sweep)[-1:], *launches.open_numbers(store, sweep)}, reverse=True):
        manifest = launches.load(store, sweep, number)
        if manifest.release == __version__:
            return False  # its own launch saw to it that no job of an earlier one was left
        now = status_of(store, manifest)
        has_workers = has_open_batch and now.state.running.keys() - now.state.unsure  # local ones are in no listing
        if now.jobs or now.watchdog or has_workers:
            return True
    return False


def refuse_beside_another_release(name: str, store: Store, sweep: str) -> None:
    """Raise if another release of sentlm has jobs for this sweep. They could not read what this one writes."""
    if _has_jobs_of_another_release(store, sweep):
        raise InputError(
            f"nothing was started or changed, since {name} still has jobs of another release of sentlm. "
            f"Wait for them to end, or stop them with {command('cancel', name)}. Their results will be kept."
        )


def upgrade_store(store: Store) -> None:
    """Give an earlier release's store today's format, before a manifest goes in. That release's jobs must be gone."""
    if store.format == FORMAT:
        return
    for sweep in sorted(atomic.names(store.sweeps)):
        if _has_jobs_of_another_release(store, sweep):
            raise InputError(
                f"the sweep {sweep} in this store still has jobs of another release of sentlm, which cannot open the "
                f"store once this release has written to it. Wait for them to end, stop them with "
                f"{command('cancel', sweep)}, or choose another store with --store."
            )
    store.raise_format()
    _log.warning(f"the store {store.root} now has format {FORMAT}. Everyone who uses it needs sentlm {__version__}.")


def record(store: Store, manifest: Manifest, code: Code, *, force: bool = False) -> Manifest:
    """Freeze the code and write the launch. With `force`, owners that cannot be asked after count as dead."""
    upgrade_store(store)
    store.create()
    code.freeze(store)
    result_index.check_files(store, manifest)
    histories = {run_id: attempts.history(store, run_id) for run_id in attempts.attempted(store) & manifest.runs.keys()}
    owners = {history[-1].owner for history in histories.values() if history and history[-1].owner}
    listing = backend_for(store, manifest.profile).listing(manifest.sweep, owners)
    earlier_attempts = {}
    for run_id, history in sorted(histories.items()):
        owner = history[-1].owner if history else None
        alive = listing.liveness.alive(owner) if owner else False
        if alive is None and force:
            attempts.end(store, run_id, len(history), ending("lost", "its worker was given up"))
        elif alive is not False:
            history.pop()  # the attempt goes on, so it counts for this launch
        if history:
            earlier_attempts[run_id] = len(history)
    has_jobs = any(job.role is not Role.WATCHDOG for job in listing.jobs) or any(map(listing.liveness.alive, owners))
    may_have_jobs = has_jobs or listing.error or (listing.hidden_users and not force)
    superseded = [
        number
        for number in launches.open_numbers(store, manifest.sweep)
        # The jobs of an earlier launch go on, with the runs that this one does not have.
        if not may_have_jobs or launches.load(store, manifest.sweep, number).release != manifest.release
    ]
    saved = launches.save(store, replace(manifest, earlier_attempts=earlier_attempts))
    going_on = set(launches.open_numbers(store, manifest.sweep)).difference(superseded)
    _stop_dropped_runs(store, saved, sorted(going_on.union(_at_work(store, manifest.sweep))))
    for number in superseded:
        if number < saved.number:
            launches.close(store, manifest.sweep, number, "superseded")
    return saved


def _stop_dropped_runs(store: Store, manifest: Manifest, at_work: Sequence[int]) -> None:
    """Withhold from these launches the runs that a new one has excluded, or that an edit has removed."""
    earlier = [launches.load(store, manifest.sweep, number) for number in at_work if number < manifest.number]
    dropped = steering.dropped_by(manifest, earlier)
    if not dropped:
        return
    dropped -= results.present(store)
    affected = [one for one in earlier if (dropped & one.runs.keys()) - withholding.of_launch(store, one).keys()]
    if affected:
        launches.withhold(store, manifest.sweep, dropped, withholding.CANCELLED, up_to=manifest.number - 1)
        numbers = ", ".join(str(one.number) for one in affected)
        _log.warning(f"launch {numbers} had unfinished runs that the sweep no longer has. They are cancelled.")


def _user_name(user: int) -> str:
    try:
        return pwd.getpwuid(user).pw_name
    except KeyError:
        return f"user {user}"


def _refuse_for_another_users_jobs(name: str, store: Store, backend: Backend, sweep: str) -> None:
    """Raise if some of the sweep's jobs are not this user's to cancel."""
    user_of = {folder.number: folder.user for folder, _ in batches.open_batches(store, sweep)}
    if os.getuid() == 0 or set(user_of.values()) <= {os.getuid()}:
        return
    listing = backend.listing(sweep, set())
    jobs_users = {user_of[job.batch] for job in listing.jobs if job.batch in user_of}
    if others := (jobs_users | listing.hidden_users) - {os.getuid()}:
        who = " and ".join(sorted(map(_user_name, others)))
        own = " Your own jobs can be stopped with `scancel`." if os.getuid() in jobs_users else ""
        raise InputError(
            f"nothing was cancelled, since {name} has jobs of {who}, which you may not stop. "
            f"Ask them to run {command('cancel', name)}.{own}"
        )


@dataclass(frozen=True)
class CancelledRuns:
    """How many runs `cancel_runs` has stopped, counting those that needed them or were there only for them."""

    running: int
    not_started: int

    def in_words(self, name: str) -> str:
        if not self.running + self.not_started:
            return "No run was stopped, since none of those is left to do."
        return (
            f"Cancelled {counted(self.running + self.not_started, 'run')}, with {self.running:,} under way. "
            f"The others go on. {command('resume', name)} would do them again: to drop them for good, use `exclude`."
        )


def cancel_runs(name: str, store: Store, manifest: Manifest, terms: Sequence[str]) -> CancelledRuns:
    """Withhold the runs that terms mean from a launch, and from the earlier ones that are still at work."""
    sweep, backend = manifest.sweep, backend_for(store, manifest.profile)
    _refuse_for_another_users_jobs(name, store, backend, sweep)
    earlier = {
        number for number in (*launches.open_numbers(store, sweep), *_at_work(store, sweep)) if number < manifest.number
    }
    manifests = [manifest, *(launches.load(store, sweep, number) for number in sorted(earlier, reverse=True))]
    surveyor = Surveyor(store)
    now = backend.status(manifest, surveyor)

    def state(of: Manifest) -> State:
        return surveyor.survey(of, backend_for(store, of.profile).liveness)

    before = [now.state, *map(state, manifests[1:])]
    chosen = steering.to_cancel(before, terms)
    if not chosen:
        return CancelledRuns(0, 0)
    launches.withhold(store, sweep, chosen, withholding.CANCELLED, up_to=manifest.number)
    stopped = set().union(*(state(old.manifest).withheld.keys() - old.withheld.keys() for old in before))
    if not now.closure and not all(job.started for job in now.workers):
        backend.start(name, manifest, will_wait=True)  # its step cancels the waiting jobs that have no runs left
    running = stopped.intersection(run_id for old in before for run_id in old.running)
    return CancelledRuns(len(running), len(stopped - running))


def cancel(store: Store, manifest: Manifest) -> int:
    """Close every launch of the sweep, so that no job submits again, then cancel its jobs and count them."""
    sweep = manifest.sweep
    numbers = sorted({*launches.open_numbers(store, sweep), *_at_work(store, sweep)})
    profiles = [manifest.profile, *(launches.load(store, sweep, number).profile for number in numbers)]
    backends = {backend.name: backend for backend in (backend_for(store, profile) for profile in profiles)}.values()
    for backend in backends:
        _refuse_for_another_users_jobs(sweep, store, backend, sweep)
    for number in numbers:
        try:
            launches.close_as_cancelled(store, sweep, number, f"it was cancelled by {_user_name(os.getuid())}")
        except OSError as error:
            if not atomic.is_disk_full(error):
                raise
            _log.warning("the store's disk is too full to note the cancellation. Press Ctrl-C in any local launch.")
    return sum(backend.cancel(sweep) for backend in backends)
