"""The scorecard's tables: the verdict on each finding, its pairs, and what would decide the open ones."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sentlm.report.analysis import marks, verdicts
from sentlm.report.analysis.comparing import difference_point
from sentlm.report.analysis.contrasts import Contrast, method_notes
from sentlm.report.analysis.correlating import ACROSS
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.marks import Marks
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Axes, Point, mean, remarks_of
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.statistics import CorrelationGap, name_of
from sentlm.report.analysis.verdicts import Finding, FindingOutcome, Kind, Pair, Rule, RuleOutcome, Verdict
from sentlm.report.exhibits import advice
from sentlm.report.exhibits.advice import Adviser
from sentlm.report.exhibits.cautions import cautions
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.number_text import MISSING, interval_text, rounded, six_figures
from sentlm.report.exhibits.tables import Cell, Column, Table, csv_only, of_part
from sentlm.report.labels import joined
from sentlm.utils.wording import counted, some

SCORECARD = "scorecard"
_MOST_NAMED = 4
_MEANS = ("mean over the pairs",)
"""The heading of the means and of the words that name them, which keeps those together in a table that is split."""


def _derived(value: float, parts: Sequence[Point]) -> Point:
    """A number of the scorecard, with the marks of the points that it is computed from."""
    return Point(
        axes={METRIC: parts[0].axes[METRIC], EXPERIMENT: SCORECARD},
        value=value,
        marks=marks.inherited(part.marks for part in parts),
        remarks=remarks_of(parts),
        parts=parts,
    )


def _tested_point(contrast: Contrast) -> Point:
    """Here a difference keeps the mark of a setting at the edge of its grid, since a verdict rests on it."""
    point = difference_point(contrast, {METRIC: contrast.left.axes[METRIC], EXPERIMENT: SCORECARD})
    point.marks |= marks.inherited(part.marks for part in point.parts)
    return point


def _pair_point(pair: Pair) -> Point | None:
    """A pair's difference with its interval, if both sides have a result."""
    if math.isnan(pair.tested.value):
        return None
    if pair.contrast:
        return _tested_point(pair.contrast)
    point = _derived(pair.tested.value, pair.sides)
    point.interval = None if pair.tested.untested else pair.tested.bounds()
    return point


def _cell(point: Point | None, otherwise: str = "") -> Cell:
    if point is None:
        return Cell(otherwise)
    bare = rounded(point.value, ".2f")
    text = f"{bare} {interval_text(point.interval, '.2f')}" if point.interval else bare
    return Cell(text, point.value, point, point.marks, bare=bare)


def _margin(rule: Rule) -> str:
    if rule.above is not None and rule.below is not None:
        return f"between {rule.above:g} and {rule.below:g}"
    return f"below {rule.below:g}" if rule.above is None else f"above {rule.above:g}"


def _requirement(outcome: RuleOutcome) -> str:
    rule, pairs, needed = outcome.rule, len(outcome.pairs), outcome.needed
    noun = "pairs" if rule.right else "cases"
    if pairs == 0:
        where = f" in all {noun}" if rule.share == 1 else f" in {rule.share:.0%} of {noun}"
    elif pairs == 1:
        where = ""
    elif needed == pairs:
        where = f" in both {noun}" if pairs == 2 else f" in all {pairs} {noun}"
    else:
        where = f" in {needed} of the {pairs} {noun}"
    return f"This needs {'a difference' if rule.right else 'a value'} {_margin(rule)}{where}."


def _labels(by: Sequence[str], point: Point, axes: Axes) -> list[str]:
    return [axes.named([axis], (value,), [point]) for axis, value in zip(by, axes.place(point, by), strict=True)]


def _listed(labels: Sequence[str]) -> str:
    """The labels of several axes as one name. Slashes part them where a comma would be taken for a label's own."""
    return joined(" / " if any("," in label for label in labels) else ", ", labels)


def _pair_names(outcome: RuleOutcome, axes: Axes) -> dict[Pair, str]:
    """What sets each pair of a rule apart: where it is paired, and if need be the values that vary on one side."""
    paired = outcome.rule.pair
    names = {pair: _labels(paired, pair.left, axes) for pair in outcome.pairs}
    if not outcome.rule.right or len(set(map(tuple, names.values()))) < len(names):
        for side in ({pair: pair.left for pair in names}, {pair: pair.right for pair in names if pair.right}):
            others = dict.fromkeys(axis for point in side.values() for axis in point.axes if axis not in paired)
            own = [axis for axis in others if len({point.axes.get(axis) for point in side.values()}) > 1]
            if not outcome.rule.right:
                own = [axis for axis in others if axis in own or axis not in (METRIC, EXPERIMENT)]
            for pair, point in side.items():
                names[pair] += _labels(own, point, axes)
    return {pair: _listed(labels) for pair, labels in names.items()}


