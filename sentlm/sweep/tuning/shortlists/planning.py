"""Plans the protocol `shortlist`: groups an experiment's entries, and chooses its pilot and audited ones."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

import orjson

from sentlm.config.rules import Count, Rule
from sentlm.errors import InputError, unknown
from sentlm.sweep import identity
from sentlm.sweep.store.manifest import FOLD, Block
from sentlm.sweep.tuning import runoff
from sentlm.sweep.tuning.interface import PlannedExperiment
from sentlm.sweep.tuning.shortlists.pilots import Shortlisting, settings_by_cell, values_by_cell
from sentlm.utils.wording import pairs

DEFAULT_PILOTS = 4
DEFAULT_SIZE = 4
DEFAULT_GROUPING = "dataset"

EntryRules = list[dict[str, Any]]
"""Entries, named by some of their axis values."""
OPTIONS = {
    "size": Count,
    "pilots": Count | EntryRules,
    "per": str | list[str] | None,
    "audit": Annotated[int, Rule(ge=0)] | EntryRules,
    "from": str | None,
    **runoff.OPTIONS,
}
"""The keys under `shortlist` in an experiment. docs/tuning.md explains them."""
EarlierEntries = Mapping[str, Sequence[Sequence[str]]]
"""The entries that earlier launches chose, as `pilots.fixed_entries` gives them."""


def plan(experiments: Sequence[PlannedExperiment], earlier: EarlierEntries) -> list[Block]:
    """Give each experiment's block its `Shortlisting`. Returns the blocks of pilot runs."""
    borrowers = [experiment for experiment in experiments if experiment.options.get("from") is not None]
    lenders = [experiment for experiment in experiments if experiment not in borrowers]
    pilots = []
    for experiment in lenders:
        facts, pilot_cells = _ShortlistPlanner(experiment, earlier).with_own_pilot()
        experiment.block.protocol_facts = asdict(facts)
        if pilot_cells:
            pilots.append(experiment.pilot_block(pilot_cells, runoff.FIRST_TUNING_SEED))
    for experiment in borrowers:
        facts = _ShortlistPlanner(experiment, earlier).borrowing(
            {lender.block.label: lender.block for lender in lenders}
        )
        experiment.block.protocol_facts = asdict(facts)
    return pilots


def default_grouping(block: Block) -> list[str]:
    """The axes that make a group where the sweep gives no `per`."""
    per = [axis.name for axis in block.axes if axis.role == "compared" and axis.name == DEFAULT_GROUPING]
    return _within_folds(block, per)


def _within_folds(block: Block, per: list[str]) -> list[str]:
    """The axes of a group, with that of the folds. One fold's validation documents are another's test documents."""
    return [*per, FOLD] if block.folded and FOLD not in per else per


@dataclass(eq=False)
class _Entry:
    """One combination of the compared axes, with its runs on the first seed."""

    values: dict[str, Any]
    cells: list[int] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    settings: set[str] = field(default_factory=set)

    @property
    def can_run(self) -> bool:
        return not self.ids[0].startswith(identity.MISSING)


def _groups(block: Block, per: Sequence[str]) -> dict[str, list[_Entry]]:
    """A block's entries, by the JSON of their values of `per`."""
    compared = [axis.name for axis in block.axes if axis.role == "compared"]
    groups, entries = values_by_cell(block, per), values_by_cell(block, compared)
    settings = settings_by_cell(block)
    by_group: dict[str, dict[str, _Entry]] = {}
    for cell, is_first_seed in enumerate(block.is_first_seed()):
        if not is_first_seed:
            continue
        group = by_group.setdefault(groups[cell], {})
        if entries[cell] not in group:
            group[entries[cell]] = _Entry(orjson.loads(entries[cell]))
        entry = group[entries[cell]]
        entry.cells.append(cell)
        entry.ids.append(block.ids[cell])
        entry.settings.add(settings[cell])
    return {name: list(group.values()) for name, group in by_group.items()}


def _balanced(entries: Sequence[_Entry], count: int, taken: Sequence[_Entry]) -> list[_Entry]:
    """Entries, besides those `taken`, that use each axis's values as evenly as they can.

    A repeated value counts for more on an axis with more values. A hash breaks ties, so the grid's order favours none.
    """
    names = sorted({name for entry in entries for name in entry.values})
    texts = {entry: [identity.canonical(entry.values.get(name)) for name in names] for entry in entries}
    weights = [len(set(column)) for column in zip(*texts.values(), strict=True)]
    used = Counter(pair for entry in taken for pair in enumerate(texts[entry]))
    runnable = [entry for entry in entries if entry.can_run] or entries
    left = sorted(runnable, key=lambda entry: hashlib.sha256(identity.canonical(entry.values).encode()).digest())

    def repetition(entry: _Entry) -> int:
        return sum(weights[axis] * used[axis, text] for axis, text in enumerate(texts[entry]))

    chosen = list(taken)
    while len(chosen) < len(taken) + count:
        known = {entry.ids[0] for entry in chosen}  # two names may mean one entry
        left = [entry for entry in left if entry.ids[0] not in known]
        if not left:
            break
        best = min(left, key=repetition)
        used.update(enumerate(texts[best]))
        chosen.append(best)
    return chosen[len(taken) :]


