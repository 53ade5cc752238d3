"""`recheck` does a few runs again, and accepts an edit only on good evidence."""

import json

import pytest

from tests.support import Project
from tests.sweep.edits import calls, edit, run, sweep_of

GRID = """
    import math, os, random

    def fit(a, b, seed):
        with open("calls.log", "a") as log:
            log.write("run\\n")
        loss = math.sqrt(a + b + random.random())
        return {"test_accuracy": round(loss) / 10, "test_loss": loss, "train_seconds": os.times().elapsed}
"""


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def with_grid(project):
    project.write("grid.py", GRID)
    experiment = {"stage": "grid:fit", "grid": {"a": [1, 2, 3], "b": [1, 2, 3]}, "repeats": 2}
    project.write("s.yaml", {"experiments": {"e": experiment}, "redo_minutes": 0})
    return project


def test_an_edit_that_changes_nothing_on_any_pair_of_values_is_accepted(project):
    run(with_grid(project))
    before = project.records()
    calls(project)
    edit(project, "grid.py", "a + b +", "b + a +")
    run(project)
    assert "9 runs came out the same" in project.sentlm("recheck", "s.yaml").stderr
    assert (calls(project), sweep_of(project).status().done, project.records()) == (9, 18, before)


def test_an_edit_that_changes_one_pair_of_values_is_found(project):
    run(with_grid(project))
    edit(project, "grid.py", "a + b +", "a + b + 1e-9 * (a == 2 and b == 3) +")
    said = " ".join(project.sentlm("recheck", "s.yaml", status=1).stderr.split())
    assert "e a=2 b=3" in said
    assert "The old code repeats its result" in said
    assert sweep_of(project).status().stale == 18


def test_nothing_is_accepted_on_equal_accuracies_or_of_a_stage_that_does_not_repeat(project):
    edit(with_grid(project), "grid.py", '"test_loss": loss, ', "")
    run(project)
    edit(project, "grid.py", "a + b +", "b + a +")
    found = sweep_of(project).recheck()
    assert (found.agree, found.accepted, sweep_of(project).status().stale) == (True, False, 18)

    edit(project, "grid.py", "round(loss) / 10", "random.SystemRandom().random()")
    project.sentlm("redo", "s.yaml", "state=stale")
    edit(project, "grid.py", "b + a +", "a + b +")
    found = sweep_of(project).recheck()
    assert (found.agree, found.accepted) == (False, False)
    assert "does not repeat here" in " ".join(found.findings)


def test_a_co_author_learns_whether_an_imported_study_repeats(project, tmp_path_factory):
    run(with_grid(project))
    project.sentlm("export", "s.yaml")
    theirs = with_grid(Project(tmp_path_factory.mktemp("theirs")))
    theirs.sentlm("import", project.folder / "s.zip")
    assert "3 runs came out the same" in theirs.sentlm("recheck", "s.yaml").stderr
    for path in theirs.store.glob("results/*/*.json"):
        record = json.loads(path.read_text())
        record["metrics"]["test_loss"] += 1
        path.write_text(json.dumps(record))
    assert "differs in test_loss" in theirs.sentlm("recheck", "s.yaml", status=1).stderr
