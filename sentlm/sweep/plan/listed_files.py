"""Finds the files that an experiment lists under `files`."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from sentlm.errors import InputError

MAX_FILE_BYTES = 50 << 20
MAX_FILES = 20_000


def listed_files(patterns: Iterable[str], folder: Path) -> list[str]:
    """The absolute paths of an experiment's `files`: files, folders and patterns."""
    paths: set[str] = set()
    size = 0
    for pattern in patterns:
        for path in _matches(pattern, folder):
            if str(path) not in paths:
                paths.add(str(path))
                size += path.stat().st_size
            if size > MAX_FILE_BYTES or len(paths) > MAX_FILES:
                limit = f"{MAX_FILE_BYTES >> 20} MB" if size > MAX_FILE_BYTES else f"{MAX_FILES:,} files"
                raise InputError(f"they hold more than {limit}. List code and settings, not data.")
    return sorted(paths)


def _matches(pattern: str, folder: Path) -> Iterable[Path]:
    """The files of one pattern as they are found, so that one that matches too much is refused early."""
    names = [pattern] if (folder / pattern).exists() else glob.iglob(pattern, root_dir=folder, recursive=True)
    name = None
    for name in names:
        yield from _files_in(Path(os.path.normpath(folder / name)))
    if name is None:
        raise InputError(f"there is no file {folder / pattern}. Paths start from the sweep file's folder.")


def _files_in(path: Path) -> Iterable[Path]:
    if not path.is_dir():
        yield path
    for folder, below, names in os.walk(path):
        below[:] = [name for name in below if not name.startswith(".") and name != "__pycache__"]
        yield from (Path(folder, name) for name in names if not name.startswith("."))
