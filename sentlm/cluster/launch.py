"""A launch's life in the store, on either backend: recording it, asking how it stands, and cancelling it."""

from dataclasses import replace

from sentlm.cluster.backend import Backend
from sentlm.cluster.backend import LaunchStatus as LaunchStatus
from sentlm.cluster.facts import Role
from sentlm.cluster.local import LocalBackend
from sentlm.cluster.slurm.backend import SlurmBackend
from sentlm.errors import InputError
from sentlm.sweep.state import batches
from sentlm.sweep.state.handover import wanted
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store import attempts, launches, result_index
from sentlm.sweep.store.attempts import ending
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile
from sentlm.utils.wording import command
from sentlm.version import __version__

BACKENDS: dict[str, type[Backend]] = {"local": LocalBackend, "slurm": SlurmBackend}


def backend_for(store: Store, profile: Profile) -> Backend:
    return BACKENDS[profile.backend](store, profile)


def status_of(store: Store, manifest: Manifest, surveyor: Surveyor | None = None) -> LaunchStatus:
    """A launch as it stands, with its jobs."""
    return backend_for(store, manifest.profile).status(manifest, surveyor)


def state_of(store: Store, manifest: Manifest) -> State:
    """Where each run of a manifest stands, whether or not it was launched. Slurm is asked only about claimed runs."""
    return Surveyor(store).survey(manifest, backend_for(store, manifest.profile).liveness)


def earlier_at_work(store: Store, manifest: Manifest) -> list[int]:
    """The earlier launches of this sweep that are not closed, and have queued runs that this one lacks."""
    earlier = {number for number in launches.open_numbers(store, manifest.sweep) if number < manifest.number}
    at_work: set[int] = set()
    for _, batch in batches.open_batches(store, manifest.sweep) if earlier else ():
        if batch.launch in earlier - at_work:
            queue = WorkQueue(store, manifest.sweep, batch.queue)
            queue.refresh()
            if not queue.work.run_ids <= wanted(manifest):
                at_work.add(batch.launch)
    return sorted(at_work)


def refuse_beside_another_release(name: str, store: Store, sweep: str) -> None:
    """Raise if another release of sentlm has jobs for this sweep. They could not read what this one writes."""
    has_open_batch = not all(folder.has_ended for folder in batches.every_folder(store, sweep))
    for number in sorted({*launches.numbers(store, sweep)[-1:], *launches.open_numbers(store, sweep)}, reverse=True):
        manifest = launches.load(store, sweep, number)
        if manifest.release == __version__:
            return  # its own launch saw to it that no job of an earlier one was left
        now = status_of(store, manifest)
        has_workers = has_open_batch and now.state.running.keys() - now.state.unsure  # local ones are in no listing
        if now.jobs or now.watchdog or has_workers:
            raise InputError(
                f"nothing was started or changed, since {name} still has jobs of another release of sentlm. "
                f"Wait for them to end, or stop them with {command('cancel', name)}. Their results will be kept."
            )


def record(store: Store, manifest: Manifest, code: Code, *, force: bool = False) -> Manifest:
    """Freeze the code and write the launch. With `force`, owners that cannot be asked after count as dead."""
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
    for number in superseded:
        if number < saved.number:
            launches.close(store, manifest.sweep, number, "superseded")
    return saved


def cancel(store: Store, manifest: Manifest) -> int:
    """Close every launch of the sweep, so that no job submits again, then cancel its jobs and count them."""
    sweep = manifest.sweep
    profiles = [manifest.profile]
    for number in launches.open_numbers(store, sweep):
        profiles.append(launches.load(store, sweep, number).profile)
        launches.close(store, sweep, number, "cancelled", "it was cancelled")
    backends = (backend_for(store, profile) for profile in profiles)
    return sum(backend.cancel(sweep) for backend in {backend.name: backend for backend in backends}.values())
