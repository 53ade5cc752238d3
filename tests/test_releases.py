"""A store that each release wrote still opens, whole, and its runs keep their ids."""

import json
import shutil

import pytest

from tests.lab import Lab
from tests.support import ROOT, Project

RELEASES = ROOT / "tests" / "releases"


@pytest.mark.parametrize("release", sorted(path.name for path in RELEASES.glob("0.*")))
def test_the_store_of_a_release_opens_and_its_ids_are_unchanged(tmp_path, release):
    project = Project(shutil.copytree(RELEASES / release, tmp_path / "moved"))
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


def format_of(project):
    return json.loads((project.store / "store.json").read_text())["format"]


@pytest.mark.parametrize("writes", ["run sweep", "import results.zip", "redo sweep experiment=script --yes"])
def test_an_earlier_release_refuses_a_store_once_this_one_has_written_a_launch_to_it(tmp_path, released, writes):
    """It would call the launch damaged, and without the launch its `clean` would delete the artifacts."""
    new = Project(shutil.copytree(RELEASES / "0.2", tmp_path / "moved"))
    old = Project(new.folder)
    old.env["PYTHONPATH"] = str(released)
    assert "now has format 2" in " ".join(new.sentlm(*writes.split()).stderr.split())
    assert "Upgrade sentlm" in " ".join(old.sentlm("clean", "--yes", status=2).stderr.split())


def test_the_format_stays_while_any_sweep_has_workers_of_an_earlier_release(tmp_path, released):
    old, new = Lab(tmp_path), Lab(tmp_path)
    old.env["PYTHONPATH"] = str(released)
    old.sweep("Chain", 2, name="theirs")
    new.sweep("plain", 1, start=5)
    old.hold(1)
    with old.start("run", "theirs", "--workers", 1) as pool:
        try:
            old.waiting(1)
            for command in (["run", "sweep"], ["import", RELEASES / "0.2" / "results.zip"]):
                assert "`sentlm cancel theirs`" in " ".join(new.sentlm(*command, status=2).stderr.split())
            assert (format_of(new), len(new.records())) == (1, 1)
        finally:
            old.release()
        pool.communicate(timeout=120)
    assert pool.returncode == 0
    new.sentlm("run", "sweep")
    assert (format_of(new), len(new.records())) == (2, 3)
