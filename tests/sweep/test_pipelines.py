"""Experiments that need others: which runs there are, what each is given, and what follows from tuning and edits."""

import itertools
import json
import random
import shutil
import sys

import pytest
import yaml

from sentlm.api import removal
from sentlm.errors import InputError
from sentlm.report.results.by_name import load_results
from sentlm.sweep.store.paths import Store
from tests.sweep.edits import edit, run, sweep_of

STEPS = """
    import json, pathlib

    def note(step):
        with open("calls.log", "a") as log:
            log.write(step + "\\n")

    def pre(half, lr, seed, output):
        note("pre")
        if lr < 0:
            raise ValueError("diverged")
        (output / "weights").write_text(json.dumps([half, lr, seed]))
        return {"dev_loss": abs(lr - (2 if half else 3)) + seed / 1e6}

    def score(pre):
        note("score")
        half, lr, seed = json.loads((pre.output / "weights").read_text())
        return {"test_f1": 100 * half + 10 * lr + seed}

    def mean(score, half):
        note("mean")
        return {"test_mean": sum(run.metrics["test_f1"] for run in score) / len(score), "seeds": len(score)}

    def fine(pre, width, seed, output):
        note("fine")
        (output / "weights").write_text(json.dumps([*json.loads((pre.output / "weights").read_text()), width, seed]))
        return {"dev_f1": -abs(width - 8)}

    def read(fine):
        note("read")
        return {"test_f1": 1, "weights": (fine.output / "weights").read_text()}

    def anything(a=0, b=0, c=0, seed=0):
        return {}

    def nothing():
        return {}
"""
CLASSES = """
    import sentlm

    class Absent(sentlm.Stage):
        def needs(self, catalogue):
            return {"data": sentlm.Input("data", missing="the data is absent")}

    class Both(sentlm.Stage):
        seed: int

        def run(self, context):
            weights = (context.upstream["pre"].artifact / "weights").read_text()
            return {"seen": f"{self.seed} {weights} {[run.metrics['test_f1'] for run in context.gathered('score')]}"}
"""
PRE = {
    "stage": "steps:pre",
    "grid": {"half": [True, False]},
    "tune": {"lr": [1, 2, 3]},
    "select": {"metric": "dev_loss", "mode": "min"},
    "repeats": 2,
}
SCORE = {"stage": "steps:score", "needs": ["pre"]}
MEAN = {"stage": "steps:mean", "gathers": ["score"]}
CHOSEN = {(True, 0): 120, (True, 1): 121, (False, 0): 30, (False, 1): 31}


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.write("steps.py", STEPS)
    project.write("classes.py", CLASSES)
    yield
    for name in ("steps", "classes"):
        sys.modules.pop(name, None)


def write(project, top=None, **experiments):
    project.write("s.yaml", {"experiments": experiments} | (top or {}))


def calls(project):
    """How often each step was done since the last call."""
    path = project.folder / "calls.log"
    steps = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return {step: steps.count(step) for step in steps}


def rows(project, experiment):
    results = sweep_of(project).results()
    return results[results["experiment"] == experiment]


def scored(project):
    return {(row.half, row.seed): row.test_f1 for row in rows(project, "score").itertuples()}


def reported(project, experiment):
    from sentlm.report.analysis.experiments import experiments_of
    from sentlm.report.results.by_name import open_source

    [results] = [one for one in experiments_of(open_source("s.yaml", project.store)) if one.name == experiment]
    return results


def clean(project):
    store = Store(project.store)
    return removal.delete(store, removal.leftovers(store, finished=False), finished=False)


def kept_weights(project):
    return sorted(json.loads(path.read_text()) for path in project.store.glob("artifacts/*/weights"))


