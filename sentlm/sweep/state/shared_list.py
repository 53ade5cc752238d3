"""The one list from whose front all workers of a launch with the same resources take their next runs.

Its folder holds the list, named by its edition, and an empty file `EDITION.START.STOP` for each stretch of it that
nobody has taken. A worker takes the start of a stretch by renaming that file, which only one can do. When more runs
are ready, a new edition puts them in their place in the order, and the workers go over to it.

This only sets the order. Claims say who does a run, and a worker ends by looking at all that is not done, so a stretch
that is lost with its worker or taken twice does no harm.
"""

import contextlib
import os
import random
import re
import time
from pathlib import Path
from typing import NamedTuple

from sentlm.sweep import identity
from sentlm.sweep.state import run_batches, work_list
from sentlm.sweep.state.run_batches import RunBatch
from sentlm.sweep.state.survey import State
from sentlm.sweep.state.work_list import WorkList
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_STRETCH = re.compile(r"(\d+)\.(\d+)\.(\d+)")
_TRIES = 12


class _Stretch(NamedTuple):
    edition: int
    start: int
    stop: int


def _lists(store: Store, sweep: str) -> Path:
    return store.sweeps / sweep / "lists"


def _folder(store: Store, sweep: str, batch: RunBatch) -> Path:
    kind = identity.digest([identity.canonical(vars(batch.resources))])
    return _lists(store, sweep) / f"{batch.launch}-{kind}"


def publish(store: Store, state: State, batch: RunBatch) -> None:
    """Make a new edition of these ready runs, and of those that are running, since their workers may yet die."""
    manifest = state.manifest
    work = WorkList.of(manifest, run_batches.with_running(state, batch))
    folder = _folder(store, manifest.sweep, batch)
    edition = max(atomic.numbers(folder), default=time.time_ns() // 1000) + 1  # above any that a worker still holds
    if atomic.create(folder / str(edition), work.encode()):
        atomic.write(folder / f"{edition}.0.{len(work)}", b"")
        for name in atomic.names(folder):
            number = name.partition(".")[0]
            if number.isdecimal() and int(number) < edition:
                atomic.remove(folder / name)


def remove_unused(store: Store, sweep: str) -> None:
    """Remove the lists of the launches and resources that have no batch left."""
    found = atomic.names(_lists(store, sweep))
    if not found:
        return
    in_use = set()
    for folder in run_batches.open_folders(store, sweep):
        if outlined := work_list.outline(store, folder):
            _, batch = outlined
            in_use.add(_folder(store, sweep, batch).name)
    for name in set(found) - in_use:
        atomic.remove_tree(_lists(store, sweep) / name)


class SharedList:
    """One worker's hold on the list."""

    def __init__(self, store: Store, manifest: Manifest, batch: RunBatch) -> None:
        self._manifest, self._folder = manifest, _folder(store, manifest.sweep, batch)
        self._edition = 0
        self._usable = True
        self.work: WorkList | None = None
        """The edition that the units last taken belong to. None while there has been none."""
        self._move_to(max(atomic.numbers(self._folder), default=0))

    def _move_to(self, edition: int) -> bool:
        """False if that edition is gone."""
        if edition != self._edition:
            try:
                self.work = WorkList.read(self._folder / str(edition), self._manifest)
            except FileNotFoundError:
                return False
            self._edition = edition
        return True

    def _path(self, stretch: _Stretch) -> str:
        return f"{self._folder}/{stretch.edition}.{stretch.start}.{stretch.stop}"

    def _front(self) -> _Stretch | None:
        """The first free stretch of the newest edition."""
        if not self._usable:
            return None
        names = atomic.names(self._folder)
        newest = max((int(name) for name in names if name.isdecimal()), default=None)
        stretches = []
        for name in names:
            match = _STRETCH.fullmatch(name)
            if match and int(match[1]) == newest:
                stretches.append(_Stretch(edition=int(match[1]), start=int(match[2]), stop=int(match[3])))
        return min(stretches, default=None)

    def take(self, most: int) -> range:
        """The next units of `work` that nobody has taken. None are left if it is empty."""
        for tries in range(_TRIES):
            front = self._front()
            if front is None:
                return range(0)
            rest = front._replace(start=min(front.start + most, front.stop))
            try:
                if not self._move_to(front.edition):
                    continue
                if rest.start < rest.stop:
                    os.rename(self._path(front), self._path(rest))
                else:
                    os.unlink(self._path(front))
                return range(front.start, rest.start)
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) or atomic.is_passing(error)):
                    self._usable = False  # as on a full disk: the worker goes on by itself
                time.sleep(random.uniform(0, 0.001 * 2**tries))  # another worker was quicker
        return range(0)

    def give_back(self, units: range) -> None:
        """Leave to others some units that were taken and not started."""
        if units:
            path = self._path(_Stretch(self._edition, units.start, units.stop))
            with contextlib.suppress(OSError):
                Path(path).touch()
                atomic.share(path)
