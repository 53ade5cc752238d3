"""What a Slurm job knows of itself from its environment: its id, and what it was granted and must pay for."""

import contextlib
import math
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator

import psutil

from sentlm.cluster.meter import Meter
from sentlm.cluster.slurm import commands
from sentlm.cluster.slurm.commands import Slurm, flag_value
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.store.spending import Hours

_LONGEST_SETUP_SECONDS = 3600
"""A job that seems to have started longer ago than this before its Python did is on a node with a wrong clock."""


def owner() -> Owner:
    """This process, as a part of its job. An element goes by array_index: its plain id can mean the whole array."""
    environment = os.environ
    if "SLURM_JOB_ID" not in environment:
        sys.exit("sentlm: Slurm's variables did not reach the job's Python. Let `run_inside` pass on its environment.")
    array, index = environment.get("SLURM_ARRAY_JOB_ID"), environment.get("SLURM_ARRAY_TASK_ID")
    job = f"{array}_{index}" if array and index else environment["SLURM_JOB_ID"]
    return Owner.me(job, int(environment.get("SLURM_RESTART_COUNT", 0)))


def memory_gb(asked: Resources) -> float | None:
    """The job's memory on this node. None if nothing says."""
    if asked.memory_gb:
        return float(asked.memory_gb)
    by_cpus = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or by_cpus
    return megabytes / 1024 if megabytes else None


def granted(asked: Resources) -> Hours:
    """The CPUs and GPUs of this job, which can be more than it asked for: whole cores, or a whole node."""
    environment = os.environ
    by_node = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get("SLURM_JOB_CPUS_PER_NODE", ""))
    cpus = sum(int(count) * int(nodes or 1) for count, nodes in by_node)
    gpus = max(int(environment.get("SLURM_GPUS_ON_NODE") or 0), asked.gpus or 0)
    return Hours(cpus or asked.cpus * asked.nodes, gpus * asked.nodes)


def age() -> float:
    """The seconds since the job started, those of its `setup` lines included.

    Slurm 22.05 does not say when that was. The job's script has become this process, so it is as old as that.
    """
    seconds = time.time() - float(os.environ.get("SLURM_JOB_START_TIME") or psutil.Process().create_time())
    return seconds if 0 < seconds < _LONGEST_SETUP_SECONDS else 0.0


def limit_seconds(asked: Resources, slurm: Slurm) -> float:
    """The job's time limit, which can be lower than it asked for. Infinite if nothing says."""
    start, end = (int(os.environ.get(f"SLURM_JOB_{moment}_TIME") or 0) for moment in ("START", "END"))
    if asked.min_time_minutes or flag_value(asked.sbatch, "--time-min", "--time-min"):
        said = slurm.try_call("squeue", "--noheader", "--Format=TimeLimit:", f"--jobs={owner().job}")
        if (seconds := commands.seconds(said)) < math.inf:
            return seconds
    return end - start if 0 < start < end else (asked.time_minutes or math.inf) * 60


@contextlib.contextmanager
def metered(
    store: Store, sweep: str, job: str, asked: Resources, jobs: int = 1, stop: Callable[[], None] = lambda: None
) -> Iterator[Meter]:
    """Meter this Slurm job, and call `stop` once the budget is spent. It goes by a timer, since jobs fork."""
    meter = Meter(store, sweep, job, granted(asked), age=age(), jobs=jobs)

    def tick(*_: object) -> None:
        pause = meter.tick()
        if meter.is_used_up:
            stop()
        signal.setitimer(signal.ITIMER_REAL, pause)

    def forget_in_child() -> None:
        if signal.getsignal(signal.SIGALRM) is tick:  # it is not inside a run that has an alarm of its own
            signal.signal(signal.SIGALRM, signal.SIG_DFL)

    os.register_at_fork(after_in_child=forget_in_child)
    signal.signal(signal.SIGALRM, tick)
    tick()
    try:
        yield meter
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        meter.record()
