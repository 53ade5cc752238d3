"""Means, differences, ranks and choices in a table, against pandas and scipy, and how a table names its numbers."""

import csv
import io
import re

import pandas as pd
import pytest
from scipy import stats

from sentlm.errors import InputError
from sentlm.report import trace
from sentlm.report.exhibits.tables import spans
from sentlm.report.render import formats, tabular
from tests.report import planted
from tests.report.planted import record, records, warnings_of
from tests.support import Project

GRID = {"encoder": ["a", "b", "c"], "layer": [0, 1, 2], "dataset": ["x", "y", "z"]}
KINDS = "axes: {kind: {of: dataset, values: {One: [x, y], Two: [z]}}}\n"
TABLE = KINDS + "tables: {t: {from: fit, rows: [encoder, layer], columns: [kind, dataset], %s}}"


def answer(_, encoder, layer, dataset, seed):
    """A seed's luck is shared by the datasets, so a mean's deviation does not follow from its members' alone."""
    level = 30 + 20 * "xyz".index(dataset) + 2 * planted.noise(encoder, layer, seed)
    own = {split: 5 * planted.noise(split, encoder, layer, dataset) for split in ("dev", "test")}
    scores = {f"{split}_f1": level + shift + planted.noise(split, dataset, seed) for split, shift in own.items()}
    return scores | {"test_loss": 100 - scores["test_f1"]}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return planted.Study(Project(tmp_path_factory.mktemp("venue"))).plant(answer, fit={"grid": GRID, "repeats": 3})


@pytest.fixture(scope="module")
def runs():
    index = pd.MultiIndex.from_product([*GRID.values(), range(3)], names=[*GRID, "seed"])
    return pd.DataFrame([answer("fit", *place) for place in index], index=index)


def field(report, name, **wanted):
    """A field of the table's CSV, by encoder and layer."""
    return {(row["encoder"], int(row["layer"])): row[name] for row in records(report, "t", **wanted)}


def test_a_mean_has_the_deviation_of_each_seeds_mean(fitted, runs):
    report = fitted.report(TABLE % "mean: [{over: dataset, within: kind, name: Part}, dataset]")
    for name, datasets in (("Mean", ["x", "y", "z"]), ("Part", ["x", "y"])):
        own = runs["test_f1"][runs.index.isin(datasets, level="dataset")]
        by_seed = own.groupby(["encoder", "layer", "seed"]).mean().groupby(["encoder", "layer"])
        assert field(report, "mean", dataset=name) == pytest.approx(by_seed.mean().to_dict())
        assert field(report, "sd", dataset=name) == pytest.approx(by_seed.std().to_dict())
    assert report.tables["t"].notes[0] == "Mean ± standard deviation across n = 3 seeds."
    averaged = fitted.report(
        "tables: {t: {from: fit, average: {over: dataset, spread: seeds}, rows: [encoder, layer]}}"
    )
    assert field(averaged, "sd") == pytest.approx(field(report, "sd", dataset="Mean"))


def test_differences_are_from_the_baseline_that_is_otherwise_in_the_same_place(fitted, runs):
    means = runs["test_f1"].groupby(["encoder", "layer"]).mean()
    report = fitted.report(TABLE % "mean: dataset, delta: {encoder: b}")
    expected = {
        (name, layer): None if name == "b" else value - means["b", layer] for (name, layer), value in means.items()
    }
    assert field(report, "delta", dataset="Mean") == pytest.approx(expected)
    assert set(field(report, "delta", dataset="x").values()) == {None}
    each = fitted.report(TABLE % "mean: dataset, delta: {encoder: b, layer: 2}, for_each: true")
    on_x = runs["test_f1"].xs("x", level="dataset").groupby(["encoder", "layer"]).mean()
    assert field(each, "delta", dataset="x")["a", 0] == pytest.approx(on_x["a", 0] - on_x["b", 2])
    [cell] = trace.find(each, "t/a/0/x/delta", [])
    assert re.fullmatch(r"[+-]\d+\.\d\d", cell.text) and " minus encoder=b layer=2 (" in trace.steps(cell.point)[0]


