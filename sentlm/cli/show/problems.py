"""What stands in the way of a launch, and what to do about it: failures, blocked runs, waiting jobs and warnings."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from sentlm.api.status import warnings
from sentlm.cli.show import units
from sentlm.cli.show.console import indented
from sentlm.cluster.launch import LaunchStatus
from sentlm.sweep.operate import diagnosis
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.paths import Store
from sentlm.wording import as_typed, command, counted

_SHOWN = 8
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
        lines = [group.message.strip().split("\n")[0][:400], _REMEDIES.get(group.cause, "")]
        for line in (*filter(None, lines), f"See {command('logs', name, group.ids[0][:8])}"):
            yield Padding(indented(line, "dim"), (0, 0, 0, 2), expand=False)
    if len(groups) > _SHOWN:
        yield indented(f"and {counted(len(groups) - _SHOWN, 'more cause')}: `status --json` lists all")


def blocked(state: State, title: str = "Blocked") -> Iterator[RenderableType]:
    reasons = Counter(state.blocked.values())
    if reasons:
        yield Text(f"\n{title}", "bold yellow")
    for reason, number in reasons.most_common(_SHOWN):
        yield indented(f"{counted(number, 'run')}: {reason}")
    if len(reasons) > _SHOWN:
        yield indented(f"and {counted(len(reasons) - _SHOWN, 'more reason')}: `sentlm plan` lists all that is missing")


def job_lines(now: LaunchStatus) -> list[str]:
    workers = now.workers
    if not workers and (now.state.settled or not now.jobs):
        return []
    waiting = Counter(job.reason for job in workers if not job.started)
    followers = counted(len(now.jobs) - len(workers), "follower")
    first = f"Jobs: {len(workers) - waiting.total():,} running, {waiting.total():,} pending, {followers}"
    explained = (f"{reason}: {_REASONS[reason]}" if reason in _REASONS else reason for reason in waiting)
    return [first, *(f"  {number:,} pending ({why})" for number, why in zip(waiting.values(), explained, strict=True))]


def problems(name: str, store: Store, now: LaunchStatus) -> list[RenderableType]:
    lines = [*job_lines(now), *warnings(name, store, now)]
    return [
        *_failures(name, now.state),
        *blocked(now.state),
        *([Text(units.printable("\n" + "\n".join(lines)))] if lines else []),
    ]
