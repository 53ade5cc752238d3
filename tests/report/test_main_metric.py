"""Which metric a table or a test takes when none is named, and on which data two systems are compared."""

from dataclasses import replace

import pytest

from sentlm.api.reporting import compare
from sentlm.errors import InputError
from sentlm.stages.probe import Probe
from sentlm.sweep.store import launches
from sentlm.utils import atomic
from tests.report.planted import record, records, warnings_of

MODELS = {"grid": {"model": ["small", "large"]}, "repeats": 2}
GOOD = {"small": 70, "large": 80}


def compared(study, a="model=large", b="model=small", **options):
    return compare("study", study.store.root, a, b, **options).items


def plant_names(study, names, select):
    """The metric at place n is n + 1 times the model's score, so a difference shows which one was taken."""

    def answer(_, model, seed):
        return {name: (place + 1) * GOOD[model] + seed for place, name in enumerate(names.split())}

    return study.plant(answer, fit=MODELS | ({"select": {"metric": select}} if select else {}))


@pytest.mark.parametrize(
    ("names", "select", "main"),
    [
        ("epoch eval_loss eval_f1 predict_loss predict_runtime predict_f1", "eval_f1", "predict_f1"),
        ("test_loss test_accuracy eval_loss eval_accuracy", "eval_accuracy", "test_accuracy"),
        ("test/rouge1 test/rouge2 eval/rouge2", "eval/rouge2", "test/rouge2"),
        ("testLoss testF1 testAccuracy bestValAcc", "bestValAcc", "testAccuracy"),
        ("epoch recall f1 val_f1", "val_f1", "f1"),
        ("epoch train_loss eval_loss eval_runtime eval_f1", "eval_f1", "eval_f1"),
        ("epoch predict_samples_per_second predict_loss eval_f1 predict_f1", None, "predict_f1"),
        ("epoch total_flos train_loss eval_loss eval_f1", None, "eval_f1"),
    ],
)
def test_the_main_metric_is_found_wherever_it_stands(study, names, select, main):
    [row] = compared(plant_names(study, names, select))
    assert (row["metric"], row["difference"]) == (main, 10 * (names.split().index(main) + 1))


def test_where_several_could_be_the_main_metric_the_user_is_asked(study):
    plant_names(study, "test_precision test_recall dev_f1", "dev_f1")
    with pytest.raises(InputError, match=r"test_precision, test_recall.*--metric"):
        compared(study)
    with pytest.raises(InputError, match=r"test_precision, test_recall.*`metric`"):
        study.report("tables: {t: {from: fit, rows: model}}")
    assert compared(study, metric="test_recall")[0]["difference"] == 20
    assert record(study.report(), "fit", model="large", metric="test_recall")["mean"] == 160.5


def test_the_twin_of_a_minimised_metric_is_best_when_lowest_and_a_comparison_says_so(study):
    fit = MODELS | {"select": {"metric": "eval_gap", "mode": "min"}}
    study.plant(lambda _, model, seed: {"eval_gap": 1, "predict_gap": GOOD[model] + seed}, fit=fit)
    table = study.report("tables: {t: {from: fit, metric: predict_gap, rows: model, bold_best: model}}").tables["t"]
    assert [row[0].text for row in table.rows if row[1].strong] == ["small"]
    notes = compare("study", study.store.root, "model=large", "model=small").table.notes
    assert "Lower is better in predict_gap." in notes


def test_scores_written_as_text_are_numbers_even_where_the_index_left_them_out(study):
    study.plant(lambda _, model, seed: {"test_bleu": f"{GOOD[model] + seed:.2f}", "note": "fine"}, fit=MODELS)
    assert record(study.report(), "fit", model="large", metric="test_bleu")["mean"] == 80.5
    path = study.store.index("study") / "summaries"
    index = atomic.read_json(path)
    index["metrics"] = [{} for _ in index["ids"]]
    index["stamp"] = [" ".join(stamp.split()[-3:]) for stamp in index["stamp"]]  # as 0.2 wrote them
    atomic.write_json(path, index)
    assert [(row["metric"], row["mean"]) for row in records(study.report(), "fit")] == [
        ("test_bleu", 70.5),
        ("test_bleu", 80.5),
    ]


TASKS = {"senteval/past_present": 1, "senteval/subj_number": 2, "transfer/STS12": 3, "transfer/STS13": 4}


