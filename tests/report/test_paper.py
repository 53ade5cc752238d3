"""The shipped report files, on stores with the shape of the shipped sweeps and planted effects."""

import math
import statistics

import pytest
from scipy import stats

from sentlm.report import report_file, trace
from sentlm.sweep.plan import sweep_file
from sentlm.utils import shipped
from tests.report import planted
from tests.report.planted import record, records, warnings_of

FIGURES = [f"figure{n}" for n in (2, 3, 4, 5, 6, 7, 8, 9, "9_poolings", 10, 11, 12, 13, 14, "15a", "15b")]
SCIENTIFIC = "Ordering, sci."


def report_on(tmp_path, sweep, answer=planted.paper, overrides=()):
    return planted.report_of(planted.plant(tmp_path, planted.manifest_of(sweep, overrides), answer), sweep)


def verdicts(report):
    return {row[0].text: row[2].text for row in report.tables["scorecard"].rows}


def test_every_exhibit_is_made_and_nothing_is_amiss(paper):
    assert {"table3", "table4", "scorecard", *FIGURES} <= paper.tables.keys()
    assert sorted(paper.charts) == sorted([*FIGURES, "bert_against_simcse"])
    assert not paper.gaps and not any("Left out" in notice.text for notice in paper.notices)
    sizes = {
        name: len(paper.charts[name].points) for name in ("figure2", "figure3", "figure5", "figure14", "figure15b")
    }
    assert sizes == {
        "figure2": 7 * 4,
        "figure3": 3 * 4 * 4,
        "figure5": 6 * 2 * 2,
        "figure14": 6 * 4 * 2,
        "figure15b": 18,
    }


def test_the_planted_winner_comes_back_and_the_best_on_test_does_not(paper):
    entries = [entry for experiment in paper.experiments if experiment.tuned for entry in experiment.entries]
    assert len(entries) == 25 * 6 + 70 * 4 + 6
    assert {(entry.setting["batch_size"], float(entry.setting["lr"])) for entry in entries} == {
        ("16", planted.WINNING_LR)
    }
    for row in paper.tables["representations"].records:
        assert (row["mean"], row["n"]) == (pytest.approx(planted.accuracy(row)), 2)


def test_published_numbers_stand_beside_ours_and_are_marked(paper):
    ours, theirs = (record(paper, "table4", dataset="nips", level=level) for level in ("Sentence", "Sentence (paper)"))
    assert (ours["mean"], ours["marks"], ours["published"]) == (pytest.approx(55), "", "")
    assert (theirs["mean"], theirs["marks"]) == (54.29, "p") and "Table 4" in theirs["published"]
    assert record(paper, "table4", dataset="nips", level="Random")["mean"] == pytest.approx(16.1)
    assert [row["mean"] for row in records(paper, "table3", dataset="anli", metric="details.data.train")] == [
        3800,
        162865,
    ]


def test_error_bars_say_what_they_are_across(paper):
    ordering = record(paper, "figure2", encoder="bert", domain=SCIENTIFIC)
    assert (ordering["across"], ordering["n"], ordering["sd"]) == (
        "datasets",
        2,
        pytest.approx(statistics.stdev([55, 65])),
    )
    assert record(paper, "figure2", encoder="bert", domain="NLI, gen.")["across"] == "seeds"
    assert "2 datasets (Ordering, sci.; Ordering, gen.) or 2 seeds" in paper.charts["figure2"].note
    assert record(paper, "figure2", encoder="simcse", domain=SCIENTIFIC)["mean"] == pytest.approx(55 + 3 - 0.43)


