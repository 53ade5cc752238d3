"""The examples of release 0.2's manual still run, and print what they did but for the steps in docs/upgrading.md."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from sentlm import Sweep
from sentlm.report import report_file
from tests.support import ROOT, require

RELEASE = "223c89c"
PAGES_WITH_EXAMPLES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("tutorial", "sweeps", "scripts", "stages", "python", "operating", "tuning")),
    *(f"docs/{name}.md" for name in ("profiles", "sites", "report-files", "paper", "datasets", "corpora", "mteb")),
    *(f"docs/{name}.md" for name in ("encoders", "own-encoders", "trained-encoders", "training-loop")),
]
FUNCTION = {"experiments": {"any": {"stage": "any_stage:work"}}}


def released_text(path):
    shown = subprocess.run(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, capture_output=True, text=True)
    require(shown.returncode == 0, "needs the git history back to release 0.2")
    return shown.stdout


def lasting(line):
    """A line without what may differ: the first half of an id of the user's own code, which follows from the code."""
    return re.sub(r"\b[0-9a-f]{8}([0-9a-f]{8})\b", r"\1", line.rstrip())


def replay(project, transcript):
    """Run each `$` line. The lines below it must be among those that it prints."""
    for step in transcript.split("$ ")[1:]:
        command, *expected = step.splitlines()
        done = project.sentlm(*shlex.split(command)[1:], status=None)
        printed = done.stdout + done.stderr
        assert done.returncode == 0 or (done.returncode == 1 and "failed" in step), printed
        assert set(map(lasting, expected)) <= {"", *map(lasting, printed.splitlines())}, printed


def check_table(project, excerpt):
    """The first line names a LaTeX table, which has the rows below it. Scores may differ between processors."""

    def without_scores(text):
        return re.sub(r"\d+\.\d+", "SCORE", text)

    name, rows = excerpt.removeprefix("% ").split("\n", 1)
    without_padding = re.sub(r"\\hphantom\{.*?\d\}", "", (project.folder / name).read_text())
    assert without_scores(rows) in without_scores(without_padding)


def check_yaml(project, path):
    """Plan a sweep, or load a report file. A profile or a part of a sweep is planned with one experiment."""
    content = yaml.safe_load(path.read_text())
    if content.keys() & {"tables", "correlations"}:
        assert report_file.load(path)
        return
    cluster = None
    if "partition" in content:
        cluster, path = path, project.write("any.yaml", FUNCTION)
    elif not content.keys() & {"experiments", "include"}:
        path = project.write("any.yaml", content | FUNCTION)
    assert Sweep(path, store=project.store).plan(cluster).total


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES)
def test_the_examples_of_the_released_manual_still_run(page, project, monkeypatch):
    """A block that starts with `# name.ext` is a file."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.write("reviews.csv", released_text("examples/reviews.csv"))
    project.write("any_stage.py", "def work():\n    return {'f1': 1}\n")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", released_text(page), re.MULTILINE | re.DOTALL)
    assert "yaml" in dict(blocks)
    for language, text in blocks:
        named = re.match(r"# (\S+\.\w+)\n", text)
        text = text[named.end() :] if named and language == "text" else text
        path = project.write(named[1] if named else f"example.{language}", text)
        if language == "console":
            replay(project, text)
        elif language == "latex":
            check_table(project, text)
        elif language == "python" and not named:
            subprocess.run([sys.executable, path], cwd=project.folder, env=os.environ | project.env, check=True)
        elif language == "yaml":
            check_yaml(project, path)
