"""Finds the upstream runs that must be done again, and would then give other files than some results rest on."""

from collections.abc import Iterable, Set

from sentlm.sweep import tuning
from sentlm.sweep.store import artifacts
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import ResultIndex


def with_lost_upstream(store: Store, manifest: Manifest, run_ids: Iterable[str]) -> set[str]:
    """These runs, and those that must be done before them since the store has no usable result of theirs."""
    to_do = set(run_ids)
    seen, waiting = set(to_do), list(to_do)
    while waiting:
        for needed in set(manifest.requirements_of(waiting.pop()).needs.values()) - seen:
            seen.add(needed)
            if not artifacts.usable_result(store, needed):
                to_do.add(needed)
                waiting.append(needed)
    return to_do


def needing_new_ids(store: Store, manifest: Manifest, index: ResultIndex) -> set[str]:
    """The runs that need new ids, since they must be done again beside results that rest on their lost files."""
    needed = {run_id for required in manifest.requirements for run_id in required.needs.values()}
    if not any(_may_come_out_differently(manifest, run_id) for run_id in needed):
        return set()
    done = index.list_for_rows().keys() & manifest.runs.keys()
    if len(done) in (0, len(manifest.runs)):
        return set()
    withheld = {run_id for run_ids in manifest.withheld.values() for run_id in run_ids}
    so_far = tuning.SoFar(store=store, manifest=manifest, done=done, is_over=done.__contains__)
    wanted = tuning.wanted_of_launch(so_far).ids - done - withheld  # not those that a choice may yet pass over
    possible = (run_id for run_id in wanted if not manifest.requirements_of(run_id).missing)
    return cannot_be_remade(manifest, (wanted | with_lost_upstream(store, manifest, possible)) & needed, done)


def cannot_be_remade(manifest: Manifest, run_ids: Iterable[str], done: Set[str]) -> set[str]:
    """Those of these runs that cannot be done again under their ids, since that would mix two sets of weights.

    Such a run trains or is the user's own, so it may come out differently, and a finished run rests on its artifact.
    """
    may_differ = {run_id for run_id in run_ids if _may_come_out_differently(manifest, run_id)}
    may_differ.difference_update(manifest.remade)
    return may_differ and may_differ & manifest.needed_by(done & manifest.runs.keys())


def _may_come_out_differently(manifest: Manifest, run_id: str) -> bool:
    """Whether a second run could leave another artifact than the first."""
    block, _ = manifest.runs[run_id]
    return block.trains or block.has_output or not block.target.startswith("sentlm.")
