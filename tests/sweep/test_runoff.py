"""The run-off of `winner` and `shortlist`: what it chooses, what it costs, and the choices from before it."""

import csv
import json
import random
import shutil
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest

from sentlm import InputError, Sweep
from sentlm.api.planning import plan_named
from sentlm.api.reporting import export, open_results
from sentlm.report import trace
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.exhibits.completeness import count_runs
from sentlm.report.results import archive, merging
from sentlm.sweep import tuning
from sentlm.sweep.store import attempts, results
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning.searches import searches
from tests.report import planted
from tests.support import ROOT, Project

FIT = {"stage": "fits:fit", "tune": {"lr": [1, 2, 3]}, "select": {"metric": "dev", "mode": "max"}, "repeats": 4}
FIT |= {"protocol": "winner"}


class Launch:
    """A sweep that is planned for real, and whose wanted runs are answered by a function, a step at a time."""

    def __init__(self, project, **changes):
        project.write("fits.py", "def fit(lr, seed, model=0):\n    return {}\n")
        path = project.write("study.yaml", {"experiments": {"fit": FIT | changes}})
        self.store, self.failed = Store(project.store), set()
        self.manifest = replace(plan_named(str(path), [], self.store, None).manifest, code="a" * 16)

    def wanted(self):
        done = results.present(self.store) if self.store.root.exists() else set()
        is_over = (done | self.failed).__contains__
        return tuning.wanted_of_launch(
            tuning.SoFar(store=self.store, manifest=self.manifest, done=done, is_over=is_over)
        )

    def step(self, dev):
        """Record what is decided, and do the runs that are wanted. `dev` gives a score, or None to fail a run."""
        wanted = self.wanted()
        assert all(record() for record in wanted.to_record)
        new = wanted.ids - self.failed - (results.present(self.store) if self.store.root.exists() else set())
        params = {
            run_id: block.params_of(cell) for run_id, (block, cell) in self.manifest.runs.items() if run_id in new
        }
        self.failed |= {run_id for run_id in new if dev(**params[run_id]) is None}
        todo = {json.dumps(params[run_id]) for run_id in new - self.failed}

        def answer(_, own):
            return {"metrics": {"dev": dev(**own), "test": dev(**own)}} if json.dumps(own) in todo else None

        planted.plant(self.store.root, self.manifest, answer)
        return sorted((own["seed"], own["lr"]) for own in params.values())

    def run(self, dev):
        """The seed and rate of the runs of each step."""
        return list(iter(lambda: self.step(dev), []))

    def experiment(self):
        [experiment] = experiments_of(open_results("study", self.store.root))
        return experiment


def lucky_start(lr, seed, model=0):
    """Rate 3 wins the screening by a hair, and is far worse on every other seed."""
    return {1: 48.0, 2: 49.47, 3: 49.6 if seed == 1000 else 47.0}[lr]


def test_a_setting_that_leads_by_luck_loses_the_runoff_and_no_run_that_chose_is_reported(project):
    launch = Launch(project)
    assert launch.run(lucky_start) == [
        [(1000, 1), (1000, 2), (1000, 3)],
        [(1001, 2), (1001, 3)],
        [(0, 2), (1, 2), (2, 2), (3, 2)],
    ]
    [entry] = launch.experiment().entries
    assert (entry.setting, entry.basis, entry.validation, entry.marks) == ({"lr": "2"}, "run-off", 49.47, frozenset())
    assert [len(runs) for runs in entry.tuning_runs] == [2, 2, 1]
    assert set(entry.runs).isdisjoint(run_id for runs in entry.tuning_runs for run_id in runs)
    assert trace.of_entry(entry)["chosen"].endswith("(highest: 49.47) on 2 unreported seeds, as recorded")
    report = planted.report_of(launch.store, "study")
    assert not report.gaps
    assert (
        "Settings are chosen on the dev of seeds that are not reported (higher is better)."
        in report.tables["fit"].notes
    )
    [search] = [row for row in report.appendix["appendix/search_space"].records if row["what"] == "search"]
    assert search["values"].endswith(
        "Every entry ran every setting with one seed. The best 2 by dev ran with 1 more seed, and the best mean won. "
        "None of those runs is reported: the winner then ran with 4 other seeds."
    )


