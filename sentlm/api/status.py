"""Where a launch stands: its counts, the time that is left, and what a user should know."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from sentlm.api import budget
from sentlm.cluster import hindrances, launch
from sentlm.cluster.launch import LaunchStatus, earlier_at_work
from sentlm.errors import unknown
from sentlm.prices.pricer import Pricer
from sentlm.sweep.operate import diagnosis
from sentlm.sweep.state.survey import STATES, State, Surveyor
from sentlm.sweep.store import frozen_code, launches
from sentlm.sweep.store.manifest import ABSENT, Block
from sentlm.sweep.store.paths import Store
from sentlm.utils.wording import as_typed, command, counted

_OVERHEAD_SECONDS = 0.002
"""What a worker spends on each run besides doing it."""


@dataclass(kw_only=True)
class Status:
    """What `sentlm status --json` prints. The five states add up to `total`."""

    total: int
    done: int
    running: int
    pending: int
    failed: int
    blocked: int
    groups: list[dict[str, Any]] = field(repr=False)
    """The same counts for each experiment, or for each value of the axes that were asked for."""
    failures: list[dict[str, Any]] = field(repr=False)
    """Failed runs, grouped by cause."""
    blocked_by: dict[str, int] = field(repr=False)
    jobs: list[dict[str, str]] = field(repr=False)
    codes: dict[str, int] = field(repr=False)
    """How many results each version of the code gave."""
    seconds_left: float | None = field(repr=False)
    spent: dict[str, float] = field(repr=False)
    """`cpu_hours` and `gpu_hours` that the jobs of all the sweep's launches have held."""
    budget: dict[str, float | None] = field(repr=False)
    """The same keys, with None for no limit."""
    out_of_budget: bool = field(repr=False)
    """Whether runs are left that the budget does not allow."""
    warnings: list[str]


def _results_by_code(state: State) -> Counter[str]:
    return Counter(each.code for each in state.done.values())


def _groups(state: State, by: Sequence[str]) -> list[dict[str, Any]]:
    rows = []
    for key, counts in tally(state, by).items():
        row: dict[str, Any] = dict(zip(by or ["experiment"], key, strict=True))
        rows.append(row | {each: counts[each] for each in STATES})
    return rows


def summarise(name: str, store: Store, now: LaunchStatus, by: Sequence[str] = ()) -> Status:
    state = now.state
    account = budget.account(store, state)
    return Status(
        **state.counts(),
        groups=_groups(state, by),
        failures=[
            {
                "runs": len(group.ids),
                "cause": group.cause,
                "summary": group.summary,
                "message": group.message,
                "experiment": group.experiment,
                "shared": group.shared,
                "example": group.ids[0],
            }
            for group in diagnosis.groups(state)
        ],
        blocked_by=dict(Counter(state.blocked.values())),
        jobs=[{"id": job.id, "name": job.name, "state": job.state, "reason": job.reason} for job in now.jobs],
        codes=dict(_results_by_code(state)),
        seconds_left=seconds_left(state),
        spent={f"{unit}_hours": hours for unit, hours in account.spent._asdict().items()},
        budget={f"{unit}_hours": most if most < math.inf else None for unit, most in account.budget._asdict().items()},
        out_of_budget=bool(account.used_up) and not state.settled,
        warnings=warnings(name, store, now),
    )


def latest(name: str, store: Store) -> LaunchStatus:
    return launch.status_of(store, launches.latest(store, name))


def watch(name: str, store: Store) -> Iterator[LaunchStatus]:
    """The latest launch again and again, at growing intervals, until nothing more will happen."""
    manifest, surveyor = launches.latest(store, name), Surveyor(store)
    started, idle_rounds = time.monotonic(), 0
    while True:
        before = time.process_time()
        now = launch.status_of(store, manifest, surveyor)
        yield now
        may_go_on = now.jobs or now.watchdog or now.state.running or now.error
        idle_rounds = 0 if may_go_on else idle_rounds + 1
        if now.state.settled or now.cannot_start or idle_rounds > 3:
            return
        pause = min(1 + (time.monotonic() - started) / 30, 15)
        if manifest.profile.backend == "slurm":
            pause = launch.pause_between_queries(started)
        time.sleep(max(pause, (time.process_time() - before) * 5))  # a large sweep must not keep a login node busy
        if launches.numbers(store, manifest.sweep)[-1] != manifest.number:
            manifest = launches.latest(store, name)


