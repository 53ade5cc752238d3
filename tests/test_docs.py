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
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def replay(project, transcript):
    """Run each `$` line. The lines below it must be among those that it prints."""
    for step in transcript.split("$ ")[1:]:
        command, *expected = step.splitlines()
        done = project.sentlm(*shlex.split(command)[1:], status=None)
        assert done.returncode == 0 or (done.returncode == 1 and "failed" in step), done.stdout + done.stderr
        printed = {line.rstrip() for line in (done.stdout + done.stderr).splitlines()}
        assert set(expected) <= printed | {""}, done.stdout + done.stderr


def check_excerpt(project, excerpt):
    """The first line names a file that was written, and the rest are in it. Scores may differ between processors."""

    def without_scores(text):
        return re.sub(r"\d+\.\d+", "SCORE", text)

    name, lines = excerpt.removeprefix("% ").split("\n", 1)
    assert without_scores(lines) in without_scores((project.folder / name).read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if "```yaml" in page.read_text()], ids=lambda page: page.name)
def test_examples(page, project, monkeypatch):
    """A block that starts with `# name.ext` is a file. Sweeps plan, profiles load, and the rest runs."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (project.folder / "analysis").symlink_to(ROOT / "analysis")
    shutil.copytree(ROOT / "examples", project.folder, dirs_exist_ok=True)
    checked, before = 0, set(sys.modules)
    for language, text in blocks(page):
        named = re.match(r"# (\S+\.\w+)\n", text)
        text = text[named.end() :] if named and language == "text" else text
        path = project.write(named[1] if named else f"example.{language}", text)
        if language == "console":
            replay(project, text)
        elif language == "latex":
            check_excerpt(project, text)
        elif language == "python" and not named:
            subprocess.run([sys.executable, path], cwd=project.folder, env=os.environ | project.env, check=True)
        elif language == "yaml":
            keys = set(yaml.safe_load(text))
            if keys & {"experiments", "include"}:
                assert make_plan(
                    sweep_file.load(str(path)), Store(project.store), None, load_profile(None)
                ).manifest.runs
            elif "partition" in keys:
                assert load_profile(str(path)).resources["partition"]
            elif "placements" in keys:
                assert load_profile(str(path)).resources["placements"]
            elif keys & {"tables", "figures", "comparisons", "correlations", "findings", "labels"}:
                assert report_file.load(path)
            else:
                assert not keys - {"encoders", "datasets", "vars"}, "an example that nothing checks"
            checked += 1
    for name in {path.stem for path in project.folder.glob("*.py")} - before:
        sys.modules.pop(name, None)
    assert checked


@every_page
def test_commands_and_flags_exist(page):
    commands = typer.main.get_command(app).commands
    code = [line for language, text in blocks(page) if language in ("sh", "console") for line in text.splitlines()]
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
