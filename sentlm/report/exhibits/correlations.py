"""Correlations between two sets of scores."""

import itertools
import math
from dataclasses import dataclass

from sentlm.report.analysis import marks, statistics
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Axes, Place, Point, remarks_of
from sentlm.report.analysis.scores import Absent, Scores
from sentlm.report.exhibits import charts
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import MISSING, Cell, Column, Table, cautions, heading, key_of, rounded
from sentlm.report.report_file import Correlations
from sentlm.wording import some

SYMBOLS = {"spearman": "\N{GREEK SMALL LETTER RHO}", "pearson": "r", "kendall": "\N{GREEK SMALL LETTER TAU}"}
MAX_CORRELATIONS = 2_000
X, Y = "x", "y"
"""The axes of a correlation's point: its row and its column, as they are shown."""


def sides_of(
    points: list[Point], by: list[str], over: list[str], axes: Axes, key: str
) -> dict[Place, dict[Place, Point]]:
    at = axes.index(points, [*by, *over], f"`over`, `{key}`, `where` or `average`")
    sides: dict[Place, dict[Place, Point]] = {place: {} for place in axes.ordered(by, (each[: len(by)] for each in at))}
    for place, point in at.items():
        sides[place[: len(by)]][place[len(by) :]] = point
    return sides


def _work(point: Point) -> object:
    runs = tuple(run_id for leaf in point.leaves() if leaf.entry for run_id in leaf.entry.runs)
    return runs or id(point)


def paired_entries(xs: dict[Place, Point], ys: dict[Place, Point]) -> tuple[list[tuple[Point, Point]], Point]:
    """The finished entries that both sides have, and a point that carries their marks.

    Two names for the same runs, such as `layer: last` and `layer: 12`, are one entry.
    """
    shared = [(xs[entry], ys[entry]) for entry in xs if entry in ys]
    finished = [(x, y) for x, y in shared if x.finished and y.finished]
    pairs = list({(_work(x), _work(y)): (x, y) for x, y in finished}.values())
    parts = [point for pair in pairs for point in pair]
    found = marks.union(point.marks for point in parts) - {Mark.EDGE, Mark.PUBLISHED}
    found |= {Mark.UNFINISHED} if len(finished) < len(shared) else set()
    return pairs, Point(axes={}, n=len(pairs), across="entry", marks=found, remarks=remarks_of(parts), parts=parts)


@dataclass
class Correlated:
    """One exhibit's correlations. Its table waits for Holm's correction over the whole family."""

    name: str
    spec: Correlations
    points: list[Point]
    unmatched: list[str]
    """Entries with a score on one side only."""


def correlate(name: str, spec: Correlations, scores: Scores) -> Correlated:
    axes = scores.axes
    x_points, y_points = scores.points(spec.x), scores.points(spec.y)
    rows = sides_of(x_points, spec.rows, spec.over, axes, "rows")
    columns = sides_of(y_points, spec.columns, spec.over, axes, "columns")
    if (count := len(rows) * len(columns)) > MAX_CORRELATIONS:
        raise Absent(
            f"it would have {count:,} correlations, and the limit is {MAX_CORRELATIONS:,}. Narrow it with `where`."
        )
    if spec.within:
        axes.require(x_points, [spec.within])
    points = []
    for (column, ys), (row, xs) in itertools.product(columns.items(), rows.items()):
        pairs, point = paired_entries(xs, ys)
        groups = [axes.value(x, spec.within) or "" for x, _ in pairs] if spec.within else None
        found = statistics.correlate([x.value for x, _ in pairs], [y.value for _, y in pairs], spec.method, groups)
        point.value, point.correlation = found.coefficient, found
        point.axes = dict(zip([*spec.rows, *spec.columns], row + column, strict=True))
        point.axes |= {METRIC: spec.method, EXPERIMENT: name}
        point.fixed = {
            "@x": "/".join(row),
            "@y": "/".join(column),
            X: axes.shown(spec.rows, row) or axes.label(METRIC, x_points[0].axes[METRIC]),
            Y: axes.shown(spec.columns, column) or axes.label(METRIC, y_points[0].axes[METRIC]),
        }
        if "metric" in spec.rows:
            point.axes[METRIC] = row[spec.rows.index("metric")]
        points.append(point)
    if not any(point.finished for point in x_points) or not any(point.finished for point in y_points):
        raise Absent("one side has no result yet.")
    left, right = ({entry: None for side in sides.values() for entry in side} for sides in (rows, columns))
    lone = [axes.shown(spec.over, entry) for entry in left | right if (entry in left) != (entry in right)]
    return Correlated(name, spec, points, lone)


