"""Divides a block into groups of runs that have one price, so that 100,000 runs need a few hundred look-ups."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sentlm.sweep.state import trial
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.work import Work

if TYPE_CHECKING:
    from sentlm.sweep.catalogue import Catalogue


@dataclass(kw_only=True)
class Group:
    """Cells of one block that are of one kind and have the same work."""

    block: Block
    cells: list[int]
    work: Work | None = None
    """None if the stage does not say. Such a run is one unit."""
    siblings: int = 1
    """How many runs share that work, in one pass."""
    declared_bytes: Callable[[int], int | None] | None = None
    """Gives the size of a cell's artifact, where its stage knows it. None if the runs leave no artifact."""

    @cached_property
    def cost_params(self) -> dict[str, Any]:
        """The values of the stage's `costs`, which make the runs' kind."""
        params = self.block.params_of(self.cells[0])
        return {name: params.get(name) for name in self.block.costs}

    @cached_property
    def pace_params(self) -> dict[str, Any]:
        """Those of `cost_params` that set the time of one unit. With the details in `Work`, they are the pace key."""
        of_size = self.work.size_params if self.work else ()
        return {name: value for name, value in self.cost_params.items() if name not in of_size}

    @cached_property
    def representatives(self) -> list[int]:
        """The first cell for each of the different `Requirements` that the cells have."""
        return [cells[0] for cells in _by_requirements(self.block, self.cells).values()]


def by_kind(block: Block) -> list[Group]:
    """One group for each kind of run. It needs only the manifest, and none of the sweep's code."""
    return [Group(block=block, cells=cells) for cells in trial.kinds(block)]


def by_work(block: Block, manifest: Manifest, catalogue: "Catalogue") -> list[Group]:
    """The groups, with the work and the sizes that their stage declares. The plan's code must be in use."""
    from sentlm.sweep import adapters, targets
    from sentlm.sweep.stage import Stage  # pydantic, which `status` does without

    adapter = adapters.adapt(targets.load(block.target), block.target)
    stage = adapter.model or Stage
    groups = by_kind(block)
    if not adapter.takes_context:  # it is given no folder for an artifact
        return groups
    if stage.amount_of_work is not Stage.amount_of_work:
        groups = [group for kind in groups for group in _split_by_work(kind, stage, manifest, catalogue)]

    def declared_bytes(cell: int) -> int | None:
        if stage.artifact_bytes is Stage.artifact_bytes:  # this spares building the stage for each cell
            return None
        return stage(**block.arguments_of(cell)).artifact_bytes(catalogue)

    for group in groups:
        if group.work is None or group.work.leaves_artifact:
            group.declared_bytes = declared_bytes
    return groups


def _split_by_work(kind: Group, stage: type, manifest: Manifest, catalogue: "Catalogue") -> list[Group]:
    """The cells of one kind, by their work. Siblings share one pass, whose work is that of the largest."""
    block = kind.block
    passes: dict[int | str, list[tuple[Work | None, list[int]]]] = defaultdict(list)
    for index, cells in _by_requirements(block, kind.cells).items():
        work = stage(**block.arguments_of(cells[0])).amount_of_work(catalogue)
        passes[manifest.requirements[index].siblings or index].append((work, cells))
    groups: dict[tuple[str, int], Group] = {}
    for key, members in passes.items():
        members.sort(key=lambda member: _total_units(member[0]), reverse=True)
        largest, _ = members[0]
        cells = [cell for _, member_cells in members for cell in member_cells]
        are_siblings = isinstance(key, str)
        siblings = len({block.ids[cell] for cell in cells}) if are_siblings else 1
        new_group = Group(block=block, cells=[], work=largest, siblings=siblings)
        groups.setdefault((repr(largest), siblings), new_group).cells.extend(cells)
    return list(groups.values())


def _total_units(work: Work | None) -> float:
    return sum(work.parts.values()) if work else 0


def _by_requirements(block: Block, cells: list[int]) -> dict[int, list[int]]:
    """These cells, by their index in `Manifest.requirements`."""
    cells_by_index = defaultdict(list)
    requirement_index = block.requirement_index
    for cell in cells:
        cells_by_index[requirement_index[cell]].append(cell)
    return cells_by_index
