"""The command time."""

from sentlm.cli.commands.run import show_launch
from sentlm.cli.options import (
    ClusterOption,
    DataOption,
    OverridesArgument,
    StoreOption,
    SweepArgument,
    WaitOption,
    WorkersOption,
)
from sentlm.utils.wording import command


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

    started = launching.time(sweep, overrides or (), Store(store), data, cluster=cluster, workers=workers, wait=wait)
    show_launch(started.manifest.sweep, started)
    where = ["--cluster", cluster] if cluster else []
    plan = command("plan", sweep, *(overrides or ()), *where)
    note(f"{plan} uses these timings." if started.stay else f"{plan} uses these timings as they come.")
