"""The table of the causes for which an attempt at a run can end without a result.

A row says how the cause is recognised, whether and with what the run is tried again, who may be to blame, and what the
user can do. The worker, the retry policy, the launch's health and `status` all read it from here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sentlm.runtime import BadDevice
from sentlm.sweep.store.attempts import Ending
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic

FRUITLESS_INTERRUPTIONS = 20

Allowance = Callable[[Resources, Ending], int]
"""Gives the number of retries that a run has for one cause."""
Escalation = Callable[[Resources, Block, Ending], tuple[Resources, bool]]
"""Gives the resources for the next attempt, and whether they are better than those that the attempt had."""


def _never(resources: Resources, ending: Ending) -> int:
    return 0


def _once(resources: Resources, ending: Ending) -> int:
    return min(resources.retries, 1)


def _as_in_the_profile(resources: Resources, ending: Ending) -> int:
    return resources.retries


def _only_if_unknown(key: str) -> Allowance:
    """No retry with an amount that is known to be too little."""
    return lambda resources, ending: 0 if ending.get(key) or getattr(resources, key) else resources.retries


def _more_memory(resources: Resources, block: Block, ending: Ending) -> tuple[Resources, bool]:
    """Twice the memory that was too little, up to the cap."""
    had = ending.get("memory_gb") or resources.memory_gb
    if not had:
        return resources, False
    doubled = min(had * 2, resources.max_memory_gb or had)
    if doubled > (resources.memory_gb or had):
        resources = replace(resources, memory_gb=doubled)
    return resources, doubled > had


def _more_time(resources: Resources, block: Block, ending: Ending) -> tuple[Resources, bool]:
    """No job shorter than twice the one that was too short, up to the cap. That may have had less than it asked for."""
    had = ending.get("time_minutes") or resources.shortest_minutes
    longer = resources.with_time_for(2 * had)
    return longer, longer.shortest_minutes > had


def _less_gpu_memory(resources: Resources, block: Block, ending: Ending) -> tuple[Resources, bool]:
    """The next way to need less of the GPU. None of them changes the batches."""
    if resources.workers_per_job > 1:
        return replace(resources, workers_per_job=1), True
    if block.trains and not resources.activation_checkpointing:
        return replace(resources, activation_checkpointing=True), True
    if block.trains and block.accumulates and resources.accumulation * 2 <= resources.max_accumulation:
        return replace(resources, accumulation=resources.accumulation * 2), True
    return resources, False


@dataclass(frozen=True, kw_only=True)
class Cause:
    """One row of `CAUSES`."""

    is_raised_as: Callable[[BaseException], bool] = lambda error: False
    """Recognises the error by its class or its number."""
    patterns: tuple[str, ...] = ()
    """Regular expressions for the words of libraries and of the system, for errors with no class of their own."""
    retries: Allowance = _as_in_the_profile
    escalate: Escalation | None = None
    """An attempt that can be followed by one with better resources uses up no retry."""
    cuts_short: bool = False
    """Whether a healthy run was ended from outside, so that a checkpoint that it saved counts as progress."""
    may_be_the_node: bool = False
    may_be_one_sibling: bool = False
    """Whether runs that failed together in one pass are tried again one by one."""
    remedy: str = ""


CAUSES: dict[str, Cause] = {
    # The worker's GPU cannot be used. The claim is given back, so this cause is never stored.
    "device": Cause(
        is_raised_as=lambda error: isinstance(error, BadDevice),
        patterns=("uncorrectable ECC", "CUDA-capable device.{0,40} unavailable", "fallen off the bus"),
    ),
    "exception": Cause(retries=_never, may_be_the_node=True, may_be_one_sibling=True),
    "nan": Cause(
        is_raised_as=lambda error: isinstance(error, FloatingPointError),
        retries=_never,
        may_be_one_sibling=True,
        remedy="Lower the learning rate, or exclude these settings.",
    ),
    "crash": Cause(
        is_raised_as=lambda error: isinstance(error, SystemExit),
        retries=_once,
        may_be_the_node=True,
        may_be_one_sibling=True,
    ),
    "cuda_memory": Cause(
        patterns=(
            "(CUDA|HIP) ((driver )?error: )?out of memory",
            # On a MIG slice, torch's allocator fails while it writes its report of the shortage.
            "NVML_SUCCESS == r INTERNAL ASSERT FAILED.{0,200}CUDACachingAllocator",
            "(CUBLAS|CUDNN|CUSOLVER|CUSPARSE)_STATUS_(ALLOC_FAILED|NOT_INITIALIZED)",
            "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
            "(?i:cuda failure) (2 )?'out of memory'",
            "Failed to CUDA (calloc|malloc)",
        ),
        retries=_once,
        escalate=_less_gpu_memory,
        remedy="Use more GPUs, a ZeRO strategy or a higher max_accumulation.",
    ),
    "memory": Cause(
        is_raised_as=lambda error: isinstance(error, MemoryError),
        patterns=(
            "DefaultCPUAllocator: (can't allocate|not enough) memory",
            "Cannot allocate memory",
            r"exitcode\s*: -9\b",  # torchrun and accelerate, of a process that was killed
            r"died with <Signals\.SIGKILL",
            "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        ),
        retries=_only_if_unknown("memory_gb"),
        escalate=_more_memory,
        remedy="Raise memory_gb or max_memory_gb in the profile.",
    ),
    # The job's time limit.
    "time": Cause(
        retries=_only_if_unknown("time_minutes"),
        escalate=_more_time,
        cuts_short=True,
        remedy="Raise time_minutes or max_time_minutes in the profile.",
    ),
    # The run's own time limit.
    "run_time": Cause(
        retries=_once,
        may_be_the_node=True,
        may_be_one_sibling=True,
        remedy="Raise run_minutes in the profile. The log shows where the run stood.",
    ),
    "disk_full": Cause(
        is_raised_as=atomic.is_disk_full,
        patterns=("No space left on device", "Disk quota exceeded"),
        remedy="Free some space in the store; `sentlm clean` can help.",
    ),
    # Its worker, its node, a rank or the file server went away.
    "lost": Cause(
        is_raised_as=atomic.is_passing,
        patterns=(
            "Stale file handle",
            "Input/output error",
            "unspecified launch failure",
            "CUDA (error: )?unknown error",
            "(?i:NVLink error)",
            "Connection (closed|reset) by peer.*gloo",
            "gloo.*Connection (closed|reset) by peer",
            r"NCCL[^\n]* timeout",
            "EADDRINUSE",
            "Timed out .{0,60}waiting for clients",
            "The client socket has timed out",
        ),
        cuts_short=True,
        may_be_the_node=True,
    ),
    "interrupted": Cause(retries=lambda resources, ending: FRUITLESS_INTERRUPTIONS, cuts_short=True),
}
"""By the name that is stored. An error's class is tried against all rows first, and then its words, from the top."""
_OF_A_LATER_RELEASE = Cause()


def of(ending: Ending) -> Cause:
    """The row for an attempt's record."""
    return CAUSES.get(ending["cause"], _OF_A_LATER_RELEASE)
