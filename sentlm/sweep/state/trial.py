"""Kinds of run, for pricing: runs of one kind take about as long, and a trial does one of each."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sentlm.sweep.identity import canonical
from sentlm.sweep.store.manifest import Block, Manifest, indexes_on


def kind_of(block: Block, params: Mapping[str, Any]) -> str:
    """A key that the runs of one kind share, in an experiment and among the runs that tune it."""
    return canonical([block.pilot_of or block.label, block.target, [params.get(name) for name in block.costs]])


def kinds(block: Block) -> list[list[int]]:
    """The cells of a block, grouped by the values of the parameters in its stage's `costs`."""
    cells_by_kind = defaultdict(list)
    for cell, key in enumerate(indexes_on((axis for axis in block.axes if axis.name in block.costs), len(block.ids))):
        cells_by_kind[key].append(cell)
    return list(cells_by_kind.values())


def trial_runs(manifest: Manifest) -> list[str]:
    """The middle run of each kind that can run here, with all that it needs, and the siblings that cost no more."""
    chosen: set[str] = set()
    for block in manifest.blocks:
        if block.pilot_of is not None:  # its experiment has the same kinds
            continue
        for cells in kinds(block):
            ids = [block.ids[cell] for cell in cells if not manifest.requirements_at(block, cell).missing]
            if ids and chosen.isdisjoint(ids):
                middle = ids[len(ids) // 2]
                chosen |= {middle, *manifest.upstream(middle)}
    groups = {manifest.requirements_of(run_id).siblings for run_id in chosen} - {None}
    if groups:
        for run_id in manifest.runs:
            if manifest.requirements_of(run_id).siblings in groups:
                chosen |= {run_id, *manifest.upstream(run_id)}
    return [run_id for run_id in manifest.runs if run_id in chosen]