def test_the_planted_correlations_come_back(paper):
    syntax = record(paper, "figure6", x="Syntactic", y=SCIENTIFIC)
    assert [syntax[key] for key in ("coefficient", "n", "p", "p_holm")] == pytest.approx([1, 7, 2 / 5040, 48 / 5040])
    views = [{"encoder": name, "pooling": "cls" if name == "simcse" else "mean"} for name in planted.QUALITY]
    mteb = [planted.paper("mteb", view | {"task": "STS12"})["metrics"]["score"] for view in views]
    expected = stats.spearmanr(mteb, [planted.quality(view) for view in views]).statistic
    assert expected == pytest.approx(-0.79, abs=0.01) and record(paper, "figure6", x="MTEB", y=SCIENTIFIC)[
        "coefficient"
    ] == pytest.approx(expected)
    assert record(paper, "figure6", x="Surface", y=SCIENTIFIC)["p"] > 0.2
    poolings = record(paper, "figure7", x="MTEB", y=SCIENTIFIC)
    assert (poolings["n"], poolings["within"]) == (21, "encoder") and 0 < poolings["low"] < poolings["coefficient"]
    assert (poolings["coefficient"], poolings["permutations"]) == (pytest.approx(1), 5040) and poolings["pooled"] < 0.95


def test_suite_averages_follow_their_protocols(paper):
    def score(task):
        metrics = planted.paper("mteb" if "/" not in task else "probe", {"encoder": "bert", "task": task})["metrics"]
        return metrics.get("score") or metrics["test_accuracy"]

    def shown(probe):
        row = record(paper, "figure10", encoder="bert", probe=probe)
        return pytest.approx(row["mean"]), row["n"]

    tasks = sweep_file.load("paper").definition["vars"]
    groups = {}
    for task in tasks["discoeval_tasks"]:
        groups.setdefault(task if "PDTB" in task else task.split("/")[1], []).append(score(task))
    assert shown("DiscoEval") == (statistics.mean(map(statistics.mean, groups.values())), 7)
    assert shown("MTEB") == (statistics.mean(map(score, tasks["mteb_tasks"])), 41)
    reranking = [score(task) for task in tasks["mteb_tasks"] if "Reranking" in task]
    assert shown("Reranking") == (statistics.mean(reranking), len(reranking))
    parts = [record(paper, "figure10", encoder="bert", probe=name) for name in ("Surface", "Syntactic", "Semantic")]
    assert [part["n"] for part in parts] == [2, 3, 5]
    assert shown("SentEval") == (sum(part["mean"] * part["n"] for part in parts) / 10, 10)


def test_the_scorecard_tells_planted_truths_from_planted_falsehoods(paper):
    """Planted everywhere, against the paper: CMLM is best, BERT's first layer beats SBERT, decodability is strong."""
    found = verdicts(paper)
    false = ["1", "1.5", "3", "3.2", "6", "6.2", "10", "10.1", "12", "12.1"]
    assert [name for name, verdict in found.items() if verdict == "does not hold"] == false
    assert set(found.values()) == {"holds", "does not hold", "holds in part", "open: needs more seeds"}
    # Two seeds cannot show CLS-BP's 0.17 over the mean on one dataset. A correlation of -0.79 has an exact p of 0.048.
    assert [name for name, verdict in found.items() if verdict.startswith("open")] == ["11.1"]
    assert {str(n) for n in range(1, 15)} <= found.keys()
    assert [row["difference"] for row in records(paper, "scorecard", rule="7.2")] == [pytest.approx(-3)]


def test_pretraining_seeds_are_paired_in_the_papers_comparison(paper):
    row = record(paper, "bert_against_simcse", dataset="nips")
    assert (row["difference"], row["pretraining_seeds"]) == (pytest.approx(2.43), "paired")


def test_a_table_beside_published_numbers_states_our_size_and_the_majority_baseline(paper):
    assert "downstream has 85.7 million parameters" in " ".join(paper.tables["table4"].notes)
    assert record(paper, "table4", dataset="csabstruct", level="Majority")["mean"] == 21
    assert "Our models" not in " ".join(paper.tables["table3"].notes)


