"""The CPU time of planning a pipeline of three steps and 100,000 runs.

Usage: python -m benchmarks.pipeline

Method: `sentlm plan` in a fresh process and an empty store, least of three. CPU time is user and system. A command
trains on encoders x 10 layers x 4 seeds and keeps its output, a second command scores each run, and a function gathers
the seeds. With tuning, the first step also has 5 rates. The later steps are then planned for each rate, and only a
fifth of those runs will be done.
"""

import json
import subprocess
import sys

from benchmarks.measure import folder, least, report

RUNS = 100_000


def pipeline(encoders, **tuning):
    arguments = ["{encoder}", "{layer}", "{seed}", "{output}", "{metrics}", *(["{lr}"] if tuning else [])]
    grid = {"encoder": {"range": [0, encoders]}, "layer": {"range": [0, 10]}}
    steps = {
        "train": {"command": ["python", "step.py", *arguments], "grid": grid, "repeats": 4, **tuning},
        "score": {"command": ["python", "step.py", "{train.output}", "{metrics}"], "needs": ["train"]},
        "gather": {"stage": "step:gather", "gathers": ["score"]},
    }
    return {"experiments": steps}


def main():
    tuning = {"tune": {"lr": [1, 2, 3, 4, 5]}, "select": {"metric": "dev_loss", "mode": "min"}}
    sweeps = {"untuned": pipeline(RUNS // 90 + 1), "first step tuned": pipeline(RUNS // 250, **tuning)}
    for name, sweep in sweeps.items():
        with folder() as here:
            (here.path / "step.py").write_text("def gather(score):\n    return {}\n")
            here.write("sweep.yaml", sweep)
            command = [sys.executable, "-m", "sentlm", "plan", "sweep.yaml", "--json", "--store", here.store]
            runs = json.loads(subprocess.run(command, cwd=here.path, capture_output=True, check=True).stdout)["total"]
            cost = least(lambda: here.sentlm("plan", "sweep.yaml"))
            report(f"plan a pipeline of {runs:,} runs, {name}", cost.cpu, "CPU s", "<= 4")


if __name__ == "__main__":
    main()
