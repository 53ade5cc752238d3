"""The protocol `shortlist`: a pilot picks a few settings, and each entry then follows `winner` on those.

`planning` chooses the pilot's entries before any run, and `pilots` picks a shortlist from their results.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning import runoff, winners
from sentlm.sweep.tuning.interface import (
    Choices,
    Evidence,
    ExpectedRuns,
    Placeholder,
    PlannedExperiment,
    Scores,
    SoFar,
    WantedRuns,
)
from sentlm.sweep.tuning.searches import Search, missing_input, searches
from sentlm.sweep.tuning.shortlists import planning
from sentlm.sweep.tuning.shortlists.pilots import (
    Pilot,
    Shortlisting,
    fix_entries,
    fixed_entries,
    pilots_for,
    settings_by_cell,
    values_by_cell,
)
from sentlm.sweep.tuning.winners import RepeatTheWinner

__all__ = ["Pilot", "Shortlist", "Shortlisting", "audits", "facts_of", "pilots_for", "values_by_cell"]


class _PilotOutcome(NamedTuple):
    settings: list[str] | None
    """The shortlist, or None while there is none."""
    blocked_by: str | None = None


class Shortlist(RepeatTheWinner):
    """Pilot entries try every setting on a seed of their own, and the best few are every entry's to choose from.

    An audited entry also follows `winner` on all its settings. That is set beside its result, and does not change it.
    """

    name = "shortlist"
    options = planning.OPTIONS
    chooses_from = "from a shortlist, "

    def plan(self, experiments: Sequence[PlannedExperiment], store: Store, sweep_file: str) -> list[Block]:
        extra = planning.plan(experiments, fixed_entries(store, sweep_file))
        for experiment in experiments:
            facts, settings = Shortlisting.of(experiment.block), winners.settings_by_entry(experiment.block)
            extra += runoff.plan(experiment, min(facts.size, max(settings.values())))
        return extra

    def expected_runs(self, block: Block) -> ExpectedRuns:
        facts = facts_of(block)
        entries = block.keys("compared")
        groups = values_by_cell(block, facts.per if facts else planning.default_grouping(block))
        group_of = dict(zip(entries, groups, strict=True))
        group_sizes = Counter(group_of.values())
        if facts is None:
            pilots = {group: min(size, planning.DEFAULT_PILOTS) for group, size in group_sizes.items()}
            facts = Shortlisting(source=block.label, size=planning.DEFAULT_SIZE, pilots=pilots)
        audited_runs = set(facts.audited)
        audited = {entry for entry, run_id in zip(entries, block.ids, strict=True) if run_id in audited_runs}
        settings = winners.settings_by_entry(block)
        size = self._runoff_size(block, min(facts.size, max(settings.values())))
        listed = {entry: min(facts.size, count) for entry, count in settings.items()}
        expected = winners.expected_of_searches(block, settings, listed, size)
        of_audits = winners.expected_of_searches(block, settings, settings, size) if audited else expected
        for cell, (entry, is_first_seed) in enumerate(zip(entries, block.is_first_seed(), strict=True)):
            if not (is_first_seed or audited):
                continue
            share = listed[entry] / settings[entry]
            if share == 1:  # it needs no pilot
                continue
            is_screened_apart = expected.extra[cell] > 0
            if entry in audited:
                # Beyond the screening, an audit has runs of its own for the settings that are not on the shortlist.
                expected.own[cell] += (1 - share) * of_audits.own[cell]
                expected.extra[cell] += (1 - share) * of_audits.extra[cell] if is_screened_apart else 0
            if is_first_seed:
                pilots_share = facts.pilots.get(group_of[entry], 0) / group_sizes[group_of[entry]]
                expected.extra[cell] += pilots_share * (1 - share if is_screened_apart else 1)
        return expected

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        facts = Shortlisting.of(block)
        wanted = WantedRuns()
        wanted.to_record.append(lambda: fix_entries(block, so_far.store, so_far.manifest.source))
        pilots = pilots_for(block, so_far.manifest)
        outcomes = {group: _outcome(pilot, so_far, wanted) for group, pilot in pilots.items()}
        group_of = dict(zip(block.keys("compared"), values_by_cell(block, facts.per), strict=True))
        indexes_of = dict(zip(settings_by_cell(block), block.keys("tuned"), strict=True))
        audited = set(facts.audited)
        for whole in searches(block, so_far.manifest):
            outcome = outcomes.get(group_of[whole.entry])
            blocked_by = missing_input(whole.candidates[0].reported[:1], so_far.manifest)
            if blocked_by is None and outcome is not None:
                blocked_by = outcome.blocked_by
            if outcome is not None and outcome.settings is None:
                search, is_over = whole, False
                any_shortlist = list(whole.screening)[: facts.size]
                wanted.placeholders |= dict.fromkeys(any_shortlist, Placeholder(list(whole.screening), blocked_by))
                whole.await_finalists(wanted, blocked_by)
            else:  # a group with few enough settings has no pilot
                listed = whole.among({indexes_of[name] for name in outcome.settings or ()}) if outcome else whole
                search = listed.as_recorded(so_far.store, so_far.done)
                is_over = search.want(so_far, wanted)
            if not _is_audited(whole, audited):
                continue
            audit = _audit_of(search, whole)
            if is_over:
                of_audit = WantedRuns()
                audit.want(so_far, of_audit)
                of_audit.last = of_audit.ids - wanted.ids
                of_audit.winners.clear()
                wanted.add(of_audit)
            else:
                wanted.placeholders |= dict.fromkeys(audit.screening, Placeholder(list(audit.screening), blocked_by))
        return wanted

    def check_stored(self, block: Block, manifest: Manifest) -> None:
        for part in [block, *(pilot.block for pilot in pilots_for(block, manifest).values())]:
            Shortlisting.of(part)
            if not part.select:
                raise ValueError(f"the shortlist of {part.label} is incomplete")
        super().check_stored(block, manifest)

    def evidence(self, block: Block, manifest: Manifest, choices: Choices, scores: Scores) -> Iterator[Evidence]:
        size, chosen = Shortlisting.of(block).size, set(choices.winners)
        for whole, listed in _searches_with_shortlists(block, manifest, choices):
            if listed:
                yield listed.as_chosen(chosen).evidence(scores)
                continue
            any_shortlist = replace(whole, candidates=whole.candidates[:size]).as_chosen(())
            unknown = any_shortlist.evidence({})
            screening = [run_id for run_id in any_shortlist.screening if manifest.runs[run_id][0].is_tuning]
            to_screen = len(screening) if any_shortlist.size else unknown.settings  # a pilot entry has those runs
            yield replace(unknown, first_round=[], last_round=[], tuning_to_come=unknown.tuning_to_come + to_screen)

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        choices = Choices()
        for pilot in pilots_for(block, manifest).values():
            choices.shortlisted += pilot.recorded(store) or []
        choices.winners = winners.recorded_winners(_shortlisted_searches(block, manifest, choices), store, done)
        return choices

    def restore(self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices) -> None:
        fix_entries(block, store, manifest.source)
        for pilot in pilots_for(block, manifest).values():
            shortlist = [run_id for run_id in choices.shortlisted if run_id in pilot.runs]
            if shortlist and pilot.recorded(store) is None:
                scores = pilot.scores(store, done)
                follows_from_them = pilot.settings_of(pilot.shortlist_from(scores)) == pilot.settings_of(shortlist)
                pilot.record(store, shortlist, scores if follows_from_them else {})
        winners.restore_winners(_shortlisted_searches(block, manifest, choices), store, done, choices.winners)


def _searches_with_shortlists(
    block: Block, manifest: Manifest, choices: Choices
) -> Iterator[tuple[Search, Search | None]]:
    """Each entry's search over all its settings, and the one over its shortlist, which is None until that is picked."""
    listed = {group: pilot.settings_of(choices.shortlisted) for group, pilot in pilots_for(block, manifest).items()}
    groups, names = values_by_cell(block, Shortlisting.of(block).per), settings_by_cell(block)
    for whole in searches(block, manifest):
        shortlist = listed.get(groups[whole.candidates[0].cell])
        settings = {own.setting for own in whole.candidates if shortlist is None or names[own.cell] in shortlist}
        yield whole, whole.among(settings) if settings else None


