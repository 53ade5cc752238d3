"""The scorecard: tests each finding of a report file on the results at hand. The rules are all in that file."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from sentlm.report.analysis import joining, marks
from sentlm.report.analysis.contrasts import Contrast, method_notes
from sentlm.report.analysis.marks import NONE, UNSETTLED, Mark, Marks
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Axes, Point, mean, remarks_of
from sentlm.report.analysis.resampling import ALPHA, Difference
from sentlm.report.analysis.scores import Absent, Scores
from sentlm.report.analysis.statistics import CorrelationGap
from sentlm.report.exhibits.cautions import add_cautions
from sentlm.report.exhibits.tables import MISSING, Cell, Column, Table, interval_text, key_of, rounded, six_figures
from sentlm.report.report_file import SCORECARD, Finding, Rule

PAIRS = "appendix/scorecard_pairs"


class Verdict(StrEnum):
    """A finding has the first of these that any of its rules has."""

    FAILS = "does not hold"
    UNKNOWN = "too little data"
    CLOSE = "too close to call"
    HOLDS = "holds"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


@dataclass
class Pair:
    left: Point
    right: Point | None
    tested: Difference | CorrelationGap
    contrast: Contrast | None = None
    verdict: Verdict = Verdict.UNKNOWN


@dataclass
class RuleOutcome:
    rule: Rule
    pairs: list[Pair] = field(default_factory=list)

    @property
    def known(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.verdict is not Verdict.UNKNOWN]

    @property
    def needed(self) -> int:
        return max(1, math.ceil(self.rule.share * len(self.pairs) - 1e-9))

    def count(self, verdict: Verdict) -> int:
        return sum(pair.verdict is verdict for pair in self.pairs)

    @property
    def verdict(self) -> Verdict:
        """A verdict is given only if the pairs that are still unknown cannot change it."""
        if len(self.known) < self.rule.min_pairs:
            return Verdict.UNKNOWN
        if self.count(Verdict.HOLDS) >= self.needed:
            return Verdict.HOLDS
        if self.count(Verdict.FAILS) > len(self.pairs) - self.needed:
            return Verdict.FAILS
        return Verdict.UNKNOWN if self.count(Verdict.UNKNOWN) else Verdict.CLOSE

    @property
    def deciding(self) -> Pair | None:
        """With the pairs in order of how well they meet the rule, the last one that it needs."""
        above, below = _margins(self.rule)

        def merit(pair: Pair) -> tuple[int, float]:
            low, high = pair.tested.bounds()
            return pair.verdict.rank, min(low - above, below - high)

        ranked = sorted(self.known, key=merit, reverse=True)
        return ranked[min(self.needed, len(ranked)) - 1] if ranked else None


def _margins(rule: Rule) -> tuple[float, float]:
    above = -math.inf if rule.above is None else rule.above
    below = math.inf if rule.below is None else rule.below
    return above, below


def _why_unsettled(point: Point, rule: Rule) -> str | None:
    if not point.finished:
        return (point.correlation and point.correlation.undefined) or "there is no result"
    if point.marks & UNSETTLED:
        return "the numbers may still change"
    return f"n = {point.n} is below {rule.min_n}" if 0 < point.n < rule.min_n else None


def _pair(left: Point, right: Point | None, rule: Rule, scores: Scores) -> Pair:
    for point in (left, right):
        reason = _why_unsettled(point, rule) if point else None
        if reason:
            return Pair(left, right, Difference(value=left.value - (right.value if right else 0), untested=reason))
    if left.correlation and (right is None or right.correlation):
        return Pair(left, right, CorrelationGap(left.correlation, right.correlation if right else None))
    contrast = scores.contrasts.between(left, right)
    return Pair(left, right, contrast.difference, contrast)


def _decide(outcome: RuleOutcome) -> None:
    """A rule that needs k of m pairs has m - k + 1 chances to hold by luck and k to fail, so each level is divided.

    This is Bonferroni's test of a partial conjunction (Benjamini and Heller, 2008).
    """
    above, below = _margins(outcome.rule)
    for pair in outcome.pairs:
        if pair.tested.untested:
            continue
        low, high = pair.tested.bounds(ALPHA / (len(outcome.pairs) - outcome.needed + 1))
        lowest, highest = pair.tested.bounds(ALPHA / outcome.needed)
        if round(low, 10) > above and round(high, 10) < below:
            pair.verdict = Verdict.HOLDS
        elif round(highest, 10) <= above or round(lowest, 10) >= below:
            pair.verdict = Verdict.FAILS
        else:
            pair.verdict = Verdict.CLOSE


def outcome_of(rule: Rule, scores: Scores) -> RuleOutcome:
    try:
        lefts = scores.points(rule.left)
        rights = scores.points(rule.right) if rule.right else []
    except Absent:
        if not scores.lenient:
            raise
        return RuleOutcome(rule)
    axes = scores.axes
    for side in (lefts, rights):
        axes.require(side, rule.pair)
    partners: dict[tuple[str, ...], list[Point | None]] = {}
    for point in joining.respelt(rights, lefts, rule.pair, axes):
        partners.setdefault(axes.place(point, rule.pair), []).append(point)
    outcome = RuleOutcome(rule)
    scores.contrasts.prepare([*lefts, *rights])
    for left in joining.respelt(lefts, rights, rule.pair, axes):
        own_partners = partners.get(axes.place(left, rule.pair), []) if rule.right else [None]
        for right in own_partners:
            outcome.pairs.append(_pair(left, right, rule, scores))
    _decide(outcome)
    return outcome


def verdict_of(outcomes: list[RuleOutcome]) -> Verdict:
    return min((outcome.verdict for outcome in outcomes), key=lambda verdict: verdict.rank)


def marks_of(outcomes: list[RuleOutcome]) -> Marks:
    """What a reader must know of a verdict on these rules."""
    if verdict_of(outcomes) is Verdict.UNKNOWN:
        return NONE
    contrasts = [pair.contrast for outcome in outcomes for pair in outcome.known if pair.contrast]
    return frozenset({Mark.SEEDS_ALONE}) if any(each.without_predictions for each in contrasts) else NONE


def _requirement(outcome: RuleOutcome) -> str:
    rule, pairs, needed = outcome.rule, len(outcome.pairs), outcome.needed
    if rule.above is not None and rule.below is not None:
        margin = f"between {rule.above:g} and {rule.below:g}"
    else:
        margin = f"below {rule.below:g}" if rule.above is None else f"above {rule.above:g}"
    noun = "pairs" if rule.right else "cases"
    if pairs == 0:
        where = f" in all {noun}" if rule.share == 1 else f" in {rule.share:.0%} of {noun}"
    elif pairs == 1:
        where = ""
    elif needed == pairs:
        where = f" in both {noun}" if pairs == 2 else f" in all {pairs} {noun}"
    else:
        where = f" in {needed} of the {pairs} {noun}"
    return f"This needs {'a difference' if rule.right else 'a value'} {margin}{where}."


def _side(points: list[Point], key: str) -> Cell:
    if not points:
        return Cell("")
    point = Point(
        axes={METRIC: points[0].axes[METRIC], EXPERIMENT: SCORECARD},
        value=mean([each.value for each in points]),
        n=len(points),
        across="pair",
        marks=marks.union(each.marks for each in points) - {Mark.EDGE},
        remarks=remarks_of(points),
        parts=list(dict.fromkeys(points)),
    )
    return Cell(rounded(point.value, ".2f"), point.value, point, key, point.marks)


def _difference(pair: Pair | None, key: str) -> Cell:
    if pair is None or math.isnan(pair.tested.value):
        return Cell(MISSING if pair else "")
    parts = [point for point in (pair.left, pair.right) if point]
    point = Point(axes={METRIC: pair.left.axes[METRIC], EXPERIMENT: SCORECARD}, value=pair.tested.value, parts=parts)
    point.marks, point.remarks = marks.union(each.marks for each in parts) - {Mark.EDGE}, remarks_of(parts)
    bare = rounded(point.value, ".2f")
    text = bare if pair.tested.untested else f"{bare} {interval_text(pair.tested.bounds(), '.2f')}"
    return Cell(text, point.value, point, key, point.marks, bare=bare)


def _record(pair: Pair) -> dict[str, Any]:
    low, high = pair.tested.bounds()
    return {
        "left": str(pair.left),
        "right": str(pair.right or ""),
        "left_value": pair.left.value,
        "right_value": pair.right.value if pair.right else None,
        "difference": pair.tested.value,
        "passes": {Verdict.HOLDS: True, Verdict.FAILS: False}.get(pair.verdict),
        "low": six_figures(low),
        "high": six_figures(high),
        "pair_verdict": str(pair.verdict),
        "untested": pair.tested.untested,
    }


def _notes(outcomes: list[RuleOutcome]) -> list[str]:
    pairs = [pair for outcome in outcomes for pair in outcome.known]
    notes = [
        "A pair holds if its whole interval meets the margin, does not hold if none of it does, and is otherwise too "
        "close to call. Intervals are shown at 95%; a rule over several pairs is decided on wider ones, which allow "
        "for their number.",
        *method_notes([pair.contrast for pair in pairs if pair.contrast]),
    ]
    if any(isinstance(pair.tested, CorrelationGap) for pair in pairs):
        notes.append("Intervals of correlations are by Fisher's z.")
    return notes


def scorecard(findings: list[Finding], outcomes: list[list[RuleOutcome]]) -> Table:
    rows, records = [], []
    for number, (finding, of_rules) in enumerate(zip(findings, outcomes, strict=True), 1):
        verdict = str(verdict_of(of_rules))
        rows.append([Cell(text, strong=True) for text in (str(number), finding.claim, verdict, "", "", "", "")])
        rows[-1][2].marks = marks_of(of_rules)
        for place, outcome in enumerate(of_rules, 1):
            rule, known, name = outcome.rule, outcome.known, f"{number}.{place}"
            holding = f"{outcome.count(Verdict.HOLDS)} of {len(outcome.pairs)}" if known else MISSING
            left = _side([pair.left for pair in known], key_of(SCORECARD, name, "left"))
            right = _side([pair.right for pair in known if pair.right], key_of(SCORECARD, name, "right"))
            deciding = _difference(outcome.deciding, key_of(SCORECARD, name, "deciding"))
            says = f"{rule.says.rstrip('.')}. {_requirement(outcome)}"
            rows.append([Cell(name), Cell(says), Cell(str(outcome.verdict)), Cell(holding), left, right, deciding])
            rows[-1][2].marks = marks_of([outcome])
            common = {"finding": number, "finding_verdict": verdict, "rule": name, "says": rule.says}
            common |= {"margin": _requirement(outcome), "rule_verdict": str(outcome.verdict)}
            records += [common | _record(pair) for pair in outcome.pairs] or [common]
    columns = [Column("no.", numeric=False), Column("finding and its rules", numeric=False, prose=True)]
    columns += [Column("verdict", numeric=False), Column("pairs", under="that hold")]
    columns += [Column("left", terminal=False), Column("right", terminal=False)]
    columns += [Column("deciding pair", under="95% interval")]
    notes = [
        "A finding holds when all its rules do. A rule tests left minus right, which are shown as means over its "
        "pairs. The deciding pair is the weakest that the rule needs.",
        *_notes([outcome for of_rules in outcomes for outcome in of_rules]),
    ]
    table = Table(
        name=SCORECARD, title="Scorecard", columns=columns, rows=rows, records=records, notes=notes, sortable=False
    )
    add_cautions(table, [cell.point for row in rows for cell in row if cell.point])
    return table


def _described(point: Point | None, axes: Axes) -> str:
    if point is None:
        return ""
    names = [axis for axis in point.axes if axis not in (METRIC, EXPERIMENT)]
    return axes.named(names, axes.place(point, names), [point]) or point.axes.get(EXPERIMENT, "")


def pairs_table(outcomes: list[list[RuleOutcome]], axes: Axes) -> Table | None:
    """The evidence for each verdict."""
    rows, records = [], []
    for number, of_rules in enumerate(outcomes, 1):
        for place, outcome in enumerate(of_rules, 1):
            for position, pair in enumerate(outcome.pairs, 1):
                name = f"{number}.{place}"
                verdict = f"{pair.verdict}: {pair.tested.untested}" if pair.tested.untested else str(pair.verdict)
                difference = _difference(pair, key_of(PAIRS, name, str(position)))
                sides = [Cell(_described(point, axes)) for point in (pair.left, pair.right)]
                rows.append([Cell(name), *sides, difference, Cell(verdict)])
                records.append({"rule": name, **_record(pair), "trace": difference.key})
    if not rows:
        return None
    columns = [Column("rule", numeric=False), *(Column(side, numeric=False) for side in ("left", "right"))]
    columns += [Column("difference", under="95% interval"), Column("verdict", numeric=False)]
    notes = _notes([outcome for of_rules in outcomes for outcome in of_rules])
    table = Table(name=PAIRS, title="The scorecard's pairs", columns=columns, rows=rows, records=records, notes=notes)
    add_cautions(table, [cell.point for cell in table.numbers if cell.point])
    return table
