"""A bad GPU or a bad node costs no run a retry, and a run's own bug is not blamed on either."""

import socket

import pytest

from sentlm.sweep.state.health import Outcome
from sentlm.sweep.state.outcomes import Outcomes
from sentlm.sweep.worker import failures
from sentlm.utils.processes import reserve_port
from tests.lab import Lab
from tests.sweep.workers import Launch

STAND_IN_FOR_TORCH = """
import os, types
backends = types.SimpleNamespace(cuda=types.SimpleNamespace(is_built=lambda: True))
cuda = types.SimpleNamespace(is_initialized=lambda: False, device_count=lambda: 1)
def device(*where): return where
def manual_seed(seed): pass
def get_default_dtype(): raise RuntimeError
class Ones:
    def __matmul__(self, other): return self
    def sum(self): return self
    def item(self): return 4096
def ones(*shape, device):
    if os.environ["BROKEN"]:
        raise RuntimeError("CUDA error: unknown error")
    return Ones()
"""


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def test_with_one_of_two_gpus_broken_all_runs_finish_at_their_first_attempt(lab):
    launch = Launch(lab, "on_gpu", {"i": list(range(12))})
    lab.env |= {"CUDA_VISIBLE_DEVICES": "0,1", "BROKEN": "1"}
    lab.sentlm("run", "sweep", "--workers", 2)
    assert [(each["metrics"], each["attempt"]) for each in launch.results()] == [({"gpu": "0"}, 1)] * 12
    assert lab.calls().total() == 13
    assert "GPU 1" in lab.sentlm("status", "sweep").stdout


@pytest.mark.parametrize(("visible", "workers", "share"), [("0", 1, 1), ("0,1", 2, 1), ("0", 2, 0.5), ("", 1, 0)])
def test_a_local_run_records_the_share_of_a_gpu_that_its_worker_was_given(lab, visible, workers, share):
    launch = Launch(lab, "cells:plain", {"i": [0, 1]})
    lab.env["CUDA_VISIBLE_DEVICES"] = visible
    lab.sentlm("run", "sweep", "--workers", workers)
    assert [result["gpus"] for result in launch.results()] == [share] * 2


def test_with_every_gpu_broken_the_launch_stops_and_says_why(lab):
    Launch(lab, "on_gpu", {"i": list(range(12))}, error="absent")
    lab.env |= {"CUDA_VISIBLE_DEVICES": "0,1", "BROKEN": "0,1"}
    assert "torch sees no GPU. Ask the site." in lab.sentlm("run", "sweep", "--workers", 2, status=2).stderr
    assert lab.calls().total() == 2
    assert not list(lab.store.glob("attempts/*/*"))
    assert "torch sees no GPU" in lab.sentlm("status", "sweep").stdout


def test_on_a_machine_without_a_gpu_the_runs_that_need_none_are_still_done(lab):
    Launch(lab, "on_gpu", {"i": [0]})
    wants_one = {"stage": "hazards:on_gpu", "params": {"i": 0, "error": "absent"}, "resources": {"gpus": 1}}
    lab.write("sweep.yaml", {"experiments": {"gpu": wants_one, "cpu": {"stage": "cells:nothing", "params": {"i": 0}}}})
    lab.env |= {"CUDA_VISIBLE_DEVICES": "", "BROKEN": ""}
    assert "torch sees no GPU" in lab.sentlm("run", "sweep", "--workers", 1, status=2).stderr
    assert [record["stage"] for record in lab.records().values()] == ["cells:nothing"]


@pytest.mark.parametrize("broken", ["yes", ""])
def test_after_an_unclear_cuda_error_a_real_operation_decides_whose_fault_it_is(lab, broken):
    lab.write("site/torch.py", STAND_IN_FOR_TORCH)
    source = """
    def f(i):
        __import__("torch")
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    """
    lab.write("mine.py", source)
    launch = Launch(lab, "mine:f", {"i": [0, 1]}, on_slurm=True)
    log = launch.work(node="n1", BROKEN=broken, CUDA_VISIBLE_DEVICES="0", PYTHONPATH=str(lab.folder / "site"))
    assert launch.counts() == {"pending" if broken else "failed": 2}
    assert list(launch.survey().health.bad_nodes) == (["n1"] if broken else [])
    assert ("its GPU cannot be used" in log.splitlines()[-1]) == bool(broken)


@pytest.mark.parametrize("broken", ["yes", ""])
def test_a_scripts_words_about_the_gpu_are_checked_with_a_real_operation(lab, broken):
    lab.write("site/torch.py", STAND_IN_FOR_TORCH)
    lab.write("train.sh", "echo 'RuntimeError: no CUDA-capable device is detected' >&2; exit 1")
    lab.write(
        "sweep.yaml", {"experiments": {"e": {"command": ["sh", "train.sh", "{i}", "{metrics}"], "grid": {"i": [0, 1]}}}}
    )
    lab.env |= {"BROKEN": broken, "CUDA_VISIBLE_DEVICES": "0", "PYTHONPATH": str(lab.folder / "site")}
    lab.sentlm("run", "sweep", status=2 if broken else 1)
    assert lab.status("sweep")["pending" if broken else "failed"] == 2