def _unit(point: Point, axes: Axes) -> str:
    return name_of(point.correlation.method) if point.correlation else axes.label(METRIC, point.axes[METRIC])


def _difference_head(rules: Iterable["_Rule"]) -> str:
    """The heading of what is tested. A rule without `right` tests a value, and no difference."""
    return " or ".join(sorted({"difference" if rule.outcome.rule.right else "value" for rule in rules})) or "difference"


def _mean_of(sides: Sequence[Point]) -> Point:
    point = _derived(mean([side.value for side in sides]), sides)
    point.n, point.across, point.is_mean = len(sides), "pair", True
    return point


@dataclass(eq=False)
class _Rule:
    """A rule as the tables show it."""

    finding: FindingOutcome
    number: str
    """Such as `2.1`."""
    outcome: RuleOutcome
    scores: Scores

    @cached_property
    def names(self) -> dict[Pair, str]:
        return _pair_names(self.outcome, self.scores.axes)

    @cached_property
    def means(self) -> tuple[Point | None, Point | None, Point | None]:
        """Left, right and their difference, each as the mean over the pairs that are known."""
        known = self.outcome.known
        if not known:
            return None, None, None
        rights = [pair.right for pair in known if pair.right]
        left, right = _mean_of([pair.left for pair in known]), _mean_of(rights) if rights else None
        if len(known) == 1:
            return left, right, _pair_point(known[0])
        [contrast] = self.scores.contrasts.of_pairs([(left, right)])
        return left, right, _tested_point(contrast)

    def measured(self, pairs: Sequence[Pair]) -> str:
        """The sides of some of its pairs and their unit, such as `BERT minus SBERT, in Accuracy (%)`."""
        axes = self.scores.axes
        points = [side for pair in pairs for side in pair.sides]
        unit = joined(" and ", dict.fromkeys(_unit(point, axes) for point in points))
        if self.outcome.rule.right:
            sides = (joined("", ["(", side, ")"]) if "," in side else side for side in self.outcome.sides)
            return joined(", in ", [joined(" minus ", sides), unit])
        lefts = [pair.left for pair in self.outcome.pairs]
        own = [axis for axis in lefts[0].axes if axis not in (METRIC, EXPERIMENT)]
        shared = [axis for axis in own if len({left.axes.get(axis) for left in lefts}) == 1]
        return joined(", in ", [_listed(_labels(shared, lefts[0], axes)), unit])

    def by_pair(self) -> str:
        """Which pairs are for, against and open."""
        lists = []
        for word, kind in (("For", Kind.HOLDS), ("Against", Kind.FAILS), ("Open", Kind.OPEN)):
            if names := [self.names[pair] for pair in self.outcome.having(kind)]:
                named = some(names, _MOST_NAMED, "; ") if all(names) else counted(len(names), "pair")
                lists.append(f"{word}: {named.removesuffix('.')}.")
        heterogeneity = self.outcome.heterogeneity
        if heterogeneity and heterogeneity[1] < ALPHA:
            lists.append("The gaps differ in size.")
        return " ".join(lists) or MISSING


def _notes(rules: Sequence[_Rule]) -> list[str]:
    pairs = [pair for rule in rules for pair in rule.outcome.known]
    notes = [
        "A pair holds if its whole interval meets the margin, does not hold if none of it does, and is otherwise open. "
        "Intervals are shown at 95%, and a rule's pairs are decided after Holm's correction for their number.",
        *method_notes([pair.contrast for pair in pairs if pair.contrast]),
    ]
    if any(isinstance(pair.tested, CorrelationGap) for pair in pairs):
        notes.append("Intervals of correlations are by Fisher's z.")
    if across := dict.fromkeys(side.fixed[ACROSS] for pair in pairs for side in pair.sides if ACROSS in side.fixed):
        notes.append(f"The entries of a correlation are its points, here {', or '.join(across)}.")
    return notes


class _Line(NamedTuple):
    """A line of the scorecard: a finding, or one of its rules."""

    finding: FindingOutcome
    rule: _Rule | None = None

    @property
    def number(self) -> str:
        return self.rule.number if self.rule else str(self.finding.number)

    @property
    def text(self) -> str:
        if not self.rule:
            return self.finding.finding.claim
        outcome = self.rule.outcome
        return f"{outcome.rule.says.rstrip('.')}. {_requirement(outcome)}"

    @property
    def measured(self) -> str:
        return self.rule.measured(self.rule.outcome.known) if self.rule and self.rule.outcome.known else ""

    @property
    def verdict(self) -> Verdict:
        return (self.rule.outcome if self.rule else self.finding).verdict

    @property
    def marks(self) -> Marks:
        return (self.rule.outcome if self.rule else self.finding).marks

    def mean(self, index: int) -> Point | None:
        return self.rule.means[index] if self.rule else None


