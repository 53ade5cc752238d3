"""The graphed step, with `replay` in place of CUDA's graphs. tests/gpu does the same with real ones."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.task_types import TASK_TYPES
from sentlm.models.packing import size_class
from sentlm.runtime import Execution, Interrupted
from sentlm.training import graphs
from sentlm.training.engine import Engine
from tests.training import toy
from tests.training.replay import Graph, simulate_graphs
from tests.training.sentence_runs import STEPS, problem_of, train


def assert_same(run, expected, tolerance=1e-5):
    assert run.losses == pytest.approx(expected.losses, abs=tolerance, rel=0)
    torch.testing.assert_close(run.weights, expected.weights, atol=tolerance, rtol=0)


@pytest.mark.parametrize("lengths", [(2, 6), (5, 5)], ids=["ragged", "equal"])
@pytest.mark.parametrize("task", TASK_TYPES)
def test_replays_give_the_eager_runs_losses_and_weights(monkeypatch, tmp_path, task, lengths):
    problem = problem_of(task, *lengths)
    eager = train(tmp_path, task, problem=problem)
    recorded = simulate_graphs(monkeypatch)
    graphed = train(tmp_path, task, problem=problem, cuda_graphs=True)
    assert "cuda_graphs_fallback" not in graphed.details and graphed.details["cuda_graphs"] == len(recorded)
    assert len(recorded) == 1 if lengths == (5, 5) else len(recorded) > 1
    assert sum(graph.replays - 1 for graph in recorded) >= STEPS - 4 * graphs.WARM_UP_STEPS  # one each is the check
    assert len(eager.losses) == STEPS
    assert_same(graphed, eager)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_with_dropout_a_resumed_run_ends_as_an_undisturbed_one(monkeypatch, tmp_path, precision):
    simulate_graphs(monkeypatch)
    options = {"cuda_graphs": True, "dropout": 0.2, "precision": precision}
    with pytest.raises(Interrupted):
        train(tmp_path / "1", stop=14, **options)
    resumed = train(tmp_path / "2", earlier=[tmp_path / "1"], **options)
    assert resumed.details["resumed_at"] == 14 and resumed.details["cuda_graphs"] > 0
    assert_same(resumed, train(tmp_path / "3", **options), tolerance=0)


class WithoutTheUpdate(Graph):
    def replay(self):
        self.calls = [call for call in self.calls if "adamw" not in str(call[0])]
        super().replay()


class WithAFrozenRate(Graph):
    def undo(self):
        super().undo()
        for _, _, kwargs, _ in self.calls:
            if "lr" in kwargs:
                kwargs["lr"] = kwargs["lr"].clone()


class WithFrozenDropout(Graph):
    def replay(self):
        torch.manual_seed(0)
        super().replay()


class OutOfMemory(Graph):
    def replay(self):
        super().replay()
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate")


@pytest.mark.parametrize(
    ("broken", "reason"),
    [(WithoutTheUpdate, "in the weights"), (WithAFrozenRate, "in the weights"), (OutOfMemory, "CUDA out of memory.")],
)
def test_a_graph_that_fails_its_check_leaves_no_trace_but_its_reason(monkeypatch, tmp_path, broken, reason):
    simulate_graphs(monkeypatch, broken)
    run = train(tmp_path, cuda_graphs=True)
    assert run.details["cuda_graphs"] == 0 and reason in run.details["cuda_graphs_fallback"]
    assert_same(run, train(tmp_path))


def test_the_check_sees_dropout_that_does_not_follow_the_seed(monkeypatch, tmp_path):
    simulate_graphs(monkeypatch, WithFrozenDropout)
    assert "differ" in train(tmp_path, cuda_graphs=True, dropout=0.1).details["cuda_graphs_fallback"]


def test_a_step_that_cannot_be_recorded_falls_back(monkeypatch, tmp_path):
    simulate_graphs(monkeypatch)
    update = Engine.update

    def update_after_a_look(engine):
        engine.model.head.weight.grad.sum().item()
        update(engine)

    monkeypatch.setattr(Engine, "update", update_after_a_look)
    run = train(tmp_path, cuda_graphs=True)
    assert "not permitted" in run.details["cuda_graphs_fallback"]
    torch.cuda.default_generators[0].graphsafe_set_state.assert_called_once()
    assert_same(run, train(tmp_path))


def test_after_a_recording_that_fails_the_process_starts_no_other(monkeypatch, tmp_path):
    """Each would keep its memory until the process ends."""

    class Invalidated(Graph):
        def __torch_dispatch__(self, *_, **__):
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")

    simulate_graphs(monkeypatch, Invalidated)
    runs = [train(tmp_path, cuda_graphs=True) for _ in range(2)]
    assert torch.cuda.graph.call_count == 1
    assert all("previous error during capture" in run.details["cuda_graphs_fallback"] for run in runs)
    assert_same(runs[1], train(tmp_path))


def test_where_graphs_do_not_apply_the_result_says_why(tmp_path):
    assert train(tmp_path, cuda_graphs=True).details["cuda_graphs_fallback"] == "the run is not on a GPU"
    assert "sentence-level" in toy.train(tmp_path, cuda_graphs=True)["details"]["cuda_graphs_fallback"]
    gpu = torch.device("cuda")
    assert graphs.obstacle(Execution(), gpu, "bf16") is None and graphs.obstacle(Execution(), gpu, "fp16")
    for way in {"processes": 2}, {"strategy": "zero2"}, {"accumulation": 2}, {"activation_checkpointing": True}:
        assert f"`{next(iter(way))}" in graphs.obstacle(Execution(**way), gpu, "bf16")


@given(st.integers(1, 5000))
def test_sizes_are_few_and_close(rows):
    assert rows <= size_class(rows) <= max(rows + 7, 1.25 * rows)
    assert len(np.unique([size_class(each) for each in range(rows, 2 * rows)])) <= 5
