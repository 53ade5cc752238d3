"""What `doctor` checks of a cluster. Each check gives a finding, or raises with the remedy. Nothing is submitted."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import takewhile

from sentlm.cluster.slurm import small_jobs
from sentlm.cluster.slurm.commands import PASSING, Slurm
from sentlm.cluster.slurm.sbatch import TOO_MANY, Request
from sentlm.cluster.slurm.site import Site
from sentlm.errors import InputError
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile, Resources

Finding = tuple[str, str, bool]
"""Its subject, its text, and whether it is good."""


def findings(store: Store, profile: Profile, kinds: Mapping[str, Resources]) -> Iterator[Finding]:
    """Check that Slurm answers, and would run each of these kinds of job and their followers."""
    slurm = Slurm.of(profile)
    answers = _tried("Slurm", lambda: f"it answers, with partitions {', '.join(Site(slurm).partitions)}")
    yield answers
    if not answers[2]:
        return
    site = Site(slurm)
    seen: list[Resources] = []
    for name, resources in ((name, placed) for name, kind in kinds.items() for placed in kind.placed()):
        if resources not in seen:
            seen.append(resources)
            _, text, fits = _tried(name, partial(_within_limits, site, resources))
            yield name, text, fits
            if fits:
                yield _tried(name, partial(_accepted, store, site, resources))
    if profile.followers:
        yield from dict.fromkeys(_tried("followers", partial(_followers_run, store, site, profile, of)) for of in seen)


def _tried(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return subject, check(), True
    except InputError as error:
        return subject, str(error), False


def _unusable(site: Site, resources: Resources) -> str | None:
    names = site.placement(resources).partition
    partition = site.partitions.get(names, {})  # of several, one will do
    if partition.get("State", "UP") != "UP":
        return f"the partition {names} is {partition['State']}"
    if partition.get("MaxNodes", "").isdecimal() and resources.nodes > int(partition["MaxNodes"]):
        return f"the partition {names} has MaxNodes={partition['MaxNodes']}"
    if partition.get("MinNodes", "").isdecimal() and resources.nodes < int(partition["MinNodes"]):
        return f"the partition {names} has MinNodes={partition['MinNodes']}"
    return None


def _within_limits(site: Site, resources: Resources) -> str:
    minutes, memory = site.max_minutes(resources), site.node_memory_gb(resources)
    partition = resources.partition or "the default partition"
    if (resources.time_minutes or 0) > minutes:
        raise InputError(
            f"time_minutes is {resources.time_minutes}, and the limit of {partition} is {minutes:g}. "
            f"Set `time_minutes: {minutes:g}` or less; jobs save and requeue at the limit."
        )
    if (resources.memory_gb or 0) > memory:
        raise InputError(f"memory_gb is {resources.memory_gb:g}, and a node of {partition} has {memory:g}. Lower it.")
    if broken := site.broken_limit(site.as_asked(resources)):
        raise InputError(f"it would wait for ever: {broken}.")
    if unusable := _unusable(site, resources):
        raise InputError(f"it would wait, since {unusable}. Choose another `partition`, or ask the site.")
    submitted = site.room(resources)
    limits = [f"arrays of {site.max_array:,}"]
    if minutes < math.inf:
        limits.append(f"{minutes:g} minutes")
    if submitted < math.inf:
        limits.append(f"{submitted:,.0f} jobs")
    return f"{partition} allows {', '.join(limits)}"


def _refusal(store: Store, site: Site, resources: Resources, size: int | None = None) -> str | None:
    request = Request(
        slurm=site.slurm, name="sentlm-doctor", command=["true"], cwd=os.getcwd(), resources=resources, size=size
    )
    return request.refusal(store)


def first_refusal(store: Store, site: Site, manifest: Manifest, earlier: Manifest) -> str | None:
    """The site's words for a kind of job that it will never take, of those in which a launch differs from another."""
    tried = [placed for block in earlier.blocks for placed in block.resources.placed()]
    for resources in (placed for block in manifest.blocks for placed in block.resources.placed()):
        if resources not in tried:
            tried.append(resources)
            if said := _lasting(_refusal(store, site, site.as_asked(resources))):
                return said
    if not manifest.profile.followers or manifest.profile == earlier.profile:
        return None
    forms = small_jobs.usable_forms(site, manifest.profile, manifest.blocks[0].resources)
    refusals = list(takewhile(bool, (_lasting(_refusal(store, site, form)) for form in forms)))
    return refusals[0] if len(refusals) == len(forms) else None


def _lasting(refusal: str | None) -> str | None:
    return None if refusal is None or TOO_MANY.search(refusal) or PASSING.search(refusal) else refusal


def _accepted(store: Store, site: Site, resources: Resources) -> str:
    """Ask sbatch whether it would take such a job."""
    asked = site.as_asked(site.fit(resources, warn=False))
    of_array = _refusal(store, site, asked, size=1) if site.max_array else None
    if site.max_array and not of_array:
        return "sbatch accepts it"
    if said := _refusal(store, site, asked):
        raise InputError(
            f"sbatch refuses it: {said}. Compare the profile's account, qos, constraint, cpus, gpus and memory "
            'with `sinfo -o "%P %c %m %G %f"` and `sacctmgr show assoc user=$USER`. If the site wants them asked '
            "for in another way, set `gpu_type`, `gpus_as` or `memory_as`."
        )
    return "sbatch accepts it, as single jobs" + (f". Of an array it says: {of_array}" if of_array else "")


def _followers_run(store: Store, site: Site, profile: Profile, workers: Resources) -> str:
    """Find the form in which the followers of such workers would be submitted."""
    if site.room(workers) < 2:
        raise InputError("the submit limit leaves no room for one. Set `followers: false`, and launch with --wait.")
    reasons = []
    for form in small_jobs.usable_forms(site, profile, workers):
        reason = site.broken_limit(form) or _unusable(site, form) or _refusal(store, site, form)
        if reason is None:
            partition = site.placement(form).partition
            if form.gpus and "gpus" not in profile.follower:
                return f"each will hold a GPU in {partition} for a moment. `follower` can name a place without GPUs"
            return f"sbatch accepts them in {partition}"
        reasons.append(reason)
    raise InputError(
        f"they cannot run: {reasons[0]}. Say under `follower` in the profile where small jobs go, "
        "or set `followers: false` and launch with --wait."
    )
