"""Random edits, reverts, data changes, stops and runs, in two projects that share a store."""

import random

import pytest

from sentlm.api import status
from sentlm.sweep.store.paths import Store
from tests.support import Project
from tests.sweep.edits import calls, sweep_of

STAGES = """
import json, os, random
from sentlm import Stage
from model import gain

def note():
    with open(os.environ["CALLS"], "a") as log:
        log.write("run\\n")

class Pre(Stage):
    def run(self, context):
        note()
        context.artifact.mkdir(parents=True)
        (context.artifact / "w").write_text(str({pre} + random.random()))  {comment}
        return {{}}

class Fit(Stage):
    corpus: str
    lr: int
    seed: int

    def needs(self, catalogue):
        return {{"pre": Pre()}}

    def run(self, context):
        note()
        weight = float((context.upstream["pre"].artifact / "w").read_text())
        half = gain(weight) + float(open(os.path.join(os.path.dirname(__file__), self.corpus + ".txt")).read())
        saved = [folder / "half" for folder in context.earlier_checkpoints]
        first = json.loads(saved[0].read_text()) if saved else half
        if os.path.exists(os.environ["STOP"]) and self.lr == 1:
            context.checkpoints.mkdir(parents=True)
            (context.checkpoints / "half").write_text(json.dumps(first))
            raise RuntimeError("stopped half-way")
        total = first + half
        return {{"dev_f1": -abs(int(total) % 2 + 1 - self.lr), "test_f1": total + random.random()}}
"""
MODEL = "def gain(x):\n    {log}\n    return x * {gain}\n\ndef unused():\n    return {unused}\n"
SWEEP = {
    "experiments": {
        "e": {
            "stage": "stages:Fit",
            "grid": {"corpus": ["a", "b"]},
            "tune": {"lr": [1, 2]},
            "select": {"metric": "dev_f1"},
            "repeats": 2,
            "protocol": "winner",
        }
    }
}
REAL = {"pre": [1, 2], "gain": [3, 4], "a": [10, 11], "b": [20, 21]}
HARMLESS = {"comment": ["", "# so"], "log": ["pass", "print(x)"], "unused": [0, 1]}


def write(project, state):
    project.write("stages.py", STAGES.format(**state))
    project.write("model.py", MODEL.format(**state))
    project.write("s.yaml", SWEEP)
    for corpus in "ab":
        project.write(f"{corpus}.txt", str(state[corpus]))


def reported(project):
    """The scores of the runs that tuning wants. A setting that won while another had failed has left some more."""
    wanted = status.latest(str(project.folder / "s.yaml"), Store(project.store)).state.done
    rows = sweep_of(project).results()
    rows = rows[rows.id.isin(list(wanted)) & (rows.experiment == "e")]
    return sorted(zip(rows.corpus, rows.lr, rows.seed, rows.test_f1, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_every_run_gives_the_results_of_a_fresh_store(project, monkeypatch, seed):
    monkeypatch.setenv("CALLS", str(project.folder / "calls.log"))
    monkeypatch.setenv("STOP", str(stop := project.folder / "stop"))
    draw = random.Random(seed)
    states = {
        Project(project.folder / name, project.store): {key: values[0] for key, values in (REAL | HARMLESS).items()}
        for name in "pq"
    }
    in_a_fresh_store, launched = {}, set()
    for _ in range(10):
        one, state = draw.choice(list(states.items()))
        for key in draw.sample([*REAL, *HARMLESS], 2):
            state[key] = draw.choice((REAL | HARMLESS)[key])
        write(one, state)
        sweep = sweep_of(one)
        go_on = sweep.resume if one in launched and draw.random() < 0.5 else sweep.run
        launched.add(one)
        if draw.random() < 0.3:
            stop.touch()
            go_on(workers=1)
            stop.unlink()
            continue
        calls(project)
        ended = go_on(workers=1)
        done = calls(project)
        assert ended.done == ended.total
        content = tuple(state[key] for key in REAL)
        if content in in_a_fresh_store:
            assert done == 0
        else:
            fresh = Project(project.folder / f"fresh{len(in_a_fresh_store)}")
            write(fresh, state)
            sweep_of(fresh).run(workers=1)
            in_a_fresh_store[content] = reported(fresh)
        assert reported(one) == in_a_fresh_store[content]
        assert sum(seed == 1 for _, _, seed, _ in reported(one)) == 2
