"""Downloads of datasets from the Hugging Face hub. No script of a dataset is ever run.

A labelled dataset is its configuration's splits, which only the `datasets` library can put together. A corpus is some
of a repository's files, which are streamed as they are.
"""

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sentlm.data.download import TIMEOUT_SECONDS, offline
from sentlm.errors import InputError, MissingInput
from sentlm.text import saved_datasets
from sentlm.utils import atomic

T = TypeVar("T")
_MOST_WAITS = 3
_LONGEST_WAIT_SECONDS = 600
"""The hub counts calls in windows of five minutes."""
_UNSTATED_WAIT_SECONDS = 20
_LOG_IN = "Log in with `hf auth login`, since anonymous users share one allowance for each address"


def refusal_in(error: BaseException) -> Any:
    """The HTTP response behind an error, or None. The hub's client and `datasets` wrap it in errors of their own."""
    cause: BaseException | None = error
    while cause is not None and getattr(cause, "response", None) is None:
        cause = cause.__cause__ or cause.__context__
    return getattr(cause, "response", None)


def within_rate_limit(ask: Callable[[], T]) -> T:
    """The result of a call to the hub, which is repeated after the time that a rate limit (HTTP 429) names.

    The hub's client waits by itself only for files, and not for the listings that come before them.
    """
    waits = 0
    while True:
        try:
            return ask()
        except Exception as error:
            response = refusal_in(error)
            if getattr(response, "status_code", None) != 429:
                raise
            seconds = _seconds_to_wait(response.headers)
            if waits == _MOST_WAITS or seconds > _LONGEST_WAIT_SECONDS:
                raise ConnectionError(f"the hub limits the rate of calls. {_LOG_IN}, or try again later") from error
        print(f"The hub limits the rate of calls, so sentlm waits {seconds} s. {_LOG_IN}.", file=sys.stderr)
        time.sleep(seconds)
        waits += 1


def _seconds_to_wait(headers: Mapping[str, str]) -> int:
    stated = re.search(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", ""))
    stated = stated or re.fullmatch(r"(\d+)", headers.get("Retry-After", ""))
    return int(stated[1]) + 1 if stated else _UNSTATED_WAIT_SECONDS


def is_dataset_name(name: str) -> bool:
    """Whether a name has the form `owner/name`."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII))


def not_downloaded(name: str) -> str:
    """The sentence for a hub dataset that is not on this machine."""
    return f"{name} is not downloaded yet; `sentlm fetch` and `sentlm run` get it."


@contextlib.contextmanager
def _downloading(name: str, endpoint: str, keys: str) -> Iterator[None]:
    """Turns any failure into `MissingInput`. `keys` are those of the dataset's entry that may be wrong."""
    if variable := offline(endpoint):
        raise MissingInput(f"cannot download {name}, since {variable} is set.")
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the clients raise those of their HTTP and file system libraries as well as their own
        cause = saved_datasets.cause_of(error)
        raise MissingInput(f"cannot download {name} ({cause}). Check {keys}, or try `hf auth login`.") from None


def save_splits(name: str, config: str | None, revision: str | None, folder: Path) -> None:
    """Save every split of a dataset as `folder`, whole or not at all."""
    datasets = saved_datasets.library()
    with _downloading(name, datasets.config.HF_ENDPOINT, "`hub`, `config` and `revision`"):
        if Path(name).exists():
            remedy = "Give it as `path`, or move it."
            raise InputError(f"`datasets` would read the local {name} in place of the hub's. {remedy}")
        splits = within_rate_limit(lambda: datasets.load_dataset(name, config, revision=revision))
        with atomic.writing(folder, replace=False) as temporary:
            splits.save_to_disk(str(temporary))


def download_files(name: str, revision: str, choose: Callable[[list[str]], list[str]]) -> dict[str, Any]:
    """Put the files that `choose` picks from a repository into the hub's cache. Returns their `commit` and `files`."""
    from huggingface_hub import HfApi

    client = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    with _downloading(name, client.endpoint, "`hub` and `revision`"):
        listing = within_rate_limit(lambda: client.dataset_info(name, revision=revision, timeout=TIMEOUT_SECONDS))
        files = choose([file.rfilename for file in listing.siblings or ()])
        for file in files:
            client.hf_hub_download(name, file, repo_type="dataset", revision=listing.sha)
    return {"commit": listing.sha, "files": files}


def cached_files(name: str, downloaded: Mapping[str, Any]) -> list[Path] | None:
    """The paths of the files that `download_files` returned, if the cache has them all. Uses no network."""
    from huggingface_hub import try_to_load_from_cache

    commit = downloaded["commit"]
    cached = [try_to_load_from_cache(name, file, revision=commit, repo_type="dataset") for file in downloaded["files"]]
    paths = [Path(path).absolute() for path in cached if isinstance(path, str)]
    return paths if len(paths) == len(cached) else None
