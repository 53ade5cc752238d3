"""Moves a batch to the device in one copy from pinned memory, which the host does not wait for."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

_ALIGNMENT = 256  # bytes; kernels are fastest on addresses such as the allocator gives


def to_device(inputs: Mapping[str, Any], device: torch.device) -> Mapping[str, Any]:
    """The inputs, with every tensor among them on the device."""
    if device.type == "cpu":
        return inputs
    tensors = {name: value for name, value in inputs.items() if isinstance(value, Tensor)}
    plain = {name: tensor for name, tensor in tensors.items() if _is_plain(tensor)}
    moved = {name: tensor.to(device) for name, tensor in tensors.items() if name not in plain}
    if plain:
        buffer = DeviceBuffer(plain, device)
        buffer.fill(plain)
        moved |= buffer.tensors
    return {**inputs, **moved}


class DeviceBuffer:
    """One block of a device's memory, seen as tensors with the names, shapes and types of some on the host."""

    def __init__(self, like: Mapping[str, Tensor], device: torch.device) -> None:
        self._starts, size = {}, 0
        for name, tensor in like.items():
            self._starts[name] = size
            size += math.ceil(tensor.nbytes / _ALIGNMENT) * _ALIGNMENT
        self._bytes = torch.empty(size, dtype=torch.uint8, device=device)
        # Without `data`, autograd would take a change to one of them for a change to all.
        self.tensors = {name: self._view(self._bytes, name, tensor).data for name, tensor in like.items()}

    def fill(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy these host tensors into `self.tensors`, without waiting for the device."""
        # torch does not hand out this pinned block again until the copy from it is over.
        staged = torch.empty(len(self._bytes), dtype=torch.uint8, pin_memory=self._bytes.is_cuda)
        for name, tensor in tensors.items():
            self._view(staged, name, tensor).copy_(tensor)
        self._bytes.copy_(staged, non_blocking=True)

    def _view(self, block: Tensor, name: str, like: Tensor) -> Tensor:
        start = self._starts[name]
        return block[start : start + like.nbytes].view(like.dtype).view(like.shape)


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.layout == torch.strided and not tensor.requires_grad
