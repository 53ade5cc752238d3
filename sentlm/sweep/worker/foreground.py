"""Does one run in this very process, for debugging. Nothing is recorded."""

from dataclasses import replace
from typing import Any

from sentlm.errors import InputError
from sentlm.sweep.state.work_list import PlannedRun
from sentlm.sweep.store import artifacts
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.execute import Executor
from sentlm.sweep.worker.messages import AssignedRun, Assignment, Finished, Setup, decode_answer
from sentlm.utils import atomic

_ATTEMPT = 0
"""No worker's attempt has this number, so no worker's folders are touched."""


def run_here(store: Store, manifest: Manifest, run_id: str, *, post_mortem: bool = False) -> dict[str, Any] | None:
    """The run's metrics, or None if it failed. Its traceback has then been printed."""
    run = PlannedRun.of(manifest, run_id)
    upstream = {}
    for name, needed in run.requirements.needs.items():
        result = artifacts.usable_result(store, needed)
        if result is None:
            raise InputError(f"run {run_id} needs run {needed}, which is not done or has lost files. Resume the sweep.")
        upstream[name] = result
    alone = replace(run.block.resources, processes=1, nodes=1, strategy="ddp", deepspeed=None, gpus=None, trackers=[])
    assignment = Assignment(
        Setup.of(manifest, run.block.target, alone), [AssignedRun.of(manifest, run, _ATTEMPT, upstream)]
    )
    try:
        answer = decode_answer(Executor(store, post_mortem=post_mortem).perform(assignment))
    finally:
        atomic.remove_tree(store.staging(run_id, _ATTEMPT))
        atomic.remove_tree(store.checkpoints(run_id, _ATTEMPT))
    return answer.outputs[0].metrics if isinstance(answer, Finished) else None
