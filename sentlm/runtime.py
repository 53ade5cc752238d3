"""What long work needs to know of the place where it runs. None of it is part of a run's id."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal

from sentlm.config.rules import Count, Minutes, Rule

Strategy = Literal["ddp", "zero2", "zero3"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
EmbedPrecision = Literal["fp32", "tf32", "bf16"]
Tracker = Literal["tensorboard", "wandb"]


class Interrupted(BaseException):
    """Raised by work that was asked to stop, once it has saved. `except Exception` does not swallow it."""


class TimedEnough(BaseException):
    """Ends work that was only to be timed, once its timings are noted. `except Exception` does not swallow it."""


class ProgramFailed(Exception):
    """A program that a run started did not do its work. The message ends with the end of its output."""

    def __init__(self, summary: str, message: str, status: int) -> None:
        super().__init__(message)
        self.summary = summary
        self.status = status
        """Its exit status. A negative one is a signal."""


class BadDevice(Exception):
    """The GPU that the profile asked for is absent or unusable. That is the worker's fault, and not the run's."""


@dataclass(frozen=True, kw_only=True)
class Execution:
    """The keys of a profile that a run itself reads: how it is spread over hardware, and how it computes."""

    processes: Annotated[int, Rule(ge=1, also=NoneType)] = 1
    """Ranks on all nodes together. Above 1, each has RANK, LOCAL_RANK, WORLD_SIZE, LOCAL_WORLD_SIZE and MASTER_*."""
    nodes: Count = 1
    gpus: Annotated[int, Rule(ge=0)] | None = None
    """GPUs a node. 0 means the CPU; None means a GPU if torch sees one."""
    strategy: Strategy = "ddp"
    deepspeed: Annotated[dict[str, Any], Rule(also=str)] | None = None
    """The user's own DeepSpeed settings, which take the place of `strategy`. A profile may name a file of them."""
    accumulation: Count = 1
    """Micro-batches that each process makes of its share of a batch."""
    activation_checkpointing: bool = False
    precision: Precision = "auto"
    embed_precision: EmbedPrecision = "fp32"
    """What a frozen encoder computes in, where the processor has that precision."""
    cuda_graphs: bool = False
    trackers: list[Tracker] = field(default_factory=list)
    checkpoint_minutes: Minutes = 15.0


@dataclass(kw_only=True)
class Runtime:
    """One attempt at a run, as the code that does the work sees it."""

    checkpoints: Path
    """This attempt's own folder, shared by its ranks. Create it when saving. It is removed when the run is done."""
    earlier_checkpoints: Sequence[Path] = ()
    """The folders of earlier attempts, newest first. Read them; never write there."""
    execution: Execution = field(default_factory=Execution)
    should_stop: Callable[[], bool] = lambda: False
    """True once the job must end: save, then raise `Interrupted`. Work that never asks is simply ended."""
    progress: Callable[[int, int], None] = lambda done, total: None
    """Reports steps done of a total. Cheap enough to call at every step."""
    details: dict[str, Any] = field(default_factory=dict)
    """Facts to keep in the result beside the metrics, such as `precision`, counts and samples."""
    predictions: bytes | None = None
    """The test predictions to keep beside the result, as `sentlm.predictions` encodes them."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """The run's parameters, for the trackers."""
    tracking: Path | None = None
    """The folder for this run's TensorBoard or W&B files, the same for every attempt."""
    timings: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each part of the work that was timed, such as `steps`: how many units were done, and in how many seconds."""
    timing_only: bool = False
    """Whether to do only enough of the work to time it, and then raise `TimedEnough`."""

    def add_timing(self, part: str, units: float, seconds: float) -> None:
        """Note that so many more units of one part of the work took so many seconds."""
        earlier_units, earlier_seconds = self.timings.get(part, (0, 0.0))
        self.timings[part] = (earlier_units + units, earlier_seconds + seconds)
