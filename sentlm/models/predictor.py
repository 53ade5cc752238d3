"""The head that sentence-level and token-level models share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentlm.models.objectives import Objective
from sentlm.models.sentence_level import Linear


class Predictor(nn.Module):
    """A linear head on a body's states, with the objective's outputs and loss."""

    def __init__(self, body: nn.Module, width: int, objective: Objective, bias: np.ndarray | None = None) -> None:
        super().__init__()
        self.body, self.objective = body, objective
        self.head = Linear(width, objective.outputs)
        if bias is not None:
            self.head.bias.detach().copy_(torch.from_numpy(bias))

    def forward(self, targets: Tensor | None = None, **inputs: Any) -> Tensor:
        """The summed loss or, without targets, the outputs."""
        states = self.body(**inputs)
        # bf16 has three digits, too few to keep the predicted positions of a document apart.
        with torch.autocast(states.device.type, enabled=False):
            outputs = self.head(states.float())
            return outputs if targets is None else self.objective.loss(outputs, targets)
