"""The scorecard: tests each finding of a report file on the results at hand. The rules are all in that file."""

import math
from dataclasses import dataclass, field

from sentlm.report.analysis import marks
from sentlm.report.analysis.marks import UNSETTLED
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Point, mean, remarks_of
from sentlm.report.analysis.scores import Absent, Scores
from sentlm.report.exhibits.tables import MISSING, Cell, Column, Table, cautions, key_of, rounded
from sentlm.report.report_file import SCORECARD, Finding, Rule

HOLDS, FAILS, UNKNOWN = "holds", "does not hold", "too little data"


@dataclass
class Pair:
    left: Point
    right: Point | None
    passes: bool | None
    """None while either number is missing, may still change, or has too small an n."""

    @property
    def difference(self) -> float:
        return self.left.value - (self.right.value if self.right else 0.0)


@dataclass
class RuleOutcome:
    rule: Rule
    pairs: list[Pair] = field(default_factory=list)

    @property
    def known(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.passes is not None]

    @property
    def verdict(self) -> str:
        """A verdict is given only if the pairs that are still unknown cannot change it."""
        needed = math.ceil(self.rule.share * len(self.pairs) - 1e-9)
        if len(self.known) < self.rule.min_pairs:
            return UNKNOWN
        if sum(pair.passes is True for pair in self.pairs) >= needed:
            return HOLDS
        return FAILS if sum(pair.passes is not False for pair in self.pairs) < needed else UNKNOWN


def _settled(point: Point | None, rule: Rule) -> bool:
    return point is None or (point.finished and not point.marks & UNSETTLED and (point.n or math.inf) >= rule.min_n)


def outcome_of(rule: Rule, scores: Scores) -> RuleOutcome:
    try:
        lefts = scores.points(rule.left)
        rights = scores.points(rule.right) if rule.right else []
    except Absent:
        if not scores.lenient:
            raise
        return RuleOutcome(rule)
    for side in (lefts, rights):
        scores.axes.require(side, rule.pair)
    partners: dict[tuple[str, ...], list[Point | None]] = {}
    for point in rights:
        partners.setdefault(scores.axes.place(point, rule.pair), []).append(point)
    outcome = RuleOutcome(rule)
    for left in lefts:
        for right in partners.get(scores.axes.place(left, rule.pair), []) if rule.right else [None]:
            pair = Pair(left, right, None)
            if _settled(left, rule) and _settled(right, rule):
                gap = round(pair.difference, 10)
                pair.passes = (rule.above is None or gap > rule.above) and (rule.below is None or gap < rule.below)
            outcome.pairs.append(pair)
    return outcome


def _margin(rule: Rule) -> str:
    bounds = [f"{sign} {bound:g}" for sign, bound in ((">", rule.above), ("<", rule.below)) if bound is not None]
    share = "all" if rule.share == 1 else f"{rule.share:.0%}"
    return f"{'left - right' if rule.right else 'left'} {' and '.join(bounds)} in {share}"


def _side(points: list[Point], key: str) -> Cell:
    if not points:
        return Cell("")
    point = Point(axes={METRIC: points[0].axes[METRIC], EXPERIMENT: SCORECARD}, n=len(points), across="pair")
    point.value, point.parts = mean([each.value for each in points]), list({id(each): each for each in points}.values())
    point.marks, point.remarks = marks.union(each.marks for each in points) - {marks.Mark.EDGE}, remarks_of(points)
    return Cell(rounded(point.value, ".2f"), point.value, point, key, point.marks)


def scorecard(findings: list[Finding], outcomes: list[list[RuleOutcome]]) -> Table:
    rows, records = [], []
    for number, (finding, of_rules) in enumerate(zip(findings, outcomes, strict=True), 1):
        verdicts = {outcome.verdict for outcome in of_rules}
        verdict = min(verdicts, key=[FAILS, UNKNOWN, HOLDS].index)
        rows.append([Cell(text, strong=True) for text in (str(number), finding.claim, verdict, "", "", "")])
        for place, outcome in enumerate(of_rules, 1):
            rule, known, name = outcome.rule, outcome.known, f"{number}.{place}"
            passed = f"{sum(pair.passes is True for pair in known)} of {len(known)}" if known else MISSING
            passed += f" +{len(outcome.pairs) - len(known)}?" if known and len(known) < len(outcome.pairs) else ""
            left = _side([pair.left for pair in known], key_of(SCORECARD, name, "left"))
            right = _side([pair.right for pair in known if pair.right], key_of(SCORECARD, name, "right"))
            says = f"{rule.says} ({_margin(rule)})"
            rows.append([Cell(name), Cell(says), Cell(outcome.verdict), Cell(passed), left, right])
            common = {"finding": number, "finding_verdict": verdict, "rule": name, "says": rule.says}
            common |= {"margin": _margin(rule), "rule_verdict": outcome.verdict}
            records += [
                common
                | {"left": str(pair.left), "right": str(pair.right or ""), "left_value": pair.left.value}
                | {"right_value": pair.right.value if pair.right else None, "difference": pair.difference}
                | {"passes": pair.passes}
                for pair in outcome.pairs
            ] or [common]
    columns = [Column("", numeric=False), Column("finding and its rules", numeric=False, prose=True)]
    columns += [Column("verdict", numeric=False), Column("pairs", under="passing"), Column("left"), Column("right")]
    notes = [
        "A finding holds when all its rules do. Left and right are means over a rule's pairs; the CSV has each pair. "
        "A pair that is unfinished or has too small an n (?) counts neither way. "
        "These are margins, not significance tests.",
    ]
    table = Table(
        name=SCORECARD, title="Scorecard", columns=columns, rows=rows, records=records, notes=notes, sortable=False
    )
    cautions([cell.point for row in rows for cell in row if cell.point]).add_to(table)
    return table
