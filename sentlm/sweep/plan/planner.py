"""Turns a sweep into its runs: one block for each experiment, for each pilot, and for each stage that they need."""

import typing
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

from sentlm.config import schema
from sentlm.config.document import Key
from sentlm.errors import InputError
from sentlm.sweep import identity, targets, tuning
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.plan import commands, function_cells, pilots, readings, selecting
from sentlm.sweep.plan.commands import CommandSignature
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.need_tables import NeedTables
from sentlm.sweep.plan.stage_cells import StageCells
from sentlm.sweep.plan.sweep_file import Experiment, ShortlistOptions, SweepFile
from sentlm.sweep.stage import Stage
from sentlm.sweep.store.manifest import Block, Requirements, StoredInput
from sentlm.sweep.store.settings import Resources

ResourcesFor = Callable[[str, bool, str | None], Resources]
"""From a stage's name, whether it trains, and the experiment's name, to the resources of its jobs."""
SCRIPT_TARGET = "sentlm.sweep.script:Script"


@dataclass(frozen=True)
class PlannedRuns:
    """The parts of a manifest that follow from the sweep's grids."""

    blocks: list[Block]
    requirements: list[Requirements]
    inputs: list[StoredInput]
    modules: set[str]
    """The user's modules that the runs import."""
    files: dict[str, bytes]
    """The scripts and other files to freeze, by absolute path."""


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
        self._sweep, self._built_in, self._resources = sweep, built_in, resources
        self._names = {target: name for name, target in {**built_in, **upstream_only}.items()}
        self._needs = NeedTables(catalogue)
        self._stage_cells = StageCells(catalogue, self._needs, lambda cls: self._stage_block(cls, None))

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
        blocks += self._stage_cells.upstream_blocks()
        needs = self._needs
        return PlannedRuns(blocks, needs.requirements, needs.inputs, needs.modules, needs.files)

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
                self._stage_cells.give_ids(block, size, found, grid, key)
            self._needs.watch(block, files)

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
            requirement_index=[],
        )
        expanded = self._expand(block, experiment, grid, signature.type_of, knows_metrics=False)
        values = [*block.params.values(), *(value for axis in block.axes for value in axis.values)]
        frozen = commands.served_frozen([*command.arguments, *values], script, files, folder)
        what = {"arguments": command.arguments, "metrics_file": command.metrics_file}
        location = what | {"name": command.name, "folder": str(folder), "frozen": frozen}
        link = self._needs.add_link(Requirements(inputs={"command": self._needs.add_input(Input(what, location))}))
        for path in frozen:
            self._needs.freeze(path)

        def give_ids(block: Block, size: int) -> None:
            function_cells.give_ids(block, size, signature, grid, key, identity.need("command", what))
            block.requirement_index = [link] * size
            self._needs.watch(block, [path for path in files if path not in frozen])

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

    def _block(self, target: str, experiment: str | None, *, trains: bool = False, **fields: Any) -> Block:
        name = self._names.get(target, target)
        if target not in self._names:
            self._needs.modules.add(target.partition(":")[0])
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
            requirement_index=[],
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


def _nested_names(grid: Grid, parameters: Container[str]) -> list[str]:
    """The dotted names, such as `optimizer.lr`, that reach into one of a stage's parameters."""
    return [name for name in grid.keys if "." in name and name.partition(".")[0] in parameters]
