"""The artifact of an `embed` run: one vector for each distinct sentence, found by the sentence's hash."""

import hashlib
import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from sentlm.errors import InputError

KEY = np.dtype("S16")
FILES = ("vectors.npy", "keys.npy", "rows.npy", "counts.json")


def keys_of(sentences: Iterable[str]) -> np.ndarray:
    """The 16-byte hash of each sentence, by which its vector is found."""
    keys = bytearray()
    for sentence in sentences:
        keys += hashlib.blake2b(sentence.encode(errors="surrogatepass"), digest_size=KEY.itemsize).digest()
    return np.frombuffer(keys, KEY)


class KeyIndex:
    """An index from sentences to rows: their sorted keys, and the row of each."""

    def __init__(self, keys: np.ndarray, rows: np.ndarray, *, remedy: str) -> None:
        self.keys, self.rows, self._remedy = keys, rows, remedy

    def find(self, sentences: Iterable[str]) -> np.ndarray:
        """The row of each sentence. Raises `InputError` for one that has none."""
        rows = [np.empty(0, np.int64)]
        stream = iter(sentences)
        while chunk := list(islice(stream, 65536)):
            keys = keys_of(chunk)
            indexes = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            absent = np.flatnonzero(self.keys[indexes] != keys)
            if len(absent):
                raise InputError(f"there is no vector for the sentence {chunk[absent[0]][:200]!r}. {self._remedy}")
            rows.append(self.rows[indexes])
        return np.concatenate(rows)


class Vectors:
    """The vectors that an `embed` run stored, memory-mapped.

    `vectors.array[vectors.rows(sentences)]` is float32 [sentences, width].
    """

    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.array: np.ndarray = np.load(folder / "vectors.npy", mmap_mode="r")
        self.width: int = self.array.shape[1]
        self.truncated: int = json.loads((folder / "counts.json").read_bytes())["truncated"]
        """Distinct sentences that were longer than the encoder reads."""
        self._index = KeyIndex(
            np.load(folder / "keys.npy", mmap_mode="r"),
            np.load(folder / "rows.npy", mmap_mode="r"),
            remedy=f"{folder} holds those of one dataset or task, each exactly as it was read.",
        )

    def rows(self, sentences: Iterable[str]) -> np.ndarray:
        """The row of `array` that holds each sentence's vector."""
        return self._index.find(sentences)
