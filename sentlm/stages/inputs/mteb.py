"""Turns an MTEB task's name into its data: a copy from the hub, or the user's own files."""

import functools
import logging
import os
import sys
from collections.abc import Collection, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from sentlm.data.download import offline
from sentlm.encoders.shape import Role
from sentlm.errors import InputError, MissingInput, blaming, install_hint, unknown
from sentlm.probes.mteb import local_files
from sentlm.probes.mteb.names import HUB_RECORD, TYPES
from sentlm.stages.inputs.caching import remembered
from sentlm.stages.inputs.locations import type_of
from sentlm.stages.inputs.resolver import (
    Download,
    NotAttempted,
    check_guesses,
    encoding_warnings,
    guessed_encodings,
    resolve_data,
)
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.text import read_json
from sentlm.utils.stamps import digest_in
from sentlm.utils.wording import counted

log = logging.getLogger(__name__)

_LARGE_BYTES = 10**9
"""`run` leaves a task with more text than this to `fetch`."""


def mteb_input(catalogue: Catalogue, name: str, path: str | None) -> Input:
    """The data of the task `name`, from the folder `path` if one is given."""
    with blaming("task" if path is None else "path"):
        return catalogue.once(("mteb", name, path), lambda: _task_data(catalogue, name, path))


def mteb_source(location: Mapping[str, Any]) -> Path | Mapping[str, Path]:
    """A task's data in a run: the folder of a copy from the hub, or files by their role."""
    if _installed_version() is None:
        raise MissingInput(_no_extra())
    if type_of(location) == "mteb copy":
        return Path(location["hub"])
    return {role: Path(name) for role, name in location["files"].items()}


def task_roles(catalogue: Catalogue, name: str) -> tuple[Role, ...]:
    """What the task's texts are encoded as."""
    searches = _task_type(catalogue, name).endswith(("Retrieval", "Reranking"))
    return ("query", "passage") if searches else ("text",)


def has_training_split(catalogue: Catalogue, name: str) -> bool:
    """Whether the task has a split on which `standardize` can be fitted."""
    if name in TYPES:
        return TYPES[name] == "Classification"
    return bool(_ask_package(catalogue, "has_training_split", name))


def _ask_package(catalogue: Catalogue, fact: str, name: str) -> Any:
    """A fact of `package.facts`. It costs an import of `mteb`, but only once for a task and a store."""

    def ask() -> Any:
        from sentlm.probes.mteb import package

        return package.facts(name)

    facts = remembered(catalogue, f"mteb {_version(catalogue)} facts of {name}", ask)
    return facts[fact]


def _version(catalogue: Catalogue) -> str | None:
    return catalogue.once("mteb version", _installed_version)


def _installed_version() -> str | None:
    try:
        return metadata.version("mteb")
    except metadata.PackageNotFoundError:
        return None


@blaming("task")
def _task_type(catalogue: Catalogue, name: str) -> str:
    if name in TYPES:
        return TYPES[name]
    if _version(catalogue) is None:
        raise InputError(f"{unknown('MTEB task', name, TYPES)} Others cannot be looked up: {_no_extra()}")
    return str(_ask_package(catalogue, "type", name))


def _task_data(catalogue: Catalogue, name: str, path: str | None) -> Input:
    task_type = _task_type(catalogue, name)
    if _version(catalogue) is None:
        return Input({"task": name, "path": path}, missing=_no_extra())
    root = catalogue.data.absolute() / "mteb"
    if path is not None:
        folder = (catalogue.base / os.path.expanduser(path)).absolute()
    else:
        folder = root / name
        upstream = root / local_files.UPSTREAM_FOLDERS.get(name, name)
        if not folder.exists() and upstream.exists():
            folder = upstream

    def build() -> Input:
        if (folder / HUB_RECORD).is_file():
            return _hub_copy(name, folder)
        if folder.exists():
            return _own_files(catalogue, name, task_type, folder)
        how = "Check `path`." if path else "`sentlm fetch` copies it there from the hub, or put your own files there."
        raise MissingInput(f"the MTEB task {name} needs {folder}. {how}")

    download = None
    if path is None and not folder.exists():
        _absent_tasks(catalogue).append(name)
        download = _download(catalogue, name, folder)
    return resolve_data(catalogue, build, download=download, stand_in={"task": name, "path": path})


