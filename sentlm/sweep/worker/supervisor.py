"""Watches over one assignment at a time, so that a crash, a memory overrun or a stop costs that one and no more."""

import math
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FrameType

from sentlm.sweep.state.claims import Liveness
from sentlm.sweep.store.attempts import Ending, Owner, ending
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker import guard
from sentlm.sweep.worker.messages import Answer, AssignedRun, Assignment, Failed, Finished, OneByOne, Setup, Stopped
from sentlm.sweep.worker.ranks import Ranks
from sentlm.sweep.worker.warm_child import Children, WarmChild

_SAVE_SECONDS = 120
"""What a run is given after SIGTERM."""
_FIRST_WAIT_SECONDS = 0.05
_LOOK_SECONDS = (2.0, 20.0)
"""The least and the most time between two looks at whether a run is still wanted. It grows with the run's age."""
LAST_SECONDS = 6
"""What the worker keeps of the job's time, to record the attempt."""
_GPU_TRIAL = "sentlm.hardware.devices:try_gpus"
"""Tells a broken GPU from a broken run, in a new process."""
_GPU_TRIAL_MINUTES = 10
SCRIPT = "sentlm.sweep.script:Script"


@dataclass(kw_only=True)
class Host:
    """What a worker needs of the place where it runs."""

    owner: Owner
    log: Path
    liveness: Callable[[set[Owner]], Liveness]
    rank_command: Sequence[str]
    node: str = ""
    """The scheduler's name for this machine. Without one, no failure is blamed on it."""
    gpus: float = 0.0
    """The GPUs that this worker was given, on all its nodes. One that it shares counts in part."""
    shares_gpu: bool = False
    """Whether other workers may be given the same GPU."""
    across_nodes: Sequence[str] = ()
    """The launcher that spreads a command over the job's nodes."""
    memory_gb: float | None = None
    """The whole job's, on one node."""
    started: float = field(default_factory=time.monotonic)
    """When its job did, on the monotonic clock."""
    limit_seconds: float = math.inf
    """The time limit that its job started with."""
    seconds_left: Callable[[], float] = lambda: math.inf
    """Asks the scheduler."""
    warning_seconds: float = 0
    """With no more than this left, a signal means the time limit."""


class Stop:
    """Set by SIGUSR2 (finish or save) or SIGTERM (save now). The handlers do nothing else."""

    def __init__(self) -> None:
        self.signal = 0
        for number in (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._set)

    def _set(self, number: int, frame: FrameType | None) -> None:
        if self.signal != signal.SIGTERM:
            self.signal = number if number == signal.SIGUSR2 else signal.SIGTERM

    def __bool__(self) -> bool:
        return bool(self.signal)


def _may_share_a_process(target: str, other: str) -> bool:
    """What one of the user's modules does as it is imported cannot be undone for another."""
    if target == other:
        return True
    modules = [each.partition(":")[0] for each in (target, other)]
    return modules[0] == modules[1] or all(module.startswith("sentlm.") for module in modules)


class _MemoryWatch:
    """Measures a run's processes as often as a fiftieth of one core allows."""

    def __init__(self, children: Children) -> None:
        self._children, self._next = children, 0.0
        self.seen_gb = 0.0

    def peak_gb(self) -> float:
        if time.monotonic() >= self._next:
            before = time.process_time()
            self.seen_gb = max(self.seen_gb, self._children.memory_gb())
            self._next = time.monotonic() + (time.process_time() - before) * 50
        return self.seen_gb


