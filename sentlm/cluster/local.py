"""The local pool: the same workers as on Slurm, as processes of this machine."""

import contextlib
import math
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType

from sentlm.cluster import meter, profile, sbatch, slurm_commands
from sentlm.cluster.queue import Queue
from sentlm.errors import InputError
from sentlm.sweep.state import nodes, run_batches, shared_list, work_list
from sentlm.sweep.state.handover import Handover
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.store.spending import Hours

_FRUITLESS_WORKERS = 3
_BROKEN = 1
"""The exit status of a worker that raised."""


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, which end a local launch as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.signal = number


@contextlib.contextmanager
def _saving_on_signals() -> Iterator[None]:
    """A signal that is ignored, as under nohup, or that the program handles itself, is left as it is."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        numbers = []

    def terminate(number: int, frame: FrameType | None) -> None:
        for each in numbers:  # a closed terminal sends several, which must not cut the saving short
            signal.signal(each, signal.SIG_IGN)
        raise Terminated(number)

    for number in numbers:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def gpus() -> list[str]:
    """The GPUs that this process may use."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [each for each in visible.split(",") if each and each != "-1"]
    if not shutil.which("nvidia-smi"):
        return []
    return slurm_commands.try_call("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").split()


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    folder: BatchFolder
    batch: RunBatch
    devices: list[str]

    @property
    def name(self) -> str:
        return Owner.me()._replace(pid=self.process.pid).name


class _Brake:
    """Counts workers that end to no purpose, so that they are not started for ever."""

    def __init__(self) -> None:
        self._done = self._ended_attempts = 0
        self._crashed = 0
        """Workers that died of an error of their own since a run was last finished."""
        self._idle = 0
        """Times that workers ended since any attempt did."""
        self.last: _Worker | None = None

    def count(self, state: State, ended: list[_Worker]) -> None:
        ended_attempts = sum(each.record is not None for history in state.histories.values() for each in history)
        if len(state.done) != self._done:
            self._crashed = self._idle = 0
        elif ended_attempts != self._ended_attempts:
            self._idle = 0
        elif ended and state.ready:
            self._idle += 1
        self._done, self._ended_attempts = len(state.done), ended_attempts
        self._crashed += sum(each.process.returncode == _BROKEN for each in ended)
        self.last = ended[-1] if ended else self.last

    @property
    def applied(self) -> bool:
        return max(self._crashed, self._idle) >= _FRUITLESS_WORKERS