def _absent_tasks(catalogue: Catalogue) -> list[str]:
    return catalogue.once("absent mteb tasks", list)


def announce_downloads(checked: Catalogue, tasks: Collection[str], *, large: bool) -> None:
    """Say how much is about to be downloaded for some tasks. `checked` has planned the sweep without downloading."""
    absent = [name for name in _absent_tasks(checked) if name in tasks]
    if offline() or len(absent) < 2:
        return
    sizes = [_ask_package(checked, "bytes", name) for name in absent]
    taken = [size for size in sizes if large or not _is_large(size)]
    left = [size for size in sizes if not large and _is_large(size)]
    stated = [size for size in taken if size is not None]
    sentences = []
    if taken:
        amount = _amount(sum(stated) if stated else None)
        if stated and len(stated) < len(taken):
            amount += f", without the {len(taken) - len(stated)} whose size is not stated"
        sentences.append(f"About to download {counted(len(taken), 'MTEB task')} ({amount}).")
    if left:
        sentences.append(f"Left to `sentlm fetch`: {counted(len(left), 'very large task')} ({_amount(sum(left))}).")
    print(*sentences, file=sys.stderr)


def _is_large(size: int | None) -> bool:
    return size is not None and size > _LARGE_BYTES


def _amount(size: int | None) -> str:
    return "size not stated" if size is None else f"about {max(size / 1e6, 1):,.0f} MB of text"


def _download(catalogue: Catalogue, name: str, folder: Path) -> Download:
    """The download that copies a task from the hub."""

    def fetch() -> None:
        if variable := offline():
            raise NotAttempted(f"sentlm could not download it: {variable} is set.")
        size = _ask_package(catalogue, "bytes", name)
        if _is_large(size) and not catalogue.download_large:
            raise NotAttempted(f"It is too large ({_amount(size)}) for `sentlm run` to download.")
        print(f"Downloading the MTEB task {name} ({_amount(size)}) to {folder}", file=sys.stderr)
        from sentlm.probes.mteb import task_download

        task_download.fetch(name, folder)

    return Download(fetch, host="hub")


def _hub_copy(name: str, folder: Path) -> Input:
    record = read_json(folder / HUB_RECORD, "utf-8")
    if not isinstance(record, dict) or record.get("task") != name:
        raise InputError(f"{folder} is not a copy of the MTEB task {name}. Use that task's folder, or delete this one.")
    return Input({"hub": record["datasets"]}, {"type": "mteb copy", "hub": str(folder)})


def _own_files(catalogue: Catalogue, name: str, task_type: str, folder: Path) -> Input:
    if task_type not in local_files.LOCAL_TYPES or name == "CQADupstackRetrieval":
        raise InputError(
            f"the MTEB task {name} cannot be read from local files. Move {folder} away, and fetch the task."
        )
    paths = local_files.locate(name, task_type, folder)
    if absent := [str(path) for path in paths.values() if not path.is_file()]:
        missing = (
            f"the MTEB task {name} needs {' and '.join(absent)}, or the same as Parquet, TSV or CSV. "
            f"Add what is absent, or move {folder} away so that `sentlm fetch` can copy the task from the hub."
        )
        return Input({"task": name, "folder": str(folder)}, missing=missing)
    files = catalogue.stamps(paths.values())
    digests = {role: digest_in(files, path) for role, path in paths.items()}
    location: dict[str, Any] = {"type": "mteb files", "files": {role: str(path) for role, path in paths.items()}}
    check_guesses(catalogue, files, "Save it as UTF-8.")
    catalogue.cached(f"mteb files are sound {task_type} {digests}", lambda: len(local_files.read(task_type, paths)))
    for warning in encoding_warnings(guessed_encodings(catalogue, files), "If it is wrong, save the text as UTF-8."):
        log.warning("MTEB task %s: %s", name, warning)
    if task_type == "STS":
        unscored = catalogue.cached(f"unscored pairs {digests}", lambda: local_files.count_unscored(paths["test"]))
        if unscored:
            catalogue.warn(f"{paths['test']}: {unscored:,} of its pairs have no score, and are left out.")
            location["unscored"] = unscored
    return Input({"files": digests}, location, files=files)


@functools.cache
def _no_extra() -> str:
    return f"the `mteb` package is not installed. {install_hint('mteb')}"
