"""The decisions of a launch: what to submit, cancel, close and avoid.

`decide` is a pure function of the facts, and the same for every backend. It gives the actions of the first rule that
has any. `reconcile` carries them out, brings the facts up to date and asks again, until there is nothing to do.
`outlook.look_ahead`, which is as pure, then says what the jobs that are running should do.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sentlm.cluster.facts import Demand, Job, Jobs, Launch, Limits, OpenBatch, Phase, Result, Role, report_folder
from sentlm.cluster.matching import Matching
from sentlm.sweep.state.handover import wanted
from sentlm.sweep.state.health import describe_gpu_fault
from sentlm.sweep.store.settings import Resources

MAX_BLIND_POLLS = 200
"""How often polls look again at runs whose owner cannot be asked after."""
TIGHT_ROOM = 20
"""With room for fewer jobs than this, the submit limit counts as tight."""
UNTIMED_RUN_MINUTES = 60
"""What a run is taken to cost a budget until one of its experiment has finished."""


@dataclass(frozen=True)
class Cancel:
    """Cancel jobs that have not started."""

    jobs: tuple[str, ...]


@dataclass(frozen=True)
class EndBatch:
    """Mark a batch as ended, and add the verdict on it to its launch's outcomes."""

    batch: int
    verdict: Literal["worked", "idle", "excused"] | None = None


@dataclass(frozen=True)
class Close:
    """Submit nothing more for a launch."""

    launch: int
    why: Literal["cancelled", "no-progress", "out-of-budget"]
    message: str


@dataclass(frozen=True)
class FailRetries:
    """Record that these runs have failed, since the site gives them no more memory or time."""

    demand: Demand
    said: str


@dataclass(frozen=True)
class Enqueue:
    """Publish a new version of a work queue, with these runs."""

    demand: Demand


@dataclass(frozen=True)
class Submit:
    """Submit up to so many worker jobs for a queue, and their followers, in no more than `room` jobs in all."""

    demand: Demand
    jobs: int
    room: float
    avoid: tuple[str, ...]
    """The nodes to exclude."""
    resources: Resources
    """Those of the demand, in one of its placements."""


@dataclass(frozen=True, kw_only=True)
class SubmitSmall:
    """Submit a follower, a poll, the watchdog or the last job."""

    role: Role
    launch: int
    workers: Resources
    """Resources that the site is known to take, in case it refuses a smaller job."""
    avoid: tuple[str, ...] = ()
    batch: int | None = None
    """The one that a follower waits for."""
    result: Result | None = None
    """The one that a last job tells of."""


Action = Cancel | EndBatch | Close | FailRetries | Enqueue | Submit | SubmitSmall


def decide(runs: Sequence[Launch], jobs: Jobs, limits: Limits) -> list[Action]:
    """The next actions for a sweep whose launches, newest first, are `runs`. Empty when the step is over."""
    for rule in _Rules(runs, jobs, limits).in_order():
        if actions := [action for action in rule() if action not in jobs.tried]:
            return actions
    return []


def _cancel(jobs: Iterable[Job]) -> Iterator[Action]:
    if waiting := tuple(job.id for job in jobs if not job.started):
        yield Cancel(waiting)


