"""File stamps, by which a worker sees that its input files are still those of the launch."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from sentlm.errors import InputError
from sentlm.utils import atomic

Stamps = dict[str, tuple[int, str, str]]
"""The size, modification time and digest of each file, by its absolute path."""


def sha256_of(path: str | Path) -> str:
    """The SHA-256 of a file's content, in hexadecimal."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_in(files: Stamps, path: Path) -> str:
    """The digest of one of the stamped files."""
    return files[str(path.absolute())][2]


@cache
def _digest_when(name: str, size: int, modified: str) -> str:
    """A file's digest at this size and time. One that was only touched is thus read once a process, not once a run."""
    return sha256_of(name)


@atomic.retried
def _is_unchanged(name: str, size: int, modified: str, digest: str) -> bool:
    status = os.stat(name)
    now = (status.st_size, str(status.st_mtime_ns))
    return now == (size, modified) or _digest_when(name, *now) == digest


def has_other_content(name: str, stamp: Sequence[Any]) -> bool:
    """Whether a file is there, and is not what its stamp says."""
    try:
        return not _is_unchanged(name, *stamp)
    except OSError:
        return False


def check_files(files: Mapping[str, Sequence[Any]]) -> None:
    """Raise `InputError` unless each file still has its stamp's content.

    A result from a file that was replaced after the launch would be stored under the old file's id.
    """
    for name, stamp in files.items():
        try:
            unchanged = _is_unchanged(name, *stamp)
        except OSError as error:
            if atomic.is_passing(error):
                raise
            raise InputError(
                f"cannot read {name}: {error.strerror}. Data and models must be where every node can read them "
                "(for models, set HF_HOME to a shared folder). Then use `sentlm run` again."
            ) from None
        if not unchanged:
            raise InputError(f"{name} has changed since the sweep was launched. Use `sentlm run` again.")
