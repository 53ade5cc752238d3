"""The order in which a worker visits its queue: from the front, and then in a closing pass over all that is left."""

import random
import time
from array import array
from collections.abc import Iterable
from enum import Enum, auto
from typing import Protocol

from sentlm.sweep.state.work_list import WorkList
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store.paths import Store

_MOST_AT_ONCE = 256
_SECONDS_AT_ONCE = 0.5
"""Units are taken one by one. To spare the disk, a long row of quick ones goes as many at a time as last this long."""
_QUICK_UNITS_FOR_ONE_MORE = 8
_LOOK_SECONDS = 2.0
"""How often a worker in its closing pass looks at the front of the queue, and how long it keeps units from others."""
_FEW = 8
"""Visiting this many units costs less than listing the store's results."""


class Visit(Enum):
    """What came of a visit to a unit."""

    ATTEMPTED = auto()
    HELD = auto()
    """Another worker has claimed it, and may yet die."""
    PASSED_OVER = auto()
    """It is done, has failed for good, or is for another job."""
    LEFT = auto()
    """The worker had to end first, so the unit goes back to the queue."""


class Visitor(Protocol):
    """What the walk needs of its worker."""

    def visit(self, work: WorkList, unit: int) -> Visit: ...

    def find_dead_owners(self, work: WorkList, units: Iterable[int]) -> None:
        """Ask the scheduler about those who hold these units, so that the next visit can take over from the dead."""

    def must_end(self) -> bool: ...


class QueueWalk:
    def __init__(self, store: Store, queue: WorkQueue, visitor: Visitor, chance: random.Random) -> None:
        self._store, self._queue, self._visitor, self._chance = store, queue, visitor, chance
        self._work = queue.work
        self._finished = bytearray(len(self._work))
        """For each unit of `_work`, whether this worker has no more to do about it."""
        self._taken = range(0)
        """The units that were taken from the front, and are not visited yet."""
        self._quick_units = 0
        self._last_seconds = 0.0
        """What the last unit that was attempted took."""
        self._next_look = 0.0

    def run(self, *, closing_pass: bool) -> None:
        """Visit units until none is left to claim, or the worker must end.

        Where surveys put what is left over back in the queue, the closing pass is needed only if none can be taken.
        """
        try:
            while not self._visitor.must_end():
                if self._taken or self._take():
                    self._visit_taken()
                elif (self._queue.can_take and not closing_pass) or (self._closing_pass() and not self._take()):
                    return
        finally:
            self.give_back()

    def give_back(self) -> None:
        """Return to the queue what was taken and not visited."""
        self._queue.give_back(self._taken)
        self._taken = range(0)

    def _take(self) -> bool:
        """Take units from the front. True if there were any, or if the queue has a new version."""
        self._next_look = time.monotonic() + _LOOK_SECONDS
        in_time = int(_SECONDS_AT_ONCE / max(self._last_seconds, 1e-6))
        most = min(in_time, self._quick_units // _QUICK_UNITS_FOR_ONE_MORE, _MOST_AT_ONCE)
        self._taken = self._queue.take(max(1, most))
        if self._queue.work is self._work:
            return bool(self._taken)
        self._work = self._queue.work
        self._finished = bytearray(len(self._work))
        return True

    def _visit(self, unit: int) -> Visit:
        visit = self._visitor.visit(self._work, unit)
        self._finished[unit] = visit is Visit.ATTEMPTED or visit is Visit.PASSED_OVER
        return visit

    def _visit_taken(self) -> None:
        """Visit the next unit that was taken, and let its time set how many to take next."""
        if not self._taken:
            return
        unit, self._taken = self._taken[0], self._taken[1:]
        started = time.monotonic()
        visit = self._visit(unit)
        if visit is Visit.LEFT:
            self._queue.give_back(range(unit, unit + 1))
        if visit is not Visit.ATTEMPTED:
            return
        seconds = time.monotonic() - started
        self._quick_units = self._quick_units + 1 if seconds < _SECONDS_AT_ONCE else 0
        self._last_seconds = seconds
        if len(self._taken) * seconds > _LOOK_SECONDS:
            self.give_back()

    def _closing_pass(self) -> bool:
        """Visit every unit that may still need a worker, since whoever took it has died or has not come to it.

        False if the pass was broken off, because the worker must end or the front of the queue has more.
        """
        left = array("I", (unit for unit in range(len(self._work)) if not self._finished[unit]))
        if len(left) > _FEW:
            left = self._work.unfinished(self._store, left)
        held = self._go_through(left)
        while held:
            self._visitor.find_dead_owners(self._work, held)
            still_held = self._go_through(held)
            if still_held is not None and len(still_held) >= len(held):
                return True
            held = still_held
        return held is not None

    def _go_through(self, units: Iterable[int]) -> list[int] | None:
        """Visit these units, and give those that others hold. None if it was broken off."""
        stack = array("I", units)
        stack.reverse()
        held = []
        misses_in_a_row = 0
        while stack:
            if self._visitor.must_end() or (time.monotonic() >= self._next_look and self._take()):
                return None
            unit = stack.pop()
            visit = self._visit(unit)
            if visit is Visit.HELD:
                held.append(unit)
            misses_in_a_row = 0 if visit is Visit.ATTEMPTED else misses_in_a_row + 1
            if misses_in_a_row > _FEW + len(self._work) // 500 and stack:  # it follows another worker: go elsewhere
                misses_in_a_row = 0
                stack = self._work.unfinished(self._store, stack)
                cut = self._chance.randrange(len(stack) + 1)
                stack = stack[cut:] + stack[:cut]
        return held
