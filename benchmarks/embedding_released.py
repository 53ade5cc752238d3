"""Encoding on a CPU, against release 0.1.

Method: the release is taken from git history. It and today's code each keep one process, on one thread, with bert-base
loaded, and take turns to run the `embed` stage on the same sentences. Each one's time is its least CPU time over the
rounds. The text is a seeded sample of CSAbstruct from SENTLM_DATA. The gain comes from oneDNN, and so is expected only
on AMD processors.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import HERE, report, unpack_release

ROUNDS = 4
CONTENDER = """
import os, sys, time
from pathlib import Path
from sentlm.stages.embed import Embed
from sentlm.sweep import catalogue as module
from sentlm.sweep.stage import Context

here, entry = Path.cwd(), getattr(module, "Declaration", None) or module.Entry
datasets = {"few": entry({"base": "csabstruct", "limit": {"train": 14, "dev": 2, "test": 2}}, here, "few")}
store, data = module.Store(here / "store"), Path(sys.argv[1])
catalogue = module.Catalogue(store=store, base=here, data=data, datasets=datasets, download=True)
stage = Embed(encoder="bert", dataset="few")
inputs = {key: need.location for key, need in stage.needs(catalogue).items()}
for _ in sys.stdin:
    folder, start = here / os.urandom(8).hex(), time.process_time()
    stage.run(Context(id="run", artifact=folder / "artifact", checkpoints=folder, inputs=inputs))
    print(time.process_time() - start, flush=True)
"""


def seconds(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(folder):
    unpack_release(folder)
    data = Path(os.environ.get("SENTLM_DATA", folder)).absolute()
    with ExitStack() as stack:
        contenders = []
        for name, code in (("released", folder), ("today", HERE.parent)):
            (folder / name).mkdir()
            env = os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = subprocess.Popen([sys.executable, "-c", CONTENDER, data], cwd=folder / name, env=env, **pipes)
            contenders.append(stack.enter_context(process))
        rounds = [[seconds(each) for each in contenders] for _ in range(ROUNDS)]  # the first also loads the model
    print(f"seconds, released and today: {rounds}", file=sys.stderr)
    released, today = map(min, zip(*rounds, strict=True))
    on_amd = Path("/proc/cpuinfo").exists() and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    report("embed: against release 0.1", released / today, "times the speed", ">= 1.15" if on_amd else ">= 1")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
