"""What a job asks for. A profile gives it, and a stage's or an experiment's own settings go on top."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sentlm.runtime import EmbedPrecision, Execution, Precision, Strategy, Tracker
from sentlm.sweep.store.fields import known

GpusAs = Literal["gres", "gpus", "gpus-per-node", "gpus-per-task"]
MemoryAs = Literal["mem", "mem-per-cpu", "mem-per-gpu", "cpus"]


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The settings of one kind of job, after they were checked and merged. docs/profiles.md explains each."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    time_minutes: int | None = None
    cpus: int = 1
    """For each node."""
    gpus: int | None = None
    """For each node."""
    gpu_type: str | None = None
    gpus_as: GpusAs = "gres"
    memory_gb: float | None = None
    """For each node."""
    memory_as: MemoryAs = "mem"
    nodes: int = 1
    processes: int = 1
    """Ranks of one training run, on all nodes together."""
    workers_per_job: int = 1
    strategy: Strategy = "ddp"
    deepspeed: dict[str, Any] | None = None
    accumulation: int = 1
    activation_checkpointing: bool = False
    precision: Precision = "auto"
    embed_precision: EmbedPrecision = "fp32"
    cuda_graphs: bool = False
    trackers: list[Tracker] = field(default_factory=list)
    run_minutes: float | None = None
    """The longest that one attempt at a run may take."""
    checkpoint_minutes: float = 15.0
    retries: int = 3
    max_memory_gb: float | None = None
    max_time_minutes: int | None = None
    max_accumulation: int = 8
    setup: list[str] = field(default_factory=list)
    """Shell lines that run before the worker."""
    run_inside: list[str] = field(default_factory=list)
    """The words before the Python, such as a container's command."""
    python: str | None = None
    """In place of the one that launched the sweep."""
    sbatch: list[str] = field(default_factory=list)
    srun: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Resources":
        """A key that is absent or null has its default."""
        return cls(**{name: value for name, value in known(cls, stored).items() if value is not None})

    @property
    def has_later_job_keys(self) -> bool:
        """Whether the first release would submit another job for these, not knowing all of their keys."""
        asks_otherwise = self.gpus_as != "gres" or self.memory_as != "mem"
        return bool(self.gpu_type or asks_otherwise or self.run_inside or self.python)

    @property
    def execution(self) -> Execution:
        """The part that concerns the run."""
        return Execution(**known(Execution, vars(self)))
