"""Where a launch stands: its counts, the time that is left, and what a user should know."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import repeat
from typing import Any

from sentlm.api import budget
from sentlm.cluster import advice, launch, profile
from sentlm.cluster.backend import LaunchStatus
from sentlm.errors import unknown
from sentlm.prices.pricer import Pricer
from sentlm.sweep.operate import diagnosis, freshness, stale_runs, usage
from sentlm.sweep.operate.leaders import leaders
from sentlm.sweep.state.survey import STATES, State, Surveyor
from sentlm.sweep.state.withholding import STALE
from sentlm.sweep.store import launches, spending
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from sentlm.utils.wording import as_typed, command, counted

MOST_PROGRESS_READ = 64
"""The running runs whose progress is read for one status."""
_OVERHEAD_SECONDS = 0.002
"""What a worker spends on each run besides doing it."""


@dataclass(kw_only=True)
class Status:
    """What `sentlm status --json` prints. The counts of the states, from `done` to `stale`, add up to `total`."""

    total: int
    done: int
    running: int
    pending: int
    failed: int
    blocked: int
    cancelled: int
    skipped: int
    stale: int
    groups: list[dict[str, Any]] = field(repr=False)
    """The same counts for each experiment, or for each value of the axes that were asked for."""
    failures: list[dict[str, Any]] = field(repr=False)
    """Failed runs, grouped by cause."""
    under_way: list[dict[str, Any]] = field(repr=False)
    """The running runs that have reported progress: `id`, `experiment`, `step`, and `steps` where that is known."""
    blocked_by: dict[str, int] = field(repr=False)
    leaders: list[dict[str, Any]] = field(repr=False)
    """The settings with the best validation scores so far."""
    retried: list[dict[str, Any]] = field(repr=False)
    """The runs that are still to finish after many attempts."""
    resources: list[dict[str, Any]] = field(repr=False)
    """For each stage, what its jobs ask for, what its runs used, and the keys that would fit."""
    profile_line: str | None = field(repr=False)
    """The profile's `stages` with those keys."""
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


@dataclass(kw_only=True)
class _CheckedStatus(LaunchStatus):
    """A launch as it stands, with how its results stand to the project."""

    found: freshness.Freshness


def _results_by_code(state: State) -> Counter[str]:
    return Counter(run.code for run in state.done.values())


def _groups(state: State, by: Sequence[str]) -> list[dict[str, Any]]:
    rows = []
    for key, counts in tally(state, by).items():
        row: dict[str, Any] = dict(zip(by or ["experiment"], key, strict=True))
        rows.append(row | {name: counts[name] for name in STATES})
    return rows


def under_way(store: Store, state: State) -> list[dict[str, Any]]:
    """As `Status.under_way`, for the first few dozen runs that are running."""
    runs = []
    for run_id in list(state.running)[:MOST_PROGRESS_READ]:
        if progress := atomic.read_json(store.progress(run_id)):
            block, _ = state.manifest.runs[run_id]
            runs.append({"id": run_id, "experiment": block.label, "step": progress[0], "steps": progress[1] or None})
    return runs


def resources_used(state: State) -> list[usage.Usage]:
    return usage.usage(state, profile.max_jobs(state.manifest.profile))


def summarise(name: str, store: Store, now: LaunchStatus, by: Sequence[str] = ()) -> Status:
    """The figures of `status`, with counts by these axes."""
    state = now.state
    account = spending.account(store, state.manifest.sweep)
    usages = resources_used(state)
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
        under_way=under_way(store, state),
        blocked_by=dict(Counter(state.blocked.values())),
        leaders=[asdict(leader) for leader in leaders(state, by)],
        retried=[asdict(run) for run in diagnosis.retried(state)],
        resources=[asdict(row) for row in usages],
        profile_line=usage.profile_line(state.manifest, usages),
        jobs=[{"id": job.id, "name": job.name, "state": job.state, "reason": job.reason} for job in now.jobs],
        codes=dict(_results_by_code(state)),
        seconds_left=seconds_left(state),
        spent={f"{unit}_hours": hours for unit, hours in account.spent._asdict().items()},
        budget={f"{unit}_hours": most if most < math.inf else None for unit, most in account.budget._asdict().items()},
        out_of_budget=bool(account.used_up) and not state.settled,
        warnings=warnings(name, store, now),
    )


def latest(name: str, store: Store) -> LaunchStatus:
    """The sweep's latest launch as it stands."""
    return checked(name, store, launch.status_of(store, launches.latest(store, name)))


