"""The index of a sweep's result files. It spares opening them all, which takes minutes for 100,000 on a slow disk.

The files are the truth, and the index may be deleted. Each row is an extract of one result, with the stamp that its
file had, and it counts only while the file still has that stamp. There are two extracts, in files of their own, so
that neither reader loads the other's:

- `DoneRun`, for status and prices. Its stamp is the inode, which the listing of `results/` gives at no further cost.
  That shows a file that was added, removed or replaced, and `check_files` finds one that is damaged in place. Workers
  leave these rows in parts, and a reader folds the parts into one file.
- `Summary`, for the report. Its stamp has the size and the change time too, which cost a `stat` and show any write.
"""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec
import orjson

from sentlm.sweep import metrics
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import Manifest, Run
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_WHOLE = "all.json"
_SUMMARIES = "summaries"
"""It lacks the ending `.json`, by which the parts are known."""
_SUMMARY_VERSION = 2
"""Part of each summary's stamp. Raise it when `Summary.of` changes, so that stored rows are made anew."""
LARGE_SWEEP = 150_000
"""Above this many runs, `results` and `export` hold nothing of a result once they are past it."""
_SMALL_SWEEP = 200
"""Up to this many runs, `read` opens every file, and so also sees one that is damaged in place."""
_FEWEST_PART_ROWS = 10
_MOST_PART_ROWS = 2000
_ROWS_AT_ONCE = 20
_SAVE_EVERY_SECONDS = 60


@functools.lru_cache(maxsize=1024)
def _validation_metric(names: tuple[str, ...]) -> str:
    """The first of these names that plainly is a validation score or, failing that, a validation loss."""
    on_validation = list(filter(metrics.is_validation, names))
    return next(chain(filter(metrics.means_score, on_validation), filter(metrics.means_loss, on_validation)), "")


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
    origin: str = ""
    """As `Origin.text_of` gives it."""
    cpu_seconds: float = 0.0
    peak_memory_mb: float = 0.0
    metric: str = ""
    """The one that its experiment selects by or, without a `select`, one that is named as a validation score."""
    score: float | None = None
    inode: int = 0

    @classmethod
    def of(cls, result: results.Result, inode: int = 0, select: Mapping[str, str] | None = None) -> "DoneRun":
        numbers = metrics.as_numbers(result["metrics"])
        metric = select["metric"] if select else _validation_metric(tuple(numbers))
        return cls(
            seconds=result["seconds"],
            startup_seconds=amount(result.get("startup_seconds")),
            artifact_bytes=result["artifact_bytes"],
            code=str(result["code"]),
            device=_text_or_none(result["device"]),
            cpus=amount(result["cpus"]),
            gpus=amount(result["gpus"]),
            earlier_seconds=amount(result["earlier"]["seconds"]) if "earlier" in result else 0.0,
            origin=results.Origin.text_of(result),
            cpu_seconds=amount(result["cpu_seconds"]),
            peak_memory_mb=amount(result["peak_memory_mb"]),
            metric=metric,
            score=metrics.selected(numbers, metric),
            inode=inode,
        )


class Setup(NamedTuple):
    """Where and with what a run was done. Thousands of runs share one."""

    code: str
    precision: str | None
    device: str | None
    cpus: float
    gpus: float
    versions: tuple[tuple[str, str], ...]


class Spent(NamedTuple):
    """What some attempts took, and what was allocated to them meanwhile."""

    attempts: int = 0
    seconds: float = 0.0
    gpu_seconds: float = 0.0
    cpu_seconds: float = 0.0


class Summary(NamedTuple):
    """The little of a result that a report needs. The rest is read only for the runs of winning settings."""

    metrics: dict[str, float | None]
    setup: Setup
    seconds: float
    earlier: Spent | None
    """The attempts before the one that finished."""
    stamp: str = ""

    @classmethod
    def of(cls, result: results.Result, stamp: str = "") -> "Summary":
        setup = _setup(
            orjson.dumps([result[key] for key in ("code", "precision", "device", "cpus", "gpus", "versions")])
        )
        earlier = result.get("earlier")
        spent = Spent._make(amount(earlier.get(name)) for name in Spent._fields) if isinstance(earlier, dict) else None
        return cls(metrics.as_numbers(result["metrics"]), setup, amount(result["seconds"]), spent, stamp)

    @property
    def code(self) -> str:
        return self.setup.code

    @property
    def precision(self) -> str | None:
        return self.setup.precision


def amount(value: Any) -> float:
    """A stored number, or 0 for anything else. Records may come from an archive, and so hold any value."""
    return value if type(value) is float or type(value) is int else 0


def _text_or_none(value: Any) -> str | None:
    return None if value is None else str(value)


