"""The keys of a profile, each declared once with its type, its rule and its default. docs/profiles.md explains them.

`Execution` has those that a run reads, `Resources` adds those of its job, and `Profile` has those of a whole launch.
`sentlm.cluster.profile` checks a file against these classes, and the manifest stores them.
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from types import NoneType
from typing import Annotated, Any, Literal

from sentlm.config.rules import Amount, Count, Minutes, Rule, WholeMinutes, minutes
from sentlm.runtime import Execution

GpusAs = Literal["gres", "gpus", "gpus-per-node", "gpus-per-task"]
MemoryAs = Literal["mem", "mem-per-cpu", "mem-per-gpu", "cpus"]
Line = Annotated[str, Rule(pattern=r"^[^\n\r\x00]+$")]
Flag = Annotated[str, Rule(pattern=r"^-[^\x00]+$")]
Name = Annotated[str, Rule(pattern=r"^[\w.+-]+$", parse=lambda given: str(given) if type(given) is int else given)]
Words = Annotated[list[Line], Rule(parse=lambda given: shlex.split(given) if isinstance(given, str) else given)]
Address = Annotated[str, Rule(pattern=r"^[^\s-]\S*$")]
ResourceKeys = dict[str, Any]
"""Some keys of `Resources`, as one part of a profile or an experiment gives them. They are checked, but not merged."""
CAP_FACTOR = 8
"""Without a cap in the profile, retries may raise memory or time to this many times the request."""
PLACE_KEYS = ("partition", "account", "qos", "constraint", "gpu_type")
"""The keys that say where a job runs."""
PLACEMENT_KEYS = (*PLACE_KEYS, "time_minutes", "min_time_minutes", "max_time_minutes")
"""The keys of one of `placements`."""
_EXECUTION_KEYS = [key.name for key in fields(Execution)]
_SAME_IN_A_JOB = (*PLACE_KEYS, "nodes", "gpus", "setup", "run_inside", "python", "sbatch", "srun")


@dataclass(frozen=True, kw_only=True)
class Resources(Execution):
    """The settings of one kind of job, merged from the profile, its entry for the stage, and the experiment."""

    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    time_minutes: WholeMinutes | None = None
    min_time_minutes: WholeMinutes | None = None
    """The least time with which a job may start, if that lets it start sooner."""
    placements: list[ResourceKeys] = field(default_factory=list)
    """Several places to queue in at once, each as the keys in which it differs."""
    cpus: Annotated[int, Rule(ge=1, also=NoneType)] = 1
    """For each node."""
    gpu_type: Name | None = None
    gpus_as: GpusAs = "gres"
    memory_gb: Amount | None = None
    """For each node."""
    memory_as: MemoryAs = "mem"
    workers_per_job: Count = 1
    run_minutes: Minutes | None = None
    """The longest that one attempt at a run may take."""
    retries: Annotated[int, Rule(ge=0)] = 3
    max_memory_gb: Annotated[float, Rule(gt=0)] | None = None
    max_time_minutes: WholeMinutes | None = None
    max_accumulation: Count = 8
    setup: list[str] = field(default_factory=list)
    """Shell lines that run before the worker."""
    run_inside: Words = field(default_factory=list)
    """The words before the Python, such as a container's command."""
    python: Line | None = None
    """In place of the one that launched the sweep."""
    sbatch: list[Flag] = field(default_factory=list)
    srun: list[Flag] = field(default_factory=list)

    @classmethod
    def of(cls, keys: ResourceKeys) -> "Resources":
        """The resources that these keys give. One that is absent or null has its default."""
        return cls(**{name: value for name, value in keys.items() if value is not None})

    @property
    def execution(self) -> Execution:
        """The part that the run reads."""
        return Execution(**{name: getattr(self, name) for name in _EXECUTION_KEYS})

    def placed(self) -> list["Resources"]:
        """The resources of a job in each of the placements. Without any, just these."""
        return [replace(self, placements=[], **placement) for placement in self.placements] or [self]

    @classmethod
    def in_any_of(cls, placed: Sequence["Resources"]) -> "Resources":
        """The reverse of `placed`. Its own keys are those of the first placement."""
        if len(placed) == 1:
            return placed[0]
        return replace(placed[0], placements=[{key: getattr(one, key) for key in PLACEMENT_KEYS} for one in placed])

    @property
    def shortest_minutes(self) -> int:
        """The least time that one of its jobs may be given. 0 if no time is asked for."""
        return min(one.min_time_minutes or one.time_minutes or 0 for one in self.placed())

    def with_time_for(self, minutes: int) -> "Resources":
        """These resources with no job shorter than this, as far as the caps allow. Shorter placements are left out."""
        caps = [one.max_time_minutes or one.time_minutes or 0 for one in self.placed()]
        minutes = min(minutes, max(caps))
        if not minutes:
            return self
        longer = [
            replace(
                one,
                time_minutes=max(one.time_minutes or 0, minutes),
                min_time_minutes=one.min_time_minutes and max(one.min_time_minutes, minutes),
            )
            for one, cap in zip(self.placed(), caps, strict=True)
            if cap >= minutes
        ]
        return self.in_any_of(longer)

    def fits_in(self, job: "Resources") -> bool:
        """Whether a job that was submitted with other resources can do these runs as well as one of their own.

        It must have as many GPUs or, without any, as many CPUs, since what it has beyond that would stand idle.
        """
        return any(one._fits_in(job) for one in self.placed())

    def _fits_in(self, job: "Resources") -> bool:
        if any(getattr(self, key) != getattr(job, key) for key in _SAME_IN_A_JOB):
            return False
        has_ranks = self.nodes == 1 or self.processes == job.processes
        has_cpus = self.cpus <= job.cpus if job.gpus else self.cpus == job.cpus
        has_memory = self.memory_gb <= (job.memory_gb or 0) if self.memory_gb else not job.memory_gb
        has_time = self.shortest_minutes <= job.shortest_minutes
        return has_ranks and has_cpus and has_memory and has_time


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A checked profile: where a launch runs, its limits, and what its jobs ask for."""

    backend: Literal["slurm", "local"] = "slurm"
    max_jobs: Count | None = None
    max_gpu_hours: Amount | None = None
    max_cpu_hours: Amount | None = None
    """Each sweep's budget, unless a command has given it another."""
    followers: bool = True
    """False where compute nodes may not submit."""
    watchdog_minutes: Annotated[float, Rule(ge=0, parse=minutes)] | None = None
    linger_minutes: Annotated[float, Rule(ge=0, parse=minutes)] = 5.0
    """The longest that a job stays idle for runs that are about to become ready."""
    slurm_cluster: Name | None = None
    report: bool | Line = False
    """True for the usual folder, or a folder."""
    mail: bool | Address = False
    """True for the user's own address, or an address."""
    follower: ResourceKeys = field(default_factory=dict)
    stages: dict[str, ResourceKeys] = field(default_factory=dict)
    resources: ResourceKeys = field(default_factory=dict)
    """The keys of `Resources` that stand at the file's top level, and so hold for every job."""


LOCAL = Profile(backend="local")
"""The profile of a launch that names none."""
