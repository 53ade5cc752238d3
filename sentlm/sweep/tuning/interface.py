"""What a tuning protocol is asked, and the forms of its answers.

An entry is one combination of an experiment's compared axes, and a setting is one of its tuned axes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

from sentlm.errors import InputError
from sentlm.sweep.store.manifest import Axis, AxisIndexes, Block, Manifest
from sentlm.sweep.store.paths import Store

Scores = Mapping[str, float | None]
"""The validation score of each finished run, or None for one that has no finite score."""
Basis = Literal["none", "all seeds", "first seed", "run-off"]
"""What a setting is chosen on: nothing, for want of a rival; all reported seeds; the first; or tuning seeds."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PlannedExperiment:
    """An experiment whose cells have their ids, as the planner hands it to its protocol."""

    block: Block
    options: Mapping[str, Any]
    """Those of the protocol's `options` that the sweep file gives, checked."""
    given_params: Mapping[str, Any]
    """The fixed parameters as the sweep file gives them, without the stage's defaults."""
    give_ids: Callable[[Block, int], object]
    """Checks another block of this stage, which has so many cells, and gives it its ids and requirements."""
    error: Callable[[tuple[str, ...], object], InputError]
    """From a key inside the experiment and a problem, to an error that points at the key's line."""

    def pilot_block(self, cells: Sequence[int], seed: int) -> Block:
        """A block of extra runs: these cells, on a seed of their own if the stage takes a seed.

        All its runs are wanted, and none is reported as the experiment's. It has the `protocol_facts` that the
        experiment's block has now.
        """
        block, chosen = self.block, set(cells)
        keep = [cell in chosen for cell in range(len(block.ids))]
        axes = [axis.of_cells(keep) for axis in block.axes if axis.name != "seed" or axis.role == "tuned"]
        takes_seed = len(axes) < len(block.axes) or "seed" in block.params
        axes = [axis for axis in axes if axis.values]
        params = dict(self.given_params)
        if takes_seed and all(axis.name != "seed" for axis in axes):
            axes.append(Axis(name="seed", role="replicated", values=[seed], index=[0] * len(chosen)))
            params.pop("seed", None)
        return self._extra_block("pilot", params, axes, len(chosen))

    def tuning_block(self, seeds: Sequence[int]) -> Block:
        """A block with each entry and setting on other seeds. Only the runs that the protocol names are wanted.

        Its compared and tuned axes have the experiment's indexes. The experiment must have `repeats`.
        """
        block = self.block
        keys = zip(block.keys("compared"), block.keys("tuned"), strict=True)
        cells = list({key: cell for cell, key in enumerate(keys)}.values())
        axes = [
            replace(axis, values=list(seeds), index=list(range(len(seeds))) * len(cells))
            if axis.role == "replicated"
            else replace(axis, index=[axis.index[cell] for cell in cells for _ in seeds])
            for axis in block.axes
        ]
        return self._extra_block("tuning", dict(self.given_params), axes, len(cells) * len(seeds))

    def _extra_block(
        self, purpose: Literal["pilot", "tuning"], params: dict[str, Any], axes: list[Axis], cells: int
    ) -> Block:
        extra = replace(
            self.block,
            experiment=None,
            pilot_of=self.block.label,
            purpose=purpose,
            protocol=Block.protocol,
            params=params,
            axes=axes,
            ids=[],
            requirement_index=[],
        )
        self.give_ids(extra, cells)
        return extra


@dataclass(frozen=True, kw_only=True)
class SoFar:
    """How far a launch has come, for a protocol that decides as results arrive."""

    store: Store
    manifest: Manifest
    done: Container[str]
    is_over: Callable[[str], bool]
    """Whether a run is done, failed or blocked."""


class Placeholder(NamedTuple):
    """What is known of a run that a later choice will name."""

    like_one_of: Sequence[str]
    """A run of each setting that it may have."""
    blocked_by: str | None = None
    """Why the choice cannot be made, or None while it may still come."""


@dataclass
class WantedRuns:
    """The runs that a protocol wants, given the results so far."""

    ids: set[str] = field(default_factory=set)
    placeholders: dict[str, Placeholder] = field(default_factory=dict)
    """Runs that are counted in place of those that a later choice will name, and are not started."""
    last: set[str] = field(default_factory=set)
    """Those of `ids` that no reported score rests on, so that they may go last."""
    winners: set[str] = field(default_factory=set)
    """For each entry whose setting is chosen by now, its run on the first reported seed. Later steps follow these."""
    to_record: list[Callable[[], bool]] = field(default_factory=list)
    """The choices that it rests on and that are not on record yet. Each call records one, and gives False if another
    process has recorded a different choice first."""
    by_experiment: dict[str, "WantedRuns"] = field(default_factory=dict)
    """For a whole launch: what each experiment wants, with its tuning. One that wants all its cells is left out."""

    def add(self, other: "WantedRuns") -> None:
        self.ids |= other.ids
        self.placeholders |= other.placeholders
        self.last |= other.last
        self.winners |= other.winners
        self.to_record += other.to_record


