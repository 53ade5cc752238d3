"""Pairs each cell of an experiment with the cells of earlier steps that agree with it, and so gives it their axes.

An earlier step's tuned axes are taken on too, so a later step is planned for every setting that may be chosen.
`sentlm.sweep.tuning.later_steps` wants only those that are.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import compress, repeat
from typing import Any

from sentlm.errors import InputError
from sentlm.sweep.identity import canonical
from sentlm.sweep.plan.earlier_steps import Need
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.store.manifest import ABSENT, FOLD, Axis, Block, indexes_on
from sentlm.utils.wording import pairs, some

_ROLES = ("compared", "tuned", "replicated")
_Marks = tuple[Hashable, ...]
"""A cell's value on each of some axes, in a form that is equal where values agree. None where it has no value."""


def _mark(value: Any) -> Hashable:
    """1 agrees with 1.0, and not with `true`."""
    return canonical(value) if isinstance(value, list | dict) else (isinstance(value, bool), value)


def _fold_mark(value: str) -> Hashable:
    """A fold of a dataset agrees with the same fold of a task or a sample that is made of that dataset."""
    return value.rpartition("/")[2].partition("@")[0]


def _marks(axes: Sequence[Axis], size: int, *, by_dataset: bool = False) -> Iterable[_Marks]:
    columns = []
    for axis in axes:
        of_values = [*map(_fold_mark if by_dataset and axis.name == FOLD else _mark, axis.values), None]
        columns.append(map(of_values.__getitem__, axis.index))  # ABSENT is the last
    return zip(*columns, strict=True) if columns else repeat((), size)


class _Partners:
    """Finds the rows of an earlier step that agree with a cell. What has no value on an axis agrees with any."""

    def __init__(self, marks: Iterable[_Marks]) -> None:
        self._by_axes: dict[tuple[bool, ...], list[tuple[int, _Marks]]] = defaultdict(list)
        rows_of: dict[_Marks, list[int]] = defaultdict(list)
        for row, of_row in enumerate(marks):
            rows_of[of_row].append(row)
        self._rows = list(rows_of.values())
        for number, of_rows in enumerate(rows_of):
            self._by_axes[tuple(mark is not None for mark in of_rows)].append((number, of_rows))
        self._indexes: dict[Hashable, dict[_Marks, list[int]]] = {}
        self._found: dict[_Marks, list[int]] = {}

    def of(self, marks: _Marks) -> list[int]:
        if marks not in self._found:
            rows: list[int] = []
            for has, groups in self._by_axes.items():
                common = tuple(it_has and mark is not None for it_has, mark in zip(has, marks, strict=True))
                if (has, common) not in self._indexes:
                    index = self._indexes[has, common] = defaultdict(list)
                    for number, theirs in groups:
                        index[tuple(compress(theirs, common))] += self._rows[number]
                rows += self._indexes[has, common].get(tuple(compress(marks, common)), ())
            self._found[marks] = sorted(rows)
        return self._found[marks]


