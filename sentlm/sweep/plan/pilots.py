"""Plans the `shortlist` protocol: groups an experiment's entries, and fixes its pilot and audited ones."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from sentlm.config.document import Key, Places
from sentlm.errors import InputError, unknown
from sentlm.sweep import identity
from sentlm.sweep.plan.grid import kept_cells, same_value
from sentlm.sweep.plan.sweep_file import ShortlistOptions
from sentlm.sweep.store.manifest import Axis, Block, Shortlisting
from sentlm.sweep.tuning import shortlists
from sentlm.utils.wording import pairs

EarlierEntries = Mapping[str, Sequence[Sequence[str]]]
"""As `shortlists.fixed_entries` gives them."""


@dataclass(eq=False)
class _Entry:
    values: dict[str, Any]
    cells: list[int] = field(default_factory=list)
    """Those of its first seed."""
    ids: list[str] = field(default_factory=list)
    settings: set[str] = field(default_factory=set)

    @property
    def can_run(self) -> bool:
        return not self.ids[0].startswith(identity.MISSING)


def _groups(block: Block, per: Sequence[str]) -> dict[str, list[_Entry]]:
    compared = [axis.name for axis in block.axes if axis.role == "compared"]
    groups, entries = shortlists.values_by_cell(block, per), shortlists.values_by_cell(block, compared)
    settings = shortlists.settings_by_cell(block)
    found: dict[str, dict[str, _Entry]] = {}
    for cell, seed in enumerate(block.keys("replicated")):
        if any(seed):
            continue
        group = found.setdefault(groups[cell], {})
        if entries[cell] not in group:
            group[entries[cell]] = _Entry(orjson.loads(entries[cell]))
        entry = group[entries[cell]]
        entry.cells.append(cell)
        entry.ids.append(block.ids[cell])
        entry.settings.add(settings[cell])
    return {name: list(group.values()) for name, group in found.items()}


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


def _as_before(entries: Sequence[_Entry], earlier: Sequence[Sequence[str]]) -> list[_Entry] | None:
    """The oldest choice on record whose entries are all still in the grid."""
    entry_of = {run_id: entry for entry in reversed(entries) for run_id in entry.ids}
    for ids in earlier:
        if all(run_id in entry_of for run_id in ids):
            return [entry_of[run_id] for run_id in ids]
    return None


def _group_in_words(group: str) -> str:
    values = orjson.loads(group)
    return f"the entries with {pairs(values)}" if values else "the entries"


class ShortlistPlanner:
    """For one experiment, whose block has its ids."""

    def __init__(self, block: Block, options: ShortlistOptions, places: Places, earlier: EarlierEntries) -> None:
        self._block, self._options, self._places, self._earlier = block, options, places, earlier
        self._key: Key = ("experiments", block.label, "shortlist")
        self._compared = [axis.name for axis in block.axes if axis.role == "compared"]
        self._fixed: dict[str, list[str]] = {}
        self.pilot_cells: list[int] = []
        if any(axis.role == "replicated" and len(axis.values) > shortlists.PILOT_SEED for axis in block.axes):
            raise places.error(
                ("experiments", block.label, "repeats"),
                f"seed {shortlists.PILOT_SEED} is the pilot's, so `shortlist` takes at most that many repeats.",
            )

    def _error(self, key: str, problem: str | InputError) -> InputError:
        return self._places.error((*self._key, key), problem)

    def with_own_pilot(self) -> Shortlisting:
        options = self._options
        per = shortlists.default_grouping(self._block) if options.per is None else options.per
        per = [per] if isinstance(per, str) else per
        for name in per:
            if name not in self._compared and name not in self._block.params:
                raise self._error("per", unknown("compared axis", name, self._compared))
        groups = self._checked_groups(per)
        piloted = {name: entries for name, entries in groups.items() if len(entries[0].settings) > options.size}
        pilots = self._choose("pilots", options.pilots, piloted, {})
        for group, entries in pilots.items():
            if not entries:
                raise self._error("pilots", f"none of {_group_in_words(group)} is a pilot. Name one of them too.")
        self.pilot_cells = [cell for entries in pilots.values() for entry in entries for cell in entry.cells]
        return Shortlisting(
            source=self._block.label,
            size=options.size,
            per=per,
            pilots={group: len(entries) for group, entries in pilots.items()},
            balanced=isinstance(options.pilots, int),
            audited=self._audited(piloted, pilots),
            fixed=self._fixed,
        )

    def borrowing(self, lenders: Mapping[str, Block]) -> Shortlisting:
        """`lenders` are the sweep's experiments that have a pilot of their own."""
        name = str(self._options.source)
        for key in ("size", "pilots", "per"):
            if key in self._options.model_fields_set:
                raise self._error(key, f"the shortlists are those of {name}, so set it there. Remove it here.")
        if not lenders:
            raise self._error("from", "no other experiment of this sweep makes a shortlist. Include one that does.")
        if name not in lenders:
            raise self._error("from", unknown("experiment with a pilot", name, lenders))
        theirs = lenders[name].shortlisting
        assert theirs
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
        chosen = self._choose("audit", self._options.audit, groups, pilots)
        return [entry.ids[0] for entries in chosen.values() for entry in entries]

    def _choose(
        self,
        key: str,
        asked: int | list[dict[str, Any]],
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
        found = [
            entry
            for entries in groups.values()
            for entry in entries
            if all(same_value(entry.values.get(name), value) for name, value in rule.items())
        ]
        if groups and not found:
            raise self._error(key, f"no entry has {pairs(rule)}. Correct or remove it.")
        return found


def pilot_block(block: Block, cells: Sequence[int], params: dict[str, Any]) -> Block:
    """Some cells of an experiment, on the pilot's seed if the stage takes a seed. It has no ids yet.

    `params` are the fixed parameters as the sweep gives them.
    """
    wanted = set(cells)
    keep = [cell in wanted for cell in range(len(block.ids))]
    axes = [kept_cells(axis, keep) for axis in block.axes if axis.name != "seed" or axis.role == "tuned"]
    takes_seed = len(axes) < len(block.axes) or "seed" in block.params
    axes = [axis for axis in axes if axis.values]
    if takes_seed and all(axis.name != "seed" for axis in axes):
        axes.append(Axis(name="seed", role="replicated", values=[shortlists.PILOT_SEED], index=[0] * len(wanted)))
        params = {name: value for name, value in params.items() if name != "seed"}
    return replace(
        block,
        experiment=None,
        pilot_of=block.label,
        protocol="full",
        params=dict(params),
        axes=axes,
        ids=[],
        requirement_index=[],
    )
