"""Downloads the data files of a dataset on the Hugging Face hub. No script of the dataset is ever run."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from sentlm.data.corpora.corpus_files import data_files, format_of
from sentlm.data.corpora.corpus_spec import CorpusSpec
from sentlm.data.download import TIMEOUT_SECONDS, offline
from sentlm.errors import MissingInput


def download(spec: CorpusSpec, revision: str) -> dict[str, Any]:
    """Fill the cache, and return the `commit` and the `files` that make the corpus."""
    from huggingface_hub import HfApi

    hub, name = HfApi(endpoint=os.environ.get("HF_ENDPOINT")), str(spec.hub)
    if variable := offline(hub.endpoint):
        raise MissingInput(f"cannot download {name}, since {variable} is set.")
    try:
        listing = hub.dataset_info(name, revision=revision, timeout=TIMEOUT_SECONDS)
        files = choose_files(spec, [each.rfilename for each in listing.siblings or ()])
        for file in files:
            hub.hf_hub_download(name, file, repo_type="dataset", revision=listing.sha)
    except MissingInput:
        raise
    except Exception as error:  # the hub's client raises those of its HTTP library as well as its own
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise MissingInput(f"cannot download {name} ({cause}). Check its name, or try `hf auth login`.") from None
    return {"commit": listing.sha, "files": files}


def cached(name: str, pinned: Mapping[str, Any]) -> list[Path] | None:
    """Where the files that `download` named are, if the cache has them all. Uses no network."""
    from huggingface_hub import try_to_load_from_cache

    commit = pinned["commit"]
    found = [try_to_load_from_cache(name, file, revision=commit, repo_type="dataset") for file in pinned["files"]]
    paths = [Path(each).absolute() for each in found if isinstance(each, str)]
    return paths if len(paths) == len(found) else None


def choose_files(spec: CorpusSpec, names: list[str]) -> list[str]:
    """Those that `files` matches or, without it, the training split. Parquet, where there are two formats."""
    files = data_files(names, spec.task, spec.files)
    if not spec.files:
        files = [name for name in files if "train" in name] or files
    files = [name for name in files if format_of(name) == "parquet"] or files
    if files and (spec.files or len({PurePosixPath(name).parent for name in files}) == 1):
        return files
    if files:
        cause = "several sets of files"
    else:
        cause = f"no file that matches {spec.files}" if spec.files else "no data files"
    shown = ", ".join((files or names)[:8]) + (", ..." if len(files or names) > 8 else "")
    raise MissingInput(
        f"{spec.hub} has {cause} ({shown}). Choose with `files`. "
        "A dataset that is built by a script may have its files at `revision: refs/convert/parquet`."
    )
