"""The pilot runs of a group of entries, the rule that picks a shortlist from them, and the records of both."""

import math
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from sentlm.sweep.identity import canonical
from sentlm.sweep.store.manifest import ABSENT, AxisIndexes, Block, Manifest, indexes_on
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning.searches import selection_scores
from sentlm.utils import atomic


@dataclass(kw_only=True)
class Shortlisting:
    """The `protocol_facts` of an experiment and of its pilot. A group is the entries that share one shortlist."""

    source: str
    """The experiment whose pilot gives the shortlists: this one, or another."""
    size: int
    per: list[str] = field(default_factory=list)
    """The parameters whose values make a group."""
    pilots: dict[str, int] = field(default_factory=dict)
    """How many of its own entries are pilots, by group."""
    balanced: bool = False
    """Whether the planner chose them. If not, the sweep names them."""
    audited: list[str] = field(default_factory=list)
    """A run of each entry that also tries every setting."""
    fixed: dict[str, list[str]] = field(default_factory=dict)
    """A run of each pilot or audited entry that the planner chose, by what it was asked for."""

    @classmethod
    def of(cls, block: Block) -> "Shortlisting":
        """A block's facts. Raises `ValueError` if they are damaged."""
        try:
            return msgspec.convert(block.protocol_facts, cls)
        except msgspec.ValidationError:
            raise ValueError(f"the shortlist of {block.label} is incomplete") from None


def values_by_cell(block: Block, names: Sequence[str]) -> list[str]:
    """For each cell, the values of some parameters as a JSON object, which is the same in any block that has them."""
    axes = [axis for axis in block.axes if axis.name in names]
    cells = list(indexes_on(axes, len(block.ids)))
    fixed = {name: block.params[name] for name in names if name in block.params}
    texts = {}
    for indexes in set(cells):
        varied = {axis.name: axis.values[index] for axis, index in zip(axes, indexes, strict=True) if index != ABSENT}
        texts[indexes] = canonical(fixed | varied)
    return [texts[indexes] for indexes in cells]


def settings_by_cell(block: Block) -> list[str]:
    """For each cell, its setting as a JSON object."""
    return values_by_cell(block, [axis.name for axis in block.axes if axis.role == "tuned"])


def _ranks(scores: Mapping[str, float], settings: Sequence[str], mode: str) -> dict[str, float]:
    """Each setting's rank, from 0 for the best. Equal scores share their mean rank, and no score comes last."""
    sign = 1 if mode == "min" else -1
    tied: dict[float, list[str]] = {}
    for setting in settings:
        lower_is_better = sign * scores[setting] if setting in scores else math.inf
        tied.setdefault(lower_is_better, []).append(setting)
    ranks: dict[str, float] = {}
    for score in sorted(tied):
        mean_rank = len(ranks) + (len(tied[score]) - 1) / 2
        ranks |= dict.fromkeys(tied[score], mean_rank)
    return ranks


def _lower_of_each(ranks: Sequence[float], others: Sequence[float]) -> list[float]:
    return [min(rank, other) for rank, other in zip(ranks, others, strict=True)]


def pick(scores: Sequence[Mapping[str, float]], settings: Sequence[str], size: int, mode: str) -> list[str]:
    """A few settings that serve all the pilot entries, from each one's validation scores.

    Each pick is the setting that most lowers the sum, over the entries, of the best rank picked so far. Once no
    setting lowers it, the rest are ranked anew. A tie goes to the lower sum of its own ranks, then to the first.
    """
    left = [setting for setting in settings if any(setting in of_entry for of_entry in scores)]
    picked: list[str] = []
    while left and len(picked) < size:
        by_entry = [_ranks(of_entry, left, mode) for of_entry in scores]
        ranks = {setting: [of_entry[setting] for of_entry in by_entry] for setting in left}
        reached = [math.inf] * len(scores)  # each entry's best rank among the picks
        while left and len(picked) < size:
            reached_with = {setting: _lower_of_each(reached, ranks[setting]) for setting in left}
            totals = {setting: (sum(reached_with[setting]), sum(ranks[setting])) for setting in left}
            best = min(totals, key=totals.__getitem__)
            if reached_with[best] == reached:
                break
            reached = reached_with[best]
            picked.append(best)
            left.remove(best)
    return picked


