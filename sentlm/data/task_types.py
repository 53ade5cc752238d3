"""The types of downstream task. Readers, models and scores ask these facts, and none of them knows a type by name."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class TaskType:
    target: Literal["order", "sentence", "document"]
    """What a model predicts: the order of a document's sentences, a label for each of them, or one for the whole."""
    pair: bool = False
    """Whether a document is two texts, a premise and a hypothesis. The hypothesis is its last sentence."""
    columns: tuple[tuple[str, ...], ...]
    """The sets of columns that a table may have, in order of preference."""


TASK_TYPES: dict[str, TaskType] = {
    "ordering": TaskType(target="order", columns=(("sentences",), ("text", "document"), ("text",))),
    "labelling": TaskType(target="sentence", columns=(("sentences", "labels"), ("text", "label", "document"))),
    "nli": TaskType(target="document", pair=True, columns=(("premise", "hypothesis", "label"),)),
    "classification": TaskType(target="document", columns=(("sentences", "label"), ("text", "label"))),
}
