"""How much of an entry's score may be the luck of choosing its setting, from the runs that the choice compared.

Other seeds might have chosen another setting, whose test score differs: that is a variance. And where the reported runs
are those that the setting won on, some of its lead on validation is their luck, which the test split shares: a bias.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from sentlm.report.analysis.differences import TuningLuck
from sentlm.report.analysis.entries import Entry
from sentlm.sweep.metrics import selected

_RIVAL_WITHIN = 3
"""A setting could have won if it is within so many standard errors of the winner on validation."""
_DRAWS = 400
ScoreOf = Callable[[Entry, str], float | None]
"""Gives the test score of a run that an entry tried."""


def _residuals(table: Sequence[np.ndarray]) -> np.ndarray:
    """Each run's distance from its setting's mean, scaled so that the squares add up to the variance of a run.

    Luck that a seed gives all settings alike sways no choice, so it is taken out where all have the same seeds.
    """
    residuals, degrees = [row - row.mean() for row in table], sum(len(row) - 1 for row in table)
    if len(table) > 2 and len({len(row) for row in table}) == 1:
        residuals, degrees = list(residuals - np.mean(residuals, axis=0)), degrees - len(table[0]) + 1
    return np.concatenate(residuals) / math.sqrt(max(1, degrees))


def _variance(table: Sequence[np.ndarray]) -> float:
    return float(np.sum(_residuals(table) ** 2))


@lru_cache(maxsize=64)
def _noise(settings: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_DRAWS, settings))


def _rivals(validation: Sequence[np.ndarray], repeats: Sequence[np.ndarray]) -> np.ndarray:
    """The indexes of the settings that could have won. Poor settings often vary wildly, and so do not set the noise."""
    means, counts = np.array([row.mean() for row in validation]), np.array([len(row) for row in validation])
    better = np.argsort(-means, kind="stable")[: max(3, len(means) // 4)]
    noise = _variance([*(validation[index] for index in better), *repeats])
    if noise <= 1e-20 * means[0] ** 2:
        return np.array([0])
    return np.flatnonzero(means[0] - means <= _RIVAL_WITHIN * np.sqrt(noise * (1 / counts[0] + 1 / counts)))


def _bias(validation: Sequence[np.ndarray], test: Sequence[np.ndarray]) -> float:
    """The share of the winner's lead over its rivals that is noise, times how far the test score follows such noise."""
    means, noise = np.array([row.mean() for row in validation]), _variance(validation)
    if not noise:
        return 0.0
    of_means = noise / len(validation[0])
    slope = float(_residuals(validation) @ _residuals(test)) / noise
    return slope * float(of_means / max(of_means, means.var(ddof=1)) * (means[0] - means.mean()))


def _variance_of_choice(validation: Sequence[np.ndarray], test: Sequence[np.ndarray], rivals: int) -> float:
    """The variance of the settings' test scores, each weighted by its chance to win, less what their runs' noise adds.

    Rows after the first `rivals` only help to show the noise.
    """
    counts = np.array([len(row) for row in validation[:rivals]])
    means, scores = (np.array([row.mean() for row in table[:rivals]]) for table in (validation, test))
    redrawn = means + _noise(rivals) * np.sqrt(_variance(validation) / counts)
    chances = np.bincount(redrawn.argmax(axis=1), minlength=rivals) / _DRAWS
    seen = chances @ (scores - chances @ scores) ** 2
    return max(0.0, float(seen - _variance(test) * (chances * (1 - chances) / counts).sum()))


def _on_all_seeds(validation: Sequence[np.ndarray], test: Sequence[np.ndarray]) -> TuningLuck:
    return TuningLuck(bias=_bias(validation, test), variance=_variance_of_choice(validation, test, len(validation)))


def _luck(entry: Entry, score_of: ScoreOf) -> TuningLuck | None:
    experiment, chose_on_reported = entry.experiment, entry.basis == "all seeds"
    summaries, metric = experiment.source.summaries, experiment.selects_on or ""

    def finite(rows: Sequence[list[str]]) -> list[tuple[list[str], np.ndarray]]:
        """Those whose validation scores are all finite, with those scores turned so that higher is better."""
        tables = (np.array([selected(summaries[run].metrics, metric) for run in runs], dtype=float) for runs in rows)
        turned = zip(rows, (-row if experiment.minimises else row for row in tables), strict=True)
        return [(runs, row) for runs, row in turned if np.isfinite(row).all()]

    compared, repeats = finite(entry.tuning_runs), [] if chose_on_reported else finite([entry.runs])
    if not compared or max(len(runs) for runs, _ in (*compared, *repeats)) < 2:
        return None
    rivals = _rivals([row for _, row in compared], [row for _, row in repeats])
    if len(rivals) < 2:
        return TuningLuck()
    rows = [*(compared[index] for index in rivals), *repeats]
    validation = [row for _, row in rows]
    test = [np.array([score_of(entry, run_id) for run_id in runs], dtype=float) for runs, _ in rows]
    if not all(np.isfinite(row).all() for row in test):
        return None
    if chose_on_reported:
        return _on_all_seeds(validation, test)
    variance = _variance_of_choice(validation, test, len(rivals))
    return TuningLuck(variance=variance, lasting=variance)


def of_choice_on_all_seeds(validation: Sequence[np.ndarray], test: Sequence[np.ndarray]) -> TuningLuck:
    """The luck in the score of the first of some rivals, which won on these runs. Each has a row of scores by seed."""
    rivals = _rivals(validation, [])
    if len(rivals) < 2:
        return TuningLuck()
    return _on_all_seeds([validation[index] for index in rivals], [test[index] for index in rivals])


def combined(lucks: Sequence[tuple[float, TuningLuck]]) -> TuningLuck:
    """The luck in a weighted sum of scores whose settings were chosen apart."""
    return TuningLuck(
        bias=sum(weight * luck.bias for weight, luck in lucks),
        variance=sum(weight**2 * luck.variance for weight, luck in lucks),
        lasting=sum(weight**2 * luck.lasting for weight, luck in lucks),
    )


def luck_of(entry: Entry, score_of: ScoreOf) -> TuningLuck | None:
    """The luck in one of an entry's scores. None if its runs cannot show it, as when one seed chose."""
    if entry.folds:
        lucks = [luck_of(fold, score_of) for fold in entry.folds]
        return combined([(1 / len(lucks), luck) for luck in lucks if luck]) if all(lucks) else None
    if entry.basis == "none":
        return TuningLuck()
    return None if entry.basis == "first seed" else _luck(entry, score_of)
