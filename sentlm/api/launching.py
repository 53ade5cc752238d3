"""Starts, resumes, waits for and cancels a launch."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sentlm.api import budget, status
from sentlm.api.planning import Hold, Plan, as_launched, load_profile, make_plan
from sentlm.api.timing import is_timing, timing_manifest
from sentlm.cluster import launch
from sentlm.cluster.backend import Backend, LaunchStatus, Step
from sentlm.errors import InputError
from sentlm.sweep.operate import freshness
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.plan.sweep_file import SweepFile
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `run`, `time` and `resume`, from the command line or from Python."""

    cluster: str | None = None
    workers: int | None = None
    wait: bool = False
    trial: bool = False
    only: Sequence[str] = ()
    force: bool = False
    hold: Hold = None
    max_gpu_hours: float | None = None
    max_cpu_hours: float | None = None


@dataclass
class Started:
    """A launch that is recorded and, on a cluster, submitted."""

    backend: Backend
    manifest: Manifest
    step: Step | None
    """Its first step. None on this machine, where nothing runs until `finish` is called."""
    stay: bool
    """Whether the caller should go on to `finish`. If not, the launch's own jobs carry it on."""

    def finish(self, show: Callable[[State], None] = lambda state: None) -> LaunchStatus:
        """Do the runs here, or wait for the cluster's jobs, until nothing more will happen."""
        return status.checked(self.manifest.source, self.backend.store, self.backend.wait(self.manifest, show))


def run(name: str, overrides: Sequence[str], store: Store, data: Path | None, options: Options) -> Started:
    """Launch the sweep as its file now is."""
    return submit_plan(name, store, plan_file(name, overrides, store, data, options), options, verb="run")


def plan_file(name: str, overrides: Sequence[str], store: Store, data: Path | None, options: Options) -> Plan:
    """The launch that `run` would record."""
    sweep = sweep_file.load(name, overrides)
    return _plan(name, sweep, store, data, load_profile(options.cluster, options.workers), options)


def time(name: str, overrides: Sequence[str], store: Store, data: Path | None, options: Options) -> Started:
    """Launch the short runs that time the sweep's work. They go under a name of their own."""
    sweep = sweep_file.load(name, overrides)
    plan = _plan(name, sweep, store, data, load_profile(options.cluster, options.workers), options, timing=True)
    return submit_plan(name, store, plan, options, verb="resume")


def resume(name: str, store: Store, data: Path | None, options: Options) -> Started:
    """Repeat the last launch with today's code."""
    return submit_plan(name, store, plan_again(name, store, data, options), options, verb="resume")


def plan_again(name: str, store: Store, data: Path | None, options: Options) -> Plan:
    """The launch that `resume` would record."""
    last = launches.latest(store, name)
    refuse_if_imported(name, last)
    last = freshness.relocated(name, last)
    profile = load_profile(options.cluster) if options.cluster else last.profile
    if options.workers:
        profile = replace(profile, max_jobs=options.workers)
    if data is None and last.data:
        data = Path(last.data)
    options = replace(options, trial=last.trial, only=last.only)
    return _plan(name, as_launched(last), store, data, profile, options, timing=is_timing(last), resumed=last)


def refuse_if_imported(name: str, manifest: Manifest) -> None:
    """An archive has no code and no profile, so a sweep that came from one cannot be resumed."""
    if not manifest.code:
        raise InputError(f"{name} was imported, not launched here. To add to it, `sentlm run` its sweep file.")


def _plan(
    name: str,
    sweep: SweepFile,
    store: Store,
    data: Path | None,
    profile: Profile,
    options: Options,
    *,
    timing: bool = False,
    resumed: Manifest | None = None,
) -> Plan:
    """The plan of a launch, fitted to its backend."""
    budget.limits(options.max_cpu_hours, options.max_gpu_hours)  # a wrong limit is refused before any download
    backend = launch.backend_for(store, profile)
    backend.require()
    plan = make_plan(
        sweep,
        store,
        data,
        profile,
        download=True,
        fit=backend.fit,
        trial=options.trial,
        only=options.only,
        resumed=resumed,
        hold=(lambda stale: ()) if timing else options.hold,
    )
    if timing:
        plan.manifest = timing_manifest(name, plan)
    return plan


def submit_plan(name: str, store: Store, plan: Plan, options: Options, *, verb: str) -> Started:
    """Record a launch and submit its jobs. `verb` is the command that can raise its budget."""
    limits = budget.limits(options.max_cpu_hours, options.max_gpu_hours)
    backend = launch.backend_for(store, plan.manifest.profile)
    if is_timing(plan.manifest):
        name = plan.manifest.sweep
    launch.refuse_beside_another_release(name, store, plan.manifest.sweep)
    backend.require_accepted(plan.manifest)
    budget.apply(name, store, plan.manifest, limits, verb)
    store.create()
    if not is_timing(plan.manifest):
        plan.record_revisions()
        for sentence in plan.notes():
            _log.warning(sentence)
    manifest = launch.record(store, plan.manifest, plan.code, force=options.force)
    step = backend.start(name, manifest, will_wait=options.wait)
    nothing_left = step is not None and step.state is not None and step.state.settled
    return Started(backend, manifest, step, stay=options.wait or nothing_left or not backend.jobs_outlive_the_command)


def fitted(store: Store, manifest: Manifest) -> Manifest:
    """The manifest with each block's resources inside the limits of the place where it will run."""
    backend = launch.backend_for(store, manifest.profile)
    return replace(
        manifest, blocks=[replace(block, resources=backend.fit(block.resources)) for block in manifest.blocks]
    )


def submit(store: Store, manifest: Manifest) -> Started:
    """Submit the jobs of a launch that `launch.record` has recorded, for a caller who will wait for it."""
    backend = launch.backend_for(store, manifest.profile)
    return Started(backend, manifest, backend.start(manifest.sweep, manifest, will_wait=True), stay=True)


def cancel(name: str, store: Store) -> int:
    """Stop a sweep's jobs and followers, and count them."""
    return launch.cancel(store, launches.latest(store, name))


def cancel_runs(name: str, terms: Sequence[str], store: Store) -> launch.CancelledRuns:
    """Stop the runs that terms mean, and let the others go on."""
    latest = launches.latest(store, name)
    launch.refuse_beside_another_release(name, store, latest.sweep)  # its workers would not see the record
    return launch.cancel_runs(name, store, latest, terms)
