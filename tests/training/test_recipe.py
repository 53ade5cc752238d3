import subprocess
import sys

import pytest

from sentlm.errors import InputError
from sentlm.runtime import Execution
from sentlm.training import feasibility
from sentlm.training.feasibility import check
from sentlm.training.recipe import Recipe

ZERO = {"zero_optimization": {"stage": 2}}


@pytest.mark.parametrize(
    ("execution", "options", "message"),
    [
        ({"processes": 3}, {}, "3 processes cannot share a batch of 8"),
        ({"processes": 16}, {}, "16 processes cannot share a batch of 8"),
        ({"processes": 8, "gpus": 2, "nodes": 2}, {}, "the profile has 4"),
        ({"accumulation": 2}, {"accumulates": False}, "negatives"),
        ({"precision": "fp16"}, {"fp16": False}, "overflow fp16"),
        ({"precision": "fp16", "gpus": 0}, {}, "needs a GPU"),
        ({"precision": "fp16", "strategy": "zero2"}, {}, "only with `strategy: ddp`"),
        ({"deepspeed": {}}, {}, "1, 2 or 3"),
        ({"deepspeed": {"zero_optimization": True}}, {}, "1, 2 or 3"),
        ({"deepspeed": ZERO | {"optimizer": {"type": "Lamb"}}}, {}, "remove `optimizer`"),
        ({"deepspeed": ZERO | {"train_batch_size": 64}}, {}, "remove `train_batch_size`"),
        ({"deepspeed": ZERO | {"gradient_clipping": 5}}, {}, "remove `gradient_clipping`"),
        ({"deepspeed": ZERO | {"fp16": {"enabled": True}}}, {}, "enable fp16"),
        ({"deepspeed": ZERO | {"bf16": {"enabled": True}}, "precision": "fp32"}, {}, "Remove one"),
    ],
)
def test_refused_at_plan_time(monkeypatch, execution, options, message):
    monkeypatch.setattr(feasibility, "_installed", lambda package: True)
    with pytest.raises(InputError, match=message):
        check(Execution(**execution), 8, **options)


def test_a_missing_package_is_named_without_importing_torch():
    script = """
import sys
sys.modules["deepspeed"] = sys.modules["torch"] = None
import sentlm.stages.sentence_model, sentlm.stages.token_model
from sentlm.runtime import Execution
from sentlm.training.feasibility import check
check(Execution(processes=2), 8)
check(Execution(strategy="zero3"), 8)
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "InputError: `strategy: zero3` needs the package deepspeed" in error and "pip install 'deepspeed<" in error


def test_schedules():
    def rates(**settings):
        made = Recipe(epochs=3, batch_size=2, lr=4.0, **settings)
        return [made.lr_at(step, made.steps(3)) for step in range(made.steps(3))]

    assert rates(warmup_ratio=0.3) == [0, 2, 4, 3, 2, 1]
    assert rates(warmup_ratio=0.3, schedule="constant") == [0, 2, 4, 4, 4, 4]
    assert rates(max_steps=4) == [4, 3, 2, 1]
    assert rates(warmup_ratio=1, max_steps=2) == [0, 2]
