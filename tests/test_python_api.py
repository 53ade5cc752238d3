"""`sentlm.Sweep`, in a process that lives on as a notebook's does."""

import importlib
import os
import sys

import pytest

import sentlm
from sentlm.api import study as study_module
from sentlm.sweep.store import frozen_code

STAGE = """
from helper import FACTOR

def work(i: int):
    assert i != BAD
    return {"value": i * FACTOR}

BAD, work.version = %d, %d
"""


@pytest.fixture
def study(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("helper.py", "FACTOR = 2")
    project.write("live.py", STAGE % (-1, 1))
    project.write("sweep.yaml", {"experiments": {"e": {"stage": "live:work", "grid": {"i": [1, 2]}}}})
    yield sentlm.Sweep("sweep.yaml", store="store")
    for name in ("live", "helper"):
        sys.modules.pop(name, None)


def test_a_failed_run_is_counted_and_resumed_from_another_folder(project, study, monkeypatch, tmp_path_factory):
    project.write("live.py", STAGE % (2, 1))
    status = study.run(workers=1)
    assert (status.total, status.done, status.failed, status.pending) == (2, 1, 1, 0)
    assert status.failures[0]["shared"] == {"i": [2]}
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    with pytest.warns(UserWarning):
        assert (study.report(tables_only=True) / "report.md").exists()
    project.write("live.py", STAGE % (3, 1))
    assert study.resume(workers=1).done == study.status().done == 2
    assert study.results().value.tolist() == [2, 4]
    assert (study.plan().total, study.plan().to_run) == (2, 0)
    study.cancel()
    assert vars(study.status()) == project.status("sweep.yaml")


def test_a_stage_that_is_edited_in_a_live_process_is_planned_from_what_is_frozen(project, study, monkeypatch):
    monkeypatch.syspath_prepend(project.folder)
    imported, path = importlib.import_module("live"), list(sys.path)
    study.run(workers=1)
    for name, text in (("live.py", STAGE % (-1, 2)), ("helper.py", "FACTOR = 5")):
        before = (project.folder / name).stat()  # with the same size and time, the cached bytecode looks valid
        os.utime(project.write(name, text), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert study.plan().to_run == 2
    study.run(workers=1)
    found = sorted((each["version"], each["metrics"]["value"]) for each in project.records().values())
    assert found == [(1, 2), (1, 4), (2, 5), (2, 10)]
    assert sys.modules["live"] is imported and sys.path == path


def test_two_sweeps_may_each_have_a_module_of_one_name(project, study):
    project.write("other/live.py", "def work(j: int): return {}")
    other = project.write("other/more.yaml", {"experiments": {"e": {"stage": "live:work", "grid": {"j": [1]}}}})
    assert [study.plan().total, sentlm.Sweep(other).plan().total, study.plan().total] == [2, 1, 2]


def test_a_process_whose_sentlm_has_changed_does_not_launch(study, monkeypatch):
    assert study_module._AS_IMPORTED
    monkeypatch.setattr(frozen_code, "own_stamps", list)
    with pytest.raises(sentlm.InputError, match="Restart Python"):
        study.run()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda study: sentlm.Sweep("swep.yaml"), "Did you mean 'sweep.yaml'"),
        (lambda study: sentlm.Sweep("sweep.yaml", overrides="a=1"), "list of texts"),
        (lambda study: sentlm.Sweep("sweep.yaml", overrides=["a=1"]).plan(), "unknown key"),
        (lambda study: sentlm.Sweep("sweep.yaml", store="helper.py/store").run(), "cannot write the store"),
        (lambda study: study.status(), "has not been launched"),
        (lambda study: study.run(cluster="nowhere"), "unknown profile"),
        (lambda study: study.run(workers=0), "at least 1"),
    ],
)
def test_bad_input(study, call, said):
    with pytest.raises(sentlm.InputError, match=said):
        call(study)
