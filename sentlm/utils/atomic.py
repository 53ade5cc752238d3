"""File operations that are safe on NFS and Lustre.

A write goes aside, is synced, and is then renamed or linked. An error that such a disk gives in passing is retried.
Modes follow the umask, but inside a folder that a group shares they keep the group's access.
"""

import contextlib
import errno
import functools
import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import orjson

P = ParamSpec("P")
T = TypeVar("T")
StrPath = str | os.PathLike[str]
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_RETRY_PAUSES = (0.02, 0.1, 0.5, 2.0, 5.0)
_LARGE_JSON = 8 << 20
"""orjson reserves twelve times a text's size, and crashes where a limit on memory refuses that."""
_without_unnamed_files: set[str] = set()
_shared: dict[str, int] = {}
"""For each shared folder, the permission bits that this process's umask would take from the others."""


def is_passing(error: BaseException) -> bool:
    """Whether a network file system gives this error for a moment, as while its server restarts."""
    return isinstance(error, OSError) and error.errno in (errno.ESTALE, errno.EIO, errno.ETIMEDOUT)


def retried(operation: Callable[P, T]) -> Callable[P, T]:
    """Makes an operation, which must be safe to repeat, outlast passing errors.

    An error that has outlasted the retries of an inner operation is not waited for again by an outer one.
    """

    @functools.wraps(operation)
    def patient(*arguments: P.args, **options: P.kwargs) -> T:
        for pause in _RETRY_PAUSES:
            try:
                return operation(*arguments, **options)
            except OSError as error:
                if not is_passing(error) or hasattr(error, "has_lasted"):
                    raise
            time.sleep(pause)
        try:
            return operation(*arguments, **options)
        except OSError as error:
            vars(error)["has_lasted"] = True
            raise

    return patient


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def aside(path: StrPath) -> str:
    """A hidden name beside `path` that nobody else will choose."""
    folder, separator, name = os.fspath(path).rpartition("/")
    return f"{folder}{separator}.{name}.{os.urandom(6).hex()}.tmp"


def umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def share_below(root: StrPath) -> None:
    """If others may write `root`, let them also use all that this process makes below it, whatever its umask."""
    mode = 0
    with contextlib.suppress(OSError):
        mode = os.stat(root).st_mode
    bits = 0
    if mode & stat.S_IWGRP:
        bits |= mode & stat.S_IRWXG
    if mode & stat.S_IWOTH and not mode & stat.S_ISVTX:
        bits |= mode & stat.S_IRWXO
    if bits & umask():
        _shared[f"{root}/"] = bits
    else:
        _shared.pop(f"{root}/", None)


def shared_bits(path: StrPath) -> int:
    """The permission bits that a new folder at `path` needs beyond those of the umask. Mostly none."""
    for root, bits in _shared.items():
        if os.fspath(path).startswith(root):
            return bits
    return 0


def share(path: StrPath) -> None:
    """Give the users of a shared folder their access to a file, or to a folder and all in it."""
    bits = shared_bits(path)
    if not bits:
        return
    with contextlib.suppress(FileNotFoundError, PermissionError):  # gone, or another user's
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            os.chmod(path, stat.S_IMODE(mode) | bits)
            for name in names(path):
                share(os.path.join(path, name))
        elif stat.S_ISREG(mode):
            os.chmod(path, stat.S_IMODE(mode) | (bits & 0o666))


