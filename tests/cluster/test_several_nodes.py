"""Runs that span nodes, on a real Slurm with fake GPUs: what each rank sees, and who is blamed when one fails."""

import json

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.slurm

STAGES = """
import json, os, pathlib
from sentlm.runtime import BadDevice
from sentlm.sweep.stage import Stage

HERE = pathlib.Path(os.environ["LAB"])

class NoteGpus(Stage):
    trains = True

    def run(self, context):
        seen = [os.environ["SLURMD_NODENAME"], os.environ["LOCAL_RANK"], os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
        (HERE / f"rank-{os.environ['RANK']}").write_text(json.dumps(seen))
        return {}

class OnABrokenNode(Stage):
    trains = True
    error: str

    def run(self, context):
        __import__("torch")
        if os.environ["RANK"] == "1" and not (HERE / "broken").exists():
            (HERE / "broken").write_text(os.environ["SLURMD_NODENAME"])
            raise BadDevice("it cannot compute") if self.error == "plain" else RuntimeError("CUDA error: misaligned")
        return {}
"""
TORCH = """
import os, pathlib, types
backends = types.SimpleNamespace(cuda=types.SimpleNamespace(is_built=lambda: True))
cuda = types.SimpleNamespace(is_initialized=lambda: False, device_count=lambda: 1)
def device(*where): return where
def manual_seed(seed): pass
def get_default_dtype(): raise RuntimeError
class Ones:
    def __matmul__(self, other): return self
    def sum(self): return self
    def item(self): return 4096
def ones(*shape, device):
    if pathlib.Path(os.environ["LAB"], "broken").read_text() == os.environ["SLURMD_NODENAME"]:
        raise RuntimeError("CUDA error: unknown error")
    return Ones()
"""


def write_sweep(lab, stage, processes=2, **params):
    lab.env["LAB"] = str(lab.folder)
    lab.write("ranked.py", STAGES)
    experiment = {"stage": f"ranked:{stage}", "params": params, "resources": {"nodes": 2, "processes": processes}}
    lab.write("sweep.yaml", {"experiments": {"e": experiment}})


@pytest.mark.parametrize("gpus_as", ["gpus", "gpus-per-task"])
def test_each_rank_sees_all_the_gpus_of_its_node(lab, slurm, gpus_as):
    write_sweep(lab, "NoteGpus", processes=4)
    lab.profile(gpus=2, cpus=2, gpus_as=gpus_as)
    lab.launch()
    slurm.drain(lab)
    assert lab.status("sweep")["done"] == 1
    seen = [json.loads((lab.folder / f"rank-{rank}").read_text()) for rank in range(4)]
    assert len({(node, gpus[int(local_rank)]) for node, local_rank, gpus in seen if len(gpus) == 2}) == 4, seen


def test_a_total_of_gpus_is_spread_evenly(lab, slurm):
    write_sweep(lab, "NoteGpus")
    lab.profile(gpus=1, gpus_as="gpus", sbatch=["--hold"])
    lab.launch()
    (worker,) = (job for job in slurm.jobs(lab) if job.name[-1].isdigit())
    asked = slurm.fields(worker.id)
    assert (asked["TresPerJob"][-1], asked["TresPerNode"][-1]) == ("2", "1")


@pytest.mark.parametrize("error", ["plain", "unclear"])
def test_a_bad_gpu_is_blamed_on_the_node_of_its_rank(lab, slurm, error):
    write_sweep(lab, "OnABrokenNode", error=error)
    lab.write("site/torch.py", TORCH)
    lab.profile(gpus=1, setup=[f"export PYTHONPATH={lab.folder / 'site'}"])
    lab.launch()
    slurm.drain(lab)
    broken = (lab.folder / "broken").read_text()
    assert [path.name.split("@")[1] for path in lab.store.rglob("device@*")] == [broken]
    assert [record["attempt"] for record in lab.records().values()] == [1]


def test_a_job_of_more_nodes_than_its_partition_allows_is_said_never_to_start(lab, slurm):
    write_sweep(lab, "NoteGpus")
    partition = slurm.partition("plain")
    lab.profile(partition=partition, sbatch=["--hold"])
    lab.launch()
    (worker,) = (job for job in slurm.jobs(lab) if job.name[-1].isdigit())
    slurm.call("scontrol", "update", f"PartitionName={partition}", "MaxNodes=1")
    slurm.call("scontrol", "release", worker.array)
    wait_for(lambda: slurm.fields(worker.id)["Reason"] == "PartitionNodeLimit", 30, every=0.5)
    assert "does not allow this number of `nodes`" in lab.said("status", "sweep")
