"""Sweeps on the local pool, through the command."""

import csv
import io
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time

import psutil
import pytest

from sentlm.sweep.worker import claim_loop
from tests.lab import Lab
from tests.support import wait_for


def counts(status):
    return {name: status[name] for name in ("done", "running", "pending", "failed", "blocked") if status[name]}


def test_a_grid_runs_once_and_grows_by_its_new_runs(lab):
    lab.sweep("Reader", 4)
    assert lab.plan("sweep").items() >= {"total": 6, "to_run": 6, "experiments": {"main": 4}}.items()
    assert not lab.store.exists()
    lab.sentlm("run", "sweep")
    assert [(row["experiment"], row["params"]["i"], row["metrics"]) for row in lab.results("sweep")] == [
        ("main", i, {"sum": i + i % 2 * 100}) for i in range(4)
    ]
    before = lab.records()
    lab.sentlm("run", "sweep")
    assert lab.records() == before
    lab.sentlm("run", "sweep", "experiments.main.grid.i=[0,1,2,3,9]")
    assert lab.calls() == dict.fromkeys(["source0", "source1", "0", "1", "2", "3", "9"], 1)
    assert lab.status("sweep")["done"] == 7


@pytest.mark.slow
def test_a_failure_blocks_its_dependents_and_no_others(lab):
    lab.sweep("Reader", 4)
    lab.write("fault-source1", "raise")
    lab.sentlm("run", "sweep", status=1)
    assert counts(lab.status("sweep")) == {"done": 3, "failed": 1, "blocked": 2}
    assert lab.calls()["source1"] == 1
    assert "ValueError: run source1 was told to fail" in lab.sentlm("logs", "sweep").stdout
    (lab.folder / "fault-source1").unlink()
    lab.sentlm("resume", "sweep")
    lab.assert_as_undisturbed()


def test_passing_faults_are_retried_and_a_nan_is_not(lab):
    lab.sweep("plain", 5)
    for i, fault in enumerate(["segfault", "exit", "cuda", "nan"]):
        lab.write(f"fault-{i}", fault)
    lab.sentlm("run", "sweep", status=1)
    assert lab.calls() == {"0": 2, "1": 2, "2": 2, "3": 1, "4": 1}
    assert [each["cause"] for each in lab.status("sweep")["failures"]] == ["nan"]


def test_a_killed_sweep_resumes_without_redoing_what_finished(lab):
    lab.sweep("plain", 8)
    lab.hold(4)
    with lab.start("run", "sweep", "--workers", 1) as pool:
        lab.started(4)
        assert counts(lab.status("sweep")) == {"done": 4, "running": 1, "pending": 3}
        pool.kill()
    wait_for(lambda: counts(lab.status("sweep")) == {"done": 4, "pending": 4})
    lab.release()
    lab.sentlm("resume", "sweep")
    assert lab.calls() == dict.fromkeys("0123567", 1) | {"4": 2}
    lab.assert_as_undisturbed()


@pytest.mark.parametrize("how", ["ctrl-c", "cancel"])
def test_a_stopped_run_saves_and_continues(lab, how):
    lab.sweep("Chain", 1)
    lab.hold(0)
    with lab.start("run", "sweep", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as pool:
        lab.waiting(0)
        pool.send_signal(signal.SIGINT) if how == "ctrl-c" else lab.sentlm("cancel", "sweep")
        assert "sentlm resume sweep" in pool.communicate()[1]
    assert pool.returncode == (130 if how == "ctrl-c" else 1)
    lab.release()
    lab.sentlm("resume", "sweep")
    assert [record["details"] for record in lab.records().values()] == [{"resumed_at": 10}]
    lab.assert_as_undisturbed()


def test_siblings_go_together_and_one_bad_sibling_fails_alone(lab):
    lab.sweep("Sibling", 6)
    lab.write("fault-4", "raise")
    lab.sentlm("run", "sweep", status=1)
    found = {row["params"]["i"]: row["metrics"]["together"] for row in lab.results("sweep")}
    assert found == {0: [0, 1, 2], 1: [0, 1, 2], 2: [0, 1, 2], 3: [3], 5: [5]}


def test_a_sweep_whose_runs_all_fail_stops_early_and_one_bad_corner_does_not(lab):
    lab.write("bad.py", "def work(corner, i):\n    assert corner > 0\n    return {}\n")
    grid = {"corner": [0], "i": {"range": [0, 200]}}
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "bad:work", "grid": grid}}})
    assert "stopped early" in lab.sentlm("run", "sweep", "--workers", 1, status=1).stderr
    assert counts(lab.status("sweep")) == {"failed": 50, "blocked": 150}
    lab.sentlm("run", "sweep", "experiments.e.grid.corner=[0,1]", "--workers", 1, status=1)
    assert counts(lab.status("sweep")) == {"done": 200, "failed": 200}


