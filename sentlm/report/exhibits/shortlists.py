"""The protocols `winner` and `shortlist` as a paper states them: the method, the shortlists, and the audit."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import orjson

from sentlm.report.analysis.audits import Audit
from sentlm.report.analysis.entries import ExperimentResults, as_text, spelt
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.tables import Column
from sentlm.report.results.stored import SweepResults
from sentlm.sweep.metrics import selected
from sentlm.sweep.store.manifest import ABSENT
from sentlm.sweep.tuning import runoff, shortlists
from sentlm.sweep.tuning.shortlists import Pilot
from sentlm.utils.wording import counted


def _joined_with_and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _span(counts: Sequence[int], noun: str) -> str:
    least, most = min(counts), max(counts)
    return counted(most, noun) if least == most else f"{least:,} to {counted(most, noun)}"


def _spelt_json(values: str) -> str:
    return spelt({name: as_text(value) for name, value in orjson.loads(values).items()})


def _pilot_entries(pilot: Pilot, per: Sequence[str]) -> list[str]:
    axes = [axis for axis in pilot.block.axes if axis.role == "compared"]
    named = []
    for indexes in dict.fromkeys(entry for entry, _ in pilot.runs.values()):
        values = zip(axes, indexes, strict=True)
        own = {axis.name: as_text(axis.values[at]) for axis, at in values if at != ABSENT and axis.name not in per}
        named.append(spelt(own))
    return named


def _search_in_words(experiment: ExperimentResults, *, shortlisted: bool) -> str:
    """How each entry of `winner` or `shortlist` chose its setting, as sentences for a paper."""
    metric, size = experiment.selects_on, runoff.size_of(experiment.block)
    entries = experiment.entries
    repeats = max(entry.repeats for entry in entries)
    ran = "then ran the same shortlist" if shortlisted else "ran every setting"
    earlier = sum(entry.basis == "first seed" for entry in entries)
    repeated = f"was repeated, for {repeats} seeds in all." if repeats > 1 else "is reported."
    on_first_seed = f"{ran} with its first seed, and its best setting by {metric} {repeated}"
    if not (size and any(entry.basis == "run-off" for entry in entries)):
        return f"Every entry {on_first_seed}"
    who = f"Of {len(entries):,} entries, {len(entries) - earlier:,}" if earlier else "Every entry"
    sentences = [f"{who} {ran} with one seed."]
    if size.seeds:
        further = counted(size.seeds, "more seed")
        sentences.append(f"The best {size.finalists} by {metric} ran with {further}, and the best mean won.")
    else:
        sentences.append(f"The best by {metric} won.")
    sentences.append(f"None of those runs is reported: the winner then ran with {counted(repeats, 'other seed')}.")
    if earlier:
        sentences.append(f"Each of the other {earlier:,}, which had been tuned before, {on_first_seed}")
    return " ".join(sentences)


def method_without_pilot(experiment: ExperimentResults) -> list[str]:
    """The method, if entries have a run-off among all their settings. `method_exhibit` has that of a shortlist."""
    facts = shortlists.facts_of(experiment.block)
    has_pilot = facts is not None and any(entry.settings > facts.size for entry in experiment.entries)
    if has_pilot or not any(entry.basis == "run-off" for entry in experiment.entries):
        return []
    return [_search_in_words(experiment, shortlisted=False)]


def _method(experiment: ExperimentResults, pilots: Sequence[Pilot]) -> str:
    asked, block = shortlists.facts_of(experiment.block), pilots[0].block
    assert asked and block.select
    settings = _span([len({setting for _, setting in pilot.runs.values()}) for pilot in pilots], "setting")
    entries = _span([len(_pilot_entries(pilot, asked.per)) for pilot in pilots], "pilot entry")
    axes = [axis.name for axis in block.axes if axis.role == "compared" and axis.name not in asked.per]
    opening = [
        f"For each {_joined_with_and(asked.per)}, all" if asked.per else "All",
        f"{settings} were run once on {entries}",
        f"of {asked.source}" if asked.source != experiment.name else "",
        "that were fixed beforehand",
        f"and balanced over {_joined_with_and(axes)}" if axes and shortlists.Shortlisting.of(block).balanced else "",
    ]
    has_seed = any(axis.role == "replicated" for axis in block.axes)
    return " ".join(
        [
            " ".join(filter(None, opening)) + (", with a seed that is not reported." if has_seed else "."),
            f"The settings were ranked by {block.select['metric']} within each pilot entry, and a shortlist of "
            f"{asked.size} was picked greedily: each pick most lowered the mean, over those entries, of the best rank "
            "picked so far.",
            _search_in_words(experiment, shortlisted=True),
        ]
    )


def _ranked_runs(pilot: Pilot, source: SweepResults) -> int:
    """How many of a pilot's runs had a score when its shortlist was picked. 0 if that is not on record."""
    return len(source.pilot_scores(pilot).keys() & (source.picked_from or ()))


def _shortfall(pilots: Sequence[Pilot], source: SweepResults) -> str:
    """The sentence to add to the method where a shortlist was picked from only part of its pilot."""
    ranked, planned = [_ranked_runs(pilot, source) for pilot in pilots], sum(len(pilot.runs) for pilot in pilots)
    if not all(ranked):
        return " Not every pilot run is known to have had a score at the time of picking."
    if sum(ranked) == planned:
        return ""
    return (
        f" Only {sum(ranked):,} of the {planned:,} pilot runs had a score at the time of picking, "
        "and the others were ranked last."
    )


