"""The list in a work queue, in the compact form that workers hold: 40 bytes a run, where a manifest takes 500.

Its file is a line of JSON with the lengths of the columns, and then the columns as arrays.
"""

import contextlib
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from sentlm.sweep.store import results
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
    """Units of work, known by their index in the list. A unit is one run, or siblings that are done in one pass."""

    def __init__(self) -> None:
        self._starts = array("I", [0])
        """The first row of each unit, and then the number of rows. The other columns have a row for each run."""
        self._ids = array("Q")
        self._blocks = array("I")
        self._requirements = array("I")
        self._values = array("i")
        """Equally many numbers for each run: the index of its value on each axis of its block."""
        self._columns = (self._starts, self._ids, self._blocks, self._requirements, self._values)

    @classmethod
    def of(cls, manifest: Manifest, units: Iterable[list[str]]) -> "WorkList":
        work = cls()
        width = max(len(block.axes) for block in manifest.blocks)
        block_index = {block: index for index, block in enumerate(manifest.blocks)}
        for unit in units:
            for run_id in unit:
                block, cell = manifest.runs[run_id]
                work._ids.append(int(run_id, 16))
                work._blocks.append(block_index[block])
                work._requirements.append(block.requirement_index[cell])
                work._values.extend([axis.index[cell] for axis in block.axes])
                work._values.extend([ABSENT] * (width - len(block.axes)))
            work._starts.append(len(work._ids))
        return work

    @classmethod
    @atomic.retried
    def read(cls, path: Path) -> "WorkList":
        work = cls()
        del work._starts[0]
        with path.open("rb") as stream:
            for column, length in zip(work._columns, orjson.loads(stream.readline()), strict=True):
                column.fromfile(stream, length)
        return work

    def encode(self) -> bytes:
        lengths = orjson.dumps([len(column) for column in self._columns])
        return b"".join([lengths, b"\n", *(column.tobytes() for column in self._columns)])

    def __len__(self) -> int:
        return len(self._starts) - 1

    @cached_property
    def run_ids(self) -> frozenset[str]:
        """For the reconciling step. A worker does without, since a set of a million ids is large."""
        return frozenset(f"{number:016x}" for number in self._ids)

    def _rows(self, index: int) -> range:
        return range(self._starts[index], self._starts[index + 1])

    def unit(self, index: int, manifest: Manifest) -> list[PlannedRun]:
        """The runs of one unit. The manifest need not have its cells."""
        width = len(self._values) // len(self._ids)
        runs = []
        for row in self._rows(index):
            block = manifest.blocks[self._blocks[row]]
            params = dict(block.params)
            for axis, value in zip(block.axes, self._values[row * width : (row + 1) * width], strict=False):
                if value != ABSENT:
                    params[axis.name] = axis.values[value]
            requirements = manifest.requirements[self._requirements[row]]
            runs.append(PlannedRun(f"{self._ids[row]:016x}", block, requirements, block.as_arguments(params)))
        return runs

    def block_of(self, unit: int) -> int:
        """The index of a unit's block in the manifest."""
        return self._blocks[self._starts[unit]]

    def units_of_block(self, block: int) -> "array[int]":
        return array("I", (index for index in range(len(self)) if self.block_of(index) == block))

    def units_with(self, run_ids: Collection[str]) -> list[int]:
        numbers = set()
        for run_id in run_ids:
            with contextlib.suppress(ValueError):  # a file that is not sentlm's
                numbers.add(int(run_id, 16))
        return [index for index in range(len(self)) if any(self._ids[row] in numbers for row in self._rows(index))]

    def unfinished(self, store: Store, units: Iterable[int]) -> "array[int]":
        """Those of these units that have a run without a result file."""
        done = array("Q")  # sorted, and a tenth the size of a set of ids
        for shard in sorted(atomic.names(store.results)):
            names = filter(results.RESULT_NAME.fullmatch, atomic.names(f"{store.results}/{shard}"))
            done.extend(sorted(int(name[:16], 16) for name in names if name[:2] == shard))

        def is_done(row: int) -> bool:
            position = bisect_left(done, self._ids[row])
            return position < len(done) and done[position] == self._ids[row]

        return array("I", (index for index in units if not all(map(is_done, self._rows(index)))))
