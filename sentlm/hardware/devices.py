"""The device that a run computes on: choosing it, trying it, and saying what is wrong with it."""

import contextlib
import functools
import math
import os
import re
import socket
from typing import Any

import torch

from sentlm.runtime import BadDevice, Execution

_INSTALL = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/"


def choose_device(execution: Execution) -> torch.device:
    """The CPU, or this process's GPU once it has done one real operation. Raises `BadDevice` for a GPU that cannot."""
    if not wants_gpu(execution):
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0)) if execution.processes > 1 else 0
    device = torch.device("cuda", index)
    try:
        torch.cuda.set_device(device)  # first, or every rank would open a context on GPU 0
        _multiply(device)
    except Exception as error:  # torch has several kinds for this, with no common base
        cause = str(error).strip().partition("\n")[0]
        remedy = _remedy(device)
        raise BadDevice(f"GPU {index} of {socket.gethostname()} cannot compute ({cause}). {remedy}") from error
    return device


def try_gpus() -> dict[str, Any]:
    """Do the same operation on each GPU, and let the error through if one cannot. It returns no metrics.

    A worker runs this in a new process after an error from CUDA, to tell a broken GPU from a broken run. A rank tries
    only its own GPU, since a site may give each GPU to one process at a time.
    """
    count = max(1, torch.cuda.device_count())
    rank = os.environ.get("LOCAL_RANK")
    for index in [int(rank) % count] if rank else range(count):
        _multiply(torch.device("cuda", index))
    return {}


def wants_gpu(execution: Execution) -> bool:
    """Whether the run is to use a GPU. Raises `BadDevice` if the profile asks for GPUs that torch does not see."""
    if execution.gpus == 0:
        return False
    visible = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not visible and execution.gpus is None:
        return False
    needed = math.ceil(execution.processes / execution.nodes)
    if visible >= needed:
        return True
    if torch.version.cuda is None and torch.version.hip is None:
        remedy = f"This torch is built for CPUs alone: install a CUDA build (`{_INSTALL}cu126`)"
    elif not visible and (torch.version.cuda or "").startswith("13."):
        remedy = (
            "Check that the job was given its GPUs, and that `nvidia-smi` shows a driver of 580 or later, which "
            f"CUDA 13 needs. For an older driver install the CUDA 12 build (`{_INSTALL}cu126`)"
        )
    else:
        remedy = "Check that the job was given its GPUs"
    raise BadDevice(
        f"this run needs {needed} of the GPUs on {socket.gethostname()}, and torch {torch.__version__} sees {visible}. "
        f"{remedy}, or set `gpus: 0` in the profile."
    )


def device_name(device: torch.device) -> str:
    """The GPU's model, or `cpu`, as a result records it."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def steady_attention(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """A context without cuDNN's attention, the default on an H100, which plans anew for each shape of batch."""
    if device.type != "cuda":
        return contextlib.nullcontext()
    backends = torch.nn.attention.SDPBackend
    return torch.nn.attention.sdpa_kernel([backends.FLASH_ATTENTION, backends.EFFICIENT_ATTENTION, backends.MATH])


def has_kernels_for(capability: tuple[int, int], architectures: list[str]) -> bool:
    """Whether a torch that is built for these architectures can use a GPU of this capability.

    Machine code (`sm_80`) serves the later GPUs of its own generation, and PTX (`compute_80`) all later ones.
    """
    for name in architectures:
        parts = re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", name)
        if parts is None:  # not NVIDIA's, so nothing is known against it
            return True
        built_for = (int(parts[2]), int(parts[3]))
        if built_for <= capability and (parts[1] == "compute" or built_for[0] == capability[0]):
            return True
    return False


@functools.cache
def _multiply(device: torch.device) -> None:
    """Try a device, once a process, with one kernel of torch's own and one of cuBLAS."""
    ones = torch.ones(16, 16, device=device)
    total = (ones @ ones).sum().item()
    if total != 16**3:
        raise ArithmeticError(f"a product that sums to {16**3} gave {total}")


def _remedy(device: torch.device) -> str:
    """What to do about a GPU that cannot compute."""
    with contextlib.suppress(Exception):  # a broken GPU may not even say what it is
        major, minor = torch.cuda.get_device_capability(device)
        architectures = torch.cuda.get_arch_list()
        if not has_kernels_for((major, minor), architectures):
            build = "cu126" if major < 10 else "cu130"
            return (
                f"It is a {device_name(device)} (sm_{major}{minor}), and torch {torch.__version__} is built for "
                f"{', '.join(architectures)}. Install a build that covers it (`{_INSTALL}{build}`), "
                "or ask for another `gpu_type` in the profile."
            )
    return (
        "If the site gives a GPU to one process at a time, set `workers_per_job: 1` in the profile. Otherwise the GPU "
        "is full or broken: leave out its node with `sbatch: [--exclude=NODE]`."
    )
