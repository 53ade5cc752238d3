"""Joins a command's run to the other steps of a pipeline: the folder that it leaves, and those that it is given."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import orjson

from sentlm.sweep.context import Upstream
from sentlm.sweep.script.attempt import Attempt
from sentlm.utils import atomic


class Several(list[str]):
    """The value of a gathered step's placeholder: a path for each seed, and so an argument for each."""


def _resumes_in_output(attempt: Attempt) -> bool:
    return bool(attempt.context.inputs["command"].get("resumes_in_output"))


def _output_path(attempt: Attempt) -> Path:
    return attempt.checkpoints / "sentlm-output" if _resumes_in_output(attempt) else attempt.context.artifact


def output_folder(attempt: Attempt) -> Path:
    """The folder of `{output}`. Each attempt starts with an empty one, unless the program resumes from it."""
    folder = _output_path(attempt)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def keep_output(attempt: Attempt) -> None:
    """Make what a program that has succeeded left in `{output}` the run's artifact, which is about to move."""
    folder, artifact = _output_path(attempt), attempt.context.artifact
    if not folder.is_dir():
        return
    _mend_links(folder.resolve(), attempt.checkpoints.resolve())
    if folder != artifact:
        folder.rename(artifact)


def _mend_links(output: Path, checkpoints: Path) -> None:
    """Make links within the folder relative, and replace those into the checkpoints, which are about to be deleted."""
    paths = [Path(below, name) for below, folders, files in os.walk(output) for name in (*folders, *files)]
    for link in filter(Path.is_symlink, paths):
        target = Path(os.path.realpath(link))
        if target.is_relative_to(output):
            link.unlink()
            link.symlink_to(os.path.relpath(target, link.parent))
        elif target.is_relative_to(checkpoints) and target.exists() and not output.is_relative_to(target):
            link.unlink()
            (shutil.copytree if target.is_dir() else shutil.copy2)(target, link)


def _path(attempt: Attempt, run: Upstream, what: str) -> str:
    if what == "output":
        return str(run.output)
    path = attempt.checkpoints / "logs" / f"sentlm-{run.id}.json"  # among logs, it is not taken for a checkpoint
    atomic.write(path, orjson.dumps(run.metrics))
    return str(path)


def values(attempt: Attempt, names: Iterable[str]) -> dict[str, str | Several]:
    """The values of those placeholders that name the `output` or the `metrics` of an earlier step."""
    found: dict[str, str | Several] = {}
    for name in names:
        step, _, what = name.rpartition(".")
        if what in ("output", "metrics"):
            if step in attempt.context.upstream:
                found[name] = _path(attempt, attempt.context.upstream[step], what)
            elif runs := attempt.context.gathered(step):
                found[name] = Several(_path(attempt, run, what) for run in runs)
    return found
