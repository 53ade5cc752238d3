"""Turns a sweep into blocks of runs: its experiments, the pilots of their tuning, and the stages that they need."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress

from sentlm.config.document import Key
from sentlm.errors import InputError
from sentlm.sweep import adapters, targets, tuning
from sentlm.sweep.adapters.interface import Adapter
from sentlm.sweep.adapters.stage_class import ClassAdapter
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.plan import commands, folds, readings, selecting
from sentlm.sweep.plan.cells import Cells
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.listed_files import check_read, listed_files
from sentlm.sweep.plan.programs import Programs
from sentlm.sweep.plan.requirements import RequirementTables
from sentlm.sweep.plan.sweep_file import Experiment, SweepFile
from sentlm.sweep.revisions.ids import Findings, RunIds
from sentlm.sweep.revisions.judge import Today
from sentlm.sweep.stage import Stage
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Block, Requirements, StoredInput
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.tuning.interface import PlannedExperiment
from sentlm.sweep.user_code.reach import Program

ResourcesFor = Callable[[str, bool, str | None], Resources]
"""From a stage's name, whether it trains, and the experiment's name, to the resources of its jobs."""


@dataclass(frozen=True)
class PlannedRuns:
    """The parts of a manifest that follow from the sweep's grids."""

    blocks: list[Block]
    requirements: list[Requirements]
    inputs: list[StoredInput]
    todays: list[Today]
    """The revisions of the user's code that the runs reach."""
    findings: Findings


def _check_names(stage: Adapter, grid: Grid, nested: Collection[str]) -> None:
    """Raise `InputError` unless the stage takes each of an experiment's parameters, less the `nested` ones."""
    for name, key in grid.keys.items():
        if name in nested:
            continue
        try:
            stage.check_name(name)
        except InputError as error:
            hint = " This stage takes no seed: remove `repeats`." if key[-1] == "repeats" else ""
            raise grid.places.error(key, f"{error}{hint}") from None


def _check_repeats_differ(block: Block, grid: Grid) -> None:
    """Raise `InputError` if a block's later seeds name no run that its first does not."""
    if not any(axis.role == "replicated" and len(axis.values) > 1 for axis in block.axes):
        return
    if set(compress(block.ids, block.is_first_seed())).issuperset(block.ids):
        remedy = "Take `seed` out of the stage's `outside_id`, or remove `repeats`."
        raise grid.error_in("seed", f"every seed gives the same run, which would be counted several times. {remedy}")


