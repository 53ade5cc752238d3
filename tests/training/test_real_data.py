import pytest

from tests.tiny import tiny_bert

TASKS = {
    "nips": "ordering",
    "aan": "ordering",
    "sind": "ordering",
    "rocstories": "ordering",
    "csabstruct": "labelling",
    "anli": "nli",
}


@pytest.mark.slow
def test_every_dataset_trains_at_both_levels_through_the_command(project, real_data):
    tiny_bert(project.folder / "bert", layers=1, width=16, positions=64)
    datasets = {name: {"limit": 24, "resplit": name not in ("nips", "csabstruct")} for name in TASKS}
    grid, params = {"dataset": list(TASKS)}, {"encoder": "tiny", "epochs": 2, "batch_size": 8, "lr": 1e-2}
    experiments = {
        "sentence": {
            "stage": "sentence_model",
            "grid": grid,
            "params": params | {"model_layers": 1, "model_width": 16},
        },
        "token": {"stage": "token_model", "grid": grid, "params": params},
    }
    project.write(
        "all.yaml", {"encoders": {"tiny": {"model": "./bert"}}, "datasets": datasets, "experiments": experiments}
    )
    project.sentlm("run", "all.yaml", "--data", real_data, "--workers", 1)

    rows = [row for row in project.results("all.yaml") if row["experiment"] in experiments]
    assert sorted((row["experiment"], row["params"]["dataset"]) for row in rows) == sorted(
        (experiment, name) for experiment in experiments for name in TASKS
    )
    records = project.records()
    for row in rows:
        task, details = TASKS[row["params"]["dataset"]], records[row["id"]]["details"]
        assert (details["task"], details["steps"], details["data"]["test"]) == (task, 6, 24)
        assert ("test_tau" in row["metrics"]) == (task == "ordering")
        assert details["loss_curve"][1] != details["loss_curve"][0]
    assert not list(project.store.rglob("*.safetensors"))
