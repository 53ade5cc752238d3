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
from typing import Any, BinaryIO

import numpy as np

from sentlm.encoders.encoder import CHUNK, EncodedBatch, Encoder, in_batches, standardized, vectors_of
from sentlm.encoders.shape import Role, View
from sentlm.encoders.standardizing import Standardizer
from sentlm.encoders.vectors import KEY, KeyIndex, keys_of
from sentlm.errors import InputError
from sentlm.runtime import Interrupted, Runtime
from sentlm.utils import atomic
from sentlm.utils.heap import keeping_freed_memory

_SAVE_SECONDS = 60
"""Saving is one sync, so it can be much more frequent than a training run's."""
_COPY_BYTES = 1 << 22
_PIECE = 4096


@dataclass(frozen=True)
class Target:
    """One set of vectors to write: which view of the encoder, into which artifact, and for which run."""

    view: View
    artifact: Path
    runtime: Runtime


class _OtherOrder(Exception):
    """A checkpoint's rows are not those that this attempt would have written, as after an upgrade of the tokenizer."""


def _fingerprint(keys: np.ndarray) -> str:
    return hashlib.sha256(keys.data).hexdigest()


def _write_header(stream: BinaryIO, rows: int, width: int) -> None:
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)})


class _GrowingFile:
    """A .npy file of `total` rows, in an attempt's checkpoint folder."""

    def __init__(self, folder: Path, earlier: Sequence[Path], total: int, precision: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.total, self._precision = folder / "vectors.npy", total, precision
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
        """The state that an earlier attempt saved in this folder, if this one can continue from it."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            state = json.loads((folder / "saved.json").read_bytes())
            alike = (state["total"], state["precision"]) == (self.total, self._precision)
            if alike and (folder / self.path.name).stat().st_size >= state["bytes"]:
                return dict(state, folder=folder)
        return None

    def check_order(self, keys: np.ndarray) -> None:
        """Raise `_OtherOrder` if `keys`, those of the rows so far, differ from what an earlier attempt wrote."""
        if self._inherited and len(keys) >= self.rows:
            if _fingerprint(keys[: self.rows]) != self._inherited:
                raise _OtherOrder
            self._inherited = None

    def append(self, array: np.ndarray) -> None:
        if not self.rows:
            self.width = array.shape[1]
            _write_header(self._stream, self.total, self.width)
        if array.shape[1] != self.width:
            raise InputError(f"the encoder gave vectors of width {self.width}, then {array.shape[1]}. Give one width.")
        self._stream.write(array.astype("<f4", copy=False).tobytes())
        self.rows += len(array)

    def save(self, keys: np.ndarray) -> None:
        """Make the rows so far safe on disk, and record how far they go."""
        self._stream.flush()
        os.fsync(self._stream.fileno())
        state = {"rows": self.rows, "width": self.width, "total": self.total, "bytes": self._stream.tell()}
        order = self._inherited or _fingerprint(keys[: self.rows])
        atomic.write_json(self.path.with_name("saved.json"), state | {"order": order, "precision": self._precision})

    def close(self) -> None:
        self._stream.close()

    def copy_to(self, folder: Path) -> None:
        """Link or copy the file into a folder. The checkpoint stays whole until the run is recorded as done."""
        try:
            os.link(self.path, folder / self.path.name)
        except OSError:
            shutil.copyfile(self.path, folder / self.path.name)

    def standardize_to(self, folder: Path, view: View, train: np.ndarray) -> None:
        """Write a copy that is standardised by the rows `train`."""
        array = np.load(self.path, mmap_mode="r")
        standardizer = Standardizer.fit(array[train[start : start + _PIECE]] for start in range(0, len(train), _PIECE))
        with (folder / self.path.name).open("wb") as stream:
            _write_header(stream, *array.shape)
            for start in range(0, len(array), _PIECE):
                stream.write(standardized(array[start : start + _PIECE], view, standardizer).astype("<f4").tobytes())


def first_occurrences(sentences: Iterable[str]) -> np.ndarray:
    """For each sentence, whether it is the first of its kind."""
    keys = keys_of(sentences)
    order = np.argsort(keys, kind="stable")
    keys.sort()
    first = np.ones(len(keys), bool)
    first[order[1:]] = keys[1:] != keys[:-1]
    return first


def write_vectors(
    encoder: Encoder,
    sentences: Callable[[], Iterable[str]],
    targets: Sequence[Target],
    *,
    role: Role = "text",
    train: Callable[[], Iterable[str]] = lambda: (),
) -> list[dict[str, int]]:
    """Fill each target's artifact and return its counts. `sentences` is called again for each pass, and never kept.

    `train` gives those of the sentences on which a view that standardises is fitted.
    """
    precision = encoder.details.get("precision", "fp32")
    first = first_occurrences(sentences())
    keys = np.empty(first.sum(), KEY)
    if not len(keys):
        raise InputError("there are no sentences to embed. Check the dataset's files.")

    def write_rows(*, continuing: bool) -> tuple[list[_GrowingFile], int]:
        with contextlib.ExitStack() as stack:
            files = []
            for target in targets:
                runtime = target.runtime
                earlier = runtime.earlier_checkpoints if continuing else ()
                file = _GrowingFile(runtime.checkpoints, earlier, len(keys), precision)
                files.append(stack.enter_context(contextlib.closing(file)))
                runtime.details["continued_from"] = file.rows
            stack.enter_context(keeping_freed_memory())
            prepared = in_batches(encoder, _chunks(compress(sentences(), first)), role)
            truncated = _fill(encoder, stack.enter_context(contextlib.closing(prepared)), targets, files, keys)
        return files, truncated

    try:
        files, truncated = write_rows(continuing=True)
    except _OtherOrder:
        files, truncated = write_rows(continuing=False)
    repeated = len(first) - len(keys)
    counts = [
        {"sentences": len(keys), "repeated": repeated, "truncated": truncated, "width": file.width} for file in files
    ]
    rows = np.argsort(keys)
    keys.sort()
    standardizing = any(target.view.standardize for target in targets)
    index = KeyIndex(keys, rows, remedy="It is in the training split, and was not embedded.")
    train_rows = np.unique(index.find(train() if standardizing else ()))
    for target, file, own_counts in zip(targets, files, counts, strict=True):
        target.artifact.mkdir(parents=True, exist_ok=True)
        if target.view.standardize:
            file.standardize_to(target.artifact, target.view, train_rows)
        else:
            file.copy_to(target.artifact)
        np.save(target.artifact / "keys.npy", keys)
        np.save(target.artifact / "rows.npy", rows)
        (target.artifact / "counts.json").write_text(json.dumps(own_counts))
    return counts


def _chunks(sentences: Iterator[str]) -> Iterator[list[str]]:
    while chunk := list(islice(sentences, CHUNK)):
        yield chunk


def _fill(
    encoder: Encoder,
    prepared: Iterable[tuple[list[str], Iterable[EncodedBatch]]],
    targets: Sequence[Target],
    files: list[_GrowingFile],
    keys: np.ndarray,
) -> int:
    """Write the rows that each file lacks, and the key of every row. Returns the count of truncated sentences."""
    interval = min(_SAVE_SECONDS, 60 * targets[0].runtime.execution.checkpoint_minutes)
    saved_at = time.monotonic()
    done = truncated = 0
    for chunk, batches in prepared:
        chunk_keys = keys_of(chunk)
        for batch in batches:
            start = done
            done += len(batch.places)
            truncated += batch.truncated
            keys[start:done] = chunk_keys[batch.places]
            for file in files:
                file.check_order(keys[:done])
            if behind := [index for index, file in enumerate(files) if file.rows < done]:
                arrays = vectors_of(encoder, batch, [targets[index].view for index in behind])
                for index, array in zip(behind, arrays, strict=True):
                    files[index].append(array[files[index].rows - start :])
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
