"""One request to sbatch: its script and command line, and what to make of the answer."""

import math
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sentlm.cluster.backend import NoRoom
from sentlm.cluster.slurm import commands, environment, squeue
from sentlm.cluster.slurm.commands import Slurm, SlurmError, Unanswered, flag_value, split_flags
from sentlm.errors import InputError
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic

PATIENCE_SECONDS = 600
SCRIPT_MARK = "=== sentlm script starts on "
"""In a job's log, followed by the node's name. It comes before anything that could fail."""
# Slurm's general policy error also says "job submit limit", whatever the cause. The line before it has the cause.
TOO_MANY = re.compile(r"Submit\w*Limit|MaxSubmit|Invalid job array specification")
_PROLOGUE = [
    "trap '' USR2",  # until the worker has its handler, it would kill the job
    f'echo "{SCRIPT_MARK}$SLURMD_NODENAME"',
    *environment.SCRIPT_LINES,
    # Paths and names come as arguments, so no shell reads them. They are put away, or `source` would pass them on.
    'sentlm_folder=$1; shift; sentlm_command=("$@"); set --',
    'cd -- "$sentlm_folder" 2>/dev/null',
    'export PYTHONHASHSEED="${PYTHONHASHSEED-0}"',  # the order of a set must not depend on the worker
]
_COMMAND = 'exec "${sentlm_command[@]}"'
# When a preemption's grace time starts, Slurm signals the job's steps and not its script. This step passes that on.
_GRACE_STEP = (
    '(srun --overlap --export=ALL --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" '
    """/bin/sh -c 'trap "kill -USR2 $0; exit" TERM; while kill -0 $0; do sleep 2; done' $$ </dev/null &>/dev/null &)"""
)


class Refused(SlurmError):
    """The site does not take such a job."""

    def __init__(self, said: str, what: str = "the job", remedy: str = "Correct the profile") -> None:
        super().__init__(f"sbatch refused {what}: {said}. {remedy}, and check it with `sentlm doctor`.", said)


def warning_seconds(resources: Resources) -> int:
    """How long before the time limit a job is told to save."""
    return int(min(max((resources.shortest_minutes or math.inf) * 6, 15), 300))


def srun(resources: Resources, tasks: int) -> list[str]:
    """The words that start `tasks` copies of a Python command on the job's nodes."""
    each_node = tasks // resources.nodes
    # --gpus-per-task hides the node's other GPUs from a task, and a rank picks its own by its number on the node.
    # So the step asks by node instead. With --gpu-bind=none, Slurm 22.05 would not set CUDA_VISIBLE_DEVICES at all.
    start = ["srun"]
    if each_node > 1 and resources.gpus and resources.gpus_as == "gpus-per-task":
        inherited = ("SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_TRES_BIND", "SLURM_GPU_BIND")
        start = ["env", *(f"--unset={name}" for name in inherited), "srun", f"--gres=gpu:{resources.gpus}"]
    return [
        *start,
        "--unbuffered",
        "--export=ALL",
        "--kill-on-bad-exit=1",
        f"--nodes={resources.nodes}",
        f"--ntasks={tasks}",
        f"--ntasks-per-node={each_node}",
        f"--cpus-per-task={max(1, resources.cpus // each_node)}",
        *split_flags(resources.srun),
        *resources.run_inside,
    ]


def with_python(resources: Resources, command: Sequence[str]) -> list[str]:
    """A Python command, with the profile's Python if it names one."""
    return [resources.python or command[0], *command[1:]]


def excluding(resources: Resources, nodes: Collection[str]) -> str:
    """These nodes and those that the profile excludes, as a list for Slurm."""
    own = flag_value(resources.sbatch, "--exclude", "-x")
    return ",".join([own, *sorted(nodes)] if own else sorted(nodes))


def tasks_per_node(resources: Resources) -> int:
    """Slurm's tasks on each node: a rank each on several nodes, and on one node the worker, which starts the ranks."""
    return resources.processes // resources.nodes if resources.nodes > 1 else 1


