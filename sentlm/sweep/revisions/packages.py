"""The packages of the Python that did a run, and the git commit of its project. They make no result stale."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_METADATA = (".dist-info", ".egg-info")


class _Installed(NamedTuple):
    version: str
    metadata: str
    """The path of its `.dist-info` folder."""


def _installed(search_path: Iterable[str]) -> dict[str, _Installed]:
    """The distributions on a search path, by name. Their folders' names say enough, so no file is opened."""
    installed: dict[str, _Installed] = {}
    for folder in search_path:
        with suppress(OSError):
            for entry in os.listdir(folder or "."):
                name, _, version = entry.rpartition(".")[0].partition("-")
                if entry.endswith(_METADATA) and version:
                    name = name.lower().replace("_", "-")
                    installed.setdefault(name, _Installed(version.partition("-")[0], f"{folder}/{entry}"))
    return installed


@cache
def _provides(metadata: str, module: str) -> bool:
    """Whether a distribution has this top-level module, as scikit-learn has `sklearn`."""
    with suppress(OSError):
        record = b"\n" + (atomic.read(f"{metadata}/RECORD") or b"")
        return any(f"\n{module}{ending}".encode() in record for ending in ("/__init__.py,", ".py,"))
    return False


class Packages:
    """Lists the packages of each Python that a process meets, and keeps each list in the store once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._saved: set[str] = set()
        self._own: dict[str, _Installed] | None = None

    def of(self, search_path: Sequence[str] | None, modules: Iterable[str]) -> tuple[str, dict[str, str]]:
        """The digest of the list for a search path, and the versions of the packages that have these modules.

        None is this process's own path. It is listed once, since what is imported stays as it was.
        """
        if search_path is None and self._own is None:
            self._own = _installed(sys.path)
        installed = self._own or {} if search_path is None else _installed(search_path)
        listed = {name: installed[name].version for name in sorted(installed)}
        digest = hashlib.sha256(ascii(listed).encode()).hexdigest()[:16]
        if digest not in self._saved and not atomic.exists(self._store.packages(digest)):
            atomic.create_json(self._store.packages(digest), listed)
        self._saved.add(digest)
        versions = {}
        for module in modules:
            name = module.lower().replace("_", "-")
            if name not in installed:
                name = next((other for other in installed if _provides(installed[other].metadata, module)), "")
            if name:
                versions[name] = installed[name].version
        return digest, versions


def commit_of(folder: str) -> str:
    """The git commit that a folder is at, with `-dirty` if tracked files have changed. Empty outside a repository."""

    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", "--no-optional-locks", "-C", folder, *arguments], capture_output=True, text=True)

    try:
        head = git("rev-parse", "--verify", "--quiet", "HEAD").stdout.strip()
    except OSError:  # there is no git
        return ""
    return head + "-dirty" * bool(head and git("status", "--porcelain", "--untracked-files=no").stdout)
