"""Finding a run, redoing it, cleaning up, and pricing."""

import json
import shutil

import pytest

from tests.lab import Lab
from tests.support import wait_for


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished"))
    lab.write(
        "sweep.yaml", {"experiments": {"e": {"stage": "cells:plain", "grid": {"i": {"range": [0, 20]}}, "repeats": 2}}}
    )
    lab.sentlm("run", "sweep")
    return lab


def test_logs_shows_one_runs_part_by_values_or_by_id(finished):
    shown = finished.sentlm("logs", "sweep", "i=7", "seed=1").stdout
    assert [line for line in shown.splitlines() if line.startswith("output")] == ["output of 7"]
    [run_id] = [row["id"] for row in finished.results("sweep") if row["params"] == {"i": 7, "seed": 1, "seconds": 0}]
    assert finished.sentlm("logs", "sweep", run_id[:9]).stdout == shown


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["logs", "sweep", "sed=1"], "Did you mean 'seed'"),
        (["logs", "sweep", "seed=7"], "Valid: 0, 1"),
        (["logs", "sweep", "i=1", "state=failed"], "no run has all of"),
        (["logs", "sweep", "zzzz"], "The nearest is"),
        (["logs", "sweep", ""], "Give more of it"),
        (["status", "sweep", "--by", "sed"], "Did you mean 'seed'"),
        (["status", "swep"], "Did you mean 'sweep'"),
        (["status", "demo"], "sentlm run demo"),
        (["redo", "sweep"], "say which runs"),
    ],
)
def test_what_matches_nothing_says_what_was_meant(finished, arguments, said):
    assert said in finished.sentlm(*arguments, status=2).stderr


def test_status_by_an_axis(finished):
    groups = json.loads(finished.sentlm("status", "sweep", "--by", "seed", "--json").stdout)["groups"]
    assert [(group["seed"], group["done"]) for group in groups] == [("0", 20), ("1", 20)]
    assert "\x1b" not in finished.sentlm("status", "sweep", "--watch").stdout


def test_debug_uses_todays_code_and_records_nothing(lab):
    lab.write("f.py", "def f(x):\n    return {'y': 1 / x}")
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "f:f", "grid": {"x": [0]}}}})
    lab.sentlm("run", "sweep", status=1)
    assert "ZeroDivisionError" in lab.sentlm("debug", "sweep", status=1).stderr
    lab.write("f.py", "def f(x):\n    return {'y': 'mended'}")
    assert json.loads(lab.sentlm("debug", "sweep", "x=0").stdout) == {"y": "mended"}
    assert lab.status("sweep")["failed"] == 1


@pytest.mark.slow
def test_redo_takes_dependents_and_spares_other_sweeps(lab):
    lab.sweep("Reader", 4)
    lab.sentlm("run", "sweep")
    once = lab.calls()
    assert "3 runs to redo" in lab.sentlm("redo", "sweep", "group=1").stdout
    assert lab.calls() == once
    lab.sentlm("redo", "sweep", "group=1", "--yes")
    assert lab.calls() - once == {"source1": 1, "1": 1, "3": 1}
    assert len(list(lab.store.glob("set-aside/*"))) == 3
    lab.sweep("Reader", 1, name="other")
    lab.sentlm("run", "other")
    assert "also used by other" in lab.sentlm("redo", "sweep", "i=0", "--yes", status=2).stderr
    lab.assert_as_undisturbed()


@pytest.mark.slow
def test_clean_deletes_only_what_nothing_needs_and_it_comes_back_when_needed(lab):
    def artifacts():
        return sorted(path.read_text() for path in lab.store.glob("artifacts/*/value"))

    lab.sweep("Reader", 2)
    lab.hold(1)
    with lab.start("run", "sweep") as pool:
        lab.started(0, 1)
        wait_for(lambda: len(lab.records()) == 3)
        assert "is running" in lab.sentlm("redo", "sweep", "group=1", "--yes", status=2).stderr
        lab.sentlm("run", "sweep", "experiments.main.grid.i=[0]")
        lab.sentlm("clean", "--yes")
        assert artifacts() == ["0", "100"]
        lab.release()
        pool.communicate()
    lab.sentlm("run", "sweep", "experiments.main.grid.i=[0]")
    assert "cells:Source artifact" in lab.sentlm("clean").stdout
    assert artifacts() == ["0", "100"]
    lab.sentlm("clean", "--yes")
    assert artifacts() == ["0"]
    lab.sentlm("clean", "--finished", "--yes")
    assert artifacts() == []
    assert len(lab.records()) == 4
    lab.sentlm("run", "sweep", "experiments.main.grid.i=[0,1,3]")
    assert lab.calls() == {"source0": 1, "source1": 2, "0": 1, "1": 2, "3": 1}, "no result rests on the lost artifact"