def _gpu_flags(resources: Resources) -> dict[str, str]:
    if not resources.gpus:
        return {}
    kind = f"{resources.gpu_type}:" if resources.gpu_type else ""
    if resources.gpus_as == "gres":
        return {"gres": f"gpu:{kind}{resources.gpus}"}
    counts = {
        "gpus": resources.gpus * resources.nodes,
        "gpus-per-node": resources.gpus,
        "gpus-per-task": resources.gpus // tasks_per_node(resources),
    }
    flags: list[str] = [resources.gpus_as]
    if resources.gpus_as == "gpus" and resources.nodes > 1:  # a total alone may be spread unevenly
        flags.append("gpus-per-node")
    return {flag: f"{kind}{counts[flag]}" for flag in flags}


def _memory_flags(resources: Resources, cpus_per_node: int) -> dict[str, str]:
    if not resources.memory_gb or resources.memory_as == "cpus":
        return {}
    flag, shares = "mem", 1
    if resources.memory_as == "mem-per-cpu":
        flag, shares = "mem-per-cpu", cpus_per_node
    elif resources.memory_as == "mem-per-gpu" and resources.gpus:
        flag, shares = "mem-per-gpu", resources.gpus
    return {flag: f"{math.ceil(resources.memory_gb * 1024 / shares)}M"}


