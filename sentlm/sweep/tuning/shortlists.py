"""The pilots of the `shortlist` protocol, the rule that picks a shortlist from them, and the records of both."""

import math
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sentlm.sweep.identity import canonical
from sentlm.sweep.store.manifest import ABSENT, Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning.winners import AxisPlaces, selection_scores
from sentlm.utils import atomic

PILOT_SEED = 1000
DEFAULT_PILOTS = 4
DEFAULT_SIZE = 4
DEFAULT_GROUPING = "dataset"


def default_grouping(block: Block) -> list[str]:
    return [axis.name for axis in block.axes if axis.role == "compared" and axis.name == DEFAULT_GROUPING]


def values_by_cell(block: Block, names: Sequence[str]) -> list[str]:
    """For each cell, the values of some parameters as a JSON object, which is the same in any block that has them."""
    axes = [axis for axis in block.axes if axis.name in names]
    places = list(zip(*(axis.index for axis in axes), strict=True)) if axes else [()] * len(block.ids)
    fixed = {name: block.params[name] for name in names if name in block.params}
    texts = {}
    for each in set(places):
        varied = {axis.name: axis.values[at] for axis, at in zip(axes, each, strict=True) if at != ABSENT}
        texts[each] = canonical(fixed | varied)
    return [texts[each] for each in places]


def settings_by_cell(block: Block) -> list[str]:
    return values_by_cell(block, [axis.name for axis in block.axes if axis.role == "tuned"])


def _ranks(scores: Mapping[str, float], settings: Sequence[str], mode: str) -> dict[str, float]:
    """From 0 for the best. Equal scores share their mean rank, and a setting with no score comes last."""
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
    runs: dict[str, tuple[AxisPlaces, str]] = field(default_factory=dict)
    """The entry and the setting of each."""

    @property
    def size(self) -> int:
        assert self.block.shortlisting
        return self.block.shortlisting.size

    def settings_of(self, run_ids: Collection[str]) -> list[str]:
        return [self.runs[run_id][1] for run_id in run_ids if run_id in self.runs]

    def _record_path(self, store: Store) -> str:
        # Whether a run is done is no part of the key, so a failed run that finishes later changes no choice.
        return str(store.winner(f"shortlist {canonical(self.block.select)} {self.size} {sorted(self.runs)}"))

    def recorded(self, store: Store) -> list[str] | None:
        """The shortlist on record, as a pilot run of each of its settings."""
        record = atomic.read_json(self._record_path(store))
        return None if record is None else list(record["shortlist"])

    def record(self, store: Store, shortlist: list[str], scores: Mapping[str, float]) -> bool:
        content = {"select": self.block.select, "scores": scores, "shortlist": shortlist}
        atomic.create_json(self._record_path(store), content)
        return self.recorded(store) == shortlist

    def scores(self, store: Store, done: Container[str]) -> dict[str, float]:
        return selection_scores(self.block, store, [run_id for run_id in self.runs if run_id in done])

    def shortlist_from(self, scores: Mapping[str, float]) -> list[str]:
        assert self.block.select
        by_entry: dict[AxisPlaces, dict[str, float]] = {}
        run_of: dict[str, str] = {}
        for run_id, (entry, setting) in self.runs.items():
            run_of.setdefault(setting, run_id)
            if run_id in scores:
                by_entry.setdefault(entry, {})[setting] = scores[run_id]
        picked = pick(list(by_entry.values()), list(run_of), self.size, self.block.select["mode"])
        return [run_of[setting] for setting in picked]


def pilots_for(block: Block, manifest: Manifest) -> dict[str, Pilot]:
    """The pilots that give an experiment its shortlists, by group. A group with few enough settings has none."""
    assert block.shortlisting
    found: dict[str, Pilot] = {}
    for pilot in manifest.blocks:
        if pilot.pilot_of == block.shortlisting.source:
            groups = values_by_cell(pilot, block.shortlisting.per)
            cells = zip(pilot.ids, groups, pilot.keys("compared"), settings_by_cell(pilot), strict=True)
            for run_id, group, entry, setting in cells:
                found.setdefault(group, Pilot(pilot)).runs.setdefault(run_id, (entry, setting))
    return found


def _fixed_entries_path(store: Store, sweep_file: str) -> Path:
    # By the file's name alone, so that the record holds when the file moves or its archive is imported.
    return store.winner(f"pilots {Path(sweep_file).stem}")


def fixed_entries(store: Store, sweep_file: str) -> dict[str, list[list[str]]]:
    """The pilot and audited entries of a sweep's launches so far, oldest first, under `Shortlisting.fixed`'s keys."""
    return atomic.read_json(_fixed_entries_path(store, sweep_file)) or {}


def fix_entries(block: Block, store: Store, sweep_file: str) -> bool:
    """Put an experiment's pilot and audited entries on record, so that a larger grid keeps them."""
    assert block.shortlisting
    recorded = fixed_entries(store, sweep_file)
    new = {key: ids for key, ids in block.shortlisting.fixed.items() if ids not in recorded.get(key, [])}
    if new:
        recorded |= {key: [*recorded.get(key, []), ids] for key, ids in new.items()}
        atomic.write_json(_fixed_entries_path(store, sweep_file), recorded)
    return True
