"""GPUs that are absent or cannot compute. torch's reports of them are made up; its failure to compute is real."""

import pytest
import torch

from sentlm.hardware import devices
from sentlm.runtime import BadDevice, Execution

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


def reported(monkeypatch, count, *, cuda="13.0", capability=(8, 0)):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)


@pytest.mark.parametrize(
    ("count", "cuda", "message"),
    [(0, None, "sees 0.*built for CPUs alone"), (0, "13.0", "driver of 580.*cu126"), (1, "12.6", "needs 2.*sees 1")],
)
def test_an_absent_gpu_is_refused_with_its_remedy(monkeypatch, count, cuda, message):
    reported(monkeypatch, count, cuda=cuda)
    with pytest.raises(BadDevice, match=message):
        devices.choose_device(Execution(gpus=2, processes=2))
    assert devices.choose_device(Execution(gpus=0)).type == "cpu"


def test_without_a_gpu_or_a_wish_for_one_it_is_the_cpu(monkeypatch):
    reported(monkeypatch, 0)
    assert devices.device_name(devices.choose_device(Execution())) == "cpu"


@pytest.mark.skipif(torch.cuda.is_available(), reason="here the operation would succeed")
@pytest.mark.parametrize(("capability", "message"), [((7, 0), r"V100 \(sm_70\).*cu126"), ((8, 0), "workers_per_job")])
def test_a_gpu_that_is_listed_and_cannot_compute(monkeypatch, capability, message):
    reported(monkeypatch, 2, capability=capability)
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(BadDevice, match=f"GPU 1 of .* cannot compute.*{message}"):
        devices.choose_device(Execution(gpus=2, processes=2))


def test_a_worker_tries_every_gpu_and_gets_the_error_as_it_is(monkeypatch):
    def multiply(device):
        if device.index == 2:
            raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(devices, "_multiply", multiply)
    reported(monkeypatch, 2)
    assert devices.try_gpus() == {}
    reported(monkeypatch, 3)
    with pytest.raises(torch.OutOfMemoryError):
        devices.try_gpus()


def test_which_gpus_a_build_covers():
    covered = [
        each for each in [(6, 1), (7, 0), (7, 5), (8, 9), (11, 0), (13, 0)] if devices.has_kernels_for(each, CUDA_13)
    ]
    assert covered == [(7, 5), (8, 9), (13, 0)]


def test_cudnn_attention_is_left_out_on_a_gpu_and_then_allowed_again():
    with devices.steady_attention(torch.device("cuda")):
        assert not torch.backends.cuda.cudnn_sdp_enabled() and torch.backends.cuda.mem_efficient_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
