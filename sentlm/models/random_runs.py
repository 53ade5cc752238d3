"""Trains the sentence-level model on random documents, to check a machine or to time it."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from sentlm.data.records import Example
from sentlm.data.task_types import TASK_TYPES
from sentlm.models.documents import Documents
from sentlm.models.downstream_training import Problem
from sentlm.models.objectives import objective_for
from sentlm.models.packing import vector_inputs
from sentlm.models.predictor import Predictor
from sentlm.models.sentence_level import SentenceLevel
from sentlm.runtime import Runtime, TimedEnough
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe
from sentlm.training.run_state import History
from sentlm.training.timing import StepLimits, TimingTrainer

CLASSES = 3
TIMED_SENTENCES = 5
"""In each document of a timed step, as in SIND and ROCStories, which take most of the paper's steps."""


def random_problem(task: str, lengths: Sequence[int] | np.ndarray, vector_width: int) -> Problem:
    """Documents of these lengths, with random vectors and labels, as the training split."""
    random = np.random.default_rng(0)
    task_type = TASK_TYPES[task]
    examples = []
    for length in lengths:
        items = length if task_type.per_sentence else 1
        label_count = items if task_type.labelled else 0
        labels = random.integers(0, CLASSES, (label_count, 1) if task_type.target.cell == "set" else label_count)
        examples.append(Example(("",) * length, tuple(labels.tolist())))
    documents = Documents.of(task, examples, np.arange(sum(lengths)), CLASSES)
    inputs = functools.partial(vector_inputs, random.standard_normal((sum(lengths), vector_width), dtype=np.float32))
    return Problem(
        splits={"train": documents}, objective=objective_for(task, CLASSES), inputs=inputs, padded_inputs=inputs
    )


def model_for(problem: Problem, *, layers: int, width: int, dropout: float) -> Predictor:
    """A new sentence-level model with the head that the problem needs."""
    train = problem.splits["train"]
    vector_width = problem.inputs(train.take(np.arange(1)))["vectors"].shape[1]
    longest = int(train.lengths.max())
    body = SentenceLevel(
        train.task, vector_width=vector_width, longest=longest, layers=layers, width=width, dropout=dropout
    )
    return Predictor(body, width, problem.objective)


def losses_of(
    runtime: Runtime, recipe: Recipe, problem: Problem, *, layers: int, width: int, dropout: float
) -> list[float]:
    """The loss of each step of a new model, trained the way that the runtime's execution says."""
    with Trainer(runtime, recipe, seed=0) as trainer:
        return _fit(trainer, problem, model_for(problem, layers=layers, width=width, dropout=dropout)).losses


def milliseconds_a_step(
    runtime: Runtime,
    *,
    layers: int,
    width: int,
    batch_size: int,
    untimed: int,
    timed: int,
    on_start: Callable[[], object] = lambda: None,
) -> float:
    """The wall time of a step on ordering. The untimed steps allocate and record, and `on_start` follows them."""
    recipe = Recipe(epochs=1, batch_size=batch_size, lr=3e-5, weight_decay=0.01)
    problem = random_problem("ordering", [TIMED_SENTENCES] * 16 * batch_size, width)
    limits = StepLimits(untimed=untimed, steps=timed, seconds=math.inf, on_start=on_start)
    with contextlib.suppress(TimedEnough), TimingTrainer(runtime, recipe, seed=0, limits=limits) as trainer:
        _fit(trainer, problem, model_for(problem, layers=layers, width=width, dropout=0.1))
    steps, seconds = runtime.timings.pop("steps")
    return 1000 * seconds / steps


def _fit(trainer: Trainer, problem: Problem, model: Predictor) -> History:
    examples, collate, padded_collate = problem.collates(0, trainer.recipe.batch_size)
    return trainer.fit(model, examples, collate, padded_collate=padded_collate)
