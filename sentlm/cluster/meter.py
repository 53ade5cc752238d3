"""The meter of a job or of the local pool: it counts the CPU and GPU hours that are held, and watches the budget."""

import contextlib
import math
import os
import time
from pathlib import Path

from sentlm.sweep.store import spending
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.spending import Account, Hours

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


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
