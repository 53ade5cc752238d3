"""Shows where a launch stands: the table, the failures, and progress while it runs."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sentlm.cli import words
from sentlm.cli.words import command, count
from sentlm.cluster.launch import Look, earlier_at_work
from sentlm.cluster.reconcile import Outcome
from sentlm.errors import unknown
from sentlm.sweep import diagnosis, files, freeze, pricing
from sentlm.sweep.manifest import ABSENT
from sentlm.sweep.state import STATES, State
from sentlm.sweep.store import Store

_SHOWN = 8
_OVERHEAD_SECONDS = 0.002
_REMEDIES = {
    "memory": "Raise memory_gb or max_memory_gb in the profile.",
    "time": "Raise time_minutes or max_time_minutes in the profile.",
    "cuda_memory": "Use more GPUs, a ZeRO strategy or a higher max_accumulation.",
    "disk_full": "Free some space in the store; `sentlm clean` can help.",
    "nan": "Lower the learning rate, or exclude these settings.",
}
_REASONS = {
    "Priority": "other jobs are ahead",
    "Resources": "waiting for free nodes",
    "BeginTime": "requeued, starting soon",
    "None": "just submitted",
    "JobHeldUser": "held; `scontrol release` frees them",
    "JobHeldAdmin": "held by an administrator",
    "PartitionDown": "the partition is down",
    "PartitionTimeLimit": "time_minutes is above the partition's limit",
}


def console(*, stderr: bool = False) -> Console:
    """Plain and unwrapped when piped."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False, width=10_000 if piped else None)


def note(text: str) -> None:
    console(stderr=True).print(words.printable(text))


def table(*columns: str, left: int = 1) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for place, name in enumerate(columns):
        made.add_column(name, justify="left" if place < left else "right", overflow="fold", no_wrap=place >= left)
    return made


def indented(text: str, style: str = "") -> RenderableType:
    return Padding(Text(words.printable(text), style), (0, 0, 0, 2), expand=False)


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
                else words.value(block.params[name])
                if name in block.params
                else "-"
            )
            labels = {ABSENT: fixed} | dict(enumerate(map(words.value, axes[name].values if name in axes else ())))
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
        if (steps := files.read_json(store.progress(run_id))) and steps[1]:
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
        made.add_row(*(Text(words.printable(each)) for each in key), *bar, f"{counts['done']:,}/{total:,}", *numbers)
    return made


def seconds_left(state: State) -> float | None:
    """At the present number of workers, if every kind of run that is left has been measured."""
    workers = len(set(state.running.values()))
    prices = pricing.prices(state, {*state.running, *state.ready, *state.waiting}, jobs=0).values() if workers else ()
    if not workers or any(price.unmeasured for price in prices):
        return None
    return sum(price.seconds + price.runs * _OVERHEAD_SECONDS for price in prices) / workers


def headline(state: State) -> str:
    counts = state.counts()
    name = state.manifest.sweep + " (trial)" * state.manifest.trial
    text = f"{name}: {counts['done']:,} of {count(counts['total'], 'run')} done"
    text += "".join(f", {counts[name]:,} {name}" for name in ("failed", "blocked") if counts[name])
    if state.running:
        left = seconds_left(state)
        text += ", time left not measured yet" if left is None else f", about {words.duration(left)} left"
    return text


def _failures(name: str, state: State) -> Iterator[RenderableType]:
    groups = diagnosis.groups(state)
    if groups:
        yield Text("\nFailed", "bold red")
    for group in groups[:_SHOWN]:
        shared = " ".join(f"{axis}={'|'.join(map(words.value, values))}" for axis, values in group.shared.items())
        inside = f" in {group.experiment}" if len(state.manifest.blocks) > 1 else ""
        having = f", {'all ' * (len(group.ids) > 1)}with {shared}" if shared else ""
        yield indented(f"{count(len(group.ids), 'run')}{inside}, {group.summary}{having}")
        lines = [group.message.strip().split("\n")[0][:400], _REMEDIES.get(group.cause, "")]
        for line in (*filter(None, lines), f"See {command('logs', name, group.ids[0][:8])}"):
            yield Padding(indented(line, "dim"), (0, 0, 0, 2), expand=False)
    if len(groups) > _SHOWN:
        yield indented(f"and {count(len(groups) - _SHOWN, 'more cause')}: `status --json` lists all")


