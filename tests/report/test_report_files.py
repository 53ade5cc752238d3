"""The default report of a user's own stages, and report files that a user writes."""

import io
import re

import pytest
from rich.console import Console
from scipy import stats

from sentlm.errors import InputError
from sentlm.report import report_file, trace
from sentlm.report.build import build
from sentlm.report.render import figures, latex, terminal
from tests.report import planted
from tests.report.planted import record, records, warnings_of
from tests.support import ROOT

MODELS = {"a": 1, "b": 4, "c": 2, "d": 8, "e": 5}
PROBED = {"a": 10, "b": 30, "c": 40, "d": 90, "e": 50}


def answer(experiment, model, **params):
    if experiment == "look":
        return {"score": PROBED[model], "flat": 1}
    score = MODELS[model] + 10 * (params["dataset"] == "y") + params["seed"]
    return {"val_f1": score - abs(params["lr"] - 2), "test_f1": score, "label": "text is no score"}


def plant(study, answer=answer):
    fit = {"grid": {"model": list(MODELS), "dataset": ["x", "y"]}, "tune": {"lr": [1, 2, 3]}, "repeats": 2}
    return study.plant(answer, fit=fit | {"select": {"metric": "val_f1"}}, look={"grid": {"model": list(MODELS)}})


def printed(report, width=80):
    console = Console(file=io.StringIO(), width=width)
    terminal.show(console, report)
    return console.file.getvalue()


def test_function_stages_get_tables_and_correlations_over_entries(study):
    report = plant(study).report()
    row = record(report, "look_vs_fit", x="score", y="x")
    assert row["n"] == 5  # not the 10 repeats
    assert row["coefficient"] == pytest.approx(stats.spearmanr([*PROBED.values()], [*MODELS.values()]).statistic)
    assert record(report, "look_vs_fit", x="flat", y="x")["undefined"] == "x is constant"
    text = printed(report)
    assert "18.50 ± 0.71" in text and "n = 2 seeds" in text and "undefined" in text and "x is constant" in text


def test_a_seed_in_the_grid_is_still_no_entry_of_a_correlation(study):
    grid = {"grid": {"model": list(MODELS), "seed": [0, 1, 2]}}
    study.plant(lambda _, model, seed: {"score": MODELS[model] + seed}, one=grid, other=grid)
    assert record(study.report(), "one_vs_other")["n"] == 5


def test_two_names_for_the_same_runs_are_one_entry(study):
    plant(study)
    source = study.report().source
    for block in source.manifest.blocks:
        by_params = {repr(block.params_of(cell)): run_id for cell, run_id in enumerate(block.ids)}
        block.ids = [by_params[params.replace("'e'", "'d'")] for params in by_params]
    assert record(build(source), "look_vs_fit", x="score", y="x")["n"] == 4


def test_axes_may_be_named_like_the_reports_own_words(study):
    study.plant(lambda _, metric, n: {"loss": n + 0.5}, fit={"grid": {"metric": ["l2", "cos"], "n": [1, 7]}})
    row = record(study.report(), "fit", axis_metric="cos", axis_n="7")
    assert (row["metric"], row["mean"], row["n"]) == ("loss", 7.5, 1)


@pytest.mark.parametrize("width", [40, 80])
def test_a_wide_table_fits_the_terminal_with_every_number_whole(study, width):
    grid = {"model": ["m" * 90, "short"], "task": [f"task{n}" for n in range(14)]}
    study.plant(lambda _, model, task: {"test": 100.125 + int(task[4:])}, fit={"grid": grid})
    text = printed(study.report(), width)
    assert max(map(len, text.splitlines())) <= width
    assert all(text.count(f"{100.125 + n:.2f}") == 2 for n in range(14))


def test_a_sweep_with_no_result_says_so(study):
    report = plant(study, lambda *_, **params: None).report()
    assert not report.tables and "fit: 0 of 60 runs finished" in warnings_of(report)


