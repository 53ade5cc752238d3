"""Joins a command's run to the other steps of a pipeline: the folder that it leaves, and those that it is given."""

from collections.abc import Iterable
from pathlib import Path

import orjson

from sentlm.sweep.context import Upstream
from sentlm.sweep.script.attempt import Attempt
from sentlm.utils import atomic
from sentlm.utils.links import mend_links


def _output_path(attempt: Attempt) -> Path:
    return attempt.checkpoints / "sentlm-output" if attempt.command.resumes_in_output else attempt.context.artifact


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
    mend_links(folder, doomed=attempt.checkpoints)
    if folder != artifact:
        folder.rename(artifact)


def _path(attempt: Attempt, run: Upstream, what: str) -> str:
    if what == "output":
        return str(run.output)
    path = attempt.file(f"metrics-of-{run.id}.json")
    atomic.write(path, orjson.dumps(run.metrics))
    return str(path)


def values(attempt: Attempt, names: Iterable[str]) -> dict[str, str | list[str]]:
    """The values of those placeholders that name the `output` or the `metrics` of an earlier step.

    That of a step that is gathered is a list, with a path for each seed.
    """
    found: dict[str, str | list[str]] = {}
    for name in names:
        step, _, what = name.rpartition(".")
        if what in ("output", "metrics"):
            if step in attempt.context.upstream:
                found[name] = _path(attempt, attempt.context.upstream[step], what)
            elif runs := attempt.context.gathered(step):
                found[name] = [_path(attempt, run, what) for run in runs]
    return found
