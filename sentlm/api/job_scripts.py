"""The sbatch scripts that a launch would submit, for `plan --scripts`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sentlm.api.planning import load_profile, make_plan
from sentlm.cluster import profile as profiles
from sentlm.cluster.decide import SubmitSmall
from sentlm.cluster.facts import Launch, Role
from sentlm.cluster.slurm import small_jobs
from sentlm.cluster.slurm.commands import Slurm
from sentlm.cluster.slurm.scheduler import worker_request
from sentlm.cluster.slurm.site import DEFAULT_MINUTES, Site
from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.state.run_order import in_order
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils.wording import as_typed


def job_scripts(name: str, overrides: Sequence[str], store: Store, data: Path | None, cluster: str | None) -> list[str]:
    """One script for each kind of resources, as if all the runs were ready, and the follower's."""
    profile = load_profile(cluster)
    if profile.backend != "slurm":
        raise InputError("--scripts shows what goes to Slurm. Name a profile with --cluster.")
    site = _answering_site(Slurm.of(profile))
    plan = make_plan(sweep_file.load(name, overrides), store, data, profile, fit=site.fit if site else None)
    return list(_scripts(store, plan.manifest, site))


def _answering_site(slurm: Slurm) -> Site | None:
    """None where Slurm is absent or silent. The scripts then show the profile as it is written."""
    try:
        site = Site(slurm, timeout=10)
        return site if site.config else None
    except InputError:
        return None


def _scripts(store: Store, manifest: Manifest, site: Site | None) -> Iterator[str]:
    ready = {run_id: manifest.runs[run_id][0].resources for run_id in in_order(manifest, manifest.runs)}
    for number, demand in enumerate(Launch(State(manifest, ready=ready)).demands, 1):
        jobs = min(math.ceil(demand.units / demand.resources.workers_per_job), profiles.max_jobs(manifest.profile))
        labels = dict.fromkeys(manifest.runs[run_id][0].label for run_id in demand.runs)
        for placed in demand.resources.placed():
            resources = replace(placed, time_minutes=placed.time_minutes or DEFAULT_MINUTES)
            yield f"# Workers for {as_typed(' '.join(labels))}"
            request = worker_request(store, manifest, number, resources, jobs)
            if site:
                request = replace(request, resources=site.as_asked(resources), has_grace_time=site.has_grace_time)
            yield request.show(store)
    if manifest.profile.followers:
        yield "# The follower of each array"
        follower = SubmitSmall(role=Role.FOLLOWER, launch=0, workers=manifest.blocks[0].resources, batch=1)
        yield small_jobs.request_for(store, manifest, follower, array="ARRAY").show(store)
