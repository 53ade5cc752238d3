"""The site's limits, and requests fitted inside them. What cannot be read is found out from sbatch's refusals."""

import getpass
import logging
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sentlm.cluster.slurm import commands
from sentlm.cluster.slurm.commands import Slurm, flag_value
from sentlm.cluster.slurm.sbatch import tasks_per_node
from sentlm.cluster.slurm.squeue import QueuedJob
from sentlm.errors import InputError, unknown
from sentlm.sweep.store.settings import CAP_FACTOR, Resources

DEFAULT_MINUTES = 240
_log = logging.getLogger(__name__)
_Row = dict[str, str]
_SUBMIT_LIMITS = ("maxsubmit", "grpsubmit", "maxsubmitpu", "maxsubmitpa")
_SIZE_LIMITS = {
    "maxtres": "MaxTRESPerJob",
    "maxtrespernode": "MaxTRESPerNode",
    "maxtrespu": "MaxTRESPerUser",
    "maxtrespa": "MaxTRESPerAccount",
    "grptres": "GrpTRES",
}
_ASSOCIATION_COLUMNS = "account,partition,maxsubmit,grpsubmit,maxwall,defaultqos,qos,maxtres,maxtrespernode,grptres"
_QOS_COLUMNS = f"name,flags,gracetime,maxsubmitpu,maxsubmitpa,grpsubmit,maxwall,mintres,{','.join(_SIZE_LIMITS)}"
_MEGABYTES = {"K": 1 / 1024, "": 1, "M": 1, "G": 1024, "T": 1024**2, "P": 1024**3}
_KEYS = {"cpu": "cpus", "mem": "memory_gb", "node": "nodes"}
"""The profile's key for each of Slurm's trackable resources (TRES), but for GPUs."""


class Placement(NamedTuple):
    """Where Slurm will put a job."""

    account: str
    qos: str
    partition: str


def _number(text: str | None) -> float:
    """A limit as Slurm prints it. One that is absent or UNLIMITED is infinite."""
    return int(text) if text and text.isdecimal() else math.inf


def _table(slurm: Slurm, kind: str, columns: str, *filters: str) -> list[_Row]:
    """Rows from the accounting database; none where there is no accounting."""
    if not shutil.which("sacctmgr"):
        return []
    text = slurm.try_call("sacctmgr", "-nP", "show", kind, *filters, f"format={columns}")
    rows = (line.split("|") for line in text.splitlines())
    return [dict(zip(columns.split(","), row, strict=True)) for row in rows if len(row) == columns.count(",") + 1]


def _amounts(text: str) -> dict[str, float]:
    """From `cpu=2,mem=1.50G`, with memory in megabytes."""
    found = re.findall(r"([^,=]+)=([\d.]+)([KMGTP]?)", text)
    return {name: float(number) * _MEGABYTES[unit] for name, number, unit in found}


def _option(resources: Resources, key: str, short: str) -> str:
    """As sbatch will see it: from a flag of the profile, from its key, or from the environment."""
    flagged = flag_value(resources.sbatch, f"--{key}", short)
    return flagged or getattr(resources, key) or os.environ.get(f"SBATCH_{key.upper()}", "")


