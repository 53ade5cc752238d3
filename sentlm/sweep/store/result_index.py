"""Spares opening every result: a slow shared disk takes minutes for 100,000.

The listing of `results/` alone says which runs have a file. The index adds what those files held, and a row counts
only while its file has the same inode. So a result that anyone adds, removes or replaces is noticed, and the index may
be deleted. A file that is damaged in place is noticed by `check_files`.

Workers leave their rows in parts, and a reader folds the parts into one file.
"""

import contextlib
import os
import time
from collections.abc import Collection
from typing import NamedTuple

from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_WHOLE = "all.json"
_SMALL_SWEEP = 200
"""Up to this many runs, a reader opens every file, and so also sees one that is damaged in place."""
_FEWEST_PART_ROWS = 10
_MOST_PART_ROWS = 2000
_SAVE_EVERY_SECONDS = 60


class DoneRun(NamedTuple):
    """The little of a result that status and pricing need."""

    seconds: float
    startup_seconds: float
    artifact_bytes: int
    code: str
    device: str | None
    cpus: float
    gpus: float
    earlier_seconds: float
    """Those of the attempts before the one that finished."""
    inode: int = 0

    @classmethod
    def of(cls, result: results.Result, inode: int = 0) -> "DoneRun":
        return cls(
            seconds=result["seconds"],
            startup_seconds=result.get("startup_seconds", 0.0),
            artifact_bytes=result["artifact_bytes"],
            code=result["code"],
            device=result["device"],
            cpus=result["cpus"],
            gpus=result["gpus"],
            earlier_seconds=result["earlier"]["seconds"] if "earlier" in result else 0.0,
            inode=inode,
        )


def _write(path: atomic.StrPath, rows: dict[str, DoneRun]) -> None:
    """By columns, which load several times as fast."""
    columns = {name: [row[place] for row in rows.values()] for place, name in enumerate(DoneRun._fields)}
    atomic.write_json(path, {"ids": list(rows), **columns})


def _load(path: atomic.StrPath) -> dict[str, DoneRun]:
    """No rows, for a file that is absent, damaged or another user's."""
    try:
        stored = atomic.read_json(path)
        rows = zip(*(stored[name] for name in DoneRun._fields), strict=True)
        return dict(zip(stored["ids"], map(DoneRun._make, rows), strict=True))
    except (OSError, KeyError, TypeError, ValueError):
        return {}


@atomic.retried
def _inodes_in(store: Store, shard: str) -> dict[str, int]:
    """A listing gives inodes with the names, at no further cost."""
    try:
        with os.scandir(f"{store.results}/{shard}") as entries:
            return {
                entry.name[:-5]: entry.inode()
                for entry in entries
                if entry.name.endswith(".json") and entry.name[:2] == shard
            }
    except (FileNotFoundError, NotADirectoryError):
        return {}


class ResultIndex:
    """One sweep's index, for a reader who may ask again and again."""

    def __init__(self, store: Store, sweep: str) -> None:
        self._store, self._folder = store, store.index(sweep)
        self._rows: dict[str, DoneRun] = {}
        self._loaded: set[str] = set()
        self._unsaved = 0
        self._next_save = 0.0

    def read(self, ids: Collection[str]) -> tuple[dict[str, DoneRun], list[str]]:
        """Those of these runs that are done, and those whose result file is damaged."""
        indexed = len(ids) > _SMALL_SWEEP
        if indexed:
            self._load_new_files()
        inodes: dict[str, int] = {}
        for shard in atomic.names(self._store.results):
            inodes |= _inodes_in(self._store, shard)
        done, damaged = {}, []
        for run_id in ids:
            inode = inodes.get(run_id)
            if inode is None:
                continue
            row = self._rows.get(run_id)
            if row is not None and row.inode == inode:
                done[run_id] = row
            elif result := results.read(self._store, run_id):
                done[run_id] = self._rows[run_id] = DoneRun.of(result, inode)
                self._unsaved += 1
            elif atomic.exists(self._store.result(run_id)):
                damaged.append(run_id)
        worth_saving = self._unsaved > len(self._rows) // 500
        if indexed and worth_saving and time.monotonic() >= self._next_save:
            self._save(inodes)
        return done, damaged

    def _load_new_files(self) -> None:
        names = []
        with contextlib.suppress(OSError):
            names = atomic.names(self._folder)
        for name in sorted(names):  # the whole first, so that newer parts overrule it
            if name.endswith(".json") and name not in self._loaded:
                self._loaded.add(name)
                rows = _load(self._folder / name)
                self._rows |= rows
                if name != _WHOLE:
                    self._unsaved += len(rows)

    def _save(self, inodes: dict[str, int]) -> None:
        self._unsaved = 0
        self._next_save = time.monotonic() + _SAVE_EVERY_SECONDS
        self._rows = {run_id: row for run_id, row in self._rows.items() if inodes.get(run_id) == row.inode}
        with contextlib.suppress(OSError):  # a store that cannot be written is only slower
            _write(self._folder / _WHOLE, self._rows)
            for name in self._loaded - {_WHOLE}:
                atomic.remove(self._folder / name)
            self._loaded = {_WHOLE}


class IndexParts:
    """The rows of the results that one worker writes. Those that a kill loses are read from their files."""

    def __init__(self, store: Store, sweep: str) -> None:
        self._store, self._folder = store, store.index(sweep)
        self._rows: dict[str, DoneRun] = {}

    def add(self, result: results.Result) -> None:
        with contextlib.suppress(OSError):
            self._rows[result["id"]] = DoneRun.of(result, os.stat(self._store.result(result["id"])).st_ino)
        if len(self._rows) >= _MOST_PART_ROWS:
            self.flush()

    def flush(self) -> None:
        if len(self._rows) >= _FEWEST_PART_ROWS:
            with contextlib.suppress(OSError):
                _write(self._folder / f"part-{os.urandom(6).hex()}.json", self._rows)
        self._rows = {}


def check_files(store: Store, manifest: Manifest) -> None:
    """Open every result of a launch, and set aside those that are damaged, so that they are run again."""
    for run_id, result in results.scan(store, manifest.runs):
        if result is None:
            results.set_aside(store, run_id)
