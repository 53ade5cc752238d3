"""The commands that launch and stop: run, time, resume and cancel."""

import contextlib
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from sentlm.cli.options import (
    ClusterOption,
    DataOption,
    OnlyOption,
    OverridesArgument,
    SelectorArgument,
    StoreOption,
    SweepArgument,
    WaitOption,
    WorkersOption,
)
from sentlm.utils.wording import command, counted

if TYPE_CHECKING:
    from sentlm.api.launching import Started

_BUDGET = "Save and stop once the sweep has spent this many {} hours in all. It holds until changed; inf lifts it."
GpuHoursOption = Annotated[float | None, typer.Option(metavar="HOURS", help=_BUDGET.format("GPU"), show_default=False)]
CpuHoursOption = Annotated[float | None, typer.Option(metavar="HOURS", help=_BUDGET.format("CPU"), show_default=False)]


def run(
    sweep: SweepArgument,
    overrides: OverridesArgument = None,
    cluster: ClusterOption = None,
    wait: WaitOption = False,
    workers: WorkersOption = None,
    trial: Annotated[bool, typer.Option("--trial", help="Do one run of each kind, so that `plan` can price.")] = False,
    only: OnlyOption = None,
    max_gpu_hours: GpuHoursOption = None,
    max_cpu_hours: CpuHoursOption = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Do the runs that are not done: here, or on Slurm with --cluster."""
    from sentlm.api import launching
    from sentlm.sweep.store.paths import Store

    options = launching.Options(
        cluster=cluster,
        workers=workers,
        wait=wait,
        trial=trial,
        only=only or (),
        max_gpu_hours=max_gpu_hours,
        max_cpu_hours=max_cpu_hours,
    )
    show_launch(sweep, launching.run(sweep, overrides or (), Store(store), data, options))


def time(
    sweep: SweepArgument,
    overrides: OverridesArgument = None,
    cluster: ClusterOption = None,
    wait: WaitOption = False,
    workers: WorkersOption = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Time a few steps of each kind of run, so that `plan` can price."""
    from sentlm.api import launching
    from sentlm.cli.show.console import note
    from sentlm.sweep.store.paths import Store

    options = launching.Options(cluster=cluster, workers=workers, wait=wait)
    started = launching.time(sweep, overrides or (), Store(store), data, options)
    show_launch(started.manifest.sweep, started)
    where = ["--cluster", cluster] if cluster else []
    plan = command("plan", sweep, *(overrides or ()), *where)
    note(f"{plan} uses these timings." if started.stay else f"{plan} uses these timings as they come.")


def resume(
    sweep: SweepArgument,
    wait: WaitOption = False,
    cluster: ClusterOption = None,
    workers: WorkersOption = None,
    force: Annotated[bool, typer.Option("--force", help="Take over runs held on a host that cannot be asked.")] = False,
    max_gpu_hours: GpuHoursOption = None,
    max_cpu_hours: CpuHoursOption = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Repeat the last launch with today's code, and retry failed runs."""
    from sentlm.api import launching
    from sentlm.sweep.store.paths import Store

    options = launching.Options(
        cluster=cluster,
        workers=workers,
        wait=wait,
        force=force,
        max_gpu_hours=max_gpu_hours,
        max_cpu_hours=max_cpu_hours,
    )
    show_launch(sweep, launching.resume(sweep, Store(store), data, options))


def show_launch(name: str, started: "Started") -> None:
    """Say what was submitted or, if the command stays, show progress to the end and exit with 1 if runs are left."""
    from sentlm.cli.show import progress
    from sentlm.cli.show.console import note
    from sentlm.cluster.local import Terminated
    from sentlm.sweep.operate import stale_runs

    store = started.backend.store
    if started.step:
        progress.say_submitted(name, store, started.step)
    if not started.stay:
        if started.manifest.staleness.runs:
            note(stale_runs.held_in_words(name, started.manifest.staleness))
            raise typer.Exit(1)
        return
    try:
        with progress.Progress(store) as bars:
            now = started.finish(bars.show)
    except KeyboardInterrupt as interrupt:
        with contextlib.suppress(OSError):  # after SIGHUP there may be no terminal
            if started.backend.jobs_outlive_the_command:
                note(f"Stopped. The jobs go on. Continue with {command('resume', name, '--wait')}.")
            else:
                note(f"Stopped. Finished runs and checkpoints are kept. Continue with {command('resume', name)}.")
        number = interrupt.signal if isinstance(interrupt, Terminated) else signal.SIGINT
        raise typer.Exit(128 + number) from None
    progress.say_ended(name, store, now)
    if not now.state.is_complete:
        raise typer.Exit(1)


def cancel(
    sweep: SweepArgument, selector: SelectorArgument = None, store: StoreOption = None, data: DataOption = None
) -> None:
    """Stop a sweep's jobs and followers, or only the chosen runs. Results and checkpoints are kept."""
    from sentlm.api import launching
    from sentlm.cli.show.console import note
    from sentlm.sweep.store.paths import Store

    if selector:
        note(launching.cancel_runs(sweep, selector, Store(store)).in_words(sweep))
        return
    jobs = launching.cancel(sweep, Store(store))
    queued = f" and its {counted(jobs, 'job')}" if jobs else ""
    note(f"Cancelled {sweep}{queued}. Continue with {command('resume', sweep)}.")
