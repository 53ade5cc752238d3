"""Finds the experiments that an experiment needs, and the names under which it takes on their axes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sentlm.config.document import Key
from sentlm.errors import InputError, blaming, unknown
from sentlm.sweep.adapters.interface import Adapter
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.placeholders import placeholders
from sentlm.sweep.plan.former_names import FormerNames
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.requirements import EarlierRuns, RequirementTables, UpstreamRun
from sentlm.sweep.plan.sweep_file import Experiment, SweepFile
from sentlm.sweep.store.manifest import ABSENT, Axis, Block

_MEAN_THE_SAME = ("seed", "dataset")
"""The optional parameters of a built-in stage that an earlier step's axis of that name sets."""


class Step(NamedTuple):
    """A planned experiment, as later ones see it."""

    block: Block
    keys: list[str]
    """Each cell's key."""
    may_leave_files: bool


@dataclass
class Need:
    """One experiment's need of another."""

    step: Step
    written_at: Key
    gathers: bool = False
    """Whether each run is given all the step's seeds."""
    is_direct: bool = True
    """Whether the runs are given the step's. If not, their stage asks for those as an `EarlierStep`."""
    through: dict[str, set[str]] = field(default_factory=dict)
    """The parameters that name its output as an encoder, with the values that do."""
    kept_apart: Collection[str] = ()
    """The step's compared axes that are taken on as `step.axis`, since the name means something else here."""

    @property
    def name(self) -> str:
        return self.step.block.label

    @property
    def settings(self) -> list[str]:
        """The names that `axes` gives to the tuned axes of the step, and of those before it."""
        block = self.step.block
        return [*block.earlier_settings, *(f"{self.name}.{axis.name}" for axis in block.axes if axis.role == "tuned")]

    def axes(self) -> list[Axis]:
        """The axes that it hands on, with an index for each of the step's cells. Tuned ones become compared."""
        block, handed_on = self.step.block, []
        for axis in block.axes:
            if self.gathers and axis.name == "seed" and axis.role != "tuned":
                continue
            if axis.name in block.params and ABSENT in axis.index and axis.role != "replicated":
                index = [len(axis.values) if at == ABSENT else at for at in axis.index]
                axis = replace(axis, values=[*axis.values, block.params[axis.name]], index=index)
            if axis.role == "tuned" or axis.name in self.kept_apart:
                axis = replace(axis, name=f"{self.name}.{axis.name}", role="compared")
            handed_on.append(axis)
        return handed_on


StepNamed = Callable[[str, Key], Step]
"""Plans the experiment of a name, which is asked for at a key of the sweep file."""


def listed(sweep: SweepFile, name: str, grid: Grid, step_named: StepNamed) -> list[Need]:
    """The needs that an experiment lists under `needs` and `gathers`."""
    needs: dict[str, Need] = {}
    for section in ("needs", "gathers"):
        key = ("experiments", name, section)
        for earlier in getattr(sweep.experiments[name], section):
            if earlier in needs:
                raise sweep.places.error(key, f"{earlier} is named twice under `needs` and `gathers`. Keep one.")
            needs[earlier] = _need(sweep, earlier, key, grid, step_named)
            needs[earlier].gathers = section == "gathers"
    return list(needs.values())


def _need(sweep: SweepFile, name: str, key: Key, grid: Grid, step_named: StepNamed) -> Need:
    if name not in sweep.experiments:
        raise sweep.places.error(key, unknown("experiment", name, sweep.experiments))
    step = step_named(name, key)
    if not step.block.select and any(axis.role == "tuned" for axis in step.block.axes):
        raise sweep.places.error(
            key,
            f"{name} has `tune` and no `select`, so no setting is chosen. Add `select`, or move its axes to `grid`.",
        )
    asked_for = [axis.name for axis in step.block.axes if f"{name}.{axis.name}" in grid.keys]
    need = Need(step, key, kept_apart=asked_for)
    for setting in grid.keys.keys() & need.settings:
        raise grid.error_in(setting, f"tuning chooses {setting}. Remove it here, or move it to `grid` there.")
    for supplied in grid.keys.keys() & {f"{name}.output", f"{name}.metrics"}:
        raise grid.error_in(supplied, f"sentlm fills in {{{supplied}}} itself. Give the parameter another name.")
    return need


def offered(needs: Collection[Need]) -> list[str]:
    """The placeholders that a command has from these needs."""
    names = [axis.name for need in needs for axis in need.axes()]
    return names + [f"{need.name}.{what}" for need in needs for what in ("output", "metrics")]


def _encoders_from_steps(block: Block, catalogue: Catalogue) -> Iterator[tuple[str, str, str]]:
    """Each parameter and value of a block that name an encoder from an experiment, with that experiment."""
    for name, value in block.named_values():
        names_a_model = isinstance(value, str) and name.endswith(("encoder", "model"))
        if names_a_model and (experiment := catalogue.experiment_behind(value)):
            yield name, value, experiment


