"""`doctor --job`: one short job for each kind of resources, each a small launch in a store apart."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Any

from sentlm.api import launching, status
from sentlm.api.doctor import Check
from sentlm.api.planning import Plan
from sentlm.api.side_launch import SideRun, side_launch
from sentlm.cluster import launch
from sentlm.cluster.launch import LaunchStatus
from sentlm.errors import InputError
from sentlm.sweep import identity
from sentlm.sweep.store import results
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Block, Manifest, Requirements
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic
from sentlm.utils.wording import counted, some

MINUTES = 15
_PATHS_AN_INPUT = 5
_NAME = "doctor"


def _paths_in(location: Any) -> Iterator[str]:
    """The existing absolute paths in some JSON, at any depth."""
    if isinstance(location, str) and os.path.isabs(location) and os.path.exists(location):
        yield location
    elif isinstance(location, Mapping):
        yield from _paths_in([*location.values(), *location])
    elif isinstance(location, list | tuple):
        for item in location:
            yield from _paths_in(item)


def _shortened(resources: Resources) -> Resources:
    """The same resources for one short attempt."""
    minutes = min(resources.time_minutes or MINUTES, MINUTES)
    return replace(resources, time_minutes=minutes, max_time_minutes=minutes, run_minutes=None, retries=0, trackers=[])


def _timed_step(blocks: Sequence[Block]) -> dict[str, Any]:
    """The sentence-level model that these blocks train first, at their smallest batch, which takes the most steps."""
    for block in blocks:
        if block.stage == "sentence_model":
            first = block.params_of(0)
            sizes = next((axis.values for axis in block.axes if axis.name == "batch_size"), [first["batch_size"]])
            timed = {"model_layers": first["model_layers"], "batch_size": min(sizes)}
            if first["model_width"]:
                timed["model_width"] = first["model_width"]
            return timed
    return {}


def _self_test_run(manifest: Manifest, blocks: Sequence[Block]) -> SideRun:
    """The one run that stands for some blocks with the same resources."""
    requirement_indexes = {index for block in blocks for index in block.requirement_index}
    input_indexes = {index for used in requirement_indexes for index in manifest.requirements[used].inputs.values()}
    paths = [manifest.cwd, *manifest.modules.values()]
    for index in sorted(input_indexes):
        paths += islice(_paths_in(vars(manifest.inputs[index])), _PATHS_AN_INPUT)
    trains = any(block.trains for block in blocks)
    params = {
        "training": trains,
        "paths": list(dict.fromkeys(paths)),
        "stage_targets": list(dict.fromkeys(block.target for block in blocks)),
    }
    return SideRun(
        id=identity.digest([block.label for block in blocks]),
        label=some([block.experiment or block.stage for block in blocks]),
        stage=_NAME,
        target="sentlm.stages.self_test:SelfTest",
        params=params | _timed_step(blocks),
        resources=_shortened(blocks[0].resources),
        trains=trains,
    )


def _check_manifests(manifest: Manifest) -> list[Manifest]:
    """One launch for each kind of resources, so that a kind whose job cannot start does not stop the others."""
    by_resources: dict[str, list[Block]] = {}
    for block in manifest.blocks:
        by_resources.setdefault(identity.canonical(vars(_shortened(block.resources))), []).append(block)
    runs = [_self_test_run(manifest, blocks) for blocks in by_resources.values()]
    profile = replace(manifest.profile, followers=False, mail=False)
    bare = replace(manifest, profile=profile, blocks=[], requirements=[Requirements()], inputs=[], preload=[])
    return [side_launch(bare, f"{_NAME}-{number}", [run]) for number, run in enumerate(runs, 1)]


def _outcome(store: Store, now: LaunchStatus) -> list[Check]:
    """The findings of a launch that is over, or why it has none."""
    [block] = now.state.manifest.blocks
    [run_id] = block.ids
    if result := results.read(store, run_id):
        findings = result["details"]["findings"]
        return [Check(f"{block.label}, {finding['subject']}", finding["text"], finding["good"]) for finding in findings]
    if record := now.state.failed.get(run_id):
        message = record.get("message", "").strip().partition("\n")[0]
        return [Check(block.label, f"its job failed: {record['summary']}. {message}", good=False)]
    why = now.closure["message"] if now.closure else " ".join(status.warnings(now.state.manifest.sweep, store, now))
    return [Check(block.label, f"its job did not do its run: {why}", good=False)]


def _try_all(store: Store, manifests: Sequence[Manifest], code: Code) -> Iterator[Check]:
    """The findings of these launches. All are submitted before any is waited for, and no job outlives this."""
    with ExitStack() as cancelling:
        submitted = []
        for manifest in manifests:
            try:
                recorded = launch.record(store, manifest, code)
                cancelling.callback(launch.cancel, store, recorded)
                submitted.append(launching.submit(store, recorded))
            except InputError as error:
                yield Check(manifest.blocks[0].label, str(error), good=False)
        for started in submitted:
            try:
                yield from _outcome(store, started.finish())
            except InputError as error:
                yield Check(started.manifest.blocks[0].label, str(error), good=False)


def examine_jobs(plan: Plan, store: Store, say: Callable[[str], None]) -> Iterator[Check]:
    """Run the self-test on each kind of resources that the plan uses, and give its findings.

    The jobs' store is inside the real one, so that it is on the same disk. It is kept if something is wrong.
    """
    manifests = _check_manifests(launching.fitted(store, plan.manifest))
    own = Store(store.root / "doctor" / os.urandom(4).hex())
    where = "Running here" if plan.manifest.profile.backend == "local" else "Waiting for"
    say(f"{where} {counted(len(manifests), 'job')}, one for each kind of resources. Ctrl-C cancels.")
    all_good = True
    for check in _try_all(own, manifests, plan.code):
        all_good = all_good and check.good
        yield check
    if all_good:
        atomic.remove_tree(own.root)
    else:
        say(f"The jobs' logs are in {own.logs}.")