def test_a_part_of_the_paper_shows_nothing_that_it_lacks(tmp_path):
    small = [
        "vars.encoders_all_views=[bert]",
        "vars.encoders_mean_only=[sbert, sbert_nli]",
        "vars.datasets=[nips, sind]",
    ]
    small += ["vars.mteb_tasks=[STS12, STS14, SciFact]", "experiments.multiberts=null", "experiments.token_level=null"]
    report = report_on(tmp_path, "paper", overrides=[*planted.SMALL_PAPER, *small])
    assert not {"figure5", "figure14", "figure15a", "figure15b"} & report.tables.keys() and not report.gaps
    assert "Left out Figure 15a: there is no result for encoder=simcse." in [each.text for each in report.notices]
    figure = report.charts["figure4"]
    assert figure.panels == ["Ordering, sci. (NIPS)", "Ordering, gen. (SIND)"] and figure.shared_scale
    assert not figure.doubtful and figure.note.count("only part of its set") == 1
    assert record(report, "figure10", encoder="bert", probe="MTEB")["marks"] == "a"
    assert "MTEB is over 3 of 41 tasks." in report.tables["figure10"].notes
    assert "Each panel has its own scale." in report.charts["figure9"].note
    assert any("CLS-BP: the [CLS] token's state before" in note for note in report.tables["figure3"].notes)


def test_a_correlation_traces_to_its_entries_runs_jobs_and_data(paper):
    [cell] = trace.find(paper, "figure6", ["probe=Syntactic", "domain=NLI*"])
    entries = trace.whole(cell)["entries"]
    assert [entry["experiment"] for entry in entries].count("downstream") == 7 and len(entries) == 7 + 7 * 3
    trained = next(entry for entry in entries if entry["setting"])
    assert "best of 6 settings by dev_accuracy" in trained["chosen"] and trained["setting"]["lr"] == "2e-5"
    assert [run["seed"] for run in trained["runs"]] == [0, 1] and trained["runs"][0]["job"].startswith("4242_")
    assert trained["inputs"][0]["identity"] == "sha256:planted"


def test_a_half_finished_paper_is_marked_and_gives_no_verdict(tmp_path):
    def half(experiment, params):
        late = experiment in ("multiberts", "decodability") or planted.noise(params) < 0
        return None if late else planted.paper(experiment, params)

    report = report_on(tmp_path, "paper", half, planted.SMALL_PAPER)
    assert "multiberts: 0 of 3,360 runs finished" in warnings_of(report)
    assert "Averages are over different sets" in warnings_of(report)
    assert {"table4", "figure2", "figure6"} <= report.tables.keys() and "figure9" not in report.tables
    assert all("d" in row["marks"] for row in report.tables["figure6"].records if row["x"] == "MTEB")
    assert {verdicts(report)[finding] for finding in "456"} == {"too little data"}


def test_one_part_of_the_paper_leaves_the_other_exhibits_out(tmp_path):
    report = report_on(tmp_path, "token_level", overrides=planted.SMALL_PAPER)
    assert not report.gaps and not report.charts
    assert record(report, "table4", dataset="anli", level="Token")["mean"] == pytest.approx(46)
    assert set(verdicts(report).values()) == {"too little data"}


def test_discoeval_without_the_licensed_tasks_says_so(tmp_path):
    def open_tasks(experiment, params):
        return None if "PDTB" in params["task"] or "RST" in params["task"] else planted.paper(experiment, params)

    report = report_on(tmp_path, "discoeval", open_tasks)
    row = record(report, "averages", encoder="sbert", probe="DiscoEval")
    assert row["n"] == 4 and "a" in row["marks"]
    assert "DiscoEval is over 4 of 7 groups, without PDTB-E, PDTB-I, RST." in report.tables["averages"].notes


@pytest.mark.parametrize(("stand_in", "marks", "decided"), [("?", "a", True), ("", "au", False)])
def test_a_finding_waits_for_pending_tasks_but_not_for_those_without_data(tmp_path, stand_in, marks, decided):
    manifest = planted.manifest_of("criteria", ["experiments.criteria.repeats=2"])
    [block] = manifest.blocks
    block.ids = [stand_in * ("RST" in block.params_of(n)["task"]) + run_id for n, run_id in enumerate(block.ids)]

    def answer(experiment, params):
        score = planted.paper(experiment, params)["metrics"]["test_accuracy"] + params["seed"] / 10
        return None if "RST" in params["task"] else {"metrics": {"test_accuracy": score}}

    store = planted.plant(tmp_path, manifest, answer)
    report = planted.report_of(store, "criteria")
    assert record(report, "learning_criteria", encoder="nsp", probe="DiscoEval")["marks"] == marks
    assert (verdicts(report)["1"] != "too little data") == decided


