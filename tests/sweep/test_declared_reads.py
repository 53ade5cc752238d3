"""A path under `reads`, or in a command, is filled in as the run itself is given it."""

import pytest

from sentlm.errors import InputError
from tests.sweep.edits import edit, run, scores, sweep_of


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def write(project, command, more=""):
    project.write("s.yaml", f"experiments:\n  e:\n    command: {command}\n    grid: {{lr: [1e-5]}}\n    {more}\n")


def test_a_number_is_spelt_as_it_was_typed_in_reads_and_in_arguments(project):
    project.write("t.sh", 'echo "{\\"test_f1\\": $(cat "$(echo d)/$1"*)$(cat "$2")}" > "$3"')
    project.write("d/1e-5", "1")
    project.write("named-1e-5.txt", "2")
    write(project, '[sh, t.sh, "{lr}", "named-{lr}.txt", "{metrics}"]', 'reads: ["d/{lr}"]')
    run(project)
    assert scores(project) == [12]
    for name, expected in (("d/1e-5", 72), ("named-1e-5.txt", 77)):
        project.write(name, "7")
        assert sweep_of(project).plan().stale == 1, name
        run(project)
        assert scores(project) == [expected]


def test_a_script_that_is_named_after_a_number_is_followed(project):
    project.write("t-1e-5.sh", "echo '{\"test_f1\": 1}' > $1")
    write(project, '[sh, "t-{lr}.sh", "{metrics}"]')
    run(project)
    edit(project, "t-1e-5.sh", ": 1", ": 2")
    assert sweep_of(project).plan().staleness.changes == ["t-1e-5.sh"]


def test_a_dotted_axis_reaches_into_its_mapping(project):
    project.write("dotted_reader.py", "def stage(data={}):\n    return {'test_f1': len(data)}")
    project.write("a.txt", "1")
    experiment = {"stage": "dotted_reader:stage", "grid": {"data.name": ["a"]}, "reads": ["{data.name}.txt"]}
    project.write("s.yaml", {"experiments": {"e": experiment}})
    project.sentlm("run", "s.yaml")
    project.write("a.txt", "2")
    assert project.plan("s.yaml")["stale"] == 1


def test_an_axis_that_the_step_is_not_given_is_refused(project):
    project.write("a.txt", "")
    first = {"command": ["echo", "{x}", "{metrics}"], "grid": {"x": ["a"]}}
    second = {"command": ["echo", "{metrics}"], "needs": ["first"], "reads": ["{x}.txt"]}
    project.write("s.yaml", {"experiments": {"first": first, "second": second}})
    with pytest.raises(InputError, match=r"reads.*x is an axis of an earlier step"):
        sweep_of(project).plan()
