import dataclasses
import errno
import os
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sentlm.errors import InputError
from sentlm.hardware import devices
from sentlm.runtime import BadDevice, Execution, Interrupted, Runtime
from sentlm.training import checkpoints, hardware
from sentlm.training.batches import Batch, Sampler
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe
from tests.training import toy


def numbers(run):
    return [run[key] for key in toy.NUMBERS]


def trainer_in(folder, recipe=toy.RECIPE, **runtime):
    return Trainer(Runtime(checkpoints=folder, execution=Execution(gpus=0), **runtime), recipe, seed=0)


@pytest.mark.parametrize("clip", [0.5, None])
def test_the_loop_equals_a_plain_one(tmp_path, clip):
    from transformers import get_linear_schedule_with_warmup

    with trainer_in(tmp_path, dataclasses.replace(toy.RECIPE, clip=clip)) as trainer:
        model, plain = toy.Toy(), toy.Toy()
        plain.load_state_dict(model.state_dict())
        history = trainer.fit(model, toy.EXAMPLES, toy.collate)
    decayed = {name for name, _ in plain.named_parameters() if "norm" not in name and "bias" not in name}
    groups = [{"params": [each], "weight_decay": 0.1 * (name in decayed)} for name, each in plain.named_parameters()]
    optimizer = torch.optim.AdamW(groups, lr=0.01)
    schedule = get_linear_schedule_with_warmup(optimizer, 2, 9)
    losses = []
    for epoch in range(3):
        order = np.random.default_rng([0, epoch]).permutation(toy.EXAMPLES)
        for start in (0, 8, 16):
            batch = toy.inputs(order[start : start + 8])
            loss = plain(**batch) / len(batch["rows"])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(plain.parameters(), clip or float("inf"))
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(loss.item())
    assert history.losses == pytest.approx(losses, rel=1e-5)
    torch.testing.assert_close(model.last.weight, plain.last.weight)
    assert not list(tmp_path.iterdir())


@given(st.integers(1, 40), st.integers(1, 4), st.integers(1, 3), st.integers(1, 5), st.integers(0, 99))
def test_shares_make_up_the_batches_of_one_process(examples, processes, pieces, each, seed):
    size = processes * each
    alone = Sampler(examples, size, seed, rank=0, processes=1, pieces=1)
    ranks = [Sampler(examples, size, seed, rank=r, processes=processes, pieces=pieces) for r in range(processes)]
    steps = -(-examples // size)
    for epoch in (1, 0):
        seen = []
        for step in range(epoch * steps, (epoch + 1) * steps):
            shares = [share for rank in ranks for share in rank.shares(step)]
            assert all(len(share.indices) for share in shares)
            joined = [index for share in shares for index in share.indices[: share.size]]
            assert joined == alone.shares(step)[0].indices.tolist()
            seen += joined
        assert sorted(seen) == list(range(examples))


@pytest.mark.parametrize("accumulation", [2, 3, 64])
def test_accumulation_keeps_the_objective(tmp_path, accumulation):
    run = toy.train(tmp_path / "pieces", accumulation=accumulation)
    assert run["losses"] == pytest.approx(toy.train(tmp_path / "whole")["losses"], rel=1e-5)
    assert run["details"]["accumulation"] == min(accumulation, 8)


def test_several_losses_are_each_divided_by_their_own_count(tmp_path):
    class Sums(torch.nn.Linear):
        def forward(self):
            return torch.tensor([6.0, 10.0, 0.0]) + 0 * self.weight.sum() + 0 * self.bias

    with trainer_in(tmp_path, Recipe(epochs=1, batch_size=2, lr=0.1)) as trainer:
        assert trainer.fit(Sums(1, 1), 2, lambda share: Batch({}, [2, 4, 0])).losses == [5.5]


def test_a_run_stopped_at_every_step_ends_as_an_undisturbed_one(tmp_path):
    earlier = []
    for step in range(1, 10):
        assert toy.train(tmp_path / str(step), stop=step, earlier=earlier, dropout=0.2) == {"stopped": step}
        earlier = [tmp_path / str(step)]  # a checkpoint needs nothing from the attempts before it
    last = toy.train(tmp_path / "last", earlier=earlier, dropout=0.2)
    assert (last["steps taken"], last["details"]["resumed_at"]) == (0, 9)
    assert numbers(last) == numbers(toy.train(tmp_path / "whole", dropout=0.2))


@pytest.mark.parametrize("name", ["weights.safetensors", "moments.safetensors", "best.safetensors", "checkpoint.json"])
@pytest.mark.parametrize("damage", ["cut", "gone"])
def test_a_checkpoint_cut_short_is_passed_over_for_the_one_before(tmp_path, caplog, name, damage):
    toy.train(tmp_path / "1", stop=5, dropout=0.2, checkpoint_minutes=0)
    assert sorted(path.name for path in (tmp_path / "1").iterdir() if path.is_dir()) == ["step-4", "step-5"]
    path = tmp_path / "1" / "step-5" / name
    os.truncate(path, path.stat().st_size - 3) if damage == "cut" else path.unlink()
    resumed = toy.train(tmp_path / "2", earlier=[tmp_path / "1"], dropout=0.2)
    assert resumed["details"]["resumed_at"] == 4
    assert "passing over" in caplog.text
    assert numbers(resumed) == numbers(toy.train(tmp_path / "whole", dropout=0.2))


def test_weights_that_lie_transposed_in_memory_resume_exactly(tmp_path, monkeypatch):
    """Checkpoints that were converted from TensorFlow hold such weights."""

    class Transposed(toy.Toy):
        def __init__(self, dropout):
            super().__init__(dropout)
            self.first.weight.data = self.first.weight.data.T.contiguous().T

    monkeypatch.setattr(toy, "Toy", Transposed)
    toy.train(tmp_path / "1", stop=4)
    assert numbers(toy.train(tmp_path / "2", earlier=[tmp_path / "1"])) == numbers(toy.train(tmp_path / "3"))


def test_a_checkpoint_of_other_settings_is_not_used(tmp_path):
    toy.train(tmp_path / "1", stop=5, seed=1)
    assert numbers(toy.train(tmp_path / "2", earlier=[tmp_path / "1"])) == numbers(toy.train(tmp_path / "3"))


def test_checkpoints_hold_no_pickle_and_honour_the_umask(tmp_path):
    before = os.umask(0o002)
    try:
        toy.train(tmp_path, stop=4)
    finally:
        os.umask(before)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".safetensors", ".json"}
    assert {path.stat().st_mode & 0o777 for path in files} == {0o664}


