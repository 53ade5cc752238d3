"""Where a launch stands, as one display, and as progress while it runs."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sentlm import atomic
from sentlm.cli.show import units
from sentlm.cli.show.console import console, note, table
from sentlm.cli.show.problems import about_other_launches, problems
from sentlm.cluster.launch import LaunchStatus
from sentlm.cluster.reconcile import Submission
from sentlm.errors import unknown
from sentlm.sweep.operate import cost
from sentlm.sweep.state.survey import STATES, State
from sentlm.sweep.store.manifest import ABSENT
from sentlm.sweep.store.paths import Store
from sentlm.wording import command, counted

_OVERHEAD_SECONDS = 0.002


def tally(state: State, by: Sequence[str] = ()) -> dict[tuple[str, ...], Counter[str]]:
    """How many runs are in each state, by experiment or by axes. A run counts once in each row that names it."""
    where = {run_id: name for name, ids in state.by_state().items() for run_id in ids}
    known = dict.fromkeys(
        name for block in state.manifest.experiments for name in (*block.params, *(a.name for a in block.axes))
    )
    if wrong := [name for name in by if name not in known and name != "experiment"]:
        raise unknown("axis", wrong[0], ["experiment", *known])
    rows: dict[tuple[str, ...], set[str]] = {}
    for block in state.manifest.experiments if by else state.manifest.blocks:
        if not by:
            rows[(block.label,)] = set(state.manifest.own_ids(block))
            continue
        axes, columns = {axis.name: axis for axis in block.axes}, []
        for name in by:
            fixed = (
                block.label
                if name == "experiment"
                else units.value(block.params[name])
                if name in block.params
                else "-"
            )
            labels = {ABSENT: fixed} | dict(enumerate(map(units.value, axes[name].values if name in axes else ())))
            columns.append(
                map(labels.__getitem__, axes[name].index if name in axes else repeat(ABSENT, len(block.ids)))
            )
        for run_id, *key in zip(block.ids, *columns, strict=True):
            rows.setdefault(tuple(key), set()).add(run_id)
    counted = {key: Counter(map(where.get, ids & where.keys())) for key, ids in rows.items()}
    return {key: counts for key, counts in counted.items() if counts}  # type: ignore[misc]


def _partial(store: Store, state: State) -> Counter[str]:
    """How far the running runs of each experiment have come, in runs."""
    found: Counter[str] = Counter()
    for run_id in list(state.running)[:64]:
        if (steps := atomic.read_json(store.progress(run_id))) and steps[1]:
            found[state.manifest.runs[run_id][0].label] += min(steps[0] / steps[1], 1)
    return found


def progress_table(store: Store, state: State, by: Sequence[str] = (), *, bars: bool) -> Table:
    names = list(by) or ["experiment"]
    made = table(*names, *[""] * bars, *STATES, left=len(names))
    partial = Counter[str]() if by or not bars else _partial(store, state)
    for key, counts in tally(state, by).items():
        total = counts.total()
        bar = [ProgressBar(total=total, completed=counts["done"] + partial[key[0]], width=12)] * bars
        styles = {"failed": "red", "blocked": "yellow"}
        numbers = [
            Text(f"{counts[name]:,}", styles.get(name, "")) if counts[name] else Text("-", "dim") for name in STATES[1:]
        ]
        made.add_row(*(Text(units.printable(each)) for each in key), *bar, f"{counts['done']:,}/{total:,}", *numbers)
    return made


def seconds_left(state: State) -> float | None:
    """At the present number of workers, if every kind of run that is left has been measured."""
    workers = len(set(state.running.values()))
    prices = cost.prices(state, {*state.running, *state.ready, *state.waiting}, jobs=0).values() if workers else ()
    if not workers or any(price.unmeasured for price in prices):
        return None
    return sum(price.seconds + price.runs * _OVERHEAD_SECONDS for price in prices) / workers


def headline(state: State) -> str:
    counts = state.counts()
    name = state.manifest.sweep + " (trial)" * state.manifest.trial
    text = f"{name}: {counts['done']:,} of {counted(counts['total'], 'run')} done"
    text += "".join(f", {counts[name]:,} {name}" for name in ("failed", "blocked") if counts[name])
    if state.running:
        left = seconds_left(state)
        text += ", time left not measured yet" if left is None else f", about {units.duration(left)} left"
    return text


def whole(name: str, store: Store, look: LaunchStatus, by: Sequence[str] = (), *, bars: bool) -> RenderableType:
    shown = progress_table(store, look.state, by, bars=bars)
    return Group(Text(units.printable(headline(look.state)), "bold"), "", shown, *problems(name, store, look))


def say_submitted(name: str, store: Store, outcome: Submission) -> None:
    if outcome.submitted:
        arrays = ", ".join(job for job, _ in outcome.submitted)
        jobs = counted(sum(size for _, size in outcome.submitted), "job")
        note(f"Submitted {jobs} (Slurm id {arrays}). Follow with {command('status', name)}.")
    elif outcome.state and not outcome.state.settled and not outcome.stuck:
        note(f"Nothing submitted now: jobs of this sweep are queued or running. Follow with {command('status', name)}.")
    if outcome.state and not outcome.state.settled:
        for line in about_other_launches(name, store, outcome.state):
            note(line)


def say_ended(name: str, store: Store, look: LaunchStatus) -> None:
    console(stderr=True).print(Group(Text(units.printable(headline(look.state)), "bold"), *problems(name, store, look)))


class Progress:
    """Bars in a terminal; elsewhere a line now and then."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._live = Live(console=console(stderr=True), auto_refresh=False) if sys.stderr.isatty() else None
        self._started = self._said = time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def show(self, state: State) -> None:
        now = time.monotonic()
        if self._live:
            line = Text(
                f"{units.printable(headline(state))} ({units.duration(now - self._started)} so far)\n"
                * (not state.settled)
            )
            self._live.update(Group(progress_table(self._store, state, bars=True), line), refresh=True)
        elif now - self._said > max(15, (now - self._started) / 10) and not state.settled:
            self._said = now
            under_way = _partial(self._store, state).total()
            note(
                headline(state)
                + (
                    f"; {len(state.running):,} running, {under_way / len(state.running):.0%} through"
                    if under_way
                    else ""
                )
            )

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