def test_a_run_over_its_memory_gets_more_up_to_the_cap(lab):
    lab.sweep("Reader", 2, megabytes=300)
    lab.profile(backend="local", memory_gb=0.1, max_memory_gb=0.2)
    assert "Raise memory_gb" in lab.sentlm("run", "sweep", "--cluster", "profile", status=1).stderr
    assert lab.calls()["source1"] == 2
    lab.profile(backend="local", memory_gb=0.1)
    lab.sentlm("resume", "sweep", "--cluster", "profile")
    assert lab.calls()["source1"] == 3


def test_ranks_get_their_places_and_one_failure_ends_them_all(lab):
    lab.sweep("Ranked", 1)
    lab.profile(backend="local", processes=2)
    lab.hold("rank0")
    lab.write("fault-rank1", "raise")
    assert "ValueError at cells.py" in lab.sentlm("run", "sweep", "--cluster", "profile", status=1).stderr
    lab.release()
    (lab.folder / "fault-rank1").unlink()
    lab.sentlm("resume", "sweep")
    assert lab.results("sweep")[0]["metrics"]["rank"] == 0
    assert [(lab.folder / f"rank-{rank}").read_text().split()[0] for rank in (0, 1)] == ["2", "2"]


def test_a_result_does_not_depend_on_what_ran_before_it(tmp_path):
    source = """
    import os, random
    def f(i):
        here = os.listdir()
        os.chdir("/")
        import numpy
        return {"r": random.random(), "n": numpy.random.rand(), "home": "f.py" in here}
    """
    found = []
    for name, values in (("a", [1, 2, 3]), ("b", [3])):
        lab = Lab(tmp_path / name)
        lab.write("f.py", source)
        lab.write("sweep.yaml", {"experiments": {"e": {"stage": "f:f", "grid": {"i": values}}}})
        lab.sentlm("run", "sweep", "--workers", 1)
        found.append(lab.results("sweep")[-1])
    assert found[0] == found[1]
    assert found[0]["metrics"]["home"]


def test_metrics_of_any_numeric_kind_and_a_forgotten_return(lab):
    source = """
    import numpy as np
    def f(kind, shape=(1, 2)):
        assert shape == (1, 2)
        array = {"x": np.float32(0.5), "v": np.arange(2), "nan": float("nan")}
        return {"array": array, "object": {"x": object()}}.get(kind)
    """
    lab.write("f.py", source)
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "f:f", "grid": {"kind": ["array", "object", "none"]}}}})
    said = lab.sentlm("run", "sweep", status=1).stderr
    assert [row["metrics"] for row in lab.results("sweep")] == [{"x": 0.5, "v": [0, 1], "nan": None}]
    assert "Return a dict of metrics" in said
    assert "must be numbers, text" in said


def test_the_store_follows_the_umask_holds_no_token_and_can_move(lab):
    lab.env["HF_TOKEN"] = token = "hf_" + "s3cret" * 6
    lab.write("leak.py", "import os\ndef f():\n    raise RuntimeError('bad header ' + os.environ['HF_TOKEN'])")
    lab.write(
        "sweep.yaml", {"experiments": {"a": {"stage": "cells:Reader", "params": {"i": 1}}, "b": {"stage": "leak:f"}}}
    )
    with lab.start("run", "sweep", umask=0o002) as pool:
        pool.communicate()
    for path in lab.store.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o775 if path.is_dir() else 0o664), path
        assert path.is_dir() or token.encode() not in path.read_bytes(), path
    rows = lab.results("sweep")
    moved = Lab(lab.folder / "elsewhere")
    shutil.move(lab.store, moved.store)
    assert moved.results("sweep") == rows != []