def _mean_column(index: int, name: str, head: str, under: str = "") -> Column[_Line]:
    return Column(
        head,
        lambda line: point.value if (point := line.mean(index)) else None,
        lambda line: _cell(line.mean(index)),
        csv=name,
        key=(name,),
        over=_MEANS,
        under=under,
        terminal=bool(under),
    )


_INTERVAL_FIELDS: list[Column[Point]] = [
    csv_only("low", lambda point: six_figures(point.interval[0]) if point.interval else None),
    csv_only("high", lambda point: six_figures(point.interval[1]) if point.interval else None),
]
_HETEROGENEITY_FIELDS: list[Column[tuple[float, float]]] = [
    csv_only("q", lambda test: six_figures(test[0])),
    csv_only("q_p", lambda test: six_figures(test[1])),
]


def _scorecard(findings: Sequence[FindingOutcome], rules: Sequence[_Rule], context: Context) -> Exhibit:
    lines = []
    for finding in findings:
        lines += [_Line(finding), *(_Line(finding, rule) for rule in rules if rule.finding is finding)]
    columns: list[Column[_Line]] = [
        Column("no.", format=lambda line: Cell(line.number), numeric=False),
        Column("finding and its rules", lambda line: line.text, csv="says", numeric=False, prose=True),
        Column(
            "verdict",
            lambda line: str(line.verdict),
            lambda line: Cell(str(line.verdict), marks=line.marks),
            numeric=False,
            prose=True,
        ),
        Column("pairs", lambda line: line.rule.by_pair() if line.rule else "", numeric=False, prose=True),
        Column("what is compared", lambda line: line.measured, csv="compared", over=_MEANS, numeric=False, prose=True),
        _mean_column(0, "left", "first side"),
        _mean_column(1, "right", "second side"),
        _mean_column(2, "difference", _difference_head(rule for rule in rules if rule.outcome.known), "95% interval"),
        *of_part(lambda line: line.mean(2), _INTERVAL_FIELDS),
        *of_part(lambda line: line.rule.outcome.heterogeneity if line.rule else None, _HETEROGENEITY_FIELDS),
        csv_only("finding", lambda line: line.finding.number),
        csv_only("rule", lambda line: line.rule.number if line.rule else ""),
        csv_only("finding_verdict", lambda line: str(line.finding.verdict)),
        csv_only("scope", lambda line: line.finding.scope),
        csv_only("marks", lambda line: marks.letters(line.marks)),
    ]
    table = context.tables.build(
        SCORECARD,
        "Scorecard",
        lines,
        columns,
        key=lambda line: (line.number,),
        strong=lambda line: line.rule is None,
        notes=[
            "A finding holds when all its rules do. A rule is tested in each of its pairs. The means over those pairs "
            "are for orientation, and decide nothing. A mixed rule does not hold as it is stated.",
            *_notes(rules),
            *cautions([point for rule in rules for point in rule.means if point]),
        ],
        sortable=False,
    )
    return Exhibit(table, findings=findings)


@dataclass
class _PairRow:
    rule: _Rule
    number: int
    """Among the rule's pairs, from 1."""
    pair: Pair

    @cached_property
    def point(self) -> Point | None:
        return _pair_point(self.pair)

    def key(self) -> tuple[str, str]:
        return self.rule.number, str(self.number)

    def compared(self) -> str:
        """The two sides, what they are measured in, and the margin to meet."""
        return joined("; needs ", [self.rule.measured([self.pair]), _margin(self.rule.outcome.rule)])

    def explained(self) -> str:
        """The verdict, with the reason wherever the interval that is shown suggests another."""
        pair, rule = self.pair, self.rule.outcome.rule
        if pair.tested.untested:
            return f"{pair.verdict} ({pair.tested.untested})"
        if pair.of_these_runs:
            return f"{pair.verdict} (it {pair.of_these_runs} for these runs)"
        (above, below), (low, high) = rule.limits, pair.tested.bounds()
        if pair.verdict.kind is Kind.HOLDS and not (above < low and high < below):
            return f"{pair.verdict} (by {self._interval(rule.level_to_hold(pair.alpha))}, as a test of equivalence)"
        if pair.verdict.kind is Kind.OPEN and (rule.is_met(pair.tested, ALPHA) or rule.is_missed(pair.tested, ALPHA)):
            alpha = rule.level_to_hold(pair.alpha) if rule.is_met(pair.tested, ALPHA) else pair.alpha
            return f"{pair.verdict} ({self._interval(alpha)}, which allows for the other pairs)"
        return pair.verdict

    def _interval(self, alpha: float) -> str:
        return f"{interval_text(self.pair.tested.bounds(alpha), '.2f')} at {100 * (1 - alpha):.3g}%"


