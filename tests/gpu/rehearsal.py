"""Lets the CPU take the paths that sentlm keeps for GPUs."""

import torch

from sentlm.encoders import transformer
from sentlm.encoders.precision import choose_precision


def allow_lower_precision(monkeypatch):
    """Have encoders choose their precision as they do on a GPU that has TF32 and bf16."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (8, 0))

    def as_on_a_gpu(allowed, device, weights):
        return choose_precision(allowed, torch.device("cuda"), weights)

    monkeypatch.setattr(transformer, "choose_precision", as_on_a_gpu)
