"""A dataset of the built-in stages, in the form in which a command's run is given it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

SPLITS = ("train", "dev", "test")
LabelForm = Literal["class", "class of each sentence", "set of classes", "number", "place of each sentence"]


@dataclass(frozen=True, kw_only=True)
class ExportedDataset:
    """The files of a dataset's splits, and what is needed to check predictions of its test split."""

    files: Mapping[str, Path]
    """JSON Lines, by split."""
    form: LabelForm
    classes: Sequence[str]
    """Their names as the files have them, in the built-in stages' order."""
    test_labels: Mapping[str, Any]
    """The `label` of each test example by its `id`, in the order of the file."""
    test_groups: Sequence[str] | None
    """In the same order, what examples share that are not independent."""
