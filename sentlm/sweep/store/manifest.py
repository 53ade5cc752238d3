"""The manifest: all that one launch wants run. It is kept by columns, so that 100,000 runs load in a moment.

A job of the first release reads the manifests of later launches, and dies of a key that it does not know. So a field
that is added to `Manifest` or `Block` is stored in a last entry of `inputs`, which no run names. `Axis` and
`Requirements` take no new fields.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from sentlm.errors import InputError
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.fields import known, split
from sentlm.sweep.store.resources import Resources

Role = Literal["compared", "tuned", "replicated"]
ABSENT = -1
"""In `Axis.index`: this cell comes from a sub-grid that has no such axis."""
# The keys that the first release knows.
_MANIFEST_KEYS = (
    "sweep", "blocks", "links", "inputs", "source", "from_store", "overrides", "definition", "report", "data",
    "profile", "folders", "cwd", "python", "modules", "preload", "code", "trial", "earlier_attempts", "number",
    "created",
)  # fmt: skip
_BLOCK_KEYS = (
    "experiment", "stage", "target", "params", "axes", "ids", "links", "version", "select", "protocol",
    "resources", "trains", "accumulates", "costs",
)  # fmt: skip


@dataclass(kw_only=True)
class Axis:
    name: str
    role: Role
    values: list[Any]
    index: list[int]
    """For each cell of the block, its place in `values`, or ABSENT."""


@dataclass(kw_only=True)
class Requirements:
    """What a run needs. Many cells share one."""

    needs: dict[str, str] = field(default_factory=dict)
    """Ids of upstream runs, by name."""
    inputs: dict[str, int] = field(default_factory=dict)
    """Places in `Manifest.inputs`, by name."""
    missing: str | None = None
    """Why the run cannot be done here. Its id is then a stand-in that starts with `?`."""
    siblings: str | None = None


@dataclass(kw_only=True)
class Shortlisting:
    """How an experiment follows the protocol `shortlist`. A group is the entries that share one shortlist."""

    source: str
    """The experiment whose pilot gives the shortlists: this one, or another."""
    size: int
    per: list[str] = field(default_factory=list)
    """The parameters whose values make a group."""
    pilots: dict[str, int] = field(default_factory=dict)
    """How many of its own entries are pilots, by group."""
    balanced: bool = False
    """Whether the planner chose them. If not, the sweep names them."""
    audited: list[str] = field(default_factory=list)
    """A run of each entry that also tries every setting."""
    fixed: dict[str, list[str]] = field(default_factory=dict)
    """A run of each pilot or audited entry that the planner chose, by what it was asked for."""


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
    links: list[int]
    """For each cell, its place in `Manifest.links`."""
    version: Any = 1
    select: dict[str, str] | None = None
    """`metric` and `mode`."""
    protocol: str = "full"
    """The name of the tuning protocol that says which cells are wanted."""
    resources: Resources = field(default_factory=Resources)
    """What the profile and the experiment ask for each job."""
    trains: bool = False
    accumulates: bool = True
    costs: list[str] = field(default_factory=list)
    """The parameters that set how long a run takes."""
    reporting: Reporting | None = None
    """What the stage declared for the report. None for a function, and in a manifest older than declarations."""
    nested: list[str] = field(default_factory=list)
    """The dotted names, such as `optimizer.lr`, that set one key of a parameter that is a mapping."""
    shortlisting: Shortlisting | None = None
    pilot_of: str | None = None
    """The experiment whose pilot runs these are."""

    @property
    def label(self) -> str:
        if self.pilot_of is not None:
            return f"{self.pilot_of} (pilot)"
        return self.experiment or f"({self.stage})"

    @property
    def is_derived(self) -> bool:
        return self.experiment is None and self.pilot_of is None

    def varied(self, cell: int) -> dict[str, Any]:
        return {axis.name: axis.values[at] for axis in self.axes if (at := axis.index[cell]) != ABSENT}

    def params_of(self, cell: int) -> dict[str, Any]:
        return self.params | self.varied(cell)

    def arguments_of(self, cell: int) -> dict[str, Any]:
        return self.as_arguments(self.params_of(cell))

    def as_arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """Parameters as the stage takes them: each of `nested` is inside its mapping."""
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

    def keys(self, role: Role) -> list[tuple[int, ...]]:
        """For each cell, its places on the axes of one role: its entry if `compared`, its setting if `tuned`."""
        columns = [axis.index for axis in self.axes if axis.role == role]
        return list(zip(*columns, strict=True)) if columns else [()] * len(self.ids)


Run = tuple[Block, int]
"""A block and a cell of it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Manifest:
    sweep: str
    """The sweep's folder in the store: its file's name without the ending."""
    blocks: list[Block]
    """Experiments in the file's order, then their pilots, then derived runs."""
    links: list[Requirements] = field(default_factory=lambda: [Requirements()])
    inputs: list[dict[str, Any]] = field(default_factory=list)
    """`identity`, `location` and `missing` of each dataset and model."""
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
    profile: dict[str, Any] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)
    """Where the relative paths of `definition` start: by `section.name`, and under `""` for the file itself."""
    cwd: str = ""
    """The folder from which it was launched, in which runs start."""
    python: str = ""
    modules: dict[str, str] = field(default_factory=dict)
    """The user's top-level modules that runs import, each with the folder that it was frozen from."""
    preload: list[str] = field(default_factory=list)
    """Libraries with a global random generator that those modules import. They are loaded first, to be seeded."""
    code: str = ""
    """The fingerprint of the frozen code."""
    trial: bool = False
    """Whether only one run of each kind is wanted."""
    earlier_attempts: dict[str, int] = field(default_factory=dict)
    """Each run's last attempt before this launch. Failures up to it do not count against the run."""
    warnings: list[str] = field(default_factory=list)
    """What planning found that could mislead a reader of the results."""
    ambiguous: list[list[Any]] = field(default_factory=list)
    """The key and the text of each value in `definition` that was typed in a form with two readings, such as `no`."""
    number: int = 0
    created: str = ""

    @property
    def on_slurm(self) -> bool:
        return self.profile.get("backend") == "slurm"

    @property
    def experiments(self) -> list[Block]:
        return [block for block in self.blocks if block.experiment is not None]

    @cached_property
    def runs(self) -> dict[str, Run]:
        """Each distinct run, by id, at the first cell that names it."""
        found: dict[str, Run] = {}
        for block in self.blocks:
            for cell, run_id in enumerate(block.ids):
                if run_id not in found:
                    found[run_id] = (block, cell)
        return found

    @property
    def missing(self) -> list[str]:
        """What is absent, and how to get it."""
        return list(dict.fromkeys(each["missing"] for each in self.inputs if each.get("missing")))

    def own_ids(self, block: Block) -> list[str]:
        """A block's ids. A derived run that an experiment also names counts with the experiment."""
        if block.experiment:
            return block.ids
        return [run_id for run_id in block.ids if self.runs[run_id][0] is block]

    def link(self, run_id: str) -> Requirements:
        block, cell = self.runs[run_id]
        return self.links[block.links[cell]]

    def upstream(self, run_id: str) -> Iterator[str]:
        """All that a run needs, however far up."""
        for needed in self.link(run_id).needs.values():
            yield needed
            yield from self.upstream(needed)

    def to_json(self) -> dict[str, Any]:
        """What orjson writes to the store."""
        stored, later = split(self, _MANIFEST_KEYS)
        stored["forgiven"] = stored.pop("earlier_attempts")  # its name in the store's format
        blocks = [split(block, _BLOCK_KEYS) for block in self.blocks]
        stored["blocks"] = [first for first, _ in blocks]
        later_of_blocks = [own for _, own in blocks]
        if later or any(later_of_blocks):
            entry = {"identity": None, "location": None, "missing": None, "later": later | {"blocks": later_of_blocks}}
            stored["inputs"] = [*self.inputs, entry]
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        inputs = [each for each in stored["inputs"] if "later" not in each]
        later = stored["inputs"][-1]["later"] if len(inputs) < len(stored["inputs"]) else {}
        later_of_blocks = later.get("blocks") or [{}] * len(stored["blocks"])
        blocks = [_block(first | own) for first, own in zip(stored["blocks"], later_of_blocks, strict=True)]
        links = [Requirements(**known(Requirements, each)) for each in stored["links"]]
        parts = {"blocks": blocks, "links": links, "inputs": inputs, "earlier_attempts": stored["forgiven"]}
        return cls(**(known(cls, stored | later) | parts))


def _block(stored: dict[str, Any]) -> Block:
    axes = [Axis(**known(Axis, axis)) for axis in stored["axes"]]
    parts: dict[str, Any] = {"axes": axes, "resources": Resources.from_json(stored["resources"])}
    if stored.get("reporting") is not None:
        parts["reporting"] = Reporting.from_json(stored["reporting"])
    if stored.get("shortlisting") is not None:
        parts["shortlisting"] = Shortlisting(**known(Shortlisting, stored["shortlisting"]))
    return Block(**(known(Block, stored) | parts))
