"""The table and the figure of correlations between two sets of scores."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sentlm.report.analysis import marks, statistics
from sentlm.report.analysis.correlating import Correlated, X, Y, reliability
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.families import Family
from sentlm.report.analysis.points import METRIC, Absent, Axes, Place, Point
from sentlm.report.analysis.queries import Correlations
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.statistics import SYMBOLS, Correlation
from sentlm.report.exhibits import charts
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.context import Context, Exhibit
from sentlm.report.exhibits.number_text import MISSING, interval_text, rounded, six_figures, span_text
from sentlm.report.exhibits.tables import Caution, Cell, Column, csv_only, p_cell
from sentlm.report.labels import joined, mid_sentence
from sentlm.utils.wording import counted, some


class _Row(NamedTuple):
    point: Point
    correlation: Correlation

    def key(self) -> Place:
        return (*self.point.fixed["@x"].split("/"), *self.point.fixed["@y"].split("/"))

    def coefficient_cell(self) -> Cell:
        if self.correlation.undefined:
            return Cell("undefined", None, self.point, self.point.marks)
        return Cell(rounded(self.point.value, ".2f"), self.point.value, self.point, self.point.marks)

    def interval_cell(self) -> Cell:
        interval = self.point.interval
        return Cell(interval_text(interval, ".2f"), interval[0]) if interval else Cell(MISSING)


def _rows(correlated: Correlated) -> list[_Row]:
    return [_Row(point, point.correlation) for point in correlated.points if point.correlation]


def _pooled_differs(correlations: list[Correlation]) -> bool:
    return any(result.pooled != result.coefficient for result in correlations if not math.isnan(result.pooled))


def _only_group(correlated: Correlated, axes: Axes) -> str:
    """The label of the value within which all the coefficients are taken, if there is just one."""
    if not (within := correlated.within):
        return ""
    values = {axes.value(part, within) or "" for point in correlated.points for part in point.parts}
    return axes.label(within, values.pop()) if len(values) == 1 else ""


def _method_note(correlated: Correlated, correlations: list[Correlation], axes: Axes) -> list[str]:
    spec, only = correlated.spec, _only_group(correlated, axes)
    within = None if only else correlated.within
    tested = [result for result in correlations if result.permutations]
    coefficient, entries = statistics.name_of(spec.method), f"n entries ({', '.join(spec.over)})"
    notes = [f"{coefficient} over {entries}{f', all of {only}' if only else ''}."]
    if within:
        least = statistics.LEAST_N
        notes = [f"The mean of {coefficient} within each {within} that has {least} or more of the {entries}."]
    if _pooled_differs(correlations):
        notes.append(f"Pooled is over all entries at once: it mixes in how each {within} differs, and has no p.")
    if tested:
        kinds = {"all" if result.exact else f"{result.permutations:,} random" for result in tested}
        together = f", each applied alike within every {within}" if within else ""
        exact = " (exact)" if kinds == {"all"} else ""
        notes.append(f"p is two-sided, from {' or '.join(sorted(kinds))} permutations{exact}{together}.")
    if any(result.interval for result in correlations):
        notes.append("Intervals are by Fisher's z, and are not corrected. They exclude 0 exactly when p < 0.05.")
    elif tested:
        notes.append(f"Intervals need n ≥ {statistics.INTERVAL_FROM}.")
    return notes


def _too_few_note(correlations: list[Correlation], family: Family) -> list[str]:
    """A note if no order of the entries could have been significant."""
    tested = [result for result in correlations if result.permutations]
    if not tested:
        return []
    hopeless = [result for result in tested if result.least_p >= ALPHA]
    least = min(result.least_p for result in tested)
    if hopeless:
        n, lowest = max(result.n for result in hopeless), min(result.least_p for result in hopeless)
        which = "no result can" if len(hopeless) == len(tested) else f"{len(hopeless)} of these results cannot"
        return [f"With n = {n}, {which} be significant: the least possible p is {lowest:.3f}."]
    tests = family.size
    if least * tests >= ALPHA and not any(map(family.is_significant, tested)):
        return [
            f"With so few entries for {counted(tests, 'test')}, no result can be significant after the correction: "
            f"the least possible p (Holm) is {min(1, least * tests):.3f}."
        ]
    return []


def _reliabilities(correlated: Correlated, scores: Scores) -> dict[tuple[str, str], float]:
    """By a side and the name of its row or column. Within groups, the spread between them would flatter it."""
    found: dict[tuple[str, str], float] = {}
    for point in correlated.points if not correlated.within else ():
        for start, side in enumerate((X, Y)):
            if point.finished and (side, point.fixed[side]) not in found:
                found[side, point.fixed[side]] = reliability(point.parts[start::2], scores.contrasts)
    return {key: value for key, value in found.items() if not math.isnan(value)}


def _reliability_note(reliabilities: Mapping[tuple[str, str], float]) -> str:
    if not reliabilities:
        return ""
    weakest = sorted(reliabilities, key=reliabilities.__getitem__)
    listed = some([f"{reliabilities[key]:.2f} for {key[1]}" for key in weakest], separator="; ")
    return f"Noise weakens a correlation. The share of the scores' variance that is not noise is {listed.rstrip('.')}."


def _reliability_field(side: str, reliabilities: Mapping[tuple[str, str], float]) -> Column[_Row]:
    return csv_only(
        f"reliability_{side}", lambda row: six_figures(reliabilities.get((side, row.point.fixed[side]), math.nan))
    )


def _sides_note(correlated: Correlated, axes: Axes) -> str:
    """What is correlated with what."""
    spec, named = correlated.spec, []
    for index, by in enumerate((spec.rows, spec.columns)):
        scores = [part for point in correlated.points for part in point.parts[index::2]]
        metrics = {axes.label(METRIC, score.axes[METRIC]) for score in scores}
        each = " and ".join(mid_sentence(axes.heading(axis)) for axis in by)
        unit = metrics.pop() if len(metrics) == 1 else "the score"
        named.append(f"{unit} on each {each}" if each else unit)
    across = " and ".join(mid_sentence(axes.heading(axis)) for axis in spec.over if axis != correlated.within)
    return f"Correlation of {named[0]} with {named[1]}{f', across values of {across}' if across else ''}."


def _side_column(side: str, by: list[str], axes: Axes, *, groups: bool = False) -> Column[_Row]:
    return Column(
        joined(", ", map(axes.heading, by)) or ("score" if side == X else "correlated with"),
        lambda row: row.point.fixed[f"@{side}"] or row.point.fixed[side],
        lambda row: Cell(row.point.fixed[side]),
        csv=side,
        groups=groups,
        numeric=False,
    )


def _columns(correlated: Correlated, correlations: list[Correlation], family: Family, axes: Axes) -> list[Column[_Row]]:
    spec = correlated.spec
    in_groups = bool(spec.rows) and len({point.fixed[Y] for point in correlated.points}) > 1
    x, y = _side_column(X, spec.rows, axes), _side_column(Y, spec.columns, axes, groups=in_groups)
    return [
        *((y, x) if in_groups else (x, y)),
        csv_only("method", lambda row: spec.method),
        Column(SYMBOLS[spec.method], lambda row: row.point.value, _Row.coefficient_cell, csv="coefficient"),
        Column("n", lambda row: row.correlation.n, ".0f"),
        Column("p", lambda row: row.correlation.p, lambda row: p_cell(row.correlation.p), lowest_first=True),
        Column(
            "p (Holm)",
            lambda row: family.p_holm(row.correlation),
            lambda row: p_cell(family.p_holm(row.correlation)),
            csv="p_holm",
            lowest_first=True,
        ),
        csv_only("permutations", lambda row: row.correlation.permutations),
        csv_only("exact", lambda row: row.correlation.exact),
        csv_only("within", lambda row: correlated.within),
        Column("95% interval", format=_Row.interval_cell, shown=any(result.interval for result in correlations)),
        csv_only("low", lambda row: row.point.interval[0] if row.point.interval else math.nan),
        csv_only("high", lambda row: row.point.interval[1] if row.point.interval else math.nan),
        csv_only("undefined", lambda row: row.correlation.undefined),
        csv_only("marks", lambda row: marks.letters(row.point.marks)),
        Column("pooled", lambda row: row.correlation.pooled, ".2f", shown=_pooled_differs(correlations)),
        Column(
            "why",
            format=lambda row: Cell(row.correlation.undefined or ""),
            shown=any(result.undefined for result in correlations),
            numeric=False,
        ),
        csv_only("trace", lambda row: row.point),
    ]


def _chart(correlated: Correlated, family: Family, axes: Axes) -> Chart | None:
    spec, points = correlated.spec, correlated.points
    sizes = sorted({point.n for point in points if point.finished})
    if not sizes:
        return None
    note = f"{_sides_note(correlated, axes)} n = {span_text(str(sizes[0]), str(sizes[-1]))} entries"
    if only := _only_group(correlated, axes):
        note += f", all of {only}."
    else:
        note += f", as the mean within each {correlated.within}." if correlated.within else "."
    significant = {row.point for row in _rows(correlated) if family.is_significant(row.correlation)}
    unit = statistics.name_of(spec.method)
    rows = joined(", ", map(axes.heading, spec.rows))
    return charts.of_intervals(
        "correlation", points, [Y], [X], axes, significant=significant, unit=unit, note=note, row_axis=rows
    )


def _exhibit(correlated: Correlated, family: Family, correction: str, context: Context) -> Exhibit:
    spec, rows = correlated.spec, _rows(correlated)
    correlations = [row.correlation for row in rows]
    notes = [
        spec.note,
        _sides_note(correlated, context.scores.axes),
        *_method_note(correlated, correlations, context.scores.axes),
    ]
    if any(result.permutations for result in correlations):
        notes.append(correction)
    reliabilities = _reliabilities(correlated, context.scores)
    notes.append(_reliability_note(reliabilities))
    if correlated.shared:
        notes.append(f"Entries with the same {correlated.shared} are taken as independent, so p may be far too small.")
    if correlated.unmatched:
        notes.append(f"Left out, being on one side only: {some(correlated.unmatched, separator='; ')}.")
    table = context.tables.build(
        correlated.name,
        spec.title or correlated.name,
        rows,
        [
            *_columns(correlated, correlations, family, context.scores.axes),
            *(_reliability_field(side, reliabilities) for side in (X, Y)),
        ],
        key=_Row.key,
        notes=[*notes, *map(Caution, _too_few_note(correlations, family)), *cautions(correlated.points)],
        warnings=correlated.warnings,
    )
    return Exhibit(table, _chart(correlated, family, context.scores.axes))


def exhibits(specs: Mapping[str, Correlations], context: Context) -> Iterator[Exhibit]:
    """The exhibits of a report file's `correlations`."""

    def worth_showing(name: str, _: Correlations) -> Correlated:
        correlated = context.scores.correlated(name)
        if context.optional and all(point.n < statistics.LEAST_N for point in correlated.points):
            context.warnings += correlated.warnings
            raise Absent(f"a correlation needs {statistics.LEAST_N} entries on both sides.")
        return correlated

    for members in context.make_families("correlations", specs, worth_showing):
        family = Family(row.correlation for correlated in members for row in _rows(correlated))
        correction = family.note([correlated.spec.title or correlated.name for correlated in members])
        for correlated in members:
            yield _exhibit(correlated, family, correction, context)
