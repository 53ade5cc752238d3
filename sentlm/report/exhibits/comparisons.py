"""Differences between systems, each with its interval and p-value."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import Field

from sentlm.config.schema import Section
from sentlm.report.analysis import families, marks
from sentlm.report.analysis.contrasts import Contrast, method_notes
from sentlm.report.analysis.families import Family
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Absent, Axes, Place, Point, remarks_of
from sentlm.report.analysis.queries import Names, Query
from sentlm.report.analysis.resampling import Difference
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits import charts
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.context import Context, Exhibit
from sentlm.report.exhibits.tables import (
    MISSING,
    Cell,
    Column,
    TableBuilder,
    csv_only,
    heading,
    interval_text,
    key_of,
    p_cell,
    rounded,
    six_figures,
    style_for,
)

_SOURCES = {"documents": "documents", "seeds": "seeds", "pretraining": "pretraining seeds"}
"""The sources of variance, each with its heading."""


class Comparison(Section):
    """`left` minus `right`, for every pair of them that agrees on the axes in `pair`."""

    title: str = ""
    note: str = ""
    left: Query
    right: Query
    pair: Names = []
    digits: int | None = Field(default=None, ge=0, le=12)
    family: str | None = None
    """Comparisons that name the same family share one Holm correction."""


@dataclass(kw_only=True)
class Compared:
    """One exhibit's differences, before the correction over its family."""

    name: str
    title: str
    by: list[str]
    contrasts: dict[Place, Contrast]
    sides: tuple[str, str] = ("left", "right")
    note: str = ""
    digits: int | None = None


def contrasts_by_place(
    pairs: Mapping[Place, tuple[Point, Point]], by: list[str], scores: Scores
) -> dict[Place, Contrast]:
    """The test of the pair at each place on the axes `by`, in the order in which a table shows them."""
    places = scores.axes.ordered(by, pairs)
    return dict(zip(places, scores.contrasts.of_pairs([pairs[place] for place in places]), strict=True))


def _compare(name: str, spec: Comparison, scores: Scores) -> Compared:
    """The difference at each place that both sides have."""
    axes, by = scores.axes, spec.pair
    lefts, rights = families.spelt_alike(scores.points(spec.left), scores.points(spec.right), by, axes)
    for side in (lefts, rights):
        axes.index(side, by, "`pair`, `where` or `average`")  # refuses two points at one place
    pairs = {axes.place(left, by): (left, right) for left, right in families.pair_up(lefts, rights, by, axes)}
    contrasts = contrasts_by_place(pairs, by, scores)
    if all(math.isnan(contrast.difference.value) for contrast in contrasts.values()):
        raise Absent("no pair has a result on both sides.")
    return Compared(name=name, title=spec.title or name, by=by, contrasts=contrasts, note=spec.note, digits=spec.digits)


class _Row(NamedTuple):
    place: Place
    contrast: Contrast
    point: Point
    """The difference. Its parts are the two sides."""
    p_holm: float
    style: str

    @property
    def difference(self) -> Difference:
        return self.contrast.difference

    def cell(self, point: Point, *, marked: bool = True) -> Cell:
        if not point.finished:
            return Cell(MISSING)
        return Cell(rounded(point.value, self.style), point.value, point, point.marks if marked else marks.NONE)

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
        sides, metric = [side for side in (contrast.left, contrast.right) if side], contrast.left.axes[METRIC]
        point = Point(
            axes=dict(zip(compared.by, place, strict=True)) | {METRIC: metric, EXPERIMENT: compared.name},
            value=contrast.difference.value,
            marks=marks.union(side.marks for side in sides) - {Mark.EDGE},
            remarks=remarks_of(sides),
            parts=sides,
            holds=contrast.left.holds,
            interval=None if contrast.difference.untested else contrast.difference.bounds(),
        )
        rows.append(_Row(place, contrast, point, family.p_holm(contrast), styles[metric]))
    return rows


def _axis_column(index: int, axis: str, axes: Axes) -> Column[_Row]:
    return Column(
        heading(axis),
        None if axis == METRIC else lambda row: row.place[index],  # the CSV has the metric in any case
        lambda row: Cell(axes.named([axis], (row.place[index],), [row.point])),
        axis=True,
        numeric=False,
    )


def _side_column(index: int, name: str, head: str) -> Column[_Row]:
    return Column(
        head,
        lambda row: row.point.parts[index].value,
        lambda row: row.cell(row.point.parts[index]),
        csv=name,
        key=(name,),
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


def _columns(compared: Compared, rows: Sequence[_Row], axes: Axes) -> list[Column[_Row]]:
    sources = {source for row in rows for source in row.difference.shares}
    return [
        *(_axis_column(index, axis, axes) for index, axis in enumerate(compared.by)),
        csv_only("metric", lambda row: row.point.axes[METRIC]),
        _side_column(0, "left", compared.sides[0]),
        _side_column(1, "right", compared.sides[1]),
        Column("difference", lambda row: row.point.value, lambda row: row.cell(row.point, marked=False)),
        Column("95% interval", format=_Row.interval_cell, key=("interval",)),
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
        # A lone source would have all of the variance.
        *(_share_column(source, shown=source in sources and len(sources) > 1) for source in _SOURCES),
        csv_only("resampled", lambda row: " ".join(row.difference.variances)),
        csv_only("pretraining_seeds", lambda row: row.contrast.pretraining),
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


def _exhibit(compared: Compared, family: Family, correction: str, axes: Axes, tables: TableBuilder) -> Exhibit:
    rows = _rows(compared, family)
    points = [row.point for row in rows]
    metrics = list(dict.fromkeys(axes.label(METRIC, point.axes[METRIC]) for point in points))
    lefts = [row.contrast.left for row in rows]
    losses = dict.fromkeys(axes.label(METRIC, left.axes[METRIC]) for left in lefts if left.lower_is_better)
    notes = [
        compared.note,
        f"The difference is {' minus '.join(compared.sides)} in {', '.join(metrics)}; p is two-sided.",
        f"Lower is better in {', '.join(losses)}." if losses else "",
        *method_notes([row.contrast for row in rows]),
        f"{correction} Intervals are not corrected.",
    ]
    table = tables.build(
        compared.name,
        compared.title,
        rows,
        _columns(compared, rows, axes),
        key=lambda row: row.place,
        notes=[*notes, *cautions(points)],
    )
    if len(metrics) > 1 or sum(point.finished for point in points) < 2:
        return Exhibit(table)
    significant = {row.point for row in rows if family.is_significant(row.contrast)}
    unit = f"Difference in {metrics[0]}"
    chart = charts.of_intervals("difference", points, [], compared.by, axes, significant=significant, unit=unit)
    return Exhibit(table, chart)


def corrected_together(members: Sequence[Compared], axes: Axes, tables: TableBuilder) -> list[Exhibit]:
    """The exhibits of comparisons that are one family of tests."""
    family = Family(contrast for compared in members for contrast in compared.contrasts.values())
    correction = family.note([compared.name for compared in members])
    return [_exhibit(compared, family, correction, axes, tables) for compared in members]


def exhibits(specs: Mapping[str, Comparison], context: Context) -> Iterator[Exhibit]:
    """The exhibits of a report file's `comparisons`."""
    for members in context.make_families("comparisons", specs, lambda name, spec: _compare(name, spec, context.scores)):
        yield from corrected_together(members, context.scores.axes, context.tables)
