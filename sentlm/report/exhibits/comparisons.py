"""Differences between systems, each with its interval and p-value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sentlm.report.analysis import joining, marks, statistics
from sentlm.report.analysis.contrasts import Contrast, method_notes
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Axes, Place, Point, remarks_of
from sentlm.report.analysis.resampling import ALPHA
from sentlm.report.analysis.scores import Absent, Scores
from sentlm.report.exhibits import charts
from sentlm.report.exhibits.cautions import add_cautions
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import (
    MISSING,
    Cell,
    Column,
    Table,
    csv_record,
    heading,
    interval_text,
    key_of,
    p_cell,
    rounded,
    six_figures,
    style_for,
)
from sentlm.report.report_file import Comparison
from sentlm.utils.wording import counted

_SOURCES = {"documents": "documents", "seeds": "seeds", "pretraining": "pretraining seeds"}


@dataclass(kw_only=True)
class Compared:
    """One exhibit's differences. Its table waits for Holm's correction over the whole family."""

    name: str
    title: str
    by: list[str]
    contrasts: dict[Place, Contrast]
    sides: tuple[str, str] = ("left", "right")
    note: str = ""
    digits: int | None = None


def compare(name: str, spec: Comparison, scores: Scores) -> Compared:
    """The difference at each place that both sides have."""
    axes, by, remedy = scores.axes, spec.pair, "`pair`, `where` or `average`"
    lefts, rights = scores.points(spec.left), scores.points(spec.right)
    lefts, rights = joining.respelt(lefts, rights, by, axes), joining.respelt(rights, lefts, by, axes)
    left_at, right_at = axes.index(lefts, by, remedy), axes.index(rights, by, remedy)
    shared = axes.ordered(by, (place for place in left_at if place in right_at))
    scores.contrasts.prepare(side[place] for place in shared for side in (left_at, right_at))
    contrasts = {place: scores.contrasts.between(left_at[place], right_at[place]) for place in shared}
    if all(math.isnan(each.difference.value) for each in contrasts.values()):
        raise Absent("no pair has a result on both sides.")
    title = spec.title or name
    return Compared(name=name, title=title, by=spec.pair, contrasts=contrasts, note=spec.note, digits=spec.digits)


def tested_numbers(contrast: Contrast, p_holm: float) -> dict[str, Any]:
    difference = contrast.difference
    low, high = difference.bounds()
    tested = {"low": low, "high": high, "p": difference.p, "p_holm": p_holm}
    return {"difference": difference.value} | {name: six_figures(value) for name, value in tested.items()}


def _point(name: str, by: list[str], place: Place, contrast: Contrast, p_holm: float) -> Point:
    parts = [point for point in (contrast.left, contrast.right) if point]
    return Point(
        axes=dict(zip(by, place, strict=True)) | {METRIC: parts[0].axes[METRIC], EXPERIMENT: name},
        value=contrast.difference.value,
        marks=marks.union(point.marks for point in parts) - {Mark.EDGE},
        remarks=remarks_of(parts),
        parts=parts,
        holds=parts[0].holds,
        interval=None if contrast.difference.untested else contrast.difference.bounds(),
        significant=p_holm < ALPHA,
    )


def _number_cells(point: Point, p: float, p_holm: float, style: str, key: str) -> list[Cell]:
    """The two sides of a difference, the difference itself, its interval and its p-values."""
    cells = []
    for side, label in zip(point.parts, ("left", "right"), strict=True):
        number = Cell(rounded(side.value, style), side.value, side, f"{key}/{label}", side.marks)
        cells.append(number if side.finished else Cell(MISSING))
    cells.append(Cell(rounded(point.value, style), point.value, point, key) if point.finished else Cell(MISSING))
    if point.interval:
        cells.append(Cell(interval_text(point.interval, style), point.interval[0], point, f"{key}/interval"))
    else:
        cells.append(Cell(MISSING))
    return [*cells, p_cell(p, point, f"{key}/p"), p_cell(p_holm, point, f"{key}/p_holm")]


def _record(point: Point, contrast: Contrast, p_holm: float, key: str) -> dict[str, Any]:
    difference = contrast.difference
    left, right = point.parts
    return {
        "metric": point.axes[METRIC],
        "left": left.value,
        "right": right.value,
        **tested_numbers(contrast, p_holm),
        **{f"share_{source}": round(difference.shares.get(source, math.nan), 4) for source in _SOURCES},
        "resampled": " ".join(difference.variances),
        "pretraining_seeds": contrast.pretraining,
        "without_predictions": " ".join(run for entry in contrast.without_predictions for run in entry.runs),
        "untested": difference.untested,
        "marks": marks.letters(point.marks),
        "trace": key,
    }


def _exhibit(compared: Compared, adjusted: Sequence[float], family: str, axes: Axes) -> tuple[Table, Chart | None]:
    name, by, contrasts = compared.name, compared.by, list(compared.contrasts.values())
    sources = [source for source in _SOURCES if any(source in each.difference.shares for each in contrasts)]
    if len(sources) == 1:
        sources = []  # it would have all of the variance
    with_reasons = any(each.difference.untested for each in contrasts)
    columns = [Column(heading(axis), numeric=False) for axis in by]
    columns += map(Column, [*compared.sides, "difference", "95% interval"])
    columns += [Column("p", lowest_first=True), Column("p (Holm)", lowest_first=True)]
    columns += [Column(_SOURCES[source], under="% of variance") for source in sources]
    if with_reasons:
        columns.append(Column("why untested", numeric=False, prose=True))
    rows, records, points = [], [], []
    for (place, contrast), p_holm in zip(compared.contrasts.items(), adjusted, strict=True):
        difference, point = contrast.difference, _point(name, by, place, contrast, p_holm)
        alike = [each.left for each in contrasts if each.left.axes[METRIC] == point.axes[METRIC]]
        style, key = style_for(alike, compared.digits), key_of(name, *place)
        row = [Cell(axes.named([axis], (value,), [point])) for axis, value in zip(by, place, strict=True)]
        row += _number_cells(point, difference.p, p_holm, style, key)
        row += [Cell(rounded(100 * difference.shares.get(source, math.nan), ".0f")) for source in sources]
        if with_reasons:
            row.append(Cell(difference.untested or ""))
        named = {heading(axis): value for axis, value in zip(by, place, strict=True) if axis != METRIC}
        rows.append(row)
        records.append(csv_record(named, _record(point, contrast, p_holm, key)))
        points.append(point)
    metric_names = dict.fromkeys(axes.label(METRIC, point.axes[METRIC]) for point in points)
    notes = [compared.note] if compared.note else []
    notes += [f"The difference is {' minus '.join(compared.sides)} in {', '.join(metric_names)}; p is two-sided."]
    notes += [*method_notes(contrasts), family]
    table = Table(name=name, title=compared.title, columns=columns, rows=rows, records=records, notes=notes)
    for record, row in zip(records, rows, strict=True):
        difference_cell = row[len(by) + len(compared.sides)]
        if difference_cell.key:
            record["trace"] = difference_cell.key  # the table has made its keys distinct
    add_cautions(table, points)
    if len(metric_names) > 1 or sum(point.finished for point in points) < 2:
        return table, None
    unit = f"Difference in {next(iter(metric_names))}"
    return table, charts.of_intervals("difference", points, [], by, axes, unit)


def exhibits_of(family: Sequence[Compared], axes: Axes) -> list[tuple[Table, Chart | None]]:
    """Each one's table and figure, corrected over all of them."""
    p_values = [contrast.difference.p for each in family for contrast in each.contrasts.values()]
    adjusted = statistics.holm_adjusted(p_values)
    tests = sum(not math.isnan(p) for p in p_values)
    where = ", ".join(each.name for each in family) if len(family) > 1 else "this table"
    note = f"Holm's correction is over the {counted(tests, 'test')} of {where}. Intervals are not corrected."
    made, start = [], 0
    for each in family:
        made.append(_exhibit(each, adjusted[start : start + len(each.contrasts)], note, axes))
        start += len(each.contrasts)
    return made
