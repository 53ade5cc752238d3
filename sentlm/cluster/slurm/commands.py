"""Slurm's commands, always called with a list of arguments and never through a shell, and the flags for them."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sentlm.cluster.backend import SchedulerError
from sentlm.errors import InputError
from sentlm.sweep.store.settings import Profile

RATE_LIMITED = re.compile(r"rate limit", re.I)
PASSING = re.compile(
    r"timed out|Unable to contact|temporarily un|Connection refused|Zero Bytes|Transport endpoint|standby mode"
    r"|rate limit|temporarily disabled|job queue full|MaxJobCount limit"
    r"|Protocol authentication error|Unexpected (message received|missing socket)|Connection reset"
    r"|Communication (connection|shutdown) failure|Message (send|receive) failure",
    re.I,
)
"""What Slurm says when its controller is full, busy or out of reach. The same call may succeed later."""
_RATE_LIMIT_PAUSES = (1, 2, 4, 8, 15, 30)


class SlurmError(SchedulerError):
    """A Slurm command failed."""

    def __init__(self, message: str, said: str = "", printed: str = "") -> None:
        super().__init__(message, said)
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


def as_one_line(text: str) -> str:
    """All that a command said of a failure, as one line, without the prefixes of its lines."""
    lines = (re.sub(r"^s[a-z]+: (error: )?", "", line).strip() for line in text.splitlines())
    return " ".join(line if line[-1] in ".:!?" else f"{line}." for line in lines if line).rstrip(".")[:2000]


@dataclass(frozen=True)
class Slurm:
    """One of a site's clusters, to which commands are sent."""

    cluster: str = ""
    """Empty for the usual one."""

    @classmethod
    def of(cls, profile: Profile) -> "Slurm":
        """The cluster that a profile's jobs go to."""
        by_flag = flag_value(profile.resources.get("sbatch", ()), "--clusters", "-M")
        return cls(profile.slurm_cluster or by_flag or "")

    def _run(self, command: tuple[str, ...], timeout: float) -> subprocess.CompletedProcess[str]:
        # A user's SQUEUE_* and SACCT_* settings would filter or reshape the answers.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_"))
        }
        environment["SLURM_BITSTR_LEN"] = "0"
        if self.cluster and command[0] in ("squeue", "scontrol", "scancel", "sinfo", "sacct"):
            command = (command[0], f"--clusters={self.cluster}", *command[1:])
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

    def call(self, *command: str, timeout: float = 120) -> str:
        """The command's output. A site's limit on the rate of calls is waited out."""
        done = self._run(command, timeout)
        for pause in _RATE_LIMIT_PAUSES:
            if not (done.returncode and RATE_LIMITED.search(done.stderr)):
                break
            time.sleep(pause)
            done = self._run(command, timeout)
        if done.returncode == 0:
            return done.stdout
        said = as_one_line(done.stderr) or f"status {done.returncode}"
        kind = Unanswered if PASSING.search(said) else SlurmError
        raise kind(
            f"{command[0]} failed: {said}. Check that Slurm is up with `sinfo`, then try again.", said, done.stdout
        )

    def try_call(self, *command: str) -> str:
        """The command's output, or nothing if it failed."""
        try:
            return self.call(*command)
        except SlurmError:
            return ""

    def configuration(self, timeout: float = 120) -> dict[str, str]:
        """The settings of slurm.conf."""
        try:
            text = self.call("scontrol", "show", "config", timeout=timeout)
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


def split_flags(flags: Sequence[str]) -> list[str]:
    """A profile's raw flags as arguments. `--flag=a b` is one argument, and `-C a` is two."""
    arguments = []
    for flag in flags:
        if "=" in flag.split()[0]:
            arguments.append(flag)
        else:
            arguments += flag.split(maxsplit=1)
    return arguments


def flag_value(flags: Sequence[str], long: str, short: str) -> str | None:
    """The value that the last of these flags gives an option of sbatch."""
    given = (re.fullmatch(rf"(?:{long}[= ]|{short})\s*(.+)", flag) for flag in reversed(flags))
    return next((match[1] for match in given if match), None)