def test_the_brake_counts_the_failures_of_every_worker_and_job(lab):
    launch = Launch(lab, "on_node", {"i": list(range(200))}, bugs=list(range(200)))
    for start in (0, 30):
        launch.work(launch.batch(launch.ids[start : start + 30]))
    assert launch.counts() == {"failed": 50, "blocked": 150}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", "cuda_memory"),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "cuda_memory"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "cuda_memory"),
        (
            "NCCL error in: NCCLUtils.cpp, unhandled cuda error\nLast error:\nCuda failure 2 'out of memory'",
            "cuda_memory",
        ),
        ("CUDA error: unspecified launch failure", "lost"),
        ("CUDA error: uncorrectable NVLink error detected during the execution", "lost"),
        ("CUDA error: unknown error", "lost"),
        ("Timed out after 601 seconds waiting for clients. 1/2 clients joined.", "lost"),
        ("The client socket has timed out after 600000ms while trying to connect to (n1, 29500).", "lost"),
        (
            "The server socket has failed to listen. code: -98, name: EADDRINUSE, message: address already in use",
            "lost",
        ),
        ("CUDA error: uncorrectable ECC error encountered", "device"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "device"),
        ("No CUDA GPUs are available", "device"),
        ("CUDA error: device-side assert triggered", "exception"),
    ],
)
def test_the_causes_of_a_gpus_errors(message, cause):
    assert cause_of(RuntimeError(message), has_gpu=True) == cause


def cause_of(error, **known):
    try:
        raise error
    except Exception as raised:
        return failures.from_exception(raised, **known)["cause"]


def test_asking_for_a_gpu_in_a_job_without_one_is_the_runs_fault():
    assert cause_of(RuntimeError("No CUDA GPUs are available")) == "exception"


def test_the_ranks_port_is_held_yet_torch_can_listen_on_it_and_its_errors_pass():
    from torch import distributed

    with reserve_port() as reserved, socket.socket() as other:
        port = reserved.getsockname()[1]
        with pytest.raises(OSError, match="in use"):
            other.bind(("127.0.0.1", port))
        assert distributed.TCPStore("127.0.0.1", port, world_size=1, is_master=True).port == port
    assert cause_of(distributed.DistNetworkError("failed to recv, got 0 bytes")) == "lost"


class TestBadNodes:
    def test_its_runs_are_done_elsewhere_and_it_stays_named(self, lab):
        launch = Launch(lab, "on_node", {"i": list(range(70))}, on_slurm=True, resources={"retries": 0})
        launch.work(launch.batch(launch.ids[1:]), node="bad")
        assert launch.counts() == {"failed": 50, "pending": 20}
        assert not launch.survey().health.bad_nodes["bad"].others_succeed
        # A job that was in its first, long run all the while.
        Outcomes(launch.store, launch.manifest).run_succeeded("good", launch.manifest.blocks[0])
        assert launch.counts() == {"pending": 70}
        launch.work(node="good")
        state = launch.survey()
        assert len(state.done) == 70
        assert list(state.health.bad_nodes) == ["bad"]
        assert "RuntimeError at hazards.py" in state.health.bad_nodes["bad"].reason

    def test_a_worker_there_repeats_no_run_and_ends_once_others_have_done_them(self, lab):
        launch = Launch(lab, "on_node", {"i": list(range(9))}, on_slurm=True)
        launch.work(launch.batch(launch.ids[:1]), node="good")
        for _ in range(2):
            launch.work(launch.batch(launch.ids[1:5]), node="bad")
        assert set(lab.calls().values()) == {1}
        launch.work(launch.batch(launch.ids[1:5]), node="good")
        assert "node bad is bad" in launch.work(node="bad")
        assert lab.calls().total() == 9

    def test_a_bad_corner_of_the_grid_is_not_blamed_on_its_node(self, lab):
        launch = Launch(lab, "on_node", {"i": list(range(6))}, on_slurm=True, bugs=[2, 3, 4, 5])
        launch.work(launch.batch(launch.ids[:1]), node="n1")
        launch.work(node="n2")
        launch.work(node="n1")
        assert (launch.counts(), launch.survey().health.bad_nodes) == ({"done": 2, "failed": 4}, {})
        assert max(lab.calls().values()) == 2

    def test_a_node_whose_jobs_die_is_avoided_until_one_succeeds_there(self, lab):
        launch = Launch(lab, "on_node", {"i": [0, 1]}, on_slurm=True)
        Outcomes(launch.store, launch.manifest).add(Outcome(kind="died", node="n1", subject="7_0", message="no log"))
        assert not launch.survey().health.bad_nodes["n1"].others_succeed
        launch.work(launch.batch(launch.ids[:1]), node="n2")
        assert launch.survey().health.bad_nodes["n1"].others_succeed
        launch.work(node="n1")
        assert launch.survey().health.bad_nodes == {}


def test_a_slow_success_lets_an_experiment_go_on_that_quick_failures_have_stopped(lab):
    launch = Launch(lab, "cells:plain", {"i": list(range(80))}, seconds=2.1)
    for i in range(1, 80):
        lab.write(f"fault-{i}", "raise")
    lab.hold(0)
    with launch.start(launch.batch(launch.ids[:1])) as slow:
        lab.started(0)
        launch.work()
        assert launch.counts() == {"running": 1, "failed": 50, "blocked": 29}
        lab.release()
        slow.communicate()
    assert "blocked" not in launch.counts()
