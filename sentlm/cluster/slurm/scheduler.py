"""Slurm as the reconciling step sees it: one sweep's jobs, and submitting more in a form that the site takes."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

from sentlm.cluster import job
from sentlm.cluster.backend import NoRoom, RetryRefused, Scheduler, SchedulerError
from sentlm.cluster.decide import Submit, SubmitSmall
from sentlm.cluster.facts import BatchEnding, Job, Launch, Limits, OpenBatch, Result, Role, report_folder
from sentlm.cluster.outlook import Outlook
from sentlm.cluster.slurm import lease, sbatch, small_jobs, squeue
from sentlm.cluster.slurm.commands import Slurm
from sentlm.cluster.slurm.liveness import JobLiveness, ending_in, held_by, was_cancelled
from sentlm.cluster.slurm.sbatch import SCRIPT_MARK, Refused, Request
from sentlm.cluster.slurm.site import Site
from sentlm.cluster.slurm.squeue import QueuedJob
from sentlm.sweep.state import batches, work_queue
from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.store import logs, spending
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import MemoryAs, Resources
from sentlm.sweep.store.spending import Hours

DEFAULT_MAX_JOBS = 100
_SMALLEST_LIMIT_WITH_WATCHDOG = 5
"""Under a lower submit limit, its place is needed for workers."""
_MEMORY_FLAG = re.compile(r"--(mem|mem-per-cpu|mem-per-gpu)[= ]")
_SCRIPT_START = re.compile(rf"^{SCRIPT_MARK}(\S+)$", re.MULTILINE)


def worker_request(store: Store, manifest: Manifest, number: int, resources: Resources, size: int | None) -> Request:
    """The request for a batch's array of `size` jobs, or for a single job."""
    return Request(
        slurm=Slurm.of(manifest.profile),
        name=squeue.job_name(store, manifest.sweep, Role.WORKER, number),
        command=job.command(store, manifest, "work", number),
        cwd=manifest.cwd,
        resources=resources,
        size=size,
    )


