"""Downloads that appear whole or not at all."""

import http.client
import os
import shutil
import ssl
import stat
import sys
import tarfile
import urllib.parse
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from sentlm.errors import InputError, MissingInput
from sentlm.text.lines import refuse_stand_in
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted, revealed

TIMEOUT_SECONDS = 15
MAX_UNPACKED_BYTES = 20 << 30
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def file_name(url: str) -> str:
    """The name under which an address is saved."""
    name = PurePosixPath(urllib.parse.unquote(urllib.parse.urlsplit(url).path)).name
    return name.lstrip(".") or "data"


def offline(url: str = "") -> str | None:
    """The environment variable that forbids downloads, if one is set. An address on this machine is never forbidden."""
    if urllib.parse.urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost"):
        return None
    variables = ("SENTLM_OFFLINE", "HF_HUB_OFFLINE")
    return next((name for name in variables if os.environ.get(name, "").lower() in ("1", "on", "yes", "true")), None)


def _refuse_if_offline(url: str) -> None:
    if urllib.parse.urlsplit(url).scheme not in ("http", "https"):
        raise ValueError("the address must start with http:// or https://")
    if variable := offline(url):
        raise ValueError(f"{variable} is set")


def _certificates() -> str | bool:
    """The certificates to trust: those that the user names to `requests`, else the system's, which has a site's own."""
    named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    system = ssl.get_default_verify_paths()
    return named or system.cafile or system.capath or True


def _save(url: str, path: Path, sha256: str | None) -> None:
    import pooch

    # Not `pooch.retrieve`: only their owner may read its files, and a data folder is shared.
    fetch = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=1 << 18,
        timeout=TIMEOUT_SECONDS,
        verify=_certificates(),
        headers={"User-Agent": "sentlm"},
    )
    fetch(revealed(url), path, None)
    with path.open("rb") as stream:
        head = stream.read(200)
    if not head.startswith(b"PK"):  # a zip archive is welcome here
        refuse_stand_in(Path(file_name(url)), head)
    if sha256 and pooch.file_hash(str(path)) != sha256:
        raise ValueError("its content is not the one expected (the SHA-256 differs)")


def _reason(error: BaseException) -> str:
    """The first cause of an error. The HTTP libraries wrap it several times."""
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP Error {response.status_code}: {response.reason}"
    while error.__context__:
        error = error.__context__
    if isinstance(error, http.client.IncompleteRead) and isinstance(error.partial, int) and error.expected:
        return f"the server sent {error.partial:,} of {error.partial + error.expected:,} bytes"
    return str(error).rstrip(".")


def download(url: str, path: Path, *, sha256: str | None = None) -> None:
    """Save an address as `path`. Any failure raises `MissingInput` and leaves no file."""
    try:
        _refuse_if_offline(url)
        with atomic.writing(path) as temporary:
            _save(url, temporary, sha256)
    except (OSError, ValueError, InputError) as error:
        raise MissingInput(f"could not download {url}: {redacted(_reason(error))}.") from None


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of an archive's plain files. Links and devices are never made."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                file_type = stat.S_IFMT(entry.external_attr >> 16)  # 0 unless the archive was made on Unix
                if not entry.is_dir() and file_type in (0, stat.S_IFREG):
                    with zipped.open(entry) as content:
                        yield entry.filename, entry.file_size, content
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile() and (stream := tarred.extractfile(member)):
                    yield member.name, member.size, stream


def unpack(archive: Path, folder: Path) -> None:
    """Write the files of a zip or tar archive under `folder`, and nowhere else."""
    import lzma  # here, since some builds of Python lack it and most commands unpack nothing

    total = 0
    try:
        for name, size, content in _members(archive):
            relative = PurePosixPath(name.replace("\\", "/"))
            if relative.is_absolute() or ".." in relative.parts:
                raise ValueError(f"{name!r} would land outside its folder")
            total += size
            if total > MAX_UNPACKED_BYTES:
                raise ValueError(f"it holds more than {MAX_UNPACKED_BYTES >> 30} GB")
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            with (folder / relative).open("wb") as stream:
                shutil.copyfileobj(content, stream)
    except (
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
        tarfile.TarError,
    ) as error:
        cause = str(error).partition("\n")[0].rstrip(":.") or "it is cut short"
        raise MissingInput(f"could not unpack {archive.name}: {cause}.") from None


def download_folder(urls: Sequence[str], folder: Path, *, sha256: Mapping[str, str | None] | None = None) -> None:
    """Make `folder` from these files, with archives unpacked. It appears only when all of them have arrived."""
    try:
        with atomic.writing(folder, replace=False) as temporary:
            for url in urls:
                path = temporary / file_name(url)
                if path.exists():
                    raise MissingInput(f"could not download {url}: an earlier address gave a {path.name} too.")
                download(url, path, sha256=(sha256 or {}).get(url))
                if path.name.lower().endswith(_ARCHIVES):
                    unpack(path, temporary)
                    path.unlink()
    except OSError as error:
        raise MissingInput(f"could not make {folder}: {error.strerror}.") from None
