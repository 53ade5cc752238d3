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
        """A generator, so that none of the callable's own code runs in another thread."""
        order = sorted(range(len(sentences)), key=lambda place: -len(sentences[place]))
        for start in range(0, len(order), _BATCH):
            places = order[start : start + _BATCH]
            some = [self._prompts.get(role, "") + sentences[place] for place in places]
            truncated = self._count_truncated(some) if self._count_truncated else 0
            yield EncodedBatch(places=places, sentences=some, role=role, truncated=truncated)

    def compute(self, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
        items = batch.sentences
        given = self._encode(list(items), role=batch.role) if self._takes_role else self._encode(list(items))
        if hasattr(given, "detach"):
            given = given.detach().float().cpu().numpy()
        try:
            array = np.array(given, np.float32)
            found = f"shape {array.shape}"
        except (TypeError, ValueError):
            array, found = np.empty(0, np.float32), f"a {type(given).__name__} that is not a table of numbers"
        if array.ndim != 2 or len(array) != len(items) or not array.size:
            raise InputError(f"{self._name} returned {found} for {len(items)} sentences. Return one row a sentence.")
        bad = np.flatnonzero(~np.isfinite(array).all(axis=1))
        if len(bad):
            raise InputError(f"{self._name} gives NaN or infinity for {items[bad[0]][:200]!r}. Give finite numbers.")
        return [array] * len(views)


def sentence_line(sentence: str) -> str:
    """One line of a sentence list. It is ASCII, so that no reader can split or decode it wrongly."""
    return json.dumps({"text": sentence})


def read_sentence_list(path: Path) -> Iterator[str]:
    """What `sentlm sentences` wrote, or a .txt file of one sentence a line."""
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
    array = _open_array(vectors)
    count = sum(1 for _ in read_sentence_list(sentences))
    if count != len(array):
        raise InputError(
            f"{vectors} has {len(array)} rows, and {sentences} has {count} sentences. "
            "Give one row for each sentence, in the list's order."
        )
    return int(array.shape[1])


def stored_vectors(vectors: Path, sentences: Path) -> CallableEncoder:
    array = _open_array(vectors)
    keys, rows = np.unique(keys_of(read_sentence_list(sentences)), return_index=True)
    remedy = f"It is not in {sentences}. Export this sweep's list with `sentlm sentences`, and embed that."
    index = KeyIndex(keys, rows, remedy=remedy)
    return CallableEncoder(str(vectors), lambda some: array[index.find(some)])
