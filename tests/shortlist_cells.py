"""A stage whose best rate is known for each dataset and encoder, and the sweeps of it that the shortlist's tests run.

A file `fail-<dataset>-<lr>-<seed>` fails those runs, and `hold-<seed>-<lr>` keeps them from ending.
"""

import shutil
import time
from pathlib import Path

BEST_RATE = {
    "x": {"a": 1, "b": 5, "c": 8, "d": 2, "e": 2, "f": 3},
    "y": {"a": 0, "b": 3, "c": 6, "d": 9, "e": 4, "f": 4},
}
EXPERIMENT = {
    "stage": "shortlist_cells:train",
    "grid": {"dataset": ["x", "y"], "encoder": ["a", "b", "c"], "layer": [1, 2]},
    "tune": {"lr": list(range(10))},
    "select": {"metric": "dev", "mode": "max"},
    "repeats": 3,
    "protocol": "shortlist",
}


def score(dataset, encoder, layer, lr, seed):
    distance = abs(lr - BEST_RATE[dataset][encoder] - 0.1)
    return {"dev": layer - distance, "test": 50 + layer - distance * (1 + seed % 7)}


def train(dataset, encoder, layer, lr, seed):
    if Path(f"fail-{dataset}-{lr}-{seed}").exists():
        raise ValueError("it was told to fail")
    while Path(f"hold-{seed}-{lr}").exists():
        Path(f"waiting-{seed}").touch()
        time.sleep(0.05)
    return score(dataset, encoder, layer, lr, seed)


def write_sweep(project, others=None, **changes):
    shutil.copy(__file__, project.folder)
    project.write("sweep.yaml", {"experiments": {"main": EXPERIMENT | changes} | (others or {})})


def _runs(project):
    for record in project.records().values():
        params = record["params"]
        yield (params["dataset"], params["encoder"], params["layer"]), params["seed"], params["lr"]


def pilot_entries(project):
    """The entries that have tried most rates, as pilots and audits do."""
    return {entry for entry, by_seed in by_entry(project).items() if len(by_seed.get(1000, ())) > 5}


def by_entry(project):
    """The rates that each entry has run with each seed."""
    found = {}
    for entry, seed, lr in sorted(_runs(project)):
        found.setdefault(entry, {}).setdefault(seed, []).append(lr)
    return found
