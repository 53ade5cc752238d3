"""The table of rates: the seconds that a unit of work took in finished runs, by stage, pace key and hardware.

Every finished run is a row. For a group of runs, the rows that stand for it best are pooled into one `Rate`: first by
their hardware (`Fit`), then by how much they tell (`Basis`), then by how near their pace key and their size are.
"""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from statistics import fmean, median
from typing import Any, Literal, Self

from sentlm.prices.groups import Group
from sentlm.sweep import metrics
from sentlm.sweep.identity import canonical
from sentlm.sweep.state import trial
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun
from sentlm.sweep.store.results import Result, Timings
from sentlm.utils import atomic

Assumption = Literal["unchosen_settings", "estimated_sizes", "scaled", "other_inputs", "other_hardware"]
"""Why a figure is marked `~`."""

TIMING_STAGE = "timing"
"""The stage of the runs of `sentlm time`. Their parameters name the run that they stand for."""
TIMING_SUFFIX = ".timing"
"""Ends the name under which they are launched, so that they are no part of the sweep."""

# Besides the parts that a stage times, work is counted in these units.
_RUN = "(whole run)"
_AMOUNT = "(amount)"
_OVERHEAD = "(outside the timed parts)"

_OWN_RESULTS_OF_A_KIND = 3
_OTHER_RESULTS = 3000
_ROWS_ALIKE = 5
"""The most results that are read of each kind in the sweep, that are read of other sweeps, and that are kept alike."""
_MOST_PACE_RATIO = 1.25
"""How far a number in a row's pace key may lie from the one that is wanted."""
_AS_NEAR = 1.05
"""Rows within this ratio of the nearest one are pooled with it."""


class Fit(IntEnum):
    """How well the hardware of a finished run stands for a job's. The lowest is best."""

    SAME = 0
    CPU_OF_EITHER = 1
    """The job takes a GPU if there is one."""
    OTHER_HARDWARE = 2
    CPU_FOR_GPU = 3


class Basis(IntEnum):
    """What a finished run has in common with the runs that it prices. The lowest is best."""

    OWN_KIND = 0
    """It is of their kind, in their experiment or its pilot. The unit is a whole run."""
    TIMED_PARTS = 1
    """It has their pace key, and timed its parts. The units are those of `Work.parts`."""
    AMOUNT = 2
    """It has their pace key, and counted its work. The unit is `Work.unit`, with all fixed costs spread over it."""
    SAME_INPUTS = 3
    """It is of their kind elsewhere, with their data and models. The unit is a whole run."""
    OTHER_INPUTS = 4
    """The same, with other data or models."""


@dataclass(frozen=True, kw_only=True)
class Rate:
    """The seconds that each unit of a group's work takes, and the finished runs from which that is known."""

    seconds_a_unit: Mapping[str, float]
    fit: Fit
    basis: Basis
    runs: Sequence[DoneRun]
    assumptions: set[Assumption]

    def seconds(self, group: Group) -> float:
        """The time of one of the group's runs."""
        units = {_RUN: 1.0, _OVERHEAD: 1 / group.siblings}
        if group.work:
            units[_AMOUNT] = group.work.amount
            units |= {part: count / group.siblings for part, count in group.work.parts.items()}
        return sum(count * self.seconds_a_unit.get(unit, 0.0) for unit, count in units.items())

    def lacks_a_part(self, group: Group) -> bool:
        """Whether `seconds` leaves out a part of the work that was never timed."""
        parts = group.work.parts if group.work and self.basis == Basis.TIMED_PARTS else {}
        return any(count and part not in self.seconds_a_unit for part, count in parts.items())

    @property
    def artifact_bytes(self) -> float | None:
        """The mean size of the runs' artifacts, or None if the runs may be of another size."""
        return fmean(run.artifact_bytes for run in self.runs) if _RUN in self.seconds_a_unit else None


@dataclass(frozen=True, kw_only=True)
class _Row:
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
    """False for a run of `sentlm time`."""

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

    def has_params(self, params: Mapping[str, Any]) -> bool:
        """Whether it has these values. A parameter that it lacks was added since, and counts as equal."""
        return all(self.params.get(name, value) == value for name, value in params.items())

    def pace_ratio(self, group: Group) -> float:
        """How far its pace key is from the group's: 1 if they are equal, and infinite if they do not compare.

        An older result may lack some of the key's details. If it has none, it must be of the group's kind.
        """
        details = group.work.pace if group.work else {}
        ratios = [_ratio(self.facts[name], value) for name, value in details.items() if name in self.facts]
        params = group.cost_params if details and not ratios else group.pace_params
        return max(ratios, default=1.0) if self.has_params(params) else math.inf


@dataclass(frozen=True, kw_only=True)
class _Match:
    """What some finished runs on the same hardware say about one group."""

    basis: Basis
    runs: Sequence[DoneRun]
    spent: Mapping[str, tuple[float, float]]
    """For each unit, how many were done and in how many seconds."""
    pace_ratio: float = 1.0
    size_ratio: float = 1.0


