"""The one repeatable step: what the sweep wants, less what is done and what is in flight, is submitted."""

import math
import os
from collections import defaultdict
from dataclasses import dataclass, field, replace

from sentlm import atomic
from sentlm.cluster import lease, profile, queue, sbatch, slurm_commands
from sentlm.cluster.queue import Job, Queue
from sentlm.cluster.sbatch import OverLimit, Request
from sentlm.cluster.site import Site
from sentlm.cluster.slurm_commands import SlurmError
from sentlm.sweep.state import run_batches
from sentlm.sweep.state.handover import alike, wanted
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store

MAX_BLIND_POLLS = 200
"""How often followers look again at runs whose owner cannot be asked after."""


@dataclass
class Submission:
    state: State | None = None
    """Of the newest open launch."""
    submitted: list[tuple[str, int]] = field(default_factory=list)
    """Each new array, with its size."""
    stuck: bool = False
    """Work is left, and the submit limit leaves no room for a job that would see to it."""


def worker_request(store: Store, manifest: Manifest, batch: RunBatch, number: int, *, array: bool = True) -> Request:
    command = sbatch.entry(store, manifest, "work", number)
    if batch.resources.srun and batch.resources.nodes == 1:
        command = [*sbatch.srun(batch.resources, 1), *command]
    name = f"{sbatch.prefix(store, manifest.sweep)}{number}"
    size = batch.jobs if array else None
    return Request(name=name, command=command, cwd=manifest.cwd, resources=batch.resources, size=size)


def follower_request(store: Store, manifest: Manifest, name: str, flag: str, polls: int = 0) -> Request:
    return Request(
        name=f"{sbatch.prefix(store, manifest.sweep)}{name}",
        command=sbatch.entry(store, manifest, "follow", polls),
        cwd=manifest.cwd,
        resources=profile.follower_resources(manifest.profile),
        flags=[flag],
    )


def jobs_for(batch: RunBatch) -> int:
    """The most jobs that a batch can keep busy."""
    return math.ceil(len(batch.units) / batch.resources.workers_per_job)


def reconcile(store: Store, sweep: str, me: Owner, *, surveyor: Surveyor | None = None, polls: int = 0) -> Submission:
    with lease.held(store, sweep, me):
        return _Step(store, sweep, me, surveyor or Surveyor(store), polls).run()


def _waiting(job: str, request: Request) -> Job:
    """A job that was just submitted, as the queue would show it."""
    return Job(job, "PENDING", 0, math.inf, os.getuid(), "None", request.name)


