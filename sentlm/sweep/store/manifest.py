"""The manifest: the list of all that one launch wants run. It is kept by columns, so that 100,000 runs load quickly."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import compress, repeat
from typing import Any, Literal

import msgspec

from sentlm.errors import InputError
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store import upgrade
from sentlm.sweep.store.settings import LOCAL, Profile, Resources
from sentlm.sweep.user_code.reach import Program, Reach
from sentlm.utils.stamps import Stamps

Role = Literal["compared", "tuned", "replicated"]
ABSENT = -1
"""In `Axis.index`: this cell comes from a sub-grid that has no such axis."""
FOLD = "fold"
"""The compared axis that the planner adds for datasets with `folds`. Its values are the names of their folds."""
CHECKED_BY = "checked_by"
"""In the location of data that runs read from a copy: the `module:name` of a function that says whether the originals
have changed. It takes a catalogue, the location, and a function from a path at launch to that of today."""
COMMAND = "command:"
"""What the name of a stage starts with if it is a command."""
AxisIndexes = tuple[int, ...]
"""A cell's index on each of some axes."""


@dataclass(kw_only=True)
class Axis:
    """One dimension of a grid: a parameter, its values, and which of them each cell has."""

    name: str
    role: Role
    values: list[Any]
    index: list[int]
    """For each cell of the block, its index in `values`, or ABSENT."""

    def of_cells(self, keep: Sequence[bool]) -> "Axis":
        """The axis of those cells for which `keep` is true, without the values that none of them has."""
        index = list(compress(self.index, keep))
        used = sorted(set(index) - {ABSENT})
        moved = {old: new for new, old in enumerate(used)} | {ABSENT: ABSENT}
        values = [self.values[old] for old in used]
        return Axis(name=self.name, role=self.role, values=values, index=[moved[old] for old in index])


def indexes_on(axes: Iterable[Axis], cells: int) -> Iterator[AxisIndexes]:
    """Each cell's indexes on some axes of a block that has so many cells."""
    columns = [axis.index for axis in axes]
    return zip(*columns, strict=True) if columns else repeat((), cells)


@dataclass(kw_only=True)
class Requirements:
    """What a run needs. Many cells share one."""

    needs: dict[str, str] = field(default_factory=dict)
    """Ids of upstream runs, by name."""
    inputs: dict[str, int] = field(default_factory=dict)
    """Indexes in `Manifest.inputs`, by name."""
    missing: str | None = None
    """Why the run cannot be done here. Its id is then a stand-in that starts with `?`."""
    siblings: str | None = None
    """Runs with the same key may be done together, in one pass."""
    revision: int | None = None
    """The index in `Manifest.revisions` of the user's code that the run can reach, if there is any."""
    salt: int = 0
    """The part of its id's salt that is its own. `sentlm.sweep.revisions.ids` explains it."""


@dataclass(frozen=True, kw_only=True)
class Revision:
    """The user's code that some runs can reach, as it was at launch. Its fields are those of `Reach`."""

    program: Program
    digest: str = ""
    """It is empty for a launch of an earlier release."""
    files: list[str] = field(default_factory=list)
    in_place: list[str] = field(default_factory=list)
    roots: dict[str, str] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, program: Program, reach: Reach) -> "Revision":
        return cls(
            program=program,
            digest=reach.digest,
            files=sorted(reach.files.values()),
            in_place=sorted(reach.in_place),
            roots=dict(sorted(reach.roots.items())),
            libraries=sorted(reach.libraries),
            words=sorted(reach.words),
            generated=sorted(reach.generated),
        )


@dataclass(frozen=True, kw_only=True)
class Staleness:
    """How many results are stale, why, and what they took."""

    runs: int = 0
    changes: list[str] = field(default_factory=list)
    """The functions and files that have changed, each as a phrase."""
    seconds: float = 0.0
    cpu_hours: float = 0.0
    gpu_hours: float = 0.0


@dataclass(frozen=True, kw_only=True)
class AcceptedEdit:
    """An edit that a user has called harmless, as a report lists it."""

    stage: str
    changes: list[str]
    why: str
    date: str
    runs: int


@dataclass(kw_only=True)
class StoredInput:
    """A dataset, a model or a script that runs read, as `sentlm.Input` described it at launch."""

    identity: Any
    location: Any = None
    missing: str | None = None
    files: Stamps = field(default_factory=dict)
    """The files that it rests on. A run is refused if one of them has changed."""


