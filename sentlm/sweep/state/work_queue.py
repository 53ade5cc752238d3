"""The work queue: the ordered list of a launch's ready runs that need the same resources.

A queue is a folder. It holds the list, in a file named by its version, and an empty file `VERSION.START.STOP` for each
range of the list that nobody has taken. Mostly there is one, the cursor. A worker takes the front of a range by
renaming that file, which only one can do. When more runs are ready, a new version has them in their place in the order.

The queue is advisory: it only sets the order. Claims say who does a run, and what is left over is found by the next
survey, or by a worker's closing pass. So a range that is lost with its worker, or taken twice, does no harm.
"""

import contextlib
import os
import random
import re
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sentlm.sweep import identity
from sentlm.sweep.state import batches
from sentlm.sweep.state.work_list import WorkList
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic

_RANGE = re.compile(r"(\d+)\.(\d+)\.(\d+)")
_OUTLINE = "manifest.json"
_TRIES = 12


class _Range(NamedTuple):
    version: int
    start: int
    stop: int


def name_for(launch: int, resources: Resources) -> str:
    return f"{launch}-{identity.digest([identity.canonical(vars(resources))])}"


def _outline_of(manifest: Manifest) -> Manifest:
    """The manifest without its cells, which is all that a worker needs beside the list."""
    blocks = [
        replace(block, ids=[], requirement_index=[], axes=[replace(axis, index=[]) for axis in block.axes])
        for block in manifest.blocks
    ]
    return replace(manifest, blocks=blocks, withheld={})


def remove_unused(store: Store, sweep: str, on_offer: Collection[str]) -> None:
    """Remove the queues that no open batch was submitted for, and that are not on offer to other jobs."""
    names = set(atomic.names(store.queues(sweep))).difference(on_offer)
    if names:
        for name in names - {batch.queue for _, batch in batches.open_batches(store, sweep)}:
            atomic.remove_tree(store.queues(sweep) / name)


class WorkQueue:
    """One process's handle on a queue."""

    def __init__(self, store: Store, sweep: str, name: str) -> None:
        self._folder = store.queues(sweep) / name
        self._version = 0
        self.can_take = True
        """False once the disk has refused to let this process take a range."""
        self.work = WorkList()
        """The version that was last read. The indexes that `take` gives are in it."""

    def publish(self, manifest: Manifest, units: list[list[str]]) -> None:
        """Put a new version in the place of the last."""
        if not atomic.exists(self._folder / _OUTLINE):
            atomic.write_json(self._folder / _OUTLINE, _outline_of(manifest).to_json())
        # The first version is above any that a worker may still hold of a queue of this name that was removed.
        version = max(atomic.numbers(self._folder), default=time.time_ns() // 1000) + 1
        if atomic.create(self._folder / str(version), WorkList.of(manifest, units).encode()):
            atomic.write(self._path(_Range(version, 0, len(units))), b"")
            for name in atomic.names(self._folder):
                number = name.partition(".")[0]
                if number.isdecimal() and int(number) < version:
                    atomic.remove(self._folder / name)

    def outline(self) -> Manifest | None:
        """The launch's manifest without its cells. None if the queue is gone."""
        stored = atomic.read_json(self._folder / _OUTLINE)
        return None if stored is None else Manifest.from_json(stored)

    def refresh(self) -> list[_Range]:
        """Read the newest version, and give its free ranges."""
        for _ in range(_TRIES):
            names = atomic.names(self._folder)
            newest = max((int(name) for name in names if name.isdecimal()), default=self._version)
            with contextlib.suppress(FileNotFoundError):  # a still newer one has replaced it
                if newest != self._version:
                    self.work, self._version = WorkList.read(self._folder / str(newest)), newest
                ranges = (_Range(*map(int, match.groups())) for match in map(_RANGE.fullmatch, names) if match)
                return [free for free in ranges if free.version == newest]
        return []

    def free_range(self) -> str | None:
        """The name of a range that nobody has taken, without reading the list. None if the queue is drained."""
        names = atomic.names(self._folder)
        newest = max((name for name in names if name.isdecimal()), key=int, default=None)
        return min((name for name in names if name.startswith(f"{newest}.")), default=None)

    def _path(self, free: _Range) -> str:
        return f"{self._folder}/{free.version}.{free.start}.{free.stop}"

    def take(self, most: int) -> range:
        """The next units of `work` that nobody has taken. None are left if it is empty."""
        for tries in range(_TRIES):
            front = min(self.refresh(), default=None)
            if front is None or not self.can_take:
                break
            rest = front._replace(start=min(front.start + most, front.stop))
            try:
                if rest.start < rest.stop:
                    os.rename(self._path(front), self._path(rest))
                else:
                    os.unlink(self._path(front))
                return range(front.start, rest.start)
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) or atomic.is_passing(error)):
                    self.can_take = False  # as on a full disk: the worker's closing pass then does all
                time.sleep(random.uniform(0, 0.001 * 2**tries))  # another worker was quicker
        return range(0)

    def give_back(self, units: range) -> None:
        """Leave to others some units that were taken and not started."""
        if units:
            path = self._path(_Range(self._version, units.start, units.stop))
            with contextlib.suppress(OSError):
                Path(path).touch()
                atomic.share(path)
