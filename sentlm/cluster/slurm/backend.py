"""The Slurm backend: what the commands do for a launch whose jobs run on a cluster."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from sentlm.cluster.backend import Backend, LastJob, LaunchStatus, Listing, Step
from sentlm.cluster.facts import Job, Phase, Result, Role, report_folder
from sentlm.cluster.slurm import checks, commands, lease, small_jobs, squeue
from sentlm.cluster.slurm.commands import Slurm, Unanswered
from sentlm.cluster.slurm.liveness import JobLiveness
from sentlm.cluster.slurm.site import Site
from sentlm.cluster.slurm.step import take_step
from sentlm.errors import InputError
from sentlm.sweep.state import batches
from sentlm.sweep.state.handover import wanted
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import launches
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic
from sentlm.utils.wording import command, some

_STEP_SECONDS = 60
"""How often `--wait` takes the step when nothing seems to call for it."""
_CONFIRM_SECONDS = 20
_GPU_FLAGS = ("--gres=gpu", "--gres gpu", "--gpus", "-G")


class SlurmBackend(Backend):
    jobs_outlive_the_command = True

    @cached_property
    def _slurm(self) -> Slurm:
        return Slurm.of(self.profile)

    @cached_property
    def _site(self) -> Site:
        return Site(self._slurm)

    @property
    def name(self) -> str:
        return f"slurm {self._slurm.cluster}"

    def require(self) -> None:
        commands.require_slurm()

    def require_accepted(self, manifest: Manifest) -> None:
        store, sweep = self.store, manifest.sweep
        with_jobs = {batch.launch for _, batch in batches.open_batches(store, sweep)}
        if at_work := with_jobs.intersection(launches.open_numbers(store, sweep)):
            earlier = launches.load(store, sweep, max(at_work))
            if said := checks.first_refusal(store, self._site, manifest, earlier):
                raise InputError(
                    f"nothing was started or changed, since sbatch refuses this launch's jobs: {said}. "
                    "Correct the profile, and check it with `sentlm doctor`."
                )

    def fit(self, resources: Resources) -> Resources:
        return self._site.fit(resources)

    def why_no_gpus(self, manifest: Manifest) -> str | None:
        for block in manifest.blocks:
            if block.resources.gpus or any(flag.startswith(_GPU_FLAGS) for flag in block.resources.sbatch):
                return None
        return "the profile gives its jobs no `gpus`"

    def checks(self, kinds: Mapping[str, Resources]) -> Iterable[tuple[str, str, bool]]:
        return checks.findings(self.store, self.profile, kinds)

    # Queries

    def liveness(self, owners: set[Owner]) -> JobLiveness:
        return JobLiveness(self.store, owners, self._slurm)

    def listing(self, sweep: str, owners: set[Owner]) -> Listing:
        store = self.store
        liveness = JobLiveness(store, owners, self._slurm, users=batches.users(store, sweep), always=True)
        hidden = liveness.hidden and liveness.hidden & {folder.user for folder, _ in batches.open_batches(store, sweep)}
        jobs = squeue.of_sweep(store, sweep, liveness.jobs.values())
        return Listing(liveness=liveness, jobs=jobs, error=liveness.error, hidden_users=hidden)

    def status(self, manifest: Manifest, surveyor: Surveyor | None = None) -> LaunchStatus:
        now = super().status(manifest, surveyor)
        notes = small_jobs.Notes.read(self.store, manifest.sweep, manifest.number)
        return replace(now, notice=self._notice(now, notes), last_job=self._last_job(now, notes))

    def _notice(self, now: LaunchStatus, notes: small_jobs.Notes) -> str:
        if notice := atomic.read_json(self.store.notice(now.state.manifest.sweep)):
            return str(notice)
        dead = [job_id for job_id in notes.followers if not (now.watchdog and now.watchdog.id == job_id)]
        if dead and not (now.jobs or now.state.running or now.error):
            last_words = small_jobs.last_words(self.store, dead[0])
            return f"Job {dead[0]} was to submit the next runs, and ended without doing so. {last_words}."
        return ""

    def _last_job(self, now: LaunchStatus, notes: small_jobs.Notes) -> LastJob | None:
        manifest = now.state.manifest
        has_ended = now.state.settled or (now.closure or {}).get("why") == "out-of-budget"
        tried = [job_id for result, ids in notes.last_jobs.items() if result != Result.STOPPED for job_id in ids]
        if not (has_ended and tried and report_folder(manifest)):
            return None
        job_id = max(tried, key=int)
        wrote = small_jobs.wrote_report(self.store, manifest.sweep, job_id)
        return LastJob(job_id, wrote, small_jobs.last_words(self.store, job_id))

    def pause_between_queries(self, waited: float) -> float:
        return min(5 + waited / 20, 60)  # sites ask that squeue is not called in a tight loop

    # Commands

    def start(self, name: str, manifest: Manifest, *, will_wait: bool) -> Step:
        """It raises if the launch is sure not to go on."""
        self._resume_earlier_launches(manifest)
        step = take_step(self.store, manifest.sweep, Owner.me(), self._slurm)
        if step.stuck and not will_wait:
            said = f" Slurm says: {step.no_room}." if step.no_room else ""
            raise InputError(
                f"your jobs fill the site's submit limit, so nothing can carry this sweep on.{said} "
                f"Use {command('resume', name, '--wait')}, which submits as room comes free."
            )
        if not (step.state and step.state.settled):
            step.doubts = list(self._broken_limits(manifest))
        arrays = [array for array, _ in step.submitted]
        if step.doubts and (job := self._confirm_never_starts(manifest.sweep, arrays)):
            raise InputError(
                f"job {squeue.array_of(job.id)} is queued, but Slurm will never start it ({job.explanation}). "
                f"{' '.join(step.doubts)} Then {command('resume', name, '--cluster', 'PROFILE')} replaces it."
            )
        return step

    def _resume_earlier_launches(self, manifest: Manifest) -> None:
        """A spent budget closes every launch. One that repeats the last of them lets the others go on too."""
        store, sweep = self.store, manifest.sweep
        closures = {number: launches.closure(store, sweep, number) for number in launches.numbers(store, sweep)}
        stopped = [number for number, closure in closures.items() if closure and closure["why"] == "out-of-budget"]
        if not stopped or manifest.number in stopped:
            return
        last = launches.load(store, sweep, stopped[-1])
        repeats_it = (last.number, last.definition) == (manifest.number - 1, manifest.definition)
        for number in stopped:
            earlier = launches.load(store, sweep, number)
            if repeats_it and earlier.release == manifest.release and not wanted(earlier) <= wanted(manifest):
                atomic.remove(store.closed(sweep, number))
            else:
                launches.close(store, sweep, number, "superseded")

    def _broken_limits(self, manifest: Manifest) -> Iterator[str]:
        """One sentence for each limit that would keep some of the launch's jobs waiting for ever."""
        labels: dict[str, list[str]] = {}
        for block in manifest.blocks:
            for placed in block.resources.placed():
                if broken := self._site.broken_limit(self._site.as_asked(placed)):
                    labels.setdefault(broken, []).append(block.label)
        return (f"For {some(names)}, {broken}." for broken, names in labels.items())

    def _confirm_never_starts(self, sweep: str, arrays: Collection[str]) -> Job | None:
        """A job of these arrays that Slurm will never start. It gives a reason only when its scheduler next runs."""
        deadline = time.monotonic() + _CONFIRM_SECONDS
        while arrays:
            jobs = squeue.of_sweep(self.store, sweep, squeue.of_users(self._slurm, ()))
            waiting = [job for job in jobs if squeue.array_of(job.id) in arrays and not job.started]
            stuck = next((job for job in waiting if job.phase is Phase.NEVER_STARTS), None)
            if stuck or not waiting or time.monotonic() > deadline:
                return stuck
            time.sleep(2)
        return None

    def wait(self, manifest: Manifest, show: Callable[[State], None]) -> LaunchStatus:
        """It takes the step whenever the launch's own jobs may not have."""
        store, sweep, surveyor = self.store, manifest.sweep, Surveyor(self.store)
        started = stepped = time.monotonic()
        arrays: set[str] = set()
        could_not_start = False
        while True:
            before = time.process_time()
            now = self.status(manifest, surveyor)
            show(now.state)
            if now.state.settled and not now.error and not manifest.profile.followers:
                self._try_step(sweep, surveyor)  # for the last job, which nobody else would submit
                return self.status(manifest, surveyor)
            if _is_over(now) or (now.cannot_start and could_not_start):
                return now
            if now.closure:
                manifest = launches.load(store, sweep, launches.numbers(store, sweep)[-1])
            could_not_start = now.cannot_start  # a step may yet mend it
            queued = {squeue.array_of(job.id) for job in now.workers}
            is_held = any(job.phase is Phase.HELD for job in now.jobs)
            is_due = not queued or arrays - queued or time.monotonic() - stepped > _STEP_SECONDS
            arrays = queued
            if not now.error and (is_due or is_held or could_not_start):
                arrays |= self._try_step(sweep, surveyor)
                stepped = time.monotonic()
            pause = self.pause_between_queries(time.monotonic() - started)
            time.sleep(max(pause, (time.process_time() - before) * 10))

    def _try_step(self, sweep: str, surveyor: Surveyor) -> set[str]:
        """The arrays that a step submits. A silent controller or a full disk leaves it for the next time."""
        try:
            step = take_step(self.store, sweep, Owner.me(), self._slurm, surveyor=surveyor)
        except (Unanswered, OSError) as error:
            if isinstance(error, OSError) and not atomic.is_disk_full(error):
                raise
            return set()
        return {array for array, _ in step.submitted}

    def cancel(self, sweep: str) -> int:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a full disk has no room for the lease, and the jobs must still stop
                stack.enter_context(lease.held(self.store, sweep, Owner.me(), self._slurm))  # after any step under way
            listing = self.listing(sweep, set())
            if listing.error:
                raise listing.error
            if arrays := {squeue.array_of(job.id) for job in listing.jobs}:
                self._slurm.call("scancel", "--quiet", *sorted(arrays, key=int, reverse=True))  # followers first
        return sum(job.role is not Role.WATCHDOG for job in listing.jobs)


def _is_over(now: LaunchStatus) -> bool:
    """Whether waiting longer would show nothing new."""
    if now.state.settled or (now.closure and now.closure["why"] != "superseded"):
        return True
    if now.error or now.hidden_users:
        return False
    state = now.state
    return not state.ready and bool(state.running) and state.running.keys() == state.unsure
