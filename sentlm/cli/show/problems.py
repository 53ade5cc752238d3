"""What stands in the way of a launch, and what to do about it: failures, blocked runs, waiting jobs and warnings."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from sentlm import atomic
from sentlm.cli.show import units
from sentlm.cli.show.console import indented
from sentlm.cluster.launch import LaunchStatus, earlier_at_work
from sentlm.sweep.operate import diagnosis
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import frozen_code
from sentlm.sweep.store.paths import Store
from sentlm.wording import command, counted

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
        shared = " ".join(f"{axis}={'|'.join(map(units.value, values))}" for axis, values in group.shared.items())
        inside = f" in {group.experiment}" if len(state.manifest.blocks) > 1 else ""
        having = f", {'all ' * (len(group.ids) > 1)}with {shared}" if shared else ""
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


def job_lines(look: LaunchStatus) -> list[str]:
    workers = look.workers
    if not workers and (look.state.settled or not look.jobs):
        return []
    waiting = Counter(job.reason for job in workers if not job.started)
    followers = counted(len(look.jobs) - len(workers), "follower")
    first = f"Jobs: {len(workers) - waiting.total():,} running, {waiting.total():,} pending, {followers}"
    explained = (f"{reason}: {_REASONS[reason]}" if reason in _REASONS else reason for reason in waiting)
    return [first, *(f"  {number:,} pending ({why})" for number, why in zip(waiting.values(), explained, strict=True))]


def about_other_launches(name: str, store: Store, state: State) -> list[str]:
    manifest, found = state.manifest, []
    if earlier := earlier_at_work(store, manifest):
        found.append(
            f"Launch {', '.join(map(str, earlier))} of this sweep is still at work on runs that the latest lacks. "
            f"To drop them: {command('cancel', name)}, then {command('resume', name)}."
        )
    codes = Counter(each.code for each in state.done.values()) if manifest.modules else Counter()
    changed = {code: names for code in codes if (names := frozen_code.changed_files(store, code, manifest.code))}
    if changed:
        listed = ", ".join(sorted({each for names in changed.values() for each in names})[:5])
        found.append(
            f"{counted(sum(codes[code] for code in changed), 'result')} came from another version of {listed}. "
            "If that matters, raise the stage's `version` or use `sentlm redo`."
        )
    return found


def warnings(name: str, store: Store, look: LaunchStatus) -> list[str]:
    state, found = look.state, about_other_launches(name, store, look.state)
    resume = command("resume", name)
    if len(codes := Counter(each.code for each in state.done.values())) > 1:
        shares = ", ".join(f"{number:,} from {code}" for code, number in codes.most_common(4))
        found.append(f"The results come from {len(codes)} versions of the code: {shares}.")
    if state.damaged:
        example = store.result(state.damaged[0])
        found.append(f"{counted(len(state.damaged), 'result')} damaged or without its artifact, such as {example}.")
    if state.settled:
        return found + ([f"After a fix, {resume} runs only what is left."] if state.failed else [])
    if look.error:
        found.append(f"Slurm could not be asked, so some runs shown as running may be dead: {look.error}")
    elif state.unsure:
        host = state.running[min(state.unsure)].host
        found.append(
            f"{counted(len(state.unsure), 'run')} held on {host}. If dead: {command('resume', name, '--force')}."
        )
    if look.closure and look.closure["message"]:
        found.append(f"Stopped: {look.closure['message'].rstrip('.')}. Continue with {resume}.")
    elif not look.jobs and not state.running and not look.error:
        found += filter(None, [atomic.read_json(store.notice(state.manifest.sweep))])
        found.append(f"Nothing is running. Continue with {resume}.")
    return found


def problems(name: str, store: Store, look: LaunchStatus) -> list[RenderableType]:
    lines = [*job_lines(look), *warnings(name, store, look)]
    return [
        *_failures(name, look.state),
        *blocked(look.state),
        *([Text(units.printable("\n" + "\n".join(lines)))] if lines else []),
    ]
