"""The probes as a user runs them."""

import csv
import re

import pytest
import yaml

from sentlm.probes.mteb.names import TYPES
from sentlm.probes.sources import OFFICIAL
from tests.report.planted import Study, record
from tests.support import ROOT


def test_the_shipped_lists_name_every_task_once():
    lists = yaml.safe_load((ROOT / "sweeps/parts/tasks.yaml").read_text())["vars"]
    assert lists["senteval_tasks"] + lists["discoeval_tasks"] + lists["transfer_tasks"] == list(OFFICIAL)
    assert sorted(lists["mteb_tasks"] + lists["mteb_unstable_tasks"]) == sorted(TYPES)
    verdicts = yaml.safe_load((ROOT / "analysis/mteb_stability.yaml").read_text())["stability"]["stability"]
    assert sorted(lists["mteb_unstable_tasks"]) == sorted(verdicts["published_unstable"])


@pytest.mark.parametrize(
    ("sweep", "runs"),
    [
        ("senteval", 25 * 10),
        ("discoeval", 25 * 12),
        ("mteb", 25 * 41),
        ("mteb_stability", 70 * 56),
    ],
)
@pytest.mark.slow
def test_a_shipped_sweep_plans_without_its_data(project, sweep, runs):
    assert project.plan(sweep)["experiments"] == {sweep: runs}


def test_layers_has_the_probing_tasks_and_the_transfer_tasks(project):
    assert project.plan("layers")["experiments"] == {"layers": 26 * 22, "transfer_layers": 26 * 16}


@pytest.mark.slow
def test_missing_tasks_block_only_themselves_and_the_average_says_so(project, tiny, write_splits, sentence):
    write_splits("discoeval/SSP/abs", lambda n: (n % 2, sentence()))
    for domain in ("wiki", "arxiv"):
        write_splits(f"discoeval/BSO/{domain}", lambda n: (sentence(), sentence()))
    experiment = {"stage": "probe", "grid": {"task": "${vars.discoeval_tasks}"}, "params": {"encoder": tiny}}
    project.write(
        "s.yaml", {"include": ["parts/tasks.yaml"], "report": "discoeval", "experiments": {"discoeval": experiment}}
    )
    run = project.sentlm("run", "s.yaml", "--data", "data", "--workers", 1, status=1)
    assert "SP/wiki" in run.stdout + run.stderr
    scores = {row["params"]["task"]: row["metrics"]["test_accuracy"] for row in project.results("s.yaml")}
    assert sorted(scores) == ["discoeval/BSO/arxiv", "discoeval/BSO/wiki", "discoeval/SSP/abs"]

    report = project.sentlm("report", "s.yaml", "--out", "report", "--tables-only")
    assert "over 2 of 7 groups" in " ".join(report.stdout.split())
    bso = (scores["discoeval/BSO/arxiv"] + scores["discoeval/BSO/wiki"]) / 2
    with (project.folder / "report/tables/averages.csv").open() as stream:
        means = {
            row["probe"]: float(row["mean"]) for row in csv.DictReader(stream) if row["mean"] and row["layer"] == "last"
        }
    ssp = scores["discoeval/SSP/abs"]
    assert means == pytest.approx({"BSO": bso, "SSP": ssp, "DiscoEval": (bso + ssp) / 2})


def test_a_report_file_averages_a_suite_whose_tasks_have_two_settings(project):
    """The example of docs/probes.md, on planted results."""
    page = (ROOT / "docs/probes.md").read_text()
    sweep, report = re.findall(r"```yaml\n(.*?)```", page.partition("## A suite with two settings")[2], re.DOTALL)[:2]
    scores = {"senteval/tree_depth": 30, "senteval/bigram_shift": 80, "senteval/word_content": 70}
    study = Study(project).plant(
        lambda _, task, **__: {"dev_accuracy": 1, "test_accuracy": scores[task]}, **yaml.safe_load(sweep)["experiments"]
    )
    assert record(study.report(report), "senteval", probe="SentEval")["mean"] == 60