def test_a_failed_write_is_an_os_error_and_keeps_the_last_checkpoint(tmp_path):
    import resource

    checkpoints.save(tmp_path, 1, "run", {}, {"weights": {"a": torch.zeros(10)}})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            checkpoints.save(tmp_path, 2, "run", {}, {"weights": {"a": torch.zeros(2**20)}})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert [path.name for path in tmp_path.iterdir()] == ["step-1"]


@pytest.mark.parametrize(("keep", "kept"), [("best", 1), ("last", 4)])
def test_the_kept_weights_are_those_of_the_best_or_last_validation(tmp_path, keep, kept):
    scores, weights = iter([1, 3, 3, 2, 0]), []

    def validate(model):
        assert not model.training
        weights.append(model.last.weight.detach().clone())
        return next(scores)

    with trainer_in(tmp_path, dataclasses.replace(toy.RECIPE, validate_every=2, keep=keep)) as trainer:
        model = toy.Toy()
        history = trainer.fit(model, toy.EXAMPLES, toy.collate, validate=validate)
    assert (list(history.scores), history.best_step) == ([2, 4, 6, 8, 9], 4)
    assert [torch.equal(model.last.weight, each) for each in weights] == [n == kept for n in range(5)]


def test_a_stop_during_the_final_evaluation_loses_no_training(tmp_path):
    stop = []

    def predict(indices):
        stop.append(True)
        return indices

    with pytest.raises(Interrupted), trainer_in(tmp_path / "1", should_stop=lambda: bool(stop)) as trainer:
        first = toy.Toy()
        trainer.fit(first, toy.EXAMPLES, toy.collate)
        trainer.predict(first, 10, predict, 2)
    with trainer_in(tmp_path / "2", earlier_checkpoints=[tmp_path / "1"]) as trainer:
        second = toy.Toy()
        trainer.fit(second, toy.EXAMPLES, None)
    assert torch.equal(first.last.weight, second.last.weight)


def test_a_loss_that_is_not_finite(tmp_path):
    def poisoned(share):
        batch = toy.collate(share)
        batch.inputs["rows"][0, 0] = float("inf") if share.epoch else 0
        return batch

    with pytest.raises(FloatingPointError, match="at step 4"):
        toy.train(tmp_path, collate=poisoned)


def test_a_result_does_not_depend_on_what_ran_before(tmp_path, monkeypatch):
    first = toy.train(tmp_path / "1", dropout=0.2)
    other = toy.train(tmp_path / "2", dropout=0.2, seed=1, precision="bf16", accumulation=2)
    assert other["details"]["precision"] == "bf16" and other["losses"][-2] < other["losses"][0]
    torch.manual_seed(99), np.random.seed(99), random.seed(99)
    for name, value in {"ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "4", "LOCAL_RANK": "0", "PMI_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    environment = dict(os.environ)
    with torch.no_grad():
        assert toy.train(tmp_path / "3", dropout=0.2) == first
    assert first["details"]["precision"] == "fp32"
    assert dict(os.environ) == environment


def test_a_run_checks_that_it_has_its_processes(tmp_path):
    with pytest.raises(RuntimeError, match="asked for 2 processes, and was started as 1"):
        toy.train(tmp_path, processes=2)


def test_a_run_checks_that_it_has_its_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert not devices.wants_gpu(Execution())
    with pytest.raises(BadDevice, match="sees 0"):
        devices.wants_gpu(Execution(gpus=1))


@pytest.mark.parametrize(
    ("asked", "gpu", "expected"),
    [
        ("auto", None, "fp32"),
        ("auto", "old", "fp32"),
        ("auto", "new", "bf16"),
        ("fp32", "new", "fp32"),
        ("fp16", "old", "fp16"),
        ("bf16", None, "bf16"),
        ("bf16", "old", InputError),
        ("fp16", None, InputError),
    ],
)
def test_precision_follows_the_hardware(monkeypatch, asked, gpu, expected):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation: including_emulation or gpu == "new"
    )
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: gpu)
    if expected is InputError:
        with pytest.raises(InputError, match="precision"):
            hardware.choose_precision(Execution(precision=asked), bool(gpu))
    else:
        assert hardware.choose_precision(Execution(precision=asked), bool(gpu)) == expected
