"""The runs of `sentlm time`: a trial in which each run is cut short, with one run for each pace key."""

import contextlib
import socket
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sentlm.prices import groups
from sentlm.prices.groups import Group
from sentlm.prices.rates import TIMING_STAGE
from sentlm.runtime import TimedEnough
from sentlm.sweep import identity, targets
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.stage import Context, Stage
from sentlm.sweep.store.manifest import Block, Manifest, Requirements


class Timing(Stage):
    """The first moments of another stage's run. It leaves timings, and no metrics or files."""

    stage: str
    stage_version: Any
    target: str
    params: dict[str, Any]
    """Those of the run that it stands for."""
    pace: dict[str, Any]
    """The details in that run's pace key. Its own details start with them."""

    def run(self, context: Context) -> Mapping[str, Any]:
        context.timing_only = True
        context.details.update(self.pace)
        with contextlib.suppress(TimedEnough):
            targets.load(self.target)(**self.params).run(context)
        return {}


class TimingRun(NamedTuple):
    """A run of `Timing`, and the block of the run that it stands for."""

    id: str
    block: Block
    stage: Timing
    requirements: Requirements


def timing_runs(manifest: Manifest, catalogue: Catalogue) -> Iterator[TimingRun]:
    """One run for each pace key and resources that can be timed here. The plan's code must be in use."""
    host = socket.gethostname() if manifest.profile.backend == "local" else ""
    timed_keys: set[str] = set()
    for block in manifest.blocks:
        resources = replace(block.resources, trackers=[])
        hardware = identity.canonical([vars(resources), host])  # in the id, so that other hardware is timed anew
        for group in groups.by_work(block, manifest, catalogue):
            chosen = cell_to_time(manifest, group)
            if chosen is None:
                continue
            assert group.work
            pace = dict(group.work.pace)
            key = identity.canonical([block.target, group.pace_params, pace, hardware])
            if key in timed_keys:
                continue
            timed_keys.add(key)
            cell, requirements = chosen
            params = targets.load(block.target)(**block.arguments_of(cell)).model_dump(mode="json")
            stage = Timing(
                stage=block.stage, stage_version=block.version, target=block.target, params=params, pace=pace
            )
            yield TimingRun(identity.digest([TIMING_STAGE, block.ids[cell], hardware]), block, stage, requirements)


def cell_to_time(manifest: Manifest, group: Group) -> tuple[int, Requirements] | None:
    """The group's first cell that can be timed here, and what its timing needs."""
    if group.work is None or not group.work.can_be_timed:
        return None
    for cell in group.representatives:
        of_whole_run = manifest.requirements_at(group.block, cell)
        if any(manifest.inputs[index].missing for index in of_whole_run.inputs.values()):
            continue
        needs = {name: run_id for name, run_id in of_whole_run.needs.items() if name not in group.work.timed_without}
        if all(_is_quick_to_get(manifest, run_id) for run_id in needs.values()):
            return cell, Requirements(needs=needs, inputs=of_whole_run.inputs)
    return None


def _is_quick_to_get(manifest: Manifest, run_id: str) -> bool:
    """Whether an upstream run can be done here without training anything to the end."""
    if manifest.requirements_of(run_id).missing:
        return False
    blocks = (manifest.runs[upstream_id][0] for upstream_id in (run_id, *manifest.upstream(run_id)))
    return not any(block.trains for block in blocks)
