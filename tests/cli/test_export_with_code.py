"""An export that can be rerun."""

import json
import re
import shlex
import zipfile

import pytest

from tests.support import Project

SCRIPT = """
    import json, pathlib, random, sys
    from helper import shift

    here = pathlib.Path(__file__).parent
    pathlib.Path("it-ran").touch()
    width = json.loads((here / "../configs/model.json").read_text())["width"]
    random.seed(sys.argv[3])
    rows = len((here / "../data/rows.csv").read_text().split())
    score = shift(width + rows + len(sys.argv[1]) + float(sys.argv[2])) + random.random()
    json.dump({"test_f1": score, "test_loss": 1 / score}, open(sys.argv[4], "w"))
"""


@pytest.fixture
def study(project):
    project.write("src/train.py", SCRIPT)
    project.write("src/helper.py", "def shift(x):\n    return x + 1\n")
    project.write("src/private_notes.py", "NOT_USED = 1")
    project.write("configs/model.json", '{"width": 8}')
    project.write("data/rows.csv", "a\nb\n")
    project.write("parts/fit.py", "def fit(n):\n    return {'test_f1': n}\n")
    project.write("parts/more.yaml", {"experiments": {"first": {"stage": "fit:fit", "grid": {"n": [1, 2]}}}})
    project.write("sweeps/tables.yaml", {"tables": {"main": {"from": "e", "rows": "lang", "columns": "lr"}}})
    project.write(
        "sweeps/s.yaml",
        r"""
        include: [../parts/more.yaml]
        report: tables.yaml
        experiments:
          e:
            command: [python, ../src/train.py, "{lang}", "{lr}", "{seed}", "{metrics}"]
            grid: {lang: [no, de, "1e-5", '\${x}'], lr: [1e-5, 0.5]}
            repeats: 3
        """,
    )
    project.sentlm("run", "sweeps/s.yaml", "experiments.e.repeats=1")
    return project


def tables(folder):
    return {path.name: path.read_text() for path in folder.glob("tables/*.csv")}


def test_a_package_is_run_again_to_the_same_tables_by_following_its_readme(study, tmp_path_factory):
    said = study.sentlm("export", "sweeps/s.yaml", "--with-data").stderr
    study.sentlm("report", "sweeps/s.yaml", "--tables-only", "--out", "report")
    assert "project/src/helper.py" in said
    unpacked = tmp_path_factory.mktemp("reviewer")
    with zipfile.ZipFile(study.folder / "s.zip") as archive:
        assert not any("private_notes" in name for name in archive.namelist())
        archive.extractall(unpacked)
    (study.folder / "s.zip").rename(unpacked / "s.zip")
    (study.folder / "src").rename(study.folder / "gone")
    readme = (unpacked / "README.md").read_text()
    assert str(study.folder) not in readme

    reviewer = Project(unpacked)
    for line in re.findall(r"^    ((?:cd|sentlm) .*)", readme, re.MULTILINE):
        verb, *arguments = shlex.split(line)
        if verb == "cd":
            reviewer = Project(unpacked / arguments[0])
            continue
        reviewer.sentlm(*arguments, *(["--tables-only", "--out", "report"] if arguments[0] == "report" else []))
        assert bool(list(unpacked.rglob("it-ran"))) == (arguments[0] not in ("import",) and arguments[1] != "s.zip")
    assert tables(reviewer.folder / "report") == tables(unpacked / "report") == tables(study.folder / "report") != {}
    reviewer.env["SENTLM_STORE"] = str(reviewer.folder / "fresh-store")
    assert [row["metrics"] for row in reviewer.results("sweeps/s.yaml")] == [
        row["metrics"] for row in Project(unpacked).results("s.zip")
    ]


def test_data_goes_in_only_on_request_and_stale_results_are_refused(study):
    said = study.sentlm("export", "sweeps/s.yaml", "--with-code").stderr
    with zipfile.ZipFile(study.folder / "s.zip") as archive:
        assert ("project/configs/model.json" in archive.namelist(), "project/data/rows.csv" in archive.namelist()) == (
            True,
            False,
        )
    assert "lacks data that the runs read: project/data/rows.csv" in " ".join(said.split())
    study.write("src/helper.py", "def shift(x):\n    return x + 2\n")
    assert "are stale" in study.sentlm("export", "sweeps/s.yaml", "--with-code", status=2).stderr


@pytest.fixture
def with_dataset(project):
    """A finished sweep whose script is given a dataset, from a file that is small enough to be taken for settings."""
    rows = [{"text": f"Review {number}.", "label": "ab"[number % 2]} for number in range(40)]
    project.write("data/reviews.json", json.dumps(rows))
    project.write("count.py", "import sys\nprint('rows', len(open(sys.argv[1]).readlines()))")
    experiment = {
        "command": ["python", "count.py", "{dataset.train}"],
        "metrics_pattern": {"test_rows": r"rows (\d+)"},
        "grid": {"dataset": ["reviews"]},
    }
    datasets = {"reviews": {"task": "classification", "path": "data/reviews.json"}}
    project.write("s.yaml", {"datasets": datasets, "experiments": {"e": experiment}})
    project.sentlm("run", "s.yaml")
    return project


def members(project):
    with zipfile.ZipFile(project.folder / "s.zip") as archive:
        return archive.namelist()


def test_the_files_of_a_dataset_go_in_with_the_data_and_are_otherwise_named_as_lacking(with_dataset):
    said = with_dataset.sentlm("export", "s.yaml", "--with-code").stderr
    assert "project/data/reviews.json" not in members(with_dataset)
    assert "lacks data that the runs read: project/data/reviews.json" in " ".join(said.split())
    with_dataset.sentlm("export", "s.yaml", "--with-data")
    assert "project/data/reviews.json" in members(with_dataset)


def test_a_report_file_that_is_named_after_the_launch_is_used(with_dataset):
    sweep = (with_dataset.folder / "s.yaml").read_text()
    with_dataset.write("s.yaml", f"report: paper.yaml\n{sweep}")
    assert "paper.yaml is not there" in " ".join(with_dataset.sentlm("report", "s.yaml", status=2).stderr.split())
    with_dataset.write("paper.yaml", {"tables": {"main": {"from": "e", "rows": "dataset"}}})
    with_dataset.sentlm("export", "s.yaml", "--with-code")
    assert "project/s.report.yaml" in members(with_dataset)
    with_dataset.sentlm("report", "s.yaml", "--strict", "--tables-only", "--out", "report")
    assert "main.csv" in tables(with_dataset.folder / "report")
