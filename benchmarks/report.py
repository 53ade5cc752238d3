"""How long `sentlm report` takes on a store of the paper's size.

The store has the grids of the shipped sweep `paper`, with made-up scores in result files of the usual size. The
command runs in a fresh process, with the paper's report file. Its CPU time (user and system, imports included) and
peak memory come from the operating system. The winning settings' runs have predictions for test splits of the paper's
sizes; a report reads no others. Tables are timed with no index, then again. To compare with release 0.1, which tests no
differences, the predictions are taken away, and each side has the least of three rounds with no index. Scaling compares
with a store that has 6 tuned settings in place of 60, and a tenth of the MTEB tasks.
"""

import compileall
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.measure import HERE, report, timed, unpack_release
from sentlm.predictions import Predictions, hashed
from tests.report import planted

TENTH = [
    "vars.settings={batch_size: [16, 32], lr: [1e-5, 2e-5, 3e-5]}",
    "vars.mteb_tasks=[STS12, STS14, SciFact, RedditClustering]",
]
TEST_SPLITS = {
    "nips": (402, 6),
    "aan": (2626, 5),
    "sind": (5055, 5),
    "rocstories": (9817, 5),
    "csabstruct": (226, 7),
    "anli": (3200, 1),
}
"""Documents, and the items of each."""


def measure(store: Path, *options: str, code: Path = HERE.parent) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one report."""
    command = [sys.executable, "-m", "sentlm", "report", "paper", *options]
    command += ["--store", str(store), "--out", str(store / "report")]
    cost = timed(command, store, env={"PYTHONPATH": str(code)})
    assert (store / "report/tables/figure7.csv").is_file()
    return cost.cpu, cost.megabytes


def measure_first(store: Path, *options: str, code: Path = HERE.parent) -> tuple[float, float]:
    """The same, with no index."""
    for folder in ("index", "cache"):  # release 0.1 kept its index in the cache
        shutil.rmtree(store / folder, ignore_errors=True)
    return measure(store, *options, code=code)


@cache
def ids_of(dataset):
    return hashed(f"{dataset} {number}" for number in range(TEST_SPLITS[dataset][0]))


def result_of(experiment, params):
    if params.get("dataset") not in TEST_SPLITS or not planted.wins(params):
        return planted.paper(experiment, params)
    own, (documents, items) = planted.paper(experiment, params), TEST_SPLITS[params["dataset"]]
    generator = np.random.default_rng(int(1e9 * abs(planted.noise(params))))
    if "test_tau" in own["metrics"]:
        places = np.tile(np.arange(items), (documents, 1))
        predicted = (places + generator.standard_normal(places.shape)).argsort(axis=1).argsort(axis=1)
        made = Predictions.of_orders(predicted.ravel(), places.ravel(), [items] * documents)
    else:
        labels = np.arange(documents * items) % 3
        made = Predictions.of_classes((labels + (generator.random(len(labels)) < 0.4)) % 3, labels, [items] * documents)
    own["metrics"] |= {metric: made.score(metric) for metric in made.metrics}
    return own | {"predictions": replace(made, ids=ids_of(params["dataset"]))}


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    compileall.compile_dir(HERE.parent / "sentlm", quiet=1)  # as an installed package is
    with tempfile.TemporaryDirectory() as folder:
        sizes = {}
        for name, overrides in (("tenth", TENTH), ("whole", [])):
            manifest = planted.manifest_of("paper", overrides)
            store = planted.plant(Path(folder, name), manifest, result_of)
            sizes[name] = len(manifest.runs)
        tenth, _ = measure(Path(folder, "tenth"), "--tables-only")
        first, memory = measure(store.root, "--tables-only")
        again, _ = measure(store.root, "--tables-only")
        everything, most_memory = measure_first(store.root)
        assert "by the jackknife" in (store.root / "report/tables/scorecard.md").read_text()
        unpack_release(folder)
        compileall.compile_dir(Path(folder, "sentlm"), quiet=1)
        shutil.rmtree(store.root / "predictions")
        sides = (HERE.parent, Path(folder))
        rounds = [[measure_first(store.root, "--tables-only", code=code)[0] for code in sides] for _ in range(3)]
        alone, released = np.min(rounds, axis=0)
    count = f"{sizes['whole']:,} results"
    report(f"report: all of {count}, with tests, figures and the page, first time", everything, "CPU s", "<= 60")
    report("report: its peak memory", most_memory, "MB", "<= 1000")
    report(f"report: tables of {count}, with their tests, first time", first, "CPU s", "<= 15")
    report("report: their peak memory", memory, "MB", "<= 1000")
    report("report: the same again", again, "CPU s", "<= 5")
    report("report: those tables against release 0.1's, which have no tests", first / released, "times the cost")
    report("report: tables alone, without predictions, against 0.1", alone / released, "times the cost", "<= 1")
    report(f"report: cost of {count} against {sizes['tenth']:,}", first / tenth, "times", "<= 12")


if __name__ == "__main__":
    main()
