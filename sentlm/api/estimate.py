"""The figures of a plan: what is left to do, what it will cost, and what each tuning protocol would."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sentlm.api import timing
from sentlm.api.planning import Plan
from sentlm.cluster import launch, profile
from sentlm.sweep import tuning
from sentlm.sweep.operate.amounts import Amounts
from sentlm.sweep.operate.cost import Price, Pricer, runs_by_cell
from sentlm.sweep.operate.measurements import Assumption
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store

RESULT_BYTES = 4096
"""A result fits in one block of the disk."""


@dataclass(kw_only=True)
class Cost:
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


def _cost(prices: Sequence[tuple[Block, Price]]) -> dict[str, Any]:
    """The fields of `Cost` for these prices together."""
    every = [price for _, price in prices]
    with_gpus = [price for block, price in prices if block.resources.gpus]
    runs = sum(price.runs for price in every)
    unmeasured = sum(price.unmeasured for price in every)
    unpriced = runs > 0 and unmeasured == runs
    gpu_hours = sum(price.gpu_hours for price in every)
    lacks_hours = unmeasured > 0 or any(price.incomplete for price in every)
    lacks_gpu_hours = any(price.unmeasured or price.timed_on_cpu_only for price in with_gpus)
    figures = {
        "cpu_hours": None if unpriced else sum(price.cpu_hours for price in every),
        "gpu_hours": None if unpriced or (lacks_gpu_hours and not gpu_hours) else gpu_hours,
        "steps": round(sum(price.steps for price in every)) or None,
        "disk_bytes": round(sum(price.artifact_bytes for price in every)) + runs * RESULT_BYTES,
    }
    lacks = {
        "cpu_hours": lacks_hours,
        "gpu_hours": lacks_gpu_hours or (lacks_hours and gpu_hours > 0),
        "steps": any(price.lacks_steps for price in every),
        "disk_bytes": any(price.lacks_bytes for price in every),
    }
    return figures | {
        "not_measured": unmeasured,
        "timed_on_cpu_only": sum(price.timed_on_cpu_only for price in every),
        "files": runs,
        "lower_bounds": [name for name, figure in figures.items() if lacks[name] and figure is not None],
        "assumptions": sorted({each for price in every for each in price.assumptions}),
        "devices": sorted({each for price in every for each in price.devices}),
    }


def _once_each(block: Block, runs: Iterable[float], counted: dict[str, float]) -> list[float]:
    """Cells and experiments may share a run. Each gets only what `counted` lacks of it."""
    found = []
    for run_id, count in zip(block.ids, runs, strict=True):
        more = max(count - counted.get(run_id, 0.0), 0.0)
        counted[run_id] = counted.get(run_id, 0.0) + more
        found.append(more)
    return found


def _tunes_and_selects(block: Block) -> bool:
    return bool(block.select) and any(axis.role == "tuned" for axis in block.axes)


def _protocols(manifest: Manifest, pricer: Pricer, jobs: int) -> list[ProtocolEstimate]:
    tuned = [block for block in manifest.experiments if _tunes_and_selects(block)]
    if not tuned:
        return []
    ids = [run_id for block in tuned for run_id in block.ids]
    shares_runs = len(set(ids)) < len(ids)
    found = []
    for name, protocol in tuning.PROTOCOLS.items():
        prices = []
        counted: dict[str, float] = {}
        for block in tuned:
            expected = protocol.expected_runs(block)
            own_runs = _once_each(block, expected.own, counted) if shares_runs else expected.own
            runs = [own + pilot for own, pilot in zip(own_runs, expected.pilot, strict=True)]
            price = pricer.price(block, runs, jobs)
            if not protocol.runs_every_cell:
                price.assumptions.add("unchosen_settings")
            prices.append((block, price))
        used_by = [block.label for block in tuned if block.protocol == name]
        total_runs = sum(price.runs for _, price in prices)
        found.append(ProtocolEstimate(protocol=name, runs=total_runs, used_by=used_by, **_cost(prices)))
    return found


def _parts(state: State, left: set[str], prices: dict[Block, Price]) -> list[BlockEstimate]:
    """One for each block that has wanted runs."""
    wanted = left | state.done.keys()
    parts = []
    for block, price in prices.items():
        own = wanted.intersection(state.manifest.own_ids(block))
        if not own:
            continue
        part = BlockEstimate(
            experiment=block.experiment,
            stage=block.stage,
            label=block.label,
            runs=len(own),
            to_run=len(own & left),
            **_cost([(block, price)]),
        )
        parts.append(part)
    return parts


def estimate(store: Store, plan: Plan) -> Estimate:
    manifest = plan.manifest
    state = launch.state_of(store, manifest)
    left = {*state.running, *state.ready, *state.waiting, *state.failed, *state.blocked}
    jobs = profile.max_jobs(manifest.profile)
    prices: dict[Block, Price] = {}
    can_be_timed = False
    with plan.code.in_use():
        amounts = Amounts(manifest, plan.catalogue)
        pricer = Pricer(state, store, amounts)
        for block, runs in runs_by_cell(state, left).items():
            prices[block] = pricer.price(block, runs, jobs)
            if prices[block].can_be_timed and not can_be_timed:
                reachable = timing.within_reach(manifest, block, runs, amounts)
                can_be_timed = pricer.price(block, reachable, jobs).can_be_timed
        protocols = _protocols(manifest, pricer, jobs)
    for run_id in state.undecided:
        block, _ = manifest.runs[run_id]
        prices[block].assumptions.add("unchosen_settings")
    parts = _parts(state, left, prices)
    return Estimate(
        total=len(left | state.done.keys()),
        to_run=len(left),
        done=len(state.done),
        blocked=sum(manifest.requirements_of(run_id).missing is not None for run_id in state.blocked),
        experiments={part.experiment: part.runs for part in parts if part.experiment},
        missing=manifest.missing,
        parts=parts,
        protocols=protocols,
        can_be_timed=can_be_timed,
        **_cost(list(prices.items())),
    )
