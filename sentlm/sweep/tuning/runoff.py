"""The run-off: its size, and the block of runs on the seeds that choose settings and are never reported.

One seed often crowns a setting by luck. So the best few settings run on further seeds, and the best mean wins.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import msgspec

from sentlm.config.rules import Rule
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.tuning.interface import PlannedExperiment

FIRST_TUNING_SEED = 1000
"""On which all contending settings are screened. A shortlist's pilot has it too, so its entries need no screening."""
OPTIONS: Mapping[str, Any] = {
    "finalists": Annotated[int, Rule(ge=2)],
    "runoff_seeds": Annotated[int, Rule(ge=0, le=20)],
}
"""The keys that `winner` and `shortlist` share. docs/tuning.md explains them."""
_FACT = "runoff"
_FEW_SETTINGS = 4


@dataclass(frozen=True)
class Size:
    """How many settings go on from the screening, and on how many further seeds each then runs."""

    finalists: int
    seeds: int

    def runs(self, settings: int) -> int:
        """The runs of a run-off among so many settings."""
        return min(self.finalists, settings) * self.seeds


def default_size(settings: int) -> Size:
    """The size for a choice among so many settings. It ignores `repeats`, so that more repeats change no choice."""
    return Size(finalists=2, seeds=1) if settings <= _FEW_SETTINGS else Size(finalists=3, seeds=2)


def has_repeats(block: Block) -> bool:
    """Whether the sweep deals out the block's seeds. Only then are there seeds to hold back from the report."""
    return any(axis.role == "replicated" and axis.name not in block.carried for axis in block.axes)


def size_of(block: Block) -> Size | None:
    """The size that was planned for an experiment, or None if it chooses on its first seed.

    Raises `ValueError` if the fact is damaged.
    """
    try:
        return msgspec.convert(block.protocol_facts.get(_FACT), Size | None)
    except msgspec.ValidationError:
        raise ValueError(f"the run-off of {block.label} is incomplete") from None


def tuning_block(block: Block, manifest: Manifest) -> Block | None:
    """The block with an experiment's cells on the tuning seeds, if it has one."""
    return next((other for other in manifest.blocks if other.is_tuning and other.pilot_of == block.label), None)


def _asked_size(options: Mapping[str, Any], settings: int) -> Size:
    default = default_size(settings)
    return Size(options.get("finalists", default.finalists), options.get("runoff_seeds", default.seeds))


def plan(experiment: PlannedExperiment, settings: int) -> list[Block]:
    """Note the size of the run-off in an experiment that chooses among so many settings. Returns the block to add."""
    block = experiment.block
    if not has_repeats(block):
        for key in OPTIONS.keys() & experiment.options.keys():
            raise experiment.error((block.protocol, key), "a run-off needs seeds. Add `repeats`, or remove it.")
        return []
    if any(axis.role == "replicated" and len(axis.values) > FIRST_TUNING_SEED for axis in block.axes):
        raise experiment.error(
            ("repeats",),
            f"seeds from {FIRST_TUNING_SEED} choose the settings, so `{block.protocol}` takes at most that many "
            "repeats. Lower it, or use `protocol: full`.",
        )
    if settings < 2:
        return []
    size = _asked_size(experiment.options, settings)
    block.protocol_facts = block.protocol_facts | {_FACT: asdict(size)}
    return [experiment.tuning_block(range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + 1 + size.seeds))]
