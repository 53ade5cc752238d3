"""One `squeue` call, and from it who is alive. `sacct` and the logs only explain a death."""

import os
import re
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from sentlm.cluster import slurm_commands
from sentlm.sweep.store import logs
from sentlm.sweep.store.attempts import Cause, Ending, Owner, ending
from sentlm.sweep.store.paths import Store

_FIELDS = "JobArrayID:|,State:|,RestartCnt:|,TimeLeft:|,UserID:|,Reason:|,Name:|"
_ROW = re.compile(r"^(\d+(?:_\d+)?)\|([A-Z_]+)\|(\d+)\|([^|\n]*)\|(\d+)\|([^|\n]*)\|(.*)\|$", re.MULTILINE)
_STARTED = {"RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"}
_CANCELLED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT|^CANCELLED by", re.M)
_EXPLANATIONS: list[tuple[re.Pattern[str], Cause, str]] = [
    (re.compile(r"Exceeded (job|step) memory limit|oom[-_]kill|^OUT_OF_MEMORY", re.M), "memory", "out of memory"),
    (re.compile(r"DUE TO TIME LIMIT|^TIMEOUT", re.M), "time", "out of time"),
    (re.compile(r"DUE TO NODE FAILURE|^NODE_FAIL|^BOOT_FAIL", re.M), "lost", "its node was lost"),
    (re.compile(r"DUE TO (PREEMPTION|JOB REQUEUE)|^PREEMPTED|^REQUEUED", re.M), "interrupted", "preempted"),
    (_CANCELLED, "interrupted", "its job was cancelled"),
]


class Job(NamedTuple):
    id: str
    state: str
    restart: int
    seconds_left: float
    user: int
    reason: str
    name: str

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    @property
    def started(self) -> bool:
        return self.state in _STARTED


def jobs(*selection: str) -> list[Job]:
    """Rows of another shape, as an odd job name can cause, are passed over."""
    text = slurm_commands.call("squeue", "--noheader", "--array", "--all", f"--Format={_FIELDS}", *selection)
    return [
        Job(job, state, int(restart), slurm_commands.seconds(left), int(user), reason, name)
        for job, state, restart, left, user, reason, name in _ROW.findall(text)
    ]


def of_users(users: Iterable[int]) -> list[Job]:
    return jobs(f"--user={','.join(map(str, sorted({os.getuid(), *users})))}")


def explained(text: str) -> Ending | None:
    """What Slurm's words in a log, or a state from sacct, say of how a job ended."""
    return next((ending(cause, summary) for pattern, cause, summary in _EXPLANATIONS if pattern.search(text)), None)


def was_cancelled(text: str) -> bool:
    """Whether somebody cancelled the job. Slurm's line for a time limit or a preemption starts in the same way."""
    matching = [pattern for pattern, _, _ in _EXPLANATIONS if pattern.search(text)]
    return matching == [_CANCELLED]


class Queue:
    """The scheduler's jobs at one moment, which comes after the claims were read."""

    def __init__(
        self, store: Store, owners: Iterable[Owner], *, users: Iterable[int] = (), always: bool = False
    ) -> None:
        """Slurm is asked if an owner is one of its jobs, or `always`."""
        self._store = store
        self._explanations: dict[tuple[str, int], Ending] = {}
        self.jobs: dict[str, Job] = {}
        self.error: slurm_commands.SlurmError | None = None
        in_jobs = {owner.user for owner in owners if owner.job}
        if in_jobs or always:
            try:
                self.jobs = {job.id: job for job in of_users({*users, *in_jobs})}
            except slurm_commands.SlurmError as error:
                self.error = error

    def alive(self, owner: Owner) -> bool | None:
        if not owner.job:
            return owner.process_alive()
        if self.error:
            return None
        job = self.jobs.get(owner.job)
        return job is not None and job.started and job.restart <= owner.restart

    def explain(self, owner: Owner) -> Ending:
        key = (owner.name, owner.restart)
        if key not in self._explanations:
            log = self._store.log(owner.name)
            facts, text = logs.of_start(log, owner.restart)
            record = ending("lost", "its worker was killed")
            if owner.job:
                record = explained(text) or explained(_accounted(owner)) or ending("lost", "its job vanished")
            where = str(log.relative_to(self._store.root))
            self._explanations[key] = {**record, **facts, "log": where, "job": owner.name}
        return self._explanations[key]


def _accounted(owner: Owner) -> str:
    if not shutil.which("sacct"):
        return ""
    states = slurm_commands.attempt("sacct", "-nPXD", "--format=State", f"--jobs={owner.job}").splitlines()
    return states[min(owner.restart, len(states) - 1)] if states else ""
