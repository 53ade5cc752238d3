"""The small jobs that carry a launch on, each of which takes one reconciling step.

A follower waits behind each array. A poll is a follower that waits for a time, when there is no array to wait for. The
watchdog also waits for a time, in case an array or a follower is held or dies. The last job reports the outcome.
"""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from sentlm.cluster import last_job, profile, sbatch
from sentlm.cluster.chain_notes import ChainNotes
from sentlm.cluster.sbatch import OverLimit, Refused, Request
from sentlm.cluster.site import Site
from sentlm.cluster.sweep_jobs import SweepJobs
from sentlm.sweep.state.run_batches import BatchFolder
from sentlm.sweep.store import logs
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources

_LAST_JOB_TRIES = 3
_SMALLEST_LIMIT_WITH_WATCHDOG = 5
"""Under a lower submit limit, its place is needed for workers."""


def follower_request(store: Store, manifest: Manifest, name: str, *flags: str, polls: int = 0) -> Request:
    return Request(
        name=f"{sbatch.prefix(store, manifest.sweep)}{name}",
        command=sbatch.entry(store, manifest, "follow", polls),
        cwd=manifest.cwd,
        resources=profile.follower_resources(manifest.profile),
        flags=flags,
        needs_setup=False,
    )


def usable_forms(site: Site, forms: Iterable[Resources]) -> list[Resources]:
    """A small job's forms as they go to sbatch, without those that would wait for ever unless all would."""
    fitted = [site.as_asked(site.fit(each, warn=False)) for each in forms]
    return [each for each in fitted if not site.broken_limit(each)] or fitted


def _watchdog_seconds(manifest: Manifest) -> float:
    """Half the launch's age, from two minutes to an hour: early faults show soon, and a long sweep costs few jobs."""
    minutes = manifest.profile.watchdog_minutes
    if minutes is not None:
        return float(minutes * 60)
    age = (datetime.now(UTC) - datetime.fromisoformat(manifest.created)).total_seconds()
    return min(max(age / 2, 120), 3600)


class Chain:
    def __init__(self, store: Store, site: Site, jobs: SweepJobs, notes: ChainNotes, exclude: Collection[str]) -> None:
        self._store, self._site, self._jobs, self._notes, self._exclude = store, site, jobs, notes, exclude
        self._accepted: list[Resources] = []
        """The forms that the site has taken in this step, which are tried first."""

    def _submit(self, request: Request, forms: Sequence[Resources], folder: Path) -> str:
        usable = sorted(usable_forms(self._site, forms), key=lambda each: each not in self._accepted)
        requests = (replace(request, resources=each, exclude=[*self._exclude, *request.exclude]) for each in usable)
        try:
            request, job = sbatch.submit_first_accepted(self._store, folder, requests)
        except Refused as error:
            raise Refused(error.said, "a follower", "Say under `follower` in the profile where small jobs go") from None
        self._accepted.append(request.resources)
        self._jobs.add(job, request)
        return job

    def _submit_follower(self, manifest: Manifest, request: Request, workers: Resources, folder: Path) -> None:
        self._notes.followers.append(self._submit(request, profile.follower_forms(manifest.profile, workers), folder))

    def follow(self, manifest: Manifest, folder: BatchFolder, array: str, workers: Resources, spare: int = 0) -> None:
        """If the submit limit refuses the follower, one of the array's `spare` new jobs makes way for it."""
        request = follower_request(self._store, manifest, f"{folder.number}.next", f"--dependency=afterany:{array}")
        with contextlib.suppress(OverLimit):
            self._submit_follower(manifest, request, workers, folder.path)
            return
        if spare > 1:
            self._jobs.cancel(self._jobs.waiting(folder.number)[-1:])
            with contextlib.suppress(OverLimit):
                self._submit_follower(manifest, request, workers, folder.path)

    def poll(self, manifest: Manifest, workers: Resources, polls: int) -> None:
        """Have the step taken again, ever less often."""
        delay = min(10 * 2 ** min(polls // 3, 10), 900)
        request = follower_request(self._store, manifest, "poll", f"--begin=now+{delay}", polls=polls + 1)
        self._submit_follower(manifest, request, workers, self._store.chain(manifest.sweep))

    def keep_watchdog(self, manifest: Manifest, workers: Resources) -> None:
        """It is a safeguard, so it only takes room that is left over, and the launch goes on without it."""
        delay = _watchdog_seconds(manifest)
        if not delay or self._jobs.watchdogs():
            return
        small = usable_forms(self._site, profile.follower_forms(manifest.profile, workers))[0]
        if self._jobs.room(small) < 1 or self._site.room(small) < _SMALLEST_LIMIT_WITH_WATCHDOG:
            return
        request = follower_request(self._store, manifest, "", f"--begin=now+{max(1, round(delay))}", "--mail-type=NONE")
        request.name = sbatch.watchdog_name(self._store, manifest.sweep)
        # A node that kills every job is always free. If it takes the array and its follower, the watchdog must live.
        request.exclude = [] if self._exclude else self._site.next_node(small)
        try:
            self._submit_follower(manifest, request, workers, self._store.chain(manifest.sweep))
        except (OverLimit, Refused):
            return

    def end(self, manifest: Manifest, workers: Resources, outcome: last_job.Outcome) -> bool:
        """Submit the last job, if the profile asks for one. True while it is still to come."""
        if not last_job.is_wanted(manifest, outcome):
            return False
        tried = self._notes.last_jobs.setdefault(outcome, [])
        if any(last_job.note_of(self._store, manifest.sweep, job) for job in tried):
            return False
        if self._jobs.named(outcome):
            return True
        if len(tried) >= _LAST_JOB_TRIES:
            return False
        request = follower_request(self._store, manifest, outcome, *last_job.mail_flags(manifest))
        request.command = sbatch.entry(self._store, manifest, "end", manifest.number, outcome)
        forms = profile.follower_forms(manifest.profile, workers, for_report=bool(last_job.report_folder(manifest)))
        tried.append(self._submit(request, forms, self._store.chain(manifest.sweep)))
        return True


def last_words(store: Store, job: str) -> str:
    """What a job's log ends with, as a sentence."""
    said = logs.last_line(store.log(job))
    if said.startswith(sbatch.SCRIPT_MARK):
        return f"It printed nothing after it started on {said.removeprefix(sbatch.SCRIPT_MARK)}"
    return f"Its log {store.log(job)} ends: {said[:300].rstrip('.')}" if said else f"It left no log in {store.logs}"