def _lasting_part(run_id: str) -> str:
    """The half of a run's id that stays when its stage's code changes."""
    return run_id[-identity.LENGTH // 2 :]


def _as_before(entries: Sequence[_Entry], earlier: Sequence[Sequence[str]]) -> list[_Entry] | None:
    """The oldest choice on record whose entries are all still in the grid."""
    entry_of = {_lasting_part(run_id): entry for entry in reversed(entries) for run_id in entry.ids}
    for ids in earlier:
        if all(_lasting_part(run_id) in entry_of for run_id in ids):
            return [entry_of[_lasting_part(run_id)] for run_id in ids]
    return None


def _group_in_words(group: str) -> str:
    values = orjson.loads(group)
    return f"the entries with {pairs(values)}" if values else "the entries"


class _ShortlistPlanner:
    """Makes the `Shortlisting` of one experiment."""

    def __init__(self, experiment: PlannedExperiment, earlier: EarlierEntries) -> None:
        self._experiment, self._earlier = experiment, earlier
        self._block, self._options = experiment.block, experiment.options
        self._compared = [axis.name for axis in self._block.axes if axis.role == "compared"]
        self._fixed: dict[str, list[str]] = {}

    def _error(self, key: str, problem: str | InputError) -> InputError:
        return self._experiment.error(("shortlist", key), problem)

    def with_own_pilot(self) -> tuple[Shortlisting, list[int]]:
        """The facts of an experiment that makes its own shortlists, and the cells that its pilot runs."""
        size = self._options.get("size", DEFAULT_SIZE)
        asked_pilots = self._options.get("pilots", DEFAULT_PILOTS)
        per = self._options.get("per")
        if per is None:
            per = default_grouping(self._block)
        else:
            per = _within_folds(self._block, [per] if isinstance(per, str) else per)
        for name in per:
            if name not in self._compared and name not in self._block.params:
                raise self._error("per", unknown("compared axis", name, self._compared))
        groups = self._checked_groups(per)
        piloted = {name: entries for name, entries in groups.items() if len(entries[0].settings) > size}
        pilots = self._choose("pilots", asked_pilots, piloted, {})
        for group, entries in pilots.items():
            if not entries:
                raise self._error("pilots", f"none of {_group_in_words(group)} is a pilot. Name one of them too.")
        facts = Shortlisting(
            source=self._block.label,
            size=size,
            per=per,
            pilots={group: len(entries) for group, entries in pilots.items()},
            balanced=isinstance(asked_pilots, int),
            audited=self._audited(piloted, pilots),
            fixed=self._fixed,
        )
        return facts, [cell for entries in pilots.values() for entry in entries for cell in entry.cells]

    def borrowing(self, lenders: Mapping[str, Block]) -> Shortlisting:
        """The facts of an experiment that takes its shortlists `from` one of `lenders`, which make their own."""
        name = self._options["from"]
        for key in ("size", "pilots", "per"):
            if key in self._options:
                raise self._error(key, f"the shortlists are those of {name}, so set it there. Remove it here.")
        if not lenders:
            raise self._error("from", "no other experiment of this sweep makes a shortlist. Include one that does.")
        if name not in lenders:
            raise self._error("from", unknown("experiment with a pilot", name, lenders))
        theirs = Shortlisting.of(lenders[name])
        groups, their_groups = self._checked_groups(theirs.per), _groups(lenders[name], theirs.per)
        for group, entries in groups.items():
            who = _group_in_words(group)
            if group not in their_groups:
                raise self._error("from", f"{name} has no shortlist for {who}. Add such entries to its grid.")
            if entries[0].settings != their_groups[group][0].settings:
                raise self._error("from", f"{who} have other settings than in {name}. Give both the same `tune`.")
        piloted = {group: entries for group, entries in groups.items() if group in theirs.pilots}
        audited = self._audited(piloted, {})
        return Shortlisting(source=name, size=theirs.size, per=theirs.per, audited=audited, fixed=self._fixed)

    def _checked_groups(self, per: Sequence[str]) -> dict[str, list[_Entry]]:
        groups = _groups(self._block, per)
        for first, *others in groups.values():
            for other in others:
                if other.settings != first.settings:
                    raise self._error(
                        "per",
                        f"{pairs(first.values)} and {pairs(other.values)} would share a shortlist, and have different "
                        "settings. Add an axis that tells them apart to `shortlist.per`, or change `exclude`.",
                    )
        return groups

    def _audited(self, groups: Mapping[str, list[_Entry]], pilots: Mapping[str, list[_Entry]]) -> list[str]:
        chosen = self._choose("audit", self._options.get("audit", 0), groups, pilots)
        return [entry.ids[0] for entries in chosen.values() for entry in entries]

    def _choose(
        self,
        key: str,
        asked: int | EntryRules,
        groups: Mapping[str, list[_Entry]],
        taken: Mapping[str, list[_Entry]],
    ) -> dict[str, list[_Entry]]:
        """For each group, the entries that `pilots` or `audit` names or counts."""
        if isinstance(asked, list):
            named = {entry for rule in asked for entry in self._matching(key, rule, groups)}
            return {group: [entry for entry in entries if entry in named] for group, entries in groups.items()}
        chosen = {}
        for group, entries in groups.items():
            name, others = f"{self._block.label} {key} {asked} {group}", taken.get(group, [])
            free = [entry for entry in entries if entry not in others]
            chosen[group] = _as_before(free, self._earlier.get(name, ())) or _balanced(entries, asked, others)
            if chosen[group] and all(entry.can_run for entry in chosen[group]):
                self._fixed[name] = [entry.ids[0] for entry in chosen[group]]
        return chosen

    def _matching(self, key: str, rule: dict[str, Any], groups: Mapping[str, list[_Entry]]) -> list[_Entry]:
        for name in rule:
            if name not in self._compared:
                raise self._error(key, unknown("compared axis", name, self._compared))
        matching = [
            entry
            for entries in groups.values()
            for entry in entries
            if all(identity.same_value(entry.values.get(name), value) for name, value in rule.items())
        ]
        if groups and not matching:
            raise self._error(key, f"no entry has {pairs(rule)}. Correct or remove it.")
        return matching
