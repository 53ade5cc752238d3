"""What a step asks of a device that is not the host. `meta` stands in for it: it has shapes, and no values."""

import collections
import dataclasses
import functools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sentlm.data.task_types import TASK_TYPES
from sentlm.encoders.loading import load_model, load_tokenizer
from sentlm.models import contrastive
from sentlm.models.predictor import Predictor
from sentlm.models.token_level import TokenLevel, Tokens
from sentlm.runtime import Execution, Runtime
from sentlm.training import graphs, loop
from sentlm.training.copying import DeviceBuffer
from sentlm.training.loop import Trainer
from tests.tiny import tiny_bert
from tests.training import toy
from tests.training.replay import simulate_graphs
from tests.training.sentence_runs import RECIPE, model_for, problem_of

aten, META = torch.ops.aten, torch.device("meta")


class Traffic(TorchDispatchMode):
    """Counts what crosses between the host and the device. Every value that is read back is 1."""

    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if operator in (aten.copy_.default, aten._to_copy.default):
            copies_into = operator is aten.copy_.default
            source = args[1] if copies_into else args[0]
            target = args[0].device if copies_into else kwargs.get("device", source.device)
            if source.is_meta and target != META:
                self.counts["syncs"] += 1
                return torch.ones(source.shape, dtype=source.dtype)
            if source.is_cpu and target == META:
                waits = not (args[2:] == (True,) or kwargs.get("non_blocking"))
                self.counts["blocking copies" if waits else "copies"] += 1
        elif any(each.is_meta for each in tensors):
            if operator is aten._local_scalar_dense.default:
                self.counts["syncs"] += 1
                return True if args[0].dtype == torch.bool else 1
            if torch.Tag.dynamic_output_shape in operator.tags:
                self.counts["syncs"] += 1
            if "fused_adamw" in str(operator):
                self.counts["updates with a host tensor"] += any(each.is_cpu for each in tensors)
                self.counts["updates with a device rate"] += torch.is_tensor(kwargs["lr"])
                return None
            self.counts["operators that mix devices"] += any(each.is_cpu and each.ndim for each in tensors)
        return operator(*args, **kwargs)


