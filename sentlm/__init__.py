"""Large studies of sentence encoders on Slurm, from one YAML grid to a paper's tables.

The names in `__all__` are the public Python API. Everything else may change between releases.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sentlm.version import __version__ as __version__

if TYPE_CHECKING:
    from sentlm.api.predicting.model import Model as Model
    from sentlm.api.study import Sweep as Sweep
    from sentlm.encoders.vectors import Vectors as Vectors
    from sentlm.errors import InputError as InputError
    from sentlm.predictions import Predictions as Predictions
    from sentlm.report.results.by_name import load_results as load_results
    from sentlm.runtime import Interrupted as Interrupted
    from sentlm.stages.representation import Representation as Representation
    from sentlm.sweep.catalogue import Catalogue as Catalogue
    from sentlm.sweep.catalogue import Input as Input
    from sentlm.sweep.reporting import Caveat as Caveat
    from sentlm.sweep.reporting import Reporting as Reporting
    from sentlm.sweep.reporting import Suite as Suite
    from sentlm.sweep.stage import Context as Context
    from sentlm.sweep.stage import Stage as Stage
    from sentlm.training.batches import Batch as Batch
    from sentlm.training.loop import Trainer as Trainer
    from sentlm.training.recipe import Recipe as Recipe

_HOMES = {
    "Batch": "training.batches",
    "Catalogue": "sweep.catalogue",
    "Caveat": "sweep.reporting",
    "Context": "sweep.stage",
    "Input": "sweep.catalogue",
    "InputError": "errors",
    "Interrupted": "runtime",
    "Model": "api.predicting.model",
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
"""The module of each public name."""
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """A public name. It is imported on first use, so that a worker or `sentlm --help` loads none of them."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sentlm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sentlm.{_HOMES[name]}"), name)
