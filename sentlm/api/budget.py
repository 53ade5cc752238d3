"""A sweep's budget: checking and setting it at a launch, and saying where it stands."""

import math
from collections.abc import Mapping

from sentlm.cluster import launch, local
from sentlm.errors import InputError
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import launches, spending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile
from sentlm.sweep.store.spending import LIMITS, Account, Hours
from sentlm.utils.wording import command

_GPU_FLAGS = ("--gres=gpu", "--gres gpu", "--gpus", "-G")


def limits(max_cpu_hours: float | None, max_gpu_hours: float | None) -> dict[str, float]:
    """Those that a command gives, checked."""
    given = {}
    for key, hours in zip(LIMITS, (max_cpu_hours, max_gpu_hours), strict=True):
        if hours is None:
            continue
        if isinstance(hours, bool) or not isinstance(hours, int | float) or not hours > 0:
            raise InputError(f"{key} is {hours!r}. Give a number of hours above 0, or inf for no limit.")
        given[key] = float(hours)
    return given


def _uses_gpus(manifest: Manifest) -> bool:
    kinds = [block.resources for block in manifest.blocks]
    if manifest.profile.backend == "slurm":
        return any(each.gpus or any(flag.startswith(_GPU_FLAGS) for flag in each.sbatch) for each in kinds)
    return any(each.gpus != 0 for each in kinds) and bool(local.gpus())


def _offers_gpus(profile: Profile) -> bool:
    """To all jobs, or to those of some stage."""
    return any(settings.get("gpus") for settings in (profile.resources, *profile.stages.values()))


def _check_gpu_limit(manifest: Manifest, given: Mapping[str, float], in_force: Mapping[str, float]) -> None:
    """A limit on GPU hours that no job would ever reach must not pass for a safeguard."""
    if in_force.get("max_gpu_hours", math.inf) == math.inf or _uses_gpus(manifest):
        return
    if "max_gpu_hours" not in given and manifest.profile.backend == "slurm" and _offers_gpus(manifest.profile):
        return  # a profile for GPU work, and a sweep that needs none
    why = (
        "the profile gives its jobs no `gpus`"
        if manifest.profile.backend == "slurm"
        else "its runs get no GPU on this machine"
    )
    raise InputError(
        f"this sweep has a budget in GPU hours, but {why}, so it would never be spent. "
        "Use a profile with GPUs, or limit CPU hours: --max-cpu-hours HOURS --max-gpu-hours inf."
    )


def _of_finished_runs(state: State) -> Hours:
    """The least that was spent by launches of the first release, whose jobs kept no count."""
    total = Hours()
    for run in state.done.values():
        total = total.plus(Hours(run.cpus, run.gpus), (run.seconds + run.earlier_seconds) / 3600)
    return total


def account(store: Store, state: State) -> Account:
    manifest = state.manifest
    found = spending.account(store, manifest.sweep)
    if manifest.code and not spending.is_metered(store, manifest.sweep):
        return found._replace(spent=_of_finished_runs(state))
    return found


def _start_metering(store: Store, sweep: str) -> None:
    """Put on record what the sweep spent before its jobs kept count, if anything."""
    earlier = Hours()
    numbers = launches.numbers(store, sweep)
    if numbers:
        last = launches.load(store, sweep, numbers[-1])
        earlier = account(store, launch.status_of(store, last).state).spent
    spending.note(store, sweep, "earlier", earlier)


def refusal(name: str, found: Account, verb: str = "resume") -> InputError:
    """For a command that would start runs when the budget is used up."""
    return InputError(f"nothing was started or changed, since {why_stopped(name, found, verb)}")


def apply(name: str, store: Store, manifest: Manifest, asked: Mapping[str, float], verb: str) -> None:
    """Set the budget for a launch that is about to be recorded, or refuse the launch.

    For each unit it is what this command asks for, or else what an earlier one did, or else the profile's.
    """
    sweep = manifest.sweep
    given = spending.given(store, sweep) | dict(asked)
    of_profile = {key: hours for key in LIMITS if (hours := getattr(manifest.profile, key))}
    in_force = of_profile | given
    _check_gpu_limit(manifest, given, in_force)
    store.create()
    if not spending.is_metered(store, sweep):
        _start_metering(store, sweep)
    after = Account(spending.spent(store, sweep), spending.as_budget(in_force))
    if after.used_up:
        state = launch.status_of(store, manifest).state
        if state.failed or not state.settled:
            raise refusal(name, after, verb)
    spending.set_budget(store, sweep, in_force, given)


def _hours(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def why_stopped(name: str, found: Account, verb: str = "resume") -> str:
    """For a budget that is used up: the figures, and the remedy."""
    facts, flags = [], []
    for unit in found.used_up:
        spent, most = getattr(found.spent, unit), getattr(found.budget, unit)
        facts.append(f"{_hours(spent)} of {_hours(most)} {unit.upper()} hours")
        flags += [f"--max-{unit}-hours", "HOURS"]
    return (
        f"the budget is spent: {' and '.join(facts)}. It covers all launches of this sweep. "
        f"To go on, give a larger total, or inf: {command(verb, name, *flags)}."
    )


def in_words(found: Account) -> str:
    parts = []
    for unit, spent, most in zip(Hours._fields, found.spent, found.budget, strict=True):
        if spent or most < math.inf or unit == "cpu":
            limit = f" of {_hours(most)}" if most < math.inf else ""
            parts.append(f"{_hours(spent)}{limit} {unit.upper()} hours")
    return f"Spent: {', '.join(reversed(parts))}"
