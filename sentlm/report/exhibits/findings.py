"""The scorecard: tests each finding of a report file on the results at hand. The rules are all in that file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from sentlm.config.schema import Section
from sentlm.report.analysis import families, marks
from sentlm.report.analysis.contrasts import Contrast, method_notes
from sentlm.report.analysis.marks import NONE, UNSETTLED, Mark, Marks
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Absent, Axes, Point, mean, remarks_of
from sentlm.report.analysis.queries import Names, Query
from sentlm.report.analysis.resampling import Difference
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.statistics import CorrelationGap
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.tables import (
    MISSING,
    Cell,
    Column,
    LongForm,
    Table,
    csv_only,
    interval_text,
    of_part,
    rounded,
    six_figures,
)

SCORECARD = "scorecard"


class Rule(Section):
    """A test of `left` minus `right`, on every pair of them that agrees on the axes in `pair`."""

    says: str
    left: Query
    right: Query | None = None
    pair: Names = []
    above: float | None = None
    below: float | None = None
    share: float = Field(default=1.0, gt=0, le=1)
    """The share of pairs that must pass."""
    min_pairs: int = Field(default=1, ge=1)
    min_n: int = Field(default=1, ge=1)
    """The least n of each number: seeds, members of an average, or entries of a correlation."""

    @model_validator(mode="after")
    def _has_margin(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("a rule needs its margin. Add `above`, `below` or both.")
        return self


class Finding(Section):
    """A claim, which holds when all its rules do."""

    claim: str
    rules: list[Rule] = Field(min_length=1)


class Verdict(StrEnum):
    """The answer to a pair, a rule or a finding. A finding has the first of these that any of its rules has."""

    FAILS = "does not hold"
    UNKNOWN = "too little data"
    CLOSE = "too close to call"
    HOLDS = "holds"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


def _derived(value: float, parts: list[Point], n: int = 0, across: str = "") -> Point:
    """A number of the scorecard, with the marks of the points that it is computed from."""
    return Point(
        axes={METRIC: parts[0].axes[METRIC], EXPERIMENT: SCORECARD},
        value=value,
        n=n,
        across=across,
        marks=marks.union(part.marks for part in parts) - {Mark.EDGE},
        remarks=remarks_of(parts),
        parts=parts,
    )


@dataclass
class Pair:
    """One test of a rule: a left score minus a right one, or a left one alone."""

    left: Point
    right: Point | None
    tested: Difference | CorrelationGap
    contrast: Contrast | None = None
    verdict: Verdict = Verdict.UNKNOWN

    @cached_property
    def point(self) -> Point | None:
        """The difference, if both sides have a result."""
        if math.isnan(self.tested.value):
            return None
        sides = [side for side in (self.left, self.right) if side]
        return _derived(self.tested.value, sides)

    def cell(self) -> Cell:
        """The difference with its interval."""
        if self.point is None:
            return Cell(MISSING)
        bare = rounded(self.point.value, ".2f")
        text = bare if self.tested.untested else f"{bare} {interval_text(self.tested.bounds(), '.2f')}"
        return Cell(text, self.point.value, self.point, self.point.marks, bare=bare)


@dataclass
class RuleOutcome:
    """A rule with its tested pairs."""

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
        """The rule's verdict. One is given only if the pairs that are still unknown cannot change it."""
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


def _without_resampling(left: Point, right: Point | None, rule: Rule) -> Pair | None:
    """The pair, if it cannot be tested yet, or if it is of correlations, which have their own intervals."""
    for point in (left, right):
        reason = _why_unsettled(point, rule) if point else None
        if reason:
            return Pair(left, right, Difference(value=left.value - (right.value if right else 0), untested=reason))
    if left.correlation and (right is None or right.correlation):
        return Pair(left, right, CorrelationGap(left.correlation, right.correlation if right else None))
    return None


def _tested(sides: Sequence[tuple[Point, Point | None]], rule: Rule, scores: Scores) -> list[Pair]:
    pairs = {both: _without_resampling(*both, rule) for both in sides}
    for contrast in scores.contrasts.of_pairs([both for both, pair in pairs.items() if pair is None]):
        pairs[contrast.left, contrast.right] = Pair(contrast.left, contrast.right, contrast.difference, contrast)
    return [pair for both in sides if (pair := pairs[both])]


def _decide(outcome: RuleOutcome) -> None:
    """Give each tested pair its verdict, on intervals that allow for the number of pairs."""
    above, below = _margins(outcome.rule)
    for pair in outcome.pairs:
        if pair.tested.untested:
            continue
        to_hold, to_fail = families.conjunction_levels(outcome.needed, len(outcome.pairs))
        low, high = pair.tested.bounds(to_hold)
        lowest, highest = pair.tested.bounds(to_fail)
        if round(low, 10) > above and round(high, 10) < below:
            pair.verdict = Verdict.HOLDS
        elif round(highest, 10) <= above or round(lowest, 10) >= below:
            pair.verdict = Verdict.FAILS
        else:
            pair.verdict = Verdict.CLOSE