@pytest.mark.parametrize("protocol", [{"protocol": "winner"}, {"protocol": "shortlist", "shortlist": {"size": 1}}])
@pytest.mark.slow
def test_settings_that_tuning_passed_over_need_no_artifact(lab, protocol):
    tuned = {
        "stage": "cells:SeededReader",
        "tune": {"i": [0, 1, 2]},
        "select": {"metric": "sum", "mode": "max"},
        "repeats": 2,
    }
    lab.write("sweep.yaml", {"experiments": {"main": tuned | protocol}})
    lab.sentlm("run", "sweep")
    once = lab.calls()
    lab.sentlm("clean", "--finished", "--yes")
    assert not list(lab.store.glob("artifacts/*"))
    lab.sentlm("run", "sweep")
    assert lab.calls() == once
    lab.sentlm("run", "sweep", "experiments.main.repeats=3")
    assert (lab.calls() - once).keys() == {"source1", "1"}  # all that rests on the new source, and no other setting


@pytest.mark.slow
def test_a_trial_prices_the_rest_and_is_kept(lab):
    lab.sweep("Reader", 10)
    assert lab.plan("sweep").items() >= {"cpu_hours": None, "not_measured": 12, "files": 12}.items()
    assert "not measured" in lab.sentlm("plan", "sweep").stdout
    lab.sentlm("run", "sweep", "--trial")
    by_stage = {record["stage"]: record for record in lab.records().values()}
    assert len(lab.records()) == len(by_stage) == 2
    lab.profile(cpus=4, gpus=1, max_jobs=1)
    plan = lab.plan("sweep", "--cluster", "profile")
    reader, source = by_stage["cells:Reader"], by_stage["cells:Source"]
    seconds = 9 * reader["seconds"] + source["seconds"] + reader["startup_seconds"] + source["startup_seconds"]
    assert (plan["to_run"], plan["not_measured"]) == (10, 0)
    assert plan["cpu_hours"] == pytest.approx(4 * seconds / 3600)
    assert (plan["gpu_hours"], plan["timed_on_cpu_only"]) == (None, 10)
    lab.sentlm("run", "sweep")
    assert set(lab.calls().values()) == {1}


def test_doctor_finds_a_store_it_cannot_write_and_what_is_missing(lab):
    experiment = {"stage": "sentence_model", "params": {"encoder": "nobody/nothing", "dataset": "rocstories"}}
    lab.write("sweep.yaml", {"experiments": {"e": experiment}})
    said = lab.sentlm("doctor", "sweep", "--store", lab.folder / "cells.py" / "store", status=1).stdout
    failures = [line for line in said.splitlines() if line.startswith("FAIL")]
    for subject, remedy in (("cannot write", "--store"), ("nobody/nothing", "sentlm fetch"), ("rocstories", "form")):
        assert any(subject in line and remedy in line for line in failures), said
    lab.sweep("plain", 1)
    assert "FAIL" not in lab.sentlm("doctor", "sweep").stdout


def test_redo_decides_the_winner_again(lab):
    experiment = {"stage": "f:f", "tune": {"lr": [1, 2]}, "repeats": 2, "select": {"metric": "dev", "mode": "max"}}
    lab.write("sweep.yaml", {"experiments": {"e": experiment | {"protocol": "winner"}}})
    lab.write("f.py", "def f(lr, seed):\n    return {'dev': -lr}")
    lab.sentlm("run", "sweep")
    lab.write("f.py", "def f(lr, seed):\n    return {'dev': lr}  # mended")
    lab.sentlm("redo", "sweep", "state=done", "--yes")
    assert [row["params"]["lr"] for row in lab.results("sweep") if row["params"]["seed"] < 2] == [2, 2]


def test_a_query_changes_nothing_in_the_store(lab):
    """There is a dead claim to close, a damaged result to set aside, and finalists and a winner to record."""
    tuned = {"stage": "cells:tuned", "params": {"model": 1, "width": 0}, "tune": {"lr": [1, 2]}, "repeats": 2}
    tuned |= {"select": {"metric": "dev", "mode": "max"}, "protocol": "winner"}
    lab.write("sweep.yaml", {"experiments": {"e": tuned, "plain": {"stage": "cells:plain", "params": {"i": 0}}}})
    lab.hold("repeats")
    with lab.start("run", "sweep", "--workers", 1) as pool:
        lab.started("1-1-0-0")
        pool.kill()
    wait_for(lambda: not lab.status("sweep")["running"])
    shutil.rmtree(lab.store / "winners")
    next(path for path in lab.store.glob("results/*/*") if "square" in path.read_text()).write_text("{")

    def contents():
        return {path: path.lstat().st_mtime_ns for path in lab.store.rglob("*") if "__pycache__" not in path.parts}

    before = contents()
    for query in ("status", "plan", "logs", "doctor"):
        lab.sentlm(query, "sweep")
    lab.sentlm("clean")
    assert contents() == before
    lab.release()
    lab.sentlm("resume", "sweep")
    assert (len(list(lab.store.glob("winners/*"))), len(list(lab.store.glob("set-aside/*")))) == (2, 1)