class _Rules(Matching):
    """Each method that yields actions is one rule. A rule may assume that those before it have nothing left to do."""

    def in_order(self) -> list[Callable[[], Iterable[Action]]]:
        if self.is_better_left_to_the_follower():
            return [self.cancel_held_jobs, self.cancel_needless_workers, self.refresh_queues, self.keep_watchdog]
        if self.jobs.caller.batch is not None and not all(map(self.has_followers, self.open)):  # it may not submit
            return [self.cancel_needless_workers, self.refresh_queues]
        return [
            self.cancel_held_jobs,
            self.end_a_batch,
            self.cancel_superseded_jobs,
            self.fail_retries_that_never_start,
            self.cancel_needless_workers,
            *([self.wind_down] if self.limits.out_of_budget else [self.submit_workers, self.refresh_queues]),
            *([self.cancel_needless_followers, self.carry_on] if self.limits.jobs_can_wait else [self.stop_if_stuck]),
        ]

    def is_better_left_to_the_follower(self) -> bool:
        """Under a tight submit limit, a worker that is about to end would find less room than its follower will."""
        mine = next((batch for batch in self.jobs.batches if batch.number == self.jobs.caller.batch), None)
        if mine is None or self.jobs.caller.stays or not self.launches:
            return False
        return self.has_follower(mine) and self.limits.room_for(mine.batch.launch, mine.batch.resources) < TIGHT_ROOM

    def has_follower(self, batch: OpenBatch) -> bool:
        return any(job.batch == batch.number for job in self.jobs.waiting(Role.FOLLOWER))

    # Clearing up

    def cancel_held_jobs(self) -> Iterator[Action]:
        """Their batch then ends, and its runs are submitted again."""
        yield from _cancel(job for job in self.jobs.live if job.phase is Phase.HELD)

    def end_a_batch(self) -> Iterator[Action]:
        """One at a time, since the verdict on one bears on the next. It closes a launch whose jobs do no work."""
        ended = next((batch for batch in self.jobs.batches if batch.ending), None)
        if ended is None or ended.ending is None:
            return
        ending, launch = ended.ending, self.by_number.get(ended.batch.launch)
        if launch is None or launch.closed or self.limits.out_of_budget:  # which may be why its jobs did nothing
            yield EndBatch(ended.number)
            return
        demand, health = launch.demand_on(ended.batch.queue), launch.state.health
        if demand and ending.was_cancelled:
            yield Close(launch.number, "cancelled", f"job {ending.id} was cancelled")
            yield EndBatch(ended.number)
        elif ending.did_work or not demand or ended.batch.last_run not in demand.runs:
            yield EndBatch(ended.number, "worked")  # or others did its work
        elif health.excuses(ending.nodes, [ending.id]):
            yield EndBatch(ended.number, "excused")
        else:
            if health.idle_batches + 1 >= self.limits.idle_batches:
                yield Close(launch.number, "no-progress", ending.complaint)
            yield EndBatch(ended.number, "idle")

    def cancel_superseded_jobs(self) -> Iterator[Action]:
        """Those that wait for runs that have all passed to a launch with other code or resources."""
        if not self.open:
            return
        newest = self.open[0]
        for batch in self.live_batches:
            if not self.works_like(batch, newest) and batch.queued <= wanted(newest.manifest):
                yield from _cancel(self.jobs.workers_of(batch.number))

    def fail_retries_that_never_start(self) -> Iterator[Action]:
        """A cap of the site that could not be read shows only in the reason for which the jobs wait."""
        for batch in self.live_batches:
            launch, workers = self.by_number.get(batch.batch.launch), self.jobs.workers_of(batch.number)
            if launch and batch.batch.before_retry and all(job.phase is Phase.NEVER_STARTS for job in workers):
                yield from _cancel(workers)
                if (demand := launch.demand_on(batch.batch.queue)) and demand.before_retry:
                    yield FailRetries(demand, workers[0].reason)

    def cancel_needless_workers(self) -> Iterator[Action]:
        """Waiting jobs keep their place in the scheduler's queue, as far as ready or later runs could use them.

        They give way to ready runs that no job can do, if max_jobs leaves no room for one.
        """
        are_in_the_way = any(
            self.share_of_max_jobs(launch, 1) < 1 and not any(self.serves(batch, demand) for batch in self.live_batches)
            for launch in self.open
            for demand in launch.demands
        )
        for batch in self.live_batches:
            if any(launch.number == batch.batch.launch for launch in self.open):
                ready = sum(self.jobs_filled_by(demand) for demand in self.ready_for(batch))
                useful = ready + (0 if are_in_the_way else math.ceil(self.later_for(batch)))
                yield from _cancel([job for job in self.jobs.workers_of(batch.number) if not job.started][useful:])

    def wind_down(self) -> Iterator[Action]:
        """The budget is spent. The launches are closed once the workers that had started have saved and ended."""
        if self.workers:
            yield from _cancel(self.workers)
        else:
            yield from (Close(launch.number, "out-of-budget", "the budget was spent") for launch in self.unfinished)

    # Workers

    def submit_workers(self) -> Iterator[Action]:
        """For one queue and placement at a time, with its share of the room.

        The newest launch goes first, in it the highest priority, and in that the smallest need.
        """
        tried = [action for action in self.jobs.tried if isinstance(action, Submit)]
        uncovered = self.jobs_needed()
        for launch in self.open:
            needs = [
                (jobs, demand, self.long_enough(launch, demand, placed))
                for demand in launch.demands
                for placed, jobs in zip(demand.resources.placed(), uncovered[demand], strict=True)
                if jobs
            ]
            needs = [
                (jobs, demand, resources)
                for jobs, demand, resources in needs
                if not any((done.demand.queue, done.resources) == (demand.queue, resources) for done in tried)
            ]
            needs.sort(key=lambda need: (-need[1].priority, need[0]))
            for index, (needed, demand, resources) in enumerate(needs):
                queues_left = sum(other.priority == demand.priority for _, other, _ in needs[index:])
                followers = 1 if self.has_followers(launch) else 0
                room = self.share_of_room(demand, resources, queues_left, least=1 + followers)
                allowed = min(self.share_of_max_jobs(launch, queues_left), self.jobs_in_budget(launch, demand))
                if (jobs := min(needed, allowed, room - followers)) >= 1:
                    yield Enqueue(demand)
                    yield Submit(demand, int(jobs), room, tuple(launch.state.health.bad_nodes), resources)
                    return

    def long_enough(self, launch: Launch, demand: Demand, placed: Resources) -> Resources:
        """A job that may start with less time must still have enough for a run that cannot save."""
        if not (placed.min_time_minutes and placed.time_minutes):
            return placed
        unsaved = [launch.run_times.seconds(block) for block in launch.blocks_of(demand) if not block.saves]
        if not any(unsaved):
            return placed
        return placed.with_time_for(min(math.ceil(max(unsaved) * 1.2 / 60) + 1, placed.time_minutes))

    def jobs_in_budget(self, launch: Launch, demand: Demand) -> float:
        """How many more jobs the budget lets finish a run each. With more, it could be spent before any run ends."""
        if min(self.limits.budget_left) == math.inf:
            return math.inf
        resources, is_local = demand.resources, not self.limits.jobs_can_wait
        untimed = min(UNTIMED_RUN_MINUTES, resources.time_minutes or math.inf, resources.run_minutes or math.inf) * 60
        hours = max(launch.run_times.seconds(block) or untimed for block in launch.blocks_of(demand)) / 3600
        gpus = int(is_local) if resources.gpus is None else resources.gpus
        held = (resources.cpus * resources.nodes, gpus * resources.nodes)
        paid_for = min(
            left / (hours * amount) for left, amount in zip(self.limits.budget_left, held, strict=True) if amount
        )
        if paid_for == math.inf:
            return math.inf
        each = resources.workers_per_job if is_local else 1
        serving = sum(len(self.jobs.workers_of(one.number)) for one in self.live_batches if self.serves(one, demand))
        return max(math.floor(paid_for) * each - len(self.workers), each - serving)

    def share_of_max_jobs(self, launch: Launch, queues_left: int) -> float:
        """The jobs of an earlier launch count against this one's limit only if they have some of its runs."""
        if launch.number not in self.limits.max_jobs:
            return math.inf
        free = self.limits.max_jobs[launch.number]
        for batch in self.live_batches:
            if batch.batch.launch == launch.number or self.shares_runs(batch, launch):
                free -= len(self.jobs.workers_of(batch.number))
        return math.ceil(free / queues_left)

    def shares_runs(self, batch: OpenBatch, launch: Launch) -> bool:
        if not batch.queued.isdisjoint(launch.manifest.runs):
            return True
        own = self.by_number.get(batch.batch.launch)  # its jobs may have gone on to other queues
        return own is not None and not own.demands and any(self.serves(batch, demand) for demand in launch.demands)

    def share_of_room(self, demand: Demand, resources: Resources, queues_left: int, *, least: int) -> float:
        """`least` is the room that one worker takes."""
        placed = next(placed for placed in demand.resources.placed() if placed.fits_in(resources))
        room = self.limits.room_for(demand.launch, placed)
        if room < math.inf:
            room = max(room // queues_left, min(room, least))
        if self.limits.jobs_can_wait and not any(job.is_worker for job in self.jobs.live):
            room = max(room, least)  # with no worker at all, let the scheduler say whether there is room
        return room

    def refresh_queues(self) -> Iterator[Action]:
        """Show the workers that are there the runs that have become ready, even where no job can be added."""
        for launch in self.open:
            for demand in launch.demands:
                on_offer = self.jobs.on_offer.get(demand.queue, frozenset())
                is_served = any(self.serves(batch, demand) for batch in self.live_batches)
                if is_served and not all(run_id in on_offer for run_id in demand.runs):
                    yield Enqueue(demand)

    def stop_if_stuck(self) -> Iterator[Action]:
        """Where jobs cannot wait, ready runs with no worker mean that the machine has no usable GPU for them."""
        for launch in self.unfinished:
            if launch.demands and not self.workers:
                one_of_each_error = {fault.message: fault for fault in launch.state.health.gpu_faults}
                faults = " ".join(f"{describe_gpu_fault(fault)}." for fault in one_of_each_error.values())
                yield Close(launch.number, "no-progress", f"too few GPUs are usable: {faults}")

    # The small jobs that carry a launch on

    def has_followers(self, launch: Launch) -> bool:
        return self.limits.jobs_can_wait and launch.manifest.profile.followers

    def small_job(
        self, role: Role, launch: Launch | None = None, batch: OpenBatch | None = None, result: Result | None = None
    ) -> SubmitSmall:
        """By default it runs the code of the newest launch that has work left."""
        launch = launch or (self.unfinished or self.launches)[0]
        like = batch or next(iter(self.live_batches or self.jobs.batches), None)
        return SubmitSmall(
            role=role,
            launch=launch.number,
            workers=like.batch.resources if like else launch.manifest.blocks[0].resources,
            avoid=tuple(self.launches[0].state.health.bad_nodes),
            batch=batch.number if batch else None,
            result=result,
        )

    def cancel_needless_followers(self) -> Iterator[Action]:
        if self.jobs.was_refused and self.jobs.caller.is_a_job:
            return  # they may fare better than this job
        followed = {batch.number for batch in self.live_batches if self.launches}
        yield from _cancel(job for job in self.jobs.waiting(Role.FOLLOWER) if job.batch not in followed)
        if not self.unfinished:
            yield from _cancel(self.jobs.waiting(Role.POLL))

    def carry_on(self) -> Iterator[Action]:
        """See to it that some job takes the step again or, if none usefully can, that the user hears of the end."""
        if followers := [action for action in self.followers_and_polls() if action not in self.jobs.tried]:
            yield from followers
            return
        result = None if self.goes_on() else self.result_to_tell()
        is_being_told = any(job.role is Role.LAST and job.name.endswith(f".{result}") for job in self.jobs.live)
        if result and not is_being_told:
            yield self.small_job(Role.LAST, self.launch_to_tell_of(), result=result)
        elif (result or self.goes_on()) and self.has_followers((self.unfinished or self.launches)[0]):
            yield from self.keep_watchdog()
        else:
            yield from _cancel(self.jobs.waiting(Role.WATCHDOG))

    def followers_and_polls(self) -> Iterator[Action]:
        if not self.unfinished or not self.has_followers(self.unfinished[0]):
            return
        unfollowed = (batch for batch in self.live_batches if not self.has_follower(batch))
        followers = [self.small_job(Role.FOLLOWER, batch=batch) for batch in unfollowed]
        if untried := [action for action in followers if action not in self.jobs.tried]:
            yield from untried
        elif not self.jobs.waiting(Role.FOLLOWER, Role.POLL) and self.is_worth_polling(self.unfinished[0]):
            yield self.small_job(Role.POLL)

    def is_worth_polling(self, launch: Launch) -> bool:
        """Another sweep's job may hold runs that this one needs, or there was no room."""
        state = launch.state
        only_unknown_owners = not state.ready and state.unsure == state.running.keys()
        return not self.jobs.was_refused and not (only_unknown_owners and self.jobs.caller.polls >= MAX_BLIND_POLLS)

    def goes_on(self) -> bool:
        """Whether more work can be expected without a new command."""
        if not self.unfinished:
            return False
        if self.workers:
            return any(job.phase is not Phase.NEVER_STARTS for job in self.workers)
        if self.jobs.waiting(Role.FOLLOWER, Role.POLL):
            return True
        return not self.has_followers(self.unfinished[0]) and not self.jobs.was_refused  # `--wait` takes the steps

    def result_to_tell(self) -> Result | None:
        """None if the profile asks for no word of it, or the user has had it, or is there to see the error."""
        if not self.launches or (self.jobs.was_refused and not self.jobs.caller.is_a_job):
            return None
        told = self.launch_to_tell_of()
        if told.closed == "cancelled":
            return None
        if self.unfinished or any(launch.closed == "no-progress" for launch in self.launches):
            result = Result.STOPPED
        elif self.limits.out_of_budget and any(launch.lacks_results() for launch in self.launches if launch.closed):
            result = Result.OUT_OF_BUDGET
        else:
            is_complete = told.state.is_complete and not any(launch.lacks_results() for launch in self.launches)
            result = Result.FINISHED if is_complete else Result.INCOMPLETE
        is_wanted = told.manifest.profile.mail or (report_folder(told.manifest) and result is not Result.STOPPED)
        return result if is_wanted and result not in self.jobs.reported else None

    def launch_to_tell_of(self) -> Launch:
        """The newest, unless that is a trial beside the whole sweep."""
        return next((launch for launch in self.launches if not launch.manifest.trial), self.launches[0])

    def keep_watchdog(self) -> Iterator[Action]:
        profile = (self.unfinished or self.launches)[0].manifest.profile
        if profile.watchdog_minutes != 0 and not self.jobs.waiting(Role.WATCHDOG):
            yield self.small_job(Role.WATCHDOG)
