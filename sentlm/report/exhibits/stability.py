"""The stability of a ranking across pretraining seeds."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import Field

from sentlm.errors import InputError
from sentlm.report.analysis import marks, statistics
from sentlm.report.analysis.correlating import paired_entries, sides_of
from sentlm.report.analysis.entries import as_text
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Absent, Place, Point, deviation, mean, remarks_of
from sentlm.report.analysis.queries import Names, Query, Values
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.context import Context, Exhibit
from sentlm.report.exhibits.number_text import MISSING, rounded
from sentlm.report.exhibits.tables import Cell, Column, csv_only
from sentlm.report.labels import Text
from sentlm.utils.wording import counted


class Stability(Query):
    """For each value of `rows`, how well the values of `between` agree on the ranking of the entries in `over`."""

    title: Text = ""
    note: Text = ""
    rows: str
    between: str
    over: Names = Field(min_length=1)
    at_least: float
    published_unstable: Values = []


class _Row(NamedTuple):
    task: str
    point: Point
    """The mean of the coefficients."""
    coefficients: list[float]
    """Spearman's, for each pair of seeds where it is defined."""
    verdict: str
    published: str
    """The paper's verdict, if the report file gives those."""

    def mean_cell(self) -> Cell:
        point = self.point
        return (
            Cell(rounded(point.value, ".2f"), point.value, point, point.marks) if self.coefficients else Cell(MISSING)
        )


def _row(name: str, spec: Stability, task: str, seeds: dict[Place, dict[Place, Point]]) -> _Row:
    pairings = [paired_entries(one, other) for one, other in itertools.combinations(seeds.values(), 2)]
    coefficients, sizes, reason = [], [], "fewer than two seeds"
    for pairs, _ in pairings:
        x, y = [one.value for one, _ in pairs], [other.value for _, other in pairs]
        why = statistics.why_undefined(x, y)
        if why:
            reason = why if len(pairs) < statistics.LEAST_N else "scores are constant"
        else:
            coefficients.append(statistics.coefficient(x, y, "spearman"))
            sizes.append(len(pairs))
    parts = [point for side in seeds.values() for point in side.values() if point.finished]
    point = Point(
        axes={spec.rows: task, METRIC: "spearman", EXPERIMENT: name},
        value=mean(coefficients),
        sd=deviation(coefficients),
        n=min(sizes, default=0),
        across="entry",
        marks=marks.union(paired.marks for _, paired in pairings),
        remarks=remarks_of(parts),
        parts=parts,
    )
    if not coefficients:
        verdict = f"undefined: {reason}"
    else:
        verdict = "stable" if point.value >= spec.at_least - 1e-12 else "unstable"
    published = ""
    if spec.published_unstable:
        published = "unstable" if task in map(as_text, spec.published_unstable) else "stable"
    return _Row(task, point, coefficients, verdict, published)


def _exhibit(name: str, spec: Stability, context: Context) -> Exhibit:
    axes, rho = context.scores.axes, statistics.SYMBOLS["spearman"]
    points = context.scores.points(spec)
    if spec.between in spec.over:
        raise InputError(f"{spec.between} is in both `between` and `over`. Take it out of `over`.")
    if not any(point.finished for point in points):
        raise Absent("it has no result yet.")
    tasks: dict[str, dict[Place, dict[Place, Point]]] = {}
    for (task, *seed), side in sides_of(points, [spec.rows, spec.between], spec.over, axes, "between").items():
        tasks.setdefault(task, {})[tuple(seed)] = side
    rows = [_row(name, spec, task, seeds) for task, seeds in tasks.items()]
    columns: list[Column[_Row]] = [
        Column(
            spec.rows, lambda row: row.task, lambda row: Cell(axes.label(spec.rows, row.task)), axis=True, numeric=False
        ),
        Column(f"mean {rho}", lambda row: row.point.value, _Row.mean_cell, csv="mean"),
        Column("lowest", lambda row: min(row.coefficients, default=math.nan), ".2f"),
        csv_only("pairs", lambda row: len(row.coefficients)),
        Column("n", lambda row: row.point.n, lambda row: Cell(str(row.point.n))),
        Column("verdict", lambda row: row.verdict, numeric=False),
        Column(
            "paper",
            lambda row: row.published,
            lambda row: Cell(row.published, marks=frozenset({Mark.PUBLISHED})),
            csv="published",
            shown=bool(spec.published_unstable),
            numeric=False,
        ),
        csv_only("marks", lambda row: marks.letters(row.point.marks)),
        csv_only("trace", lambda row: row.point),
    ]
    pairs = sorted({len(row.coefficients) for row in rows})
    stable = sum(row.verdict == "stable" for row in rows)
    table = context.tables.build(
        name,
        spec.title or name,
        rows,
        columns,
        key=lambda row: (row.task,),
        notes=[
            spec.note,
            f"Spearman's {rho} between two values of {spec.between}, over n entries ({', '.join(spec.over)}), "
            f"averaged over {' or '.join(map(str, pairs))} pairs.",
            f"{stable} of {counted(len(rows), spec.rows)} reach {spec.at_least:g}.",
            *cautions([row.point for row in rows]),
        ],
    )
    return Exhibit(table)


def exhibits(specs: Mapping[str, Stability], context: Context) -> Iterable[Exhibit]:
    """The exhibits of a report file's `stability`."""
    return context.make_all("stability", specs, lambda name, spec: _exhibit(name, spec, context)).values()