@pytest.mark.parametrize(
    "protocol",
    [{}, {"protocol": "winner"}, {"protocol": "shortlist", "shortlist": {"size": 2, "audit": 1, "pilots": 1}}],
    ids=["full", "winner", "shortlist"],
)
def test_later_steps_run_only_for_the_chosen_setting(project, protocol):
    write(project, mean=MEAN, score=SCORE, pre=PRE | protocol)
    planned = sweep_of(project).plan()
    assert (planned.experiments["score"], planned.experiments["mean"]) == (4, 2)
    status = run(project)
    assert status.done == status.total
    made = calls(project)
    assert (made["score"], made["mean"]) == (4, 2)
    assert scored(project) == CHOSEN
    means = reported(project, "mean")
    assert means.compared == ["half"]
    assert [(entry.axes, entry.values("test_mean")) for entry in means.entries] == [
        ({"half": "true"}, [120.5]),
        ({"half": "false"}, [30.5]),
    ]
    assert [entry.setting for entry in reported(project, "pre").entries] == [{"lr": "2"}, {"lr": "3"}]

    assert {each.what for each in clean(project)} == {"steps:pre output that tuning passed over"}
    assert kept_weights(project) == [[False, 3, 0], [False, 3, 1], [True, 2, 0], [True, 2, 1]]
    assert (run(project).done, calls(project)) == (status.total, {})


def test_a_report_and_an_archive_have_only_the_chosen_runs(project):
    write(project, pre=PRE | {"protocol": "winner"}, score=SCORE, mean=MEAN)
    run(project)
    project.sentlm("report", "s.yaml", "--strict", "--tables-only")
    [row] = sweep_of(project).compare("experiment=score,half=true", "experiment=score,half=false").to_dict("records")
    assert row["difference"] == 90
    project.sentlm("export", "s.yaml")
    archived = load_results("s.zip")
    assert sorted(archived[archived["experiment"] == "score"]["test_f1"]) == sorted(CHOSEN.values())


def test_a_new_best_setting_moves_the_later_steps_and_a_cleaned_one_is_made_again(project):
    write(project, pre=PRE | {"tune": {"lr": [1, 4]}, "grid": {"half": [True]}}, score=SCORE)
    run(project)
    assert reported(project, "score").entries[0].values("test_f1") == [110, 111]
    clean(project)
    calls(project)
    write(project, pre=PRE | {"tune": {"lr": [1, 2, 4]}, "grid": {"half": [True]}}, score=SCORE)
    run(project)
    assert calls(project) == {"pre": 2, "score": 2}
    assert reported(project, "score").entries[0].values("test_f1") == [120, 121]
    write(project, pre=PRE | {"tune": {"lr": [4, 5]}, "grid": {"half": [True]}}, score=SCORE)
    run(project)
    assert calls(project) == {"pre": 4, "score": 2}
    assert reported(project, "score").entries[0].values("test_f1") == [140, 141]


def test_a_fix_to_the_last_step_reruns_it_alone_and_one_upstream_makes_all_stale(project):
    write(project, {"redo_minutes": 0}, pre=PRE, score=SCORE, mean=MEAN)
    run(project)
    calls(project)
    edit(project, "steps.py", '"seeds": len(score)', '"count": len(score)')
    assert project.plan("s.yaml")["stale"] == 2
    project.sentlm("redo", "s.yaml", "state=stale", "--yes")
    assert calls(project) == {"mean": 2}

    edit(project, "steps.py", "2 if half else 3", "1 if half else 3")
    project.sentlm("run", "s.yaml", status=1)
    status = project.status("s.yaml")
    assert (status["stale"], status["done"], status["total"], calls(project)) == (18, 0, 18, {})
    project.sentlm("redo", "s.yaml", "state=stale", "--yes")
    assert calls(project) == {"pre": 12, "score": 4, "mean": 2}
    assert scored(project) == CHOSEN | {(True, 0): 110, (True, 1): 111}


def test_tuning_chooses_without_a_setting_that_failed_and_blocks_later_steps_if_all_did(project):
    write(project, pre=PRE | {"tune": {"lr": [-1, 2, 3]}}, score=SCORE)
    status = run(project)
    assert (status.failed, status.pending, scored(project)) == (4, 0, CHOSEN)
    write(project, pre=PRE | {"tune": {"lr": [-1, -2]}}, score=SCORE, mean=MEAN)
    status = run(project)
    assert (status.pending, status.blocked_by) == (
        0,
        {"pre has no chosen setting: no setting has a dev_loss to win by": 6},
    )


