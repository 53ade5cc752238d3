"""Finds the upstream runs that must be done again, and would then give other files than some results rest on."""

from collections.abc import Iterable, Set

from sentlm.sweep.store.manifest import Manifest


def cannot_be_remade(manifest: Manifest, run_ids: Iterable[str], done: Set[str]) -> set[str]:
    """Those of these runs that cannot be done again under their ids, since that would mix two sets of weights.

    Such a run trains or is the user's own, so it may come out differently, and a finished run rests on its artifact.
    """
    may_differ = {run_id for run_id in run_ids if may_come_out_differently(manifest, run_id)}
    may_differ.difference_update(manifest.remade)
    if not may_differ:
        return set()
    indexes = {
        block.requirement_index[cell] for block, cell in map(manifest.runs.__getitem__, done & manifest.runs.keys())
    }
    read = {needed for index in indexes for needed in manifest.requirements[index].needs.values()}
    return may_differ & read.union(*map(manifest.upstream, read))


def may_come_out_differently(manifest: Manifest, run_id: str) -> bool:
    """Whether a second run could leave another artifact than the first."""
    block, _ = manifest.runs[run_id]
    return block.trains or block.has_output or not block.target.startswith("sentlm.")
