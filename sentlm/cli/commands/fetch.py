"""The command fetch."""

import typer

from sentlm.cli.options import DataOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.cli.show import units
from sentlm.wording import counted


def fetch(
    sweep: SweepArgument, overrides: OverridesArgument = None, store: StoreOption = None, data: DataOption = None
) -> None:
    """Download a sweep's public data and models, so that jobs need no network."""
    from sentlm.api.planning import load_profile, make_plan
    from sentlm.cli.show.console import note
    from sentlm.sweep.plan import sweep_file
    from sentlm.sweep.store.paths import Store

    plan = make_plan(sweep_file.load(sweep, overrides or ()), Store(store), data, load_profile(None), download=True)
    missing = plan.manifest.missing
    for reason in units.folded(missing):
        note(f"- {reason}")
    note(f"{counted(len(missing), 'input')} still missing." if missing else "All data and models are here.")
    if missing:
        raise typer.Exit(1)
