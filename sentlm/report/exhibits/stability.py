"""The stability of a ranking across pretraining seeds."""

import itertools
import math

from sentlm.errors import InputError
from sentlm.report.analysis import marks, statistics
from sentlm.report.analysis.entries import as_text
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Place, Point, deviation, mean, remarks_of
from sentlm.report.analysis.scores import Absent, Scores
from sentlm.report.exhibits.cautions import add_cautions
from sentlm.report.exhibits.correlations import SYMBOLS, paired_entries, sides_of
from sentlm.report.exhibits.tables import MISSING, Cell, Column, Table, csv_record, key_of, rounded
from sentlm.report.report_file import Stability
from sentlm.utils.wording import counted


def _agreement(seeds: dict[Place, dict[Place, Point]]) -> tuple[Point, list[float], str]:
    """The mean of Spearman's correlation over all pairs of seeds, each of those, and why there is none."""
    pairings = [paired_entries(one, other) for one, other in itertools.combinations(seeds.values(), 2)]
    values, sizes, reason = [], [], "fewer than two seeds"
    for pairs, _ in pairings:
        x, y = [one.value for one, _ in pairs], [other.value for _, other in pairs]
        why = statistics.why_undefined(x, y)
        if why:
            reason = why if len(pairs) < statistics.LEAST_N else "scores are constant"
        else:
            values.append(statistics.coefficient(x, y, "spearman"))
            sizes.append(len(pairs))
    parts = [point for side in seeds.values() for point in side.values() if point.finished]
    point = Point(
        axes={}, value=mean(values), sd=deviation(values), n=min(sizes, default=0), across="entry", parts=parts
    )
    point.marks, point.remarks = marks.union(each.marks for _, each in pairings), remarks_of(parts)
    return point, values, reason


def stability_table(name: str, spec: Stability, scores: Scores) -> Table:
    axes = scores.axes
    points = scores.points(spec)
    if spec.between in spec.over:
        raise InputError(f"{spec.between} is in both `between` and `over`. Take it out of `over`.")
    if not any(point.finished for point in points):
        raise Absent("it has no result yet.")
    tasks: dict[str, dict[Place, dict[Place, Point]]] = {}
    for (task, *seed), side in sides_of(points, [spec.rows, spec.between], spec.over, axes, "between").items():
        tasks.setdefault(task, {})[tuple(seed)] = side
    published = {as_text(value) for value in spec.published_unstable}
    rho = SYMBOLS["spearman"]
    columns = [Column(spec.rows, numeric=False), *map(Column, [f"mean {rho}", "lowest", "n"])]
    columns.append(Column("verdict", numeric=False))
    if published:
        columns.append(Column("paper", numeric=False))
    rows, records, made = [], [], []
    for task, seeds in tasks.items():
        point, values, reason = _agreement(seeds)
        point.axes = {spec.rows: task, METRIC: "spearman", EXPERIMENT: name}
        if not values:
            verdict = f"undefined: {reason}"
        else:
            verdict = "stable" if point.value >= spec.at_least - 1e-12 else "unstable"
        theirs = "unstable" if task in published else "stable"
        lowest = min(values, default=math.nan)
        number = Cell(rounded(point.value, ".2f"), point.value, point, key_of(name, task), point.marks)
        row = [Cell(axes.label(spec.rows, task)), number if values else Cell(MISSING)]
        row += [Cell(rounded(lowest, ".2f"), lowest if values else None), Cell(str(point.n)), Cell(verdict)]
        if published:
            row.append(Cell(theirs, marks=frozenset({Mark.PUBLISHED})))
        rows.append(row)
        numbers = {"mean": point.value, "lowest": lowest, "pairs": len(values), "n": point.n, "verdict": verdict}
        numbers |= {"published": theirs if published else "", "marks": marks.letters(point.marks), "trace": ""}
        records.append(csv_record({spec.rows: task}, numbers))
        made.append(point)
    pairs = sorted({record["pairs"] for record in records})
    stable = sum(record["verdict"] == "stable" for record in records)
    notes = [spec.note] if spec.note else []
    notes += [
        f"Spearman's {rho} between two values of {spec.between}, over n entries ({', '.join(spec.over)}), "
        f"averaged over {' or '.join(map(str, pairs))} pairs.",
        f"{stable} of {counted(len(rows), spec.rows)} reach {spec.at_least:g}.",
    ]
    table = Table(name=name, title=spec.title or name, columns=columns, rows=rows, records=records, notes=notes)
    for record, row in zip(records, rows, strict=True):
        record["trace"] = row[1].key  # only now, since the table has made its keys distinct
    add_cautions(table, made)
    return table
