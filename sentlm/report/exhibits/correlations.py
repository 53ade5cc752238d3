"""Correlations between two sets of scores."""

import itertools
import math
from dataclasses import dataclass

from sentlm.report.analysis import joining, marks, statistics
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
    heading,
    interval_text,
    key_of,
    p_cell,
    rounded,
    span_text,
)
from sentlm.report.report_file import Correlations
from sentlm.utils.wording import counted, some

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
    found = marks.union(point.marks for point in parts) - {Mark.EDGE, Mark.PUBLISHED}
    if len(finished) < len(shared):
        found |= {Mark.UNFINISHED}
    return pairs, Point(axes={}, n=len(pairs), across="entry", marks=found, remarks=remarks_of(parts), parts=parts)


@dataclass
class Correlated:
    """One exhibit's correlations. Its table waits for Holm's correction over the whole family."""

    name: str
    spec: Correlations
    points: list[Point]
    unmatched: list[str]
    """Entries with a score on one side only."""
    warnings: list[str]


def _correlation(pairs: list[tuple[Point, Point]], spec: Correlations, axes: Axes) -> statistics.Correlation:
    xs, ys = [x.value for x, _ in pairs], [y.value for _, y in pairs]
    groups = views = None
    if spec.within:
        rest = [axis for axis in spec.over if axes.base(axis) != axes.base(spec.within)]
        groups = [axes.value(x, spec.within) or "" for x, _ in pairs]
        views = [axes.place(x, rest) for x, _ in pairs] if rest else None
    found = statistics.correlate(xs, ys, spec.method, groups, views)
    found.scores = {axes.place(x, spec.over): (x.value, y.value) for x, y in pairs}
    return found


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


