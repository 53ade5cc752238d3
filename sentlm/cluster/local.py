"""The local backend: the same workers as on Slurm, as a pool of processes on this machine."""

import contextlib
import math
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import FrameType

from sentlm.cluster import job
from sentlm.cluster.backend import Backend, LaunchStatus, Listing, Scheduler
from sentlm.cluster.decide import Submit
from sentlm.cluster.facts import BatchEnding, Job, Launch, Limits, OpenBatch
from sentlm.cluster.meter import Meter
from sentlm.cluster.outlook import Outlook
from sentlm.cluster.reconcile import Reconciler
from sentlm.cluster.slurm.liveness import JobLiveness
from sentlm.errors import InputError
from sentlm.sweep.state import batches, work_queue
from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.state.claims import Liveness
from sentlm.sweep.state.health import Health
from sentlm.sweep.state.outcomes import Outcomes
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import launches, logs, spending
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.store.spending import Hours

_IDLE_WORKERS = 3
"""A launch stops when so many workers in a row have done no work."""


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
        for ignored in numbers:  # a closed terminal sends several, which must not cut the saving short
            signal.signal(ignored, signal.SIG_IGN)
        raise Terminated(number)

    for number in numbers:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def cores() -> int:
    """The cores of this machine that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpus() -> list[str]:
    """The GPUs that this process may use."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu and gpu != "-1"]
    if not shutil.which("nvidia-smi"):
        return []
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=120, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


@dataclass(frozen=True)
class _Share:
    """The part of the machine that one worker holds."""

    cpus: float
    gpus: list[str]
    shares_gpu: bool = False
    """Whether another worker may be given the same GPUs."""


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    name: str
    batch: int
    share: _Share