def _p(value: float) -> Cell:
    if math.isnan(value):
        return Cell(MISSING)
    return Cell("<0.001" if value < 0.0005 else f"{value:.3f}", value)


def _method_note(spec: Correlations, found: list[statistics.Correlation]) -> list[str]:
    tested = [each for each in found if each.permutations]
    inside = f" within each {spec.within}" if spec.within else ""
    notes = [f"{spec.method.capitalize()}'s {SYMBOLS[spec.method]} over n entries ({', '.join(spec.over)})."]
    if tested:
        kinds = {"all" if each.exact else f"{each.permutations:,} random" for each in tested}
        exact = " (exact)" if kinds == {"all"} else ""
        notes.append(f"p is two-sided, from {' or '.join(sorted(kinds))} permutations{inside}{exact}.")
    if any(not each.undefined and not each.permutations for each in found):
        notes.append(f"There is no p where each {spec.within} has one entry.")
    if any(each.interval for each in found):
        notes.append(f"Intervals are percentile bootstraps of the entries{inside}.")
    elif tested:
        notes.append(f"Intervals need n ≥ {statistics.INTERVAL_FROM}.")
    return notes


def table_of(correlated: Correlated, family: str) -> Table:
    """`family` says what Holm's correction was over."""
    name, spec = correlated.name, correlated.spec
    found = [point.correlation for point in correlated.points if point.correlation]
    intervals = any(each.interval for each in found)
    reasons = any(each.undefined for each in found)
    columns = [
        Column(", ".join(map(heading, spec.rows)) or X, numeric=False),
        Column(", ".join(map(heading, spec.columns)) or Y, numeric=False),
        *map(Column, [SYMBOLS[spec.method], "n", "p", "p (Holm)", *(["95% interval"] if intervals else [])]),
        *([Column("why", numeric=False)] if reasons else []),
    ]
    rows, records = [], []
    for point, each in zip(correlated.points, found, strict=True):
        key = key_of(name, *point.fixed["@x"].split("/"), *point.fixed["@y"].split("/"))
        value = Cell("undefined", None, point, key, point.marks)
        if not each.undefined:
            value.text, value.number = rounded(each.coefficient, ".2f"), each.coefficient
        row = [
            Cell(point.fixed[X]),
            Cell(point.fixed[Y]),
            value,
            Cell(str(each.n), each.n),
            _p(each.p),
            _p(each.p_holm),
        ]
        low, high = each.interval or (math.nan, math.nan)
        row += [Cell(f"[{low:z.2f}, {high:z.2f}]", low) if each.interval else Cell(MISSING)] if intervals else []
        rows.append(row + ([Cell(each.undefined or "")] if reasons else []))
        records.append(
            {X: point.fixed["@x"] or point.fixed[X], Y: point.fixed["@y"] or point.fixed[Y], "method": spec.method}
            | {"coefficient": each.coefficient, "n": each.n, "p": each.p, "p_holm": each.p_holm}
            | {"permutations": each.permutations, "exact": each.exact, "within": spec.within, "low": low, "high": high}
            | {"undefined": each.undefined, "marks": marks.letters(point.marks)}
        )
    notes = [*([spec.note] if spec.note else []), *_method_note(spec, found)]
    notes += [family] if any(each.permutations for each in found) else []
    if correlated.unmatched:
        notes.append(f"Left out, being on one side only: {some(correlated.unmatched, separator='; ')}.")
    table = Table(name=name, title=spec.title or name, columns=columns, rows=rows, records=records, notes=notes)
    cautions(correlated.points).add_to(table)
    for record, row in zip(records, rows, strict=True):
        record["trace"] = row[2].key
    return table


def chart_of(correlated: Correlated, axes: Axes) -> Chart | None:
    (panels, rows, columns), placed = charts.layout(correlated.points, [Y], [X], [], axes)
    if not placed:
        return None
    spec, sizes = correlated.spec, sorted({point.n for point in placed.values()})
    note = f"n = {' to '.join(map(str, dict.fromkeys([sizes[0], sizes[-1]])))} entries."
    if any(point.correlation and point.correlation.interval for point in placed.values()):
        note += " Bars: 95% bootstrap interval across entries."
    note += " Filled: p < 0.05 after Holm's correction."
    unit = f"{spec.method.capitalize()}'s {SYMBOLS[spec.method]}"
    note = f"{note} {charts.legend(correlated.points)}".strip()
    return Chart(kind="correlation", unit=unit, panels=panels, rows=rows, columns=columns, points=placed, note=note)
