"""Each of these fails when a library moves a name that is not part of its public interface."""

import gc
import weakref

import accelerate
import pytest
import torch
from accelerate import Accelerator

from sentlm.runtime import Execution, Runtime
from sentlm.training.accelerate_adapter import forget_settings, gpus_can_talk_directly
from sentlm.training.loop import Trainer
from tests.training import toy


def test_accelerate_forgets_its_settings():
    try:
        first = Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=3)
        assert (first.mixed_precision, first.gradient_accumulation_steps) == ("bf16", 3)
        forget_settings()
        second = Accelerator(cpu=True, mixed_precision="no")
        assert (second.mixed_precision, second.gradient_accumulation_steps) == ("no", 1)
    finally:
        forget_settings()


def test_nvidia_smi_is_started_once_a_process(monkeypatch):
    started = []
    monkeypatch.setattr(accelerate.utils.environment, "get_gpu_info", lambda: started.append(1) or (["A100"], 1))
    monkeypatch.setattr(accelerate.state, "check_cuda_p2p_ib_support", accelerate.utils.check_cuda_p2p_ib_support)
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", "cuda")
    gpus_can_talk_directly.cache_clear()
    for _ in range(3):
        assert gpus_can_talk_directly()
        try:
            assert accelerate.PartialState().device.type == "cuda"
        finally:
            forget_settings()
    gpus_can_talk_directly.cache_clear()
    assert len(started) == 1


def test_deepspeed_compiles_no_extension(monkeypatch):
    deepspeed = pytest.importorskip("deepspeed", reason="needs the deepspeed extra")
    from deepspeed.comm.torch import build_shm_op
    from deepspeed.ops.op_builder.cpu import ShareMemCommBuilder

    from sentlm.training.deepspeed_adapter import skip_shared_memory_extension

    if deepspeed.get_accelerator().device_name() != "cpu":
        pytest.skip("DeepSpeed builds this extension only without a GPU")
    built = object()
    monkeypatch.setattr(ShareMemCommBuilder, "load", lambda self: built)
    monkeypatch.setitem(vars(deepspeed.ops), "__compatible_ops__", {ShareMemCommBuilder.NAME: True})
    assert build_shm_op() is built
    skip_shared_memory_extension()
    assert build_shm_op() is None


def test_a_trained_model_is_as_it_was_built_and_is_freed_at_once(tmp_path):
    runtime = Runtime(checkpoints=tmp_path, execution=Execution(gpus=0, precision="bf16"))
    torch.optim.SGD([torch.zeros(1)])  # the imports behind a first optimiser keep the frames that called them
    gc.disable()
    try:
        with Trainer(runtime, toy.RECIPE, seed=0) as trainer:
            model = toy.Toy()
            attributes = set(vars(model))
            trainer.fit(model, toy.EXAMPLES, toy.collate)
        assert set(vars(model)) == attributes
        weight = weakref.ref(model.first.weight)
        del model
        assert weight() is None
    finally:
        gc.enable()
