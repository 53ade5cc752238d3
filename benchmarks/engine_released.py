"""What the engine costs beside release 0.1: a run that does nothing, and planning the paper.

Method: whole commands, start-up included, as CPU time of the process tree. The two versions take turns, each from a
copy with its bytecode compiled, and each figure is the least of its rounds. The empty runs are 20,000 on two local
workers, in a new store in the temporary folder. No store is deleted before the end, since that slows the next one
down. `plan paper` has no data, and an empty cache of models.
"""

import compileall
import os
import shutil
import sys
import tempfile

from benchmarks.measure import HERE, Folder, folder, report, timed, unpack_release

RUNS, ROUNDS = 20_000, 5


def cpu_seconds(copy, *arguments):
    here = Folder(tempfile.mkdtemp(dir=copy.path))
    here.grid(RUNS)
    os.sync()
    command = [sys.executable, "-m", "sentlm", *arguments, "--store", here.store]
    cost = timed(command, here.path, env={"PYTHONPATH": str(copy.path), "HF_HOME": str(here.path / "models")})
    assert arguments[0] == "plan" or len(here.records()) == RUNS
    return cost.cpu


def main():
    with folder() as released, folder() as today:
        unpack_release(released.path)
        for name in ("sentlm", "sweeps", "analysis"):
            shutil.copytree(HERE.parent / name, today.path / name)
        for copy in (released, today):
            compileall.compile_dir(copy.path / "sentlm", quiet=1)
        for name, unit, scale, arguments in (
            ("an empty run", "CPU ms", 1000 / RUNS, ("run", "sweep", "--workers", 2)),
            ("plan of the paper", "CPU s", 1, ("plan", "paper")),
        ):
            rounds = [[cpu_seconds(copy, *arguments) for copy in (released, today)] for _ in range(ROUNDS)]
            print(f"{name}, seconds in 0.1 and today: {rounds}", file=sys.stderr)
            first, now = map(min, zip(*rounds, strict=True))
            report(f"{name}, in 0.1", first * scale, unit)
            report(f"{name}, today", now * scale, unit)
            report(f"{name}, against 0.1", now / first, "times the cost", "<= 1")


if __name__ == "__main__":
    main()
