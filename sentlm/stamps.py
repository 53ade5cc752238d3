"""How a worker sees that its input files are still those of the launch."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sentlm.errors import InputError


def sha256_of(path: str | Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamps_of(paths: Iterable[Path], digest: Callable[[Path], str]) -> dict[str, tuple[int, str, str]]:
    """Size, modification time and digest of each file, for a location's `files`."""
    return {str(path): (path.stat().st_size, str(path.stat().st_mtime_ns), digest(path)) for path in paths}


def check_unchanged(location: Mapping[str, Any]) -> None:
    """What came of a file that was replaced after the launch would be stored under the old file's id."""
    for name, (size, modified, digest) in location.get("files", {}).items():
        try:
            stat = Path(name).stat()
            if (stat.st_size, str(stat.st_mtime_ns)) == (size, modified) or sha256_of(name) == digest:
                continue
        except OSError as error:
            raise InputError(
                f"cannot read {name}: {error.strerror}. Models must be where every node can read them (set HF_HOME "
                "to a shared folder). Then use `sentlm run` again."
            ) from None
        raise InputError(f"{name} has changed since the sweep was launched. Use `sentlm run` again.")
