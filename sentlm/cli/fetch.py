"""The command fetch."""

import typer

from sentlm.cli import words
from sentlm.cli.options import DataOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.wording import counted


def fetch(
    sweep: SweepArgument, overrides: OverridesArgument = None, store: StoreOption = None, data: DataOption = None
) -> None:
    """Download a sweep's public data and models, so that jobs need no network."""
    from sentlm.cli.console import note
    from sentlm.cli.planning import load_profile, make_plan
    from sentlm.sweep import definition
    from sentlm.sweep.store import Store

    plan = make_plan(definition.load(sweep, overrides or ()), Store(store), data, load_profile(None), download=True)
    missing = plan.manifest.missing
    for reason in words.folded(missing):
        note(f"- {reason}")
    note(f"{counted(len(missing), 'input')} still missing." if missing else "All data and models are here.")
    if missing:
        raise typer.Exit(1)
