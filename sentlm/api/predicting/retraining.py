"""Trains one finished run again to keep its weights, and checks the new scores against its record."""

import contextlib
import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sentlm.data.task_types import TASK_TYPES
from sentlm.errors import InputError
from sentlm.runtime import Execution
from sentlm.stages.kept.artifact import DESCRIPTION, WEIGHTS
from sentlm.sweep import targets
from sentlm.sweep.context import Context, Upstream
from sentlm.sweep.store import artifacts, results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result
from sentlm.utils import atomic, stamps
from sentlm.utils.redaction import revealed

RETRAINED = "retrained.json"
"""In an artifact that was made after its run: the metrics of that second training."""
TOLERANCE = 1.0
"""The points by which a second training may differ from the record, as it does on other hardware."""


def stored_context(store: Store, manifest: Manifest, run_id: str, scratch: Path | None = None) -> Context:
    """A context in which a finished run finds what it needed, all of which must be unchanged.

    Vectors that `clean` removed are embedded again below `scratch`. Without it, the context has none of them.
    """
    required = manifest.requirements_of(run_id)
    inputs = {name: manifest.inputs[index] for name, index in required.inputs.items()}
    for each in inputs.values():
        stamps.check_files(each.files)
    upstream = {}
    for name, needed in required.needs.items():
        result = artifacts.usable_result(store, needed)
        is_embedding = manifest.runs[needed][0].stage == "embed"
        if result:
            upstream[name] = Upstream(needed, store.artifact(needed), result["metrics"], result["details"])
        elif not is_embedding:
            raise InputError(
                f"the encoder that run {needed} trained is no longer in the store. "
                f"Train it again with `sentlm redo {manifest.sweep} {needed}`."
            )
        elif scratch:
            upstream[name] = _run(store, manifest, needed, scratch / needed, scratch)
    return Context(
        id=run_id,
        artifact=store.artifact(run_id),
        checkpoints=(scratch or store.scratch) / f"{run_id}.checkpoints",
        inputs={name: each.location for name, each in inputs.items()},
        upstream=upstream,
    )


def _execution(manifest: Manifest, run_id: str, result: Result | None) -> Execution:
    """How the run was done, but in this one process, and on a GPU only if it had one and there is one."""
    own = manifest.runs[run_id][0].resources.execution
    return replace(
        own,
        processes=1,
        nodes=1,
        gpus=0 if result and result["device"] == "cpu" else None,
        strategy="ddp",
        deepspeed=None,
        accumulation=own.accumulation * own.processes,
        cuda_graphs=False,
        trackers=[],
        checkpoint_minutes=24 * 60,
    )


@contextlib.contextmanager
def _as_in_a_worker(threads: int) -> Iterator[None]:
    """Compute with as many threads as the run had, since sums depend on that, and leave the generators as they were."""
    import numpy as np
    import torch

    before = torch.get_num_threads(), random.getstate(), np.random.get_state()
    torch.set_num_threads(max(1, min(threads, os.cpu_count() or 1)))
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before[0])
        random.setstate(before[1])
        np.random.set_state(before[2])


def _run(store: Store, manifest: Manifest, run_id: str, artifact: Path, scratch: Path, **changes: Any) -> Upstream:
    block, cell = manifest.runs[run_id]
    stage_class, result = targets.load(block.target), results.read(store, run_id)
    if stage_class.version != block.version:
        raise InputError(f"run {run_id} was done by another version of {block.stage}. Run the sweep again first.")
    stored = stored_context(store, manifest, run_id, scratch)
    context = replace(
        stored, artifact=artifact, inputs=revealed(stored.inputs), execution=_execution(manifest, run_id, result)
    )
    # What training prints must not mix with rows that go to standard output.
    with _as_in_a_worker(round(result["cpus"]) if result else 1), contextlib.redirect_stdout(sys.stderr):
        metrics = stage_class(**block.arguments_of(cell) | changes).run(context)
    return Upstream(run_id, artifact, metrics, context.details)


def retrain(store: Store, manifest: Manifest, run_id: str) -> None:
    """Add to a finished run's artifact what `keep_weights` would have left. All else of the run stays as it is."""
    artifact = store.artifact(run_id)
    atomic.make_folder(store.artifacts)
    with tempfile.TemporaryDirectory(".tmp", dir=store.artifacts) as scratch:
        new = Path(scratch, "artifact")
        try:
            metrics = _run(store, manifest, run_id, new, Path(scratch), keep_weights=True).metrics
        except FloatingPointError as error:
            raise InputError(f"training run {run_id} again failed: {error}") from None
        (new / RETRAINED).write_text(json.dumps(metrics))
        artifacts.seal(new)
        atomic.make_folder(artifact)
        atomic.remove(artifact / DESCRIPTION)  # weights count as kept only with it, so it comes last
        for name in (WEIGHTS, RETRAINED, DESCRIPTION):
            os.replace(new / name, artifact / name)


def differences(task: str, recorded: Mapping[str, Any], retrained: Mapping[str, Any]) -> tuple[float, str]:
    """The most by which the validation score and the main test score differ from the record, and both in words."""
    target = TASK_TYPES[task].target
    names = (target.validation_metric, target.test_metrics[0])
    words = " and ".join(f"{name} {retrained[name]:.2f} (recorded: {recorded[name]:.2f})" for name in names)
    return max(abs(retrained[name] - recorded[name]) for name in names), words
