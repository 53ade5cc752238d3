"""Checks the cells of a block against its stage, and gives them their ids and requirements.

The text that is hashed is put together from columns, each with one piece of text for every cell. So a cell costs one
join and one hash, and a value is encoded once however many cells have it.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from pydantic import ValidationError

from sentlm.config import schema
from sentlm.errors import InputError
from sentlm.sweep import identity, metrics
from sentlm.sweep.adapters.interface import Adapter
from sentlm.sweep.plan.former_names import FormerNames
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.requirements import EarlierRuns, Placer, RequirementTables, Resolved
from sentlm.sweep.stage import Stage
from sentlm.sweep.store.manifest import ABSENT, FOLD, Block, indexes_on
from sentlm.sweep.user_code.reach import Program

Column = Iterable[str]


class Cells:
    """The cells of one block, which has its axes and no ids yet. `grid` knows where each parameter is given."""

    def __init__(self, block: Block, size: int, stage: Adapter, grid: Grid, former: FormerNames) -> None:
        self._block, self._size, self._stage, self._grid, self._former = block, size, stage, grid, former
        self._axes = {axis.name: axis for axis in block.axes if axis.name not in block.carried}
        self._reached_into = sorted({name.partition(".")[0] for name in block.nested})
        """The parameters of which a dotted name changes one key."""
        self._selects_on: dict[str | None, None] = {}

    def give_ids(self, start: Program, tables: RequirementTables, earlier: Sequence[EarlierRuns]) -> list[str]:
        """Fill in the block's defaults, ids and requirements, or raise `InputError` with the line that is wrong.

        `start` is what the experiment says of its runs' code and data, and `earlier` is what each cell needs of
        other experiments. Returns each cell's key.
        """
        block = self._block
        self._fill_defaults()
        self._check_values()
        if self._stage.model is None:
            parameters = self._parameter_columns()
            resolved = self._resolve_inputs(tables)
        else:
            lines, resolved = self._build_each(self._stage.model, tables, earlier)
            parameters = [lines]
        headings = repeat(identity.heading(block.stage, block.version), self._size)
        needs = [of_cell.lines for of_cell in resolved]
        steps = [of_cell.lines for of_cell in earlier]
        keys = list(map(identity.digest, zip(headings, *parameters, needs, steps, strict=True)))
        self._place(keys, resolved, earlier, start, tables)
        return keys

    def _place(
        self,
        keys: Column,
        resolved: list[Resolved],
        earlier: Sequence[EarlierRuns],
        start: Program,
        tables: RequirementTables,
    ) -> None:
        """Give each cell the id and the requirements that follow from its key and its code."""
        block = self._block
        values = {name: [value] for name, value in block.params.items()} | {
            axis.name: axis.values for axis in block.axes
        }
        names = self._stage.code_parameters(values)
        columns = [self._axes[name].index for name in names if name in self._axes]
        kinds = zip((of_cell.requirement_index for of_cell in resolved), *columns, strict=True)
        placers: dict[Hashable, Placer] = {}
        for cell, (key, kind) in enumerate(zip(keys, kinds, strict=True)):
            if kind not in placers:
                params = block.params_of(cell) if names else {}
                program = self._stage.program(start, {name: params[name] for name in names})
                placers[kind] = tables.placed(block.stage, program, resolved[cell])
            run_id, index = placers[kind](key, earlier[cell])
            block.ids.append(run_id)
            block.requirement_index.append(index)

    @property
    def selects_on(self) -> str:
        """After `give_ids`, the metric by which the cells ask to be selected. Empty if they leave it to the class."""
        return metrics.first_of(filter(None, self._selects_on))

    def _fill_defaults(self) -> None:
        """Add the stage's defaults to the block's fixed parameters, and refuse a required one that a cell lacks."""
        block = self._block
        in_every_cell = {*block.params, *(name for name, axis in self._axes.items() if ABSENT not in axis.index)}
        for name, default in self._stage.defaults(self._reached_into).items():
            if name not in in_every_cell:
                block.params[name] = default
        for name in self._stage.required:
            if name not in in_every_cell and name not in self._reached_into:
                hint = "Set `repeats`" if name == "seed" else "Add it to `grid`, `tune` or `params`"
                raise self._grid.error_in(None, f"{block.stage} needs the parameter {name!r}. {hint}.")

    def _check_values(self) -> None:
        """Have the stage check each distinct value, and put it in the form that the stage takes."""
        params = self._block.params
        for name in self._plain_names():
            if name in params and (name in self._grid.keys or type(params[name]) is int):  # a default 1 may mean 1.0
                [params[name]] = self._checked(name, [params[name]])
            if axis := self._axes.get(name):
                axis.values = self._checked(name, axis.values)

    def _checked(self, name: str, values: list[Any]) -> list[Any]:
        try:
            return self._stage.checked(name, values)
        except InputError as error:
            if name not in self._grid.keys:  # the stage's own default, which need not fit its annotation
                return values
            raise self._grid.error_in(name, error) from None

    def _plain_names(self) -> list[str]:
        """The block's parameters, less the dotted names and those that they reach into."""
        return sorted({*self._block.params, *self._axes}.difference(self._block.nested, self._reached_into))

    def _arguments(self) -> Iterator[dict[str, Any]]:
        """Each cell's arguments."""
        for cell in range(self._size):
            try:
                yield self._block.arguments_of(cell)
            except InputError as error:
                raise self._grid.error_in(error.parameter, error) from None

    def _parameter_columns(self) -> list[Column]:
        """For each parameter in order of name, the line that it adds to each cell's id."""
        block = self._block
        columns: dict[str, Column] = {}
        for name in self._plain_names():
            fixed = self._line(name, block.params[name]) if name in block.params else ""
            if axis := self._axes.get(name):
                lines = {index: self._line(name, value) for index, value in enumerate(axis.values)}
                lines[ABSENT] = fixed
                columns[name] = [lines[index] for index in axis.index]
            else:
                columns[name] = repeat(fixed, self._size)
        for name in self._reached_into:
            columns[name] = [self._line(name, given.get(name, {})) for given in self._arguments()]
        return [columns[name] for name in sorted(columns, key=self._former.of) if name not in self._stage.outside_id]

    def _line(self, name: str, value: Any) -> str:
        """A parameter's line of a key. It is empty for one that was added, at the value that older runs had."""
        is_left_out = not identity.parameter(name, value, self._stage.added)
        return "" if is_left_out else identity.parameter(self._former.of(name), value, {})

    def _resolve_inputs(self, tables: RequirementTables) -> list[Resolved]:
        """What each cell needs. The stage is asked once for each combination of its `input_parameters`."""
        names = self._stage.input_parameters
        added = [name for name in self._stage.added if name in self._stage.required]
        varying = (*names, *added, FOLD if self._block.folded else "")
        axes = [self._axes[name] for name in varying if name in self._axes]
        kinds = list(indexes_on(axes, self._size))
        resolved: dict[Hashable, Resolved] = {}
        for cell, kind in enumerate(kinds):
            if kind not in resolved:
                try:
                    arguments = self._block.arguments_of(cell)
                    inputs = self._stage.inputs({name: arguments[name] for name in names})
                    at_default = [name for name in added if not self._line(name, arguments[name])]
                    resolved[kind] = tables.resolve(self._former.inputs(inputs, at_default))
                except InputError as error:
                    raise self._grid.error_in(error.parameter, error) from None
        return [resolved[kind] for kind in kinds]

    def _build_each(
        self, model: type[Stage], tables: RequirementTables, earlier: Sequence[EarlierRuns]
    ) -> tuple[Column, list[Resolved]]:
        """For each cell, the lines of all its parameters, and what it needs.

        A class's validators, `check` and `needs` may read any of its fields, so every cell has to be built.
        """
        execution = self._block.resources.execution
        given_booleans = self._names_given_booleans()
        defaults = _CommonDefaults(model)
        heading = identity.heading(self._block.stage, self._block.version)
        lines, resolved = [], []
        for arguments, its_earlier in zip(self._arguments(), earlier, strict=True):
            try:
                stage = model(**arguments)
                for name in given_booleans:
                    if isinstance(arguments.get(name), bool) and not isinstance(getattr(stage, name), bool):
                        raise InputError(f"{name} is {str(arguments[name]).lower()}, but it is not a switch.")
                resolved.append(tables.resolve_cell(stage, execution, its_earlier))
            except ValidationError as error:
                wrong, message = schema.describe(model, arguments, error, "parameter")
                raise self._grid.error_in(str(wrong[0]) if wrong else None, message) from None
            except InputError as error:
                raise self._grid.error_in(_blamed(arguments, error), error) from None
            lines.append(tables.lines_in_store(stage, heading, resolved[-1]))
            self._selects_on[tables.selects_on(stage)] = None
            defaults.note(stage, arguments)
        self._block.params |= defaults.as_json()
        return lines, resolved

    def _names_given_booleans(self) -> list[str]:
        """The parameters that some cell sets to true or false, which pydantic would take for 1 or 0."""
        names = []
        for name in self._grid.keys.keys() - self._block.nested:
            values = self._axes[name].values if name in self._axes else []
            if any(isinstance(value, bool) for value in [self._block.params.get(name), *values]):
                names.append(name)
        return names


