"""How long a step takes: as seen in a real run, and in one that is only there to be timed."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from sentlm.runtime import Runtime
from sentlm.training.batches import Sampler, Share
from sentlm.training.recipe import Recipe

LR_SHARE = 0.01
"""Of the run's learning rate, for steps that are only timed. They have no warm-up, and must not diverge."""
_FIRST_STEPS = 3
"""These also build the optimiser's state and choose kernels, and are not timed."""
_FIRST_STEPS_WITH_GRAPHS = 60  # each shape of batch is recorded at its third step
_STEPS_AT_ONCE = 5
_MOST_STEPS = 200
_ENOUGH_SECONDS = 2.0
_SCORED_BATCHES = 4


class StepClock:
    """Times the steps of a real run. It is started and stopped only where the host has just waited for the device."""

    def __init__(self, steps_done: int) -> None:
        self._first = steps_done
        self._since: tuple[int, float] | None = None
        self._steps, self._seconds = 0, 0.0

    def start(self, step: int) -> None:
        if step >= self._first + _FIRST_STEPS:
            self._since = step, time.perf_counter()

    def stop(self, step: int) -> None:
        if self._since:
            self._steps += step - self._since[0]
            self._seconds += time.perf_counter() - self._since[1]

    def note(self, runtime: Runtime, steps_done: int, recipe: Recipe, examples: int) -> None:
        """Give the runtime all of this attempt's steps, at the pace of those that were timed.

        On a small sample, an epoch's short last batch is a large share of the steps. Part of a step's time is fixed
        and part grows with the batch, so such a step counts as halfway between its share of a batch and a whole one.
        """
        if not self._steps:
            return
        steps = steps_done - self._first
        filled = examples / (recipe.steps_per_epoch(examples) * min(recipe.batch_size, examples))
        runtime.add_timing("steps", steps * (1 + filled) / 2, steps * self._seconds / self._steps)


def time_steps(
    runtime: Runtime,
    take_step: Callable[[Sequence[Share]], torch.Tensor],
    sampler: Sampler,
    any_process: Callable[[bool], bool],
) -> None:
    """Take steps on full batches for a moment. `any_process` tells whether something is true on any of them."""
    full = min(sampler.batch_size, sampler.examples)
    batches = (shares for shares in map(sampler.shares, itertools.count()) if shares[0].total == full)

    def timed(count: int) -> float:
        started = time.perf_counter()
        losses = [take_step(shares) for shares in itertools.islice(batches, count)]
        losses[-1].item()  # waits for the device
        return time.perf_counter() - started

    graphed = runtime.execution.cuda_graphs and "cuda_graphs_fallback" not in runtime.details
    timed(_FIRST_STEPS_WITH_GRAPHS if graphed else _FIRST_STEPS)
    steps, seconds = 0, 0.0
    while not any_process(steps >= _MOST_STEPS or seconds >= _ENOUGH_SECONDS):
        count = max(_STEPS_AT_ONCE, min(steps, _MOST_STEPS - steps))  # few waits, so that the host can run ahead
        seconds += timed(count)
        steps += count
    runtime.add_timing("steps", steps, seconds)


def time_scoring(
    runtime: Runtime, examples: int, predict: Callable[[np.ndarray], Iterable[Any]], batch_size: int
) -> None:
    """Score a few evenly spaced batches, after one that is not timed. In a real run the processes share them."""
    starts = range(0, examples, batch_size)
    chosen = starts[:: max(1, len(starts) // _SCORED_BATCHES)][:_SCORED_BATCHES]
    batches = [np.arange(start, min(start + batch_size, examples)) for start in chosen]
    list(predict(batches[0]))
    started = time.perf_counter()
    for batch in batches:
        list(predict(batch))
    seconds = time.perf_counter() - started
    runtime.add_timing("scoring", sum(map(len, batches)) * runtime.execution.processes, seconds)
