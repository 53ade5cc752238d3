"""The table of the placeholders that sentlm fills in itself. A new one is a row of `OWN_PLACEHOLDERS`."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from sentlm.sweep.script import steps
from sentlm.sweep.script.attempt import Attempt
from sentlm.sweep.script.exported import SPLITS


@dataclass(frozen=True)
class OwnPlaceholder:
    """A name in braces that is no parameter."""

    value: Callable[[Attempt], Any]
    """Called before the program starts, and only if the command has the placeholder."""
    is_unique: bool = False
    """Whether no two runs get the same value."""
    is_reserved: bool = False
    """Whether no parameter may have its name. Otherwise such a parameter takes its place."""
    dataset: str | None = None
    """The parameter that names the dataset of which it is a split."""


OWN_PLACEHOLDERS = {
    "metrics": OwnPlaceholder(
        lambda attempt: attempt.checkpoints / "sentlm-metrics.json", is_unique=True, is_reserved=True
    ),
    "checkpoints": OwnPlaceholder(lambda attempt: attempt.checkpoints, is_unique=True, is_reserved=True),
    "id": OwnPlaceholder(lambda attempt: attempt.context.id, is_unique=True, is_reserved=True),
    "output": OwnPlaceholder(steps.output_folder, is_unique=True),
    "predictions": OwnPlaceholder(
        lambda attempt: attempt.begin_file(attempt.file("predictions.jsonl")), is_unique=True
    ),
    "progress": OwnPlaceholder(
        lambda attempt: attempt.begin_file(attempt.file("progress.jsonl"), is_appended=True), is_unique=True
    ),
    "processes": OwnPlaceholder(lambda attempt: attempt.command.processes),
    "port": OwnPlaceholder(lambda attempt: attempt.port),
}


def _of_split(name: str, parameters: Collection[str]) -> OwnPlaceholder | None:
    """The row for a name such as `dataset.train`, whose first part is a parameter."""
    parameter, _, split = name.rpartition(".")
    if split not in SPLITS or parameter not in parameters or parameter == "command":
        return None
    return OwnPlaceholder(lambda attempt: attempt.dataset(parameter).files[split], dataset=parameter)


def own_among(names: Iterable[str], parameters: Collection[str]) -> dict[str, OwnPlaceholder]:
    """Those of a command's placeholders that sentlm fills in, given the names of its parameters."""
    rows = ((name, OWN_PLACEHOLDERS.get(name) or _of_split(name, parameters)) for name in names)
    return {name: row for name, row in rows if row and (row.is_reserved or name not in parameters)}