@dataclass(kw_only=True)
class Request:
    """A job, or an array of them, as it is asked of sbatch."""

    slurm: Slurm
    name: str
    command: list[str]
    """Starts with a Python. The profile's `python`, `run_inside` and `srun` are applied to it."""
    cwd: str
    resources: Resources
    """As `Site.as_asked` gives them."""
    size: int | None = None
    """Elements of the array, or None for a single job."""
    flags: Sequence[str] = ()
    exclude: Collection[str] = ()
    needs_setup: bool = True
    """If not, the command runs even after a line of `setup` has ended the script."""
    has_grace_time: bool = False

    @property
    def _under_srun(self) -> bool:
        return bool(self.resources.srun) and self.resources.nodes == 1

    def _parameters(self) -> dict[str, Any]:
        resources = self.resources
        tasks = tasks_per_node(resources)
        cpus = max(1, resources.cpus // tasks)
        more: dict[str, Any] = {
            "output": "/dev/null",  # the command line gives the real one
            "signal": f"B:USR2@{warning_seconds(resources)}",
            "requeue": True,
        }
        if resources.min_time_minutes and resources.min_time_minutes != resources.time_minutes:
            more["time-min"] = resources.min_time_minutes
        if self.size:
            more["array"] = f"0-{self.size - 1}"
        lines = list(_PROLOGUE)
        if not self.needs_setup:
            lines.append(f"trap {shlex.quote(_COMMAND)} EXIT")
        lines += resources.setup
        if self.has_grace_time and not self._under_srun:
            lines.append(_GRACE_STEP)
        return {
            "job_name": self.name,
            "time": resources.time_minutes,
            "nodes": resources.nodes,
            "ntasks_per_node": tasks,
            "cpus_per_task": cpus,
            "partition": resources.partition,
            "account": resources.account,
            "qos": resources.qos,
            "constraint": resources.constraint,
            "setup": lines,
            "wckey": None,
            "use_srun": False,
            "stderr_to_stdout": True,
            "additional_parameters": more | _gpu_flags(resources) | _memory_flags(resources, cpus * tasks),
        }

    def sbatch(self, store: Store, script: Path) -> list[str]:
        """The command line that submits the script."""
        if "\\" in str(store.root):
            raise InputError(f"Slurm cannot write logs under {store.root}, which holds a backslash. Move the store.")
        resources = self.resources
        output = f"{str(store.logs).replace('%', '%%')}/{'%A_%a' if self.size else '%j'}.log"
        flags = [f"--job-name={self.name}", f"--output={output}", "--chdir=/", *self.flags]
        if self.exclude:
            flags.append(f"--exclude={excluding(resources, self.exclude)}")
        if self.slurm.cluster:
            flags.append(f"--clusters={self.slurm.cluster}")
        around = srun(resources, 1) if self._under_srun else resources.run_inside
        command = [*around, *with_python(resources, self.command)]
        return ["sbatch", "--export=ALL", *split_flags(resources.sbatch), *flags, str(script), self.cwd, *command]

    def script(self) -> str:
        from sentlm.cluster.slurm import submitit_adapter

        return submitit_adapter.script(self._parameters(), _COMMAND)

    def show(self, store: Store) -> str:
        return f"# {shlex.join(self.sbatch(store, Path('job.sh')))}\n{self.script()}"

    def refusal(self, store: Store) -> str | None:
        """Why sbatch would not take this job, in the site's words. Nothing is submitted."""
        with tempfile.TemporaryDirectory() as folder, environment.for_sbatch(self.slurm, self.resources) as before:
            script = Path(folder, "job.sh")
            script.write_text(self.script())
            program, *arguments = self.sbatch(store, script)
            try:
                self.slurm.call(*before, program, "--test-only", *arguments)
            except SlurmError as error:
                return commands.as_one_line(f"{error.printed}\n{error.said}")
        return None

    def _job_id(self, printed: str) -> str:
        """The id in sbatch's reply. A wrapper may print the bare id, a banner with other numbers, or nothing."""
        announced = re.findall(r"^Submitted batch job (\d+)(?: on cluster \S+)?\s*$", printed, re.MULTILINE)
        if len(announced) == 1:
            return announced[0]
        arrays = {job.array for job in squeue.named(self.slurm, self.name, ended_too=True)}
        mentioned = arrays.intersection(re.findall(r"\d+", printed))
        if not mentioned:
            arrays = {job.array for job in squeue.named(self.slurm, self.name)}
        if not (mentioned or arrays):
            raise Refused(commands.as_one_line(printed) or "it printed nothing, and no job is in the queue")
        return max(mentioned or arrays, key=int)

    def _submit_once(self, store: Store, folder: Path) -> str:
        from sentlm.cluster.slurm import submitit_adapter

        try:
            with environment.for_sbatch(self.slurm, self.resources) as before:
                return submitit_adapter.submit(
                    self._parameters(), _COMMAND, folder, lambda path: before + self.sbatch(store, path), self._job_id
                )
        except submitit_adapter.SbatchFailed as error:
            said = commands.as_one_line(str(error))
        if TOO_MANY.search(said):
            raise NoRoom(f"sbatch refused the job: {said}.", said)
        if commands.PASSING.search(said):
            raise Unanswered(f"Slurm does not answer: {said}. When it is back, run `sentlm resume`.", said)
        raise Refused(said)

    def submit(self, store: Store, folder: Path, known: Callable[[], str | None] = lambda: None) -> str:
        """The job's id. When sbatch's reply is lost the job may exist all the same, so it is looked for by name."""
        atomic.make_folder(store.logs)
        atomic.make_folder(folder)
        deadline = time.monotonic() + PATIENCE_SECONDS
        pause = 3.0
        may_exist = False
        while True:
            try:
                if may_exist:
                    arrays = [job.array for job in squeue.named(self.slurm, self.name) if self.size or not job.started]
                    if job := known() or next(iter(arrays), None):
                        return job
                return self._submit_once(store, folder)
            except Unanswered:
                if time.monotonic() > deadline:
                    raise
            may_exist = True
            time.sleep(pause)
            pause = min(pause * 1.5, 60)


def submit_first_accepted(
    store: Store, folder: Path, requests: Iterable[Request], known: Callable[[], str | None] = lambda: None
) -> tuple[Request, str]:
    """The first request that the site takes, and its job. If it takes none, the first refusal is raised."""
    refusals = []
    for request in requests:
        ways = [request]
        if request.exclude:  # without the excluded nodes there may be none left, and a doubtful one is better than none
            ways.append(replace(request, exclude=()))
        for way in ways:
            try:
                return way, way.submit(store, folder, known)
            except Refused as error:
                refusal = error
        refusals.append(refusal)
    raise refusals[0]
