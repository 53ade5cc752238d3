"""What a run leaves for later runs: making it ready to publish, and seeing that it is still whole.

A site's purge deletes old files and keeps their folders, so a folder's presence says nothing.
"""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result
from sentlm.utils import atomic


class Size(NamedTuple):
    files: int = 0
    bytes: int = 0


@atomic.retried
def size_of(folder: atomic.StrPath) -> Size:
    """A link counts as a file of no bytes. What is absent counts as nothing."""
    files = size = 0
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    below = size_of(entry.path)
                    files += below.files
                    size += below.bytes
                else:
                    size += 0 if entry.is_symlink() else entry.stat().st_size
                    files += 1
    except FileNotFoundError:
        pass
    return Size(files, size)


def seal(staging: Path) -> Size:
    """Sync what a run wrote, and give it the modes of the store's other files."""
    allowed = (0o777 & ~atomic.umask()) | atomic.shared_bits(staging)
    for folder, _, names in os.walk(staging):
        special_bits = os.stat(folder).st_mode & (stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX)
        os.chmod(folder, special_bits | allowed)
        for path in (Path(folder, name) for name in names):
            mode = path.lstat().st_mode
            if stat.S_ISREG(mode):  # opening a named pipe would wait for ever
                is_program = mode & stat.S_IXUSR
                path.chmod(allowed if is_program else allowed & 0o666)
                atomic.sync(path)
    return size_of(staging)


def is_whole(store: Store, result: Result) -> bool:
    recorded = Size(result.get("artifact_files", 0), result["artifact_bytes"])
    if recorded == Size():
        return True
    try:
        found = size_of(store.artifact(result["id"]))
    except PermissionError:  # another user's, which this one cannot replace either
        return True
    return found.files >= recorded.files and found.bytes >= recorded.bytes


def usable_result(store: Store, run_id: str) -> Result | None:
    """A run's result, if a later run can build on it."""
    result = results.read(store, run_id)
    return result if result and is_whole(store, result) else None


def purged(store: Store, manifest: Manifest) -> list[str]:
    """The finished runs whose artifact has lost files. One that `clean` removed has no folder, and is not listed."""
    found = []
    for run_id in sorted(manifest.runs.keys() & atomic.names(store.artifacts)):
        result = results.read(store, run_id)
        if result and not is_whole(store, result):
            found.append(run_id)
    return found