@functools.lru_cache(maxsize=1024)
def _setup(written: bytes) -> Setup:
    """The setup whose fields are this JSON. Thousands of runs share one object, which is made once."""
    code, precision, device, cpus, gpus, versions = orjson.loads(written)
    named = tuple((name, str(version)) for name, version in versions.items()) if isinstance(versions, dict) else ()
    return Setup(str(code), _text_or_none(precision), _text_or_none(device), amount(cpus), amount(gpus), named)


Row = TypeVar("Row", DoneRun, Summary)
"""An extract of a result. Its last field is its file's stamp."""
_SHARED_FIELDS: dict[str, Any] = {
    "setup": list[Setup],
    "earlier": list[Spent | None],
    "device": list[str | None],
    **dict.fromkeys(("code", "origin", "metric"), list[str]),
    **dict.fromkeys(("cpus", "gpus", "startup_seconds", "earlier_seconds"), list[float]),
}
"""Fields whose value many rows share, each with the type of its list of values. Each value is stored once."""


def _write(path: atomic.StrPath, rows: Mapping[str, Row], row_type: type[Row]) -> None:
    """Store rows by columns, which load several times as fast."""
    stored: dict[str, Any] = {"ids": list(rows)}
    for index, name in enumerate(row_type._fields):
        column = [row[index] for row in rows.values()]
        if name in _SHARED_FIELDS:
            numbers: dict[Any, int] = {}
            stored[name] = [numbers.setdefault(value, len(numbers)) for value in column]
            stored[f"{name}_values"] = msgspec.to_builtins(list(numbers))
        else:
            stored[name] = column
    atomic.write_json(path, stored)


def _load(path: atomic.StrPath, row_type: type[Row]) -> dict[str, Row]:
    """The rows in a file, or none if it is absent, damaged or another user's."""
    try:
        stored = atomic.read_json(path)
        for name in _SHARED_FIELDS.keys() & row_type._fields:
            values = msgspec.convert(stored[f"{name}_values"], _SHARED_FIELDS[name])
            stored[name] = [values[number] for number in stored[name]]
        rows = zip(*(stored[name] for name in row_type._fields), strict=True)
        return dict(zip(stored["ids"], map(row_type._make, rows), strict=True))
    except (OSError, LookupError, TypeError, ValueError, msgspec.ValidationError):
        return {}


def _change_stamp(store: Store, run_id: str) -> str | None:
    try:
        status = os.stat(store.result(run_id))
    except FileNotFoundError:
        return None
    return f"{_SUMMARY_VERSION} {status.st_ino} {status.st_size} {status.st_ctime_ns}"


