"""Looks into one run: its output, and doing it again in the foreground."""

import contextlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from sentlm.api import status
from sentlm.errors import InputError
from sentlm.sweep.operate import selectors
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import logs, results
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.foreground import run_here
from sentlm.utils.wording import command


def matching(name: str, terms: Sequence[str], store: Store) -> tuple[State, list[str]]:
    """The runs that a selector means. Without one, the failed runs if there are any."""
    state = status.latest(name, store).state
    if state.failed and not terms:
        return state, list(state.failed)
    return state, selectors.select(state, terms)


def likeliest(state: State, ids: Sequence[str]) -> str:
    """The run that a person most likely means: failed before running before done."""
    for group in (state.failed, state.running, state.done):
        for run_id in ids:
            if run_id in group:
                return run_id
    return ids[0]


def output(store: Store, state: State, run_id: str) -> str:
    """What a run printed, in every attempt."""
    history, result = state.histories.get(run_id, []), results.read(store, run_id)
    if not history and not result:
        why = f"it is blocked: {state.blocked[run_id]}" if run_id in state.blocked else "it has not started"
        raise InputError(
            f"run {run_id} has no output, since {why.rstrip('.')}. Choose one with state=failed or state=done."
        )
    jobs = []
    for attempt in history:
        if attempt.owner:
            jobs.append(attempt.owner.name)
        elif attempt.record:
            jobs.append(attempt.record.get("job", ""))
    if result:
        jobs.append(result["job"])
    paths = (path for job in dict.fromkeys(filter(None, jobs)) for path in store.logs_of(job))
    text = "".join(logs.of_run(path, run_id) for path in paths)
    if record := state.failed.get(run_id):
        if (trace := record.get("traceback", "")) not in text:
            text += trace
        text = f"{text.rstrip()}\nFailed ({record['cause']}): {record['summary']}\n"
    if not text and not jobs[-1]:
        return "This result was imported, and has no log.\n"
    return text or f"The log of job {jobs[-1]} is no longer in {store.logs}.\n"


def debug(name: str, store: Store, state: State, run_id: str, *, post_mortem: bool) -> dict[str, Any] | None:
    """Do a run in this process with today's code, and record nothing. Gives its metrics, or None if it failed."""
    manifest, required = state.manifest, state.manifest.requirements_of(run_id)
    if required.missing:
        raise InputError(f"run {run_id} cannot be done here: {required.missing}")
    for needed in required.needs.values():
        if needed not in state.done:
            raise InputError(
                f"run {run_id} needs run {needed}, which is not done. See {command('logs', name, needed)}."
            )
    sys.path[:0] = [*manifest.modules.values(), *manifest.folders.values()]
    with contextlib.suppress(OSError):
        os.chdir(manifest.cwd)
    return run_here(store, manifest, run_id, post_mortem=post_mortem)
