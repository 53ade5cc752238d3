"""The local pool: the same workers as on Slurm, as processes of this machine."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from sentlm.cluster import sbatch, slurm_commands
from sentlm.cluster.queue import Queue
from sentlm.errors import InputError
from sentlm.sweep.state import run_batches
from sentlm.sweep.state.handover import Handover
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store

_FRUITLESS_WORKERS = 3


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpus() -> list[str]:
    """The GPUs that this process may use."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [each for each in visible.split(",") if each and each != "-1"]
    if not shutil.which("nvidia-smi"):
        return []
    return slurm_commands.attempt("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").split()


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    folder: BatchFolder
    batch: RunBatch
    devices: list[str]


class Pool:
    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest = store, manifest
        self._surveyor = Surveyor(store)
        self._handover = Handover(store, manifest)
        self._gpus = gpus()
        self._workers: list[_Worker] = []
        self._fruitless, self._mark = 0, (0, 0)

    def run(self, show: Callable[[State], None]) -> State:
        """Work until nothing more can be done. On any way out, Ctrl-C too, the workers first save and end."""
        try:
            while True:
                before = time.process_time()
                ended = self._reap()
                state = self._surveyor.survey(self._manifest, partial(Queue, self._store), settle=True)
                show(state)
                self._handover.refresh()
                ready = [run_id for run_id in state.ready if run_id not in self._handover.runs]
                if ready:
                    self._check(state, ended)
                if launches.cancelled(self._store, self._manifest):
                    return state
                self._fill(state, ready)
                if not self._workers and not ready and state.running.keys() == state.unsure:
                    return state
                elsewhere = any(owner.job for owner in state.running.values())
                self._wait(max(5 if elsewhere else 0.5, (time.process_time() - before) * 20))
        finally:
            self._stop()

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and all(each.process.poll() is None for each in self._workers):
            time.sleep(0.02)

    def _reap(self) -> list[_Worker]:
        ended = [each for each in self._workers if each.process.poll() is not None]
        self._workers = [each for each in self._workers if each not in ended]
        for folder in {each.folder for each in ended} - {each.folder for each in self._workers}:
            with contextlib.suppress(OSError):
                folder.end()
        return ended

    def _check(self, state: State, ended: list[_Worker]) -> None:
        """Workers that end without changing anything must not be started for ever."""
        mark = (len(state.done), sum(map(len, state.histories.values())))
        if mark != self._mark:
            self._fruitless = 0
        elif ended and not self._workers:
            self._fruitless += 1
        self._mark = mark
        if self._fruitless >= _FRUITLESS_WORKERS:
            log = next(self._store.logs.glob(f"*-{ended[0].process.pid}.log"), None)
            said = logs.last_line(log) if log else ""
            quoted = f"{log} ends: {said}" if said else ""
            raise InputError(f"the workers end without doing a run. {quoted}")

    def _devices(self, batch: RunBatch) -> list[str] | None:
        """The GPUs for one more worker of this batch, or None if the machine is full."""
        resources, limit = batch.resources, self._manifest.profile.get("max_jobs")
        share = resources.workers_per_job
        if limit and len(self._workers) >= limit * share:
            return None
        used = sum(each.batch.resources.cpus / each.batch.resources.workers_per_job for each in self._workers)
        if not limit and self._workers and used + resources.cpus / share > cores():
            return None
        if not self._gpus or resources.gpus == 0:
            return []
        load = {gpu: sum(gpu in each.devices for each in self._workers) for gpu in self._gpus}
        chosen = sorted(load, key=load.__getitem__)[: resources.gpus or resources.processes]
        return chosen if limit or all(load[gpu] < share for gpu in chosen) else None

    def _fill(self, state: State, ready: list[str]) -> None:
        if not ready or (self._workers and self._devices(self._workers[-1].batch) is None):
            return
        busy = {owner.pid for owner in state.running.values()}
        for batch in run_batches.group(state, ready):
            idle = sum(
                each.batch.resources == batch.resources and each.process.pid not in busy for each in self._workers
            )
            most = (self._manifest.profile.get("max_jobs") or cores()) * batch.resources.workers_per_job
            spread = min(len(batch.units) - idle, max(1, most - len(self._workers)))
            folder = None
            for index in range(spread):
                if (devices := self._devices(batch)) is None:
                    break
                folder = folder or BatchFolder.create(self._store, self._manifest.sweep, replace(batch, spread=spread))
                process = subprocess.Popen(
                    sbatch.entry(self._store, self._manifest, "work-here", folder.number, index, os.getpid()),
                    env=os.environ | ({"CUDA_VISIBLE_DEVICES": ",".join(devices)} if self._gpus else {}),
                    stdin=subprocess.DEVNULL,
                    process_group=0,  # Ctrl-C reaches the pool alone, which then asks them to save
                )
                self._workers.append(_Worker(process, folder, batch, devices))

    def _stop(self) -> None:
        try:
            for each in self._workers:
                each.process.terminate()
            for each in self._workers:
                each.process.wait()
        finally:
            for each in self._workers:
                each.process.kill()
            self._reap()
