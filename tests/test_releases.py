"""A store that each release wrote still opens, whole, and its runs keep their ids.

`tests/releases/make_fixture.py` makes the store of a new release.
"""

import json
import shutil

import pandas as pd
import pytest

from sentlm.api.reporting import import_archive
from sentlm.errors import InputError
from sentlm.sweep.store.paths import Store
from tests.lab import Lab
from tests.support import ROOT, Project
from tests.sweep.edits import edit, sweep_of

RELEASES = ROOT / "tests" / "releases"
OF_EARLIER_CODE = {"0.3": 1}
"""How many of a store's results were made before an edit, and so are no runs of its sweep."""


@pytest.mark.parametrize("release", sorted(path.name for path in RELEASES.glob("0.*")))
def test_the_store_of_a_release_opens_and_its_ids_are_unchanged(tmp_path, release):
    project = Project(shutil.copytree(RELEASES / release, tmp_path / "moved"))
    before = project.records()
    total = len(before) - OF_EARLIER_CODE.get(release, 0)
    assert project.status("sweep").items() >= {"total": total, "done": total}.items()
    assert project.results("sweep") == json.loads((project.folder / "results.json").read_text())
    assert project.plan("sweep").items() >= {"total": total, "to_run": 0}.items()
    project.sentlm("report", "sweep", "--tables-only", "--out", "from-store")
    if (project.folder / "results.zip").exists():
        project.sentlm("report", "results.zip", "--tables-only", "--out", "from-archive")
        entries = [(project.folder / name / "entries.csv").read_text() for name in ("from-store", "from-archive")]
        assert entries[0] == entries[1]

    project.sentlm("run", "sweep", "experiments.probe.params.seed=1")  # a new run, on the old vectors
    after = project.records()
    assert after.items() >= before.items()
    assert [after[run_id]["stage"] for run_id in after.keys() - before.keys()] == ["probe"]


@pytest.fixture
def third(tmp_path):
    """A copy of the project of release 0.3, the first whose store has revisions, outputs and folds."""
    return Project(shutil.copytree(RELEASES / "0.3", tmp_path / "moved"))


def test_the_store_of_the_third_release_still_knows_the_code_and_data_of_its_results(third):
    sweep = sweep_of(third, name="sweep.yaml")
    assert (sweep.status().stale, sweep.plan().unchecked) == (0, 0)
    shutil.copy(third.folder / "earlier/fixed/score.py", third.folder)
    assert sweep.plan().to_run == 0  # the result from before the fix counts again
    edit(third, "ceiling.txt", "80", "90")
    assert sweep.plan().stale == 3  # the two runs that read it, and the one that needs the better of them
    edit(third, "ceiling.txt", "90", "80")

    edit(third, "score.py", "quality + 1", "quality + 2")
    before = third.records()
    sweep.run(workers=1)
    [new] = (record for run_id, record in third.records().items() if run_id not in before)
    assert new["metrics"] == {"test_f1": 80 - 1e-5 + 2}  # from the stored output


@pytest.mark.parametrize("source", ["store", "archive"])
def test_the_third_release_still_gives_its_acceptance_run_off_and_predictions(third, source):
    if source == "archive":
        shutil.rmtree(third.store)
        import_archive(third.folder / "results.zip", Store(third.store))
    sweep = sweep_of(third, name="sweep.yaml")
    report = sweep.report(third.folder / "report", tables_only=True)
    assert "It only names a value" in (report / "appendix/accepted_edits.csv").read_text()
    results = sweep.results()
    assert set(results.query("experiment == 'function'").rate) == {0.5}
    assert results.query("experiment == 'function (tuning)'").seed.max() > 1000

    before = third.records()
    if source == "archive":  # whoever imports results decides for themselves which edits to accept
        assert sweep.plan().stale == 13
        sweep.accept(why="I have read the edit too")
    sweep.run(workers=1)  # the store learns where the data is now
    assert third.records().keys() == before.keys()
    places = pd.read_csv(third.folder / "places.csv")
    guessed, learnt = (sweep.predictions(experiment=name) for name in ("guess", "labels"))
    assert sorted(guessed.label) == sorted(learnt.label) == sorted(places.label)  # each is tested in one fold
    assert (guessed.predicted == "Town").sum() == places.text.str.contains("shop").sum()
    assert (learnt.probability_Town + learnt.probability_Country).tolist() == pytest.approx([1] * len(places))


def test_the_weights_that_the_third_release_kept_still_give_its_predictions(third):
    sweep = sweep_of(third, name="sweep.yaml")
    with pytest.raises(InputError, match="only moved the project, `run` it again"):
        sweep.predictions(experiment="labels")
    sweep.run(workers=1)
    model, kept = sweep.load(experiment="labels", fold=1), sweep.predictions(experiment="labels")
    kept = kept[kept.id == model.run_id]
    assert not (third.store / "artifacts" / model.run_id / "retrained.json").exists()
    assert model.predict(list(kept.text)).probability_Town.tolist() == pytest.approx(
        list(kept.probability_Town), abs=0.01
    )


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
