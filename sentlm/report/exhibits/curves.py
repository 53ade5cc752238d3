"""Learning curves: the validation score of the chosen settings as training went on."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sentlm.report.analysis.entries import Entry, ExperimentResults
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Axes, Place, Point, mean
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits import charts
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.pivot import Pivot, pivot
from sentlm.report.labels import mid_sentence
from sentlm.sweep.metrics import is_validation
from sentlm.utils.wording import some

_MOST_SERIES, _MOST_PANELS, _MOST_STEPS, _MOST_ENTRIES = 8, 12, 16, 2_000


def _steps(curve: Any) -> dict[int, float]:
    """A curve's scores by step. A list has one for each epoch, and a mapping one for some steps."""
    pairs: Any = ()
    if isinstance(curve, list):
        pairs = enumerate(curve, 1)
    elif isinstance(curve, dict):
        pairs = ((int(step), score) for step, score in curve.items() if step.isdecimal())
    return {step: score for step, score in pairs if type(score) in (int, float)}


def _curve_of(run_id: str, metric: str, scores: Scores) -> Any:
    """A run's curve of this metric. A command has one for each score that it logged, and a stage has one in all."""
    logged = scores.detail_of(run_id, "curves")
    return logged.get(metric) if isinstance(logged, dict) else scores.detail_of(run_id, "dev_curve")


def _metric_of(experiment: ExperimentResults, run_id: str, scores: Scores) -> str:
    """The metric whose curves are drawn: that of `select`, or else the first that a command logged on validation."""
    logged = scores.detail_of(run_id, "curves")
    if isinstance(logged, dict) and experiment.selects_on not in logged:
        return next(filter(is_validation, logged), "")
    return experiment.selects_on or "validation score"


def _entry_curve(entry: Entry, metric: str, scores: Scores) -> dict[int, Point]:
    """An entry's mean score at each step that all of its runs reached."""
    curves = {run_id: _steps(_curve_of(run_id, metric, scores)) for run_id in entry.runs}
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


def _place(entry: Entry, axes: Iterable[str]) -> Place:
    return tuple(entry.axes.get(axis, "") for axis in axes)


def _lines(others: list[str], family: str, panels: list[str], entries: list[Entry]) -> tuple[list[str], list[Entry]]:
    """The axes that name a line, and the entries to draw.

    Each entry has a line where that is legible. Otherwise each family has one, from the entries that all families
    have, so that the lines are means over the same things. Failing that, a panel has one line.
    """
    if len({_place(entry, others) for entry in entries}) <= _MOST_SERIES:
        return others, entries
    if family in others and len({_place(entry, [family]) for entry in entries}) <= _MOST_SERIES:
        pooled = [axis for axis in others if axis != family]
        of_lines: dict[Place, set[Place]] = defaultdict(set)
        for entry in entries:
            of_lines[_place(entry, [*panels, family])].add(_place(entry, pooled))
        if shared := set.intersection(*of_lines.values()):
            return [family], [entry for entry in entries if _place(entry, pooled) in shared]
    return [], entries


def _what_a_line_is(pooled: list[str], entries: list[Entry], axes: Axes) -> str:
    values = {
        axis: list(dict.fromkeys(axes.label(axis, *_place(entry, [axis])) for entry in entries)) for axis in pooled
    }
    fixed = [f"{mid_sentence(axes.heading(axis))} {own[0]}" for axis, own in values.items() if len(own) == 1]
    over = [f"{mid_sentence(axes.heading(axis))} ({some(own, 4)})" for axis, own in values.items() if len(own) > 1]
    note = f"The validation score of the chosen settings, as a mean over {' and '.join([*over, 'seeds'])}."
    return f"{note} Every line is with {' and '.join(fixed)}." if fixed else note


def exhibit(experiment: ExperimentResults, name: str, context: Context) -> Exhibit | None:
    """An experiment's learning curves, if its runs recorded any."""
    scores = context.scores
    entries = [entry for entry in experiment.entries if entry.runs]
    if not 0 < len(entries) <= _MOST_ENTRIES:
        return None
    metric = _metric_of(experiment, entries[0].runs[0], scores)
    first = _curve_of(entries[0].runs[0], metric, scores)
    if len(_steps(first)) < 2:
        return None
    clock = "@epoch" if isinstance(first, list) else "@step"
    panels = [axis for axis in experiment.varying if axis in experiment.reporting.measured_on]
    others = _other_axes(experiment, entries, panels)
    of_entries = {entry: curve for entry in entries if (curve := _entry_curve(entry, metric, scores))}
    series, entries = _lines(others, experiment.reporting.family, panels, list(of_entries))
    lines: dict[Place, list[dict[int, Point]]] = defaultdict(list)
    for entry in entries:
        lines[_place(entry, [*panels, *series])].append(of_entries[entry])
    steps = sorted({step for curves in lines.values() for curve in curves for step in curve})
    stride = max(1, math.ceil(len(steps) / _MOST_STEPS))
    points = []
    for step in sorted({*steps[::stride], *steps[-1:]}):
        for place, curves in lines.items():
            if all(step in curve for curve in curves):
                parts = [curve[step] for curve in curves]
                axes = dict(zip([*panels, *series], place, strict=True))
                axes |= {clock: str(step), METRIC: metric, EXPERIMENT: experiment.name}
                points.append(Point(axes=axes, value=mean([part.value for part in parts]), parts=parts, is_mean=True))
    if not points:
        return None
    note = _what_a_line_is([axis for axis in others if axis not in series], entries, scores.axes)
    layout = {"from": experiment.name, "rows": [clock], "columns": series, "panels": panels, "draw": "lines"}
    words = {"title": f"Learning curves of {experiment.name}", "note": note, "scale": "own"}
    spec = Pivot.model_validate(layout | words)
    chart = charts.chart_of(spec, points, scores.axes, note)
    table = pivot(f"{APPENDIX}curves_{name}", spec, points, scores, context.tables)
    return Exhibit(table, chart if len(chart.panels) <= _MOST_PANELS else None)
