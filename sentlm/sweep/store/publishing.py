"""Puts a finished run in place: its artifact, its predictions, and last its result, all from one attempt.

Two workers can finish the same run at once, when one took the other for dead. Neither can wait for the other, so each
fences the other off. An attempt gathers its files in an outbox, removes the outbox of every other attempt, and only
then looks for a result. Each step after that moves something out of its own outbox or into it, and so fails once the
outbox is gone. If two remove each other's, the run has no result and is done again.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from sentlm.sweep.store.paths import OUTBOX_SUFFIX, Store
from sentlm.sweep.store.results import Result
from sentlm.utils import atomic

Patiently = Callable[..., Any]
"""Calls one step with its arguments, and may call it again if the disk was full."""


def publish(store: Store, result: Result, predictions: bytes | None, patiently: Patiently) -> bool:
    """Store a result with its predictions and the artifact that its attempt staged. False if another attempt won."""
    run_id, attempt, content = result["id"], result["attempt"], orjson.dumps(result)
    has_artifact = "artifact_files" in result
    if predictions is None and not has_artifact:
        return bool(patiently(atomic.create, store.result(run_id), content))
    outbox = store.outbox(run_id, attempt)

    def move(source: Path, destination: atomic.StrPath) -> None:
        patiently(_move, source, destination, outbox)

    try:
        patiently(_make_outbox, outbox, content, predictions)
        if has_artifact:
            move(store.staging(run_id, attempt), outbox / "artifact")
            os.stat(outbox / "artifact")  # a winner that tidies up may have removed it first
        _remove_other_outboxes(outbox)
        if atomic.exists(store.result(run_id)):
            return False
        if has_artifact:
            patiently(atomic.make_folder, store.artifacts)
            move(store.artifact(run_id), outbox / "replaced")  # it belongs to no result
            move(outbox / "artifact", store.artifact(run_id))
        if predictions is not None:
            patiently(atomic.make_folder, os.path.dirname(store.predictions(run_id)))
            move(outbox / "predictions", store.predictions(run_id))
        patiently(atomic.make_folder, os.path.dirname(store.result(run_id)))
        return bool(patiently(atomic.link, outbox / "result", store.result(run_id)))
    except (FileNotFoundError, FileExistsError):  # it was fenced off, or the winner removed the scratch folder just now
        return False


@atomic.retried
def _make_outbox(outbox: Path, result: bytes, predictions: bytes | None) -> None:
    with atomic.writing(outbox) as folder:
        folder.mkdir()
        (folder / "result").write_bytes(result)
        if predictions is not None:
            (folder / "predictions").write_bytes(predictions)


def _remove_other_outboxes(own: Path) -> None:
    for name in atomic.names(own.parent):
        if name.endswith(OUTBOX_SUFFIX) and name != own.name:
            atomic.retried(atomic.discard)(own.parent / name)


@atomic.retried
def _move(source: Path, destination: atomic.StrPath, outbox: Path) -> None:
    """Rename what is at `source`, if anything is. Raises `FileNotFoundError` if the outbox is gone."""
    try:
        os.replace(source, destination)
    except FileNotFoundError:  # NFS also says so when it repeats a rename that succeeded
        os.stat(outbox)
