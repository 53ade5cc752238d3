"""Learning curves: the validation score of the chosen settings as training went on."""

import math
from collections import defaultdict
from typing import Any

from sentlm.report.analysis.entries import Entry, ExperimentResults
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Point, mean
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits import charts
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.pivot import Pivot, pivot

_DETAIL = "dev_curve"
_MOST_SERIES, _MOST_PANELS, _MOST_STEPS, _MOST_ENTRIES = 8, 12, 16, 2_000


def _steps(curve: Any) -> dict[int, float]:
    """A curve's scores by step. A list has one for each epoch, and a mapping one for some steps."""
    pairs: Any = ()
    if isinstance(curve, list):
        pairs = enumerate(curve, 1)
    elif isinstance(curve, dict):
        pairs = ((int(step), score) for step, score in curve.items() if step.isdecimal())
    return {step: score for step, score in pairs if type(score) in (int, float)}


def _entry_curve(entry: Entry, metric: str, scores: Scores) -> dict[int, Point]:
    """An entry's mean score at each step that all of its runs reached."""
    curves = {run_id: _steps(scores.detail_of(run_id, _DETAIL)) for run_id in entry.runs}
    axes = entry.axes | {METRIC: metric, EXPERIMENT: entry.experiment.name}
    points = {}
    for step in set.intersection(*map(set, curves.values())):
        by_run = {run_id: curve[step] for run_id, curve in curves.items()}
        points[step] = Point(axes=axes, value=mean(list(by_run.values())), entry=entry, by_run=by_run, n=len(by_run))
    return points


def _other_axes(experiment: ExperimentResults, entries: list[Entry], panels: list[str]) -> list[str]:
    """The axes in which the entries of one panel differ."""

    def count(axes: list[str]) -> int:
        return len({tuple(map(entry.axes.get, axes)) for entry in entries})

    return [axis for axis in experiment.varying if count([*panels, axis]) > count(panels)]


def _series_axes(others: list[str], family: str, entries: list[Entry]) -> list[str]:
    """A line for each entry where that is legible, else for each family, else one for all."""
    for axes in (others, [axis for axis in others if axis == family]):
        if len({tuple(map(entry.axes.get, axes)) for entry in entries}) <= _MOST_SERIES:
            return axes
    return []


def exhibit(experiment: ExperimentResults, name: str, context: Context) -> Exhibit | None:
    """An experiment's learning curves, if its runs recorded any."""
    scores = context.scores
    entries = [entry for entry in experiment.entries if entry.runs]
    first = scores.detail_of(entries[0].runs[0], _DETAIL) if 0 < len(entries) <= _MOST_ENTRIES else None
    if len(_steps(first)) < 2:
        return None
    metric = experiment.selects_on or "validation score"
    clock = "@epoch" if isinstance(first, list) else "@step"
    panels = [axis for axis in experiment.varying if axis in experiment.reporting.measured_on]
    others = _other_axes(experiment, entries, panels)
    series = _series_axes(others, experiment.reporting.family, entries)
    lines: dict[tuple[str, ...], list[dict[int, Point]]] = defaultdict(list)
    for entry in entries:
        curve = _entry_curve(entry, metric, scores)
        if curve:
            lines[tuple(entry.axes.get(axis, "") for axis in (*panels, *series))].append(curve)
    steps = sorted({step for curves in lines.values() for curve in curves for step in curve})
    stride = max(1, math.ceil(len(steps) / _MOST_STEPS))
    points = []
    for step in sorted({*steps[::stride], *steps[-1:]}):
        for place, curves in lines.items():
            if all(step in curve for curve in curves):
                parts = [curve[step] for curve in curves]
                axes = dict(zip([*panels, *series], place, strict=True))
                axes |= {clock: str(step), METRIC: metric, EXPERIMENT: experiment.name}
                points.append(Point(axes=axes, value=mean([part.value for part in parts]), parts=parts))
    if not points:
        return None
    pooled = [axis for axis in others if axis not in series]
    note = f"The validation score of the chosen settings, as a mean over {', '.join([*pooled, 'seeds'])}."
    layout = {"from": experiment.name, "rows": [clock], "columns": series, "panels": panels, "draw": "lines"}
    words = {"title": f"Learning curves of {experiment.name}", "note": note, "scale": "own"}
    spec = Pivot.model_validate(layout | words)
    chart = charts.chart_of(spec, points, scores.axes)
    table = pivot(f"{APPENDIX}curves_{name}", spec, points, scores, context.tables)
    return Exhibit(table, chart if len(chart.panels) <= _MOST_PANELS else None)
