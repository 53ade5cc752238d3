"""What probing tasks and MTEB tasks share: files known by their digests, and downloads that may fail."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sentlm.errors import InputError, MissingInput
from sentlm.sweep.catalogue import Catalogue
from sentlm.utils.stamps import sha256_of

# Each download from a host that is out of reach waits for a time-out, so a plan stops trying after this many.
_MOST_FAILED_DOWNLOADS = 3


def files_location(catalogue: Catalogue, files: Mapping[str, Path]) -> dict[str, Any]:
    return {
        "files": {role: str(path) for role, path in files.items()},
        "digests": {role: catalogue.digest(path) for role, path in files.items()},
    }


def unchanged_files(location: Mapping[str, Any]) -> dict[str, Path]:
    """The files of a `files_location`. A score on one that was edited since would be stored under the old id."""
    for role, path in location["files"].items():
        try:
            digest = sha256_of(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}. Put it where every node can read it.") from None
        if digest != location["digests"][role]:
            raise InputError(f"{path} has changed since the sweep was launched. Use `sentlm run` again.")
    return {role: Path(path) for role, path in location["files"].items()}


def try_download(catalogue: Catalogue, fetch: Callable[[], None], host: str) -> str:
    """Call `fetch`. The answer is empty, or a sentence on why the data is still not there."""
    failures: list[MissingInput] = catalogue.once(("failed task downloads", host), list)
    if len(failures) >= _MOST_FAILED_DOWNLOADS:
        return f"No download was tried, since {len(failures)} others had failed."
    try:
        fetch()
    except MissingInput as error:
        failures.append(error)
        return f"sentlm {error}"
    return ""
