"""Checks the metric and the direction by which an experiment's settings are chosen."""

import logging
from collections.abc import Sequence

from sentlm.errors import InputError, unknown
from sentlm.sweep import metrics

_log = logging.getLogger(__name__)


def checked_select(metric: str, mode: str | None, gives: Sequence[str]) -> dict[str, str]:
    """A block's `select`. `gives` lists all the stage's metrics if they are known."""
    if gives and metric not in gives:
        raise InputError(f"the stage never gives this metric: {unknown('metric', metric, gives)}")
    if mode is None and metrics.means_loss(metric):
        raise InputError(
            f"{metric} looks like a loss or an error, and without a `mode` the highest would win. "
            "Add `mode: min`, or `mode: max` if you mean that."
        )
    return {"metric": metric, "mode": mode or "max"}


def warn_of_test_metric(metric: str, where: str) -> None:
    """Warn if settings would be chosen on the test set."""
    if metrics.is_test(metric):
        _log.warning(
            f"{where}: settings are chosen by {metric}, a test metric, so the reported scores will be too high. "
            "Select on a validation metric."
        )
