"""What a sweep's jobs have spent, over all its launches, and the budget that they may spend.

Each start of a job keeps one empty file, and renames it as it goes, to `JOB+CPU+GPU` in milliseconds. So one listing
gives the total, and a job that is killed has left nearly all of its share on record.
"""

import contextlib
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_ENTRY = re.compile(r"(?P<job>.+)\+(?P<cpu>\d+)\+(?P<gpu>\d+)")
_MILLISECONDS_AN_HOUR = 3_600_000
LIMITS = ("max_cpu_hours", "max_gpu_hours")
"""The keys of a budget, in the order of the fields of `Hours`."""


class Hours(NamedTuple):
    """CPU and GPU hours, or the CPUs and GPUs that are held for an hour."""

    cpu: float = 0.0
    gpu: float = 0.0

    def plus(self, other: "Hours", times: float = 1.0) -> "Hours":
        return Hours(self.cpu + other.cpu * times, self.gpu + other.gpu * times)


class Account(NamedTuple):
    """What a sweep has spent, and what it may."""

    spent: Hours
    budget: Hours
    """Infinite where there is no limit."""

    @property
    def used_up(self) -> list[str]:
        """`cpu`, `gpu`, both or neither."""
        return [unit for unit, spent, most in zip(Hours._fields, self.spent, self.budget, strict=True) if spent >= most]


def spent(store: Store, sweep: str, *, without: str = "") -> Hours:
    by_job: dict[str, tuple[int, int]] = {}
    for name in atomic.names(store.spent(sweep)):
        match = _ENTRY.fullmatch(name)
        if match is None or match["job"] == without:
            continue
        job, milliseconds = match["job"], (int(match["cpu"]), int(match["gpu"]))
        # A listing can show a file under its old name and its new one.
        by_job[job] = max(by_job.get(job, (0, 0)), milliseconds)
    return Hours(
        cpu=sum(cpu for cpu, _ in by_job.values()) / _MILLISECONDS_AN_HOUR,
        gpu=sum(gpu for _, gpu in by_job.values()) / _MILLISECONDS_AN_HOUR,
    )


def note(store: Store, sweep: str, job: str, hours: Hours, earlier: Path | None = None) -> Path:
    """Put on record all that a job has spent. `earlier` is what the last call for this job gave."""
    cpu, gpu = round(hours.cpu * _MILLISECONDS_AN_HOUR), round(hours.gpu * _MILLISECONDS_AN_HOUR)
    path = store.spent(sweep) / f"{job}+{cpu}+{gpu}"
    if earlier:
        with contextlib.suppress(FileNotFoundError):
            return earlier.rename(path)
    atomic.make_folder(path.parent)
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
    atomic.share(path)
    return path


def _read_budget(store: Store, sweep: str, part: str) -> dict[str, float]:
    stored = atomic.read_json(store.budget(sweep)) or {}
    return {key: math.inf if hours is None else hours for key, hours in stored.get(part, {}).items()}


def given(store: Store, sweep: str) -> dict[str, float]:
    """The limits that commands have set. They hold until another command replaces them."""
    return _read_budget(store, sweep, "given")


def as_budget(limits: Mapping[str, float]) -> Hours:
    return Hours(*(limits.get(key, math.inf) for key in LIMITS))


def budget(store: Store, sweep: str) -> Hours:
    return as_budget(_read_budget(store, sweep, "limits"))


def set_budget(store: Store, sweep: str, limits: Mapping[str, float], by_commands: Mapping[str, float]) -> None:
    """It is kept beside the launches, so that it reaches the jobs that are running. Infinity is stored as null."""
    if limits or atomic.exists(store.budget(sweep)):
        atomic.write_json(store.budget(sweep), {"limits": limits, "given": by_commands})


def account(store: Store, sweep: str) -> Account:
    return Account(spent(store, sweep), budget(store, sweep))


def left(store: Store, sweep: str) -> Hours:
    """What the budget still allows. Infinite where there is no limit."""
    most = budget(store, sweep)
    return most.plus(spent(store, sweep), -1) if min(most) < math.inf else most
