"""A batch's runs in the compact form that its workers hold: 40 bytes a run, where a manifest and a batch take 500.

The file is two lines of JSON, the outline and the lengths of the columns, and then the columns as arrays.
"""

import contextlib
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.manifest import ABSENT, Block, Manifest, Requirements
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic


class PlannedRun(NamedTuple):
    """All that the manifest says of one run."""

    id: str
    block: Block
    requirements: Requirements
    params: dict[str, Any]
    """As the stage takes them."""

    @classmethod
    def of(cls, manifest: Manifest, run_id: str) -> "PlannedRun":
        block, cell = manifest.runs[run_id]
        return cls(run_id, block, manifest.requirements_at(block, cell), block.arguments_of(cell))


class WorkList:
    """Units of work, which are known by their place in the list. A unit is one run, or siblings."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._width = max(len(block.axes) for block in manifest.blocks)
        self._starts = array("I")
        """The first row of each unit, and then the number of rows. The other columns have a row a run."""
        self._ids = array("Q")
        self._blocks = array("I")
        self._links = array("I")
        self._places = array("i")
        """`_width` numbers a run: its place on each axis of its block."""
        self._columns = (self._starts, self._ids, self._blocks, self._links, self._places)

    @classmethod
    def of(cls, manifest: Manifest, batch: RunBatch) -> "WorkList":
        work = cls(manifest)
        numbers = {block: number for number, block in enumerate(manifest.blocks)}
        for unit in batch.units:
            work._starts.append(len(work._ids))
            for run_id in unit:
                block, cell = manifest.runs[run_id]
                work._ids.append(int(run_id, 16))
                work._blocks.append(numbers[block])
                work._links.append(block.requirement_index[cell])
                work._places.extend([axis.index[cell] for axis in block.axes])
                work._places.extend([ABSENT] * (work._width - len(block.axes)))
        work._starts.append(len(work._ids))
        return work

    @classmethod
    def open(cls, folder: BatchFolder, manifest: Manifest, batch: RunBatch) -> "WorkList":
        """For a manifest and a batch as `outline` gave them."""
        return cls.of(manifest, batch) if batch.units else cls.read(folder.work_list, manifest, has_outline=True)

    @classmethod
    @atomic.retried
    def read(cls, path: Path, manifest: Manifest, *, has_outline: bool = False) -> "WorkList":
        work = cls(manifest)
        with path.open("rb") as stream:
            if has_outline:
                stream.readline()
            for column, length in zip(work._columns, orjson.loads(stream.readline()), strict=True):
                column.fromfile(stream, length)
        return work

    def encode(self) -> bytes:
        lengths = orjson.dumps([len(column) for column in self._columns])
        return b"".join([lengths, b"\n", *(column.tobytes() for column in self._columns)])

    def __len__(self) -> int:
        return len(self._starts) - 1

    def _rows(self, at: int) -> range:
        return range(self._starts[at], self._starts[at + 1])

    def unit(self, at: int) -> list[PlannedRun]:
        runs = []
        for row in self._rows(at):
            block = self._manifest.blocks[self._blocks[row]]
            params = dict(block.params)
            for column, axis in enumerate(block.axes, row * self._width):
                if self._places[column] != ABSENT:
                    params[axis.name] = axis.values[self._places[column]]
            requirements = self._manifest.requirements[self._links[row]]
            runs.append(PlannedRun(f"{self._ids[row]:016x}", block, requirements, block.as_arguments(params)))
        return runs

    def units_of(self, block: Block) -> "array[int]":
        number = self._manifest.blocks.index(block)
        return array("I", (at for at in range(len(self)) if self._blocks[self._starts[at]] == number))

    def units_with(self, run_ids: Collection[str]) -> list[int]:
        numbers = set()
        for run_id in run_ids:
            with contextlib.suppress(ValueError):  # a file that is not sentlm's
                numbers.add(int(run_id, 16))
        return [at for at in range(len(self)) if any(self._ids[row] in numbers for row in self._rows(at))]

    def unfinished(self, store: Store, units: Iterable[int]) -> "array[int]":
        """Those of these units that have a run without a result file."""
        done = array("Q")  # sorted, and a tenth the size of a set of ids
        for shard in sorted(atomic.names(store.results)):
            names = filter(results.RESULT_NAME.fullmatch, atomic.names(f"{store.results}/{shard}"))
            done.extend(sorted(int(name[:16], 16) for name in names if name[:2] == shard))

        def is_done(row: int) -> bool:
            place = bisect_left(done, self._ids[row])
            return place < len(done) and done[place] == self._ids[row]

        return array("I", (at for at in units if not all(map(is_done, self._rows(at)))))


def create(store: Store, manifest: Manifest, batch: RunBatch) -> BatchFolder:
    """Put a batch in the store, with the list that its workers read."""
    blocks = [
        replace(block, ids=[], requirement_index=[], axes=[replace(axis, index=[]) for axis in block.axes])
        for block in manifest.blocks
    ]
    head = {"manifest": replace(manifest, blocks=blocks).to_json(), "batch": replace(batch, units=[], seen={})}
    folder = BatchFolder.create(store, manifest.sweep, batch)
    atomic.write(folder.work_list, orjson.dumps(head) + b"\n" + WorkList.of(manifest, batch).encode())
    return folder


@atomic.retried
def outline(store: Store, folder: BatchFolder) -> tuple[Manifest, RunBatch] | None:
    """A batch's manifest without its cells, and the batch without its runs. None if the batch was given up.

    A batch that a job of the first release submitted has no work list. Both are then whole.
    """
    try:
        with folder.work_list.open("rb") as stream:
            head = orjson.loads(stream.readline())
    except FileNotFoundError:
        batch = folder.load()
        return None if batch is None else (launches.load(store, folder.sweep, batch.launch), batch)
    if atomic.exists(folder.ended):
        return None
    return Manifest.from_json(head["manifest"]), RunBatch.from_json(head["batch"])
