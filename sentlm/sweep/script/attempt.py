"""The files that sentlm keeps for one attempt at a command's run."""

import contextlib
import os
import re
from pathlib import Path

from sentlm.sweep.context import Context
from sentlm.sweep.store import thawed_code
from sentlm.sweep.store.paths import PROGRAM_CHECKPOINTS
from sentlm.utils import atomic

_LOG = re.compile(r"(\.(log|out|err)|(^|[/_.-])(logs?|std(out|err))\.(txt|csv|jsonl?))$|tfevents|(^|/)(logs?|wandb)/")
"""Matches the path of a file that a program writes as it goes, and cannot continue from."""


class Attempt:
    """One attempt at a command's run. sentlm's own placeholders take their values from it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        in_a_job = thawed_code.current() is not None
        self.checkpoints = context.checkpoints.parent / PROGRAM_CHECKPOINTS if in_a_job else context.checkpoints
        """The same folder for every attempt, since programs write the path of a checkpoint into later ones."""
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        self._saved_before = _contents(self.checkpoints)

    def note_saving(self) -> None:
        """Mark the attempt's own folder if the program has saved, so that the attempt counts as progress."""
        if not atomic.names(self.context.checkpoints) and _contents(self.checkpoints) - self._saved_before:
            atomic.write(self.context.checkpoints / "saved", b"")


def _contents(folder: Path) -> set[tuple[str, int]]:
    """The path and the modification time of every file below a folder that may be a checkpoint."""
    stamps = set()
    for below, _, names in os.walk(folder):
        for path in (Path(below, name) for name in names):
            if not _LOG.search(str(path.relative_to(folder))):
                with contextlib.suppress(OSError):  # the program may be replacing a checkpoint
                    stamps.add((str(path), path.lstat().st_mtime_ns))
    return stamps
