"""Sentences for `status` on why a launch does not go on, each with the site's words and the remedy."""

from sentlm.cluster import last_job, wait_reasons
from sentlm.cluster.chain import last_words
from sentlm.cluster.chain_notes import ChainNotes
from sentlm.cluster.launch import LaunchStatus
from sentlm.cluster.meter import OUT_OF_BUDGET
from sentlm.cluster.queue import Job
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import frozen_code
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from sentlm.utils.wording import command, counted


def of_nodes(state: State) -> list[str]:
    found = []
    for node, bad in state.bad_nodes.items():
        verdict = "is bad, and later jobs exclude it" if bad.others_succeed else "is avoided by later jobs"
        found.append(f"Node {node} {verdict}: {bad.reason.rstrip('.')}.")
    for note in state.bad_devices:
        if note.node not in state.bad_nodes:
            found.append(f"In this launch, {str(note).rstrip('.')}.")
    return found


def _of_owners(name: str, now: LaunchStatus) -> list[str]:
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


def _of_waiting_jobs(name: str, now: LaunchStatus) -> list[str]:
    """One sentence for each reason that will not pass by itself."""
    found: dict[tuple[bool, str], str] = {}
    for job in now.jobs:
        if wait_reasons.never_starts(job):
            where = "the profile" if job.is_worker else "`follower` in the profile"
            remedy = f"Correct {where}, then {command('resume', name, '--cluster', 'PROFILE')}"
        elif wait_reasons.failed_to_launch(job):
            remedy = _next_step(name, now.watchdog)
        else:
            continue
        kind = "Job" if job.is_worker else "Follower"
        text = f"{kind} {job.id} will not start ({wait_reasons.explained(job)}). {remedy}."
        found.setdefault((job.is_worker, job.reason), text)
    return list(found.values())


def _next_step(name: str, watchdog: Job | None) -> str:
    if watchdog and watchdog.reason == "BeginTime":
        return f"The watchdog, job {watchdog.id}, will try to go on. To do that now: {command('resume', name)}"
    return f"Continue with {command('resume', name)}"


def about_purged_code(name: str) -> str:
    return (
        "frozen code is gone, as after a purge of the scratch disk, so no job can start. "
        f"{command('resume', name)} freezes it again."
    )


def of_unfinished(name: str, store: Store, now: LaunchStatus, out_of_budget: str = "") -> list[str]:
    """`out_of_budget` gives the figures and the remedy, if the budget is spent."""
    manifest = now.state.manifest
    found = _of_owners(name, now)
    if frozen_code.is_purged(store, manifest.code):
        found.append(f"This launch's {about_purged_code(name)}")
    if out_of_budget:
        is_stopping = any(job.started for job in now.workers) or now.state.running
        verdict = "Stopping" if is_stopping and not now.closure else "Stopped"
        return [*found, f"{verdict}, since {out_of_budget}"]
    if now.closure and now.closure["message"]:
        return [*found, f"Stopped: {now.closure['message'].rstrip('.')}. Continue with {command('resume', name)}."]
    found += _of_waiting_jobs(name, now)
    notice = atomic.read_json(store.notice(manifest.sweep)) if manifest.profile.backend == "slurm" else None
    if notice:
        found.append(notice)
    if now.jobs or now.state.running or now.error:
        return found
    if manifest.profile.backend == "slurm" and not notice:
        followers = ChainNotes.read(store, manifest.sweep).followers
        if gone := [job for job in followers if not (now.watchdog and now.watchdog.id == job)]:
            found.append(f"Follower {gone[0]} ended without taking its step. {last_words(store, gone[0])}.")
    return [*found, f"Nothing is running. {_next_step(name, now.watchdog)}."]


def _last_job(store: Store, now: LaunchStatus) -> tuple[str | None, last_job.Note | None]:
    """The latest job that was to write this launch's report, if there is one, and what it left, if anything."""
    manifest = now.state.manifest
    has_ended = now.state.settled or (now.closure or {}).get("why") == OUT_OF_BUDGET
    if not ((manifest.profile.backend == "slurm") and has_ended and last_job.report_folder(manifest)):
        return None, None
    notes = ChainNotes.read(store, manifest.sweep).for_launch(manifest.number)
    jobs = [job for outcome, tried in notes.last_jobs.items() if outcome != "stopped" for job in tried]
    if not jobs:
        return None, None
    job = max(jobs, key=int)
    return job, last_job.note_of(store, manifest.sweep, job)


def about_report(store: Store, now: LaunchStatus) -> list[str]:
    """Where the last job's report is, or will be, if all is well with it."""
    folder = last_job.report_folder(now.state.manifest)
    _, note = _last_job(store, now)
    if note and note["written"]:
        return [f"The report is in {folder}."]
    if folder and not note and now.jobs:
        return [f"The last job will write the report to {folder}."]
    return []


def of_last_job(name: str, store: Store, now: LaunchStatus) -> list[str]:
    job, note = _last_job(store, now)
    if job is None or now.error or (note and note["written"]):
        return []
    if any(each.id == job for each in now.jobs):
        return _of_waiting_jobs(name, now)
    return [f"Job {job} did not write the report. {last_words(store, job)}. Write it with {command('report', name)}."]
