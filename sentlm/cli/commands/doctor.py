"""The command doctor."""

from functools import partial
from typing import Annotated

import typer

from sentlm.cli.options import ClusterOption, DataOption, OverridesArgument, StoreOption
from sentlm.cli.show import units


def doctor(
    sweep: Annotated[str | None, typer.Argument(metavar="[SWEEP]", help="Also check its data and models.")] = None,
    overrides: OverridesArgument = None,
    cluster: ClusterOption = None,
    job: Annotated[
        bool, typer.Option("--job", help="Also try the sweep's work in one short job of each kind.")
    ] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Check the store, the profile against the cluster, data and models."""
    from rich.table import Table
    from rich.text import Text

    from sentlm.api.doctor import examine
    from sentlm.cli.show.console import console, note
    from sentlm.errors import InputError
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    out = console()
    try_jobs = None
    if job:
        from sentlm.api.job_check import examine_jobs

        if sweep is None:
            raise InputError("--job tries what a sweep will do. Name it: sentlm doctor SWEEP --job.")
        try_jobs = partial(examine_jobs, store=opened, say=note)
    all_good = True
    for check in examine(sweep, overrides or (), opened, data, cluster, try_jobs):
        all_good = all_good and check.good
        row = Table.grid(padding=(0, 1))
        row.add_column(width=4)
        row.add_column(overflow="fold")
        verdict = Text("ok", "green") if check.good else Text("FAIL", "bold red")
        row.add_row(verdict, Text(units.printable(f"{check.subject}: {check.text}")))
        out.print(row)
    if not all_good:
        raise typer.Exit(1)
