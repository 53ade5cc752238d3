"""Submitting the small jobs that carry a launch on: followers, polls, the watchdog and the last job.

`step.py` has what they do when they start.
"""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from sentlm.cluster import job
from sentlm.cluster.decide import SubmitSmall
from sentlm.cluster.facts import Result, Role
from sentlm.cluster.slurm import squeue
from sentlm.cluster.slurm.commands import Slurm
from sentlm.cluster.slurm.sbatch import SCRIPT_MARK, Request
from sentlm.cluster.slurm.site import Site
from sentlm.sweep.store import logs
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile, Resources
from sentlm.utils import atomic

_LAST_JOB_TRIES = 3
_MEMORY_GB = 2
_OF_A_LARGE_JOB = re.compile("--(gres|gpu|exclusive|mem|.*-per-gpu)|-G")


def follower_resources(profile: Profile) -> Resources:
    """A small job without GPUs, where the profile's jobs run unless `follower` says otherwise."""
    own = profile.follower
    keys = ["partition", "account", "qos", "setup", "run_inside", "python", "gpu_type", "gpus_as", "memory_as"]
    if "partition" not in own:  # the nodes of another partition have other features
        keys.append("constraint")
    usual = profile.resources | next(iter(profile.resources.get("placements") or ()), {})
    shared = {key: usual[key] for key in keys if key in usual}
    shared["sbatch"] = [flag for flag in profile.resources.get("sbatch", ()) if not _OF_A_LARGE_JOB.match(flag)]
    memory_gb = _MEMORY_GB if profile.resources.get("memory_gb") else None
    small = {"time_minutes": 20, "cpus": 1, "gpus": 0, "memory_gb": memory_gb}
    return Resources.of({**shared, **small, **own})


def _forms(profile: Profile, workers: Resources, for_report: bool) -> list[Resources]:
    """The ways to ask for a follower, from the smallest to one like the workers, which the site is known to take.

    What the profile says under `follower` holds in all of them.
    """
    own = profile.follower
    small = follower_resources(profile)
    if for_report and "time_minutes" not in own:
        small = replace(small, time_minutes=60)
    if for_report and "memory_gb" not in own and small.memory_gb:
        small = replace(small, memory_gb=min(max(profile.resources["memory_gb"], small.memory_gb), 16))
    placement = _values_of(workers, "partition", "account", "qos", "constraint", "gpu_type", "gpus_as", "memory_as")
    one_gpu: dict[str, Any] = {"gpus": min(workers.gpus or 0, 1)}
    whole = _values_of(workers, "cpus", "gpus", "memory_gb", "sbatch")
    forms = [small]
    for changes in (placement, placement | one_gpu, placement | whole):
        form = replace(small, **{key: value for key, value in changes.items() if key not in own})
        if form not in forms:
            forms.append(form)
    return forms


def _values_of(resources: Resources, *keys: str) -> dict[str, Any]:
    return {key: getattr(resources, key) for key in keys}


def _with_enough_memory(site: Site, form: Resources) -> list[Resources]:
    """The ways to ask for memory, if a form asks for none and the site would give it too little for a report."""
    if form.memory_gb or site.default_memory_gb(form) >= _MEMORY_GB:
        return []
    return site.ways_to_ask_for_memory(replace(form, memory_gb=_MEMORY_GB))


def usable_forms(site: Site, profile: Profile, workers: Resources, *, for_report: bool = False) -> list[Resources]:
    """A small job's forms as they go to sbatch, without those that would wait for ever, unless all would."""
    forms = _forms(profile, workers, for_report)
    if for_report:
        forms = [way for form in forms for way in (*_with_enough_memory(site, form), form)]
    fitted = [site.as_asked(site.fit(form, warn=False)) for form in forms]
    return [form for form in fitted if not site.broken_limit(form)] or fitted


