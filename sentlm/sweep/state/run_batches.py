"""A batch: runs that need the same resources, and the workers that share them. On Slurm it is one job array."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from sentlm.sweep.identity import canonical
from sentlm.sweep.state import nodes, retry, run_order
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic


@dataclass(kw_only=True)
class RunBatch:
    launch: int
    resources: Resources
    units: list[list[str]]
    """Run ids. Siblings are one unit, which one worker does in one pass."""
    seen: dict[str, int] = field(default_factory=dict)
    """How many attempts each run had when it was listed, if any."""
    jobs: int = 1
    first: int = 0
    spread: int = 1
    """Its jobs are numbers `first` and up of `spread` jobs. Workers without a shared list start that far apart."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "RunBatch":
        return msgspec.convert(stored, cls)

    def runs(self) -> set[str]:
        return {run_id for unit in self.units for run_id in unit}

    def untouched(self, state: State) -> set[str]:
        """The listed runs that nobody has tried since."""
        return {
            run_id
            for run_id in self.runs()
            if run_id not in state.done and len(state.histories.get(run_id, ())) == self.seen.get(run_id, 0)
        }


class BatchFolder:
    """A batch's place in the store, with the marks that its life leaves."""

    def __init__(self, store: Store, sweep: str, number: int) -> None:
        self.sweep, self.number = sweep, number
        self.path = store.batch(sweep, number)
        self._batch = self.path / "batch.json"
        self._job = self.path / "job.json"
        self.work_list = self.path / "work-list"
        self.worked = self.path / "worked"
        """There once a worker has started properly."""
        self.tried = self.path / "tried"
        """There once a worker has ended an attempt, perhaps at a run that became ready after the batch was made."""
        self.ended = self.path / "ended.json"
        """There once no job of it is left. If it ran, holds its `launch` and whether it did no work (`barren`)."""

    @classmethod
    def create(cls, store: Store, sweep: str, batch: RunBatch) -> "BatchFolder":
        number = max(numbers(store, sweep), default=0)
        while True:
            number += 1
            folder = cls(store, sweep, number)
            if atomic.create_json(folder._batch, batch):
                return folder

    def load(self) -> RunBatch | None:
        found = atomic.read_json(self._batch)
        return None if found is None else RunBatch.from_json(found)

    @property
    def job(self) -> str | None:
        return atomic.read_json(self._job)

    def register(self, job: str) -> bool:
        """Record the array's id. False if another array has the batch, as after a submit whose reply was lost."""
        if self.job is None:
            atomic.create_json(self._job, job)
        return self.job == job

    def end(self, *, did_no_work: bool = False, launch: int = 0) -> None:
        atomic.write_json(self.ended, {"barren": did_no_work, "launch": launch})
        atomic.remove(self._batch)  # the lists can be large, and have no further use
        atomic.remove(self.work_list)


def numbers(store: Store, sweep: str) -> list[int]:
    return atomic.numbers(store.batches(sweep))


def open_folders(store: Store, sweep: str) -> list[BatchFolder]:
    folders = (BatchFolder(store, sweep, number) for number in numbers(store, sweep))
    return [folder for folder in folders if not atomic.exists(folder.ended)]


def users(store: Store, sweep: str) -> set[int]:
    """Who has submitted for a sweep, in a store that a lab shares."""
    return {atomic.retried(os.stat)(store.batch(sweep, number)).st_uid for number in numbers(store, sweep)}


def group(state: State, ids: Iterable[str]) -> list[RunBatch]:
    """Ready runs, in the order in which to do them, as one batch for each kind of resources."""
    return _group(state, {run_id: state.ready[run_id] for run_id in ids})


def with_running(state: State, batch: RunBatch) -> RunBatch:
    """The batch, with the runs that workers of its kind are doing now."""
    manifest, faulty_nodes = state.manifest, nodes.at_fault(state.bad_nodes)
    running = [
        run_id
        for run_id in state.running
        if retry.next_try(manifest, run_id, state.histories[run_id][:-1], faulty_nodes=faulty_nodes) == batch.resources
    ]
    if not running:
        return batch
    return _group(state, dict.fromkeys([*running, *batch.runs()], batch.resources))[0]


def _group(state: State, needed: dict[str, Resources]) -> list[RunBatch]:
    manifest = state.manifest
    by_object: dict[int, str] = {}
    found: dict[str, RunBatch] = {}
    siblings: dict[tuple[str, str], list[str]] = {}
    for run_id in run_order.in_order(manifest, needed, state.last):
        resources = needed[run_id]
        if id(resources) not in by_object:  # most runs share one object, which is encoded once
            by_object[id(resources)] = canonical(vars(resources))
        kind = by_object[id(resources)]
        if kind not in found:
            found[kind] = RunBatch(launch=manifest.number, resources=resources, units=[])
        batch = found[kind]
        if run_id in state.histories:
            batch.seen[run_id] = len(state.histories[run_id])
        key = manifest.requirements_of(run_id).siblings
        if key is not None and (kind, key) in siblings:
            siblings[kind, key].append(run_id)
            continue
        batch.units.append([run_id])
        if key is not None:
            siblings[kind, key] = batch.units[-1]
    return list(found.values())
