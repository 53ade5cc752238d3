"""The figures of a plan: what is left to do, what it will cost, and what each tuning protocol would."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress

from sentlm.prices import timing
from sentlm.prices.pricer import Price, Pricer
from sentlm.prices.rates import Assumption
from sentlm.sweep import tuning
from sentlm.sweep.state.survey import State
from sentlm.sweep.state.withholding import SKIPPED
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.tuning import later_steps

RESULT_BYTES = 4096
"""A result fits in one block of the disk."""


@dataclass(kw_only=True)
class Cost:
    """What some runs will take together, as `plan --json` gives it."""

    not_measured: int
    """Runs that no timing stands for. The hours leave them out, and are None if that is all of them."""
    timed_on_cpu_only: int
    """Runs that will have a GPU, and were timed without one. The GPU hours leave them out, likewise."""
    cpu_hours: float | None
    gpu_hours: float | None
    steps: int | None
    """Of the optimiser. None if no run is known to take any."""
    disk_bytes: int
    files: int
    lower_bounds: list[str]
    """The names of those figures that leave something out."""
    assumptions: list[Assumption]
    devices: list[str]
    """Those on which the times were measured."""


@dataclass(kw_only=True)
class BlockEstimate(Cost):
    """What is left of one experiment, of its pilot, or of the upstream runs of one stage."""

    experiment: str | None
    stage: str
    label: str
    runs: int
    to_run: int


@dataclass(kw_only=True)
class ProtocolEstimate(Cost):
    """What one protocol would take, from the start, for all the experiments that tune and select."""

    protocol: str
    runs: int
    used_by: list[str]


@dataclass(kw_only=True)
class Estimate(Cost):
    """What `sentlm plan --json` prints."""

    total: int
    to_run: int
    done: int
    blocked: int
    """Runs whose data or models are missing."""
    experiments: dict[str, int]
    missing: list[str]
    parts: list[BlockEstimate] = field(repr=False)
    protocols: list[ProtocolEstimate] = field(repr=False)
    can_be_timed: bool = field(repr=False)
    """Whether `sentlm time` would give a timing that is lacking."""


def total_cost(prices: Sequence[Price]) -> Cost:
    """The sum of these prices, with what it leaves out and what it assumes."""
    runs = sum(price.runs for price in prices)
    unmeasured = sum(price.unmeasured for price in prices)
    none_measured = runs > 0 and unmeasured == runs
    gpu_hours = sum(price.gpu_hours for price in prices)
    lacks_hours = unmeasured > 0 or any(price.lacks_a_part for price in prices)
    lacks_gpu_hours = any(price.untimed_groups for price in prices if price.block.resources.gpus)
    cost = Cost(
        not_measured=unmeasured,
        timed_on_cpu_only=sum(price.timed_on_cpu_only for price in prices),
        cpu_hours=None if none_measured else sum(price.cpu_hours for price in prices),
        gpu_hours=None if none_measured or (lacks_gpu_hours and not gpu_hours) else gpu_hours,
        steps=round(sum(price.steps for price in prices)) or None,
        disk_bytes=round(sum(price.artifact_bytes for price in prices)) + runs * RESULT_BYTES,
        files=runs,
        lower_bounds=[],
        assumptions=sorted({assumption for price in prices for assumption in price.assumptions}),
        devices=sorted({device for price in prices for device in price.devices}),
    )
    leaves_out = {
        "cpu_hours": lacks_hours,
        "gpu_hours": lacks_gpu_hours or (lacks_hours and gpu_hours > 0),
        "steps": any(price.lacks_steps for price in prices),
        "disk_bytes": any(price.lacks_bytes for price in prices),
    }
    cost.lower_bounds = [name for name, is_low in leaves_out.items() if is_low and getattr(cost, name) is not None]
    return cost


def estimate_of(state: State, pricer: Pricer) -> Estimate:
    """All the figures of `plan`, for the runs that the state wants and has not done."""
    manifest = state.manifest
    left = {*state.running, *state.ready, *state.waiting, *state.failed, *state.blocked}
    runs_of = state.runs_by_block()
    prices = pricer.prices(left)
    parts = []
    for price in prices:
        block = price.block
        if own := runs_of[block]:
            part = BlockEstimate(
                experiment=block.experiment,
                stage=block.stage,
                label=block.label,
                runs=len(own),
                to_run=len(own.difference(state.done)),
                **vars(total_cost([price])),
            )
            parts.append(part)
    return Estimate(
        total=len(left) + len(state.done),
        to_run=len(left),
        done=len(state.done),
        blocked=len(_lacking_inputs(manifest).intersection(state.blocked)),
        experiments={part.experiment: part.runs for part in parts if part.experiment},
        missing=_missing(manifest),
        parts=parts,
        protocols=_protocols(manifest, pricer),
        can_be_timed=any(timing.cell_to_time(manifest, group) for price in prices for group in price.untimed_groups),
        **vars(total_cost(prices)),
    )


def _missing(manifest: Manifest) -> list[str]:
    """What is absent and how to get it, less what only skipped runs read."""
    if not (skipped := manifest.withheld.get(SKIPPED)):
        return manifest.missing
    others = (manifest.requirements_of(run_id) for run_id in manifest.runs.keys() - skipped)
    lacked = {manifest.inputs[index].missing for required in others for index in required.inputs.values()}
    return [reason for reason in manifest.missing if reason in lacked]


def _lacking_inputs(manifest: Manifest) -> set[str]:
    """The runs whose data or models are missing."""
    is_missing = [requirements.missing is not None for requirements in manifest.requirements]
    run_ids: set[str] = set()
    for block in manifest.blocks:
        run_ids.update(compress(block.ids, map(is_missing.__getitem__, block.requirement_index)))
    return run_ids


def _protocols(manifest: Manifest, pricer: Pricer) -> list[ProtocolEstimate]:
    """What each protocol would take for the experiments that tune and select, or nothing if none does."""
    tuned = [block for block in manifest.experiments if _tunes_and_selects(block)]
    if not tuned:
        return []
    shares_runs = len(set().union(*(block.ids for block in tuned))) < sum(len(block.ids) for block in tuned)
    estimates = []
    for name, protocol in tuning.PROTOCOLS.items():
        prices = []
        counted: dict[str, float] = {}
        for block in tuned:
            expected = protocol.expected_runs(block)
            own_runs = _not_yet_counted(block, expected.own, counted) if shares_runs else expected.own
            counts = list(map(operator.add, own_runs, expected.extra))
            for alike in later_steps.alike_cells(block) if block.earlier_settings else ():
                for cell in alike:  # one of them is run
                    counts[cell] /= len(alike)
            price = pricer.price(block, counts)
            if not protocol.runs_every_cell:
                price.assumptions.add("unchosen_settings")
            prices.append(price)
        cost = total_cost(prices)
        used_by = [block.label for block in tuned if block.protocol == name]
        estimates.append(ProtocolEstimate(protocol=name, runs=cost.files, used_by=used_by, **vars(cost)))
    return estimates


def _tunes_and_selects(block: Block) -> bool:
    return bool(block.select) and any(axis.role == "tuned" for axis in block.axes)


def _not_yet_counted(block: Block, counts: Iterable[float], counted: dict[str, float]) -> list[float]:
    """Each cell's count, less what `counted` has of its run, to which it is then added. Cells may share a run."""
    new_counts = []
    for run_id, count in zip(block.ids, counts, strict=True):
        before = counted.get(run_id, 0.0)
        counted[run_id] = max(count, before)
        new_counts.append(counted[run_id] - before)
    return new_counts
