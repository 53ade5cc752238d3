"""The sbatch scripts that a launch would submit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sentlm.api.planning import load_profile, make_plan
from sentlm.cluster import arrays, chain, slurm_commands
from sentlm.cluster import profile as profiles
from sentlm.cluster.flags import cluster_of
from sentlm.cluster.site import DEFAULT_MINUTES, Site
from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.state import run_batches
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils.wording import as_typed


def job_scripts(name: str, overrides: Sequence[str], store: Store, data: Path | None, cluster: str | None) -> list[str]:
    """One script for each kind of resources, as if all the runs were ready, and the follower's."""
    profile = load_profile(cluster)
    if not profile.backend == "slurm":
        raise InputError("--scripts shows what goes to Slurm. Name a profile with --cluster.")
    with slurm_commands.on_cluster(cluster_of(profile)):
        site = _answering_site()
        plan = make_plan(sweep_file.load(name, overrides), store, data, profile, fit=site.fit if site else None)
        return list(_scripts(store, plan.manifest, site))


def _answering_site() -> Site | None:
    """None where Slurm is absent or silent. The scripts then show the profile as it is written."""
    try:
        site = Site(timeout=10)
        return site if site.config else None
    except InputError:
        return None


def _scripts(store: Store, manifest: Manifest, site: Site | None) -> Iterator[str]:
    state = State(manifest, ready={run_id: block.resources for run_id, (block, _) in manifest.runs.items()})
    for number, batch in enumerate(run_batches.group(state, state.ready), 1):
        batch.jobs = min(arrays.jobs_for(batch), profiles.max_jobs(manifest.profile))
        batch.resources = replace(batch.resources, time_minutes=batch.resources.time_minutes or DEFAULT_MINUTES)
        labels = dict.fromkeys(manifest.runs[unit[0]][0].label for unit in batch.units)
        yield f"# Workers for {as_typed(' '.join(labels))}"
        request = arrays.worker_request(store, manifest, batch, number)
        if site:
            request = replace(request, resources=site.as_asked(batch.resources), has_grace_time=site.has_grace_time)
        yield request.show(store)
    if manifest.profile.followers:
        yield "# The follower of each array"
        yield chain.follower_request(store, manifest, "1.next", "--dependency=afterany:ARRAY").show(store)
