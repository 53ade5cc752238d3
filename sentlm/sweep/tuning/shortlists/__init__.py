"""The protocol `shortlist`: a pilot picks a few settings, and each entry then follows `winner` on those.

`planning` chooses the pilot's entries before any run, and `pilots` picks a shortlist from their results.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning import winners
from sentlm.sweep.tuning.interface import Choices, ExpectedRuns, Placeholder, PlannedExperiment, SoFar, WantedRuns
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
from sentlm.sweep.tuning.winners import RepeatTheWinner, Search, missing_input

__all__ = ["Pilot", "Shortlist", "Shortlisting", "facts_of", "pilots_for", "values_by_cell"]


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
    choice_in_words = "from a shortlist, on the first seed’s"  # noqa: RUF001

    def plan(self, experiments: Sequence[PlannedExperiment], store: Store, sweep_file: str) -> list[Block]:
        return planning.plan(experiments, fixed_entries(store, sweep_file))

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
        on_first_seed, on_later_seed, in_pilot = {}, {}, {}
        for entry, settings in winners.settings_by_entry(block).items():
            group, share = group_of[entry], min(1.0, facts.size / settings)
            on_first_seed[entry] = 1.0 if entry in audited else share
            # An audit's winner has repeats of its own unless it is on the shortlist.
            on_later_seed[entry] = (2 - share if entry in audited else 1) / settings
            in_pilot[entry] = facts.pilots.get(group, 0) / group_sizes[group] if share < 1 else 0.0
        is_first_seed = block.is_first_seed()
        return ExpectedRuns(
            [
                (on_first_seed if first else on_later_seed)[entry]
                for entry, first in zip(entries, is_first_seed, strict=True)
            ],
            [in_pilot[entry] if first else 0.0 for entry, first in zip(entries, is_first_seed, strict=True)],
        )

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        facts = Shortlisting.of(block)
        wanted = WantedRuns()
        wanted.to_record.append(lambda: fix_entries(block, so_far.store, so_far.manifest.source))
        pilots = pilots_for(block, so_far.manifest)
        outcomes = {group: _outcome(pilot, so_far, wanted) for group, pilot in pilots.items()}
        group_of = dict(zip(block.keys("compared"), values_by_cell(block, facts.per), strict=True))
        indexes_of = dict(zip(settings_by_cell(block), block.keys("tuned"), strict=True))
        audited = set(facts.audited)
        for whole in winners.searches(block):
            outcome = outcomes.get(group_of[whole.entry])
            first_seed_runs = list(whole.first_seed_runs)
            blocked_by = missing_input(first_seed_runs[:1], so_far.manifest)
            if blocked_by is None and outcome is not None:
                blocked_by = outcome.blocked_by
            later = Placeholder(first_seed_runs, blocked_by)
            is_over = False
            if outcome is None:  # its group has so few settings that it needs no pilot
                is_over = whole.want(so_far, wanted)
            elif outcome.settings is not None:
                is_over = whole.among({indexes_of[setting] for setting in outcome.settings}).want(so_far, wanted)
            else:
                wanted.placeholders |= dict.fromkeys(first_seed_runs[: facts.size], later)
                whole.await_winner(wanted, blocked_by)
            if audited.isdisjoint(first_seed_runs):
                continue
            if is_over:
                audit = WantedRuns()
                whole.want(so_far, audit)
                audit.last = audit.ids - wanted.ids
                wanted.add(audit)
            else:
                wanted.placeholders |= dict.fromkeys(first_seed_runs, later)
        return wanted

    def check_stored(self, block: Block, manifest: Manifest) -> None:
        for part in [block, *(pilot.block for pilot in pilots_for(block, manifest).values())]:
            Shortlisting.of(part)
            if not part.select:
                raise ValueError(f"the shortlist of {part.label} is incomplete")

    def contenders(self, block: Block, manifest: Manifest, choices: Choices) -> list[bool]:
        pilots = pilots_for(block, manifest)
        listed = {group: set(pilot.settings_of(choices.shortlisted)) for group, pilot in pilots.items()}
        cells = zip(values_by_cell(block, Shortlisting.of(block).per), settings_by_cell(block), strict=True)
        return [group not in listed or setting in listed[group] for group, setting in cells]

    def settings_compared(self, block: Block, settings: int) -> int:
        return min(settings, Shortlisting.of(block).size)

    def _shortlisted_searches(self, block: Block, manifest: Manifest, choices: Choices) -> Iterator[Search]:
        """Each entry's search over its shortlist, whose winner is the one that is reported."""
        cells = zip(block.keys("compared"), block.keys("tuned"), self.contenders(block, manifest, choices), strict=True)
        listed = {(entry, setting) for entry, setting, contends in cells if contends}
        for whole in winners.searches(block):
            yield whole.among({setting for setting in whole.repeats if (whole.entry, setting) in listed})

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        choices = Choices()
        for pilot in pilots_for(block, manifest).values():
            choices.shortlisted += pilot.recorded(store) or []
        choices.winners = winners.recorded_winners(self._shortlisted_searches(block, manifest, choices), store, done)
        return choices

    def restore(self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices) -> None:
        fix_entries(block, store, manifest.source)
        for pilot in pilots_for(block, manifest).values():
            shortlist = [run_id for run_id in choices.shortlisted if run_id in pilot.runs]
            if shortlist and pilot.recorded(store) is None:
                scores = pilot.scores(store, done)
                follows_from_them = pilot.settings_of(pilot.shortlist_from(scores)) == pilot.settings_of(shortlist)
                pilot.record(store, shortlist, scores if follows_from_them else {})
        winners.restore_winners(self._shortlisted_searches(block, manifest, choices), store, done, choices.winners)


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
