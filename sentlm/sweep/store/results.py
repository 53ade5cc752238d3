"""Reads the JSON that each finished run leaves. A run is done when, and only when, that file is there and valid."""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import orjson

from sentlm.sweep.store import upgrade
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

FORMAT = 1
"""Of a result, in a store or in an archive."""
RESULT_NAME = re.compile(r"[0-9a-f]{16}\.json")
_FIRST_READ_BYTES = 16384
"""Most results are smaller, and so are read in one call."""


class EarlierAttempts(TypedDict):
    """What the attempts before the one that finished were given. One whose worker died adds no time."""

    attempts: int
    seconds: float
    cpu_seconds: float
    gpu_seconds: float


class Timings(TypedDict):
    """Where the time of the attempt that finished went. Siblings each have those of their whole pass."""

    parts: dict[str, tuple[float, float]]
    """For each part of the work, the units done and their seconds."""
    other_seconds: float


class ResultRevision(TypedDict):
    """The user's code and data that made a result."""

    code: str
    """The digest of the code that the run could reach."""
    reads: str
    """The digest of the list of what it read. It is empty if that is nothing."""
    salt: int
    """The part of its id's salt that is its own."""


class Result(TypedDict):
    """The record of a finished run, as its file has it."""

    format: int
    id: str
    stage: str
    version: Any
    params: dict[str, Any]
    """As spelt by the sweep that ran it. Another sweep's spelling is in that sweep's manifest."""
    needs: dict[str, str]
    inputs: dict[str, Any]
    """The identity of each dataset and model."""
    metrics: dict[str, Any]
    """NaN and infinities are stored as null."""
    details: dict[str, Any]
    seconds: float
    """Wall time of the attempt that finished. Siblings that were done together share theirs equally."""
    cpu_seconds: float
    startup_seconds: NotRequired[float]
    """What the process spent on imports just before this run."""
    timings: NotRequired[Timings]
    peak_memory_mb: float
    """Of the run's process, or of it and its children together where that was seen to be more."""
    artifact_bytes: int
    artifact_files: NotRequired[int]
    predictions: NotRequired[str]
    """The SHA-256 of the run's predictions, if it kept any."""
    device: str | None
    precision: str | None
    """Null where the stage does not say and it cannot be seen."""
    earlier: NotRequired[EarlierAttempts]
    cpus: float
    gpus: float
    """The run's share of its job."""
    finished: str
    versions: dict[str, str]
    """Of sentlm, of Python, and of the main libraries that the run used."""
    packages: NotRequired[str]
    """The digest of the list of all the packages that its Python had."""
    commit: NotRequired[str]
    """The git commit of the project at launch, with `-dirty` if it had changes."""
    code: str
    """The fingerprint of its launch's frozen code."""
    revision: NotRequired[ResultRevision]
    fault: NotRequired[str]
    """A fault of the release that made it, for which it must be done again. It is set as the record is read."""
    host: str
    job: str
    attempt: int
    log: str
    """The job's log, from the store's root."""


_KEYS_OF_EVERY_RELEASE = Result.__required_keys__ - {"device", "precision"}


class Origin(NamedTuple):
    """All that decides whether a result counts today. Thousands of results share one."""

    salt: int = 0
    code: str = ""
    reads: str = ""
    fault: str = ""

    @staticmethod
    def text_of(result: Result) -> str:
        """A result's origin as one text, for the index. It is empty for most runs of built-in stages."""
        revision = result.get("revision")
        if not isinstance(revision, dict):
            return f"0   {result['fault']}" if "fault" in result else ""
        return sys.intern(f"{revision.get('salt')} {revision.get('code')} {revision.get('reads')} ")

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Origin":
        """The origin that `text_of` wrote."""
        salt, *others = text.split(" ", 3)
        return Origin(int(salt) if salt.isdecimal() else 0, *others)


def details_of(result: Result | None) -> dict[str, Any]:
    return result["details"] if result and isinstance(result["details"], dict) else {}


def parse(content: bytes, run_id: str) -> Result | None:
    """The result in these bytes, if they hold a valid one of that run."""
    try:
        stored = orjson.loads(content)
        valid = stored["format"] == FORMAT and stored["id"] == run_id and isinstance(stored["metrics"], dict)
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return None
    if not (valid and stored.keys() >= _KEYS_OF_EVERY_RELEASE):
        return None
    return cast(Result, upgrade.result(stored))


@atomic.retried
def read(store: Store, run_id: str) -> Result | None:
    """A run's result, or None if its file is absent or damaged."""
    try:
        descriptor = os.open(store.result(run_id), os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        content = os.read(descriptor, _FIRST_READ_BYTES)
        if len(content) == _FIRST_READ_BYTES:
            while more := os.read(descriptor, 1 << 20):
                content += more
    except IsADirectoryError:
        return None
    finally:
        os.close(descriptor)
    return parse(content, run_id)


def read_if_allowed(store: Store, run_id: str) -> Result | None:
    """As `read`, but None too for a file that another user keeps private."""
    try:
        return read(store, run_id)
    except PermissionError:
        return None


def read_predictions(store: Store, result: Result) -> bytes | None:
    """The predictions that belong to this very result, if they are there."""
    if "predictions" not in result:
        return None
    content = atomic.read(store.predictions(result["id"]))
    if content is None or hashlib.sha256(content).hexdigest() != result["predictions"]:
        return None
    return content


def set_aside(store: Store, run_id: str) -> None:
    """Move a result and its predictions out of the way, and keep them."""
    atomic.make_folder(store.set_aside)
    name = f"{run_id}.{os.urandom(3).hex()}"
    for path, ending in ((store.predictions(run_id), "bin"), (store.result(run_id), "json")):
        with contextlib.suppress(FileNotFoundError):
            atomic.retried(os.replace)(path, store.set_aside / f"{name}.{ending}")


def _names(store: Store) -> Iterator[tuple[str, str]]:
    for shard in atomic.names(store.results):
        for name in atomic.names(f"{store.results}/{shard}"):
            yield shard, name


def present(store: Store) -> set[str]:
    """The ids that have a result file, valid or not. It opens none of them."""
    return {name[:-5] for shard, name in _names(store) if name.endswith(".json") and name[:2] == shard}


def present_and_foreign(store: Store) -> tuple[set[str], list[str]]:
    """As `present`, and the JSON files among the results that are not named as a result is."""
    ids = set()
    foreign = [f"{store.results}/{name}" for name in atomic.names(store.results) if name.endswith(".json")]
    for shard, name in _names(store):
        if name[:2] == shard and RESULT_NAME.fullmatch(name):
            ids.add(name[:-5])
        elif name.endswith(".json"):
            foreign.append(f"{store.results}/{shard}/{name}")
    return ids, sorted(foreign)


def scan(store: Store, ids: Iterable[str]) -> Iterator[tuple[str, Result | None]]:
    """Each of these runs that has a result file, with its result, or None if the file is damaged."""
    with_a_file = present(store)
    return ((run_id, read(store, run_id)) for run_id in ids if run_id in with_a_file)
