"""Two real processes on the CPU, against one."""

import importlib.util
import json
import socket

import pytest

from tests.support import require, run_ranks
from tests.training import toy

pytestmark = pytest.mark.slow

HAS_DEEPSPEED = importlib.util.find_spec("deepspeed") is not None


def launch(folder, what):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return run_ranks("tests.training.ranks", folder, what, port=port)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def seen(folder):
    """What each of the two processes saw."""
    assert toy.train(folder / "alone", stop=4) == {"stopped": 4}
    statuses, logs = zip(*launch(folder, "ddp,zero2,zero3" if HAS_DEEPSPEED else "ddp"), strict=True)
    assert statuses == (0, 0), "\n".join(log[-3000:] for log in logs)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


@pytest.fixture(scope="module")
def alone(folder):
    return toy.train(folder / "whole")


@pytest.fixture(params=["ddp", "zero2", "zero3"])
def strategy(request):
    require(request.param == "ddp" or HAS_DEEPSPEED, "needs the deepspeed extra")
    return request.param


def assert_close(run, expected):
    for key in toy.NUMBERS:
        assert run[key] == pytest.approx(expected[key], rel=1e-4, abs=1e-4), key


def test_two_processes_train_and_evaluate_as_one_does(seen, alone, strategy):
    first, second = (each[strategy] for each in seen)
    assert_close(first, alone)
    assert (first["details"]["processes"], first["details"]["strategy"]) == (2, strategy)
    assert (first["losses"], first["errors"]) == (second["losses"], second["errors"])


def test_accumulation_and_recomputation_change_nothing(seen, alone, strategy):
    run = seen[0][f"{strategy} pieces"]
    assert_close(run, alone)
    assert (run["details"]["accumulation"], run["details"]["activation_checkpointing"]) == (3, True)


def test_negatives_are_gathered_with_their_gradients(seen, tmp_path, strategy):
    assert_close(seen[0][f"{strategy} contrast"], toy.train(tmp_path, collate=toy.contrast))


def test_all_stop_at_the_step_where_one_is_asked_to_and_resume_exactly(seen, strategy):
    assert [each[f"{strategy} resumed"]["first"] for each in seen] == [{"stopped": 4}] * 2
    resumed, whole = seen[0][f"{strategy} resumed"]["second"], seen[0][f"{strategy} dropout"]
    assert resumed["steps taken"] == 5
    assert [resumed[key] for key in toy.NUMBERS] == [whole[key] for key in toy.NUMBERS]
    assert whole["losses"] != seen[0][strategy]["losses"]


def test_a_checkpoint_serves_another_number_of_processes(seen, alone, folder, tmp_path, strategy):
    for run in seen[0][f"{strategy} taken over"], toy.train(tmp_path, earlier=[folder / f"{strategy} left"]):
        assert run["steps taken"] == 5
        assert_close(run, alone)


def test_the_users_own_deepspeed_settings(seen, alone):
    require(HAS_DEEPSPEED, "needs the deepspeed extra")
    assert_close(seen[0]["own"], alone)
    assert_close(seen[0]["released"], alone)  # the toy's weights are so small that ZeRO-3 would else keep them whole
    assert_close(seen[0]["offload"]["second"], alone)
    half = seen[0]["own bf16"]
    assert (half["details"]["precision"], half["details"]["strategy"]) == ("bf16", "deepspeed")
    assert half["losses"] == pytest.approx(alone["losses"], rel=0.2)
    assert half["losses"][0] != pytest.approx(alone["losses"][0], rel=1e-5)


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """Two processes that each train alone under ZeRO-3, and then together, where the second fails."""
    folder = tmp_path_factory.mktemp("failed")
    return folder, launch(folder, "fail")


def test_zero_in_one_process(failed, alone):
    require(HAS_DEEPSPEED, "needs the deepspeed extra")
    assert_close(json.loads((failed[0] / "0.alone").read_text()), alone)


def test_one_failed_rank_ends_the_other(failed):
    folder, ((first, _), (second, log)) = failed
    assert first != 0 and second != 0
    assert "a bug on one rank" in log
    assert not list(folder.glob("*.json"))
