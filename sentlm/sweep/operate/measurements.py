"""What finished runs tell of the time of another: on which hardware they count, and how they scale to its work."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from sentlm.sweep import metrics
from sentlm.sweep.identity import canonical
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun
from sentlm.sweep.store.results import Result, Timings
from sentlm.utils import atomic

if TYPE_CHECKING:
    from sentlm.sweep.work import Work

T = TypeVar("T")
Assumption = Literal["unchosen_settings", "estimated_sizes", "scaled", "other_inputs", "other_hardware"]

TIMING_STAGE = "timing"
"""The stage of the runs of `sentlm time`. Their parameters name the run that they stand for."""
TIMING_SUFFIX = ".timing"
"""Ends the name under which they are launched, so that they are no part of the sweep."""
_OTHER_RESULTS = 3000
"""How many results of other sweeps are read, at most."""
_MOST_ALIKE = 5
_NEAR = 1.25
"""The greatest `_distance` at which a finished run may stand for another."""
_AS_NEAR = 1.05
"""Runs within this ratio of the nearest one are averaged with it."""


class Fit(IntEnum):
    """How well the hardware of a finished run stands for a job's. The lowest is best."""

    SAME = 0
    CPU_OF_EITHER = 1
    """The job takes a GPU if there is one."""
    OTHER_HARDWARE = 2
    CPU_FOR_GPU = 3


def on_gpu(run: DoneRun) -> bool:
    """A run that does not name its device counts by what its job held."""
    return run.gpus > 0 if run.device is None else run.device != "cpu"


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def fit(run: DoneRun, block: Block, on_slurm: bool) -> Fit | None:
    """None for a GPU's time where the job has no GPU."""
    resources = block.resources
    share = resources.nodes / resources.workers_per_job
    takes_either = resources.gpus is None and not on_slurm
    if not on_gpu(run):
        if resources.gpus:
            return Fit.CPU_FOR_GPU
        if block.costs and run.cpus != resources.cpus * share:
            return Fit.OTHER_HARDWARE
        return Fit.CPU_OF_EITHER if takes_either else Fit.SAME
    if not resources.gpus:
        return Fit.SAME if takes_either else None
    other_type = resources.gpu_type and run.device and _letters(resources.gpu_type) not in _letters(run.device)
    other_number = (run.gpus or 1) != resources.gpus * share
    return Fit.OTHER_HARDWARE if other_type or other_number else Fit.SAME


def best_fitting(found: Iterable[T], fit_of: Callable[[T], Fit | None]) -> tuple[Fit, list[T]] | None:
    by_fit: dict[Fit | None, list[T]] = defaultdict(list)
    for each in found:
        by_fit[fit_of(each)].append(each)
    best = min((key for key in by_fit if key is not None), default=None)
    return None if best is None else (best, by_fit[best])


@dataclass(kw_only=True)
class Quote:
    """The time of one run, and what that figure rests on."""

    seconds: float
    runs: Sequence[DoneRun]
    fit: Fit
    artifact_bytes: float | None = None
    incomplete: bool = False
    """Whether a part of the work was never timed."""
    assumptions: set[Assumption] = field(default_factory=set)

    @classmethod
    def of_whole_runs(cls, block: Block, fit: Fit, runs: Sequence[DoneRun]) -> Self:
        seconds = fmean(whole_seconds(block, run) for run in runs)
        return cls(seconds=seconds, runs=runs, fit=fit, artifact_bytes=fmean(run.artifact_bytes for run in runs))


