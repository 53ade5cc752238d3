"""Trains a small sentence-level model on random documents, on any device."""

from dataclasses import dataclass

import numpy as np

from sentlm.models import random_runs
from sentlm.runtime import Execution, Runtime
from sentlm.training.engine import weights_of
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe
from tests.training.toy import stop_at

RECIPE = Recipe(epochs=3, batch_size=4, lr=1e-3, warmup_ratio=0.2, weight_decay=0.1, clip=0.5)
STEPS = 33  # of 41 documents: each epoch ends on a batch of one


def problem_of(task, shortest=2, longest=6):
    return random_runs.random_problem(task, np.random.default_rng(0).integers(shortest, longest + 1, 41), 24)


def model_for(problem, dropout=0.0, width=32):
    return random_runs.model_for(problem, layers=2, width=width, dropout=dropout)


@dataclass
class Trained:
    losses: list
    weights: dict
    details: dict


def train(folder, task="nli", *, problem=None, dropout=0.0, width=32, stop=None, earlier=(), **execution):
    problem = problem or problem_of(task)
    runtime = Runtime(checkpoints=folder, earlier_checkpoints=earlier, execution=Execution(**{"gpus": 0} | execution))
    stop_at(runtime, stop)
    with Trainer(runtime, RECIPE, seed=0) as trainer:
        model = model_for(problem, dropout, width)
        examples, collate, padded = problem.collates(0, RECIPE.batch_size)

        def validate(_):
            """It evaluates between replays, and prefers the last epoch."""
            problem.outputs(trainer, model, problem.splits["train"])
            validations.append(1)
            return len(validations) + runtime.details.get("resumed_at", 0)

        validations = []
        history = trainer.fit(model, examples, collate, validate=validate, padded_collate=padded)
    return Trained(history.losses, {name: each.cpu() for name, each in weights_of(model).items()}, runtime.details)
