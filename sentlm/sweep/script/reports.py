"""Brings together all that a program tells sentlm: its scores, its predictions and its progress."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.sweep.metrics import as_numbers, is_test
from sentlm.sweep.script import rows, scores
from sentlm.sweep.script.attempt import Attempt
from sentlm.sweep.script.command_line import CommandLine
from sentlm.sweep.script.mirror import Mirror
from sentlm.sweep.script.progress import ProgressFile
from sentlm.sweep.script.scores import BadScores, PrintedScores
from sentlm.sweep.user_code.startup.sentlm_reads import stamp

CURVES, REPLACED_SCORES = "curves", "replaced_scores"
"""The details with a curve for each logged score, and with the program's own scores that its predictions belie."""


class Reports:
    """What one attempt's program has reported. Make it before the program starts."""

    def __init__(self, attempt: Attempt, line: CommandLine, own: Mapping[str, str]) -> None:
        """`own` has the values of sentlm's own placeholders."""
        command = attempt.command
        self._attempt, self._command, self._context = attempt, command, attempt.context
        self.folder = Path(command.folder)
        """Where the program is to start."""
        self.environment: dict[str, str] = {}
        self._file: Path | None = None
        self._mirror: Mirror | None = None
        if command.has_fixed_file:
            self._mirror = mirror = Mirror(attempt.mirror, command.folder, line.filled(command.metrics_file))
            self.folder, self.environment, self._file = mirror.folder, mirror.environment, mirror.metrics_file
            self._original_before = stamp(str(mirror.original))
        elif command.has_metrics_file:
            self._file = self.folder / line.filled(command.metrics_file)
        if self._file:
            attempt.begin_file(self._file, is_appended=bool(command.best_by) or scores.is_log(self._file))
        self._printed: PrintedScores | None = None
        if command.metrics_patterns:
            carried_over = attempt.begin_file(attempt.file("printed.jsonl"), is_appended=True)
            self._printed = PrintedScores(command.metrics_patterns, carried_over)
        self._progress = ProgressFile(Path(own["progress"]), self._context.progress) if "progress" in own else None
        self._predictions = Path(own["predictions"]) if "predictions" in own else None
        attempt.push(self._redact_if_unfinished)

    def _redact_if_unfinished(self, error_type: object, *_: object) -> None:
        """Take the secrets out of the files that stay in the store if the run does not finish."""
        if error_type:
            in_store = self._file and (self._mirror or self._file.is_relative_to(self._attempt.root))
            for path in (self._file if in_store else None, self._progress and self._progress.path, self._predictions):
                if path:
                    scores.redact_file(path)

    def read_line(self, line: str) -> None:
        """Take in a line of the program's output."""
        if self._printed:
            self._printed.read_line(line)

    def read_on(self) -> None:
        """Take in what the program has reported so far."""
        if self._progress:
            self._progress.read_on()
        if self._printed:
            self._printed.save()

    def metrics(self) -> dict[str, Any]:
        """The metrics of a program that has ended well. The context gets the rest. Raises `BadScores`."""
        metrics: dict[str, Any] = {}
        logs = [self._printed.rows()] if self._printed else []
        logs += [self._rows_in(self._file)] if self._file else []
        for log in logs:
            metrics |= log[0] if len(log) == 1 else rows.chosen(log, self._best_by(log, logs))
        if self._progress:
            self._progress.read_on(to_the_end=True)
            logs.append(self._progress.rows)
        if curves := {name: curve for log in logs for name, curve in rows.curves(log).items()}:
            self._context.details[CURVES] = curves
        if self._predictions:
            metrics = self._with_predictions(metrics, self._predictions)
        return metrics

    def keep_created_files(self) -> None:
        """Add to the run's artifact what the program has left in a working folder of its own."""
        if self._mirror:
            self._mirror.keep_created(self._context.artifact)

    def _rows_in(self, file: Path) -> list[rows.Row]:
        if self._mirror and not file.exists() and stamp(str(self._mirror.original)) != self._original_before:
            raise BadScores(
                "wrote its metrics where all runs would",
                f"{self._mirror.original} has changed, and any run may have written it. Have the script write to "
                "its working folder, of which each run has its own, or give it a path with {checkpoints} or {id}.",
            )
        return scores.rows_in_file(file)

    def _best_by(self, log: list[rows.Row], logs: list[list[rows.Row]]) -> Mapping[str, str] | None:
        """What the row of one log is chosen by. Some log must have that metric."""
        best_by = self._command.best_by
        if not best_by or any(best_by["metric"] in row for row in log):
            return best_by
        names = dict.fromkeys(name for other in logs for row in other for name in row)
        if best_by["metric"] not in names:
            remedy = f"`metrics_row: best` needs the metric of `select`: {unknown('column', best_by['metric'], names)}"
            raise BadScores(f"gave no {best_by['metric']}", remedy)
        return None

    def _with_predictions(self, metrics: dict[str, Any], path: Path) -> dict[str, Any]:
        """Keep the predictions. On a dataset of the built-in stages, the test scores are computed as theirs are."""
        from sentlm.predictions import MSE  # numpy, which other commands do without
        from sentlm.sweep.script import predictions_file

        dataset = self._attempt.dataset(self._command.predicts) if self._command.predicts else None
        try:
            predictions = predictions_file.read(path, dataset)
        except InputError as error:
            raise BadScores("wrote no usable predictions", str(error).replace(str(path), "{predictions}")) from None
        self._context.predictions = predictions.encode()
        computed = {name: predictions.score(name) for name in predictions.metrics}
        if not dataset or predictions.kind == "scores":
            return metrics if any(map(is_test, as_numbers(metrics))) else computed | metrics
        replaced = {}
        for name, given in as_numbers(metrics).items():
            if name in computed and given is not None:
                rounding, scales = (0.005, (1,)) if name == MSE else (0.5, (1, 100))
                if not any(math.isclose(scale * given, computed[name], abs_tol=rounding) for scale in scales):
                    replaced[name] = given
        if replaced:
            self._context.details[REPLACED_SCORES] = replaced
        return metrics | computed
