"""What a report is made from: a sweep's manifest and its results, here as a store holds them."""

import functools
import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from sentlm.sweep import metrics, tuning
from sentlm.sweep.store import attempts, results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result, details_of
from sentlm.utils import atomic

_INDEX_FORMAT = 2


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


def total(spent: Iterable[Spent]) -> Spent:
    return Spent(*map(sum, zip(*spent, strict=True)))


class Summary(NamedTuple):
    """The little that is needed of every run. The rest is read only for the runs of winning settings."""

    metrics: dict[str, float | None]
    setup: Setup
    seconds: float
    earlier: Spent | None
    """The attempts before the one that finished."""

    @property
    def code(self) -> str:
        return self.setup.code

    @property
    def precision(self) -> str | None:
        return self.setup.precision


@dataclass(kw_only=True, repr=False)
class SweepResults:
    manifest: Manifest
    summaries: dict[str, Summary]
    """The sweep's finished runs, by id."""
    read: Callable[[str], Result | None]
    read_predictions: Callable[[str], bytes | None]
    choices: dict[str, tuning.Choices]
    """For each experiment whose protocol records its choices."""
    damaged: list[str]
    """Result files of this sweep that cannot be read, from the store's root."""
    foreign: list[str]
    """JSON files among the results that sentlm did not write."""
    failed_attempts: dict[str, Spent] = field(default_factory=dict)
    """The ended attempts of runs that have no result, by the label of their block."""
    archive: str | None = None
    """The name of the file, if it was read from one."""


def _amount(value: Any) -> float:
    return value if type(value) is float or type(value) is int else 0


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _numbers(given: Mapping[str, Any]) -> dict[str, float | None]:
    numbers: dict[str, float | None] = {}
    for name, value in metrics.flat(given).items():
        if value is None or type(value) is float or type(value) is int:
            numbers[name] = value
        elif type(value) is bool:
            numbers[name] = float(value)
    return numbers


@functools.lru_cache(maxsize=1024)
def _setup(written: bytes) -> Setup:
    """From its fields as JSON, so that thousands of runs share one object, which is made once."""
    code, precision, device, cpus, gpus, versions = orjson.loads(written)
    named = tuple((name, str(version)) for name, version in versions.items()) if isinstance(versions, dict) else ()
    return Setup(str(code), _text(precision), _text(device), _amount(cpus), _amount(gpus), named)


def summarise(result: Result) -> Summary:
    details, earlier = details_of(result), result.get("earlier")
    precision = details.get("precision") or result.get("precision")
    device = details.get("device") or result.get("device")
    setup = _setup(
        orjson.dumps((result["code"], precision, device, result["cpus"], result["gpus"], result["versions"]))
    )
    before = Spent._make(_amount(earlier.get(name)) for name in Spent._fields) if isinstance(earlier, dict) else None
    return Summary(_numbers(result["metrics"]), setup, _amount(result["seconds"]), before)


def _read(store: Store, run_id: str) -> Result | None:
    try:
        return results.read(store, run_id)
    except PermissionError:
        return None


def _read_predictions(store: Store, run_id: str) -> bytes | None:
    result = _read(store, run_id)
    try:
        return results.read_predictions(store, result) if result else None
    except PermissionError:
        return None


def _load_index(path: atomic.StrPath) -> tuple[dict[str, str], dict[str, Summary]]:
    """Each run's stamp and summary. A damaged index is an empty one."""
    try:
        stored = atomic.read_json(path)
        setups = [Setup(*each)._replace(versions=tuple(map(tuple, each[-1]))) for each in stored["setups"]]
        stamps, summaries = {}, {}
        for run_id, stamp, numbers, setup, seconds, earlier in stored["runs"]:
            stamps[run_id] = stamp
            summaries[run_id] = Summary(numbers, setups[setup], seconds, earlier and Spent(*earlier))
    except (LookupError, TypeError, ValueError):
        return {}, {}
    return stamps, summaries


def _save_index(path: atomic.StrPath, stamps: dict[str, str], summaries: dict[str, Summary]) -> None:
    """Each setup is written once, and a run names its own by number."""
    setups: dict[Setup, int] = {}
    runs = []
    for run_id, summary in summaries.items():
        setup_number = setups.setdefault(summary.setup, len(setups))
        earlier = tuple(summary.earlier) if summary.earlier else None
        runs.append((run_id, stamps[run_id], summary.metrics, setup_number, summary.seconds, earlier))
    atomic.write_cache(path, {"setups": list(map(tuple, setups)), "runs": runs})


def _summaries(store: Store, manifest: Manifest, there: Container[str]) -> tuple[dict[str, Summary], list[str]]:
    """Summaries and damaged ids. An index spares opening each file whose size and change time are as before."""
    path = store.cache(f"report index {_INDEX_FORMAT} {manifest.sweep}")
    stamps, indexed = _load_index(path)
    summaries, damaged, changed = {}, [], False
    for run_id in manifest.runs:
        if run_id not in there:
            continue
        try:
            status = os.stat(store.result(run_id))
        except FileNotFoundError:
            continue
        stamp = f"{status.st_size} {status.st_ctime_ns}"
        if stamps.get(run_id) == stamp:
            summaries[run_id] = indexed[run_id]
        elif result := _read(store, run_id):
            stamps[run_id] = stamp
            summaries[run_id] = summarise(result)
            changed = True
        else:
            damaged.append(run_id)
    if changed:
        _save_index(path, stamps, summaries)
    return summaries, damaged


def _failed_attempts(store: Store, manifest: Manifest, done: Container[str]) -> dict[str, Spent]:
    by_block: dict[str, list[Spent]] = {}
    for run_id in sorted(attempts.attempted(store)):
        if run_id in done or run_id not in manifest.runs:
            continue
        for attempt in attempts.history(store, run_id):
            if attempt.record:
                seconds, gpus, cpus = (_amount(attempt.record.get(name)) for name in ("seconds", "gpus", "cpus"))
                spent = Spent(1, seconds, seconds * gpus, seconds * cpus)
                by_block.setdefault(manifest.runs[run_id][0].label, []).append(spent)
    return {label: total(spent) for label, spent in by_block.items()}


def from_store(store: Store, manifest: Manifest) -> SweepResults:
    there, foreign = results.present_and_foreign(store)
    summaries, damaged = _summaries(store, manifest, there)
    recorded: dict[str, tuning.Choices] = {}
    for block in manifest.experiments:
        protocol = tuning.of(block)
        if protocol.records_choices:
            recorded[block.label] = protocol.recorded(block, manifest, store, summaries)
    return SweepResults(
        manifest=manifest,
        summaries=summaries,
        read=lambda run_id: _read(store, run_id),
        read_predictions=lambda run_id: _read_predictions(store, run_id),
        choices=recorded,
        damaged=sorted(os.path.relpath(store.result(run_id), store.root) for run_id in damaged),
        foreign=[os.path.relpath(path, store.root) for path in foreign],
        failed_attempts=_failed_attempts(store, manifest, summaries),
    )