def _shortlisted_searches(block: Block, manifest: Manifest, choices: Choices) -> list[Search]:
    """The searches whose winners are reported."""
    return [listed for _, listed in _searches_with_shortlists(block, manifest, choices) if listed]


def _is_audited(whole: Search, audited: Container[str]) -> bool:
    return any(candidate.reported[0] in audited for candidate in whole.candidates)


def _audit_of(search: Search, whole: Search) -> Search:
    """The search over all of an entry's settings that chooses in the way that its own search does."""
    return replace(whole, size=search.size)


def audits(block: Block, manifest: Manifest, choices: Choices) -> Iterator[Search]:
    """The search over all settings of each audited entry. An experiment of another protocol has none."""
    facts = facts_of(block)
    if facts and facts.audited:
        audited, chosen = set(facts.audited), set(choices.winners)
        for whole, listed in _searches_with_shortlists(block, manifest, choices):
            if _is_audited(whole, audited):
                yield _audit_of((listed or whole).as_chosen(chosen), whole)


def facts_of(block: Block) -> Shortlisting | None:
    """An experiment's facts, or None if it follows another protocol."""
    return Shortlisting.of(block) if block.protocol == Shortlist.name else None


def _outcome(pilot: Pilot, so_far: SoFar, wanted: WantedRuns) -> _PilotOutcome:
    """A group's shortlist, or why there is none yet. For a new one, `wanted` gets the way to record it.

    A recorded shortlist stands until a run that it was picked without has finished.
    """
    unseen = pilot.unseen(so_far.store)
    recorded = pilot.recorded(so_far.store)
    if recorded is not None and all(so_far.is_over(run_id) and run_id not in so_far.done for run_id in unseen):
        return _PilotOutcome(pilot.settings_of(recorded))
    if not all(map(so_far.is_over, pilot.runs)):
        return _PilotOutcome(None)
    scores = pilot.scores(so_far.store, so_far.done)
    if 2 * len(scores) < len(pilot.runs):
        assert pilot.block.select
        too_few = (
            f"only {len(scores)} of {len(pilot.runs)} pilot runs have a {pilot.block.select['metric']}, and a "
            "shortlist needs half. Mend them and resume, or take the settings that fail out of `tune`"
        )
        return _PilotOutcome(None, missing_input(pilot.runs, so_far.manifest) or too_few)
    shortlist = pilot.shortlist_from(scores)
    of_finished = {run_id: scores.get(run_id) for run_id in pilot.runs if run_id in so_far.done}
    wanted.to_record.append(lambda: pilot.record(so_far.store, shortlist, of_finished))
    return _PilotOutcome(pilot.settings_of(shortlist))
