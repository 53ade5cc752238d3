"""The commands that look into one run: logs and debug."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from sentlm.cli.options import DataOption, SelectorArgument, StoreOption, SweepArgument
from sentlm.utils.wording import pairs

if TYPE_CHECKING:
    from sentlm.sweep.state.survey import State
    from sentlm.sweep.store.paths import Store


def _choose_run(store: "Store", sweep: str, terms: list[str] | None) -> tuple["State", str]:
    from sentlm.api import one_run
    from sentlm.cli.show.console import note

    state, ids = one_run.matching(sweep, terms or (), store)
    run_id = one_run.likeliest(state, ids)
    block, cell = state.manifest.runs[run_id]
    others = f" (1 of {len(ids):,} that match)" if len(ids) > 1 else ""
    note(f"{run_id} {block.label} {pairs(block.varied(cell))}{others}")
    return state, run_id


def logs(
    sweep: SweepArgument, selector: SelectorArgument = None, store: StoreOption = None, data: DataOption = None
) -> None:
    """Print one run's output, from every attempt."""
    from sentlm.api import one_run
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    state, run_id = _choose_run(opened, sweep, selector)
    sys.stdout.write(one_run.output(opened, state, run_id))


def debug(
    sweep: SweepArgument,
    selector: SelectorArgument = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Open the debugger where it raises.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Do one run in the foreground with today's code. Records nothing."""
    from sentlm.api import one_run
    from sentlm.cli.show.console import print_json
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    state, run_id = _choose_run(opened, sweep, selector)
    metrics = one_run.debug(sweep, opened, state, run_id, post_mortem=pdb)
    if metrics is None:
        raise typer.Exit(1)
    print_json(metrics)