def whole_seconds(block: Block, run: DoneRun) -> float:
    """Training continues from a checkpoint, so its earlier attempts did a part of the work."""
    return run.seconds + run.earlier_seconds if block.trains else run.seconds


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A result, as far as it bears on the price of other runs."""

    stage: str
    version: Any
    params: Mapping[str, Any]
    facts: Mapping[str, Any]
    """Its details and metrics, by dotted name."""
    inputs: Mapping[str, Any]
    timings: Timings | None
    run: DoneRun
    is_whole: bool

    @classmethod
    def of(cls, result: Result) -> Self:
        is_whole = result["stage"] != TIMING_STAGE
        named: Mapping[str, Any] = result if is_whole else result["params"]
        return cls(
            stage=named["stage"],
            version=named["version"] if is_whole else named["stage_version"],
            params=named["params"],
            facts=metrics.flat(result["metrics"] | result["details"]),
            inputs=result["inputs"],
            timings=result.get("timings"),
            run=DoneRun.of(result),
            is_whole=is_whole,
        )

    def differs_in(self, params: Mapping[str, Any], names: Iterable[str]) -> bool:
        """A parameter that it lacks was added since."""
        return any(name in self.params and self.params[name] != params.get(name) for name in names)


def read_others(store: Store, ids: Iterable[str], blocks: Sequence[Block]) -> list[Result]:
    """Every result of `sentlm time`, and some of those with these ids, if their stage says what sets its cost."""
    timing_ids: set[str] = set()
    for sweep in atomic.names(store.sweeps):
        if sweep.endswith(TIMING_SUFFIX):
            for number in launches.numbers(store, sweep):
                timing_ids.update(launches.load(store, sweep, number).runs)
    stages = {TIMING_STAGE, *(block.stage for block in blocks if block.costs)}
    chosen = [*sorted(timing_ids), *itertools.islice(sorted(set(ids) - timing_ids), _OTHER_RESULTS)]
    return [result for run_id in chosen if (result := results.read(store, run_id)) and result["stage"] in stages]


class Measurements:
    def __init__(self, found: Iterable[Result], blocks: Sequence[Block], on_slurm: bool) -> None:
        """Of many results that are alike, a few are kept."""
        self._on_slurm = on_slurm
        self._of_stage: dict[str, list[Measurement]] = defaultdict(list)
        costs = {block.stage: block.costs for block in blocks}
        counts: dict[str, int] = defaultdict(int)
        for each in map(Measurement.of, found):
            stage = canonical([each.stage, each.version])
            kind = [each.params.get(name) for name in costs.get(each.stage, ())]
            hardware = [each.run.device, each.run.cpus, each.run.gpus]
            key = canonical([stage, kind, each.inputs, hardware, each.is_whole, each.timings is None])
            counts[key] += 1
            if counts[key] <= _MOST_ALIKE:
                self._of_stage[stage].append(each)

    def _best(self, block: Block, found: Iterable[Measurement]) -> tuple[Fit, list[Measurement]] | None:
        return best_fitting(found, lambda each: fit(each.run, block, self._on_slurm))

    def _of(self, block: Block) -> list[Measurement]:
        return self._of_stage[canonical([block.stage, block.version])]

    def by_kind(self, block: Block, params: Mapping[str, Any], inputs: Mapping[str, Any]) -> Quote | None:
        """For a run whose amount of work is unknown. `inputs` are those that all runs of its kind share."""
        alike = (each for each in self._of(block) if each.is_whole and not each.differs_in(params, block.costs))
        best = self._best(block, alike)
        if best is None:
            return None
        fitting, found = best
        same = [each for each in found if all(each.inputs.get(name) == inputs[name] for name in inputs)]
        quote = Quote.of_whole_runs(block, fitting, [each.run for each in same or found])
        if not same:
            quote.assumptions.add("other_inputs")
        return quote

    def by_work(self, block: Block, params: Mapping[str, Any], work: "Work", siblings: int) -> Quote | None:
        """From the pace of each part where that was timed, and else from whole runs in proportion to the amount."""
        usable = (
            each
            for each in self._of(block)
            if (_is_timed(each, work) or _amount_of(each, work)) and _distance(each, block, params, work) <= _NEAR
        )
        best = self._best(block, usable)
        if best is None:
            return None
        fitting, found = best
        timed = [each for each in found if _is_timed(each, work)]
        distances = [_distance(each, block, params, work) for each in timed or found]
        limit = min(distances) * _AS_NEAR
        nearest = [each for each, distance in zip(timed or found, distances, strict=True) if distance <= limit]
        if not timed:
            return _in_proportion(block, work, fitting, nearest)
        quote = _by_parts(work, fitting, nearest)
        quote.seconds /= siblings
        return quote


def _is_timed(measurement: Measurement, work: "Work") -> bool:
    return measurement.timings is not None and next(iter(work.parts), None) in measurement.timings["parts"]


def _amount_of(measurement: Measurement, work: "Work") -> float:
    amount = measurement.facts.get(work.unit) if measurement.is_whole else None
    return amount if isinstance(amount, int | float) else 0


def _ratio(one: Any, other: Any) -> float:
    """The larger of two positive numbers over the smaller. Anything else is equal or infinitely far apart."""
    if one == other:
        return 1.0
    if all(isinstance(each, int | float) and each > 0 for each in (one, other)):
        return max(one, other) / min(one, other)
    return float("inf")


def _distance(measurement: Measurement, block: Block, params: Mapping[str, Any], work: "Work") -> float:
    """1 for a run whose unit of work is just like this one's.

    An older result may lack some of `like`. If it has none of it, only the same parameters vouch for it.
    """
    shared = [name for name in work.like if name in measurement.facts]
    may_differ = work.set_by if shared or not work.like else ()
    if measurement.differs_in(params, (name for name in block.costs if name not in may_differ)):
        return float("inf")
    return max((_ratio(measurement.facts[name], work.like[name]) for name in shared), default=1.0)


def _by_parts(work: "Work", fitting: Fit, found: Sequence[Measurement]) -> Quote:
    timings = [each.timings for each in found if each.timings]
    untimed_seconds = median(each["other_seconds"] for each in timings)
    quote = Quote(seconds=untimed_seconds, runs=[each.run for each in found], fit=fitting)
    for part, units in work.parts.items():
        timed = [each["parts"][part] for each in timings if part in each["parts"]]
        if timed_units := sum(done for done, _ in timed):
            quote.seconds += units * sum(seconds for _, seconds in timed) / timed_units
        elif units:
            quote.incomplete = True
    return quote


def _in_proportion(block: Block, work: "Work", fitting: Fit, found: Sequence[Measurement]) -> Quote:
    """From the runs that are nearest in size, since their fixed costs are scaled with the rest."""
    least = min(_ratio(_amount_of(each, work), work.amount) for each in found)
    nearest = [each for each in found if _ratio(_amount_of(each, work), work.amount) <= least * _AS_NEAR]
    seconds = fmean(whole_seconds(block, each.run) * work.amount / _amount_of(each, work) for each in nearest)
    quote = Quote(seconds=seconds, runs=[each.run for each in nearest], fit=fitting)
    if least > _AS_NEAR:
        quote.assumptions.add("scaled")
    return quote
