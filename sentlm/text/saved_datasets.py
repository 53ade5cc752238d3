"""Datasets of the Hugging Face `datasets` library: the folders and Arrow files that it saved."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from sentlm.errors import MissingInput, install_hint
from sentlm.text import fault
from sentlm.text.objects import class_names

SHARDS = "data-*.arrow"


def is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote one split here."""
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def library() -> ModuleType:
    """The `datasets` module. Raises `MissingInput` if the extra is not installed."""
    try:
        import datasets
    except ImportError:
        raise MissingInput(f"it is read by the `datasets` library. {install_hint('datasets')}") from None
    return datasets


def cause_of(error: Exception) -> str:
    """A library's error as a phrase on one line."""
    return " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__


def read(path: Path) -> tuple[Iterator[dict[str, Any]], dict[str, list[str]]]:
    """The rows of a saved split, or of one of its Arrow files; and the names of each column's class numbers."""
    datasets = library()
    try:
        split = datasets.Dataset.from_file(str(path)) if path.is_file() else datasets.Dataset.load_from_disk(str(path))
        features = split.features.to_dict()
    except Exception as error:  # damaged JSON and Arrow files raise nearly anything
        raise fault(path, None, f"`datasets` cannot load this ({cause_of(error)}). Save it again.") from None
    # As plain Arrow values: a format that was saved with it would bring in torch, hide columns or decode images.
    rows = (row for batch in split.with_format("arrow").iter(4096) for row in batch.to_pylist())
    return rows, {column: names for column, feature in features.items() if (names := class_names(feature))}
