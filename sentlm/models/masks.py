"""Attention masks in a form that transformers takes without looking at their values."""

from typing import Any

import torch
from torch import Tensor

_TAKE_ADDITIVE_MASKS = ("bert", "roberta", "xlm-roberta")


def mask_for(encoder: Any, attention_mask: Tensor) -> Tensor:
    """The mask [batch, tokens] in additive form, for a model that takes one.

    Given 0s and 1s, transformers looks whether all are 1, and the host waits for the answer.
    """
    if encoder.config.model_type not in _TAKE_ADDITIVE_MASKS:
        return attention_mask
    return torch.where(attention_mask[:, None, None, :] > 0, 0.0, -torch.inf)