def with_encoders(
    needs: Collection[Need],
    block: Block,
    stage: Adapter,
    sweep: SweepFile,
    grid: Grid,
    catalogue: Catalogue,
    step_named: StepNamed,
) -> list[Need]:
    """A class's needs, with the experiments that its encoders come from. Only those encoders' cells need them."""
    by_name: dict[str, Need] = {need.name: need for need in needs}
    for parameter, value, experiment in _encoders_from_steps(block, catalogue):
        if experiment not in by_name:
            by_name[experiment] = _need(sweep, experiment, grid.keys[parameter], grid, step_named)
            by_name[experiment].is_direct = False
        if not by_name[experiment].step.may_leave_files:
            raise grid.error_in(parameter, _nothing_behind(f"the encoder {value!r}", by_name[experiment].step.block))
        by_name[experiment].through.setdefault(parameter, set()).add(value)
    assert stage.model is not None
    fields: Mapping[str, bool] = {name: field.is_required() for name, field in stage.model.model_fields.items()}
    for need in by_name.values():
        if need.through and need.gathers:
            raise sweep.places.error(need.written_at, f"an encoder comes from one run of {need.name}. Use `needs`.")
        need.kept_apart = [*need.kept_apart, *need.through]
        if not stage.target.startswith("sentlm."):
            continue
        if not need.through:
            raise sweep.places.error(
                need.written_at,
                f"{block.stage} reads another experiment only as an encoder. Declare one as `encoders: {{mine: "
                f"{{from: {need.name}}}}}`, and give it `encoder: mine`.",
            )
        need.is_direct = False
        need.kept_apart += [name for name, is_required in fields.items() if not (is_required or name in _MEAN_THE_SAME)]
    return list(by_name.values())


def _nothing_behind(what: str, block: Block) -> str:
    remedy = "Pass its command {output}" if block.is_command else "Give it a parameter `output`"
    return f"{what} has nothing behind it, since {block.label} keeps no folder. {remedy}."


def check_outputs(needs: Collection[Need], stage: Adapter, experiment: Experiment) -> None:
    """Raise `InputError` if a command is to be given an output that is never made, or to write into one."""
    if experiment.resumes_in_output and not stage.has_output:
        with blaming("resumes_in_output"):
            raise InputError("the command has no {output}, so this would change nothing. Add the placeholder.")
    for need in needs:
        placeholder = f"{need.name}.output"
        if placeholder in placeholders([experiment.metrics_file or ""]):
            with blaming("metrics_file"):
                raise InputError(
                    f"{{{placeholder}}} is only for reading. Have it write in {{output}} or {{checkpoints}}."
                )
        if placeholder in stage.required and not need.step.may_leave_files:
            raise InputError(_nothing_behind(f"{{{placeholder}}}", need.step.block))


def runs_needed(
    needs: Sequence[Need],
    cells: Mapping[str, Sequence[Sequence[int]]],
    former: FormerNames,
    tables: RequirementTables,
) -> list[EarlierRuns]:
    """The runs that each cell needs, from `Pairing.needed_by`. Cells that need the same runs share one object."""
    names = {need.name: _names_of_runs(need, former) for need in needs}
    known: dict[tuple[int, ...], EarlierRuns] = {}
    of_cells = []
    for needed in zip(*(cells[need.name] for need in needs), strict=True):
        firsts = tuple([of_step[0] if of_step else ABSENT for of_step in needed])
        if firsts not in known:
            by_step, direct = {}, []
            for need, of_step in zip(needs, needed, strict=True):
                step, name = need.step, need.name
                for cell in of_step:
                    run = UpstreamRun(step.keys[cell], step.block.ids[cell], step.block.requirement_index[cell])
                    if not need.gathers:
                        by_step[name] = run
                    if need.is_direct:
                        known_as, in_keys = names[name][cell]
                        direct.append((known_as, in_keys, run))
            known[firsts] = tables.earlier_runs(by_step, direct)
        of_cells.append(known[firsts])
    return of_cells


def _names_of_runs(need: Need, former: FormerNames) -> list[tuple[str, str]]:
    """For each cell of a step, the name by which a later run knows it, and that which counts in the run's key."""
    name, in_keys, cells = need.name, former.of(need.name), len(need.step.keys)
    if not need.gathers:
        return [(name, in_keys)] * cells
    seeds = next((axis for axis in need.step.block.axes if axis.name == "seed" and axis.role != "tuned"), None)
    of_seeds = [(f"{name}/{seed}", f"{in_keys}/{seed}") for seed in [*(seeds.values if seeds else ()), 0]]
    return [of_seeds[at] for at in (seeds.index if seeds else [ABSENT] * cells)]