class Pool(Scheduler):
    """The workers of one local launch. Each is a job, and a batch of its own."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest, self._me = store, manifest, Owner.me()
        self._gpus = gpus()
        self._health = Health()
        self._workers: list[_Worker] = []
        self._names: dict[int, str] = {}
        """That of every worker that was started, by its batch."""
        self._meter = Meter(store, manifest.sweep, self._me.name, Hours())

    def run(self, show: Callable[[State], None]) -> State:
        """Work until nothing more can be done. On any way out, signals too, the workers first save and end."""
        Outcomes(self._store, self._manifest).forget_gpus_of(self._me.host)
        with _saving_on_signals():
            try:
                return self._work(show)
            finally:
                self._stop_workers()
                self._end_batches()

    def _work(self, show: Callable[[State], None]) -> State:
        store, manifest = self._store, self._manifest
        reconciler = Reconciler(store, manifest.sweep, self._me)
        while True:
            before = time.process_time()
            self._meter.tick()
            if self._meter.is_used_up:
                self._stop_workers()
            self._reap()
            state = reconciler.step(self, [manifest]).state
            assert state
            show(state)
            closure = launches.closure(store, manifest.sweep, manifest.number) or {}
            if closure.get("why") in ("cancelled", "out-of-budget"):
                return state
            if not self._workers:
                if closure.get("why") == "no-progress" and state.ready:
                    raise InputError(closure["message"])
                if state.running.keys() == state.unsure:
                    return state
            on_a_cluster = any(owner.job for owner in state.running.values())
            step_seconds = time.process_time() - before
            self._wait(max(5 if on_a_cluster else 0.5, step_seconds * 20), until=any)
            if self._workers:  # those of one queue end together, and one step can serve them all
                self._wait(step_seconds, until=all)

    def _wait(self, seconds: float, *, until: Callable[[Iterable[bool]], bool]) -> None:
        """Sleep so long, or until any or all of the workers have ended, or the budget is spent."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not until(worker.process.poll() is not None for worker in self._workers):
            self._meter.tick()
            if self._meter.is_used_up:
                return
            time.sleep(0.02)

    def _reap(self) -> None:
        self._workers = [worker for worker in self._workers if worker.process.poll() is None]
        self._update_meter()

    def _update_meter(self) -> None:
        """A GPU that several workers share counts once."""
        shares = [worker.share for worker in self._workers]
        self._meter.hold(
            Hours(sum(share.cpus for share in shares), len({gpu for share in shares for gpu in share.gpus}))
        )

    def _stop_workers(self) -> None:
        try:
            self.cancel([worker.name for worker in self._workers])
            for worker in self._workers:
                worker.process.wait()
        finally:
            for worker in self._workers:
                worker.process.kill()
            self._reap()
            self._meter.record()

    def _end_batches(self) -> None:
        """End this pool's batches, and those of any that was killed, with no verdict on them."""
        with contextlib.suppress(OSError):
            for folder, _ in batches.open_batches(self._store, self._manifest.sweep):
                pool = Owner.parse(folder.job or "")
                if pool and (folder.number in self._names or pool.process_alive() is False):
                    folder.end()
            sweep = self._manifest.sweep
            work_queue.remove_unused(self._store, sweep, Outlook.read(self._store, sweep).queues)

    def _next_share(self, queue: str, resources: Resources, held: Sequence[_Share]) -> _Share | None:
        """The share for one more worker beside those that hold these, or None if the machine has no room for it."""
        limit, per_job = self._manifest.profile.max_jobs, resources.workers_per_job
        cpus = resources.cpus / per_job
        if self._health.lacks_a_gpu(self._me.host, queue):
            return None
        if limit and len(held) >= limit * per_job:
            return None
        if not limit and held and sum(share.cpus for share in held) + cpus > cores():
            return None
        if not self._gpus or resources.gpus == 0:
            return _Share(cpus, [])
        needed = min(resources.gpus or resources.processes, len(self._gpus))
        per_gpu = math.ceil(limit * per_job * needed / len(self._gpus)) if limit else per_job
        most = {gpu: min(per_gpu, self._health.workers_on_gpu(self._me.host, gpu)) for gpu in self._gpus}
        load = {gpu: sum(gpu in share.gpus for share in held) for gpu in self._gpus}
        chosen = sorted((gpu for gpu in self._gpus if load[gpu] < most[gpu]), key=load.__getitem__)[:needed]
        return _Share(cpus, chosen, any(most[gpu] > 1 for gpu in chosen)) if len(chosen) == needed else None

    def _free_shares(self, queue: str, resources: Resources, most: int) -> list[_Share]:
        held = [worker.share for worker in self._workers]
        free: list[_Share] = []
        while len(free) < most and (share := self._next_share(queue, resources, held + free)):
            free.append(share)
        return free

    # What the reconciling step asks of it

    def jobs(self) -> list[Job]:
        return [Job(id=worker.name, batch=worker.batch) for worker in self._workers]

    def can_see(self, folder: BatchFolder) -> bool:
        return folder.number in self._names

    def explain(self, folder: BatchFolder, batch: Batch) -> BatchEnding:
        name = self._names[folder.number]
        log = self._store.log(name)
        said = logs.last_line(log)
        complaint = "the workers end without doing a run." + (f" {log} ends: {said}" if said else "")
        return BatchEnding(did_work=folder.did_work, id=name, complaint=complaint)

    def limits(self, runs: Sequence[Launch], batches: Sequence[OpenBatch]) -> Limits:
        [launch] = runs
        self._health = launch.state.health
        enough = sum(demand.units for demand in launch.demands) * len(launch.demands)  # for any share of the room
        return Limits(
            jobs_can_wait=False,
            room={need.queue: len(self._free_shares(need.queue, need.resources, enough)) for need in launch.demands},
            idle_batches=_IDLE_WORKERS,
            budget_left=Hours() if self._meter.is_used_up else spending.left(self._store, self._manifest.sweep),
        )

    def liveness(self, owners: set[Owner]) -> Liveness:
        return JobLiveness(self._store, owners)

    def submit(self, manifest: Manifest, batch: Batch, action: Submit) -> Iterator[tuple[BatchFolder, Batch]]:
        single = replace(batch, jobs=1)
        shares = self._free_shares(batch.queue, batch.resources, batch.jobs)
        workers_on = Counter(gpu for share in (*shares, *(old.share for old in self._workers)) for gpu in share.gpus)
        for share in shares:
            folder = BatchFolder.create(self._store, manifest.sweep, single)
            folder.register(str(self._me))
            environment = {"PYTHONHASHSEED": "0", **os.environ}  # the order of a set must not depend on the worker
            if self._gpus:
                environment["CUDA_VISIBLE_DEVICES"] = ",".join(share.gpus)
            its_gpus = sum(1 / workers_on[gpu] for gpu in share.gpus)
            arguments = (folder.number, self._me.pid, int(share.shares_gpu), its_gpus)
            process = subprocess.Popen(
                job.command(self._store, manifest, "work-here", *arguments),
                env=environment,
                stdin=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C reaches the pool alone, which then asks them to save
            )
            self._names[folder.number] = name = self._me._replace(pid=process.pid).name
            self._workers.append(_Worker(process, name, folder.number, share))
            self._update_meter()
            yield folder, single

    def cancel(self, job_ids: Collection[str]) -> None:
        for worker in self._workers:
            if worker.name in job_ids:
                worker.process.terminate()


class LocalBackend(Backend):
    """This machine. Claims that Slurm's jobs hold in the same store are respected all the same."""

    jobs_outlive_the_command = False

    def why_no_gpus(self, manifest: Manifest) -> str | None:
        if any(block.resources.gpus != 0 for block in manifest.blocks) and gpus():
            return None
        return "its runs get no GPU on this machine"

    def liveness(self, owners: set[Owner]) -> Liveness:
        return JobLiveness(self.store, owners)

    def listing(self, sweep: str, owners: set[Owner]) -> Listing:
        liveness = JobLiveness(self.store, owners)
        return Listing(liveness=liveness, error=liveness.error)

    def start(self, name: str, manifest: Manifest, *, will_wait: bool) -> None:
        return None

    def wait(self, manifest: Manifest, show: Callable[[State], None]) -> LaunchStatus:
        state = Pool(self.store, manifest).run(show)
        return LaunchStatus(state, [], launches.closure(self.store, manifest.sweep, manifest.number), None)

    def pause_between_queries(self, waited: float) -> float:
        return min(1 + waited / 30, 15)

    def cancel(self, sweep: str) -> int:
        return 0  # a pool and its workers see for themselves that their launch is closed
