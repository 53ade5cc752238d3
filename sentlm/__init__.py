"""Large studies of sentence encoders on Slurm, from one YAML grid to a paper's tables.

The names in `__all__` are the public Python API. Everything else may change between releases.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sentlm.version import __version__ as __version__

if TYPE_CHECKING:
    from sentlm.api.study import Sweep
    from sentlm.encoders.vectors import Vectors
    from sentlm.errors import InputError
    from sentlm.predictions import Predictions
    from sentlm.report.results.by_name import load_results
    from sentlm.runtime import Interrupted
    from sentlm.stages.representation import Representation
    from sentlm.sweep.catalogue import Catalogue, Input
    from sentlm.sweep.reporting import Caveat, Reporting, Suite
    from sentlm.sweep.stage import Context, Stage
    from sentlm.training.batches import Batch
    from sentlm.training.loop import Trainer
    from sentlm.training.recipe import Recipe


__all__ = [
    "Batch",
    "Catalogue",
    "Caveat",
    "Context",
    "Input",
    "InputError",
    "Interrupted",
    "Predictions",
    "Recipe",
    "Reporting",
    "Representation",
    "Stage",
    "Suite",
    "Sweep",
    "Trainer",
    "Vectors",
    "load_results",
]

_HOMES = {
    "Batch": "training.batches",
    "Catalogue": "sweep.catalogue",
    "Caveat": "sweep.reporting",
    "Context": "sweep.stage",
    "Input": "sweep.catalogue",
    "InputError": "errors",
    "Interrupted": "runtime",
    "Predictions": "predictions",
    "Recipe": "training.recipe",
    "Reporting": "sweep.reporting",
    "Representation": "stages.representation",
    "Stage": "sweep.stage",
    "Suite": "sweep.reporting",
    "Sweep": "api.study",
    "Trainer": "training.loop",
    "Vectors": "encoders.vectors",
    "load_results": "report.results.by_name",
}


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that a worker or `sentlm --help` loads none of them."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sentlm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sentlm.{_HOMES[name]}"), name)
