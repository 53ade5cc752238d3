"""The command fetch."""

import typer

from sentlm.cli.options import DataOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.utils.wording import counted, folded


def fetch(
    sweep: SweepArgument, overrides: OverridesArgument = None, store: StoreOption = None, data: DataOption = None
) -> None:
    """Download a sweep's public data and models, so that jobs need no network."""
    from sentlm.api.planning import plan_named
    from sentlm.cli.show.console import note
    from sentlm.sweep.store.paths import Store

    plan = plan_named(sweep, overrides or (), Store(store), data, fetch=True)
    missing = plan.manifest.missing
    for reason in folded(missing):
        note(f"- {reason}")
    note(f"{counted(len(missing), 'input')} still missing." if missing else "All data and models are here.")
    if missing:
        raise typer.Exit(1)
