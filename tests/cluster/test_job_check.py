"""`sentlm doctor --job`, here and on Slurm."""

import pytest

from sentlm.api.job_check import _check_manifests
from sentlm.api.planning import plan_named
from sentlm.sweep.store.paths import Store
from tests.tiny import tiny_bert

READER = """
import sentlm

class Read(sentlm.Stage):
    def needs(self, catalogue):
        return {"text": sentlm.Input(1, str(catalogue.base / "text.txt"))}
"""


def test_each_kind_of_resources_gets_one_short_job(project):
    train = {
        "stage": "sentence_model",
        "params": {"encoder": "bert", "dataset": "nips"},
        "tune": {"batch_size": [8, 4]},
    }
    slow = {"stage": "embed", "params": {"encoder": "bert", "dataset": "aan"}, "resources": {"time_minutes": 900}}
    sweep = project.write("sweep.yaml", {"experiments": {"train": train, "slow": slow}})
    profile = project.write("profile.yaml", {"gpus": 2, "time_minutes": 600, "stages": {"embed": {"gpus": 1}}})
    manifest = plan_named(str(sweep), (), Store(project.store), None, str(profile)).manifest
    blocks = [each.blocks[0] for each in _check_manifests(manifest)]
    found = [
        (each.label, each.resources.processes, each.resources.time_minutes, each.params["training"]) for each in blocks
    ]
    assert found == [("train", 2, 15, True), ("slow, embed", 1, 15, False)]
    assert blocks[0].params.items() >= {"model_layers": 12, "model_width": 768, "batch_size": 4}.items()


@pytest.mark.slow
def test_here_it_trains_resumes_and_times_the_step_and_leaves_nothing(project):
    project.write("days/train.txt", "".join(f"One {n}.\nTwo {n}.\n\n" for n in range(30)))
    params = {
        "encoder": str(tiny_bert(project.folder / "tiny")),
        "dataset": "days",
        "model_layers": 1,
        "model_width": 64,
    }
    experiments = {"e": {"stage": "sentence_model", "params": params}}
    project.write(
        "sweep.yaml", {"datasets": {"days": {"task": "ordering", "path": "days"}}, "experiments": experiments}
    )
    said = project.sentlm("doctor", "sweep", "--job").stdout
    assert "FAIL" not in said and "checkpoint" in said and " ms" in said and "data and models" in said, said
    assert not [*project.store.glob("doctor/*"), *project.store.glob("results/*"), *project.store.glob("sweeps/*")]


@pytest.mark.slurm
def test_on_slurm_it_names_what_a_node_lacks(lab, slurm):
    lab.write("reader.py", READER)
    text = lab.write("text.txt", "seen only on the login node")
    broken = {"stage": "reader:Read", "resources": {"setup": ["echo no such module; exit 1"]}}
    lab.write("sweep.yaml", {"experiments": {"reads": {"stage": "reader:Read"}, "broken": broken}})
    lab.write("profile.yaml", {"memory_gb": 1.5, "gpus": 0, "setup": [f"rm -f '{text}'"]})
    lines = lab.sentlm("doctor", "sweep", "--job", "--cluster", "profile", status=1).stdout.splitlines()
    failed = [line for line in lines if line.startswith("FAIL")]
    assert len(failed) == 2, lines
    assert "reads, data and models" in failed[0] and str(text) in failed[0]
    assert "broken" in failed[1] and "no such module" in failed[1]
    assert any(line.startswith("ok") and "reads, code" in line for line in lines)
