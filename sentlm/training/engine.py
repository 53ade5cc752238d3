"""A model and its optimiser under Accelerate, in one process or as DDP. `zero` has the DeepSpeed form."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from sentlm.training.recipe import Recipe

Tensors = dict[str, torch.Tensor]
MOMENTS = ("exp_avg", "exp_avg_sq")
_SCALER = ("scale", "_growth_tracker")  # what fp16's loss scaling has learnt


def weights_of(model: nn.Module) -> Tensors:
    """A model's parameters and saved buffers, not copied. A tied weight appears once."""
    unique = {name for name, _ in (*model.named_parameters(), *model.named_buffers())}
    return {name: tensor for name, tensor in model.state_dict().items() if name in unique}


def load_weights(model: nn.Module, weights: Mapping[str, torch.Tensor]) -> None:
    for name, tensor in weights_of(model).items():
        tensor.copy_(weights[name])


def adamw(model: nn.Module, recipe: Recipe) -> torch.optim.AdamW:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [{"params": trained, "weight_decay": 0.0}]
    if recipe.weight_decay:
        groups = [
            {"params": [each for each in trained if each.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0.0},
        ]
    return torch.optim.AdamW([group for group in groups if group["params"]], lr=recipe.lr, fused=True)


def checkpoint_activations(module: Any) -> bool:
    """Turn on activation checkpointing in each part that offers it as transformers does. True if any did."""
    if getattr(module, "supports_gradient_checkpointing", False):
        enable = getattr(module, "activation_checkpointing_enable", None) or module.gradient_checkpointing_enable
        enable({"use_reentrant": False})
        return True
    return sum(checkpoint_activations(child) for child in module.children()) > 0


class Engine:
    """Every method is collective: all processes call it, in the same order."""

    def __init__(self, accelerator: Any, model: nn.Module, recipe: Recipe, activation_checkpointing: bool) -> None:
        self.accelerator, self.model, self.clip = accelerator, model, recipe.clip
        self.recomputes = activation_checkpointing and checkpoint_activations(model)
        model.to(accelerator.device)
        self._adamw = adamw(model, recipe)
        self._trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
        self.module, self.optimizer = accelerator.prepare(model, self._adamw)

    def set_lr(self, lr: float) -> None:
        for group in self._adamw.param_groups:
            group["lr"] = lr

    def update(self) -> None:
        """Clip the accumulated gradient and take the step."""
        if self.accelerator.scaler is not None:  # fp16: Accelerate undoes the loss scaling, and skips an overflow
            if self.clip is not None:
                self.accelerator.clip_grad_norm_(self._trained.values(), self.clip)
            self.optimizer.step()
        else:
            if self.clip is not None:
                # The fused kernel divides each gradient by `grad_scale` as it reads it, which spares a pass.
                norm = nn.utils.get_total_norm([each.grad for each in self._trained.values() if each.grad is not None])
                self._adamw.grad_scale = ((norm + 1e-6) / self.clip).clamp(min=1)  # type: ignore[attr-defined]
            self._adamw.step()  # Accelerate's wrapper would search the import path twice at every step
        for parameter in self._trained.values():
            parameter.grad = None

    def current(self) -> nn.Module:
        """The caller's model, whole, with the latest weights."""
        return self.model

    def rest(self) -> None:
        """Training goes on: give back what `current` took."""

    def moments(self) -> Tensors:
        """The optimiser's state by parameter name, whole on the first process, so any number can continue from it."""
        moments = {
            f"{key}/{name}": value
            for name, parameter in self._trained.items()
            for key, value in self._adamw.state.get(parameter, {}).items()
        }
        if (scaler := self.accelerator.scaler) is not None:
            moments |= {f"scaler/{key}": torch.tensor(scaler.state_dict()[key]) for key in _SCALER}
        return moments

    def restore(self, moments: Mapping[str, torch.Tensor]) -> None:
        for name, parameter in self._trained.items():
            if f"step/{name}" in moments:
                self._adamw.state[parameter] = {
                    key: moments[f"{key}/{name}"].to(parameter.device, copy=True) for key in ("step", *MOMENTS)
                }
        if (scaler := self.accelerator.scaler) is not None and "scaler/scale" in moments:
            scaler.load_state_dict(scaler.state_dict() | {key: moments[f"scaler/{key}"].item() for key in _SCALER})

    def close(self) -> None:
        """Free the optimiser, and take Accelerate's mixed-precision wrapper off the model."""
        for name in ("forward", "_original_forward"):
            vars(self.model).pop(name, None)
        self._adamw.state.clear()
        self.accelerator._models.clear()  # `free_memory` would also collect garbage, which outlasts a small run
