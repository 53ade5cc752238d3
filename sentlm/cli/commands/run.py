"""The commands run, resume and cancel."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli.options import ClusterOption, DataOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.errors import InputError
from sentlm.wording import command, counted

if TYPE_CHECKING:
    from sentlm.sweep.plan.sweep_file import SweepFile
    from sentlm.sweep.store.manifest import Manifest
    from sentlm.sweep.store.paths import Store

WaitOption = Annotated[bool, typer.Option("--wait", help="On Slurm, stay until the sweep ends, and keep it going.")]
WorkersOption = Annotated[int | None, typer.Option(min=1, help="The most jobs at once.", show_default=False)]


def run(
    sweep: SweepArgument,
    overrides: OverridesArgument = None,
    cluster: ClusterOption = None,
    wait: WaitOption = False,
    workers: WorkersOption = None,
    trial: Annotated[bool, typer.Option("--trial", help="Do one run of each kind, so that `plan` can price.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Do the runs that are not done: here, or on Slurm with --cluster."""
    from sentlm.api.planning import load_profile
    from sentlm.sweep.plan import sweep_file
    from sentlm.sweep.store.paths import Store

    found = sweep_file.load(sweep, overrides or ())
    _launch(sweep, found, Store(store), data, load_profile(cluster, workers), wait=wait, trial=trial)


def resume(
    sweep: SweepArgument,
    wait: WaitOption = False,
    cluster: ClusterOption = None,
    workers: WorkersOption = None,
    force: Annotated[bool, typer.Option("--force", help="Take over runs held on a host that cannot be asked.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Repeat the last launch with today's code, and retry failed runs."""
    from sentlm.api.planning import as_launched, load_profile
    from sentlm.sweep.store import launches
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    last = launches.latest(opened, sweep)
    if not last.code:
        raise InputError(f"{sweep} was imported, not launched here. To add to it, `sentlm run` its sweep file.")
    profile = load_profile(cluster) if cluster else last.profile
    profile = profile | ({"max_jobs": workers} if workers else {})
    data = data or (Path(last.data) if last.data else None)
    _launch(sweep, as_launched(last), opened, data, profile, wait=wait, trial=last.trial, force=force, last=last)


def _launch(
    name: str,
    sweep: "SweepFile",
    store: "Store",
    data: Path | None,
    profile: dict[str, Any],
    *,
    wait: bool,
    trial: bool,
    force: bool = False,
    last: "Manifest | None" = None,
) -> None:
    from sentlm.api.planning import make_plan
    from sentlm.cli.show import progress
    from sentlm.cli.show.console import note
    from sentlm.cluster import launch
    from sentlm.cluster.local import Pool
    from sentlm.cluster.reconcile import reconcile
    from sentlm.cluster.site import Site
    from sentlm.sweep.store.attempts import Owner

    on_slurm = profile["backend"] == "slurm"
    fit = Site().fit if on_slurm else None
    plan = make_plan(sweep, store, data, profile, download=True, fit=fit, trial=trial, resumed=last)
    manifest = launch.record(store, plan.manifest, plan.code, force=force)
    if on_slurm:
        outcome = reconcile(store, manifest.sweep, Owner.me())
        progress.say_submitted(name, store, outcome)
        if outcome.stuck and not wait:
            raise InputError(
                "your jobs fill the site's submit limit, so nothing can carry this sweep on. "
                f"Use {command('resume', name, '--wait')}, which submits as room comes free."
            )
        if not wait and not (outcome.state and outcome.state.settled):
            return
    try:
        with progress.Progress(store) as bar:
            now = launch.wait(store, manifest, bar.show) if on_slurm else None
            if now is None:
                state = Pool(store, manifest).run(bar.show)
                now = launch.LaunchStatus.of_ended(store, state)
    except KeyboardInterrupt:
        going_on = "The jobs go on." if on_slurm else "Finished runs and checkpoints are kept."
        note(f"Stopped. {going_on} Continue with {command('resume', name, *['--wait'] * on_slurm)}.")
        raise typer.Exit(130) from None
    progress.say_ended(name, store, now)
    if len(now.state.done) < now.state.counts()["total"]:
        raise typer.Exit(1)


def cancel(sweep: SweepArgument, store: StoreOption = None, data: DataOption = None) -> None:
    """Stop a sweep's jobs and followers. Results and checkpoints are kept."""
    from sentlm.cli.show.console import note
    from sentlm.cluster import launch
    from sentlm.sweep.store import launches
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    jobs = launch.cancel(opened, launches.latest(opened, sweep))
    queued = f" and its {counted(jobs, 'job')}" if jobs else ""
    note(f"Cancelled {sweep}{queued}. Continue with {command('resume', sweep)}.")
