"""Renaming, and adding an option at its default, rerun nothing. `plan` says why other runs are new."""

import sys

import pytest

from sentlm.errors import InputError
from tests.sweep.edits import calls, edit, run, scores, sweep_of

SCRIPT = """
    import argparse, json

    parser = argparse.ArgumentParser()
    for flag in ("--alpha", "--beta", "--dropout"):
        parser.add_argument(flag, type=float, default=0)
    parser.add_argument("--half", action="store_true")
    parser.add_argument("out")
    given = parser.parse_args()
    with open("calls.log", "a") as log:
        log.write("call\\n")
    json.dump({"test_f1": given.alpha + 10 * given.beta + 100 * given.dropout + given.half / 2}, open(given.out, "w"))
"""


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.write("train.py", SCRIPT)
    yield
    for name in ("first", "second"):
        sys.modules.pop(name, None)


def experiment(alpha="alpha", beta="beta", start=("train.py",), more=(), **keys):
    command = ["python", "-S", *start, "--alpha", f"{{{alpha}}}", f"--beta={{{beta}}}", *more, "{metrics}"]
    return {"command": command, "grid": {alpha: [1, 2]}, "params": {beta: 3}} | keys


def write(project, **experiments):
    project.write("s.yaml", {"experiments": experiments})


def why_new(project):
    return [str(runs) for runs in sweep_of(project).plan().why_new]


def test_renamed_axes_and_a_renamed_script_keep_their_results_until_the_script_is_edited(project):
    write(project, e=experiment())
    run(project)
    assert calls(project) == 2
    write(project, e=experiment(alpha="smoothing"))
    assert why_new(project) == [
        "e: 2 runs, since the parameter alpha is gone and smoothing is new "
        "(if it is the same, add `renamed: {alpha: smoothing}`)."
    ]
    (project.folder / "train.py").rename(project.folder / "fit.py")
    write(project, e=experiment(start=["fit.py"]))
    assert "add `renamed: {train.py: fit.py}`" in project.sentlm("plan", "s.yaml").stdout

    renamed = {"alpha": "smoothing", "beta": "alpha", "train.py": "fit.py"}
    write(project, e=experiment("smoothing", "alpha", ["fit.py"], renamed=renamed))
    assert (run(project).done, calls(project), scores(project)) == (2, 0, [31, 32])
    assert list(sweep_of(project).results()["smoothing"]) == [1, 2]
    edit(project, "fit.py", "10 * given.beta", "20 * given.beta")
    assert (sweep_of(project).status().stale, sweep_of(project).plan().stale) == (2, 2)
    run(project)
    assert (calls(project), scores(project)) == (2, [61, 62])


def test_a_renamed_module_function_and_step_keep_their_results(project):
    functions = "def make(x, output):\n    return {'n': x}\n\ndef use(**unread):\n    return {}\n"
    project.write("first.py", functions)
    later = experiment(start=["-m", "train"], needs=["pre"], env={"MODEL": "{pre.output}"})
    write(project, pre={"stage": "first:make", "grid": {"x": [1]}}, later=later)
    assert run(project).done == 3
    (project.folder / "first.py").rename(project.folder / "second.py")
    (project.folder / "train.py").rename(project.folder / "fit.py")
    pretrain = {"stage": "second:make", "grid": {"x": [1]}, "renamed": {"first:make": "second:make"}}
    later = experiment(start=["-m", "fit"], needs=["pretrain"], env={"MODEL": "{pretrain.output}"})
    write(project, pretrain=pretrain, later=later | {"renamed": {"train": "fit", "pre": "pretrain"}})
    assert (sweep_of(project).plan().done, why_new(project)) == (3, [])


@pytest.mark.parametrize(
    "passed",
    [
        {"more": ["--dropout", "{dropout}"]},
        {"more": ["--dropout={dropout}"]},
        {"options": {"--dropout": "{dropout}"}},
    ],
)
def test_an_option_that_is_added_runs_only_away_from_its_default(project, passed):
    write(project, e=experiment())
    run(project)
    calls(project)
    grown = experiment(**passed, grid={"alpha": [1, 2], "dropout": [0.0, 0.5]})
    write(project, e=grown)
    assert why_new(project) == [
        "e: 4 runs, since the parameter dropout is new "
        "(to keep the earlier runs, give their value as `added: {dropout: VALUE}`)."
    ]
    undeclared = sweep_of(project).plan().total
    write(project, e=grown | {"added": {"dropout": 0}})
    assert (run(project).done, calls(project), scores(project)) == (undeclared, 2, [31, 81, 32, 82])
    write(project, e=grown)  # away from the default, an id does not depend on `added`
    assert sweep_of(project).plan().done == 2


def test_plan_says_why_runs_are_new(project):
    write(project, e=experiment(exclude=[{"alpha": 2}]), later=experiment(needs=["e"], grid={}, more=["--half"]))
    assert why_new(project) == []
    run(project)
    for changed, expected in [
        (experiment(grid={"alpha": [1, 5, 6]}), "e: 2 runs, since alpha has the new values 5, 6."),
        (experiment(params={"beta": 4}), "e: 2 runs, since beta was 3 and is 4."),
        (experiment(version=2), "e: 2 runs, since its version was 1 and is 2."),
        (experiment(more=["--dropout=1"]), "e: 2 runs, since the command now has --dropout=1."),
    ]:
        write(project, e=changed)
        assert why_new(project) == [expected]
    later = experiment(needs=["e"], grid={}, more=["--half"])
    write(project, e=experiment(grid={"alpha": [1]}, version=2), later=later, more=experiment(more=["--dropout=1"]))
    assert why_new(project)[1:] == [
        "later: 1 run, since a run of e that it needs is new.",
        "more: 2 runs, since the experiment is new.",
    ]
    write(project, e=experiment(grid={"alpha": [1]}), later=later)
    edit(project, "train.py", "10 * given.beta", "20 * given.beta")
    assert why_new(project) == []  # they are stale


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"renamed": {"old": "alhpa"}}, "e.renamed: unknown new name 'alhpa'. Did you mean 'alpha'"),
        ({"renamed": {"beta": "alpha"}}, "beta became alpha, and is still in use"),
        ({"renamed": {"a": "alpha", "b": "alpha"}}, "both a and b became alpha"),
        ({"more": ["b.csv"], "renamed": {"a.csv": "b.csv"}}, "unknown new name 'b.csv'"),
        ({"added": {"dropout": 0}}, "e.added: unknown parameter 'dropout'"),
        ({"more": ["{alpha}-{beta}"], "added": {"beta": 3}}, "holds more than beta"),
    ],
)
def test_a_declaration_that_could_join_different_runs_is_refused(plan, keys, message):
    with pytest.raises(InputError, match=message):
        plan({"experiments": {"e": experiment(**keys)}})