def outcome_of(rule: Rule, scores: Scores) -> RuleOutcome:
    """Test a rule. It has no pairs where the sweep cannot give one of its sides yet."""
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
    sides: Sequence[tuple[Point, Point | None]]
    if rule.right:
        sides = families.pair_up(*families.spelt_alike(lefts, rights, rule.pair, axes), rule.pair, axes)
    else:
        sides = [(left, None) for left in lefts]
    outcome = RuleOutcome(rule, _tested(sides, rule, scores))
    _decide(outcome)
    return outcome


def _verdict_of(outcomes: list[RuleOutcome]) -> Verdict:
    return min((outcome.verdict for outcome in outcomes), key=lambda verdict: verdict.rank)


def _marks_of(outcomes: list[RuleOutcome]) -> Marks:
    """What a reader must know of a verdict on these rules."""
    if _verdict_of(outcomes) is Verdict.UNKNOWN:
        return NONE
    contrasts = [pair.contrast for outcome in outcomes for pair in outcome.known if pair.contrast]
    return frozenset({Mark.SEEDS_ALONE}) if any(contrast.without_predictions for contrast in contrasts) else NONE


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


def _mean_point(sides: list[Point]) -> Point | None:
    """The mean of one side over a rule's pairs."""
    if not sides:
        return None
    return _derived(mean([side.value for side in sides]), list(dict.fromkeys(sides)), len(sides), "pair")


def _mean_cell(point: Point | None) -> Cell:
    return Cell(rounded(point.value, ".2f"), point.value, point, point.marks) if point else Cell("")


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


def _described(point: Point | None, axes: Axes) -> str:
    if point is None:
        return ""
    names = [axis for axis in point.axes if axis not in (METRIC, EXPERIMENT)]
    return axes.named(names, axes.place(point, names), [point]) or point.axes.get(EXPERIMENT, "")


class _Evidence(NamedTuple):
    """One pair of a rule of a finding. A rule without pairs stands for itself."""

    finding: int
    finding_verdict: Verdict
    rule: str
    """Its number, such as `2.1`."""
    outcome: RuleOutcome
    pair: Pair | None


def _evidence(outcomes: list[list[RuleOutcome]]) -> Iterator[_Evidence]:
    for finding, of_rules in enumerate(outcomes, 1):
        verdict = _verdict_of(of_rules)
        for rule, outcome in enumerate(of_rules, 1):
            pairs: Sequence[Pair | None] = outcome.pairs or [None]
            for pair in pairs:
                yield _Evidence(finding, verdict, f"{finding}.{rule}", outcome, pair)


_PAIR_FIELDS: list[Column[Pair]] = [
    csv_only("left", lambda pair: str(pair.left)),
    csv_only("right", lambda pair: str(pair.right or "")),
    csv_only("left_value", lambda pair: pair.left.value),
    csv_only("right_value", lambda pair: pair.right.value if pair.right else None),
    csv_only("difference", lambda pair: pair.tested.value),
    csv_only("low", lambda pair: six_figures(pair.tested.bounds()[0])),
    csv_only("high", lambda pair: six_figures(pair.tested.bounds()[1])),
    csv_only("pair_verdict", lambda pair: str(pair.verdict)),
    csv_only("untested", lambda pair: pair.tested.untested),
]
_SCORECARD_FIELDS: list[Column[_Evidence]] = [
    csv_only("finding", lambda row: row.finding),
    csv_only("finding_verdict", lambda row: str(row.finding_verdict)),
    csv_only("rule", lambda row: row.rule),
    csv_only("says", lambda row: row.outcome.rule.says),
    csv_only("margin", lambda row: _requirement(row.outcome)),
    csv_only("rule_verdict", lambda row: str(row.outcome.verdict)),
    *of_part(lambda row: row.pair, _PAIR_FIELDS),
]


class _Line(NamedTuple):
    """A line of the scorecard: a finding, or one of its rules."""

    number: str
    text: str
    verdict: Verdict
    marks: Marks
    is_finding: bool = False
    holding: str = ""
    left: Point | None = None
    right: Point | None = None
    deciding: Pair | None = None


