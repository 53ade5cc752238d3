"""One optimiser step, operator by operator. The host never waits for the device in it."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from sentlm.training.batches import Batch, Collate, Share
from sentlm.training.copying import to_device
from sentlm.training.engine import Engine

_COUNTS = "the loop's counts"  # no argument of a model can have this name


def seed_dropout(device: torch.device, seed: int) -> None:
    """Seed the device's generator. That is done at each step, so a checkpoint needs no generator's state."""
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def counts_of(batch: Batch) -> Tensor:
    """The batch's `count` as a vector, with one number for each of its losses."""
    return torch.from_numpy(np.array(batch.count, dtype=np.float64, ndmin=1))


def loss_weights(counts: Tensor) -> Tensor:
    """The factors that turn summed losses into means. A loss over nothing has no weight."""
    return torch.where(counts > 0, counts.reciprocal(), 0).float()


class EagerStep:
    """An ordinary step: forward and backward on each micro-batch, then one update."""

    def __init__(self, engine: Engine, collate: Collate) -> None:
        self._engine, self._collate = engine, collate

    def __call__(self, shares: Sequence[Share], lr: float, seed: int) -> Tensor:
        """One update from one global batch. Returns this process's part of its loss, on the device."""
        engine, accelerator = self._engine, self._engine.accelerator
        batches = [self._collate(share) for share in shares]
        counted = [1 if share.size else 0 for share in shares]  # a stand-in is computed, and counts for nothing
        seed_dropout(accelerator.device, seed)
        engine.set_lr(lr)

        # The counts travel with the first micro-batch.
        counts = sum(counts_of(batch) * factor for batch, factor in zip(batches, counted, strict=True))
        first = dict(to_device({**batches[0].inputs, _COUNTS: counts}, accelerator.device))
        global_counts = first.pop(_COUNTS)
        if accelerator.num_processes > 1:
            dist.all_reduce(global_counts)
        weights = loss_weights(global_counts)

        loss = torch.zeros((), dtype=torch.float64, device=accelerator.device)
        for number, (batch, factor) in enumerate(zip(batches, counted, strict=True)):
            inputs = first if number == 0 else to_device(batch.inputs, accelerator.device)
            with accelerator.accumulate(engine.module):
                part = (engine.module(**inputs).float() * weights).sum()
                # Accelerate averages over processes and micro-batches; these parts are to be added.
                accelerator.backward(part * (factor * accelerator.num_processes * len(batches)))
            loss.add_(part.detach(), alpha=factor)
        engine.update()
        return loss