def blocked(state: State, title: str = "Blocked") -> Iterator[RenderableType]:
    reasons = Counter(state.blocked.values())
    if reasons:
        yield Text(f"\n{title}", "bold yellow")
    for reason, number in reasons.most_common(_SHOWN):
        yield indented(f"{count(number, 'run')}: {reason}")
    if len(reasons) > _SHOWN:
        yield indented(f"and {count(len(reasons) - _SHOWN, 'more reason')}: `sentlm plan` lists all that is missing")


def job_lines(look: Look) -> list[str]:
    workers = look.workers
    if not look.jobs:
        return []
    waiting = Counter(job.reason for job in workers if not job.started)
    followers = len(look.jobs) - len(workers)
    first = (
        f"Jobs: {len(workers) - waiting.total():,} running, {waiting.total():,} pending, {count(followers, 'follower')}"
    )
    explained = (f"{reason}: {_REASONS[reason]}" if reason in _REASONS else reason for reason in waiting)
    return [first, *(f"  {number:,} pending ({why})" for number, why in zip(waiting.values(), explained, strict=True))]


def _about_other_launches(name: str, store: Store, state: State) -> list[str]:
    manifest, found = state.manifest, []
    if earlier := earlier_at_work(store, manifest):
        found.append(
            f"Launch {', '.join(map(str, earlier))} of this sweep is still at work on runs that the latest lacks. "
            f"To drop them: {command('cancel', name)}, then {command('resume', name)}."
        )
    codes = Counter(each.code for each in state.done.values()) if manifest.modules else Counter()
    changed = {code: names for code in codes if (names := freeze.changed_files(store, code, manifest.code))}
    if changed:
        listed = ", ".join(sorted({each for names in changed.values() for each in names})[:5])
        found.append(
            f"{count(sum(codes[code] for code in changed), 'result')} came from another version of {listed}. "
            "If that matters, raise the stage's `version` or use `sentlm redo`."
        )
    return found


def warnings(name: str, store: Store, look: Look) -> list[str]:
    state, found = look.state, _about_other_launches(name, store, look.state)
    resume = command("resume", name)
    if len(codes := Counter(each.code for each in state.done.values())) > 1:
        shares = ", ".join(f"{number:,} from {code}" for code, number in codes.most_common(4))
        found.append(f"The results come from {len(codes)} versions of the code: {shares}.")
    if state.damaged:
        example = store.result(state.damaged[0])
        found.append(f"{count(len(state.damaged), 'result')} damaged or without its artifact, such as {example}.")
    if state.settled:
        return found + ([f"After a fix, {resume} runs only what is left."] if state.failed else [])
    if look.error:
        found.append(f"Slurm could not be asked, so some runs shown as running may be dead: {look.error}")
    elif state.unsure:
        host = state.running[min(state.unsure)].host
        found.append(
            f"{count(len(state.unsure), 'run')} held on {host}. If dead: {command('resume', name, '--force')}."
        )
    if look.closure and look.closure["message"]:
        found.append(f"Stopped: {look.closure['message'].rstrip('.')}. Continue with {resume}.")
    elif not look.jobs and not state.running and not look.error:
        found += filter(None, [files.read_json(store.notice(state.manifest.sweep))])
        found.append(f"Nothing is running. Continue with {resume}.")
    return found


def problems(name: str, store: Store, look: Look) -> list[RenderableType]:
    lines = [*job_lines(look), *warnings(name, store, look)]
    return [
        *_failures(name, look.state),
        *blocked(look.state),
        *([Text(words.printable("\n" + "\n".join(lines)))] if lines else []),
    ]


def whole(name: str, store: Store, look: Look, by: Sequence[str] = (), *, bars: bool) -> RenderableType:
    shown = progress_table(store, look.state, by, bars=bars)
    return Group(Text(words.printable(headline(look.state)), "bold"), "", shown, *problems(name, store, look))


def say_submitted(name: str, store: Store, outcome: Outcome) -> None:
    if outcome.submitted:
        arrays = ", ".join(job for job, _ in outcome.submitted)
        jobs = count(sum(size for _, size in outcome.submitted), "job")
        note(f"Submitted {jobs} (Slurm id {arrays}). Follow with {command('status', name)}.")
    elif outcome.state and not outcome.state.settled and not outcome.stuck:
        note(f"Nothing new to submit: the rest is in flight. Follow with {command('status', name)}.")
    if outcome.state and not outcome.state.settled:
        for line in _about_other_launches(name, store, outcome.state):
            note(line)


def say_ended(name: str, store: Store, look: Look) -> None:
    console(stderr=True).print(Group(Text(words.printable(headline(look.state)), "bold"), *problems(name, store, look)))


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
                f"{words.printable(headline(state))} ({words.duration(now - self._started)} so far)\n"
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
