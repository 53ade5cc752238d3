"""The results of earlier releases keep their ids, and are judged by their frozen code."""

import json
import shutil

import pytest

from sentlm.sweep.revisions.judge import Judge
from sentlm.sweep.store import results
from sentlm.sweep.store.paths import Store
from tests.support import ROOT, Project
from tests.sweep.edits import edit, sweep_of


def sweep(project):
    return sweep_of(project, name="sweep.yaml")


def run_with(released, project):
    project.env["PYTHONPATH"] = str(released)
    project.sentlm("run", "sweep.yaml", "--workers", 1)
    del project.env["PYTHONPATH"]


def test_frozen_code_says_which_old_results_are_stale(project, released):
    project.write("mine.py", "def one(i):\n    return {'f1': i}\n\ndef two(i):\n    return {'f1': 2 * i}\n")
    experiments = {name: {"stage": f"mine:{name}", "grid": {"i": [1, 2]}} for name in ("one", "two")}
    project.write("sweep.yaml", {"experiments": experiments})
    run_with(released, project)
    ids = set(project.records())
    edit(project, "mine.py", "2 * i}", "3 * i}  # mended")
    assert (sweep(project).status().stale, sweep(project).plan().stale, sweep(project).plan().unchecked) == (2, 2, 0)
    sweep(project).run()
    assert list(sweep(project).results().f1) == [1, 2, 3, 6]
    edit(project, "mine.py", "3 * i}", "2 * i}")
    sweep(project).run()
    assert set(sweep(project).results().id) == ids


def test_results_whose_code_is_gone_are_kept_as_unchecked_until_the_next_edit(tmp_path):
    project = Project(shutil.copytree(ROOT / "tests" / "releases" / "0.2", tmp_path / "moved"))
    shutil.rmtree(project.store / "code", ignore_errors=True)
    before = project.records()
    scripts = sum(record["stage"] == "command:train.py" for record in before.values())
    assert "unchecked" in " ".join(sweep(project).run().warnings)
    assert project.records() == before
    with (project.folder / "train.py").open("a") as script:
        script.write("\nMORE = 1\n")
    assert sweep(project).status().stale == sweep(project).plan().stale == scripts > 0


@pytest.mark.parametrize("resumed", [False, True])
def test_a_token_model_that_the_first_release_resumed_is_stale(project, resumed):
    record = json.loads(next((ROOT / "tests/releases/0.1/store/results").glob("*/*.json")).read_text())
    record |= {"stage": "token_model", "details": {"resumed_at": 10} if resumed else {}}
    origin = results.Origin.parse(results.Origin.text_of(results.parse(json.dumps(record).encode(), record["id"])))
    verdict = Judge(Store(project.store), "").verdict("token_model", None, record["id"], origin, record["code"])
    assert bool(verdict.changes) == resumed
