"""The examples in the manual run, its commands and flags exist, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
import yaml

from sentlm.api.planning import load_profile, make_plan
from sentlm.cli.main import app
from sentlm.report import report_file
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store.paths import Store
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = ROOT / "docs/recipes.md"
TUTORIAL = ROOT / "docs/tutorial.md"
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(text):
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def replay(project, transcript):
    """Run each `$` line. The lines below it must be among those that it prints or, for `cat`, in that file."""
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, *expected = step.splitlines()
        program, *arguments = shlex.split(command)
        if program == "cat":
            check_excerpt(project, *arguments, "\n".join(expected))
            continue
        done = project.sentlm(*arguments, status=None)
        assert done.returncode == 0 or (done.returncode == 1 and "failed" in step), done.stdout + done.stderr
        printed = {line.rstrip() for line in (done.stdout + done.stderr).splitlines()}
        assert set(expected) <= printed | {""}, done.stdout + done.stderr


def check_excerpt(project, name, lines):
    """The lines are in a file that was written. Scores may differ between processors."""

    def without_scores(text):
        return re.sub(r"\d+\.\d+", "SCORE", text)

    assert without_scores(lines) in without_scores((project.folder / name).read_text())


def edited(path, diff):
    """A file's text with one change. Each line of the diff starts with a space, `-` or `+`."""
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(old) == 1, diff
    return path.read_text().replace(old, new)


def check_settings(project, path):
    """A sweep plans, and a profile or a report file loads."""
    keys = set(yaml.safe_load(path.read_text()))
    if keys & {"experiments", "include"}:
        assert make_plan(sweep_file.load(str(path)), Store(project.store), None, load_profile(None)).manifest.runs
    elif "partition" in keys:
        assert load_profile(str(path)).resources["partition"]
    elif "placements" in keys:
        assert load_profile(str(path)).resources["placements"]
    elif keys & {"tables", "figures", "comparisons", "correlations", "findings", "labels"}:
        assert report_file.load(path)
    else:
        assert not keys - {"encoders", "datasets", "vars"}, "an example that nothing checks"


@pytest.fixture
def follow(project, monkeypatch):
    """A function that does in the project what some text of the manual says.

    A block that starts with `# name.ext` is a file or, if it is a diff, a change to one. A LaTeX block starts with the
    name of a file that was written. Transcripts and other Python blocks run.
    """
    monkeypatch.setattr(sys, "path", list(sys.path))
    (project.folder / "analysis").symlink_to(ROOT / "analysis")
    shutil.copytree(ROOT / "examples", project.folder, dirs_exist_ok=True)
    before = set(sys.modules)

    def follow(part):
        assert blocks(part)
        for language, text in blocks(part):
            named = re.match(r"# (\S+\.\w+)\n", text)
            text = text[named.end() :] if named and language in ("text", "diff") else text
            text = edited(project.folder / named[1], text) if language == "diff" else text
            path = project.write(named[1] if named else f"example.{language}", text)
            if language == "console":
                replay(project, text)
            elif language == "latex":
                check_excerpt(project, *text.removeprefix("% ").split("\n", 1))
            elif language == "python" and not named:
                subprocess.run([sys.executable, path], cwd=project.folder, env=os.environ | project.env, check=True)
            elif language == "yaml":
                check_settings(project, path)

    yield follow
    for name in {path.stem for path in project.folder.glob("*.py")} - before:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != RECIPES and "```yaml" in page.read_text()], ids=lambda page: page.name
)
def test_examples(page, follow):
    follow(page.read_text())


def recipes(*, after_the_tutorial):
    """The sections of the recipes that are typed in the tutorial's folder, or else all the others."""
    sections = re.split(r"^## ", RECIPES.read_text(), flags=re.MULTILINE)[1:]
    return "".join(each for each in sections if ("[tutorial's](tutorial.md) folder" in each) == after_the_tutorial)


@pytest.mark.slow
def test_the_recipes_that_need_no_model(follow):
    follow(recipes(after_the_tutorial=False))


@pytest.mark.slow
def test_the_recipes_that_go_on_from_the_tutorial(follow):
    follow(TUTORIAL.read_text().split("## 6.")[0])
    follow(recipes(after_the_tutorial=True))


@every_page
def test_commands_and_flags_exist(page):
    commands = typer.main.get_command(app).commands
    shells = [text for language, text in blocks(page.read_text()) if language in ("sh", "console")]
    code = "".join(shells).splitlines()
    for line in [*code, *re.findall(r"`(sentlm [^`]*)`", page.read_text())]:
        if found := re.search(r"(?:^|\$ |bin/)sentlm ([a-z]+)([^#]*)", line):
            flags = {flag for parameter in commands[found[1]].params for flag in parameter.opts}
            assert set(re.findall(r"(?<![\w-])--[\w-]+", found[2])) <= flags, line


@every_page
def test_links(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}, target


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text().split("## Manual")[1]))
    assert listed == {page.name for page in PAGES[1:]}