@dataclass
class Choices:
    """What a protocol has put on record for one experiment, in a form that an archive carries."""

    winners: list[str] = field(default_factory=list)
    """For each entry whose choice is on record, the run of the chosen setting on the seed that screened it."""
    shortlisted: list[str] = field(default_factory=list)
    """A pilot run of each setting that the pilot kept, in the order of picking."""


class ExpectedRuns(NamedTuple):
    """For each cell of a block, how many runs like it a protocol will do, if all settings are as likely to win."""

    own: list[float]
    extra: list[float]
    """Those on seeds that are not reported, which are not the block's."""


class Trial(NamedTuple):
    """A run by which a setting is compared with others."""

    cell: int
    """A cell of the experiment that has its entry and setting."""
    seed: int
    """Its number among the seeds that are compared, from 0."""
    run_id: str


@dataclass(kw_only=True)
class Evidence:
    """The runs on which one entry's setting is chosen, finished or not."""

    basis: Basis
    settings: int
    """How many settings it is to choose from."""
    seeds: int
    """On how many seeds the last round is to compare them."""
    first_round: list[Trial]
    """The runs in which all those settings are compared."""
    last_round: list[Trial]
    """The runs of the settings that can still win. The best mean over them does."""
    runoff: list[Trial] = field(default_factory=list)
    """The runs that are needed beyond the first round."""
    tuning_to_come: int = 0
    """How many more runs the choice will need, whose settings are not known yet."""
    repeats: int = 0
    """How many runs the winner will need after that."""


class TuningProtocol(ABC):
    """A rule for which runs are done to choose each entry's setting. Only `restore` writes to the store.

    The answers that need no overriding are those of a protocol that compares all settings on all seeds.
    """

    name: ClassVar[str]
    """What a sweep file writes after `protocol:`."""
    options: ClassVar[Mapping[str, Any]] = {}
    """The annotation of each key that an experiment may give under `name`. Limits are written with `config.rules`.
    A list of mappings is read as values of the stage's parameters, as `exclude` is."""
    runs_every_cell: ClassVar[bool]
    records_choices: ClassVar[bool] = False
    """Whether the engine puts each choice on record. A record overrules what the report would choose."""
    chooses_from: ClassVar[str] = ""
    """What follows "Settings are chosen" in a caption, if an entry does not choose from all its settings."""

    # What the planner asks.

    def check(self, *, tunes: bool, selects: bool) -> None:
        """Raise `InputError` if an experiment with or without `tune` and `select` cannot follow this protocol."""
        if not (self.runs_every_cell or (tunes and selects)):
            raise InputError(f"`{self.name}` needs `tune` and `select`. Add them.")

    def plan(self, experiments: Sequence[PlannedExperiment], store: Store, sweep_file: str) -> list[Block]:
        """The blocks of extra runs for a sweep's experiments that follow this protocol.

        What jobs and the report will need to know goes into each block's `protocol_facts`.
        """
        return []

    @abstractmethod
    def expected_runs(self, block: Block) -> ExpectedRuns:
        """The runs that it would do of any tuned block, whatever the block's own protocol."""

    # What the engine asks.

    @abstractmethod
    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        """The runs of a block that are wanted now."""

    # What the report asks.

    def check_stored(self, block: Block, manifest: Manifest) -> None:  # noqa: B027
        """Raise `ValueError` if a block that was read from an archive lacks what this protocol relies on."""

    def evidence(self, block: Block, manifest: Manifest, choices: Choices, scores: Scores) -> Iterable[Evidence]:
        """For each entry, in the order of the cells, the runs that choose its setting."""
        by_entry: dict[AxisIndexes, list[Trial]] = {}
        cells = zip(block.keys("compared"), block.keys("replicated"), block.ids, strict=True)
        for cell, (entry, seed, run_id) in enumerate(cells):
            by_entry.setdefault(entry, []).append(Trial(cell, sum(seed), run_id))
        settings = block.keys("tuned")
        for trials in by_entry.values():
            count = len({settings[trial.cell] for trial in trials})
            yield Evidence(
                basis="all seeds" if count > 1 else "none",
                settings=count,
                seeds=len({trial.seed for trial in trials}),
                first_round=trials,
                last_round=trials,
            )

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        """The choices that are on record for a block."""
        return Choices()

    def restore(  # noqa: B027
        self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices
    ) -> None:
        """Put on record the choices that `recorded` gave in another store."""
