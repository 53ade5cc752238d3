"""Turns a sweep into its runs: checks every run, gives it its id, and derives and shares what it needs."""

import hashlib
import os
import typing
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from sentlm.config import schema
from sentlm.config.document import Key
from sentlm.errors import InputError, unknown
from sentlm.runtime import Execution
from sentlm.sweep import identity, targets
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.identity import canonical
from sentlm.sweep.plan import commands, function_cells, pilots, readings, selecting
from sentlm.sweep.plan.commands import CommandSignature
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.sweep_file import Experiment, ShortlistOptions, SweepFile
from sentlm.sweep.stage import Stage
from sentlm.sweep.state import tuning
from sentlm.sweep.store.manifest import Axis, Block, Requirements
from sentlm.sweep.store.resources import Resources

ResourcesFor = Callable[[str, bool, str | None], Resources]
"""From a stage's name, whether it trains, and the experiment's name, to the resources of its jobs."""
SCRIPT_TARGET = "sentlm.sweep.script:Script"


@dataclass(frozen=True)
class PlannedRuns:
    """The parts of a manifest that follow from the sweep's grids."""

    blocks: list[Block]
    links: list[Requirements]
    inputs: list[dict[str, Any]]
    modules: set[str]
    """The user's modules that the runs import."""
    files: dict[str, bytes]
    """The scripts and other files to freeze, by absolute path."""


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


@dataclass
class _Expanded:
    """An experiment whose cells are known, and have no ids yet."""

    block: Block
    size: int
    shortlist: ShortlistOptions


GiveIds = Callable[[Block, int], None]
"""Checks so many cells of an experiment's block or of its pilot's, and gives them their ids and requirements."""


