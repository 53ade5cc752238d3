"""A store that each release wrote still opens, whole, and its runs keep their ids."""

import json
import shutil

import pytest

from tests.lab import Lab
from tests.support import ROOT, Project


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


def test_a_launch_is_refused_beside_the_workers_of_another_release_and_goes_on_after_a_cancel(tmp_path, released):
    old, new = Lab(tmp_path), Lab(tmp_path)
    old.env["PYTHONPATH"] = str(released)
    old.sweep("Chain", 3)
    old.hold(1)
    with old.start("run", "sweep", "--workers", 1) as pool:
        try:
            old.waiting(1)
            for command in (["run", "sweep"], ["resume", "sweep"], ["redo", "sweep", "i=0", "--yes"]):
                said = " ".join(new.sentlm(*command, status=2).stderr.split())
                assert "jobs of another release" in said
                assert "`sentlm cancel sweep`" in said
            assert (len(new.records()), len(list(new.store.glob("sweeps/sweep/launches/*")))) == (1, 1)
        finally:
            new.sentlm("cancel", "sweep")
        pool.communicate(timeout=120)
    new.release()
    new.sentlm("resume", "sweep")
    assert new.calls() == {"0": 1, "1": 2, "2": 1}
    assert sorted(result["details"]["resumed_at"] for result in new.records().values()) == [0, 0, 10]
