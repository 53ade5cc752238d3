"""`sentlm sentences`: the list of sentences to embed elsewhere, for an encoder that sentlm cannot load."""

import filecmp
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sentlm.cli.options import DataOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.errors import InputError, unknown

if TYPE_CHECKING:
    from sentlm.sweep.catalogue import Catalogue
    from sentlm.sweep.store.manifest import Manifest

OutOption = Annotated[
    Path | None, typer.Option("--out", help="The .jsonl file to write.", show_default="standard output")
]
EncoderOption = Annotated[
    str | None, typer.Option("--encoder", help="Only the sentences that this encoder is asked for.", show_default=False)
]


def _texts(manifest: "Manifest", catalogue: "Catalogue", encoder: str | None) -> list[Callable[[], Iterable[str]]]:
    """A way to read each text that an `embed` run or a decoder encodes."""
    from sentlm.stages.corpus_stages import sampled_sentences
    from sentlm.stages.decoder import Decoder
    from sentlm.stages.embed import Embed, sentences_of

    kinds: dict[str, type[Embed | Decoder]] = {"embed": Embed, "decoder": Decoder}
    runs = [
        kinds[block.stage](**block.params_of(cell))
        for block in manifest.blocks
        if block.stage in kinds
        for cell in range(len(block.ids))
    ]
    if not runs:
        raise InputError("this sweep has no sentences to export. It needs an embed, sentence_model, probe or decoder.")
    if encoder is not None and encoder not in (names := dict.fromkeys(run.encoder for run in runs)):
        raise unknown("encoder", encoder, names)
    texts: dict[Hashable, Callable[[], Iterable[str]]] = {}
    missing = set()
    key: Hashable
    read: Callable[[], Iterable[str]]
    for run in (run for run in runs if encoder in (None, run.encoder)):
        if isinstance(run, Embed):
            kind, text = run.text(catalogue)
            key, read = text, partial(sentences_of, kind, text.location)
        else:
            text = run.sample().needs(catalogue)["dataset"]
            key, read = run.sample(), partial(sampled_sentences, catalogue, run.sample())
        if text.missing:
            missing.add(text.missing)
        else:
            texts[key] = read
    for reason in sorted(missing):
        typer.echo(f"warning: left out of the list: {reason}", err=True)
    if not texts:
        raise InputError("none of this sweep's data is here. Get it with `sentlm fetch`, or give --data.")
    return list(texts.values())


def _write(lines: Iterable[str], out: Path) -> None:
    from sentlm.atomic import aside, remove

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
    from sentlm.api.planning import load_profile, make_plan
    from sentlm.encoders.outside import sentence_line
    from sentlm.encoders.writing import first_occurrences
    from sentlm.sweep.plan import sweep_file
    from sentlm.sweep.store.paths import Store

    if out and out.suffix.lower() == ".txt":
        raise InputError(f"the list is JSON Lines, and a .txt file is read as plain lines. Name it {out.stem}.jsonl.")
    plan = make_plan(sweep_file.load(sweep, overrides or ()), Store(store), data, load_profile(None))
    texts = _texts(plan.manifest, plan.catalogue, encoder)

    def every() -> Iterator[str]:
        return (sentence for read in texts for sentence in read())

    first = first_occurrences(every())
    lines = (f"{sentence_line(sentence)}\n" for sentence in compress(every(), first))
    if out:
        _write(lines, out)
    else:
        sys.stdout.writelines(lines)
    typer.echo(f"{first.sum():,} sentences. Save their vectors, in this order, as one .npy array.", err=True)
