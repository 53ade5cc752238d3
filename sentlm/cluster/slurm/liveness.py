"""Whether the owner of a claim is alive, and how a dead one ended.

Liveness comes from `squeue` alone, or from the process itself if it is in no job. `sacct` and logs explain a death.
"""

import os
import re
import shutil
import time
from collections.abc import Iterable
from functools import cached_property

from sentlm.cluster.slurm import commands, squeue
from sentlm.cluster.slurm.commands import Slurm, SlurmError
from sentlm.cluster.slurm.squeue import QueuedJob
from sentlm.sweep.store import logs
from sentlm.sweep.store.attempts import Ending, Owner, ending
from sentlm.sweep.store.paths import Store

_CANCELLED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT|^CANCELLED by", re.M)
_EXPLANATIONS: list[tuple[re.Pattern[str], str, str]] = [
    (re.compile(r"Exceeded (job|step) memory limit|oom[-_]kill|^OUT_OF_MEMORY", re.M), "memory", "out of memory"),
    (re.compile(r"DUE TO TIME LIMIT|^TIMEOUT", re.M), "time", "out of time"),
    (re.compile(r"DUE TO NODE FAILURE|^NODE_FAIL|^BOOT_FAIL", re.M), "lost", "its node was lost"),
    (re.compile(r"DUE TO (PREEMPTION|JOB REQUEUE)|^PREEMPTED|^REQUEUED", re.M), "interrupted", "preempted"),
    (_CANCELLED, "interrupted", "its job was cancelled"),
]
_SURELY_GONE_SECONDS = 600
"""How long after its end a job that cannot be seen may still be saving, with room for clocks that differ."""


def ending_in(text: str) -> Ending | None:
    """What Slurm's words in a log, or a state from sacct, say of how a job ended."""
    return next((ending(cause, summary) for pattern, cause, summary in _EXPLANATIONS if pattern.search(text)), None)


def was_cancelled(text: str) -> bool:
    """Whether somebody cancelled the job. Slurm's line for a time limit or a preemption starts in the same way."""
    matching = [pattern for pattern, _, _ in _EXPLANATIONS if pattern.search(text)]
    return matching == [_CANCELLED]


class JobLiveness:
    """Slurm's jobs at one moment, which comes after the claims were read."""

    def __init__(
        self,
        store: Store,
        owners: Iterable[Owner],
        slurm: Slurm = Slurm(),  # noqa: B008
        *,
        users: Iterable[int] = (),
        always: bool = False,
    ) -> None:
        """Slurm is asked if an owner is one of its jobs, or `always`. It is asked about these `users` too."""
        self._store, self._slurm = store, slurm
        self._explanations: dict[tuple[str, int], Ending] = {}
        self._other_clusters: dict[str, JobLiveness] = {}
        self.jobs: dict[str, QueuedJob] = {}
        self.error: SlurmError | None = None
        in_jobs = {owner.user for owner in owners if owner.job}
        self._users = {*users, *in_jobs}
        if in_jobs or always:
            try:
                self.jobs = {job.id: job for job in squeue.of_users(slurm, self._users)}
            except SlurmError as error:
                self.error = error

    @cached_property
    def hidden(self) -> set[int]:
        """The users whose jobs cannot be seen from here."""
        try:
            return squeue.hidden_users(self._slurm, self._users, self.jobs.values())
        except SlurmError:
            return self._users - {os.getuid()}

    def alive(self, owner: Owner) -> bool | None:
        if not owner.job:
            return owner.process_alive()
        if self.error:
            return None
        if job := self.jobs.get(owner.job):
            return job.started and job.restart <= owner.restart
        facts, _ = logs.of_start(self._store.log(owner.job), owner.restart)
        cluster = facts.get("cluster", self._slurm.cluster)
        if cluster != self._slurm.cluster:
            if cluster not in self._other_clusters:
                other = JobLiveness(self._store, (), Slurm(cluster), users=self._users, always=True)
                self._other_clusters[cluster] = other
            return self._other_clusters[cluster].alive(owner)
        if owner.user in self.hidden and not self._log_shows_its_end(owner):
            return None
        return False

    def _log_shows_its_end(self, owner: Owner) -> bool:
        """Its job has started again, is past its time limit, or was ended by Slurm a while ago."""
        log, long_ago = self._store.log(owner.job), time.time() - _SURELY_GONE_SECONDS
        facts, text = logs.of_start(log, owner.restart)
        if logs.of_start(log, owner.restart + 1)[0] or facts.get("deadline", time.time()) < long_ago:
            return True
        return ending_in(text) is not None and log.stat().st_mtime < long_ago

    def explain(self, owner: Owner) -> Ending:
        key = (owner.name, owner.restart)
        if key not in self._explanations:
            log = self._store.log(owner.name)
            facts, text = logs.of_start(log, owner.restart)
            record = ending("lost", "its worker was killed")
            if owner.job:
                slurm = Slurm(facts.get("cluster", self._slurm.cluster))
                record = ending_in(text) or ending_in(_accounted(slurm, owner)) or ending("lost", "its job vanished")
            where = str(log.relative_to(self._store.root))
            self._explanations[key] = {**record, **facts, "log": where, "job": owner.name}
        return self._explanations[key]


def _accounted(slurm: Slurm, owner: Owner) -> str:
    """The state in which sacct has this start of the job."""
    if not shutil.which("sacct"):
        return ""
    states = slurm.try_call("sacct", "-nPXD", "--format=State", f"--jobs={owner.job}").splitlines()
    return states[min(owner.restart, len(states) - 1)] if states else ""


def held_by(slurm: Slurm, array: str) -> dict[str, float]:
    """The seconds for which each job of an ended array held its nodes. The queue knows at once, sacct later."""
    columns = "--Format=JobArrayID:|,TimeUsed:"
    text = slurm.try_call("squeue", "--noheader", "--array", "--all", columns, "--states=all", f"--jobs={array}")
    if not re.search(r"^\d", text, re.MULTILINE) and shutil.which("sacct"):
        text = slurm.try_call("sacct", "-nPX", "--format=JobID,Elapsed", f"--jobs={array}")
    rows = re.findall(r"^([\d_]+)\|([\d-]+:[\d:]+)", text, re.MULTILINE)
    return {job: commands.seconds(elapsed) for job, elapsed in rows}
