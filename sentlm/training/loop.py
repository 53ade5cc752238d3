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
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, Self, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from accelerate.utils import set_seed
from torch import nn

from sentlm.errors import InputError
from sentlm.hardware.devices import device_name, steady_attention
from sentlm.runtime import Interrupted, Runtime
from sentlm.training import copying, graphs, hardware
from sentlm.training.batches import Collate, Sampler, Share
from sentlm.training.clock import StepClock
from sentlm.training.eager import EagerStep
from sentlm.training.engine import Engine, weights_of
from sentlm.training.feasibility import check, uses_deepspeed
from sentlm.training.graphs import GraphedStep
from sentlm.training.process_group import ProcessGroup
from sentlm.training.recipe import Recipe
from sentlm.training.run_state import History, RunState
from sentlm.training.tracking import Trackers
from sentlm.utils.heap import keeping_freed_memory

T = TypeVar("T")
Stepper = Callable[[Sequence[Share], float, int], torch.Tensor]
"""Takes one step on this process's shares, at a learning rate and with a seed for dropout, and returns the loss."""
_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}
_TRACK_EVERY = 100  # steps
_READ_EVERY_WITH_RANKS = 10  # micro-batches


class Trainer:
    """One attempt at training one model. Use it as a context manager."""

    def __init__(self, runtime: Runtime, recipe: Recipe, *, seed: int) -> None:
        check(runtime.execution, recipe.batch_size)
        self.runtime, self.recipe, self.seed = runtime, recipe, seed
        self._process_batch_size = recipe.batch_size // runtime.execution.processes
        self._pieces = min(runtime.execution.accumulation, self._process_batch_size)
        self._fitted: nn.Module | None = None
        self._trackers = Trackers(runtime)
        self._tracked_at = 0

    def __enter__(self) -> Self:
        execution = self.runtime.execution
        self._open = contextlib.ExitStack()
        opened = hardware.accelerate(execution, self._pieces, self._process_batch_size, self.recipe.clip)
        self._accelerator, self.precision = self._open.enter_context(opened)
        self._open.enter_context(torch.enable_grad())
        self.device: torch.device = self._accelerator.device
        self._open.enter_context(steady_attention(self.device))
        self._open.callback(self._trackers.close)
        self.rank: int = self._accelerator.process_index
        self.processes: int = self._accelerator.num_processes
        self._group = ProcessGroup(self.rank, self.processes, self.device)
        self.is_main = self._group.is_main
        self._state = RunState(self.runtime, self._group)
        set_seed(self._derived_seed("first weights"))
        self.runtime.details.update(
            precision=self.precision,
            device=device_name(self.device),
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
        padded_collate: Collate | None = None,
    ) -> History:
        """Train on examples 0 to `examples - 1`, continuing from the furthest checkpoint if there is one.

        `collate` must give the same batch for the same share. `validate` returns a score, the higher the better, and
        should get it from `predict`. The weights after each of `keep_steps` can be had later from `load_kept`.
        `padded_collate` gives the same batches in a few fixed shapes, for the profile's `cuda_graphs`.
        Afterwards `model` is on the device, in evaluation mode, with the weights that the recipe keeps.
        """
        recipe, runtime, steps = self.recipe, self.runtime, self.recipe.steps(examples)
        if not steps:
            raise InputError("there is nothing to train on: the training split is empty.")
        late = [step for step in keep_steps if step > steps]
        if late:
            raise InputError(f"training takes {steps} steps, so there is no step {min(late)}. Choose an earlier one.")
        moments = self._state.resume(model, self._fingerprint(model, examples, keep_steps))
        history = self._state.history
        runtime.details["largest_batch"] = min(recipe.batch_size, examples)
        if 0 in keep_steps and history.step == 0:
            self._state.keep(model)

        if history.step < steps:
            engine = self._engine(model)
            sampler = Sampler(
                examples, recipe.batch_size, self.seed, rank=self.rank, processes=self.processes, pieces=self._pieces
            )
            if moments:
                if uses_deepspeed(runtime.execution):  # it lays out the optimiser's state at its first step
                    EagerStep(engine, collate)(sampler.shares(history.step), lr=0.0, seed=0)
                engine.restore(moments)
            del moments
            stepper = self._stepper(engine, collate, padded_collate)
            self._tracked_at = history.step
            if self.is_main:
                self._trackers.start(history.step)
            with keeping_freed_memory() if self.device.type == "cpu" else contextlib.nullcontext():
                self._train(engine, stepper, sampler, validate, keep_steps)
            self._trackers.close()
            engine.current()  # under ZeRO, this copies the last weights into `model`
            engine.close()

        self._state.restore_best(model)
        self._fitted = model
        model.to(self.device).eval()
        sums = torch.stack([parameter.detach().sum().float() for parameter in model.parameters()])
        if not sums.isfinite().all():
            raise FloatingPointError("the last step left weights that are not finite. Try a lower learning rate.")
        runtime.details["steps"] = steps
        runtime.details.setdefault("parameters", sum(parameter.numel() for parameter in model.parameters()))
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
        starts = range(0, examples, batch_size)
        mine: dict[int, list[T]] = {}
        with self._evaluating(model):
            started = time.perf_counter()
            for start in starts[self.rank :: self.processes]:
                # During training it is the loop that stops, after a whole validation.
                if mine and self._fitted is not None and self.runtime.should_stop():
                    break
                mine[start] = list(predict(np.arange(start, min(start + batch_size, examples))))
        batches: dict[int, list[T]] = {}
        for of_one_process in self._group.from_all(mine):
            batches.update(of_one_process)
        if self._fitted is not None and len(batches) < len(starts):
            self._state.save(self._fitted, {})
            raise Interrupted
        self.runtime.add_timing("scoring", examples, time.perf_counter() - started)
        return [row for start in starts for row in batches[start]]

    def to_device(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """The inputs with their tensors on the device, in one copy."""
        return copying.to_device(inputs, self.device)

    def load_kept(self, model: nn.Module, step: int) -> None:
        """Give the model the weights of one of `keep_steps`. For the first process only, after the last `predict`."""
        self._state.load_kept(model, step)

    @contextlib.contextmanager
    def _evaluating(self, model: nn.Module) -> Iterator[None]:
        """The model on the device and in evaluation mode, without gradients and at the run's precision."""
        was_training = model.training
        model.to(self.device).eval()
        half = _HALF.get(self.precision)
        with torch.no_grad(), torch.autocast(self.device.type, dtype=half, enabled=half is not None):
            yield
        model.train(was_training)

    def _fingerprint(self, model: nn.Module, examples: int, keep_steps: Collection[int]) -> str:
        """What a checkpoint must share with this run to be continued."""
        shapes = [(name, tuple(tensor.shape)) for name, tensor in weights_of(model).items()]
        described = repr((self.recipe, self.seed, examples, sorted(keep_steps), shapes))
        return hashlib.sha256(described.encode()).hexdigest()

    def _engine(self, model: nn.Module) -> Engine:
        model = model.train()
        checkpointing = self.runtime.execution.activation_checkpointing
        if uses_deepspeed(self.runtime.execution):
            from sentlm.training.zero import ZeroEngine

            # A worker gives such a run a process of its own.
            engine: Engine = ZeroEngine(self._accelerator, model, self.recipe, checkpointing)
        else:
            engine = Engine(self._accelerator, model, self.recipe, checkpointing)
            self._open.callback(engine.close)  # a run that fails must leave the GPU's memory to the next
        self.runtime.details["activation_checkpointing"] = engine.recomputes
        return engine

    def _stepper(self, engine: Engine, collate: Collate, padded_collate: Collate | None) -> Stepper:
        eager = EagerStep(engine, collate)
        execution, details = self.runtime.execution, self.runtime.details
        if not execution.cuda_graphs:
            return eager
        reason = graphs.obstacle(execution, self.device, self.precision)
        if padded_collate is None:
            reason = "only the sentence-level model is graphed"
        elif reason is None:
            graphed = GraphedStep(engine, padded_collate, eager, self.precision, details)
            self._open.callback(graphed.close)
            return graphed
        details.update(cuda_graphs=0, cuda_graphs_fallback=reason)
        return eager

    def _train(
        self,
        engine: Engine,
        stepper: Stepper,
        sampler: Sampler,
        validate: Callable[[nn.Module], float] | None,
        keep_steps: Collection[int],
    ) -> None:
        """Take the steps that remain. The host runs ahead of the device, and waits only to read the losses."""
        runtime, examples = self.runtime, sampler.examples
        steps = self.recipe.steps(examples)
        validate_every = self.recipe.validate_every or self.recipe.steps_per_epoch(examples)
        read_every = self._read_every()
        unread: list[torch.Tensor] = []
        saved_at = time.monotonic()
        clock = StepClock(self._state.history.step)
        for step in range(self._state.history.step + 1, steps + 1):
            done = step - 1
            dropout_seed = self._derived_seed(f"step {done} rank {self.rank}")
            unread.append(stepper(sampler.shares(done), self.recipe.lr_at(done, steps), dropout_seed))
            validates = validate is not None and (step % validate_every == 0 or step == steps)
            tracks = validates or step % _TRACK_EVERY == 0 or step == steps
            reads = tracks or step % read_every == 0 or step in keep_steps
            if reads:
                self._read_losses(unread)
                clock.stop(step)
            if step in keep_steps:
                self._state.keep(engine.current())
            if validate and validates:
                self._validate(engine, validate, steps)
            if tracks:
                self._track(steps)
            runtime.progress(step, steps)
            if reads:
                clock.start(step)

            if self.processes > 1 and not reads:  # to agree on stopping, the hosts would have to wait for the devices
                continue
            minutes = (time.monotonic() - saved_at) / 60
            due = minutes >= runtime.execution.checkpoint_minutes
            stop, due = self._group.true_on_any([runtime.should_stop(), due])
            if stop or due:
                self._read_losses(unread)
                self._state.save(engine.current(), engine.moments() if step < steps else {})
                saved_at = time.monotonic()
                clock.start(step)
            if stop:
                raise Interrupted
        clock.note_whole_run(runtime, self.recipe, examples)

    def _read_every(self) -> int:
        """After how many steps the host waits for the device, to read their losses."""
        if self.device.type == "cpu" or uses_deepspeed(self.runtime.execution):  # DeepSpeed waits at each step anyway
            return 1
        if self.processes > 1:  # they hear a request to stop only then, and a job's end leaves little time
            return max(1, _READ_EVERY_WITH_RANKS // self._pieces)
        return _TRACK_EVERY

    def _read_losses(self, unread: list[torch.Tensor]) -> None:
        """Move losses from the device to the history. Nothing is scored or saved from weights past a bad one."""
        if not unread:
            return
        losses = torch.stack(unread)
        unread.clear()
        if self.processes > 1:
            dist.all_reduce(losses)
        for loss in losses.tolist():
            if not math.isfinite(loss):
                raise FloatingPointError(
                    f"the loss is {loss} at step {self._state.history.step + 1}, in {self.precision}. "
                    "Try a lower learning rate, and check that the inputs are finite."
                )
            self._state.history.losses.append(loss)

    def _track(self, steps: int) -> None:
        history = self._state.history
        values = {
            "training_loss": fmean(history.losses[self._tracked_at :]),
            "learning_rate": self.recipe.lr_at(history.step - 1, steps),
        }
        if history.step in history.scores:
            values["validation_score"] = history.scores[history.step]
        self._trackers.log(values, history.step)
        self._tracked_at = history.step

    def _validate(self, engine: Engine, validate: Callable[[nn.Module], float], steps: int) -> None:
        history, model = self._state.history, engine.current()
        score = self._group.from_main(float(validate(model.eval())))
        if not math.isfinite(score):
            raise FloatingPointError(f"the validation score is {score} after step {history.step}.")
        history.scores[history.step] = score
        if self.recipe.keep == "best" and history.best_step == history.step:
            self._state.note_best(model)
        model.train()
        engine.offload_current()
        if self.is_main:
            print(history.validation_line(steps), flush=True)

    def _derived_seed(self, purpose: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {purpose}".encode()).digest()[:4])
