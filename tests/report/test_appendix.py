"""The appendix: compute, the search, learning curves and versions."""

import json
import zipfile
from dataclasses import replace

import pytest

from sentlm.api.planning import plan_named
from sentlm.api.reporting import export
from sentlm.report import trace
from sentlm.sweep.store import attempts
from sentlm.sweep.store.paths import Store
from tests.report import planted
from tests.tuning_records import record_choices

FIT = {"grid": {"model": ["a", "b"]}, "tune": {"lr": [1, 2, 3], "width": [8, 16]}, "select": {"metric": "dev"}}


def answer(_, model, lr, width, seed, **fixed):
    score = 10 * lr + width / 4 + seed + (model == "b")
    details = {"parameters": 1000 * width, "dev_curve": [score / 2, score - 1, score], "device": "A100"}
    return {"metrics": {"dev": score, "test": score - 5}, "details": details, "seconds": 360.0}


def rows(report, name):
    return report.appendix[f"appendix/{name}"].records


def test_compute_counts_every_setting_and_the_attempts_that_failed(study, tmp_path):
    def with_failures(_, **params):
        if (params["model"], params["lr"], params["width"]) == ("a", 1, 8):
            earlier = {"attempts": 2, "seconds": 1800, "gpu_seconds": 3600, "cpu_seconds": 1800}
            return None if params["seed"] == 0 else answer(_, **params) | {"earlier": earlier}
        return answer(_, **params)

    study.plant(with_failures, fit=FIT | {"repeats": 2})
    failure = {"cause": "memory", "summary": "", "message": "", "seconds": 720, "cpus": 4, "gpus": 0.5}
    attempts.end(study.store, study.manifest.blocks[0].ids[0], 1, failure)
    archive = export("study", study.store.root, tmp_path / "study.zip", None, False).path
    for name in ("study", archive):
        fit, total = rows(planted.report_of(study.store, name), "compute")
        assert list(total.values())[1:-1] == pytest.approx([23, 3, 2.3 + 0.7, 0.7, 2.3 + 1.1, 9.2 + 1.3])
        assert fit["hardware"] == "A100 (1 GPU, 4 CPU)"


def test_the_search_its_winners_and_the_versions_are_stated(study):
    report = study.plant(answer, fit=FIT | {"repeats": 2, "params": {"depth": 2}}).report()
    search = {row["what"]: row["values"] for row in rows(report, "search_space")}
    assert (search["lr (tuned)"], search["fixed"], search["model's parameters"]) == ("1, 2, 3", "depth=2", "16,000")
    assert search["search"].startswith("6 settings an entry, by the protocol full")
    chosen = {
        row["metric"]: (row["mean"], row["setting"]) for row in rows(report, "settings_fit") if row["model"] == "a"
    }
    assert chosen == {
        "dev": (34.5, "lr=3 width=16"),
        "test": (29.5, "lr=3 width=16"),
        "parameters": (16000, "lr=3 width=16"),
    }
    assert {"package": "torch", "version": "2.13.0", "runs": 24} in rows(report, "versions")
    assert not study.report("appendix: false").appendix


def test_each_tuned_axis_gets_its_gap_and_its_share_of_the_variance(study):
    lr, width = rows(study.plant(answer, fit=FIT | {"repeats": 2}).report(), "tuned_axes")
    of_lr, of_width = 200 / 3, 1
    assert (lr["gap best to worst"], width["gap best to worst"]) == pytest.approx((20, 2))
    assert lr["share % of variance"] == pytest.approx(100 * of_lr / (of_lr + of_width))
    assert lr["most chosen"] == "3, in 2 of 2 entries"


def test_an_axis_that_random_search_drew_is_not_credited_with_everything(study):
    drawn = {"zip": {"lr": list(range(24)), "noise": [planted.noise(n) for n in range(24)]}}
    study.plant(lambda _, lr, noise: {"dev": lr}, fit={"tune": drawn, "select": {"metric": "dev"}})
    lr, noise = (row["share % of variance"] for row in rows(study.report(), "tuned_axes"))
    assert lr > 90 and noise < 30


def test_learning_curves_are_means_over_the_seeds_of_the_chosen_setting(study):
    report = study.plant(answer, fit=FIT | {"repeats": 2}).report()
    assert [row["mean"] for row in rows(report, "curves_fit") if row["model"] == "a"] == [17.25, 33.5, 34.5]
    chart = report.appendix_charts["appendix/curves_fit"]
    assert (chart.kind, chart.rows, chart.columns) == ("lines", ["1", "2", "3"], ["a", "b"])
    [cell] = trace.find(report, "appendix/curves_fit/1/a", [])
    assert list(trace.whole(cell)["entries"][0]["by_run"].values()) == [17, 17.5]


def test_a_shortlist_is_said_to_rest_on_the_pilot_runs_that_it_was_picked_from(project, tmp_path):
    project.write("cells.py", "def fit(model, lr, seed):\n    return {'dev': lr, 'test': lr}\n")
    fit = {"stage": "cells:fit", "grid": {"model": ["a", "b"]}, "tune": {"lr": list(range(8))}, "repeats": 1}
    fit |= {"select": {"metric": "dev", "mode": "max"}, "protocol": "shortlist", "shortlist": {"size": 2}}
    path = project.write("study.yaml", {"experiments": {"fit": fit}})
    manifest = replace(plan_named(str(path), [], Store(project.store), None).manifest, code="a" * 16)

    def scored(_, params):
        return {"metrics": {"dev": params["lr"], "test": params["lr"]}}

    store = planted.plant(project.store, manifest, lambda _, params: scored(_, params) if params["lr"] < 5 else None)
    record_choices(store, manifest)
    planted.plant(project.store, manifest, scored)
    archive = export("study", store.root, tmp_path / "study.zip", None, False).path
    for name in ("study", archive):
        report = planted.report_of(store, name)
        assert [row["pilot runs"] for row in rows(report, "shortlists_fit")] == ["10 of 16"]
        assert "Only 10 of the 16 pilot runs had a score" in report.appendix["appendix/shortlists_fit"].notes[0]
        assert "picked without 6 pilot runs that have finished since" in planted.warnings_of(report)

    with zipfile.ZipFile(archive) as new, zipfile.ZipFile(tmp_path / "old.zip", "w") as old:
        head = {key: value for key, value in json.loads(new.read("sweep.json")).items() if key != "picked_from"}
        old.writestr("sweep.json", json.dumps(head))
        old.writestr("results.jsonl", new.read("results.jsonl"))
    report = planted.report_of(store, tmp_path / "old.zip")
    assert [row["pilot runs"] for row in rows(report, "shortlists_fit")] == ["not recorded"]
    assert "`sentlm run` picks it anew" in planted.warnings_of(report)
