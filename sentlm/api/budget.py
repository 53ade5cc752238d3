"""A sweep's budget: checking and setting it at a launch, and saying where it stands."""

import math
from collections.abc import Mapping

from sentlm.cluster import launch
from sentlm.cluster.backend import Backend
from sentlm.errors import InputError
from sentlm.sweep.store import spending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile
from sentlm.sweep.store.spending import LIMITS, Account, Hours
from sentlm.utils.wording import command


def limits(max_cpu_hours: float | None, max_gpu_hours: float | None) -> dict[str, float]:
    """The limits that a command gives, checked."""
    given = {}
    for key, hours in zip(LIMITS, (max_cpu_hours, max_gpu_hours), strict=True):
        if hours is None:
            continue
        if isinstance(hours, bool) or not isinstance(hours, int | float) or not hours > 0:
            raise InputError(f"{key} is {hours!r}. Give a number of hours above 0, or inf for no limit.")
        given[key] = float(hours)
    return given


def _offers_gpus(profile: Profile) -> bool:
    """Whether the profile gives GPUs to all jobs, or to those of some stage."""
    return any(settings.get("gpus") for settings in (profile.resources, *profile.stages.values()))


def _check_gpu_limit(backend: Backend, manifest: Manifest, given: Mapping[str, float], limit: float) -> None:
    """A limit on GPU hours that no job would ever reach must not pass for a safeguard."""
    why = backend.why_no_gpus(manifest) if limit < math.inf else None
    if why is None:
        return
    if "max_gpu_hours" not in given and backend.jobs_outlive_the_command and _offers_gpus(manifest.profile):
        return  # a cluster's profile for GPU work, and a sweep that needs none
    raise InputError(
        f"this sweep has a budget in GPU hours, but {why}, so it would never be spent. "
        "Use a profile with GPUs, or limit CPU hours: --max-cpu-hours HOURS --max-gpu-hours inf."
    )


def refusal(name: str, account: Account, verb: str = "resume") -> InputError:
    """The error for a command that would start runs when the budget is used up."""
    return InputError(f"nothing was started or changed, since {why_stopped(name, account, verb)}")


def apply(name: str, store: Store, manifest: Manifest, asked: Mapping[str, float], verb: str) -> None:
    """Set the budget for a launch that is about to be recorded, or refuse the launch.

    For each unit it is what this command asks for, or else what an earlier one did, or else the profile's.
    """
    sweep = manifest.sweep
    given = spending.given(store, sweep) | dict(asked)
    of_profile = {key: hours for key in LIMITS if (hours := getattr(manifest.profile, key))}
    in_force = of_profile | given
    backend = launch.backend_for(store, manifest.profile)
    _check_gpu_limit(backend, manifest, given, in_force.get("max_gpu_hours", math.inf))
    store.create()
    after = Account(spending.spent(store, sweep), spending.as_budget(in_force))
    if after.used_up:
        state = backend.status(manifest).state
        if state.failed or not state.settled:
            raise refusal(name, after, verb)
    spending.set_budget(store, sweep, in_force, given)


def _hours(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def why_stopped(name: str, account: Account, verb: str = "resume") -> str:
    """The figures of a budget that is used up, and the remedy."""
    facts, flags = [], []
    for unit in account.used_up:
        spent, most = getattr(account.spent, unit), getattr(account.budget, unit)
        facts.append(f"{_hours(spent)} of {_hours(most)} {unit.upper()} hours")
        flags += [f"--max-{unit}-hours", "HOURS"]
    return (
        f"the budget is spent: {' and '.join(facts)}. It covers all launches of this sweep. "
        f"To go on, give a larger total, or inf: {command(verb, name, *flags)}."
    )


def in_words(account: Account) -> str:
    """The line of `status` on what has been spent."""
    parts = []
    for unit, spent, most in zip(Hours._fields, account.spent, account.budget, strict=True):
        if spent or most < math.inf or unit == "cpu":
            limit = f" of {_hours(most)}" if most < math.inf else ""
            parts.append(f"{_hours(spent)}{limit} {unit.upper()} hours")
    return f"Spent: {', '.join(reversed(parts))}"
