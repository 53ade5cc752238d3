"""Keys and overrides that could change nothing are refused."""

import pytest

from sentlm.errors import InputError

COMMAND = ["python", "train.py", "{metrics}"]
DRAWS = "import json, random, sys\njson.dump({'drawn': random.random()}, open(sys.argv[1], 'w'))"
SWEEP = """
vars: {name: one, optimizer: {lr: 1}, spare: 0}
encoders: {mine: {model: bert-base-uncased}}
experiments:
  first: {stage: "tests.cells:echo", params: {name: "${vars.name}", lr: "${vars.optimizer.lr}", encoder: bert}}
"""


@pytest.mark.parametrize(
    "seeds",
    [
        {"repeats": 4},
        {"repeats": 4, "own_seed": False},
        {"grid": {"seed": [1, 2]}},
        {"params": {"seed": 1}},
        {"repeats": 4, "metrics_file": "{checkpoints}/{seed}.json"},
    ],
)
def test_seeds_that_a_command_is_not_given(plan, project, seeds):
    project.write("train.py", DRAWS)
    with pytest.raises(InputError, match=r"e.command: it has no \{seed\}.*own_seed: true"):
        plan({"experiments": {"e": {"command": COMMAND} | seeds}})


def test_a_script_may_say_that_it_draws_its_own_seed(project):
    project.write("train.py", DRAWS)
    project.write("sweep.yaml", {"experiments": {"e": {"command": COMMAND, "repeats": 3, "own_seed": True}}})
    project.sentlm("run", "sweep", "--workers", 1)
    assert len({record["metrics"]["drawn"] for record in project.records().values()}) == 3


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({"command": [*COMMAND, "{seed}"], "repeats": 2, "own_seed": True}, "e.own_seed: the command is given"),
        ({"stage": "tests.cells:echo", "repeats": 2, "own_seed": True}, "e.own_seed: only a `command`"),
        ({"stage": "tests.cells:echo", "shortlist": {"size": 2}}, "e.shortlist: .* Add `protocol: shortlist`"),
    ],
)
def test_a_key_of_an_experiment(plan, project, experiment, message):
    project.write("train.py", DRAWS)
    with pytest.raises(InputError, match=message):
        plan({"experiments": {"e": experiment}})


FUNCTIONS = """
import functools

def swallows(lr, **rest): return {"lr": lr}
def passes_on(lr, **rest): return dict(lr=lr, **rest)
def reads_inside(lr, **rest): return {name: rest[name] for name in ["seed"]}
def reads_locals(lr, **rest): return locals()["rest"]

@functools.wraps(swallows)
def wrapped(**given): return swallows(**given) | {"seed": given["seed"]}
"""


@pytest.mark.parametrize("given", [{"repeats": 3}, {"grid": {"width": [1, 2]}}, {"tune": {"width": [1, 2]}}])
def test_a_parameter_that_a_function_takes_and_never_reads(plan, project, given):
    project.write("loose.py", FUNCTIONS)
    with pytest.raises(InputError, match=r"swallows never reads \*\*rest, so it would ignore (seed|width)"):
        plan({"experiments": {"e": {"stage": "loose:swallows", "params": {"lr": 1}} | given}})


@pytest.mark.parametrize("function", ["passes_on", "reads_inside", "reads_locals", "wrapped"])
def test_a_function_that_reads_its_other_keywords_takes_any(plan, project, function):
    project.write("loose.py", FUNCTIONS)
    manifest = plan({"experiments": {"e": {"stage": f"loose:{function}", "params": {"lr": 1}, "repeats": 3}}})
    assert len(manifest.runs) == 3


CLASSES = """
import sentlm

class Source(sentlm.Stage):
    seed: int

class Unseeded(sentlm.Stage):
    outside_id = frozenset({"seed"})
    size: int
    seed: int

class SeededUpstream(Unseeded):
    def needs(self, catalogue):
        return {"source": Source(seed=self.seed)}
"""


def test_repeats_of_a_class_that_are_all_one_run(plan, project):
    project.write("classes.py", CLASSES)
    experiment = {"grid": {"size": [1, 2]}, "repeats": 3}
    with pytest.raises(InputError, match=r"e.repeats: every seed gives the same run"):
        plan({"experiments": {"e": experiment | {"stage": "classes:Unseeded"}}})
    manifest = plan({"experiments": {"e": experiment | {"stage": "classes:SeededUpstream"}}})
    assert len(set(manifest.blocks[0].ids)) == 6


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("vars.nmae=stage2", "Did you mean 'name'"),
        ("vars.nmae={command: 1}", "Did you mean 'name'"),
        ("vars.optimizer.rl=2", r"no \$\{vars.optimizer.rl\}"),
        ("vars.spare=2", r"no \$\{vars.spare\}"),
        ("experiments.frist.params.name=backstage", "Did you mean 'first'"),
        ("experiments.frist.stage=stages:work", "Did you mean 'first'"),
        ("encoders.mien.model=roberta-base", "Did you mean 'mine'"),
    ],
)
def test_an_override(plan, override, message):
    with pytest.raises(InputError, match=message):
        plan(SWEEP, override)


def test_overrides_that_have_an_effect(plan):
    manifest = plan(
        SWEEP,
        "vars.name=stage2",
        "vars.optimizer={lr: 3}",
        "vars.added=7",
        "encoders.bert.model=bert-base-cased",
        "experiments.second={stage: 'tests.cells:echo'}",
        "experiments.second.params.n=${vars.added}",
    )
    assert [block.params for block in manifest.blocks] == [{"name": "stage2", "lr": 3, "encoder": "bert"}, {"n": 7}]


def test_dropping_an_experiment_that_is_not_included(plan, project):
    project.write("base.yaml", SWEEP)
    with pytest.raises(InputError, match=r"sweep.yaml:2: .* drops nothing.*Did you mean 'first'"):
        plan("include: [base.yaml]\nexperiments: {frist: null}")