@pytest.mark.parametrize("protocol", ["full", "winner"])
def test_a_tuned_step_follows_a_tuned_step(project, protocol):
    fine = {"stage": "steps:fine", "needs": ["pre"], "tune": {"width": [4, 8]}, "select": {"metric": "dev_f1"}}
    read = {"stage": "steps:read", "needs": ["fine"]}
    write(project, pre=PRE | {"protocol": protocol}, fine=fine | {"protocol": protocol}, read=read)
    total = sweep_of(project).plan().total
    status = run(project) if protocol == "full" else sweep_of(project).run(workers=1, only="read")
    assert status.done == status.total == total == sum(calls(project).values())
    assert sorted(map(json.loads, rows(project, "read")["weights"])) == [
        [half, lr, seed, 8, seed] for half, lr in ((False, 3), (True, 2)) for seed in (0, 1)
    ]
    assert [entry.setting for entry in reported(project, "fine").entries] == [{"width": "8"}] * 2


def test_an_output_that_is_lost_is_made_again_with_all_that_read_it(project):
    write(project, pre=PRE | {"tune": {"lr": [2]}, "grid": {"half": [True]}, "repeats": 1}, score=SCORE)
    run(project)
    shutil.rmtree(project.store / "artifacts")
    calls(project)
    write(
        project,
        **yaml.safe_load((project.folder / "s.yaml").read_text())["experiments"],
        more=SCORE | {"reads": ["s.yaml"]},
    )
    run(project)
    assert calls(project) == {"pre": 1, "score": 2}


def test_a_class_finds_earlier_runs_in_its_context_and_missing_data_blocks_all_that_follows(project):
    both = {"stage": "classes:Both", "needs": ["pre"], "gathers": ["score"], "params": {"half": True}}
    after = {"stage": "steps:nothing", "needs": ["absent"]}
    write(project, pre=PRE, score=SCORE, both=both, absent={"stage": "classes:Absent"}, after=after)
    assert run(project).blocked_by == {"the data is absent": 2}
    assert list(rows(project, "both")["seen"]) == ["0 [true, 2, 0] [120, 121]", "1 [true, 2, 1] [120, 121]"]


TRAIN = """
    import json, os, pathlib, sys

    lr, seed, output, checkpoints, metrics = sys.argv[1:]
    pathlib.Path(checkpoints, "last").write_text(lr)
    pathlib.Path(output, "weights").write_text(f"{lr} {seed}")
    os.symlink(f"{output}/weights", f"{output}/best")
    os.symlink(f"{checkpoints}/last", f"{output}/last")
    json.dump({"dev_loss": abs(float(lr) - 3)}, open(metrics, "w"))
"""
JOIN = """
    import json, pathlib, sys

    metrics, lr, *paths = sys.argv[1:]
    outputs, earlier = paths[: len(paths) // 2], paths[len(paths) // 2 :]
    texts = [pathlib.Path(output, name).read_text() for output in outputs for name in ("best", "last")]
    losses = [round(json.load(open(path))["dev_loss"], 2) for path in earlier]
    json.dump({"seen": " | ".join([lr, *texts, *map(str, losses)])}, open(metrics, "w"))
"""


def test_commands_are_given_outputs_metrics_and_the_chosen_setting_as_it_was_typed(project):
    project.write("train.py", TRAIN)
    project.write("join.py", JOIN)
    project.write(
        "s.yaml",
        """
        experiments:
          pre:
            command: [python, -S, train.py, "{lr}", "{seed}", "{output}", "{checkpoints}", "{metrics}"]
            tune: {lr: [1, 3.10]}
            select: {metric: dev_loss, mode: min}
            repeats: 2
          each:
            needs: [pre]
            command: [python, -S, join.py, "{metrics}", "{pre.lr}", "{pre.output}", "{pre.metrics}"]
            repeats: 1
          all:
            gathers: [pre]
            command: [python, -S, join.py, "{metrics}", "{pre.lr}", "{pre.output}", "{pre.metrics}"]
        """,
    )
    assert run(project).done == 6
    assert list(rows(project, "each")["seen"]) == ["3.10 | 3.10 0 | 3.10 | 0.1"]
    assert list(rows(project, "all")["seen"]) == ["3.10 | 3.10 0 | 3.10 | 3.10 1 | 3.10 | 0.1 | 0.1"]
    assert len(clean(project)) == 2