@atomic.retried
def _inodes_in(store: Store, shard: str) -> dict[str, int]:
    """The inode of each result file in one folder, by run id."""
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
        self._listed: dict[str, int] = {}
        self._unsaved = 0
        self._next_save = 0.0

    def read(self, runs: Mapping[str, Run], *, scored: bool = False) -> tuple[dict[str, DoneRun], list[str]]:
        """Those of these runs that are done, and those whose result file is damaged.

        With `scored`, a row is made anew if its score is not in the metric that its experiment now selects by.
        """
        indexed = len(runs) > _SMALL_SWEEP
        if indexed:
            self._load_new_files()
        for run_id, (block, _) in runs.items() if scored else ():
            if block.select and run_id in self._rows and self._rows[run_id].metric != block.select["metric"]:
                del self._rows[run_id]

        def extract(result: results.Result, inode: int) -> DoneRun:
            return DoneRun.of(result, inode, runs[result["id"]][0].select)

        inodes, self._listed = self._listed or self.list_results(), {}
        done, damaged, renewed = self._current(runs, self._rows, extract, inodes.get, results.read)
        self._unsaved += renewed
        if indexed:
            self.save_if_worth_it(inodes)
        return done, damaged

    def list_results(self) -> dict[str, int]:
        """The inode of every result file in the store, by run id."""
        inodes: dict[str, int] = {}
        for shard in atomic.names(self._store.results):
            inodes |= _inodes_in(self._store, shard)
        return inodes

    def list_for_rows(self) -> dict[str, int]:
        """As `list_results`. The next `read` uses the same listing, which is what costs most on a shared disk."""
        self._listed = self._listed or self.list_results()
        return self._listed

    def row(self, run_id: str, inode: int) -> DoneRun | None:
        """One result that `list_results` gave, or None if it is damaged or private. For a reader who seeks its ids."""
        if not self._loaded:
            self._load_new_files()
            self._loaded.add(_WHOLE)
        row = self._rows.get(run_id)
        if row is None or row.inode != inode:
            result = results.read_if_allowed(self._store, run_id)
            if result is None:
                return None
            row = self._rows[run_id] = DoneRun.of(result, inode)
            self._unsaved += 1
        return row

    def save_if_worth_it(self, inodes: dict[str, int]) -> None:
        """Write the index, if enough of its rows are new."""
        is_worth_it = self._unsaved > len(self._rows) // 500
        if is_worth_it and time.monotonic() >= self._next_save:
            self._save(inodes)

    def summaries(self, ids: Iterable[str]) -> tuple[dict[str, Summary], list[str]]:
        """The summaries of those of these runs that are done, and the runs whose file is damaged, even in place."""
        path = self._folder / _SUMMARIES
        stamp_of = functools.partial(_change_stamp, self._store)
        done, damaged, renewed = self._current(ids, _load(path, Summary), Summary.of, stamp_of, results.read_if_allowed)
        if renewed:
            with contextlib.suppress(OSError):  # a store that cannot be written is only slower
                _write(path, done, Summary)
        return done, damaged

    def _current(
        self,
        ids: Iterable[str],
        rows: dict[str, Row],
        extract: Callable[[results.Result, Any], Row],
        stamp_of: Callable[[str], Any],
        read: Callable[[Store, str], results.Result | None],
    ) -> tuple[dict[str, Row], list[str], int]:
        """The row of each run that is done, the runs whose file is damaged, and how many rows were made anew.

        A row whose stamp is not its file's is replaced in `rows`. `stamp_of` gives None for a run without a file.
        """
        done, damaged, renewed = {}, [], 0
        for run_id in ids:
            stamp = stamp_of(run_id)
            if stamp is None:
                continue
            row = rows.get(run_id)
            if row is not None and row[-1] == stamp:
                done[run_id] = row
            elif result := read(self._store, run_id):
                done[run_id] = rows[run_id] = extract(result, stamp)
                renewed += 1
            elif atomic.exists(self._store.result(run_id)):
                damaged.append(run_id)
        return done, damaged, renewed

    def _load_new_files(self) -> None:
        names = []
        with contextlib.suppress(OSError):
            names = atomic.names(self._folder)
        for name in sorted(names):  # the whole first, so that newer parts overrule it
            if name.endswith(".json") and name not in self._loaded:
                self._loaded.add(name)
                rows = _load(self._folder / name, DoneRun)
                self._rows |= rows
                if name != _WHOLE:
                    self._unsaved += len(rows)

    def _save(self, inodes: dict[str, int]) -> None:
        self._unsaved = 0
        self._next_save = time.monotonic() + _SAVE_EVERY_SECONDS
        self._rows = {run_id: row for run_id, row in self._rows.items() if inodes.get(run_id) == row.inode}
        with contextlib.suppress(OSError):  # a store that cannot be written is only slower
            _write(self._folder / _WHOLE, self._rows, DoneRun)
            for name in self._loaded - {_WHOLE}:
                atomic.remove(self._folder / name)
            self._loaded = {_WHOLE}


class IndexParts:
    """The rows of the results that one worker writes. Those that a kill loses are read from their files."""

    def __init__(self, store: Store, sweep: str) -> None:
        self._store, self._folder = store, store.index(sweep)
        self._rows: dict[str, DoneRun] = {}
        self._newest: list[tuple[results.Result, int, Mapping[str, str] | None]] = []
        """Results whose rows are not made yet. That costs less for several in a row than for one after each run."""

    def add(self, result: results.Result, select: Mapping[str, str] | None = None) -> None:
        """Take in a result that this worker has just stored."""
        try:
            self._newest.append((result, os.stat(self._store.result(result["id"])).st_ino, select))
        except OSError:
            return
        if len(self._newest) >= _ROWS_AT_ONCE:
            self._make_rows()
            if len(self._rows) >= _MOST_PART_ROWS:
                self.flush()

    def _make_rows(self) -> None:
        self._rows |= {result["id"]: DoneRun.of(result, inode, select) for result, inode, select in self._newest}
        self._newest = []

    def flush(self) -> None:
        """Write the rows so far as one part, if they are enough to be worth a file."""
        self._make_rows()
        if len(self._rows) >= _FEWEST_PART_ROWS:
            with contextlib.suppress(OSError):
                _write(self._folder / f"part-{os.urandom(6).hex()}.json", self._rows, DoneRun)
        self._rows = {}


def done_runs(store: Store, manifest: Manifest, ids: Collection[str]) -> Iterable[tuple[str, DoneRun]]:
    """Those of a launch's runs that are done, for one pass. The index of a very large sweep would take a gigabyte."""
    if len(ids) <= LARGE_SWEEP:
        return ResultIndex(store, manifest.sweep).read({run_id: manifest.runs[run_id] for run_id in ids})[0].items()
    return ((run_id, DoneRun.of(result)) for run_id, result in results.scan(store, ids) if result)


def check_files(store: Store, manifest: Manifest) -> None:
    """Open every result of a launch, and set aside those that are damaged, so that they are run again."""
    for run_id, result in results.scan(store, manifest.runs):
        if result is None:
            results.set_aside(store, run_id)
