"""The table of the placeholders that sentlm fills in itself. A new one is a row of `OWN_PLACEHOLDERS`."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from sentlm.sweep.script.attempt import Attempt


@dataclass(frozen=True)
class OwnPlaceholder:
    """A name in braces that is no parameter."""

    value: Callable[[Attempt], Any]
    """Called before the program starts, and only if the command has the placeholder."""
    is_unique: bool = False
    """Whether no two runs get the same value."""
    is_reserved: bool = False
    """Whether no parameter may have its name. Otherwise such a parameter takes its place."""


OWN_PLACEHOLDERS = {
    "metrics": OwnPlaceholder(
        lambda attempt: attempt.checkpoints / "sentlm-metrics.json", is_unique=True, is_reserved=True
    ),
    "checkpoints": OwnPlaceholder(lambda attempt: attempt.checkpoints, is_unique=True, is_reserved=True),
    "id": OwnPlaceholder(lambda attempt: attempt.context.id, is_unique=True, is_reserved=True),
}


def own_among(names: Iterable[str], parameters: Collection[str]) -> dict[str, OwnPlaceholder]:
    """Those of a command's placeholders that sentlm fills in, given the names of its parameters."""
    rows = ((name, OWN_PLACEHOLDERS.get(name)) for name in names)
    return {name: row for name, row in rows if row and (row.is_reserved or name not in parameters)}