class VisibleCopies(TorchFunctionMode):
    """Given a device, these two functions copy from the host without the dispatcher seeing it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.tensor, torch.as_tensor):
            device = kwargs.pop("device", None)
            return function(*args, **kwargs).to(device)
        return function(*args, **kwargs)


@pytest.fixture
def traffic_of(monkeypatch, tmp_path):
    """Trains on `meta`, and gives the counts of each step but the first, which moves the model there."""
    autocast = torch.autocast
    monkeypatch.setattr(Accelerator, "device", META)
    monkeypatch.setattr(torch, "autocast", lambda kind, **options: autocast("cpu", **options))
    monkeypatch.setattr(loop.hardware, "choose_precision", lambda execution, gpu: "fp32")

    def traffic_of(model, problem, steps, **execution):
        traffic, seen = Traffic(), []

        def progress(done, total):
            seen.append(+traffic.counts)
            traffic.counts.clear()

        runtime = Runtime(checkpoints=tmp_path, execution=Execution(gpus=0, **execution), progress=progress)
        examples, collate, padded = problem.collates(0, RECIPE.batch_size)
        with monkeypatch.context() as patch:
            patch.setattr(Accelerator, "device", torch.device("cpu"))
            trainer = Trainer(runtime, dataclasses.replace(RECIPE, max_steps=steps), seed=0).__enter__()
        try:
            trainer.device = META
            with traffic, VisibleCopies():
                history = trainer.fit(model.to(META), examples, collate, padded_collate=padded)
        finally:
            trainer.__exit__(None, None, None)
        assert len(history.losses) == steps
        return seen[1:]

    return traffic_of


@pytest.mark.parametrize("task", TASK_TYPES)
def test_a_step_makes_one_copy_and_never_waits(traffic_of, task):
    *steps, last = traffic_of(model_for(problem_of(task), dropout=0.1), problem_of(task), 4)
    assert steps == [{"copies": 1}] * 2
    assert last == {"copies": 1, "syncs": 1}  # the losses of all steps are read at once


def test_so_does_a_step_of_the_token_level_model(traffic_of, tmp_path):
    bert, problem = tiny_bert(tmp_path / "bert", layers=1), problem_of("labelling")
    tokens = Tokens(load_tokenizer(bert), ["the cat sat"] * len(problem.splits["train"].sentences), 64)
    problem = dataclasses.replace(problem, inputs=tokens.inputs, padded_inputs=None)
    assert traffic_of(Predictor(TokenLevel(bert), 32, problem.objective), problem, 3)[0] == {"copies": 1}


def test_and_a_step_of_simcse(traffic_of, tmp_path):
    bert = tiny_bert(tmp_path / "bert", layers=1)
    collate = functools.partial(contrastive.collate, [("a cat", "the cat sat", "dog")] * 20, load_tokenizer(bert), 8)
    problem = SimpleNamespace(collates=lambda seed, batch_size: (20, collate, None))
    assert traffic_of(contrastive.ContrastiveEncoder(load_model(bert), 0.05), problem, 3)[0] == {"copies": 1}


def test_the_count_sees_a_copy_and_a_wait_in_a_model(traffic_of):
    model = model_for(problem_of("nli"))
    model.register_forward_pre_hook(lambda *_: None if torch.tensor([1.0], device=META).item() else ())
    assert traffic_of(model, problem_of("nli"), 3)[0] == {"copies": 1, "blocking copies": 1, "syncs": 1}


def test_the_step_that_a_graph_records_reads_only_the_device(traffic_of, monkeypatch):
    simulate_graphs(monkeypatch)
    monkeypatch.setattr(graphs, "DEVICE_TYPE", "meta")
    monkeypatch.setattr(graphs, "WARM_UP_STEPS", 99)
    steps = traffic_of(model_for(problem_of("nli"), dropout=0.1), problem_of("nli"), 3, cuda_graphs=True)
    assert steps[0] == {"copies": 1, "updates with a device rate": 2}


@pytest.fixture
def reading_rarely(monkeypatch):
    monkeypatch.setattr(Trainer, "_read_every", lambda trainer: 100)


@pytest.mark.parametrize("stop", [None, 5])
def test_a_loss_that_is_read_late_is_still_named_and_never_saved(reading_rarely, tmp_path, stop):
    def poisoned(share):
        batch = toy.collate(share)
        batch.inputs["rows"][0, 0] = float("inf") if share.epoch else 0
        return batch

    with pytest.raises(FloatingPointError, match="at step 4"):
        toy.train(tmp_path, collate=poisoned, stop=stop)
    assert not list(tmp_path.glob("step-*"))


def test_losses_that_are_read_late_survive_a_stop(reading_rarely, monkeypatch, tmp_path):
    assert toy.train(tmp_path / "1", stop=5) == {"stopped": 5}
    resumed = toy.train(tmp_path / "2", earlier=[tmp_path / "1"])
    monkeypatch.undo()
    assert resumed["steps taken"] == 4 and resumed["losses"] == toy.train(tmp_path / "3")["losses"]


SHAPES = st.lists(st.integers(0, 9), max_size=3)
TYPES = st.sampled_from([torch.bool, torch.int64, torch.float32, torch.float64, torch.bfloat16])


@given(st.lists(st.tuples(SHAPES, TYPES), min_size=1, max_size=5))
def test_tensors_come_out_of_the_one_buffer_as_they_went_in(kinds):
    random = np.random.default_rng(0)
    given_tensors = {
        str(number): torch.tensor(random.integers(0, 5, shape)).to(dtype).permute(tuple(reversed(range(len(shape)))))
        for number, (shape, dtype) in enumerate(kinds)
    }
    buffer = DeviceBuffer(given_tensors, torch.device("cpu"))
    buffer.fill(given_tensors)
    torch.testing.assert_close(buffer.tensors, given_tensors, atol=0, rtol=0)


def test_a_model_may_change_one_input_while_autograd_holds_another():
    buffer = DeviceBuffer({"held": torch.ones(2), "changed": torch.ones(2)}, torch.device("cpu"))
    buffer.fill({"held": torch.full((2,), 3.0)})
    weight = torch.ones(2, requires_grad=True)
    loss = (weight * buffer.tensors["held"]).sum()
    buffer.tensors["changed"].zero_()
    assert torch.autograd.grad(loss, weight)[0].tolist() == [3, 3]
