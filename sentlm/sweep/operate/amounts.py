"""Asks the stages of a planned sweep how much work their runs are, and how large their artifacts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sentlm.sweep import targets
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.stage import Stage
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.work import Work


class EqualWork(NamedTuple):
    work: Work | None
    cells: list[int]
    siblings: int
    """Among how many runs that work is shared."""


class Amounts:
    """Use it while the plan's code is in use, since it builds the stages."""

    def __init__(self, manifest: Manifest, catalogue: Catalogue) -> None:
        self._manifest, self._catalogue = manifest, catalogue
        self._stages: dict[Block, Any] = {block: targets.load(block.target) for block in manifest.blocks}

    def _defines(self, block: Block, method: str) -> bool:
        return self.may_leave_artifacts(block) and getattr(self._stages[block], method) is not getattr(Stage, method)

    def may_leave_artifacts(self, block: Block) -> bool:
        """A function is given no folder."""
        stage = self._stages[block]
        return isinstance(stage, type) and issubclass(stage, Stage)

    def artifact_bytes(self, block: Block, cell: int) -> int | None:
        if not self._defines(block, "artifact_bytes"):
            return None
        return self._stages[block](**block.arguments_of(cell)).artifact_bytes(self._catalogue)

    def work(self, block: Block, cell: int) -> Work | None:
        return self._stages[block](**block.arguments_of(cell)).amount_of_work(self._catalogue)

    def by_work(self, block: Block, kind: Sequence[int]) -> list[EqualWork]:
        """The cells of one kind, by their work. Siblings share one pass: the work of the largest, which is first."""
        if not self._defines(block, "amount_of_work"):
            return [EqualWork(None, list(kind), 1)]
        by_link: dict[int, list[int]] = defaultdict(list)
        for cell in kind:
            by_link[block.requirement_index[cell]].append(cell)
        passes: dict[int | str, list[EqualWork]] = defaultdict(list)
        for link, cells in by_link.items():
            family = self._manifest.requirements[link].siblings
            passes[family or link].append(EqualWork(self.work(block, cells[0]), cells, 1))
        found: dict[tuple[str, int], EqualWork] = {}
        for key, members in passes.items():
            members.sort(key=lambda each: -sum(each.work.parts.values()) if each.work else 0)
            work = members[0].work
            cells = [cell for each in members for cell in each.cells]
            are_siblings = isinstance(key, str)
            siblings = len({block.ids[cell] for cell in cells}) if are_siblings else 1
            found.setdefault((repr(work), siblings), EqualWork(work, [], siblings)).cells.extend(cells)
        return list(found.values())
