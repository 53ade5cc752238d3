"""Each test here runs twice: on a GPU, under the marker `gpu`, and as a rehearsal on the CPU, with graphs simulated.

A rehearsal differs only in its device and its sizes. A size is never 1 where the real one is more, and two sizes that
differ on the GPU differ in the rehearsal too.
"""

import pytest
import torch

from sentlm.training import graphs
from tests.encoders.conftest import bert, bert_copy, library, reference  # noqa: F401
from tests.training.replay import simulate_graphs


@pytest.fixture(params=[pytest.param(0, id="rehearsal"), pytest.param(1, id="gpu", marks=pytest.mark.gpu)])
def gpus(request, monkeypatch):
    """The profile's `gpus`."""
    monkeypatch.setattr(graphs, "_failed_recordings", {})  # one test makes a recording fail
    if not request.param:
        simulate_graphs(monkeypatch)
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and torch sees none")
    return request.param


@pytest.fixture
def bf16(gpus):
    if gpus and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")
