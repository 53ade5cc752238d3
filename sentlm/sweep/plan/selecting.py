"""Checks the metric and the direction by which an experiment's settings are chosen."""

from collections.abc import Mapping, Sequence

from sentlm.errors import InputError, unknown
from sentlm.sweep import metrics


def checked_select(
    metric: str, mode: str | None, *, gives: Sequence[str] = (), declared: Mapping[str, str] | None = None
) -> dict[str, str]:
    """A block's `select`. `gives` lists all the stage's metrics if they are known, and `declared` is its own choice."""
    if gives and metric not in gives:
        raise InputError(f"the stage never gives this metric: {unknown('metric', metric, gives)}")
    if mode is None and declared and declared["metric"] == metric:
        mode = declared["mode"]
    if mode is None and metrics.means_score(metric):
        mode = "max"
    if mode not in ("min", "max"):
        raise InputError(
            f"say which {metric} is best. Give it `mode: min` for the lowest, as of a loss or an error, "
            "or `mode: max` for the highest."
        )
    return {"metric": metric, "mode": mode}


def check_split(metric: str, *, tunes: bool, on_test: bool) -> None:
    """Raise `InputError` if settings would be chosen on the test set, unless `on_test` says that this is meant."""
    if metrics.is_test(metric) and tunes and not on_test:
        raise InputError(
            f"settings would be chosen by {metric}, a test metric, so the reported scores would be too high. "
            "Select on a validation metric. If you mean it, as for an upper bound, add `on_test: true` to `select`."
        )
    if on_test and not metrics.is_test(metric):
        raise InputError(f"{metric} is not named as a test metric, so `on_test` would change nothing. Remove it.")
