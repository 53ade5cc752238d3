"""Marks a table's numbers as above or below a baseline, or as not clearly behind the best."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from sentlm.errors import InputError
from sentlm.report.analysis import statistics
from sentlm.report.analysis.contrasts import Contrast, method_notes
from sentlm.report.analysis.entries import as_text, spelt
from sentlm.report.analysis.marks import Mark
from sentlm.report.analysis.points import METRIC, Place, Point, matches
from sentlm.report.analysis.resampling import ALPHA
from sentlm.report.analysis.scores import Scores
from sentlm.report.exhibits.comparisons import tested_numbers
from sentlm.report.exhibits.tables import Cell, Table
from sentlm.report.report_file import Exhibit
from sentlm.utils.wording import counted

Numbers = list[tuple[Cell, Point]]


def _rivals(table: Table, exhibit: Exhibit, along: Iterable[str], key: str, scores: Scores) -> list[Numbers]:
    """The measured numbers, in groups that differ only along these axes."""
    shown = exhibit.shown_axes
    for axis in along:
        if axis not in shown:
            raise InputError(f"`{key}` names {axis}, which is not in `rows`, `columns` or `panels`. Use one that is.")
    others = [axis for axis in (*shown, METRIC) if axis not in along]
    groups: dict[Place, Numbers] = {}
    for cell in table.numbers:
        if cell.point and Mark.PUBLISHED not in cell.marks:
            groups.setdefault(scores.axes.place(cell.point, others), []).append((cell, cell.point))
    rivals = [group for group in groups.values() if len(group) > 1]
    scores.contrasts.prepare(point for group in rivals for _, point in group)
    return rivals


def _corrected(table: Table, tested: Sequence[tuple[Cell, Contrast]], prefix: str, tests: int | None) -> list[float]:
    """Holm's p-values, which also go into the table's records."""
    adjusted = statistics.holm_adjusted([contrast.difference.p for _, contrast in tested], tests)
    records: dict[str, dict[str, Any]] = {record["trace"]: record for record in table.records}
    for (cell, contrast), p_holm in zip(tested, adjusted, strict=True):
        records[cell.key] |= {f"{prefix}_{name}": value for name, value in tested_numbers(contrast, p_holm).items()}
        if math.isnan(p_holm):
            cell.marks |= {Mark.UNTESTED}
    return adjusted


def _against_baseline(table: Table, exhibit: Exhibit, scores: Scores) -> list[Contrast]:
    def is_baseline(point: Point) -> bool:
        return all(matches(scores.axes.value(point, axis), value) for axis, value in exhibit.against.items())

    named = spelt({axis: as_text(value) for axis, value in exhibit.against.items()})
    tested = []
    for group in _rivals(table, exhibit, exhibit.against, "against", scores):
        baselines = [point for _, point in group if is_baseline(point)]
        if len(baselines) > 1:
            raise InputError(f"several numbers match `against`: {named}. Name one baseline.")
        if not baselines:
            continue
        for cell, point in group:
            if point is not baselines[0]:
                tested.append((cell, scores.contrasts.between(point, baselines[0])))
    if not tested:
        if scores.lenient:
            return []
        raise InputError(f"no number has a baseline with {named} beside it. Check `against`.")
    adjusted = _corrected(table, tested, "against", None)
    for (cell, contrast), p_holm in zip(tested, adjusted, strict=True):
        if p_holm < ALPHA:
            cell.marks |= {Mark.ABOVE if contrast.difference.value > 0 else Mark.BELOW}
    tests = counted(sum(not math.isnan(p) for p in adjusted), "test")
    table.notes.append(f"The baseline is {named}. A mark means p < {ALPHA} after Holm's correction over {tests}.")
    return [contrast for _, contrast in tested]


def _against_best(table: Table, exhibit: Exhibit, scores: Scores) -> list[Contrast]:
    """The best is known only after the fact, so any two rivals might have been tested: the family has all pairs."""
    tested, pairs = [], 0
    for group in _rivals(table, exhibit, exhibit.bold_best, "bold_best", scores):
        points = [point for _, point in group]
        choose = min if points[0].lower_is_better else max
        best = choose(points, key=lambda point: point.value)
        pairs += math.comb(len(group), 2)
        for cell, point in group:
            if point.value == best.value:
                cell.strong = True
            else:
                tested.append((cell, scores.contrasts.between(point, best)))
    for (cell, _), p_holm in zip(tested, _corrected(table, tested, "best", pairs), strict=True):
        if p_holm >= ALPHA:
            cell.marks |= {Mark.TIED}
    if pairs:
        table.notes.append(
            f"Bold is the best of those that differ only in {', '.join(exhibit.bold_best)}. Unless it is marked as "
            f"tied or untested, each other is behind it at p < {ALPHA}, after Holm's correction over all "
            f"{counted(pairs, 'pair')}."
        )
    return [contrast for _, contrast in tested]


def mark(table: Table, exhibit: Exhibit, scores: Scores) -> None:
    contrasts = []
    if exhibit.against:
        contrasts += _against_baseline(table, exhibit, scores)
    if exhibit.bold_best:
        contrasts += _against_best(table, exhibit, scores)
    table.notes += method_notes(contrasts)