def correlate(name: str, spec: Correlations, scores: Scores) -> Correlated:
    axes = scores.axes
    x_points, y_points = scores.points(spec.x), scores.points(spec.y)
    x_points = joining.respelt(x_points, y_points, spec.over, axes)
    y_points = joining.respelt(y_points, x_points, spec.over, axes)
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
        found = _correlation(pairs, spec, axes)
        point.value, point.n, point.correlation, point.interval = found.coefficient, found.n, found, found.interval
        point.axes = dict(zip([*spec.rows, *spec.columns], row + column, strict=True))
        point.axes |= {METRIC: spec.method, EXPERIMENT: name}
        point.fixed = {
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
    return Correlated(name, spec, points, unmatched, warnings)


def _coefficient_name(spec: Correlations) -> str:
    return f"{spec.method.capitalize()}'s {SYMBOLS[spec.method]}"


def _pooled_differs(found: list[statistics.Correlation]) -> bool:
    return any(each.pooled != each.coefficient for each in found if not math.isnan(each.pooled))


def _method_note(spec: Correlations, found: list[statistics.Correlation]) -> list[str]:
    tested = [each for each in found if each.permutations]
    coefficient, entries = _coefficient_name(spec), f"n entries ({', '.join(spec.over)})"
    notes = [f"{coefficient} over {entries}."]
    if spec.within:
        least = statistics.LEAST_N
        notes = [f"The mean of {coefficient} within each {spec.within} that has {least} or more of the {entries}."]
    if _pooled_differs(found):
        notes.append(f"Pooled is over all entries at once: it mixes in how each {spec.within} differs, and has no p.")
    if tested:
        kinds = {"all" if each.exact else f"{each.permutations:,} random" for each in tested}
        together = f", each applied alike within every {spec.within}" if spec.within else ""
        exact = " (exact)" if kinds == {"all"} else ""
        notes.append(f"p is two-sided, from {' or '.join(sorted(kinds))} permutations{exact}{together}.")
    if any(each.interval for each in found):
        notes.append("Intervals are by Fisher's z, and are not corrected.")
    elif tested:
        notes.append(f"Intervals need n ≥ {statistics.INTERVAL_FROM}.")
    return notes


def _too_few_note(found: list[statistics.Correlation], tests: int) -> list[str]:
    """Says so if no order of the entries could have been significant. `tests` is the size of the family."""
    tested = [each for each in found if each.permutations]
    if not tested:
        return []
    hopeless = [each for each in tested if each.least_p >= ALPHA]
    least = min(each.least_p for each in tested)
    if hopeless:
        n, lowest = max(each.n for each in hopeless), min(each.least_p for each in hopeless)
        which = "no result can" if len(hopeless) == len(tested) else f"{len(hopeless)} of these results cannot"
        return [f"With n = {n}, {which} be significant: the least possible p is {lowest:.3f}."]
    if least * tests >= ALPHA and not any(each.p_holm < ALPHA for each in tested):
        return [
            f"With so few entries for {counted(tests, 'test')}, no result can be significant after the correction: "
            f"the least possible p (Holm) is {min(1, least * tests):.3f}."
        ]
    return []


def _table(correlated: Correlated, family: str, tests: int) -> Table:
    name, spec = correlated.name, correlated.spec
    found = [point.correlation for point in correlated.points if point.correlation]
    intervals = any(each.interval for each in found)
    pooled = _pooled_differs(found)
    reasons = any(each.undefined for each in found)
    columns = [
        Column(", ".join(map(heading, spec.rows)) or X, numeric=False),
        Column(", ".join(map(heading, spec.columns)) or Y, numeric=False),
        *map(Column, [SYMBOLS[spec.method], "n"]),
        *(Column(head, lowest_first=True) for head in ("p", "p (Holm)")),
    ]
    if intervals:
        columns.append(Column("95% interval"))
    if pooled:
        columns.append(Column("pooled"))
    if reasons:
        columns.append(Column("why", numeric=False))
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
            p_cell(each.p),
            p_cell(each.p_holm),
        ]
        low, high = each.interval or (math.nan, math.nan)
        if intervals:
            row.append(Cell(interval_text(each.interval, ".2f"), low) if each.interval else Cell(MISSING))
        if pooled:
            row.append(Cell(MISSING) if math.isnan(each.pooled) else Cell(rounded(each.pooled, ".2f"), each.pooled))
        if reasons:
            row.append(Cell(each.undefined or ""))
        rows.append(row)
        records.append(
            {
                X: point.fixed["@x"] or point.fixed[X],
                Y: point.fixed["@y"] or point.fixed[Y],
                "method": spec.method,
                "coefficient": each.coefficient,
                "n": each.n,
                "p": each.p,
                "p_holm": each.p_holm,
                "permutations": each.permutations,
                "exact": each.exact,
                "within": spec.within,
                "low": low,
                "high": high,
                "undefined": each.undefined,
                "marks": marks.letters(point.marks),
                "pooled": each.pooled,
            }
        )
    notes = [spec.note] if spec.note else []
    notes += _method_note(spec, found)
    if any(each.permutations for each in found):
        notes.append(family)
    if correlated.unmatched:
        notes.append(f"Left out, being on one side only: {some(correlated.unmatched, separator='; ')}.")
    table = Table(name=name, title=spec.title or name, columns=columns, rows=rows, records=records, notes=notes)
    for note in _too_few_note(found, tests):
        table.add_caution(note)
    add_cautions(table, correlated.points)
    table.warnings += correlated.warnings
    for record, row in zip(records, rows, strict=True):
        record["trace"] = row[2].key  # only now, since the table has made its keys distinct
    return table


def _chart(correlated: Correlated, axes: Axes) -> Chart | None:
    spec, sizes = correlated.spec, sorted({point.n for point in correlated.points if point.finished})
    if not sizes:
        return None
    note = f"n = {span_text(str(sizes[0]), str(sizes[-1]))} entries"
    note += f", as the mean within each {spec.within}." if spec.within else "."
    return charts.of_intervals("correlation", correlated.points, [Y], [X], axes, _coefficient_name(spec), note)


def exhibits_of(family: list[Correlated], axes: Axes) -> list[tuple[Table, Chart | None]]:
    """Each one's table and figure, corrected over all of them."""
    points = [point for each in family for point in each.points]
    tests = statistics.holm([point.correlation for point in points if point.correlation])
    for point in points:
        point.significant = bool(point.correlation and point.correlation.p_holm < ALPHA)
    where = ", ".join(each.name for each in family) if len(family) > 1 else "this table"
    note = f"Holm's correction is over the {counted(tests, 'test')} of {where}."
    return [(_table(each, note, tests), _chart(each, axes)) for each in family]
