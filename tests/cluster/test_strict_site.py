"""A whole study on a site with every hindrance at once, from one `run` to a written report."""

import shutil

import pytest

from tests.lab import Lab
from tests.support import wait_for

pytestmark = [pytest.mark.slurm, pytest.mark.slow_fault]

STAGES = """
import random, time
from pathlib import Path
import cells
from sentlm import Stage

class Middle(Stage):
    model: int

    def needs(self, catalogue):
        return {"source": cells.Source(group=self.model % 20, megabytes=300 * (self.model % 20 == 7))}

    def run(self, context):
        cells._begin(f"middle{self.model}")
        return {"base": int((context.upstream["source"].artifact / "value").read_text()) + self.model}

class Leaf(Stage):
    model: int
    task: int
    lr: int
    seed: int = 0

    def needs(self, catalogue):
        return {"middle": Middle(model=self.model)}

    def run(self, context):
        cells._begin("leaf")
        while cells._held("leaves") and Path("calls").read_text().count("leaf") > 200:  # in any order of runs
            time.sleep(0.2)
        chance = random.Random(f"{self.model} {self.task} {self.lr} {self.seed}")
        base = context.upstream["middle"].metrics["base"]
        return {"dev": base + chance.random(), "test": base + chance.random()}
"""
# 20 sources, 200 middle runs and 200 x 7 x 7 leaves.
SWEEP = {
    "experiments": {
        "main": {
            "stage": "stages:Leaf",
            "grid": {"model": {"range": [0, 200]}, "task": {"range": [0, 7]}},
            "tune": {"lr": {"range": [0, 7]}},
            "select": {"metric": "dev", "mode": "max"},
        }
    }
}


def tables(folder):
    return {path.name: path.read_text() for path in folder.glob("tables/*")}


def test_10000_runs_in_three_stages_end_in_the_report_of_an_undisturbed_sweep(lab, slurm, own_slurm):
    lines = ["PartitionName=gpuonly-nomem Nodes=ALL PriorityTier=1 PreemptMode=REQUEUE GraceTime=10 DefMemPerCPU=250"]
    if slurm.version != "22.05":
        lines.append("SlurmctldParameters=rl_enable,rl_bucket_size=10,rl_refill_rate=2")
    slurm = own_slurm(*lines, accounting=True)
    qos = slurm.qos("MinTRESPerJob=gres/gpu=1", "MaxSubmitJobsPerUser=8")
    lab.shim("sbatch", 'echo "Welcome. Your job 12 ended yesterday."; "$real" "$@" && echo "Charged to project 77"')
    lab.write("stages.py", STAGES)
    lab.write("sweep.yaml", SWEEP)
    site = {"partition": "gpuonly-nomem", "qos": qos, "gpus": 1, "time_minutes": 60}
    lab.write("profile.yaml", site | {"report": True, "mail": True})
    lab.write("fault-on-n1", "")
    lab.hold("leaves")

    lab.launch()
    wait_for(lambda: lab.calls()["leaf"] > 200, seconds=1200, every=2)
    victim = wait_for(lambda: slurm.workers(lab))[-1]
    slurm.preempt(victim.id)
    wait_for(lambda: any(job.id == victim.id and job.restart for job in slurm.jobs(lab)), seconds=300, every=1)
    lab.release()
    slurm.finish(lab, seconds=1800)

    said = lab.said("status", "sweep")
    print(said, (slurm.folder / "mailbox").read_text(), sep="\n")
    print(slurm.script("as", "root", "sacct", "-aXD", "-o", "JobID,JobName%30,State,NodeList,ReqMem,Start,Elapsed"))
    assert "10,020 of 10,020 runs done" in said
    assert "Node n1 is bad" in said
    assert (slurm.folder / "mailbox").read_text().count(".finished Ended") == 1
    assert lab.calls()["source7"] >= 2  # it needed more memory
    assert slurm.version == "22.05" or "rate limit exceeded" in (slurm.folder / "log" / "ctld.out").read_text()

    quiet = Lab(lab.folder / "undisturbed")
    for name in ("stages.py", "sweep.yaml"):
        shutil.copy(lab.folder / name, quiet.folder)
    quiet.sentlm("run", "sweep", timeout=1800)
    quiet.sentlm("report", "sweep", "--tables-only")
    assert lab.results("sweep") == quiet.results("sweep")
    assert tables(lab.folder / "sentlm-report/sweep") == tables(quiet.folder / "sentlm-report/sweep") != {}
    assert (lab.folder / "sentlm-report/sweep/index.html").exists()
