"""The reconciling step on Slurm, and the life of the small jobs, which take it once or end the launch."""

import contextlib
import subprocess
import sys
import time

from sentlm.cluster.backend import Step
from sentlm.cluster.facts import Result, Role, report_folder
from sentlm.cluster.reconcile import Reconciler
from sentlm.cluster.slurm import allocation, lease, small_jobs, squeue
from sentlm.cluster.slurm.commands import Slurm, SlurmError, Unanswered
from sentlm.cluster.slurm.scheduler import SlurmScheduler
from sentlm.errors import InputError
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic

PATIENCE_SECONDS = 300
MAX_REQUEUES = 500
_PAUSE_SECONDS = 10


def take_step(
    store: Store, sweep: str, me: Owner, slurm: Slurm, *, surveyor: Surveyor | None = None, polls: int = 0
) -> Step:
    """Take the step, under the sweep's lease, for the open launches on the cluster of the newest.

    `slurm` is the cluster to clear up if there is none. A failure is noted for `status`.
    """
    try:
        with lease.held(store, sweep, me, slurm):
            opened = (launches.load(store, sweep, number) for number in reversed(launches.open_numbers(store, sweep)))
            on_slurm = [manifest for manifest in opened if manifest.profile.backend == "slurm"]
            slurm = Slurm.of(on_slurm[0].profile) if on_slurm else slurm
            manifests = [manifest for manifest in on_slurm if Slurm.of(manifest.profile) == slurm]
            step = _step_with_notes(Reconciler(store, sweep, me, surveyor), slurm, manifests, polls)
    except InputError as error:
        _note_failure(store, sweep, me, error)
        raise
    if step.no_room:
        atomic.write_json(store.notice(sweep), f"Waiting for room under the site's submit limit: {step.no_room}.")
    else:
        atomic.remove(store.notice(sweep))
    return step


def _step_with_notes(reconciler: Reconciler, slurm: Slurm, manifests: list[Manifest], polls: int) -> Step:
    store, sweep = reconciler.store, reconciler.sweep
    notes = small_jobs.Notes.read(store, sweep, manifests[0].number if manifests else 0)
    scheduler = SlurmScheduler(store, sweep, slurm, notes, polls)
    try:
        return reconciler.step(scheduler, manifests, polls)
    finally:
        if manifests:
            scheduler.write_notes()


def _note_failure(store: Store, sweep: str, me: Owner, error: Exception) -> None:
    who = f"Job {me.job}" if me.job else "sentlm"
    with contextlib.suppress(OSError):
        atomic.write_json(store.notice(sweep), f"{who} could not submit: {error}")


def run_small_job(store: Store, sweep: str, verb: str, arguments: list[str]) -> int:
    """Be a job that takes the step (`follow POLLS`) or ends a launch (`end LAUNCH RESULT`). Gives its exit status."""
    me = allocation.owner()
    with allocation.metered(store, sweep, me.job, Resources()):
        if verb == "follow":
            return _follow(store, sweep, me, polls=int(arguments[0]))
        return _end(store, launches.load(store, sweep, int(arguments[0])), me, Result(arguments[1]))


def _follow(store: Store, sweep: str, me: Owner, polls: int) -> int:
    """A full disk, a silent controller or a full queue is waited out by requeueing, which needs no new job."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            step = take_step(store, sweep, me, Slurm(), polls=polls)
        except OSError as error:
            logs.say(f"sentlm: {error}")
            _note_failure(store, sweep, me, error)
        except InputError as error:
            logs.say(f"sentlm: {error}")
            if not isinstance(error, Unanswered):
                return 1
        else:
            logs.say(f"sentlm: submitted {step.submitted or 'nothing'}")
            if not step.stuck:
                return 0
            deadline = 0  # requeue at once
        if time.monotonic() > deadline and _requeued(me):
            return 1
        time.sleep(_PAUSE_SECONDS)


def _requeued(me: Owner) -> bool:
    """False while the controller is silent, since nothing would take the step if this job ended then."""
    try:
        if me.restart < MAX_REQUEUES:
            Slurm().call("scontrol", "requeue", me.job)
    except SlurmError as error:
        return not isinstance(error, Unanswered)
    return True


def _end(store: Store, manifest: Manifest, me: Owner, result: Result) -> int:
    """Write the report. Slurm mails the exit status, which is 0 only if every run is done and the report is written."""
    folder = report_folder(manifest) if result is not Result.STOPPED else None
    wrote = False
    if folder:
        # The installed sentlm, since the frozen copy has no templates and no shipped report files.
        command = [sys.executable, "-m", "sentlm", "report", "--store", str(store.root), "--out", folder]
        wrote = subprocess.run([*command, "--", manifest.source], stdin=subprocess.DEVNULL).returncode == 0
    if not folder or result is Result.OUT_OF_BUDGET:
        logs.say(f"sentlm: the launch has ended: {result}")
    small_jobs.note_last_job(store, manifest.sweep, me.job, wrote=wrote)
    _cancel_idle_watchdog(store, manifest.sweep, Slurm.of(manifest.profile))
    return 0 if result is Result.FINISHED and (wrote or not folder) else 1


def _cancel_idle_watchdog(store: Store, sweep: str, slurm: Slurm) -> None:
    """Cancel the watchdog, unless a newer launch has jobs by now."""
    with contextlib.suppress(SlurmError):
        waiting = [job for job in squeue.of_sweep(store, sweep, squeue.of_users(slurm, ())) if not job.started]
        if waiting and all(job.role is Role.WATCHDOG for job in waiting):
            slurm.call("scancel", "--state=PENDING", *(job.id for job in waiting))