@pytest.mark.parametrize("metric", ["test_f1", "test_loss"])
def test_the_best_has_rank_one_and_a_mean_rank_is_the_mean_of_the_ranks(fitted, runs, metric):
    report = fitted.report(TABLE % f"metric: {metric}, mean: dataset, rank: [encoder, layer], for_each: true")
    ranks = runs["test_f1"].groupby(list(GRID)).mean().unstack().rank(ascending=False)
    assert field(report, "rank", dataset="y") == ranks["y"].to_dict()
    assert field(report, "mean_rank", dataset="Mean") == pytest.approx(ranks.mean(axis=1).to_dict())


def test_equal_scores_share_a_rank(study):
    scores = [3, 1, 3, 2, 1, 3]
    study.plant(lambda _, model: {"test": scores[model]}, fit={"grid": {"model": list(range(6))}})
    report = study.report("tables: {t: {from: fit, rows: model, rank: model}}")
    assert [row["rank"] for row in records(report, "t")] == list(stats.rankdata([-score for score in scores]))


def test_a_row_that_lacks_a_score_gets_no_mean_and_takes_no_rank_from_the_others(study):
    def lacking(name, **params):
        return None if (params["encoder"], params["dataset"]) == ("a", "z") else answer(name, layer=0, **params)

    study.plant(lacking, fit={"grid": {"encoder": GRID["encoder"], "dataset": GRID["dataset"]}, "repeats": 3})
    report = study.report("tables: {t: {from: fit, rows: encoder, columns: dataset, mean: dataset, rank: encoder}}")
    means = records(report, "t", dataset="Mean")
    assert [row["encoder"] for row in means] == ["b", "c"] and sum(row["mean_rank"] for row in means) == pytest.approx(
        3
    )
    assert "is left out where a score is missing" in " ".join(report.tables["t"].notes)


def test_a_mean_of_scores_with_different_seeds_has_no_deviation(study):
    def unequal(name, dataset, seed):
        return None if (dataset, seed) == ("y", 2) else answer(name, "a", 0, dataset, seed)

    study.plant(unequal, fit={"grid": {"dataset": ["x", "y"]}, "repeats": 3})
    table = study.report("tables: {t: {from: fit, columns: dataset, mean: dataset}}").tables["t"]
    assert ["±" in cell.text for cell in table.rows[0]] == [True, True, False]


def test_the_layer_is_chosen_on_validation_and_scored_on_test(fitted, runs):
    report = fitted.report("""
        tables:
          each: {from: fit, choose: layer, rows: encoder, columns: dataset}
          once: {from: fit, average: {over: dataset}, choose: layer, rows: [encoder, layer]}
    """)
    means = runs.groupby(list(GRID)).mean()
    for encoder, layer, dataset in means["dev_f1"].groupby(["encoder", "dataset"]).idxmax():
        row = record(report, "each", encoder=encoder, dataset=dataset)
        assert (row["chosen_layer"], row["mean"]) == (
            str(layer),
            pytest.approx(means["test_f1"][encoder, layer, dataset]),
        )
    on_test = means["test_f1"].groupby(["encoder", "dataset"]).max()
    assert any(row["mean"] < on_test[row["encoder"], row["dataset"]] - 1 for row in records(report, "each"))
    overall = means.groupby(["encoder", "layer"]).mean()
    expected = {place: overall["test_f1"][place] for place in overall["dev_f1"].groupby("encoder").idxmax()}
    assert {(row["encoder"], int(row["layer"])): row["mean"] for row in records(report, "once")} == pytest.approx(
        expected
    )


def test_a_choice_among_unfinished_layers_is_marked(study):
    study.plant(
        lambda _, layer: None if layer == 3 else {"dev_loss": -layer, "test_loss": 10 * layer},
        fit={"grid": {"layer": [1, 2, 3]}},
    )
    row = record(study.report("tables: {t: {from: fit, choose: layer}}"), "t")
    assert (row["mean"], row["marks"]) == (20, "u")