@dataclass(kw_only=True, eq=False)
class Block:
    """The cells of one experiment or of its pilot, or the upstream runs of one stage that the planner derived.

    A cell is one combination of axis values. Cells that mean the same work have the same id.
    """

    experiment: str | None
    """None for derived runs and for a pilot."""
    stage: str
    target: str
    """`module:name`, from which a worker imports the stage."""
    params: dict[str, Any]
    """Fixed parameters, defaults included."""
    axes: list[Axis]
    ids: list[str]
    requirement_index: list[int]
    """For each cell, its index in `Manifest.requirements`."""
    version: Any = 1
    select: dict[str, str] | None = None
    """`metric` and `mode`."""
    protocol: str = "full"
    """The name of the tuning protocol that says which cells are wanted."""
    resources: Resources = field(default_factory=Resources)
    """What the profile and the experiment ask for each job."""
    trains: bool = False
    accumulates: bool = True
    saves: bool = False
    """Whether a run that is stopped can go on from a checkpoint."""
    priority: int = 0
    """The experiment's. Higher goes first."""
    costs: list[str] = field(default_factory=list)
    """The parameters that set how long a run takes."""
    reporting: Reporting | None = None
    """What the stage declared for the report. None for a function, and in a manifest older than declarations."""
    nested: list[str] = field(default_factory=list)
    """The dotted names, such as `optimizer.lr`, that set one key of a parameter that is a mapping."""
    protocol_facts: dict[str, Any] = field(default_factory=dict)
    """What the experiment's tuning protocol settled when planning, as JSON. Only that protocol reads it."""
    pilot_of: str | None = None
    """For the extra runs that a tuning protocol adds: the experiment whose settings they help to choose."""
    purpose: Literal["pilot", "tuning"] = "pilot"
    """What such runs are: a pilot, all of which is run, or those from which each entry's search takes what it needs."""
    folded: str | None = None
    """The parameter that names a dataset with `folds`. The stage gets the value on the axis `FOLD` in its place."""
    has_output: bool = False
    """Whether it is a command or a function that is given a folder to keep."""
    carried: list[str] = field(default_factory=list)
    """The axes and parameters that only say which runs of earlier steps a cell needs. The stage is not given them."""
    earlier_settings: list[str] = field(default_factory=list)
    """The compared axes that stand for the tuned ones of earlier steps. Only the chosen settings' cells are wanted."""
    earlier_cells: dict[str, list[int]] = field(default_factory=dict)
    """With `earlier_settings`: for each experiment that it needs, the cell there that each cell needs, or ABSENT."""

    @property
    def label(self) -> str:
        """What tables and messages call it."""
        if self.pilot_of is not None:
            return f"{self.pilot_of} ({self.purpose})"
        return self.experiment or f"({self.stage})"

    @property
    def for_experiment(self) -> str | None:
        """The experiment that it is, or whose settings it helps to choose. None for derived runs."""
        return self.experiment or self.pilot_of

    @property
    def is_command(self) -> bool:
        return self.stage.startswith(COMMAND)

    @property
    def is_derived(self) -> bool:
        """Whether its runs are there only because others need them."""
        return self.experiment is None and self.pilot_of is None

    @property
    def is_tuning(self) -> bool:
        """Whether it holds an experiment's cells on the seeds that choose settings. Most of them are never run."""
        return self.purpose == "tuning"

    def of_cells(self, cells: Sequence[int]) -> "Block":
        """The block of these cells. Its axes keep all their values, so its indexes stay those of its tuning runs."""
        return replace(
            self,
            ids=[self.ids[cell] for cell in cells],
            requirement_index=[self.requirement_index[cell] for cell in cells],
            axes=[replace(axis, index=[axis.index[cell] for cell in cells]) for axis in self.axes],
        )

    def named_values(self) -> list[tuple[str, Any]]:
        """Each value that a parameter has in any cell, after the parameter's name."""
        return [*self.params.items(), *((axis.name, value) for axis in self.axes for value in axis.values)]

    def column(self, name: str) -> tuple[list[Any], list[int]]:
        """The values that a parameter takes, fixed or varied, and each cell's index among them or ABSENT."""
        axis = next((axis for axis in self.axes if axis.name == name), None)
        values, index = (axis.values, axis.index) if axis else ([], [ABSENT] * len(self.ids))
        if name not in self.params:
            return values, index
        return [*values, self.params[name]], [len(values) if at == ABSENT else at for at in index]

    def varied(self, cell: int) -> dict[str, Any]:
        """A cell's value on each axis that it has."""
        return {axis.name: axis.values[index] for axis in self.axes if (index := axis.index[cell]) != ABSENT}

    def params_of(self, cell: int) -> dict[str, Any]:
        """A cell's parameters as the sweep names them, fixed and varied."""
        return self.params | self.varied(cell)

    def arguments_of(self, cell: int) -> dict[str, Any]:
        """A cell's parameters as the stage takes them."""
        return self.as_arguments(self.params_of(cell))

    def as_arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """Parameters as the stage takes them: a fold stands for its dataset, and each of `nested` is in its mapping."""
        if self.folded and FOLD in params:
            params = {name: value for name, value in params.items() if name != FOLD} | {self.folded: params[FOLD]}
        if self.carried:
            params = {name: value for name, value in params.items() if name not in self.carried}
        if not self.nested:
            return params
        arguments = copy.deepcopy({name: value for name, value in params.items() if name not in self.nested})
        for name in sorted(params.keys() & self.nested):
            *above, last = name.split(".")
            holder = arguments
            for part in above:
                if holder.get(part) is None:
                    holder[part] = {}
                holder = holder[part]
                if not isinstance(holder, dict):
                    error = InputError(f"{part} is {holder!r}, so {name} has no place in it. Make it a mapping.")
                    error.parameter = name
                    raise error
            holder[last] = copy.deepcopy(params[name])
        return arguments

    def keys(self, role: Role) -> list[AxisIndexes]:
        """For each cell, its indexes on the axes of one role: its entry if `compared`, its setting if `tuned`."""
        return list(indexes_on((axis for axis in self.axes if axis.role == role), len(self.ids)))

    def is_first_seed(self) -> list[bool]:
        """For each cell, whether it is the first of its repeats."""
        repeats = self.keys("replicated")
        is_first = {indexes: max(indexes, default=0) <= 0 for indexes in set(repeats)}
        return list(map(is_first.__getitem__, repeats))


