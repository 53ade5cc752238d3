"""A profile describes a cluster, and gives each stage the resources of its jobs."""

import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import Field

from sentlm import shipped
from sentlm.config import document
from sentlm.config.document import Key, Places
from sentlm.config.schema import validate
from sentlm.errors import InputError, unknown
from sentlm.sweep.store.resources import Resources

_DEFAULT_MAX_JOBS = 100
CAP_FACTOR = 8
"""Without a cap in the profile, retries may raise memory or time to this many times the request."""
_SECRET = re.compile(r"hf_[A-Za-z0-9]{30,}|(TOKEN|SECRET|PASSWORD|API_?KEY)=[\"']?[\w.+/-]{8,}", re.IGNORECASE)
_OWN_FLAGS = re.compile(r"-[aJoeD]|--(array|job-name|output|error|chdir|signal|wrap|parsable)\b")


class Profile(Resources):
    backend: Literal["slurm", "local"] = "slurm"
    max_jobs: int | None = Field(default=None, ge=1)
    followers: bool = True
    """False where compute nodes may not submit."""
    follower: Resources | None = None
    stages: dict[str, Resources] = Field(default_factory=dict)


def _check(resources: dict[str, Any], key: Key, places: Places) -> None:
    """Refuse what must not be stored or passed on, and read a DeepSpeed file into place."""
    for name in ("setup", "sbatch", "srun"):
        if any(_SECRET.search(line) for line in resources.get(name, ())):
            raise places.error(
                (*key, name),
                "this holds a token, and would be recorded in the store. "
                "Export it in your shell, which jobs inherit, or read it from a file: TOKEN=$(cat FILE).",
            )
    for flag in resources.get("sbatch", ()):
        if own := _OWN_FLAGS.match(flag):
            raise places.error((*key, "sbatch"), f"sentlm sets {own[0]} itself. Remove it.")
    if isinstance(resources.get("deepspeed"), str):
        name = resources["deepspeed"]
        choices = (places.nearest(key)[0].parent / name, shipped.folder("slurm") / "deepspeed" / f"{name}.json")
        if (path := next((each for each in choices if each.is_file()), None)) is None:
            valid = sorted(each.stem for each in choices[1].parent.glob("*.json"))
            raise places.error((*key, "deepspeed"), f"there is no file {choices[0]}: {unknown('name', name, valid)}")
        resources["deepspeed"] = document.load(path)[0]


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
    return settings


def own_resources(given: dict[str, Any], key: Key, places: Places) -> dict[str, Any]:
    """An experiment's `resources`, checked."""
    own = validate(Resources, given, lambda wrong: places.where((*key, *wrong))).model_dump(exclude_unset=True)
    _check(own, key, places)
    return own


def _layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: info.get_default(call_default_factory=True) for name, info in Resources.model_fields.items()}
    for layer in layers:
        found |= {name: value for name, value in layer.items() if name in found}
    return found


def resources_for(profile: Mapping[str, Any], stage: str, trains: bool, own: Mapping[str, Any]) -> dict[str, Any]:
    """The profile's settings, then the stage's, then the experiment's own."""
    for_stage = profile.get("stages", {}).get(stage, {})
    found, specific = _layered(profile, for_stage, own), {*for_stage, *own}
    offered = max(profile.get("gpus") or 0, for_stage.get("gpus") or 0)
    if ("gpus" in profile or "gpus" in for_stage) and (own.get("gpus") or 0) > offered:
        raise InputError(f"it asks for {own['gpus']} GPUs, and the profile has {offered}. Lower it, or raise `gpus`.")
    if profile["backend"] == "local":
        found["nodes"] = 1
    nodes, gpus = found["nodes"], found["gpus"]
    processes = found["processes"] or nodes * (gpus if gpus and found["workers_per_job"] == 1 else 1)
    if processes % nodes:
        raise InputError(f"{nodes} nodes cannot share {processes} processes. Make `processes` a multiple of `nodes`.")
    if gpus and processes // nodes > gpus:
        raise InputError(
            f"{processes // nodes} processes a node need more GPUs than the profile has ({gpus}). "
            "Lower `processes`, or raise `gpus` or `nodes`."
        )
    if not trains:  # one process, with one process's GPU
        found |= {"nodes": 1, "strategy": "ddp", "deepspeed": None, "accumulation": 1}
        if gpus and found["workers_per_job"] == 1 and "gpus" not in specific:
            found["gpus"] = 1
        processes = 1
    found["processes"] = processes
    if processes > 1:
        found["workers_per_job"] = 1
    found["cpus"] = found["cpus"] or max(processes // found["nodes"], found["workers_per_job"])
    for name in ("memory_gb", "time_minutes"):
        if found[name] and not found[f"max_{name}"]:
            found[f"max_{name}"] = found[name] * CAP_FACTOR
    return found


def max_jobs(profile: Mapping[str, Any]) -> int:
    """The most Slurm jobs at once."""
    return profile.get("max_jobs") or _DEFAULT_MAX_JOBS


def follower_resources(profile: Mapping[str, Any]) -> dict[str, Any]:
    """A small job without GPUs, where the profile's jobs run unless `follower` says otherwise."""
    shared = {name: profile[name] for name in ("partition", "account", "qos", "setup") if name in profile}
    shared["sbatch"] = [
        flag for flag in profile.get("sbatch", ()) if not re.match("--(gres|gpu|exclusive|mem|.*-per-gpu)|-G", flag)
    ]
    small = {"time_minutes": 20, "cpus": 1, "memory_gb": 2 if profile.get("memory_gb") else None}
    return _layered(shared, small, profile.get("follower") or {})