@pytest.mark.parametrize("mode", ["max", "min"])
def test_the_choice_agrees_with_a_plain_loop_and_adds_no_bias(project, mode):
    """All settings are equally good, and a run's luck shows in validation and test alike."""

    def luck(lr, seed, model):
        return random.Random(f"{model} {lr} {seed}").gauss(0, 1)

    rates, sign = list(range(8)), 1 if mode == "max" else -1
    grid = {"grid": {"model": list(range(60))}, "tune": {"lr": rates}, "repeats": 2}
    launch = Launch(project, select={"metric": "dev", "mode": mode}, **grid)
    launch.run(luck)
    entries = launch.experiment().entries
    for model, entry in enumerate(entries):
        best = sorted(rates, key=lambda lr: -sign * luck(lr, 1000, model))[:3]
        winner = max(best, key=lambda lr: sign * sum(luck(lr, seed, model) for seed in (1000, 1001, 1002)))
        assert entry.setting == {"lr": str(winner)}
    # Choosing on the first reported seed would add 0.71, and the standard error is 0.09.
    assert abs(fmean(fmean(entry.values("test")) for entry in entries)) < 0.27


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tune": {"lr": [1]}},
        {"tune": {"lr": [1, 2, 3, 4, 5]}},
        {"winner": {"finalists": 9, "runoff_seeds": 3}},
        {"winner": {"runoff_seeds": 0}},
        {"protocol": "shortlist", "shortlist": {"size": 2, "pilots": 1}},
        {"protocol": "shortlist", "shortlist": {"size": 1, "pilots": 1}},
        {"protocol": "shortlist"},
    ],
    ids=str,
)
def test_the_price_the_engine_and_the_report_count_the_same_runs_at_every_step(project, changes):
    launch = Launch(project, grid={"model": [1, 2, 3]}, **changes)
    block = launch.manifest.blocks[0]
    total = round(sum(map(sum, tuning.of(block).expected_runs(block))))
    while True:
        wanted = launch.wanted()
        assert len(wanted.ids | wanted.placeholders.keys()) == total
        if not launch.step(lambda lr, seed, model: lr * (-1) ** model):
            break
        source = open_results("study", launch.store.root)
        assert count_runs(source, experiments_of(source)).total == total
        planted.report_of(launch.store, "study")
    assert len(results.present(launch.store)) == total


def test_more_repeats_change_no_choice(project):
    fewer, more = Launch(project), Launch(project, repeats=6)
    fewer.run(lucky_start)
    assert more.run(lucky_start) == [[(4, 2), (5, 2)]]


def test_a_failed_run_of_the_runoff_is_marked_and_decides_again_when_it_finishes(project):
    launch = Launch(project)
    launch.run(lambda lr, seed, model: None if (lr, seed) == (3, 1001) else lucky_start(lr, seed))
    [entry] = launch.experiment().entries
    assert (entry.setting, entry.seeds, entry.recorded) == ({"lr": "3"}, 1, True)
    assert "tuning is unequal" in planted.warnings_of(planted.report_of(launch.store, "study"))
    launch.failed.clear()
    assert launch.run(lucky_start) == [[(1001, 3)], [(0, 2), (1, 2), (2, 2), (3, 2)]]


@pytest.mark.parametrize(("diverging", "winner"), [({3}, 2), ({2, 3}, 1)])
def test_a_finalist_that_diverges_cannot_win(project, diverging, winner):
    launch = Launch(project)
    steps = launch.run(lambda lr, seed, model: float("nan") if seed == 1001 and lr in diverging else lr)
    assert {lr for _, lr in steps[-1]} == {winner}
    assert launch.experiment().entries[0].setting == {"lr": str(winner)}