def _delay_seconds(manifest: Manifest, role: Role, polls: int) -> int:
    """When a job that waits for a time starts.

    Polls come ever less often. The watchdog waits for half the launch's age, from two minutes to an hour, so that early
    faults show soon and a long sweep costs few jobs.
    """
    if role is Role.POLL:
        return int(min(10 * 2 ** min(polls // 3, 10), 900))
    if manifest.profile.watchdog_minutes is not None:
        return max(1, round(manifest.profile.watchdog_minutes * 60))
    age = (datetime.now(UTC) - datetime.fromisoformat(manifest.created)).total_seconds()
    return round(min(max(age / 2, 120), 3600))


def request_for(store: Store, manifest: Manifest, action: SubmitSmall, *, array: str = "", polls: int = 0) -> Request:
    """The request for a small job in its smallest form. A follower waits for `array`."""
    role, mail = action.role, manifest.profile.mail
    arguments: list[object] = ["follow", polls + 1 if role is Role.POLL else 0]
    if role is Role.FOLLOWER:
        flags = [f"--dependency=afterany:{array}"]
    elif role is Role.LAST:
        arguments = ["end", manifest.number, action.result]
        flags = ["--mail-type=END,FAIL"] if mail else []
        if isinstance(mail, str):
            flags.append(f"--mail-user={mail}")
    else:
        flags = [f"--begin=now+{_delay_seconds(manifest, role, polls)}"]
        if role is Role.WATCHDOG:
            flags.append("--mail-type=NONE")
    return Request(
        slurm=Slurm.of(manifest.profile),
        name=squeue.job_name(store, manifest.sweep, role, action.batch, action.result),
        command=job.command(store, manifest, *arguments),
        cwd=manifest.cwd,
        resources=follower_resources(manifest.profile),
        flags=flags,
        exclude=action.avoid,
        needs_setup=False,
    )


@dataclass
class Notes:
    """The small jobs that a sweep's steps have submitted. It is written only under the lease."""

    launch: int = 0
    """The newest launch at the last step."""
    followers: list[str] = field(default_factory=list)
    """The jobs that were then waiting to take a step. If one is gone and the list still has it, it has died."""
    last_jobs: dict[str, list[str]] = field(default_factory=dict)
    """Those of that launch, by the result that they were to tell of."""

    @classmethod
    def read(cls, store: Store, sweep: str, launch: int) -> "Notes":
        notes = cls(**atomic.read_json(store.followers(sweep) / "notes.json") or {})
        return notes if notes.launch == launch else cls(launch, notes.followers)

    def write(self, store: Store, sweep: str) -> None:
        atomic.write_json(store.followers(sweep) / "notes.json", self)

    def reported(self, store: Store, sweep: str, live: set[str]) -> frozenset[Result]:
        """The results whose last job has come to its end, or has died as often as it is tried."""
        return frozenset(
            Result(result)
            for result, tried in self.last_jobs.items()
            if any(wrote_report(store, sweep, job_id) is not None for job_id in tried)
            or (len(tried) >= _LAST_JOB_TRIES and live.isdisjoint(tried))
        )


def note_last_job(store: Store, sweep: str, job_id: str, *, wrote: bool) -> None:
    atomic.write_json(store.followers(sweep) / f"last-{job_id}.json", wrote)


def wrote_report(store: Store, sweep: str, job_id: str) -> bool | None:
    """Whether a last job wrote the report. None if it has not come to its end."""
    wrote: bool | None = atomic.read_json(store.followers(sweep) / f"last-{job_id}.json")
    return wrote


def last_words(store: Store, job_id: str) -> str:
    """What a job's log ends with, as a sentence."""
    said = logs.last_line(store.log(job_id))
    if said.startswith(SCRIPT_MARK):
        return f"It printed nothing after it started on {said.removeprefix(SCRIPT_MARK)}"
    return f"Its log {store.log(job_id)} ends: {said[:300].rstrip('.')}" if said else f"It left no log in {store.logs}"
