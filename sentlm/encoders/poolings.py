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
    """One way to make a vector of a sentence's token states, and what it needs of the model."""

    pool: Callable[["Tensor", "Tensor"], "Tensor"] | None
    """From states [batch, tokens, width] and the mask of real tokens [batch, tokens] to vectors [batch, width].
    Special tokens are real. Padding is on the right, and its states are not zero.
    None stands for the model's own modules, which read the last layer."""
    published_as: str | None = None
    """Its name in sentence-transformers."""
    needs_cls_token: bool = False
    reads_pooler: bool = False
    """Whether its states are the output of the model's pooler, as one token, in place of a layer's."""

    @property
    def is_native(self) -> bool:
        return self.pool is None


def _mean(states: "Tensor", mask: "Tensor") -> "Tensor":
    return states.masked_fill(~mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def _max(states: "Tensor", mask: "Tensor") -> "Tensor":
    return states.masked_fill(~mask[..., None], -math.inf).amax(dim=1)


def _first_token(states: "Tensor", mask: "Tensor") -> "Tensor":
    return states[:, 0]


def _last_token(states: "Tensor", mask: "Tensor") -> "Tensor":
    last = mask.sum(dim=1) - 1
    return states.take_along_dim(last[:, None, None], dim=1)[:, 0]


POOLINGS = {
    "mean": Pooling(_mean, published_as="mean"),
    "max": Pooling(_max, published_as="max"),
    "cls": Pooling(_first_token, reads_pooler=True),
    "cls_before_pooler": Pooling(_first_token, published_as="cls", needs_cls_token=True),
    "last_token": Pooling(_last_token, published_as="lasttoken"),
    "native": Pooling(None),
}

AUTO = "auto"
"""The default of the parameter `pooling`. Planning replaces it by the row with which the encoder runs as published."""


def pooling_named(name: object) -> Pooling:
    """The row of `POOLINGS` with this name. Raises `InputError` if there is none."""
    if not isinstance(name, str) or name not in POOLINGS:
        raise unknown("pooling", name, POOLINGS)
    return POOLINGS[name]
