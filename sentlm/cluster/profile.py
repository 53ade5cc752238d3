"""A profile describes a cluster, and gives each stage the resources of its jobs."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from sentlm import shipped
from sentlm.cluster.flags import cluster_of, flag_value
from sentlm.cluster.settings import settings_of
from sentlm.config import ambiguous, document
from sentlm.config.document import Key, Places
from sentlm.config.minutes import AS_MINUTES
from sentlm.config.schema import Section, validate
from sentlm.errors import InputError, unknown
from sentlm.runtime import EmbedPrecision, Precision, Strategy, Tracker
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.resources import GpusAs, MemoryAs, Resources

_DEFAULT_MAX_JOBS = 100
CAP_FACTOR = 8
"""Without a cap in the profile, retries may raise memory or time to this many times the request."""
_SECRET = re.compile(r"hf_[A-Za-z0-9]{30,}|(TOKEN|SECRET|PASSWORD|API_?KEY)=[\"']?[\w.+/-]{8,}", re.IGNORECASE)
_OWN_FLAGS = re.compile(r"-[aJoeD]|--(array|job-name|output|error|chdir|signal|wrap|parsable)\b")
_OF_A_LARGE_JOB = re.compile("--(gres|gpu|exclusive|mem|.*-per-gpu)|-G")

Line = Annotated[str, Field(pattern=r"^[^\n\r\x00]+$")]
Flag = Annotated[str, Field(pattern=r"^-[^\x00]+$")]
Name = Annotated[
    str, Field(pattern=r"^[\w.+-]+$"), BeforeValidator(lambda given: str(given) if type(given) is int else given)
]
Words = Annotated[list[Line], BeforeValidator(lambda given: shlex.split(given) if isinstance(given, str) else given)]


class ResourceSettings(Section):
    """The keys of `Resources` as a person may write them. Only those that are written count."""

    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    time_minutes: Annotated[int, AS_MINUTES] | None = Field(default=None, ge=1)
    cpus: int | None = Field(default=None, ge=1)
    gpus: int | None = Field(default=None, ge=0)
    gpu_type: Name | None = None
    gpus_as: GpusAs = "gres"
    memory_gb: float | None = Field(default=None, gt=0)
    memory_as: MemoryAs = "mem"
    nodes: int = Field(default=1, ge=1)
    processes: int | None = Field(default=None, ge=1)
    workers_per_job: int = Field(default=1, ge=1)
    strategy: Strategy = "ddp"
    deepspeed: str | dict[str, Any] | None = None
    accumulation: int = Field(default=1, ge=1)
    activation_checkpointing: bool = False
    precision: Precision = "auto"
    embed_precision: EmbedPrecision = "fp32"
    cuda_graphs: bool = False
    trackers: list[Tracker] = Field(default_factory=list)
    run_minutes: Annotated[float, AS_MINUTES] | None = Field(default=None, gt=0)
    checkpoint_minutes: Annotated[float, AS_MINUTES] = Field(default=15.0, gt=0)
    retries: int = Field(default=3, ge=0)
    max_memory_gb: float | None = Field(default=None, gt=0)
    max_time_minutes: Annotated[int, AS_MINUTES] | None = Field(default=None, ge=1)
    max_accumulation: int = Field(default=8, ge=1)
    setup: list[str] = Field(default_factory=list)
    run_inside: Words = Field(default_factory=list)
    python: Line | None = None
    sbatch: list[Flag] = Field(default_factory=list)
    srun: list[Flag] = Field(default_factory=list)


class Profile(ResourceSettings):
    backend: Literal["slurm", "local"] = "slurm"
    max_jobs: int | None = Field(default=None, ge=1)
    max_gpu_hours: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    max_cpu_hours: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Each sweep's budget, unless a command has given it another."""
    followers: bool = True
    """False where compute nodes may not submit."""
    follower: ResourceSettings | None = None
    watchdog_minutes: Annotated[float, AS_MINUTES] | None = Field(default=None, ge=0)
    slurm_cluster: Name | None = None
    report: bool | Line = False
    mail: bool | Annotated[str, Field(pattern=r"^[^\s-]\S*$")] = False
    stages: dict[str, ResourceSettings] = Field(default_factory=dict)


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


