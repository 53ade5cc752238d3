"""What sentlm keeps for one attempt at a command's run: its folders, its datasets and its port."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from sentlm.sweep import targets
from sentlm.sweep.context import Context
from sentlm.sweep.script.command_line import Command
from sentlm.sweep.script.exported import ExportedDataset
from sentlm.sweep.store import thawed_code
from sentlm.sweep.store.paths import PROGRAM_CHECKPOINTS
from sentlm.utils import atomic
from sentlm.utils.processes import reserve_port
from sentlm.utils.redaction import revealed

_SAVE_CHECK_SECONDS = 10
_LOG = re.compile(
    r"(\.(log|out|err)|(^|[/_.-])(logs?|std(out|err))\.(txt|csv|jsonl?))$|tfevents|(^|/)(logs?|wandb|\.hydra)/"
)
"""Matches the path of a file that a program writes as it goes, and cannot continue from."""


class Attempt(contextlib.ExitStack):
    """One attempt at a command's run, as a context. sentlm's own placeholders take their values from it.

    Every attempt at a run has the same folders, since programs write the path of a checkpoint into later ones.
    """

    def __init__(self, context: Context, command: Command) -> None:
        super().__init__()
        self.context, self.command = context, command
        self.root = context.checkpoints.parent if thawed_code.current() is not None else context.checkpoints
        """All its folders are in this one, which is removed when the run is done."""
        self.checkpoints = self.root / PROGRAM_CHECKPOINTS
        self.mirror = self.root / "program-mirror"
        """The root of the program's own tree of links to the project, if it needs one."""
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        self._not_checkpoints: set[str] = set()
        self._saved_before = self._contents()
        self._next_check = time.monotonic() + _SAVE_CHECK_SECONDS

    def file(self, name: str) -> Path:
        """The path of a file through which the program tells sentlm something."""
        atomic.make_folder(self.root / "program-files")
        return self.root / "program-files" / name

    def begin_file(self, path: Path, *, is_appended: bool = False) -> Path:
        """Remove what an earlier attempt wrote to a file, unless this one goes on from there. Returns the path."""
        self._not_checkpoints.add(str(path))
        if not (is_appended and any(saved not in self._not_checkpoints for saved, _ in self._saved_before)):
            atomic.remove(path)
        return path

    @cached_property
    def port(self) -> int:
        """A port that no other run is given before this attempt ends."""
        return int(self.enter_context(reserve_port()).getsockname()[1])

    def dataset(self, parameter: str) -> ExportedDataset:
        """The dataset that one of the run's parameters names."""
        location: Mapping[str, Any] = revealed(self.context.inputs[parameter])
        exported: ExportedDataset = targets.load(location["exporter"])(location)
        return exported

    def note_saving(self, *, at_once: bool = False) -> None:
        """Mark the attempt's own folder if the program has saved, so that the attempt counts as progress."""
        if at_once or time.monotonic() > self._next_check:
            self._next_check = time.monotonic() + _SAVE_CHECK_SECONDS
            if not atomic.names(self.context.checkpoints) and self._contents() - self._saved_before:
                atomic.write(self.context.checkpoints / "saved", b"")

    def _contents(self) -> set[tuple[str, int]]:
        """The path and the modification time of every file of the program's that may be a checkpoint."""
        stamps = set()
        for folder in (self.checkpoints, Path(f"{self.mirror}{os.path.realpath(self.command.folder)}")):
            for below, _, names in os.walk(folder):
                for path in (Path(below, name) for name in names):
                    if not _LOG.search(str(path.relative_to(folder))) and str(path) not in self._not_checkpoints:
                        with contextlib.suppress(OSError):  # the program may be replacing a checkpoint
                            if not stat.S_ISLNK((status := path.lstat()).st_mode):
                                stamps.add((str(path), status.st_mtime_ns))
        return stamps
