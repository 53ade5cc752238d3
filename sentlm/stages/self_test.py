"""The run of `sentlm doctor --job`: it tries, where a sweep's jobs will run, what they will do."""

import contextlib
import dataclasses
import importlib
import os
import socket
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from pydantic import Field

from sentlm.errors import InputError
from sentlm.hardware.devices import choose_device, device_name, steady_attention
from sentlm.models import random_runs
from sentlm.runtime import BadDevice, Execution, Interrupted, Runtime
from sentlm.sweep import targets
from sentlm.sweep.stage import Context, Stage
from sentlm.training import graphs, hardware
from sentlm.training.recipe import Recipe
from sentlm.utils.redaction import redacted
from sentlm.utils.wording import counted, some

_TOLERANCE = {"fp32": 0.005, "bf16": 0.05, "fp16": 0.05}
"""How far a result may lie from the CPU's in fp32. The losses and the states that are compared are near 1."""
_TRAINING_REMEDY = "Try `precision: fp32`, then `strategy: ddp`, then `processes: 1` in the profile, to find the cause."
_BF16_REMEDY = "Set `precision: fp32` and `embed_precision: fp32` in the profile."
_FILES_REMEDY = (
    "Move them to a disk that the nodes share (--data for datasets, HF_HOME for models), "
    "or bind their folders in the profile's `run_inside`."
)
_IMPORTS_REMEDY = "Install what it needs where the nodes see it, or load it in the profile's `setup`."
_STOP_AT = 5
_WORTH_GRAPHING = 1.1
_TIMED_STEPS: dict[str, dict[str, Any]] = {
    "cuda": {"untimed": 10, "timed": 100},
    "cpu": {"untimed": graphs.WARM_UP_STEPS + 1, "timed": 3},
}


class SelfTest(Stage):
    """Tries a node with tiny random models. Its details hold `findings`, each with `subject`, `good` and `text`."""

    trains = True
    accumulates = False
    preload = ("sentlm.training.preload",)

    paths: list[str] = []
    """Data, models and folders that the login node has."""
    stage_targets: list[str] = []
    """The stages that will run with these resources, each as `module:name`."""
    training: bool = True
    """Whether to try training too. Resources that only embed or probe need just their device tried."""
    model_layers: int | None = Field(None, ge=1)
    """Of the sentence-level model whose step is timed. With null, none is."""
    model_width: int = Field(768, ge=1)
    batch_size: int = Field(4, ge=1)

    def run(self, context: Context) -> Mapping[str, Any]:
        checks = Checks(context)
        checks.try_files(self.paths)
        checks.try_imports(self.stage_targets)
        if checks.try_device() and self.training:
            checks.try_training(self.model_layers, self.model_width, self.batch_size)
        context.details["findings"] = checks.findings
        return {"faults": sum(not finding["good"] for finding in checks.findings), **checks.milliseconds}


