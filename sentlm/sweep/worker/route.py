"""Which unit of work a worker visits next: from the front of the shared list, and in the end any that is not done."""

import random
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.shared_list import SharedList
from sentlm.sweep.state.work_list import WorkList
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store

_MOST_AT_ONCE = 64
_SECONDS_AT_ONCE = 0.5
"""Runs are taken one by one. To spare the disk, a long row of quick ones goes as many at a time as last this long."""
_QUICK_RUNS_FOR_ONE_MORE = 8
_LOOK_SECONDS = 2.0
"""How often a worker that goes through leftovers looks at the shared list, and how long it keeps units from others."""
_FEW = 8
"""Visiting this many units costs less than listing the store's results."""


class Route:
    """Units are known by their place in `work`, which changes when the shared list has a new edition."""

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        folder: BatchFolder,
        batch: RunBatch,
        chance: random.Random,
        find_dead: Callable[[list[int]], None],
    ) -> None:
        """`find_dead` is called with the units that other workers held, before they are visited again."""
        self._store, self._chance, self._find_dead = store, chance, find_dead
        self._shared = SharedList(store, manifest, batch)
        self._at_once = 1
        """How many units to take from the shared list next."""
        self._quick_runs = 0
        self._misses = 0
        """Visits in a row at which nothing was claimed."""
        self._start = 0
        self._next_look = 0.0
        self._sampled: Block | None = None
        self._use(WorkList.open(folder, manifest, batch) if self._shared.work is None else self._shared.work)

    def _use(self, work: WorkList) -> None:
        self.work = work
        self._over = bytearray(len(work))
        """Whether there is no more for this worker to do about a unit."""
        self._first: list[int] = []
        """To visit before all others, from the end."""
        self._taken = range(0)
        """Taken from the shared list, and not visited yet."""
        self._rest: Iterator[int] | None = None
        """The leftovers, once the shared list has run out."""
        self._held: list[int] = []
        """The leftovers that another worker held."""
        self._draws = array("I")
        """The units of the sampled block, shuffled."""
        if self._sampled:
            self.sample(self._sampled)

    def begin(self, place: float) -> None:
        if self._shared.work is None:
            self._start = int(place * len(self.work))

    def put_first(self, units: list[int]) -> None:
        self._first += reversed(units)

    def sample(self, block: Block) -> None:
        """Draw this block's units at random, before all others."""
        self._sampled, self._draws = block, self.work.units_of(block)
        self._chance.shuffle(self._draws)
        self.leave()

    def stop_sampling(self, block: Block) -> None:
        if block is self._sampled:
            self._sampled, self._draws = None, array("I")

    def leave(self) -> None:
        """Give back what was taken from the shared list and not visited."""
        self._shared.give_back(self._taken)
        self._taken = range(0)

    def attempted(self, at: int, seconds: float, *, may_go_again: bool) -> None:
        self._misses = 0
        if may_go_again:
            self._first.append(at)
        else:
            self._over[at] = True
        self._quick_runs = self._quick_runs + 1 if seconds < _SECONDS_AT_ONCE else 0
        fit_in_the_time = int(_SECONDS_AT_ONCE / max(seconds, 1e-6))
        earned = self._quick_runs // _QUICK_RUNS_FOR_ONE_MORE
        self._at_once = max(1, min(fit_in_the_time, earned, _MOST_AT_ONCE))
        if len(self._taken) * seconds > _LOOK_SECONDS:
            self.leave()

    def missed(self, at: int, *, is_held: bool) -> None:
        self._misses += 1
        if not is_held:
            self._over[at] = True
        elif self._rest is not None:
            self._held.append(at)

    def next_unit(self) -> int | None:
        """None if nothing is left."""
        if self._first:
            return self._first.pop()
        if self._draws:
            return self._draws.pop()
        if not self._taken and (self._rest is None or time.monotonic() >= self._next_look):
            self._take()
        if not self._taken:
            if self._rest is None:
                self._rest = self._leftovers()
            leftover = next(self._rest, None)
            if leftover is not None:
                return leftover
            if not self._take():
                return None
        at = self._taken[0]
        self._taken = self._taken[1:]
        return at

    def _take(self) -> bool:
        self._next_look = time.monotonic() + _LOOK_SECONDS
        taken = self._shared.take(self._at_once)
        if self._shared.work is not None and self._shared.work is not self.work:
            self._use(self._shared.work)
        self._taken = taken
        return bool(taken)

    def _leftovers(self) -> Iterator[int]:
        """Every unit that may still need a worker: others took it and have died, or have not come to it yet."""
        order = chain(range(self._start, len(self.work)), range(self._start))
        todo = array("I", (at for at in order if not self._over[at]))
        if self._shared.work is not None and len(todo) > _FEW:
            todo = self.work.unfinished(self._store, todo)
        yield from self._go_through(todo)
        while self._held:
            held, self._held = self._held, []
            self._find_dead(held)
            yield from self._go_through(held)
            if len(self._held) >= len(held):
                return

    def _go_through(self, units: Iterable[int]) -> Iterator[int]:
        last_first = array("I", units)
        last_first.reverse()
        self._misses = 0
        while last_first:
            at = last_first.pop()
            if not self._over[at]:
                yield at
            if self._misses > _FEW + len(self.work) // 500 and last_first:  # on another worker's heels: go elsewhere
                self._misses = 0
                last_first = self.work.unfinished(self._store, last_first)
                place = self._chance.randrange(len(last_first) + 1)
                last_first = last_first[place:] + last_first[:place]
