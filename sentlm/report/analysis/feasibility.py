"""Refuses, before anything has run, a rule that no outcome of a sweep could satisfy."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from sentlm.config.document import Places
from sentlm.errors import InputError
from sentlm.report.analysis import families, verdicts
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.analysis.points import METRIC
from sentlm.report.analysis.queries import Correlations, Definitions
from sentlm.report.analysis.scores import DETAILS, Scores
from sentlm.report.analysis.statistics import INTERVAL_FROM, Correlation, CorrelationGap
from sentlm.report.analysis.verdicts import Finding, Rule
from sentlm.report.results.stored import SweepResults
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.tuning import later_steps
from sentlm.utils.wording import counted

_SIZES = (*range(INTERVAL_FROM, 50), 100, 1000)
"""The numbers of entries that a remedy may name."""


def _can_hold(rule: Rule, specs: Sequence[Correlations], sizes: Sequence[int]) -> bool:
    """Whether some coefficients over so many entries would meet a rule, at the most lenient level."""
    if min(sizes) < max(INTERVAL_FROM, rule.min_n):
        return False
    values = np.linspace(-1, 1, 201 if len(specs) == 1 else 41).tolist()
    sides = [
        [Correlation(n=n, effective_n=n, method=spec.method, coefficient=value) for value in values]
        for spec, n in zip(specs, sizes, strict=True)
    ]
    return any(rule.is_met(CorrelationGap(*own), ALPHA) for own in itertools.product(*sides))


def _entries(spec: Correlations, scores: Scores) -> int:
    """The most entries that a correlation can have."""
    sides = families.spelt_alike(scores.points(spec.x), scores.points(spec.y), spec.over, scores.axes)
    xs, ys = ({scores.axes.place(point, spec.over) for point in side} for side in sides)
    return len(xs & ys)


def _of_correlations(
    rule: Rule, specs: Sequence[Correlations], optional: bool, scores: Callable[[], Scores]
) -> str | None:
    least = max(INTERVAL_FROM, rule.min_n)
    if optional and _can_hold(rule, specs, [least] * len(specs)):
        return None
    sizes = [_entries(spec, scores()) for spec in specs]
    if not min(sizes) or (optional and min(sizes) < least) or _can_hold(rule, specs, sizes):
        return None
    enough = next((n for n in (least, *_SIZES) if n >= least and _can_hold(rule, specs, [n] * len(specs))), None)
    if enough is None:
        return "a correlation lies between -1 and 1, so none can meet this margin. Change `above` or `below`."
    return (
        f"no correlation over {counted(min(sizes), 'entry')} has an interval that meets it. "
        f"Compare at least {enough} entries, or ask for less."
    )


def _of_entries(rule: Rule, scores: Scores) -> str | None:
    pairs = [[side for side in pair if side] for pair in verdicts.paired_points(rule, scores)]
    if not all(side.entry and not side.axes[METRIC].startswith(DETAILS) for pair in pairs for side in pair):
        return None  # what an average will hold is not known yet
    if len(pairs) < rule.min_pairs:
        return f"it needs {counted(rule.min_pairs, 'pair')}, and the sweep has {len(pairs)}. Lower `min_pairs`."
    repeats = [min(side.entry.repeats for side in pair if side.entry) for pair in pairs]
    if sum(count >= rule.min_n for count in repeats) < max(rule.min_pairs, rule.needed(len(pairs))):
        return f"it needs {rule.min_n} seeds, and the sweep has {min(repeats)}. Raise `repeats`, or lower `min_n`."
    return None


def _why_impossible(rule: Rule, file: Definitions, scores: Callable[[], Scores]) -> str | None:
    above, below = rule.limits
    if above >= below:
        return f"nothing is both above {above:g} and below {below:g}. Exchange the two, or take one out."
    sources = [query.sources for query in (rule.left, rule.right) if query]
    try:
        if all(len(names) == 1 and names[0] in file.correlations for names in sources):
            return _of_correlations(rule, [file.correlations[name] for [name] in sources], file.optional, scores)
        if not file.optional and max(rule.min_n, rule.min_pairs) > 1:
            return _of_entries(rule, scores())
    except InputError:
        pass  # its queries need results. The report answers them, or says why it cannot
    return None


def refuse_impossible(findings: Sequence[Finding], file: Definitions, places: Places, manifest: Manifest) -> None:
    """Raise `InputError` at the first rule that could not hold, whatever the planned runs score.

    A file that is `optional` serves several sweeps, so there a rule passes if this sweep is too small to test it.
    """

    @cache
    def scores() -> Scores:
        source = SweepResults(
            manifest=later_steps.before_any_choice(manifest),
            summaries={},
            read=lambda run_id: None,
            read_predictions=lambda run_id: None,
            choices={},
            damaged=[],
            foreign=[],
        )
        return Scores(source, experiments_of(source), file)

    for number, finding in enumerate(findings):
        for index, rule in enumerate(finding.rules):
            if reason := _why_impossible(rule, file, scores):
                raise places.error(("findings", number, "rules", index), f"this rule could never hold: {reason}")
