"""Whole stages, the self-test, and T5-large's configuration."""

import json
import socket

import numpy as np
import pytest
import torch
from transformers import T5Config, T5ForConditionalGeneration

from sentlm.models.t5_decoder import VectorDecoder
from sentlm.runtime import Execution, Runtime
from sentlm.stages.self_test import SelfTest
from sentlm.stages.token_model import TokenModel
from sentlm.training.batches import Batch
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe
from tests.support import run_ranks, run_stage
from tests.trained import ranks, small

STAGES = ranks.STAGES | {
    "token_model": TokenModel(encoder="tiny", dataset="stories", epochs=2, batch_size=8, lr=1e-3, dropout=0.0)
}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = small.build(tmp_path_factory.mktemp("workspace"))
    stories = [{"sentences": small.SENTENCES[start : start + 2 + start % 3]} for start in range(60)]
    (folder / "stories.jsonl").write_text("\n".join(map(json.dumps, stories)))
    datasets = {"stories": {"task": "ordering", "path": "stories.jsonl"}}
    return small.catalogue_of(folder, folder / "store", datasets=datasets)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_gives_the_cpus_losses(toy, gpus, stage):
    expected = run_stage(STAGES[stage], toy, execution=Execution(gpus=0)).details["loss_curve"]
    lower = "auto" if gpus else "bf16"  # which is what `auto` means on a GPU that has it
    for precision, tolerance in {"fp32": 0.005 if gpus else 0, lower: 0.05}.items():
        run = run_stage(STAGES[stage], toy, execution=Execution(gpus=gpus, precision=precision))
        assert (run.details["device"] == "cpu") == (not gpus)
        assert run.details["loss_curve"] == pytest.approx(expected, rel=tolerance)


def test_the_self_test_finds_no_fault(catalogue, gpus):
    stage = SelfTest(model_layers=12) if gpus else SelfTest(model_layers=2, model_width=16)
    run = run_stage(
        stage, catalogue, execution=Execution(gpus=gpus, cuda_graphs=True, precision="auto" if gpus else "bf16")
    )
    assert [each for each in run.details["findings"] if not each["good"]] == []
    assert run.metrics["eager_ms"] > 0 and run.metrics["graphed_ms"] > 0


@pytest.mark.slow
def test_two_ranks_pass_the_self_test(tmp_path, gpus):
    if gpus and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    statuses, logs = zip(*run_ranks("tests.gpu.ranks", tmp_path, str(2 * gpus), "ddp", port=port), strict=True)
    assert statuses == (0, 0), "\n".join(log[-3000:] for log in logs)
    findings = json.loads((tmp_path / "0.json").read_text())
    assert [each for each in findings if not each["good"]] == []
    assert {"ranks", "training", "checkpoint", "speed"} <= {each["subject"] for each in findings}


def test_t5_large_trains_in_bf16_and_generates(tmp_path, gpus, bf16):
    """With random weights, at the paper's batch size and the longest sentences that the stage writes."""
    large = {"d_model": 1024, "d_kv": 64, "d_ff": 4096, "num_decoder_layers": 24, "num_heads": 16, "vocab_size": 32128}
    tiny = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_decoder_layers": 2, "num_heads": 2, "vocab_size": 50}
    config = T5Config(num_layers=1, **large if gpus else tiny)
    batch_size, tokens = (32, 128) if gpus else (4, 6)
    runtime = Runtime(checkpoints=tmp_path, execution=Execution(gpus=gpus, precision="bf16"))
    lr = 0.1 / config.d_model  # a wider model needs a lower rate
    recipe = Recipe(epochs=12, batch_size=batch_size, lr=lr, schedule="constant")
    with Trainer(runtime, recipe, seed=0) as trainer:
        with trainer.device:
            model = VectorDecoder(T5ForConditionalGeneration(config), 768)
        vectors, targets = torch.randn(batch_size, 768), torch.randint(2, 50, (batch_size, tokens))
        batch = Batch({"vectors": vectors, "targets": targets}, count=targets.numel())
        losses = trainer.fit(model, batch_size, lambda share: batch).losses

        def write(rows):
            return model.generate(vectors[rows].to(trainer.device), beams=4, max_tokens=tokens)

        written = trainer.predict(model, min(batch_size, 16), write, 16)
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
    assert len(written) == min(batch_size, 16) and all(1 < len(ids) <= tokens + 1 for ids in written)
    assert not gpus or runtime.details["parameters"] == 436_416_000
