"""Gives every job the environment of the command that launched the sweep, however many jobs lie between them.

sbatch passes on its own environment. That may hold variables that would beat the profile, the variables of the job
that it is called in, and whatever that job's `setup` exported. The first two are left out of the call. The last stay,
since sbatch may need them, and the new job's script undoes them.
"""

import base64
import contextlib
import gzip
import os
import shlex
import zlib
from collections.abc import Iterator

from sentlm.cluster.slurm.commands import Slurm
from sentlm.sweep.store.settings import Resources

_AT_START, _UNDO, _TMPDIR = "SENTLM_ENVIRONMENT", "SENTLM_UNDO", "SENTLM_TMPDIR"
SCRIPT_LINES = [
    f'eval "${{{_UNDO}-}}"; unset {_UNDO} {_AT_START}',
    # Linux refuses to start a program with a variable above 128 kB.
    f"{_AT_START}=$(env -0 | gzip | base64); ((${{#{_AT_START}}} < 120000)) || {_AT_START}=; export {_AT_START}",
]
_OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE")
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_ACCOUNT")
_NEVER_UNDONE = ("PWD", "OLDPWD", "SHLVL", "_", "TMPDIR", _AT_START)
_ALWAYS_OURS = (
    "ARRAY_INX",
    "ERROR",
    "EXPORT",
    "JOB_NAME",
    "NO_REQUEUE",
    "OPEN_MODE",
    "OUTPUT",
    "SIGNAL",
    "TIMELIMIT",
    "WAIT",
)
_at_start: str | None = None


def take_over() -> None:
    """Keep what the job's script noted, out of the runs' sight."""
    global _at_start
    _at_start = os.environ.pop(_AT_START, _at_start)


def _changed_since_start() -> dict[str, str | None]:
    """The variables that this job has changed, each with the value that it had, if any."""
    try:
        entries = gzip.decompress(base64.b64decode(_at_start or "")).split(b"\0")
    except (ValueError, OSError, EOFError, zlib.error):
        return {}
    before = {name: value for name, _, value in (os.fsdecode(entry).partition("=") for entry in entries if entry)}
    if not before:
        return {}
    return {
        name: before.get(name)
        for name in sorted(before.keys() | os.environ.keys())
        if before.get(name) != os.environ.get(name) and name not in _NEVER_UNDONE and not name.startswith(_OF_A_JOB)
    }


def _overriding_variables(slurm: Slurm, resources: Resources) -> list[str]:
    """The SBATCH_* variables that are set and say what the request says too. sbatch would prefer them to its script."""
    names = list(_ALWAYS_OURS)
    names += [key.upper() for key in ("partition", "account", "qos", "constraint") if getattr(resources, key)]
    if resources.gpus is not None:
        names += ["GRES", "GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "CPUS_PER_GPU"]
    if resources.gpus == 0 or resources.memory_gb:
        names += ["MEM_PER_GPU"]
    if resources.memory_gb:
        names += ["MEM_PER_NODE", "MEM_PER_CPU"]
    if slurm.cluster:
        names += ["CLUSTERS"]
    return [f"SBATCH_{name}" for name in names if f"SBATCH_{name}" in os.environ]


@contextlib.contextmanager
def for_sbatch(slurm: Slurm, resources: Resources) -> Iterator[list[str]]:
    """The words to put before `sbatch`, which must be called inside."""
    dropped = _overriding_variables(slurm, resources)
    undone = {name: os.environ[name] for name in dropped} | _changed_since_start()
    if "SLURM_JOB_ID" in os.environ:
        dropped += [name for name in os.environ if name.startswith(_OF_A_JOB) and name not in _OF_THE_SITE]
        dropped.append("TMPDIR")  # many sites give each job its own, and remove it afterwards
        added = [f"TMPDIR={os.environ[_TMPDIR]}"] if os.environ.get(_TMPDIR) else []
    else:
        added = [f"{_TMPDIR}={os.environ.get('TMPDIR', '')}"]
    # Not among the words, which other users can read.
    os.environ[_UNDO] = "\n".join(
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in undone.items()
        if name.isidentifier() and name.isascii()
    )
    try:
        yield ["env", *(word for name in dropped for word in ("-u", name)), *added]
    finally:
        os.environ.pop(_UNDO, None)
