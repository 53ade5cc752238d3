"""Finds the files that an experiment lists under `files`, and checks those under `reads`."""

import glob
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.sweep.placeholders import placeholders
from sentlm.sweep.revisions.journals import filled_for
from sentlm.sweep.store.manifest import FOLD, Block, indexes_on
from sentlm.sweep.user_code.reach import Program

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
        raise _no_file(folder / pattern)


def _files_in(path: Path) -> Iterable[Path]:
    if not path.is_dir():
        yield path
    for folder, below, names in os.walk(path):
        below[:] = [name for name in below if not name.startswith(".") and name != "__pycache__"]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def check_reads(program: Program, block: Block) -> None:
    """Raise `InputError` unless each entry of `reads` matches something in every run of a block."""
    folder = Path(program.folder)
    for template in program.reads:
        names = placeholders([template])
        varying = {*names, *(name for name in block.nested if name.partition(".")[0] in names), FOLD}
        size = len(block.axes[0].index) if block.axes else 1
        kinds = indexes_on((axis for axis in block.axes if axis.name in varying), size)
        for cell in {kind: cell for cell, kind in enumerate(kinds)}.values():
            arguments = block.arguments_of(cell)
            try:
                pattern = os.path.expanduser(filled_for(program, template, arguments))
            except KeyError as error:
                raise _not_given(error.args[0], block, arguments) from None
            if not (folder / pattern).exists() and not any(glob.iglob(pattern, root_dir=folder, recursive=True)):
                raise _no_file(folder / pattern)


def _not_given(name: str, block: Block, arguments: Mapping[str, Any]) -> InputError:
    if name in block.carried:
        return InputError(f"{name} is an axis of an earlier step, and this one is not given it. Pass it on, or use *.")
    return InputError(f"{unknown('placeholder', name, arguments)} Write {{{{ and }}}} for braces that are text.")


def _no_file(path: Path) -> InputError:
    return InputError(f"there is no file {path}. Paths start from the sweep file's folder.")
