"""An encoder that another experiment makes gives the vectors that its folder gives as a model of its own."""

import json
import sys

import numpy as np
import pytest

from sentlm.api.planning import load_profile, make_plan
from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store.paths import Store
from tests.sweep.edits import run, sweep_of
from tests.tiny import WORDS, tiny_bert

COPY = """
    import shutil

    def copy(size, version, seed, output):
        shutil.copytree(f"bert-{size}-{version}", output / "best")
        return {"dev_loss": abs(version - 1)}
"""
PRE = {
    "stage": "copying:copy",
    "grid": {"size": [1, 2]},
    "tune": {"version": [0, 1]},
    "select": {"metric": "dev_loss", "mode": "min"},
    "repeats": 2,
}
TASK = "corpus/labels/notes"


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.write("copying.py", COPY)
    words = WORDS.split()
    rows = [{"text": f"{one} {other}", "label": "ab"[one < other]} for one in words[:9] for other in words[9:19]]
    project.write("notes.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    yield
    sys.modules.pop("copying", None)


def write(project, encoders, dataset=None, **experiments):
    datasets = {"notes": {"task": "classification", "path": "notes.jsonl"} | (dataset or {})}
    return project.write("s.yaml", {"encoders": encoders, "datasets": datasets, "experiments": experiments})


def planned(project, *parts, **experiments):
    path = write(project, *parts, **experiments)
    return make_plan(sweep_file.load(str(path)), Store(project.store), None, load_profile(None)).manifest


def vectors(project, run_id):
    [path] = (project.store / "artifacts" / run_id).glob("vectors*.npy")
    return np.load(path)


def test_only_the_cells_of_that_encoder_take_on_the_axes_and_no_pass_mixes_two_models(project):
    tiny_bert(project.folder / "base")
    probe = {"stage": "probe", "grid": {"encoder": ["mine", "base"], "layer": [1, "last"]}, "params": {"task": TASK}}
    manifest = planned(project, {"mine": {"from": "pre"}, "base": {"model": "base"}}, pre=PRE, probe=probe)
    block = manifest.blocks[1]
    cells = [block.arguments_of(cell) for cell in range(len(block.ids))]
    assert [cell["seed"] for cell in cells] == [0, 1] * 8 + [1111] * 2
    assert len(set(block.ids)) == 18
    models_by_pass = {}
    for run_id in manifest.blocks[-1].ids:
        required = manifest.requirements_of(run_id)
        models_by_pass.setdefault(required.siblings, set()).add(required.needs.get("encoder_run"))
    assert sorted(map(len, models_by_pass.values())) == [1] * 9
    alone = planned(
        project, {"base": {"model": "base"}}, probe=probe | {"grid": {"encoder": ["base"], "layer": [1, 2]}}
    )
    assert alone.blocks[0].ids == block.ids[-2:]


def test_each_fold_reads_the_encoder_that_did_not_see_its_test_split(project):
    tiny_bert(project.folder / "base")
    tuned = {"stage": "token_model", "grid": {"encoder": ["base"], "dataset": ["notes"], "dropout": [0.1]}}
    later = {"probe": {"task": TASK}, "sentence_model": {}}
    manifest = planned(
        project,
        {"mine": {"from": "tuned"}, "base": {"model": "base"}},
        {"folds": 3},
        tuned=tuned | {"params": {"keep_weights": True, "keep_encoder": True}},
        **{stage: {"stage": stage, "params": params | {"encoder": "mine"}} for stage, params in later.items()},
    )
    for block in manifest.experiments[1:]:
        assert (len(block.ids), block.varied(0)["tuned.encoder"], block.varied(0)["tuned.dropout"]) == (3, "base", 0.1)
        for cell, run_id in enumerate(block.ids):
            assert block.arguments_of(cell)[block.folded].endswith(f"notes#{cell + 1}")
            assert set(manifest.upstream(run_id)) & set(manifest.blocks[0].ids) == {manifest.blocks[0].ids[cell]}


@pytest.mark.parametrize(
    ("entry", "earlier", "message"),
    [
        ({"from": "per"}, PRE, "encoders.mine: unknown experiment 'per'"),
        ({"from": "pre", "folder": "../other"}, PRE, "inside the output"),
        ({"from": "pre"}, {"command": ["echo", "{metrics}"]}, "pre keeps no folder"),
        ({"from": "pre"}, {"stage": "token_model", "params": {"dataset": "notes"}}, "Add `keep_encoder: true`"),
        ({"from": "pre"}, {"stage": "embed", "params": {"dataset": "notes", "encoder": "bert"}}, "trains no encoder"),
        ({"from": "pre"}, {"stage": "simcse", "params": {"encoder": "mine"}}, "a cycle: pre needs pre"),
    ],
)
def test_an_encoder_with_nothing_behind_it_is_refused(project, entry, earlier, message):
    with pytest.raises(InputError, match=message):
        planned(
            project, {"mine": entry}, pre=earlier, e={"stage": "probe", "params": {"encoder": "mine", "task": TASK}}
        )


@pytest.mark.slow
def test_vectors_are_those_of_the_chosen_folder_and_of_the_fine_tuned_weights(project):
    import torch
    from safetensors.torch import load_file

    for size in (1, 2):
        for version in (0, 1):
            tiny_bert(project.folder / f"bert-{size}-{version}", layers=size, seed=version)
    tuning = {"dataset": "notes", "encoder": "./bert-2-0", "epochs": 1, "lr": 0.01, "model_layers": 1}
    encoders = {
        "mine": {"from": "pre", "folder": "best"},
        "misplaced": {"from": "pre"},
        "tuned": {"from": "tuning"},
        "alike": {"stage": "token_model", "params": tuning},
    }

    def embed(*names, **params):
        return {"stage": "embed", "grid": {"encoder": list(names)}, "params": {"dataset": "notes"} | params}

    write(
        project,
        encoders,
        pre=PRE | {"repeats": 1},
        tuning={"stage": "token_model", "params": tuning | {"keep_encoder": True, "keep_weights": True}},
        later=embed("mine", "tuned", "alike"),
        direct=embed("./bert-1-1", "./bert-2-1"),
        wrong=embed("misplaced", size=1),
        probe={"stage": "probe", "params": {"encoder": "mine", "task": TASK, "size": 2}},
    )
    total = sweep_of(project).plan().total
    status = run(project)
    assert (status.total, status.done, status.failed) == (total, total - 1, 1), status.failures
    assert "Add `folder: best`" in str(status.failures)
    results = sweep_of(project).results()
    ids = {name: list(results[results["experiment"] == name]["id"]) for name in ("tuning", "later", "direct")}
    for later, direct in zip(ids["later"], ids["direct"], strict=False):
        np.testing.assert_array_equal(vectors(project, later), vectors(project, direct))
    np.testing.assert_array_equal(*(vectors(project, run_id) for run_id in ids["later"][2:]))

    artifact = project.store / "artifacts" / ids["tuning"][0]
    kept, saved = load_file(artifact / "model.safetensors"), load_file(artifact / "final" / "model.safetensors")
    before = load_file(project.folder / "bert-2-0" / "model.safetensors")
    assert all(torch.equal(kept[f"body.encoder.{name}"], weight) for name, weight in saved.items())
    assert not torch.equal(before[name := "encoder.layer.0.output.dense.weight"], saved[name])
    assert len(sweep_of(project).load(experiment="probe").predict(["the cat"])) == 1
