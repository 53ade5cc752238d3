"""Logs are one a job. Marks in them say where each start of the job, and each run, begins."""

import contextlib
import mmap
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from sentlm.sweep.store.attempts import Circumstances

_JOB = b"=== sentlm job, start "
_MARK = b"\n=== sentlm "
_RUN_MARK = _MARK + b"run "
_TAIL_BYTES = 20_000
MAX_OUTPUT = 4 << 20
"""The characters of an attempt's output that go into the log as they come."""
_KEPT_END = 100_000
_SHOW_END_SECONDS = 60
_SHOWN_MEANWHILE = 1000
JobFacts = Circumstances
"""What a job says of itself as it starts. It goes into the record of an attempt that the job's death ends."""


def _write(text: str) -> None:
    content = text.encode(errors="replace")
    try:
        while content:
            content = content[os.write(1, content) :]
    except OSError:
        return


def say(text: str) -> None:
    """Write a line to the job's log. A full disk does not make that an error."""
    _write(f"{text}\n")


def mark_job(restart: int, facts: JobFacts) -> None:
    say(f"\n{_JOB.decode()}{restart} {orjson.dumps(facts).decode()}")


def mark_runs(ids: Sequence[str], attempt: int) -> None:
    say(f"\n=== sentlm run {' '.join(ids)} attempt {attempt}")


def mark_end(reason: str) -> None:
    say(f"\n=== sentlm worker ends: {reason}")


class OutputCap:
    """Keeps a loud run from filling the disk.

    Past `MAX_OUTPUT`, the log gets the run's latest lines once a minute, and the end of its output when it is over.
    """

    def __init__(self) -> None:
        self._room = MAX_OUTPUT
        self._latest: deque[str] = deque()
        self._latest_size = self._unshown = 0
        self._next_show = 0.0

    def write(self, text: str) -> None:
        """Put some of a run's output in the log, or hold it back."""
        shown, rest = text[: self._room], text[self._room :]
        self._room -= len(shown)
        _write(shown)
        if rest:
            self._hold_back(rest)

    def _hold_back(self, text: str) -> None:
        self._unshown += len(text)
        self._latest.append(text[-_KEPT_END:])
        self._latest_size += len(self._latest[-1])
        while self._latest_size > _KEPT_END and len(self._latest) > 1:
            self._latest_size -= len(self._latest.popleft())
        if time.monotonic() >= self._next_show:
            self._next_show = time.monotonic() + _SHOW_END_SECONDS
            self._show_end(_SHOWN_MEANWHILE)

    def _show_end(self, characters: int) -> None:
        latest = "".join(list(self._latest))[-characters:]
        if left_out := self._unshown - len(latest):
            say(
                f"\nsentlm: {left_out:,} characters are left out, since the run printed more than {MAX_OUTPUT >> 20} MB"
            )
        say(latest.removesuffix("\n"))
        self._latest.clear()
        self._latest_size = self._unshown = 0

    def end_of_run(self) -> None:
        """Write the end of what was held back, and give the next run its own allowance."""
        if self._unshown:
            self._show_end(_KEPT_END)
        self._room, self._next_show = MAX_OUTPUT, 0.0


@contextlib.contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as stream:
            content: Any = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):  # absent or empty
        content = memoryview(b"")
    with content:
        yield content or b""


def of_start(path: Path, restart: int | None = None) -> tuple[JobFacts, str]:
    """The facts that one start of a job (by default its last) gave, and the end of what followed."""
    with _mapped(path) as content:
        mark = _JOB + (b"" if restart is None else b"%d " % restart)
        start = content.rfind(mark)
        end = len(content)
        facts: JobFacts = {}
        if start >= 0:
            next_start = content.find(_JOB, start + 1)
            if next_start >= 0:
                end = next_start
            with contextlib.suppress(orjson.JSONDecodeError):
                facts = orjson.loads(content[content.find(b"{", start) : content.find(b"\n", start)])
        return facts, content[max(start, end - _TAIL_BYTES, 0) : end].decode(errors="replace")


def last_line(path: Path) -> str:
    """What a job said last, if anything."""
    _, text = of_start(path)
    lines = text.strip().splitlines()
    return lines[-1] if lines else ""


def of_run(path: Path, run_id: str) -> str:
    """Every part of a log that belongs to one run."""
    parts = []
    with _mapped(path) as content:
        at = content.find(run_id.encode())
        while at >= 0:
            line = content.rfind(b"\n", 0, at)
            if content[line : line + len(_RUN_MARK)] == _RUN_MARK:
                end = content.find(_MARK, at)
                parts.append(content[line + 1 : end if end >= 0 else len(content)].decode(errors="replace"))
            at = content.find(run_id.encode(), at + 1)
    return "".join(parts)
