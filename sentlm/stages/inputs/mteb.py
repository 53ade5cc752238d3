"""Turns an MTEB task's name into its data: a copy from the hub, or the user's own files."""

import functools
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from sentlm.data.download import offline
from sentlm.errors import InputError, MissingInput, blaming, install_hint, unknown
from sentlm.probes.mteb import local_files
from sentlm.probes.mteb.names import HUB_RECORD, TYPES
from sentlm.stages.inputs.probe_tasks import files_location, try_download, unchanged_files
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.text import read_json


def mteb_input(catalogue: Catalogue, name: str, path: str | None) -> Input:
    """The data of the task `name`, from the folder `path` if one is given."""
    with blaming("task" if path is None else "path"):
        return catalogue.once(("mteb", name, path), lambda: _task_data(catalogue, name, path))


def mteb_source(location: Mapping[str, Any]) -> Path | Mapping[str, Path]:
    """In a run, what `mteb_input` located: the folder of a copy from the hub, or files by their role."""
    if _installed_version() is None:
        raise MissingInput(_no_extra())
    return Path(location["hub"]) if "hub" in location else unchanged_files(location)


def _installed_version() -> str | None:
    try:
        return metadata.version("mteb")
    except metadata.PackageNotFoundError:
        return None


@blaming("task")
def _task_type(catalogue: Catalogue, name: str, version: str | None) -> str:
    """Only a name outside the 56 costs an import of the package, and only once a store."""
    if name in TYPES:
        return TYPES[name]
    if version is None:
        raise InputError(f"{unknown('MTEB task', name, TYPES)} Others cannot be looked up: {_no_extra()}")

    def look_up() -> str:
        from sentlm.probes.mteb.package import open_task

        return str(open_task(name).metadata.type)

    return catalogue.cached(f"mteb {version} type of {name}", look_up)


def _task_data(catalogue: Catalogue, name: str, path: str | None) -> Input:
    version = catalogue.once("mteb version", _installed_version)
    task_type = _task_type(catalogue, name, version)
    if version is None:
        return Input({"task": name, "path": path}, missing=_no_extra())
    root = catalogue.data.absolute() / "mteb"
    if path is not None:
        folder = (catalogue.base / Path(path).expanduser()).absolute()
    else:
        folder = root / name
        upstream = root / local_files.UPSTREAM_FOLDERS.get(name, name)
        if not folder.exists() and upstream.exists():
            folder = upstream
    failure = ""
    if catalogue.download and path is None and not folder.exists():
        failure = try_download(catalogue, lambda: _fetch(name, folder), "hub")
    if (folder / HUB_RECORD).is_file():
        return _hub_copy(name, folder)
    if not folder.exists():
        how = "Check `path`." if path else "`sentlm fetch` copies it there from the hub, or put your own files there."
        return Input(
            {"task": name, "path": path}, missing=f"the MTEB task {name} needs {folder}. {how} {failure}".strip()
        )
    return _own_files(catalogue, name, task_type, folder)


def _fetch(name: str, folder: Path) -> None:
    if variable := offline():
        raise MissingInput(f"could not download it: {variable} is set.")
    print(f"Downloading the MTEB task {name} to {folder}", file=sys.stderr)
    from sentlm.probes.mteb.task_download import fetch

    fetch(name, folder)


def _hub_copy(name: str, folder: Path) -> Input:
    record = read_json(folder / HUB_RECORD)
    if not isinstance(record, dict) or record.get("task") != name:
        raise InputError(f"{folder} is not a copy of the MTEB task {name}. Use that task's folder, or delete this one.")
    return Input({"hub": record["datasets"]}, {"hub": str(folder)})


def _own_files(catalogue: Catalogue, name: str, task_type: str, folder: Path) -> Input:
    if task_type not in local_files.LOCAL_TYPES or name == "CQADupstackRetrieval":
        raise InputError(
            f"the MTEB task {name} cannot be read from local files. Move {folder} away, and fetch the task."
        )
    found = local_files.locate(name, task_type, folder)
    if absent := [str(path) for path in found.values() if not path.is_file()]:
        missing = (
            f"the MTEB task {name} needs {' and '.join(absent)}, or the same as Parquet, TSV or CSV. "
            f"Add what is absent, or move {folder} away so that `sentlm fetch` can copy the task from the hub."
        )
        return Input({"task": name, "folder": str(folder)}, missing=missing)
    location = files_location(catalogue, found)
    digests = location["digests"]
    catalogue.cached(f"mteb files are sound {task_type} {digests}", lambda: len(local_files.read(task_type, found)))
    return Input({"files": digests}, location)


@functools.cache
def _no_extra() -> str:
    return f"the `mteb` package is not installed. {install_hint('mteb')}"