def checked(name: str, store: Store, now: LaunchStatus) -> LaunchStatus:
    """A launch's status, in which results count as stale if their code or data has changed since they were made."""
    state = now.state
    found = freshness.check(store, name, state.manifest, state.done)
    for run_id in found.stale & state.done.keys():
        del state.done[run_id]
        state.withheld[run_id] = STALE
    return _CheckedStatus(**vars(now), found=found)


def watch(name: str, store: Store) -> Iterator[LaunchStatus]:
    """The latest launch again and again, at growing intervals, until nothing more will happen."""
    manifest, surveyor = launches.latest(store, name), Surveyor(store)
    started, idle_rounds = time.monotonic(), 0
    while True:
        before = time.process_time()
        backend = launch.backend_for(store, manifest.profile)
        now = backend.status(manifest, surveyor)
        yield checked(name, store, now)
        may_go_on = now.jobs or now.watchdog or now.state.running or now.error
        idle_rounds = 0 if may_go_on else idle_rounds + 1
        if now.state.settled or now.cannot_start or idle_rounds > 3:
            return
        pause = backend.pause_between_queries(time.monotonic() - started)
        time.sleep(max(pause, (time.process_time() - before) * 5))  # a large sweep must not keep a login node busy
        if launches.numbers(store, manifest.sweep)[-1] != manifest.number:
            manifest = launches.latest(store, name)


def _labels(block: Block, name: str) -> Iterable[str]:
    """For each cell, its value of one axis or parameter."""
    if name == "experiment":
        return repeat(block.label, len(block.ids))
    values, index = block.column(name)
    return map([*map(as_typed, values), "-"].__getitem__, index)  # ABSENT is the last


def tally(state: State, by: Sequence[str] = ()) -> dict[tuple[str, ...], Counter[str]]:
    """How many runs are in each state, by experiment or by axes. A run counts once in each row that names it."""
    manifest = state.manifest
    valid = dict.fromkeys(["experiment"])
    for block in manifest.experiments:
        valid |= dict.fromkeys([*block.params, *(axis.name for axis in block.axes)])
    for name in by:
        if name not in valid:
            raise unknown("axis", name, valid)
    runs_of = state.runs_by_block()
    rows: dict[tuple[str, ...], set[str]] = {}
    if by:
        for block in manifest.experiments:
            for run_id, *key in zip(block.ids, *(_labels(block, name) for name in by), strict=True):
                row = rows.setdefault(tuple(key), set())
                if run_id in runs_of[block]:
                    row.add(run_id)
    else:
        rows = {(block.label,): runs_of[block] for block in manifest.blocks}
    state_of = {run_id: name for name, ids in state.by_state().items() for run_id in ids}
    tallies = {key: Counter(map(state_of.__getitem__, ids)) for key, ids in rows.items()}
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
    """A warning of earlier launches that are still at work, if there are any."""
    manifest = state.manifest
    sentences = []
    if earlier := launch.earlier_at_work(store, manifest):
        sentences.append(
            f"Launch {', '.join(map(str, earlier))} of this sweep is still at work on runs that the latest lacks. "
            f"To stop them: {command('cancel', name, 'AXIS=VALUE')}."
        )
    return sentences


def _about_edits(name: str, now: LaunchStatus) -> Iterator[str]:
    """What is stale, and what else has changed in the project since the launch."""
    manifest, found = now.state.manifest, now.found if isinstance(now, _CheckedStatus) else freshness.Freshness()
    if manifest.staleness.runs and not found.is_edited:
        yield stale_runs.held_in_words(name, manifest.staleness)
    elif found.is_edited and not found.stale:
        yield f"The code has changed since the launch, whose jobs keep the old. See {command('plan', name)}."
    yield from found.warnings(name)
    if found.unchecked:
        yield freshness.unchecked_note(found.unchecked)


def warnings(name: str, store: Store, now: LaunchStatus) -> list[str]:
    """All that a user should know of a launch beyond its counts."""
    state = now.state
    sentences = about_other_launches(name, store, state)
    sentences += _about_edits(name, now)
    if state.damaged:
        example = store.result(state.damaged[0])
        sentences.append(f"{counted(len(state.damaged), 'result')} damaged or without its artifact, such as {example}.")
    sentences += advice.about_withheld(name, state)
    sentences += advice.about_hardware(state.health)
    sentences += advice.about_last_job(name, now)
    if not state.settled:
        account = spending.account(store, state.manifest.sweep)
        out_of_budget = budget.why_stopped(name, account) if account.used_up else ""
        sentences += advice.about_unfinished(name, store, now, out_of_budget)
    elif state.failed:
        sentences.append(f"After a fix, {command('resume', name)} runs only what is left.")
    return sentences
