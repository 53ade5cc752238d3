"""Prices runs that are still to do: in steps and disk from what their stages declare, in hours from finished runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sentlm.sweep.identity import canonical
from sentlm.sweep.operate import measurements
from sentlm.sweep.operate.measurements import Assumption, Fit, Measurements, Quote, best_fitting, fit, on_gpu
from sentlm.sweep.state import trial
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun

if TYPE_CHECKING:
    from sentlm.sweep.operate.amounts import Amounts
    from sentlm.sweep.work import Work

_RESULTS_OF_A_KIND = 3
"""How many of the sweep's own results of one kind are opened, at most, to price another kind."""


@dataclass
class Price:
    """Of some runs of one block. Where their settings are not chosen yet, it is an expectation."""

    runs: int = 0
    unmeasured: int = 0
    """Runs that nothing finished stands for. They are in none of the times."""
    timed_on_cpu_only: int = 0
    """Runs of a job with a GPU that only a CPU's time stands for. They are not in the GPU hours."""
    incomplete: bool = False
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
    can_be_timed: bool = False
    """Whether `sentlm time` would give a timing that some of the runs lack."""
    devices: set[str] = field(default_factory=set)
    assumptions: set[Assumption] = field(default_factory=set)


@dataclass(kw_only=True)
class _Alike:
    """Cells that have one price."""

    cells: Sequence[int]
    work: "Work | None" = None
    quote: Quote | None = None


def runs_by_cell(state: State, left: Iterable[str]) -> dict[Block, list[float]]:
    """How many of these runs each cell stands for. One whose setting is not chosen is spread over those it may get."""
    manifest = state.manifest
    counts = {block: [0.0] * len(block.ids) for block in manifest.blocks}
    cells_by_id: dict[Block, dict[str, int]] = {}
    for run_id in left:
        block, cell = manifest.runs[run_id]
        if run_id not in state.undecided:
            counts[block][cell] += 1
            continue
        if block not in cells_by_id:
            cells_by_id[block] = {each: place for place, each in enumerate(block.ids)}
        possible = state.undecided[run_id]
        for each in possible:
            counts[block][cells_by_id[block].get(each, cell)] += 1 / len(possible)
    return counts


