"""Where a launch stands, as one display, and as progress while it runs."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sentlm import atomic
from sentlm.api import budget
from sentlm.api.status import about_other_launches, seconds_left, tally
from sentlm.cli.show import units
from sentlm.cli.show.console import console, note, table
from sentlm.cli.show.problems import problems
from sentlm.cluster.launch import LaunchStatus
from sentlm.cluster.reconcile import Submission
from sentlm.sweep.state.survey import STATES, State
from sentlm.sweep.store.paths import Store
from sentlm.wording import command, counted


def _partial(store: Store, state: State) -> Counter[str]:
    """How far the running runs of each experiment have come, in runs."""
    found: Counter[str] = Counter()
    for run_id in list(state.running)[:64]:
        if (steps := atomic.read_json(store.progress(run_id))) and steps[1]:
            found[state.manifest.runs[run_id][0].label] += min(steps[0] / steps[1], 1)
    return found


def progress_table(store: Store, state: State, by: Sequence[str] = (), *, bars: bool) -> Table:
    names = list(by) or ["experiment"]
    bar_heading = [""] if bars else []
    made = table(*names, *bar_heading, *STATES, left=len(names))
    partial = Counter[str]() if by or not bars else _partial(store, state)
    for key, counts in tally(state, by).items():
        total = counts.total()
        bar = [ProgressBar(total=total, completed=counts["done"] + partial[key[0]], width=12)] if bars else []
        styles = {"failed": "red", "blocked": "yellow"}
        numbers = [
            Text(f"{counts[name]:,}", styles.get(name, "")) if counts[name] else Text("-", "dim") for name in STATES[1:]
        ]
        made.add_row(*(Text(units.printable(each)) for each in key), *bar, f"{counts['done']:,}/{total:,}", *numbers)
    return made


def headline(state: State) -> str:
    counts = state.counts()
    name = f"{state.manifest.sweep} (trial)" if state.manifest.trial else state.manifest.sweep
    text = f"{name}: {counts['done']:,} of {counted(counts['total'], 'run')} done"
    text += "".join(f", {counts[name]:,} {name}" for name in ("failed", "blocked") if counts[name])
    if state.running:
        left = seconds_left(state)
        text += ", time left not measured yet" if left is None else f", about {units.duration(left)} left"
    return text


def _heading(store: Store, state: State) -> list[Text]:
    return [Text(units.printable(headline(state)), "bold"), Text(budget.in_words(budget.account(store, state)))]


def whole(name: str, store: Store, now: LaunchStatus, by: Sequence[str] = (), *, bars: bool) -> RenderableType:
    shown = progress_table(store, now.state, by, bars=bars)
    return Group(*_heading(store, now.state), "", shown, *problems(name, store, now))


def say_submitted(name: str, store: Store, outcome: Submission) -> None:
    if outcome.submitted:
        arrays = ", ".join(job for job, _ in outcome.submitted)
        jobs = counted(sum(size for _, size in outcome.submitted), "job")
        note(f"Submitted {jobs} (Slurm id {arrays}). Follow with {command('status', name)}.")
    elif outcome.no_room:
        note(f"Nothing submitted yet, for want of room under the site's submit limit: {outcome.no_room}.")
    elif outcome.state and not outcome.state.settled and not outcome.stuck:
        note(f"Nothing submitted now: jobs of this sweep are queued or running. Follow with {command('status', name)}.")
    if outcome.state and not outcome.state.settled:
        for line in about_other_launches(name, store, outcome.state):
            note(line)


def say_ended(name: str, store: Store, now: LaunchStatus) -> None:
    console(stderr=True).print(Group(*_heading(store, now.state), *problems(name, store, now)))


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
            so_far = f"{units.printable(headline(state))} ({units.duration(now - self._started)} so far)\n"
            line = Text("" if state.settled else so_far)
            self._live.update(Group(progress_table(self._store, state, bars=True), line), refresh=True)
        elif now - self._said > max(15, (now - self._started) / 10) and not state.settled:
            self._said = now
            under_way = _partial(self._store, state).total()
            text = headline(state)
            if under_way:
                text += f"; {len(state.running):,} running, {under_way / len(state.running):.0%} through"
            note(text)

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
