"""The ways to make one vector of a sentence's tokens. A new pooling is a function and a row of `POOLINGS`.

Planning reads this table, so the module does not import torch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sentlm.errors import unknown

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Pooling:
    pool: Callable[["Tensor", "Tensor"], "Tensor"]
    """From states [batch, tokens, width] and the mask of real tokens [batch, tokens] to vectors [batch, width].
    Special tokens are real. Padding is on the right, and its states are not zero."""
    needs_cls_token: bool = False
    reads_pooler: bool = False
    """Whether its states are the output of the model's pooler, as one token, in place of a layer's."""


def _mean(states: "Tensor", mask: "Tensor") -> "Tensor":
    return states.masked_fill(~mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def _max(states: "Tensor", mask: "Tensor") -> "Tensor":
    return states.masked_fill(~mask[..., None], -math.inf).amax(dim=1)


def _first_token(states: "Tensor", mask: "Tensor") -> "Tensor":
    return states[:, 0]


POOLINGS = {
    "mean": Pooling(_mean),
    "max": Pooling(_max),
    "cls": Pooling(_first_token, reads_pooler=True),
    "cls_before_pooler": Pooling(_first_token, needs_cls_token=True),
}


def pooling_named(name: object) -> Pooling:
    if not isinstance(name, str) or name not in POOLINGS:
        raise unknown("pooling", name, POOLINGS)
    return POOLINGS[name]
