"""Encodes a stream of sentences into several vector files at once, and continues where an earlier attempt stopped.

Rows are stored in the order in which they are computed, which depends only on the sentences and the tokenizer.
A vector file therefore only grows, and its checkpoint is the file itself with a count of the bytes that are safe.
"""

import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from sentlm import atomic
from sentlm.encoders.encoder import CHUNK, Encoder, vectors_of
from sentlm.encoders.shape import View
from sentlm.encoders.vectors import KEY, keys_of
from sentlm.errors import InputError
from sentlm.runtime import Interrupted, Runtime

_SAVE_SECONDS = 60
"""Saving is one sync, so it can be much more frequent than a training run's."""
_COPY_BYTES = 1 << 22


@dataclass(frozen=True)
class Target:
    view: View
    artifact: Path
    runtime: Runtime


class _OtherOrder(Exception):
    """A checkpoint's rows are not those that this attempt would have written, as after an upgrade of the tokenizer."""


def _fingerprint(keys: np.ndarray) -> str:
    return hashlib.sha256(keys.data).hexdigest()


class _GrowingFile:
    """A .npy file of `total` rows, in an attempt's checkpoint folder."""

    def __init__(self, folder: Path, earlier: Sequence[Path], total: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.total = folder / "vectors.npy", total
        self.rows = self.width = 0
        self._stream = self.path.open("wb")
        self._inherited: str | None = None
        saved = [state for state in map(self._saved, earlier) if state]
        if saved:
            best = max(saved, key=lambda state: state["rows"])
            with (best["folder"] / self.path.name).open("rb") as stream:
                for start in range(0, best["bytes"], _COPY_BYTES):
                    self._stream.write(stream.read(min(_COPY_BYTES, best["bytes"] - start)))
            self.rows, self.width, self._inherited = best["rows"], best["width"], best["order"]

    def _saved(self, folder: Path) -> dict[str, Any] | None:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            state = json.loads((folder / "saved.json").read_bytes())
            if state["total"] == self.total and (folder / self.path.name).stat().st_size >= state["bytes"]:
                return dict(state, folder=folder)
        return None

    def check_order(self, keys: np.ndarray) -> None:
        """Once `keys`, those of the rows reached so far, cover what an earlier attempt wrote, compare them."""
        if self._inherited and len(keys) >= self.rows:
            if _fingerprint(keys[: self.rows]) != self._inherited:
                raise _OtherOrder
            self._inherited = None

    def append(self, array: np.ndarray) -> None:
        if not self.rows:
            self.width = array.shape[1]
            header = {"descr": "<f4", "fortran_order": False, "shape": (self.total, self.width)}
            np.lib.format.write_array_header_1_0(self._stream, header)
        if array.shape[1] != self.width:
            raise InputError(f"the encoder gave vectors of width {self.width}, then {array.shape[1]}. Give one width.")
        self._stream.write(array.astype("<f4", copy=False).tobytes())
        self.rows += len(array)

    def save(self, keys: np.ndarray) -> None:
        self._stream.flush()
        os.fsync(self._stream.fileno())
        state = {"rows": self.rows, "width": self.width, "total": self.total, "bytes": self._stream.tell()}
        order = self._inherited or _fingerprint(keys[: self.rows])
        atomic.write_json(self.path.with_name("saved.json"), state | {"order": order})

    def close(self) -> None:
        self._stream.close()

    def copy_to(self, folder: Path) -> None:
        """A link where the file system has them: the checkpoint stays whole until the run is recorded as done."""
        try:
            os.link(self.path, folder / self.path.name)
        except OSError:
            shutil.copyfile(self.path, folder / self.path.name)


def first_occurrences(sentences: Iterable[str]) -> np.ndarray:
    """For each sentence, whether it is the first of its kind."""
    keys = keys_of(sentences)
    order = np.argsort(keys, kind="stable")
    keys.sort()
    first = np.ones(len(keys), bool)
    first[order[1:]] = keys[1:] != keys[:-1]
    return first


def write_vectors(
    encoder: Encoder, sentences: Callable[[], Iterable[str]], targets: Sequence[Target]
) -> dict[str, int]:
    """Fill each target's artifact and return the counts. `sentences` is called again for each pass, and never kept."""
    first = first_occurrences(sentences())
    keys = np.empty(first.sum(), KEY)
    if not len(keys):
        raise InputError("there are no sentences to embed. Check the dataset's files.")
    for continuing in (True, False):
        with contextlib.ExitStack() as stack, contextlib.suppress(_OtherOrder):
            files = []
            for runtime in (target.runtime for target in targets):
                file = _GrowingFile(runtime.checkpoints, runtime.earlier_checkpoints if continuing else (), len(keys))
                files.append(stack.enter_context(contextlib.closing(file)))
                runtime.details["continued_from"] = file.rows
            truncated = _fill(encoder, compress(sentences(), first), targets, files, keys)
            break
    repeated = len(first) - len(keys)
    counts = {"sentences": len(keys), "repeated": repeated, "truncated": truncated, "width": files[0].width}
    rows = np.argsort(keys)
    keys.sort()
    for target, file in zip(targets, files, strict=True):
        target.artifact.mkdir(parents=True, exist_ok=True)
        file.copy_to(target.artifact)
        np.save(target.artifact / "keys.npy", keys)
        np.save(target.artifact / "rows.npy", rows)
        (target.artifact / "counts.json").write_text(json.dumps(counts))
    return counts


def _fill(
    encoder: Encoder, sentences: Iterator[str], targets: Sequence[Target], files: list[_GrowingFile], keys: np.ndarray
) -> int:
    """Write the rows that each file lacks, and the key of every row. Returns the count of truncated sentences."""
    interval = min(_SAVE_SECONDS, 60 * targets[0].runtime.execution.checkpoint_minutes)
    saved_at = time.monotonic()
    done = truncated = 0
    while chunk := list(islice(sentences, CHUNK)):
        chunk_keys = keys_of(chunk)
        for batch in encoder.batches(chunk):
            start, done, truncated = done, done + len(batch.places), truncated + batch.truncated
            keys[start:done] = chunk_keys[batch.places]
            for file in files:
                file.check_order(keys[:done])
            if behind := [at for at, file in enumerate(files) if file.rows < done]:
                arrays = vectors_of(encoder, batch, [targets[at].view for at in behind])
                for at, array in zip(behind, arrays, strict=True):
                    files[at].append(array[files[at].rows - start :])
            for target, file in zip(targets, files, strict=True):
                target.runtime.progress(file.rows, len(keys))
            stop = done < len(keys) and any(target.runtime.should_stop() for target in targets)
            if stop or done == len(keys) or time.monotonic() - saved_at >= interval:
                for file in files:
                    file.save(keys)
                saved_at = time.monotonic()
            if stop:
                raise Interrupted
    if done != len(keys):
        raise InputError("the sentences changed while they were being embedded. Run the sweep again.")
    return truncated
