"""Starts a command's program, relays its output, and tells it when its job must end."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

import psutil

from sentlm.runtime import ProgramFailed
from sentlm.utils.redaction import redacted

_LAST_LINES = 30
_LOOK_SECONDS = 1


class Process:
    """A running program. Its output goes to the log as it comes, and the end of it is kept."""

    def __init__(
        self,
        arguments: list[str],
        folder: Path,
        name: str,
        environment: Mapping[str, str] = os.environ,
        on_line: Callable[[str], None] = lambda line: None,
    ) -> None:
        self._name, self._on_line = name, on_line
        self._last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        try:
            self._process = subprocess.Popen(
                arguments,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                process_group=0,
            )
        except (FileNotFoundError, PermissionError) as error:
            message = f"{error}. Check that the node has it, and that it may be executed."
            raise ProgramFailed(f"{name} cannot be started", message, 127) from None
        self._reader = threading.Thread(target=self._relay, args=(self._process.stdout,), daemon=True)
        self._reader.start()

    def _relay(self, output: IO[str]) -> None:
        for line in iter(lambda: output.readline(1 << 16), ""):
            line = redacted(line)  # before it is cut, which could leave half of a secret
            self._on_line(line)
            self._last_lines.append(line[-400:])
            # A full disk or an unprintable character must not end the reading: the program would block on its pipe.
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.write(line)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _group_is_alive(self) -> bool:
        """Whether any process of its group is left. A helper that has detached itself is not of it."""
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getpgid(pid) == self._process.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    return True
        return False

    def wait(self, should_stop: Callable[[], bool], now_and_then: Callable[[], None]) -> int:
        """Its exit status. It is sent SIGTERM, once, when the job must end."""
        told = False
        due = time.monotonic() + _LOOK_SECONDS
        try:
            while True:
                try:
                    return self._process.wait(0.1)
                except subprocess.TimeoutExpired:
                    pass
                if should_stop() and not told:
                    told = True
                    self._signal(signal.SIGTERM)
                if told or time.monotonic() > due:
                    due = time.monotonic() + _LOOK_SECONDS
                    now_and_then()
        finally:
            # A shell that wraps the program ends at once, while the program is still saving.
            while told and self._reader.is_alive() and self._group_is_alive():
                self._reader.join(0.5)
            self._signal(signal.SIGKILL)
            self._process.wait()
            self._reader.join(5)

    def failure(self, what: str, remedy: str = "") -> ProgramFailed:
        """The error that says what the program did, with the end of its output."""
        lines = [line.rstrip() for line in self._last_lines if line.strip()]
        first = remedy or (lines[-1] if lines else "")
        output = "\n".join(["The end of its output:", *lines]) if lines else "It printed nothing."
        return ProgramFailed(f"{self._name} {what}", f"{first}\n{output}".strip(), self._process.returncode)
