"""The protocol `shortlist`: its rule, its pilots, and whole sweeps that follow it."""

import csv
import itertools
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from sentlm import InputError, Sweep
from sentlm.api.planning import plan_named
from sentlm.sweep import tuning
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning.shortlists.pilots import pick
from tests.shortlist_cells import BEST_RATE, EXPERIMENT, by_entry, pilot_entries, score, write_sweep


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(2, 12), st.sampled_from(["max", "min"]))
def test_each_pick_lowers_the_best_ranks_most(seed, entries, count, mode):
    table = np.random.default_rng(seed).integers(0, 8, (entries, count)).astype(float)
    names = [f"s{at}" for at in range(count)]
    scores = [dict(zip(names, row, strict=True)) for row in table]
    picked = [names.index(name) for name in pick(scores, names, count, mode)]
    assert sorted(picked) == list(range(count))
    ranks = rankdata(table if mode == "min" else -table, axis=1)
    for number, setting in enumerate(picked):
        totals = [ranks[:, [*picked[:number], other]].min(axis=1).sum() for other in range(count)]
        if number and min(totals) == ranks[:, picked[:number]].min(axis=1).sum():
            assert setting == min(set(range(count)) - set(picked[:number]), key=_among(table, picked[:number], mode))
            break
        assert totals[setting] == min(totals)
    assert pick(scores, names, 2, mode) == [names[at] for at in picked[:2]]


def _among(table, picked, mode):
    """The order of the settings that are left, when they are ranked anew."""
    left = [at for at in range(table.shape[1]) if at not in picked]
    sums = rankdata(table[:, left] if mode == "min" else -table[:, left], axis=1).sum(axis=0)
    return lambda at: (sums[left.index(at)], at)


def test_later_picks_serve_the_entry_that_the_first_served_badly():
    common, odd = {"a": 9, "b": 8, "c": 1}, {"a": 2, "b": 1, "c": 9}
    assert pick([common, common, odd], "abcd", 2, "max") == ["a", "c"]
    assert pick([common, {"b": 1}], "abcd", 4, "max") == ["b", "a", "c"]  # d has no score at all


def planned(project, **changes):
    write_sweep(project, **changes)
    return plan_named(str(project.folder / "sweep.yaml"), [], Store(project.store), None).manifest


def planned_pilots(manifest, *names):
    [block] = [block for block in manifest.blocks if block.label == "main (pilot)"]
    return {tuple(block.params_of(cell)[name] for name in names) for cell in range(len(block.ids))}


@pytest.mark.parametrize("count", [2, 3, 4, 6])
def test_pilots_are_balanced_whatever_the_order_of_the_grid(project, count):
    grid = {"dataset": ["x", "y"], "encoder": ["a", "b", "c"], "layer": [1, 2]}
    pilots = planned_pilots(planned(project, grid=grid, shortlist={"pilots": count}), *grid)
    for dataset in grid["dataset"]:
        own = [each for each in pilots if each[0] == dataset]
        assert len(own) == count
        for column, name in enumerate(["encoder", "layer"], 1):
            uses = [sum(each[column] == value for each in own) for value in grid[name]]
            assert max(uses) - min(uses) <= 1
    backwards = {name: values[::-1] for name, values in reversed(grid.items())}
    assert planned_pilots(planned(project, grid=backwards, shortlist={"pilots": count}), *grid) == pilots


def test_the_sweep_may_name_the_pilots_and_the_grouping(project):
    options = {"per": "encoder", "pilots": [{"dataset": "x", "layer": 2}, {"encoder": "a", "dataset": "y", "layer": 1}]}
    pilots = planned_pilots(planned(project, shortlist=options), "encoder", "dataset", "layer", "seed")
    assert pilots == {*((encoder, "x", 2, 1000) for encoder in "abc"), ("a", "y", 1, 1000)}
    assert len(planned_pilots(planned(project, shortlist={"per": []}), "encoder", "dataset", "layer")) == 4
    assert not any(block.label == "main (pilot)" for block in planned(project, shortlist={"size": 10}).blocks)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"select": None}, "`shortlist` needs `tune` and `select`"),
        ({"shortlist": {"size": 0}}, "shortlist.size: got 0"),
        ({"shortlist": {"sise": 2}}, "size"),
        ({"shortlist": {"per": ["datset"]}}, "shortlist.per: .*dataset"),
        ({"shortlist": {"pilots": [{"encoder": "z"}]}}, "no entry has encoder=z"),
        ({"shortlist": {"pilots": [{"lr": 1}]}}, "compared axis"),
        ({"shortlist": {"pilots": [{"dataset": "x"}]}}, "none of the entries with dataset=y is a pilot"),
        ({"shortlist": {"from": "other"}}, "no other experiment of this sweep makes a shortlist"),
        ({"shortlist": {"from": "other", "size": 2}}, "so set it there"),
        ({"exclude": [{"encoder": "b", "lr": 3}]}, "would share a shortlist, and have different settings"),
        (
            {"repeats": 1001, "grid": {"dataset": ["x"], "encoder": ["a"], "layer": [1]}},
            "seeds from 1000 choose the settings",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(project, changes, said):
    with pytest.raises(InputError, match=rf"sweep\.yaml:\d+: .*{said}"):
        planned(project, **changes)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"grid": EXPERIMENT["grid"] | {"dataset": ["z"]}}, "main has no shortlist for the entries with dataset=z"),
        ({"tune": {"lr": [1, 2, 3, 4, 5]}}, "have other settings than in main"),
        ({"shortlist": {"from": "mian"}}, "main"),
    ],
)
def test_a_shortlist_is_lent_only_where_it_fits(project, changes, said):
    with pytest.raises(InputError, match=said):
        planned(project, others={"second": EXPERIMENT | {"shortlist": {"from": "main"}} | changes})