class SlurmScheduler(Scheduler):
    """It serves one step. It asks squeue once, and then keeps its own account of what it submits and cancels."""

    def __init__(self, store: Store, sweep: str, slurm: Slurm, notes: small_jobs.Notes, polls: int) -> None:
        self._store, self._sweep, self._slurm, self._notes, self._polls = store, sweep, slurm, notes, polls
        self._site = Site(slurm)
        self._arrays_are_refused = False
        self._accepted_small: list[Resources] = []
        """The forms of small job that the site has taken, which are tried first."""

    @cached_property
    def _users(self) -> set[int]:
        return batches.users(self._store, self._sweep)

    @cached_property
    def _queued(self) -> list[QueuedJob]:
        """All the jobs of the sweep's users, since those of other sweeps count against the submit limit."""
        return squeue.of_users(self._slurm, self._users)

    @cached_property
    def _hidden_users(self) -> set[int]:
        return squeue.hidden_users(self._slurm, self._users, self._queued)

    def jobs(self) -> list[Job]:
        return squeue.of_sweep(self._store, self._sweep, self._queued)

    def can_see(self, folder: BatchFolder) -> bool:
        return not self._hidden_users or folder.user not in self._hidden_users

    def reported(self) -> frozenset[Result]:
        return self._notes.reported(self._store, self._sweep, {row.id for row in self._queued})

    def limits(self, runs: Sequence[Launch], batches: Sequence[OpenBatch]) -> Limits:
        kinds = [(open_batch.batch.launch, open_batch.batch.resources) for open_batch in batches]
        for demand in (demand for launch in runs for demand in launch.demands):
            kinds += [(demand.launch, placed) for placed in demand.resources.placed()]
        return Limits(
            room={work_queue.name_for(launch, resources): self._room(resources) for launch, resources in kinds},
            max_jobs={launch.number: launch.manifest.profile.max_jobs or DEFAULT_MAX_JOBS for launch in runs},
            budget_left=spending.left(self._store, self._sweep),
        )

    def _room(self, resources: Resources) -> float:
        if not self._site.knows_partitions_of(resources):  # which is an error only once such a job is submitted
            return float("inf")
        return self._site.room(resources, self._queued)

    def liveness(self, owners: set[Owner]) -> JobLiveness:
        liveness = JobLiveness(self._store, owners, self._slurm)
        if liveness.error:
            raise liveness.error
        return liveness

    def cancel(self, job_ids: Collection[str]) -> None:
        """A job that has started in the meantime is left alone."""
        self._slurm.try_call("scancel", "--state=PENDING", *sorted(job_ids))
        self._queued[:] = [row for row in self._queued if row.id not in job_ids]

    def announce(self, outlook: Outlook) -> None:
        replace(outlook, turn=lease.latest(self._store, self._sweep).number).write(self._store, self._sweep)

    def write_notes(self) -> None:
        """Note which small jobs are waiting, unless the step has failed before squeue answered."""
        if "_queued" in vars(self):
            waiting = {row.id for row in self._queued if not row.started}
            self._notes.followers = [job_id for job_id in self._notes.followers if job_id in waiting]
            self._notes.write(self._store, self._sweep)

    def _add(self, array: str, request: Request) -> None:
        placement = self._site.placement(request.resources)
        ids = [f"{array}_{index}" for index in range(request.size)] if request.size else [array]
        for job_id in ids:
            self._queued.append(QueuedJob(job_id, "PENDING", 0, None, os.getuid(), *placement, "None", request.name))

    # A batch that has ended

    def explain(self, folder: BatchFolder, batch: Batch) -> BatchEnding:
        """From its jobs' logs and, for those that left none, from squeue or sacct."""
        store, array = self._store, folder.job
        if array is None or not array.isdecimal():  # it was never submitted, or not to Slurm
            return BatchEnding(did_work=True)
        written = sorted(path for path in store.logs.glob(f"{array}[_.]*log") if path.name.count(".") == 1)
        worked_on: set[str] = set()
        died: dict[str, str] = {}
        accounted_for, never_worked, cancelled = set(), set(), []
        for path in written:
            facts, text = logs.of_start(path)  # from the last mark of a worker on, so a script's mark in it is later
            starts, ended_by_slurm = _SCRIPT_START.findall(text), ending_in(text)
            cancelled.append(was_cancelled(text))
            if node := facts.get("node"):
                worked_on.add(node)
            if starts:
                never_worked.add(path.stem)
            if starts and not ended_by_slurm:
                died[path.stem] = starts[-1]
            if facts or starts or ended_by_slurm:
                accounted_for.add(path.stem)
        if len(accounted_for) < batch.jobs:  # the others were cancelled as they waited, or their script never ran
            failed = squeue.failed_on(self._slurm, array)
            died |= {job_id: node for job_id, node in failed.items() if job_id not in accounted_for}
        self._count_unmetered(array, never_worked | died.keys(), batch.resources)
        return BatchEnding(
            did_work=folder.did_work,
            was_cancelled=bool(cancelled) and all(cancelled),
            id=array,
            nodes=frozenset([*worked_on, *died.values()]),
            dead_jobs={
                job_id: (node, self._why_dead(job_id)) for job_id, node in died.items() if node not in worked_on
            },
            complaint=f"job {array} did no work. {small_jobs.last_words(store, written[0].stem if written else array)}",
        )

    def _count_unmetered(self, array: str, job_ids: Collection[str], resources: Resources) -> None:
        """Put on record what these jobs held, since they ended before their Python could count it."""
        rate = Hours(resources.cpus * resources.nodes, (resources.gpus or 0) * resources.nodes)
        for job_id, seconds in held_by(self._slurm, array).items() if job_ids else ():
            if job_id in job_ids and seconds:
                with contextlib.suppress(OSError):
                    spending.note(self._store, self._sweep, f"{job_id}-setup", Hours().plus(rate, seconds / 3600))

    def _why_dead(self, job_id: str) -> str:
        said = logs.last_line(self._store.log(job_id))
        if not said:
            return "it left no log, as if the node could not reach the store"
        return "it printed nothing" if said.startswith(SCRIPT_MARK) else said[:300]

    # Workers

    def submit(self, manifest: Manifest, batch: Batch, action: Submit) -> Iterator[tuple[BatchFolder, Batch]]:
        """As arrays no larger than the site allows, each with its follower."""
        followers = 1 if manifest.profile.followers else 0
        left, room = batch.jobs, action.room
        while (size := int(min(left, self._largest_array, room - followers))) > 0:
            try:
                folder, accepted = self._as_many_as_accepted(manifest, replace(batch, jobs=size), action.avoid)
            except Refused as error:
                if left == batch.jobs and batch.before_retry and self._would_accept(manifest, batch.before_retry):
                    raise RetryRefused(str(error), error.said) from None
                raise
            yield folder, accepted
            if followers:
                self._follow_new(manifest, folder, accepted, action.avoid)
            if accepted.jobs < size and not self._arrays_are_refused:
                return
            left -= accepted.jobs
            room -= accepted.jobs + followers

    @property
    def _largest_array(self) -> int:
        return 1 if self._arrays_are_refused else self._site.max_array or 1

    def _would_accept(self, manifest: Manifest, resources: Resources) -> bool:
        request = worker_request(self._store, manifest, 0, self._site.as_asked(resources), None)
        return request.refusal(self._store) is None

    def _as_many_as_accepted(
        self, manifest: Manifest, batch: Batch, avoid: Collection[str]
    ) -> tuple[BatchFolder, Batch]:
        """A limit that could not be read is found by halving, and a ban on arrays by trying a single job."""
        while True:
            as_array = bool(self._site.max_array) and not self._arrays_are_refused
            try:
                return self._submit_batch(manifest, batch, avoid, as_array=as_array), batch
            except NoRoom:
                if batch.jobs == 1:
                    raise
                batch = replace(batch, jobs=batch.jobs // 2)
            except Refused as of_array:
                if not as_array:
                    raise
                single = replace(batch, jobs=1)
                try:
                    folder = self._submit_batch(manifest, single, avoid, as_array=False)
                except NoRoom:
                    raise of_array from None
                self._arrays_are_refused = True
                return folder, single

    def _submit_batch(self, manifest: Manifest, batch: Batch, avoid: Collection[str], *, as_array: bool) -> BatchFolder:
        folder = BatchFolder.create(self._store, self._sweep, batch)
        request = worker_request(
            self._store, manifest, folder.number, batch.resources, batch.jobs if as_array else None
        )
        request = replace(request, exclude=avoid, has_grace_time=self._site.has_grace_time)
        try:
            requests = (replace(request, resources=resources) for resources in self._ways_to_ask(batch))
            request, array = sbatch.submit_first_accepted(self._store, folder.path, requests, known=lambda: folder.job)
        except SchedulerError:
            folder.end()
            raise
        folder.register(array)
        self._add(array, request)
        return folder

    def _ways_to_ask(self, batch: Batch) -> Iterator[Resources]:
        """A retry may be the first job to ask for memory, and the profile then does not say how the site wants it."""
        resources, before = batch.resources, batch.before_retry
        if before is None:
            yield self._site.as_asked(resources)
            return
        ways = [resources]
        raw = [match for flag in resources.sbatch if (match := _MEMORY_FLAG.match(flag))]
        if raw and resources.memory_gb != before.memory_gb:  # it would beat the retry's larger request
            others = [flag for flag in resources.sbatch if not _MEMORY_FLAG.match(flag)]
            ways = [replace(resources, sbatch=others, memory_as=cast(MemoryAs, raw[-1][1]))]
        elif resources.memory_gb and not before.memory_gb:
            ways = self._site.ways_to_ask_for_memory(resources)
        for way in map(self._site.as_asked, ways):
            broken = self._site.broken_limit(way)
            if broken and not self._site.broken_limit(self._site.as_asked(before)):
                raise Refused(broken)
            yield way

    # Small jobs

    def _follow_new(self, manifest: Manifest, folder: BatchFolder, batch: Batch, avoid: tuple[str, ...]) -> None:
        """If the submit limit refuses a new array's follower, one of the array's jobs makes way for it."""
        follower = SubmitSmall(
            role=Role.FOLLOWER, launch=manifest.number, workers=batch.resources, avoid=avoid, batch=folder.number
        )
        with contextlib.suppress(NoRoom):
            self._submit_small(manifest, follower)
            return
        if batch.jobs > 1:
            self.cancel([f"{folder.job}_{batch.jobs - 1}"])
            self.submit_small(manifest, follower)

    def submit_small(self, manifest: Manifest, action: SubmitSmall) -> None:
        if action.role is Role.FOLLOWER:
            with contextlib.suppress(NoRoom):  # a poll is tried next
                self._submit_small(manifest, action)
        elif action.role is Role.WATCHDOG:
            self._submit_watchdog(manifest, action)
        else:
            self._submit_small(manifest, action)

    def _submit_watchdog(self, manifest: Manifest, action: SubmitSmall) -> None:
        """It is a safeguard, so it takes only room that is left over, and the launch goes on without it."""
        small = small_jobs.usable_forms(self._site, manifest.profile, action.workers)[0]
        if self._room(small) < 1 or self._site.room(small) < _SMALLEST_LIMIT_WITH_WATCHDOG:
            return
        # A node that kills every job is always free. If it takes the array and its follower, the watchdog must live.
        avoid = action.avoid or tuple(self._site.next_node(small))
        with contextlib.suppress(NoRoom, Refused):
            self._submit_small(manifest, replace(action, avoid=avoid))

    def _submit_small(self, manifest: Manifest, action: SubmitSmall) -> None:
        store, sweep = self._store, self._sweep
        folder, array = store.followers(sweep), ""
        if action.batch is not None:
            followed = BatchFolder(store, sweep, action.batch)
            workers = (other.id for other in self.jobs() if other.is_worker and other.batch == action.batch)
            folder, array = followed.path, followed.job or squeue.array_of(next(workers))
        request = small_jobs.request_for(store, manifest, action, array=array, polls=self._polls)
        for_report = action.role is Role.LAST and bool(report_folder(manifest))
        forms = small_jobs.usable_forms(self._site, manifest.profile, action.workers, for_report=for_report)
        forms.sort(key=lambda form: form not in self._accepted_small)
        try:
            requests = (replace(request, resources=form) for form in forms)
            request, job_id = sbatch.submit_first_accepted(store, folder, requests)
        except Refused as error:
            raise Refused(error.said, "a follower", "Say under `follower` in the profile where small jobs go") from None
        self._accepted_small.append(request.resources)
        self._add(job_id, request)
        if action.result:
            self._notes.last_jobs.setdefault(action.result.value, []).append(job_id)
        else:
            self._notes.followers.append(job_id)
