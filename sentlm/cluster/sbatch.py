"""Submits through submitit. Its pickles, job states and signal handler are not used: the store does their work."""

import hashlib
import math
import re
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentlm.cluster import queue, slurm_commands
from sentlm.cluster.slurm_commands import SlurmError
from sentlm.errors import InputError
from sentlm.sweep.store import frozen_code
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.resources import Resources

PATIENCE_SECONDS = 600
_LIMIT = re.compile(r"Submit\w*Limit|MaxSubmit|Invalid job array specification|job submit limit")
# Paths and names come as arguments, so no shell reads them. They are put away first, or `source` would pass them on.
# USR2 is ignored until the worker has its handler, since it would kill the job.
_PROLOGUE = [
    "trap '' USR2",
    'sentlm_folder=$1; shift; sentlm_command=("$@"); set --',
    'cd -- "$sentlm_folder" 2>/dev/null',
]
_COMMAND = 'exec "${sentlm_command[@]}"'


class OverLimit(SlurmError):
    """Refused because of the number of jobs."""


def prefix(store: Store, sweep: str) -> str:
    """Starts the name of every job of this sweep in this store, and of no other job."""
    token = hashlib.sha256(f"{store.root}\n{sweep}".encode(errors="surrogateescape")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', sweep)[:24]}.{token}."


def warning_seconds(time_minutes: int | None) -> int:
    """How long before the time limit a job is told to save."""
    return min(max((time_minutes or 0) * 6, 15), 300)


def entry(store: Store, manifest: Manifest, *arguments: object) -> list[str]:
    """The command that starts a part of a launch's frozen code."""
    archive = frozen_code.archive(store, manifest.code)
    return [manifest.python, str(archive), str(store.root), manifest.sweep, *map(str, arguments)]


def _split(flags: Sequence[str]) -> list[str]:
    """`--flag=a b` is one argument; `-C a` is two."""
    return [word for flag in flags for word in ([flag] if "=" in flag.split()[0] else flag.split(None, 1))]


def srun(resources: Resources, tasks: int) -> list[str]:
    each_node = tasks // resources.nodes
    return [
        *("srun", "--unbuffered", "--kill-on-bad-exit=1", f"--nodes={resources.nodes}", f"--ntasks={tasks}"),
        *(f"--ntasks-per-node={each_node}", f"--cpus-per-task={max(1, resources.cpus // each_node)}"),
        *_split(resources.srun),
    ]


@dataclass(kw_only=True)
class Request:
    name: str
    command: list[str]
    cwd: str
    resources: Resources
    size: int | None = None
    """Elements of the array, or None for a single job."""
    flags: Sequence[str] = ()

    def _parameters(self) -> dict[str, Any]:
        resources = self.resources
        each_node = resources.processes // resources.nodes if resources.nodes > 1 else 1
        return {
            "job_name": self.name,
            "time": resources.time_minutes,
            "nodes": resources.nodes,
            "ntasks_per_node": each_node,
            "cpus_per_task": max(1, resources.cpus // each_node),
            "gres": f"gpu:{resources.gpus}" if resources.gpus else None,
            "mem": f"{math.ceil(resources.memory_gb * 1024)}M" if resources.memory_gb else None,
            "partition": resources.partition,
            "account": resources.account,
            "qos": resources.qos,
            "constraint": resources.constraint,
            "setup": [*_PROLOGUE, *resources.setup],
            "wckey": None,
            "use_srun": False,
            "stderr_to_stdout": True,
            "additional_parameters": {
                "output": "/dev/null",  # the command line gives the real one
                "signal": f"B:USR2@{warning_seconds(resources.time_minutes)}",
                "requeue": True,
                **({"array": f"0-{self.size - 1}"} if self.size else {}),
            },
        }

    def sbatch(self, store: Store, script: Path) -> list[str]:
        if "\\" in str(store.root):
            raise InputError(f"Slurm cannot write logs under {store.root}, which holds a backslash. Move the store.")
        output = f"{str(store.logs).replace('%', '%%')}/{'%A_%a' if self.size else '%j'}.log"
        flags = [f"--job-name={self.name}", f"--output={output}", "--chdir=/", *self.flags]
        return ["sbatch", *_split(self.resources.sbatch), *flags, str(script), self.cwd, *self.command]

    def script(self, store: Store) -> str:
        from sentlm.cluster import submitit_adapter

        return submitit_adapter.script(self._parameters(), _COMMAND)

    def show(self, store: Store) -> str:
        return f"# {shlex.join(self.sbatch(store, Path('job.sh')))}\n{self.script(store)}"

    def submit(self, store: Store, folder: Path, known: Callable[[], str | None] = lambda: None) -> str:
        """The job's id. When sbatch's reply is lost the job may exist all the same, so it is looked for by name."""
        from sentlm.cluster import submitit_adapter

        def command_line(script: Path) -> list[str]:
            scrubbed = [word for name in slurm_commands.inherited() for word in ("-u", name)]
            return ["env", *scrubbed, *self.sbatch(store, script)]

        def job_id(printed: str) -> str:
            if found := re.search(r"job (\d+)", printed):
                return found[1]
            raise submitit_adapter.SbatchFailed(printed)

        store.logs.mkdir(exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 2.0
        while True:
            try:
                return submitit_adapter.submit(self._parameters(), _COMMAND, folder, command_line, job_id)
            except submitit_adapter.SbatchFailed as error:
                reason = " ".join(str(error).replace("sbatch: error: ", "").split())
            if _LIMIT.search(reason):
                raise OverLimit(f"sbatch refused the job: {reason}")
            if not slurm_commands.PASSING.search(reason):
                raise SlurmError(f"sbatch refused the job: {reason}. Check the profile with `sentlm doctor`.")
            while True:
                if time.monotonic() > deadline:
                    raise slurm_commands.Unanswered(
                        f"Slurm does not answer: {reason}. When it is back, run `sentlm resume`."
                    )
                time.sleep(pause := min(pause * 1.5, 60))
                try:
                    found = [
                        job for job in queue.of_users(()) if job.name == self.name and (self.size or not job.started)
                    ]
                except SlurmError:
                    continue
                if job := (known() or (found[0].array if found else None)):
                    return job
                break
