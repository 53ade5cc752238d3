"""Wall time of the 12-layer sentence-level model's step on one GPU: eager, graphed, and with several workers.

Documents are random, of five sentences, and the precision is the profile's `auto`. sentlm's steps are timed as
`sentlm time` does it, with the making and copying of each batch. The stock model is transformers' BertEncoder with
default AdamW and clipping at the same precision; it is given batches that are already on the GPU, and its loss is never
read.

The memory floor is the time that this GPU takes to move 55 bytes a parameter, at the speed of a large copy: AdamW moves
32, since it also writes back each clipped gradient, and the norm, the casts and the matrix products about 23. Workers
are processes, timed together. This process never uses the GPU, which a site may give to one process at a time.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import report
from benchmarks.training_step import Stock
from sentlm.hardware.devices import choose_device, device_name
from sentlm.models import random_runs
from sentlm.runtime import Execution, Runtime
from sentlm.training.hardware import choose_precision

ADAMW_BYTES = 32
BYTES_A_PARAMETER = ADAMW_BYTES + 23


@dataclass(frozen=True)
class Setting:
    gpus: int = 1
    layers: int = 12
    width: int = 768
    untimed: int = 10
    timed: int = 200
    batch_sizes: tuple = (4, 32)
    workers: tuple = (1, 2, 4)
    prepare: Callable[[], None] | None = None
    """Called first in each process that measures."""


def ours(setting, batch_size, cuda_graphs, on_start=lambda: None):
    """Milliseconds a step."""
    size = {name: getattr(setting, name) for name in ("layers", "width", "untimed", "timed")}
    with tempfile.TemporaryDirectory() as folder:
        runtime = Runtime(checkpoints=Path(folder), execution=Execution(gpus=setting.gpus, cuda_graphs=cuda_graphs))
        milliseconds = random_runs.milliseconds_a_step(runtime, batch_size=batch_size, on_start=on_start, **size)
    if "cuda_graphs_fallback" in runtime.details:
        raise RuntimeError(f"the step was not graphed: {runtime.details['cuda_graphs_fallback']}")
    return milliseconds


def milliseconds_of(work, setting, device):
    marks = []
    for repeats in (setting.untimed, setting.timed):
        for _ in range(repeats):
            work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return 1000 * (marks[1] - marks[0]) / setting.timed


def stock(setting, model, batch_size, device):
    bf16 = choose_precision(Execution(), device.type == "cuda") == "bf16"
    model = Stock(model).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-5)
    vectors = torch.randn(batch_size, random_runs.TIMED_SENTENCES, setting.width, device=device)
    targets = torch.rand(batch_size, random_runs.TIMED_SENTENCES, 1, device=device)

    def step():
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            outputs = model.of_padded(vectors)
        torch.nn.functional.mse_loss(outputs.float(), targets).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return milliseconds_of(step, setting, device)


def memory_floor(setting, model, device):
    source = torch.zeros(sum(each.numel() for each in model.parameters()), device=device)
    target = torch.empty_like(source)
    copied = milliseconds_of(lambda: target.copy_(source), setting, device)
    return copied * BYTES_A_PARAMETER / 8  # a copy reads four bytes and writes four


def worker(setting, barrier):
    """Steps a second at batch 4, eager and graphed."""
    torch.set_num_threads(1)
    try:
        return [1000 / ours(setting, 4, cuda_graphs, barrier.wait) for cuda_graphs in (False, True)]
    except BaseException:
        barrier.abort()
        raise


def processes(setting, count):
    """New ones, since a forked process cannot use CUDA."""
    return ProcessPoolExecutor(count, mp_context=multiprocessing.get_context("spawn"), initializer=setting.prepare)


def together(setting, workers):
    with multiprocessing.Manager() as manager, processes(setting, workers) as pool:
        barrier = manager.Barrier(workers)
        return np.sum(list(pool.map(worker, [setting] * workers, [barrier] * workers)), axis=0)


def alone(setting):
    device = choose_device(Execution(gpus=setting.gpus))
    print(f"on {device_name(device)}, with torch {torch.__version__}", file=sys.stderr)
    problem = random_runs.random_problem("ordering", [random_runs.TIMED_SENTENCES], setting.width)
    model = random_runs.model_for(problem, layers=setting.layers, width=setting.width, dropout=0.1)
    floor = memory_floor(setting, model, device)
    report("memory floor of a step", floor, "ms")
    for batch_size in setting.batch_sizes:
        at = f"batch {batch_size}"
        theirs = stock(setting, model, batch_size, device)
        report(f"BertEncoder's step, {at}", theirs, "ms")
        eager = ours(setting, batch_size, cuda_graphs=False)
        report(f"eager step, {at}", eager, "ms")
        report(f"eager against BertEncoder, {at}", theirs / eager, "times as fast")
        graphed = ours(setting, batch_size, cuda_graphs=True)
        report(f"graphed step, {at}", graphed, "ms")
        report(
            f"graphed against BertEncoder, {at}", theirs / graphed, "times as fast", ">= 5" if batch_size == 4 else None
        )
        report(f"graphed against the memory floor, {at}", graphed / floor, "times as long")


def measure(setting):
    with processes(setting, 1) as pool:
        pool.submit(alone, setting).result()
    for workers in setting.workers:
        eager, graphed = together(setting, workers)
        report(f"eager steps at batch 4, {workers} at once", eager, "a second, in all")
        report(f"graphed steps at batch 4, {workers} at once", graphed, "a second, in all")


def main():
    if torch.cuda.is_available():
        measure(Setting())
    else:
        print("benchmarks.gpu is skipped: torch sees no CUDA GPU.", file=sys.stderr)


if __name__ == "__main__":
    main()
