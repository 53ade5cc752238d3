"""Reads and checks a profile, which describes a cluster, and gives each stage the resources of its jobs."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

from pydantic import create_model

from sentlm.cluster.local import cores
from sentlm.cluster.slurm.commands import Slurm, flag_value
from sentlm.cluster.slurm.scheduler import DEFAULT_MAX_JOBS
from sentlm.config import ambiguous, document, secrets
from sentlm.config.document import Key, Places
from sentlm.config.schema import Section, validate
from sentlm.errors import InputError, unknown
from sentlm.sweep.store.settings import CAP_FACTOR, LOCAL, PLACE_KEYS, PLACEMENT_KEYS, Profile, Resources
from sentlm.utils import shipped
from sentlm.utils.redaction import has_placeholder

_REMEDY = "Export it in your shell, which jobs inherit, or read it from a file in `setup`: export TOKEN=$(cat FILE)."
_OWN_FLAGS = re.compile(r"-[aJoeD]|--(array|job-name|output|error|chdir|signal|wrap|parsable)\b")


def _keys_of(settings: type[Any]) -> dict[str, Any]:
    """The fields of a dataclass, as pydantic's `create_model` takes them. Their defaults are left to the dataclass."""
    return {key.name: (key.type, None) for key in fields(settings)}


_job_keys = _keys_of(Resources)
_PlacementKeys: Any = create_model("Placement", __base__=Section, **{key: _job_keys[key] for key in PLACEMENT_KEYS})
_job_keys.update(placements=(list[_PlacementKeys] | None, None))
_ResourceKeys: Any = create_model("ResourceKeys", __base__=Section, **_job_keys)
_launch_keys = _keys_of(Profile)
_launch_keys.update(follower=(_ResourceKeys | None, None), stages=(dict[str, _ResourceKeys], None))
del _launch_keys["resources"]  # in a file, these stand at the top level
_ProfileFile = create_model("ProfileFile", __base__=_ResourceKeys, **_launch_keys)


def _check(resources: dict[str, Any], key: Key, places: Places) -> None:
    """Refuse what must not be stored or passed on, and read a DeepSpeed file into place."""
    for flag in resources.get("sbatch", ()):
        if own := _OWN_FLAGS.match(flag):
            raise places.error((*key, "sbatch"), f"sentlm sets {own[0]} itself. Remove it.")
    cluster = flag_value(resources.get("sbatch", ()), "--clusters", "-M")
    if cluster and (key or "," in cluster or cluster == "all"):
        raise places.error((*key, "sbatch"), "a launch runs on one cluster. Name it in the profile's `slurm_cluster`.")
    for times in (resources, *(resources.get("placements") or ())):
        least, most = times.get("min_time_minutes"), times.get("time_minutes")
        if least and most and least > most:
            where = (*key, "min_time_minutes" if times is resources else "placements")
            raise places.error(where, f"min_time_minutes is {least}, above time_minutes ({most}). Lower it.")
    if isinstance(resources.get("deepspeed"), str):
        resources["deepspeed"] = _read_deepspeed(resources["deepspeed"], key, places)
        secrets.refuse_in_settings(resources["deepspeed"], (*key, "deepspeed"), places, _REMEDY)
    if has_placeholder(resources):
        raise places.error(key, f"a job's script is stored, so it cannot be given a secret. {_REMEDY}")


def _read_deepspeed(name: str, key: Key, places: Places) -> dict[str, Any]:
    """The settings in a file beside the one that names it, or else in the shipped file of that name."""
    naming_file, _ = places.nearest(key)
    beside = naming_file.parent / name
    shipped_file = shipped.folder("slurm") / "deepspeed" / f"{name}.json"
    for path in (beside, shipped_file):
        if path.is_file():
            settings, _ = document.load(path)
            return ambiguous.read_as_values(settings)
    valid = sorted(path.stem for path in shipped_file.parent.glob("*.json"))
    raise places.error((*key, "deepspeed"), f"there is no file {beside}: {unknown('name', name, valid)}")


def load(name: str | None, stages: Collection[str]) -> Profile:
    """The profile in a file, checked. Without a name, that of this machine."""
    if name is None:
        return LOCAL
    given, places = document.load(shipped.find("slurm", name))
    secrets.refuse_in_settings(given, (), places, _REMEDY)
    keys = validate(_ProfileFile, given, places.where).model_dump(exclude_unset=True)
    resources = {key.name: keys.pop(key.name) for key in fields(Resources) if key.name in keys}
    profile = Profile(**{key: value for key, value in keys.items() if value is not None}, resources=resources)
    _check(profile.resources, (), places)
    _check(profile.follower, ("follower",), places)
    for stage, of_stage in profile.stages.items():
        if stage not in stages and ":" not in stage:
            raise places.error(("stages", stage), unknown("stage", stage, stages))
        _check(of_stage, ("stages", stage), places)
    return _with_cluster_of_environment(profile)


