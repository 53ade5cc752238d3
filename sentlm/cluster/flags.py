"""Reads the raw flags that a profile gives sbatch and srun."""

import re
from collections.abc import Sequence

from sentlm.sweep.store.settings import Profile


def split_flags(flags: Sequence[str]) -> list[str]:
    """`--flag=a b` is one argument; `-C a` is two."""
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
    return next((found[1] for found in given if found), None)


def cluster_of(profile: Profile) -> str:
    """The Slurm cluster that the jobs go to. Empty for the usual one."""
    return profile.slurm_cluster or flag_value(profile.resources.get("sbatch", ()), "--clusters", "-M") or ""
