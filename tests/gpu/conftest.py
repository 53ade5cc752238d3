"""Each test here runs twice: on a GPU, under the marker `gpu`, and as a rehearsal on the CPU, with graphs simulated."""

import pytest
import torch

from tests.training.replay import simulate_graphs


@pytest.fixture(params=[pytest.param(0, id="rehearsal"), pytest.param(1, id="gpu", marks=pytest.mark.gpu)])
def gpus(request, monkeypatch):
    """The profile's `gpus`."""
    if not request.param:
        simulate_graphs(monkeypatch)
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and torch sees none")
    return request.param


@pytest.fixture
def bf16(gpus):
    if gpus and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")
