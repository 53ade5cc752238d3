"""Refuses a parameter that a run would ignore, since its result would be shown under a setting that it never had."""

from sentlm.errors import InputError, blaming
from sentlm.sweep.stage import Stage


def refuse_if_changed(stage: Stage, name: str, because: str) -> None:
    """Raise `InputError` unless the parameter `name` is at its default. `because` says why this run ignores it."""
    if getattr(stage, name) == type(stage).model_fields[name].default:
        return
    with blaming(name):
        raise InputError(
            f"`{name}` has no effect here: {because}. "
            "Leave it out, or set it in a sub-grid or an experiment that has only the runs that use it."
        )
