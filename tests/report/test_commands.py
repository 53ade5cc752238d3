"""From a real run of a user's function to its report, its archive and a co-author's store."""

import json
import os
import subprocess
import sys

from tests.support import Project

CELLS = """
    def fit(model, lr, seed):
        return {"dev_score": -abs(lr - 2), "test_score": model * 10 + lr + seed}

    def look(model):
        return {"score": model % 4}
"""
SWEEP = """
    report: mine.yaml
    experiments:
      fit:
        stage: cells:fit
        grid: {model: [1, 2, 3, 4]}
        tune: {lr: [1, 2, 3]}
        select: {metric: dev_score}
        repeats: 2
        protocol: winner
      look: {stage: "cells:look", grid: {model: [1, 2, 3, 4]}}
"""
REPORT = """
    tables: {scores: {from: fit, rows: model, settings: true}}
    correlations: {related: {x: {from: look}, y: {from: fit}, over: model}}
"""


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_run_report_trace_export_and_import(project, tmp_path):
    for name, text in (("cells.py", CELLS), ("study.yaml", SWEEP), ("mine.yaml", REPORT)):
        project.write(name, text)
    project.sentlm("run", "study.yaml", "--workers", 1)
    project.env["PYTHONHASHSEED"] = "1"
    shown = project.sentlm("report", "study.yaml", "--strict")
    assert "32.50 ± 0.71" in shown.stdout and "warning" not in shown.stderr and "\x1b" not in shown.stdout

    [traced] = json.loads(project.sentlm("trace", "study.yaml", "scores", "model=3", "--json").stdout)
    [entry] = traced["entries"]
    assert entry["setting"] == {"lr": "2"} and entry["chosen"].endswith("as recorded")
    assert [run["job"] for run in entry["runs"]] == [project.records()[run["id"]]["job"] for run in entry["runs"]]

    project.sentlm("export", "study.yaml")
    other = Project(tmp_path / "laptop")
    other.env["PYTHONHASHSEED"] = "2"
    other.sentlm("import", project.folder / "study.zip")
    other.sentlm("report", "study", "--strict")
    assert contents(other.folder / "sentlm-report/study") == contents(project.folder / "sentlm-report/study")
    assert other.status("study")["done"] == 4 * (3 + 2 + 2) + 4

    [damaged] = project.store.glob(f"results/*/{entry['runs'][1]['id']}.json")
    os.truncate(damaged, 9)
    strict = project.sentlm("report", "study.yaml", "--strict", "--tables-only", "--default", status=1)
    assert damaged.name in strict.stderr and "repeats are missing" in strict.stdout


def test_bad_input_exits_with_2(study):
    study.plant(lambda _, model: {"test": model}, fit={"grid": {"model": [1, 2]}})
    assert "Did you mean 'study'" in study.project.sentlm("report", "stdy", status=2).stderr
    assert "cannot read none.zip" in study.project.sentlm("import", "none.zip", status=2).stderr
    assert "cannot write the report" in study.project.sentlm("report", "study", "--out", "study.yaml", status=2).stderr


def test_a_report_loads_neither_torch_nor_the_science():
    heavy = "{'torch', 'transformers', 'sentlm.stages', 'sentlm.data'}"
    code = (
        f"import sys, sentlm.report.render.output, sentlm.report.render.page; assert not {heavy} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