def test_two_files_of_one_name_are_two_sweeps(lab):
    other = Lab(lab.folder / "other", store=lab.store)
    lab.sweep("plain", 2)
    other.sweep("plain", 3)
    lab.sentlm("run", "sweep")
    other.sentlm("run", "sweep")
    assert (lab.status("sweep")["total"], other.status("sweep")["total"]) == (2, 3)
    assert other.calls() == {"2": 1}
    other.folder.rename(lab.folder / "moved")
    assert lab.status("other/sweep.yaml")["total"] == 3
    assert "several sweeps" in lab.sentlm("status", "gone/sweep.yaml", status=2).stderr


def test_csv_keeps_text_as_text(lab):
    texts = ["=1+1", 'a,"b"\nc', "-3"]
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:echo", "grid": {"id": texts}}}})
    lab.sentlm("run", "sweep")
    rows = list(csv.DictReader(io.StringIO(lab.sentlm("results", "sweep").stdout)))
    assert [row["params.id"] for row in rows] == [row["metrics.id"] for row in rows] == ["'=1+1", *texts[1:]]


def test_a_store_of_a_later_format_is_refused_untouched(lab):
    lab.sweep("plain", 1)
    lab.write("store/store.json", json.dumps({"format": 99}))
    assert "Upgrade sentlm" in lab.sentlm("run", "sweep", status=2).stderr
    assert os.listdir(lab.store) == ["store.json"]


def test_asking_for_slurm_where_there_is_none_is_an_error(lab):
    lab.sweep("plain", 1)
    lab.env["PATH"] = str(lab.folder)
    assert "sbatch is not on PATH" in lab.sentlm("run", "sweep", "--cluster", "test", status=2).stderr
    assert not lab.calls()


def test_login_node_commands_never_import_torch(lab):
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:echo", "grid": {"x": [1, 2]}}}})
    lab.sentlm("run", "sweep")
    for command in (["plan", "demo"], ["status", "sweep"], ["results", "sweep"], ["report", "sweep"]):
        arguments = [sys.executable, "-X", "importtime", "-m", "sentlm", *command, "--store", lab.store]
        done = subprocess.run(arguments, cwd=lab.folder, capture_output=True, text=True, check=True)
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "sentlm.sweep.store.paths" in imported
        assert not imported & {"torch", "transformers"}, command


def test_a_trial_does_not_strand_the_sweep_that_is_running(lab):
    lab.sweep("plain", 5)
    lab.hold(0)
    with lab.start("run", "sweep", "--workers", 1) as pool:
        lab.started(0)
        assert "still at work on runs that the latest lacks" in lab.sentlm("run", "sweep", "--trial").stderr
        time.sleep(2)  # the first launch's worker reads its news this often
        lab.release()
        pool.communicate()
    assert (pool.returncode, lab.calls()) == (0, dict.fromkeys("01234", 1))


def test_a_run_that_meets_the_old_bug_after_a_resume_gets_the_fix(lab):
    lab.write("mine.py", "import cells\ndef work(i):\n    cells.plain(i)\n    return {'x': 1 / 0}")
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "mine:work", "grid": {"i": [0, 1]}}}})
    lab.hold(0)
    with lab.start("run", "sweep", "--workers", 1) as old:
        lab.started(0)
        lab.write("mine.py", "import cells\ndef work(i):\n    return cells.plain(i)")
        elsewhere = Lab(lab.folder / "elsewhere", store=lab.store)
        with elsewhere.start("resume", "sweep") as new:
            wait_for(lambda: lab.calls()["0"] == 2)  # in the folder of the first launch
            time.sleep(claim_loop._POLL_SECONDS)  # so the old worker looks for a newer launch before its next run
            lab.release()
            new.communicate()
        old.communicate()
    assert (new.returncode, lab.calls()) == (0, {"0": 2, "1": 1})


def test_a_frozen_package_finds_its_data_and_a_stop_ends_what_a_run_started(lab):
    source = """
    import importlib.resources, pathlib, subprocess
    def work():
        sleeper = subprocess.Popen(["sleep", importlib.resources.files("pack").joinpath("seconds").read_text()])
        pathlib.Path("pid").write_text(f"{sleeper.pid}")
        sleeper.wait()
    """
    lab.write("pack/__init__.py", source)
    lab.write("pack/seconds", "300")
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "pack:work"}}})
    with lab.start("run", "sweep") as pool:
        pid = lab.folder / "pid"
        sleeper = psutil.Process(int(wait_for(lambda: pid.exists() and pid.read_text())))
        lab.sentlm("cancel", "sweep")
        pool.communicate()
    wait_for(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE, 20)
