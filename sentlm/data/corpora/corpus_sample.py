"""A seeded random sample of a corpus of any size, drawn and read back without holding its text in memory."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from sentlm.text.plain import plain

T = TypeVar("T")
BLOCK = 16_384


def choose(
    read: Callable[[], Iterable[str]], *, size: int, held_out: int, seed: int, form: Callable[[str], str] = plain
) -> tuple[dict[str, Iterable[str]], int]:
    """The splits `train`, streamed, `dev` and `test`, and the length of the corpus. `read` is called three times.

    Every line gets a random key. The lowest keys are held out, whatever `size` is. Training takes the next lowest,
    but never a copy of a held-out sentence, which would turn reconstruction into recall. Copies have one `form`.
    """
    aside, total = _lowest_distinct(read(), 2 * held_out, seed, form)
    barred = set(map(form, aside))
    wanted = lowest(read(), size, seed, lambda sentence: form(sentence) not in barred)
    return {"train": at(read(), wanted), "dev": aside[0::2], "test": aside[1::2]}, total


def lowest(items: Iterable[T], size: int, seed: int, eligible: Callable[[T], bool] = lambda item: True) -> np.ndarray:
    """The positions, rising, of a uniform sample of `size` eligible items, or of all if there are fewer."""
    keys, positions, cutoff = array("Q"), array("q"), np.iinfo(np.uint64).max
    for start, block, block_keys in _keyed(items, seed):
        chosen = np.array([i for i in np.flatnonzero(block_keys <= cutoff).tolist() if eligible(block[i])], np.int64)
        keys.frombytes(block_keys[chosen].tobytes())
        positions.frombytes((start + chosen).tobytes())
        if len(keys) > size + size // 4:
            cutoff = _trim(keys, positions, size)
    if len(keys) > size:
        _trim(keys, positions, size)
    return np.asarray(positions)


def _trim(keys: "array[int]", positions: "array[int]", size: int) -> int:
    """Keep, in place and in order, the entries with the `size` lowest keys. Returns the highest key kept."""
    cutoff = np.partition(keys, size - 1)[size - 1]
    end = 0
    for start in range(0, len(keys), BLOCK):
        kept = start + np.flatnonzero(np.asarray(keys)[start : start + BLOCK] <= cutoff)
        for column in (keys, positions):
            np.asarray(column)[end : end + len(kept)] = np.asarray(column)[kept]
        end += len(kept)
    del keys[size:], positions[size:]
    return int(cutoff)


def at(items: Iterable[T], positions: np.ndarray) -> Iterator[T]:
    """The items at rising positions."""
    stream, previous = iter(items), -1
    for position in map(int, positions):
        yield from islice(stream, position - previous - 1, position - previous)
        previous = position


def _keyed(items: Iterable[T], seed: int) -> Iterator[tuple[int, list[T], np.ndarray]]:
    # The raw stream of a bit generator is the same in every version of numpy, unlike its distributions.
    bits, stream, start = np.random.PCG64(seed), iter(items), 0
    while block := list(islice(stream, BLOCK)):
        yield start, block, bits.random_raw(len(block))
        start += len(block)


def _lowest_distinct(
    sentences: Iterable[str], size: int, seed: int, form: Callable[[str], str]
) -> tuple[list[str], int]:
    """The sentences of different forms with the lowest keys, lowest first, and the length of the corpus."""
    best: dict[str, tuple[int, str]] = {}
    cutoff, total = np.iinfo(np.uint64).max, 0
    for start, block, keys in _keyed(sentences, seed):
        total = start + len(block)
        for i in np.flatnonzero(keys <= cutoff).tolist():
            shared, entry = form(block[i]), (int(keys[i]), block[i])
            best[shared] = min(entry, best.get(shared, entry))
        best = dict(sorted(best.items(), key=lambda item: item[1])[:size])
        if len(best) == size:
            cutoff = max(best.values())[0]
    return [sentence for _, sentence in best.values()], total


def write_split(folder: Path, split: str, sentences: Iterable[str]) -> int:
    """Write one sentence a line, and where each begins. Returns their number."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{split}.txt").open("wb") as stream:
        sizes = (stream.write(f"{sentence}\n".encode()) for sentence in sentences)
        offsets = np.fromiter(accumulate(sizes, initial=0), np.int64)
    np.save(folder / f"{split}.offsets.npy", offsets)
    return len(offsets) - 1


class Sample:
    """One split of a sample. Its sentences stay on disk until they are asked for."""

    def __init__(self, folder: Path, split: str) -> None:
        self._path = folder / f"{split}.txt"
        self._offsets = np.load(folder / f"{split}.offsets.npy", mmap_mode="r")

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def take(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        """The sentences at these rows."""
        spans = (self._offsets[row : row + 2].tolist() for row in rows)
        with self._path.open("rb", buffering=0) as stream:
            return [os.pread(stream.fileno(), end - 1 - start, start).decode() for start, end in spans]
