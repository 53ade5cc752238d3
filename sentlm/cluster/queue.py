"""The jobs in the queue, and from them who is alive. `sacct` and the logs only explain a death."""

import os
import re
import shutil
import time
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from sentlm.cluster import slurm_commands
from sentlm.sweep.store import logs
from sentlm.sweep.store.attempts import Cause, Ending, Owner, ending
from sentlm.sweep.store.paths import Store

_FIELDS = "JobArrayID:|,State:|,RestartCnt:|,TimeLeft:|,UserID:|,Account:|,QOS:|,Partition:|,Reason:|,Name:|"
_TEXT = r"([^|\n]*)\|"
_ROW = re.compile(rf"^(\d+(?:_\d+)?)\|([A-Z_]+)\|(\d+)\|{_TEXT}(\d+)\|{_TEXT * 4}(.*)\|$", re.MULTILINE)
_STARTED = {"RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"}
_CANCELLED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT|^CANCELLED by", re.M)
_EXPLANATIONS: list[tuple[re.Pattern[str], Cause, str]] = [
    (re.compile(r"Exceeded (job|step) memory limit|oom[-_]kill|^OUT_OF_MEMORY", re.M), "memory", "out of memory"),
    (re.compile(r"DUE TO TIME LIMIT|^TIMEOUT", re.M), "time", "out of time"),
    (re.compile(r"DUE TO NODE FAILURE|^NODE_FAIL|^BOOT_FAIL", re.M), "lost", "its node was lost"),
    (re.compile(r"DUE TO (PREEMPTION|JOB REQUEUE)|^PREEMPTED|^REQUEUED", re.M), "interrupted", "preempted"),
    (_CANCELLED, "interrupted", "its job was cancelled"),
]
_SURELY_GONE_SECONDS = 600
"""How long after its end a job that cannot be seen may still be saving, with room for clocks that differ."""


class Job(NamedTuple):
    id: str
    state: str
    restart: int
    seconds_left: float | None
    """None if Slurm does not say."""
    user: int
    account: str
    qos: str
    partition: str
    reason: str
    name: str

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    @property
    def started(self) -> bool:
        return self.state in _STARTED

    @property
    def is_worker(self) -> bool:
        """Of a sweep's jobs, only the workers have a name that ends in a number, their batch's."""
        return self.name.rpartition(".")[2].isdecimal()


def _seconds_left(text: str) -> float | None:
    if text == "INVALID":  # the job is past its limit
        return 0
    return None if text == "NOT_SET" else slurm_commands.seconds(text)


def jobs(*selection: str) -> list[Job]:
    """Rows of another shape, as an odd job name can cause, are passed over."""
    text = slurm_commands.call("squeue", "--noheader", "--array", "--all", f"--Format={_FIELDS}", *selection)
    return [
        Job(job, state, int(restart), _seconds_left(left), int(user), *rest)
        for job, state, restart, left, user, *rest in _ROW.findall(text)
    ]


def of_users(users: Iterable[int]) -> list[Job]:
    """The jobs of this user and of those. Asked for several at once, squeue would fetch everybody's."""
    return [job for user in sorted({os.getuid(), *users}) for job in jobs(f"--user={user}")]


def named(*names: str, ended_too: bool = False) -> list[Job]:
    states = ["--states=all"] if ended_too else []
    return jobs(f"--user={os.getuid()}", f"--name={','.join(names)}", *states)


def failed_on(array: str) -> dict[str, str]:
    """The node of each job of an array that has failed. The queue knows at once and for some minutes, sacct later."""
    text = slurm_commands.try_call(
        "squeue", "--noheader", "--array", "--all", "--Format=JobArrayID:|,NodeList:|,State:", "-tall", f"-j{array}"
    )
    if not re.search(r"^\d", text, re.MULTILINE) and shutil.which("sacct"):
        text = slurm_commands.try_call("sacct", "-nPX", "--format=JobID,NodeList,State", f"--jobs={array}")
    return dict(re.findall(r"^([\d_]+)\|([\w.-]+)\|FAILED", text, re.MULTILINE))


def hidden_users(users: Iterable[int], visible: Iterable[Job]) -> set[int]:
    """Those of these users whose jobs the site may be hiding from this one."""
    unseen = set(users) - {os.getuid()} - {job.user for job in visible}
    if unseen and os.getuid() != 0 and "jobs" in slurm_commands.configuration().get("PrivateData", ""):
        return unseen
    return set()


def ending_in(text: str) -> Ending | None:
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
        self._store, self._cluster = store, slurm_commands.cluster()
        self._explanations: dict[tuple[str, int], Ending] = {}
        self._other_clusters: dict[str, Queue] = {}
        self.jobs: dict[str, Job] = {}
        self.error: slurm_commands.SlurmError | None = None
        in_jobs = {owner.user for owner in owners if owner.job}
        self._users = {*users, *in_jobs}
        if in_jobs or always:
            try:
                self.jobs = {job.id: job for job in of_users(self._users)}
            except slurm_commands.SlurmError as error:
                self.error = error

    @cached_property
    def hidden(self) -> set[int]:
        """The users whose jobs cannot be seen from here."""
        try:
            with slurm_commands.on_cluster(self._cluster):
                return hidden_users(self._users, self.jobs.values())
        except slurm_commands.SlurmError:
            return self._users - {os.getuid()}

    def alive(self, owner: Owner) -> bool | None:
        if not owner.job:
            return owner.process_alive()
        if self.error:
            return None
        if job := self.jobs.get(owner.job):
            return job.started and job.restart <= owner.restart
        facts, _ = logs.of_start(self._store.log(owner.job), owner.restart)
        cluster = facts.get("cluster", self._cluster)
        if cluster != self._cluster:
            if cluster not in self._other_clusters:
                with slurm_commands.on_cluster(cluster):
                    self._other_clusters[cluster] = Queue(self._store, (), users=self._users, always=True)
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
                with slurm_commands.on_cluster(facts.get("cluster", self._cluster)):
                    record = ending_in(text) or ending_in(_accounted(owner)) or ending("lost", "its job vanished")
            where = str(log.relative_to(self._store.root))
            self._explanations[key] = {**record, **facts, "log": where, "job": owner.name}
        return self._explanations[key]


def _accounted(owner: Owner) -> str:
    if not shutil.which("sacct"):
        return ""
    states = slurm_commands.try_call("sacct", "-nPXD", "--format=State", f"--jobs={owner.job}").splitlines()
    return states[min(owner.restart, len(states) - 1)] if states else ""
