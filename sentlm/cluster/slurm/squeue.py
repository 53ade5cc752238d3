"""The jobs in Slurm's queue: reading them, what their names say of their role, and what their reasons to wait mean."""

import hashlib
import math
import os
import re
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from sentlm.cluster.facts import Job, Phase, Role
from sentlm.cluster.slurm import commands
from sentlm.cluster.slurm.commands import Slurm
from sentlm.sweep.store.paths import Store

_FIELDS = "JobArrayID:|,State:|,RestartCnt:|,TimeLeft:|,UserID:|,Account:|,QOS:|,Partition:|,Reason:|,Name:|"
_TEXT = r"([^|\n]*)\|"
_ROW = re.compile(rf"^(\d+(?:_\d+)?)\|([A-Z_]+)\|(\d+)\|{_TEXT}(\d+)\|{_TEXT * 4}(.*)\|$", re.MULTILINE)
_STARTED = {"RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"}
_FAILED_LAUNCH = re.compile(r"requeued.held|requeued.in.held.state|JobHoldMaxRequeue")
_PASSING = {
    "Priority": "other jobs are ahead",
    "Resources": "waiting for free nodes",
    "BeginTime": "requeued, starting soon",
    "None": "just submitted",
    "JobHeldUser": "held; `scontrol release` frees them",
    "JobHeldAdmin": "held by an administrator",
    "PartitionDown": "the partition is down",
    "PartitionNodeLimit": "too few of the partition's nodes are in service",
}
_WRONG_NODE_COUNT = "the site does not allow this number of `nodes`"
_LASTING = [
    (r"QOSMinGRES", "the QOS demands more GPUs: set `gpus`, or another `qos`"),
    (r"QOSMin.*", "the QOS demands a larger job: raise `cpus`, `memory_gb` or `nodes`, or set another `qos`"),
    (r"PartitionTimeLimit", "time_minutes is above the partition's limit"),
    (r"\w+Max(WallDuration|\w+Minutes)PerJob\w*", "the job is longer than the site allows: lower `time_minutes`"),
    (r"\w+MaxCpuPer(Job|Node)\w*", "the job has more CPUs than the site allows: lower `cpus`"),
    (r"\w+MaxMem\w*Per(Job|Node)|MaxMemPerLimit", "the job has more memory than the site allows: lower `memory_gb`"),
    (r"\w+MaxGRESPer(Job|Node)", "the job has more GPUs than the site allows: lower `gpus`"),
    (r"\w+MaxNodePerJobLimit", _WRONG_NODE_COUNT),
    (r"(QOS|Assoc)Max\w+Per(Job|Node)", "the job is larger than the site allows: ask for less"),
    (r"Invalid(Account|QOS)|(Account|QOS)NotAllowed|Job's.(account|QOS).not.*", "set another `account` or `qos`"),
    (r"BadConstraints|PartitionConfig", "no node of the partition can run such a job: check `constraint` and sizes"),
]


class QueuedJob(NamedTuple):
    """One row of squeue."""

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
    breaks_node_limits: bool = False
    """Whether it waits because its partition never runs a job of that many nodes."""

    @property
    def array(self) -> str:
        return array_of(self.id)

    @property
    def started(self) -> bool:
        return self.state in _STARTED


def _seconds_left(text: str) -> float | None:
    if text == "INVALID":  # the job is past its limit
        return 0
    return None if text == "NOT_SET" else commands.seconds(text)


def jobs(slurm: Slurm, *selection: str) -> list[QueuedJob]:
    """The jobs that these flags select. Rows of another shape, as an odd job name can cause, are passed over."""
    text = slurm.call("squeue", "--noheader", "--array", "--all", f"--Format={_FIELDS}", *selection)
    rows = [
        QueuedJob(job, state, int(restart), _seconds_left(left), int(user), *rest)
        for job, state, restart, left, user, *rest in _ROW.findall(text)
    ]
    if limited := {row.array for row in rows if row.reason == "PartitionNodeLimit"}:
        lasting = _breaking_node_limits(slurm, limited)
        rows = [row._replace(breaks_node_limits=row.array in lasting) for row in rows]
    return rows


