"""Narrows a launch to the cells that follow from the settings chosen for earlier steps.

A later step is planned for every setting of the steps before it. Of the cells that differ only in those settings, one
is kept: that of the chosen settings or, until there are any, a stand-in. What is left is a manifest like any other, so
neither the protocols nor the report need know of pipelines.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sentlm.sweep.store.manifest import ABSENT, AxisIndexes, Block, Manifest, Requirements, indexes_on
from sentlm.sweep.tuning.interface import Placeholder, WantedRuns

ChosenSettings = Mapping[AxisIndexes, AxisIndexes | str]
"""By entry: its chosen setting, or else why none can be chosen. While it may still come, it is absent or empty."""
Choose = Callable[[Block, Manifest], ChosenSettings]
"""Gives the chosen settings of a narrowed block of a manifest."""
_CHOSEN, _OPEN, _PASSED_OVER = range(3)


class _Standing(NamedTuple):
    """How a cell stands to some choices. It stands to several as it does to the worst."""

    rank: int
    blocked_by: str = ""


_IS_CHOSEN, _IS_OPEN, _IS_PASSED_OVER = _Standing(_CHOSEN), _Standing(_OPEN), _Standing(_PASSED_OVER)


@dataclass
class Narrowed:
    """A launch with one cell for each run that its later steps will do."""

    manifest: Manifest
    stand_ins: dict[str, Placeholder] = field(default_factory=dict)
    """Its runs that only hold the place of those that a later choice will name."""

    def holding_back(self, wanted: WantedRuns) -> WantedRuns:
        """What the protocols want of this manifest, with each stand-in counted and not started."""
        for run_id in (wanted.ids | wanted.placeholders.keys()) & self.stand_ins.keys():
            wanted.ids.discard(run_id)
            wanted.placeholders[run_id] = self.stand_ins[run_id]
        return wanted


def has_any(manifest: Manifest) -> bool:
    """Whether any of a launch's experiments waits for another's tuning."""
    return any(block.earlier_settings for block in manifest.blocks)


def awaited(manifest: Manifest, experiments: Sequence[str]) -> set[str]:
    """The experiments whose tuning these wait for, and those between."""
    earlier = {block.label: block.earlier_cells for block in manifest.experiments}
    names, newest = set[str](), set(experiments)
    while newest:
        newest = {name for later in newest for name in earlier.get(later, ())} - names
        names |= newest
    return names


def with_awaited(manifest: Manifest, experiments: Collection[str]) -> set[str]:
    """These experiments, and those that are `awaited` by them."""
    return {*experiments, *awaited(manifest, list(experiments))}


def alike_cells(block: Block) -> list[list[int]]:
    """A block's cells, in groups that differ only in the settings of earlier steps. One of each group is run."""
    groups: dict[AxisIndexes, list[int]] = {}
    own_axes = (axis for axis in block.axes if axis.name not in block.earlier_settings)
    for cell, key in enumerate(indexes_on(own_axes, len(block.ids))):
        groups.setdefault(key, []).append(cell)
    return list(groups.values())


def _of_cells(block: Block, cells: Sequence[int]) -> Block:
    """The block of these cells, without the axes that stand for the settings of earlier steps."""
    axes = [axis for axis in block.axes if axis.name not in block.earlier_settings]
    return replace(block, axes=axes, earlier_settings=[], earlier_cells={}).of_cells(cells)


