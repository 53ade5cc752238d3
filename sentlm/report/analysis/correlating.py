"""Correlates two sets of points over the entries that they share."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from sentlm.report.analysis import families, joining, marks, statistics
from sentlm.report.analysis.contrasts import Contrasts
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import (
    EXPERIMENT,
    METRIC,
    Absent,
    Axes,
    Place,
    Point,
    deviation,
    entries_of,
    mean,
    remarks_of,
)
from sentlm.report.analysis.queries import Correlations
from sentlm.utils.wording import some

MAX_CORRELATIONS = 2_000
_PAIRS_FOR_NOISE = 6
X, Y = "x", "y"
"""The axes of a correlation's point: its row and its column, as they are shown."""
ACROSS = "@across"
"""What a correlation's entries differ in, in words."""


def sides_of(
    points: list[Point], by: list[str], over: list[str], axes: Axes, key: str
) -> dict[Place, dict[Place, Point]]:
    """The points by their place on the axes `by`, and then by their entry: their place on the axes `over`."""
    at = axes.index(points, [*by, *over], f"`over`, `{key}`, `where` or `average`")
    sides: dict[Place, dict[Place, Point]] = {place: {} for place in axes.ordered(by, (full[: len(by)] for full in at))}
    for place, point in at.items():
        sides[place[: len(by)]][place[len(by) :]] = point
    return sides


def _runs_behind(point: Point) -> object:
    """Equal for two points that rest on the same runs."""
    runs = tuple(run_id for leaf in point.leaves() if leaf.entry for run_id in leaf.entry.runs)
    return runs or id(point)


def paired_entries(xs: dict[Place, Point], ys: dict[Place, Point]) -> tuple[list[tuple[Point, Point]], Point]:
    """The finished entries that both sides have, and a point that carries their marks.

    Two names for the same runs, such as `layer: last` and `layer: 12`, are one entry.
    """
    shared = [(xs[entry], ys[entry]) for entry in xs if entry in ys]
    finished = [(x, y) for x, y in shared if x.finished and y.finished]
    pairs = list({(_runs_behind(x), _runs_behind(y)): (x, y) for x, y in finished}.values())
    parts = [point for pair in pairs for point in pair]
    shared_marks = marks.inherited(point.marks for point in parts) - {Mark.EDGE, Mark.PUBLISHED}
    if len(finished) < len(shared):
        shared_marks |= {Mark.UNFINISHED}
    point = Point(axes={}, n=len(pairs), across="entry", marks=shared_marks, remarks=remarks_of(parts), parts=parts)
    return pairs, point


@dataclass
class Correlated:
    """The correlations that a report file has under one name, as points."""

    name: str
    spec: Correlations
    points: list[Point]
    unmatched: list[str]
    """Entries with a score on one side only."""
    warnings: list[str]
    within: str | None
    """The axis within whose values the coefficients are taken."""
    shared: str | None
    """An axis whose values several entries share, though the report file has them taken as independent."""


def _shared_family(points: list[Point], over: list[str], axes: Axes) -> str | None:
    """The axis that stages declare as their family, if these entries have several of its values and share some."""
    for family in dict.fromkeys(entry.experiment.reporting.family for entry in entries_of(points)):
        of_entries = {_runs_behind(point): point for point in {axes.place(own, over): own for own in points}.values()}
        values = [value for point in of_entries.values() if (value := axes.value(point, family))]
        if 1 < len(set(values)) < len(values):
            return family
    return None


def _correlation(
    pairs: list[tuple[Point, Point]], spec: Correlations, within: str | None, axes: Axes
) -> statistics.Correlation:
    xs, ys = [x.value for x, _ in pairs], [y.value for _, y in pairs]
    groups = views = None
    if within:
        rest = [axis for axis in spec.over if axes.base(axis) != axes.base(within)]
        groups = [axes.value(x, within) or "" for x, _ in pairs]
        views = [axes.place(x, rest) for x, _ in pairs] if rest else None
    correlation = statistics.correlate(xs, ys, spec.method, groups, views)
    correlation.scores = {axes.place(x, spec.over): (x.value, y.value) for x, y in pairs}
    return correlation


