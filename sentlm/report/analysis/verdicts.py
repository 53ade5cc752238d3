"""Tests the findings of a report file: a verdict for each pair, each rule and each finding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator
from scipy import special

from sentlm.config.schema import Section
from sentlm.report.analysis import comparing, families
from sentlm.report.analysis.contrasts import ONE_RUN, Contrast
from sentlm.report.analysis.differences import ALPHA, Difference
from sentlm.report.analysis.forecasts import Forecast, Region
from sentlm.report.analysis.marks import NONE, UNSETTLED, Mark, Marks
from sentlm.report.analysis.points import Absent, Axes, Point, entries_of
from sentlm.report.analysis.queries import Names, Query
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.statistics import CorrelationGap
from sentlm.utils.wording import some

WORTH_MORE_SEEDS = 0.2
"""The least chance that more seeds decide a pair, at which they are what it needs."""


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

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.above is None else self.above, math.inf if self.below is None else self.below

    def needed(self, pairs: int) -> int:
        """How many of so many pairs must hold."""
        return max(1, math.ceil(self.share * pairs - 1e-9))

    def level_to_hold(self, alpha: float) -> float:
        """That of the interval which must meet the margin. Between two limits, each is tested on one side only."""
        return alpha if self.above is None or self.below is None else 2 * alpha

    def is_met(self, tested: Difference | CorrelationGap, alpha: float) -> bool:
        (above, below), (low, high) = self.limits, tested.bounds(self.level_to_hold(alpha))
        return round(low, 10) > above and round(high, 10) < below

    def is_missed(self, tested: Difference | CorrelationGap, alpha: float) -> bool:
        (above, below), (low, high) = self.limits, tested.bounds(alpha)
        return round(high, 10) <= above or round(low, 10) >= below

    def regions(self, alpha: float) -> list[Region]:
        """Where an interval at a level would decide a pair."""
        above, below = self.limits
        outside = [(-math.inf, above, alpha), (below, math.inf, alpha)]
        return [(above, below, self.level_to_hold(alpha)), *(region for region in outside if region[0] < region[1])]


class Finding(Section):
    """A claim, which holds when all its rules do."""

    claim: str
    scope: str = ""
    """What it was tested on. By default, the encoders and datasets of its pairs."""
    rules: list[Rule] = Field(min_length=1)


class Kind(Enum):
    """What a verdict comes to, from the worst to the best for the claim."""

    FAILS = auto()
    MIXED = auto()
    UNKNOWN = auto()
    OPEN = auto()
    PARTLY = auto()
    HOLDS = auto()


class Verdict(str):
    """The answer to a pair, a rule or a finding, in words."""

    kind: Kind

    def __new__(cls, words: str, kind: Kind = Kind.UNKNOWN) -> Self:
        verdict = super().__new__(cls, words)
        verdict.kind = kind
        return verdict

    @property
    def name(self) -> str:
        return self.kind.name.lower()


HOLDS, FAILS = Verdict("holds", Kind.HOLDS), Verdict("does not hold", Kind.FAILS)
UNKNOWN = Verdict("too little data", Kind.UNKNOWN)
NEEDS = NEEDS_SEEDS, NEEDS_TEST_DATA, NEEDS_ENTRIES = [
    Verdict(f"open: needs more {what}", Kind.OPEN) for what in ("seeds", "test data", "entries")
]


@dataclass(eq=False)
class Pair:
    """One test of a rule: a left score minus a right one, or a left one alone."""

    left: Point
    right: Point | None
    tested: Difference | CorrelationGap
    contrast: Contrast | None = None
    verdict: Verdict = UNKNOWN
    alpha: float = ALPHA
    """The level at which it was decided, or left open, once the rule's other pairs are allowed for."""
    of_these_runs: Verdict | None = None
    """What its interval says, if that rests on one run or one upstream run, and so decides nothing."""

    @property
    def sides(self) -> list[Point]:
        return [self.left, self.right] if self.right else [self.left]

    @cached_property
    def forecast(self) -> Forecast | None:
        return Forecast.of(self.contrast.difference) if self.contrast else None


def _needs(pair: Pair, rule: Rule) -> Verdict:
    """What an open pair lacks."""
    if isinstance(pair.tested, CorrelationGap):
        return NEEDS_ENTRIES
    forecast = pair.forecast
    if not (pair.contrast and forecast) or pair.contrast.one_run or not forecast.difference.documents:
        return NEEDS_SEEDS
    chances = [forecast.chance(seeds, rule.regions(pair.alpha)) for seeds in forecast.next_seeds]
    return NEEDS_SEEDS if max(chances, default=0) >= WORTH_MORE_SEEDS else NEEDS_TEST_DATA


