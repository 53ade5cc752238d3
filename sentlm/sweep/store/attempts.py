"""Claims and failures: one entry for each attempt at a run that is not done yet.

An open attempt is a symbolic link whose text names its owner. Making one is exclusive and atomic on NFS, and needs no
free block. When the attempt ends without a result, a JSON record takes the link's place. A result removes them all.
"""

import errno
import os
import socket
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypedDict, Unpack, cast

import psutil

from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_SAME_START_HUNDREDTHS = 150
"""Two readings of one process's start can differ by a second, since the time of boot is given in whole ones."""


def _started(process: psutil.Process) -> int:
    """Hundredths of a second from boot to the start of a process, which setting the clock does not change."""
    return round((process.create_time() - psutil.boot_time()) * 100)


class Owner(NamedTuple):
    """A process that holds a claim."""

    job: str
    """The scheduler's id for its job, or empty outside one."""
    restart: int
    user: int
    pid: int
    started: int
    host: str

    @classmethod
    def me(cls, job: str = "", restart: int = 0) -> "Owner":
        return cls(job, restart, os.getuid(), os.getpid(), _started(psutil.Process()), socket.gethostname())

    @classmethod
    def parse(cls, text: str) -> "Owner | None":
        try:
            job, restart, user, pid, started, host = text.split(" ", 5)
            return cls(job, int(restart), int(user), int(pid), int(started), host)
        except ValueError:
            return None

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @property
    def name(self) -> str:
        """Its job's name in results and among the logs."""
        return self.job or f"{self.host}-{self.pid}"

    def process_alive(self) -> bool | None:
        """None if it is on another host."""
        if self.host != socket.gethostname():
            return None
        try:
            process = psutil.Process(self.pid)
            is_the_same = abs(_started(process) - self.started) <= _SAME_START_HUNDREDTHS
            return is_the_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return None


class Circumstances(TypedDict, total=False):
    """What else may be known of an attempt that ended. A later release may store more."""

    traceback: str
    steps: int | None
    """How far it had come."""
    progressed: bool
    """Whether it saved at a step that no earlier attempt stopped at."""
    memory_gb: float | None
    """What its job had."""
    time_minutes: int | None
    refused: bool
    """Whether the site refused the job that this attempt needed."""
    seconds: float
    cpus: float
    gpus: float
    """The run's share of its job, which it had for `seconds`. These three are absent if its worker died."""
    host: str
    node: str
    """The scheduler's name for the host."""
    cluster: str
    deadline: float
    """When its job's time limit falls, in seconds since the epoch."""
    job: str
    log: str
    """The job's log, from the store's root."""
    code: str


class Ending(Circumstances):
    """The stored record of an attempt that gave no result."""

    cause: str
    """A key of `sentlm.sweep.state.causes.CAUSES`."""
    summary: str
    """Failures are grouped by it, so it holds nothing peculiar to one run."""
    message: str


@dataclass(slots=True)
class Attempt:
    """One try at a run: a claim while it is open, and a record once it has ended without a result."""

    number: int
    owner: Owner | None = None
    """Set while it is open."""
    record: Ending | None = None
    """Set once it has ended."""


def ending(cause: str, summary: str, message: str = "", **more: Unpack[Circumstances]) -> Ending:
    """The record of an attempt that gave no result."""
    return {"cause": cause, "summary": summary, "message": message, **more}


@atomic.retried
def link_exclusively(text: str, path: str) -> bool:
    """Make a symbolic link that holds a text. True for the one caller that made it."""
    try:
        os.symlink(text, path)
    except FileNotFoundError:
        atomic.make_folder(os.path.dirname(path))
        return link_exclusively(text, path)
    except FileExistsError:
        return link_text(path) == text  # NFS can lose the reply to a call that succeeded
    return True


@atomic.retried
def link_text(path: str) -> str | None:
    """None if there is no link at `path`."""
    try:
        return os.readlink(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL):
            raise
        return None


_text_of = lru_cache(maxsize=1)(Owner.__str__)
"""All the claims of a process have the same text."""


def claim(store: Store, run_id: str, number: int, owner: Owner) -> bool:
    """Open an attempt. False if another process has opened one of that number."""
    return link_exclusively(_text_of(owner), store.attempt(run_id, number))


def give_back(store: Store, run_id: str, number: int, owner: Owner) -> None:
    """Undo a claim, as if the attempt had never begun."""
    path = store.attempt(run_id, number)
    if link_text(path) == str(owner):
        atomic.remove(path)


@atomic.retried
def read(store: Store, run_id: str, number: int) -> Attempt | None:
    path = store.attempt(run_id, number)
    try:
        if owner := Owner.parse(os.readlink(path)):
            return Attempt(number, owner=owner)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if error.errno != errno.EINVAL:  # which says that it is not a link
            raise
        record = atomic.read_json(path)
        if isinstance(record, dict) and record.keys() >= Ending.__required_keys__:
            return Attempt(number, record=cast(Ending, record))
    return Attempt(number, record=ending("lost", "the record of the attempt is damaged"))


def history(store: Store, run_id: str) -> list[Attempt]:
    """A run's attempts, oldest first."""
    found: list[Attempt] = []
    while attempt := read(store, run_id, len(found) + 1):
        found.append(attempt)
    return found


def attempted(store: Store) -> set[str]:
    """The ids of the runs that have a history."""
    found: set[str] = set()
    for shard in atomic.names(store.attempts):
        names = atomic.names(f"{store.attempts}/{shard}")
        found.update(name.removesuffix(".1") for name in names if name.endswith(".1"))
    return found


def end(store: Store, run_id: str, number: int, record: Ending) -> None:
    """Put an attempt's record in the place of its claim."""
    atomic.write_json(store.attempt(run_id, number), record)


def _holds_a_file(folder: atomic.StrPath) -> bool:
    paths = (os.path.join(folder, name) for name in atomic.names(folder))
    return any(os.path.islink(path) or not os.path.isdir(path) or _holds_a_file(path) for path in paths)


def has_saved(store: Store, run_id: str, number: int) -> bool:
    """Whether an attempt left a checkpoint that this user can read, and that no purge has emptied."""
    try:
        return _holds_a_file(store.checkpoints(run_id, number))
    except PermissionError:
        return False


def clear_folders(store: Store, run_id: str, number: int) -> None:
    """See that an attempt starts with nothing of an earlier try under the same number."""
    scratch = store.scratch_of(run_id)
    if atomic.exists(scratch):
        for folder in (store.staging, store.checkpoints, store.exchange):
            atomic.discard(folder(run_id, number))
    elif atomic.shared_bits(scratch):  # the run itself would make it with its own umask
        atomic.make_folder(scratch)


def clear(store: Store, run_id: str, last: int) -> None:
    """Remove a history from its end, so that what a kill leaves of it has no gap."""
    for number in range(last, 0, -1):
        atomic.remove(store.attempt(run_id, number))
