"""The keys of a profile, each declared once with its type, its rule and its default. docs/profiles.md explains them.

`Execution` has those that a run reads, `Resources` adds those of its job, and `Profile` has those of a whole launch.
`sentlm.cluster.profile` checks a file against these classes, and the manifest stores them.
"""

import shlex
from dataclasses import dataclass, field, fields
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
_EXECUTION_KEYS = [key.name for key in fields(Execution)]


@dataclass(frozen=True, kw_only=True)
class Resources(Execution):
    """The settings of one kind of job, merged from the profile, its entry for the stage, and the experiment."""

    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    time_minutes: WholeMinutes | None = None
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
