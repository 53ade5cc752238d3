"""Calls Slurm's commands, always with a list of arguments and never through a shell."""

import math
import os
import re
import shutil
import subprocess

from sentlm.errors import InputError

_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_ACCOUNT")
PASSING = re.compile(
    r"timed out|Unable to contact|temporarily un|Connection refused|Zero Bytes|Transport endpoint|standby mode", re.I
)


class SlurmError(InputError):
    """A Slurm command failed."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said
        """Slurm's own words."""


class Unanswered(SlurmError):
    """The controller is down or busy, so the same call may succeed later."""


def require_slurm() -> None:
    if absent := [name for name in ("sbatch", "squeue", "scontrol", "scancel", "srun") if not shutil.which(name)]:
        raise InputError(
            f"the profile asks for Slurm, but {absent[0]} is not on PATH. "
            "Launch from a login node, or leave out --cluster to run on this machine."
        )


def inherited() -> list[str]:
    """The variables of the job that this process is in, which would mislead a job that it submits."""
    if "SLURM_JOB_ID" not in os.environ:
        return []
    prefixes = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE")
    return [name for name in os.environ if name.startswith(prefixes) and name not in _KEPT]


def call(*command: str, timeout: float = 120) -> str:
    # A user's SQUEUE_* and SACCT_* settings would filter or reshape the answers.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_"))
    }
    try:
        done = subprocess.run(
            command,
            env=environment | {"SLURM_BITSTR_LEN": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise Unanswered(f"{command[0]} did not answer in {timeout:g} s. Try again when Slurm is back.") from None
    except OSError as error:
        raise SlurmError(f"cannot run {command[0]}: {error.strerror}. Use a machine that has Slurm.") from None
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
        kind = Unanswered if PASSING.search(done.stderr) else SlurmError
        raise kind(f"{command[0]} failed: {reason}. Check that Slurm is up with `sinfo`, then try again.", reason)
    return done.stdout


def attempt(*command: str) -> str:
    """The command's output, or nothing if it failed."""
    try:
        return call(*command)
    except SlurmError:
        return ""


def seconds(text: str) -> float:
    """A duration as Slurm prints it: [days-][hours:]minutes:seconds. Anything else means no limit."""
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text.strip())
    if not found:
        return math.inf
    days, hours, minutes, secs = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + secs