@dataclass
class Pilot:
    """The pilot runs of one group of entries."""

    block: Block
    runs: dict[str, tuple[AxisIndexes, str]] = field(default_factory=dict)
    """The entry and the setting of each."""

    @property
    def size(self) -> int:
        """How many settings it picks."""
        return Shortlisting.of(self.block).size

    def settings_of(self, run_ids: Collection[str]) -> list[str]:
        """The settings of those runs that are this pilot's."""
        return [self.runs[run_id][1] for run_id in run_ids if run_id in self.runs]

    def _record_path(self, store: Store) -> str:
        return str(store.winner(f"shortlist {canonical(self.block.select)} {self.size} {sorted(self.runs)}"))

    def recorded(self, store: Store) -> list[str] | None:
        """The shortlist on record, as a pilot run of each of its settings."""
        record = atomic.read_json(self._record_path(store))
        return None if record is None else list(record["shortlist"])

    def unseen(self, store: Store) -> set[str]:
        """The runs that had not finished when the shortlist on record was picked. All of them, if none is on record."""
        record = atomic.read_json(self._record_path(store)) or {}
        return self.runs.keys() - record.get("scores", {}).keys()

    def record(self, store: Store, shortlist: list[str], scores: Mapping[str, float | None]) -> bool:
        """Put a shortlist on record, with the score of each finished run that it rests on, or None for one without.

        It replaces only a shortlist that rests on fewer runs. False if another stays on record.
        """
        content = {"select": self.block.select, "scores": scores, "shortlist": shortlist}
        path = self._record_path(store)
        if not atomic.create_json(path, content) and not self.unseen(store).isdisjoint(scores):
            atomic.write_json(path, content)
        return self.recorded(store) == shortlist

    def scores(self, store: Store, done: Container[str]) -> dict[str, float]:
        """The validation score of each finished run that has one."""
        return selection_scores(self.block, store, [run_id for run_id in self.runs if run_id in done])

    def shortlist_from(self, scores: Mapping[str, float]) -> list[str]:
        """The shortlist that these scores give, as a pilot run of each of its settings."""
        assert self.block.select
        by_entry: dict[AxisIndexes, dict[str, float]] = {}
        run_of: dict[str, str] = {}
        for run_id, (entry, setting) in self.runs.items():
            run_of.setdefault(setting, run_id)
            if run_id in scores:
                by_entry.setdefault(entry, {})[setting] = scores[run_id]
        picked = pick(list(by_entry.values()), list(run_of), self.size, self.block.select["mode"])
        return [run_of[setting] for setting in picked]


def pilots_for(block: Block, manifest: Manifest) -> dict[str, Pilot]:
    """The pilots that give an experiment its shortlists, by group. A group with few enough settings has none."""
    facts = Shortlisting.of(block)
    by_group: dict[str, Pilot] = {}
    for pilot in manifest.blocks:
        if pilot.pilot_of == facts.source and not pilot.is_tuning:
            groups = values_by_cell(pilot, facts.per)
            cells = zip(pilot.ids, groups, pilot.keys("compared"), settings_by_cell(pilot), strict=True)
            for run_id, group, entry, setting in cells:
                by_group.setdefault(group, Pilot(pilot)).runs.setdefault(run_id, (entry, setting))
    return by_group


def _fixed_entries_path(store: Store, sweep_file: str) -> Path:
    # By the file's name alone, so that the record holds when the file moves or its archive is imported.
    return store.winner(f"pilots {Path(sweep_file).stem}")


def fixed_entries(store: Store, sweep_file: str) -> dict[str, list[list[str]]]:
    """The pilot and audited entries of a sweep's launches so far, oldest first, under `Shortlisting.fixed`'s keys."""
    return atomic.read_json(_fixed_entries_path(store, sweep_file)) or {}


def fix_entries(block: Block, store: Store, sweep_file: str) -> bool:
    """Put an experiment's pilot and audited entries on record, so that a larger grid keeps them."""
    fixed = Shortlisting.of(block).fixed
    recorded = fixed_entries(store, sweep_file)
    new = {key: ids for key, ids in fixed.items() if ids not in recorded.get(key, [])}
    if new:
        recorded |= {key: [*recorded.get(key, []), ids] for key, ids in new.items()}
        atomic.write_json(_fixed_entries_path(store, sweep_file), recorded)
    return True
