"""The side launch of `sentlm time`: one short run for each pace key, under a name and with ids of its own."""

from dataclasses import replace

from sentlm.api.planning import Plan
from sentlm.api.side_launch import SideRun, side_launch
from sentlm.errors import InputError
from sentlm.prices.rates import TIMING_STAGE, TIMING_SUFFIX
from sentlm.prices.timing import Timing, timing_runs
from sentlm.sweep import targets
from sentlm.sweep.store.manifest import Manifest
from sentlm.utils.wording import command, folded


def is_timing(manifest: Manifest) -> bool:
    """Whether `sentlm time` made this launch."""
    return any(block.stage == TIMING_STAGE for block in manifest.blocks)


def timing_manifest(name: str, plan: Plan) -> Manifest:
    """The launch that times a planned sweep. Stages that cannot be cut short, such as functions, have no part in it."""
    manifest = plan.manifest
    runs, preload = [], list(manifest.preload)
    with plan.code.in_use():
        for run_id, block, stage, requirements in timing_runs(manifest, plan.catalogue):
            run = SideRun(
                id=run_id,
                label=block.label,
                stage=TIMING_STAGE,
                target=f"{Timing.__module__}:{Timing.__name__}",
                params=stage.model_dump(mode="json"),
                resources=block.resources,
                trains=block.trains,
                accumulates=block.accumulates,
                requirements=requirements,
            )
            runs.append(run)
            preload += [block.target.partition(":")[0], *targets.load(block.target).preload]
    if not runs:
        missing = f" Missing: {' '.join(folded(manifest.missing))}" if manifest.missing else ""
        raise InputError(
            f"nothing in {name} can be timed for a few steps. Only training and embedding can, with their data and "
            f"models here. {command('run', name, '--trial')} does one whole run of each kind.{missing}"
        )
    launch = side_launch(manifest, manifest.sweep.removesuffix(TIMING_SUFFIX) + TIMING_SUFFIX, runs)
    return replace(launch, preload=list(dict.fromkeys(preload)))
