"""Encodes a stream of sentences into several vector files at once, and continues where an earlier attempt stopped.

Rows are stored in the order in which they are computed, which depends only on the sentences and the tokenizer.
A vector file therefore only grows, and its checkpoint is the file itself with a count of the bytes that are safe.
"""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path

import numpy as np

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


class _GrowingFile:
    """A .npy file of `total` rows, in an attempt's checkpoint folder."""

    def __init__(self, runtime: Runtime, total: int) -> None:
        runtime.checkpoints.mkdir(parents=True, exist_ok=True)
        self.path, self.total = runtime.checkpoints / "vectors.npy", total
        self.rows = self.width = 0
        self._stream = self.path.open("wb")
        saved = [state | {"folder": folder} for folder in runtime.earlier_checkpoints if (state := self._saved(folder))]
        if saved:
            best = max(saved, key=lambda state: state["rows"])
            with (best["folder"] / self.path.name).open("rb") as earlier:
                for start in range(0, best["bytes"], _COPY_BYTES):
                    self._stream.write(earlier.read(min(_COPY_BYTES, best["bytes"] - start)))
            self.rows, self.width = best["rows"], best["width"]

    def _saved(self, folder: Path) -> dict | None:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            state = json.loads((folder / "saved.json").read_bytes())
            if state["total"] == self.total and (folder / self.path.name).stat().st_size >= state["bytes"]:
                return dict(state)
        return None

    def append(self, array: np.ndarray) -> None:
        if not self.rows:
            self.width = array.shape[1]
            header = {"descr": "<f4", "fortran_order": False, "shape": (self.total, self.width)}
            np.lib.format.write_array_header_1_0(self._stream, header)
        if array.shape[1] != self.width:
            raise InputError(f"the encoder gave vectors of width {self.width}, then {array.shape[1]}. Give one width.")
        self._stream.write(array.astype("<f4", copy=False).tobytes())
        self.rows += len(array)

    def save(self) -> None:
        self._stream.flush()
        os.fsync(self._stream.fileno())
        state = {"rows": self.rows, "width": self.width, "total": self.total, "bytes": self._stream.tell()}
        aside = self.path.with_name("saved.tmp")
        aside.write_text(json.dumps(state))
        aside.replace(self.path.with_name("saved.json"))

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


def _chunks(sentences: Iterator[str]) -> Iterator[list[str]]:
    while chunk := list(islice(sentences, CHUNK)):
        yield chunk


def write_vectors(
    encoder: Encoder, sentences: Callable[[], Iterable[str]], targets: Sequence[Target]
) -> dict[str, int]:
    """Fill each target's artifact and return the counts. `sentences` is called twice, and none of it is kept."""
    first = first_occurrences(sentences())
    total = int(first.sum())
    if not total:
        raise InputError("there are no sentences to embed. Check the dataset's files.")
    keys = np.empty(total, KEY)
    interval = min(_SAVE_SECONDS, 60 * targets[0].runtime.execution.checkpoint_minutes)
    done = truncated = 0
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(contextlib.closing(_GrowingFile(each.runtime, total))) for each in targets]
        for target, file in zip(targets, files, strict=True):
            if file.rows:
                target.runtime.details["continued_from"] = file.rows
        saved_at = time.monotonic()
        for chunk in _chunks(compress(sentences(), first)):
            chunk_keys = keys_of(chunk)
            for batch in encoder.batches(chunk):
                end = done + len(batch.places)
                behind = [at for at, file in enumerate(files) if file.rows < end]
                if behind:
                    arrays = vectors_of(encoder, batch, [targets[at].view for at in behind])
                    for at, array in zip(behind, arrays, strict=True):
                        files[at].append(array[files[at].rows - done :])
                keys[done:end] = chunk_keys[batch.places]
                done, truncated = end, truncated + batch.truncated
                for target, file in zip(targets, files, strict=True):
                    target.runtime.progress(file.rows, total)
                stop = done < total and any(target.runtime.should_stop() for target in targets)
                if stop or done == total or time.monotonic() - saved_at >= interval:
                    for file in files:
                        file.save()
                    saved_at = time.monotonic()
                if stop:
                    raise Interrupted
    if done != total:
        raise InputError("the sentences changed while they were being embedded. Run the sweep again.")
    counts = {"sentences": total, "repeated": len(first) - total, "truncated": truncated, "width": files[0].width}
    rows = np.argsort(keys)
    keys.sort()
    for target, file in zip(targets, files, strict=True):
        target.artifact.mkdir(parents=True, exist_ok=True)
        file.copy_to(target.artifact)
        np.save(target.artifact / "keys.npy", keys)
        np.save(target.artifact / "rows.npy", rows)
        (target.artifact / "counts.json").write_text(json.dumps(counts))
    return counts
