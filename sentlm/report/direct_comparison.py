"""Compares two systems that are named by their axes, with no report built around them."""

import math
from dataclasses import dataclass, replace
from typing import Any

from sentlm.errors import InputError
from sentlm.report.analysis import comparing, systems
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.analysis.marks import Notice
from sentlm.report.analysis.points import entries_of
from sentlm.report.analysis.queries import Definitions
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits import comparisons, completeness
from sentlm.report.exhibits.advice import Advice
from sentlm.report.exhibits.tables import Table, TableBuilder
from sentlm.report.report_file import ReportSpec
from sentlm.report.results.stored import SweepResults

_LISTS = ("resampled", "without_predictions")
_LEFT_OUT = ("trace", "left_name", "right_name")


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


@dataclass
class DirectComparison:
    """What `sentlm compare` prints."""

    table: Table
    advice: list[str]
    """What would decide the open rows."""
    warnings: list[Notice]
    """About the experiments that were compared."""

    @property
    def items(self) -> list[dict[str, Any]]:
        """The table's records as JSON has them."""
        items = []
        for record in self.table.records:
            item = {name: None if _is_nan(value) else value for name, value in record.items() if name not in _LEFT_OUT}
            items.append(item | {name: record[name].split() for name in _LISTS})
        return items


def compare(
    source: SweepResults,
    spec: ReportSpec | None,
    a: str,
    b: str,
    *,
    metric: str | None,
    pretraining: str | None,
    gap: float | None = None,
) -> DirectComparison:
    """System A minus system B. The report file gives derived axes, labels, metrics and the pretraining axis."""
    if gap is not None and not 0 < gap < math.inf:
        raise InputError(f"the gap is {gap:g}. Give the least difference that matters, as a number above 0.")
    terms = systems.parse(a), systems.parse(b)
    file = spec.file if spec else Definitions()
    file = file.model_copy(update={"pretraining": pretraining or file.pretraining})
    experiments = experiments_of(source)
    scores = Scores(source, experiments, file, spec.places if spec else None)
    pairing = systems.pair_up(*terms, experiments, scores, metric=metric, pooled=pretraining is not None)
    contrasts = comparing.contrasts_by_place(pairing.pairs, pairing.by, scores.contrasts, scores.axes)
    title = f"A: {a}   B: {b}"
    compared = comparing.Compared(
        name="compare", title=title, by=pairing.by, contrasts=contrasts, sides=("A", "B"), gap=gap
    )
    [exhibit] = comparisons.corrected_together([compared], scores.axes, TableBuilder())
    involved = {entry.experiment for entry in entries_of(point for pair in pairing.pairs.values() for point in pair)}
    notices = completeness.of_sweep(source, [experiment for experiment in experiments if experiment in involved])
    advice = [note for note in exhibit.table.notes if isinstance(note, Advice)]
    table = replace(exhibit.table, notes=[note for note in exhibit.table.notes if note not in advice])
    return DirectComparison(table, [*advice], [notice for notice in notices if notice.gap])
