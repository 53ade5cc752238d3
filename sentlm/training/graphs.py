"""A whole optimiser step as a CUDA graph: forward, backward, clipping and AdamW in one launch.

A graph repeats the kernels that it recorded, on the same addresses, and none of the Python around them. So batches
are padded to a few shapes, each with its own graph, and all that varies between steps (the batch, the loss's weights,
the learning rate) is copied into one buffer that the graph reads.

A shape's first steps run eagerly, on the stream that will record it. Then it is recorded, and trusted only once a
replay has done what an eager step does. If either fails, the run goes on with eager steps, and its details say why.
"""

import functools
import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from sentlm.runtime import Execution
from sentlm.training.batches import Batch, Collate, Share
from sentlm.training.copying import DeviceBuffer
from sentlm.training.eager import EagerStep, counts_of, loss_weights, seed_dropout
from sentlm.training.engine import Engine
from sentlm.training.feasibility import uses_deepspeed

log = logging.getLogger(__name__)
DEVICE_TYPE = "cuda"
WARM_UP_STEPS = 2
_TRIAL_LR = 1e-3  # the run's own may be too small to move a weight
_TOLERANCE = 0.05  # of the size of a step's change. A GPU does not always add in the same order
_COMPARED = 1_000_000  # about this many weights, evenly spaced, and their moments
_WEIGHTS, _LR = "the loss's weights", "the learning rate"  # no argument of a model can have these names
_failed_recordings: dict[torch.device, str] = {}
"""Why a recording failed on each device. torch keeps its memory until the process ends, so no later run tries again."""


def obstacle(execution: Execution, device: torch.device, precision: str) -> str | None:
    """Why steps that are run this way cannot be graphed, or None if they can."""
    if device.type != DEVICE_TYPE:
        return "the run is not on a GPU"
    if execution.processes > 1 or uses_deepspeed(execution):
        return "graphs need `processes: 1` and `strategy: ddp`"
    if execution.accumulation > 1 or execution.activation_checkpointing:
        return "graphs do not work with `accumulation` or `activation_checkpointing`"
    if precision == "fp16":
        return "graphs need `precision` to be bf16 or fp32"
    return None


class _Unfaithful(RuntimeError):
    """A replay did not do what an eager step does."""


class _OneShape:
    """The buffer and the graph for batches of one shape."""

    def __init__(self, batch: Batch, device: torch.device) -> None:
        self._buffer = DeviceBuffer(self._tensors(batch, 0.0), device)
        self.inputs = {**batch.inputs, **self._buffer.tensors}
        self.weights = self.inputs.pop(_WEIGHTS)
        self.lr = self.inputs.pop(_LR)
        self.warmed = 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def load(self, batch: Batch, lr: float) -> None:
        self._buffer.fill(self._tensors(batch, lr))

    @staticmethod
    def _tensors(batch: Batch, lr: float) -> dict[str, Tensor]:
        tensors = {name: value for name, value in batch.inputs.items() if isinstance(value, Tensor)}
        return tensors | {_WEIGHTS: loss_weights(counts_of(batch)), _LR: torch.tensor(lr, dtype=torch.float32)}


