"""The command status."""

import contextlib
import sys
from typing import Annotated

import typer

from sentlm.cli.options import DataOption, JsonOption, StoreOption, SweepArgument


def status(
    sweep: SweepArgument,
    by: Annotated[list[str] | None, typer.Option(metavar="AXIS", help="Count by an axis. May be repeated.")] = None,
    json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it until nothing more will happen.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Show progress, time left, and what failed and why."""
    from rich.live import Live

    from sentlm.api import status as api
    from sentlm.cli.show import progress
    from sentlm.cli.show.console import console, print_json
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    out = console()
    axes = [name for each in by or () for name in each.split(",")]
    updates = api.watch(sweep, opened) if watch else [api.latest(sweep, opened)]
    with contextlib.suppress(KeyboardInterrupt):
        if watch and not json and sys.stdout.isatty():
            with Live(console=out, auto_refresh=False) as live:
                for now in updates:
                    live.update(progress.status_display(sweep, opened, now, axes, bars=True), refresh=True)
            return
        shown = None
        for now in updates:
            news = (now.state.counts(), now.cannot_start, now.closure)  # a launch can stop with the same counts
            if news == shown:
                continue
            shown = news
            if json:
                print_json(api.summarise(sweep, opened, now, axes))
            else:
                out.print(progress.status_display(sweep, opened, now, axes, bars=sys.stdout.isatty()))