class _Narrowing:
    """Goes through a launch's steps, each after those that it needs."""

    def __init__(self, manifest: Manifest, choose: Choose) -> None:
        self._manifest, self._choose = manifest, choose
        self._by_name = {block.label: block for block in manifest.experiments}
        self._narrowed: dict[Block, Block] = {}
        self._to_earlier: dict[Block, list[_Standing]] = {}
        self._to_all: dict[Block, list[_Standing]] = {}
        self._stand_ins: dict[str, Placeholder] = {}
        self._real: set[str] = set()
        """The runs of the chosen cells of later steps. Another cell may have the same run as a stand-in."""

    def _to_earlier_steps(self, block: Block) -> list[_Standing]:
        """How each cell stands to the choices of earlier steps."""
        if block not in self._to_earlier:
            standings = [_IS_CHOSEN] * len(block.ids)
            for name, cells in block.earlier_cells.items():
                theirs = self.standings(self._by_name[name])
                standings = [
                    own if cell == ABSENT else max(own, theirs[cell])
                    for own, cell in zip(standings, cells, strict=True)
                ]
            self._to_earlier[block] = standings
        return self._to_earlier[block]

    def standings(self, block: Block) -> list[_Standing]:
        """How each cell of an experiment stands to its own choices, and to those of earlier steps."""
        if block not in self._to_all:
            self._to_all[block] = self._to_earlier_steps(block)
            if block.select and any(axis.role == "tuned" for axis in block.axes):
                self._to_all[block] = self._with_own_choices(block)
        return self._to_all[block]

    def _with_own_choices(self, block: Block) -> list[_Standing]:
        own = [other for other in self._manifest.blocks if other.for_experiment == block.label]
        for other in own:
            self._narrow(other)
        chosen = self._choose(self._narrowed[block], self._with_narrowed_blocks())
        compared = (axis for axis in block.axes if axis.role == "compared" and axis.name not in block.earlier_settings)
        entries = indexes_on(compared, len(block.ids))

        def standing(to_earlier: _Standing, entry: AxisIndexes, setting: AxisIndexes) -> _Standing:
            if to_earlier != _IS_CHOSEN:
                return to_earlier
            choice = chosen.get(entry, "")
            if isinstance(choice, str):
                return _Standing(_OPEN, f"{block.label} has no chosen setting: {choice}") if choice else _IS_OPEN
            return _IS_CHOSEN if choice == setting else _IS_PASSED_OVER

        return list(map(standing, self._to_earlier_steps(block), entries, block.keys("tuned")))

    def _narrow(self, block: Block) -> None:
        if block in self._narrowed or not block.earlier_settings:
            self._narrowed.setdefault(block, block)
            return
        standings, kept = self._to_earlier_steps(block), []
        for alike in alike_cells(block):
            cell = min(alike, key=standings.__getitem__)
            rank, blocked_by = standings[cell]
            if rank == _CHOSEN:
                self._real.add(block.ids[cell])
            elif rank == _OPEN:
                possible = [block.ids[other] for other in alike if standings[other].rank == _OPEN]
                self._stand_ins[block.ids[cell]] = Placeholder(possible, blocked_by or None)
            if rank != _PASSED_OVER:
                kept.append(cell)
        self._narrowed[block] = _of_cells(block, kept)

    def _with_narrowed_blocks(self) -> Manifest:
        return replace(self._manifest, blocks=[self._narrowed.get(block, block) for block in self._manifest.blocks])

    def finish(self) -> Narrowed:
        manifest = self._manifest
        planned = [block for block in manifest.blocks if not block.is_derived]
        for block in planned:
            self._narrow(block)
        self._real.update(run_id for block in planned if not block.earlier_settings for run_id in block.ids)
        stand_ins = {run_id: like for run_id, like in self._stand_ins.items() if run_id not in self._real}
        if derived := [block for block in manifest.blocks if block.is_derived]:
            self._narrow_derived(derived, stand_ins)
        return Narrowed(self._with_narrowed_blocks(), stand_ins)

    def _narrow_derived(self, derived: Sequence[Block], stand_ins: dict[str, Placeholder]) -> None:
        """Keep the derived runs that a kept cell needs. Those that only stand-ins need are stand-ins too."""
        manifest = self._manifest
        index_of = {
            run_id: index for block in derived for run_id, index in zip(block.ids, block.requirement_index, strict=True)
        }
        seen: set[int] = set()

        def needed_by(index: int) -> list[str]:
            if index in seen:
                return []
            seen.add(index)
            direct = [run_id for run_id in manifest.requirements[index].needs.values() if run_id in index_of]
            return [*direct, *(above for run_id in direct for above in needed_by(index_of[run_id]))]

        cells = [
            cell for block in self._narrowed.values() for cell in zip(block.ids, block.requirement_index, strict=True)
        ]
        kept = {needed for run_id, index in cells if run_id not in stand_ins for needed in needed_by(index)}
        for run_id, index in cells:
            for needed in set(needed_by(index)) - kept - self._real:
                stand_ins[needed] = Placeholder([needed], stand_ins[run_id].blocked_by)
                kept.add(needed)
        for block in derived:
            self._narrowed[block] = _of_cells(block, [cell for cell, run_id in enumerate(block.ids) if run_id in kept])


def narrowed(manifest: Manifest, choose: Choose) -> Narrowed:
    """A launch as these choices leave it."""
    return _Narrowing(manifest, choose).finish() if has_any(manifest) else Narrowed(manifest)


def before_any_choice(manifest: Manifest) -> Manifest:
    """A launch whose later steps have only stand-ins, and so as many cells as they will have runs."""
    return narrowed(manifest, lambda block, of_block: {}).manifest


def standing_alone(narrowed: Manifest) -> Manifest:
    """A narrowed manifest without the requirements of the cells that it has lost, which name runs that it lacks."""
    used = {index for block in narrowed.blocks for index in block.requirement_index}
    requirements = [own if index in used else Requirements() for index, own in enumerate(narrowed.requirements)]
    return replace(narrowed, blocks=[block for block in narrowed.blocks if block.ids], requirements=requirements)


def passed_over(manifest: Manifest, choose: Choose) -> set[str]:
    """The runs whose output has no use, since tuning has chosen another setting or used them only to choose.

    They are those of commands and functions with an output, and of any stage that is a step of a pipeline.
    """
    narrowing, steps = _Narrowing(manifest, choose), awaited(manifest, [block.label for block in manifest.experiments])
    unused, in_use = set[str](), set[str]()
    for block in manifest.blocks:
        if block.is_derived:
            continue
        if not (block.has_output or block.earlier_settings or block.for_experiment in steps):
            in_use.update(block.ids)
        elif block.experiment is None:
            unused.update(block.ids)
        else:
            for run_id, standing in zip(block.ids, narrowing.standings(block), strict=True):
                (unused if standing == _IS_PASSED_OVER else in_use).add(run_id)
    kept = narrowing.finish().manifest
    unused.update(run_id for block in manifest.blocks if block.is_derived for run_id in block.ids)
    return unused - in_use - {run_id for block in kept.blocks if block.is_derived for run_id in block.ids}