def test_a_comparison_is_laid_out_with_its_intervals(fitted):
    report = fitted.report("""
        comparisons:
          c: {left: {from: fit, where: {layer: 2}}, right: {from: fit, where: {layer: 0}}, pair: [encoder, dataset]}
        tables: {t: {from: c, rows: encoder, columns: dataset, digits: 2}}
    """)
    tested, table = record(report, "c", encoder="b", dataset="y"), report.tables["t"]
    assert table.rows[1][2].text == "{difference:.2f} [{low:.2f}, {high:.2f}]".format(**tested)
    assert table.banner == "Difference in test_f1"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("mean: task", "`mean` names task, which is not in `rows`"),
        ("mean: {over: dataset, name: x}", "x is a value of dataset already"),
        ("delta: {encoder: d}", "no number has a baseline with encoder=d"),
        ("delta: {encoder: '*'}", "several numbers match `delta`"),
        ("rank: pooling", "`rank` names pooling"),
        ("choose: layer, choose_by: test_f1", "would choose on test_f1, a test score"),
        ("choose: layer, choose_by: dev_f2", "Did you mean 'dev_f1'"),
        ("choose: leyer", "Did you mean 'layer'"),
    ],
)
def test_a_mistake_in_a_table_is_named(fitted, keys, message):
    with pytest.raises(InputError, match=f"report.yaml:2: .*{message}"):
        fitted.report(TABLE % keys)


def test_a_score_and_a_loss_have_no_mean(fitted):
    with pytest.raises(InputError, match="lower is better in only some"):
        fitted.report("""
            scores: {both: {from: fit, metric: [test_f1, test_loss], where: {layer: 0, dataset: x}}}
            tables: {t: {from: both, rows: encoder, columns: metric, mean: metric}}
        """)


def test_headings_are_nested_and_rows_are_grouped(fitted):
    table = fitted.report(TABLE % "mean: dataset, delta: {encoder: a}").tables["t"]
    assert [[tuple(span) for span in level if span.text] for level in spans(table.columns)] == [
        [("test_f1", 2, 7)],
        [("One", 2, 4), ("Two", 4, 5), ("Mean", 5, 7)],
    ]
    written = tabular.as_latex(table).split(r"\else")[0]
    assert r"\cmidrule(lr){3-4} \cmidrule(lr){5-5} \cmidrule(l){6-7}" in written and written.count(r"\midrule") == 3
    assert re.findall(r"^(\w?) ?& \d & ", written, re.MULTILINE) == ["a", "", "", "b", "", "", "c", "", ""]
    assert table.rows[0][2].key == "t/a/0/x", "grouping the datasets must not move the keys that a paper quotes"
    assert not fitted.report(TABLE % "group_rows: false").tables["t"].rules


def test_every_format_says_what_a_column_of_bare_numbers_is(fitted):
    report = fitted.report("figures: {t: {from: fit, where: {dataset: x}, rows: encoder, columns: layer}}")
    table = report.tables["t"]
    for written in (tabular.as_latex(table), formats.as_markdown(table), formats.as_shown_csv(table)):
        assert all(f"layer {layer}" in written for layer in range(3)) and re.search(r"test\\?_f1", written)


def test_both_csv_files_have_every_mark_that_the_table_shows(fitted):
    table = fitted.report(TABLE % "against: {encoder: a}, bold_best: [encoder, layer], delta: {encoder: a}").tables["t"]
    assert {"+", "\N{MINUS SIGN}"} <= {mark.letter for mark in table.legend}
    by_key = {row["trace"]: row["marks"] for row in table.records}
    assert all(set(by_key[cell.key]) == {mark.letter for mark in cell.marks} for cell in table.numbers if cell.bare)
    head, *lines = csv.reader(io.StringIO(formats.as_shown_csv(table).removeprefix("\ufeff")))
    assert head[:4] == ["encoder", "layer", "test_f1, One, x, score", "test_f1, One, x, Δ"]
    for row, line in zip(table.rows, lines, strict=False):
        for cell, text in zip(row, line, strict=True):
            assert text.startswith(cell.text) and text.endswith("*") == cell.strong
            assert all(mark.raised in text for mark in cell.marks)
    assert [line[0] for line in lines[len(table.rows) + 2 :]][: len(table.notes)] == table.notes


