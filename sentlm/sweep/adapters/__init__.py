"""Gives a `Stage` class, a function and a command one interface, `Adapter`, for the planner and the worker."""

from typing import Any

from sentlm.sweep.adapters.function import FunctionAdapter
from sentlm.sweep.adapters.interface import Adapter


def adapt(loaded: Any, target: str) -> Adapter:
    """The adapter of the class or function that was loaded from `target`."""
    if isinstance(loaded, type) and hasattr(loaded, "run_together"):
        from sentlm.sweep.adapters.stage_class import ClassAdapter  # pydantic, which a function's worker does without

        return ClassAdapter(loaded)
    return FunctionAdapter(loaded, target)