class Planner:
    def __init__(
        self,
        sweep: SweepFile,
        catalogue: Catalogue,
        built_in: Mapping[str, str],
        resources: ResourcesFor,
        upstream_only: Mapping[str, str],
    ) -> None:
        """`built_in` and `upstream_only` give the `module:name` of stages that have a short name."""
        self._sweep, self._catalogue, self._built_in, self._resources = sweep, catalogue, built_in, resources
        self._names = {target: name for name, target in {**built_in, **upstream_only}.items()}
        self._requirements = [Requirements()]
        """The manifest's `links`. The first is that of every run that needs nothing."""
        self._input_entries: list[dict[str, Any]] = []
        """The manifest's `inputs`."""
        self._derived: dict[type[Stage], _Derived] = {}
        self._upstream: dict[tuple[type[Stage], str], tuple[str, int]] = {}
        """What `_identify` gave for each derived run, by its class and its parameters as JSON."""
        self._inputs: dict[Input, int] = {}
        self._input_places: dict[str, int] = {}
        """Places in `_input_entries`: above by the object, and here by the entry as JSON."""
        self._links: dict[Any, tuple[int, str]] = {((), None): (0, "")}
        """What `_requirements_of` gave, by a run's needs and its family of siblings."""
        self._lines: dict[tuple[type[Stage], str, type, Any], str] = {}
        """The line that each value of a parameter adds to an id."""
        self._modules: set[str] = set()
        self._files: dict[str, bytes] = {}

    def plan(self, earlier_pilots: pilots.EarlierEntries) -> PlannedRuns:
        sweep = self._sweep
        grids = {name: Grid(name, experiment, sweep.places) for name, experiment in sweep.experiments.items()}
        if (count := sum(grid.count() for grid in grids.values())) > sweep.max_runs:
            raise sweep.places.error(
                (),
                f"this sweep has {count:,} runs, and the limit is {sweep.max_runs:,}. "
                f"If you mean it, add max_runs={count} to the command or `max_runs: {count}` to the file.",
            )
        blocks, pilot_blocks, borrowers = [], [], []
        for name, grid in grids.items():
            expanded, give_ids = self._experiment(name, sweep.experiments[name], grid)
            block, params_as_given = expanded.block, dict(expanded.block.params)
            give_ids(block, expanded.size)
            blocks.append(block)
            if not tuning.of(block).has_pilot:
                continue
            planner = pilots.ShortlistPlanner(block, expanded.shortlist, sweep.places, earlier_pilots)
            if expanded.shortlist.source is not None:
                borrowers.append((block, planner))
                continue
            block.shortlisting = planner.with_own_pilot()
            if planner.pilot_cells:
                pilot_blocks.append(pilots.pilot_block(block, planner.pilot_cells, params_as_given))
                give_ids(pilot_blocks[-1], len(planner.pilot_cells))
        lenders = {block.label: block for block in blocks if block.shortlisting}
        for block, planner in borrowers:
            block.shortlisting = planner.borrowing(lenders)
        blocks += pilot_blocks
        blocks += [derived.finish() for derived in self._derived.values()]
        return PlannedRuns(blocks, self._requirements, self._input_entries, self._modules, self._files)

    def _experiment(self, name: str, experiment: Experiment, grid: Grid) -> tuple[_Expanded, GiveIds]:
        key: Key = ("experiments", name)
        try:
            files = commands.listed_files(experiment.files, self._sweep.folder("experiments", name))
        except InputError as error:
            raise self._sweep.places.error((*key, "files"), error) from None
        if experiment.stage is None:
            return self._command_experiment(name, experiment, grid, files)
        for only_for_commands in ("metrics_file", "version"):
            if getattr(experiment, only_for_commands) is not None:
                raise self._sweep.places.error((*key, only_for_commands), "only a `command` takes this key. Remove it.")
        try:
            found = targets.find(experiment.stage, self._sweep.folder("experiments", name), self._built_in)
            is_stage = isinstance(found, type) and issubclass(found, Stage)
            signature = None if is_stage else targets.Signature(found)
        except InputError as error:
            raise self._sweep.places.error((*key, "stage"), error) from None
        if signature:
            block = self._block(
                experiment.stage, name, version=signature.version, reporting=getattr(found, "reporting", None)
            )
            block.nested = _nested_names(grid, signature.names)
            expanded = self._expand(block, experiment, grid, signature.type_of, knows_metrics=True)
        else:
            block = self._stage_block(found, name)
            block.nested = _nested_names(grid, found.model_fields)
            types = {each: info.annotation for each, info in found.model_fields.items()}
            knows_metrics = block.target in self._names or "reporting" in vars(found)  # a subclass may give more
            expanded = self._expand(
                block, experiment, grid, lambda each: types.get(each, Any), knows_metrics=knows_metrics
            )

        def give_ids(block: Block, size: int) -> None:
            if signature:
                function_cells.give_ids(block, size, signature, grid, key)
            else:
                self._stage_cells(block, size, found, grid, key)
            self._watch(block, files)

        return expanded, give_ids

    def _command_experiment(
        self, name: str, experiment: Experiment, grid: Grid, files: list[str]
    ) -> tuple[_Expanded, GiveIds]:
        key: Key = ("experiments", name)
        folder = self._sweep.folder("experiments", name)
        command = commands.command_of(experiment, grid.keys, key, self._sweep.places)
        signature, stage = CommandSignature(command, experiment.version or 1), f"command:{command.name}"
        resources = self._resources(stage, False, name)
        try:
            script = commands.find_script(command.arguments, folder, resources)
        except InputError as error:
            raise self._sweep.places.error((*key, "command"), error) from None
        block = Block(
            experiment=name,
            stage=stage,
            target=SCRIPT_TARGET,
            version=signature.version,
            resources=resources,
            params={},
            axes=[],
            ids=[],
            links=[],
        )
        expanded = self._expand(block, experiment, grid, signature.type_of, knows_metrics=False)
        values = [*block.params.values(), *(value for axis in block.axes for value in axis.values)]
        frozen = commands.served_frozen([*command.arguments, *values], script, files, folder)
        what = {"arguments": command.arguments, "metrics_file": command.metrics_file}
        place = self._input(Input(what, what | {"name": command.name, "folder": str(folder), "frozen": frozen}))
        link = len(self._requirements)
        self._requirements.append(Requirements(inputs={"command": place}))
        for path in frozen:
            self._files.setdefault(path, Path(path).read_bytes())

        def give_ids(block: Block, size: int) -> None:
            function_cells.give_ids(block, size, signature, grid, key, identity.need("command", what))
            block.links = [link] * size
            self._watch(block, [path for path in files if path not in frozen])

        return expanded, give_ids

    def _expand(
        self, block: Block, experiment: Experiment, grid: Grid, type_of: Callable[[str], Any], *, knows_metrics: bool
    ) -> _Expanded:
        """Give a block its axes, its fixed parameters and its way of tuning."""
        assert block.experiment is not None
        key, places = ("experiments", block.experiment), self._sweep.places
        settled = readings.settled(experiment, type_of, key, places)
        if settled is not experiment:
            grid = Grid(block.experiment, settled, places)
        size, block.axes = grid.expand()
        block.params |= settled.params
        if experiment.select:
            gives = block.reporting.metrics if block.reporting and knows_metrics else ()
            try:
                block.select = selecting.checked_select(experiment.select.metric, experiment.select.mode, gives)
            except InputError as error:
                raise places.error((*key, "select"), error) from None
        if block.select and experiment.tune:
            selecting.warn_of_test_metric(block.select["metric"], places.where((*key, "select")))
        block.protocol = experiment.protocol
        try:
            tuning.named(block.protocol).check(tunes=bool(experiment.tune), selects=bool(block.select))
        except InputError as error:
            raise places.error((*key, "protocol"), error) from None
        return _Expanded(block, size, settled.shortlist)

    def _watch(self, block: Block, paths: list[str]) -> None:
        """Freeze files that runs will open where they are. They stay out of ids, but a change stops the runs."""
        if not paths:
            return
        stamps = {}
        for path in paths:
            stat = os.stat(path)
            content = self._files.setdefault(path, Path(path).read_bytes())
            stamps[path] = (stat.st_size, str(stat.st_mtime_ns), hashlib.sha256(content).hexdigest())
        digests = sorted(digest for _, _, digest in stamps.values())
        self._input_entries.append({"identity": digests, "location": None, "missing": None, "files": stamps})
        watching = {}
        for place in dict.fromkeys(block.links):
            required = self._requirements[place]
            watching[place] = len(self._requirements)
            inputs = required.inputs | {"listed files": len(self._input_entries) - 1}
            self._requirements.append(replace(required, inputs=inputs))
        block.links = [watching[place] for place in block.links]

    def _block(self, target: str, experiment: str | None, *, trains: bool = False, **fields: Any) -> Block:
        name = self._names.get(target, target)
        if target not in self._names:
            self._modules.add(target.partition(":")[0])
        resources = self._resources(name, trains, experiment)
        return Block(
            experiment=experiment,
            stage=name,
            target=target,
            trains=trains,
            resources=resources,
            params={},
            axes=[],
            ids=[],
            links=[],
            **fields,
        )

    def _stage_block(self, cls: type[Stage], experiment: str | None) -> Block:
        for name, info in cls.model_fields.items():
            if any((typing.get_origin(each) or each) in (set, frozenset) for each in schema.leaves(info.annotation)):
                raise InputError(f"{cls.__name__}.{name} is a set, whose order would change run ids. Use a tuple.")
        select = None
        if cls.select is not None:
            try:
                select = selecting.checked_select(cls.select["metric"], cls.select.get("mode"), ())
            except InputError as error:
                raise InputError(f"{cls.__name__}.select: {error}") from None
        return self._block(
            f"{cls.__module__}:{cls.__qualname__}",
            experiment,
            trains=cls.trains,
            version=cls.version,
            accumulates=cls.accumulates,
            costs=list(cls.costs),
            reporting=cls.reporting,
            select=select,
        )

    def _stage_cells(self, block: Block, size: int, cls: type[Stage], grid: Grid, key: Key) -> None:
        for name, given in grid.keys.items():
            if name not in cls.model_fields and name not in block.nested:
                hint = " This stage takes no seed: remove `repeats`." if given[-1] == "repeats" else ""
                raise self._sweep.places.error(given, f"{unknown('parameter', name, cls.model_fields)}{hint}")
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
                raise self._sweep.places.error(where, message) from None
            except InputError as error:
                raise self._sweep.places.error(grid.keys.get(_blamed(params, error), key), error) from None
            block.ids.append(run_id)
            block.links.append(link)
            for name in names - params.keys() - varying:
                if name not in defaults:
                    defaults[name] = getattr(stage, name)
                    stored[name] = stage.model_dump(mode="json")[name]
                elif defaults[name] != getattr(stage, name):
                    varying.add(name)
        block.params |= {name: stored[name] for name in cls.model_fields if name in stored and name not in varying}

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
        if self._requirements[place].missing:
            run_id = identity.MISSING + run_id
        return run_id, place

    def _requirements_of(self, stage: Stage) -> tuple[int, str]:
        """The place of what a run needs among the manifest's links, and the lines that it adds to the run's id."""
        needs = self._catalogue.noting_files(stage.needs)
        found = tuple(
            (name, self._input(need) if isinstance(need, Input) else self._derive(need)) for name, need in needs.items()
        )
        siblings = stage.siblings()
        family = None if siblings is None else (type(stage), siblings)
        if (found, family) not in self._links:
            required = Requirements(siblings=None if family is None else identity.digest([repr(family)]))
            lines = []
            for name, need in sorted(needs.items()):
                if isinstance(need, Input):
                    required.inputs[name] = self._input(need)
                    missing = need.missing
                    lines.append(identity.need(name, need.identity))
                else:
                    run_id, place = self._derive(need)
                    required.needs[name] = run_id
                    missing = self._requirements[place].missing
                    lines.append(identity.need(name, run_id))
                required.missing = required.missing or missing
            self._links[found, family] = (len(self._requirements), "".join(lines))
            self._requirements.append(required)
        return self._links[found, family]

    def _input(self, need: Input) -> int:
        if need not in self._inputs:
            entry = {"identity": need.identity, "location": need.location, "missing": need.missing}
            if files := self._catalogue.files_of(need):
                entry["files"] = files
            text = canonical(entry)
            if text not in self._input_places:
                self._input_places[text] = len(self._input_entries)
                self._input_entries.append(entry)
            self._inputs[need] = self._input_places[text]
            self._modules.update(need.code)
        return self._inputs[need]

    def _derive(self, stage: Stage) -> tuple[str, int]:
        cls = type(stage)
        memo = (cls, stage.model_dump_json())
        if memo not in self._upstream:
            if cls not in self._derived:
                block = self._stage_block(cls, None)
                self._derived[cls] = _Derived(block, block.resources.execution)
            derived = self._derived[cls]
            run_id, link = self._identify(stage, derived.block, derived.execution)
            self._upstream[memo] = (run_id, link)
            derived.block.ids.append(run_id)
            derived.block.links.append(link)
            derived.rows.append(stage.model_dump(mode="json"))
        return self._upstream[memo]


def _nested_names(grid: Grid, parameters: Container[str]) -> list[str]:
    """The dotted names, such as `optimizer.lr`, that reach into one of a stage's parameters."""
    return [name for name in grid.keys if "." in name and name.partition(".")[0] in parameters]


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
