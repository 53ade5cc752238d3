"""The plain records that every layout is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

SPLITS = ("train", "dev", "test")
MAX_CHARACTERS = 100_000
"""In a sentence, or in a text that is to be split into sentences."""

Label = Any
"""A label as its task's `Target` encodes it, in a value that JSON can hold. For classes, the class's index."""


@dataclass(frozen=True, slots=True)
class Example:
    """One document of a dataset, with its labels encoded."""

    sentences: tuple[str, ...]
    """Ordering: in the true order. NLI: the premise's sentences, then the hypothesis."""
    labels: tuple[Label, ...] = ()
    """One for each sentence or one for the whole, as the task type says. Ordering has none."""


@dataclass(frozen=True)
class Dataset:
    """A dataset as the stages read it: its examples by split, and the names of its classes."""

    task: str
    """A key of `TASK_TYPES`."""
    splits: dict[str, list[Example]]
    """`train`, `dev` and `test`. None is empty."""
    classes: tuple[str, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    """How often each rule of `sentlm.data.datasets.prepare.RULES` changed or left out a document, if it did."""

    def sentences(self) -> list[str]:
        """Every distinct sentence, in order of first appearance."""
        examples = (example for split in self.splits.values() for example in split)
        return list(dict.fromkeys(sentence for example in examples for sentence in example.sentences))


class Document(NamedTuple):
    """What a reader finds in a file, before any rule is applied. An NLI pair is two texts and one label."""

    path: Path
    line: int | str
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()
    split: str | None = None
    """What the file's `split` column says, if it has one."""
    whole: bool = False
    """Whether its one text is still to be split into sentences. That is slow, so it waits until after sampling."""
    joined: bool = False
    """Whether its one label is a cell that may hold several. It takes the whole dataset to tell how they are joined."""
    columns: Mapping[str, list[str]] | None = None
    """For each role, the columns that it was read from, as the file spells them."""


Splits = dict[str, list[Document]]
"""Documents by the name of their split."""