@pytest.fixture
def mixed_suites(study):
    def answer(_, model, task, seed):
        return {"test_score" if task.startswith("transfer") else "test_accuracy": GOOD[model] * TASKS[task] + seed}

    study.plant(answer, fit={"grid": {"model": list(GOOD), "task": list(TASKS)}, "repeats": 2})
    blocks = [replace(block, reporting=Probe.reporting) for block in study.manifest.blocks]
    launches.save(study.store, replace(study.manifest, blocks=blocks))
    return study


def test_tasks_of_different_suites_are_each_shown_and_compared_in_their_own_metric(mixed_suites):
    report = mixed_suites.report()
    shown = {row["task"]: row["mean"] for row in records(report, "fit", model="large")}
    assert shown == {task: 80 * factor + 0.5 for task, factor in TASKS.items()}
    assert "The score is test_accuracy for senteval/past_present, senteval/subj_number." in report.tables["fit"].notes
    assert record(report, "fit_senteval", model="large", probe="SentEval")["mean"] == (80.5 + 160.5) / 2
    assert {row["task"]: row["difference"] for row in compared(mixed_suites)} == {
        task: 10 * factor for task, factor in TASKS.items()
    }


def test_a_mean_over_tasks_takes_the_main_metric_of_each(mixed_suites):
    report = mixed_suites.report("tables: {t: {from: fit, average: {over: task}, rows: model}}")
    assert [record(report, "t", model="large")[key] for key in ("mean", "n", "marks")] == [200.5, 4, ""]


def test_a_score_and_a_loss_are_not_averaged(study):
    metric = {"a": "test_f1", "b": "test_mse"}
    study.plant(lambda _, task: {metric[task]: 1}, fit={"grid": {"task": list(metric)}})
    with pytest.raises(InputError, match="lower is better in test_mse"):
        study.report("numbers: {Mean: {from: fit, average: {over: task}}}")


def test_an_entry_without_the_main_metric_is_shown_as_missing_and_fails_strict(study):
    study.plant(lambda _, model, seed: {"dev_f1": 1} | ({"test_f1": 2} if model == "large" else {}), fit=MODELS)
    report = study.report("tables: {t: {from: fit, rows: model}}")
    assert [row["model"] for row in records(report, "t")] == ["small", "large"]
    assert "the main metric is missing in 1 of 2 entries, such as model=small (test_f1)" in warnings_of(report)


LEVEL = {"intents": 10, "roles": 30, "topics": 50}


def plant_two(study, probes, baseline):
    def answer(experiment, seed, **params):
        level = next((LEVEL[name] for name in LEVEL if name in str(params)), 0)
        return {"test_accuracy": level + seed + (level // 10 if experiment == "probes" else 0)}

    study.plant(answer, probes=probes | {"repeats": 2}, nb=baseline | {"repeats": 2})
    return study, "experiment=probes", "experiment=nb"


def test_a_probe_on_a_dataset_is_compared_with_a_baseline_on_that_dataset_alone(study):
    tasks = [f"corpus/labels/{name}" for name in LEVEL]
    rows = compared(*plant_two(study, {"grid": {"task": tasks}}, {"grid": {"dataset": list(LEVEL)}}))
    assert [(row["dataset"], row["difference"]) for row in rows] == [("intents", 1), ("roles", 3), ("topics", 5)]


@pytest.mark.parametrize(
    ("probes", "baseline"),
    [
        ({"params": {"dataset": "roles"}}, {"params": {"dataset": "topics"}}),
        ({"grid": {"task": ["senteval/roles", "senteval/topics"]}}, {"grid": {"dataset": ["roles", "topics"]}}),
        ({"grid": {"dataset": list(LEVEL)}}, {"params": {"alpha": 1}}),
        ({"grid": {"corpus": list(LEVEL)}}, {"grid": {"data": list(LEVEL)}}),
    ],
)
def test_systems_that_are_not_known_to_share_their_data_are_refused(study, probes, baseline):
    with pytest.raises(InputError, match="on both sides"):
        compared(*plant_two(study, probes, baseline))


def test_two_datasets_are_compared_where_both_sides_name_one(study):
    _, a, b = plant_two(study, {"params": {"dataset": "roles"}}, {"params": {"dataset": "topics"}})
    assert compared(study, f"{a},dataset=roles", f"{b},dataset=topics")[0]["difference"] == 33 - 50
