"""Finds a sweep's report file and those that it extends, without loading what a report needs."""

from pathlib import Path

from sentlm.config import document
from sentlm.config.document import Places
from sentlm.errors import InputError
from sentlm.utils import shipped


def of_sweep(name: str) -> Path:
    """The report file that a sweep's manifest names."""
    try:
        return shipped.find("analysis", name, shipped.folder("analysis"))
    except InputError:
        raise InputError(
            f"the sweep's report file {name} is not there. Name it with --file, or use --default."
        ) from None


def extended_by(path: Path, name: object, places: Places, above: tuple[Path, ...]) -> Path:
    """The file that the one at `path` names under `extends`. `above` are the files that extend that one in turn."""
    if not isinstance(name, str):
        raise places.error(("extends",), "expected one report file: a path, or a shipped name such as paper.")
    folder = shipped.folder("analysis") if name in shipped.names("analysis") else path.parent
    try:
        base = shipped.find("analysis", name, folder)
    except InputError as error:
        raise places.error(("extends",), error) from None
    if base in (*above, path):
        raise places.error(("extends",), f"{name!r} extends this file in turn. Remove one of the two.")
    return base


def has_findings(path: Path, above: tuple[Path, ...] = ()) -> bool:
    """Whether a report file, or one that it extends, lists any finding."""
    own, places = document.load(path)
    if own.get("findings"):
        return True
    name = own.get("extends")
    return name is not None and has_findings(extended_by(path, name, places, above), (*above, path))
