"""`sentlm sentences`: the list of sentences to embed elsewhere, for an encoder that sentlm cannot load."""

import filecmp
import sys
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli.options import DataOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.errors import InputError, unknown

if TYPE_CHECKING:
    from sentlm.sweep.manifest import Manifest

OutOption = Annotated[
    Path | None, typer.Option("--out", help="The .jsonl file to write.", show_default="standard output")
]
EncoderOption = Annotated[
    str | None, typer.Option("--encoder", help="Only the sentences that this encoder is asked for.", show_default=False)
]


def _texts(manifest: "Manifest", encoder: str | None) -> list[tuple[str, Any]]:
    """The kind and location of each text that an `embed` run reads."""
    from sentlm.stages.embed import TEXTS

    cells = [
        (block.params_of(cell)["encoder"], manifest.links[link].inputs)
        for block in manifest.blocks
        if block.stage == "embed"
        for cell, link in enumerate(block.links)
    ]
    if not cells:
        raise InputError("this sweep stores no vectors. Give one that has an embed, sentence_model or probe stage.")
    if encoder is not None and encoder not in (names := dict.fromkeys(name for name, _ in cells)):
        raise unknown("encoder", encoder, names)
    places = {
        inputs[kind]: kind for name, inputs in cells if encoder in (None, name) for kind in TEXTS if kind in inputs
    }
    texts = []
    for place, kind in places.items():
        if missing := manifest.inputs[place]["missing"]:
            typer.echo(f"warning: left out, since it is missing: {missing}", err=True)
        else:
            texts.append((kind, manifest.inputs[place]["location"]))
    if not texts:
        raise InputError("none of this sweep's data is here. Get it with `sentlm fetch`, or give --data.")
    return texts


def _write(lines: Iterable[str], out: Path) -> None:
    from sentlm.sweep.files import aside, remove

    temporary = Path(aside(out))
    try:
        with temporary.open("w") as stream:
            stream.writelines(lines)
        if out.exists() and not filecmp.cmp(temporary, out, shallow=False):
            raise InputError(f"{out} holds another list, and vectors may depend on its order. Choose a new name.")
        if not out.exists():
            temporary.replace(out)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Choose another place with --out.") from None
    finally:
        remove(temporary)


def sentences(
    sweep: SweepArgument,
    overrides: OverridesArgument = None,
    out: OutOption = None,
    encoder: EncoderOption = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Export each distinct sentence that a sweep embeds, one {"text": ...} a line, to embed them elsewhere."""
    from sentlm.cli.planning import open_sweep
    from sentlm.encoders.outside import sentence_line
    from sentlm.encoders.writing import first_occurrences
    from sentlm.stages import BUILT_IN
    from sentlm.stages.embed import sentences_of
    from sentlm.sweep.planner import Planner

    if out and out.suffix.lower() == ".txt":
        raise InputError(f"the list is JSON Lines, and a .txt file is read as plain lines. Name it {out.stem}.jsonl.")
    opened, catalogue = open_sweep(sweep, overrides or [], store, data)
    texts = _texts(Planner(opened, catalogue, BUILT_IN, lambda *_: {}).plan(), encoder)

    def every() -> Iterator[str]:
        return (sentence for text in texts for sentence in sentences_of(*text))

    first = first_occurrences(every())
    lines = (f"{sentence_line(sentence)}\n" for sentence in compress(every(), first))
    if out:
        _write(lines, out)
    else:
        sys.stdout.writelines(lines)
    typer.echo(f"{first.sum():,} sentences. Save their vectors, in this order, as one .npy array.", err=True)