class Pairing:
    """The cells of earlier steps that each cell of one experiment needs."""

    def __init__(self, block: Block, size: int, grid: Grid, needs: Sequence[Need], max_runs: int) -> None:
        """Gives the block, which has no ids yet, the axes of its needs. It then has `self.size` cells."""
        self._block, self.size, self._grid, self._max_runs = block, size, grid, max_runs
        self._own = set(grid.keys) | ({FOLD} if block.folded else set())
        self._needed: dict[str, list[Sequence[int]]] = {}
        """By the name of each step, its cells for each cell here: none, one, or one for each seed that is gathered."""
        self.taken_on: list[str] = []
        """The axes that the steps have too."""
        for need in needs:
            self._pair_with(need)
        block.earlier_settings = list(dict.fromkeys(name for need in needs for name in need.settings))
        open_to_rules = [axis for axis in block.axes if axis.name not in block.earlier_settings]
        keep = grid.not_excluded(grid.rules_left, open_to_rules, self.size)
        block.axes = sorted((axis.of_cells(keep) for axis in block.axes), key=lambda axis: _ROLES.index(axis.role))
        self._needed = {name: list(compress(cells, keep)) for name, cells in self._needed.items()}
        self.size, self._axes = sum(keep), list(block.axes)

    def _own_axis(self, theirs: Axis) -> Axis | None:
        """The block's axis of that name. A fixed parameter becomes one, or fills in where a sub-grid lacks it."""
        block = self._block
        axis = next((axis for axis in block.axes if axis.name == theirs.name), None)
        if theirs.name in block.params:
            if axis is None:
                axis = Axis(name=theirs.name, role=theirs.role, values=[], index=[ABSENT] * self.size)
                block.axes.append(axis)
            axis.index = [len(axis.values) if at == ABSENT else at for at in axis.index]
            axis.values.append(block.params.pop(theirs.name))
        return axis

    def _cells_that_need(self, need: Need) -> Iterable[bool]:
        if need.is_direct:
            return repeat(True, self.size)
        params = map(self._block.params_of, range(self.size))
        return [any(str(given.get(name)) in values for name, values in need.through.items()) for given in params]

    def _pair_with(self, need: Need) -> None:
        block, theirs = self._block, need.axes()
        by_indexes: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for cell, indexes in enumerate(indexes_on(theirs, len(need.step.keys))):
            by_indexes[indexes].append(cell)
        rows = list(by_indexes.values())
        theirs = [replace(axis, index=[axis.index[row[0]] for row in rows]) for axis in theirs]
        shared = [(own, axis) for axis in theirs if (own := self._own_axis(axis))]
        partners = _Partners(_marks([axis for _, axis in shared], len(rows), by_dataset=True))

        own_cells: list[int] = []
        their_rows: list[int] = []
        own_marks = _marks([own for own, _ in shared], self.size, by_dataset=True)
        for cell, (marks, needs_it) in enumerate(zip(own_marks, self._cells_that_need(need), strict=True)):
            found = partners.of(marks) if needs_it else [ABSENT]
            if not found:
                raise self._unmatched(need, cell, shared)
            own_cells += [cell] * len(found)
            their_rows += found
            if len(own_cells) > self._max_runs:
                limit = (
                    f"it has more than {self._max_runs:,} runs, which is the limit. If you mean it, raise `max_runs`."
                )
                raise self._grid.places.error(need.written_at, f"with the axes of {need.name}, {limit}")
        for own, axis in shared:
            self._check_shared(need, own, axis)

        for own in block.axes:
            own.index = [own.index[cell] for cell in own_cells]
        for axis in theirs:
            self._take_on(need, axis, their_rows)
        self._needed = {name: [of_step[cell] for cell in own_cells] for name, of_step in self._needed.items()}
        rows.append([])  # for ABSENT
        self._needed[need.name] = [rows[row] for row in their_rows]
        self.size = len(own_cells)

    def _take_on(self, need: Need, theirs: Axis, rows: Sequence[int]) -> None:
        """Give the values of a step's axis to the cells that have none on it, each of which needs one of `rows`."""
        block = self._block
        if theirs.name not in self.taken_on:
            self.taken_on.append(theirs.name)
        self._grid.keys.setdefault(theirs.name, need.written_at)
        of_rows = [*theirs.index, ABSENT]
        own = next((axis for axis in block.axes if axis.name == theirs.name), None)
        if own is None:
            block.axes.append(replace(theirs, values=list(theirs.values), index=[of_rows[row] for row in rows]))
            return
        index_of = {_mark(value): at for at, value in enumerate(own.values)}
        for cell, row in enumerate(rows):
            if own.index[cell] == ABSENT and of_rows[row] != ABSENT:
                if own.name == FOLD and block.folded:
                    problem = f"{need.name} has folds, and only some of the data here has. Make two experiments of it."
                    raise self._grid.error_in(block.folded, problem)
                value = theirs.values[of_rows[row]]
                own.index[cell] = index_of.setdefault(_mark(value), len(own.values))
                if own.index[cell] == len(own.values):
                    own.values.append(value)

    def _check_shared(self, need: Need, own: Axis, theirs: Axis) -> None:
        """Raise `InputError` if an axis that only earlier steps give would lose values of this one without a word."""
        if own.name in self._own or ABSENT in own.index or not need.is_direct:
            return
        known = set(map(_fold_mark if own.name == FOLD else _mark, own.values))
        for value in theirs.values:
            if (_fold_mark if own.name == FOLD else _mark)(value) not in known:
                raise self._grid.places.error(
                    need.written_at,
                    f"{need.name} has {own.name}={value}, and {some(list(self._needed))} has not. {_narrow(own.name)}",
                )

    def _unmatched(self, need: Need, cell: int, shared: Sequence[tuple[Axis, Axis]]) -> InputError:
        values = {own.name: own.values[own.index[cell]] for own, _ in shared if own.index[cell] != ABSENT}
        for own, theirs in shared:
            mark = _fold_mark if own.name == FOLD else _mark
            if own.name in values and mark(values[own.name]) not in set(map(mark, theirs.values)):
                name, has = own.name, some([str(value) for value in theirs.values], 8)
                remedy = _narrow(name)
                if name in self._own and name not in ("seed", FOLD):
                    remedy += f" If it means something else there, add the axis `{need.name}.{name}` to `grid`."
                problem = f"{name}={values[name]} matches no run of {need.name}, which has {has}. {remedy}"
                return self._grid.places.error(self._grid.keys.get(name, need.written_at), problem)
        problem = f"no run of {need.name} has {pairs(values)}. Add it there, or `exclude` it here."
        return self._grid.places.error(need.written_at, problem)

    def needed_by(self, block: Block, size: int) -> dict[str, list[Sequence[int]]]:
        """By the name of each step, its cells that each cell of a block needs.

        The block is the experiment's, perhaps divided into folds since, or one that its tuning adds. A seed that only
        chooses settings follows the first seed of the earlier steps.
        """
        if size == self.size and block is self._block:
            return self._needed
        theirs = {axis.name: axis for axis in block.axes}
        absent = Axis(name="", role="compared", values=[], index=[ABSENT] * size)
        axes = [axis for axis in self._axes if axis.role != "replicated" or block is self._block]
        first_cells: dict[_Marks, int] = {}
        for cell, marks in enumerate(_marks(axes, self.size)):
            first_cells.setdefault(marks, cell)
        cells = [first_cells[marks] for marks in _marks([theirs.get(axis.name, absent) for axis in axes], size)]
        return {name: [of_step[cell] for cell in cells] for name, of_step in self._needed.items()}

    @staticmethod
    def first_cells(needed: dict[str, list[Sequence[int]]]) -> dict[str, list[int]]:
        """`Block.earlier_cells`, from what `needed_by` gave."""
        return {name: [cells[0] if cells else ABSENT for cells in of_step] for name, of_step in needed.items()}


def _narrow(name: str) -> str:
    if name == FOLD:
        return "Give both the same dataset."
    return "Give both the same `repeats`." if name == "seed" else "Give this experiment only values that they share."
