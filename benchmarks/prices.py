"""How near `plan` comes to the real cost at full size, after timings on a sample.

Method: ordering on NIPS, with two representations of a two-layer BERT under a one-layer model of width 128, at batch
sizes 4 and 32. The sample has 100 documents in each split, a 24th of the training split. In one store `sentlm time`
runs on the sample, and in another `sentlm run --trial`. Each then plans the whole dataset, which is run in a third.
A figure is the larger of price and cost over the smaller. Training and embedding are compared without their imports,
which are easy to predict. The whole is compared with the CPU time of the real command's process tree.

Every process reads its CPU time in place of the clock, so that other work on the machine does not count.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import folder, report

SAMPLE = "datasets.nips.limit=100"
EXPERIMENT = {
    "stage": "sentence_model",
    "grid": {"zip": {"layer": ["first", "last"], "batch_size": [4, 32]}},
    "params": {
        "encoder": "google/bert_uncased_L-2_H-128_A-2",
        "dataset": "nips",
        "epochs": 10,
        "model_layers": 1,
        "model_width": 128,
    },
}
PARTS = {"sentence_model": "training", "embed": "embedding"}


def prepared(stack):
    here = stack.enter_context(folder())
    here.write("sweep.yaml", {"experiments": {"e": EXPERIMENT}})
    here.write("one.yaml", {"backend": "local", "max_jobs": 1, "gpus": 0})
    return here


def planned_seconds(here):
    """The price of the whole, and that of each stage less its imports."""
    command = [sys.executable, "-m", "sentlm", "plan", "sweep", "--cluster", "one", "--json", "--store", here.store]
    plan = json.loads(subprocess.run(command, cwd=here.path, check=True, capture_output=True).stdout)
    if plan["not_measured"] or plan["done"]:
        raise SystemExit(f"the sample does not price the whole dataset: {plan}")
    seconds = {"whole": 3600 * plan["cpu_hours"]}
    for part in plan["parts"]:
        timed = [each for each in here.records() if part["stage"] in (each["stage"], each["params"].get("stage"))]
        seconds[part["stage"]] = 3600 * part["cpu_hours"] - max(each["startup_seconds"] for each in timed)
    return seconds, plan["steps"]


def main():
    data = Path(os.environ.get("SENTLM_DATA", "data")).resolve()
    if not (data / "nips").is_dir():
        raise SystemExit(f"there is no {data / 'nips'}. Set SENTLM_DATA to a data folder that has NIPS.")
    with contextlib.ExitStack() as stack:
        clock = stack.enter_context(folder()).path
        (clock / "sitecustomize.py").write_text("import time\ntime.perf_counter = time.process_time\n")
        path = os.pathsep.join(filter(None, [str(clock), os.environ.get("PYTHONPATH")]))
        os.environ.update(PYTHONPATH=path, SENTLM_DATA=str(data), OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")

        real = prepared(stack)
        cost = {"whole": real.sentlm("run", "sweep", "--cluster", "one").cpu}
        for stage in PARTS:
            cost[stage] = sum(each["cpu_seconds"] for each in real.records() if each["stage"] == stage)
        steps = sum(each["details"].get("steps", 0) for each in real.records())
        report("prices: the real runs", cost["whole"], "CPU s")

        for words in (["time"], ["run", "--trial"]):
            here, name = prepared(stack), " ".join(words)
            here.sentlm(*words, "sweep", SAMPLE, "--cluster", "one")
            price, planned_steps = planned_seconds(here)
            if planned_steps != steps:
                raise SystemExit(f"plan says {planned_steps} steps, and the runs took {steps}")
            for part, label in (PARTS | {"whole": "the whole command"}).items():
                ratio = price[part] / cost[part]
                unit = "times too high" if ratio >= 1 else "times too low"
                report(f"prices: {label}, after `{name}` on a sample", max(ratio, 1 / ratio), unit, "<= 1.5")


if __name__ == "__main__":
    main()
