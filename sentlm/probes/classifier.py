"""The SentEval classifier, with every L2 strength trained in one batched model.

The official protocol seeds each strength alike, so all of them start from the same weights and see the same batches.
One matrix product therefore serves them all, and the final retraining would only repeat the winner's run.
A step is too small for autograd to pay its way: the gradients are written out, and the tests hold them to it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adam import adam

from sentlm.probes.tasks import ClassifierSettings

_SCORED_AT_ONCE = 4096

Rows = tuple[Tensor, Tensor]
"""Features [rows, size] and class ids [rows]."""
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Fit:
    """The result of training a probe. Accuracies are in percent, to two decimals, as in the official code."""

    l2: float
    dev_accuracy: float
    test_accuracy: float
    dev_by_l2: dict[float, float]
    passes_by_l2: dict[float, int]
    """Empty under cross-validation, where each fold has its own."""
    predicted: np.ndarray = field(compare=False)
    """The class id given to each test row."""
    logits: np.ndarray = field(compare=False)
    """Those of each test row."""
    layers: list[Tensor] = field(compare=False)
    """The classifier, for `outputs_of`. Empty under nested cross-validation, where each fold has its own."""


@dataclass
class BestEpoch:
    """One strength's classifier, as it was in its best round."""

    correct: int = -1
    """Of the validation rows."""
    weights: list[Tensor] = field(default_factory=list)
    passes: int = 0

    def logits(self, x: Tensor) -> Tensor:
        """[rows, classes]."""
        return torch.cat([logits[0].T for logits in _logits(self.weights, x)])

    @property
    def layers(self) -> list[Tensor]:
        """The weight and the bias of each layer in turn."""
        return [tensor[0, :, 0] if index % 2 else tensor[0] for index, tensor in enumerate(self.weights)]


class Stack:
    """Classifiers of one shape, each with its own L2 strength and Adam state. Axis 0 of a tensor is the model."""

    def __init__(self, sizes: list[int], protocol: ClassifierSettings, seed: int, device: torch.device) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            layers = [torch.nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
            self.noise = torch.Generator().set_state(torch.get_rng_state())
        models = len(protocol.strengths)
        # For each layer, weights [models, outputs, inputs] and then biases [models, outputs, 1].
        start = [tensor.detach().to(device) for layer in layers for tensor in (layer.weight, layer.bias[:, None])]
        self.weights = [tensor.repeat(models, 1, 1) for tensor in start]
        self.grads = [torch.zeros_like(tensor) for tensor in self.weights]
        self.means = [torch.zeros_like(tensor) for tensor in self.weights]
        self.squares = [torch.zeros_like(tensor) for tensor in self.weights]
        self.steps = [torch.zeros((), device=device) for _ in self.weights]
        self.l2 = torch.tensor(protocol.strengths, device=device)[:, None, None]
        self.dropout = protocol.dropout

    def keep(self, models: list[int]) -> None:
        """Drop all the classifiers but those at these indexes."""
        self.l2 = self.l2[models]
        for tensors in (self.weights, self.grads, self.means, self.squares):
            tensors[:] = [tensor[models] for tensor in tensors]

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


def outputs_of(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    """One probe's outputs [rows, outputs], given the weight and the bias of each of its layers in turn."""
    first = F.linear(x, *layers[:2])
    return first if len(layers) == 2 else F.linear(first.sigmoid(), *layers[2:])


def _logits(weights: list[Tensor], x: Tensor) -> Iterator[Tensor]:
    """Each model's logits [models, classes, rows], for some of the rows at a time."""
    for rows in x.split(_SCORED_AT_ONCE):
        logits = _forward(weights, rows)[1]
        if not logits.isfinite().all():
            raise FloatingPointError("the probe's outputs are not finite: the vectors hold NaN or huge values")
        yield logits


def _classes(weights: list[Tensor], x: Tensor) -> Tensor:
    """The class that each model gives each row, [models, rows]."""
    return torch.cat([logits.max(dim=1).indices for logits in _logits(weights, x)], dim=1)


def percent(correct: int, total: int) -> float:
    """An accuracy in percent, rounded as the official code rounds it."""
    return round(100 * (correct / total), 2)


def on_device(rows: tuple[np.ndarray, np.ndarray], device: str | torch.device) -> Rows:
    """A split's features and labels as tensors on a device."""
    return torch.from_numpy(rows[0]).to(device), torch.from_numpy(rows[1]).to(device)


@torch.no_grad()
def train_strengths(
    train: Rows,
    dev: Rows,
    classes: int,
    protocol: ClassifierSettings,
    *,
    seed: int,
    shuffles: np.random.RandomState | None = None,
    progress: Progress = lambda done, total: None,
) -> dict[float, BestEpoch]:
    """A classifier for each strength, stopped on `dev`. No global random state is read or changed."""
    x, y = train
    sizes = [x.shape[1], protocol.hidden, classes] if protocol.hidden else [x.shape[1], classes]
    stack = Stack(sizes, protocol, seed, x.device)
    shuffles = shuffles or np.random.RandomState(seed)
    training = list(protocol.strengths)
    best = {l2: BestEpoch() for l2 in training}
    misses = dict.fromkeys(training, 0)
    passes = 0
    while training and passes <= protocol.max_epoch:
        for _ in range(protocol.epoch_size):
            for rows in torch.from_numpy(shuffles.permutation(len(x))).to(x.device).split(protocol.batch_size):
                stack.step(x.index_select(0, rows), y.index_select(0, rows))
            passes += 1
            progress(passes, protocol.max_epoch + protocol.epoch_size)
        counts = (_classes(stack.weights, dev[0]) == dev[1]).sum(dim=1).tolist()
        for model, (l2, correct) in enumerate(zip(training, counts, strict=True)):
            if correct > best[l2].correct:
                best[l2] = BestEpoch(correct, [tensor[model, None].clone() for tensor in stack.weights])
            else:
                misses[l2] += 1
            best[l2].passes = passes
        going_on = [model for model, l2 in enumerate(training) if misses[l2] <= protocol.tenacity]
        if len(going_on) < len(training):
            stack.keep(going_on)
            training = [training[model] for model in going_on]
    return best


def fit(
    splits: Mapping[str, tuple[np.ndarray, np.ndarray]],
    classes: int,
    protocol: ClassifierSettings,
    *,
    seed: int,
    device: str | torch.device = "cpu",
    progress: Progress = lambda done, total: None,
) -> Fit:
    """Train on `train`, stop and choose the strength on `dev`, and score that one model on `test`.

    A split is float32 features [rows, size] and int64 class ids [rows].
    """
    train, dev, (x, _) = (on_device(splits[split], device) for split in ("train", "dev", "test"))
    trained = train_strengths(train, dev, classes, protocol, seed=seed, progress=progress)
    dev_by_l2 = {l2: percent(epoch.correct, len(dev[1])) for l2, epoch in trained.items()}
    l2 = max(dev_by_l2, key=dev_by_l2.__getitem__)  # the first of equals, so the smallest
    logits = trained[l2].logits(x).cpu().numpy()
    passes_by_l2 = {strength: epoch.passes for strength, epoch in trained.items()}
    predicted = logits.argmax(axis=1)
    test_accuracy = percent(int((predicted == splits["test"][1]).sum()), len(predicted))
    return Fit(l2, dev_by_l2[l2], test_accuracy, dev_by_l2, passes_by_l2, predicted, logits, trained[l2].layers)