def load(name: str | None, stages: Collection[str]) -> dict[str, Any]:
    """The settings that a profile gives, checked. Without a name, those of this machine."""
    if name is None:
        return {"backend": "local"}
    given, places = document.load(shipped.find("slurm", name))
    settings = validate(Profile, given, places.where).model_dump(exclude_unset=True)
    settings.setdefault("backend", "slurm")
    _check(settings, (), places)
    _check(settings.get("follower") or {}, ("follower",), places)
    for stage, resources in settings.get("stages", {}).items():
        if stage not in stages and ":" not in stage:
            raise places.error(("stages", stage), unknown("stage", stage, stages))
        _check(resources, ("stages", stage), places)
    return _with_cluster_of_environment(settings)


def own_resources(given: dict[str, Any], key: Key, places: Places) -> dict[str, Any]:
    """An experiment's `resources`, checked."""
    own = validate(ResourceSettings, given, lambda wrong: places.where((*key, *wrong))).model_dump(exclude_unset=True)
    _check(own, key, places)
    return own


def resources_for(profile: Mapping[str, Any], stage: str, trains: bool, own: Mapping[str, Any]) -> Resources:
    """The profile's settings, then the stage's, then the experiment's own."""
    for_stage = profile.get("stages", {}).get(stage, {})
    offered = max(profile.get("gpus") or 0, for_stage.get("gpus") or 0)
    if ("gpus" in profile or "gpus" in for_stage) and (own.get("gpus") or 0) > offered:
        raise InputError(f"it asks for {own['gpus']} GPUs, and the profile has {offered}. Lower it, or raise `gpus`.")
    given = {**profile, **for_stage, **own}
    found = Resources.from_json(given)
    if not settings_of(profile).on_slurm:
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


def max_jobs(profile: Mapping[str, Any]) -> int:
    """The most jobs at once, on either backend."""
    settings = settings_of(profile)
    default = _DEFAULT_MAX_JOBS if settings.on_slurm else cores()
    return settings.max_jobs or default


def _with_cluster_of_environment(profile: dict[str, Any]) -> dict[str, Any]:
    """sbatch alone reads SBATCH_CLUSTERS. Recorded in the profile, it guides the other commands too."""
    name = os.environ.get("SBATCH_CLUSTERS")
    if name and settings_of(profile).on_slurm and not cluster_of(profile):
        return profile | {"slurm_cluster": name}
    return profile


def has_later_job_keys(manifest: Manifest) -> bool:
    kinds = [follower_resources(manifest.profile), *(block.resources for block in manifest.blocks)]
    return bool(manifest.profile.get("slurm_cluster")) or any(each.has_later_job_keys for each in kinds)


def follower_resources(profile: Mapping[str, Any]) -> Resources:
    """A small job without GPUs, where the profile's jobs run unless `follower` says otherwise."""
    own = profile.get("follower") or {}
    keys = ["partition", "account", "qos", "setup", "run_inside", "python", "gpu_type", "gpus_as", "memory_as"]
    if "partition" not in own:  # the nodes of another partition have other features
        keys.append("constraint")
    shared = {key: profile[key] for key in keys if key in profile}
    shared["sbatch"] = [flag for flag in profile.get("sbatch", ()) if not _OF_A_LARGE_JOB.match(flag)]
    small = {"time_minutes": 20, "cpus": 1, "gpus": 0, "memory_gb": 2 if profile.get("memory_gb") else None}
    return Resources.from_json({**shared, **small, **own})


def follower_forms(profile: Mapping[str, Any], workers: Resources, *, for_report: bool = False) -> list[Resources]:
    """The ways to ask for a follower, from the smallest to one like the workers, which the site is known to take.

    What the profile says under `follower` holds in all of them.
    """
    own = profile.get("follower") or {}
    small = follower_resources(profile)
    if for_report and "time_minutes" not in own:
        small = replace(small, time_minutes=60)
    if for_report and "memory_gb" not in own and small.memory_gb:
        small = replace(small, memory_gb=min(max(profile["memory_gb"], small.memory_gb), 16))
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
