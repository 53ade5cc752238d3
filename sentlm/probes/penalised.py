"""The probe for scores and for sets of labels: a target's own loss with an L2 penalty, minimised by L-BFGS.

A linear one is ridge regression for scores, and a logistic regression for each class of a set. SentEval has no
protocol for either, and its few passes of Adam would leave them well short of their optimum.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from sentlm.models.objectives import Objective
from sentlm.probes.classifier import Progress, outputs_of

STRENGTHS = tuple(10 ** (exponent / 2) for exponent in range(2, -13, -1))
"""The L2 strengths, from the strongest. They are tried until two in a row do worse on validation than the best."""
_MOST_ITERATIONS = 300
_WORSE = 1.001
"""How many times the best loss counts as worse. Under the strongest penalties, losses differ only by rounding."""

Rows = tuple[np.ndarray, np.ndarray]
"""float32 features [rows, size], and the objective's targets."""


@dataclass(frozen=True)
class PenalisedFit:
    """The probe with the lowest loss on validation."""

    layers: list[Tensor]
    """The weight and the bias of each layer in turn, for the features as they were given."""
    l2: float
    dev_loss_by_l2: dict[float, float]

    @property
    def dev_loss(self) -> float:
        return self.dev_loss_by_l2[self.l2]


def _first_layers(sizes: Sequence[int], seed: int, device: torch.device) -> list[Tensor]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        layers = [torch.nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
    return [tensor.detach().to(device).requires_grad_() for layer in layers for tensor in (layer.weight, layer.bias)]


def _minimise(layers: list[Tensor], loss: Callable[[], Tensor], l2: float) -> None:
    optimizer = torch.optim.LBFGS(
        layers,
        max_iter=_MOST_ITERATIONS,
        history_size=20,
        tolerance_grad=1e-5,
        tolerance_change=1e-8,
        line_search_fn="strong_wolfe",
    )

    def penalised() -> Tensor:
        optimizer.zero_grad()
        total = loss() + l2 * sum(weight.square().sum() for weight in layers[::2])
        total.backward()
        return total

    optimizer.step(penalised)


def fit(
    train: Rows,
    dev: Rows,
    objective: Objective,
    *,
    blocks: int = 1,
    hidden: int = 0,
    seed: int = 0,
    device: torch.device,
    progress: Progress = lambda done, total: None,
) -> PenalisedFit:
    """Train on `train`, and choose the strength on `dev`.

    The features are `blocks` vectors side by side. Each is scaled as a whole to variance 1, so that one range of
    strengths suits any encoder, and a product of two vectors is not drowned by their difference.
    """
    if not (np.isfinite(train[0]).all() and np.isfinite(dev[0]).all()):
        raise FloatingPointError("the probe's inputs are not finite: the vectors hold NaN or huge values")
    x, y, dev_x, dev_y = (torch.from_numpy(array).to(device) for array in (*train, *dev))
    mean = x.mean(dim=0)
    spread, size = (each.view(blocks, -1).mean(dim=1).sqrt() for each in (x.var(dim=0, correction=0), mean.square()))
    varies = spread > 1e-5 * size  # less is rounding, as in [CLS] at layer 0
    factor = torch.where(varies, 1 / spread, 0).repeat_interleave(x.shape[1] // blocks)
    x, dev_x = (x - mean).mul_(factor), (dev_x - mean).mul_(factor)

    sizes = [x.shape[1], hidden, objective.outputs] if hidden else [x.shape[1], objective.outputs]
    layers = _first_layers(sizes, seed, device)

    def mean_loss(features: Tensor, targets: Tensor) -> Tensor:
        """For a row, summed over the outputs, so that a strength means the same however many classes there are."""
        return objective.loss(outputs_of(layers, features), targets) * objective.outputs / len(features)

    dev_losses: dict[float, float] = {}
    best, best_l2, misses = layers, math.nan, 0
    for l2 in STRENGTHS:
        if hidden:  # a linear probe goes on from the last optimum, but there the hidden units may all have died
            layers = _first_layers(sizes, seed, device)
        _minimise(layers, lambda: mean_loss(x, y), l2)
        lowest = min(dev_losses.values(), default=math.inf)
        with torch.no_grad():
            dev_losses[l2] = float(mean_loss(dev_x, dev_y))
        if dev_losses[l2] < lowest:
            best, best_l2 = [tensor.detach().clone() for tensor in layers], l2
        misses = misses + 1 if dev_losses[l2] > _WORSE * lowest else 0
        progress(len(dev_losses), len(STRENGTHS))
        if misses == 2:
            break
    if math.isnan(best_l2):
        raise FloatingPointError("the probe's loss is not finite: the vectors hold huge values")
    weight = best[0] * factor
    return PenalisedFit([weight, best[1] - weight @ mean, *best[2:]], best_l2, dev_losses)
