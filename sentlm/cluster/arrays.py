"""Submits the workers of a batch in a form that the site takes."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

from sentlm.cluster import sbatch
from sentlm.cluster.chain import Chain
from sentlm.cluster.sbatch import OverLimit, Refused, Request
from sentlm.cluster.site import Site
from sentlm.cluster.slurm_commands import SlurmError
from sentlm.cluster.sweep_jobs import SweepJobs
from sentlm.sweep.state import work_list
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import MemoryAs, Resources

_MEMORY_FLAG = re.compile(r"--(mem|mem-per-cpu|mem-per-gpu)[= ]")


class Array(NamedTuple):
    """A batch that has jobs in the queue."""

    folder: BatchFolder
    batch: RunBatch
    job: str


def worker_request(store: Store, manifest: Manifest, batch: RunBatch, number: int, *, array: bool = True) -> Request:
    return Request(
        name=f"{sbatch.prefix(store, manifest.sweep)}{number}",
        command=sbatch.entry(store, manifest, "work", number),
        cwd=manifest.cwd,
        resources=batch.resources,
        size=batch.jobs if array else None,
    )


def jobs_for(batch: RunBatch) -> int:
    """The most jobs that a batch can keep busy."""
    return math.ceil(len(batch.units) / batch.resources.workers_per_job)


def before_retry(manifest: Manifest, batch: RunBatch) -> Resources | None:
    """What the profile asks for, if all of this batch's runs are retries with more memory or time than that."""
    blocks = {manifest.runs[run_id][0] for run_id in batch.runs()}
    size = (batch.resources.memory_gb, batch.resources.time_minutes)
    if any((block.resources.memory_gb, block.resources.time_minutes) == size for block in blocks):
        return None
    return blocks.pop().resources


class ArraySubmitter:
    def __init__(self, store: Store, site: Site, jobs: SweepJobs, chain: Chain) -> None:
        self._store, self._site, self._jobs, self._chain = store, site, jobs, chain
        self._arrays_are_refused = False
        self.submitted: list[Array] = []
        self.over_limit: OverLimit | None = None
        """The last refusal for the number of jobs."""

    def submit(self, manifest: Manifest, batch: RunBatch, jobs: int, kinds_left: int, exclude: Collection[str]) -> None:
        """Submit up to `jobs` workers, as arrays that each have a follower. Other kinds get their share of the room."""
        with_follower = manifest.profile.followers
        follower_slots = 1 if with_follower else 0
        slots = self._jobs.room(batch.resources)
        if slots < math.inf:
            slots = max(slots // kinds_left, min(slots, 1 + follower_slots))
        if not any(job.is_worker for job in self._jobs.every()):
            slots = max(slots, 1 + follower_slots)  # with no worker at all, let Slurm say whether there is room
        spread = int(min(jobs, max(slots - follower_slots, 1)))
        max_array = self._site.max_array or 1
        done = 0
        while True:
            largest = 1 if self._arrays_are_refused else max_array
            size = int(min(jobs - done, largest, slots - follower_slots))
            if size <= 0:
                return
            array = self._as_many_as_accepted(manifest, replace(batch, jobs=size, first=done, spread=spread), exclude)
            if array is None:
                return
            self.submitted.append(array)
            if with_follower:
                self._chain.follow(manifest, array.folder, array.job, batch.resources, spare=array.batch.jobs)
            if array.batch.jobs < size and not self._arrays_are_refused:
                return
            done += array.batch.jobs
            slots -= array.batch.jobs + follower_slots

    def _as_many_as_accepted(self, manifest: Manifest, batch: RunBatch, exclude: Collection[str]) -> Array | None:
        """A limit that could not be read is found by halving, and a ban on arrays by trying a single job."""
        while batch.jobs:
            as_array = bool(self._site.max_array) and not self._arrays_are_refused
            try:
                return self._submit(manifest, batch, exclude, as_array=as_array)
            except OverLimit as error:
                self.over_limit = error
                batch = replace(batch, jobs=batch.jobs // 2)
            except Refused as error:
                if not as_array:
                    raise
                try:
                    single = self._submit(manifest, replace(batch, jobs=1), exclude, as_array=False)
                except Refused as of_single:
                    raise of_single from error
                except OverLimit:
                    raise error from None
                self._arrays_are_refused = True
                return single
        return None

    def _ways_to_ask(self, manifest: Manifest, batch: RunBatch) -> Iterator[Resources]:
        """A retry may be the first job to ask for memory, and the profile then does not say how the site wants it."""
        resources = batch.resources
        before = before_retry(manifest, batch)
        if before is None:
            yield self._site.as_asked(resources)
            return
        ways = [resources]
        raw = [found for flag in resources.sbatch if (found := _MEMORY_FLAG.match(flag))]
        if raw and resources.memory_gb != before.memory_gb:  # it would beat the retry's larger request
            others = [flag for flag in resources.sbatch if not _MEMORY_FLAG.match(flag)]
            ways = [replace(resources, sbatch=others, memory_as=cast(MemoryAs, raw[-1][1]))]
        elif resources.memory_gb and not before.memory_gb and resources.memory_as == "mem":
            ways.append(replace(resources, memory_as="mem-per-cpu"))
            if self._site.memory_goes_by_cpus(resources):
                ways.append(replace(resources, memory_as="cpus"))
        for way in map(self._site.as_asked, ways):
            broken = self._site.broken_limit(way)
            if broken and not self._site.broken_limit(self._site.as_asked(before)):
                raise Refused(broken)
            yield way

    def _submit(self, manifest: Manifest, batch: RunBatch, exclude: Collection[str], *, as_array: bool) -> Array:
        folder = work_list.create(self._store, manifest, batch)
        request = worker_request(self._store, manifest, batch, folder.number, array=as_array)
        request.has_grace_time = self._site.has_grace_time
        try:
            request, job = sbatch.submit_first_accepted(
                self._store,
                folder.path,
                (replace(request, resources=each, exclude=exclude) for each in self._ways_to_ask(manifest, batch)),
                known=lambda: folder.job,
            )
        except SlurmError:
            folder.end()
            raise
        folder.register(job)
        self._jobs.add(job, request)
        return Array(folder, batch, folder.job or job)
