"""Calls Slurm's commands, always with a list of arguments and never through a shell."""

import contextlib
import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextvars import ContextVar

from sentlm.errors import InputError

RATE_LIMITED = re.compile(r"rate limit", re.I)
PASSING = re.compile(
    r"timed out|Unable to contact|temporarily un|Connection refused|Zero Bytes|Transport endpoint|standby mode"
    r"|rate limit",
    re.I,
)
_RATE_LIMIT_PAUSES = (1, 2, 4, 8, 15, 30)
_cluster: ContextVar[str] = ContextVar("cluster", default="")


class SlurmError(InputError):
    """A Slurm command failed."""

    def __init__(self, message: str, said: str = "", printed: str = "") -> None:
        super().__init__(message)
        self.said = said
        """Slurm's own words."""
        self.printed = printed
        """What the command wrote to its standard output all the same."""


class Unanswered(SlurmError):
    """The controller is down or busy, so the same call may succeed later."""


def require_slurm() -> None:
    if absent := [name for name in ("sbatch", "squeue", "scontrol", "scancel", "srun") if not shutil.which(name)]:
        raise InputError(
            f"the profile asks for Slurm, but {absent[0]} is not on PATH. "
            "Launch from a login node, or leave out --cluster to run on this machine."
        )


@contextlib.contextmanager
def on_cluster(name: str) -> Iterator[None]:
    """Send the commands inside to another of the site's clusters. The empty name is the usual one."""
    token = _cluster.set(name)
    try:
        yield
    finally:
        _cluster.reset(token)


def cluster() -> str:
    return _cluster.get()


def as_one_line(text: str) -> str:
    """All that a command said of a failure, as one line, without the prefixes of its lines."""
    lines = (re.sub(r"^s[a-z]+: (error: )?", "", line).strip() for line in text.splitlines())
    return " ".join(line if line[-1] in ".:!?" else f"{line}." for line in lines if line).rstrip(".")[:2000]


def _run(command: tuple[str, ...], timeout: float) -> subprocess.CompletedProcess[str]:
    # A user's SQUEUE_* and SACCT_* settings would filter or reshape the answers.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_"))
    }
    environment["SLURM_BITSTR_LEN"] = "0"
    if cluster() and command[0] in ("squeue", "scontrol", "scancel", "sinfo", "sacct"):
        command = (command[0], f"--clusters={cluster()}", *command[1:])
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        said = f"no answer in {timeout:g} s"
        raise Unanswered(f"{command[0]} gave {said}. Try again when Slurm is back.", said) from None
    except OSError as error:
        said = f"cannot run {command[0]}: {error.strerror}"
        raise SlurmError(f"{said}. Use a machine that has Slurm.", said) from None


def call(*command: str, timeout: float = 120) -> str:
    """The command's output. A site's limit on the rate of calls is waited out."""
    done = _run(command, timeout)
    for pause in _RATE_LIMIT_PAUSES:
        if not (done.returncode and RATE_LIMITED.search(done.stderr)):
            break
        time.sleep(pause)
        done = _run(command, timeout)
    if done.returncode == 0:
        return done.stdout
    said = as_one_line(done.stderr) or f"status {done.returncode}"
    kind = Unanswered if PASSING.search(said) else SlurmError
    raise kind(f"{command[0]} failed: {said}. Check that Slurm is up with `sinfo`, then try again.", said, done.stdout)


def try_call(*command: str) -> str:
    """The command's output, or nothing if it failed."""
    try:
        return call(*command)
    except SlurmError:
        return ""


def configuration(timeout: float = 120) -> dict[str, str]:
    try:
        text = call("scontrol", "show", "config", timeout=timeout)
    except SlurmError as error:
        # The command ends with a ping, and fails after printing everything if the rate limit catches that.
        if "ClusterName" not in error.printed:
            raise
        text = error.printed
    return dict(re.findall(r"^(\w+) += (.*)$", text, re.MULTILINE))


def seconds(text: str) -> float:
    """A duration as Slurm prints it: [days-][hours:]minutes:seconds. Anything else means no limit."""
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text.strip())
    if not found:
        return math.inf
    days, hours, minutes, secs = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + secs