def own_resources(given: dict[str, Any], key: Key, places: Places) -> dict[str, Any]:
    """An experiment's `resources`, checked."""
    own = validate(_ResourceKeys, given, lambda wrong: places.where((*key, *wrong))).model_dump(exclude_unset=True)
    _check(own, key, places)
    return own


def resources_for(profile: Profile, stage: str, trains: bool, own: Mapping[str, Any]) -> Resources:
    """The resources of a stage's jobs: the profile's keys, then those for the stage, then the experiment's own."""
    for_stage = profile.stages.get(stage, {})
    offered = max(profile.resources.get("gpus") or 0, for_stage.get("gpus") or 0)
    if ("gpus" in profile.resources or "gpus" in for_stage) and (own.get("gpus") or 0) > offered:
        raise InputError(f"it asks for {own['gpus']} GPUs, and the profile has {offered}. Lower it, or raise `gpus`.")
    given = {**profile.resources, **for_stage, **own}
    merged = Resources.of(given)
    if profile.backend != "slurm":
        merged = replace(merged, nodes=1, placements=[])
    elif "placements" not in own:
        merged = _where_they_agree(merged, own if "placements" in for_stage else {**for_stage, **own})
    merged = replace(merged, processes=_processes(merged, given.get("processes")))
    if not trains:  # one process, with one process's GPU
        merged = replace(merged, nodes=1, processes=1, strategy="ddp", deepspeed=None, accumulation=1)
        if merged.gpus and merged.workers_per_job == 1 and "gpus" not in for_stage and "gpus" not in own:
            merged = replace(merged, gpus=1)
    if merged.processes > 1:
        merged = replace(merged, workers_per_job=1)
    if not given.get("cpus"):
        merged = replace(merged, cpus=max(merged.processes // merged.nodes, merged.workers_per_job))
    if merged.memory_gb and not merged.max_memory_gb:
        merged = replace(merged, max_memory_gb=merged.memory_gb * CAP_FACTOR)
    placed = [_with_time_cap(one) for one in merged.placed()]
    return Resources.in_any_of([one for index, one in enumerate(placed) if one not in placed[:index]])


def _where_they_agree(resources: Resources, chosen: Mapping[str, Any]) -> Resources:
    """Without the placements that contradict the place which a stage or an experiment has chosen for itself."""
    place = {key: chosen[key] for key in PLACE_KEYS if key in chosen}
    agreeing = [
        one for one in resources.placements if all(one.get(key, value) == value for key, value in place.items())
    ]
    return replace(resources, placements=agreeing)


def _with_time_cap(resources: Resources) -> Resources:
    minutes, least = resources.time_minutes, resources.min_time_minutes
    if minutes is None:
        return resources
    cap = resources.max_time_minutes or minutes * CAP_FACTOR
    return replace(resources, max_time_minutes=cap, min_time_minutes=least and min(least, minutes))


def _processes(resources: Resources, asked: int | None) -> int:
    """The ranks of a training run. Unless the profile says, each GPU has one."""
    nodes, gpus = resources.nodes, resources.gpus
    processes = asked or nodes * (gpus if gpus and resources.workers_per_job == 1 else 1)
    if processes % nodes:
        raise InputError(f"{nodes} nodes cannot share {processes} processes. Make `processes` a multiple of `nodes`.")
    if gpus and processes // nodes > gpus:
        raise InputError(
            f"{processes // nodes} processes a node need more GPUs than the profile has ({gpus}). "
            "Lower `processes`, or raise `gpus` or `nodes`."
        )
    return processes


def max_jobs(profile: Profile) -> int:
    """The most jobs at once, on either backend."""
    return profile.max_jobs or (DEFAULT_MAX_JOBS if profile.backend == "slurm" else cores())


def _with_cluster_of_environment(profile: Profile) -> Profile:
    """sbatch alone reads SBATCH_CLUSTERS. Recorded in the profile, it guides the other commands too."""
    name = os.environ.get("SBATCH_CLUSTERS")
    if name and profile.backend == "slurm" and not Slurm.of(profile).cluster:
        return replace(profile, slurm_cluster=name)
    return profile
