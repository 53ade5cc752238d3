"""Which of a sweep's jobs can do which of its runs, now or later. Like the decisions that rest on it, it is pure."""

import math
from collections.abc import Iterator, Sequence

from sentlm.cluster.facts import Demand, Job, Jobs, Launch, Limits, OpenBatch
from sentlm.sweep.state.handover import alike
from sentlm.sweep.store.settings import Resources


class Matching:
    """The facts of one step, with the questions that set its jobs against its runs."""

    def __init__(self, runs: Sequence[Launch], jobs: Jobs, limits: Limits) -> None:
        self.launches, self.jobs, self.limits = runs, jobs, limits
        self.by_number = {launch.number: launch for launch in runs}
        self.open = [launch for launch in runs if not launch.closed]
        self.unfinished = [launch for launch in runs if launch.has_work_left]
        self.live_batches = [batch for batch in jobs.batches if jobs.workers_of(batch.number)]
        self.workers = [job for batch in self.live_batches for job in jobs.workers_of(batch.number)]
        self.busy = {owner.name for launch in runs for owner in launch.state.running.values()}

    def works_like(self, batch: OpenBatch, launch: Launch) -> bool:
        """Whether a batch's jobs would do a run just as those of this launch would."""
        own = self.by_number.get(batch.batch.launch)
        return own is not None and alike(own.manifest, launch.manifest)

    def can_do(self, batch: OpenBatch, launch: Launch, resources: Resources) -> bool:
        """Whether a batch's jobs may take a launch's runs that need these resources. A local worker has one queue."""
        if not (self.limits.jobs_can_wait and self.works_like(batch, launch)):
            return False
        own, other = self.by_number[batch.batch.launch].manifest, launch.manifest
        starts_alike = (own.cwd, own.python, own.modules) == (other.cwd, other.python, other.modules)
        return starts_alike and resources.fits_in(batch.batch.resources)

    def serves(self, batch: OpenBatch, demand: Demand) -> bool:
        return batch.batch.queue == demand.queue or self.can_do(batch, self.by_number[demand.launch], demand.resources)

    def ready_for(self, batch: OpenBatch) -> list[Demand]:
        return [demand for launch in self.open for demand in launch.demands if self.serves(batch, demand)]

    def later_for(self, batch: OpenBatch) -> float:
        """How many of a batch's jobs the runs that are not ready yet would fill."""
        return sum(
            count / block.resources.workers_per_job
            for launch in self.open
            for block, count in launch.later.items()
            if self.can_do(batch, launch, block.resources)
        )

    def jobs_filled_by(self, demand: Demand) -> int:
        return math.ceil(demand.units / (demand.resources.workers_per_job if self.limits.jobs_can_wait else 1))

    def jobs_needed(self) -> dict[Demand, list[int]]:
        """For each demand and each of its placements, the jobs that it would keep busy beyond those that are free.

        A free job counts for one demand: its own if that needs it. One that waits counts only in its placement, since
        the other placements are there in case it does not start.
        """
        demands = [demand for launch in self.open for demand in launch.demands]
        demands.sort(key=lambda demand: -demand.priority)
        needed = {demand: [self.jobs_filled_by(demand)] * len(demand.resources.placed()) for demand in demands}
        for batch in self.live_batches:
            free = [job for job in self.jobs.workers_of(batch.number) if job.id not in self.busy]
            started, waiting = sum(job.started for job in free), sum(not job.started for job in free)
            served = (demand for demand in demands if self.serves(batch, demand))
            for demand in sorted(served, key=lambda demand: demand.queue != batch.batch.queue):
                taken = min(started, max(needed[demand]))
                started -= taken
                needed[demand] = [max(jobs - taken, 0) for jobs in needed[demand]]
                fitting = [placed.fits_in(batch.batch.resources) for placed in demand.resources.placed()]
                for index in (index for index, fits in enumerate(fitting) if fits):
                    taken = min(waiting, needed[demand][index])
                    waiting -= taken
                    needed[demand][index] -= taken
        return needed

    def started_of(self, batch: int) -> list[Job]:
        return [job for job in self.jobs.workers_of(batch) if job.started]

    def lingering(self) -> Iterator[str]:
        """The idle jobs for which later runs are left over, when the busy jobs that will come free have had theirs.

        None stays unless some job is at work, since the runs that are waited for could be hours away.
        """
        started = [batch for batch in self.live_batches if self.started_of(batch.number)]
        if not (self.busy or any(map(self.ready_for, started))):
            return
        spoken_for = {
            batch.number: sum(job.id in self.busy for job in self.started_of(batch.number)) for batch in started
        }
        for batch in started:
            later = self.later_for(batch)
            rivals = [other.number for other in started if batch.batch.resources.fits_in(other.batch.resources)]
            for job in self.started_of(batch.number):
                if job.id not in self.busy and later > sum(spoken_for[number] for number in rivals):
                    spoken_for[batch.number] += 1
                    yield job.id
