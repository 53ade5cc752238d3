"""Prices the work that is left, from runs of the same kind that were measured."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Any

from sentlm.sweep.identity import canonical
from sentlm.sweep.state import trial
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun

_OTHER_RESULTS = 3000
"""How many results of other sweeps are read, at most, to price what this one has not measured."""


@dataclass
class Price:
    runs: int = 0
    unmeasured: int = 0
    """Runs of a kind that nobody has measured. They are in none of the sums."""
    seconds: float = 0.0
    cpu_hours: float = 0.0
    gpu_hours: float = 0.0
    artifact_bytes: float = 0.0


def _kind(stage: str, version: Any, params: dict[str, Any], costs: list[str]) -> str:
    return canonical([stage, version, [params.get(name) for name in costs]])


def _elsewhere(store: Store, state: State) -> dict[str, list[DoneRun]]:
    """Measurements from other sweeps, for the stages that say what sets their cost."""
    costs = {block.stage: block.costs for block in state.manifest.blocks if block.costs}
    found = defaultdict(list)
    others = results.present(store) - state.manifest.runs.keys() if costs else ()
    for run_id in itertools.islice(sorted(others), _OTHER_RESULTS):
        if (result := results.read(store, run_id)) and result["stage"] in costs:
            kind = _kind(result["stage"], result["version"], result["params"], costs[result["stage"]])
            found[kind].append(DoneRun.of(result))
    return found


def prices(state: State, left: set[str], *, store: Store | None = None, jobs: int = 1) -> dict[Block, Price]:
    """For each block, the price of those runs in `left` that it is the first to name. `jobs` each start up once."""
    manifest = state.manifest
    elsewhere = cache(lambda: _elsewhere(store, state) if store else {})  # read only if a kind is not measured here
    found: dict[Block, Price] = {}
    seen: set[str] = set()
    for block in manifest.blocks:
        price, startups = Price(), [0.0]
        for cells in trial.kinds(block):
            ids = {block.ids[cell] for cell in cells}
            count = len((ids & left) - seen)
            seen |= ids
            if not count:
                continue
            price.runs += count
            measured = [state.done[run_id] for run_id in ids & state.done.keys()]
            if block.costs:
                measured = measured or elsewhere().get(
                    _kind(block.stage, block.version, block.params_of(cells[0]), block.costs), []
                )
            if not measured:
                price.unmeasured += count
                continue
            price.seconds += count * fmean(each.seconds for each in measured)
            price.artifact_bytes += count * fmean(each.artifact_bytes for each in measured)
            startups.append(max(each.startup_seconds for each in measured))
        resources = block.resources
        workers = resources.workers_per_job
        price.seconds += max(startups) * min(jobs * workers, price.runs)
        node_hours = price.seconds / 3600 * resources.nodes / workers
        price.cpu_hours = node_hours * resources.cpus
        price.gpu_hours = node_hours * (resources.gpus or 0)
        found[block] = price
    return found