Run = tuple[Block, int]
"""A block and a cell of it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Manifest:
    """All that one launch wants run, and how. Jobs read nothing else of the sweep."""

    sweep: str
    """The sweep's folder in the store: its file's name without the ending."""
    blocks: list[Block]
    """Experiments in the file's order, then their pilots, then derived runs."""
    requirements: list[Requirements] = field(default_factory=lambda: [Requirements()])
    """The first is that of every run that needs nothing."""
    inputs: list[StoredInput] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)
    salts: dict[str, list[int]] = field(default_factory=dict)
    """For each stage, the salts of the ids that this and all earlier launches of the sweep gave, the newest last.
    They tell the sweep's own stale results from those of other projects."""
    staleness: Staleness = field(default_factory=Staleness)
    """The stale results whose runs it withholds."""
    held_results: list[str] = field(default_factory=list)
    """The ids of those results. `clean` keeps their files, since they may yet be accepted."""
    remade: list[str] = field(default_factory=list)
    """The runs that may make their lost artifacts again, since the user has accepted that."""
    accepted: list[AcceptedEdit] = field(default_factory=list)
    unchecked: int = 0
    """The edits through which some of its results count, and how many results could not be checked against the
    project. Both are filled in when the results are read, and kept only in an archive."""
    written: str = ""
    """A digest of what the sweep's files said about its runs, before overrides and variables."""
    commit: str = ""
    """As a result has it."""
    source: str = ""
    """The sweep file's absolute path, or its name if it is shipped."""
    from_store: str = ""
    """The same path from the store's root, by which the file is known when both were copied together."""
    overrides: list[str] = field(default_factory=list)
    definition: dict[str, Any] = field(default_factory=dict)
    """The sweep file with includes, overrides and interpolations resolved."""
    report: str | None = None
    """The report file that the sweep names: an absolute path, or the name of a shipped one."""
    data: str = ""
    """The data folder, unless it is the store's own."""
    profile: Profile = LOCAL
    folders: dict[str, str] = field(default_factory=dict)
    """Where the relative paths of `definition` start: by `section.name`, and under `""` for the file itself."""
    cwd: str = ""
    """The folder from which it was launched, in which runs start."""
    python: str = ""
    modules: dict[str, str] = field(default_factory=dict)
    """The user's top-level modules that runs import, each with the folder that it was frozen from."""
    preload: list[str] = field(default_factory=list)
    """Slow libraries that those modules import. They are loaded first, so that no run's time includes that."""
    code: str = ""
    """The fingerprint of the frozen code."""
    release: str = ""
    """The version of sentlm that launched it. Empty for 0.1 and 0.2, and for a sweep that was imported."""
    trial: bool = False
    """Whether only one run of each kind is wanted."""
    only: list[str] = field(default_factory=list)
    """The experiments that were asked for, if not all were."""
    withheld: dict[str, list[str]] = field(default_factory=dict)
    """The runs that it lists but does not do, by their reason in `sentlm.sweep.state.withholding.REASONS`."""
    variant: str = ""
    """A digest of all that chose its runs besides the sweep's files: overrides, variables and the data folder."""
    earlier_attempts: dict[str, int] = field(default_factory=dict)
    """Each run's last attempt before this launch. Failures up to it do not count against the run."""
    warnings: list[str] = field(default_factory=list)
    """What planning found that could mislead a reader of the results."""
    ambiguous: list[list[Any]] = field(default_factory=list)
    """The key and the text of each value in `definition` that was typed in a form with two readings, such as `no`."""
    number: int = 0
    created: str = ""

    @property
    def experiments(self) -> list[Block]:
        return [block for block in self.blocks if block.experiment is not None]

    @cached_property
    def runs(self) -> dict[str, Run]:
        """Each distinct run, by id, at the first cell that names it."""
        runs: dict[str, Run] = {}
        for block in self.blocks:
            for cell, run_id in enumerate(block.ids):
                if run_id not in runs:
                    runs[run_id] = (block, cell)
        return runs

    @property
    def missing(self) -> list[str]:
        """What is absent, and how to get it."""
        return list(dict.fromkeys(entry.missing for entry in self.inputs if entry.missing))

    def own_ids(self, block: Block) -> list[str]:
        """A block's ids. A derived run that an experiment also names counts with the experiment."""
        if block.experiment:
            return block.ids
        return [run_id for run_id in block.ids if self.runs[run_id][0] is block]

    def definition_of(self, experiment: str | None) -> dict[str, Any]:
        """What the sweep file says of an experiment. Empty if it has none of this name."""
        return self.definition.get("experiments", {}).get(experiment) or {}

    def params_of(self, run_id: str) -> dict[str, Any]:
        """A run's parameters, at the first cell that names it."""
        block, cell = self.runs[run_id]
        return block.params_of(cell)

    def requirements_of(self, run_id: str) -> Requirements:
        """What a run needs."""
        return self.requirements_at(*self.runs[run_id])

    def requirements_at(self, block: Block, cell: int) -> Requirements:
        """What a cell needs."""
        return self.requirements[block.requirement_index[cell]]

    def upstream(self, run_id: str) -> Iterator[str]:
        """All that a run needs, however far up."""
        for needed in self.requirements_of(run_id).needs.values():
            yield needed
            yield from self.upstream(needed)

    def needed_by(self, run_ids: Iterable[str]) -> set[str]:
        """All that any of these runs needs, however far up. It is quick for many runs that share their needs."""
        needed, newest = set[str](), set(run_ids)
        while newest:
            indexes = {block.requirement_index[cell] for block, cell in map(self.runs.__getitem__, newest)}
            newest = {run_id for index in indexes for run_id in self.requirements[index].needs.values()} - needed
            needed |= newest
        return needed

    def to_json(self) -> dict[str, Any]:
        """What orjson writes to the store."""
        return {key.name: getattr(self, key.name) for key in fields(self)}

    @classmethod
    def from_json(cls, stored: Any) -> "Manifest":
        """The manifest that any release stored. Keys of a later one are passed over, and damage raises ValueError."""
        try:
            return msgspec.convert(upgrade.manifest(stored), cls)
        except (msgspec.ValidationError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(str(error)) from None
