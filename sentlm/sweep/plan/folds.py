"""Divides the cells whose dataset has `folds` into one for each fold.

The folds become a compared axis. So to tuning, each fold of an entry is an entry of its own, and chooses its setting
without seeing another fold's validation documents, which are its test documents. Only the report joins them again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sentlm.errors import InputError
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.store.manifest import ABSENT, FOLD, Axis, Block

FoldsOf = Callable[[str, Any], Sequence[str]]
"""From a parameter and one of its values, to the value that names each fold. Empty unless it names data with folds."""


def _folded_values(block: Block, folds_of: FoldsOf, grid: Grid) -> dict[str, dict[str, Sequence[str]]]:
    """The folds of each value that has some, by parameter and value."""
    folded: dict[str, dict[str, Sequence[str]]] = {}
    for name, value in block.named_values():
        try:
            folds = folds_of(name, value) if isinstance(value, str) else ()
        except InputError as error:
            raise grid.error_in(name, error) from None
        if folds:
            folded.setdefault(name, {})[value] = folds
    return folded


def _check(block: Block, names: Sequence[str], grid: Grid) -> None:
    """Raise `InputError` unless the folds of these parameters' data can become an axis."""
    name, *others = names
    if others:
        raise grid.error_in(others[0], f"both {name} and {others[0]} name data with `folds`. Keep them on one.")
    if FOLD in grid.keys:
        raise grid.error_in(FOLD, f"the data of {name} has `folds`, whose axis is called {FOLD}. Rename the parameter.")
    if any(axis.name == name and axis.role == "tuned" for axis in block.axes):
        raise grid.error_in(name, "data with `folds` is not tuned, since its scores are joined. Move it to `grid`.")


def adopt(block: Block, size: int, folds_of: FoldsOf, grid: Grid, max_runs: int) -> int:
    """As `expand`, for a block that has taken on the axes of earlier steps, perhaps with that of their folds."""
    if all(axis.name != FOLD for axis in block.axes):
        return expand(block, size, folds_of, grid, max_runs)
    for name, by_value in _folded_values(block, folds_of, grid).items():
        for params in map(block.params_of, range(size)):
            if params.get(FOLD) not in by_value.get(str(params.get(name)), [None]):
                raise grid.error_in(name, f"the folds of {params.get(name)} are not those of the earlier step.")
        block.folded = name
    return size


def expand(block: Block, size: int, folds_of: FoldsOf, grid: Grid, max_runs: int) -> int:
    """Give the axis `FOLD` to a block of so many cells that has no ids yet, if it needs it. Returns its new size."""
    folded = _folded_values(block, folds_of, grid)
    if not folded:
        return size
    _check(block, list(folded), grid)
    [(name, by_value)] = folded.items()
    names = list(dict.fromkeys(fold for folds in by_value.values() for fold in folds))
    indexes = {value: [names.index(fold) for fold in folds] for value, folds in by_value.items()}
    values = (block.params_of(cell).get(name) for cell in range(size))
    of_cells = [indexes.get(value, [ABSENT]) if isinstance(value, str) else [ABSENT] for value in values]
    if (size := sum(map(len, of_cells))) > max_runs:
        remedy = f"If you mean it, add `max_runs: {size}` to the file."
        raise grid.error_in(name, f"with its folds this has {size:,} runs, and the limit is {max_runs:,}. {remedy}")
    block.axes = [
        replace(axis, index=[at for at, folds in zip(axis.index, of_cells, strict=True) for _ in folds])
        for axis in block.axes
    ]
    fold_axis = Axis(name=FOLD, role="compared", values=names, index=[at for folds in of_cells for at in folds])
    block.axes.insert(sum(axis.role == "compared" for axis in block.axes), fold_axis)
    block.folded = name
    return size
