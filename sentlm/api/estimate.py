"""The figures of a plan, for the commands plan and doctor."""

from functools import partial
from typing import Any

from sentlm.api.planning import Plan
from sentlm.cluster import local, profile
from sentlm.cluster.queue import Queue
from sentlm.sweep import targets
from sentlm.sweep.operate import cost
from sentlm.sweep.stage import Stage
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.paths import Store

RESULT_BYTES = 4096
"""A result fits in one block of the disk."""


def _computed_bytes(plan: Plan, block: Block, ids: set[str]) -> list[int]:
    """The sizes of the artifacts that the stage can compute without running."""
    cls = targets.load(block.target)
    if getattr(cls, "artifact_bytes", Stage.artifact_bytes) is Stage.artifact_bytes:
        return []
    cells = {run_id: cell for cell, run_id in enumerate(block.ids) if run_id in ids}
    sizes = (cls(**block.params_of(cell)).artifact_bytes(plan.catalogue) for cell in cells.values())
    return [size for size in sizes if size is not None]


def summary(store: Store, plan: Plan) -> dict[str, Any]:
    """Hours are None where no run that is left has been measured, and leave out `not_measured` runs otherwise."""
    manifest = plan.manifest
    state = Surveyor(store).survey(manifest, partial(Queue, store))
    left = {*state.running, *state.ready, *state.waiting, *state.failed, *state.blocked}
    wanted = left | state.done.keys()
    here = manifest.profile["backend"] == "local"
    jobs = (manifest.profile.get("max_jobs") or local.cores()) if here else profile.max_jobs(manifest.profile)
    parts: list[dict[str, Any]] = []
    for block, price in cost.prices(state, left, store=store, jobs=jobs).items():
        if own := wanted.intersection(manifest.own_ids(block)):
            with plan.code.in_use():
                computed = _computed_bytes(plan, block, own & left)
            unknown = price.unmeasured == price.runs > 0
            parts.append(
                {
                    "experiment": block.experiment,
                    "stage": block.stage,
                    "runs": len(own),
                    "to_run": len(own & left),
                    "not_measured": price.unmeasured,
                    "cpu_hours": None if unknown else price.cpu_hours,
                    "gpu_hours": None if unknown else price.gpu_hours,
                    "disk_bytes": round(sum(computed) or price.artifact_bytes) + price.runs * RESULT_BYTES,
                    "files": price.runs,
                }
            )
    sums = {
        name: sum(part[name] or 0 for part in parts)
        for name in ("not_measured", "cpu_hours", "gpu_hours", "disk_bytes", "files")
    }
    if left and sums["not_measured"] == len(left):
        sums |= {"cpu_hours": None, "gpu_hours": None}
    return {
        "total": len(wanted),
        "to_run": len(left),
        "experiments": {part["experiment"]: part["runs"] for part in parts if part["experiment"]},
        "done": len(state.done),
        "blocked": sum(manifest.link(run_id).missing is not None for run_id in state.blocked),
        "missing": manifest.missing,
        **sums,
        "parts": parts,
    }
