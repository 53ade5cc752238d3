"""Gathers what a sweep's runs need into the tables that they share in the manifest, and derives the upstream runs."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sentlm.errors import InputError
from sentlm.runtime import Execution
from sentlm.sweep import identity
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.identity import canonical
from sentlm.sweep.plan.programs import Programs
from sentlm.sweep.revisions import ids
from sentlm.sweep.revisions.ids import RunIds
from sentlm.sweep.revisions.reads import texts_in
from sentlm.sweep.stage import EarlierStep, Stage
from sentlm.sweep.store.manifest import Axis, Block, Requirements, StoredInput
from sentlm.sweep.user_code.reach import Program
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted


class Resolved(NamedTuple):
    """What a run needs, as its block and its key have it."""

    requirement_index: int
    lines: str
    """The end of the text that is hashed."""
    id_prefix: str
    """`identity.MISSING` if something is missing, and otherwise empty."""
    upstream_salt: int = 0
    inputs_code: Program | None = None
    """The user's code that its inputs call."""
    rests_on: tuple[str, ...] = ()
    """The ids of the runs that it needs as an `EarlierStep`, however far up."""


class UpstreamRun(NamedTuple):
    """A run that another needs."""

    key: str
    id: str
    requirement_index: int
    rests_on: tuple[str, ...] = ()
    """As that of `Resolved`."""


@dataclass(slots=True, eq=False)
class EarlierRuns:
    """The runs of other experiments that a cell needs. All but `by_step` are of those that it is given directly."""

    by_step: Mapping[str, UpstreamRun]
    """What an `EarlierStep` means, by the name of its experiment."""
    needs: dict[str, str]
    lines: str = ""
    """They follow those of `Resolved`."""
    salt: int = 0
    missing: str | None = None


NO_EARLIER_RUNS = EarlierRuns({}, {})
Placer = Callable[[str, EarlierRuns], tuple[str, int]]
"""From a run's key and its earlier runs, to its id and the index of its requirements."""


@dataclass
class _UpstreamBlock:
    """The upstream runs of one stage, while they are gathered."""

    block: Block
    execution: Execution
    program: Program
    rows: list[dict[str, Any]] = field(default_factory=list)
    """The parameters of each run."""

    def finish(self) -> Block:
        """The block, with an axis for each parameter in which its runs differ."""
        for name in self.rows[0]:
            texts = [canonical(row[name]) for row in self.rows]
            distinct = {text: row[name] for text, row in zip(texts, self.rows, strict=True)}
            index_of = {text: index for index, text in enumerate(distinct)}
            values = list(distinct.values())
            if len(values) == 1:
                self.block.params[name] = values[0]
            else:
                index = [index_of[text] for text in texts]
                self.block.axes.append(Axis(name=name, role="compared", values=values, index=index))
        return self.block


class _ParameterLines:
    """Writes the parameter lines of the ids of one class's runs.

    Runs that differ only in what they need share all their lines, and others share most, so both are remembered.
    """

    def __init__(self, cls: type[Stage]) -> None:
        self._added = cls.added
        self._outside_id = set(cls.outside_id)
        self._same_result = dict(cls.same_result)
        self._of_run: dict[tuple[str, bool], str] = {}
        self._of_value: dict[tuple[str, type, Any], str] = {}

    def of(self, stage: Stage, *, as_given: bool = False) -> str:
        key = (stage.model_dump_json(exclude=self._outside_id), as_given)
        if key not in self._of_run:
            params = stage.model_dump(mode="json", exclude=self._outside_id)
            if not as_given:
                params.update(self._same_result)
            self._of_run[key] = "".join([self._line(name, params[name]) for name in sorted(params)])
        return self._of_run[key]

    def _line(self, name: str, value: Any) -> str:
        key = (name, type(value), canonical(value) if isinstance(value, list | dict) else value)
        if key not in self._of_value:
            self._of_value[key] = identity.parameter(name, value, self._added)
        return self._of_value[key]


