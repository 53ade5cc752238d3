"""The arithmetic of a forward pass: float32, unless the profile allows less and the processor has it."""

import contextlib
from collections.abc import Iterator

import torch

_OF_WEIGHTS = {torch.float16: "fp16", torch.bfloat16: "bf16"}
_AMPERE = 8
"""The first generation of GPUs with TF32 and bf16."""


def choose_precision(allowed: str, device: torch.device, weights: torch.dtype) -> str:
    """The precision to compute in. `allowed` is the profile's `embed_precision`.

    Weights in half precision compute in their own.
    """
    if weights in _OF_WEIGHTS:
        return _OF_WEIGHTS[weights]
    if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= _AMPERE:
        return allowed
    return "bf16" if allowed == "bf16" and device.type == "cpu" and cpu_has_bf16() else "fp32"


def cpu_has_bf16() -> bool:
    """Whether this CPU has instructions for bf16. Without them it is emulated, which is slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()


@contextlib.contextmanager
def computing_in(precision: str, device: torch.device, weights: torch.dtype) -> Iterator[None]:
    """Compute in this precision inside the block, whatever a training loop in the same process has chosen."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    mixed = precision == "bf16" and weights == torch.float32
    try:
        with torch.autocast(device.type, torch.bfloat16 if mixed else None, enabled=mixed):
            yield
    finally:
        torch.set_float32_matmul_precision(before)
