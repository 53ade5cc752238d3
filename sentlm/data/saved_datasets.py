"""Datasets of the Hugging Face `datasets` library: folders that it saved, and the hub's, which it saves first."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from sentlm.data.download import offline
from sentlm.errors import InputError, MissingInput, install_hint
from sentlm.text import fault
from sentlm.text.objects import class_names
from sentlm.utils import atomic

SHARDS = "data-*.arrow"


def is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote one split here."""
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def _library() -> ModuleType:
    try:
        import datasets
    except ImportError:
        raise MissingInput(f"it is read by the `datasets` library. {install_hint('datasets')}") from None
    return datasets


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__


def read(path: Path) -> tuple[Iterator[tuple[str, dict[str, Any]]], dict[str, list[str]]]:
    """The rows of a saved split, or of one of its Arrow files; and the names of each column's class numbers."""
    datasets = _library()
    try:
        split = datasets.Dataset.from_file(str(path)) if path.is_file() else datasets.Dataset.load_from_disk(str(path))
        features = split.features.to_dict()
    except Exception as error:  # damaged JSON and Arrow files raise nearly anything
        raise fault(path, None, f"`datasets` cannot load this ({_cause(error)}). Save it again.") from None
    # As plain Arrow values: a format that was saved with it would bring in torch, hide columns or decode images.
    rows = (row for batch in split.with_format("arrow").iter(4096) for row in batch.to_pylist())
    names = {column: found for column, feature in features.items() if (found := class_names(feature))}
    return ((f"row {number}", row) for number, row in enumerate(rows, 1)), names


def download(name: str, config: str | None, revision: str | None, folder: Path) -> None:
    """Save a dataset of the hub as `folder`, whole or not at all. The library runs no script of a dataset."""
    datasets = _library()
    if variable := offline(datasets.config.HF_ENDPOINT):
        raise MissingInput(f"cannot download {name}, since {variable} is set.")
    if Path(name).exists():
        raise InputError(
            f"`datasets` would read the local {name} in place of the hub's. Give it as `path`, or move it."
        )
    try:
        splits = datasets.load_dataset(name, config, revision=revision)
        with atomic.writing(folder, replace=False) as temporary:
            splits.save_to_disk(str(temporary))
    except Exception as error:  # the library raises those of its HTTP and file system libraries as well as its own
        remedy = "Check `hub`, `config` and `revision`, or try `hf auth login`."
        raise MissingInput(f"cannot download {name} ({_cause(error)}). {remedy}") from None