def test_a_leaderboard_joins_in_as_a_spreadsheet_saves_it(study):
    rows = "Model;Link;Average\r\na;http-ish;61.5\r\nb;;63\r\nc;;62\r\nd;;70%\r\ne;;n/a\r\nz;;99\r\n"
    (study.project.folder / "board.csv").write_bytes(rows.encode("utf-16"))
    report = plant(study).report("""
        outside: {board: {source: a leaderboard, axes: model, path: board.csv}}
        correlations:
          joined: {x: {from: board}, y: {from: fit, average: {over: dataset}}, over: model, method: pearson}
    """)
    row = record(report, "joined")
    assert (row["n"], row["coefficient"]) == (
        4,
        pytest.approx(stats.pearsonr([61.5, 63, 62, 70], [1, 4, 2, 8]).statistic),
    )
    assert {"Published: a leaderboard.", "Left out, being on one side only: z; e."} <= set(
        report.tables["joined"].notes
    )


@pytest.mark.parametrize(
    "column",
    [
        ["61,5", "63", "62,00", "70,0 %"],
        ["61.5 ± 0.1", "63±1", "62 +/- 0.25", "70 (0.3)"],
        ["61,5 ± 0,1", "63", "62", "70"],
    ],
)
def test_a_leaderboard_is_read_as_people_write_it(study, column):
    rows = [f"{name};{cell}" for name, cell in zip(["A", "b", "Big-C", "D"], column, strict=True)]
    study.project.write("board.csv", "\n".join(["model;Average", *rows]))
    report = plant(study).report("""
        labels: {model: {c: big c}}
        outside: {board: {source: a leaderboard, axes: model, path: board.csv}}
        scores: {ours: {from: fit, average: {over: dataset}}}
        correlations: {joined: {x: {from: board}, y: {from: ours}, over: model, method: pearson}}
        tables: {both: {from: [board, look], where: {model: [a, c]}, rows: model, columns: metric}}
    """)
    expected = stats.pearsonr([61.5, 63, 62, 70], [1, 4, 2, 8]).statistic
    assert record(report, "joined")["coefficient"] == pytest.approx(expected) and not report.gaps
    assert [[cell.number for cell in row[1:]] for row in report.tables["both"].rows] == [[62, 40], [61.5, 10]]


def test_a_leaderboard_names_what_it_cannot_read_or_match(study):
    study.project.write("board.csv", "model;Average;Size\na;1;1,024\nb;3;4,096\nc;2;\nd-base-uncased;4;\n")
    file = """
        outside: {board: {source: a leaderboard, axes: model, path: board.csv}}
        correlations: {joined: {x: {from: board, metric: Average}, y: {from: look, metric: score}, over: model}}
    """
    assert "joined leaves out d (published as d-base-uncased?)" in warnings_of(plant(study).report(file))
    with pytest.raises(InputError, match=r"board\.csv:2: Size is '1,024'\. Its comma may mark decimals or thousands"):
        study.report(file.replace("Average", "Size"))


def test_too_few_entries_for_significance_are_said_to_be(study):
    file = "correlations: {c: {x: {from: look, metric: score, where: {model: %s}}, y: {from: fit}, over: model, %s}}"
    four = plant(study).report(file % ("[a, b, c, d]", "columns: dataset")).tables["c"]
    assert "With n = 4, no result can be significant: the least possible p is 0.083." in four.notes
    five = study.report(
        file.replace("{from: fit}", "{from: fit, metric: [val_f1, test_f1]}") % ("'*'", "columns: [dataset, metric]")
    )
    assert "no result can be significant after the correction" in " ".join(five.tables["c"].notes)


def test_a_family_shares_one_correction(study):
    report = plant(study).report("""
        correlations:
          one: &both {x: {from: look, metric: score}, y: {from: fit}, over: model, columns: dataset, family: all}
          two: {<<: *both, method: kendall}
    """)
    least = min(records(report, "one") + records(report, "two"), key=lambda row: row["p"])
    assert least["p_holm"] == pytest.approx(4 * least["p"])
    assert "Holm's correction is over the 4 tests of one, two." in report.tables["two"].notes


def test_an_average_over_another_set_is_marked_and_is_a_gap(study):
    plant(study, lambda name, **p: None if (p["model"], p.get("dataset")) == ("d", "y") else answer(name, **p))
    report = study.report("tables: {means: {from: fit, average: {over: dataset}, rows: model}}")
    assert [record(report, "means", model=model)["marks"] for model in "ad"] == ["", "adu"]
    assert "Averages are over different sets in means" in warnings_of(report)


