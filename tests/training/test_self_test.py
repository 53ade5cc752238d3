"""The self-test, on machines that are well and on some that are made ill. tests/gpu runs it with two ranks."""

import pytest
import torch

from sentlm.runtime import Execution, Runtime
from sentlm.stages import self_test
from sentlm.stages.self_test import SelfTest
from sentlm.training import checkpoints
from sentlm.training.engine import Engine
from tests.support import run_stage
from tests.training.replay import Graph, simulate_graphs

ALWAYS = ["store", "data and models", "code", "device"]
TIMED = SelfTest(model_layers=1, model_width=16)


def findings_of(catalogue, stage=None, **execution):
    run = run_stage(stage or SelfTest(), catalogue, execution=Execution(**{"gpus": 0} | execution))
    findings = run.details["findings"]
    assert run.metrics["faults"] == sum(not each["good"] for each in findings)
    faults = {each["subject"]: each["text"] for each in findings if not each["good"]}
    return run, {each["subject"]: each["text"] for each in findings}, faults


@pytest.mark.parametrize("way", [{}, {"precision": "bf16", "accumulation": 2}], ids=str)
def test_a_sound_machine_has_no_fault(catalogue, way):
    run, texts, faults = findings_of(catalogue, TIMED, **way)
    assert (list(texts), faults) == ([*ALWAYS, "training", "checkpoint", "speed"], {})
    assert run.metrics["eager_ms"] > 0 and run.details["precision"] == way.get("precision", "fp32")


def test_resources_that_do_not_train_have_only_their_device_tried(catalogue):
    assert list(findings_of(catalogue, SelfTest(training=False))[1]) == ALWAYS


def test_a_file_or_a_module_that_the_node_lacks_is_found(catalogue, tmp_path):
    stage = SelfTest(training=False, paths=[str(tmp_path), str(tmp_path / "gone")], stage_targets=["absent:Stage"])
    faults = findings_of(catalogue, stage)[2]
    assert list(faults) == ["data and models", "code"]
    assert f"cannot read {tmp_path / 'gone'}." in faults["data and models"]
    assert "absent:Stage raises" in faults["code"]


def test_an_absent_gpu_is_a_finding_with_its_remedy(catalogue, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    _, texts, faults = findings_of(catalogue, gpus=1)
    assert list(texts) == ALWAYS and "`gpus: 0`" in faults["device"]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("wrong", [False, True])
def test_an_encoder_on_the_device_is_compared_with_the_cpus(tmp_path, monkeypatch, wrong, precision):
    def on_the_device(device):
        if wrong:
            monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda q, k, v, **_: v)
        return torch.no_grad()

    monkeypatch.setattr(self_test, "steady_attention", on_the_device)
    checks = self_test.Checks(Runtime(checkpoints=tmp_path))
    checks._try_encoder(precision, "Leave it.")
    assert [each["good"] for each in checks.findings] == [not wrong]


def test_updates_that_are_lost_in_half_precision_are_found(catalogue, monkeypatch):
    set_lr = Engine.set_lr
    monkeypatch.setattr(
        Engine, "set_lr", lambda engine, lr: set_lr(engine, lr * (engine.accelerator.mixed_precision == "no"))
    )
    assert "`precision: fp32`" in findings_of(catalogue, precision="bf16")[2]["training"]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_resume_that_loses_the_moments_is_found(catalogue, monkeypatch, precision):
    monkeypatch.setattr(Engine, "restore", lambda engine, moments: None)
    assert list(findings_of(catalogue, precision=precision)[2]) == ["checkpoint"]


def test_a_store_that_takes_no_checkpoint_is_found(catalogue, monkeypatch):
    def refuse(*arguments):
        raise OSError(122, "Disk quota exceeded")

    monkeypatch.setattr(checkpoints, "save", refuse)
    _, texts, faults = findings_of(catalogue, TIMED)
    assert list(faults) == ["checkpoint"] and "Disk quota exceeded" in faults["checkpoint"] and "speed" in texts


@pytest.mark.parametrize(("graphed_ms", "advice"), [(2.0, "Add `cuda_graphs: true`"), (9.9, "leave `cuda_graphs` off")])
def test_graphs_are_advised_only_where_they_are_faster(catalogue, monkeypatch, graphed_ms, advice):
    simulate_graphs(monkeypatch)
    timing = lambda runtime, **size: graphed_ms if runtime.execution.cuda_graphs else 10.0  # noqa: E731
    monkeypatch.setattr(self_test.random_runs, "milliseconds_a_step", timing)
    run, texts, faults = findings_of(catalogue, TIMED)
    assert not faults and "graphs" in texts and advice in texts["speed"]
    assert (run.metrics["eager_ms"], run.metrics["graphed_ms"]) == (10, graphed_ms)


def test_graphs_that_the_profile_asks_for_and_that_fail_are_a_fault(catalogue, monkeypatch):
    class Idle(Graph):
        def replay(self):
            pass

    assert "not on a GPU. Remove `cuda_graphs`" in findings_of(catalogue, cuda_graphs=True)[2]["graphs"]
    simulate_graphs(monkeypatch, Idle)
    assert "differ in the loss" in findings_of(catalogue, cuda_graphs=True)[2]["graphs"]
