"""Starts, resumes, waits for and cancels a launch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sentlm.api import budget
from sentlm.api.planning import as_launched, load_profile, make_plan
from sentlm.api.timing import is_timing, timing_manifest
from sentlm.cluster import launch, slurm_commands, wait_reasons
from sentlm.cluster.flags import cluster_of
from sentlm.cluster.launch import LaunchStatus
from sentlm.cluster.local import Pool
from sentlm.cluster.reconcile import Submission, reconcile
from sentlm.cluster.site import Site
from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.plan.sweep_file import SweepFile
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import launches
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile
from sentlm.utils.wording import command, some


@dataclass
class Started:
    """A launch that is recorded and, on Slurm, submitted."""

    store: Store
    manifest: Manifest
    submission: Submission | None
    """None on this machine, where nothing runs until `finish` is called."""
    stay: bool
    """Whether the caller should go on to `finish`. If not, Slurm's jobs carry the launch on."""
    doubts: list[str] = field(default_factory=list)
    """Limits of the site that later jobs seem to break."""

    def finish(self, show: Callable[[State], None] = lambda state: None) -> LaunchStatus:
        """Do the runs here, or wait for Slurm's jobs, until nothing more will happen."""
        if self.manifest.profile.backend == "slurm":
            return launch.wait(self.store, self.manifest, show)
        return LaunchStatus.of_ended(self.store, Pool(self.store, self.manifest).run(show))


def run(
    name: str,
    overrides: Sequence[str],
    store: Store,
    data: Path | None,
    *,
    cluster: str | None = None,
    workers: int | None = None,
    wait: bool = False,
    trial: bool = False,
    max_gpu_hours: float | None = None,
    max_cpu_hours: float | None = None,
) -> Started:
    """Launch the sweep as its file now is."""
    limits = budget.limits(max_cpu_hours, max_gpu_hours)
    sweep = sweep_file.load(name, overrides)
    return start(name, sweep, store, data, load_profile(cluster, workers), wait=wait, trial=trial, limits=limits)


def time(
    name: str,
    overrides: Sequence[str],
    store: Store,
    data: Path | None,
    *,
    cluster: str | None = None,
    workers: int | None = None,
    wait: bool = False,
) -> Started:
    """Launch the short runs that time the sweep's work. They go under a name of their own."""
    sweep = sweep_file.load(name, overrides)
    return start(name, sweep, store, data, load_profile(cluster, workers), wait=wait, timing=True)


def refuse_if_imported(name: str, manifest: Manifest) -> None:
    """An archive has no code and no profile, so a sweep that came from one cannot be resumed."""
    if not manifest.code:
        raise InputError(f"{name} was imported, not launched here. To add to it, `sentlm run` its sweep file.")


def resume(
    name: str,
    store: Store,
    data: Path | None,
    *,
    cluster: str | None = None,
    workers: int | None = None,
    wait: bool = False,
    force: bool = False,
    max_gpu_hours: float | None = None,
    max_cpu_hours: float | None = None,
) -> Started:
    """Repeat the last launch with today's code."""
    limits = budget.limits(max_cpu_hours, max_gpu_hours)
    last = launches.latest(store, name)
    refuse_if_imported(name, last)
    profile = load_profile(cluster) if cluster else last.profile
    if workers:
        profile = replace(profile, max_jobs=workers)
    if data is None and last.data:
        data = Path(last.data)
    sweep = as_launched(last)
    return start(
        name, sweep, store, data, profile, wait=wait, trial=last.trial, force=force, resumed=last, limits=limits
    )


def start(
    name: str,
    sweep: SweepFile,
    store: Store,
    data: Path | None,
    profile: Profile,
    *,
    wait: bool,
    trial: bool = False,
    timing: bool = False,
    force: bool = False,
    resumed: Manifest | None = None,
    limits: Mapping[str, float] | None = None,
) -> Started:
    """Plan, record and, on Slurm, submit. `limits` is the budget that the command gave."""
    site = Site() if profile.backend == "slurm" else None
    with slurm_commands.on_cluster(cluster_of(profile)):
        fit = site.fit if site else None
        plan = make_plan(sweep, store, data, profile, download=True, fit=fit, trial=trial, resumed=resumed)
        if timing or (resumed and is_timing(resumed)):
            plan.manifest = timing_manifest(name, plan)
            name = plan.manifest.sweep
        verb = "resume" if resumed or timing else "run"  # of the command that can raise this launch's budget
        budget.apply(name, store, plan.manifest, limits or {}, verb)
        manifest = launch.record(store, plan.manifest, plan.code, force=force)
        if site is None:
            return Started(store, manifest, None, stay=True)
        submission = reconcile(store, manifest.sweep, Owner.me())
        nothing_left = submission.state is not None and submission.state.settled
        doubts = [] if nothing_left else _broken_limits(site, manifest)
    if submission.stuck and not wait:
        said = f" Slurm says: {submission.no_room}." if submission.no_room else ""
        raise InputError(
            f"your jobs fill the site's submit limit, so nothing can carry this sweep on.{said} "
            f"Use {command('resume', name, '--wait')}, which submits as room comes free."
        )
    arrays = [job for job, _ in submission.submitted]
    if doubts and arrays and (job := launch.confirm_never_starts(store, manifest, arrays)):
        raise InputError(
            f"job {job.array} is queued, but Slurm will never start it ({wait_reasons.explained(job)}). "
            f"{' '.join(doubts)} Then {command('resume', name, '--cluster', 'PROFILE')} replaces it."
        )
    return Started(store, manifest, submission, stay=wait or nothing_left, doubts=doubts)


def fitted(manifest: Manifest) -> Manifest:
    """The manifest with each block's resources inside the limits of the place where it will run."""
    if manifest.profile.backend != "slurm":
        return manifest
    with slurm_commands.on_cluster(cluster_of(manifest.profile)):
        site = Site()
        blocks = [replace(block, resources=site.fit(block.resources)) for block in manifest.blocks]
    return replace(manifest, blocks=blocks)


def submit(store: Store, manifest: Manifest) -> Started:
    """Submit the jobs of a launch that `launch.record` has recorded."""
    if manifest.profile.backend == "slurm":
        reconcile(store, manifest.sweep, Owner.me())
    return Started(store, manifest, None, stay=True)


def _broken_limits(site: Site, manifest: Manifest) -> list[str]:
    """One sentence for each limit that would keep some of the launch's jobs waiting for ever."""
    labels: dict[str, list[str]] = {}
    for block in manifest.blocks:
        if broken := site.broken_limit(site.as_asked(block.resources)):
            labels.setdefault(broken, []).append(block.label)
    return [f"For {some(names)}, {broken}." for broken, names in labels.items()]


def cancel(name: str, store: Store) -> int:
    """Stop a sweep's jobs and followers, and count them."""
    return launch.cancel(store, launches.latest(store, name))
