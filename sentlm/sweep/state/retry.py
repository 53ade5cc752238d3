"""Decides from a run's history whether it gets another try, and with what. Every process decides alike."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from sentlm.sweep.store.attempts import Attempt, ending
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.settings import Resources

FRUITLESS_INTERRUPTIONS = 20
UNMEASURED_SAVES = 100
"""For a stage that saves but reports no steps, so that nobody can tell whether it gets further."""


def _less_gpu_memory(resources: Resources, block: Block) -> Resources | None:
    """The next way to need less of the GPU. None of them changes the batches."""
    if resources.workers_per_job > 1:
        return replace(resources, workers_per_job=1)
    if block.trains and not resources.activation_checkpointing:
        return replace(resources, activation_checkpointing=True)
    if block.trains and block.accumulates and resources.accumulation * 2 <= resources.max_accumulation:
        return replace(resources, accumulation=resources.accumulation * 2)
    return None


def _more_memory(resources: Resources, used: float) -> tuple[Resources, bool]:
    """Resources with twice the memory that was too little, up to the cap, and whether that is more than it had."""
    raised = min(used * 2, resources.max_memory_gb or used)
    if raised > (resources.memory_gb or used):
        resources = replace(resources, memory_gb=raised)
    return resources, raised > used


def _more_time(resources: Resources, used: int) -> tuple[Resources, bool]:
    """As `_more_memory`, for minutes."""
    raised = min(used * 2, resources.max_time_minutes or used)
    if raised > (resources.time_minutes or used):
        resources = replace(resources, time_minutes=raised)
    return resources, raised > used


def next_try(
    manifest: Manifest,
    run_id: str,
    history: Sequence[Attempt],
    *,
    block: Block | None = None,
    faulty_nodes: Collection[str] = (),
) -> Resources | None:
    """The resources for the next attempt, or None if the run has failed for good.

    An attempt from before this launch, with other code or on a faulty node still raises the resources, but uses up no
    retry. A worker, whose manifest has no cells, gives the run's `block`.
    """
    block = block or manifest.runs[run_id][0]
    earlier = manifest.earlier_attempts.get(run_id, 0)
    resources = block.resources
    counts: Counter[str] = Counter()
    for attempt in history:
        record = attempt.record or ending("lost", "")
        if record.get("refused"):
            if attempt.number > earlier:
                return None
            resources = block.resources
            continue
        cause: str = record["cause"]
        allowed = resources.retries
        used_gb = record.get("memory_gb") or resources.memory_gb
        used_minutes = record.get("time_minutes") or resources.time_minutes
        if cause == "memory" and used_gb:
            resources, raised = _more_memory(resources, used_gb)
            if raised:
                continue
            allowed = 0
        elif cause == "time" and used_minutes:
            resources, raised = _more_time(resources, used_minutes)
            if raised:
                continue
            allowed = 0
        elif cause == "cuda_memory":
            if smaller := _less_gpu_memory(resources, block):
                resources = smaller
                continue
            allowed = min(allowed, 1)
        elif cause == "interrupted":
            if record.get("progressed") and record.get("steps") is not None:
                counts.clear()
                continue
            if record.get("progressed"):
                cause, allowed = "saved", UNMEASURED_SAVES
            else:
                allowed = FRUITLESS_INTERRUPTIONS
        elif cause in ("crash", "run_time"):
            allowed = min(allowed, 1)
        elif cause in ("exception", "nan"):
            allowed = 0
        of_this_launch = attempt.number > earlier and record.get("code", manifest.code) == manifest.code
        if of_this_launch and record.get("node") not in faulty_nodes:
            counts[cause] += 1
            if counts[cause] > allowed:
                return None
    return resources
