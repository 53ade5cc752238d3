"""Training and scoring on the downstream tasks, the same for sentence-level and token-level models."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from sentlm.models.documents import Documents
from sentlm.models.objectives import Objective
from sentlm.models.packing import Frame, padded_targets
from sentlm.models.predictor import Predictor
from sentlm.training.batches import Batch, Collate, Share
from sentlm.training.loop import Trainer

# Each use of a seed draws from its own stream. The loop's order of examples has two numbers, and these have three.
_TRAINING_SHUFFLES, _EVALUATION_SHUFFLES = 1, 2


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A dataset, and how a model is shown it."""

    splits: Mapping[str, Documents]
    objective: Objective
    classes: Sequence[str] = ()
    """Their names, to keep with the predictions."""
    test_ids: tuple[Sequence[str] | None, Sequence[str] | None] = (None, None)
    """The names of the test documents and of their groups, likewise."""
    inputs: Callable[[Documents], dict[str, Any]]
    """The body's arguments for a batch."""
    padded_inputs: Callable[[Documents, Frame], dict[str, Any]] | None = None
    """The same in a few fixed shapes, if the body can be graphed."""
    eval_seed: int = 0
    """Settles the shuffles of the validation and test documents."""
    shuffles: int = 1
    """Shuffles of each training document in an epoch."""
    reshuffle: bool = False
    """Whether each epoch draws new ones."""
    eval_batch_size: int = 64

    def held_out(self, split: str) -> Documents:
        """The validation or test split, shuffled by `eval_seed` if the task is ordering."""
        return self.splits[split].shuffled([self.eval_seed, split == "test", _EVALUATION_SHUFFLES])

    def outputs(self, trainer: Trainer, model: Predictor, documents: Documents) -> np.ndarray:
        """The model's outputs for these documents."""

        def of_batch(indices: np.ndarray) -> list[np.ndarray]:
            return [model(**trainer.to_device(self.inputs(documents.take(indices)))).cpu().numpy()]

        joined = np.concatenate(trainer.predict(model, len(documents), of_batch, self.eval_batch_size))
        if not np.isfinite(joined).all():
            raise FloatingPointError("the model's outputs are not finite. Try a lower learning rate.")
        return joined

    def score(self, trainer: Trainer, model: Predictor) -> dict[str, float]:
        """The metrics on the test split, beside their baselines. The predictions are kept with the result.

        An objective that has a threshold first chooses it on validation, and the model keeps that objective.
        """
        if self.objective.calibrates:
            dev = self.held_out("dev")
            model.objective = self.objective.calibrated(self.outputs(trainer, model, dev), dev)
        objective, test = model.objective, self.held_out("test")
        outputs = self.outputs(trainer, model, test)
        trainer.runtime.details.update(objective.details())
        trainer.runtime.predictions = objective.kept(outputs, test, self.classes).with_ids(*self.test_ids).encode()
        return objective.test_metrics(objective.decode(outputs, test), test, self.splits["train"])

    def collates(self, seed: int, batch_size: int) -> tuple[int, Collate, Collate | None]:
        """The number of training examples, and what makes a batch of them: as it is, and padded."""

        @functools.lru_cache(maxsize=1)
        def training(draw: int) -> Documents:
            return self.splits["train"].shuffled([seed, draw, _TRAINING_SHUFFLES], self.shuffles)

        def taken(share: Share) -> Documents:
            return training(share.epoch if self.reshuffle else 0).take(share.indices)

        def collate(share: Share) -> Batch:
            documents = taken(share)
            targets = torch.from_numpy(self.objective.targets(documents))
            return Batch(self.inputs(documents) | {"targets": targets}, len(targets))

        padded_inputs = self.padded_inputs
        if padded_inputs is None:
            return len(training(0)), collate, None
        frame = Frame.around(self.splits["train"].lengths, batch_size)

        def padded_collate(share: Share) -> Batch:
            documents = taken(share)
            inputs, targets = padded_inputs(documents, frame), self.objective.targets(documents)
            return Batch(inputs | {"targets": padded_targets(targets, inputs, self.objective.padding)}, len(targets))

        return len(training(0)), collate, padded_collate

    def solve(self, trainer: Trainer, model: Predictor) -> dict[str, float]:
        """Train, validating after each epoch, and score the kept epoch once on the test split."""
        dev = self.held_out("dev")

        def validate(_: nn.Module) -> float:
            outputs = self.outputs(trainer, model, dev)
            objective = self.objective.calibrated(outputs, dev)
            return objective.validation_score(objective.decode(outputs, dev), dev)

        examples, collate, padded_collate = self.collates(trainer.seed, trainer.recipe.batch_size)
        history = trainer.fit(model, examples, collate, validate=validate, padded_collate=padded_collate)
        curve = list(history.scores.values())
        best = int(np.argmax(curve))
        reported = best if trainer.recipe.keep == "best" else -1
        epoch_losses = np.reshape(history.losses, (len(curve), -1)).mean(axis=1).tolist()
        trainer.runtime.details.update(
            best_epoch=best + 1,
            dev_curve=[round(score, 3) for score in curve],
            loss_curve=[round(loss, 6) for loss in epoch_losses],
        )
        return {dev.task_type.target.validation_metric: curve[reported]} | self.score(trainer, model)
