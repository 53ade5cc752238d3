"""A profile describes a cluster, and gives each stage the resources of its jobs."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

from pydantic import create_model

from sentlm.cluster.flags import cluster_of, flag_value
from sentlm.config import ambiguous, document
from sentlm.config.document import Key, Places
from sentlm.config.schema import Section, validate
from sentlm.errors import InputError, unknown
from sentlm.sweep.store.settings import LOCAL, Profile, Resources
from sentlm.utils import shipped

_DEFAULT_MAX_JOBS = 100
CAP_FACTOR = 8
"""Without a cap in the profile, retries may raise memory or time to this many times the request."""
_SECRET = re.compile(r"hf_[A-Za-z0-9]{30,}|(TOKEN|SECRET|PASSWORD|API_?KEY)=[\"']?[\w.+/-]{8,}", re.IGNORECASE)
_OWN_FLAGS = re.compile(r"-[aJoeD]|--(array|job-name|output|error|chdir|signal|wrap|parsable)\b")
_OF_A_LARGE_JOB = re.compile("--(gres|gpu|exclusive|mem|.*-per-gpu)|-G")


def _keys_of(settings: type[Any]) -> dict[str, Any]:
    """The fields of a dataclass, as pydantic's `create_model` takes them. Their defaults are left to the dataclass."""
    return {key.name: (key.type, None) for key in fields(settings)}


_ResourceKeys: Any = create_model("ResourceKeys", __base__=Section, **_keys_of(Resources))
_launch_keys = _keys_of(Profile)
_launch_keys.update(follower=(_ResourceKeys | None, None), stages=(dict[str, _ResourceKeys], None))
del _launch_keys["resources"]  # in a file, these stand at the top level
_ProfileFile = create_model("ProfileFile", __base__=_ResourceKeys, **_launch_keys)


def _check(resources: dict[str, Any], key: Key, places: Places) -> None:
    """Refuse what must not be stored or passed on, and read a DeepSpeed file into place."""
    for name in ("setup", "sbatch", "srun", "run_inside"):
        if any(_SECRET.search(line) for line in resources.get(name, ())):
            raise places.error(
                (*key, name),
                "this holds a token, and would be recorded in the store. "
                "Export it in your shell, which jobs inherit, or read it from a file: TOKEN=$(cat FILE).",
            )
    for flag in resources.get("sbatch", ()):
        if own := _OWN_FLAGS.match(flag):
            raise places.error((*key, "sbatch"), f"sentlm sets {own[0]} itself. Remove it.")
    cluster = flag_value(resources.get("sbatch", ()), "--clusters", "-M")
    if cluster and (key or "," in cluster or cluster == "all"):
        raise places.error((*key, "sbatch"), "a launch runs on one cluster. Name it in the profile's `slurm_cluster`.")
    if isinstance(resources.get("deepspeed"), str):
        resources["deepspeed"] = _read_deepspeed(resources["deepspeed"], key, places)


def _read_deepspeed(name: str, key: Key, places: Places) -> dict[str, Any]:
    """The settings in a file beside the one that names it, or else in the shipped file of that name."""
    naming_file, _ = places.nearest(key)
    beside = naming_file.parent / name
    shipped_file = shipped.folder("slurm") / "deepspeed" / f"{name}.json"
    for path in (beside, shipped_file):
        if path.is_file():
            settings, _ = document.load(path)
            return ambiguous.read_as_values(settings)
    valid = sorted(each.stem for each in shipped_file.parent.glob("*.json"))
    raise places.error((*key, "deepspeed"), f"there is no file {beside}: {unknown('name', name, valid)}")