class Pool:
    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest = store, manifest
        self._surveyor = Surveyor(store)
        self._handover = Handover(store, manifest)
        self._gpus = gpus()
        self._gpu_serves: dict[str, int] = {}
        """For each GPU that a worker could not use: how many others were using it then. None are added to those."""
        self._found_no_gpu: list[Resources] = []
        """What each worker asked for that was given no GPU by name, and could use none."""
        self._workers: list[_Worker] = []
        self._listed: dict[str, int] = {}
        """The runs in the shared lists, each with the number of attempts that it had when it was listed."""
        self._brake = _Brake()
        self._meter = meter.Meter(store, manifest.sweep, Owner.me().name, Hours())

    def run(self, show: Callable[[State], None]) -> State:
        """Work until nothing more can be done. On any way out, signals too, the workers first save and end."""
        nodes.forget_devices_here(self._store, self._manifest)
        with _saving_on_signals():
            try:
                return self._work(show)
            finally:
                self._stop()

    def _work(self, show: Callable[[State], None]) -> State:
        while True:
            before = time.process_time()
            self._meter.tick()
            if self._meter.is_used_up:
                self._stop()
            ended = self._reap()
            state = self._surveyor.survey(self._manifest, partial(Queue, self._store), settle=True)
            show(state)
            if launches.cancelled(self._store, self._manifest):
                return state
            if self._meter.is_used_up:
                if not state.settled:
                    meter.close_launch(self._store, self._manifest.sweep, self._manifest.number)
                return state
            self._handover.refresh()
            ready = [run_id for run_id in state.ready if run_id not in self._handover.runs]
            self._brake.count(state, [each for each in ended if not self._lost_its_gpu(each, state)])
            if not self._brake.applied:
                self._fill(state, ready)
            if not self._workers:
                if ready:
                    raise self._give_up(state)
                if state.running.keys() == state.unsure:
                    return state
            elsewhere = any(owner.job for owner in state.running.values())
            self._wait(max(5 if elsewhere else 0.5, (time.process_time() - before) * 20))

    def _lost_its_gpu(self, worker: _Worker, state: State) -> bool:
        """Whether it ended for want of a usable GPU. Those that it was given then get no further worker."""
        if not any(note.job == worker.name for note in state.bad_devices):
            return False
        if not worker.devices:
            self._found_no_gpu.append(worker.batch.resources)
        for gpu in worker.devices:
            self._gpu_serves[gpu] = sum(gpu in each.devices for each in self._workers)
        return True

    def _give_up(self, state: State) -> InputError:
        """Close the launch, so that `status` too says why it stopped."""
        last = self._brake.last
        if self._brake.applied and last:
            log = self._store.log(last.name)
            said = logs.last_line(log)
            reason = "the workers end without doing a run." + (f" {log} ends: {said}" if said else "")
        else:
            one_of_each_error = {note.message: note for note in state.bad_devices}
            notes = " ".join(f"{str(note).rstrip('.')}." for note in one_of_each_error.values())
            reason = f"too few GPUs are usable: {notes}"
        with contextlib.suppress(OSError):
            launches.close(self._store, self._manifest.sweep, self._manifest.number, "barren", reason)
        return InputError(reason)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and all(each.process.poll() is None for each in self._workers):
            self._meter.tick()
            if self._meter.is_used_up:
                return
            time.sleep(0.02)

    def _held(self) -> Hours:
        """The workers' cores and GPUs. A GPU that several share counts once."""
        cpus = sum(each.batch.resources.cpus / each.batch.resources.workers_per_job for each in self._workers)
        return Hours(cpus, len({gpu for each in self._workers for gpu in each.devices}))

    def _reap(self) -> list[_Worker]:
        ended = [each for each in self._workers if each.process.poll() is not None]
        self._workers = [each for each in self._workers if each not in ended]
        self._meter.hold(self._held())
        for folder in {each.folder for each in ended} - {each.folder for each in self._workers}:
            with contextlib.suppress(OSError):
                folder.end()
        return ended

    def _devices(self, batch: RunBatch) -> list[str] | None:
        """The GPUs for one more worker of this batch, or None if the machine has no room for it."""
        resources = batch.resources
        limit = self._manifest.profile.max_jobs
        share = resources.workers_per_job
        if self._found_no_gpu.count(resources) >= _FRUITLESS_WORKERS:
            return None
        if limit and len(self._workers) >= limit * share:
            return None
        if not limit and self._workers and self._held().cpu + resources.cpus / share > profile.cores():
            return None
        if not self._gpus or resources.gpus == 0:
            return []
        needed = min(resources.gpus or resources.processes, len(self._gpus))
        most = math.ceil(limit * share * needed / len(self._gpus)) if limit else share
        load = {gpu: sum(gpu in each.devices for each in self._workers) for gpu in self._gpus}
        free = [gpu for gpu in self._gpus if load[gpu] < min(most, self._gpu_serves.get(gpu, most))]
        return sorted(free, key=load.__getitem__)[:needed] if len(free) >= needed else None

    def _fill(self, state: State, ready: list[str]) -> None:
        """Start workers while there is room, and show those that are there the runs that have become ready."""
        attempts = {run_id: len(state.histories.get(run_id, ())) for run_id in ready}
        has_news = not attempts.items() <= self._listed.items()
        is_full = bool(self._workers) and self._devices(self._workers[-1].batch) is None
        if not ready or (is_full and not has_news):
            return
        self._listed = attempts
        busy = {owner.pid for owner in state.running.values()}
        for batch in run_batches.group(state, ready):
            if has_news or not any(each.batch.resources == batch.resources for each in self._workers):
                shared_list.publish(self._store, state, batch)
            idle = sum(
                each.batch.resources == batch.resources and each.process.pid not in busy for each in self._workers
            )
            most = profile.max_jobs(self._manifest.profile) * batch.resources.workers_per_job
            spread = min(len(batch.units) - idle, max(1, most - len(self._workers)))
            folder = None
            for index in range(spread):
                if (devices := self._devices(batch)) is None:
                    break
                folder = folder or work_list.create(self._store, self._manifest, replace(batch, spread=spread))
                process = subprocess.Popen(
                    sbatch.entry(self._store, self._manifest, "work-here", folder.number, index, os.getpid()),
                    env=self._environment(devices),
                    stdin=subprocess.DEVNULL,
                    process_group=0,  # Ctrl-C reaches the pool alone, which then asks them to save
                )
                self._workers.append(_Worker(process, folder, batch, devices))
                self._meter.hold(self._held())

    def _environment(self, devices: list[str]) -> dict[str, str]:
        environment = {"PYTHONHASHSEED": "0", **os.environ}  # the order of a set must not depend on the worker
        if self._gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(devices)
        return environment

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
            self._meter.record()
            with contextlib.suppress(OSError):
                shared_list.remove_unused(self._store, self._manifest.sweep)