class Site:
    """A cluster's settings and limits, each read when it is first needed."""

    def __init__(self, slurm: Slurm, timeout: float = 120) -> None:
        commands.require_slurm()
        self.slurm, self._timeout = slurm, timeout
        self._warned: set[str] = set()

    @cached_property
    def config(self) -> dict[str, str]:
        return self.slurm.configuration(self._timeout)

    @cached_property
    def partitions(self) -> dict[str, _Row]:
        text = self.slurm.call("scontrol", "--all", "--oneliner", "show", "partition", timeout=self._timeout)
        rows = (dict(re.findall(r"(\S+?)=(\S*)", line)) for line in text.splitlines())
        return {row["PartitionName"]: row for row in rows if "PartitionName" in row}

    @cached_property
    def _node_memory_gb(self) -> dict[str, float]:
        found: dict[str, float] = {}
        text = self.slurm.try_call("sinfo", "-ahe", "-o", "%R %m")
        for name, megabytes in re.findall(r"^(\S+) (\d+)", text, re.MULTILINE):
            found[name] = max(found.get(name, 0), math.floor(int(megabytes) / 102.4) / 10)
        return found

    @cached_property
    def _associations(self) -> list[_Row]:
        if self.config.get("AccountingStorageType", "").endswith(("none", "(null)")):
            return []
        cluster = f"cluster={self.config.get('ClusterName', '')}"
        return _table(self.slurm, "assoc", _ASSOCIATION_COLUMNS, f"user={getpass.getuser()}", cluster)

    @cached_property
    def _qos(self) -> dict[str, _Row]:
        return {row["name"]: row for row in _table(self.slurm, "qos", _QOS_COLUMNS)} if self._associations else {}

    @cached_property
    def _default_account(self) -> str:
        accounts = {row["account"] for row in self._associations}
        if len(accounts) <= 1:
            return next(iter(accounts), "")
        return next(
            (row["defaultaccount"] for row in _table(self.slurm, "user", "defaultaccount", getpass.getuser())), ""
        )

    def _partitions_for(self, resources: Resources) -> list[_Row]:
        names = _option(resources, "partition", "-p")
        if not names:
            return [row for row in self.partitions.values() if row.get("Default") == "YES"]
        for name in names.split(","):
            if name not in self.partitions:
                raise InputError(f"{unknown('partition', name, self.partitions)} Correct `partition` in the profile.")
        return [self.partitions[name] for name in names.split(",")]

    def knows_partitions_of(self, resources: Resources) -> bool:
        names = _option(resources, "partition", "-p")
        return not names or all(name in self.partitions for name in names.split(","))

    def _association(self, account: str, partition: str) -> _Row:
        rows = [row for row in self._associations if row["account"] == account and row["partition"] in ("", partition)]
        return max(rows, key=lambda row: row["partition"], default={})

    def placement(self, resources: Resources) -> Placement:
        account = (_option(resources, "account", "-A") or self._default_account).lower()
        partitions = [row["PartitionName"] for row in self._partitions_for(resources)]
        association = self._association(account, partitions[0] if partitions else "")
        allowed = association.get("qos", "")
        default = association.get("defaultqos") or (allowed if allowed and "," not in allowed else "normal")
        return Placement(account, (_option(resources, "qos", "-q") or default).lower(), ",".join(partitions))

    def _rules(self, resources: Resources, partition: _Row) -> list[_Row]:
        """The QOS and the association that bind a job. Of each limit, Slurm applies the first that it finds in them."""
        placement = self.placement(resources)
        own, of_partition = self._qos.get(placement.qos, {}), self._qos.get(partition.get("QoS", ""), {})
        both = [own, of_partition] if "OverPartQOS" in own.get("flags", "") else [of_partition, own]
        return [rule for rule in (*both, self._association(placement.account, partition["PartitionName"])) if rule]

    @property
    def max_array(self) -> int:
        """0 where arrays are switched off."""
        tasks = re.search(r"max_array_tasks=(\d+)", self.config.get("SchedulerParameters", ""))
        most_tasks = int(tasks[1]) if tasks else math.inf
        return int(min(_number(self.config.get("MaxArraySize", "1001")), most_tasks, 10**6))

    @property
    def has_grace_time(self) -> bool:
        """Whether a preempted job may be given time to end. A site can move a job, so any partition or QOS counts."""
        if any(_number(row.get("GraceTime", "0")) > 0 for row in self.partitions.values()):
            return True
        return any(0 < commands.seconds(row["gracetime"]) < math.inf for row in self._qos.values())

    def next_node(self, resources: Resources) -> list[str]:
        """The node that Slurm would most likely give such a job now, if one is free."""
        partitions = f"--partition={self.placement(resources).partition}"
        free = self.slurm.try_call("sinfo", "-hN", partitions, "--states=idle,mixed", "--sort=w,N", "-o%N")
        return re.findall(r"^[\w.-]+$", free, re.MULTILINE)[:1]

    def _is_bound_by(self, job: QueuedJob, rule: _Row) -> bool:
        if "name" in rule:
            of_partitions = [self.partitions.get(name, {}).get("QoS") for name in job.partition.split(",")]
            return rule["name"] in (job.qos, *of_partitions)
        return job.account == rule["account"] and rule["partition"] in ("", *job.partition.split(","))

    def room(self, resources: Resources, queued: Iterable[QueuedJob] = ()) -> float:
        """How many more such jobs the user may have in the queue. Every element of an array counts."""
        mine = [job for job in queued if job.user == os.getuid()]
        room = _number(self.config.get("MaxJobCount")) * 0.5 - len(mine)
        for partition in self._partitions_for(resources):
            for rule in self._rules(resources, partition):
                limit = min(_number(rule.get(column)) for column in _SUBMIT_LIMITS)
                room = min(room, limit - sum(self._is_bound_by(job, rule) for job in mine))
        return room

    def max_minutes(self, resources: Resources) -> float:
        flags = self._qos.get(self.placement(resources).qos, {}).get("flags", "")
        texts = []
        for partition in self._partitions_for(resources):
            walls = [rule["maxwall"] for rule in self._rules(resources, partition) if rule["maxwall"]]
            texts += walls[:1]
            if "PartitionTimeLimit" not in flags:
                texts.append(partition.get("MaxTime", ""))
        return min((commands.seconds(text) / 60 for text in texts), default=math.inf)

    def _size_limits(self, resources: Resources, partition: _Row, column: str) -> dict[str, tuple[float, _Row]]:
        """One kind of limit on each TRES, with the rule that sets it."""
        found: dict[str, tuple[float, _Row]] = {}
        if "limits" in self.config.get("AccountingStorageEnforce", ""):
            for rule in self._rules(resources, partition):
                for name, amount in _amounts(rule.get(column, "")).items():
                    found.setdefault(name, (amount, rule))
        return found

    def node_memory_gb(self, resources: Resources) -> float:
        limits = [
            min(self._node_memory_gb.get(row["PartitionName"], math.inf), _number(row.get("MaxMemPerNode")) / 1024)
            for row in self._partitions_for(resources)
        ]
        return max(limits, default=math.inf)

    def max_memory_gb(self, resources: Resources) -> float:
        """For each node of a job."""
        limits = [self.node_memory_gb(resources)]
        for partition in self._partitions_for(resources):
            for column in _SIZE_LIMITS:
                if limit := self._size_limits(resources, partition, column).get("mem"):
                    limits.append(limit[0] / 1024 / (1 if column == "maxtrespernode" else resources.nodes))
        return min(limits)

    def _megabytes_a_cpu(self, resources: Resources) -> float:
        """What a job gets that asks for no memory. Infinite if that does not go by CPUs."""
        own = [_number(row["DefMemPerCPU"]) for row in self._partitions_for(resources) if "DefMemPerCPU" in row]
        return min(own, default=_number(self.config.get("DefMemPerCPU")))

    def _broken_in(self, resources: Resources, partition: _Row) -> Iterator[str]:
        each_node: dict[str, float] = {"cpu": resources.cpus, "node": 1}
        if resources.memory_gb and resources.memory_as != "cpus":
            each_node["mem"] = resources.memory_gb * 1024
        if not any(re.match("--gres|--gpus|-G", flag) for flag in resources.sbatch):
            each_node["gres/gpu"] = resources.gpus or 0
            if resources.gpu_type:
                each_node[f"gres/gpu:{resources.gpu_type}"] = resources.gpus or 0
        for column, title in (("mintres", "MinTRESPerJob"), *_SIZE_LIMITS.items()):
            for name, (limit, rule) in self._size_limits(resources, partition, column).items():
                if name not in each_node:
                    continue
                asked = each_node[name] * (1 if column == "maxtrespernode" else resources.nodes)
                is_minimum = column == "mintres"
                is_broken = asked < limit if is_minimum else asked > limit
                if is_broken:
                    holder = f"QOS {rule['name']}" if "name" in rule else f"account {rule['account']}"
                    change = "Raise" if is_minimum else "Lower"
                    yield (
                        f"the {holder} has {title}={rule[column]}, and the job asks for {name}={asked:g}. "
                        f"{change} `{_KEYS.get(name, 'gpus')}`, or choose another `qos` or `partition`"
                    )

    def broken_limit(self, resources: Resources) -> str | None:
        """A limit for which Slurm would keep such a job waiting for ever, with the remedy.

        A site's own rules can move a job to where other limits hold, so this alone never keeps a job from being tried.
        """
        found = [next(self._broken_in(resources, partition), None) for partition in self._partitions_for(resources)]
        return found[0] if found and all(found) else None

    def fit(self, resources: Resources, *, warn: bool = True) -> Resources:
        """The request with its time, and its caps for retries, inside the limits of each of its placements."""
        placed = [self._fit(one, warn=warn) for one in resources.placed()]
        memory = min((one.max_memory_gb for one in placed if one.max_memory_gb), default=None)
        return Resources.in_any_of([replace(one, max_memory_gb=memory) for one in placed])

    def _fit(self, resources: Resources, *, warn: bool) -> Resources:
        limit = self.max_minutes(resources)
        minutes = resources.time_minutes or DEFAULT_MINUTES
        if warn and resources.time_minutes and minutes > limit:
            message = f"time_minutes is {minutes}, above the limit of {limit:g}: jobs ask for {limit:g} and requeue."
            if message not in self._warned:
                self._warned.add(message)
                _log.warning(message)
        memory = min(resources.max_memory_gb or math.inf, self.max_memory_gb(resources))
        return replace(
            resources,
            time_minutes=int(min(minutes, limit)),
            min_time_minutes=resources.min_time_minutes and int(min(resources.min_time_minutes, minutes, limit)),
            max_time_minutes=int(min(resources.max_time_minutes or minutes * CAP_FACTOR, limit)),
            max_memory_gb=None if memory == math.inf else memory,
        )

    def as_asked(self, resources: Resources) -> Resources:
        """What goes to sbatch: where memory comes with the CPUs, enough CPUs for the memory."""
        if resources.memory_as != "cpus" or not resources.memory_gb:
            return resources
        tasks = tasks_per_node(resources)
        needed = math.ceil(resources.memory_gb * 1024 / self._megabytes_a_cpu(resources) / tasks) * tasks
        return replace(resources, cpus=max(resources.cpus, needed))

    def default_memory_gb(self, resources: Resources) -> float:
        """What a job gets on each node if it asks for no memory. Infinite if the site sets no amount."""
        own = [_number(row["DefMemPerNode"]) for row in self._partitions_for(resources) if "DefMemPerNode" in row]
        a_node = min(own, default=_number(self.config.get("DefMemPerNode")))
        return min(a_node, resources.cpus * self._megabytes_a_cpu(resources)) / 1024

    def ways_to_ask_for_memory(self, resources: Resources) -> list[Resources]:
        """The forms of a request for memory that the profile does not make, and so does not say how the site wants."""
        if resources.memory_as != "mem":
            return [resources]
        ways = [resources, replace(resources, memory_as="mem-per-cpu")]
        if self._megabytes_a_cpu(resources) < math.inf:
            ways.append(replace(resources, memory_as="cpus"))
        return ways