RETRIED = """
    import json, os, pathlib, sys

    with open(pathlib.Path(sys.argv[1], "lines"), "a") as lines:
        lines.write("one more\\n")
    if not os.path.exists("mended"):
        sys.exit("broken")
    json.dump({"lines": len(pathlib.Path(sys.argv[1], "lines").read_text().splitlines())}, open(sys.argv[2], "w"))
"""


@pytest.mark.parametrize("resumes", [False, True])
def test_an_attempt_starts_with_an_empty_output_unless_it_resumes_in_it(project, resumes):
    project.write("train.py", RETRIED)
    write(project, e={"command": ["python", "-S", "train.py", "{output}", "{metrics}"], "resumes_in_output": resumes})
    assert run(project).failed == 1
    assert not list(project.store.glob("artifacts/*"))
    project.write("mended", "")
    sweep_of(project).resume(workers=1)
    [lines] = project.store.glob("artifacts/*/lines")
    assert (len(lines.read_text().splitlines()) > 1) == resumes


def pairs_in(manifest, later):
    """For each cell of an experiment, its axes and those of each run that it needs."""
    [block] = [block for block in manifest.experiments if block.experiment == later]
    for cell in range(len(block.ids)):
        needs = manifest.requirements_at(block, cell).needs
        yield (
            block.varied(cell),
            {name: manifest.runs[run_id][0].varied(manifest.runs[run_id][1]) for name, run_id in needs.items()},
        )


@pytest.mark.parametrize("seed", range(25))
def test_the_runs_are_the_natural_join_of_the_grids(plan, seed):
    chance = random.Random(seed)

    def grid():
        return {name: [1, 2, 3] for name in "abc" if chance.random() < 0.5}

    def cells(axes, repeats=None):
        axes = axes | ({"seed": range(repeats)} if repeats else {})
        return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]

    first, second, repeats = grid(), grid(), chance.choice([None, 2])
    own = {name: chance.sample(values, 2) for name, values in grid().items()}
    last = {"stage": "steps:anything", "grid": own, "needs": ["first"], "gathers": ["second"]}
    earlier = {"stage": "steps:anything", "repeats": repeats}
    experiments = {"first": earlier | {"grid": first}, "second": earlier | {"grid": second, "reads": ["steps.py"]}}
    expected = [
        (mine | one | other, {"first": one} | {f"second/{s.get('seed', 0)}": other | s for s in cells({}, repeats)})
        for mine, one, other in itertools.product(cells(own), cells(first, repeats), cells(second))
        if all(x[name] == y[name] for x, y in itertools.combinations([mine, one, other], 2) for name in x.keys() & y)
    ]
    planned = pairs_in(plan({"experiments": experiments | {"last": last}}), "last")
    assert sorted(json.dumps(pair, sort_keys=True) for pair in planned) == sorted(
        json.dumps(pair, sort_keys=True) for pair in expected
    )


def test_an_axis_can_be_kept_apart_picked_or_excluded(plan):
    first = {"stage": "steps:anything", "grid": {"a": [1, 2], "b": [1, 2]}}
    last = {"stage": "steps:anything", "needs": ["first"], "grid": {"a": [7], "first.a": [1, 2]}}
    manifest = plan({"experiments": {"first": first, "last": last | {"exclude": [{"first.a": 1, "b": 2}]}}})
    assert [needs["first"] for _, needs in pairs_in(manifest, "last")] == [
        {"a": 1, "b": 1},
        {"a": 2, "b": 1},
        {"a": 2, "b": 2},
    ]
    assert manifest.blocks[1].arguments_of(2) == {"a": 7, "b": 2, "c": 0, "seed": 0}
    manifest = plan(
        {"experiments": {"first": first, "last": {"stage": "steps:nothing", "needs": ["first"], "params": {"b": 2.0}}}}
    )
    assert [needs["first"] for _, needs in pairs_in(manifest, "last")] == [{"a": 1, "b": 2}, {"a": 2, "b": 2}]
    assert manifest.blocks[1].arguments_of(0) == {}


