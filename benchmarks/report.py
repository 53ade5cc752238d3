"""How long `sentlm report --tables-only` takes on a store of the paper's size.

The store has the grids of the shipped sweep `paper`, with made-up scores in result files of the usual size. The
command runs in a fresh process, with the paper's report file: once with no index, then again. Its CPU time (user and
system, imports included) and peak memory come from the operating system. Scaling compares the first run with that on a
store that has 6 tuned settings in place of 60, and a tenth of the MTEB tasks.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import report, timed
from tests.report import planted

TENTH = [
    "vars.settings={batch_size: [16, 32], lr: [1e-5, 2e-5, 3e-5]}",
    "vars.mteb_tasks=[STS12, STS14, SciFact, RedditClustering]",
]


def measure(store: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one report."""
    command = [sys.executable, "-m", "sentlm", "report", "paper", "--tables-only"]
    command += ["--store", str(store), "--out", str(store / "report")]
    cost = timed(command, store)
    assert (store / "report/tables/figure7.csv").is_file()
    return cost.cpu, cost.megabytes


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        sizes = {}
        for name, overrides in (("tenth", TENTH), ("whole", [])):
            manifest = planted.manifest_of("paper", overrides)
            planted.plant(Path(folder, name), manifest, planted.paper)
            sizes[name] = len(manifest.runs)
        del manifest
        tenth, _ = measure(Path(folder, "tenth"))
        first, memory = measure(Path(folder, "whole"))
        again, _ = measure(Path(folder, "whole"))
    report(f"report: tables of {sizes['whole']:,} results, first time", first, "CPU s", "<= 15")
    report("report: peak memory, first time", memory, "MB", "<= 1000")
    report("report: the same again", again, "CPU s", "<= 5")
    report(f"report: cost of {sizes['whole']:,} results against {sizes['tenth']:,}", first / tenth, "times", "<= 12")


if __name__ == "__main__":
    main()