class _Shortlist(NamedTuple):
    group: str
    """The values that its entries share, as JSON."""
    pilot: Pilot
    settings: Sequence[str]
    """Each as JSON, in order of picking."""


def method_exhibit(experiment: ExperimentResults, name: str, context: Context) -> Exhibit | None:
    """An experiment's shortlists with their pilots, and the method as a note."""
    asked = shortlists.facts_of(experiment.block)
    if not asked:
        return None
    pilots = shortlists.pilots_for(experiment.block, experiment.source.manifest)
    own_groups = set(shortlists.values_by_cell(experiment.block, asked.per))
    pilots = {group: pilot for group, pilot in pilots.items() if group in own_groups}
    rows = [
        _Shortlist(group, pilot, settings)
        for group, pilot in pilots.items()
        if (settings := pilot.settings_of(experiment.choices.shortlisted))
    ]
    if not rows:
        return None

    def ranked_runs(row: _Shortlist) -> str:
        ranked = _ranked_runs(row.pilot, context.source)
        return f"{ranked:,} of {len(row.pilot.runs):,}" if ranked else "not recorded"

    columns: list[Column[_Shortlist]] = [
        Column("entries", lambda row: _spelt_json(row.group) or "all", numeric=False),
        Column("pilot entries", lambda row: "; ".join(_pilot_entries(row.pilot, asked.per)), numeric=False, prose=True),
        Column("pilot runs", ranked_runs, numeric=False),
        Column(
            "shortlist, in order of picking",
            lambda row: "; ".join(map(_spelt_json, row.settings)),
            numeric=False,
            prose=True,
        ),
    ]
    title, method = f"How the settings of {experiment.name} were chosen", _method(experiment, list(pilots.values()))
    method += _shortfall([row.pilot for row in rows], context.source)
    return Exhibit(context.tables.build(f"{APPENDIX}shortlists_{name}", title, rows, columns, notes=[method]))


class _Regret(NamedTuple):
    """What one entry lost by the shortlist."""

    same_setting: bool
    validation: float
    test: float


def _regret(experiment: ExperimentResults, audit: Audit) -> _Regret | None:
    """An audited entry's regret, or None until it and the best of all its settings have every repeat."""
    entry, summaries = experiment.entries[audit.entry], experiment.source.summaries

    def lost(metric: str, seeds: int) -> float | None:
        ours, best = (
            [selected(summaries[run].metrics, metric) if run in summaries else None for run in runs[:seeds]]
            for runs in (entry.runs, audit.best)
        )
        gaps = [high - low for low, high in zip(ours, best, strict=False) if low is not None and high is not None]
        if len(gaps) < seeds:
            return None
        return -fmean(gaps) if experiment.lower_is_better(metric) else fmean(gaps)

    test_metric = experiment.main_metrics_of(entry)[0]
    validation, test = lost(str(experiment.selects_on), 1), lost(test_metric, entry.repeats)
    return None if validation is None or test is None else _Regret(entry.runs == audit.best, validation, test)


class _Audited(NamedTuple):
    value: str
    """What these entries share, or `all`."""
    regrets: list[_Regret]


def audit_exhibit(experiment: ExperimentResults, name: str, context: Context) -> Exhibit | None:
    """What the audited entries lost by the shortlist. Each fold of a dataset counts as an entry."""
    experiment = experiment.by_fold or experiment
    if not (experiment.audits and experiment.headline):
        return None
    metric, family = ", ".join(experiment.rival_metrics[:1] or experiment.main_metrics), experiment.reporting.family
    axis = family if family in experiment.compared else next(iter(experiment.varying), "entry")
    regrets: dict[str, list[_Regret]] = {}
    for audit in experiment.audits:
        if regret := _regret(experiment, audit):
            regrets.setdefault(experiment.entries[audit.entry].axes.get(axis, ""), []).append(regret)
    if not regrets:
        return None
    rows = [_Audited(value, alike) for value, alike in regrets.items()]
    rows.append(_Audited("all", [regret for alike in regrets.values() for regret in alike]))
    columns: list[Column[_Audited]] = [
        Column(axis, lambda row: row.value, numeric=False),
        Column("entries", lambda row: len(row.regrets)),
        Column("same setting", lambda row: sum(regret.same_setting for regret in row.regrets)),
        Column(
            "mean regret",
            lambda row: fmean(regret.validation for regret in row.regrets),
            ".3g",
            under=f"{experiment.selects_on}, first seed",
        ),
        Column("mean regret", lambda row: fmean(regret.test for regret in row.regrets), ".3g", under=metric),
        Column("worst regret", lambda row: max(regret.test for regret in row.regrets), ".3g", under=metric),
    ]
    if any(experiment.entries[audit.entry].basis == "first seed" for audit in experiment.audits):
        how, luck = "ran every setting with its first seed", "On the seed that chose it, luck adds to the regret. "
    else:
        how, luck = "chose among all its settings in the same way", ""
    note = (
        f"An audited entry also {how}, and repeated the best. Regret is how much better that setting scores than the "
        f"shortlist's. {luck}The {'other' if luck else 'test'} columns are means over all seeds, and can be negative. "
        "Reported scores are the shortlist's in either case."
    )
    title = f"What the shortlist lost in {experiment.name}"
    return Exhibit(context.tables.build(f"{APPENDIX}audit_{name}", title, rows, columns, notes=[note], sortable=False))