class _Step:
    def __init__(self, store: Store, sweep: str, me: Owner, surveyor: Surveyor, polls: int) -> None:
        self._store, self._sweep, self._me, self._surveyor, self._polls = store, sweep, me, surveyor, polls
        self._site = Site()
        self._prefix = sbatch.prefix(store, sweep)
        self._outcome = Submission()
        self._errors: list[SlurmError] = []
        self._live: dict[int, tuple[BatchFolder, RunBatch]] = {}
        self._named: dict[str, list[Job]] = defaultdict(list)
        self._arrays: dict[int, str] = {}
        self._queued = 0

    def run(self) -> Submission:
        store, sweep = self._store, self._sweep
        found = [(folder, batch) for folder in run_batches.open_folders(store, sweep) if (batch := folder.load())]
        for job in queue.of_users(run_batches.users(store, sweep)):
            self._queued += job.user == os.getuid()
            if job.name.startswith(self._prefix) and job.id != self._me.job and not self._dropped_if_held(job):
                self._named[job.name.removeprefix(self._prefix)].append(job)
        every = (launches.load(store, sweep, number) for number in reversed(launches.open_numbers(store, sweep)))
        manifests = {each.number: each for each in every if each.on_slurm}
        states = {
            number: self._surveyor.survey(each, self._liveness, settle=True) for number, each in manifests.items()
        }
        for folder, batch in found:
            if jobs := self._named.get(str(folder.number)):
                self._live[folder.number] = (folder, batch)
                self._arrays[folder.number] = folder.job or jobs[0].array
            elif batch.launch in states or launches.closure(store, sweep, batch.launch):
                self._end_batch(folder, batch, states.get(batch.launch))
        states = {number: state for number, state in states.items() if not launches.closure(store, sweep, number)}
        taken: set[str] = set()  # a run belongs to the newest launch that wants it
        unfinished = []
        for state in states.values():
            self._outcome.state = self._outcome.state or state
            ready = [run_id for run_id in state.ready if run_id not in taken]
            if ready or state.running:
                unfinished.append(state)
            if state is self._outcome.state:
                self._retire(manifests, state.manifest)
            self._submit(state, ready, manifests)
            if len(states) > 1:
                taken.update(wanted(state.manifest))
        if unfinished and unfinished[0].manifest.profile.get("followers", True):
            self._follow(unfinished[0])
        if self._errors:
            raise self._errors[0]
        atomic.remove(store.notice(sweep))
        return self._outcome

    def _liveness(self, owners: set[Owner]) -> Queue:
        found = Queue(self._store, owners)
        if found.error:
            raise found.error
        return found

    def _dropped_if_held(self, job: Job) -> bool:
        """A restarted controller can hold a job for ever, and with it the follower that waits for it."""
        if job.started or "launch failed requeued held" not in job.reason.replace("_", " "):
            return False
        slurm_commands.attempt("scancel", job.id)
        return True

    def _end_batch(self, folder: BatchFolder, batch: RunBatch, state: State | None) -> None:
        """No job of this batch is left. End the chain if it was cancelled, or was the second in a row to do nothing."""
        store, sweep = self._store, self._sweep
        if state is None or folder.job is None:
            folder.end()
            return
        listed = batch.runs()
        left = listed & state.ready.keys()
        written = sorted(path for path in store.logs.glob(f"{folder.job}[_.]*log") if path.name.count(".") == 1)
        no_work = bool(left) and (not folder.worked.exists() or batch.untouched(state) >= listed)
        if left and written and all(queue.was_cancelled(logs.of_start(path)[1]) for path in written):
            launches.close(store, sweep, batch.launch, "cancelled", f"job {folder.job} was cancelled")
        elif no_work and self._previous_did_no_work(batch.launch):
            said = logs.last_line(written[0]) if written else ""
            where = f"Its log {written[0]} ends: {said[:300]}" if said else f"It left no log in {store.logs}"
            launches.close(store, sweep, batch.launch, "barren", f"job {folder.job} did no work. {where}")
        folder.end(barren=no_work, launch=batch.launch)

    def _previous_did_no_work(self, launch: int) -> bool:
        for number in reversed(run_batches.numbers(self._store, self._sweep)):
            ended = atomic.read_json(BatchFolder(self._store, self._sweep, number).ended)
            if ended and ended["launch"] == launch:
                return bool(ended["barren"])
        return False

    def _retire(self, manifests: dict[int, Manifest], newest: Manifest) -> None:
        """Cancel the waiting jobs whose every run has passed to a launch with other code or resources."""
        taken = wanted(newest)
        for number, (_, batch) in self._live.items():
            older = manifests.get(batch.launch)
            waiting = sum(not job.started for job in self._named[str(number)])
            passed = all(run_id in taken for run_id in batch.runs())
            if waiting and passed and not alike(older, newest):
                slurm_commands.attempt("scancel", "--state=PENDING", self._arrays[number])
                self._named[str(number)] = [job for job in self._named[str(number)] if job.started]
                self._queued -= waiting

    def _submit(self, state: State, ready: list[str], manifests: dict[int, Manifest]) -> None:
        manifest = state.manifest
        wants = []
        for batch in run_batches.group(state, ready):
            covered: set[str] = set()
            serving = 0
            for number, (_, other) in self._live.items():
                if other.resources == batch.resources and alike(manifests.get(other.launch), manifest):
                    covered |= other.untouched(state)
                    serving += len(self._named[str(number)])
            fresh = [unit for unit in batch.units if not covered.issuperset(unit)]
            if jobs_for(batch) > 2 * serving > 0:  # a long backlog takes more jobs as room comes free
                wants.append((batch, jobs_for(batch) - serving))
            elif fresh:
                rest = replace(batch, units=fresh)
                wants.append((rest, jobs_for(rest)))
        room = profile.max_jobs(manifest.profile)
        for number, (_, other) in self._live.items():  # an earlier launch of other runs does not hold this one up
            if not other.runs().isdisjoint(manifest.runs):
                room -= len(self._named[str(number)])
        for place, (batch, want) in enumerate(sorted(wants, key=lambda each: each[1])):
            share = min(want, math.ceil(room / (len(wants) - place)))
            try:
                room -= self._submit_arrays(manifest, batch, share, len(wants) - place)
            except SlurmError as error:
                self._errors.append(error)

    def _submit_arrays(self, manifest: Manifest, batch: RunBatch, jobs: int, kinds_left: int) -> int:
        """Submit up to `jobs` workers, as arrays that each have a follower. Returns how many went in."""
        follower = int(manifest.profile.get("followers", True))
        largest = self._site.max_array
        slots = self._site.max_submitted(batch.resources) - self._queued
        slots = max(slots // kinds_left, min(slots, 1 + follower)) if slots < math.inf else slots
        sizes: list[int] = []
        while (size := int(min(jobs - sum(sizes), largest or 1, slots - follower))) > 0:
            sizes.append(size)
            slots -= size + follower
        done = 0
        for size in sizes:
            asked = size
            while size:
                part = replace(batch, jobs=size, first=done, spread=sum(sizes))
                folder = BatchFolder.create(self._store, self._sweep, part)
                request = worker_request(self._store, manifest, part, folder.number, array=bool(largest))
                try:
                    job = request.submit(self._store, folder.path, lambda: folder.job)  # noqa: B023
                except SlurmError as error:
                    folder.end()
                    if not isinstance(error, OverLimit):
                        raise
                    size //= 2  # a limit that could not be read
                    continue
                folder.register(job)
                self._live[folder.number], self._arrays[folder.number] = (folder, part), folder.job or job
                self._outcome.submitted.append((job, size))
                self._named[str(folder.number)] = [_waiting(job, request)] * size
                self._queued += size
                done += size
                if follower:
                    self._add_follower(manifest, folder, size)
                break
            if size < asked:
                break
        return done

    def _add_follower(self, manifest: Manifest, folder: BatchFolder, spare: int = 0) -> None:
        """If the submit limit refuses the follower, one of the array's `spare` new jobs makes way for it."""
        array, name = self._arrays[folder.number], f"{folder.number}.next"
        request = follower_request(self._store, manifest, name, f"--dependency=afterany:{array}")
        request.resources = self._site.fit(request.resources)
        for may_cancel in (spare > 1, False):
            try:
                job = request.submit(self._store, folder.path)
            except OverLimit:
                if may_cancel:
                    slurm_commands.attempt("scancel", f"{array}_{spare - 1}")
                continue
            self._named[name].append(_waiting(job, request))
            self._queued += 1
            return

    def _waits(self, name: str) -> bool:
        return any(not job.started for job in self._named.get(name, ()))

    def _follow(self, state: State) -> None:
        """See to it that some job will take this step again."""
        for number, (folder, _) in self._live.items():
            if not self._waits(f"{number}.next"):
                self._add_follower(state.manifest, folder)
        if any(self._waits(name) for name in self._named if not name.isdecimal()) or self._errors:
            return
        if not state.ready and state.unsure == state.running.keys() and self._polls >= MAX_BLIND_POLLS:
            return
        # Another sweep's job holds runs that this one needs, or there was no room: look again, ever less often.
        delay = min(10 * 2 ** min(self._polls // 3, 10), 900)
        request = follower_request(self._store, state.manifest, "poll", f"--begin=now+{delay}", self._polls + 1)
        request.resources = self._site.fit(request.resources)
        try:
            request.submit(self._store, self._store.batches(self._sweep) / "polls")
        except OverLimit:
            self._outcome.stuck = True