@retried
def make_folder(folder: StrPath) -> None:
    """Make a folder and those above it, unless they are there."""
    if not shared_bits(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
    elif not os.path.isdir(folder):
        make_folder(os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            share(folder)


@retried
def exists(path: StrPath) -> bool:
    """Unlike `os.path.exists`, it does not take an error of the disk for absence."""
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


@retried
def remove(path: StrPath) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        return


def remove_tree(folder: StrPath) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@retried
def names(folder: StrPath) -> list[str]:
    """What is in a folder, which need not exist."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def numbers(folder: StrPath) -> list[int]:
    """The names in a folder that are numbers, in order."""
    return sorted(int(name) for name in names(folder) if name.isdecimal())


def _write_and_sync(descriptor: int, content: bytes) -> None:
    written = os.write(descriptor, content)
    while written < len(content):
        written += os.write(descriptor, content[written:])
    os.fsync(descriptor)


def _write_aside(path: StrPath, content: bytes) -> str:
    temporary = aside(path)
    try:
        descriptor = os.open(temporary, _CREATE, 0o666)
    except FileNotFoundError:
        make_folder(os.path.dirname(temporary))
        descriptor = os.open(temporary, _CREATE, 0o666)
    try:
        _write_and_sync(descriptor, content)
    except BaseException:
        remove(temporary)
        raise
    finally:
        os.close(descriptor)
    share(temporary)
    return temporary


_write_aside_retried = retried(_write_aside)


@retried
def write(path: StrPath, content: bytes) -> None:
    """Put a whole file at `path`, in place of any that is there."""
    temporary = _write_aside(path, content)
    try:
        os.replace(temporary, path)
    except OSError:
        remove(temporary)
        raise


def create(path: StrPath, content: bytes) -> bool:
    """Put a whole file at `path` unless one is there. True for the one caller that made it."""
    if (made := _create_unnamed(path, content)) is not None:
        return made
    temporary = _write_aside_retried(path, content)
    try:
        return link(temporary, path)
    finally:
        remove(temporary)


def _create_unnamed(path: StrPath, content: bytes) -> bool | None:
    """`create` through a file that has no name until it is whole. None if that cannot be done there.

    It spares the disk a third of what a quick run costs it. Local file systems have such files, and NFS has not.
    """
    folder = os.fspath(path).rpartition("/")[0]
    if folder in _without_unnamed_files or not hasattr(os, "O_TMPFILE"):
        return None
    try:
        descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except FileNotFoundError:
        if folder:
            make_folder(folder)
        return None
    except OSError:
        _without_unnamed_files.add(folder)
        return None
    try:
        if _shared and (bits := shared_bits(path)):
            os.fchmod(descriptor, stat.S_IMODE(os.fstat(descriptor).st_mode) | (bits & 0o666))
        _write_and_sync(descriptor, content)
        # With a descriptor given, Python calls linkat, which follows the link in /proc.
        os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        return True
    except FileExistsError:
        return False
    except OSError:
        return True if os.fstat(descriptor).st_nlink else None
    finally:
        os.close(descriptor)


@retried
def link(temporary: StrPath, path: StrPath) -> bool:
    """Give a new file its name, unless that is taken. True if it now has it."""
    try:
        os.link(temporary, path)
    except FileExistsError:
        return os.stat(temporary).st_nlink == 2  # NFS can lose the reply to a link that succeeded
    return True


@contextlib.contextmanager
def writing(path: StrPath, *, replace: bool = True) -> Iterator[Path]:
    """Gives a name at which to make a file or a folder, which then appears at `path` whole or not at all.

    Without `replace`, what another process put at `path` first is kept, and the new one is dropped.
    """
    temporary = Path(aside(Path(path)))
    make_folder(temporary.parent)
    try:
        yield temporary
        share(temporary)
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


@retried
def sync(file: StrPath) -> None:
    with open(file, "rb") as stream:
        os.fsync(stream.fileno())


def move_folder(folder: StrPath, path: StrPath, *, replace: bool) -> None:
    """Rename a folder. Without `replace`, it stays where it is if `path` already holds something."""
    while True:
        try:
            retried(os.rename)(folder, path)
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
        make_folder(os.path.dirname(path))
        with open(path, "wb") as stream:
            stream.write(orjson.dumps(value))
        share(path)


@retried
def read(path: StrPath) -> bytes | None:
    """A file's content, or None if it is absent."""
    try:
        with open(path, "rb", buffering=0) as stream:
            return stream.readall()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def read_json(path: StrPath) -> Any:
    """The value in a file, or None if the file is absent or is not JSON."""
    content = read(path)
    if content is None:
        return None
    try:
        return json.loads(content) if len(content) > _LARGE_JSON else orjson.loads(content)
    except ValueError:
        return None
