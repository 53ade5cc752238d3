"""Opens Accelerate for one run, checks that it gave what was asked for, and leaves nothing behind for the next."""

import contextlib
import os
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from accelerate import Accelerator, DistributedType, InitProcessGroupKwargs

from sentlm.errors import InputError
from sentlm.hardware.devices import choose_device
from sentlm.runtime import Execution
from sentlm.training.accelerate_adapter import forget_settings, gpus_can_talk_directly
from sentlm.training.feasibility import asked_precision, uses_deepspeed

# Accelerate takes any of these for a sign that it is one rank of several.
_LAUNCHER = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_PATIENCE = timedelta(hours=1)  # the other ranks wait while the first writes a checkpoint


def choose_precision(execution: Execution, gpu: bool) -> str:
    """The profile's precision or, for `auto`, bf16 where the GPU computes in it and otherwise fp32."""
    asked = asked_precision(execution)
    has_bf16 = gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    if asked == "auto":
        return "bf16" if has_bf16 else "fp32"
    if asked == "fp16" and not gpu:
        raise InputError("`precision: fp16` needs a GPU, and torch sees none. Set `precision` to auto or fp32.")
    if asked == "bf16" and gpu and not has_bf16:
        raise InputError(f"this GPU ({torch.cuda.get_device_name()}) has no bf16. Set `precision` to auto or fp32.")
    return asked


@contextlib.contextmanager
def accelerate(
    execution: Execution, pieces: int, process_batch_size: int, clip: float | None
) -> Iterator[tuple[Any, str]]:
    """An `Accelerator` and the precision. Each step divides this process's batch into `pieces` micro-batches."""
    gpu = choose_device(execution).type == "cuda"
    own_group = not dist.is_initialized()
    with _environment(execution, gpu):
        precision = choose_precision(execution, gpu)
        backend = "nccl" if gpu else "gloo"
        options: dict[str, Any]
        if uses_deepspeed(execution):
            from sentlm.training import zero

            # With cpu=True Accelerate would drop DeepSpeed and run DDP.
            options = {"deepspeed_plugin": zero.plugin(execution, precision, pieces, process_batch_size, clip, gpu)}
            expected = DistributedType.DEEPSPEED
        else:
            options = {"cpu": not gpu, "mixed_precision": "no" if precision == "fp32" else precision}
            several = DistributedType.MULTI_GPU if gpu else DistributedType.MULTI_CPU
            expected = several if execution.processes > 1 else DistributedType.NO
        if expected != DistributedType.NO:
            # Unless told the backend, Accelerate counts one process under DeepSpeed on CPU.
            options["kwargs_handlers"] = [InitProcessGroupKwargs(backend=backend, timeout=_PATIENCE)]
        forget_settings()
        try:
            if expected == DistributedType.DEEPSPEED and execution.processes == 1 and own_group:
                dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
            accelerator = Accelerator(gradient_accumulation_steps=pieces, **options)
            if expected == DistributedType.DEEPSPEED:
                zero.hide_from_transformers()
            got = (accelerator.num_processes, accelerator.distributed_type.value, accelerator.device.type)
            asked = (execution.processes, expected.value, "cuda" if gpu else "cpu")
            if got != asked:
                raise RuntimeError(f"asked Accelerate for (processes, kind, device) = {asked}, and it gave {got}")
            yield accelerator, precision
        except BaseException as error:
            # After a failure on one rank the others are inside a collective, and closing the group could wait on them.
            own_group = own_group and (execution.processes == 1 or not isinstance(error, Exception))
            raise
        finally:
            forget_settings()
            if own_group and dist.is_initialized():
                dist.destroy_process_group()


@contextlib.contextmanager
def _environment(execution: Execution, gpu: bool) -> Iterator[None]:
    """The variables that Accelerate and DeepSpeed read, set from the profile alone."""
    changes: dict[str, str | None] = {name: None for name in os.environ if name.startswith("ACCELERATE_")}
    changes["ACCELERATE_USE_DEEPSPEED"] = None  # Accelerate sets it, and would find it again in the next run
    if execution.processes > 1:
        _check_launch(execution.processes)
    elif uses_deepspeed(execution):  # it wants a process group even for one process
        changes |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    else:
        changes |= dict.fromkeys(_LAUNCHER)
    if gpu and not gpus_can_talk_directly():  # as `accelerate launch` does; Accelerate refuses to start otherwise
        changes |= {"NCCL_P2P_DISABLE": "1", "NCCL_IB_DISABLE": "1"}
    if uses_deepspeed(execution) and not gpu:
        changes |= {"DS_ACCELERATOR": "cpu", "ACCELERATE_TORCH_DEVICE": "cpu"}
    before = {name: os.environ.get(name) for name in changes}
    _set(changes)
    try:
        yield
    finally:
        _set(before)


def _set(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _check_launch(processes: int) -> None:
    started = os.environ.get("WORLD_SIZE", "1")
    if started != str(processes):
        raise RuntimeError(f"this run asked for {processes} processes, and was started as {started} (WORLD_SIZE)")
    absent = [name for name in ("RANK", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT") if name not in os.environ]
    if absent:
        raise RuntimeError(f"this run asked for {processes} processes, and was started without {', '.join(absent)}")
