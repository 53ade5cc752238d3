"""The sentence-level model's eager and graphed steps."""

import pytest
import torch

from sentlm.data.task_types import TASK_TYPES
from sentlm.models.random_runs import losses_of
from sentlm.runtime import Execution, Interrupted, Runtime
from sentlm.training.engine import Engine
from tests.training.sentence_runs import RECIPE, problem_of, train

WIDTH = 128  # two heads of 64, as the real model's are


@pytest.fixture
def options(gpus):
    return {"gpus": gpus, "width": WIDTH}


@pytest.fixture
def learnable():
    """A problem with one label throughout. On random labels, whether the loss falls in 33 steps is a matter of luck."""
    problem = problem_of("nli")
    problem.splits["train"].labels[:] = 0
    return problem


def assert_learns(run):
    assert sum(run.losses[-11:]) < sum(run.losses[:11]) / 2


@pytest.mark.parametrize("task", TASK_TYPES)
def test_eager_and_graphed_steps_give_the_cpus_losses(tmp_path, options, task):
    expected = train(tmp_path, task, **options | {"gpus": 0})
    for cuda_graphs in (False, True):
        run = train(tmp_path, task, precision="fp32", cuda_graphs=cuda_graphs, **options)
        assert run.details.get("cuda_graphs_fallback") is None
        assert (run.details["device"] == "cpu", bool(run.details.get("cuda_graphs"))) == (
            not options["gpus"],
            cuda_graphs,
        )
        assert run.losses == pytest.approx(expected.losses, abs=2e-3)


def test_a_graphed_run_in_bf16_with_dropout_resumes(tmp_path, options, bf16):
    options |= {"precision": "bf16", "cuda_graphs": True, "dropout": 0.1}
    whole = train(tmp_path / "whole", **options)
    with pytest.raises(Interrupted):
        train(tmp_path / "1", stop=14, **options)
    resumed = train(tmp_path / "2", earlier=[tmp_path / "1"], **options)
    assert [run.details.get("cuda_graphs_fallback") for run in (whole, resumed)] == [None, None]
    assert resumed.losses == pytest.approx(whole.losses, abs=0.02)


def test_fp16_trains_and_resumes_with_its_loss_scale(tmp_path, options, learnable, monkeypatch):
    options["problem"] = learnable
    if options["gpus"]:
        options["precision"] = "fp16"
    else:  # Accelerate scales losses only on a GPU, so it is handed a scaler
        start = Engine.__init__

        def start_with_a_scaler(engine, accelerator, *arguments):
            accelerator.scaler = torch.amp.GradScaler("cpu", growth_interval=4)
            start(engine, accelerator, *arguments)

        monkeypatch.setattr(Engine, "__init__", start_with_a_scaler)
    whole = train(tmp_path / "whole", **options)
    with pytest.raises(Interrupted):
        train(tmp_path / "1", stop=14, **options)
    resumed = train(tmp_path / "2", earlier=[tmp_path / "1"], **options)
    assert_learns(whole)
    assert resumed.losses == pytest.approx(whole.losses, abs=0.02)
    assert resumed.losses[14:] == pytest.approx(whole.losses[14:], rel=0.2)  # which are small by then


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_the_host_does_not_wait_in_a_step(tmp_path, gpus, cuda_graphs):
    """In this mode torch raises at anything that waits for the GPU."""
    set_mode = torch.cuda.set_sync_debug_mode if gpus else lambda mode: None

    def progress(done, total):
        set_mode("error" if 5 <= done < total - 1 else "default")

    runtime = Runtime(checkpoints=tmp_path, execution=Execution(gpus=gpus, cuda_graphs=cuda_graphs), progress=progress)
    try:
        losses = losses_of(runtime, RECIPE, problem_of("nli", 5, 5), layers=1, width=64, dropout=0.1)
    finally:
        set_mode("default")
    assert len(losses) == 33 and runtime.details.get("cuda_graphs", 0) == cuda_graphs


def test_training_goes_on_after_a_recording_that_fails(tmp_path, options, learnable, monkeypatch):
    update = Engine.update

    def update_after_waiting(engine):
        engine.model.head.weight.grad.sum().item()
        update(engine)

    monkeypatch.setattr(Engine, "update", update_after_waiting)
    run = train(tmp_path, problem=learnable, cuda_graphs=True, dropout=0.1, **options)
    assert run.details["cuda_graphs"] == 0 and run.details["cuda_graphs_fallback"]
    assert_learns(run)
