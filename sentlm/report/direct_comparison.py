"""Compares two systems that are named by their axes, with no report built around them."""

import math
from dataclasses import dataclass
from typing import Any

from sentlm.report.analysis import systems
from sentlm.report.analysis.marks import Notice
from sentlm.report.analysis.points import entries_of
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.stage_reporting import BuiltIn, StageReporting
from sentlm.report.build import experiments_of
from sentlm.report.exhibits import comparisons, completeness
from sentlm.report.exhibits.tables import Table
from sentlm.report.report_file import ReportFile, ReportSpec
from sentlm.report.results.stored import SweepResults

_LISTS = ("resampled", "without_predictions")


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


@dataclass
class DirectComparison:
    table: Table
    warnings: list[Notice]
    """About the experiments that were compared."""

    @property
    def items(self) -> list[dict[str, Any]]:
        """The table's records as JSON has them."""
        found = []
        for record in self.table.records:
            item = {name: None if _is_nan(value) else value for name, value in record.items() if name != "trace"}
            found.append(item | {name: record[name].split() for name in _LISTS})
        return found


def compare(
    source: SweepResults,
    spec: ReportSpec | None,
    built_in: BuiltIn,
    a: str,
    b: str,
    *,
    metric: str | None,
    pretraining: str | None,
) -> DirectComparison:
    """The report file gives its derived axes, its labels and its axis of pretraining seeds."""
    terms = systems.parse(a), systems.parse(b)
    file = spec.file if spec else ReportFile()
    file = file.model_copy(update={"pretraining": pretraining or file.pretraining})
    stages = StageReporting(source.manifest, built_in)
    experiments = experiments_of(source, stages)
    scores = Scores(source, experiments, file, stages)
    pairing = systems.pair_up(*terms, experiments, scores, metric=metric, pooled=pretraining is not None)
    places = scores.axes.ordered(pairing.by, pairing.pairs)
    contrasts = {place: scores.contrasts.between(*pairing.pairs[place]) for place in places}
    title = f"A: {a}   B: {b}"
    compared = comparisons.Compared(name="compare", title=title, by=pairing.by, contrasts=contrasts, sides=("A", "B"))
    [(table, _)] = comparisons.exhibits_of([compared], scores.axes)
    involved = {entry.experiment for entry in entries_of(point for pair in pairing.pairs.values() for point in pair)}
    notices = completeness.of_sweep(source, [each for each in experiments if each in involved])
    return DirectComparison(table, [notice for notice in notices if notice.gap])
