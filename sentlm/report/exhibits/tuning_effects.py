"""How much each tuned axis mattered on validation."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sentlm.report.analysis.entries import ExperimentResults
from sentlm.report.exhibits.appendix import plain_table
from sentlm.report.exhibits.tables import Column, Table, rounded
from sentlm.sweep.store.manifest import Axis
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
    runs = experiment.compared_runs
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


def table_of(experiments: Sequence[ExperimentResults]) -> Table | None:
    rows: list[list[str | float]] = []
    for experiment in experiments:
        if experiment.block.shortlisting and experiment.block.shortlisting.source != experiment.name:
            continue
        whole_grid = experiment.pilot or experiment
        for axis in whole_grid.block.axes:
            effect = effect_of(whole_grid, axis) if axis.name in experiment.tuned and whole_grid.done else None
            chosen = Counter(entry.setting[axis.name] for entry in experiment.entries if axis.name in entry.setting)
            if effect and chosen:
                [(value, count)] = chosen.most_common(1)
                commonest = f"{value}, in {count:,} of {counted(chosen.total(), 'entry')}"
                rows.append(
                    [experiment.name, axis.name, str(experiment.selects_on), effect[0], 100 * effect[1], commonest]
                )
    columns = [Column(head, numeric=False) for head in ("experiment", "tuned axis", "metric")]
    columns += [Column("gap", under="best to worst"), Column("share", under="% of variance")]
    columns += [Column("most chosen", numeric=False)]
    table = plain_table("tuned_axes", "How much each tuned axis mattered", columns, rows)
    for row in table.rows:
        row[3].text, row[4].text = rounded(row[3].number or 0, ".3g"), rounded(row[4].number or 0, ".0f")
    table.notes = [
        "Within each entry, a value's score is the mean over the settings that have it. Shown are the gap between the "
        "best and the worst value, and the axis's share of the variance between settings, as means over the entries. "
        f"More than {_MOST_LEVELS} numbers are grouped in quarters. Unless every combination ran, axes share some "
        "credit."
    ]
    if any(experiment.pilot for experiment in experiments):
        table.notes.append("With a shortlist, the gap and the share are those of the pilot entries.")
    return table if rows else None
