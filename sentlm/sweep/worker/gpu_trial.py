"""Tells a broken GPU from a broken run. A worker has this done, in a new process, after an error from CUDA."""

import importlib
from typing import Any

TARGET = f"{__name__}:try_gpus"


def try_gpus() -> dict[str, Any]:
    """One real operation on each GPU. It raises if one cannot do it."""
    torch = importlib.import_module("torch")
    for number in range(max(1, torch.cuda.device_count())):
        ones = torch.ones(8, 8, device=f"cuda:{number}")
        (ones @ ones).sum().item()
    return {}
