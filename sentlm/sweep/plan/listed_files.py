"""Finds the files that an experiment lists under `files`, and checks those under `reads`."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from sentlm.errors import InputError, unknown
from sentlm.sweep.placeholders import filled, placeholders
from sentlm.sweep.store.manifest import Block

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


def check_read(template: str, block: Block, folder: Path) -> None:
    """Raise `InputError` unless an entry of `reads` matches something for each value of its placeholders."""
    names, axes = placeholders([template]), {axis.name: axis for axis in block.axes}
    columns = [axes[name].index for name in names if name in axes]
    cell_of = {indexes: cell for cell, indexes in enumerate(zip(*columns, strict=True))} or {(): 0}
    for cell in cell_of.values():
        params = block.params_of(cell)
        for name in names:
            if name not in params:
                raise InputError(
                    f"{unknown('placeholder', name, params)} Write {{{{ and }}}} for braces that are text."
                )
        pattern = os.path.expanduser(filled(template, params))
        if not (folder / pattern).exists() and not any(glob.iglob(pattern, root_dir=folder, recursive=True)):
            raise InputError(f"there is no file {folder / pattern}. Paths start from the sweep file's folder.")
