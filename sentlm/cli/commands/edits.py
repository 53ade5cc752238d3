"""The commands for results that an edit has made stale: accept and recheck."""

from typing import Annotated

import typer

from sentlm.cli.options import ClusterOption, DataOption, SelectorArgument, StoreOption, SweepArgument, WorkersOption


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


def recheck(
    sweep: SweepArgument,
    cluster: ClusterOption = None,
    workers: WorkersOption = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Do a few finished runs again with today's code, and compare. If they agree, stale results may be kept."""
    from sentlm.api import recheck as api
    from sentlm.api.launching import Options
    from sentlm.cli.show.console import note
    from sentlm.sweep.store.paths import Store

    found = api.recheck(sweep, Store(store), data, Options(cluster=cluster, workers=workers), note)
    for sentence in found.findings:
        note(sentence)
    if not found.agree:
        raise typer.Exit(1)
