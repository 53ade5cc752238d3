"""Copies a task's data from the Hugging Face hub into the data folder, so that compute nodes need no network."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset, DatasetDict, load_from_disk

from sentlm.errors import MissingInput
from sentlm.probes.mteb import by_query
from sentlm.probes.mteb.names import HUB_RECORD
from sentlm.probes.mteb.package import attach_data, loaded_data, members, open_task
from sentlm.utils import atomic

_INDEX = "index.json"
_BY_QUERY = ("relevant_docs", "top_ranked")


def fetch(name: str, folder: Path) -> None:
    """Save the data as the package prepares it, at the revision that it pins. It appears whole or not at all."""
    sources, index = {}, {}
    try:
        with atomic.writing(folder, replace=False) as aside:
            for task in members(open_task(name)):
                aside.mkdir(parents=True, exist_ok=True)
                with loaded_data(task, aside) as data:
                    index[task.metadata.name] = _save(data, aside)
                sources[task.metadata.name] = {key: task.metadata.dataset[key] for key in ("path", "revision")}
            (aside / _INDEX).write_text(json.dumps(index))
            (aside / HUB_RECORD).write_text(json.dumps({"task": name, "datasets": sources}, indent=1))
    except Exception as error:  # `datasets` has no one class for a failed download
        with contextlib.suppress(OSError):
            folder.parent.rmdir()  # only if it is empty
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise MissingInput(f"could not download it: {reason}.") from None


def attach(task: Any, folder: Path, *, streamed: bool = False) -> None:
    """Give a task the data that `fetch` saved. Its tables are memory-mapped.

    If `streamed`, judgements and candidates stay on disk as `by_query.File`s, which the package cannot score.
    """
    index = json.loads((folder / _INDEX).read_bytes())
    for member in members(task):
        attach_data(member, _load(index[member.metadata.name], folder, streamed))


def _save(data: Any, folder: Path, key: str = "") -> dict[str, Any]:
    name = f"table-{len(list(folder.iterdir()))}"
    if isinstance(data, by_query.File):
        return {"by_query": data.path.name}
    if isinstance(data, Mapping) and key in _BY_QUERY:
        by_query.save(data, folder / f"{name}.parquet")
        return {"by_query": f"{name}.parquet"}
    if isinstance(data, Dataset):
        data.save_to_disk(folder / name)
        return {"table": name}
    if isinstance(data, Mapping):
        return {"parts": {key: _save(part, folder, key) for key, part in data.items()}}
    return {"plain": data}


def _load(saved: Mapping[str, Any], folder: Path, streamed: bool) -> Any:
    if "table" in saved:
        return load_from_disk(folder / saved["table"])
    if "by_query" in saved:
        file = by_query.File(folder / saved["by_query"])
        return file if streamed else file.load()
    if "plain" in saved:
        return saved["plain"]
    parts = {key: _load(part, folder, streamed) for key, part in saved["parts"].items()}
    return DatasetDict(parts) if all(isinstance(part, Dataset) for part in parts.values()) else parts
