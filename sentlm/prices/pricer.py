"""The price of any set of a manifest's runs: steps and disk from what their stages declare, and hours from rates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sentlm.prices import groups
from sentlm.prices.groups import Group
from sentlm.prices.rates import Assumption, Fit, Rate, RateTable, on_gpu
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.result_index import DoneRun

if TYPE_CHECKING:
    from sentlm.sweep.catalogue import Catalogue


@dataclass
class Price:
    """What some runs of one block will take. Where their settings are not chosen yet, it is an expectation."""

    block: Block
    runs: int = 0
    unmeasured: int = 0
    """Runs that have no rate. They are in none of the times."""
    timed_on_cpu_only: int = 0
    """Runs of a job with a GPU that have only a CPU's rate. They are not in the GPU hours."""
    untimed_groups: list[Group] = field(default_factory=list)
    """The groups of both sorts of run."""
    lacks_a_part: bool = False
    """Whether some part of the measured runs' work was never timed."""
    seconds: float = 0.0
    cpu_hours: float = 0.0
    gpu_hours: float = 0.0
    steps: float = 0.0
    lacks_steps: bool = False
    """Whether some runs train for an unknown number of steps."""
    artifact_bytes: float = 0.0
    lacks_bytes: bool = False
    """Whether some runs may leave artifacts of unknown size."""
    devices: set[str] = field(default_factory=set)
    assumptions: set[Assumption] = field(default_factory=set)


class Pricer:
    """Prices runs of the state's manifest, whether or not they are done. Each of `jobs` starts up once.

    With the plan's catalogue, it asks the stages for their work and draws on all of the store, so the plan's code must
    be in use. Without one, it builds no stage and opens no result, and a run costs the mean of its kind in the launch.
    """

    def __init__(
        self,
        state: State,
        catalogue: "Catalogue | None" = None,
        *,
        jobs: int = 0,
        stale: Mapping[str, DoneRun] | None = None,
    ) -> None:
        self._state, self._catalogue, self._jobs = state, catalogue, jobs
        self._table = RateTable(state, catalogue.store if catalogue else None, stale)
        self._rated: dict[Block, list[tuple[Group, Rate | None]]] = {}

    def prices(self, run_ids: Iterable[str]) -> list[Price]:
        """For each block, the price of those of these runs that it is the first to name.

        A run whose setting is not chosen yet is spread evenly over the settings that it may get.
        """
        runs, undecided = self._state.manifest.runs, self._state.undecided
        counts = {block: [0.0] * len(block.ids) for block in self._state.manifest.blocks}
        cells_of_undecided: dict[Block, dict[str, int]] = {}
        for run_id in run_ids:
            block, cell = runs[run_id]
            if run_id not in undecided:
                counts[block][cell] += 1
                continue
            if block not in cells_of_undecided:
                cells_of_undecided[block] = {cell_id: index for index, cell_id in enumerate(block.ids)}
            for possible_id in undecided[run_id]:
                counts[block][cells_of_undecided[block].get(possible_id, cell)] += 1 / len(undecided[run_id])
        prices = {block: self.price(block, block_counts) for block, block_counts in counts.items()}
        for block in cells_of_undecided:
            prices[block].assumptions.add("unchosen_settings")
        return list(prices.values())

    def price(self, block: Block, counts: Sequence[float]) -> Price:
        """The price of `counts[cell]` runs like each cell of the block. They need not be in the manifest."""
        price = Price(block)
        if not any(counts):
            return price
        total = unmeasured = cpu_only = gpu_seconds = startup_seconds = 0.0
        for group, rate in self._rated_groups(block):
            count = sum(map(counts.__getitem__, group.cells))
            if not count:
                continue
            total += count
            _add_steps(price, group, count)
            _add_artifacts(price, group, rate, counts)
            if rate is None:
                unmeasured += count
                price.untimed_groups.append(group)
                continue
            seconds = count * rate.seconds(group)
            price.seconds += seconds
            price.lacks_a_part |= rate.lacks_a_part(group)
            price.assumptions |= rate.assumptions
            price.devices.update(run.device or ("GPU" if on_gpu(run) else "cpu") for run in rate.runs)
            startup_seconds = max(startup_seconds, *(run.startup_seconds for run in rate.runs))
            if rate.fit == Fit.CPU_FOR_GPU:
                cpu_only += count
                price.untimed_groups.append(group)
            elif on_gpu(rate.runs[0]):
                gpu_seconds += seconds
        price.runs = round(total)
        price.unmeasured = _rounded_share(unmeasured, total)
        price.timed_on_cpu_only = _rounded_share(cpu_only, total)
        self._add_hours(price, gpu_seconds, startup_seconds)
        return price

    def _rated_groups(self, block: Block) -> list[tuple[Group, Rate | None]]:
        if block not in self._rated:
            manifest, catalogue = self._state.manifest, self._catalogue
            of_block = groups.by_work(block, manifest, catalogue) if catalogue else groups.by_kind(block)
            self._rated[block] = [(group, self._table.rate(group)) for group in of_block]
        return self._rated[block]

    def _add_hours(self, price: Price, gpu_seconds: float, startup_seconds: float) -> None:
        """Add each process's start-up to the seconds, and turn them into hours of what the jobs hold."""
        resources = price.block.resources
        workers = resources.workers_per_job
        has_ranks = resources.processes > 1  # they are started anew for each run
        starts = price.runs if has_ranks else min(self._jobs * workers, price.runs)
        price.seconds += starts * startup_seconds
        price.cpu_hours = price.seconds / 3600 * resources.cpus * resources.nodes / workers
        if gpu_seconds:
            gpus = resources.gpus * resources.nodes if resources.gpus else resources.processes
            price.gpu_hours = (gpu_seconds + starts * startup_seconds) / 3600 * gpus / workers


def _add_steps(price: Price, group: Group, count: float) -> None:
    work = group.work
    if work and work.unit == "steps":
        price.steps += count * work.amount
    elif group.block.trains:
        price.lacks_steps = True
    if work and work.estimated:
        price.assumptions.add("estimated_sizes")


def _add_artifacts(price: Price, group: Group, rate: Rate | None, counts: Sequence[float]) -> None:
    """Add the size that the stage declares for each run, or else the mean of finished runs of the same size."""
    if group.declared_bytes is None:
        return
    measured = rate.artifact_bytes if rate else None
    for cell in group.cells:
        if counts[cell]:
            declared = group.declared_bytes(cell)
            size = measured if declared is None else declared
            price.artifact_bytes += counts[cell] * (size or 0)
            price.lacks_bytes |= size is None


def _rounded_share(share: float, total: float) -> int:
    """An expected count, rounded so that it is none or all only if it is so exactly."""
    if math.isclose(share, total):
        return round(total)
    if not share:
        return 0
    return max(1, min(round(share), round(total) - 1))
