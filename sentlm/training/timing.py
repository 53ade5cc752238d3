"""How long a step takes: as seen in a real run, and in one that is only there to be timed."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from sentlm.runtime import Runtime
from sentlm.training.batches import Sampler, Share
from sentlm.training.process_group import ProcessGroup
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
        self._done_before = steps_done
        self._start_step: int | None = None
        self._start_time = 0.0
        self._timed_steps, self._timed_seconds = 0, 0.0

    def start(self, step: int) -> None:
        if step >= self._done_before + _FIRST_STEPS:
            self._start_step, self._start_time = step, time.perf_counter()

    def stop(self, step: int) -> None:
        if self._start_step is not None:
            self._timed_steps += step - self._start_step
            self._timed_seconds += time.perf_counter() - self._start_time

    def note(self, runtime: Runtime, steps_done: int, recipe: Recipe, examples: int) -> None:
        """Give the runtime all of this attempt's steps, at the pace of those that were timed.

        On a small sample, an epoch's short last batch is a large share of the steps. Part of a step's time is fixed
        and part grows with the batch, so such a step counts as halfway between its share of a batch and a whole one.
        """
        if not self._timed_steps:
            return
        steps = steps_done - self._done_before
        full_batch = min(recipe.batch_size, examples)
        mean_fullness = examples / (recipe.steps_per_epoch(examples) * full_batch)
        full_steps = steps * (1 + mean_fullness) / 2
        runtime.add_timing("steps", full_steps, steps * self._timed_seconds / self._timed_steps)


def _full_batches(sampler: Sampler) -> Iterator[list[Share]]:
    """This process's shares of every step but an epoch's short last one, without end."""
    full_batch = min(sampler.batch_size, sampler.examples)
    for step in itertools.count():
        shares = sampler.shares(step)
        if shares[0].total == full_batch:
            yield shares


def time_steps(
    runtime: Runtime, take_step: Callable[[Sequence[Share]], torch.Tensor], sampler: Sampler, group: ProcessGroup
) -> None:
    """Take steps on full batches for a moment."""
    batches = _full_batches(sampler)

    def seconds_for(count: int) -> float:
        started = time.perf_counter()
        losses = [take_step(shares) for shares in itertools.islice(batches, count)]
        losses[-1].item()  # waits for the device
        return time.perf_counter() - started

    graphed = runtime.execution.cuda_graphs and "cuda_graphs_fallback" not in runtime.details
    seconds_for(_FIRST_STEPS_WITH_GRAPHS if graphed else _FIRST_STEPS)
    steps, seconds = 0, 0.0
    while True:
        [enough] = group.true_on_any([steps >= _MOST_STEPS or seconds >= _ENOUGH_SECONDS])
        if enough:
            break
        # Each round doubles the steps so far: with few waits, the host can run ahead of the device.
        count = max(_STEPS_AT_ONCE, min(steps, _MOST_STEPS - steps))
        seconds += seconds_for(count)
        steps += count
    runtime.add_timing("steps", steps, seconds)


def time_scoring(
    runtime: Runtime, examples: int, predict: Callable[[np.ndarray], Iterable[Any]], batch_size: int
) -> None:
    """Score a few evenly spaced batches, after one that is not timed. In a real run the processes share them."""
    starts = range(0, examples, batch_size)
    stride = max(1, len(starts) // _SCORED_BATCHES)
    chosen = starts[::stride][:_SCORED_BATCHES]
    batches = [np.arange(start, min(start + batch_size, examples)) for start in chosen]
    list(predict(batches[0]))
    started = time.perf_counter()
    for batch in batches:
        list(predict(batch))
    seconds = time.perf_counter() - started
    scored = sum(len(batch) for batch in batches)
    runtime.add_timing("scoring", scored * runtime.execution.processes, seconds)