ANY = {"stage": "steps:anything"}
ECHO = ["echo", "{metrics}"]


@pytest.mark.parametrize(
    ("experiments", "message"),
    [
        ({"x": ANY | {"needs": ["x"]}}, "x.needs: this is a cycle: x needs x"),
        ({"x": ANY | {"needs": ["y"]}, "y": ANY | {"gathers": ["x"]}}, "y.gathers: this is a cycle: x needs y needs x"),
        ({"pre": PRE, "x": ANY | {"needs": ["per"]}}, "x.needs: unknown experiment 'per'"),
        ({"pre": PRE, "x": SCORE | {"gathers": ["pre"]}}, "named twice"),
        ({"pre": PRE | {"select": None}, "x": SCORE}, "no setting is chosen. Add `select`"),
        ({"pre": PRE, "x": SCORE | {"grid": {"half": [1]}}}, r"x.grid.half: half=1 matches no run of pre.*`pre.half`"),
        ({"pre": PRE, "x": SCORE | {"repeats": 3}}, "x.repeats: seed=2 matches no run of pre"),
        ({"pre": PRE, "x": SCORE | {"grid": {"pre.lr": [1]}}}, "tuning chooses pre.lr"),
        ({"pre": PRE, "x": SCORE | {"params": {"pre": 1}}}, "x.params.pre: pre is the experiment that this one needs"),
        ({"pre": PRE, "x": SCORE | {"exclude": [{"hlaf": True}]}}, "unknown axis 'hlaf'"),
        ({"x": {"stage": "steps:score"}}, "needs the parameter 'pre'"),
        (
            {"x": ANY | {"repeats": 2}, "y": ANY | {"repeats": 3}, "z": ANY | {"needs": ["x", "y"]}},
            "y has seed=2, and x has not. Give both the same `repeats`",
        ),
        (
            {
                "x": ANY | {"grid": {"zip": {"a": [1, 2], "b": [1, 2]}}},
                "y": ANY | {"needs": ["x"], "params": {"a": 1, "b": 2}},
            },
            "no run of x has a=1.* b=2",
        ),
        ({"pre": PRE, "x": {"command": [*ECHO, "{pre.output}"]}}, "placeholder 'pre.output'"),
        ({"pre": PRE, "x": {"command": [*ECHO, "{pre.outptu}"], "needs": ["pre"]}}, "Did you mean 'pre.output'"),
        ({"x": {"command": ECHO}, "y": {"command": [*ECHO, "{x.output}"], "needs": ["x"]}}, "nothing behind it"),
        ({"x": {"command": ECHO, "resumes_in_output": True}}, r"resumes_in_output: .*no \{output\}"),
        (
            {"pre": PRE, "x": {"command": ["echo"], "metrics_file": "{pre.output}/{id}.json", "needs": ["pre"]}},
            "only for reading",
        ),
        ({"pre": PRE, "x": {"stage": "probe", "needs": ["pre"]}}, "only as an encoder"),
        (
            {
                "pre": PRE,
                "x": {
                    "stage": "steps:fine",
                    "needs": ["pre"],
                    "tune": {"width": [1, 2, 3]},
                    "select": {"metric": "dev_f1"},
                }
                | {"protocol": "shortlist", "shortlist": {"size": 2}},
            },
            "before pre.lr is chosen. Use `protocol: winner`",
        ),
        ({f"e{n}": ANY | {"needs": [f"e{n + 1}"] * (n < 400)} for n in range(401)}, "at most 100 steps"),
    ],
)
def test_what_cannot_work_is_refused_when_planning(plan, experiments, message):
    with pytest.raises(InputError, match=message):
        plan({"experiments": experiments})


def test_the_axes_of_earlier_steps_count_towards_the_limit(plan):
    many = {"range": [0, 1000]}
    experiments = {"x": ANY | {"grid": {"a": many}}, "y": ANY | {"grid": {"b": many}, "needs": ["x"]}}
    with pytest.raises(InputError, match="more than 5,000 runs"):
        plan({"experiments": experiments, "max_runs": 5000})
