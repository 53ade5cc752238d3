"""Does one run in this very process, for debugging. Nothing is recorded."""

from dataclasses import replace
from typing import Any

from sentlm import atomic
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.execute import Executor
from sentlm.sweep.worker.messages import Assignment, Finished, decode_answer

_ATTEMPT = 0
"""No worker's attempt has this number, so no worker's folders are touched."""


def run_here(store: Store, manifest: Manifest, run_id: str, *, post_mortem: bool = False) -> dict[str, Any] | None:
    """The run's metrics, or None if it failed. Its traceback has then been printed."""
    block, _ = manifest.runs[run_id]
    alone = replace(block.resources, processes=1, nodes=1, strategy="ddp", deepspeed=None, gpus=None)
    assignment = Assignment.of(manifest, {run_id: _ATTEMPT}, alone)
    try:
        answer = decode_answer(Executor(store, post_mortem=post_mortem).perform(assignment))
    finally:
        atomic.remove_tree(store.staging(run_id, _ATTEMPT))
        atomic.remove_tree(store.checkpoints(run_id, _ATTEMPT))
    return answer.outputs[0].metrics if isinstance(answer, Finished) else None
