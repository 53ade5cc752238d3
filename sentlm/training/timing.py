"""Training that is only there to be timed, for `sentlm time` and the self-test."""

import itertools
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import numpy as np
from torch import nn

from sentlm.runtime import Runtime, TimedEnough
from sentlm.training.batches import Sampler, Share
from sentlm.training.clock import FIRST_STEPS, StepClock
from sentlm.training.engine import Engine
from sentlm.training.loop import Stepper, Trainer
from sentlm.training.recipe import Recipe

T = TypeVar("T")
_LR_SHARE = 0.01
"""Of the run's learning rate. The steps have no warm-up, and must not diverge."""
_FIRST_STEPS_WITH_GRAPHS = 60  # each shape of batch is recorded at its third step
_FEWEST_STEPS_A_LAP = 5
_MOST_STEPS = 200
_ENOUGH_SECONDS = 2.0
_SCORED_BATCHES = 4


@dataclass(frozen=True, kw_only=True)
class StepLimits:
    """How long steps are timed: after the untimed ones, until the first of the two limits."""

    untimed: int
    steps: int
    seconds: float
    on_start: Callable[[], object] = lambda: None
    """Called after the untimed steps, so that several processes can be timed together."""


def trainer_for(runtime: Runtime, recipe: Recipe, *, seed: int) -> Trainer:
    """The trainer of a stage that `sentlm time` can cut short."""
    trainer_class = TimingTrainer if runtime.timing_only else Trainer
    return trainer_class(runtime, recipe, seed=seed)


class TimingTrainer(Trainer):
    """A trainer whose `fit` times a few steps and the start of one validation, and then raises `TimedEnough`."""

    def __init__(self, runtime: Runtime, recipe: Recipe, *, seed: int, limits: StepLimits | None = None) -> None:
        super().__init__(runtime, recipe, seed=seed)
        self._limits = limits
        self._steps_are_timed = False

    def _train(
        self,
        engine: Engine,
        stepper: Stepper,
        sampler: Sampler,
        validate: Callable[[nn.Module], float] | None,
        keep_steps: Collection[int],
    ) -> NoReturn:
        self._time_steps(stepper, _full_batches(sampler), self._limits or self._usual_limits())
        self._steps_are_timed = True
        if validate:
            validate(engine.current().eval())  # `predict` ends it
        raise TimedEnough

    def _usual_limits(self) -> StepLimits:
        graphed = self.runtime.execution.cuda_graphs and "cuda_graphs_fallback" not in self.runtime.details
        untimed = _FIRST_STEPS_WITH_GRAPHS if graphed else FIRST_STEPS
        return StepLimits(untimed=untimed, steps=_MOST_STEPS, seconds=_ENOUGH_SECONDS)

    def _time_steps(self, stepper: Stepper, batches: Iterator[list[Share]], limits: StepLimits) -> None:
        def take_steps(count: int) -> None:
            lr = self.recipe.lr * _LR_SHARE
            losses = [stepper(shares, lr, self.seed) for shares in itertools.islice(batches, count)]
            losses[-1].item()  # waits for the device

        take_steps(limits.untimed)
        limits.on_start()
        clock = StepClock(untimed=0)
        while True:
            [enough] = self._group.true_on_any([clock.steps >= limits.steps or clock.seconds >= limits.seconds])
            if enough:
                break
            # Each lap doubles the steps so far: with few waits, the host can run ahead of the device.
            count = min(max(clock.steps, _FEWEST_STEPS_A_LAP), limits.steps - clock.steps)
            clock.start(clock.steps)
            take_steps(count)
            clock.stop(clock.steps + count)
        self.runtime.add_timing("steps", clock.steps, clock.seconds)

    def predict(
        self, model: nn.Module, examples: int, predict: Callable[[np.ndarray], Iterable[T]], batch_size: int = 64
    ) -> list[T]:
        """Once the steps are timed, time a few evenly spaced batches after an untimed one, and raise `TimedEnough`."""
        if not self._steps_are_timed:
            return super().predict(model, examples, predict, batch_size)
        starts = range(0, examples, batch_size)
        stride = max(1, len(starts) // _SCORED_BATCHES)
        batches = [np.arange(start, min(start + batch_size, examples)) for start in starts[::stride][:_SCORED_BATCHES]]
        with self._evaluating(model):
            list(predict(batches[0]))
            started = time.perf_counter()
            for batch in batches:
                list(predict(batch))
            seconds = time.perf_counter() - started
        scored = sum(len(batch) for batch in batches) * self.processes  # in a real run they share the batches
        self.runtime.add_timing("scoring", scored, seconds)
        raise TimedEnough


def _full_batches(sampler: Sampler) -> Iterator[list[Share]]:
    """This process's shares of every step but an epoch's short last one, without end."""
    full_batch = min(sampler.batch_size, sampler.examples)
    for step in itertools.count():
        shares = sampler.shares(step)
        if shares[0].total == full_batch:
            yield shares