def test_an_average_joins_scores_whose_axes_agree_in_another_order(study):
    grid = [{"hidden": [50], "depth": [1], "dataset": ["x"]}, {"depth": [1], "dataset": ["y"]}]
    study.plant(lambda _, dataset, **p: {"f1": {"x": 10, "y": 20}[dataset]}, fit={"grid": grid})
    report = study.report("""
        scores: {both: {from: fit, set: {hidden: official}}}
        tables: {means: {from: both, average: {over: dataset}, rows: depth}}
    """)
    assert record(report, "means")["mean"] == 15


def test_sampled_probes_are_said_not_to_compare_with_published_ones(study):
    probe = {"stage": "probe", "grid": {"encoder": ["bert"], "task": ["senteval/tree_depth", "senteval/word_content"]}}
    study.plant(lambda _, **p: {"metrics": {"test_accuracy": 50.0}, "details": {"limit": 500}}, probes=probe)
    notes = " ".join(study.report().tables["probes_senteval"].notes)
    assert "samples of their tasks" in notes and "Syntactic is over 1 of 3 tasks" in notes


def test_quoted_numbers_become_macros_and_can_be_traced(study):
    report = plant(study).report("numbers: {Best: {from: fit, where: {model: d, dataset: y}, digits: 1}}")
    assert r"\newcommand{\Best}{18.5}" in latex.macros(report)
    [cell] = trace.find(report, "Best", [])
    assert trace.whole(cell)["entries"][0]["setting"] == {"lr": "2"}
    assert [each.key for each in trace.find(report, "fit", ["model=a"])] == ["fit/a/x", "fit/a/y"]
    with pytest.raises(InputError, match=r"unknown model 'aa'\. Did you mean 'a'"):
        trace.find(report, "fit", ["model=aa"])


@pytest.mark.parametrize(
    ("margin", "unfinished", "verdict"),
    [
        ("above: 0.9", None, "holds"),  # each pair is 4 [0.96, 7.04], and 4 [-0.39, 8.39] at 97.5%
        ("above: 1", None, "open: needs more seeds"),
        ("above: 0.9, share: 0.5", None, "open: needs more seeds"),
        ("above: 8.3", None, "open: needs more seeds"),
        ("above: 8.4", None, "does not hold"),
        ("above: 7.1, share: 0.5", None, "does not hold"),
        ("above: 1.9, below: 6.1", None, "holds"),  # between two limits it is the 90% interval, [1.94, 6.06]
        ("above: 1.9, below: 6", None, "open: needs more seeds"),
        ("above: 0.9, min_n: 3", None, "too little data"),
        ("above: 0.9, min_pairs: 3", None, "too little data"),
        ("above: 0.9", "y", "too little data"),
        ("above: -0.4, share: 0.5", "y", "holds"),
        ("above: 8.4", "y", "does not hold"),
    ],
)
def test_the_margin_in_the_file_decides_a_finding(study, margin, unfinished, verdict):
    plant(study, lambda name, **p: None if p.get("dataset", 0) == unfinished and p["seed"] else answer(name, **p))
    sides = "left: {from: fit, where: {model: d}}, right: {from: fit, where: {model: b}}"
    report = study.report(f"findings: [{{claim: d wins, rules: [{{says: by far, {sides}, pair: dataset, {margin}}}]}}]")
    assert {row["finding_verdict"] for row in records(report, "scorecard")} == {verdict}


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("tabels: {}", "unknown key 'tabels'. Did you mean 'tables'"),
        ("tables: {t: {form: fit}}", "tables.t.form: unknown key 'form'"),
        ("tables: {t: {from: fitt}}", "report.yaml:1: tables.t: unknown source 'fitt'. Did you mean 'fit'"),
        ("tables: {t: {from: fit, metric: test_f2}}", "unknown metric 'test_f2'. Did you mean 'test_f1'"),
        ("tables: {t: {from: fit, metric: [test_f1, val_f2]}}", "unknown metric 'val_f2'"),
        ("tables: {t: {from: fit, rows: modle}}", "unknown axis 'modle'. Did you mean 'model'"),
        ("tables: {t: {from: fit, rows: lr}}", "lr is tuned"),
        ("tables: {t: {from: fit, rows: model}}", "They differ in dataset"),
        ("tables: {t: {from: fit, where: {model: [a, bb]}}}", "unknown model 'bb'"),
        ("tables: {t: {from: fit, best: model}}", "would choose on test_f1, a test score"),
        ("tables: {t: {from: fit, metric: val_f1, best: model}}", "`best` needs numbers"),
        ("tables: {t: {from: fit, average: sentevl}}", "Did you mean 'senteval'"),
        ("tables: {../t: {from: fit}}", "this names a file"),
        ("{tables: {t: {from: fit}}, figures: {T: {from: fit}}}", "the name is taken by tables.t"),
        ("{scores: {p: {from: q}, q: {from: p}}, tables: {t: {from: p}}}", "is made from itself"),
        ("numbers: {Top1: {from: fit}}", "Use letters only"),
        ("correlations: {c: {x: {from: look}, y: {from: fit}, over: [model, seed]}}", "not independent entries"),
        ("findings: [{claim: c, rules: [{says: s, left: {from: fit}}]}]", "needs its margin"),
        ("outside: {o: {source: s, axes: model, path: none.csv}}", "there is no file"),
        ("outside: {o: {source: s, axes: model, path: ~data/none.csv}}", "there is no file"),
        ("outside: {o: {source: s, axes: model, path: comma.csv}}", "comma.csv.*3.*'1,5'"),
    ],
)
def test_a_mistake_in_a_report_file_is_named(study, file, message):
    study.project.write("comma.csv", "model;score\na;1.5\nb;1,5\n")
    with pytest.raises(InputError, match=message):
        plant(study).report(file)