class RequirementTables:
    """The `requirements` and `inputs` of a manifest, and its blocks of upstream runs."""

    def __init__(
        self,
        catalogue: Catalogue,
        programs: Programs,
        run_ids: RunIds,
        upstream_block: Callable[[type[Stage]], tuple[Block, Program]],
    ) -> None:
        """`upstream_block` makes the empty block of a stage whose runs are derived, and says where its code starts."""
        self._catalogue, self._upstream_block = catalogue, upstream_block
        self._programs, self._run_ids = programs, run_ids
        self.requirements = [Requirements()]
        """The first is that of every run that needs nothing."""
        self.inputs: list[StoredInput] = []
        self._input_code: dict[int, Input] = {}
        """The inputs that call the user's code, by index."""
        self._with_revision: dict[Hashable, int] = {}
        self._by_step: Mapping[str, UpstreamRun] = {}
        """That of the cell that is being resolved."""
        self._salts: dict[Hashable, int] = {}
        self._input_indexes: dict[Input, int] = {}
        self._input_indexes_by_json: dict[str, int] = {}
        """Two objects can describe the same input."""
        self._resolved: dict[Hashable, Resolved] = {((), None): Resolved(0, "", "")}
        self._upstream_blocks: dict[type[Stage], _UpstreamBlock] = {}
        self._upstream_runs: dict[Hashable, UpstreamRun] = {}
        """By class, by parameters as JSON and, for a run that rests on earlier steps, by the runs of those."""
        self._upstream_runs_by_object: dict[int, tuple[Stage, UpstreamRun]] = {}
        """By `id()` of the first object for each run, which is kept alive. Many cells need the very same object."""
        self._line_writers: dict[type[Stage], _ParameterLines] = {}

    def parameter_lines(self, stage: Stage) -> str:
        """The lines that a run's parameters add to its id."""
        cls = type(stage)
        if cls not in self._line_writers:
            self._line_writers[cls] = _ParameterLines(cls)
        return self._line_writers[cls].of(stage)

    def lines_in_store(self, stage: Stage, heading: str, resolved: Resolved) -> str:
        """The parameter lines of an experiment's run. One that was stored with `same_result` as given keeps that id."""
        lines = self.parameter_lines(stage)
        if not stage.same_result.items() <= vars(stage).items():
            for candidate in (lines, self._line_writers[type(stage)].of(stage, as_given=True)):
                if atomic.exists(self._catalogue.store.result(identity.digest([heading, candidate, resolved.lines]))):
                    return candidate
        return lines

    def selects_on(self, stage: Stage) -> str | None:
        """The metric by which a run asks to be selected."""
        return stage.selects_on(self._catalogue)

    def earlier_runs(
        self, by_step: Mapping[str, UpstreamRun], direct: Iterable[tuple[str, str, UpstreamRun]]
    ) -> EarlierRuns:
        """`direct` has the runs that a cell is given, each after its name and the name by which it counts in keys."""
        earlier, lines, salts = EarlierRuns(by_step, {}), [], []
        for name, in_keys, run in direct:
            missing = self.requirements[run.requirement_index].missing
            earlier.needs[name] = run.id
            earlier.missing = earlier.missing or missing
            lines.append((in_keys, identity.need(in_keys, run.key)))
            salts.append((in_keys, 0 if missing else ids.salt_between(run.id, run.key)))
        if (kind := tuple(salts)) not in self._salts:
            self._salts[kind] = ids.upstream_salt(dict(salts))
        earlier.lines, earlier.salt = "".join([line for _, line in sorted(lines)]), self._salts[kind]
        return earlier

    def resolve_cell(self, stage: Stage, execution: Execution, earlier: EarlierRuns) -> Resolved:
        """As `resolve_stage`, for a cell of an experiment."""
        self._by_step = earlier.by_step
        resolved = self.resolve_stage(stage, execution)
        for name in earlier.needs:
            if name in self.requirements[resolved.requirement_index].needs:
                raise InputError(f"{name} is both an experiment that it needs and one of its own `needs`. Rename one.")
        return resolved

    def resolve_stage(self, stage: Stage, execution: Execution) -> Resolved:
        """Check that a run can be done this way, and enter what it needs in the tables."""
        stage.check(execution)
        needs = self._catalogue.noting_files(stage.needs)
        siblings = stage.siblings()
        return self.resolve(needs, None if siblings is None else (type(stage), siblings))

    def resolve(self, needs: Mapping[str, Stage | Input], family: Hashable | None = None) -> Resolved:
        """Enter a run's needs in the tables. Runs with the same `family` are siblings."""
        entries = [
            (name, self._add_input(need) if isinstance(need, Input) else self._derive(need))
            for name, need in needs.items()
        ]
        key = (tuple(entries), family)
        resolved = self._resolved.get(key)
        if resolved is None:
            resolved = self._resolved[key] = self._add_requirements(dict(entries), family)
        return resolved

    def _add_requirements(self, needs: Mapping[str, int | UpstreamRun], family: Hashable | None) -> Resolved:
        """`needs` has the index of each input, and each upstream run."""
        rests_on = tuple(run for need in needs.values() if isinstance(need, UpstreamRun) for run in need.rests_on)
        required = Requirements(siblings=None if family is None else identity.digest([repr(family), *rests_on]))
        lines, salts, with_code = [], {}, []
        for name, need in sorted(needs.items()):
            if isinstance(need, UpstreamRun):
                required.needs[name] = need.id
                missing = self.requirements[need.requirement_index].missing
                lines.append(identity.need(name, need.key))
                salts[name] = 0 if missing else ids.salt_between(need.id, need.key)
            else:
                required.inputs[name] = need
                missing = self.inputs[need].missing
                lines.append(identity.need(name, self.inputs[need].identity))
                with_code += [self._input_code[need]] if need in self._input_code else []
            required.missing = required.missing or missing
        self.requirements.append(required)
        prefix = identity.MISSING if required.missing else ""
        return Resolved(
            len(self.requirements) - 1, "".join(lines), prefix, ids.upstream_salt(salts), _code_of(with_code), rests_on
        )

    def placed(self, stage: str, program: Program, resolved: Resolved) -> Placer:
        """What places the runs that have this code and these needs."""
        index = resolved.requirement_index
        own = self.requirements[index]
        if code := resolved.inputs_code:
            program = replace(program, targets=program.targets + code.targets, named=code.named, is_kept=True)
        revision, today = self._programs.enter(program)

        def entered(earlier: EarlierRuns, revision: int | None, salt: int) -> int:
            kind = (index, earlier if earlier.needs else None, revision, salt)
            if kind not in self._with_revision:
                self._with_revision[kind] = len(self.requirements)
                required = Requirements(
                    needs=own.needs | earlier.needs if own.needs else earlier.needs,
                    inputs=own.inputs,
                    missing=own.missing or earlier.missing,
                    siblings=own.siblings,
                    revision=revision,
                    salt=salt,
                )
                self.requirements.append(required)
            return self._with_revision[kind]

        def place(key: str, earlier: EarlierRuns) -> tuple[str, int]:
            missing, upstream_salt = own.missing or earlier.missing, resolved.upstream_salt ^ earlier.salt
            if missing or (not upstream_salt and self._run_ids.is_plain(stage, today)):
                return identity.MISSING + key if missing else key, entered(earlier, None, 0) if earlier.needs else index
            run_id, salt = self._run_ids.place(stage, today, key, upstream_salt)
            return run_id, entered(earlier, revision, salt)

        return place

    def _add_input(self, need: Input) -> int:
        """Its index in `inputs`, where it may be already."""
        if need not in self._input_indexes:
            stored = StoredInput(
                identity=need.identity,
                location=need.location,
                missing=need.missing and redacted(need.missing),  # a library's error may quote a hub's or proxy's URL
                files=need.files,
            )
            text = canonical(vars(stored))
            if text not in self._input_indexes_by_json:
                self._input_indexes_by_json[text] = len(self.inputs)
                self.inputs.append(stored)
            self._input_indexes[need] = self._input_indexes_by_json[text]
            if need.code:
                self._input_code[self._input_indexes[need]] = need
        return self._input_indexes[need]

    def _derive(self, stage: Stage) -> UpstreamRun:
        """The upstream run that a stage object means. A new one is added to its class's block."""
        if known := self._upstream_runs_by_object.get(id(stage)):
            return known[1]
        if isinstance(stage, EarlierStep):
            return self._earlier_step(stage.experiment)
        alone = (type(stage), stage.model_dump_json())
        with_steps = (*alone, *self._by_step.items())
        if known_run := self._upstream_runs.get(alone) or self._upstream_runs.get(with_steps):
            return known_run
        run = self._add_derived(stage)
        self._upstream_runs[with_steps if run.rests_on else alone] = run
        if not run.rests_on:
            self._upstream_runs_by_object[id(stage)] = (stage, run)
        return run

    def _earlier_step(self, experiment: str) -> UpstreamRun:
        if experiment not in self._by_step:
            raise InputError(f"it reads the output of {experiment}. Add `needs: [{experiment}]` to the experiment.")
        run = self._by_step[experiment]
        return run._replace(rests_on=(run.id,))

    def _add_derived(self, stage: Stage) -> UpstreamRun:
        cls = type(stage)
        if cls not in self._upstream_blocks:
            block, program = self._upstream_block(cls)
            self._upstream_blocks[cls] = _UpstreamBlock(block, block.resources.execution, program)
        gathered = self._upstream_blocks[cls]
        block = gathered.block
        resolved = self.resolve_stage(stage, gathered.execution)
        lines = [identity.heading(block.stage, block.version), self.parameter_lines(stage), resolved.lines]
        key = identity.digest(lines)
        run_id, index = self.placed(block.stage, gathered.program, resolved)(key, NO_EARLIER_RUNS)
        block.ids.append(run_id)
        block.requirement_index.append(index)
        gathered.rows.append(stage.model_dump(mode="json"))
        return UpstreamRun(resolved.id_prefix + key, run_id, index, resolved.rests_on)

    def upstream_blocks(self) -> list[Block]:
        """One block for each stage that the runs so far need."""
        return [gathered.finish() for gathered in self._upstream_blocks.values()]


def _code_of(inputs: Iterable[Input]) -> Program | None:
    """The user's code that some inputs call, with the texts that it is given."""
    targets = tuple(target for need in inputs for target in need.code)
    named = tuple(text for need in inputs for text in texts_in(need.identity))
    return Program(folder="", targets=targets, named=named) if targets else None