class Planner:
    """Plans one sweep, once."""

    def __init__(
        self,
        sweep: SweepFile,
        catalogue: Catalogue,
        built_in: Mapping[str, str],
        resources: ResourcesFor,
        upstream_only: Mapping[str, str],
        code: Code,
        run_ids: RunIds,
    ) -> None:
        """`built_in` and `upstream_only` give the `module:name` of stages that have a short name."""
        self._sweep, self._store, self._built_in, self._resources = sweep, catalogue.store, built_in, resources
        self._short_names = {target: name for name, target in {**built_in, **upstream_only}.items()}
        self._catalogue = catalogue
        self._programs, self._run_ids = Programs(code), run_ids
        self._tables = RequirementTables(catalogue, self._programs, run_ids, self._upstream_block)

    def plan(self) -> PlannedRuns:
        """The sweep's runs. Raises `InputError`, with the file and the line, for anything that cannot work."""
        sweep, tables = self._sweep, self._tables
        grids = {name: Grid(name, experiment, sweep.places) for name, experiment in sweep.experiments.items()}
        if (count := sum(grid.count() for grid in grids.values())) > sweep.max_runs:
            raise sweep.places.error(
                (),
                f"this sweep has {count:,} runs, and the limit is {sweep.max_runs:,}. "
                f"If you mean it, add max_runs={count} to the command or `max_runs: {count}` to the file.",
            )
        experiments = [self._experiment(name, sweep.experiments[name], grid) for name, grid in grids.items()]
        pilots = tuning.plan(experiments, self._store, str(sweep.path))
        blocks = [*(experiment.block for experiment in experiments), *pilots, *tables.upstream_blocks()]
        return PlannedRuns(blocks, tables.requirements, tables.inputs, self._programs.todays, self._run_ids.findings())

    def _experiment(self, name: str, experiment: Experiment, grid: Grid) -> PlannedExperiment:
        """An experiment's block, with its ids."""
        key: Key = ("experiments", name)
        places, tables = self._sweep.places, self._tables
        folder = self._sweep.folder("experiments", name)
        with places.blaming((*key, "files")):
            listed_files(experiment.files, folder)
        stage = self._stage(name, experiment, grid)
        block = self._empty_block(stage, name)
        block.nested = [given for given in grid.keys if "." in given and given.partition(".")[0] in stage.parameters]
        _check_names(stage, grid, block.nested)

        settled = readings.settled(experiment, stage.type_of, key, places)
        if settled is not experiment:
            grid = Grid(name, settled, places)
        size, block.axes = grid.expand()
        block.params = dict(settled.params)
        self._set_tuning(block, stage, experiment, key)
        folds_of = partial(stage.folds_of, self._catalogue)
        size = folds.expand(block, size, folds_of, grid, self._sweep.max_runs)

        start = Program(folder=str(folder), listed=tuple(experiment.files), reads=self._reads(experiment, block, key))

        def give_ids(block: Block, size: int) -> None:
            cells = Cells(block, size, stage, grid)
            cells.give_ids(start, tables)
            if block.experiment and block.select and cells.selects_on and not experiment.select:
                block.select = block.select | {"metric": cells.selects_on}

        give_ids(block, size)
        if stage.model is not None and "seed" in stage.model.outside_id:
            _check_repeats_differ(block, grid)
        return PlannedExperiment(
            block=block,
            options=settled.protocol_options,
            given_params=settled.params,
            give_ids=give_ids,
            error=lambda inner, problem: places.error((*key, *inner), problem),
        )

    def _reads(self, experiment: Experiment, block: Block, key: Key) -> tuple[str, ...]:
        """An experiment's `reads`. Each must name something in every run."""
        folder = self._sweep.folder("experiments", str(key[-1]))
        with self._sweep.places.blaming((*key, "reads")):
            for template in experiment.reads:
                check_read(template, block, folder)
        return tuple(experiment.reads)

    def _stage(self, name: str, experiment: Experiment, grid: Grid) -> Adapter:
        """An experiment's stage, behind its adapter. Nothing else in the planner asks what kind it is."""
        key: Key = ("experiments", name)
        places, folder = self._sweep.places, self._sweep.folder("experiments", name)
        if experiment.stage is None:
            return commands.command_adapter(name, experiment, grid, self._sweep, self._catalogue, self._resources)
        commands.refuse_command_keys(name, experiment, self._sweep)
        with places.blaming((*key, "stage")):
            stage = adapters.adapt(targets.find(experiment.stage, folder, self._built_in), experiment.stage)
            stage.check_definition()
        return stage

    def _set_tuning(self, block: Block, stage: Adapter, experiment: Experiment, key: Key) -> None:
        """Give a block the experiment's `select` and `protocol`."""
        places = self._sweep.places
        given = experiment.select
        with places.blaming((*key, "select")):
            if given:
                lists_every_metric = stage.target in self._short_names or not stage.inherits_reporting
                metrics = stage.reporting.metrics if stage.reporting and lists_every_metric else ()
                block.select = selecting.checked_select(given.metric, given.mode, gives=metrics, declared=block.select)
            if block.select:
                on_test = bool(given and given.on_test)
                selecting.check_split(block.select["metric"], tunes=bool(experiment.tune), on_test=on_test)
        block.protocol = experiment.protocol
        with places.blaming((*key, "protocol")):
            tuning.of(block).check(tunes=bool(experiment.tune), selects=bool(block.select))

    def _upstream_block(self, cls: type[Stage]) -> tuple[Block, Program]:
        stage = ClassAdapter(cls)
        stage.check_definition()
        return self._empty_block(stage, None), stage.program(Program(folder=self._sweep.folders[""]), {})

    def _empty_block(self, stage: Adapter, experiment: str | None) -> Block:
        """A block with what the stage and the profile say, and no cells."""
        name = self._short_names.get(stage.target, stage.name)
        select = None
        if stage.select is not None:
            try:
                select = selecting.checked_select(stage.select["metric"], stage.select.get("mode"))
            except InputError as error:
                raise InputError(f"{stage.title}.select: {error}") from None
        return Block(
            experiment=experiment,
            stage=name,
            target=stage.target,
            version=stage.version,
            select=select,
            resources=stage.resources or self._resources(name, stage.trains, experiment),
            trains=stage.trains,
            accumulates=stage.accumulates,
            saves=stage.saves,
            priority=self._sweep.experiments[experiment].priority if experiment else 0,
            costs=list(stage.costs),
            reporting=stage.reporting,
            params={},
            axes=[],
            ids=[],
            requirement_index=[],
        )
