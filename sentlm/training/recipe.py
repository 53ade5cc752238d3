"""What defines a training run's result. Nothing here imports torch."""

import math
from dataclasses import dataclass
from typing import Literal

Schedule = Literal["linear", "constant"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """AdamW over shuffled epochs. With the seed, the model and the data, it settles the result."""

    epochs: int
    batch_size: int
    """Examples a step, over all processes and micro-batches together. An epoch's last batch may be smaller."""
    lr: float
    warmup_ratio: float = 0.0
    """The share of all steps over which the learning rate rises from 0."""
    schedule: Schedule = "linear"
    """After warm-up the learning rate falls linearly to 0, or stays."""
    weight_decay: float = 0.0
    """On matrices, not on biases and norms. At 0 the optimiser is Adam."""
    clip: float | None = 1.0
    """The largest norm of the whole gradient."""
    max_steps: int | None = None
    """Ends training, and the schedule, before the epochs are over."""
    validate_every: int | None = None
    """Steps between validations. None means once an epoch. The last step is always validated."""
    keep: Literal["best", "last"] = "best"
    """The weights to end with: those with the highest validation score (the first on a tie), or the last."""

    def steps_per_epoch(self, examples: int) -> int:
        return math.ceil(examples / self.batch_size)

    def steps(self, examples: int) -> int:
        """The steps of the whole training on so many examples."""
        steps = self.epochs * self.steps_per_epoch(examples)
        return min(steps, self.max_steps) if self.max_steps else steps

    def lr_at(self, step: int, steps: int) -> float:
        """The learning rate of the update that follows `step` finished ones, as transformers schedules it."""
        warmup = math.ceil(round(self.warmup_ratio * steps, 9))
        if step < warmup:
            return self.lr * step / warmup
        if self.schedule == "constant":
            return self.lr
        return self.lr * (steps - step) / (steps - warmup)
