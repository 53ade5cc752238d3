"""Finds the runs of every entry's chosen setting a few entries at a time, to spare memory in a large sweep."""

import gc
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.results.stored import SweepResults
from sentlm.sweep.store.manifest import FOLD, AxisIndexes, Block, indexes_on
from sentlm.sweep.tuning import runoff

CELLS_AT_ONCE = 30_000


def _entries(block: Block) -> Iterator[AxisIndexes]:
    """Each cell's entry. The folds of a dataset are one."""
    axes = (axis for axis in block.axes if axis.role == "compared" and not (block.folded and axis.name == FOLD))
    return indexes_on(axes, len(block.ids))


def _parts(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """An experiment and its tuning runs, divided alike into parts of whole entries."""
    part_of = dict.fromkeys(_entries(blocks[0]), 0)
    count = min(len(part_of), len(blocks[0].ids) // CELLS_AT_ONCE + 1)
    for number, entry in enumerate(part_of):
        part_of[entry] = number * count // len(part_of)
    cells = [[array("I") for _ in blocks] for _ in range(count)]
    for index, block in enumerate(blocks):
        for cell, entry in enumerate(_entries(block)):
            cells[part_of[entry]][index].append(cell)
    del part_of
    for of_part in cells:
        yield [block.of_cells(own) for block, own in zip(blocks, of_part, strict=True)]


def chosen_runs(source: SweepResults) -> set[str]:
    """The finished runs that the report shows."""
    manifest, chosen = source.manifest, set[str]()
    pilots = [block for block in manifest.blocks if block.pilot_of and not block.is_tuning]
    for experiment in manifest.experiments:
        tuning_block = runoff.tuning_block(experiment, manifest)
        for part in _parts([experiment, tuning_block] if tuning_block else [experiment]):
            blocks = [*part, *pilots]
            found = ((run_id, source.summaries.get(run_id)) for block in blocks for run_id in block.ids)
            summaries = {run_id: summary for run_id, summary in found if summary}
            [results] = experiments_of(replace(source, manifest=replace(manifest, blocks=blocks), summaries=summaries))
            chosen.update(run_id for entry in results.entries for run_id in entry.stored_runs)
            del results
            gc.collect()  # entries and their experiment refer to each other
    return chosen
