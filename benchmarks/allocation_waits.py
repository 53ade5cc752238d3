"""How often a sweep of the shape of `paper_shortlist` waits in the queue, and how much of its GPU time goes into runs.

Method: on the test cluster, which must be running, with every worker job's start delayed by a minute. The stages sleep.
There are vectors, then a shortlist's pilot, screening, run-off and repeats on them, and beside those a model that has a
GPU to itself. The profile is slurm/gpu.yaml with the test cluster's partition, a node's share of CPUs and memory, and 4
jobs. A wait is the first one, and then each spell before the last result in which no worker job ran. GPU time is
sacct's elapsed time of the worker jobs. A run that shares a GPU with three others counts a quarter of its time, so an
empty slot counts as idle.
"""

from datetime import datetime

import yaml

from benchmarks.allocation import require_test_cluster, run_to_its_end, slurm
from benchmarks.measure import HERE, folder, report

STAGES = """
import random, time
from sentlm import Stage

def work(*key):
    chance = random.Random(str(key))
    time.sleep(chance.uniform(8, 12))
    return chance.random()

class Embed(Stage):
    encoder: int
    dataset: str

    def run(self, context):
        work(self.encoder, self.dataset)
        context.artifact.mkdir(parents=True)
        (context.artifact / "vectors").write_text("")
        return {}

class SentenceModel(Stage):
    encoder: int
    dataset: str
    lr: int
    seed: int

    def needs(self, catalogue):
        return {"vectors": Embed(encoder=self.encoder, dataset=self.dataset)}

    def run(self, context):
        noise = work(self.encoder, self.dataset, self.lr, self.seed)
        return {"dev": noise - abs(self.lr - 5), "test": noise}

def token_model(dataset, seed):
    return {"test": work(dataset, seed)}
"""
EXPERIMENTS = {
    "downstream": {
        "stage": "stages:SentenceModel",
        "grid": {"encoder": {"range": [0, 20]}, "dataset": ["a", "b"]},
        "tune": {"lr": {"range": [0, 12]}},
        "select": {"metric": "dev", "mode": "max"},
        "repeats": 4,
        "protocol": "shortlist",
    },
    "token_level": {"stage": "stages:token_model", "grid": {"dataset": ["a", "b"]}, "repeats": 4},
}


def profile():
    shipped = yaml.safe_load((HERE.parent / "slurm" / "gpu.yaml").read_text())
    stages = {"stages:SentenceModel": shipped["stages"]["sentence_model"]}
    here = {"partition": "main", "cpus": 2, "memory_gb": 3, "max_memory_gb": 6, "max_jobs": 4, "stages": stages}
    return shipped | here | {"sbatch": ["--begin=now+60"], "follower": {"sbatch": []}}


def main():
    require_test_cluster()
    with folder() as here:
        (here.path / "stages.py").write_text(STAGES)
        here.write("sweep.yaml", {"experiments": EXPERIMENTS})
        here.write("profile.yaml", profile())
        run_to_its_end(here)
        records = here.records()
        last_result = max(path.stat().st_mtime for path in here.store.glob("results/*/*.json"))
        workers = ",".join({path.name.partition(".")[0] for path in here.store.glob("logs/*_*.log")})
        rows = slurm("sacct", "-nPXD", "--format=Start,End", f"--jobs={workers}").split()
    spans = sorted([datetime.fromisoformat(moment).timestamp() for moment in row.split("|")] for row in rows)
    waits, running_until = 0, 0.0
    for start, end in spans:
        waits += running_until < start < last_result
        running_until = max(running_until, end)
    held = sum(end - start for start, end in spans)
    report(f"waits in the queue before the last of {len(records)} results", waits, "waits", "<= 1")
    in_runs = sum(record["seconds"] * record["gpus"] for record in records)
    report("GPU time spent inside runs", 100 * in_runs / held, "%", ">= 90")


if __name__ == "__main__":
    main()