def _rule_line(number: str, outcome: RuleOutcome) -> _Line:
    known = outcome.known
    return _Line(
        number,
        f"{outcome.rule.says.rstrip('.')}. {_requirement(outcome)}",
        outcome.verdict,
        _marks_of([outcome]),
        holding=f"{outcome.count(Verdict.HOLDS)} of {len(outcome.pairs)}" if known else MISSING,
        left=_mean_point([pair.left for pair in known]),
        right=_mean_point([pair.right for pair in known if pair.right]),
        deciding=outcome.deciding,
    )


def _scorecard(findings: Sequence[Finding], outcomes: list[list[RuleOutcome]], context: Context) -> Exhibit:
    lines = []
    for number, (finding, of_rules) in enumerate(zip(findings, outcomes, strict=True), 1):
        lines.append(_Line(str(number), finding.claim, _verdict_of(of_rules), _marks_of(of_rules), is_finding=True))
        lines += [_rule_line(f"{number}.{rule}", outcome) for rule, outcome in enumerate(of_rules, 1)]
    columns: list[Column[_Line]] = [
        Column("no.", lambda line: line.number, numeric=False),
        Column("finding and its rules", lambda line: line.text, numeric=False, prose=True),
        Column("verdict", format=lambda line: Cell(str(line.verdict), marks=line.marks), numeric=False),
        Column("pairs", lambda line: line.holding, under="that hold"),
        Column("left", format=lambda line: _mean_cell(line.left), key=("left",), terminal=False),
        Column("right", format=lambda line: _mean_cell(line.right), key=("right",), terminal=False),
        Column(
            "deciding pair",
            format=lambda line: line.deciding.cell() if line.deciding else Cell(""),
            key=("deciding",),
            under="95% interval",
        ),
    ]
    points = [point for line in lines for point in (line.left, line.right, line.deciding and line.deciding.point)]
    table = context.tables.build(
        SCORECARD,
        "Scorecard",
        lines,
        columns,
        key=lambda line: (line.number,),
        strong=lambda line: line.is_finding,
        csv=LongForm(list(_evidence(outcomes)), _SCORECARD_FIELDS),
        notes=[
            "A finding holds when all its rules do. A rule tests left minus right, which are shown as means over its "
            "pairs. The deciding pair is the weakest that the rule needs.",
            *_notes([outcome for of_rules in outcomes for outcome in of_rules]),
            *cautions([point for point in points if point]),
        ],
        sortable=False,
    )
    return Exhibit(table, verdicts=[(line.text, line.verdict, line.marks) for line in lines if line.is_finding])


class _PairRow(NamedTuple):
    rule: str
    number: int
    """Among the rule's pairs, from 1."""
    pair: Pair

    def verdict_cell(self) -> Cell:
        verdict, untested = self.pair.verdict, self.pair.tested.untested
        return Cell(f"{verdict}: {untested}" if untested else str(verdict))


def _pairs_table(outcomes: list[list[RuleOutcome]], context: Context) -> Table:
    """The evidence for each verdict."""
    axes = context.scores.axes
    rows = [
        _PairRow(f"{finding}.{rule}", number, pair)
        for finding, of_rules in enumerate(outcomes, 1)
        for rule, outcome in enumerate(of_rules, 1)
        for number, pair in enumerate(outcome.pairs, 1)
    ]
    columns: list[Column[_PairRow]] = [
        Column("rule", lambda row: row.rule, numeric=False),
        Column("left", format=lambda row: Cell(_described(row.pair.left, axes)), numeric=False),
        Column("right", format=lambda row: Cell(_described(row.pair.right, axes)), numeric=False),
        Column("difference", format=lambda row: row.pair.cell(), under="95% interval"),
        Column("verdict", format=_PairRow.verdict_cell, numeric=False),
        *of_part(lambda row: row.pair, _PAIR_FIELDS),
        csv_only("trace", lambda row: row.pair.point or ""),
    ]
    return context.tables.build(
        f"{APPENDIX}scorecard_pairs",
        "The scorecard's pairs",
        rows,
        columns,
        key=lambda row: (row.rule, str(row.number)),
        notes=[
            *_notes([outcome for of_rules in outcomes for outcome in of_rules]),
            *cautions([row.pair.point for row in rows if row.pair.point]),
        ],
    )


def exhibits(findings: Sequence[Finding], context: Context) -> Iterator[Exhibit]:
    """The scorecard of a report file's `findings`, and its pairs for the appendix."""
    outcomes: list[list[RuleOutcome]] = [[] for _ in findings]
    for number, finding in enumerate(findings):
        for index, rule in enumerate(finding.rules):
            with context.part("findings", number, "rules", index):
                outcomes[number].append(outcome_of(rule, context.scores))
    yield _scorecard(findings, outcomes, context)
    if any(outcome.pairs for of_rules in outcomes for outcome in of_rules):
        yield Exhibit(_pairs_table(outcomes, context))
