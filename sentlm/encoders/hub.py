"""Finds hub models in the local Hugging Face cache, and downloads them into it."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from sentlm.encoders.folder import model_files, needed_files, transformer_folder
from sentlm.errors import InputError, MissingInput

_ANSWER_SECONDS = 10


def is_hub_name(name: str) -> bool:
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
    except ValueError:
        return False
    return True


def cache_folder() -> Path:
    """Where huggingface_hub keeps its cache. Importing it to ask would slow every `plan`."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    return Path(os.path.expandvars(folder)).expanduser().absolute()


def cached(name: str, revision: str) -> Path | None:
    """The folder of a whole model in the cache. Its name is the commit. Uses no network."""
    from huggingface_hub import try_to_load_from_cache

    for settings in ("config.json", "modules.json"):
        found = try_to_load_from_cache(name, settings, revision=revision)
        if isinstance(found, str):
            snapshot = Path(found).parent.absolute()
            return snapshot if _is_whole(snapshot) else None
    return None


def _is_whole(snapshot: Path) -> bool:
    try:
        model_files(transformer_folder(snapshot))
    except InputError:
        return False
    return True


def download(name: str, revision: str) -> Path:
    """Fetch one copy of the weights, the tokenizer and the settings, and none of the repository's other formats."""
    from huggingface_hub import HfApi, snapshot_download

    try:
        listing = HfApi().model_info(name, revision=revision, timeout=_ANSWER_SECONDS)
        by_folder = defaultdict(list)
        for file in listing.siblings or ():
            path = PurePosixPath(file.rfilename)
            if len(path.parts) == 1 or path.parts[0].startswith("0_"):
                by_folder[path.parent].append(path.name)
        wanted = [str(folder / each) for folder, names in by_folder.items() for each in needed_files(names)]
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted)).absolute()
    except Exception as error:  # the hub's client raises those of its HTTP library as well as its own
        raise MissingInput(_reason(error)) from error


def _reason(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause is not None:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return f"the hub answered {status}: the name or revision is wrong, or it needs `hf auth login`"
        cause = cause.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}".rstrip(".")
