"""The stage behind an experiment's `command`: it starts a program, and reads the scores that the program gives."""

import signal
import time
from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict

from sentlm.runtime import Interrupted
from sentlm.sweep.script import steps
from sentlm.sweep.script.attempt import Attempt
from sentlm.sweep.script.command_line import Command, CommandLine
from sentlm.sweep.script.own_placeholders import own_among
from sentlm.sweep.script.process import Process
from sentlm.sweep.script.reports import Reports
from sentlm.sweep.script.scores import BadScores
from sentlm.sweep.stage import Context, Stage


class Script(Stage):
    """Runs the command that is its input `command`. Its parameters are whatever the placeholders name."""

    model_config = ConfigDict(extra="allow")

    def run(self, context: Context) -> Mapping[str, Any]:
        command, params = Command(**context.inputs["command"]), self.model_extra or {}
        with Attempt(context, command) as attempt:
            own = {name: str(row.value(attempt)) for name, row in own_among(command.placeholders, params).items()}
            line = CommandLine(command, steps.values(attempt, command.placeholders) | params | own)
            reports = Reports(attempt, line, own)
            if context.should_stop():
                raise Interrupted
            environment = line.environment() | reports.environment
            process = Process(line.arguments(), reports.folder, command.name, environment, reports.read_line)
            _wait_for_success(process, attempt, reports)
            try:
                metrics = reports.metrics()
            except BadScores as error:
                raise process.failure(error.what, str(error)) from None
            steps.keep_output(attempt)
            reports.keep_created_files()
            return metrics


def _wait_for_success(process: Process, attempt: Attempt, reports: Reports) -> None:
    """Wait until the program ends. Raises `Interrupted` if its job must end, and `ProgramFailed` if it fails."""
    should_stop = attempt.context.should_stop

    def look() -> None:
        reports.read_on()
        attempt.note_saving(at_once=should_stop())

    status = process.wait(should_stop, look)
    if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
        time.sleep(1)  # a signal to the whole job can reach the program first
    if should_stop():  # even after status 0, its metrics may be those of half a run
        look()
        raise Interrupted
    if status:
        raise process.failure(f"exited with status {status}")
