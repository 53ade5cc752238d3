import re
import sys
from unittest import mock

import numpy as np
import pytest

from sentlm.errors import InputError
from sentlm.runtime import Execution
from sentlm.training import feasibility
from tests.support import require
from tests.training import toy


def test_each_validation_logs_a_line(tmp_path, capsys):
    run = toy.train(tmp_path)
    lines = re.findall(r"step (\d) of 9: training loss (\S+), validation score (\S+) ", capsys.readouterr().out)
    expected = zip([3, 6, 9], np.reshape(run["losses"], (3, 3)).mean(axis=1), run["scores"], strict=True)
    assert np.array(lines, dtype=float) == pytest.approx(np.array(list(expected)), rel=1e-3)


def test_tensorboard_shows_one_curve_across_attempts(tmp_path):
    require(feasibility._installed("tensorboard"), "needs the tensorboard extra")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    options = {"trackers": ["tensorboard"], "runtime": {"tracking": tmp_path / "board" / "id", "params": {"a": [1]}}}
    toy.train(tmp_path / "1", stop=4, **options)
    toy.train(tmp_path / "lost", stop=7, earlier=[tmp_path / "1"], **options)
    run = toy.train(tmp_path / "2", earlier=[tmp_path / "1"], **options)
    events = EventAccumulator(str(tmp_path / "board" / "id")).Reload()
    scores = events.Scalars("validation_score")
    assert [each.step for each in scores] == [3, 6, 9] and "tracker_failures" not in run["details"]
    assert [each.value for each in scores] == pytest.approx(run["scores"])
    assert events.Scalars("training_loss")[-1].value == pytest.approx(np.mean(run["losses"][6:]))


@pytest.fixture
def wandb(monkeypatch):
    """In place of the package, which is a client of a service."""
    monkeypatch.setitem(sys.modules, "wandb", mock.Mock())
    monkeypatch.setattr(feasibility, "_installed", lambda package: True)
    return sys.modules["wandb"]


def test_wandb_is_given_the_parameters_and_the_curves(tmp_path, wandb):
    run = toy.train(tmp_path, trackers=["wandb"], runtime={"tracking": tmp_path / "id", "params": {"lr": 0.1}})
    wandb.init.assert_called_once_with(project="sentlm", name="id", group="id", dir=str(tmp_path / "id"))
    assert wandb.config.update.call_args.args == ({"lr": 0.1},)
    logged = {call.kwargs["step"]: call.args[0]["validation_score"] for call in wandb.init().log.call_args_list}
    assert logged == dict(zip([3, 6, 9], run["scores"], strict=True))
    wandb.init().finish.assert_called_once()
    wandb.teardown.assert_called_once()


def test_a_tracker_that_fails_costs_no_run(tmp_path, wandb):
    wandb.init.side_effect = TimeoutError("no network")
    run = toy.train(tmp_path, trackers=["wandb"], runtime={"tracking": tmp_path / "id"})
    assert (run["steps taken"], run["details"]["tracker_failures"]) == (9, {"wandb": "TimeoutError: no network"})


def test_a_missing_tracker_is_refused_when_planning(monkeypatch):
    monkeypatch.setattr(feasibility, "_installed", lambda package: False)
    with pytest.raises(InputError, match="pip install wandb"):
        feasibility.check(Execution(trackers=["wandb"]), 8)
