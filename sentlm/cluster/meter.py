"""Counts the hours for which a job, or the local pool, holds its CPUs and GPUs, and notices the end of the budget."""

import contextlib
import math
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sentlm.sweep.store import launches, spending
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.store.spending import Account, Hours

OUT_OF_BUDGET = "out-of-budget"
"""Why a launch was closed, and the name of its last job."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
_LONGEST_SETUP_SECONDS = 3600
"""A job that seems to have started longer ago than this before its Python did is on a node with a wrong clock."""


class Meter:
    def __init__(self, store: Store, sweep: str, name: str, held: Hours, *, age: float = 0.0, jobs: int = 1) -> None:
        """`held` is what an hour costs, and has been for `age` seconds. Up to `jobs` such meters run at once."""
        self._store, self._sweep, self._jobs = store, sweep, jobs
        self._name = f"{name}-{os.urandom(4).hex()}"  # each start of a job has its own record
        self._held = held
        self._spent = Hours()
        self._started = self._counted = time.monotonic() - age
        self._entry: Path | None = None
        self._due = 0.0
        self.is_used_up = False
        """Whether it has seen the budget spent."""

    def hold(self, held: Hours) -> None:
        """Count at another rate from now on."""
        now = time.monotonic()
        self._spent = self._spent.plus(self._held, (now - self._counted) / 3600)
        self._counted = now
        if held != self._held:
            self._held = held
            self._due = min(self._due, now + _SHORTEST_PAUSE)

    def record(self) -> None:
        self.hold(self._held)
        if any(self._spent):
            with contextlib.suppress(OSError):  # the next record makes up for it
                self._entry = spending.note(self._store, self._sweep, self._name, self._spent, self._entry)

    def tick(self) -> float:
        """Record and look at the budget, if it is time. Gives the seconds until it is time again."""
        now = time.monotonic()
        if now >= self._due:
            self.record()
            pause = (now - self._started) / 10  # so that a kill loses little of a short job too
            with contextlib.suppress(OSError):
                pause = min(pause, self._seconds_left() / 2)
            self._due = now + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        return self._due - now

    def _seconds_left(self) -> float:
        """Until the budget is spent, if all jobs spend as this one does. Sets `is_used_up` if it is spent."""
        budget = spending.budget(self._store, self._sweep)
        if min(budget) == math.inf:
            return math.inf
        spent = spending.spent(self._store, self._sweep, without=self._name).plus(self._spent)
        self.is_used_up = self.is_used_up or bool(Account(spent, budget).used_up)
        left = budget.plus(spent, -1)
        hours = (each / (rate * self._jobs) for each, rate in zip(left, self._held, strict=True) if rate)
        return min(hours, default=math.inf) * 3600


def allocation(asked: Resources) -> Hours:
    """What Slurm has given this job, which can be more than it asked for: whole cores, or a whole node."""
    environment = os.environ
    by_node = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get("SLURM_JOB_CPUS_PER_NODE", ""))
    cpus = sum(int(count) * int(nodes or 1) for count, nodes in by_node)
    gpus = max(int(environment.get("SLURM_GPUS_ON_NODE") or 0), asked.gpus or 0)
    return Hours(cpus or asked.cpus * asked.nodes, gpus * asked.nodes)


def _age_of_job() -> float:
    """With the time of its `setup` lines, where Slurm says when it started. Slurm 22.05 does not."""
    now = time.time()
    age = now - float(os.environ.get("SLURM_JOB_START_TIME") or now)
    return age if 0 < age < _LONGEST_SETUP_SECONDS else 0.0


@contextlib.contextmanager
def metering_job(
    store: Store, sweep: str, job: str, asked: Resources, jobs: int = 1, stop: Callable[[], None] = lambda: None
) -> Iterator[Meter]:
    """Meter this Slurm job, and call `stop` once the budget is spent. It goes by a timer, since jobs fork."""
    meter = Meter(store, sweep, job, allocation(asked), age=_age_of_job(), jobs=jobs)

    def tick(*_: object) -> None:
        pause = meter.tick()
        if meter.is_used_up:
            stop()
        signal.setitimer(signal.ITIMER_REAL, pause)

    def forget_in_child() -> None:
        if signal.getsignal(signal.SIGALRM) is tick:  # it is not inside a run that has an alarm of its own
            signal.signal(signal.SIGALRM, signal.SIG_DFL)

    os.register_at_fork(after_in_child=forget_in_child)
    signal.signal(signal.SIGALRM, tick)
    tick()
    try:
        yield meter
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        meter.record()


def close_launch(store: Store, sweep: str, number: int) -> None:
    launches.close(store, sweep, number, OUT_OF_BUDGET, "the budget was spent")
