"""What the processes of one run tell each other. With one process, nothing is sent."""

from collections.abc import Sequence
from typing import TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


class ProcessGroup:
    """A run's processes. All must call the same methods in the same order, and each waits for the others there."""

    def __init__(self, rank: int, size: int, device: torch.device) -> None:
        self.size, self._device = size, device
        self.is_main = rank == 0

    def true_on_any(self, flags: Sequence[bool]) -> list[bool]:
        """For each flag, whether any process has it set."""
        if self.size == 1:
            return list(flags)
        counts = torch.tensor(flags, dtype=torch.float64, device=self._device)
        dist.all_reduce(counts)
        return [count > 0 for count in counts.tolist()]

    def wait_for_all(self) -> None:
        self.true_on_any([False])

    def from_all(self, value: T) -> list[T]:
        """Each process's value, in order of rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_main(self, value: T) -> T:
        """The first process's value."""
        return self.from_all(value)[0]
