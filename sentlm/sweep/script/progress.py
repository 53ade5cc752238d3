"""Follows the file to which a program appends a line now and then, to say how far it has come."""

import contextlib
import json
import re
from collections.abc import Callable
from pathlib import Path

from sentlm.sweep.metrics import flat
from sentlm.sweep.script import rows
from sentlm.sweep.script.rows import Row
from sentlm.sweep.store import logs

_STEP_OF_TOTAL = re.compile(rb"\s*(\d{1,15})\s*/\s*(\d{1,15})\s*")
_MOST_BYTES = 64 << 20
_CLOCKS = ((rows.STEP_COLUMNS, rows.TOTAL_STEP_COLUMNS), (rows.EPOCH_COLUMNS, rows.TOTAL_EPOCH_COLUMNS))


class ProgressFile:
    """The file `{progress}`. A line that cannot be read is passed over, since it is no reason to lose a run."""

    def __init__(self, path: Path, report: Callable[[int, int], None]) -> None:
        """`report` is told the steps done and their total, which is 0 while it is not known."""
        self.path, self._report = path, report
        self.rows: list[Row] = []
        self._position = 0
        self._has_warned = False
        self._done: dict[int, float] = {}
        self._totals: dict[int, float] = {}
        """Both are by the index in `_CLOCKS`."""

    def read_on(self, *, to_the_end: bool = False) -> None:
        """Take in the lines that are new. One without its line break waits, unless this is `to_the_end`."""
        content = b""
        with contextlib.suppress(OSError), self.path.open("rb") as stream:
            if stream.seek(0, 2) < self._position:  # the program writes it anew each time
                self._position = 0
            stream.seek(self._position)
            content = stream.read(max(0, _MOST_BYTES - self._position))
        content = content if to_the_end else content[: content.rfind(b"\n") + 1]
        self._position += len(content)
        for line in filter(bytes.strip, content.splitlines()):
            self._take(line)
        if self._done:
            clock = min(self._done.keys() & self._totals.keys() or self._done)
            self._report(int(self._done[clock]), int(self._totals.get(clock, 0)))

    def _take(self, line: bytes) -> None:
        row = None
        if plain := _STEP_OF_TOTAL.fullmatch(line):
            row = {"step": int(plain[1]), "total": int(plain[2])}
        else:
            with contextlib.suppress(ValueError, RecursionError):
                row = json.loads(line)
        if not isinstance(row, dict):
            if not self._has_warned:
                self._has_warned = True
                logs.say('sentlm: a line of {progress} is passed over. Write 3/10, or {"step": 3, "total": 10}.')
            return
        self.rows.append(flat(row))
        for clock, (done_columns, total_columns) in enumerate(_CLOCKS):
            if (done := rows.first_number(row, done_columns)) is not None:
                self._done[clock] = done
            if (total := rows.first_number(row, total_columns)) is not None:
                self._totals[clock] = total
