"""How much each tuned axis mattered on validation."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from sentlm.report.analysis.entries import ExperimentResults
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.tables import Column
from sentlm.sweep.store.manifest import Axis
from sentlm.sweep.tuning import shortlists
from sentlm.utils.wording import counted

_MOST_LEVELS = 8
"""An axis with more numbers than this, as random search draws them, is cut into quarters."""


def _levels(axis: Axis) -> np.ndarray:
    """For each cell, its value's number, or that of its quarter."""
    index = np.array(axis.index)
    if len(axis.values) <= _MOST_LEVELS or not all(type(value) in (int, float) for value in axis.values):
        return index
    quarters = np.argsort(np.argsort(axis.values)) * 4 // len(axis.values)
    return np.append(quarters, -1)[index]


def effect_of(experiment: ExperimentResults, axis: Axis) -> tuple[float, float] | None:
    """The gap between its best and worst value, and its share of the variance between settings: means over entries."""
    runs = experiment.compared_runs[experiment.compared_runs["screening"]]
    runs = runs.assign(level=_levels(axis)[runs.index]).dropna(subset="score")
    settings = runs.groupby(["entry", "setting"]).agg(score=("score", "mean"), level=("level", "first")).reset_index()
    settings = settings[settings.groupby("entry")["level"].transform("nunique") > 1]
    if settings.empty:
        return None
    entry = settings["entry"]
    centred = settings["score"] - settings.groupby("entry")["score"].transform("mean")
    of_level: pd.Series = centred.groupby([entry, settings["level"]]).transform("mean")
    gaps = of_level.groupby(entry).max() - of_level.groupby(entry).min()
    shares = (of_level**2).groupby(entry).sum() / (centred**2).groupby(entry).sum()
    return float(gaps.mean()), float(shares.fillna(0).mean())


class _Effect(NamedTuple):
    experiment: ExperimentResults
    axis: str
    gap: float
    share: float
    most_chosen: str


def _effects(experiment: ExperimentResults) -> Iterator[_Effect]:
    facts = shortlists.facts_of(experiment.block)
    if facts and facts.source != experiment.name:
        return
    whole_grid = experiment.pilot or experiment
    for axis in whole_grid.block.axes:
        effect = effect_of(whole_grid, axis) if axis.name in experiment.tuned and whole_grid.done else None
        chosen = Counter(entry.setting[axis.name] for entry in experiment.entries if axis.name in entry.setting)
        if effect and chosen:
            [(value, count)] = chosen.most_common(1)
            yield _Effect(
                experiment, axis.name, *effect, f"{value}, in {count:,} of {counted(chosen.total(), 'entry')}"
            )


def exhibit(context: Context) -> Exhibit | None:
    """A row for each tuned axis of each experiment."""
    rows = [effect for experiment in context.experiments for effect in _effects(experiment)]
    if not rows:
        return None
    columns: list[Column[_Effect]] = [
        Column("experiment", lambda row: row.experiment.name, numeric=False),
        Column("tuned axis", lambda row: row.axis, numeric=False),
        Column("metric", lambda row: str(row.experiment.selects_on), numeric=False),
        Column("gap", lambda row: row.gap, ".3g", under="best to worst"),
        Column("share", lambda row: 100 * row.share, ".0f", under="% of variance"),
        Column("most chosen", lambda row: row.most_chosen, numeric=False),
    ]
    notes = [
        "Within each entry, a value's score is the mean over the settings that have it. Shown are the gap between the "
        "best and the worst value, and the axis's share of the variance between settings, as means over the entries. "
        f"More than {_MOST_LEVELS} numbers are grouped in quarters. Unless every combination ran, axes share some "
        "credit."
    ]
    if any(experiment.pilot for experiment in context.experiments):
        notes.append("With a shortlist, the gap and the share are those of the pilot entries.")
    title = "How much each tuned axis mattered"
    return Exhibit(context.tables.build(f"{APPENDIX}tuned_axes", title, rows, columns, notes=notes))
