"""A decoder on two nodes loses them to a job of a higher partition."""

import pytest

from tests.lab import ClusterLab
from tests.support import wait_for
from tests.trained import small

pytestmark = [pytest.mark.slurm, pytest.mark.slow_fault]

STEPS = 92
# While the file `slow` exists, training crawls, so the preemption is sure to land in the middle of it.
ENCODER = """
    import itertools, os, pathlib, time

    calls = itertools.count()

    def letters(sentences):
        if (slow := pathlib.Path(os.environ["SENTLM_STORE"]).with_name("slow")).exists():
            if next(calls) >= 5:
                slow.with_name(f"training on {os.environ['SLURMD_NODENAME']}").touch()
                time.sleep(2)
        return [[float(each.count(letter)) for letter in "abcdefghiklnoprstuwx"] for each in sentences]
"""


def submit(project, workspace):
    project.write("counting.py", ENCODER)
    project.write("lines.txt", "\n".join(small.SENTENCES))
    params = {"encoder": "letters", "model": str(workspace / "t5"), "bertscore_model": str(workspace / "bert")}
    sweep = {
        "encoders": {"letters": {"function": "counting:letters"}},
        "datasets": {"lines": small.DATASETS["lines"]},
        "experiments": {"write": {"stage": "decoder", "params": small.DECODER | params | {"epochs": 4}}},
    }
    project.write("sweep.yaml", sweep)
    spread = {"partition": "scavenge", "nodes": 2, "processes": 2, "strategy": "zero2", "sbatch": ["--nodelist=n3,n4"]}
    project.write("profile.yaml", {"time_minutes": 20, "gpus": 0, "memory_gb": 3, "stages": {"decoder": spread}})
    project.sentlm("run", "sweep.yaml", "--cluster", "profile.yaml")


def outcome(slurm, project):
    slurm.drain(project, seconds=900)
    [row] = project.results("sweep.yaml")
    return project.records()[row["id"]]


@pytest.mark.usefixtures("preempting_alone")
def test_a_preempted_two_node_decoder_ends_as_an_undisturbed_one(slurm, lab, open_folder):
    project, workspace = lab, small.build(open_folder / "models")
    slurm.call("chmod", "-R", "a+rX", workspace)
    slow = project.write("slow", "")
    submit(project, workspace)
    wait_for(lambda: len(list(project.folder.glob("training on *"))) == 2, seconds=600)
    [job] = slurm.workers(project)
    slurm.preempt(job.id)
    wait_for(lambda: any(each.id == job.id and each.restart for each in slurm.jobs(project)), every=0.5)
    slow.unlink()
    preempted = outcome(slurm, project)

    calm = ClusterLab(open_folder / "calm")
    submit(calm, workspace)
    undisturbed = outcome(slurm, calm)

    assert 0 < preempted["details"].pop("resumed_at") < STEPS == preempted["details"]["steps"]
    assert (preempted["details"]["processes"], preempted["details"]["strategy"]) == (2, "zero2")
    assert preempted["metrics"] == undisturbed["metrics"]
    assert preempted["details"] == undisturbed["details"]
    assert not list(project.store.rglob("*.checkpoints"))
