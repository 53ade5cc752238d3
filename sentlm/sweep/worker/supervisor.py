"""Watches over one task at a time, so that a crash, a memory overrun or a stop costs that task and no more."""

import math
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from sentlm.sweep.state.survey import Liveness
from sentlm.sweep.store.attempts import Owner, ending
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.execute import Answer, Assignment
from sentlm.sweep.worker.ranks import Ranks
from sentlm.sweep.worker.warm_child import Children, WarmChild

_SAVE_SECONDS = 120
_LAST_SECONDS = 6


@dataclass(kw_only=True)
class Host:
    """What a worker needs of the place where it runs."""

    owner: Owner
    log: Path
    liveness: Callable[[set[Owner]], Liveness]
    rank_command: Sequence[str]
    across_nodes: Sequence[str] = ()
    """The launcher that spreads a command over the job's nodes."""
    memory_gb: float | None = None
    """The whole job's, on one node."""
    seconds_left: Callable[[], float] = lambda: math.inf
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


class Supervisor:
    def __init__(self, store: Store, host: Host, stop: Stop) -> None:
        self._store, self._host, self._stop = store, host, stop
        self._child: WarmChild | None = None
        self._born = time.monotonic()

    def close(self) -> None:
        if self._child:
            self._child.kill()

    def _start(self, task: Assignment) -> Children:
        resources = task["resources"]
        if resources.processes > 1 or resources.strategy != "ddp" or resources.deepspeed:
            self.close()
            return Ranks(self._store, task, self._host.rank_command, self._host.across_nodes)
        if self._child is None or not self._child.alive:
            self._child = WarmChild(self._store)
        self._child.start(task)
        return self._child

    def perform(self, task: Assignment) -> Answer:
        """An answer with `outputs`, or else with `ending`."""
        host, stop = self._host, self._stop
        allowed_gb = host.memory_gb / task["resources"].workers_per_job if host.memory_gb else math.inf
        started = time.monotonic()
        children = self._start(task)
        passed_on, deadline, at_limit = 0, math.inf, False
        while (answer := children.poll(0.2)) is None:
            if stop.signal != passed_on:
                children.signal(passed_on := stop.signal)
                left = host.seconds_left()
                at_limit = left <= host.warning_seconds
                grace = _SAVE_SECONDS if stop.signal == signal.SIGTERM else left - _LAST_SECONDS
                deadline = time.monotonic() + grace
            if time.monotonic() > deadline:
                answer = {"interrupted": True}
            elif allowed_gb < math.inf and children.memory_gb() > allowed_gb:
                answer = {"ending": ending("memory", "out of memory", f"it went past {allowed_gb:g} GB")}
            if answer:
                children.kill()
                break
        if "outputs" in answer:
            return answer
        if answer.get("died") and not stop:
            time.sleep(0.05)  # a signal sent to the whole job can reach the child first
        if "interrupted" in answer or (stop and (answer.get("died") or answer["ending"]["cause"] == "lost")):
            had_the_job = time.monotonic() - started >= (time.monotonic() - self._born) * 0.75
            at_limit = at_limit or (not passed_on and host.seconds_left() <= host.warning_seconds)
            cause: Any = ("time", "out of time") if at_limit and had_the_job else ("interrupted", "interrupted")
            return {"ending": ending(*cause, steps=answer.get("steps"))}
        if answer["ending"]["cause"] == "memory":
            answer["ending"]["memory_gb"] = host.memory_gb
        elif answer["ending"]["cause"] == "crash" and not self._store.has_room():
            return {"ending": ending("disk_full", "the disk is full", answer["ending"]["summary"])}
        return answer
