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
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import (
    MISSING,
    Cautions,
    Cell,
    Column,
    Table,
    cautions,
    heading,
    interval_text,
    key_of,
    p_cell,
    rounded,
)
from sentlm.report.report_file import Correlations
from sentlm.wording import counted, some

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


def _misspelt(name: str, sides: list[list[Point]], lone: list[list[Place]]) -> list[str]:
    """A warning if entries found no published partner, and a published name looks like theirs."""
    for published, own in ((0, 1), (1, 0)):
        if any(point.is_published for point in sides[published]):
            ours, theirs = ([", ".join(entry) for entry in lone[side]] for side in (own, published))
            misses = [f"{mine} (published as {other}?)" for mine, other in joining.near_misses(ours, theirs)]
            if misses:
                return [f"{name} leaves out {some(misses)}. Spell each alike on both sides, or drop it with `where`."]
    return []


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
    left, right = ({entry: None for side in sides.values() for entry in side} for sides in (rows, columns))
    lone = [[entry for entry in own if entry not in other] for own, other in ((left, right), (right, left))]
    unmatched = [axes.shown(spec.over, entry) for entries in lone for entry in entries]
    return Correlated(name, spec, points, unmatched, _misspelt(name, [x_points, y_points], lone))


def _method_note(spec: Correlations, found: list[statistics.Correlation]) -> list[str]:
    tested = [each for each in found if each.permutations]
    coefficient, entries = f"{spec.method.capitalize()}'s {SYMBOLS[spec.method]}", f"n entries ({', '.join(spec.over)})"
    notes = [f"{coefficient} over {entries}."]
    if spec.within:
        notes = [f"The mean of {coefficient} within each {spec.within} that has 3 or more of the {entries}."]
    if any(each.pooled != each.coefficient for each in found if not math.isnan(each.pooled)):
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
        which = "no result" if len(hopeless) == len(tested) else f"{len(hopeless)} of these results"
        can = "can" if len(hopeless) == len(tested) else "cannot"
        return [f"With n = {n}, {which} {can} be significant: the least possible p is {lowest:.3f}."]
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
    pooled = any(each.pooled != each.coefficient for each in found if not math.isnan(each.pooled))
    reasons = any(each.undefined for each in found)
    columns = [
        Column(", ".join(map(heading, spec.rows)) or X, numeric=False),
        Column(", ".join(map(heading, spec.columns)) or Y, numeric=False),
        *map(Column, [SYMBOLS[spec.method], "n"]),
        *(Column(head, lowest_first=True) for head in ("p", "p (Holm)")),
        *([Column("95% interval")] if intervals else []),
        *([Column("pooled")] if pooled else []),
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
            p_cell(each.p),
            p_cell(each.p_holm),
        ]
        low, high = each.interval or (math.nan, math.nan)
        if intervals:
            row.append(Cell(interval_text(each.interval, ".2f"), low) if each.interval else Cell(MISSING))
        if pooled:
            row.append(Cell(MISSING) if math.isnan(each.pooled) else Cell(rounded(each.pooled, ".2f"), each.pooled))
        rows.append(row + ([Cell(each.undefined or "")] if reasons else []))
        records.append(
            {X: point.fixed["@x"] or point.fixed[X], Y: point.fixed["@y"] or point.fixed[Y], "method": spec.method}
            | {"coefficient": each.coefficient, "n": each.n, "p": each.p, "p_holm": each.p_holm}
            | {"permutations": each.permutations, "exact": each.exact, "within": spec.within, "low": low, "high": high}
            | {"undefined": each.undefined, "marks": marks.letters(point.marks), "pooled": each.pooled}
        )
    notes = [*([spec.note] if spec.note else []), *_method_note(spec, found)]
    notes += [family] if any(each.permutations for each in found) else []
    too_few = _too_few_note(found, tests)
    if correlated.unmatched:
        notes.append(f"Left out, being on one side only: {some(correlated.unmatched, separator='; ')}.")
    table = Table(name=name, title=spec.title or name, columns=columns, rows=rows, records=records, notes=notes)
    Cautions(too_few, []).add_to(table)
    cautions(correlated.points).add_to(table)
    table.warnings += correlated.warnings
    for record, row in zip(records, rows, strict=True):
        record["trace"] = row[2].key
    return table


def _chart(correlated: Correlated, axes: Axes) -> Chart | None:
    spec, sizes = correlated.spec, sorted({point.n for point in correlated.points if point.finished})
    if not sizes:
        return None
    note = f"n = {' to '.join(map(str, dict.fromkeys([sizes[0], sizes[-1]])))} entries"
    note += f", as the mean within each {spec.within}." if spec.within else "."
    unit = f"{spec.method.capitalize()}'s {SYMBOLS[spec.method]}"
    return charts.of_intervals("correlation", correlated.points, [Y], [X], axes, unit, note)


def exhibits_of(family: list[Correlated], axes: Axes) -> list[tuple[Table, Chart | None]]:
    """Each one's table and figure, corrected over all of them."""
    points = [point for each in family for point in each.points]
    tests = statistics.holm([point.correlation for point in points if point.correlation])
    for point in points:
        point.significant = bool(point.correlation and point.correlation.p_holm < ALPHA)
    where = ", ".join(each.name for each in family) if len(family) > 1 else "this table"
    note = f"Holm's correction is over the {counted(tests, 'test')} of {where}."
    return [(_table(each, note, tests), _chart(each, axes)) for each in family]
