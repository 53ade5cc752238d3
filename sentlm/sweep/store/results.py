"""Reads the JSON that each finished run leaves. A run is done when, and only when, that file is there and valid."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NotRequired, TypedDict

import orjson

from sentlm import atomic
from sentlm.sweep.store.paths import FORMAT, Store

RESULT_NAME = re.compile(r"[0-9a-f]{16}\.json")


class Result(TypedDict):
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
    peak_memory_mb: float
    artifact_bytes: int
    cpus: float
    gpus: float
    """The run's share of its job."""
    finished: str
    versions: dict[str, str]
    code: str
    host: str
    job: str
    attempt: int
    log: str
    """The job's log, from the store's root."""


def parse(content: bytes, run_id: str) -> Result | None:
    """The result in these bytes, if they hold a valid one of that run."""
    try:
        found = orjson.loads(content)
        valid = found["format"] == FORMAT and found["id"] == run_id and isinstance(found["metrics"], dict)
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return None
    return found if valid and found.keys() >= Result.__required_keys__ else None


def read(store: Store, run_id: str) -> Result | None:
    try:
        descriptor = os.open(store.result(run_id), os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        content = os.read(descriptor, 16384)
        if len(content) == 16384:
            while more := os.read(descriptor, 1 << 20):
                content += more
    except IsADirectoryError:
        return None
    finally:
        os.close(descriptor)
    return parse(content, run_id)


def _names(store: Store) -> Iterator[tuple[str, str]]:
    for shard in atomic.names(store.results):
        for name in atomic.names(f"{store.results}/{shard}"):
            yield shard, name


def present(store: Store) -> set[str]:
    """The ids that have a result file, valid or not. It opens none of them."""
    return {name[:-5] for shard, name in _names(store) if name.endswith(".json") and name[:2] == shard}


def foreign(store: Store) -> list[str]:
    """The JSON files among the results that are not named as a result is."""
    loose = [f"{store.results}/{name}" for name in atomic.names(store.results) if name.endswith(".json")]
    return sorted(
        loose
        + [
            f"{store.results}/{shard}/{name}"
            for shard, name in _names(store)
            if name.endswith(".json") and not (name[:2] == shard and RESULT_NAME.fullmatch(name))
        ]
    )


def scan(store: Store, ids: Iterable[str]) -> Iterator[tuple[str, Result | None]]:
    """Each of these runs that has a result file, with its result, or None if the file is damaged."""
    there = present(store)
    return ((run_id, read(store, run_id)) for run_id in ids if run_id in there)
