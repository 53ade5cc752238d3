"""The resolver: the steps from the name of some data to its `Input`, which all kinds of data share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sentlm.errors import MissingInput
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.text.lines import check_guess, default_encoding, is_guess
from sentlm.text.tables import BINARY_FORMATS, format_of
from sentlm.utils.stamps import Stamps, digest_in
from sentlm.utils.wording import some

NAME_THE_ENCODING = "Confirm or correct it with `encoding:`"
NAME_OR_CONVERT = "Name the right one with `encoding:`, or save it as UTF-8."
_MOST_FAILED_DOWNLOADS = 3


class NotAttempted(MissingInput):
    """A download was not started, so it says nothing about its host. The message is a whole sentence."""


@dataclass(frozen=True)
class Download:
    """How to get public data that is not on this machine."""

    fetch: Callable[[], None]
    """Raises `MissingInput` with a clause that follows "sentlm", such as "could not download it: ..."."""
    host: str | None = None
    """Given where a sweep has many downloads from one host. Each waits for a time-out if the host is out of reach,
    so a plan stops trying after a few have failed."""


def resolve_data(
    catalogue: Catalogue, build: Callable[[], Input], *, download: Download | None, stand_in: Any, prefix: str = ""
) -> Input:
    """The `Input` of some data, downloaded first if the command allows that, or else one that says what is missing.

    `build` finds the files, digests them and checks them. If they are absent, it raises `MissingInput` with the remedy.
    The identity is then `stand_in`, and the message starts with `prefix`.
    """
    failure = _try_download(catalogue, download) if download and catalogue.may_download() else ""
    try:
        data = build()
    except MissingInput as absent:
        return Input(stand_in, missing=f"{prefix}{absent} {failure}".rstrip())
    # What was found without the download is only a part of the data.
    return Input(stand_in, missing=f"{prefix}{failure}") if failure else data


def _try_download(catalogue: Catalogue, download: Download) -> str:
    """An empty text if it succeeds, or else a sentence on why the data is still absent."""
    failures: list[MissingInput] = catalogue.once(("failed downloads", download.host), list)
    if download.host and len(failures) >= _MOST_FAILED_DOWNLOADS:
        return f"No download was tried, since {len(failures)} others had failed."
    try:
        download.fetch()
    except NotAttempted as reason:
        return str(reason)
    except MissingInput as error:
        failures.append(error)
        return f"sentlm {error}"
    return ""


def guessed_encodings(catalogue: Catalogue, files: Stamps) -> dict[str, str]:
    """The detected encoding of each text file for which that is a guess, by the file's path."""

    def detect() -> dict[str, str]:
        encodings = {name: default_encoding(Path(name)) for name in files if format_of(name) not in BINARY_FORMATS}
        return {name: encoding for name, encoding in encodings.items() if is_guess(Path(name), encoding)}

    return catalogue.cached(f"guessed encodings {files}", detect)


def check_guesses(catalogue: Catalogue, files: Stamps, remedy: str) -> None:
    """Refuse a file whose guessed encoding is doubtful."""
    for path, guess in guessed_encodings(catalogue, files).items():
        key = f"checked guess {digest_in(files, Path(path))} {guess}"
        catalogue.cached(key, partial(check_guess, Path(path), guess, remedy))


def encoding_warnings(guessed: Mapping[str, str], remedy: str) -> Iterator[str]:
    """A warning for each guessed encoding. Damaged UTF-8 is detected as a code page too, so none passes in silence."""
    for encoding in dict.fromkeys(guessed.values()):
        names = some([name for name in guessed if guessed[name] == encoding])
        yield f"what is not valid UTF-8 is read as {encoding}, which is a guess ({names}). {remedy}"
