"""Logs are one a job. Marks in them say where each start of the job, and each run, begins."""

import contextlib
import mmap
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from sentlm.sweep.store.attempts import Circumstances

_JOB = b"=== sentlm job, start "
_MARK = b"\n=== sentlm "
_RUN_MARK = _MARK + b"run "
_TAIL_BYTES = 20_000
JobFacts = Circumstances
"""What a job says of itself as it starts. It goes into the record of an attempt that the job's death ends."""


def say(text: str) -> None:
    """Write to the job's log. A full disk does not make that an error."""
    try:
        os.write(1, f"{text}\n".encode(errors="replace"))
    except OSError:
        return


def mark_job(restart: int, facts: JobFacts) -> None:
    say(f"\n{_JOB.decode()}{restart} {orjson.dumps(facts).decode()}")


def mark_runs(ids: Sequence[str], attempt: int) -> None:
    say(f"\n=== sentlm run {' '.join(ids)} attempt {attempt}")


def mark_end(reason: str) -> None:
    say(f"\n=== sentlm worker ends: {reason}")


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