def test_the_choice_travels_in_an_archive(project, tmp_path):
    launch = Launch(project)
    launch.run(lucky_start)
    exported = archive.read(export("study", launch.store.root, tmp_path / "study.zip", None, False).path)
    launch.store = Store(tmp_path / "elsewhere")
    merging.merge(exported, launch.store)
    assert not launch.wanted().to_record
    assert launch.run(lucky_start) == []
    exported.manifest.blocks.pop()
    with pytest.raises(ValueError, match="the tuning runs of fit do not fit its grid"):
        tuning.named("winner").check_stored(exported.manifest.blocks[0], exported.manifest)


@pytest.mark.parametrize("imported", [False, True], ids=["its store", "its archive"])
def test_the_choices_of_a_release_stay_and_a_new_entry_gets_a_runoff(tmp_path, monkeypatch, imported):
    project = Project(shutil.copytree(ROOT / "tests/releases/0.2", tmp_path / "old"))
    monkeypatch.chdir(project.folder)
    if imported:
        shutil.rmtree(project.store)
        merging.merge(archive.read(project.folder / "results.zip"), Store(project.store))
    before = project.records()
    others = [f"experiments.{name}=null" for name in ("script", "ordering", "probe")]
    study = Sweep("sweep", [*others, "experiments.function.grid.size=[1,2,3]"], project.store)
    study.run()
    new = [record["params"] for run_id, record in project.records().items() if run_id not in before]
    assert Counter((params["size"], params["seed"]) for params in new) == {
        (3, 1000): 2,
        (3, 1001): 2,
        (3, 0): 1,
        (3, 1): 1,
    }
    report = study.report(project.folder / "report", tables_only=True)
    assert "seeds that are not reported, but in 2 entries on the first seed" in (report / "report.md").read_text()
    with (report / "entries.csv").open() as stream:
        old_runs = {run_id for row in csv.DictReader(stream) if row["size"] != "3" for run_id in row["runs"].split()}
    assert len(old_runs) == 4 and old_runs <= before.keys()


def test_an_entry_of_a_release_that_gets_a_new_setting_goes_straight_to_the_runoff(tmp_path, monkeypatch):
    project = Project(shutil.copytree(ROOT / "tests/releases/0.2", tmp_path / "old"))
    monkeypatch.chdir(project.folder)
    before = project.records()
    others = [f"experiments.{name}=null" for name in ("script", "ordering", "probe")]
    wider = ["experiments.function.shortlist.size=3", "experiments.function.tune.rate=[0.5,0.7,0.9]"]
    Sweep("sweep", [*others, *wider], project.store).run()
    new = [record["params"] for run_id, record in project.records().items() if run_id not in before]
    assert Counter(params["seed"] for params in new) == {1000: 4, 1001: 4}  # the pilot has two of its screening


@pytest.mark.parametrize("imported", [False, True], ids=["its store", "its archive"])
def test_a_choice_on_the_first_seed_stays_though_one_setting_had_failed(project, imported):
    launch = Launch(project)
    [search] = searches(launch.manifest.blocks[0], launch.manifest)
    earlier = search.on_first_seed()
    _, winner, failed = earlier.screening
    planted.plant(
        project.store,
        launch.manifest,
        lambda _, own: {"metrics": {"dev": own["lr"]}} if own["seed"] == 0 and own["lr"] < 3 else None,
    )
    done = results.present(launch.store)
    if imported:
        earlier.restore(launch.store, done, winner)
    else:
        attempts.end(launch.store, failed, 1, attempts.ending("error", "out of memory"))
        replace(earlier, candidates=earlier.candidates[:2]).restore(launch.store, done, winner)
    assert launch.run(lambda lr, seed, model: lr if lr < 3 else None) == [[(0, 3)], [(1, 2), (2, 2), (3, 2)]]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"winner": {"finalists": 1}}, r"winner\.finalists: got 1"),
        ({"winner": {"finalists": 3}, "repeats": None, "params": {"seed": 1}}, "a run-off needs seeds. Add `repeats`"),
        ({"repeats": 1001}, "seeds from 1000 choose the settings"),
    ],
)
def test_a_runoff_that_cannot_work_is_refused_with_its_place(project, changes, said):
    with pytest.raises(InputError, match=rf"study\.yaml:\d+: .*{said}"):
        Launch(project, **changes)
