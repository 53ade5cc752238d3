"""A model and its optimiser under Accelerate, in one process or as DDP. `zero` has the DeepSpeed form."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.optim.adamw import adamw as adamw_update

from sentlm.training.recipe import Recipe

Tensors = dict[str, torch.Tensor]
MOMENTS = ("exp_avg", "exp_avg_sq")


def weights_of(model: nn.Module) -> Tensors:
    """A model's parameters and saved buffers, not copied. A tied weight appears once."""
    unique = {name for name, _ in (*model.named_parameters(), *model.named_buffers())}
    return {name: tensor for name, tensor in model.state_dict().items() if name in unique}


def load_weights(model: nn.Module, weights: Mapping[str, torch.Tensor]) -> None:
    """Copy what `weights_of` gave into the model, in place."""
    for name, tensor in weights_of(model).items():
        tensor.copy_(weights[name])


def adamw(model: nn.Module, recipe: Recipe) -> torch.optim.AdamW:
    """The recipe's optimiser, with weight decay on matrices only."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [{"params": trained, "weight_decay": 0.0}]
    if recipe.weight_decay:
        matrices = [parameter for parameter in trained if parameter.ndim > 1]
        others = [parameter for parameter in trained if parameter.ndim <= 1]
        groups = [{"params": matrices, "weight_decay": recipe.weight_decay}, {"params": others, "weight_decay": 0.0}]
    return torch.optim.AdamW([group for group in groups if group["params"]], lr=recipe.lr, fused=True)


def checkpoint_activations(module: Any) -> bool:
    """Turn on activation checkpointing in each part that offers it as transformers does. True if any did."""
    if getattr(module, "supports_gradient_checkpointing", False):
        enable = getattr(module, "activation_checkpointing_enable", None) or module.gradient_checkpointing_enable
        enable({"use_reentrant": False})
        return True
    enabled = [checkpoint_activations(child) for child in module.children()]
    return any(enabled)


class _Holder(nn.Module):
    """A wrapper for Accelerate to prepare. It alters what it is given, and the caller's model must stay as it is."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Any) -> torch.Tensor:
        return self.model(**inputs)


class Engine:
    """A model with its optimiser. Every method is collective: all processes call it, in the same order."""

    def __init__(self, accelerator: Any, model: nn.Module, recipe: Recipe, activation_checkpointing: bool) -> None:
        self.accelerator, self.model, self.clip = accelerator, model, recipe.clip
        self.recomputes = activation_checkpointing and checkpoint_activations(model)
        model.to(accelerator.device)
        self._adamw = adamw(model, recipe)
        self._trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        self._holder = _Holder(model)
        self.module, self.optimizer = accelerator.prepare(self._holder, self._adamw)

    def set_lr(self, lr: float | torch.Tensor) -> None:
        """Set the learning rate. A tensor on the device is read by the update's kernel, so a graph sees it change."""
        for group in self._adamw.param_groups:
            group["lr"] = lr

    def update(self) -> None:
        """Clip the accumulated gradient and take the step."""
        if self.accelerator.scaler is not None:  # fp16: Accelerate undoes the loss scaling, and skips an overflow
            if self.clip is not None:
                self.accelerator.clip_grad_norm_(self._trained.values(), self.clip)
            self.optimizer.step()
        else:
            self._fused_update()
        for parameter in self._trained.values():
            parameter.grad = None

    @torch.no_grad()
    def _fused_update(self) -> None:
        """Clip and step in one kernel, which divides each gradient by `grad_scale` as it reads it."""
        grad_scale = None
        if self.clip is not None:
            gradients = [parameter.grad for parameter in self._trained.values() if parameter.grad is not None]
            norm = nn.utils.get_total_norm(gradients)
            grad_scale = ((norm + 1e-6) / self.clip).clamp(min=1)
        for group in self._adamw.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            states = [self._state(parameter) for parameter in parameters]
            adamw_update(
                parameters,
                grads=[parameter.grad for parameter in parameters],
                exp_avgs=[state["exp_avg"] for state in states],
                exp_avg_sqs=[state["exp_avg_sq"] for state in states],
                max_exp_avg_sqs=[],
                state_steps=[state["step"] for state in states],
                fused=True,
                grad_scale=grad_scale,
                amsgrad=False,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                lr=group["lr"],
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                maximize=False,
            )

    def _state(self, parameter: nn.Parameter) -> Tensors:
        """A parameter's step count and moments, which start at 0."""
        state = self._adamw.state[parameter]
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
            state.update({key: torch.zeros_like(parameter) for key in MOMENTS})
        return state

    def state(self) -> dict[str, list[torch.Tensor]]:
        """Every tensor that an update changes, by kind. They are not copies."""
        states = [self._state(parameter) for parameter in self._trained.values()]
        return {
            "weights": [parameter.detach() for parameter in self._trained.values()],
            "first moments": [state["exp_avg"] for state in states],
            "second moments": [state["exp_avg_sq"] for state in states],
            "step counts": [state["step"] for state in states],
        }

    def current(self) -> nn.Module:
        """The caller's model, whole, with the latest weights."""
        return self.model

    def offload_current(self) -> None:
        """If `current` gave a second copy of the model, take that copy off the device, since training goes on."""

    def moments(self) -> Tensors:
        """The optimiser's state by parameter name, whole on the first process, so any number can continue from it."""
        moments = {
            f"{key}/{name}": value
            for name, parameter in self._trained.items()
            for key, value in self._adamw.state.get(parameter, {}).items()
        }
        scaler = self.accelerator.scaler
        if scaler is not None:  # what fp16's loss scaling has learnt
            moments |= {f"scaler/{key}": torch.tensor(value) for key, value in scaler.state_dict().items()}
        return moments

    def restore(self, moments: Mapping[str, torch.Tensor]) -> None:
        """Load the optimiser's state that `moments` gave."""
        for name, parameter in self._trained.items():
            if f"step/{name}" in moments:
                # Copied into place: the fused kernel needs moments that lie in memory as their parameter does.
                for key, tensor in self._state(parameter).items():
                    tensor.copy_(moments[f"{key}/{name}"])
        scaler = self.accelerator.scaler
        if scaler is not None:
            saved = {key: moments[f"scaler/{key}"].item() for key in scaler.state_dict() if f"scaler/{key}" in moments}
            scaler.load_state_dict(scaler.state_dict() | saved)

    def close(self) -> None:
        """Let go of the model and the optimiser's state now, not when the garbage is next collected."""
        self._adamw.state.clear()
        self._adamw.param_groups.clear()
        self._holder.model = nn.Identity()
