"""Gathers what a sweep's runs need into the tables that they share in the manifest, and derives the upstream runs."""

import hashlib
import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from sentlm.runtime import Execution
from sentlm.sweep import identity
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.identity import canonical
from sentlm.sweep.stage import Stage
from sentlm.sweep.store.manifest import Axis, Block, Requirements, StoredInput
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted


class Resolved(NamedTuple):
    """What a run needs, as its block and its id have it."""

    requirement_index: int
    lines: str
    """The end of the text that is hashed."""
    id_prefix: str
    """`identity.MISSING` if something is missing, and otherwise empty."""


class _UpstreamRun(NamedTuple):
    id: str
    requirement_index: int


@dataclass
class _UpstreamBlock:
    """The upstream runs of one stage, while they are gathered."""

    block: Block
    execution: Execution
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
        self._of_run: dict[bytes, str] = {}
        self._of_value: dict[tuple[str, type, Any], str] = {}

    def of(self, stage: Stage, *, as_given: bool = False) -> str:
        params = stage.model_dump(mode="json", exclude=self._outside_id)
        if not as_given:
            params.update(self._same_result)
        key = to_json(params)
        if key not in self._of_run:
            self._of_run[key] = "".join([self._line(name, params[name]) for name in sorted(params)])
        return self._of_run[key]

    def _line(self, name: str, value: Any) -> str:
        key = (name, type(value), canonical(value) if isinstance(value, list | dict) else value)
        if key not in self._of_value:
            self._of_value[key] = identity.parameter(name, value, self._added)
        return self._of_value[key]


class RequirementTables:
    """The `requirements` and `inputs` of a manifest, its blocks of upstream runs, and the code to freeze."""

    def __init__(self, catalogue: Catalogue, upstream_block: Callable[[type[Stage]], Block]) -> None:
        """`upstream_block` makes the empty block of a stage whose runs are derived."""
        self._catalogue, self._upstream_block = catalogue, upstream_block
        self.requirements = [Requirements()]
        """The first is that of every run that needs nothing."""
        self.inputs: list[StoredInput] = []
        self.modules: set[str] = set()
        """The user's modules that the runs import."""
        self.files: dict[str, bytes] = {}
        """The scripts and other files to freeze, by absolute path."""
        self._input_indexes: dict[Input, int] = {}
        self._input_indexes_by_json: dict[str, int] = {}
        """Two objects can describe the same input."""
        self._resolved: dict[Hashable, Resolved] = {((), None): Resolved(0, "", "")}
        self._upstream_blocks: dict[type[Stage], _UpstreamBlock] = {}
        self._upstream_runs: dict[tuple[type[Stage], str], _UpstreamRun] = {}
        """By class, and by parameters as JSON."""
        self._upstream_runs_by_object: dict[int, tuple[Stage, _UpstreamRun]] = {}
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
        if any(getattr(stage, name) != value for name, value in stage.same_result.items()):
            for candidate in (lines, self._line_writers[type(stage)].of(stage, as_given=True)):
                if atomic.exists(self._catalogue.store.result(identity.digest([heading, candidate, resolved.lines]))):
                    return candidate
        return lines

    def selects_on(self, stage: Stage) -> str | None:
        """The metric by which a run asks to be selected."""
        return stage.selects_on(self._catalogue)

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

    def _add_requirements(self, needs: Mapping[str, int | _UpstreamRun], family: Hashable | None) -> Resolved:
        """`needs` has the index of each input, and each upstream run."""
        required = Requirements(siblings=None if family is None else identity.digest([repr(family)]))
        lines = []
        for name, need in sorted(needs.items()):
            if isinstance(need, _UpstreamRun):
                required.needs[name] = need.id
                missing = self.requirements[need.requirement_index].missing
                lines.append(identity.need(name, need.id))
            else:
                required.inputs[name] = need
                missing = self.inputs[need].missing
                lines.append(identity.need(name, self.inputs[need].identity))
            required.missing = required.missing or missing
        self.requirements.append(required)
        return Resolved(len(self.requirements) - 1, "".join(lines), identity.MISSING if required.missing else "")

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
            self.modules.update(need.code)
        return self._input_indexes[need]

    def _derive(self, stage: Stage) -> _UpstreamRun:
        """The upstream run that a stage object means. A new one is added to its class's block."""
        if known := self._upstream_runs_by_object.get(id(stage)):
            return known[1]
        cls = type(stage)
        key = (cls, stage.model_dump_json())
        if key not in self._upstream_runs:
            if cls not in self._upstream_blocks:
                block = self._upstream_block(cls)
                self._upstream_blocks[cls] = _UpstreamBlock(block, block.resources.execution)
            gathered = self._upstream_blocks[cls]
            block = gathered.block
            resolved = self.resolve_stage(stage, gathered.execution)
            lines = [identity.heading(block.stage, block.version), self.parameter_lines(stage), resolved.lines]
            run = _UpstreamRun(resolved.id_prefix + identity.digest(lines), resolved.requirement_index)
            block.ids.append(run.id)
            block.requirement_index.append(run.requirement_index)
            gathered.rows.append(stage.model_dump(mode="json"))
            self._upstream_runs[key] = run
            self._upstream_runs_by_object[id(stage)] = (stage, run)
        return self._upstream_runs[key]

    def upstream_blocks(self) -> list[Block]:
        """One block for each stage that the runs so far need."""
        return [gathered.finish() for gathered in self._upstream_blocks.values()]

    def freeze(self, path: str) -> bytes:
        """Take a file into the launch's code. Returns its content when it was first asked for."""
        return self.files.setdefault(path, Path(path).read_bytes())

    def watch(self, block: Block, paths: list[str]) -> None:
        """Freeze files that runs will open where they are. They stay out of ids, but a change stops the runs."""
        if not paths:
            return
        stamps = {}
        for path in paths:
            stat = os.stat(path)
            stamps[path] = (stat.st_size, str(stat.st_mtime_ns), hashlib.sha256(self.freeze(path)).hexdigest())
        digests = sorted(digest for _, _, digest in stamps.values())
        self.inputs.append(StoredInput(identity=digests, files=stamps))
        new_index = {}
        for index in dict.fromkeys(block.requirement_index):
            required = self.requirements[index]
            new_index[index] = len(self.requirements)
            self.requirements.append(replace(required, inputs=required.inputs | {"listed files": len(self.inputs) - 1}))
        block.requirement_index = [new_index[index] for index in block.requirement_index]
