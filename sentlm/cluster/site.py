"""Reads the site's limits, and fits requests inside them. What cannot be read is found out from sbatch's refusals."""

import getpass
import logging
import math
import re
import shutil
from dataclasses import replace
from functools import cached_property

from sentlm.cluster import slurm_commands
from sentlm.cluster.profile import CAP_FACTOR
from sentlm.errors import InputError, unknown
from sentlm.sweep.store.resources import Resources

DEFAULT_MINUTES = 240
_log = logging.getLogger(__name__)


def _number(text: str | None) -> float:
    return int(text) if text and text.isdecimal() else math.inf


def _table(kind: str, columns: str, *filters: str) -> list[dict[str, str]]:
    """Rows from the accounting database; none where there is no accounting."""
    if not shutil.which("sacctmgr"):
        return []
    text = slurm_commands.attempt("sacctmgr", "-nP", "show", kind, *filters, f"format={columns}")
    return [dict(zip(columns.split(","), line.split("|"), strict=False)) for line in text.splitlines()]


class Site:
    def __init__(self) -> None:
        slurm_commands.require_slurm()
        self._warned: set[str] = set()

    @cached_property
    def _config(self) -> dict[str, str]:
        return dict(re.findall(r"^(\w+) += (.*)$", slurm_commands.call("scontrol", "show", "config"), re.MULTILINE))

    @cached_property
    def partitions(self) -> dict[str, dict[str, str]]:
        lines = slurm_commands.call("scontrol", "--all", "--oneliner", "show", "partition").splitlines()
        found = (dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines)
        return {each["PartitionName"]: each for each in found if "PartitionName" in each}

    @cached_property
    def _node_memory_gb(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, megabytes in re.findall(
            r"^(\S+) (\d+)", slurm_commands.attempt("sinfo", "-ahe", "-o", "%R %m"), re.M
        ):
            found[name] = max(found.get(name, 0), math.floor(int(megabytes) / 102.4) / 10)
        return found

    @cached_property
    def _accounting(self) -> tuple[list[dict[str, str]], dict[str, dict[str, str]], str]:
        if self._config.get("AccountingStorageType", "").endswith(("none", "(null)")):
            return [], {}, ""
        user = f"user={getpass.getuser()}"
        cluster = f"cluster={self._config.get('ClusterName', '')}"
        associations = _table("assoc", "account,partition,maxsubmit,grpsubmit,maxwall,defaultqos", user, cluster)
        if not associations:
            return [], {}, ""
        qos = {row["name"]: row for row in _table("qos", "name,maxsubmitpu,maxsubmitpa,grpsubmit,maxwall")}
        default = next((row["defaultaccount"] for row in _table("user", "defaultaccount", user)), "")
        return associations, qos, default

    def _chosen(self, resources: Resources) -> list[dict[str, str]]:
        if not resources.partition:
            return [each for each in self.partitions.values() if each.get("Default") == "YES"]
        for name in resources.partition.split(","):
            if name not in self.partitions:
                raise InputError(f"{unknown('partition', name, self.partitions)} Correct `partition` in the profile.")
        return [self.partitions[name] for name in resources.partition.split(",")]

    def _rules(self, resources: Resources) -> list[dict[str, str]]:
        """The associations and QOS that bind such a job."""
        associations, qos, default_account = self._accounting
        partitions = self._chosen(resources)
        rules = [
            row
            for row in associations
            if row["account"] == (resources.account or default_account)
            and row["partition"] in ("", *(each["PartitionName"] for each in partitions))
        ]
        names = [resources.qos or next((row["defaultqos"] for row in rules if row["defaultqos"]), "normal")]
        names += [each.get("QoS", "") for each in partitions]
        return rules + [qos[name] for name in names if name in qos]

    @property
    def max_array(self) -> int:
        """0 where arrays are switched off."""
        tasks = re.search(r"max_array_tasks=(\d+)", self._config.get("SchedulerParameters", ""))
        return int(min(_number(self._config.get("MaxArraySize", "1001")), _number(tasks and tasks[1]), 10**6))

    def max_submitted(self, resources: Resources) -> float:
        """How many jobs the user may have in the queue. Every element of an array counts."""
        columns = ("maxsubmit", "grpsubmit", "maxsubmitpu", "maxsubmitpa")
        limits = [_number(rule.get(column)) for rule in self._rules(resources) for column in columns]
        return min([_number(self._config.get("MaxJobCount")) * 0.5, *limits])

    def max_minutes(self, resources: Resources) -> float:
        texts = [each.get("MaxTime", "") for each in self._chosen(resources)]
        texts += [rule.get("maxwall", "") for rule in self._rules(resources)]
        return min((slurm_commands.seconds(text) / 60 for text in texts), default=math.inf)

    def max_memory_gb(self, resources: Resources) -> float:
        limits = [
            min(self._node_memory_gb.get(each["PartitionName"], math.inf), _number(each.get("MaxMemPerNode")) / 1024)
            for each in self._chosen(resources)
        ]
        return max(limits, default=math.inf)

    def fit(self, resources: Resources) -> Resources:
        """The request with its time, and its caps for retries, inside the limits."""
        limit = self.max_minutes(resources)
        minutes = resources.time_minutes or DEFAULT_MINUTES
        if resources.time_minutes and minutes > limit:
            message = f"time_minutes is {minutes}, above the limit of {limit:g}: jobs ask for {limit:g} and requeue."
            if message not in self._warned:
                self._warned.add(message)
                _log.warning(message)
        memory = min(resources.max_memory_gb or math.inf, self.max_memory_gb(resources))
        return replace(
            resources,
            time_minutes=int(min(minutes, limit)),
            max_time_minutes=int(min(resources.max_time_minutes or minutes * CAP_FACTOR, limit)),
            max_memory_gb=None if memory == math.inf else memory,
        )
