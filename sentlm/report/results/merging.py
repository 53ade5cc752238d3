"""Adds an archive's results to a store."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Literal

from sentlm.errors import InputError
from sentlm.report.results.anonymity import Anonymiser
from sentlm.report.results.stored import SweepResults
from sentlm.sweep import tuning
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import Summary
from sentlm.sweep.store.results import Result
from sentlm.utils import atomic

_WRITERS = 32
"""Threads that write results. Each write waits for the disk, which serves many waits at once."""
_Outcome = Literal["added", "same", "differing"]


@dataclass
class Merged:
    """What an import added to a store, and under which name."""

    sweep: str
    added: int
    kept: int
    """Runs that the store already had."""
    differing: int
    """Those of them whose metrics are not the archive's."""


def _shape(manifest: Manifest) -> Any:
    """What makes two sweeps the same one, whether or not their paths are hidden."""
    blocks = [block for block in Anonymiser.of(manifest).manifest(manifest).blocks if not block.is_derived]
    return [
        (block.label, block.ids, block.axes, block.select, block.protocol, block.protocol_facts) for block in blocks
    ]


def _name_for(store: Store, manifest: Manifest) -> tuple[str, bool]:
    """The name to file the sweep under, and whether it is already there. A sweep of the user's is never replaced."""
    for name in (manifest.sweep, f"{manifest.sweep}-imported"):
        numbers = launches.numbers(store, name)
        if not numbers:
            return name, False
        theirs = launches.load(store, name, numbers[-1])
        if not theirs.code:  # an earlier import
            return name, (_shape(theirs), theirs.definition) == (_shape(manifest), manifest.definition)
        if _shape(theirs) == _shape(manifest):
            return name, True
    raise InputError(f"the store has other sweeps named {manifest.sweep} and {name}. Choose a store with --store.")


def _add_result(source: SweepResults, store: Store, result: Result) -> _Outcome:
    run_id = result["id"]
    ours = results.read(store, run_id)
    predictions = source.read_predictions(run_id)
    if predictions and (not ours or ours.get("predictions") == result.get("predictions")):
        atomic.write(store.predictions(run_id), predictions)
    if not ours:
        atomic.write_json(store.result(run_id), result)
        return "added"
    scores = Summary.of(ours).metrics  # an archive has every score, but not every text and no job's id
    return "same" if source.summaries[run_id].metrics.items() <= scores.items() else "differing"


def _merge(source: SweepResults, store: Store) -> Merged:
    name, known = _name_for(store, source.manifest)
    store.create()

    def add(run_ids: list[str]) -> list[_Outcome]:
        return [_add_result(source, store, result) for result in filter(None, map(source.read, run_ids))]

    run_ids = list(source.summaries)
    with ThreadPoolExecutor(_WRITERS) as pool:
        shares = pool.map(add, (run_ids[start : start + 50] for start in range(0, len(run_ids), 50)))
        counts = Counter(outcome for share in shares for outcome in share)
    for block in source.manifest.experiments:
        if block.label in source.choices:
            tuning.of(block).restore(block, source.manifest, store, source.summaries, source.choices[block.label])
    if not known:
        saved = launches.save(store, replace(source.manifest, sweep=name))
        launches.close(store, name, saved.number, "imported", "It was imported from an archive.")
    return Merged(name, added=counts["added"], kept=counts["same"] + counts["differing"], differing=counts["differing"])


def merge(source: SweepResults, store: Store) -> Merged:
    """Add an archive's results to a store. Results that the store has are kept as they are."""
    try:
        return _merge(source, store)
    except OSError as error:
        raise InputError(
            f"cannot write the store {store.root}: {error.strerror}. Mend that, then import again."
        ) from None
