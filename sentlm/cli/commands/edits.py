"""The commands for results that an edit has made stale: accept."""

from typing import Annotated

import typer

from sentlm.cli.options import DataOption, SelectorArgument, StoreOption, SweepArgument


def accept(
    sweep: SweepArgument,
    why: Annotated[str, typer.Option("--why", metavar="TEXT", help="Why the edit changes no result.")],
    selector: SelectorArgument = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Keep the results that an edit has made stale, or only the chosen ones."""
    from sentlm.api import edits
    from sentlm.cli.show.console import note
    from sentlm.sweep.store.paths import Store

    note(edits.accept(sweep, selector or (), why, Store(store), data).in_words(sweep))