def _shape_of(batch: Batch) -> Hashable:
    """All that a graph takes to be fixed: the shapes of tensors, and every other input."""
    return tuple(
        (name, value.shape, value.dtype) if isinstance(value, Tensor) else (name, value)
        for name, value in batch.inputs.items()
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@functools.cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """The stream on which graphs are recorded. There is one a process, since cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)


class GraphedStep:
    """A step by graph, called as an `EagerStep` is. `collate` pads, and `fallback` takes over if a graph fails."""

    def __init__(
        self, engine: Engine, collate: Collate, fallback: EagerStep, precision: str, details: dict[str, Any]
    ) -> None:
        self._engine, self._collate, self._fallback, self._details = engine, collate, fallback, details
        self._device: torch.device = engine.accelerator.device
        self._bf16 = precision == "bf16"
        self._shapes: dict[Hashable, _OneShape] = {}
        self._failed = False
        self._stream = _recording_stream(self._device)
        # The graphs can share their working memory: they never run at once, and leave nothing in it.
        self._pool = torch.cuda.graph_pool_handle()
        self._loss = torch.zeros((), dtype=torch.float64, device=self._device)
        details["cuda_graphs"] = 0
        if cause := _failed_recordings.get(self._device):
            self._give_up(f"an earlier run in this process could not record a graph: {cause}")

    def __call__(self, shares: Sequence[Share], lr: float, seed: int) -> Tensor:
        if self._failed:
            return self._fallback(shares, lr, seed)
        (share,) = shares
        batch = self._collate(share)
        key = _shape_of(batch)
        if key not in self._shapes:
            self._shapes[key] = _OneShape(batch, self._device)
        shape = self._shapes[key]

        if shape.graph is None and shape.warmed == WARM_UP_STEPS:
            try:
                shape.graph = self._checked(self._record(shape), shape, batch, seed)
            except _Unfaithful as error:
                self._give_up(str(error))
            except RuntimeError as error:  # CUDA's own errors are of this kind, and so is a lack of memory
                self._give_up(f"a graph could not be made: {_first_line(error)}")
            else:
                self._details["cuda_graphs"] += 1
        if self._failed:
            return self._fallback(shares, lr, seed)

        shape.load(batch, lr)
        seed_dropout(self._device, seed)
        if shape.graph is None:
            self._warm_up(shape)
        else:
            shape.graph.replay()
        return self._loss.clone()

    def close(self) -> None:
        self._shapes.clear()

    def _step(self, shape: _OneShape) -> None:
        """The step that a graph holds. It finds no gradients and leaves none, so each graph has its own."""
        # Autocast's cache would keep tensors from the recording for use outside it.
        with torch.autocast(self._device.type, dtype=torch.bfloat16, enabled=self._bf16, cache_enabled=False):
            summed = self._engine.model(**shape.inputs)
        loss = (summed.float() * shape.weights).sum()
        loss.backward()
        self._engine.set_lr(shape.lr)
        self._engine.update()
        self._loss.copy_(loss.detach())

    def _warm_up(self, shape: _OneShape) -> None:
        """Take a real step, which makes the moments and the libraries' workspaces. A recording cannot make them."""
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            self._step(shape)
        main.wait_stream(self._stream)
        shape.warmed += 1

    def _record(self, shape: _OneShape) -> torch.cuda.CUDAGraph:
        """Record the shape's step. Nothing is computed until the graph is replayed."""
        generator = torch.cuda.default_generators[self._device.index or 0]
        unrecorded = generator.clone_state()
        graph = torch.cuda.CUDAGraph()
        try:
            # A recording that fails does not leave its stream, so the outer block does.
            with torch.cuda.stream(self._stream), torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                self._step(shape)
        except RuntimeError as error:
            _failed_recordings[self._device] = _first_line(error)
            generator.graphsafe_set_state(unrecorded)  # or it may refuse to draw outside a recording ever after
            raise
        return graph

    def _checked(self, graph: torch.cuda.CUDAGraph, shape: _OneShape, batch: Batch, seed: int) -> torch.cuda.CUDAGraph:
        """Try a step both ways, with a batch, a seed and a rate that the recording has not seen, and undo both."""
        state = self._engine.state()
        before = {kind: [tensor.clone() for tensor in tensors] for kind, tensors in state.items()}
        stride = 1 + sum(tensor.numel() for tensor in state["weights"]) // _COMPARED

        def changes(step: Callable[[], None]) -> dict[str, Tensor]:
            shape.load(batch, _TRIAL_LR)
            seed_dropout(self._device, seed)
            self._loss.zero_()
            try:
                step()
                changed = {"loss": self._loss.clone()}
                for kind in state:
                    pairs = zip(state[kind], before[kind], strict=True)
                    changed[kind] = torch.cat([new.flatten()[::stride] - old.flatten()[::stride] for new, old in pairs])
                return changed
            finally:
                for kind in state:
                    for tensor, old in zip(state[kind], before[kind], strict=True):
                        tensor.copy_(old)

        eager = changes(functools.partial(self._step, shape))
        replayed = changes(graph.replay)
        for kind in eager:
            size = eager[kind].abs().sum().item()
            difference = (replayed[kind] - eager[kind]).abs().sum().item()
            if not difference <= _TOLERANCE * size:
                raise _Unfaithful(f"a replay and an eager step differ in the {kind}, by {difference:.3g} of {size:.3g}")
        return graph

    def _give_up(self, reason: str) -> None:
        log.warning("going on with eager steps, because %s", reason)
        self._details.update(cuda_graphs=0, cuda_graphs_fallback=reason)
        self._failed = True
        self._engine.model.zero_grad()
        self.close()
