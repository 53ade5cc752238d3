"""Lays points out by rows and columns, and gives the table builder the columns that show them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import Field

from sentlm.errors import InputError
from sentlm.report.analysis import marks
from sentlm.report.analysis.entries import as_text, spelt
from sentlm.report.analysis.marks import Mark, Marks
from sentlm.report.analysis.points import METRIC, Place, Point, entries_of, sources_of
from sentlm.report.analysis.queries import Names
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits import derived, tested_cells
from sentlm.report.exhibits.charts import Drawing, head_of, unit_of
from sentlm.report.exhibits.derived import Averaged, Means
from sentlm.report.exhibits.number_text import MISSING, WHOLE, interval_text, rounded, six_figures, style_for
from sentlm.report.exhibits.tables import NO_FIELD, Cell, Column, csv_only, heading, is_bare_value, of_part
from sentlm.report.exhibits.tested_cells import CellTests
from sentlm.report.labels import Text, joined, mid_sentence
from sentlm.utils.wording import counted

DELTA = "\N{GREEK CAPITAL LETTER DELTA}"
_SELF_EVIDENT = {"dataset", "task", "metric", METRIC}
"""Axes whose values need no word on what they are."""


class GridKeys(Drawing):
    """The keys of a table or a figure that add numbers and marks to its scores."""

    title: Text = ""
    heading: Text | None = None
    """What stands over all columns of scores. By default it is their unit and their axes, if the title lacks those."""
    settings: bool = False
    """Whether each row also shows its winning setting."""
    group_rows: bool = True
    """Whether rows that share their first names form a group, which shows those once."""
    against: dict[str, Any] = {}
    """The baseline: each number is tested against the one that has these values and is otherwise in its place."""
    bold_best: Names = []
    """The axes along which numbers compete. The best is bold, and those not clearly behind it are marked."""
    equal_within: float | None = Field(default=None, gt=0)
    """The margin within which those tests mark a number as about equal."""
    mean: Means = []
    delta: dict[str, Any] = {}
    """The baseline that is subtracted, named as in `against`."""
    rank: Names = []
    """The axes along which numbers are ranked."""
    for_each: bool = False
    """Whether every score gets its difference and its rank, where a column of means would have them alone."""


class _Count(NamedTuple):
    """A point's n, and what it counts."""

    n: int
    across: str

    def __str__(self) -> str:
        return counted(self.n, self.across)


def _counts(points: Iterable[Point | None]) -> set[_Count]:
    return {_Count(point.n, point.across) for point in points if point and point.n}


def _only(counts: set[_Count], *, with_noun: bool = True) -> str:
    """The one count, or nothing if there is none."""
    if not counts:
        return ""
    [count] = counts
    return str(count) if with_noun else f"{count.n:,}"


def _where_to_say_n(by_column: list[set[_Count]], by_row: list[set[_Count]]) -> str:
    """The highest place that can state each n once: a note, a heading, a row's end, or else the number's cell."""
    if len({count for counts in by_column for count in counts}) < 2:
        return "note"
    if all(len(counts) < 2 for counts in by_column):
        return "column"
    if all(len(counts) < 2 for counts in by_row):
        return "row"
    return "cell"


def _spread_note(points: Sequence[Point], where_n: str, counts: set[_Count], kinds: set[str]) -> str:
    spread = any(not math.isnan(point.sd) for point in points)
    if counts == {_Count(1, "seed")}:
        return "One run each (n = 1)."
    start = "Mean ± standard deviation across" if spread else "Mean of"
    if where_n == "note":
        return f"{start} n = {_only(counts)}."
    what = " or ".join(counted(2, kind).removeprefix("2 ") for kind in sorted(kinds))
    where = {"column": "under each heading", "row": "in each row", "cell": "in brackets"}[where_n]
    return f"{start} the n {what} {where}."


class _Row(NamedTuple):
    place: Place
    points: list[Point | None]
    """One for each column of scores."""