def decide(pairs: Sequence[Pair], rule: Rule) -> None:
    """Give each tested pair its verdict, by Holm's correction over the rule's pairs.

    A claim on k of m pairs has only m - k + 1 chances to hold by luck, and k to fail (Benjamini and Heller, 2008).
    So where enough pairs pass at those levels, they are decided too.
    """
    tested, needed = [pair for pair in pairs if not pair.tested.untested], rule.needed(len(pairs))
    decided: dict[Pair, tuple[Verdict, float]] = {}
    while len(decided) < len(tested):
        alpha, before = ALPHA / (len(pairs) - len(decided)), len(decided)
        for pair in tested:
            if pair not in decided and (rule.is_met(pair.tested, alpha) or rule.is_missed(pair.tested, alpha)):
                decided[pair] = HOLDS if rule.is_met(pair.tested, alpha) else FAILS, alpha
        if len(decided) == before:
            break
    spare = len(pairs) - needed + 1
    for verdict, passes, enough, chances in (
        (HOLDS, rule.is_met, needed, spare),
        (FAILS, rule.is_missed, spare, needed),
    ):
        passing = [pair for pair in tested if passes(pair.tested, ALPHA / chances)]
        if len(passing) >= enough:
            decided = dict.fromkeys(passing, (verdict, ALPHA / chances)) | decided
    left_open = UNKNOWN, ALPHA / max(1, len(pairs) - len(decided))
    for pair in tested:
        pair.verdict, pair.alpha = decided.get(pair, left_open)
        if pair not in decided:
            pair.verdict = _needs(pair, rule)
        elif pair.contrast and pair.contrast.one_run:
            pair.verdict, pair.of_these_runs = NEEDS_SEEDS, pair.verdict
    for pair in pairs:
        wants_seeds = pair.tested.untested == ONE_RUN and pair.contrast and pair.contrast.takes_seeds
        if wants_seeds or (pair.tested.untested and isinstance(pair.tested, CorrelationGap)):
            pair.verdict = _needs(pair, rule)


@dataclass(eq=False)
class RuleOutcome:
    """A rule with its tested pairs."""

    rule: Rule
    pairs: list[Pair] = field(default_factory=list)
    sides: tuple[str, str] = ("", "")
    """Names for left and right, if it has both."""

    @property
    def known(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.verdict is not UNKNOWN]

    @property
    def needed(self) -> int:
        return self.rule.needed(len(self.pairs))

    def having(self, kind: Kind) -> list[Pair]:
        return [pair for pair in self.pairs if pair.verdict.kind is kind]

    @cached_property
    def verdict(self) -> Verdict:
        """The rule's verdict. One is given only if the pairs that are still unknown cannot overturn it."""
        holding, failing = len(self.having(Kind.HOLDS)), len(self.having(Kind.FAILS))
        if len(self.known) < self.rule.min_pairs:
            return UNKNOWN
        if holding >= self.needed:
            return HOLDS
        if failing > len(self.pairs) - self.needed:
            return Verdict(f"mixed: {holding} for, {failing} against", Kind.MIXED) if holding else FAILS
        if self.having(Kind.UNKNOWN):
            return UNKNOWN
        if holding:
            return Verdict(f"holds on {holding} of {len(self.pairs)}", Kind.PARTLY)
        return min((pair.verdict for pair in self.having(Kind.OPEN)), key=NEEDS.index)

    @property
    def marks(self) -> Marks:
        """What a reader must know of its verdict."""
        contrasts = [pair.contrast for pair in self.known if pair.contrast and self.verdict is not UNKNOWN]
        reasons = {
            Mark.SEEDS_ALONE: any(own.without_predictions and not own.difference.untested for own in contrasts),
            Mark.ONE_RUN: any(own.one_run for own in contrasts),
        }
        return frozenset(mark for mark, applies in reasons.items() if applies)

    @property
    def heterogeneity(self) -> tuple[float, float] | None:
        """Cochran's Q over the pairs and its p-value, if they share no entry and no dataset."""
        tested = [pair for pair in self.known if pair.contrast and pair.contrast.difference.parts]
        entries = [entries_of(pair.sides) for pair in tested]
        names = [name for own in entries for name in (*own, *{entry.data for entry in own if entry.data})]
        if len(tested) < 2 or len(set(names)) < len(names):
            return None
        values = [pair.tested.value for pair in tested]
        # From the margins, so that a variance which few seeds show counts as less well known.
        weights = [(special.ndtri(ALPHA / 2) / (pair.tested.bounds()[1] - pair.tested.value)) ** 2 for pair in tested]
        centre = sum(weight * value for weight, value in zip(weights, values, strict=True)) / sum(weights)
        q = sum(weight * (value - centre) ** 2 for weight, value in zip(weights, values, strict=True))
        return float(q), float(special.chdtrc(len(tested) - 1, q))


