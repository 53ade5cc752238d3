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

from sentlm.api import budget
from sentlm.api.status import MOST_PROGRESS_READ, about_other_launches, seconds_left, tally, under_way
from sentlm.cli.show import so_far, units
from sentlm.cli.show.console import console, note, table
from sentlm.cli.show.problems import problems
from sentlm.cluster.backend import LaunchStatus, Step
from sentlm.sweep.state.survey import STATES, State
from sentlm.sweep.state.withholding import REASONS
from sentlm.sweep.store import spending
from sentlm.sweep.store.paths import Store
from sentlm.utils.wording import command, counted, some

_STYLES = {"failed": "red", "blocked": "yellow"}
_MOST_NAMED = 3


def _parts_done(store: Store, state: State) -> Counter[str]:
    """How far the running runs of each experiment have come, in runs."""
    parts: Counter[str] = Counter()
    for run in under_way(store, state):
        if run["steps"]:
            parts[run["experiment"]] += min(run["step"] / run["steps"], 1)
    return parts


def _steps_so_far(store: Store, state: State) -> list[Text]:
    """A line with the steps of the first few runs that report them."""
    runs = [
        f"{run['experiment']} {run['id'][:8]} at step {run['step']:,}"
        + (f" of {run['steps']:,}" if run["steps"] else "")
        for run in under_way(store, state)
    ]
    return [Text(units.printable(f"Under way: {some(runs, _MOST_NAMED)}."))] if runs else []


def progress_table(store: Store, state: State, by: Sequence[str] = (), *, bars: bool) -> Table:
    names = list(by) or ["experiment"]
    bar_heading = [""] if bars else []
    reasons = set(state.withheld.values())
    states = [name for name in STATES if name in reasons or name not in REASONS]
    made = table(*names, *bar_heading, *states, left=len(names))
    parts_done: Counter[str] = _parts_done(store, state) if bars and not by else Counter()
    for key, counts in tally(state, by).items():
        total = counts.total()
        cells: list[RenderableType] = [Text(units.printable(each)) for each in key]
        if bars:
            cells.append(ProgressBar(total=total, completed=counts["done"] + parts_done[key[0]], width=12))
        cells.append(f"{counts['done']:,}/{total:,}")
        for name in states[1:]:
            cells.append(Text(f"{counts[name]:,}", _STYLES.get(name, "")) if counts[name] else Text("-", "dim"))
        made.add_row(*cells)
    return made


def headline(state: State) -> str:
    counts = state.counts()
    name = f"{state.manifest.sweep} (trial)" if state.manifest.trial else state.manifest.sweep
    text = f"{name}: {counts['done']:,} of {counted(counts['total'], 'run')} done"
    text += "".join(f", {counts[each]:,} {each}" for each in ("failed", "blocked", *REASONS) if counts[each])
    if state.running:
        left = seconds_left(state)
        text += ", time left not measured yet" if left is None else f", about {units.duration(left)} left"
    return text


def _heading(store: Store, state: State) -> list[Text]:
    return [
        Text(units.printable(headline(state)), "bold"),
        Text(budget.in_words(spending.account(store, state.manifest.sweep))),
    ]


def status_display(name: str, store: Store, now: LaunchStatus, by: Sequence[str] = (), *, bars: bool) -> RenderableType:
    shown = progress_table(store, now.state, by, bars=bars)
    findings = [*so_far.leading_scores(now.state, by), *so_far.resources(now.state)]
    return Group(
        *_heading(store, now.state), "", shown, *_steps_so_far(store, now.state), *findings, *problems(name, store, now)
    )


def say_submitted(name: str, store: Store, step: Step) -> None:
    if step.submitted:
        arrays = ", ".join(job for job, _ in step.submitted)
        jobs = counted(sum(size for _, size in step.submitted), "job")
        note(f"Submitted {jobs} (Slurm id {arrays}). Follow with {command('status', name)}.")
    elif step.no_room:
        note(f"Nothing submitted yet, for want of room under the site's submit limit: {step.no_room}.")
    elif step.state and not step.state.settled and not step.stuck:
        note(f"Nothing submitted now: jobs of this sweep are queued or running. Follow with {command('status', name)}.")
    if step.state and not step.state.settled:
        for line in about_other_launches(name, store, step.state):
            note(line)
    for doubt in step.doubts:
        note(f"Some jobs may never start. {doubt}")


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
            text = f"{units.printable(headline(state))} ({units.duration(now - self._started)} so far)\n"
            line = Text("" if state.settled else text)
            self._live.update(Group(progress_table(self._store, state, bars=True), line), refresh=True)
        elif now - self._said > max(15, (now - self._started) / 10) and not state.settled:
            self._said = now
            under_way = _parts_done(self._store, state).total()
            text = headline(state)
            if under_way:
                mean = under_way / min(len(state.running), MOST_PROGRESS_READ)
                text += f"; {len(state.running):,} running, {mean:.0%} through"
            note(text)

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
