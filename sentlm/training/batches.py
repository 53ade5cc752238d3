"""Batches and their order. A global batch follows from the seed and the step, and processes only divide it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Batch:
    """What one forward pass takes. `model(**inputs)` returns the loss summed, not averaged, over `count` things."""

    inputs: Mapping[str, Any]
    """The loop moves the tensors among them to the device."""
    count: float | Sequence[float]
    """Examples, sentences or tokens. Several counts go with a vector of sums: the loss is the sum of their means."""


@dataclass(frozen=True, eq=False)
class Share:
    """The part of a global batch that goes through one forward pass of one process."""

    indices: np.ndarray
    """Example numbers. Never empty: where a short batch leaves nothing, one example stands in at no weight."""
    epoch: int
    start: int
    """Its first position in the global batch."""
    size: int
    """How many positions it has there. 0 for a stand-in."""
    total: int
    """The size of the global batch."""

    def gather(self, rows: torch.Tensor) -> torch.Tensor:
        """One row for each example of the global batch, from each process's own. Gradients flow back to all.

        This process's rows begin at `start`. Call it inside `forward`, and only without accumulation.
        """
        if not dist.is_initialized() or dist.get_world_size() == 1:
            return rows
        before = rows.new_zeros(self.start, *rows.shape[1:])
        after = rows.new_zeros(self.total - self.start - self.size, *rows.shape[1:])
        return _SumOverProcesses.apply(torch.cat([before, rows[: self.size], after]))


Collate = Callable[[Share], Batch]


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return _summed(tensor)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return _summed(gradients[0])


def _summed(tensor: torch.Tensor) -> torch.Tensor:
    total = tensor.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


class Sampler:
    """One process's shares of every step, in any order of asking. It has `pieces` micro-batches a step."""

    def __init__(self, examples: int, batch_size: int, seed: int, *, rank: int, processes: int, pieces: int) -> None:
        self.examples, self.batch_size, self.seed = examples, batch_size, seed
        self.rank, self.processes, self.pieces = rank, processes, pieces
        self._epoch, self._order = -1, np.empty(0, dtype=np.int64)

    def shares(self, step: int) -> list[Share]:
        """The micro-batches of the step that follows `step` finished ones."""
        epoch, number = divmod(step, math.ceil(self.examples / self.batch_size))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, epoch]).permutation(self.examples)
        batch = self._order[number * self.batch_size : (number + 1) * self.batch_size]
        total = len(batch)
        parts = self.processes * self.pieces
        first = self.rank * self.pieces
        edges = [total * part // parts for part in range(first, first + self.pieces + 1)]
        return [
            Share(batch[start : max(stop, start + 1)], epoch, start, stop - start, total)
            for start, stop in pairwise(edges)
        ]