def load(name: str | None, stages: Collection[str]) -> Profile:
    """The profile in a file, checked. Without a name, that of this machine."""
    if name is None:
        return LOCAL
    given, places = document.load(shipped.find("slurm", name))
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
    """The profile's settings, then the stage's, then the experiment's own."""
    for_stage = profile.stages.get(stage, {})
    offered = max(profile.resources.get("gpus") or 0, for_stage.get("gpus") or 0)
    if ("gpus" in profile.resources or "gpus" in for_stage) and (own.get("gpus") or 0) > offered:
        raise InputError(f"it asks for {own['gpus']} GPUs, and the profile has {offered}. Lower it, or raise `gpus`.")
    given = {**profile.resources, **for_stage, **own}
    found = Resources.of(given)
    if profile.backend != "slurm":
        found = replace(found, nodes=1)
    found = replace(found, processes=_processes(found, given.get("processes")))
    if not trains:  # one process, with one process's GPU
        found = replace(found, nodes=1, processes=1, strategy="ddp", deepspeed=None, accumulation=1)
        if found.gpus and found.workers_per_job == 1 and "gpus" not in for_stage and "gpus" not in own:
            found = replace(found, gpus=1)
    if found.processes > 1:
        found = replace(found, workers_per_job=1)
    if not given.get("cpus"):
        found = replace(found, cpus=max(found.processes // found.nodes, found.workers_per_job))
    if found.memory_gb and not found.max_memory_gb:
        found = replace(found, max_memory_gb=found.memory_gb * CAP_FACTOR)
    if found.time_minutes and not found.max_time_minutes:
        found = replace(found, max_time_minutes=found.time_minutes * CAP_FACTOR)
    return found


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


def cores() -> int:
    """The cores of this machine that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def max_jobs(profile: Profile) -> int:
    """The most jobs at once, on either backend."""
    return profile.max_jobs or (_DEFAULT_MAX_JOBS if profile.backend == "slurm" else cores())


def _with_cluster_of_environment(profile: Profile) -> Profile:
    """sbatch alone reads SBATCH_CLUSTERS. Recorded in the profile, it guides the other commands too."""
    name = os.environ.get("SBATCH_CLUSTERS")
    if name and profile.backend == "slurm" and not cluster_of(profile):
        return replace(profile, slurm_cluster=name)
    return profile


def follower_resources(profile: Profile) -> Resources:
    """A small job without GPUs, where the profile's jobs run unless `follower` says otherwise."""
    own = profile.follower
    keys = ["partition", "account", "qos", "setup", "run_inside", "python", "gpu_type", "gpus_as", "memory_as"]
    if "partition" not in own:  # the nodes of another partition have other features
        keys.append("constraint")
    shared = {key: profile.resources[key] for key in keys if key in profile.resources}
    shared["sbatch"] = [flag for flag in profile.resources.get("sbatch", ()) if not _OF_A_LARGE_JOB.match(flag)]
    small = {"time_minutes": 20, "cpus": 1, "gpus": 0, "memory_gb": 2 if profile.resources.get("memory_gb") else None}
    return Resources.of({**shared, **small, **own})


def follower_forms(profile: Profile, workers: Resources, *, for_report: bool = False) -> list[Resources]:
    """The ways to ask for a follower, from the smallest to one like the workers, which the site is known to take.

    What the profile says under `follower` holds in all of them.
    """
    own = profile.follower
    small = follower_resources(profile)
    if for_report and "time_minutes" not in own:
        small = replace(small, time_minutes=60)
    if for_report and "memory_gb" not in own and small.memory_gb:
        small = replace(small, memory_gb=min(max(profile.resources["memory_gb"], small.memory_gb), 16))
    place = _values_of(workers, "partition", "account", "qos", "constraint", "gpu_type", "gpus_as", "memory_as")
    one_gpu: dict[str, Any] = {"gpus": min(workers.gpus or 0, 1)}
    whole = _values_of(workers, "cpus", "gpus", "memory_gb", "sbatch")
    forms = [small]
    for changes in (place, place | one_gpu, place | whole):
        form = replace(small, **{key: value for key, value in changes.items() if key not in own})
        if form not in forms:
            forms.append(form)
    return forms


def _values_of(resources: Resources, *keys: str) -> dict[str, Any]:
    return {key: getattr(resources, key) for key in keys}
