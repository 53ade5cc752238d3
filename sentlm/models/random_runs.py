"""Trains the sentence-level model on random documents, to check a machine or to time it."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from sentlm.data.records import Example
from sentlm.data.task_types import TASK_TYPES
from sentlm.models.documents import Documents
from sentlm.models.downstream_training import Predictor, Problem
from sentlm.models.packing import vector_inputs
from sentlm.models.sentence_level import SentenceLevel
from sentlm.runtime import Runtime
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe

CLASSES = 3
TIMED_SENTENCES = 5
"""In each document of a timed step, as in SIND and ROCStories, which take most of the paper's steps."""


def random_problem(task: str, lengths: Sequence[int] | np.ndarray, vector_width: int) -> Problem:
    """Documents of these lengths, with random vectors and labels, as the training split."""
    random = np.random.default_rng(0)
    examples = []
    for length in lengths:
        label_count = {"order": 0, "sentence": length, "document": 1}[TASK_TYPES[task].target]
        examples.append(Example(("",) * length, tuple(random.integers(0, CLASSES, label_count).tolist())))
    documents = Documents.of(task, examples, np.arange(sum(lengths)))
    inputs = functools.partial(vector_inputs, random.standard_normal((sum(lengths), vector_width), dtype=np.float32))
    return Problem(splits={"train": documents}, inputs=inputs, padded_inputs=inputs)


def model_for(problem: Problem, *, layers: int, width: int, dropout: float) -> Predictor:
    train = problem.splits["train"]
    vector_width = problem.inputs(train.take(np.arange(1)))["vectors"].shape[1]
    longest = int(train.lengths.max())
    body = SentenceLevel(
        train.task, vector_width=vector_width, longest=longest, layers=layers, width=width, dropout=dropout
    )
    return Predictor(body, width, 0 if train.to_order else CLASSES)


def losses_of(
    runtime: Runtime, recipe: Recipe, problem: Problem, *, layers: int, width: int, dropout: float
) -> list[float]:
    """Train a new model, the way that the runtime's execution says."""
    with Trainer(runtime, recipe, seed=0) as trainer:
        model = model_for(problem, layers=layers, width=width, dropout=dropout)
        examples, collate, padded_collate = problem.collates(0, recipe.batch_size)
        return trainer.fit(model, examples, collate, padded_collate=padded_collate).losses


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
    """Wall time of the whole loop, on ordering. The untimed steps allocate and record; `on_start` follows them."""
    marks = []

    def progress(done: int, total: int) -> None:
        if done in (untimed, total):
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            if done == untimed:
                on_start()
            marks.append(time.perf_counter())

    recipe = Recipe(
        epochs=untimed + timed, max_steps=untimed + timed, batch_size=batch_size, lr=3e-5, weight_decay=0.01
    )
    problem = random_problem("ordering", [TIMED_SENTENCES] * 16 * batch_size, width)
    losses_of(dataclasses.replace(runtime, progress=progress), recipe, problem, layers=layers, width=width, dropout=0.1)
    return 1000 * (marks[1] - marks[0]) / timed
