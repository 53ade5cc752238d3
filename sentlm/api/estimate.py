"""The figures of a plan: what is left to do, and what it will cost."""

from dataclasses import dataclass, field
from functools import partial

from sentlm.api.planning import Plan
from sentlm.cluster import profile
from sentlm.cluster.queue import Queue
from sentlm.sweep import targets
from sentlm.sweep.operate import cost
from sentlm.sweep.stage import Stage
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.paths import Store

RESULT_BYTES = 4096
"""A result fits in one block of the disk."""


@dataclass(kw_only=True)
class WorkLeft:
    to_run: int
    not_measured: int
    """Runs of a kind that was never timed. The hours leave them out, and are None if that is all of them."""
    cpu_hours: float | None
    gpu_hours: float | None
    disk_bytes: int
    files: int


@dataclass(kw_only=True)
class BlockEstimate(WorkLeft):
    experiment: str | None
    stage: str
    runs: int


@dataclass(kw_only=True)
class Estimate(WorkLeft):
    """What `sentlm plan --json` prints."""

    total: int
    done: int
    blocked: int
    experiments: dict[str, int]
    missing: list[str]
    parts: list[BlockEstimate] = field(repr=False)


def _computed_bytes(plan: Plan, block: Block, ids: set[str]) -> int:
    """The size of the artifacts, as far as the stage can compute it without running."""
    with plan.code.in_use():
        cls = targets.load(block.target)
        if getattr(cls, "artifact_bytes", Stage.artifact_bytes) is Stage.artifact_bytes:
            return 0
        cells = {run_id: cell for cell, run_id in enumerate(block.ids) if run_id in ids}
        return sum(cls(**block.arguments_of(cell)).artifact_bytes(plan.catalogue) or 0 for cell in cells.values())


def estimate(store: Store, plan: Plan) -> Estimate:
    manifest = plan.manifest
    state = Surveyor(store).survey(manifest, partial(Queue, store))
    left = {*state.running, *state.ready, *state.waiting, *state.failed, *state.blocked}
    wanted = left | state.done.keys()
    jobs = profile.max_jobs(manifest.profile)
    parts = []
    for block, price in cost.prices(state, left, store=store, jobs=jobs).items():
        own = wanted.intersection(manifest.own_ids(block))
        if not own:
            continue
        unpriced = price.runs > 0 and price.unmeasured == price.runs
        artifact_bytes = _computed_bytes(plan, block, own & left) or price.artifact_bytes
        parts.append(
            BlockEstimate(
                experiment=block.experiment,
                stage=block.stage,
                runs=len(own),
                to_run=len(own & left),
                not_measured=price.unmeasured,
                cpu_hours=None if unpriced else price.cpu_hours,
                gpu_hours=None if unpriced else price.gpu_hours,
                disk_bytes=round(artifact_bytes) + price.runs * RESULT_BYTES,
                files=price.runs,
            )
        )
    not_measured = sum(part.not_measured for part in parts)
    unpriced = len(left) > 0 and not_measured == len(left)
    return Estimate(
        total=len(wanted),
        to_run=len(left),
        done=len(state.done),
        blocked=sum(manifest.link(run_id).missing is not None for run_id in state.blocked),
        experiments={part.experiment: part.runs for part in parts if part.experiment},
        missing=manifest.missing,
        not_measured=not_measured,
        cpu_hours=None if unpriced else sum(part.cpu_hours or 0 for part in parts),
        gpu_hours=None if unpriced else sum(part.gpu_hours or 0 for part in parts),
        disk_bytes=sum(part.disk_bytes for part in parts),
        files=sum(part.files for part in parts),
        parts=parts,
    )