class Pricer:
    """With a store and the stages' amounts, it also draws on runs of other kinds, other sizes and other sweeps."""

    def __init__(self, state: State, store: Store | None = None, amounts: "Amounts | None" = None) -> None:
        self._state, self._manifest, self._store, self._amounts = state, state.manifest, store, amounts
        self._kinds = {block: trial.kinds(block) for block in self._manifest.blocks}
        self._alike: dict[Block, list[_Alike]] = {}

    def price(self, block: Block, runs: Sequence[float], jobs: int) -> Price:
        """Of so many runs like each of the block's cells. `jobs` each start up once."""
        price = Price()
        if not any(runs):
            return price
        if block not in self._alike:
            self._alike[block] = [each for cells in self._kinds[block] for each in self._split(block, cells)]
        count = unmeasured = cpu_only = gpu_seconds = startup = 0.0
        for alike in self._alike[block]:
            share = sum(runs[cell] for cell in alike.cells)
            if not share:
                continue
            count += share
            self._add_amounts(price, block, alike, runs, share)
            quote = alike.quote
            if alike.work and alike.work.can_be_timed and (quote is None or quote.fit == Fit.CPU_FOR_GPU):
                price.can_be_timed = True
            if quote is None:
                unmeasured += share
                continue
            price.seconds += share * quote.seconds
            price.incomplete |= quote.incomplete
            price.assumptions |= quote.assumptions
            price.devices.update(run.device or ("GPU" if on_gpu(run) else "cpu") for run in quote.runs)
            startup = max(startup, *(run.startup_seconds for run in quote.runs))
            if quote.fit == Fit.CPU_FOR_GPU:
                cpu_only += share
            elif on_gpu(quote.runs[0]):
                gpu_seconds += share * quote.seconds
            if quote.fit == Fit.OTHER_HARDWARE:
                price.assumptions.add("other_hardware")
        price.runs = round(count)
        price.unmeasured = _whole(unmeasured, count)
        price.timed_on_cpu_only = _whole(cpu_only, count)
        resources = block.resources
        workers = resources.workers_per_job
        starts = price.runs if resources.processes > 1 else min(jobs * workers, price.runs)  # ranks are always new
        starting_seconds = startup * starts
        price.seconds += starting_seconds
        price.cpu_hours = price.seconds / 3600 * resources.cpus * resources.nodes / workers
        if gpu_seconds:
            gpus = resources.gpus * resources.nodes if resources.gpus else resources.processes
            price.gpu_hours = (gpu_seconds + starting_seconds) / 3600 * gpus / workers
        return price

    def _add_amounts(self, price: Price, block: Block, alike: _Alike, runs: Sequence[float], share: float) -> None:
        work, amounts = alike.work, self._amounts
        if work and work.unit == "steps":
            price.steps += share * work.amount
        elif block.trains:
            price.lacks_steps = True
        if work and work.estimated:
            price.assumptions.add("estimated_sizes")
        if amounts is None or not amounts.may_leave_artifacts(block) or (work and not work.leaves_artifact):
            return
        measured = alike.quote.artifact_bytes if alike.quote else None
        for cell in alike.cells:
            if runs[cell]:
                declared = amounts.artifact_bytes(block, cell)
                size = measured if declared is None else declared
                price.artifact_bytes += runs[cell] * (size or 0)
                price.lacks_bytes |= size is None

    def _split(self, block: Block, cells: list[int]) -> list[_Alike]:
        """The cells of one kind, by their amount of work, each part with the best quote that there is."""
        own = self._quote_of_kind(block, cells)
        parts = self._amounts.by_work(block, cells) if self._amounts else [(None, cells, 1)]
        found = []
        for work, some, siblings in parts:
            quote = own
            if block.costs and self._store and (own is None or own.fit > Fit.CPU_OF_EITHER):
                other = self._quote_from_others(block, some, work, siblings)
                if other and (own is None or other.fit < own.fit):
                    quote = other
            found.append(_Alike(cells=some, work=work, quote=quote))
        return found

    def _quote_from_others(self, block: Block, cells: list[int], work: "Work | None", siblings: int) -> Quote | None:
        params = block.params_of(cells[0])
        if work and (quote := self._measurements.by_work(block, params, work, siblings)):
            return quote
        quote = self._measurements.by_kind(block, params, _shared_inputs(self._manifest, block, cells))
        found_unlike = work and quote and "other_inputs" in quote.assumptions  # else `by_work` would have used them
        return None if found_unlike else quote

    def _quote_of_kind(self, block: Block, cells: list[int]) -> Quote | None:
        """From the finished runs of this kind in the experiment and in its pilot."""
        key, on_slurm = _kind(block, cells[0]), (self._manifest.profile.backend == "slurm")
        done = self._done_by_kind.get(key) or [DoneRun.of(each) for each in self._opened_by_kind.get(key, ())]
        by_hardware: dict[tuple[Any, ...], list[DoneRun]] = defaultdict(list)
        for run in done:
            by_hardware[run.device, run.cpus, run.gpus].append(run)
        best = best_fitting(by_hardware.values(), lambda runs: fit(runs[0], block, on_slurm))
        if best is None:
            return None
        fitting, groups = best
        return Quote.of_whole_runs(block, fitting, [run for runs in groups for run in runs])

    def _ids_by_kind(self, among: Mapping[str, Any] | set[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        if not among:
            return found
        for block, kinds in self._kinds.items():
            for cells in kinds:
                ids = dict.fromkeys(map(block.ids.__getitem__, cells))
                found[_kind(block, cells[0])] += (run_id for run_id in ids if run_id in among)
        return found

    @cached_property
    def _done_by_kind(self) -> dict[str, list[DoneRun]]:
        done = self._state.done
        return {key: [done[run_id] for run_id in ids] for key, ids in self._ids_by_kind(done).items()}

    @cached_property
    def _present(self) -> set[str]:
        return results.present(self._store) if self._store else set()

    @cached_property
    def _opened_by_kind(self) -> dict[str, list[results.Result]]:
        """A few results of each kind, be they runs that the protocol does not want, as a trial's may be."""
        if self._store is None:
            return {}
        found = {}
        for kind, ids in self._ids_by_kind(self._present).items():
            opened = [results.read(self._store, run_id) for run_id in ids[:_RESULTS_OF_A_KIND]]
            found[kind] = [result for result in opened if result]
        return found

    @cached_property
    def _measurements(self) -> Measurements:
        assert self._store
        blocks = self._manifest.blocks
        own = [result for some in self._opened_by_kind.values() for result in some]
        others = measurements.read_others(self._store, self._present - self._manifest.runs.keys(), blocks)
        return Measurements([*own, *others], blocks, (self._manifest.profile.backend == "slurm"))


def _whole(some: float, of: float) -> int:
    """An expected count, rounded so that it is none or all only if it is so exactly."""
    if math.isclose(some, of):
        return round(of)
    if not some:
        return 0
    return max(1, min(round(some), round(of) - 1))


def _kind(block: Block, cell: int) -> str:
    params = block.params_of(cell)
    return canonical([block.pilot_of or block.label, block.target, [params.get(name) for name in block.costs]])


def _shared_inputs(manifest: Manifest, block: Block, cells: Sequence[int]) -> dict[str, Any]:
    """The identity of each input that is the same for all these cells."""
    links = {block.requirement_index[cell] for cell in cells}
    uses = Counter(each for link in links for each in manifest.requirements[link].inputs.items())
    return {name: manifest.inputs[place].identity for (name, place), count in uses.items() if count == len(links)}


def prices(state: State, left: set[str], *, jobs: int = 1) -> dict[Block, Price]:
    """For each block, the price of those runs in `left` that it is the first to name, from the launch's own runs.

    A CPU's time says nothing of a GPU's, so runs that have no other count as unmeasured.
    """
    pricer = Pricer(state)
    found = {block: pricer.price(block, runs, jobs) for block, runs in runs_by_cell(state, left).items()}
    for price in found.values():
        price.unmeasured += price.timed_on_cpu_only
    return found
