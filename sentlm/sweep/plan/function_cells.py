"""Checks the cells of a function or a command and gives them their ids, a column at a time."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from sentlm.config.document import Key
from sentlm.errors import InputError
from sentlm.sweep import identity, targets
from sentlm.sweep.plan.commands import CommandSignature
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.store.manifest import ABSENT, Block

_Signature = targets.Signature | CommandSignature


def give_ids(block: Block, size: int, signature: _Signature, grid: Grid, key: Key, need_lines: str = "") -> None:
    """Each distinct value is checked and encoded once, so a cell costs one join and one hash."""
    axes = {axis.name: axis for axis in block.axes}
    in_every_cell = {*block.params, *(name for name, axis in axes.items() if ABSENT not in axis.index)}
    block.params |= {name: default for name, default in signature.defaults.items() if name not in in_every_cell}
    holders = {name.partition(".")[0] for name in block.nested}
    for name in signature.required:
        if name not in in_every_cell and name not in holders:
            hint = "Set `repeats`" if name == "seed" else "Add it to `grid`, `tune` or `params`"
            for given in grid.keys.keys() - block.nested:  # a misspelt name is the likelier cause
                _checked(signature, given, [], grid)
            raise grid.places.error(key, f"{block.stage} needs the parameter {name!r}. {hint}.")
    columns: list[Iterable[str]] = [repeat(identity.heading(block.stage, block.version), size)]
    for name in sorted({*block.params, *axes, *holders}.difference(block.nested)):
        if name in holders:
            values = (arguments_of(block, cell, grid).get(name, {}) for cell in range(size))
            columns.append([identity.parameter(name, value, signature.added) for value in values])
            continue
        fixed = ""
        if name in block.params:
            value = block.params[name]
            if name in grid.keys or type(value) is int:
                [block.params[name]] = _checked(signature, name, [value], grid)
            fixed = identity.parameter(name, block.params[name], signature.added)
        if axis := axes.get(name):
            axis.values = _checked(signature, name, axis.values, grid)
            lines = [identity.parameter(name, value, signature.added) for value in axis.values]
            line_at = dict(enumerate(lines)) | {ABSENT: fixed}
            columns.append([line_at[at] for at in axis.index])
        else:
            columns.append(repeat(fixed, size))
    columns.append(repeat(need_lines, size))
    block.ids = list(map(identity.digest, zip(*columns, strict=True)))
    block.requirement_index = [0] * size


def arguments_of(block: Block, cell: int, grid: Grid) -> dict[str, Any]:
    """A cell's arguments, or an error that points at the dotted name which has no place in them."""
    try:
        return block.arguments_of(cell)
    except InputError as error:
        raise grid.places.error(grid.keys[str(error.parameter)], error) from None


def _checked(signature: _Signature, name: str, values: list[Any], grid: Grid) -> list[Any]:
    try:
        return signature.checked(name, values)
    except InputError as error:
        if name not in grid.keys:
            return values
        raise grid.places.error(grid.keys[name], error) from None
