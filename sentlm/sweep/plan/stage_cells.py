"""Checks the cells of a `Stage` class and gives them their ids, and derives the upstream runs that they need."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from sentlm.config import schema
from sentlm.config.document import Key
from sentlm.errors import InputError, unknown
from sentlm.runtime import Execution
from sentlm.sweep import identity
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.identity import canonical
from sentlm.sweep.plan import function_cells
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.need_tables import NeedTables
from sentlm.sweep.stage import Stage
from sentlm.sweep.store.manifest import Axis, Block, Requirements


@dataclass
class _Derived:
    """The upstream runs of one stage, while they are gathered."""

    block: Block
    execution: Execution
    rows: list[dict[str, Any]] = field(default_factory=list)

    def finish(self) -> Block:
        for name in self.rows[0]:
            texts = [canonical(row[name]) for row in self.rows]
            distinct = {text: row[name] for text, row in zip(texts, self.rows, strict=True)}
            places = {text: place for place, text in enumerate(distinct)}
            values, index = list(distinct.values()), [places[text] for text in texts]
            if len(values) == 1:
                self.block.params[name] = values[0]
            else:
                self.block.axes.append(Axis(name=name, role="compared", values=values, index=index))
        return self.block


class StageCells:
    def __init__(self, catalogue: Catalogue, needs: NeedTables, upstream_block: Callable[[type[Stage]], Block]) -> None:
        """`upstream_block` makes the empty block of a stage whose runs are derived."""
        self._catalogue, self._needs, self._upstream_block = catalogue, needs, upstream_block
        self._derived: dict[type[Stage], _Derived] = {}
        self._upstream: dict[tuple[type[Stage], str], tuple[str, int]] = {}
        """What `_identify` gave for each derived run, by its class and its parameters as JSON."""
        self._links: dict[Any, tuple[int, str]] = {((), None): (0, "")}
        """What `_requirements_of` gave, by a run's needs and its family of siblings."""
        self._lines: dict[tuple[type[Stage], str, type, Any], str] = {}
        """The line that each value of a parameter adds to an id."""

    def give_ids(self, block: Block, size: int, cls: type[Stage], grid: Grid, key: Key) -> None:
        for name, given in grid.keys.items():
            if name not in cls.model_fields and name not in block.nested:
                hint = " This stage takes no seed: remove `repeats`." if given[-1] == "repeats" else ""
                raise grid.places.error(given, f"{unknown('parameter', name, cls.model_fields)}{hint}")
        for name in {each.partition(".")[0] for each in block.nested} - block.params.keys():
            if not cls.model_fields[name].is_required():  # a dotted axis changes one key of the default
                block.params[name] = to_jsonable_python(cls.model_fields[name].get_default(call_default_factory=True))
        execution = block.resources.execution
        flags = [
            name
            for name in grid.keys.keys() - block.nested
            if any(isinstance(value, bool) for value in _values(block, name))
        ]
        defaults: dict[str, Any] = {}
        stored: dict[str, Any] = {}  # the defaults as JSON
        varying: set[str] = set()  # the defaults that follow from other parameters
        names = frozenset(cls.model_fields)
        for cell in range(size):
            params = function_cells.arguments_of(block, cell, grid)
            try:
                stage = cls(**params)
                for name in flags:
                    if isinstance(params.get(name), bool) and not isinstance(getattr(stage, name), bool):
                        raise InputError(f"{name} is {str(params[name]).lower()}, but it is not a switch.")
                run_id, link = self._identify(stage, block, execution)
            except ValidationError as error:
                wrong, message = schema.describe(cls, params, error, "parameter")
                where = grid.keys.get(str(wrong[0]), key) if wrong else key
                raise grid.places.error(where, message) from None
            except InputError as error:
                raise grid.places.error(grid.keys.get(_blamed(params, error), key), error) from None
            block.ids.append(run_id)
            block.requirement_index.append(link)
            for name in names - params.keys() - varying:
                if name not in defaults:
                    defaults[name] = getattr(stage, name)
                    stored[name] = stage.model_dump(mode="json")[name]
                elif defaults[name] != getattr(stage, name):
                    varying.add(name)
        block.params |= {name: stored[name] for name in cls.model_fields if name in stored and name not in varying}

    def upstream_blocks(self) -> list[Block]:
        """One for each stage that the cells so far need."""
        return [derived.finish() for derived in self._derived.values()]

    def _identify(self, stage: Stage, block: Block, execution: Execution) -> tuple[str, int]:
        """A run's id, and the place of what it needs among the manifest's links."""
        cls = type(stage)
        stage.check(execution)
        place, need_lines = self._requirements_of(stage)
        lines = [identity.heading(block.stage, block.version)]
        for name, value in sorted(stage.model_dump(mode="json", exclude=cls.outside_id).items()):  # type: ignore[arg-type]
            memo = (cls, name, type(value), canonical(value) if isinstance(value, list | dict) else value)
            line = self._lines.get(memo)
            if line is None:
                line = self._lines[memo] = identity.parameter(name, value, cls.added)
            lines.append(line)
        run_id = identity.digest([*lines, need_lines])
        if self._needs.requirements[place].missing:
            run_id = identity.MISSING + run_id
        return run_id, place

    def _requirements_of(self, stage: Stage) -> tuple[int, str]:
        """The place of what a run needs among the manifest's links, and the lines that it adds to the run's id."""
        needs = self._catalogue.noting_files(stage.needs)
        found = tuple(
            (name, self._needs.add_input(need) if isinstance(need, Input) else self._derive(need))
            for name, need in needs.items()
        )
        siblings = stage.siblings()
        family = None if siblings is None else (type(stage), siblings)
        if (found, family) not in self._links:
            required = Requirements(siblings=None if family is None else identity.digest([repr(family)]))
            lines = []
            for name, need in sorted(needs.items()):
                if isinstance(need, Input):
                    required.inputs[name] = self._needs.add_input(need)
                    missing = need.missing
                    lines.append(identity.need(name, need.identity))
                else:
                    run_id, place = self._derive(need)
                    required.needs[name] = run_id
                    missing = self._needs.requirements[place].missing
                    lines.append(identity.need(name, run_id))
                required.missing = required.missing or missing
            self._links[found, family] = (self._needs.add_link(required), "".join(lines))
        return self._links[found, family]

    def _derive(self, stage: Stage) -> tuple[str, int]:
        cls = type(stage)
        memo = (cls, stage.model_dump_json())
        if memo not in self._upstream:
            if cls not in self._derived:
                block = self._upstream_block(cls)
                self._derived[cls] = _Derived(block, block.resources.execution)
            derived = self._derived[cls]
            run_id, link = self._identify(stage, derived.block, derived.execution)
            self._upstream[memo] = (run_id, link)
            derived.block.ids.append(run_id)
            derived.block.requirement_index.append(link)
            derived.rows.append(stage.model_dump(mode="json"))
        return self._upstream[memo]


def _blamed(params: dict[str, Any], error: InputError) -> str:
    """The parameter that an error is about, or "" if that is not known."""
    if error.parameter in params:
        return str(error.parameter)
    for name, value in params.items():
        if error.value is not None and value == error.value:
            return name
    return ""


def _values(block: Block, name: str) -> list[Any]:
    return [block.params.get(name), *(value for axis in block.axes if axis.name == name for value in axis.values)]