def test_the_report_files_in_the_docs_work(paper_store, tmp_path):
    page = (ROOT / "docs/report-files.md").read_text()
    leaderboard, for_demo = (
        next(block for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if words in block)
        for words in ("from: board", "from: ordering")
    )

    def demo(_, params):
        return {"metrics": dict.fromkeys(["dev_accuracy", "test_accuracy"], 50 + planted.noise(params))}

    store = planted.plant(tmp_path / "store", planted.manifest_of("demo"), demo)
    (tmp_path / "mine.yaml").write_text(for_demo)
    report = planted.report_of(store, "demo", tmp_path / "mine.yaml")
    assert list(report.tables) == ["accuracy", "depth", "mean_against_max", "probes_and_ordering", "scorecard"]
    assert not report.gaps
    assert figures.draw(report.charts["depth"])["png"] and report.macros["LastMean"].point
    assert "Correlation of probes with ordering" in printed(planted.report_of(store, "demo"))

    (tmp_path / "leaderboard.csv").write_text("encoder,Average\nbert,3\nsbert,1\nsimcse,2\n")
    (tmp_path / "mine.yaml").write_text(leaderboard)
    joined = planted.report_of(paper_store, "paper", tmp_path / "mine.yaml")
    assert record(joined, "leaderboard", y="nips")["coefficient"] == pytest.approx(1)


def test_a_report_file_extends_another(project):
    paper = report_file.load(ROOT / "analysis/paper.yaml").file
    own = """
        extends: paper
        labels: {encoder: {mine: Mine}}
        tables: {table3: null, table4: {from: downstream, rows: encoder}}
        findings:
          - {claim: Mine is good., rules: [{says: It is, left: {from: downstream}, above: 50}]}
    """
    project.write("mine.yaml", own)
    found = report_file.load(project.write("more.yaml", "extends: mine\ntitle: More")).file
    assert found.labels == paper.labels | {"encoder": paper.labels["encoder"] | {"mine": "Mine"}}
    assert found.tables.keys() == paper.tables.keys() - {"table3"}
    assert (found.title, found.tables["table4"].columns, found.outside) == ("More", [], paper.outside)
    assert [each.claim for each in found.findings] == [*(each.claim for each in paper.findings), "Mine is good."]
    with pytest.raises(InputError, match=r"mine\.yaml:6: .*abov"):
        report_file.load(project.write("mine.yaml", own.replace("above", "abov")))
    with pytest.raises(InputError, match="extends this file in turn"):
        report_file.load(project.write("mine.yaml", "extends: more"))
    with pytest.raises(InputError, match=r"mine\.yaml:1: extends: .*paper"):
        report_file.load(project.write("mine.yaml", "extends: papr"))


def test_a_correlation_of_no_entries_can_be_traced(study):
    report = plant(study).report("""
        correlations: {c: {x: {from: look, where: {model: a}}, y: {from: look, where: {model: b}}, over: model}}
    """)
    [cell] = trace.find(report, "c", [])
    assert "spearman is undefined" in "\n".join(trace.as_lines(trace.whole(cell)))


