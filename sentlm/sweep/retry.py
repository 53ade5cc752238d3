"""Decides from a run's history alone whether it gets another try, and with what. Every process decides alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sentlm.sweep.attempts import Attempt
from sentlm.sweep.manifest import Block

FRUITLESS_INTERRUPTIONS = 20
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


def next_try(block: Block, history: Sequence[Attempt], forgiven: int) -> dict[str, Any] | None:
    """The resources for the next attempt, or None if the run has failed for good.

    Attempts up to `forgiven` came before this launch: they still raise the resources, but use up no retry.
    """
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
            if record.get("progressed"):
                counts.clear()
                continue
            allowed = FRUITLESS_INTERRUPTIONS
        elif cause == "crash":
            allowed = min(allowed, 1)
        elif cause in ("exception", "nan"):
            allowed = 0
        if attempt.number > forgiven:
            counts[cause] += 1
            if counts[cause] > allowed:
                return None
    return resources