class _Score(NamedTuple):
    """A cell that has a point. The CSV has a record for each."""

    place: Place
    point: Point


class _Beside(NamedTuple):
    """A column that stands beside a column of scores, such as their ranks."""

    head: str
    field: str
    """Its name in the CSV, and the end of its trace keys."""
    of_points: Mapping[Point, Any]
    """For each score that has one, a point or an axis's value."""
    cell: Callable[[Any], Cell]
    lowest_first: bool = False


def _without_repeats(labels: Iterable[str]) -> list[str]:
    """A mean has its name on each axis that it spans, and says it once."""
    kept: list[str] = []
    for label in labels:
        if label and kept[-1:] != [label]:
            kept.append(label)
    return kept


def _rank_cell(point: Point, style: str) -> Cell:
    return Cell(format(point.value, style), point.value, point)


class Grid:
    """Points by rows and columns, and the columns of the table that shows them."""

    def __init__(self, spec: GridKeys, points: list[Point], scores: Scores) -> None:
        self._spec, self._axes = spec, scores.axes
        self._down = [*spec.panels, *spec.rows] if spec.columns else spec.rows
        self._along = spec.columns or spec.panels
        split, shown = len(self._down), [*self._down, *self._along]
        at = self._axes.index(points, shown, "`rows`, `columns`, `where` or `average`")
        self._means = [derived.averaged(mean, points, self._down, self._along, self._axes) for mean in spec.mean]
        self._mean_points = {point: means for means in self._means for point in means.points}
        at |= self._axes.index(list(self._mean_points), shown, "`mean`")
        self.points = [*points, *self._mean_points]
        """The scores and their means."""
        self._heads = self._axes.ordered(self._along, (place[split:] for place in at))
        self.rows = [
            _Row(start, [at.get(start + head) for head in self._heads])
            for start in self._axes.ordered(self._down, (place[:split] for place in at))
        ]
        self.cells = [
            _Score(row.place + head, point)
            for row in self.rows
            for head, point in zip(self._heads, row.points, strict=True)
            if point
        ]

        self._by_column = [_counts(column) for column in zip(*(row.points for row in self.rows), strict=True)]
        self._where_n = _where_to_say_n(self._by_column, [_counts(row.points) for row in self.rows])
        self._counted = {point.across for point in self.points if point.n}
        by_metric: dict[str, list[Point]] = {}
        for point in self.points:
            by_metric.setdefault(point.axes[METRIC], []).append(point)
        self._styles = {metric: style_for(alike, spec.digits) for metric, alike in by_metric.items()}
        self._unit = unit_of(spec, points, self._axes)

        self.tests: list[CellTests] = []
        if spec.against:
            rivals = self._rivals(spec.against)
            self.tests.append(tested_cells.against_baseline(rivals, shown, spec.against, scores, spec.equal_within))
        if spec.bold_best:
            rivals = self._rivals(spec.bold_best)
            self.tests.append(tested_cells.against_best(rivals, shown, spec.bold_best, scores, spec.equal_within))
        self._notes = [means.note(self._axes) for means in self._means if means.sizes]
        self._beside = [*self._choices(), *self._differences(scores.lenient), *self._ranks()]

    def _name_of(self, axis: str) -> str:
        return mid_sentence(self._axes.heading(axis))

    def _means_across(self, along: Iterable[str]) -> list[Averaged]:
        """The means that can be compared along these axes. One over such an axis would meet its own members."""
        return [means for means in self._means if set(means.spanned).isdisjoint(along)]

    def _rivals(self, along: Iterable[str]) -> list[Point]:
        """The points that can be compared along these axes, in the table's order."""
        comparable = {point for means in self._means_across(along) for point in means.points}
        return [cell.point for cell in self.cells if cell.point not in self._mean_points or cell.point in comparable]

    def _only_for_means(self, along: Iterable[str]) -> bool:
        in_columns = any(means.spec.over in self._along for means in self._means_across(along))
        return in_columns and not self._spec.for_each

    def _choices(self) -> Iterable[_Beside]:
        """The value that won on validation, for each axis along which scores were chosen."""
        for axis in dict.fromkeys(axis for point in self.points for axis in point.chosen):
            if axis not in self._spec.shown_axes:
                won = {point: point.chosen[axis] for point in self.points if axis in point.chosen}

                def cell(value: str, axis: str = axis) -> Cell:
                    return Cell(self._axes.label(axis, value))

                yield _Beside(self._name_of(axis), f"chosen_{heading(axis)}", won, cell)

    def _differences(self, lenient: bool) -> Iterable[_Beside]:
        baseline = {axis: as_text(value) for axis, value in self._spec.delta.items()}
        if not baseline:
            return
        of_points = derived.differences(self._rivals(baseline), self._spec.shown_axes, baseline, self._axes)
        if not (of_points or lenient):
            raise InputError(f"no number has a baseline with {spelt(baseline)} beside it. Check `delta`.")
        if self._only_for_means(baseline):
            of_points = {point: delta for point, delta in of_points.items() if point in self._mean_points}

        def cell(point: Point) -> Cell:
            text = rounded(point.value, self._styles[point.axes[METRIC]])
            return Cell(f"+{text}" if float(text.replace(",", "")) > 0 else text, point.value, point, point.marks)

        if of_points:
            named = joined(", ", (head_of(axis, value, [], self._axes) for axis, value in baseline.items()))
            others = [self._name_of(axis) for axis in self._side_of(baseline) if axis not in baseline]
            alike = f" with the same {' and '.join(others)}" if others else ""
            self._notes.append(
                joined("", [f"{DELTA} is the score minus that of ", named, f"{alike}, before rounding."])
            )
            yield _Beside(DELTA, "delta", of_points, cell)

    def _side_of(self, named: Iterable[str]) -> list[str]:
        """The axes of the rows if any of these is among them, and otherwise those of the columns."""
        side = self._along if set(self._down).isdisjoint(named) else self._down
        bases = {self._axes.base(axis) for axis in named}
        return [axis for axis in side if axis in named or self._axes.base(axis) not in bases]

    def _ranks(self) -> Iterable[_Beside]:
        along = self._spec.rank
        if not along:
            return
        means = self._means_across(along)
        scores = [cell.point for cell in self.cells if cell.point not in self._mean_points]
        for over in means:  # mean ranks compare only if every score was ranked among the same rivals
            complete = {part for point in over.points for part in point.parts}
            scores = [point for point in scores if point in complete]
        ranked = derived.ranks(scores, self._spec.shown_axes, along, self._axes)
        names = " and ".join(map(self._name_of, along))
        note = f"Ranks are among the scores that differ only in {names}: 1 is the best, and equal scores share a rank."
        if any(over.has_gaps for over in means):
            note += " Only those with a mean are ranked."
        self._notes.append(note)
        if not self._only_for_means(along):
            yield _Beside("rank", "rank", ranked, lambda point: _rank_cell(point, "g"), lowest_first=True)
        of_means: dict[Point, Point] = {}
        for over in means:
            of_means |= derived.mean_ranks(over.points, ranked, over.spec.over, self._axes)
        if of_means:
            yield _Beside("mean rank", "mean_rank", of_means, lambda point: _rank_cell(point, ".2f"), lowest_first=True)

    @property
    def notes(self) -> list[str]:
        """What the numbers are: their deviation or interval, and how the derived ones follow from them."""
        counts = set().union(*self._by_column)
        spread = _spread_note(self.points, self._where_n, counts, self._counted) if counts else ""
        intervals = "In square brackets is the 95% interval." if any(point.interval for point in self.points) else ""
        return [spread, intervals, *self._notes]

    @property
    def banner(self) -> str:
        """The heading over all columns of scores. It says what they hold, and by which axis, unless the title does."""
        if self._spec.heading is not None:
            return self._spec.heading
        title = self._spec.title.casefold()
        unnamed = [
            name
            for index, axis in enumerate(self._along)
            if _SELF_EVIDENT.isdisjoint([axis, self._axes.base(axis)])
            and (name := self._name_of(axis)).casefold() not in title
            and not any(is_bare_value(self._axes.label(axis, head[index])) for head in self._heads)
        ]
        by = joined(" and ", unnamed)
        if not self._along or not (by or self._spec.unit or self._unit.casefold() not in title):
            return ""
        metric_is_shown = {"metric", METRIC} & set(self._spec.shown_axes)
        return joined(" by ", [self._spec.unit if metric_is_shown else self._unit, by])

    def _key(self, side: list[str], place: Place) -> Place:
        """A place as trace keys have it. An axis that only groups another is left out, so adding it moves no key."""
        bases, names = [heading(self._axes.base(axis)) for axis in side], set(map(heading, side))
        if any(means.spec.name in place for means in self._means):
            return tuple(_without_repeats(place))
        return tuple(
            value
            for axis, base, value in zip(side, bases, place, strict=True)
            if base == heading(axis) or base not in names
        )

    def row_key(self, row: _Row) -> Place:
        return self._key(self._down, row.place)

    def is_mean(self, row: _Row) -> bool:
        """Whether a row holds only means."""
        return bool(self._mean_points) and all(point in self._mean_points for point in row.points if point)

    def _marks(self, point: Point) -> Marks:
        tested = [tests.marks[point] for tests in self.tests if point in tests.marks]
        return point.marks.union(tested) if tested else point.marks

    def _cell(self, point: Point | None) -> Cell:
        if point is None:
            return Cell("")
        if not point.finished:
            return Cell(MISSING, marks=point.marks & {Mark.NOT_FINITE})
        whole = point.is_published and isinstance(point.value, int)  # it gains no decimals by being quoted
        style = WHOLE if whole else self._styles[point.axes[METRIC]]
        bare = rounded(point.value, style)
        text = bare if math.isnan(point.sd) else f"{bare} ± {rounded(point.sd, style)}"
        if point.interval:
            text += f" {interval_text(point.interval, style)}"
        if self._where_n == "cell" and point.n:
            text += f" ({point.n if len(self._counted) == 1 else counted(point.n, point.across)})"
        strong = any(point in tests.bold for tests in self.tests)
        return Cell(text, point.value, point, self._marks(point), strong, bare)

    def _name_column(self, index: int, axis: str) -> Column[_Row]:
        def name(row: _Row) -> str:
            if index and self.is_mean(row) and row.place[index - 1] == row.place[index]:
                return ""
            return self._axes.named([axis], (row.place[index],), filter(None, row.points))

        groups = self._spec.group_rows and index < len(self._down) - 1
        return Column(self._axes.heading(axis), name, numeric=False, groups=groups)

    def _score_columns(self, index: int, head: Place, banner: str) -> Iterable[Column[_Row]]:
        """A column of scores, and those that stand beside it."""
        points = [point for row in self.rows if (point := row.points[index])]
        labels = [head_of(axis, value, points, self._axes) for axis, value in zip(self._along, head, strict=True)]
        if points[0] in self._mean_points:
            labels = _without_repeats(labels)
        labels = [label for label in labels if label]
        beside = [extra for extra in self._beside if any(point in extra.of_points for point in points)]
        if beside or not labels:
            labels.append("score" if labels else self._unit or "score")
        over = (banner, *labels[:-1]) if banner else tuple(labels[:-1])
        key = self._key(self._along, head)
        yield Column(
            labels[-1],
            format=lambda row: self._cell(row.points[index]),
            key=key,
            over=over,
            under=_only(self._by_column[index]) if self._where_n == "column" else "",
            lowest_first=points[0].lower_is_better,
        )
        for extra in beside:

            def cell(row: _Row, extra: _Beside = extra) -> Cell:
                point = row.points[index]
                return extra.cell(extra.of_points[point]) if point and point in extra.of_points else Cell("")

            yield Column(extra.head, format=cell, key=(*key, extra.field), over=over, lowest_first=extra.lowest_first)

    def columns(self) -> list[Column[_Row]]:
        """Those that are shown: the names of a row, its scores, its n and its winning setting."""
        tuned = [axis for entry in entries_of(self.points) for axis in entry.setting] if self._spec.settings else []
        with_noun, banner = len(self._counted) > 1, self.banner
        return [
            *(self._name_column(index, axis) for index, axis in enumerate(self._down)),
            *(column for index, head in enumerate(self._heads) for column in self._score_columns(index, head, banner)),
            Column("n", lambda row: _only(_counts(row.points), with_noun=with_noun), shown=self._where_n == "row"),
            *map(_setting_column, dict.fromkeys(tuned)),
        ]

    def csv_columns(self) -> list[Column[_Score]]:
        axes = [*self._down, *self._along]
        return [
            *(_axis_field(index, axis) for index, axis in enumerate(axes) if axis != METRIC),
            *_SCORE_FIELDS,
            csv_only("marks", lambda cell: marks.letters(self._marks(cell.point))),
            *_SOURCE_FIELDS,
            *(_INTERVAL_FIELDS if any(point.interval for point in self.points) else ()),
            *map(_beside_field, self._beside),
            *(column for tests in self.tests for column in _test_fields(tests)),
        ]


