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
from sentlm.sweep.plan import commands, earlier_steps, folds, readings, selecting
from sentlm.sweep.plan.cells import Cells
from sentlm.sweep.plan.earlier_steps import Need, Step
from sentlm.sweep.plan.former_names import FormerNames, check_added
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.listed_files import check_reads, listed_files
from sentlm.sweep.plan.pairing import Pairing
from sentlm.sweep.plan.programs import Programs
from sentlm.sweep.plan.requirements import NO_EARLIER_RUNS, RequirementTables
from sentlm.sweep.plan.sweep_file import Experiment, SweepFile
from sentlm.sweep.revisions.ids import Findings, RunIds
from sentlm.sweep.revisions.judge import Today
from sentlm.sweep.stage import Stage
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import FOLD, Block, Requirements, StoredInput
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.tuning.interface import PlannedExperiment
from sentlm.sweep.user_code.reach import Program

MOST_STEPS = 100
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
    stages: dict[str, Adapter]
    """That of each experiment."""


def _check_names(stage: Adapter, grid: Grid, block: Block, offered: Collection[str]) -> None:
    """Give a block its `nested`. Raise `InputError` unless the stage or an earlier step has each other parameter."""
    for name, key in grid.keys.items():
        parameter, dot, _ = name.partition(".")
        if dot and parameter in stage.parameters and f"{parameter}.output" not in offered:
            block.nested.append(name)
        if name in block.nested or name in offered:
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
        self._grids = {name: Grid(name, experiment, sweep.places) for name, experiment in sweep.experiments.items()}
        self._has_encoders_from_steps = any("from" in entry.spec for entry in catalogue.encoders.values())
        self._planned: dict[str, PlannedExperiment] = {}
        self._steps: dict[str, Step] = {}
        self._stages: dict[str, Adapter] = {}
        self._waiting: list[str] = []
        """The experiments that are being planned, each of which needs the next."""

    def plan(self, download_only_for: Collection[str] = ()) -> PlannedRuns:
        """The sweep's runs. Raises `InputError`, with the file and the line, for anything that cannot work.

        If some experiments are named, nothing is downloaded for any but those and their earlier steps.
        """
        sweep, tables = self._sweep, self._tables
        self._check_count(sum(grid.count() for grid in self._grids.values()))
        if download_only_for:
            for name in download_only_for:
                self._step(name, ())
            self._catalogue.download = False  # it remembers their inputs for the other experiments that have them
        for name in sweep.experiments:
            self._step(name, ())
        experiments = [self._planned[name] for name in sweep.experiments]
        self._check_count(sum(len(experiment.block.ids) for experiment in experiments))
        pilots = tuning.plan(experiments, self._store, str(sweep.path))
        for pilot in pilots:
            if pilot.earlier_settings and not pilot.is_tuning:
                raise sweep.places.error(
                    ("experiments", str(pilot.pilot_of), "protocol"),
                    f"no pilot can be planned before {pilot.earlier_settings[0]} is chosen. Use `protocol: winner`.",
                )
        blocks = [*(experiment.block for experiment in experiments), *pilots, *tables.upstream_blocks()]
        findings = self._run_ids.findings()
        return PlannedRuns(blocks, tables.requirements, tables.inputs, self._programs.todays, findings, self._stages)

    def _check_count(self, count: int) -> None:
        sweep = self._sweep
        if count > sweep.max_runs:
            raise sweep.places.error(
                (),
                f"this sweep has {count:,} runs, and the limit is {sweep.max_runs:,}. "
                f"If you mean it, add max_runs={count} to the command or `max_runs: {count}` to the file.",
            )

    def _step(self, name: str, asked_at: Key) -> Step:
        """An experiment, which is planned when it is first asked for, after those that it needs."""
        if name in self._waiting:
            cycle = " needs ".join([*self._waiting[self._waiting.index(name) :], name])
            raise self._sweep.places.error(asked_at, f"this is a cycle: {cycle}. Remove one of these needs.")
        if name not in self._steps:
            if len(self._waiting) > MOST_STEPS:
                raise self._sweep.places.error(asked_at, f"a pipeline has at most {MOST_STEPS} steps. Join some.")
            self._waiting.append(name)
            self._planned[name], self._steps[name] = self._experiment(name, self._sweep.experiments[name])
            self._waiting.pop()
        return self._steps[name]

    def _experiment(self, name: str, experiment: Experiment) -> tuple[PlannedExperiment, Step]:
        """An experiment's block, with its ids, as its protocol and as later steps see it."""
        key: Key = ("experiments", name)
        sweep, tables, grid = self._sweep, self._tables, self._grids[name]
        places, folder = sweep.places, sweep.folder("experiments", name)
        with places.blaming((*key, "files")):
            listed_files(experiment.files, folder)
        needs = earlier_steps.listed(sweep, name, grid, self._step)
        stage = self._stages[name] = self._stage(name, experiment, grid, needs)
        block = self._empty_block(stage, name)

        try:
            settled = readings.settled(experiment, stage.type_of, key, places)
        except InputError:  # a misspelt name has no type, and is the likelier mistake
            _check_names(stage, grid, block, earlier_steps.offered(needs))
            raise
        if settled is not experiment:
            grid = Grid(name, settled, places)
        size, block.axes = grid.expand(has_earlier_steps=bool(needs) or self._has_encoders_from_steps)
        block.params = dict(settled.params)
        if stage.model is not None:
            needs = earlier_steps.with_encoders(needs, block, stage, sweep, grid, self._catalogue, self._step)
        _check_names(stage, grid, block, earlier_steps.offered(needs))
        self._set_tuning(block, stage, experiment, key)
        folds_of = partial(stage.folds_of, self._catalogue)
        size = folds.expand(block, size, folds_of, grid, sweep.max_runs)
        pairing = None
        if needs:
            pairing = Pairing(block, size, grid, needs, sweep.max_runs)
            size = pairing.size if block.folded else folds.adopt(block, pairing.size, folds_of, grid, sweep.max_runs)
            reach_the_stage = [*block.nested, FOLD if block.folded else ""]
            block.carried = [axis for axis in pairing.taken_on if not (stage.takes(axis) or axis in reach_the_stage)]
        elif grid.rules_left:
            grid.not_excluded(grid.rules_left, block.axes, size)  # it refuses each, for an unknown axis

        former = self._former_names(settled, block, stage, needs, key)
        block.stage = former.of_stage(block.stage)
        start = Program(
            folder=str(folder),
            listed=tuple(experiment.files),
            reads=tuple(experiment.reads),
            spellings=tuple((of, *pair) for of, spelt in stage.spellings().items() for pair in spelt.items()),
            former_names=former.files,
        )
        with places.blaming((*key, "reads")):
            check_reads(start, block)

        def give_ids(block: Block, size: int) -> list[str]:
            earlier = [NO_EARLIER_RUNS] * size
            if pairing:
                needed = pairing.needed_by(block, size)
                earlier = earlier_steps.runs_needed(needs, needed, former, tables)
                block.earlier_cells = pairing.first_cells(needed) if block.earlier_settings else {}
            cells = Cells(block, size, stage, grid, former)
            keys = cells.give_ids(start, tables, earlier)
            if block.experiment and block.select and cells.selects_on and not experiment.select:
                block.select = block.select | {"metric": cells.selects_on}
            return keys

        keys = give_ids(block, size)
        if "seed" in stage.outside_id and "seed" not in block.carried:
            _check_repeats_differ(block, grid)
        planned = PlannedExperiment(
            block=block,
            options=settled.protocol_options,
            given_params=settled.params,
            give_ids=give_ids,
            error=lambda inner, problem: places.error((*key, *inner), problem),
        )
        return planned, Step(block, keys, may_leave_files=stage.has_output or stage.model is not None)

    def _former_names(
        self, experiment: Experiment, block: Block, stage: Adapter, needs: Collection[Need], key: Key
    ) -> FormerNames:
        """An experiment's `renamed`. Its stage is given its `added`."""
        places = self._sweep.places
        if experiment.added:
            with places.blaming((*key, "added")):
                if experiment.stage is not None:
                    raise InputError(
                        "only a `command` takes this key. A function or a class has the attribute `added`."
                    )
                check_added(experiment.added, stage)
            stage.added = experiment.added
        names = {*stage.parameters, *block.params, *(axis.name for axis in block.axes), *(need.name for need in needs)}
        with places.blaming((*key, "renamed")):
            return FormerNames(experiment.renamed, sorted(names), stage)

    def _stage(self, name: str, experiment: Experiment, grid: Grid, needs: Collection[Need]) -> Adapter:
        """An experiment's stage, behind its adapter. Nothing else in the planner asks what kind it is."""
        key: Key = ("experiments", name)
        places, folder = self._sweep.places, self._sweep.folder("experiments", name)
        if experiment.stage is None:
            offered = earlier_steps.offered(needs)
            stage: Adapter = commands.command_adapter(
                name, experiment, grid, self._sweep, self._catalogue, self._resources, offered
            )
        else:
            commands.refuse_command_keys(name, experiment, self._sweep)
            with places.blaming((*key, "stage")):
                stage = adapters.adapt(targets.find(experiment.stage, folder, self._built_in), experiment.stage)
                stage.check_definition()
        try:
            earlier_steps.check_outputs(needs, stage, experiment)
            stage.supply([need.name for need in needs], [*grid.keys, *earlier_steps.offered(needs)])
        except InputError as error:
            raise places.error(
                grid.keys.get(error.parameter or "", (*key, error.parameter or "needs")), error
            ) from None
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
            has_output=stage.has_output,
            priority=self._sweep.experiments[experiment].priority if experiment else 0,
            costs=list(stage.costs),
            reporting=stage.reporting,
            params={},
            axes=[],
            ids=[],
            requirement_index=[],
        )
