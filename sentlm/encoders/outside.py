"""Encoders that give one vector a sentence: a Python callable, or vectors that were computed elsewhere."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sentlm.encoders.encoder import EncodedBatch
from sentlm.encoders.shape import Role, View
from sentlm.encoders.vectors import KeyIndex, keys_of
from sentlm.errors import InputError
from sentlm.text import fault, read_jsonl, read_lines

_BATCH = 64


class CallableEncoder:
    """The `Encoder` of a callable from sentences to vectors, which has no layers or poolings."""

    def __init__(
        self,
        name: str,
        encode: Callable[..., Any],
        *,
        count_truncated: Callable[[list[str]], int] | None = None,
        prompts: Mapping[Role, str] | None = None,
        takes_role: bool = False,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        self._name, self._encode, self._count_truncated = name, encode, count_truncated
        self._prompts, self._takes_role = prompts or {}, takes_role
        self.details = details or {}

    def batches(self, sentences: list[str], role: Role) -> Iterator[EncodedBatch]:
        """The sentences in batches, longest first. It is a generator, so that no user's code runs in another thread."""
        order = sorted(range(len(sentences)), key=lambda index: -len(sentences[index]))
        for start in range(0, len(order), _BATCH):
            indexes = order[start : start + _BATCH]
            texts = [self._prompts.get(role, "") + sentences[index] for index in indexes]
            truncated = self._count_truncated(texts) if self._count_truncated else 0
            yield EncodedBatch(places=indexes, sentences=texts, role=role, truncated=truncated)

    def compute(self, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
        items = batch.sentences
        given = self._encode(list(items), role=batch.role) if self._takes_role else self._encode(list(items))
        if hasattr(given, "detach"):
            given = given.detach().float().cpu().numpy()
        try:
            array = np.array(given, np.float32)
            returned = f"shape {array.shape}"
        except (TypeError, ValueError):
            array, returned = np.empty(0, np.float32), f"a {type(given).__name__} that is not a table of numbers"
        if array.ndim != 2 or len(array) != len(items) or not array.size:
            raise InputError(f"{self._name} returned {returned} for {len(items)} sentences. Return one row a sentence.")
        bad = np.flatnonzero(~np.isfinite(array).all(axis=1))
        if len(bad):
            raise InputError(f"{self._name} gives NaN or infinity for {items[bad[0]][:200]!r}. Give finite numbers.")
        return [array] * len(views)


def sentence_line(sentence: str) -> str:
    """One line of a sentence list. It is ASCII, so that no reader can split or decode it wrongly."""
    return json.dumps({"text": sentence})


def read_sentence_list(path: Path) -> Iterator[str]:
    """The sentences of a list that `sentlm sentences` wrote, or of a .txt file with one a line."""
    if path.suffix.lower() == ".txt":
        yield from (text.strip() for _, text in read_lines(path) if text.strip())
        return
    for line, record in read_jsonl(path):
        if not isinstance(record.get("text"), str):
            raise fault(path, line, "there is no 'text' here. Give the list that `sentlm sentences` wrote.")
        yield record["text"]


def _open_array(path: Path) -> np.ndarray:
    remedy = "Save one [sentences, width] array of floats with numpy.save."
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy file ({error}). {remedy}") from None
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size:
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}. {remedy}")
    return array


def checked_width(vectors: Path, sentences: Path) -> int:
    """The width of stored vectors, after a check that there is one for each sentence of the list."""
    array = _open_array(vectors)
    count = sum(1 for _ in read_sentence_list(sentences))
    if count != len(array):
        raise InputError(
            f"{vectors} has {len(array)} rows, and {sentences} has {count} sentences. "
            "Give one row for each sentence, in the list's order."
        )
    return int(array.shape[1])


def stored_vectors(vectors: Path, sentences: Path) -> CallableEncoder:
    """An encoder that looks sentences up among vectors that were computed elsewhere."""
    array = _open_array(vectors)
    keys, rows = np.unique(keys_of(read_sentence_list(sentences)), return_index=True)
    remedy = f"It is not in {sentences}. Export this sweep's list with `sentlm sentences`, and embed that."
    index = KeyIndex(keys, rows, remedy=remedy)
    return CallableEncoder(str(vectors), lambda some: array[index.find(some)])
