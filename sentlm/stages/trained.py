"""What the stages `decoder`, `simcse` and `discourse_encoder` share."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, ClassVar

from pydantic import Field

from sentlm.errors import InputError
from sentlm.stages.inputs.encoders import resolve
from sentlm.stages.pretrained import model_config
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.stage import Stage
from sentlm.sweep.work import Work
from sentlm.training.recipe import Recipe, Schedule

_CURVE_POINTS = 100


class Trained(Stage):
    """The optimiser's settings. By default it is plain Adam at a constant rate."""

    trains = True
    trained_pooling: ClassVar[str | None] = None
    """For a stage that trains a transformer as an encoder, the pooling that gives the trained vector."""

    seed: int = Field(0, ge=0)
    """Settles new weights, the order of examples and dropout."""
    epochs: int = Field(1, ge=1)
    max_steps: int | None = Field(None, ge=1)
    """Ends training, and the schedule, before the epochs are over."""
    batch_size: int = Field(ge=1)
    """Examples a step, over all processes together."""
    lr: float = Field(gt=0)
    warmup_ratio: float = Field(0.0, ge=0, le=1)
    schedule: Schedule = "constant"
    weight_decay: float = Field(0.0, ge=0)
    clip: float | None = Field(None, gt=0)
    """The largest norm of the gradient, or null for no clipping."""

    def recipe(self, **more: Any) -> Recipe:
        return Recipe(
            epochs=self.epochs,
            max_steps=self.max_steps,
            batch_size=self.batch_size,
            lr=self.lr,
            warmup_ratio=self.warmup_ratio,
            schedule=self.schedule,
            weight_decay=self.weight_decay,
            clip=self.clip,
            **more,
        )

    def _training_work(self, examples: int, scored: int, *, size_params: tuple[str, ...], estimated: bool) -> Work:
        """The steps on so many examples, and the `scored` ones that go through `Trainer.predict`."""
        steps = self.recipe().steps(examples)
        return Work(
            unit="steps",
            amount=steps,
            size_params=("epochs", "max_steps", *size_params),
            pace={"largest_batch": min(self.batch_size, examples)},
            parts={"steps": steps, "scoring": scored},
            estimated=estimated,
            can_be_timed=True,
        )


def loss_curve(losses: Sequence[float]) -> list[float]:
    """The loss of each step or, past a hundred steps, the means of a hundred equal ranges of steps."""
    points = min(len(losses), _CURVE_POINTS)
    edges = [len(losses) * point // points for point in range(points + 1)]
    return [fmean(losses[start:stop]) for start, stop in pairwise(edges)]


def require_type(catalogue: Catalogue, name: str, types: Collection[str], why: str) -> None:
    """Refuse a model that is on this machine and is of another architecture."""
    source = resolve(catalogue, name)
    if source.is_read_late:
        return
    if trained_from := getattr(source.run, "encoder", None):  # training leaves the architecture as it was
        require_type(catalogue, trained_from, types, why)
        return
    its_type = model_config(catalogue, name).get("model_type")
    if its_type and its_type not in types:
        raise InputError(f"{name!r} is a {its_type} model, and {why}. Give one whose model_type is {', '.join(types)}.")
