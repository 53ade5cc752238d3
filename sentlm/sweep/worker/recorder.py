"""Puts into the store what came of an attempt: a result with its artifact, or the record of why there is none."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import orjson

from sentlm import atomic
from sentlm.sweep.state.survey import tidy
from sentlm.sweep.store import attempts, logs
from sentlm.sweep.store.attempts import Ending, Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import FORMAT, Store
from sentlm.sweep.store.results import Result
from sentlm.sweep.worker.messages import Assignment, Finished

T = TypeVar("T")
DISK_WAIT_SECONDS = 600


def _publish(staging: Path, artifact: Path) -> int:
    """Sync an artifact, give it the modes of the umask, and move it into place unless one is there. Gives its size."""
    umask = os.umask(0)
    os.umask(umask)
    size = 0
    for folder, _, names in os.walk(staging):
        os.chmod(folder, os.stat(folder).st_mode & 0o7000 | 0o777 & ~umask)
        for path in (Path(folder, name) for name in names):
            if not path.is_symlink():
                path.chmod((0o777 if path.stat().st_mode & 0o100 else 0o666) & ~umask)
                atomic.sync(path)
                size += path.stat().st_size
    artifact.parent.mkdir(exist_ok=True)
    atomic.move_folder(staging, artifact, replace=False)
    return size


class Recorder:
    def __init__(self, store: Store, manifest: Manifest, owner: Owner, log: Path, stopping: Callable[[], bool]) -> None:
        self._store, self._manifest, self._owner, self._stopping = store, manifest, owner, stopping
        self._log = str(log.relative_to(store.root))

    def patiently(self, write: Callable[[], T]) -> T:
        """Write, and if the disk is full wait a while for room, rather than lose what was computed."""
        waited = 0
        while True:
            try:
                return write()
            except OSError as error:
                if not atomic.is_disk_full(error) or waited >= DISK_WAIT_SECONDS or self._stopping():
                    raise
                if not waited:
                    logs.say(f"the store's disk is full; waiting up to {DISK_WAIT_SECONDS} s for room")
                time.sleep(2)
                waited += 2

    def succeeded(self, assignment: Assignment, answer: Finished) -> None:
        store, manifest, resources = self._store, self._manifest, assignment.resources
        share, workers = len(assignment.runs), resources.workers_per_job
        for run, output in zip(assignment.runs, answer.outputs, strict=True):
            run_id, size = run.id, 0
            block, link = manifest.runs[run_id][0], manifest.link(run_id)
            if output.params is not None and store.staging(run_id, run.attempt).is_dir():
                staging = store.staging(run_id, run.attempt)
                try:
                    size = self.patiently(partial(_publish, staging, store.artifact(run_id)))
                except FileNotFoundError:
                    if not os.path.exists(store.result(run_id)):  # else a second copy of this job won, and tidied up
                        raise
            result: Result = {
                "format": FORMAT,
                "id": run_id,
                "stage": block.stage,
                "version": block.version,
                "params": run.params if output.params is None else output.params,
                "needs": link.needs,
                "inputs": {name: manifest.inputs[place]["identity"] for name, place in link.inputs.items()},
                "metrics": output.metrics,
                "details": output.details,
                "seconds": round(answer.seconds / share, 6),
                "cpu_seconds": round(answer.cpu_seconds / share, 6),
                "startup_seconds": round(answer.startup_seconds / share, 3),
                "peak_memory_mb": round(answer.peak_memory_mb, 1),
                "artifact_bytes": size,
                "cpus": resources.cpus * resources.nodes / workers,
                "gpus": (resources.gpus or 0) * resources.nodes / workers,
                "finished": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                "versions": answer.versions,
                "code": manifest.code,
                "host": self._owner.host,
                "job": self._owner.name,
                "attempt": run.attempt,
                "log": self._log,
            }
            self.patiently(partial(atomic.create, store.result(run_id), orjson.dumps(result)))
            tidy(store, run_id, run.attempt)

    def ended(self, assignment: Assignment, record: Ending) -> None:
        store = self._store
        for run in assignment.runs:
            run_id, number = run.id, run.attempt
            if os.path.exists(store.result(run_id)):  # a second copy of this job finished it
                tidy(store, run_id, number)
                continue
            if os.path.isdir(store.scratch_of(run_id)):
                atomic.remove_tree(store.staging(run_id, number))
                atomic.remove_tree(store.exchange(run_id, number))
                folders = [store.checkpoints(run_id, each) for each in range(1, number + 1)]
                saved = [folder for folder in folders if atomic.names(folder)]
                for folder in saved[:-2]:
                    atomic.remove_tree(folder)
            whole: Ending = {**record, "log": self._log, "job": self._owner.name, "code": self._manifest.code}
            self.patiently(partial(attempts.end, store, run_id, number, whole))