class RateTable:
    """The rates that a launch's finished runs give and, if it is given a store, those of the store's other results."""

    def __init__(self, state: State, store: Store | None, stale: Mapping[str, DoneRun] | None = None) -> None:
        """`stale` has the old results of runs that are to be done again, whose times count as if they were done."""
        self._manifest, self._store = state.manifest, store
        self._done = {**stale, **state.done} if stale else state.done

    def rate(self, group: Group) -> Rate | None:
        """The best rate that there is for the group, or None if it is not measured."""
        own = list(self._own_matches(group))
        rate = self._pooled(own, group.block)
        is_good_enough = rate is not None and rate.fit <= Fit.CPU_OF_EITHER
        if is_good_enough or not group.block.costs:  # without `costs`, nothing says which other runs are alike
            return rate
        return self._pooled([*own, *self._other_matches(group)], group.block)

    def _pooled(self, matches: Iterable[_Match], block: Block) -> Rate | None:
        """The rate from the best of these matches."""
        by_rank: dict[tuple[Fit, Basis], list[_Match]] = defaultdict(list)
        for match in matches:
            fit = self._fit(match.runs[0], block)
            if fit is not None:
                by_rank[fit, match.basis].append(match)
        if not by_rank:
            return None
        fit, basis = min(by_rank)
        best = _nearest(by_rank[fit, basis], lambda match: match.pace_ratio)
        best = _nearest(best, lambda match: match.size_ratio)
        assumed: dict[Assumption, bool] = {
            "scaled": min(match.size_ratio for match in best) > _AS_NEAR,
            "other_inputs": basis == Basis.OTHER_INPUTS,
            "other_hardware": fit == Fit.OTHER_HARDWARE,
        }
        return Rate(
            seconds_a_unit=_seconds_a_unit(best),
            fit=fit,
            basis=basis,
            runs=[run for match in best for run in match.runs],
            assumptions={assumption for assumption, holds in assumed.items() if holds},
        )

    def _fit(self, run: DoneRun, block: Block) -> Fit | None:
        """How well a run's hardware stands for the block's. None for a GPU's time where the job has no GPU."""
        resources = block.resources
        share = resources.nodes / resources.workers_per_job
        takes_either = resources.gpus is None and self._manifest.profile.backend == "local"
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

    def _own_matches(self, group: Group) -> Iterator[_Match]:
        """The launch's finished runs of the group's kind. They may be very many, so there is one match a hardware."""
        kind, done = trial.kind_of(group.block, group.block.params_of(group.cells[0])), self._done
        runs = [done[run_id] for run_id in self._done_ids.get(kind, ())]
        by_hardware: dict[tuple[Any, ...], list[DoneRun]] = defaultdict(list)
        for run in runs or map(DoneRun.of, self._own_results.get(kind, ())):
            by_hardware[run.device, run.cpus, run.gpus].append(run)
        for alike in by_hardware.values():
            seconds = math.fsum(_whole_seconds(group.block, run) for run in alike)
            yield _Match(basis=Basis.OWN_KIND, runs=alike, spent={_RUN: (len(alike), seconds)})

    def _other_matches(self, group: Group) -> list[_Match]:
        rows = self._rows.get(canonical([group.block.stage, group.block.version]))
        if not rows:
            return []
        inputs = self._shared_inputs(group)
        return [match for row in rows if (match := _match(row, group, inputs))]

    def _shared_inputs(self, group: Group) -> dict[str, Any]:
        """The identity of each input that is the same for all of the group's runs."""
        every = [self._manifest.requirements_at(group.block, cell).inputs for cell in group.representatives]
        uses = Counter(named_index for inputs in every for named_index in inputs.items())
        shared = [named_index for named_index, count in uses.items() if count == len(every)]
        return {name: self._manifest.inputs[index].identity for name, index in shared}

    def _ids_by_kind(self, among: Container[str]) -> dict[str, list[str]]:
        """Those of the manifest's runs that are among these, by kind."""
        ids_by_kind: dict[str, list[str]] = defaultdict(list)
        for block in self._manifest.blocks if among else ():
            for cells in trial.kinds(block):
                ids = dict.fromkeys(map(block.ids.__getitem__, cells))
                ids_by_kind[trial.kind_of(block, block.params_of(cells[0]))] += (
                    run_id for run_id in ids if run_id in among
                )
        return ids_by_kind

    @cached_property
    def _done_ids(self) -> dict[str, list[str]]:
        return self._ids_by_kind(self._done)

    @cached_property
    def _stored_ids(self) -> set[str]:
        return results.present(self._store) if self._store else set()

    @cached_property
    def _own_results(self) -> dict[str, list[Result]]:
        """A few results of each kind. They include runs that the protocol does not want, as a trial's may be."""
        ids_by_kind = self._ids_by_kind(self._stored_ids)
        return {kind: self._read(ids[:_OWN_RESULTS_OF_A_KIND]) for kind, ids in ids_by_kind.items()}

    def _other_results(self) -> list[Result]:
        """Every result of `sentlm time`, and some of those of other sweeps."""
        if self._store is None:
            return []
        timing_ids: set[str] = set()
        for sweep in atomic.names(self._store.sweeps):
            if sweep.endswith(TIMING_SUFFIX):
                for number in launches.numbers(self._store, sweep):
                    timing_ids.update(launches.load(self._store, sweep, number).runs)
        other_ids = self._stored_ids.difference(self._manifest.runs, timing_ids)
        return self._read([*sorted(timing_ids), *sorted(other_ids)[:_OTHER_RESULTS]])

    def _read(self, run_ids: Iterable[str]) -> list[Result]:
        assert self._store
        return [result for run_id in run_ids if (result := results.read(self._store, run_id))]

    @cached_property
    def _rows(self) -> dict[str, list[_Row]]:
        """The rows by stage and version, for the stages that have `costs`. Of many that are alike, a few are kept."""
        costs = {block.stage: block.costs for block in self._manifest.blocks if block.costs}
        rows: dict[str, list[_Row]] = defaultdict(list)
        seen: Counter[str] = Counter()
        for result in itertools.chain(*self._own_results.values(), self._other_results()):
            if result["stage"] not in costs and result["stage"] != TIMING_STAGE:
                continue
            row = _Row.of(result)
            stage = canonical([row.stage, row.version])
            kind = [row.params.get(name) for name in costs.get(row.stage, ())]
            hardware = [row.run.device, row.run.cpus, row.run.gpus]
            likeness = canonical([stage, kind, row.inputs, hardware, row.is_whole, row.timings is None])
            seen[likeness] += 1
            if seen[likeness] <= _ROWS_ALIKE:
                rows[stage].append(row)
        return rows


