"""Writes that are safe on NFS and Lustre: aside, sync, then rename or link. Modes follow the umask."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

StrPath = str | os.PathLike[str]
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def aside(path: StrPath) -> str:
    """A hidden name beside `path` that nobody else will choose."""
    folder, separator, name = os.fspath(path).rpartition("/")
    return f"{folder}{separator}.{name}.{os.urandom(6).hex()}.tmp"


def remove(path: StrPath) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(folder: StrPath) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def names(folder: StrPath) -> list[str]:
    """What is in a folder, which need not exist."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def numbers(folder: StrPath) -> list[int]:
    """The names in a folder that are numbers, in order."""
    return sorted(int(name) for name in names(folder) if name.isdecimal())


def _write_aside(path: StrPath, content: bytes) -> str:
    temporary = aside(path)
    try:
        descriptor = os.open(temporary, _CREATE, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(temporary), exist_ok=True)
        descriptor = os.open(temporary, _CREATE, 0o666)
    try:
        written = 0
        while written < len(content):
            written += os.write(descriptor, content[written:])
        os.fsync(descriptor)
    except BaseException:
        remove(temporary)
        raise
    finally:
        os.close(descriptor)
    return temporary


def write(path: StrPath, content: bytes) -> None:
    """Put a whole file at `path`, in place of any that is there."""
    os.replace(_write_aside(path, content), path)


def create(path: StrPath, content: bytes) -> bool:
    """Put a whole file at `path` unless one is there. True for the one caller that made it."""
    temporary = _write_aside(path, content)
    try:
        os.link(temporary, path)
    except FileExistsError:
        return os.stat(temporary).st_nlink == 2  # NFS can lose the reply to a link that succeeded
    finally:
        remove(temporary)
    return True


@contextlib.contextmanager
def writing(path: StrPath, *, replace: bool = True) -> Iterator[Path]:
    """Gives a name at which to make a file or a folder, which then appears at `path` whole or not at all.

    Without `replace`, what another process put at `path` first is kept, and the new one is dropped.
    """
    temporary = Path(aside(Path(path)))
    temporary.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield temporary
        if temporary.is_dir():
            for file in temporary.rglob("*"):
                if file.is_file() and not file.is_symlink():
                    sync(file)
            move_folder(temporary, path, replace=replace)
        elif temporary.exists():
            sync(temporary)
            if replace:
                os.replace(temporary, path)
            else:
                with contextlib.suppress(FileExistsError):
                    os.link(temporary, path)
    finally:
        if temporary.is_dir():
            remove_tree(temporary)
        else:
            remove(temporary)


def sync(file: StrPath) -> None:
    with open(file, "rb") as stream:
        os.fsync(stream.fileno())


def move_folder(folder: StrPath, path: StrPath, *, replace: bool) -> None:
    """Rename a folder. Without `replace`, it stays where it is if `path` already holds something."""
    while True:
        try:
            os.rename(folder, path)
            return
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
        if not replace:
            return
        discard(path)


def discard(folder: StrPath) -> None:
    """Remove a folder. It is renamed first, so that a kill cannot leave half of it under its own name."""
    doomed = aside(folder)
    with contextlib.suppress(FileNotFoundError):
        os.rename(folder, doomed)
        remove_tree(doomed)


def write_json(path: StrPath, value: Any) -> None:
    write(path, orjson.dumps(value))


def create_json(path: StrPath, value: Any) -> bool:
    return create(path, orjson.dumps(value))


def write_cache(path: StrPath, value: Any) -> None:
    """Write what can be computed again, if the store can be written at all."""
    with contextlib.suppress(OSError):
        write_json(path, value)


def write_hint(path: str, value: Any) -> None:
    """Write what is of passing interest, without waiting for the disk. A reader may find it half written."""
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as stream:
            stream.write(orjson.dumps(value))


def read_json(path: StrPath) -> Any:
    """The value in a file, or None if the file is absent or is not JSON."""
    try:
        with open(path, "rb", buffering=0) as stream:
            return orjson.loads(stream.readall())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, orjson.JSONDecodeError):
        return None
