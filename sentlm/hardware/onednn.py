"""Linear layers through oneDNN on AMD processors, where torch's own product (MKL's) leaves speed unused.

The choice follows from the processor and the shapes alone, never from a timing, so a rerun rounds the same way.
With `SENTLM_ONEDNN=0`, every layer uses torch's own product, as on other processors. torch's private names are in
`_product` and `PackedLinear`.
"""

import functools
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

_LEAST_MULTIPLICATIONS = 2**22  # a call to oneDNN costs some 50 microseconds more than one to MKL
_LEAST_PACKED = 2**17  # weights
_USUAL_ROWS = 1024  # of a batch of sentences, for which a packed weight is laid out


@dataclass(frozen=True)
class Advantage:
    """Where oneDNN is the faster on some kind of processor."""

    least_weights: int
    most_rows: float
    backward: bool


# With AVX2, MKL is the faster by a tenth once there are a few hundred rows. With AVX-512 it uses only half the width of
# AMD's registers.
AVX2 = Advantage(least_weights=2**20, most_rows=128, backward=False)
AVX512 = Advantage(least_weights=2**17, most_rows=math.inf, backward=True)


@functools.cache
def advantage() -> Advantage | None:
    """Where oneDNN is the faster on this processor, or None if torch's own product is always used."""
    cpuinfo = Path("/proc/cpuinfo")
    if os.environ.get("SENTLM_ONEDNN") == "0" or not cpuinfo.exists():
        return None
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        return None
    with cpuinfo.open() as stream:
        if "AuthenticAMD" not in stream.read(200):
            return None
    return {"AVX2": AVX2, "AVX512": AVX512}.get(torch.backends.cpu.get_cpu_capability())


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """What `torch.nn.functional.linear` gives, on any device, to within rounding."""
    if not _is_faster(inputs, weight):
        return nn.functional.linear(inputs, weight, bias)
    rows = _Linear.apply(inputs.reshape(-1, inputs.shape[-1]), weight, bias)
    return rows.view(*inputs.shape[:-1], -1)


class OneDnnLinear(nn.Linear):
    """A linear layer that computes through `linear`."""

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def use_in(model: nn.Module) -> None:
    """Make the model's plain linear layers use `linear`. Their weights and names stay as they are."""
    if advantage() is None:
        return
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = OneDnnLinear


class PackedLinear(nn.Module):
    """A frozen linear layer whose weight is kept only in oneDNN's own layout."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().to(dtype), _USUAL_ROWS)
        self.bias = None if layer.bias is None else nn.Parameter(layer.bias.to(dtype), requires_grad=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return _product(inputs.to(self._packed.dtype), self._packed, self.bias)


def pack_frozen(model: nn.Module, dtype: torch.dtype = torch.float32) -> None:
    """Replace the model's large linear layers with `PackedLinear`, where that is faster. They compute in `dtype`.

    The model must only infer, stay where it is, and never read its linear layers' weights itself.
    Arranging a weight once, and not at each call, makes oneDNN the faster for smaller layers too.
    """
    faster = advantage()
    if faster is None or faster.most_rows < _USUAL_ROWS:
        return
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is not nn.Linear or layer.weight.numel() < _LEAST_PACKED:
                continue
            if layer.weight.is_cpu and layer.weight.dtype == torch.float32:
                setattr(parent, name, PackedLinear(layer, dtype))


def _is_faster(inputs: Tensor, weight: Tensor) -> bool:
    faster = advantage()
    if faster is None or not inputs.is_cpu or torch.is_autocast_enabled("cpu"):
        return False
    if inputs.dtype != torch.float32 or weight.dtype != torch.float32:
        return False
    if math.prod(inputs.shape[:-1]) > faster.most_rows:
        return False
    return weight.numel() >= faster.least_weights and inputs.numel() * len(weight) >= _LEAST_MULTIPLICATIONS


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, without a gradient."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = gradients
        rows, weight = ctx.saved_tensors
        faster = advantage()
        product = _product if faster and faster.backward else nn.functional.linear
        of_rows = product(gradient, weight.T) if ctx.needs_input_grad[0] else None
        of_weight = product(gradient.T, rows.T) if ctx.needs_input_grad[1] else None
        of_bias = gradient.sum(dim=0) if ctx.needs_input_grad[2] else None
        return of_rows, of_weight, of_bias
