"""What a job asks for. A profile gives it, and a stage's or an experiment's own settings go on top."""

from typing import Annotated, Any

from pydantic import Field

from sentlm.config.schema import Section
from sentlm.runtime import Precision, Strategy

Line = Annotated[str, Field(pattern=r"^[^\n\r\x00]+$")]
Flag = Annotated[str, Field(pattern=r"^-[^\x00]+$")]


class Resources(Section):
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    time_minutes: int | None = Field(default=None, ge=1)
    cpus: int | None = Field(default=None, ge=1)
    """For each node."""
    gpus: int | None = Field(default=None, ge=0)
    """For each node."""
    memory_gb: float | None = Field(default=None, gt=0)
    """For each node."""
    nodes: int = Field(default=1, ge=1)
    processes: int | None = Field(default=None, ge=1)
    """Ranks of one training run, on all nodes together."""
    workers_per_job: int = Field(default=1, ge=1)
    strategy: Strategy = "ddp"
    deepspeed: str | dict[str, Any] | None = None
    accumulation: int = Field(default=1, ge=1)
    activation_checkpointing: bool = False
    precision: Precision = "auto"
    checkpoint_minutes: float = Field(default=15.0, gt=0)
    retries: int = Field(default=3, ge=0)
    max_memory_gb: float | None = Field(default=None, gt=0)
    max_time_minutes: int | None = Field(default=None, ge=1)
    max_accumulation: int = Field(default=8, ge=1)
    setup: list[str] = Field(default_factory=list)
    """Shell lines that run before the worker."""
    sbatch: list[Flag] = Field(default_factory=list)
    srun: list[Flag] = Field(default_factory=list)