def test_the_expected_runs_of_each_protocol(project):
    [block, pilot, _] = planned(project).blocks
    totals = {name: [sum(each) for each in rule.expected_runs(block)] for name, rule in tuning.PROTOCOLS.items()}
    assert totals["full"] == [12 * 10 * 3, 0]
    assert totals["winner"] == pytest.approx([12 * 3, 12 * (10 + 3 * 2)])
    assert totals["shortlist"] == pytest.approx([12 * 3, len(pilot.ids) + 4 * 4 + 12 * 2])
    [as_full] = planned(project, protocol="full").blocks
    assert tuning.named("shortlist").expected_runs(as_full) == tuning.named("shortlist").expected_runs(block)


def read_table(folder, name):
    with (folder / f"{name}.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_every_entry_gets_the_same_tuning_and_a_full_sweep_reuses_the_runs(project, monkeypatch):
    second = EXPERIMENT | {"grid": EXPERIMENT["grid"] | {"encoder": ["d"]}, "shortlist": {"from": "main"}}
    write_sweep(project, shortlist={"size": 3, "pilots": 3}, others={"second": second})
    monkeypatch.chdir(project.folder)
    study = Sweep("sweep", store=project.store)
    total = 2 * 3 * 10 + 10 * 3 + 16 * (2 + 3)  # the pilots need no screening
    assert study.plan().total == total
    assert study.run().done == total == len(project.records())

    assert {encoder for _, encoder, _ in pilot_entries(project)} == {"a", "b", "c"}
    runs = by_entry(project)
    assert len(runs) == 16
    for entry, by_seed in runs.items():
        shortlist = sorted(BEST_RATE[entry[0]][encoder] for encoder in "abc")
        assert by_seed[1000] == (list(range(10)) if entry in pilot_entries(project) else shortlist)
        ranked = sorted(shortlist, key=lambda lr: -score(*entry, lr, 0)["dev"])
        assert by_seed[1001] == sorted(ranked[:2])
        assert by_seed[0] == by_seed[1] == by_seed[2] == ranked[:1]
    counts = Counter(study.results().drop_duplicates("id")["experiment"])
    assert counts == {"main": 36, "second": 12, "main (pilot)": 60, "main (tuning)": 42, "second (tuning)": 20}

    report = study.report(project.folder / "report", tables_only=True)
    before = read_table(report, "entries")
    text = (report / "report.md").read_text()
    assert "all 10 settings were run once on 3 pilot entries that were fixed beforehand and balanced over" in text
    assert "3 pilot entries of main that" in text
    assert "The best 2 by dev ran with 1 more seed, and the best mean won. None of those runs is reported" in text
    assert "unequal" not in text

    # Encoder d does best with a rate that is on no shortlist. Its runs of that rate must not give it an advantage.
    everything = Sweep("sweep", [f"experiments.{name}.protocol=full" for name in ("main", "second")], project.store)
    assert everything.plan().to_run == 16 * 10 * 3 - 16 * 3
    everything.run()
    assert study.run().total == total
    assert read_table(study.report(report, tables_only=True), "entries") == before


def test_the_audit_gives_the_regret_by_encoder_and_changes_no_result(project, monkeypatch):
    grid = EXPERIMENT["grid"] | {"dataset": ["x"], "encoder": ["a", "b", "d"]}
    write_sweep(
        project,
        grid=grid,
        shortlist={"size": 2, "pilots": [{"encoder": "a"}, {"encoder": "b", "layer": 1}], "audit": 2},
    )
    monkeypatch.chdir(project.folder)
    study = Sweep("sweep", store=project.store)
    status = study.run()
    whole = pilot_entries(project) - {("x", "a", 1), ("x", "a", 2), ("x", "b", 1)}
    assert len(whole) == 2
    report = study.report(project.folder / "report", tables_only=True)
    assert {row["setting"] for row in read_table(report, "entries")} == {"lr=1", "lr=5"}
    rows = {row["encoder"]: row for row in read_table(report, "appendix/audit_main")}
    assert rows["all"]["entries"] == "2"
    for _, encoder, layer in whole:
        best, listed = BEST_RATE["x"][encoder], {"b": 5, "d": 1}[encoder]
        lost = [
            score("x", encoder, layer, best, at)["test"] - score("x", encoder, layer, listed, at)["test"]
            for at in range(3)
        ]
        assert float(rows[encoder]["mean regret test"]) == pytest.approx(np.mean(lost))
        assert (int(rows[encoder]["same setting"]) > 0) == (best == listed)
    assert "d" in rows
    assert status.done == status.total == len(project.records())


@pytest.mark.slow
def test_the_choices_travel_in_an_archive_and_outlast_a_grown_grid(project, monkeypatch):
    write_sweep(project, shortlist={"size": 2, "audit": 1})
    monkeypatch.chdir(project.folder)
    Sweep("sweep", store=project.store).run()
    project.sentlm("export", "sweep", "--out", "results.zip")
    for source, out in (("sweep", "from-store"), ("results.zip", "from-archive")):
        project.sentlm("report", source, "--tables-only", "--out", out)
    for name in ("entries", "appendix/shortlists_main", "appendix/audit_main"):
        assert (
            read_table(project.folder / "from-archive", name) == read_table(project.folder / "from-store", name) != []
        )

    project.sentlm("import", "results.zip", "--store", "other")
    write_sweep(project, shortlist={"size": 2, "audit": 1}, grid=EXPERIMENT["grid"] | {"encoder": [*"defabc"]})
    for store in (project.store, "other"):
        assert Sweep("sweep", store=store).plan().to_run == 12 * (2 + 2 + 3)
    fresh = plan_named("sweep", [], Store("fresh"), None).manifest
    assert planned_pilots(fresh, "dataset", "encoder", "layer") - pilot_entries(project)


def test_too_few_pilot_runs_block_their_group_until_they_are_mended(project, monkeypatch):
    write_sweep(project, shortlist={"pilots": 1})
    monkeypatch.chdir(project.folder)
    broken = [project.write(f"fail-x-{lr}-1000", "") for lr in range(6)]
    study = Sweep("sweep", store=project.store)
    status = study.run()
    assert (status.failed, status.blocked, status.pending) == (6, 5 * 4 + 6 * (2 + 3), 0)
    assert "only 4 of 10 pilot runs have a dev" in " ".join(
        project.sentlm("status", "sweep", status=None).stdout.split()
    )
    assert {dataset for (dataset, _, _), by_seed in by_entry(project).items() if 0 in by_seed} == {"y"}
    for path in broken:
        path.unlink()
    assert study.resume().done == status.total


@pytest.mark.parametrize("moved", [False, True], ids=["in its store", "imported"])
def test_a_shortlist_that_an_outage_spoilt_is_picked_again_once_its_pilot_is_mended(project, monkeypatch, moved):
    write_sweep(project, grid={"dataset": ["x"], "encoder": ["b"], "layer": [1, 2]}, shortlist={"size": 2, "pilots": 1})
    monkeypatch.chdir(project.folder)

    def chosen_rates(study):
        report = study.report(tables_only=True, out="report")
        return {row["setting"] for row in read_table(report, "appendix/settings_main")}

    outage = [project.write(f"fail-x-{lr}-1000", "") for lr in (4, 5, 6)]
    study = Sweep("sweep", store=project.store)
    assert study.run().failed == study.resume().failed == 3
    assert chosen_rates(study) == {"lr=7"}
    for path in outage:
        path.unlink()
    if moved:
        project.sentlm("export", "sweep", "--out", "results.zip")
        project.sentlm("import", "results.zip", "--store", "other")
        study = Sweep("sweep", store="other")
    status = study.run()
    assert status.done == status.total
    assert chosen_rates(study) == {f"lr={BEST_RATE['x']['b']}"}


def test_a_script_and_a_stage_with_no_seed_follow_it_too(project):
    project.write(
        "train.py", "import json, sys\njson.dump({'dev': -abs(int(sys.argv[1]) - 2)}, open(sys.argv[3], 'w'))"
    )
    tuned = {"tune": {"lr": [0, 1, 2, 3]}, "select": {"metric": "dev", "mode": "max"}, "protocol": "shortlist"}
    command = {"command": ["python", "-S", "train.py", "{lr}", "{tag}", "{metrics}"], "grid": {"tag": [*"pq"]}}
    project.write("sweep.yaml", {"experiments": {"e": tuned | command | {"shortlist": {"size": 1, "pilots": 1}}}})
    project.sentlm("run", "sweep")
    tried = sorted((each["params"]["tag"], each["params"]["lr"]) for each in project.records().values())
    assert sorted([lr for _, lr in runs] for _, runs in itertools.groupby(tried, lambda each: each[0])) == [
        [0, 1, 2, 3],
        [2],
    ]
    [record] = [
        json.loads(path.read_text()) for path in project.store.glob("winners/*") if '"shortlist"' in path.read_text()
    ]
    assert len(record["scores"]) == 4
