"""A plan parses only the files that were edited since the launch, and comes out the same as if it parsed them all."""

import ast

import pytest

from sentlm.sweep.user_code import outline
from tests.sweep.edits import edit, run, sweep_of

FILES = {
    "cells.py": "from helper import scaled\nimport odd\n\ndef work(x):\n    return {'f1': scaled(x)}\n",
    "helper.py": "def scaled(x):\n    return x * 10\n",
    "odd.py": "HALF_A_PAIR = '\\ud800'\n",
}


@pytest.fixture
def planned(project, monkeypatch):
    """After a launch, gives the changes that a new process would find in a plan, and the files that it would parse."""
    for name, text in FILES.items():
        project.write(name, text)
    project.write("s.yaml", {"experiments": {"e": {"stage": "cells:work", "grid": {"x": [1]}}}})
    run(project)
    parse = ast.parse

    def plan():
        sources = []
        with monkeypatch.context() as patched:
            patched.setattr(outline, "known", {})
            patched.setattr(ast, "parse", lambda source, *more: sources.append(source) or parse(source, *more))
            changes = sweep_of(project).plan().staleness.changes
        return changes, {name for name in FILES if (project.folder / name).read_bytes() in sources}

    return plan


def test_only_edited_files_and_those_that_json_cannot_hold_are_parsed_again(project, planned):
    assert planned() == ([], {"odd.py"})
    edit(project, "helper.py", "10", "20")
    assert planned() == (["scaled() in helper.py"], {"helper.py", "odd.py"})


@pytest.mark.parametrize("content", [b"", b'{"a": {"b": {"names": 1}}}', b'{"\xff'])
def test_a_damaged_cache_is_passed_over(project, planned, content):
    [path] = (project.store / "cache").iterdir()
    path.write_bytes(content)
    assert planned() == ([], set(FILES))
