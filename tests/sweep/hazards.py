"""Stages that do what real ones do to their process, their siblings and their machine. Copied into a test's folder."""

import logging
import os
import random
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

from sentlm import Input, Stage

GRAB = "import time; ballast = b'x' * ({} << 20); time.sleep({})"


def _called(name):
    with open("calls", "a") as calls:
        calls.write(f"{name} {os.getpid()}\n")
    while Path(f"hold-{name}").exists():
        time.sleep(0.02)


def _look_then_litter(i):
    """What a run finds in its process, which it then changes in every way."""
    mask = os.umask(0o027)
    found = {
        "draw": random.random(),
        "environment": [os.environ.get("LITTER"), "PATH" in os.environ],
        "streams": [sys.stdout is sys.__stdout__, os.readlink("/proc/self/fd/2") == os.devnull],
        "here": os.path.exists("hazards.py"),
        "umask": mask,
        "path": "/litter" in sys.path,
        "arguments": "--litter" in sys.argv,
        "logging": len(logging.root.handlers),
        "warnings": any(action == "error" for action, *_ in warnings.filters),
        "ignores_stop": signal.getsignal(signal.SIGTERM) == signal.SIG_IGN,
    }
    os.environ["LITTER"] = str(i)
    os.environ.pop("PATH", None)
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    os.dup2(sys.stdout.fileno(), 2)
    os.chdir("/")
    sys.argv.append("--litter")
    logging.basicConfig()
    warnings.simplefilter("error")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if i == 4:
        sys.path.append("/litter")
    if i == 5:
        sys.__stdout__.close()
    return found


def litter(i):
    print(f"output of {i}")
    return _look_then_litter(i)


class Litter(Stage):
    """Siblings with no pass of their own."""

    i: int

    def siblings(self):
        return self.i // 3

    def run(self, context):
        return _look_then_litter(self.i)


class Draws(Stage):
    i: int
    reseeds: bool = False

    def siblings(self):
        return self.i // 3

    def run(self, context):
        return self.run_together([(self, context)])[0]

    @classmethod
    def run_together(cls, runs):
        drawn = []
        for stage, context in runs:
            if stage.reseeds:
                context.reseed()
            context.details["together"] = len(runs)
            drawn.append({"draw": random.random()})
        return drawn


class Appends(Stage):
    i: int
    error: str

    def siblings(self):
        return 0

    def run(self, context):
        return self.run_together([(self, context)])[0]

    @classmethod
    def run_together(cls, runs):
        rows = []
        for stage, context in runs:
            for folder in (context.artifact, context.checkpoints):
                folder.mkdir(parents=True, exist_ok=True)
                with (folder / "rows").open("a") as stream:
                    stream.write("row\n")
            rows.append({"rows": [(each / "rows").read_text() for each in (context.artifact, context.checkpoints)]})
            if stage.i == 2:
                raise {"bug": ValueError, "nan": FloatingPointError, "exit": SystemExit}[stage.error]
        return rows


class ReadsFile(Stage):
    i: int

    def needs(self, catalogue):
        path = catalogue.base / f"text-{self.i // 3}"
        return {"text": Input(identity=catalogue.digest(path), location=str(path))}

    def run(self, context):
        _called(self.i)
        return {"text": Path(context.inputs["text"]).read_text()}


class Shards(Stage):
    def run(self, context):
        _called("shards")
        (context.artifact / "inner").mkdir(parents=True)
        for name, text in (("a", "1"), ("b", "2"), ("empty", "")):
            (context.artifact / "inner" / name).write_text(text)
        return {}


class CountsShards(Stage):
    i: int

    def needs(self, catalogue):
        return {"shards": Shards()}

    def run(self, context):
        _called(self.i)
        return {"shards": len(os.listdir(context.upstream["shards"].artifact / "inner"))}


class Predicts(Stage):
    trains = True
    i: int

    def run(self, context):
        if Path("fail-once").exists():
            Path("fail-once").unlink()
            time.sleep(0.05)
            raise OSError("Stale file handle")
        context.predictions = b"\x00\xff" + os.environ.get("RANK", "").encode() + os.urandom(4)
        if self.i:
            context.details.update(device="A100", precision="bf16")
        threads = [os.environ.get(name) for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS")]
        return {"threads": threads, "sets_vary": bool(sys.flags.hash_randomization)}


def child_takes_memory(megabytes, children=1, seconds=1.5):
    started = [subprocess.Popen([sys.executable, "-c", GRAB.format(megabytes, seconds)]) for _ in range(children)]
    return {"status": max(child.wait() for child in started)}


def forks_share_memory(i):
    ballast = b"x" * (100 << 20)
    for _ in range(4):
        if os.fork() == 0:
            time.sleep(1)
            os._exit(0)
    for _ in range(4):
        os.wait()
    return {"size": len(ballast)}


def leaves_a_daemon(then):
    """The daemon has a session of its own, and its parent is gone."""
    earlier = [pid.read_text().strip() for pid in Path().glob("daemon-*")]
    alive = [pid for pid in earlier if os.path.exists(f"/proc/{pid}")]
    subprocess.run(f"sleep 300 >/dev/null 2>&1 & echo $! > daemon-{then}", shell=True, start_new_session=True)
    if then == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    _called(then)
    return {"alive": alive}


def on_gpu(i, error="ecc"):
    """BROKEN names the GPUs that fail."""
    from sentlm.runtime import BadDevice

    _called(i)
    gpu = os.environ["CUDA_VISIBLE_DEVICES"]
    if gpu in os.environ["BROKEN"].split(","):
        if error == "absent":
            raise BadDevice("torch sees no GPU. Ask the site.")
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    while not list(Path("store").glob("sweeps/*/outcomes/*/device*")) and os.environ["BROKEN"]:
        time.sleep(0.02)  # so that the broken GPU is met, however late its worker starts
    return {"gpu": gpu}


def on_node(i, bugs=()):
    _called(i)
    if os.environ["NODE"].startswith("bad"):
        raise RuntimeError("this node lacks a mount")
    if i in bugs:
        raise ValueError("a bug")
    return {}
