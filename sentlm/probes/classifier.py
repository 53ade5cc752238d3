"""The SentEval classifier, with every L2 strength trained in one batched model.

The official protocol seeds each strength alike, so all of them start from the same weights and see the same batches.
One matrix product therefore serves them all, and the final retraining would only repeat the winner's run.
A step is too small for autograd to pay its way: the gradients are written out, and the tests hold them to it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from sentlm.probes.tasks import ClassifierSettings

_SCORED_AT_ONCE = 4096


@dataclass(frozen=True)
class Fit:
    """Accuracies are in percent, to two decimals, as the official code compares and reports them."""

    l2: float
    dev_accuracy: float
    test_accuracy: float
    dev_by_l2: dict[float, float]
    passes_by_l2: dict[float, int]


class Stack:
    """Classifiers of one shape, each with its own L2 strength and Adam state. Axis 0 of a tensor is the model."""

    def __init__(self, sizes: list[int], protocol: ClassifierSettings, seed: int, device: torch.device) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            layers = [torch.nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
            self.noise = torch.Generator().set_state(torch.get_rng_state())
        models = len(protocol.strengths)
        # For each layer, weights [models, outputs, inputs] and then biases [models, outputs, 1].
        start = [each.detach().to(device) for layer in layers for each in (layer.weight, layer.bias[:, None])]
        self.weights = [each.repeat(models, 1, 1) for each in start]
        self.grads, self.means, self.squares = ([torch.zeros_like(each) for each in self.weights] for _ in range(3))
        self.steps = [torch.zeros((), device=device) for _ in self.weights]
        self.l2 = torch.tensor(protocol.strengths, device=device)[:, None, None]
        self.dropout = protocol.dropout

    def keep(self, models: list[int]) -> None:
        self.l2 = self.l2[models]
        for tensors in (self.weights, self.grads, self.means, self.squares):
            tensors[:] = [each[models] for each in tensors]

    def step(self, x: Tensor, y: Tensor) -> None:
        """One Adam step on the mean cross-entropy of x [batch, features] and y [batch]."""
        batch = len(x)
        mask = None
        if self.dropout and len(self.weights) > 2:
            kept = torch.empty(batch, self.weights[0].shape[1]).bernoulli_(1 - self.dropout, generator=self.noise)
            mask = kept.div_(1 - self.dropout).T.to(x.device)
        hidden, logits = _forward(self.weights, x, mask)
        error = logits.softmax(dim=1)  # [models, classes, batch]
        index = y.expand(len(error), 1, batch)
        error.scatter_add_(1, index, error.new_full(index.shape, -1.0)).div_(batch)
        if hidden is not None:
            torch.bmm(error, hidden.mT, out=self.grads[2])
            torch.sum(error, dim=2, keepdim=True, out=self.grads[3])
            error = torch.bmm(self.weights[2].mT, error).mul_(hidden).mul_(1 - hidden)  # [models, hidden, batch]
            if mask is not None:
                error.mul_(mask)
        torch.mm(error.flatten(0, 1), x, out=self.grads[0].flatten(0, 1))
        torch.sum(error, dim=2, keepdim=True, out=self.grads[1])
        for grad, weight in zip(self.grads, self.weights, strict=True):
            grad.addcmul_(weight, self.l2)
        adam(
            self.weights,
            self.grads,
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=1e-3,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


def _forward(weights: list[Tensor], x: Tensor, mask: Tensor | None = None) -> tuple[Tensor | None, Tensor]:
    """The hidden units, if there are any, and the logits, each [models, size, batch]."""
    first = torch.addmm(weights[1].flatten(0, 1), weights[0].flatten(0, 1), x.T).unflatten(0, weights[0].shape[:2])
    if len(weights) == 2:
        return None, first
    hidden = (first if mask is None else first.mul_(mask)).sigmoid_()
    return hidden, torch.baddbmm(weights[3], weights[2], hidden)


def _correct(weights: list[Tensor], x: Tensor, y: Tensor) -> list[int]:
    """How many rows each model gets right."""
    counts = torch.zeros(len(weights[0]), dtype=torch.int64, device=x.device)
    for rows, answers in zip(x.split(_SCORED_AT_ONCE), y.split(_SCORED_AT_ONCE), strict=True):
        logits = _forward(weights, rows)[1]
        if not logits.isfinite().all():
            raise FloatingPointError("the probe's outputs are not finite: the vectors hold NaN or huge values")
        counts += (logits.max(dim=1).indices == answers).sum(dim=1)
    return counts.tolist()


def _percent(correct: int, total: int) -> float:
    return round(100 * (correct / total), 2)


@torch.no_grad()
def fit(
    splits: Mapping[str, tuple[np.ndarray, np.ndarray]],
    classes: int,
    protocol: ClassifierSettings,
    *,
    seed: int,
    device: str | torch.device = "cpu",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Fit:
    """Train on `train`, stop and choose the strength on `dev`, and score that one model on `test`.

    A split is float32 features [rows, size] and int64 class ids [rows]. No global random state is read or changed.
    """
    device = torch.device(device)
    (x, y), dev, test = ([torch.from_numpy(each).to(device) for each in splits[s]] for s in ("train", "dev", "test"))
    stack = Stack([x.shape[1], *([protocol.hidden] if protocol.hidden else []), classes], protocol, seed, device)
    shuffles = np.random.RandomState(seed)
    training = list(protocol.strengths)
    best = dict.fromkeys(training, -1)
    misses = dict.fromkeys(training, 0)
    best_weights: dict[float, list[Tensor]] = {}
    passes_by_l2: dict[float, int] = {}
    passes = 0
    while training and passes <= protocol.max_epoch:
        for _ in range(protocol.epoch_size):
            for rows in torch.from_numpy(shuffles.permutation(len(x))).to(device).split(protocol.batch_size):
                stack.step(x.index_select(0, rows), y.index_select(0, rows))
            passes += 1
            progress(passes, protocol.max_epoch + protocol.epoch_size)
        for model, (l2, correct) in enumerate(zip(training, _correct(stack.weights, *dev), strict=True)):
            passes_by_l2[l2] = passes
            if correct > best[l2]:
                best[l2], best_weights[l2] = correct, [each[model, None].clone() for each in stack.weights]
            else:
                misses[l2] += 1
        going_on = [model for model, l2 in enumerate(training) if misses[l2] <= protocol.tenacity]
        if len(going_on) < len(training):
            stack.keep(going_on)
            training = [training[model] for model in going_on]
    dev_by_l2 = {l2: _percent(correct, len(dev[1])) for l2, correct in best.items()}
    l2 = max(dev_by_l2, key=dev_by_l2.__getitem__)  # the first of equals, so the smallest
    test_accuracy = _percent(_correct(best_weights[l2], *test)[0], len(test[1]))
    return Fit(l2, dev_by_l2[l2], test_accuracy, dev_by_l2, passes_by_l2)
