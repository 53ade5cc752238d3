"""A store that each release wrote still opens, whole, its runs keep their ids, and its launches go on."""

import json
import shutil

import pytest

from tests.support import ROOT, Project, wait_for


@pytest.mark.parametrize("release", sorted(path.name for path in (ROOT / "tests" / "releases").iterdir()))
def test_the_store_of_a_release_opens_and_its_ids_are_unchanged(tmp_path, release):
    project = Project(shutil.copytree(ROOT / "tests" / "releases" / release, tmp_path / "moved"))
    before = project.records()
    assert project.status("sweep").items() >= {"total": len(before), "done": len(before)}.items()
    assert project.results("sweep") == json.loads((project.folder / "results.json").read_text())
    assert project.plan("sweep").items() >= {"total": len(before), "to_run": 0}.items()
    project.sentlm("report", "sweep", "--tables-only", "--out", "from-store")
    if (project.folder / "results.zip").exists():
        project.sentlm("report", "results.zip", "--tables-only", "--out", "from-archive")
        entries = [(project.folder / name / "entries.csv").read_text() for name in ("from-store", "from-archive")]
        assert entries[0] == entries[1]

    project.sentlm("run", "sweep", "experiments.probe.params.seed=1")  # a new run, on the old vectors
    after = project.records()
    assert after.items() >= before.items()
    assert [after[run_id]["stage"] for run_id in after.keys() - before.keys()] == ["probe"]


GATED = """
import os, pathlib, time

def work(i: int):
    pathlib.Path(f"started-{i}").touch()
    while i == 0 and not os.path.exists("go"):
        time.sleep(0.05)
    return {"square": i * i}

if hasattr(__import__("sentlm"), "Reporting"):  # gives today's manifest a fact that the release does not know
    work.reporting = __import__("sentlm").Reporting(metrics=("square",))
"""


def test_a_launch_of_the_first_release_finishes_beside_one_of_today(tmp_path, released):
    old, new = Project(tmp_path), Project(tmp_path)
    old.env["PYTHONPATH"] = str(released)
    old.write("gated.py", GATED)
    old.write("sweep.yaml", {"experiments": {"e": {"stage": "gated:work", "grid": {"i": [0, 1, 2, 3]}}}})
    with old.start("run", "sweep", "--workers", 1) as first:
        try:
            wait_for((tmp_path / "started-0").exists)
            new.sentlm("run", "sweep", "experiments.e.grid.i=[3,4,5]")
        finally:
            (tmp_path / "go").touch()
        said = first.communicate(timeout=120)[1]
    assert first.returncode == 0 and "4 of 4 runs done" in said, said
    records = sorted(new.records().values(), key=lambda each: each["params"]["i"])
    assert [each["metrics"]["square"] for each in records] == [0, 1, 4, 9, 16, 25]
    assert {each["code"] for each in records[:3]}.isdisjoint(each["code"] for each in records[3:])
    assert '"later"' in (new.store / "sweeps/sweep/launches/2.json").read_text()
    assert old.status("sweep")["done"] == new.status("sweep")["done"] == 3