def _beside_field(extra: _Beside) -> Column[_Score]:
    def value(cell: _Score) -> Any:
        beside = extra.of_points.get(cell.point)
        return beside.value if isinstance(beside, Point) else beside

    return csv_only(extra.field, value)


def _setting_column(axis: str) -> Column[_Row]:
    """A tuned axis's winning value in each row. Where a row's scores differ in it, each has its own, in their order."""

    def winner(point: Point | None) -> str:
        values = {entry.setting.get(axis, "") for entry in entries_of([point] if point else [])}
        return "varies" if len(values) > 1 else next(iter(values), "")

    def setting(row: _Row) -> str:
        winners = [winner(point) for point in row.points]
        distinct = set(winners) - {""}
        return " / ".join(value or "-" for value in winners) if len(distinct) > 1 else next(iter(distinct), "")

    return Column(axis, setting, under="best", setting=True)


def _axis_field(index: int, axis: str) -> Column[_Score]:
    def value(cell: _Score) -> Any:
        means_the_metric = axis == "metric" and axis not in cell.point.axes  # which has its own column
        return NO_FIELD if means_the_metric else cell.place[index]

    return csv_only(heading(axis), value, axis=True)


def _test_fields(tests: CellTests) -> list[Column[_Score]]:
    return of_part(lambda cell: tests.contrasts.get(cell.point), tests.columns)


_SCORE_FIELDS: list[Column[_Score]] = [
    csv_only("metric", lambda cell: cell.point.axes[METRIC]),
    csv_only("mean", lambda cell: cell.point.value),
    csv_only("sd", lambda cell: cell.point.sd),
    csv_only("n", lambda cell: cell.point.n or None),
    csv_only("across", lambda cell: f"{cell.point.across}s" if cell.point.n else ""),
    csv_only("setting", lambda cell: spelt(cell.point.entry.setting) if cell.point.entry else ""),
]
_SOURCE_FIELDS: list[Column[_Score]] = [
    csv_only("published", lambda cell: " ".join(sources_of([cell.point])) if cell.point.is_published else ""),
    csv_only("trace", lambda cell: cell.point),
]
_INTERVAL_FIELDS: list[Column[_Score]] = [
    csv_only("low", lambda cell: six_figures(cell.point.interval[0]) if cell.point.interval else None),
    csv_only("high", lambda cell: six_figures(cell.point.interval[1]) if cell.point.interval else None),
]
