"""The training loop.

    with Trainer(runtime, recipe, seed=0) as trainer:
        model = Model()  # built here, so that the seed settles its first weights
        history = trainer.fit(model, len(examples), collate, validate=validate)
        predictions = trainer.predict(model, len(test), predict)

Every process runs the same lines.
"""

import contextlib
import hashlib
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from accelerate.utils import set_seed
from safetensors.torch import load_file
from torch import nn

from sentlm.errors import InputError
from sentlm.runtime import Interrupted, Runtime
from sentlm.training import checkpoints, hardware
from sentlm.training.batches import Collate, Sampler
from sentlm.training.engine import Engine, Tensors, load_weights, weights_of
from sentlm.training.feasibility import check, uses_deepspeed
from sentlm.training.recipe import Recipe

T = TypeVar("T")
_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass
class History:
    """What training has done so far. It is the same on every process, and across interruptions."""

    losses: list[float] = field(default_factory=list)
    """The loss of each step's global batch."""
    scores: dict[int, float] = field(default_factory=dict)
    """The validation score after each step that had one."""

    @property
    def step(self) -> int:
        return len(self.losses)

    @property
    def best_step(self) -> int | None:
        return max(self.scores, key=self.scores.__getitem__, default=None)


class Trainer:
    """One attempt at training one model. Use it as a context manager."""

    def __init__(self, runtime: Runtime, recipe: Recipe, *, seed: int) -> None:
        check(runtime.execution, recipe.batch_size)
        self.runtime, self.recipe, self.seed = runtime, recipe, seed
        self._share = recipe.batch_size // runtime.execution.processes
        self._pieces = min(runtime.execution.accumulation, self._share)
        self._history = History()
        self._best: Tensors = {}
        self._kept: list[Path] = []
        self._fitted: nn.Module | None = None

    def __enter__(self) -> Self:
        execution = self.runtime.execution
        self._open = contextlib.ExitStack()
        opened = hardware.accelerate(execution, self._pieces, self._share, self.recipe.clip)
        self._accelerator, self.precision = self._open.enter_context(opened)
        self._open.enter_context(torch.enable_grad())
        self.device: torch.device = self._accelerator.device
        self.rank: int = self._accelerator.process_index
        self.processes: int = self._accelerator.num_processes
        self.is_main = self.rank == 0
        set_seed(self._derived_seed("first weights"))
        self.runtime.details.update(
            precision=self.precision,
            device=torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu",
            processes=self.processes,
            strategy=execution.strategy if execution.deepspeed is None else "deepspeed",
            accumulation=self._pieces,
        )
        return self

    def __exit__(self, *failure: Any) -> None:
        self._fitted = None
        self._open.__exit__(*failure)

    def fit(
        self,
        model: nn.Module,
        examples: int,
        collate: Collate,
        *,
        validate: Callable[[nn.Module], float] | None = None,
        keep_steps: Collection[int] = (),
    ) -> History:
        """Train on examples 0 to `examples - 1`, continuing from the furthest checkpoint if there is one.

        `collate` must give the same batch for the same share. `validate` returns a score, the higher the better, and
        should get it from `predict`. The weights after each of `keep_steps` can be had later from `load_kept`.
        Afterwards `model` is on the device, in evaluation mode, with the weights that the recipe keeps.
        """
        recipe, runtime, steps = self.recipe, self.runtime, self.recipe.steps(examples)
        if not steps:
            raise InputError("there is nothing to train on: the training split is empty.")
        late = [step for step in keep_steps if step > steps]
        if late:
            raise InputError(f"training takes {steps} steps, so there is no step {min(late)}. Choose an earlier one.")
        shapes = [(name, tuple(tensor.shape)) for name, tensor in weights_of(model).items()]
        self._run = hashlib.sha256(repr((recipe, self.seed, examples, sorted(keep_steps), shapes)).encode()).hexdigest()
        moments = self._resume(model)
        history = self._history
        if 0 in keep_steps and history.step == 0:
            self._keep(model)

        if history.step < steps:
            engine = self._engine(model)
            sampler = Sampler(
                examples, recipe.batch_size, self.seed, rank=self.rank, processes=self.processes, pieces=self._pieces
            )
            if moments:
                if uses_deepspeed(runtime.execution):
                    self._step(engine, sampler, collate, lr=0.0)
                engine.restore(moments)
            del moments
            validate_every = recipe.validate_every or recipe.steps_per_epoch(examples)
            saved_at = time.monotonic()
            while history.step < steps:
                history.losses.append(self._step(engine, sampler, collate, recipe.lr_at(history.step, steps)))
                if history.step in keep_steps:
                    self._keep(engine.current())
                if validate and (history.step % validate_every == 0 or history.step == steps):
                    self._validate(engine, validate)
                runtime.progress(history.step, steps)
                minutes = (time.monotonic() - saved_at) / 60
                stop, due = self._sum([runtime.should_stop(), minutes >= runtime.execution.checkpoint_minutes])
                if stop or due:
                    self._save(engine.current(), engine.moments() if history.step < steps else {})
                    saved_at = time.monotonic()
                if stop:
                    raise Interrupted
            engine.current()
            engine.close()

        if self._best:
            load_weights(model, self._best)
        self._best, self._fitted = {}, model
        model.to(self.device).eval()
        if not all(parameter.sum().isfinite() for parameter in model.parameters()):
            raise FloatingPointError("the last step left weights that are not finite. Try a lower learning rate.")
        runtime.details["steps"] = steps
        if history.scores and recipe.keep == "best":
            runtime.details["best_step"] = history.best_step
        return history

    def predict(
        self, model: nn.Module, examples: int, predict: Callable[[np.ndarray], Iterable[T]], batch_size: int = 64
    ) -> list[T]:
        """`predict(indices)` for each batch of examples, joined in order and given to every process.

        The processes take whole batches in turn, so each example counts once, in the same company however many they
        are. It runs in evaluation mode, without gradients, at the run's precision. Return values on the CPU.
        """
        was_training = model.training
        model.to(self.device).eval()
        starts = range(0, examples, batch_size)
        mine: dict[int, list[T]] = {}
        half = _HALF.get(self.precision)
        with torch.no_grad(), torch.autocast(self.device.type, dtype=half, enabled=half is not None):
            for start in starts[self.rank :: self.processes]:
                if mine and self._fitted is not None and self.runtime.should_stop():
                    break
                mine[start] = list(predict(np.arange(start, min(start + batch_size, examples))))
        model.train(was_training)
        batches = {start: batch for each in self._from_all(mine) for start, batch in each.items()}
        if self._fitted is not None and len(batches) < len(starts):
            self._save(self._fitted, {})
            raise Interrupted
        return [each for start in starts for each in batches[start]]

    def to_device(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        if self.device.type == "cpu":
            return inputs
        return {name: each.to(self.device) if torch.is_tensor(each) else each for name, each in inputs.items()}

    def load_kept(self, model: nn.Module, step: int) -> None:
        """Give the model the weights of one of `keep_steps`. For the first process only, after the last `predict`."""
        load_weights(model, load_file(self.runtime.checkpoints / f"kept-{step}.safetensors"))

    def _engine(self, model: nn.Module) -> Engine:
        arguments = self._accelerator, model.train(), self.recipe, self.runtime.execution.activation_checkpointing
        if uses_deepspeed(self.runtime.execution):
            from sentlm.training.zero import ZeroEngine

            engine: Engine = ZeroEngine(*arguments)
        else:
            engine = Engine(*arguments)
            self._open.callback(engine.close)  # a run that fails must leave the GPU's memory to the next
        self.runtime.details["activation_checkpointing"] = engine.recomputes
        return engine

    def _step(self, engine: Engine, sampler: Sampler, collate: Collate, lr: float) -> float:
        """One update from one global batch. Returns its loss."""
        step = self._history.step
        batches = [(collate(share), share.size > 0) for share in sampler.shares(step)]
        # Dropout is seeded anew at each step, so a checkpoint needs no generator's state.
        generator = torch.cuda if self.device.type == "cuda" else torch.default_generator
        generator.manual_seed(self._derived_seed(f"step {step} rank {self.rank}"))
        mine = np.sum([np.array(batch.count, dtype=float, ndmin=1) * real for batch, real in batches], axis=0)
        weights = torch.tensor([1 / count if count else 0.0 for count in self._sum(mine.tolist())], device=self.device)
        engine.set_lr(lr)
        loss = 0.0
        for batch, real in batches:
            with self._accelerator.accumulate(engine.module):
                part = (engine.module(**self.to_device(batch.inputs)).float() * weights).sum()
                # Accelerate averages over processes and micro-batches; these parts are to be added.
                self._accelerator.backward(part * (real * self.processes * self._pieces))
            loss += part.item() * real
        (loss,) = self._sum([loss])
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"the loss is {loss} at step {step + 1}, in {self.precision}. "
                "Try a lower learning rate, and check that the inputs are finite."
            )
        engine.update()
        return loss

    def _validate(self, engine: Engine, validate: Callable[[nn.Module], float]) -> None:
        history, model = self._history, engine.current()
        score = self._from_all(float(validate(model.eval())))[0]
        if not math.isfinite(score):
            raise FloatingPointError(f"the validation score is {score} after step {history.step}.")
        history.scores[history.step] = score
        if self.recipe.keep == "best" and history.best_step == history.step:
            self._best.clear()
            self._best.update((name, tensor.to("cpu", copy=True)) for name, tensor in weights_of(model).items())
        model.train()
        engine.rest()

    def _keep(self, model: nn.Module) -> None:
        if self.is_main:
            self._kept.append(self.runtime.checkpoints / f"kept-{self._history.step}.safetensors")
            checkpoints.write_tensors(self._kept[-1], weights_of(model))

    def _save(self, model: nn.Module, moments: Tensors) -> None:
        if self.is_main:
            tensors = {"weights": weights_of(model), "moments": moments, "best": self._best}
            history = self._history
            checkpoints.save(self.runtime.checkpoints, history.step, self._run, asdict(history), tensors, self._kept)
        self._sum([0])  # no process may end the run while the first is writing

    def _resume(self, model: nn.Module) -> Tensors:
        """Load the furthest checkpoint, if any, and return its optimiser state."""
        runtime = self.runtime
        roots = [runtime.checkpoints, *runtime.earlier_checkpoints]
        found = self._from_all(checkpoints.latest(roots, self._run) if self.is_main else None)[0]
        if found is None:
            return {}
        scores = {int(step): score for step, score in found.state["scores"].items()}
        self._history = History(found.state["losses"], scores)
        load_weights(model, found.tensors("weights"))
        self._best = {name: tensor.clone() for name, tensor in found.tensors("best").items()}
        if self.is_main:
            self._kept = [runtime.checkpoints / name for name in found.files if name.startswith("kept-")]
            for path in self._kept:
                checkpoints.link(found.folder / path.name, path)
        runtime.details["resumed_at"] = self._history.step
        return found.tensors("moments")

    def _derived_seed(self, purpose: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {purpose}".encode()).digest()[:4])

    def _sum(self, numbers: Sequence[float]) -> Sequence[float]:
        """The sum of each number over all processes."""
        if self.processes == 1:
            return numbers
        tensor = torch.tensor(numbers, dtype=torch.float64, device=self.device)
        dist.all_reduce(tensor)
        return tensor.tolist()

    def _from_all(self, value: T) -> list[T]:
        """Each process's value, in order of rank."""
        values = [value] * self.processes
        if self.processes > 1:
            dist.all_gather_object(values, value)
        return values
