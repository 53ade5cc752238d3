"""The metrics that a report file names as functions of a run's predictions.

A function is imported only if a report file on this machine names it. One that came in an archive never runs code.
"""

import math
import numbers
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from sentlm.config.document import Places
from sentlm.errors import InputError
from sentlm.predictions import Predictions
from sentlm.report.analysis.entries import Entry
from sentlm.report.analysis.points import Absent
from sentlm.report.analysis.queries import OwnMetric
from sentlm.sweep import targets


class MetricFailed(InputError):
    """A user's function raised an error, or returned no number."""


def predictions_of(entry: Entry, run_id: str) -> Predictions | None:
    """What one of an entry's runs predicted, if it kept that."""
    return entry.experiment.source.predictions(run_id)


class OwnMetrics:
    """Scores runs by a report file's `metrics`."""

    def __init__(self, specs: Mapping[str, OwnMetric], places: Places | None) -> None:
        self._specs = specs
        written = places.lines if places else {}
        self._files = {name: written["metrics", name][0] for name in specs if ("metrics", name) in written}
        """The report file that names each. An archive's has no lines, and so is not here."""
        self._functions: dict[str, Callable[[Predictions], Any]] = {}

    def __contains__(self, metric: str) -> bool:
        return metric in self._specs

    @property
    def are_withheld(self) -> bool:
        """Whether some cannot be computed, since an archive names them."""
        return len(self._files) < len(self._specs)

    def is_minimised(self, metric: str) -> bool | None:
        """Whether lower is better, if it is one of these and the report file says."""
        mode = self._specs[metric].mode if metric in self else None
        return None if mode is None else mode == "min"

    def _function(self, metric: str) -> Callable[[Predictions], Any]:
        target = self._specs[metric].function
        if metric not in self._files:
            raise Absent(
                f"{metric} is the function {target}, and an archive runs no code. "
                "To compute it, get that module and name it in a report file of your own, with --file."
            )
        if metric not in self._functions:
            try:
                self._functions[metric] = targets.find(target, self._files[metric].parent.resolve(), {})
            except InputError as error:
                raise InputError(f"in metrics.{metric}: {error}") from None
        return self._functions[metric]

    def score(self, metric: str, predictions: Predictions) -> float:
        """The metric of some predictions. Raises `MetricFailed`."""
        function, target = self._function(metric), self._specs[metric].function
        try:
            value = function(predictions)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            line = f" at {frames[0].filename}:{frames[0].lineno}" if frames else ""
            raise MetricFailed(
                f"the metric {target} raised {type(error).__name__}{line}: {str(error).rstrip('.')}. "
                "It is given one sentlm.Predictions. Mend it, or leave out the entries that it does not fit."
            ) from None
        if not isinstance(value, numbers.Real):
            raise MetricFailed(f"the metric {target} returned a {type(value).__name__}. Make it return one number.")
        return float(value)

    def of_run(self, entry: Entry, run_id: str, metric: str) -> float | None:
        """One run's score, or None if it kept no predictions."""
        predictions = predictions_of(entry, run_id)
        return None if predictions is None else self.score(metric, predictions)

    def by_run(self, entry: Entry, metric: str) -> dict[str, float | None]:
        """The score of each of an entry's runs that kept predictions. It is None if it is not finite."""
        if metric in entry.experiment.metrics:
            raise InputError(f"{entry.experiment.name} records a metric {metric} itself. Rename the one in `metrics`.")
        self._function(metric)
        scores = {run_id: self.of_run(entry, run_id, metric) for run_id in entry.runs}
        return {run: value if math.isfinite(value) else None for run, value in scores.items() if value is not None}