def _labels(block: Block, name: str) -> Iterable[str]:
    """For each cell, its value of one axis or parameter."""
    if name == "experiment":
        return repeat(block.label, len(block.ids))
    fixed = as_typed(block.params[name]) if name in block.params else "-"
    for axis in block.axes:
        if axis.name == name:
            labels = {ABSENT: fixed} | dict(enumerate(map(as_typed, axis.values)))
            return map(labels.__getitem__, axis.index)
    return repeat(fixed, len(block.ids))


def tally(state: State, by: Sequence[str] = ()) -> dict[tuple[str, ...], Counter[str]]:
    """How many runs are in each state, by experiment or by axes. A run counts once in each row that names it."""
    manifest = state.manifest
    valid = dict.fromkeys(["experiment"])
    for block in manifest.experiments:
        valid |= dict.fromkeys([*block.params, *(axis.name for axis in block.axes)])
    for name in by:
        if name not in valid:
            raise unknown("axis", name, valid)
    rows: dict[tuple[str, ...], set[str]] = {}
    if by:
        for block in manifest.experiments:
            for run_id, *key in zip(block.ids, *(_labels(block, name) for name in by), strict=True):
                rows.setdefault(tuple(key), set()).add(run_id)
    else:
        rows = {(block.label,): set(manifest.own_ids(block)) for block in manifest.blocks}
    state_of = {run_id: name for name, ids in state.by_state().items() for run_id in ids}
    tallies = {key: Counter(map(state_of.__getitem__, ids & state_of.keys())) for key, ids in rows.items()}
    return {key: counts for key, counts in tallies.items() if counts}


def seconds_left(state: State) -> float | None:
    """The time that is left at the present number of workers, or None if some kind of run has not been measured."""
    workers = len(set(state.running.values()))
    if not workers:
        return None
    prices = Pricer(state).prices({*state.running, *state.ready, *state.waiting})
    if any(price.untimed_groups for price in prices):
        return None
    return sum(price.seconds + price.runs * _OVERHEAD_SECONDS for price in prices) / workers


def about_other_launches(name: str, store: Store, state: State) -> list[str]:
    manifest = state.manifest
    found = []
    if earlier := earlier_at_work(store, manifest):
        found.append(
            f"Launch {', '.join(map(str, earlier))} of this sweep is still at work on runs that the latest lacks. "
            f"To drop them: {command('cancel', name)}, then {command('resume', name)}."
        )
    codes = _results_by_code(state)
    changed = {code: names for code in codes if (names := frozen_code.changed_files(store, code, manifest.code))}
    if changed:
        listed = ", ".join(sorted({each for names in changed.values() for each in names})[:5])
        found.append(
            f"{counted(sum(codes[code] for code in changed), 'result')} came from another version of {listed}. "
            "If that matters, raise the stage's `version` or use `sentlm redo`."
        )
    return found


def warnings(name: str, store: Store, now: LaunchStatus) -> list[str]:
    state = now.state
    found = about_other_launches(name, store, state)
    codes = _results_by_code(state)
    if len(codes) > 1:
        shares = ", ".join(f"{number:,} from {code}" for code, number in codes.most_common(4))
        found.append(f"The results come from {len(codes)} versions of the code: {shares}.")
    if state.damaged:
        example = store.result(state.damaged[0])
        found.append(f"{counted(len(state.damaged), 'result')} damaged or without its artifact, such as {example}.")
    found += hindrances.of_nodes(state)
    found += hindrances.of_last_job(name, store, now)
    if not state.settled:
        account = budget.account(store, state)
        out_of_budget = budget.why_stopped(name, account) if account.used_up else ""
        found += hindrances.of_unfinished(name, store, now, out_of_budget)
    elif state.failed:
        found.append(f"After a fix, {command('resume', name)} runs only what is left.")
    return found
