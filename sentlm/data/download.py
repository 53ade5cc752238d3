"""Downloads that appear whole or not at all."""

import hashlib
import http.client
import os
import shutil
import tarfile
import urllib.error
import urllib.parse
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from sentlm.errors import InputError, MissingInput
from sentlm.text.lines import refuse_stand_in

TIMEOUT_SECONDS = 15
MAX_UNPACKED_BYTES = 20 << 30
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def _aside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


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


def _save(url: str, path: Path, sha256: str | None) -> None:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    request = urllib.request.Request(url, headers={"User-Agent": "sentlm"})
    console, digest = Console(stderr=True), hashlib.sha256()
    with (
        urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply,
        path.open("xb") as stream,
        Progress(
            *Progress.get_default_columns(), DownloadColumn(), console=console, disable=not console.is_terminal
        ) as bar,
    ):
        promised = reply.length
        task = bar.add_task(file_name(url).replace("[", r"\["), total=promised)
        while block := reply.read(1 << 18):
            if not stream.tell() and not block.startswith(b"PK"):  # a zip archive is welcome here
                refuse_stand_in(Path(file_name(url)), block)
            stream.write(block)
            digest.update(block)
            bar.advance(task, len(block))
        if promised is not None and stream.tell() != promised:
            raise ValueError(f"the server sent {stream.tell():,} of {promised:,} bytes")
        stream.flush()
        os.fsync(stream.fileno())
    if sha256 and digest.hexdigest() != sha256:
        raise ValueError("its content is not the one expected (the SHA-256 differs)")


def download(url: str, path: Path, *, sha256: str | None = None) -> None:
    """Save an address as `path`. Any failure raises `MissingInput` and leaves no file."""
    temporary = _aside(path)
    try:
        _refuse_if_offline(url)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            _save(url, temporary, sha256)
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except (OSError, ValueError, http.client.HTTPException, InputError) as error:
        reason = error.reason if type(error) is urllib.error.URLError else error
        raise MissingInput(f"could not download {url}: {str(reason).rstrip('.')}.") from None


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of an archive's plain files. Links and devices are never made."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir() and (entry.external_attr >> 16) & 0o170000 in (0, 0o100000):
                    with zipped.open(entry) as content:
                        yield entry.filename, entry.file_size, content
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile() and (stream := tarred.extractfile(member)):
                    yield member.name, member.size, stream


def unpack(archive: Path, folder: Path) -> None:
    """Write the files of a zip or tar archive under `folder`, and nowhere else."""
    total = 0
    try:
        for name, size, content in _members(archive):
            relative = PurePosixPath(name.replace("\\", "/"))
            if relative.is_absolute() or ".." in relative.parts:
                raise ValueError(f"{name!r} would land outside its folder")
            if (total := total + size) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it holds more than {MAX_UNPACKED_BYTES >> 30} GB")
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            with (folder / relative).open("wb") as stream:
                shutil.copyfileobj(content, stream)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
        raise MissingInput(f"could not unpack {archive.name}: {str(error).splitlines()[0].rstrip(':.')}.") from None


def download_folder(urls: Sequence[str], folder: Path, *, sha256: Mapping[str, str] | None = None) -> None:
    """Make `folder` from these files, with archives unpacked. It appears only when all of them have arrived."""
    temporary = _aside(folder)
    try:
        for url in urls:
            path = temporary / file_name(url)
            download(url, path, sha256=(sha256 or {}).get(url))
            if path.name.lower().endswith(_ARCHIVES):
                unpack(path, temporary)
                path.unlink()
        try:
            temporary.rename(folder)
        except OSError as error:
            if not (folder.is_dir() and any(folder.iterdir())):  # otherwise another process got there first
                raise MissingInput(f"could not make {folder}: {error.strerror}.") from None
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
