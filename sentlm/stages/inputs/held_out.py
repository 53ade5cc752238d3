"""The text of a run's test examples, in the order of its predictions."""

from collections.abc import Mapping
from typing import Any

from sentlm.data.task_types import TASK_TYPES
from sentlm.stages.inputs.datasets import load_dataset
from sentlm.stages.inputs.locations import type_of
from sentlm.stages.inputs.probe_tasks import load_task

_BETWEEN_PARTS = " ||| "


def held_out_examples(inputs: Mapping[str, Any]) -> tuple[list[str], tuple[str, ...]] | None:
    """One text for each item that a run predicts, and the names of its classes by number.

    `inputs` has the location of each input of a built-in stage. Returns None if none is a dataset or a probe task.
    """
    task, dataset = inputs.get("task"), inputs.get("dataset")
    if task is not None and type_of(task) in ("official task", "derived task"):
        probe = load_task(task)
        return [_BETWEEN_PARTS.join(map(" ".join, row.parts)) for row in probe.splits["test"]], probe.classes
    if dataset is None or type_of(dataset) != "dataset":
        return None
    loaded = load_dataset(dataset)
    items = (item for example in loaded.splits["test"] for item in TASK_TYPES[loaded.task].items(example))
    return [_BETWEEN_PARTS.join(item) for item in items], loaded.classes
