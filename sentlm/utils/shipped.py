"""Finds the sweeps, profiles and report files that come with sentlm."""

import os
from pathlib import Path

from sentlm.errors import InputError, unknown

PACKAGE = Path(__file__).resolve().parent.parent
_NOUNS = {"sweeps": "sweep", "slurm": "profile", "analysis": "report file"}


def folder(kind: str) -> Path:
    """`sweeps`, `slurm` or `analysis`: inside the package in a wheel, beside it in a checkout."""
    packaged = PACKAGE / "_shipped" / kind
    return packaged if packaged.is_dir() else PACKAGE.parent / kind


def names(kind: str) -> list[str]:
    return sorted(path.stem for path in folder(kind).glob("*.yaml"))


def find(kind: str, name: str, base: Path = Path()) -> Path:
    """The file that `name` means: a path from `base`, with or without its ending, or else a shipped file."""
    given = base / os.path.expanduser(name)
    for path in (given, Path(f"{given}.yaml"), Path(f"{given}.yml")):
        if path.is_file():
            return path.resolve()
    if name in names(kind):
        return folder(kind) / f"{name}.yaml"
    beside = sorted(path.name for path in given.parent.glob("*.y*ml"))
    if "/" in name and not beside:
        raise InputError(f"there is no {_NOUNS[kind]} at {given}. Give a path, or one of: {', '.join(names(kind))}.")
    raise unknown(_NOUNS[kind], name, [*(str(Path(name).parent / each) for each in beside), *names(kind)])
