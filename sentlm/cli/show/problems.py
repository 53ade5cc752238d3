"""What stands in the way of a launch, and what to do about it: failures, blocked runs, waiting jobs and warnings."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from sentlm.api.status import warnings
from sentlm.cli.show import units
from sentlm.cli.show.console import indented
from sentlm.cluster import advice
from sentlm.cluster.backend import LaunchStatus
from sentlm.sweep.operate import diagnosis
from sentlm.sweep.state import causes
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.paths import Store
from sentlm.utils.wording import as_typed, command, counted, pairs

_SHOWN = 8


def _remedy(state: State, group: diagnosis.Group) -> str:
    record = state.failed[group.ids[0]]
    if record.get("refused"):
        return "Choose a partition or QOS that gives more, or see `memory_as` in the profile."
    return causes.of(record).remedy


def _failures(name: str, state: State) -> Iterator[RenderableType]:
    groups = diagnosis.groups(state)
    if groups:
        yield Text("\nFailed", "bold red")
    for group in groups[:_SHOWN]:
        shared = " ".join(f"{axis}={'|'.join(map(as_typed, values))}" for axis, values in group.shared.items())
        inside = f" in {group.experiment}" if len(state.manifest.blocks) > 1 else ""
        having = ""
        if shared:
            having = f", all with {shared}" if len(group.ids) > 1 else f", with {shared}"
        yield indented(f"{counted(len(group.ids), 'run')}{inside}, {group.summary}{having}")
        lines = [group.message.strip().split("\n")[0][:400], _remedy(state, group)]
        for line in (*filter(None, lines), f"See {command('logs', name, group.ids[0][:8])}"):
            yield Padding(indented(line, "dim"), (0, 0, 0, 2), expand=False)
    if len(groups) > _SHOWN:
        yield indented(f"and {counted(len(groups) - _SHOWN, 'more cause')}: `status --json` lists all")


def _blocked(state: State) -> Iterator[RenderableType]:
    reasons = Counter(state.blocked.values())
    if reasons:
        yield Text("\nBlocked", "bold yellow")
    for reason, number in reasons.most_common(_SHOWN):
        yield indented(f"{counted(number, 'run')}: {reason}")
    if len(reasons) > _SHOWN:
        yield indented(f"and {counted(len(reasons) - _SHOWN, 'more reason')}: `sentlm plan` lists all that is missing")


def _retried(name: str, state: State) -> Iterator[RenderableType]:
    runs = diagnosis.retried(state)
    if runs:
        yield Text("\nTried many times", "bold yellow")
    for run in runs[:_SHOWN]:
        endings = ", ".join(f"{number} {summary}" for summary, number in run.endings.items())
        who = " ".join(filter(None, [run.id[:8], run.experiment, pairs(run.params)]))
        yield indented(f"{who}: {run.attempts} attempts, {units.duration(run.seconds)} so far ({endings})")
    if len(runs) > _SHOWN:
        yield indented(f"and {counted(len(runs) - _SHOWN, 'more run')}: `status --json` lists all")
    if doubtful := next((run for run in runs if run.may_start_over), None):
        check = command("logs", name, doubtful.id[:8])
        yield indented(f"Check that it continues from its checkpoint, and does not start over: {check}", "dim")


def _job_lines(now: LaunchStatus) -> list[str]:
    workers = now.workers
    if not workers and (now.state.settled or not now.jobs):
        return []
    followers = [job for job in now.jobs if not job.is_worker]
    waiting = Counter(job.explanation for job in workers if not job.started)
    running = len(workers) - waiting.total()
    lines = [f"Jobs: {running:,} running, {waiting.total():,} pending, {counted(len(followers), 'follower')}"]
    lines += [f"  {number:,} pending ({why})" for why, number in waiting.items()]
    for job in followers:
        if not job.started and job.reason not in ("Dependency", "None", "BeginTime"):
            lines.append(f"  follower {job.id} is pending ({job.explanation})")
    return lines


def problems(name: str, store: Store, now: LaunchStatus) -> list[RenderableType]:
    shown = [*_failures(name, now.state), *_blocked(now.state), *_retried(name, now.state)]
    lines = [*_job_lines(now), *advice.about_report(now), *warnings(name, store, now)]
    if lines:
        shown.append(Text(units.printable("\n" + "\n".join(lines))))
    return shown
