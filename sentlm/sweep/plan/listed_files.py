"""Finds the files that an experiment lists under `files`."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from sentlm.errors import InputError

MAX_FILE_BYTES = 50 << 20


def listed_files(patterns: Iterable[str], folder: Path) -> list[str]:
    """The absolute paths of an experiment's `files`: files, folders and patterns."""
    paths: set[str] = set()
    size = 0
    for pattern in patterns:
        if (folder / pattern).exists():
            matches = [pattern]
        else:
            matches = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
        if not matches:
            raise InputError(f"there is no file {folder / pattern}. Paths start from the sweep file's folder.")
        for match in (Path(os.path.normpath(folder / name)) for name in matches):
            for path in _files_in(match):
                size += path.stat().st_size
                if size > MAX_FILE_BYTES:
                    raise InputError(
                        f"they hold more than {MAX_FILE_BYTES >> 20} MB. List code and settings, not data."
                    )
                paths.add(str(path))
    return sorted(paths)


def _files_in(path: Path) -> Iterable[Path]:
    if not path.is_dir():
        yield path
    for folder, below, names in os.walk(path):
        below[:] = [name for name in below if not name.startswith(".") and name != "__pycache__"]
        yield from (Path(folder, name) for name in names if not name.startswith("."))
