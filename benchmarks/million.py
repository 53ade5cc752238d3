"""The memory and the CPU time of `results` and `export` in a very large sweep, beside one a tenth its size.

Usage: python -m benchmarks.million [RUNS], where RUNS is a multiple of 2,000 and by default a million.

Method: the sweep has encoders x 10 layers x 5 tuned rates x 4 seeds. Its result files are written here, each a copy of
a real worker's with another id, parameters and four metrics. One run in a thousand has predictions, so `export` must
choose every entry's setting. Each command runs once in a fresh process, with no index. CPU time is user and system.
A million results take 4 GB and a million inodes in the folder for temporary files.
"""

import hashlib
import os
import random
import shutil
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor

import orjson

from benchmarks.measure import folder, report
from sentlm.api.planning import plan_named
from sentlm.predictions import Predictions
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

COMMANDS = ("results", "export")
METRICS = ("dev_f1", "dev_loss", "test_f1", "test_loss")


def write_sweep(here, encoders):
    grid = {"encoder": {"range": [0, encoders]}, "layer": {"range": [0, 10]}}
    tuning = {"tune": {"lr": [1e-5, 2e-5, 3e-5, 4e-5, 5e-5]}, "select": {"metric": "dev_f1"}, "repeats": 4}
    here.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:nothing", "grid": grid, **tuning}}})


def plant(here, runs):
    write_sweep(here, 1)
    here.sentlm("run", "sweep", "--trial")
    template = here.records()[0]
    shutil.rmtree(here.store / "results")
    write_sweep(here, runs // 200)
    store, chance = Store(here.store), random.Random(0)
    [block] = launches.save(store, plan_named(str(here.path / "sweep.yaml"), (), store, None).manifest).blocks
    predictions = Predictions.of_classes([0, 1] * 50, [0, 0] * 50).encode()
    for shard in range(256):
        os.makedirs(f"{store.results}/{shard:02x}")
    for cell, run_id in enumerate(block.ids):
        scores = {name: chance.random() for name in METRICS}
        result = template | {"id": run_id, "params": block.params_of(cell), "metrics": scores}
        if cell % 1000 == 0:
            atomic.write(store.predictions(run_id), predictions)
            result["predictions"] = hashlib.sha256(predictions).hexdigest()
        with open(store.result(run_id), "wb", buffering=0) as file:
            file.write(orjson.dumps(result))


def costs(runs):
    with folder() as here:
        with ProcessPoolExecutor(1) as pool:  # a command's peak of memory starts at that of the process that starts it
            pool.submit(plant, here, runs).result()
        measured = {}
        for name in COMMANDS:
            shutil.rmtree(here.store / "index", ignore_errors=True)
            measured[name] = here.sentlm(name, "sweep")
        with zipfile.ZipFile(here.path / "sweep.zip") as archive, archive.open("results.jsonl") as lines:
            assert sum(1 for _ in lines) == runs
        return measured


def main(runs=1_000_000):
    small, large = costs(runs // 10), costs(runs)
    for name in COMMANDS:
        for size, cost in ((runs // 10, small[name]), (runs, large[name])):
            report(f"{name} of {size:,} runs, peak memory", cost.megabytes, "MB", "< 1000")
            report(f"{name} of {size:,} runs", cost.cpu, "CPU s")
        report(f"{name}, ten times the runs", large[name].cpu / small[name].cpu, "times the CPU", "<= 12")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
