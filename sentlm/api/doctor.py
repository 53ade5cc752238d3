"""Checks the store, the profile against the cluster, and a sweep's data and models, before anything is launched."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sentlm.api.estimate import Estimate, estimate
from sentlm.api.planning import Plan, load_profile, make_plan
from sentlm.cluster import hindrances, site_checks, slurm_commands
from sentlm.cluster import profile as profiles
from sentlm.cluster.flags import cluster_of
from sentlm.cluster.site import Site
from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store import artifacts, frozen_code, launches
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile, Resources
from sentlm.utils.wording import command, counted, folded, size

_LEAST_FREE_BYTES = 1e8
_SPACE_MARGIN = 1.2


@dataclass
class Check:
    subject: str
    text: str
    good: bool


def _tried(subject: str, check: Callable[[], str]) -> Check:
    try:
        return Check(subject, check(), good=True)
    except InputError as error:
        return Check(subject, str(error), good=False)


def examine(
    name: str | None,
    overrides: Sequence[str],
    store: Store,
    data: Path | None,
    cluster: str | None,
    try_jobs: Callable[[Plan], Iterator[Check]] | None = None,
) -> Iterator[Check]:
    """Each check as soon as it is made. `try_jobs` gives the last ones, if there is a store that jobs can write."""
    profile = load_profile(cluster)
    writable = _tried("store", partial(site_checks.store_works, store))
    yield writable
    kinds = {stage: profiles.resources_for(profile, stage, True, {}) for stage in ("jobs", *profile.stages)}
    plan: Plan | None = None
    found: Estimate | None = None
    if name:
        with tempfile.TemporaryDirectory() as spare:
            usable = store if writable.good else Store(spare)
            plan = make_plan(sweep_file.load(name, overrides), usable, data, profile)
            found = estimate(usable, plan)
        kinds = {block.label: block.resources for block in plan.manifest.blocks}
        for reason in folded(found.missing):
            yield Check("missing", reason, good=False)
        if not found.missing:
            yield Check("sweep", f"{counted(found.total, 'run')}; all data and models are here", good=True)
        if found.to_run and _code_is_purged(store, plan.manifest.sweep):
            yield Check("launch", f"its {hindrances.about_purged_code(name)}", good=False)
        if writable.good and (purged := artifacts.purged(store, plan.manifest)):
            yield Check("artifacts", _about_purged(name, purged), good=False)
    if writable.good:
        yield _space(store, found)
    if profile.backend == "slurm":
        with slurm_commands.on_cluster(cluster_of(profile)):
            checks = list(_cluster(store, profile, kinds))
        yield from checks
    if try_jobs and plan and writable.good:
        yield from try_jobs(plan)


def _code_is_purged(store: Store, sweep: str) -> bool:
    still_open = launches.open_numbers(store, sweep)
    return bool(still_open) and frozen_code.is_purged(store, launches.load(store, sweep, still_open[-1]).code)


def _about_purged(name: str, run_ids: list[str]) -> str:
    return (
        f"those of {counted(len(run_ids), 'finished run')} have lost files, as when a site purges its scratch disk. "
        f"{command('resume', name)} computes again those that an unfinished run needs, "
        f"and {command('redo', name, run_ids[0][:8])} any other."
    )


def _space(store: Store, needed: Estimate | None) -> Check:
    free = site_checks.free_bytes(store)
    text, enough = f"{size(free)} free", _LEAST_FREE_BYTES
    if needed:
        about = "at least" if "disk_bytes" in needed.lower_bounds else "about"
        text += f", {about} {size(needed.disk_bytes)} needed"
        enough = max(enough, needed.disk_bytes * _SPACE_MARGIN)
    if free > enough:
        return Check("space", text, good=True)
    return Check("space", f"{text}. Free some with `sentlm clean`, or move the store.", good=False)


def _cluster(store: Store, profile: Profile, kinds: dict[str, Resources]) -> Iterator[Check]:
    answers = _tried("Slurm", lambda: f"it answers, with partitions {', '.join(Site().partitions)}")
    yield answers
    if not answers.good:
        return
    site = Site()
    seen: list[Resources] = []
    for name, resources in kinds.items():
        if resources in seen:
            continue
        seen.append(resources)
        within_limits = _tried(name, partial(site_checks.within_limits, site, resources))
        yield within_limits
        if within_limits.good:
            yield _tried(name, partial(site_checks.accepted, store, site, resources))
    if profile.followers:
        found = [_tried("followers", partial(site_checks.followers_run, store, site, profile, each)) for each in seen]
        without_repeats = {check.text: check for check in found}
        yield from without_repeats.values()