def test_a_mean_over_metrics_is_tested_on_each_runs_mean(study):
    report = plant(study).report("""
        scores: {both: {from: fit, metric: [val_f1, test_f1], where: {dataset: x}, average: {over: metric}}}
        tables: {t: {from: both, rows: model}}
        comparisons: {c: {left: {from: both, where: {model: d}}, right: {from: both, where: {model: b}}}}
    """)
    assert record(report, "t", model="d", metric="mean")["mean"] == 8.5
    row = record(report, "c")
    assert (row["difference"], row["untested"]) == (4, None) and row["low"] < 4 < row["high"]


def test_a_finding_may_rest_on_a_mean_over_experiments(study):
    study.plant(lambda name, seed: {"test": len(name) + seed}, one={"repeats": 2}, other={"repeats": 2})
    rule = "{says: s, left: {from: [one, other], average: {over: experiment}}, above: 0}"
    report = study.report(f"findings: [{{claim: c, rules: [{rule}]}}]")
    assert record(report, "scorecard", rule="1.1")["difference"] == 4.5


def test_average_and_best_work_over_a_derived_axis(study):
    report = plant(study).report("""
        axes: {size: {of: model, values: {"10": [a], "20": [b], "30": [c]}}}
        scores: {some: {from: fit, metric: val_f1, where: {model: [a, b, c]}}}
        tables:
          mean: {from: some, average: {over: size}, rows: dataset}
          best: {from: some, best: size, rows: dataset}
    """)
    assert record(report, "mean", dataset="x")["mean"] == pytest.approx((1 + 4 + 2) / 3 + 0.5)
    assert record(report, "best", dataset="x")["mean"] == 20


def test_best_takes_the_lowest_loss_and_the_highest_score_in_one_query(study):
    study.plant(lambda _, layer: {"dev_f1": layer, "dev_loss": 10 - layer}, fit={"grid": {"layer": [1, 2, 3]}})
    report = study.report("tables: {t: {from: fit, metric: [dev_f1, dev_loss], best: layer, columns: metric}}")
    assert [row["mean"] for row in records(report, "t")] == [3, 3]


def test_best_takes_the_lowest_loss_while_the_first_mean_is_unfinished(study):
    def answer(_, layer, dataset):
        return None if layer == 1 else {"dev_loss": 10 - layer}

    study.plant(answer, fit={"grid": {"layer": [1, 2, 3], "dataset": ["x", "y"]}})
    report = study.report("tables: {t: {from: fit, metric: dev_loss, average: {over: dataset}, best: layer}}")
    assert record(report, "t")["mean"] == 3


def test_a_rows_trace_is_its_own_number_where_two_names_give_one_key(study):
    def answer(_, task, model, seed):
        return {"test": model * seed if task == "a b" else model * (seed + 1) * (-1) ** seed}

    study.plant(answer, fit={"grid": {"task": ["a b", "a/b"], "model": [1, 2, 3], "seed": [1, 2]}})
    report = study.report("""
        comparisons:
          c: {left: {from: fit, where: {model: 1, seed: 1}}, right: {from: fit, where: {model: 2, seed: 1}}, pair: task}
        stability:
          s: {from: fit, rows: task, between: seed, over: model, at_least: 0.5}
    """)
    assert [report.numbers[row["trace"]].number for row in records(report, "c")] == [-1, 2]
    assert [report.numbers[row["trace"]].number for row in records(report, "s")] == [1, -1]


def test_a_correlation_is_a_source_for_any_query_and_one_made_from_itself_is_left_out(study):
    study.plant(
        lambda _, model, task: {"test": model * task % 7}, fit={"grid": {"model": [1, 2, 3, 4], "task": [1, 2, 3]}}
    )
    report = study.report("""
        optional: true
        correlations:
          of_later: {x: {from: later}, y: {from: later}, over: task}
          later: {x: {from: fit}, y: {from: fit, where: {task: 1}}, over: model, rows: task}
          probe: {x: {from: probe}, y: {from: fit, where: {task: 1}}, over: model}
        numbers: {Same: {from: later, where: {task: 1}}}
    """)
    assert record(report, "of_later")["n"] == 3
    assert report.macros["Same"].number == pytest.approx(1)
    assert "Left out probe: the sweep has no probe." in [notice.text for notice in report.notices]
