"""All that sentlm uses of submitit, which writes the sbatch script and submits it.

Its public way to submit pickles a function, and brings job states and a signal handler whose work the store does here.
So this module calls and overrides the private methods below. tests/cluster/test_submitit_adapter.py watches them.
"""

import contextlib
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

OVERRIDDEN = ("_make_submission_command", "_get_job_id_from_submission_command")
CALLED = ("_make_submission_file_text", "_submit_command")


class SbatchFailed(Exception):
    """sbatch ended with an error. The text is all that it printed."""


class _Executor(submitit.SlurmExecutor):
    command_line: Callable[[Path], list[str]]
    job_id: Callable[[str], str]

    @classmethod
    def affinity(cls) -> int:
        return 1  # submitit would insist on srun, and `plan` shows scripts where there is none

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        return self.command_line(submission_file_path)

    def _get_job_id_from_submission_command(self, string: str) -> str:  # type: ignore[override]
        return self.job_id(string)


def _executor(folder: Path, parameters: Mapping[str, Any]) -> _Executor:
    executor = _Executor(folder)
    executor.update_parameters(**parameters)
    return executor


def script(parameters: Mapping[str, Any], command: str) -> str:
    """The sbatch script. `parameters` are those of `SlurmExecutor.update_parameters`."""
    return str(_executor(Path("/"), parameters)._make_submission_file_text(command, ""))


def submit(
    parameters: Mapping[str, Any],
    command: str,
    folder: Path,
    command_line: Callable[[Path], list[str]],
    job_id: Callable[[str], str],
) -> str:
    """Write the script into `folder`, run its `command_line`, and return the `job_id` of what that printed."""
    executor = _executor(folder, parameters)
    executor.command_line, executor.job_id = command_line, job_id
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # submitit prints each refusal, even one that is expected
            return str(executor._submit_command(command).job_id)
    except FailedJobError as error:
        raise SbatchFailed(f"{getattr(error.__cause__, 'stdout', '')}\n{error}".strip()) from None
