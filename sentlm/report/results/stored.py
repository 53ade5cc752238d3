"""What a report is made from: a sweep's manifest and its results, here as a store holds them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sentlm import atomic
from sentlm.sweep.state import tuning
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result

_INDEX_FORMAT = 1


class Summary(NamedTuple):
    """The little that is needed of every run. The rest is read only for the runs of winning settings."""

    metrics: dict[str, float | None]
    code: str
    precision: str | None


@dataclass(kw_only=True, repr=False)
class SweepResults:
    manifest: Manifest
    summaries: dict[str, Summary]
    """The sweep's finished runs, by id."""
    read: Callable[[str], Result | None]
    winners: dict[str, list[str]]
    """For each experiment whose protocol records its choices, a run of each chosen setting."""
    damaged: list[str]
    """Result files of this sweep that cannot be read, from the store's root."""
    foreign: list[str]
    """JSON files among the results that sentlm did not write."""
    archive: str | None = None
    """The name of the file, if it was read from one."""


def details_of(result: Result | None) -> dict[str, Any]:
    return result["details"] if result and isinstance(result["details"], dict) else {}


def summarise(result: Result) -> Summary:
    numbers = {name: value for name, value in result["metrics"].items() if value is None or type(value) in (float, int)}
    numbers |= {name: float(value) for name, value in result["metrics"].items() if type(value) is bool}
    precision = details_of(result).get("precision")
    return Summary(numbers, str(result["code"]), None if precision is None else str(precision))


def _read(store: Store, run_id: str) -> Result | None:
    try:
        return results.read(store, run_id)
    except PermissionError:
        return None


def _summaries(store: Store, manifest: Manifest) -> tuple[dict[str, Summary], list[str]]:
    """Summaries and damaged ids. An index spares opening each file whose size and change time are as before."""
    path = store.cache(f"report index {_INDEX_FORMAT} {manifest.sweep}")
    before = atomic.read_json(path)
    before = before if isinstance(before, dict) else {}
    there = results.present(store)
    index, summaries, damaged, changed = {}, {}, [], False
    for run_id in manifest.runs:
        if run_id not in there:
            continue
        try:
            status = os.stat(store.result(run_id))
        except FileNotFoundError:
            continue
        stamp = f"{status.st_size} {status.st_ctime_ns}"
        row = before.get(run_id)
        if not (type(row) is list and len(row) == 4 and row[0] == stamp):
            if (result := _read(store, run_id)) is None:
                damaged.append(run_id)
                continue
            row, changed = [stamp, *summarise(result)], True
        index[run_id], summaries[run_id] = row, Summary(*row[1:])
    if changed:
        atomic.write_cache(path, index)
    return summaries, damaged


def from_store(store: Store, manifest: Manifest) -> SweepResults:
    summaries, damaged = _summaries(store, manifest)
    recorded: dict[str, list[str]] = {}
    for block in manifest.experiments:
        protocol = tuning.of(block)
        if protocol.records_choices:
            recorded[block.label] = protocol.recorded(block, store, summaries)
    return SweepResults(
        manifest=manifest,
        summaries=summaries,
        read=lambda run_id: _read(store, run_id),
        winners=recorded,
        damaged=sorted(os.path.relpath(store.result(run_id), store.root) for run_id in damaged),
        foreign=[os.path.relpath(path, store.root) for path in results.foreign(store)],
    )
