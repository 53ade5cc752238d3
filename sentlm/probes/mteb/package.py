"""The `mteb` package's tasks, as fresh objects. Importing this takes several seconds, but does not load torch."""

import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import mteb
import numpy as np

from sentlm.errors import InputError, unknown
from sentlm.probes.mteb.names import BENCHMARK, TYPES


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """`mteb` seeds Python, numpy and torch with 42 whenever it builds a task or an evaluator."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            stack.enter_context(torch.random.fork_rng(devices=gpus))
        yield


def open_task(name: str) -> Any:
    """One of the 56 has the benchmark's split and English subset. Any other has all that the package gives it."""
    with keeping_random_state(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if name in TYPES:
            # The benchmark's own objects are shared by the whole process, and would keep one run's data for the next.
            listed = next(task for task in mteb.get_benchmark(BENCHMARK).tasks if task.metadata.name == name)
            subsets = list(listed.hf_subsets) if listed.metadata.is_multilingual else None
            return mteb.get_task(name, eval_splits=list(listed.eval_splits), hf_subsets=subsets)
        try:
            task = mteb.get_task(name)
        except KeyError:
            others = (each.metadata.name for each in mteb.get_tasks(exclude_superseded=False))
            raise unknown("MTEB task", name, dict.fromkeys([*TYPES, *others])) from None
    if set(task.metadata.modalities) != {"text"}:
        raise InputError(
            f"the MTEB task {name} needs {' and '.join(task.metadata.modalities)}. Choose one of text alone."
        )
    return task


def members(task: Any) -> list[Any]:
    """The tasks that hold the data: an aggregate such as CQADupstackRetrieval is the mean of several."""
    return [each for member in task.metadata.tasks for each in members(member)] if task.is_aggregate else [task]
