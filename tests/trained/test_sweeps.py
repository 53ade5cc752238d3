"""Through the command line: from training an encoder to a table, and the shipped sweeps."""

import csv
import shutil

import pytest

from tests.trained import small


def ordering(project):
    """Documents whose order follows from the animals in them."""
    documents = [
        " <eos> ".join(f"the {colour} {animal} {action} ." for animal in small.ANIMALS[:3])
        for colour in small.COLOURS
        for action in small.ACTIONS
    ]
    for split, lines in {"train": documents[:24], "dev": documents[24:30], "test": documents[30:]}.items():
        project.write(f"stories/{split}.txt", "\n".join(lines))
    return {"stories": {"task": "ordering", "path": "stories"}}


@pytest.mark.slow
def test_one_launch_goes_from_training_encoders_to_a_table(project):
    """`multiberts` in miniature, with a checkpoint of SimCSE and a discourse encoder beside it."""
    small.build(project.folder)
    simcse = {"stage": "simcse", "params": small.SIMCSE | {"epochs": 1, "save_steps": [2]}}
    views = {"layer": ["last", "last", "first"], "pooling": ["mean", "cls", "mean"]}
    grid = [
        {"encoder": ["tiny", "tiny_simcse"], "zip": views, "dataset": ["stories"]},
        {"encoder": ["tiny_step_2", "gru"], "layer": ["last"], "pooling": ["mean"], "dataset": ["stories"]},
    ]
    experiment = {
        "stage": "sentence_model",
        "grid": grid,
        "tune": {"lr": [1e-9, 3e-3]},
        "params": {"epochs": 2, "batch_size": 4, "model_layers": 1, "model_width": 64},
    }
    encoders = {
        "tiny_simcse": simcse,
        "tiny_step_2": simcse | {"step": 2},
        "gru": {"stage": "discourse_encoder", "params": small.DISCOURSE | {"max_steps": 2}},
    }
    sweep = {
        "encoders": small.ENCODERS | encoders,
        "datasets": small.DATASETS | ordering(project),
        "experiments": {"multiberts": experiment},
    }
    project.write("sweep.yaml", sweep)
    project.sentlm("run", "sweep.yaml", "--workers", "1")

    records = project.records().values()
    stages = [record["stage"] for record in records]
    counts = {"simcse": 1, "corpus_index": 1, "discourse_encoder": 1, "embed": 8, "sentence_model": 16}
    assert {stage: stages.count(stage) for stage in stages} == counts
    curves = {tuple(each["details"]["loss_curve"]) for each in records if each["stage"] == "sentence_model"}
    assert len(curves) == 16, "two runs read the same vectors"

    project.sentlm("report", "sweep.yaml", "--out", "report", "--tables-only")
    with (project.folder / "report" / "entries.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert {row["encoder"] for row in rows} == {"tiny", *encoders}
    assert list((project.folder / "report" / "tables").glob("*.tex"))


@pytest.mark.parametrize(
    ("sweep", "experiments", "upstream"),
    [
        ("decodability", {"decodability": 13}, 1),
        ("criteria", {"criteria": 72}, 72 + 6 + 1),
        ("maturity", {"maturity": 34_560, "maturity_probes": 528}, 24 * (6 + 22) + 1),
    ],
)
def test_the_shipped_sweeps_plan_without_data_and_share_what_they_train(project, sweep, experiments, upstream):
    project.env["HF_HUB_CACHE"] = str(project.folder / "no models")
    plan = project.plan(sweep)
    assert plan["experiments"] == experiments
    assert plan["total"] == sum(experiments.values()) + upstream


@pytest.mark.parametrize(
    ("stage", "params", "profile", "message"),
    [
        ("decoder", small.DECODER | {"dataset": "nothing"}, {}, "the corpus is empty"),
        ("decoder", small.DECODER, {"processes": 4, "gpus": 2}, "more GPUs than the profile has"),
        ("simcse", small.SIMCSE, {"accumulation": 2}, "accumulation would shrink"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(project, workspace, stage, params, profile, message):
    shutil.copytree(workspace, project.folder, dirs_exist_ok=True)
    project.write("nothing.txt", "\n")
    datasets = small.DATASETS | {"nothing": {"task": "sentences", "path": "nothing.txt"}}
    experiments = {"one": {"stage": stage, "params": params}}
    project.write("sweep.yaml", {"encoders": small.ENCODERS, "datasets": datasets, "experiments": experiments})
    project.write("profile.yaml", {"backend": "local"} | profile)
    assert message in " ".join(
        project.sentlm("run", "sweep.yaml", "--cluster", "profile.yaml", status=2).stderr.split()
    )
    assert not project.records()