def _breaking_node_limits(slurm: Slurm, arrays: Iterable[str]) -> set[str]:
    """Those of these jobs that ask for more or fewer nodes than their partition ever gives.

    Slurm gives them the same reason as jobs whose nodes are only down or drained for now.
    """
    limits = {}
    for line in slurm.try_call("scontrol", "--all", "--oneliner", "show", "partition").splitlines():
        fields = dict(re.findall(r"(\S+?)=(\S*)", line))
        most = [int(fields[key]) for key in ("MaxNodes", "TotalNodes") if fields.get(key, "").isdecimal()]
        limits[fields.get("PartitionName")] = (int(fields.get("MinNodes", 0)), min(most, default=math.inf))
    columns = "--Format=ArrayJobID:|,Partition:|,NumNodes:|"
    text = slurm.try_call("squeue", "--noheader", "--all", "--states=PENDING", columns, f"--jobs={','.join(arrays)}")
    return {
        array
        for array, partition, nodes in re.findall(r"^(\d+)\|([^|\n]*)\|(\d+)", text, re.MULTILINE)
        if partition in limits and not limits[partition][0] <= int(nodes) <= limits[partition][1]
    }


def of_users(slurm: Slurm, users: Iterable[int]) -> list[QueuedJob]:
    """The jobs of this user and of those. Asked for several at once, squeue would fetch everybody's."""
    return [job for user in sorted({os.getuid(), *users}) for job in jobs(slurm, f"--user={user}")]


def named(slurm: Slurm, *names: str, ended_too: bool = False) -> list[QueuedJob]:
    """This user's jobs that have one of these names."""
    states = ["--states=all"] if ended_too else []
    return jobs(slurm, f"--user={os.getuid()}", f"--name={','.join(names)}", *states)


def failed_on(slurm: Slurm, array: str) -> dict[str, str]:
    """The node of each job of an array that has failed. The queue knows at once and for some minutes, sacct later."""
    text = slurm.try_call(
        "squeue", "--noheader", "--array", "--all", "--Format=JobArrayID:|,NodeList:|,State:", "-tall", f"-j{array}"
    )
    if not re.search(r"^\d", text, re.MULTILINE) and shutil.which("sacct"):
        text = slurm.try_call("sacct", "-nPX", "--format=JobID,NodeList,State", f"--jobs={array}")
    return dict(re.findall(r"^([\d_]+)\|([\w.-]+)\|FAILED", text, re.MULTILINE))


def hidden_users(slurm: Slurm, users: Iterable[int], visible: Iterable[QueuedJob]) -> set[int]:
    """Those of these users whose jobs the site may be hiding from this one."""
    unseen = set(users) - {os.getuid()} - {job.user for job in visible}
    if unseen and os.getuid() != 0 and "jobs" in slurm.configuration().get("PrivateData", ""):
        return unseen
    return set()


def _stem(store: Store, sweep: str) -> str:
    """The start of the names of this sweep's jobs in this store, and of no other job."""
    token = hashlib.sha256(f"{store.root}\n{sweep}".encode(errors="surrogateescape")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', sweep)[:24]}.{token}"


def job_name(store: Store, sweep: str, role: Role, batch: int | None = None, result: str | None = None) -> str:
    """The name of a job, from which `of_sweep` reads its role and its batch."""
    endings = {Role.WORKER: batch, Role.FOLLOWER: f"{batch}.next", Role.POLL: "poll", Role.WATCHDOG: "watchdog"}
    return f"{_stem(store, sweep)}.{endings.get(role, result)}"


def of_sweep(store: Store, sweep: str, queued: Iterable[QueuedJob]) -> list[Job]:
    """Those of these jobs that are the sweep's."""
    stem = _stem(store, sweep)
    return [_as_job(job, job.name[len(stem) + 1 :]) for job in queued if job.name.startswith(stem)]


def _as_job(job: QueuedJob, end_of_name: str) -> Job:
    number, _, rest = end_of_name.partition(".")
    if number.isdecimal():
        role, batch = Role.FOLLOWER if rest else Role.WORKER, int(number)
    else:
        role, batch = {"poll": Role.POLL, "watchdog": Role.WATCHDOG}.get(end_of_name, Role.LAST), None
    remedy = next((remedy for pattern, remedy in _LASTING if re.fullmatch(pattern, job.reason)), None)
    if job.breaks_node_limits:
        remedy = _WRONG_NODE_COUNT
    phase, meaning = Phase.WAITING, remedy or _PASSING.get(job.reason)
    if job.started:
        phase = Phase.STARTED
    elif job.state in ("REQUEUE_HOLD", "SPECIAL_EXIT") or _FAILED_LAUNCH.search(job.reason):
        phase, meaning = Phase.HELD, "it could not be launched, and sentlm will replace it"
    elif remedy and "," not in job.partition:  # with several partitions, the reason may hold for only one of them
        phase = Phase.NEVER_STARTS
    return Job(
        id=job.id,
        role=role,
        phase=phase,
        batch=batch,
        name=job.name,
        state=job.state,
        reason=job.reason,
        explanation=f"{job.reason}: {meaning}" if meaning else job.reason,
    )


def array_of(job: str) -> str:
    """The id of an element's array, or a plain job's own."""
    return job.partition("_")[0]