class Supervisor:
    """Has a worker's assignments done in other processes, and ends those that go past their limits."""

    def __init__(self, store: Store, host: Host, stop: Stop) -> None:
        self._store, self.host, self.stop = store, host, stop
        self.stopped_withheld_run = False
        """Whether the last assignment was told to stop because one of its runs is no longer wanted."""
        self._child: WarmChild | None = None
        self._at_time_limit: bool | None = None
        """Whether the signal that was passed on came at the job's time limit. None if none was passed on."""

    def close(self) -> None:
        if self._child:
            self._child.kill()

    def _start(self, assignment: Assignment) -> Children:
        resources = assignment.setup.resources
        if resources.processes > 1 or resources.strategy != "ddp" or resources.deepspeed:
            self.close()
            return Ranks(self._store, assignment, self.host.rank_command, self.host.across_nodes, self.host.log)
        if self._child and not _may_share_a_process(self._child.target, assignment.setup.target):
            self.close()
        if self._child is None or not self._child.alive:
            self._child = WarmChild(self._store, assignment.setup.target)
        self._child.start(assignment)
        return self._child

    def perform(
        self, assignment: Assignment, is_withheld: Callable[[Assignment], bool]
    ) -> Finished | OneByOne | Ending:
        started = time.monotonic()
        self._at_time_limit = None
        self.stopped_withheld_run = False
        answer = self._watch(self._start(assignment), assignment, is_withheld)
        if self.stopped_withheld_run:
            self.close()  # a child that was told to stop would stop its next run too
            return answer if isinstance(answer, Finished) else ending("interrupted", "cancelled")
        if isinstance(answer, (Finished, OneByOne)):
            return answer
        if isinstance(answer, Stopped):
            return self._stopped(started, answer.steps)
        record: Ending = answer.ending
        if answer.died and not self.stop:
            time.sleep(0.05)  # a signal sent to the whole job can reach the child first
        if self.stop and (answer.died or record["cause"] in ("lost", "crash")):
            return self._stopped(started, None)
        if record["cause"] == "memory":
            record["memory_gb"] = self.host.memory_gb
        elif record["cause"] == "crash" and not self._store.has_room():
            return ending("disk_full", "the disk is full", record["summary"])
        elif answer.doubts_gpu and (fault := self._gpu_fault(assignment)):
            record["cause"] = "device"
            if "node" in fault:
                record["node"], record["host"] = fault["node"], fault["host"]
        elif record["cause"] == "device" and assignment.setup.target == SCRIPT and not self._gpu_fault(assignment):
            record["cause"] = "exception"  # the words of a program's output are no proof
        return record

    def _gpu_fault(self, failed: Assignment) -> Ending | None:
        """The failure of a trial of the GPUs on all of the job's nodes, or None if they work."""
        had = failed.setup.resources
        resources = Resources(run_minutes=_GPU_TRIAL_MINUTES, workers_per_job=had.workers_per_job)
        if had.nodes > 1:
            resources = replace(resources, nodes=had.nodes, processes=had.processes)
        trial = Assignment(Setup(target=_GPU_TRIAL, resources=resources), [AssignedRun(failed.runs[0].id, attempt=0)])
        self.close()
        answer = self._watch(self._start(trial), trial, lambda _: False)
        self.close()
        if not isinstance(answer, Failed) or self.stop:
            return None
        is_full = answer.ending["cause"] in ("memory", "cuda_memory")  # which is no fault
        return None if is_full else answer.ending

    def _watch(self, children: Children, assignment: Assignment, is_withheld: Callable[[Assignment], bool]) -> Answer:
        """Wait for the answer, pass signals on, and end what goes past its limits."""
        if answer := children.poll(_FIRST_WAIT_SECONDS):  # a quick run is spared all that follows
            return answer
        host, stop, resources = self.host, self.stop, assignment.setup.resources
        allowed_gb = host.memory_gb / resources.workers_per_job if host.memory_gb else math.inf
        allowed_minutes = (resources.run_minutes or math.inf) * len(assignment.runs)
        run_deadline = time.monotonic() + allowed_minutes * 60
        passed_on = 0
        stop_deadline = math.inf
        memory = _MemoryWatch(children)
        started = time.monotonic()
        next_look = started + _LOOK_SECONDS[0]
        while (answer := children.poll(0.2)) is None:
            if (now := time.monotonic()) >= next_look and not passed_on:
                next_look = now + min(max((now - started) / 10, _LOOK_SECONDS[0]), _LOOK_SECONDS[1])
                if is_withheld(assignment):
                    self.stopped_withheld_run = True
                    children.signal(signal.SIGTERM)
                    next_look, stop_deadline = math.inf, now + _SAVE_SECONDS
            if stop.signal != passed_on:
                passed_on = stop.signal
                children.signal(passed_on)
                left = host.seconds_left()
                self._at_time_limit = left <= host.warning_seconds
                grace = _SAVE_SECONDS if passed_on == signal.SIGTERM else left - LAST_SECONDS
                stop_deadline = time.monotonic() + grace
            if time.monotonic() > stop_deadline:
                children.kill()
                return Stopped()
            if time.monotonic() > run_deadline:
                children.signal(guard.SHOW_STACKS)
                time.sleep(0.5)
                children.kill()
                said = f"it took more than run_minutes ({resources.run_minutes:g}). Its log shows where it was."
                return Failed(ending("run_time", "past its own time limit", said))
            if memory.peak_gb() > allowed_gb:
                children.kill()
                return Failed(ending("memory", "out of memory", f"it went past {allowed_gb:g} GB"))
        if isinstance(answer, Finished):
            answer.peak_memory_mb = max(answer.peak_memory_mb, memory.seen_gb * 1024)
        return answer

    def _stopped(self, started: float, steps: int | None) -> Ending:
        """A run is out of time if the job's limit stopped it, and it had most of the job to itself."""
        at_time_limit = self._at_time_limit
        if at_time_limit is None:
            at_time_limit = self.host.seconds_left() <= self.host.warning_seconds
        now = time.monotonic()
        if at_time_limit and now - started >= (now - self.host.started) * 0.75:
            minutes = round(self.host.limit_seconds / 60) if self.host.limit_seconds < math.inf else None
            return ending("time", "out of time", steps=steps, time_minutes=minutes)
        return ending("interrupted", "interrupted", steps=steps)