def on_gpu(run: DoneRun) -> bool:
    """Whether a run computed on a GPU. One that does not name its device counts by what its job held."""
    return run.gpus > 0 if run.device is None else run.device != "cpu"


def _match(row: _Row, group: Group, inputs: Mapping[str, Any]) -> _Match | None:
    """The most that a row says about a group, all of whose runs have these inputs."""
    work, runs = group.work, [row.run]
    seconds = _whole_seconds(group.block, row.run)
    if work and (pace_ratio := row.pace_ratio(group)) <= _MOST_PACE_RATIO:
        main_part = next(iter(work.parts), None)
        if row.timings and main_part in row.timings["parts"]:
            spent = row.timings["parts"] | {_OVERHEAD: (1, row.timings["other_seconds"])}
            return _Match(basis=Basis.TIMED_PARTS, runs=runs, spent=spent, pace_ratio=pace_ratio)
        amount = row.facts.get(work.unit)
        if row.is_whole and isinstance(amount, int | float) and amount:
            spent = {_AMOUNT: (1, seconds / amount)}
            size_ratio = _ratio(amount, work.amount)
            return _Match(basis=Basis.AMOUNT, runs=runs, spent=spent, pace_ratio=pace_ratio, size_ratio=size_ratio)
    if not (row.is_whole and row.has_params(group.cost_params)):
        return None
    if all(row.inputs.get(name) == identity for name, identity in inputs.items()):
        return _Match(basis=Basis.SAME_INPUTS, runs=runs, spent={_RUN: (1, seconds)})
    if work:  # the row's pace key has shown that its data is unlike the group's
        return None
    return _Match(basis=Basis.OTHER_INPUTS, runs=runs, spent={_RUN: (1, seconds)})


def _nearest(matches: list[_Match], ratio_of: Callable[[_Match], float]) -> list[_Match]:
    limit = min(map(ratio_of, matches)) * _AS_NEAR
    return [match for match in matches if ratio_of(match) <= limit]


def _seconds_a_unit(matches: Iterable[_Match]) -> dict[str, float]:
    """For each unit, all the seconds over all the units. The overhead is a median, since one slow disk can swell it."""
    spent_by_unit = defaultdict(list)
    for match in matches:
        for unit, spent in match.spent.items():
            spent_by_unit[unit].append(spent)
    rates = {}
    for unit, every in spent_by_unit.items():
        counts, seconds = zip(*every, strict=True)
        if unit == _OVERHEAD:
            rates[unit] = median(seconds)
        elif any(counts):
            rates[unit] = sum(seconds) / sum(counts)
    return rates


def _whole_seconds(block: Block, run: DoneRun) -> float:
    """The time of all of a run's work. Training continues from a checkpoint, so its earlier attempts count."""
    return run.seconds + run.earlier_seconds if block.trains else run.seconds


def _ratio(one: Any, other: Any) -> float:
    """The larger of two positive numbers over the smaller. Anything else is equal or infinitely far apart."""
    if one == other:
        return 1.0
    if all(isinstance(value, int | float) and value > 0 for value in (one, other)):
        return max(one, other) / min(one, other)
    return math.inf


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