_PAIR_NAMES: list[Column[_PairRow]] = [
    Column("rule", lambda row: row.rule.number, numeric=False, groups=True),
    Column("what is compared", _PairRow.compared, csv="compared", numeric=False, prose=True),
    Column("pair", lambda row: row.rule.names[row.pair], numeric=False, prose=True),
]


def _pairs_table(rows: Sequence[_PairRow], rules: Sequence[_Rule], context: Context) -> Table:
    """The evidence for each verdict."""
    head = _difference_head(row.rule for row in rows)
    columns: list[Column[_PairRow]] = [
        *_PAIR_NAMES,
        Column(head, format=lambda row: _cell(row.point, MISSING), under="95% interval"),
        Column("verdict", format=lambda row: Cell(row.explained()), numeric=False, prose=True),
        csv_only("left", lambda row: str(row.pair.left)),
        csv_only("right", lambda row: str(row.pair.right or "")),
        csv_only("left_value", lambda row: row.pair.left.value),
        csv_only("right_value", lambda row: row.pair.right.value if row.pair.right else None),
        csv_only("difference", lambda row: row.pair.tested.value),
        csv_only("low", lambda row: six_figures(row.pair.tested.bounds()[0])),
        csv_only("high", lambda row: six_figures(row.pair.tested.bounds()[1])),
        csv_only("pair_verdict", lambda row: str(row.pair.verdict)),
        csv_only("rule_verdict", lambda row: str(row.rule.outcome.verdict)),
        csv_only("finding_verdict", lambda row: str(row.rule.finding.verdict)),
        csv_only("untested", lambda row: row.pair.tested.untested),
        csv_only("marks", lambda row: marks.letters(row.point.marks) if row.point else ""),
        csv_only("trace", lambda row: row.point or ""),
    ]
    return context.tables.build(
        f"{APPENDIX}scorecard_pairs",
        "The scorecard's pairs",
        rows,
        columns,
        key=_PairRow.key,
        notes=[*_notes(rules), *cautions([row.point for row in rows if row.point])],
    )


def _open_table(rows: Sequence[_PairRow], context: Context) -> Table:
    """What would decide each open pair of scores."""
    advisers = {}
    for row in rows:
        assert row.pair.contrast
        regions = row.rule.outcome.rule.regions(row.pair.alpha)
        advisers[row.pair] = Adviser(row.pair.contrast, ".2f", regions)
    columns: list[Column[_PairRow]] = [
        *_PAIR_NAMES,
        Column("what would decide it", lambda row: advisers[row.pair].words(), csv="advice", numeric=False, prose=True),
        *of_part(lambda row: advisers[row.pair], advice.FIELDS),
    ]
    title = "What would decide the scorecard's open pairs"
    return context.tables.build(f"{APPENDIX}scorecard_open", title, rows, columns, notes=[advice.NOTE])


def exhibits(findings: Sequence[Finding], context: Context) -> Iterator[Exhibit]:
    """The scorecard of a report file's `findings`, and its pairs for the appendix."""
    scores, outcomes = context.scores, []
    for number, finding in enumerate(findings):
        of_rules = []
        for index, rule in enumerate(finding.rules):
            with context.part("findings", number, "rules", index):
                of_rules.append(verdicts.outcome_of(rule, scores))
        scope = finding.scope or verdicts.scope_of(of_rules, scores.axes)
        outcomes.append(FindingOutcome(finding, number + 1, of_rules, scope))
    rules = [
        _Rule(finding, f"{finding.number}.{number}", outcome, scores)
        for finding in outcomes
        for number, outcome in enumerate(finding.rules, 1)
    ]
    yield _scorecard(outcomes, rules, context)
    rows = [_PairRow(rule, number, pair) for rule in rules for number, pair in enumerate(rule.outcome.pairs, 1)]
    if rows:
        yield Exhibit(_pairs_table(rows, rules, context))
    if open_rows := [row for row in rows if row.pair.verdict.kind is Kind.OPEN and row.pair.contrast]:
        yield Exhibit(_open_table(open_rows, context))