@dataclass(eq=False)
class FindingOutcome:
    """A finding with the outcomes of its rules."""

    finding: Finding
    number: int
    rules: list[RuleOutcome]
    scope: str
    """What it was tested on."""

    @property
    def verdict(self) -> Verdict:
        """That of its worst rule. But while some rule holds, wholly or in part, it is not simply open."""
        worst = min((outcome.verdict for outcome in self.rules), key=lambda verdict: verdict.kind.value)
        if len(self.rules) == 1:
            return worst
        if worst.kind is Kind.MIXED:
            return Verdict("mixed", Kind.MIXED)
        some_hold = any(outcome.verdict.kind in (Kind.PARTLY, Kind.HOLDS) for outcome in self.rules)
        return Verdict("holds in part", Kind.PARTLY) if some_hold and worst.kind in (Kind.OPEN, Kind.PARTLY) else worst

    @property
    def marks(self) -> Marks:
        return NONE if self.verdict is UNKNOWN else NONE.union(*(outcome.marks for outcome in self.rules))


def scope_of(rules: Sequence[RuleOutcome], axes: Axes) -> str:
    """The encoders and the datasets on which the known pairs of some rules rest."""
    sides = [side for outcome in rules for pair in outcome.known for side in pair.sides]
    subjects: dict[str, None] = {}
    data: dict[str, None] = {}
    for leaf in (leaf for side in sides for leaf in side.leaves()):
        if leaf.entry:
            reporting = leaf.entry.experiment.reporting
            for names, wanted in ((subjects, [reporting.family]), (data, reporting.measured_on)):
                names |= {axes.label(axis, value): None for axis in wanted if (value := axes.value(leaf, axis))}
    return "; ".join(some(list(names), 4) for names in (subjects, data) if names)


def _why_unsettled(point: Point, rule: Rule) -> str | None:
    if not point.finished:
        return (point.correlation and point.correlation.undefined) or "there is no result"
    if point.marks & UNSETTLED:
        return "the numbers may still change"
    return f"n = {point.n} is below {rule.min_n}" if 0 < point.n < rule.min_n else None


def _tested(left: Point, right: Point | None, rule: Rule, scores: Scores) -> Pair:
    for point in (left, right):
        if reason := point and _why_unsettled(point, rule):
            return Pair(left, right, Difference(value=left.value - (right.value if right else 0), untested=reason))
    if left.correlation and (right is None or right.correlation):
        return Pair(left, right, CorrelationGap(left.correlation, right.correlation if right else None))
    [contrast] = scores.contrasts.of_pairs([(left, right)])
    return Pair(left, right, contrast.difference, contrast)


def paired_points(rule: Rule, scores: Scores) -> Sequence[tuple[Point, Point | None]]:
    """The two sides of each of a rule's pairs."""
    lefts, axes = scores.points(rule.left), scores.axes
    rights = scores.points(rule.right) if rule.right else []
    for side in (lefts, rights):
        axes.require(side, rule.pair)
    if not rule.right:
        return [(left, None) for left in lefts]
    return families.pair_up(*families.spelt_alike(lefts, rights, rule.pair, axes), rule.pair, axes)


def outcome_of(rule: Rule, scores: Scores) -> RuleOutcome:
    """Test a rule. It has no pairs where the sweep cannot give one of its sides yet."""
    try:
        sides = paired_points(rule, scores)
    except Absent:
        if not scores.lenient:
            raise
        return RuleOutcome(rule)
    outcome = RuleOutcome(rule, [_tested(left, right, rule, scores) for left, right in sides])
    if rule.right and sides:
        both = [(left, right) for left, right in sides if right]
        outcome.sides = comparing.side_names((rule.left, rule.right), both, rule.pair, scores.axes)
    decide(outcome.pairs, rule)
    return outcome
