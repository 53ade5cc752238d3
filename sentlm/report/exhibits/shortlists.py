"""The protocol `shortlist` as a paper states it: the method, the shortlists with their pilots, and the audit."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import orjson

from sentlm.report.analysis.audits import Audit
from sentlm.report.analysis.entries import ExperimentResults, as_text, spelt
from sentlm.report.exhibits.appendix import plain_table
from sentlm.report.exhibits.tables import Column, Table, rounded
from sentlm.sweep.store.manifest import ABSENT
from sentlm.sweep.tuning import shortlists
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
    for places in dict.fromkeys(entry for entry, _ in pilot.runs.values()):
        values = zip(axes, places, strict=True)
        own = {axis.name: as_text(axis.values[at]) for axis, at in values if at != ABSENT and axis.name not in per}
        named.append(spelt(own))
    return named


def _method(experiment: ExperimentResults, pilots: Sequence[Pilot]) -> str:
    asked, block = experiment.block.shortlisting, pilots[0].block
    assert asked and block.shortlisting and block.select
    settings = _span([len({setting for _, setting in pilot.runs.values()}) for pilot in pilots], "setting")
    entries = _span([len(_pilot_entries(pilot, asked.per)) for pilot in pilots], "pilot entry")
    axes = [axis.name for axis in block.axes if axis.role == "compared" and axis.name not in asked.per]
    opening = [
        f"For each {_joined_with_and(asked.per)}, all" if asked.per else "All",
        f"{settings} were run once on {entries}",
        f"of {asked.source}" if asked.source != experiment.name else "",
        "that were fixed beforehand",
        f"and balanced over {_joined_with_and(axes)}" if axes and block.shortlisting.balanced else "",
    ]
    has_seed = any(axis.role == "replicated" for axis in block.axes)
    repeats = max(entry.repeats for entry in experiment.entries)
    return " ".join(
        [
            " ".join(filter(None, opening)) + (", with a seed that is not reported." if has_seed else "."),
            f"The settings were ranked by {block.select['metric']} within each pilot entry, and a shortlist of "
            f"{asked.size} was picked greedily: each pick most lowered the mean, over those entries, of the best rank "
            "picked so far.",
            "Every entry then ran the same shortlist with its first seed, and its best setting by",
            str(experiment.selects_on),
            f"was repeated, for {repeats} seeds in all." if repeats > 1 else "is reported.",
        ]
    )


def table_of(experiment: ExperimentResults, name: str) -> Table | None:
    asked = experiment.block.shortlisting
    if not asked:
        return None
    pilots = shortlists.pilots_for(experiment.block, experiment.source.manifest)
    own_groups = set(shortlists.values_by_cell(experiment.block, asked.per))
    pilots = {group: pilot for group, pilot in pilots.items() if group in own_groups}
    rows: list[list[str | float]] = []
    for group, pilot in pilots.items():
        picked = pilot.settings_of(experiment.choices.shortlisted)
        if picked:
            finished = sum(run_id in experiment.source.summaries for run_id in pilot.runs)
            entries, runs = "; ".join(_pilot_entries(pilot, asked.per)), f"{finished:,} of {len(pilot.runs):,}"
            rows.append([_spelt_json(group) or "all", entries, runs, "; ".join(map(_spelt_json, picked))])
    if not rows:
        return None
    columns = [Column("entries", numeric=False), Column("pilot entries", numeric=False, prose=True)]
    columns += [
        Column("pilot runs", numeric=False),
        Column("shortlist, in order of picking", numeric=False, prose=True),
    ]
    table = plain_table(f"shortlists_{name}", f"How the settings of {experiment.name} were chosen", columns, rows)
    table.notes = [_method(experiment, list(pilots.values()))]
    return table


class _Regret(NamedTuple):
    """What one entry lost by the shortlist."""

    same_setting: bool
    validation: float
    test: float


def _regret(experiment: ExperimentResults, audit: Audit, test_metric: str) -> _Regret | None:
    """None until the entry and the best of all its settings have every repeat."""
    entry, summaries = experiment.entries[audit.entry], experiment.source.summaries

    def lost(metric: str, seeds: int) -> float | None:
        ours, best = (
            [summaries[run].metrics.get(metric) if run in summaries else None for run in runs[:seeds]]
            for runs in (entry.runs, audit.best)
        )
        gaps = [high - low for low, high in zip(ours, best, strict=False) if low is not None and high is not None]
        if len(gaps) < seeds:
            return None
        return -fmean(gaps) if experiment.lower_is_better(metric) else fmean(gaps)

    validation, test = lost(str(experiment.selects_on), 1), lost(test_metric, entry.repeats)
    return None if validation is None or test is None else _Regret(entry.runs == audit.best, validation, test)


def audit_table(experiment: ExperimentResults, name: str) -> Table | None:
    if not (experiment.audits and experiment.headline):
        return None
    metric, family = experiment.headline[0], experiment.reporting.family
    axis = family if family in experiment.compared else next(iter(experiment.varying), "entry")
    regrets: dict[str, list[_Regret]] = {}
    for audit in experiment.audits:
        if regret := _regret(experiment, audit, metric):
            regrets.setdefault(experiment.entries[audit.entry].axes.get(axis, ""), []).append(regret)
    if not regrets:
        return None
    everything = [regret for found in regrets.values() for regret in found]
    rows: list[list[str | float]] = []
    for value, found in [*regrets.items(), ("all", everything)]:
        same = sum(regret.same_setting for regret in found)
        validation = [regret.validation for regret in found]
        test = [regret.test for regret in found]
        rows.append([value, len(found), same, fmean(validation), fmean(test), float(max(test))])
    columns = [Column(axis, numeric=False), Column("entries"), Column("same setting")]
    columns += [Column("mean regret", under=str(experiment.selects_on) + ", first seed")]
    columns += [Column(head, under=metric) for head in ("mean regret", "worst regret")]
    table = plain_table(f"audit_{name}", f"What the shortlist lost in {experiment.name}", columns, rows)
    for row in table.rows:
        for cell in row[3:]:
            cell.text = rounded(cell.number or 0, ".3g")
    table.sortable = False
    table.notes = [
        "An audited entry also ran every setting with its first seed, and repeated the best. Regret is how much better "
        "that setting scores than the shortlist's. On the seed that chose it, luck adds to the regret. The other "
        "columns are means over all seeds, and can be negative. Reported scores are the shortlist's in either case."
    ]
    return table
