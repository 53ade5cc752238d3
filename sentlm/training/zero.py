"""Training under DeepSpeed's ZeRO. Only runs that ask for it import this module."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import torch
from accelerate import DeepSpeedPlugin
from deepspeed.utils import (
    safe_get_full_fp32_param,
    safe_get_full_optimizer_state,
    safe_set_full_optimizer_state,
    safe_set_local_optimizer_state,
)
from torch import nn
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from sentlm.runtime import Execution
from sentlm.training.deepspeed_adapter import link_optimizer_state, skip_shared_memory_extension
from sentlm.training.engine import MOMENTS, Engine, Tensors, adamw, checkpoint_activations
from sentlm.training.feasibility import FILLED_IN
from sentlm.training.recipe import Recipe

_BUCKET = 2**24  # DeepSpeed's own default holds 2 GB a bucket, whatever the size of the model


def plugin(
    execution: Execution, precision: str, pieces: int, process_batch_size: int, clip: float | None, gpu: bool
) -> Any:
    """The user's settings or the strategy's, completed from the run. Weights stay in fp32: bf16 means autocast."""
    given = execution.deepspeed or {"zero_optimization": {"stage": int(execution.strategy.removeprefix("zero"))}}
    settings = {key: _without_auto(value) for key, value in given.items() if value != "auto"}
    for key in (*FILLED_IN, "fp16", "bf16", "bfloat16"):
        settings.pop(key, None)
    settings["zero_optimization"].setdefault("reduce_bucket_size", _BUCKET)
    settings.setdefault("zero_force_ds_cpu_optimizer", False)  # torch's fused AdamW needs no compiler on the node
    settings |= {
        "train_micro_batch_size_per_gpu": math.ceil(process_batch_size / pieces),
        "gradient_accumulation_steps": pieces,
        "gradient_clipping": clip or 0.0,  # left out, it would be 1
    }
    if precision == "bf16":
        settings["torch_autocast"] = {"enabled": True, "dtype": "bfloat16", "lower_precision_safe_modules": []}
    if not gpu:
        skip_shared_memory_extension()
    return DeepSpeedPlugin(hf_ds_config=settings, zero3_init_flag=False)


def hide_from_transformers() -> None:
    """Make transformers forget ZeRO-3. Told of it by Accelerate, it would load every model as empty shards."""
    unset_hf_deepspeed_config()


def _without_auto(value: Any) -> Any:
    """A copy in which each "auto" is left to DeepSpeed's default."""
    if isinstance(value, Mapping):
        return {key: _without_auto(inner) for key, inner in value.items() if inner != "auto"}
    return copy.deepcopy(value)


class ZeroEngine(Engine):
    """An engine under ZeRO. That flattens and shards the model that it is given, so it is given a copy.

    The caller's model waits in host memory and receives the weights when they are wanted. Evaluation, generation and
    saving then work as they do without ZeRO, and no process has to keep step with the others through them.
    """

    def __init__(self, accelerator: Any, model: nn.Module, recipe: Recipe, activation_checkpointing: bool) -> None:
        self.accelerator, self.model = accelerator, model.cpu()
        self._sharded = copy.deepcopy(model)
        self.recomputes = activation_checkpointing and checkpoint_activations(self._sharded)
        self._trained = {
            name: parameter for name, parameter in self._sharded.named_parameters() if parameter.requires_grad
        }
        self.module, self.optimizer = accelerator.prepare(self._sharded, adamw(self._sharded, recipe))
        self._adamw = self.module.optimizer.optimizer

    def update(self) -> None:
        """Do nothing: DeepSpeed has clipped and stepped within the last backward pass."""

    @torch.no_grad()
    def current(self) -> nn.Module:
        for name, parameter in self._trained.items():
            self.model.get_parameter(name).copy_(safe_get_full_fp32_param(parameter))
        for name, buffer in self._sharded.named_buffers():
            self.model.get_buffer(name).copy_(buffer)
        return self.model

    def offload_current(self) -> None:
        self.model.cpu()

    def moments(self) -> Tensors:
        link_optimizer_state(self.module)
        step = float(next(iter(self._adamw.state.values()))["step"])
        moments = {}
        for name, parameter in self._trained.items():
            for key in MOMENTS:
                whole = safe_get_full_optimizer_state(parameter, key)
                if self.accelerator.is_main_process:
                    moments[f"{key}/{name}"] = whole.cpu()
            moments[f"step/{name}"] = torch.tensor(step)
        return moments

    def restore(self, moments: Mapping[str, torch.Tensor]) -> None:
        """Load the optimiser's state. It must have taken a step already, since DeepSpeed lays it out only then."""
        link_optimizer_state(self.module)
        for name, parameter in self._trained.items():
            for key in MOMENTS:
                saved = moments.get(f"{key}/{name}")
                if saved is not None:
                    self._set_state(parameter, key, saved.to(self.accelerator.device))
        step = max(int(value) for key, value in moments.items() if key.startswith("step/"))
        for state in self._adamw.state.values():
            state["step"] = torch.full_like(state["step"], step) if torch.is_tensor(state["step"]) else step

    def _set_state(self, parameter: nn.Parameter, key: str, whole: torch.Tensor) -> None:
        if self.module.zero_optimization_stage() < 3:
            safe_set_full_optimizer_state(parameter, whole, key)
        else:  # there the call above fails for a size that the processes do not divide
            shards = nn.functional.pad(whole.flatten(), (0, -whole.numel() % self.accelerator.num_processes))
            mine = shards.view(self.accelerator.num_processes, -1)[self.accelerator.process_index]
            safe_set_local_optimizer_state(parameter, mine, key)

    def close(self) -> None:
        self._adamw.state.clear()
        self.module.destroy()
