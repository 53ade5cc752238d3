"""What it costs to tie results to their code and data.

Method: a function in a generated project of 40,000 lines in 200 modules, all of which it reaches, is run 100,000 times.
One function is then edited. `plan` is compared with itself where nothing is judged: the same grid and results, with
the user's code neither parsed nor in the ids. File operations are counted as in `shared_disk`, for the store. Watching
is timed on a small training loop that reads 200 files: its audit events are recorded and raised again under the hook,
and that CPU time is given as a share of the loop's.
"""

import sys

from benchmarks import shared_disk
from benchmarks.measure import folder, least, report, timed

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
MODULES, FUNCTIONS = 200, 25
FUNCTION = """
def step_{module}_{number}(rows, scale=2):
    total = sum(len(row) * scale for row in rows if row)
    if total > {number}:
        total -= max(len(row) for row in rows)
    parts = {{name: total / (1 + index) for index, name in enumerate(rows)}}
    return {following}, parts

"""
UNJUDGED = """
from sentlm.cli.main import main
from sentlm.sweep.plan.programs import Programs
from sentlm.sweep.store import frozen_code

frozen_code._imports = lambda source: []
Programs.enter = lambda self, program: (None, None)
main()
"""
TRAINING = """
import os, sys, time
import torch
from sentlm.sweep.user_code.startup import sentlm_reads

def train():
    torch.manual_seed(0)
    model = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    optimiser = torch.optim.AdamW(model.parameters())
    for step in range(1000):
        batch = torch.load(f"batches/{step % 200}.pt")
        model(batch).square().mean().backward()
        optimiser.step()
        optimiser.zero_grad()

torch.set_num_threads(1)
os.makedirs("batches")
for number in range(200):
    torch.save(torch.randn(8, 16, 128), f"batches/{number}.pt")
os.environ[sentlm_reads.JOURNAL] = os.path.abspath("journal")
events = []

def record(event, arguments):
    if events is not None:
        events.append((event, arguments if event == "open" else ()))

sys.addaudithook(record)
started = time.process_time()
train()
seconds, seen, events = time.process_time() - started, events, None
sentlm_reads.watch()
started = time.process_time()
for event, arguments in seen:
    sys.audit(event if arguments else "other", *arguments)
open("share", "w").write(str((time.process_time() - started) / seconds))
"""


def write_project(here):
    for module in range(MODULES):
        text = f"from .part_{module + 1} import step_{module + 1}_0\n" if module + 1 < MODULES else ""
        for number in range(FUNCTIONS):
            following = f"step_{module}_{number + 1}" if number + 1 < FUNCTIONS else f"step_{module + 1}_0"
            text += FUNCTION.format(module=module, number=number, following=following)
        path = here.path / "project" / f"part_{module}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    (here.path / "project/__init__.py").touch()
    stage = "def nothing(encoder, layer, lr, seed):\n    if lr > 1:\n        from project.part_0 import step_0_0\n"
    (here.path / "cells.py").write_text(f"{stage}        step_0_0([])\n    return {{}}\n")
    (here.path / "unjudged.py").write_text(UNJUDGED)
    here.grid(RUNS)


def plan_of(program, edit):
    """The CPU seconds and the file operations of `plan`, after all the runs are done and the project is edited."""
    with folder() as here:
        write_project(here)
        for command in ("run", "status"):
            timed([sys.executable, *program, command, "sweep.yaml", "--store", here.store], here.path)
        if edit:
            path = here.path / "project/part_100.py"
            path.write_text(path.read_text().replace("total > 7:", "total >= 7:"))
        plan = [sys.executable, *program, "plan", "sweep.yaml", "--store"]
        seconds = least(lambda: timed([*plan, here.store], here.path), 2).cpu
        with shared_disk.counted(here) as (store, requests):
            timed([*plan, store], here.path)
            return seconds, requests()


if __name__ == "__main__":
    seconds, operations = plan_of(["-m", "sentlm"], edit=True)
    plain_seconds, plain_operations = plan_of(["unjudged.py"], edit=False)
    report(f"`plan` of {RUNS:,} stale results", seconds, "CPU s")
    report("of which judging them", seconds - plain_seconds, "CPU s", "<= 3")
    report("file operations that judging adds", (operations - plain_operations) / RUNS, "a run", "<= 0.01")
    with folder() as here:
        (here.path / "training.py").write_text(TRAINING)
        timed([sys.executable, "training.py"], here.path)
        report("watching the reads of a training run", 100 * float((here.path / "share").read_text()), "%", "< 1")
