"""`sentlm sentences`: the list of sentences to embed elsewhere, for an encoder that sentlm cannot load."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sentlm.cli.options import DataOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.errors import InputError

OutOption = Annotated[
    Path | None, typer.Option("--out", help="The .jsonl file to write.", show_default="standard output")
]
EncoderOption = Annotated[
    str | None, typer.Option("--encoder", help="Only the sentences that this encoder is asked for.", show_default=False)
]


def sentences(
    sweep: SweepArgument,
    overrides: OverridesArgument = None,
    out: OutOption = None,
    encoder: EncoderOption = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Export each distinct sentence that a sweep embeds, one {"text": ...} a line, to embed them elsewhere."""
    from sentlm.api import sentence_list
    from sentlm.api.planning import plan_named
    from sentlm.sweep.store.paths import Store

    if out and out.suffix.lower() == ".txt":
        raise InputError(f"the list is JSON Lines, and a .txt file is read as plain lines. Name it {out.stem}.jsonl.")
    plan = plan_named(sweep, overrides or (), Store(store), data)
    count, lines = sentence_list.lines_of(plan, encoder, lambda text: typer.echo(f"warning: {text}", err=True))
    if out:
        sentence_list.write(lines, out)
    else:
        sys.stdout.writelines(lines)
    typer.echo(f"{count:,} sentences. Save their vectors, in this order, as one .npy array.", err=True)
