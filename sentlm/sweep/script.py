"""The stage behind an experiment's `command`: it starts a program, and reads the JSON file that the program writes."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import psutil
from pydantic import ConfigDict

from sentlm.runtime import Interrupted, ProgramFailed
from sentlm.sweep.placeholders import filled
from sentlm.sweep.stage import Context, Stage
from sentlm.sweep.store import thawed_code
from sentlm.sweep.store.paths import PROGRAM_CHECKPOINTS
from sentlm.sweep.store.thawed_code import Thawed
from sentlm.sweep.user_code import shell
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted, revealed

OWN_PLACEHOLDERS = ("metrics", "checkpoints", "id")
MAX_METRICS_BYTES = 8 << 20
_LAST_LINES = 30
_SAVE_CHECK_SECONDS = 10
_LOG = re.compile(r"(\.(log|out|err)|(^|[/_.-])(logs?|std(out|err))\.(txt|csv|jsonl?))$|tfevents|(^|/)(logs?|wandb)/")
"""Matches the path of a file that a program writes as it goes, and cannot continue from."""


def _with_frozen_files(arguments: list[str], folder: Path, thawed: Thawed) -> list[str]:
    """A command line in which each file that was frozen is the frozen one, as in `run.sh` or `--config=a.yaml`."""
    replaced = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        flag = re.match(r"-[\w.-]+=", argument)
        prefix = flag[0] if flag else ""
        if shell.is_text_flag(arguments[0], before):
            replaced.append(thawed.for_shell_text(argument))
        elif copy := thawed.for_argument(os.path.join(folder, argument.removeprefix(prefix))):
            replaced.append(prefix + copy)
        else:
            replaced.append(argument)
    return replaced


def _contents(folder: Path) -> set[tuple[str, int]]:
    """The path and the modification time of every file below a folder that may be a checkpoint."""
    stamps = set()
    for below, _, names in os.walk(folder):
        for path in (Path(below, name) for name in names):
            if not _LOG.search(str(path.relative_to(folder))):
                with contextlib.suppress(OSError):  # the program may be replacing a checkpoint
                    stamps.add((str(path), path.lstat().st_mtime_ns))
    return stamps


def _redact_file(path: Path) -> None:
    """Take the secrets out of a file of metrics, if there is one."""
    with contextlib.suppress(OSError, UnicodeError):
        if path.stat().st_size <= MAX_METRICS_BYTES and (clean := redacted(text := path.read_text())) != text:
            atomic.write(path, clean.encode())


class _Program:
    """A running program. Its output goes to the log as it comes, and the end of it is kept."""

    def __init__(self, arguments: list[str], folder: Path, name: str) -> None:
        self._name = name
        self._last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        try:
            self._process = subprocess.Popen(
                arguments,
                cwd=folder,
                env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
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
        due = time.monotonic() + _SAVE_CHECK_SECONDS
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
                    due = time.monotonic() + _SAVE_CHECK_SECONDS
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

    def metrics(self, path: Path) -> dict[str, Any]:
        """The metrics that the program wrote to `path`."""
        remedy = 'It must write one JSON object, such as {"dev_f1": 0.8}, to {metrics} or to `metrics_file`.'
        if not path.is_file():
            raise self.failure("wrote no metrics", remedy)
        if path.stat().st_size > MAX_METRICS_BYTES:
            raise self.failure(f"wrote more than {MAX_METRICS_BYTES >> 20} MB of metrics", remedy)
        try:
            metrics = json.loads(path.read_bytes())
        except ValueError as error:
            raise self.failure("wrote metrics that are not JSON", f"{error}. {remedy}") from None
        if not isinstance(metrics, dict) or not metrics:
            raise self.failure("wrote no named metrics", remedy)
        return metrics


class Script(Stage):
    """Runs the command that is its input `command`. Its parameters are whatever the placeholders name."""

    model_config = ConfigDict(extra="allow")

    def run(self, context: Context) -> Mapping[str, Any]:
        command = context.inputs["command"]
        folder, thawed = Path(command["folder"]), thawed_code.current()
        # Programs write the path of a checkpoint into later ones, so every attempt gets the same folder.
        saves = context.checkpoints.parent / PROGRAM_CHECKPOINTS if thawed is not None else context.checkpoints
        saves.mkdir(parents=True, exist_ok=True)
        values = {"id": context.id, "checkpoints": str(saves), "metrics": str(saves / "sentlm-metrics.json")}
        values |= self.model_extra or {}
        metrics_file = folder / filled(command["metrics_file"], values)
        atomic.remove(metrics_file)
        arguments = [filled(argument, values) for argument in command["arguments"]]
        if thawed is not None:
            arguments = _with_frozen_files(arguments, folder, thawed)
        if arguments[0] in ("python", "python3"):
            arguments[0] = sys.executable
        before = _contents(saves)

        def note_saving() -> None:
            """Mark the attempt's own folder if the program has saved, so that the attempt counts as progress."""
            if not atomic.names(context.checkpoints) and _contents(saves) - before:
                atomic.write(context.checkpoints / "saved", b"")

        if context.should_stop():
            raise Interrupted
        program = _Program(revealed(arguments), folder, command["name"])
        status = program.wait(context.should_stop, note_saving)
        try:
            if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
                time.sleep(1)  # a signal to the whole job can reach the program first
            if context.should_stop():  # even after status 0, its metrics may be those of half a run
                note_saving()
                raise Interrupted
            if status:
                raise program.failure(f"exited with status {status}")
            return program.metrics(metrics_file)
        finally:
            if metrics_file.is_relative_to(saves):  # it stays in the store if the run does not finish
                _redact_file(metrics_file)
