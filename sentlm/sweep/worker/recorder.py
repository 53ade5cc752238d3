"""Puts into the store what came of an attempt: a result with its artifact, or the record of why there is none."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from sentlm.sweep.state.claims import tidy, with_progress
from sentlm.sweep.state.work_list import PlannedRun
from sentlm.sweep.store import artifacts, attempts, logs, publishing
from sentlm.sweep.store.attempts import Attempt, Ending, ending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import IndexParts
from sentlm.sweep.store.results import FORMAT, EarlierAttempts, Result
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker.messages import Finished, Output
from sentlm.sweep.worker.supervisor import Host
from sentlm.utils import atomic

T = TypeVar("T")
DISK_WAIT_SECONDS = 600


class Claim:
    """A run that this worker holds, with its earlier attempts."""

    __slots__ = ("attempt", "earlier", "run")

    def __init__(self, run: PlannedRun, earlier: Sequence[Attempt]) -> None:
        self.run, self.earlier, self.attempt = run, earlier, len(earlier) + 1


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def _rounded(value: float, parts: float) -> float:
    """A number to the nearest of so many parts of 1. `round` with digits goes through text, and is much slower."""
    return round(value * parts) / parts


def _spent(history: Sequence[Attempt]) -> EarlierAttempts:
    records = [each.record for each in history if each.record and "seconds" in each.record]
    return {
        "attempts": len(history),
        "seconds": sum(each["seconds"] for each in records),
        "cpu_seconds": sum(each["seconds"] * each["cpus"] for each in records),
        "gpu_seconds": sum(each["seconds"] * each["gpus"] for each in records),
    }


class Recorder:
    """Writes one worker's results and failures."""

    def __init__(
        self, store: Store, manifest: Manifest, resources: Resources, host: Host, stopping: Callable[[], bool]
    ) -> None:
        self._store, self._manifest, self._host, self._stopping = store, manifest, host, stopping
        self._log = str(host.log.relative_to(store.root))
        self._job = host.owner.name
        self._cpus = resources.cpus * resources.nodes / resources.workers_per_job
        self._gpus = host.gpus
        self._index = IndexParts(store, manifest.sweep)

    def close(self) -> None:
        self._index.flush()

    def patiently(self, write: Callable[..., T], *arguments: Any) -> T:
        """Write, and if the disk is full wait a while for room, rather than lose what was computed."""
        waited = 0
        while True:
            try:
                return write(*arguments)
            except OSError as error:
                if not atomic.is_disk_full(error) or waited >= DISK_WAIT_SECONDS or self._stopping():
                    raise
                if not waited:
                    logs.say(f"the store's disk is full; waiting up to {DISK_WAIT_SECONDS} s for room")
                time.sleep(2)
                waited += 2

    def succeeded(self, claims: Sequence[Claim], answer: Finished) -> None:
        store = self._store
        for claim, output in zip(claims, answer.outputs, strict=True):
            run_id = claim.run.id
            result = self._result(claim, output, answer, siblings=len(claims))
            may_have_written = output.params is not None or claim.earlier  # a function is given no folder
            has_scratch = may_have_written and atomic.exists(store.scratch_of(run_id))
            if has_scratch:
                self.patiently(self._seal_artifact, claim, result)
            if output.predictions is not None:
                result["predictions"] = hashlib.sha256(output.predictions).hexdigest()
            if publishing.publish(store, result, output.predictions, self.patiently):
                self._index.add(result, claim.run.block.select)
            elif not self._finished_elsewhere(run_id):  # the attempt that fenced it off still needs its own files
                attempts.give_back(store, run_id, claim.attempt, self._host.owner)
                continue
            if has_scratch or output.predictions is not None:
                atomic.remove_tree(store.scratch_of(run_id))
            attempts.clear(store, run_id, claim.attempt)

    def _result(self, claim: Claim, output: Output, answer: Finished, *, siblings: int) -> Result:
        run, manifest, owner = claim.run, self._manifest, self._host.owner
        result: Result = {
            "format": FORMAT,
            "id": run.id,
            "stage": run.block.stage,
            "version": run.block.version,
            "params": run.params if output.params is None else output.params,
            "needs": run.requirements.needs,
            "inputs": {},
            "metrics": output.metrics,
            "details": output.details,
            "device": output.details.get("device", answer.device),
            "precision": output.details.get("precision"),
            "seconds": _rounded(answer.seconds / siblings, 1e6),
            "cpu_seconds": _rounded(answer.cpu_seconds / siblings, 1e6),
            "startup_seconds": _rounded(answer.startup_seconds / siblings, 1e3),
            "peak_memory_mb": _rounded(answer.peak_memory_mb, 10),
            "artifact_bytes": 0,
            "cpus": self._cpus,
            "gpus": self._gpus,
            "finished": _timestamp(int(time.time())),
            "versions": answer.versions,
            "packages": answer.packages,
            "code": manifest.code,
            "host": owner.host,
            "job": self._job,
            "attempt": claim.attempt,
            "log": self._log,
        }
        for name, place in run.requirements.inputs.items():
            result["inputs"][name] = manifest.inputs[place].identity
        if manifest.commit:
            result["commit"] = manifest.commit
        if (index := run.requirements.revision) is not None or run.requirements.salt:
            code = "" if index is None else manifest.revisions[index].digest
            result["revision"] = {"code": code, "reads": answer.reads, "salt": run.requirements.salt}
        if output.timings:
            timed_seconds = sum(seconds for _, seconds in output.timings.values())
            result["timings"] = {"parts": output.timings, "other_seconds": max(answer.seconds - timed_seconds, 0.0)}
        if claim.earlier:
            result["earlier"] = _spent(claim.earlier)
        return result

    def _finished_elsewhere(self, run_id: str) -> bool:
        """A second copy of this job, or a worker that took it for dead, may have got there first."""
        return atomic.exists(self._store.result(run_id))

    def _seal_artifact(self, claim: Claim, result: Result) -> None:
        staging = self._store.staging(claim.run.id, claim.attempt)
        if not atomic.exists(staging):
            return
        try:
            result["artifact_files"], result["artifact_bytes"] = artifacts.seal(staging)
        except FileNotFoundError:
            if not self._finished_elsewhere(claim.run.id):  # else the other has tidied up
                raise

    def ended(self, claim: Claim, record: Ending, seconds: float) -> Ending:
        """Gives the record as it is stored."""
        store, run_id, host = self._store, claim.run.id, self._host
        whole: Ending = {**record, "log": self._log, "job": host.owner.name, "code": self._manifest.code}
        whole.update({"seconds": round(seconds, 3), "cpus": self._cpus, "gpus": self._gpus, "host": host.owner.host})
        if host.node:
            whole["node"] = host.node
        if self._finished_elsewhere(run_id):
            tidy(store, run_id, claim.attempt)
            return whole
        self._trim_scratch(claim)
        self.patiently(attempts.end, store, run_id, claim.attempt, whole)
        return whole

    def give_back(self, claim: Claim, seconds: float = 0.0) -> None:
        """End a claim at no cost to the run. An attempt that saved stays on record, so that the next continues it."""
        store, run_id = self._store, claim.run.id
        if seconds and attempts.has_saved(store, run_id, claim.attempt):
            record = with_progress(store, run_id, claim.attempt, ending("interrupted", "interrupted"))
            self.ended(claim, record, seconds)
        else:
            self._trim_scratch(claim)
            attempts.give_back(store, run_id, claim.attempt, self._host.owner)

    def _trim_scratch(self, claim: Claim) -> None:
        """Keep only the checkpoints of the last two attempts that saved."""
        store, run_id = self._store, claim.run.id
        if not os.path.isdir(store.scratch_of(run_id)):
            return
        atomic.remove_tree(store.staging(run_id, claim.attempt))
        atomic.remove_tree(store.exchange(run_id, claim.attempt))
        saved = [number for number in range(1, claim.attempt + 1) if attempts.has_saved(store, run_id, number)]
        for number in saved[:-2]:
            atomic.remove_tree(store.checkpoints(run_id, number))
        atomic.share(store.scratch_of(run_id))