def reliability(points: Sequence[Point], contrasts: Contrasts) -> float:
    """The share of the variance among some entries' scores that is not the noise of seeds and test documents.

    Noise weakens a correlation, by the root of its two sides' reliabilities. NaN where no runs show the noise.
    """
    neighbours = list(itertools.pairwise(points))
    variances = []
    for pair in neighbours[:: math.ceil(len(neighbours) / _PAIRS_FOR_NOISE)]:
        [contrast] = contrasts.of_pairs([pair])
        if not contrast.difference.variances:
            return math.nan
        variances.append(sum(contrast.difference.variances.values()))
    return max(0.0, 1 - mean(variances) / 2 / deviation([point.value for point in points]) ** 2)


def _misspelt(name: str, side: list[Point], only_there: list[Place], only_opposite: list[Place]) -> list[str]:
    """A warning if `side` is published, and one of its unmatched names looks like an unmatched one of the other."""
    if not any(point.is_published for point in side):
        return []
    published = [", ".join(entry) for entry in only_there]
    own = [", ".join(entry) for entry in only_opposite]
    misses = [f"{ours} (published as {theirs}?)" for ours, theirs in joining.near_misses(own, published)]
    if not misses:
        return []
    return [f"{name} leaves out {some(misses)}. Spell each alike on both sides, or drop it with `where`."]


def correlate(name: str, spec: Correlations, x_points: list[Point], y_points: list[Point], axes: Axes) -> Correlated:
    """A correlation for each row of `x_points` and each column of `y_points`."""
    x_points, y_points = families.spelt_alike(x_points, y_points, spec.over, axes)
    rows = sides_of(x_points, spec.rows, spec.over, axes, "rows")
    columns = sides_of(y_points, spec.columns, spec.over, axes, "columns")
    if (count := len(rows) * len(columns)) > MAX_CORRELATIONS:
        raise Absent(
            f"it would have {count:,} correlations, and the limit is {MAX_CORRELATIONS:,}. Narrow it with `where`."
        )
    if spec.within:
        axes.require(x_points, [spec.within])
    opposite = {axes.place(point, spec.over) for point in y_points}
    on_both = [point for point in x_points if axes.place(point, spec.over) in opposite]
    shared = None if spec.within else _shared_family(on_both, spec.over, axes)
    within = shared if spec.within is None else spec.within or None
    points = []
    for (column, ys), (row, xs) in itertools.product(columns.items(), rows.items()):
        pairs, point = paired_entries(xs, ys)
        correlation = _correlation(pairs, spec, within, axes)
        point.correlation = correlation
        point.value, point.n, point.interval = correlation.coefficient, correlation.n, correlation.interval
        point.axes = dict(zip([*spec.rows, *spec.columns], row + column, strict=True))
        point.axes |= {METRIC: spec.method, EXPERIMENT: name}
        point.fixed = {
            ACROSS: f"across {' and '.join(axis for axis in spec.over if axis != within)}",
            "@x": "/".join(row),
            "@y": "/".join(column),
            X: axes.named(spec.rows, row, xs.values()) or axes.label(METRIC, x_points[0].axes[METRIC]),
            Y: axes.named(spec.columns, column, ys.values()) or axes.label(METRIC, y_points[0].axes[METRIC]),
        }
        if "metric" in spec.rows:
            point.axes[METRIC] = row[spec.rows.index("metric")]
        points.append(point)
    if not any(point.finished for point in x_points) or not any(point.finished for point in y_points):
        raise Absent("one side has no result yet.")
    x_entries = dict.fromkeys(entry for side in rows.values() for entry in side)
    y_entries = dict.fromkeys(entry for side in columns.values() for entry in side)
    only_x = [entry for entry in x_entries if entry not in y_entries]
    only_y = [entry for entry in y_entries if entry not in x_entries]
    unmatched = [axes.shown(spec.over, entry) for entry in (*only_x, *only_y)]
    warnings = _misspelt(name, x_points, only_x, only_y) or _misspelt(name, y_points, only_y, only_x)
    return Correlated(name, spec, points, unmatched, warnings, within, None if within else shared)
