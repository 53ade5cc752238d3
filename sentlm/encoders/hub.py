"""Finds hub models in the local Hugging Face cache, and downloads them into it."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from sentlm.data.hub import refusal_in, within_rate_limit
from sentlm.encoders import pipeline
from sentlm.encoders.folder import model_files, needed_files, transformer_folder
from sentlm.errors import InputError, MissingInput

_ANSWER_SECONDS = 10


def is_hub_name(name: str) -> bool:
    """Whether a name has the form of a model's name on the hub."""
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
    except ValueError:
        return False
    return True


def cached_with(name: str, revision: str, file: str) -> Path | None:
    """A revision's folder in the cache, if it has this file. Its name is the commit. Uses no network."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, file, revision=revision)
    return Path(path).parent.absolute() if isinstance(path, str) else None


def cached_model(name: str, revision: str) -> Path | None:
    """The folder of a model in the cache, if its transformer is whole."""
    snapshot = cached_with(name, revision, "config.json") or cached_with(name, revision, "modules.json")
    if snapshot is None:
        return None
    try:
        model_files(transformer_folder(snapshot))
    except InputError:
        return None
    return snapshot


def download_model(name: str, revision: str, *, with_code: bool = False) -> Path:
    """Fetch all that transformers and sentence-transformers load, with the weights in only one of their formats."""

    def choose(folder: str, names: list[str]) -> list[str]:
        if re.match(r"[1-9]\d*_", folder):  # a module that follows the transformer, such as 1_Pooling
            return names
        if folder != "." and not folder.startswith("0_"):
            return []
        settings = [file for file in names if file in pipeline.SETTINGS or re.fullmatch(r"sentence_.*\.json", file)]
        return [*needed_files(names), *settings, *(_code(names) if with_code else ())]

    return _download(name, revision, choose)


def download_code(name: str, revision: str) -> Path:
    """Fetch the Python files of a repository, and return their folder in the cache."""
    return _download(name, revision, lambda folder, names: _code(names) if folder == "." else [])


def _code(names: list[str]) -> list[str]:
    return [name for name in names if name.endswith(".py")]


def _download(name: str, revision: str, choose: Callable[[str, list[str]], list[str]]) -> Path:
    """Fetch some files of a repository. `choose` is given each folder and its files' names, and picks them."""
    from huggingface_hub import HfApi, snapshot_download

    def download() -> Path:
        listing = HfApi().model_info(name, revision=revision, timeout=_ANSWER_SECONDS)
        by_folder = defaultdict(list)
        for file in listing.siblings or ():
            path = PurePosixPath(file.rfilename)
            by_folder[path.parent].append(path.name)
        wanted = [str(folder / pick) for folder, names in by_folder.items() for pick in choose(str(folder), names)]
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted)).absolute()

    try:
        return within_rate_limit(download)
    except Exception as error:  # the hub's client raises those of its HTTP library as well as its own
        raise MissingInput(_reason(error)) from error


def _reason(error: BaseException) -> str:
    status = getattr(refusal_in(error), "status_code", None)
    if status in (401, 403, 404):
        return f"the hub answered {status}: the name or revision is wrong, or it needs `hf auth login`"
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".rstrip(".")
