"""The stage behind an experiment's `command`: it starts a program, and reads the scores that the program gives."""

import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from sentlm.runtime import Interrupted
from sentlm.sweep.placeholders import filled, placeholders
from sentlm.sweep.script import scores
from sentlm.sweep.script.attempt import Attempt
from sentlm.sweep.script.command_line import arguments_of
from sentlm.sweep.script.own_placeholders import own_among
from sentlm.sweep.script.process import Process
from sentlm.sweep.stage import Context, Stage
from sentlm.utils import atomic


class Script(Stage):
    """Runs the command that is its input `command`. Its parameters are whatever the placeholders name."""

    model_config = ConfigDict(extra="allow")

    def run(self, context: Context) -> Mapping[str, Any]:
        command, params = context.inputs["command"], self.model_extra or {}
        folder, attempt = Path(command["folder"]), Attempt(context)
        own = own_among(placeholders([*command["arguments"], command["metrics_file"]]), params)
        values = params | {name: str(row.value(attempt)) for name, row in own.items()}
        metrics_file = folder / filled(command["metrics_file"], values)
        atomic.remove(metrics_file)
        if context.should_stop():
            raise Interrupted
        process = Process(arguments_of(command["arguments"], values, folder), folder, command["name"])
        status = process.wait(context.should_stop, attempt.note_saving)
        try:
            if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
                time.sleep(1)  # a signal to the whole job can reach the program first
            if context.should_stop():  # even after status 0, its metrics may be those of half a run
                attempt.note_saving()
                raise Interrupted
            if status:
                raise process.failure(f"exited with status {status}")
            return scores.read_metrics(process, metrics_file)
        finally:
            if metrics_file.is_relative_to(attempt.checkpoints):  # it stays in the store if the run does not finish
                scores.redact_file(metrics_file)