class Checks:
    """The checks of one self-test, and their findings. Every rank does them all, in the same order."""

    def __init__(self, runtime: Runtime) -> None:
        self.findings: list[dict[str, Any]] = []
        self.milliseconds: dict[str, float] = {}
        self._runtime, self._execution = runtime, runtime.execution
        self._device, self._precision = torch.device("cpu"), "fp32"
        self._batch_size = 4 * self._execution.processes
        # Each epoch ends on a short batch, and documents differ in length.
        self._problem = random_runs.random_problem("nli", 2 + np.arange(3 * self._batch_size + 1) % 4, 32)

    def try_files(self, paths: Sequence[str]) -> None:
        """Check that this node can read what the login node can."""
        host = socket.gethostname()
        self._report("store", True, f"{host} reads and writes it")  # or nobody would read this
        unseen = [path for path in paths if not os.access(path, os.R_OK)]
        if unseen:
            self._report("data and models", False, f"{host} cannot read {some(unseen)}. {_FILES_REMEDY}")
        else:
            self._report("data and models", True, f"{host} reads the {counted(len(paths), 'path')} tried")

    def try_imports(self, stage_targets: Sequence[str]) -> None:
        """Check that this node can import these stages, and the modules that they preload."""
        host = socket.gethostname()
        for target in stage_targets:
            try:
                for module in getattr(targets.load(target), "preload", ()):
                    importlib.import_module(module)
            except Exception as error:
                text = f"on {host}, {target} raises {type(error).__name__}: {error}. {_IMPORTS_REMEDY}"
                self._report("code", False, text)
                return
        self._report("code", True, f"{host} imports the {counted(len(stage_targets), 'stage')}")

    def try_device(self) -> bool:
        """Check the device and, on a GPU, compare its results with the CPU's. False if nothing more can be tried."""
        try:
            self._device = choose_device(self._execution)
        except BadDevice as error:
            if self._execution.processes > 1:  # the other ranks would wait for this one
                raise
            self._report("device", False, str(error))
            return False
        self._runtime.details.update(device=device_name(self._device), precision="fp32")
        if self._device.type == "cpu":
            self._report("device", True, f"Runs compute on the CPU of {socket.gethostname()}.")
            return True
        with self._trying("device", "Leave out this node, or install the torch build that suits its GPU and driver."):
            self._try_encoder("fp32", "Leave out this node: its GPU computes wrongly.")
        with self._trying("bf16", _BF16_REMEDY):
            if hardware.choose_precision(Execution(), gpu=True) == "bf16":
                self._try_encoder("bf16", _BF16_REMEDY)
            elif self._execution.embed_precision == "bf16":
                self._report("bf16", False, "This GPU has no bf16. Remove `embed_precision` from the profile.")
            else:
                self._report("bf16", True, "This GPU has no bf16, so `precision: auto` means fp32.")
        return True

    def try_training(self, layers: int | None, width: int, batch_size: int) -> None:
        """Check training, resuming and graphs. With `layers`, also time a sentence-level model of that size."""
        try:
            self._precision = hardware.choose_precision(self._execution, self._device.type == "cuda")
        except InputError as error:
            self._report("precision", False, str(error))
            return
        self._runtime.details["precision"] = self._precision
        expected = self._losses(self._new_runtime("plain", Execution(gpus=0)))
        eager = dataclasses.replace(self._execution, cuda_graphs=False)
        with self._trying("training", _TRAINING_REMEDY), self._ranks_joined():
            losses = self._losses(self._new_runtime("eager", eager))
            self._compare_training(losses, expected)
            with self._trying("checkpoint", "Put the store on a disk that every node can write to."):
                self._try_checkpoint(eager, losses)
            graphs_work = False
            if layers is not None or self._execution.cuda_graphs:
                with self._trying("graphs", "Leave `cuda_graphs` off.", harmless=not self._execution.cuda_graphs):
                    graphs_work = self._try_graphs(losses)
            if layers is not None:
                remedy = "If memory ran out, raise `accumulation`, or ask for more memory or a larger GPU."
                with self._trying("speed", remedy):
                    self._time_step(layers, width, batch_size, graphs_work)

    def _try_encoder(self, precision: str, remedy: str) -> None:
        from transformers import BertConfig, BertModel

        torch.manual_seed(0)
        size = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2}
        model = BertModel(BertConfig(vocab_size=99, initializer_range=0.1, **size)).eval()
        tokens = torch.randint(99, (8, 20))
        mask = (torch.arange(20) < torch.arange(5, 21, 2)[:, None]).long()
        with torch.no_grad():
            expected = model(tokens, mask).last_hidden_state
            model.to(self._device)
            with steady_attention(self._device), torch.autocast(self._device.type, torch.bfloat16, precision == "bf16"):
                states = model(tokens.to(self._device), mask.to(self._device)).last_hidden_state
        difference = (states.cpu() - expected).abs().mean().item()
        good = difference <= _TOLERANCE[precision] / 2
        text = (
            f"On the {device_name(self._device)} of {socket.gethostname()}, a small BERT in {precision} "
            f"differs from the CPU's by {difference:.1g}."
        )
        self._report("device" if precision == "fp32" else "bf16", good, text if good else f"{text} {remedy}")

    @contextlib.contextmanager
    def _ranks_joined(self) -> Iterator[None]:
        """Join the ranks once, as a run does, and keep them together for all the training inside."""
        processes, nodes = self._execution.processes, self._execution.nodes
        with hardware.accelerate(self._execution, pieces=1, process_batch_size=1, clip=None):
            if processes > 1:
                hosts = sorted(set(gather_object([socket.gethostname()])))
                text = f"{processes} processes on {counted(len(hosts), 'node')} ({some(hosts)}) reach each other."
                if len(hosts) != nodes:
                    text += f" The profile asks for {counted(nodes, 'node')}: check its `srun` flags."
                self._report("ranks", len(hosts) == nodes, text)
            yield

    def _compare_training(self, losses: Sequence[float], expected: Sequence[float]) -> None:
        difference = _largest_difference(losses, expected)
        if self._precision == "fp16":  # it skips updates while it finds its scale, so later losses may differ
            difference = _largest_difference(losses[:1], expected[:1])
        good = difference <= _TOLERANCE[self._precision]
        strategy = self._execution.strategy if self._execution.deepspeed is None else "your DeepSpeed settings"
        text = (
            f"In {self._precision}, with {strategy} and `processes: {self._execution.processes}`, "
            f"a small model's losses differ from those of one CPU in fp32 by {difference:.1g}."
        )
        self._report("training", good, text if good else f"{text} {_TRAINING_REMEDY}")

    def _try_checkpoint(self, execution: Execution, undisturbed: Sequence[float]) -> None:
        done: list[int] = []
        stopped = self._new_runtime("stopped", execution)
        stopped.progress = lambda step, total: done.append(step)
        stopped.should_stop = lambda: done[-1] >= _STOP_AT
        with contextlib.suppress(Interrupted):
            self._losses(stopped)
        resumed = self._new_runtime("resumed", execution)
        resumed.earlier_checkpoints = [stopped.checkpoints]
        difference = _largest_difference(self._losses(resumed), undisturbed)
        if resumed.details.get("resumed_at") != done[-1]:
            text = f"A checkpoint in {stopped.checkpoints} could not be read back. Put the store on another disk."
            self._report("checkpoint", False, text)
            return
        good = difference <= _TOLERANCE[self._precision] / 2
        text = f"A run that was stopped and resumed differs from an undisturbed one by {difference:.1g} in its losses."
        self._report("checkpoint", good, text if good else f"{text} {_TRAINING_REMEDY}")

    def _try_graphs(self, eager_losses: Sequence[float]) -> bool:
        runtime = self._new_runtime("graphed", dataclasses.replace(self._execution, cuda_graphs=True))
        reason = graphs.obstacle(runtime.execution, self._device, self._precision)
        if reason is None:
            difference = _largest_difference(self._losses(runtime), eager_losses)
            reason = runtime.details.get("cuda_graphs_fallback")
            if reason is None and not difference <= _TOLERANCE[self._precision]:
                reason = f"their losses differ from those of eager steps by {difference:.1g}"
        if reason is None:
            self._report("graphs", True, f"Graphed steps differ from eager ones by {difference:.1g} in their losses.")
        elif self._execution.cuda_graphs:
            self._report("graphs", False, f"Graphs cannot be used: {reason}. Remove `cuda_graphs` from the profile.")
        elif self._device.type != "cpu":
            self._report("graphs", True, f"Leave `cuda_graphs` off: {reason}.")
        return reason is None

    def _time_step(self, layers: int, width: int, batch_size: int, graphs_work: bool) -> None:
        def timed(name: str, cuda_graphs: bool) -> Runtime:
            runtime = self._new_runtime(name, dataclasses.replace(self._execution, cuda_graphs=cuda_graphs))
            self.milliseconds[name] = random_runs.milliseconds_a_step(
                runtime, layers=layers, width=width, batch_size=batch_size, **_TIMED_STEPS[self._device.type]
            )
            return runtime

        timed("eager_ms", False)
        eager = self.milliseconds["eager_ms"]
        text = f"A step of the {layers}-layer model at batch {batch_size} takes {eager:,.1f} ms."
        good = True
        if graphs_work:
            reason = timed("graphed_ms", True).details.get("cuda_graphs_fallback")
            if reason is None:
                text += f" Graphed, it takes {self.milliseconds['graphed_ms']:,.1f} ms. {self._graphs_advice()}"
            else:
                del self.milliseconds["graphed_ms"]
                good = not self._execution.cuda_graphs
                text += f" It could not be graphed: {reason}. Leave `cuda_graphs` out of the profile."
        self._report("speed", good, text)
        if self._device.type == "cuda":
            used = torch.cuda.max_memory_reserved(self._device) / 2**30 + 1  # and CUDA's own context
            total = torch.cuda.get_device_properties(self._device).total_memory / 2**30
            text = f"That run takes about {used:.0f} of the GPU's {total:.0f} GB."
            if self._execution.processes == 1:
                text += f" Keep `workers_per_job` to at most {max(1, int(total / used))} for each GPU."
            self._report("memory", True, text)

    def _graphs_advice(self) -> str:
        faster = self.milliseconds["eager_ms"] >= _WORTH_GRAPHING * self.milliseconds["graphed_ms"]
        if self._execution.cuda_graphs:
            return "Keep `cuda_graphs` on." if faster else "That gains little: remove `cuda_graphs` from the profile."
        return "Add `cuda_graphs: true` to the profile." if faster else "That gains little: leave `cuda_graphs` off."

    def _new_runtime(self, name: str, execution: Execution) -> Runtime:
        # The ranks of the plain run are each alone, and must not write to one folder.
        unsaved = dataclasses.replace(execution, checkpoint_minutes=float("inf"))
        return Runtime(checkpoints=self._runtime.checkpoints / name, execution=unsaved)

    def _losses(self, runtime: Runtime) -> list[float]:
        recipe = Recipe(epochs=5, batch_size=self._batch_size, lr=1e-3, warmup_ratio=0.1, weight_decay=0.01)
        return random_runs.losses_of(runtime, recipe, self._problem, layers=2, width=64, dropout=0.0)

    def _report(self, subject: str, good: bool, text: str) -> None:
        """Add a finding."""
        self.findings.append({"subject": subject, "good": bool(good), "text": text})

    @contextlib.contextmanager
    def _trying(self, subject: str, remedy: str, harmless: bool = False) -> Iterator[None]:
        """Turn an error into a finding. With several ranks it ends the run, since the others would wait for this."""
        try:
            yield
        except Exception as error:
            if self._execution.processes > 1:
                raise
            traceback.print_exception(error)
            cause = redacted(str(error)).strip().partition("\n")[0].rstrip(".")
            self._report(subject, harmless, f"It failed with {type(error).__name__}: {cause}. {remedy}")


def _largest_difference(losses: Sequence[float], others: Sequence[float]) -> float:
    return float(np.abs(np.subtract(losses, others)).max())
