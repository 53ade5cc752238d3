"""Tuning protocols: which cells of an experiment are run, and which of them choose each entry's setting.

The planner, the engine and the report ask a `TuningProtocol`, and none of them looks at its name. A new protocol is a
module beside `winners`, and an entry in `PROTOCOLS`.
"""

from collections.abc import Container, Sequence, Set
from dataclasses import replace
from functools import partial

from sentlm.errors import unknown
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning import chosen_settings, later_steps
from sentlm.sweep.tuning.full import Full
from sentlm.sweep.tuning.interface import Choices, PlannedExperiment, SoFar, TuningProtocol, WantedRuns
from sentlm.sweep.tuning.later_steps import ChosenSettings, Narrowed
from sentlm.sweep.tuning.shortlists import Shortlist
from sentlm.sweep.tuning.winners import RepeatTheWinner

__all__ = [
    "PROTOCOLS",
    "Choices",
    "SoFar",
    "TuningProtocol",
    "WantedRuns",
    "as_chosen",
    "named",
    "of",
    "passed_over",
    "plan",
    "still_to_do",
    "wanted_of_launch",
    "wants_every_run",
]

PROTOCOLS: dict[str, TuningProtocol] = {
    protocol.name: protocol for protocol in (Full(), RepeatTheWinner(), Shortlist())
}


def named(name: str) -> TuningProtocol:
    """The protocol of this name. Raises `InputError` if there is none."""
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def of(block: Block) -> TuningProtocol:
    """The protocol that a block follows."""
    return named(block.protocol)


def plan(experiments: Sequence[PlannedExperiment], store: Store, sweep_file: str) -> list[Block]:
    """Let each protocol plan the experiments that follow it. Returns the blocks of extra runs that they add."""
    extra = []
    for name, protocol in PROTOCOLS.items():
        if its_own := [experiment for experiment in experiments if experiment.block.protocol == name]:
            extra += protocol.plan(its_own, store, sweep_file)
    return extra


def wanted_of_launch(so_far: SoFar) -> WantedRuns:
    """The runs that the protocols of all a launch's blocks want now. It writes nothing."""
    by_block: dict[Block, WantedRuns] = {}
    narrowed = later_steps.narrowed(so_far.manifest, partial(_settled, so_far, by_block))
    so_far, wanted = replace(so_far, manifest=narrowed.manifest), WantedRuns()
    for block in so_far.manifest.blocks:
        if not block.is_tuning:  # its experiment's protocol names those of its runs that are wanted
            its_own = by_block.get(block) or of(block).wanted(block, so_far)
            wanted.add(its_own)
            if block.experiment and not of(block).runs_every_cell:
                wanted.by_experiment[block.experiment] = its_own
    return narrowed.holding_back(wanted)


def _settled(so_far: SoFar, by_block: dict[Block, WantedRuns], block: Block, manifest: Manifest) -> ChosenSettings:
    """The choices of a block that are final. `by_block` keeps the wanted runs that they follow from."""
    so_far = replace(so_far, manifest=manifest)
    by_block[block] = of(block).wanted(block, so_far)
    return chosen_settings.settled(of(block), block, so_far, by_block[block])


def wants_every_run(manifest: Manifest) -> bool:
    """Whether no protocol need be asked."""
    return all(of(block).runs_every_cell for block in manifest.blocks) and not later_steps.has_any(manifest)


def passed_over(so_far: SoFar) -> set[str]:
    """The runs whose output has no use, since tuning has settled on another setting."""
    return later_steps.passed_over(so_far.manifest, partial(_settled, so_far, {}))


def as_chosen(store: Store, manifest: Manifest, done: Container[str]) -> Narrowed:
    """A launch whose later steps have only the cells of the settings that a report would show for the earlier ones."""

    def choose(block: Block, narrowed: Manifest) -> ChosenSettings:
        choices = of(block).recorded(block, narrowed, store, done)
        return chosen_settings.leading(of(block), block, narrowed, choices, chosen_settings.stored_scores(store, done))

    return later_steps.narrowed(manifest, choose)


def still_to_do(store: Store, manifest: Manifest, done: Set[str]) -> set[str]:
    """The runs that are wanted, or may come to be, and are not done. A setting that tuning passed over is never run."""
    manifest = as_chosen(store, manifest, done).manifest
    so_far = SoFar(store=store, manifest=manifest, done=done, is_over=lambda run_id: run_id in done)
    wanted = wanted_of_launch(so_far)
    to_do = wanted.ids - done
    for run_id, placeholder in wanted.placeholders.items():
        if run_id not in done:
            to_do.update([run_id, *placeholder.like_one_of])
    return to_do
