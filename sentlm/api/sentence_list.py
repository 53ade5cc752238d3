"""The list of sentences to embed elsewhere, for an encoder that sentlm cannot load."""

import filecmp
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import compress
from pathlib import Path

from sentlm.api.planning import Plan
from sentlm.encoders.outside import sentence_line
from sentlm.encoders.writing import first_occurrences
from sentlm.errors import InputError, unknown
from sentlm.stages.corpus_stages import sampled_sentences
from sentlm.stages.decoder import Decoder
from sentlm.stages.embed import Embed
from sentlm.stages.inputs.sizes import sentences_of
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.store.manifest import Manifest
from sentlm.utils import atomic


def _texts(
    manifest: Manifest, catalogue: Catalogue, encoder: str | None, warn: Callable[[str], None]
) -> list[Callable[[], Iterable[str]]]:
    """A way to read each text that an `embed` run or a decoder encodes."""
    kinds: dict[str, type[Embed | Decoder]] = {"embed": Embed, "decoder": Decoder}
    runs = [
        kinds[block.stage](**block.arguments_of(cell))
        for block in manifest.blocks
        if block.stage in kinds
        for cell in range(len(block.ids))
    ]
    if not runs:
        raise InputError("this sweep has no sentences to export. It needs an embed, sentence_model, probe or decoder.")
    if encoder is not None:
        names = dict.fromkeys(run.encoder for run in runs)
        if encoder not in names:
            raise unknown("encoder", encoder, names)
        runs = [run for run in runs if run.encoder == encoder]
    texts: dict[Hashable, Callable[[], Iterable[str]]] = {}
    missing = set()
    key: Hashable
    read: Callable[[], Iterable[str]]
    for run in runs:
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
        warn(f"left out of the list: {reason}")
    if not texts:
        raise InputError("none of this sweep's data is here. Get it with `sentlm fetch`, or give --data.")
    return list(texts.values())


def lines_of(plan: Plan, encoder: str | None, warn: Callable[[str], None]) -> tuple[int, Iterator[str]]:
    """How many distinct sentences the sweep embeds, and one line of JSON for each."""
    texts = _texts(plan.manifest, plan.catalogue, encoder, warn)

    def every() -> Iterator[str]:
        return (sentence for read in texts for sentence in read())

    first = first_occurrences(every())
    return int(first.sum()), (f"{sentence_line(sentence)}\n" for sentence in compress(every(), first))


def write(lines: Iterable[str], out: Path) -> None:
    """Write the list. A file that holds another list is never replaced."""
    if not out.parent.is_dir():
        raise InputError(f"cannot write {out}: there is no folder {out.parent}. Choose another place with --out.")
    try:
        with atomic.writing(out, replace=False) as temporary:
            with temporary.open("w") as stream:
                stream.writelines(lines)
            if out.exists() and not filecmp.cmp(temporary, out, shallow=False):
                raise InputError(f"{out} holds another list, and vectors may depend on its order. Choose a new name.")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Choose another place with --out.") from None
