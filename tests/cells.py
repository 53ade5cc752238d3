"""Stages for the engine's tests, copied into each test's folder.

Files in that folder steer them, so a disturbed sweep has the same ids as an undisturbed one:
`calls` gets a line at every start, `hold-<i>` keeps run i from ending, and `fault-<i>` names a fault that happens once.
Every run fails on a node that a file `fault-on-<node>` names.
"""

import ctypes
import hashlib
import os
import sys
import time
from pathlib import Path

from sentlm import Interrupted, Stage


def _begin(name):
    with open("calls", "a") as calls:
        calls.write(f"{name} {os.getpid()}\n")
    print(f"output of {name}")
    if Path(f"fault-on-{os.environ.get('SLURMD_NODENAME')}").exists():
        raise RuntimeError("CUDA error: unspecified launch failure")
    fault = Path(f"fault-{name}")
    if fault.exists():
        kind = fault.read_text()
        if kind != "raise":
            fault.unlink()
        if kind == "segfault":
            ctypes.string_at(0)
        if kind == "exit":
            sys.exit(0)
        if kind == "cuda":
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        if kind == "nan":
            raise FloatingPointError("the loss is nan")
        raise ValueError(f"run {name} was told to fail")


def _held(name):
    return Path(f"hold-{name}").exists()


def plain(i, seed=0, seconds=0.0):
    _begin(i)
    time.sleep(seconds)
    while _held(i):
        time.sleep(0.05)
    return {"square": i * i + seed}


def nothing(i, j=0):
    return {}


def echo(**parameters):
    return parameters


def tuned(model, lr, width, seed):
    """On the tuning seeds the best `lr` is `model`. On the reported seeds it is another."""
    _begin(f"{model}-{lr}-{width}-{seed}")
    while seed < 1000 and _held("repeats"):
        time.sleep(0.05)
    return {"dev": -abs(lr - model - (seed < 1000)) + width / 100, "test": lr}


class Source(Stage):
    group: int
    megabytes: int = 0

    def run(self, context):
        _begin(f"source{self.group}")
        ballast = b"x" * (self.megabytes << 20)
        time.sleep(1 if ballast else 0)
        while _held(f"source{self.group}"):
            time.sleep(0.05)
        context.artifact.mkdir(parents=True)
        (context.artifact / "value").write_text(str(self.group * 100))
        (context.artifact / "value").chmod(0o600)
        return {}


class Reader(Stage):
    outside_id = frozenset({"megabytes"})
    i: int
    megabytes: int = 0

    def needs(self, catalogue):
        return {"source": Source(group=self.i % 2, megabytes=self.megabytes * (self.i % 2))}

    def run(self, context):
        _begin(self.i)
        while _held(self.i):
            time.sleep(0.05)
        return {"sum": self.i + int((context.upstream["source"].artifact / "value").read_text())}


class SeededReader(Reader):
    seed: int = 0


class Surroundings(Stage):
    """Reports its job's variables. From `depth` 1 on it needs the run before, so a later step submits it."""

    depth: int

    def needs(self, catalogue):
        return {"before": Surroundings(depth=self.depth - 1)} if self.depth else {}

    def run(self, context):
        _begin(self.depth)
        while _held(self.depth):
            time.sleep(0.05)
        return {name: value for name, value in os.environ.items() if name.startswith(("SLURM_", "LAB_", "TMPDIR"))}


class Chain(Stage):
    """A hash chain that saves when asked, and waits half-way while it is held. A step done twice changes its end."""

    trains = True
    i: int
    steps: int = 20
    save_seconds: float = 0

    def run(self, context):
        _begin(self.i)
        step, value = 0, str(self.i)
        if context.earlier_checkpoints:
            saved, value = (context.earlier_checkpoints[0] / "state").read_text().split()
            step = int(saved)
        context.details["resumed_at"] = step
        while step < self.steps:
            step, value = step + 1, hashlib.sha256(value.encode()).hexdigest()
            context.progress(step, self.steps)
            while step >= self.steps // 2 and _held(self.i) and not context.should_stop():
                Path(f"waiting-{self.i}").touch()
                time.sleep(0.05)
            if context.should_stop():
                time.sleep(self.save_seconds)
                context.checkpoints.mkdir(parents=True, exist_ok=True)
                (context.checkpoints / "state").write_text(f"{step} {value}")
                Path(f"waiting-{self.i}").unlink(missing_ok=True)
                raise Interrupted
        return {"end": value}


class Sibling(Stage):
    i: int

    def siblings(self):
        return self.i // 3

    def run(self, context):
        return self.run_together([(self, context)])[0]

    @classmethod
    def run_together(cls, runs):
        for stage, _ in runs:
            _begin(stage.i)
        return [{"together": [stage.i for stage, _ in runs]} for _ in runs]


class Ranked(Stage):
    trains = True
    i: int

    def run(self, context):
        rank = int(os.environ["RANK"])
        Path(f"rank-{rank}").write_text(f"{os.environ['WORLD_SIZE']} {os.uname().nodename}")
        _begin(f"rank{rank}")
        while _held(f"rank{rank}"):
            time.sleep(0.05)
        return {"rank": rank, "accumulation": context.execution.accumulation}
