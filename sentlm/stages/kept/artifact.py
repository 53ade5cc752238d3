"""The artifact of a run with `keep_weights`: what it trained, without the frozen encoder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentlm.sweep.stage import Stage

if TYPE_CHECKING:
    from torch import Tensor

    from sentlm.models.objectives import Objective

WEIGHTS, DESCRIPTION = "model.safetensors", "model.json"


def keep(
    folder: Path,
    stage: Stage,
    weights: Mapping[str, "Tensor"],
    *,
    task: str,
    classes: Sequence[str],
    objective: "Objective",
    **facts: Any,
) -> None:
    """Write a trained model into a run's artifact.

    `facts` are what else only the run knows: a probe's `features`, and the `first_vector` of its training split.
    """
    from sentlm.training.checkpoints import write_tensors

    write_tensors(folder / WEIGHTS, weights)
    described = {"task": task, "classes": classes, "params": stage.model_dump(mode="json")}
    (folder / DESCRIPTION).write_text(json.dumps(described | {"objective": asdict(objective), **facts}, indent=2))


def read_description(folder: Path) -> dict[str, Any] | None:
    """What `keep` wrote beside the weights. None if the folder lacks either, or one is damaged."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(folder / WEIGHTS, "np"):
            return dict(json.loads((folder / DESCRIPTION).read_bytes()))
    except (FileNotFoundError, SafetensorError, ValueError):
        return None
