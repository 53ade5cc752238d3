"""The sbatch scripts that a launch would submit."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sentlm.api.planning import load_profile, make_plan
from sentlm.cluster import profile as profiles
from sentlm.cluster import reconcile
from sentlm.cluster.site import DEFAULT_MINUTES, Site
from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.state import run_batches
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.paths import Store
from sentlm.wording import as_typed


def job_scripts(
    name: str, overrides: Sequence[str], store: Store, data: Path | None, cluster: str | None
) -> Iterator[str]:
    """One script for each kind of resources, as if all the runs were ready, and the follower's."""
    profile = load_profile(cluster)
    if profile["backend"] != "slurm":
        raise InputError("--scripts shows what goes to Slurm. Name a profile with --cluster.")
    fit = Site().fit if shutil.which("sbatch") else None
    manifest = make_plan(sweep_file.load(name, overrides), store, data, profile, fit=fit).manifest
    state = State(manifest, ready={run_id: block.resources for run_id, (block, _) in manifest.runs.items()})
    for number, batch in enumerate(run_batches.group(state, state.ready), 1):
        batch.jobs = min(reconcile.jobs_for(batch), profiles.max_jobs(manifest.profile))
        batch.resources = replace(batch.resources, time_minutes=batch.resources.time_minutes or DEFAULT_MINUTES)
        labels = dict.fromkeys(manifest.runs[unit[0]][0].label for unit in batch.units)
        yield f"# Workers for {as_typed(' '.join(labels))}"
        yield reconcile.worker_request(store, manifest, batch, number).show(store)
    if manifest.profile.get("followers", True):
        yield "# The follower of each array"
        yield reconcile.follower_request(store, manifest, "1.next", "--dependency=afterany:ARRAY").show(store)