class _CommonDefaults:
    """The defaults of a class that are the same in every cell. A validator may derive others from the parameters."""

    def __init__(self, model: type[Stage]) -> None:
        self._field_order = list(model.model_fields)
        self._always_given = set(model.model_fields)
        self._values: dict[str, Any] = {}
        self._json: dict[str, Any] = {}

    def note(self, stage: Stage, arguments: dict[str, Any]) -> None:
        """Take in the defaults of one cell, which was built from `arguments`."""
        values = vars(stage)
        if self._always_given <= arguments.keys() and self._values.items() <= values.items():
            return  # the usual case: it has no default but those of the cells before it
        for name in self._always_given.difference(arguments):
            self._always_given.remove(name)
            self._values[name] = values[name]
            self._json[name] = stage.model_dump(mode="json")[name]
        for name in self._values.keys() - arguments.keys():
            if self._values[name] != values[name]:
                del self._values[name], self._json[name]

    def as_json(self) -> dict[str, Any]:
        return {name: self._json[name] for name in self._field_order if name in self._json}


def _blamed(arguments: dict[str, Any], error: InputError) -> str | None:
    """The parameter that an error is about, if that is known."""
    if error.parameter in arguments:
        return error.parameter
    for name, value in arguments.items():
        if error.value is not None and value == error.value:
            return name
    return None
