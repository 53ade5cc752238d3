"""Decides from a run's history alone whether it gets another try, and with what. Every process decides alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sentlm.sweep.store.attempts import Attempt
from sentlm.sweep.store.manifest import Block, Manifest

FRUITLESS_INTERRUPTIONS = 20
UNMEASURED_SAVES = 100
"""For a stage that saves but reports no steps, so that nobody can tell whether it gets further."""
_DOUBLED = {"memory": ("memory_gb", "max_memory_gb"), "time": ("time_minutes", "max_time_minutes")}


def _less_gpu_memory(resources: Mapping[str, Any], block: Block) -> dict[str, Any] | None:
    """The next way to need less of the GPU. None of them changes the batches."""
    if resources["workers_per_job"] > 1:
        return {"workers_per_job": 1}
    if block.trains and not resources["activation_checkpointing"]:
        return {"activation_checkpointing": True}
    if block.trains and block.accumulates and resources["accumulation"] * 2 <= resources["max_accumulation"]:
        return {"accumulation": resources["accumulation"] * 2}
    return None


def next_try(manifest: Manifest, run_id: str, history: Sequence[Attempt]) -> dict[str, Any] | None:
    """The resources for the next attempt, or None if the run has failed for good.

    An attempt from before this launch, or with other code, still raises the resources, but uses up no retry.
    """
    block, forgiven = manifest.runs[run_id][0], manifest.forgiven.get(run_id, 0)
    resources = block.resources
    counts: Counter[str] = Counter()
    for attempt in history:
        record = attempt.record or {"cause": "lost"}
        cause, allowed = record["cause"], resources["retries"]
        if cause in _DOUBLED and (used := record.get(_DOUBLED[cause][0]) or resources[_DOUBLED[cause][0]]):
            name, cap = _DOUBLED[cause]
            raised = min(used * 2, resources[cap] or used)
            if raised > (resources[name] or used):
                resources = resources | {name: raised}
            if raised > used:
                continue
            allowed = 0
        elif cause == "cuda_memory":
            if change := _less_gpu_memory(resources, block):
                resources = resources | change
                continue
            allowed = min(allowed, 1)
        elif cause == "interrupted":
            if record.get("progressed") and record.get("steps") is not None:
                counts.clear()
                continue
            cause, allowed = (
                ("saved", UNMEASURED_SAVES) if record.get("progressed") else (cause, FRUITLESS_INTERRUPTIONS)
            )
        elif cause == "crash":
            allowed = min(allowed, 1)
        elif cause in ("exception", "nan"):
            allowed = 0
        if attempt.number > forgiven and record.get("code", manifest.code) == manifest.code:
            counts[cause] += 1
            if counts[cause] > allowed:
                return None
    return resources
