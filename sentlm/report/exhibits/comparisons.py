"""Differences between systems, each with its interval and p-value."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sentlm.report.analysis import marks
from sentlm.report.analysis.comparing import Compared
from sentlm.report.analysis.contrasts import Contrast, method_notes
from sentlm.report.analysis.differences import ALPHA, Difference
from sentlm.report.analysis.families import Family
from sentlm.report.analysis.forecasts import EITHER_SIGN
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Axes, Place, Point
from sentlm.report.analysis.queries import Comparison
from sentlm.report.exhibits import advice, charts
from sentlm.report.exhibits.advice import Advice, Adviser
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.context import Context, Exhibit
from sentlm.report.exhibits.number_text import MISSING, interval_text, rounded, six_figures, style_for
from sentlm.report.exhibits.tables import Cell, Column, TableBuilder, csv_only, heading, key_of, of_part, p_cell
from sentlm.report.labels import joined
from sentlm.utils.wording import counted

_SOURCES = {"documents": "documents", "seeds": "seeds", "pretraining": "pretraining seeds", "tuning": "tuning"}
"""The sources of variance, each with its heading."""
_MOST_ADVISED = 12


class _Row(NamedTuple):
    place: Place
    contrast: Contrast
    point: Point
    """The difference. Its parts are the two sides."""
    p_holm: float
    style: str
    adviser: Adviser

    @property
    def difference(self) -> Difference:
        return self.contrast.difference

    def cell(self, point: Point) -> Cell:
        if not point.finished:
            return Cell(MISSING)
        own = point.marks & {Mark.ONE_RUN} if point is self.point else point.marks  # the sides show the others
        return Cell(rounded(point.value, self.style), point.value, point, own)

    def interval_cell(self) -> Cell:
        interval = self.point.interval
        return Cell(interval_text(interval, self.style), interval[0], self.point) if interval else Cell(MISSING)


def _rows(compared: Compared, family: Family) -> list[_Row]:
    lefts: dict[str, list[Point]] = {}
    for contrast in compared.contrasts.values():
        lefts.setdefault(contrast.left.axes[METRIC], []).append(contrast.left)
    styles = {metric: style_for(points, compared.digits) for metric, points in lefts.items()}
    rows = []
    for place, contrast in compared.contrasts.items():
        style, regions = styles[contrast.left.axes[METRIC]], None if contrast.p < ALPHA else EITHER_SIGN
        adviser = Adviser(contrast, style, regions, compared.gap)
        rows.append(_Row(place, contrast, compared.points[place], family.p_holm(contrast), style, adviser))
    return rows


def _axis_column(index: int, axis: str, axes: Axes) -> Column[_Row]:
    return Column(
        axes.heading(axis),
        None if axis == METRIC else lambda row: row.place[index],  # the CSV has the metric in any case
        lambda row: Cell(axes.named([axis], (row.place[index],), [row.point])),
        csv=heading(axis),
        axis=True,
        numeric=False,
    )


def _side_column(index: int, name: str, head: str, over: tuple[str, ...]) -> Column[_Row]:
    return Column(
        head,
        lambda row: row.point.parts[index].value,
        lambda row: row.cell(row.point.parts[index]),
        csv=name,
        key=(name,),
        over=over,
    )


def _share_column(source: str, *, shown: bool) -> Column[_Row]:
    def share(row: _Row) -> float:
        return row.difference.shares.get(source, math.nan)

    return Column(
        _SOURCES[source],
        lambda row: round(share(row), 4),
        lambda row: Cell(rounded(100 * share(row), ".0f")),
        csv=f"share_{source}",
        under="% of variance",
        shown=shown,
    )


def _runs_without_predictions(row: _Row) -> str:
    return " ".join(run_id for entry in row.contrast.without_predictions for run_id in entry.runs)


def _shown_sources(rows: Sequence[_Row]) -> set[str]:
    """The sources of variance that get a column. A lone one would have all of it."""
    sources = {source for row in rows for source in row.difference.shares}
    return sources if len(sources) > 1 else set()


def _columns(compared: Compared, rows: Sequence[_Row], unit: str, axes: Axes) -> list[Column[_Row]]:
    sources, over = _shown_sources(rows), (unit,) if unit else ()
    return [
        *(_axis_column(index, axis, axes) for index, axis in enumerate(compared.by)),
        csv_only("metric", lambda row: row.point.axes[METRIC]),
        csv_only("left_name", lambda row: compared.sides[0]),
        csv_only("right_name", lambda row: compared.sides[1]),
        _side_column(0, "left", compared.sides[0], over),
        _side_column(1, "right", compared.sides[1], over),
        Column("difference", lambda row: row.point.value, lambda row: row.cell(row.point), csv="difference", over=over),
        Column("95% interval", format=_Row.interval_cell, key=("interval",), over=over),
        csv_only("low", lambda row: six_figures(row.difference.bounds()[0])),
        csv_only("high", lambda row: six_figures(row.difference.bounds()[1])),
        Column(
            "p",
            lambda row: six_figures(row.contrast.p),
            lambda row: p_cell(row.contrast.p, row.point),
            key=("p",),
            lowest_first=True,
        ),
        Column(
            "p (Holm)",
            lambda row: six_figures(row.p_holm),
            lambda row: p_cell(row.p_holm, row.point),
            csv="p_holm",
            key=("p_holm",),
            lowest_first=True,
        ),
        *(_share_column(source, shown=source in sources) for source in _SOURCES),
        csv_only("resampled", lambda row: " ".join(row.difference.variances)),
        csv_only("pretraining_seeds", lambda row: row.contrast.pretraining),
        csv_only("one_run", lambda row: row.contrast.one_run),
        *of_part(lambda row: row.adviser, [*advice.FIELDS, *(advice.GAP_FIELDS if compared.gap else ())]),
        csv_only("without_predictions", _runs_without_predictions),
        Column(
            "why untested",
            lambda row: row.difference.untested,
            csv="untested",
            shown=any(row.difference.untested for row in rows),
            numeric=False,
            prose=True,
        ),
        csv_only("marks", lambda row: marks.letters(row.point.marks)),
        # Without a difference, the start of the row's keys still leads to the side that is finished.
        csv_only("trace", lambda row: row.point if row.point.finished else key_of(compared.name, *row.place)),
    ]


def _advice(compared: Compared, rows: Sequence[_Row], axes: Axes) -> list[Advice]:
    """A line for each row that is open, or for each row if the user named a gap. Rows with one advice share it."""
    named: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        if any(words := (row.adviser.words(), row.adviser.words_on_gap())):
            named.setdefault(words, []).append(axes.named(compared.by, row.place, [row.point]))
    lines = []
    for (to_decide, on_gap), names in named.items():
        which = names[0] if len(names) == 1 else counted(len(names), "row")
        start = f"What would decide {which or 'it'}?" if to_decide else which and f"{which}:"
        lines.append(joined(" ", [start, to_decide, on_gap]))
    if len(lines) > _MOST_ADVISED:
        lines[_MOST_ADVISED:] = ["The CSV and the JSON have this for the other rows."]
    return list(map(Advice, lines))


def _exhibit(compared: Compared, family: Family, correction: str, axes: Axes, tables: TableBuilder) -> Exhibit:
    rows = _rows(compared, family)
    points = [row.point for row in rows]
    metrics = list(dict.fromkeys(axes.label(METRIC, point.axes[METRIC]) for point in points))
    lefts = [row.contrast.left for row in rows]
    losses = dict.fromkeys(axes.label(METRIC, left.axes[METRIC]) for left in lefts if left.lower_is_better)
    minus = joined(" minus ", compared.sides)
    notes = [
        compared.note,
        joined("", ["The difference is ", minus, " in ", joined(", ", metrics), "; p is two-sided."]),
        f"Lower is better in {', '.join(losses)}." if losses else "",
        *method_notes([row.contrast for row in rows]),
        "The shares of variance say how much of a difference's uncertainty each gives." if _shown_sources(rows) else "",
        f"{correction} Intervals are not corrected.",
    ]
    banner = metrics[0] if len(metrics) == 1 else ""
    table = tables.build(
        compared.name,
        compared.title,
        rows,
        _columns(compared, rows, banner, axes),
        key=lambda row: row.place,
        banner=banner,
        notes=[*notes, *cautions(points), *_advice(compared, rows, axes)],
    )
    if len(metrics) > 1 or sum(point.finished for point in points) < 2:
        return Exhibit(table)
    significant = {row.point for row in rows if family.is_significant(row.contrast)}
    unit = f"{minus}, in {metrics[0]}"
    chart = charts.of_intervals("difference", points, [], compared.by, axes, significant=significant, unit=unit)
    return Exhibit(table, chart)


def corrected_together(members: Sequence[Compared], axes: Axes, tables: TableBuilder) -> list[Exhibit]:
    """The exhibits of comparisons that are one family of tests."""
    family = Family(contrast for compared in members for contrast in compared.contrasts.values())
    correction = family.note([compared.title for compared in members])
    return [_exhibit(compared, family, correction, axes, tables) for compared in members]


def exhibits(specs: Mapping[str, Comparison], context: Context) -> Iterator[Exhibit]:
    """The exhibits of a report file's `comparisons`."""
    for members in context.make_families("comparisons", specs, lambda name, _: context.scores.compared(name)):
        yield from corrected_together(members, context.scores.axes, context.tables)
