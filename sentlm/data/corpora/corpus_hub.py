"""Downloads the data files of a dataset on the Hugging Face hub. No script of the dataset is ever run."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from sentlm.data.corpora.corpus_files import data_files, format_of
from sentlm.data.corpora.corpus_spec import CorpusSpec
from sentlm.data.download import TIMEOUT_SECONDS, offline
from sentlm.errors import MissingInput


def download(spec: CorpusSpec, revision: str, cache: Path) -> dict[str, Any]:
    """Fill the cache, and return the `commit` and the `files` that make the corpus."""
    from huggingface_hub import HfApi

    hub, name = HfApi(endpoint=os.environ.get("HF_ENDPOINT")), str(spec.hub)
    if variable := offline(hub.endpoint):
        raise MissingInput(f"cannot download {name}, since {variable} is set.")
    try:
        listing = hub.dataset_info(name, revision=revision, timeout=TIMEOUT_SECONDS)
        files = choose_files(spec, [each.rfilename for each in listing.siblings or ()])
        for file in files:
            hub.hf_hub_download(name, file, repo_type="dataset", revision=listing.sha, cache_dir=cache)
    except MissingInput:
        raise
    except Exception as error:  # the hub's client raises those of its HTTP library as well as its own
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise MissingInput(f"cannot download {name} ({cause}). Check its name, or try `hf auth login`.") from None
    return {"commit": listing.sha, "files": files}


def choose_files(spec: CorpusSpec, names: list[str]) -> list[str]:
    """Those that `files` matches or, without it, the training split. Parquet, where there are two formats."""
    files = data_files(names, spec.task, spec.files)
    if not spec.files:
        files = [name for name in files if "train" in name] or files
    files = [name for name in files if format_of(name) == "parquet"] or files
    if files and (spec.files or len({PurePosixPath(name).parent for name in files}) == 1):
        return files
    cause = (
        "several sets of files" if files else f"no file that matches {spec.files}" if spec.files else "no data files"
    )
    shown = ", ".join((files or names)[:8]) + (", ..." if len(files or names) > 8 else "")
    raise MissingInput(
        f"{spec.hub} has {cause} ({shown}). Choose with `files`. "
        "A dataset that is built by a script may have its files at `revision: refs/convert/parquet`."
    )