def test_the_best_layer_is_chosen_on_validation(tmp_path):
    def answer(experiment, params):
        best = 3 if params["task"].startswith("senteval") else 12 if "RST" in params["task"] else 8
        return {"metrics": {"dev_accuracy": 50 - abs(params["layer"] - best), "test_accuracy": 50 - params["layer"]}}

    report = report_on(tmp_path, "layers", answer)
    means = [
        record(report, "mean_best_layer", pooling="mean", suite=suite)["mean"] for suite in ("SentEval", "DiscoEval")
    ]
    assert means == pytest.approx([3, (6 * 8 + 12) / 7])
    assert (len(report.charts["heat_map"].rows), len(report.charts["heat_map"].columns)) == (13, 10)


def test_sentevals_mean_best_layer_is_over_the_four_groups_of_the_slides(tmp_path):
    def answer(experiment, params):
        task, layer = params["task"], params["layer"]
        if experiment == "layers":
            return {"metrics": {"dev_accuracy": 50 - abs(layer - 6), "test_accuracy": 50}}
        if task.startswith("transfer/STS1"):
            return {"metrics": {"test_score": 50 - abs(layer - 4)}}
        best = 3 if task.split("/")[1].startswith(("STS", "SICK", "MRPC")) else 11
        return {"metrics": {"dev_score": 50 - abs(layer - best), "test_score": 50 - layer}}

    report = report_on(tmp_path, "layers", answer)
    row = record(report, "mean_best_layer", pooling="mean", suite="SentEval")
    assert (row["mean"], row["n"]) == ((4 + 3 + 11 + 6) / 4, 4)
    assert [row["mean"] for row in records(report, "mean_best_layer", pooling="slides' numbering")] == [5.0, 8.9]
    assert len(report.charts["transfer_heat_map"].columns) == 3


def test_the_stability_filter_finds_the_task_that_ranks_by_chance(tmp_path):
    def answer(experiment, params):
        found = planted.paper(experiment, params)
        return {"metrics": {"score": planted.noise(params)}} if params["task"] == "STS22" else found

    report = report_on(tmp_path, "mteb_stability", answer, ["vars.mteb_tasks=[STS12]"])
    assert [row["task"] for row in records(report, "stability", verdict="unstable")] == ["STS22"]
    assert len(records(report, "stability", published="unstable")) == 15
    block = report.source.manifest.blocks[0]
    seeds = {}
    for params in map(block.params_of, range(len(block.ids))):
        if params["task"] == "STS22":
            seeds.setdefault(params["encoder"][-1], []).append(planted.noise(params))
    matrix = stats.spearmanr(list(seeds.values()), axis=1).statistic
    row = record(report, "stability", task="STS22")
    assert (row["mean"], row["pairs"], row["n"]) == (pytest.approx((matrix.sum() - 5) / 20), 10, 14)


@pytest.mark.parametrize("sweep", ["criteria", "maturity", "mteb", "senteval"])
def test_the_other_report_files_fit_their_sweeps(tmp_path, sweep):
    report = report_on(tmp_path, sweep, overrides=planted.SMALL_PAPER if sweep == "maturity" else ())
    file = report_file.load(shipped.find("analysis", sweep)).file
    assert {*file.tables, *file.figures, *file.correlations} <= report.tables.keys() and not report.gaps
    assert not any(math.isnan(cell.point.value) for cell in report.numbers.values())


def test_every_shipped_sweep_names_a_report_file_that_loads():
    named = {sweep_file.load(sweep).report for sweep in shipped.names("sweeps")} - {None}
    assert named <= set(shipped.names("analysis"))
    assert all(report_file.load(shipped.find("analysis", name)).file.title for name in named)
