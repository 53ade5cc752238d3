"""How a worker sees that its input files are still those of the launch."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sentlm.errors import InputError
from sentlm.utils import atomic

T = TypeVar("T")
Stamps = dict[str, tuple[int, str, str]]
"""The size, modification time and digest of each file, by its path."""
_DIGEST_START = re.compile(r"(?<![0-9a-f])[0-9a-f]{8}")


def sha256_of(path: str | Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamps_of(paths: Iterable[Path], digest: Callable[[Path], str]) -> Stamps:
    """For a location's `files`."""
    return {str(path): (path.stat().st_size, str(path.stat().st_mtime_ns), digest(path)) for path in paths}


class DigestedFiles:
    """The files that were digested while a sweep was planned, and which of them an input rests on."""

    def __init__(self) -> None:
        self._current: Stamps = {}
        self._by_start: dict[str, Stamps] = defaultdict(dict)

    def add(self, path: Path, status: os.stat_result, digest: str) -> None:
        name = str(path.absolute())
        stamp = (status.st_size, str(status.st_mtime_ns), digest)
        self._current[name] = stamp
        self._by_start[digest[:8]][name] = stamp

    def during(self, compute: Callable[[], T]) -> tuple[T, Stamps]:
        """What `compute` gives, and the files that it digested outside any inner `during`."""
        outer = self._current
        self._current = {}
        try:
            return compute(), self._current
        finally:
            self._current = outer

    def behind(self, identity: Any, location: Any, made_with: Stamps) -> Stamps:
        """The files digested as an input was made, and any other whose digest its identity quotes.

        A location that lists `files` is checked by the code that opens it, so it needs none.
        """
        if (
            isinstance(location, Mapping)
            and isinstance(location.get("files"), Mapping)
            and _are_stamps(location["files"])
        ):
            return {}
        found = dict(made_with)
        own = {digest[:8] for _, _, digest in made_with.values()}
        for start in _DIGEST_START.findall(json.dumps(identity)):
            if start not in own:
                found |= self._by_start.get(start, {})
        return found


def _are_stamps(files: Mapping[str, Any]) -> bool:
    return all(isinstance(each, tuple | list) and len(each) == 3 for each in files.values()) and bool(files)


@cache
def _digest_when(name: str, size: int, modified: str) -> str:
    """A file that was only touched is read once a process, not once a run."""
    return sha256_of(name)


@atomic.retried
def _is_unchanged(name: str, size: int, modified: str, digest: str) -> bool:
    status = os.stat(name)
    now = (status.st_size, str(status.st_mtime_ns))
    return now == (size, modified) or _digest_when(name, *now) == digest


def check_files(files: Mapping[str, Sequence[Any]]) -> None:
    """What came of a file that was replaced after the launch would be stored under the old file's id."""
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


def check_unchanged(location: Mapping[str, Any]) -> None:
    check_files(location.get("files", {}))
