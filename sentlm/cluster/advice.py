"""Sentences for `status` on why a launch does not go on, each with the site's words and the remedy."""

from collections import Counter

from sentlm.cluster.backend import LaunchStatus
from sentlm.cluster.facts import Job, Phase, report_folder
from sentlm.sweep.state.health import Health, describe_gpu_fault
from sentlm.sweep.state.survey import State
from sentlm.sweep.state.withholding import REASONS, STALE
from sentlm.sweep.store import frozen_code
from sentlm.sweep.store.paths import Store
from sentlm.utils.wording import command, counted


def about_hardware(health: Health) -> list[str]:
    """The launch's bad nodes, and the GPUs that failed on other machines."""
    sentences = []
    for node, bad in health.bad_nodes.items():
        verdict = "is bad, and later jobs exclude it" if bad.others_succeed else "is avoided by later jobs"
        sentences.append(f"Node {node} {verdict}: {bad.reason.rstrip('.')}.")
    for node in sorted(set(health.failed_only_on.values()) - health.bad_nodes.keys()):
        sentences.append(
            f"An experiment has no result, and its failures are all on node {node}. "
            f"If that node may be broken, put `sbatch: [--exclude={node}]` in the profile."
        )
    for fault in health.gpu_faults:
        if fault.node not in health.bad_nodes:
            sentences.append(f"In this launch, {describe_gpu_fault(fault)}.")
    return sentences


def about_withheld(name: str, state: State) -> list[str]:
    """For each reason, how many runs the launch withholds, and how to do them after all."""
    sentences = []
    for reason, number in Counter(state.withheld.values()).items():
        if reason == STALE:  # `status` says what has changed, and gives all the ways out
            continue
        verb, *arguments = REASONS[reason].remedy
        if verb == "run":
            arguments += state.manifest.overrides
        sentences.append(
            f"{counted(number, 'run')} {REASONS[reason].explanation}. {command(verb, name, *arguments)} does them."
        )
    return sentences


def _about_owners(name: str, now: LaunchStatus) -> list[str]:
    """Why runs that are shown as running may be dead."""
    state, force = now.state, command("resume", name, "--force")
    if now.error:
        return [f"Slurm could not be asked, so some runs shown as running may be dead: {now.error}"]
    if now.hidden_users:
        text = "Another user may have jobs for this sweep, which the site hides from you (PrivateData)."
        if state.unsure:
            held = counted(len(state.unsure), "run")
            text += f" They hold {held}, taken for alive until their time limit. If they are dead: {force}."
        return [text]
    if state.unsure:
        host = state.running[min(state.unsure)].host
        return [f"{counted(len(state.unsure), 'run')} held on {host}. If dead: {force}."]
    return []


def _about_waiting_jobs(name: str, now: LaunchStatus) -> list[str]:
    """One sentence for each reason that will not pass by itself."""
    by_reason: dict[tuple[bool, str], str] = {}
    for job in now.jobs:
        if job.phase is Phase.NEVER_STARTS:
            where = "the profile" if job.is_worker else "`follower` in the profile"
            remedy = f"Correct {where}, then {command('resume', name, '--cluster', 'PROFILE')}"
        elif job.phase is Phase.HELD:
            remedy = _how_to_continue(name, now.watchdog)
        else:
            continue
        kind = "Job" if job.is_worker else "Follower"
        by_reason.setdefault(
            (job.is_worker, job.reason), f"{kind} {job.id} will not start ({job.explanation}). {remedy}."
        )
    return list(by_reason.values())


def _how_to_continue(name: str, watchdog: Job | None) -> str:
    if watchdog and watchdog.reason == "BeginTime":
        return f"The watchdog, job {watchdog.id}, will try to go on. To do that now: {command('resume', name)}"
    return f"Continue with {command('resume', name)}"


def about_purged_code(name: str) -> str:
    """The end of a sentence about a launch whose frozen code is gone."""
    return (
        "frozen code is gone, as after a purge of the scratch disk, so no job can start. "
        f"{command('resume', name)} freezes it again."
    )


def about_unfinished(name: str, store: Store, now: LaunchStatus, out_of_budget: str = "") -> list[str]:
    """What stands in the way of a launch with runs left. `out_of_budget` has the figures, if the budget is spent."""
    sentences = _about_owners(name, now)
    if not store.has_room():
        sentences.append(
            f"The disk of the store {store.root} is full, or your quota is, so nothing can be recorded. Free some "
            f"space, as with `sentlm clean --finished`, or stop the jobs with {command('cancel', name)}."
        )
    if frozen_code.is_purged(store, now.state.manifest.code):
        sentences.append(f"This launch's {about_purged_code(name)}")
    if out_of_budget:
        is_stopping = any(job.started for job in now.workers) or now.state.running
        verdict = "Stopping" if is_stopping and not now.closure else "Stopped"
        return [*sentences, f"{verdict}, since {out_of_budget}"]
    if now.closure and now.closure["message"]:
        return [*sentences, f"Stopped: {now.closure['message'].rstrip('.')}. Continue with {command('resume', name)}."]
    sentences += _about_waiting_jobs(name, now)
    if now.notice:
        sentences.append(now.notice)
    if now.jobs or now.state.running or now.error:
        return sentences
    return [*sentences, f"Nothing is running. {_how_to_continue(name, now.watchdog)}."]


def about_report(now: LaunchStatus) -> list[str]:
    """Where the last job's report is, or will be, if all is well with it."""
    folder = report_folder(now.state.manifest)
    wrote = now.last_job and now.last_job.wrote_report
    if wrote:
        return [f"The report is in {folder}."]
    if folder and wrote is None and now.jobs:
        return [f"The last job will write the report to {folder}."]
    return []


def about_last_job(name: str, now: LaunchStatus) -> list[str]:
    """Why the last job has not written the report."""
    last = now.last_job
    if last is None or now.error or last.wrote_report:
        return []
    if any(job.id == last.id for job in now.jobs):
        return _about_waiting_jobs(name, now)
    return [f"Job {last.id} did not write the report. {last.last_words}. Write it with {command('report', name)}."]
