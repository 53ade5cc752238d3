"""What the benchmarks share: timing a command, a folder to run sentlm in, and the form of their output."""

import contextlib
import json
import operator
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
CELLS = """
import time

def nothing(encoder, layer, lr, seed):
    return {}

def buggy(encoder, layer, lr, seed):
    if encoder:
        raise ValueError("a bug")
    return {}

def sleep(i, seconds):
    time.sleep(seconds)
    return {}
"""


@dataclass
class Cost:
    cpu: float
    """Seconds, of the whole process tree."""
    wall: float
    megabytes: float
    """The peak of the largest process."""


def timed(command, cwd, *, status=0, env=None):
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command)], cwd=cwd, stdout=output, stderr=output, env=os.environ | (env or {})
        )
        _, code, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(code)
        if process.returncode != status:
            output.seek(0)
            raise SystemExit(f"{command} exited with {process.returncode}:\n{output.read().decode()[-3000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def unpack_release(folder):
    """Put release 0.1, from git history, in a folder."""
    command = ["git", "archive", "2cd1bba", "sentlm", "sweeps", "analysis"]
    archive = subprocess.run(command, cwd=HERE.parent, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def peak_megabytes():
    """Of this process so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def least(measure, rounds=3):
    return min((measure() for _ in range(rounds)), key=lambda cost: cost.cpu)


class Folder:
    def __init__(self, path):
        self.path, self.store = Path(path), Path(path, "store")
        (self.path / "cells.py").write_text(CELLS)

    def write(self, name, content):
        (self.path / name).write_text(yaml.safe_dump(content))

    def grid(self, runs, function="nothing"):
        """The grid that the peers get too: encoders x 10 layers x 5 rates x 4 seeds."""
        grid = {
            "encoder": {"range": [0, runs // 200]},
            "layer": {"range": [0, 10]},
            "lr": [1e-5, 2e-5, 3e-5, 4e-5, 5e-5],
        }
        self.write("sweep.yaml", {"experiments": {"e": {"stage": f"cells:{function}", "grid": grid, "repeats": 4}}})

    def sentlm(self, *arguments, status=0):
        return timed([sys.executable, "-m", "sentlm", *arguments, "--store", self.store], self.path, status=status)

    def records(self):
        return [json.loads(path.read_bytes()) for path in self.store.glob("results/*/*.json")]


@contextlib.contextmanager
def folder():
    with tempfile.TemporaryDirectory() as path:
        yield Folder(path)


def report(name, value, unit, target=None):
    """Print one figure. A target is a text such as "<= 3"."""
    met = None
    if target:
        sign, bound = target.split()
        met = bool({"<=": operator.le, ">=": operator.ge, "<": operator.lt}[sign](value, float(Fraction(bound))))
    figure = float(f"{value:.4g}")
    print(json.dumps({"name": name, "value": figure, "unit": unit, "target": target, "met": met}), flush=True)
