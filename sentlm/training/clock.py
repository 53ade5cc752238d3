"""The clock of training steps, in a real run and in one that is only there to be timed."""

import time

from sentlm.runtime import Runtime
from sentlm.training.recipe import Recipe

FIRST_STEPS = 3
"""An attempt's first steps also build the optimiser's state and choose kernels, so they are not timed."""


class StepClock:
    """Counts steps and their seconds. Start and stop it only where the host has just waited for the device."""

    def __init__(self, steps_done: int = 0, untimed: int = FIRST_STEPS) -> None:
        self.steps, self.seconds = 0, 0.0
        self._done_before, self._untimed = steps_done, untimed
        self._start_step: int | None = None
        self._start_time = 0.0

    def start(self, step: int) -> None:
        """Begin a lap after this step, unless the untimed steps are not over."""
        if step >= self._done_before + self._untimed:
            self._start_step, self._start_time = step, time.perf_counter()

    def stop(self, step: int) -> None:
        """End the lap after this step, if one has begun."""
        if self._start_step is not None:
            self.steps += step - self._start_step
            self.seconds += time.perf_counter() - self._start_time

    def note_whole_run(self, runtime: Runtime, recipe: Recipe, examples: int) -> None:
        """Give the runtime all of this attempt's steps, at the pace of those that were timed.

        On a small sample, an epoch's short last batch is a large share of the steps. Part of a step's time is fixed
        and part grows with the batch, so such a step counts as halfway between its share of a batch and a whole one.
        """
        if not self.steps:
            return
        steps = recipe.steps(examples) - self._done_before
        full_batch = min(recipe.batch_size, examples)
        mean_fullness = examples / (recipe.steps_per_epoch(examples) * full_batch)
        full_steps = steps * (1 + mean_fullness) / 2
        runtime.add_timing("steps", full_steps, steps * self.seconds / self.steps)