def test_a_mean_over_other_things_is_not_drawn_beside_its_neighbours(study):
    grid = [{"model": ["a", "b"], "pooling": ["mean", "max"], "step": [1, 2]}]
    grid.append({"model": ["c"], "pooling": ["mean"], "step": [1, 2]})
    study.plant(lambda _, model, pooling, step: {"test": step + len(pooling)}, fit={"grid": grid})
    report = study.report(
        "figures: {f: {from: fit, average: {over: pooling}, draw: lines, rows: step, columns: model}}"
    )
    assert report.charts["f"].columns == ["a", "b"] and "are not drawn: c." in report.charts["f"].note
    assert record(report, "f", model="c", step="1")["marks"] == "ad"


def test_learning_curves_are_means_over_the_same_representations(study):
    def curves(_, encoder, layer, pooling, seed):
        score = {"bert": 50, "sbert": 45}[encoder] - 30 * (layer != 12 or pooling != "mean")
        return {"metrics": {"test_accuracy": score}, "details": {"dev_curve": [score - 1, score]}}

    grid = [{"encoder": ["bert"], "layer": [1, 6, 12], "pooling": ["mean", "max", "cls"]}]
    grid.append({"encoder": ["sbert"], "layer": [12], "pooling": ["mean"]})
    study.plant(curves, fit={"stage": "sentence_model", "grid": grid, "repeats": 1})
    chart = study.report().appendix_charts["appendix/curves_fit"]
    assert [chart.points[0, 1, line].value for line in range(2)] == [50, 45] and chart.columns == ["bert", "sbert"]
    assert "Every line is with layer 12 and pooling mean." in chart.note


def test_panels_share_a_scale_only_where_it_hides_no_gap(fitted):
    figure = "figures: {f: {from: fit, rows: %s, panels: %s, where: {layer: 0}}}"
    assert not fitted.report(figure % ("encoder", "dataset")).charts["f"].shared_scale
    assert fitted.report(figure % ("dataset", "encoder")).charts["f"].shared_scale


def test_numbered_exhibits_come_in_the_order_of_their_numbers(paper):
    numbers = [int(found[1]) for table in paper.tables.values() if (found := re.match(r"Figure (\d+)", table.title))]
    assert numbers == sorted(numbers) and set(numbers) == set(range(2, 16))


def test_unequal_tuning_is_one_warning(study):
    def tuned(count):
        return {"tune": {"lr": list(range(count))}, "select": {"metric": "dev"}}

    study.plant(lambda _, lr: {"dev": lr, "test": lr}, a=tuned(2), b=tuned(3), c=tuned(4))
    report = study.report("tables: {t: {from: [a, b], rows: experiment}, u: {from: [a, b, c], rows: experiment}}")
    assert warnings_of(report) == "Tuning is unequal: a has 2 settings, b has 3 settings, c has 4 settings."


def test_an_experiment_has_one_count_of_runs_even_if_it_shares_some(study):
    shared = {"stage": "cells:fit"}
    study.plant(
        lambda _, model: {"test": model},
        one=shared | {"grid": {"model": [1, 2, 3]}},
        two=shared | {"grid": {"model": [3, 4]}},
    )
    report = study.report()
    rows = [(row["finished runs"], row["shared runs"]) for row in report.appendix["appendix/compute"].records]
    assert rows == [(3, None), (2, 1), (4, None)] and [len(one.done) for one in report.experiments] == [3, 2]


def test_a_row_of_several_entries_shows_the_setting_of_each(project):
    best = {("a", "x"): 1, ("a", "y"): 1, ("b", "x"): 2, ("b", "y"): 1}

    def scores(_, encoder, dataset, lr):
        return {"dev_f1": float(lr == best[encoder, dataset]), "test_f1": 50}

    grid = {"encoder": ["a", "b"], "dataset": ["x", "y"]}
    study = planted.Study(project).plant(
        scores, fit={"grid": grid, "tune": {"lr": [1, 2]}, "select": {"metric": "dev_f1"}}
    )
    for layout, shown in (("columns: dataset", ["1", "2 / 1"]), ("average: {over: dataset}", ["1", "varies"])):
        table = study.report(f"tables: {{t: {{from: fit, rows: encoder, {layout}, settings: true}}}}").tables["t"]
        assert [row[-1].text for row in table.rows] == shown
