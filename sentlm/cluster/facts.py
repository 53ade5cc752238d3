"""What the reconciling step knows when it decides: a sweep's runs, its jobs and the limits on them, as plain values."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property
from itertools import chain

from sentlm.sweep.state import run_order, work_queue
from sentlm.sweep.state.batches import Batch
from sentlm.sweep.state.run_times import RunTimes
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.store.spending import Hours

# Runs


@dataclass(frozen=True, kw_only=True, eq=False)
class Demand:
    """The ready runs of one launch that need the same resources, and so share a work queue."""

    launch: int
    queue: str
    resources: Resources
    runs: list[str]
    units: int
    """How many workers they can keep busy. Siblings count once."""
    before_retry: Resources | None
    """What the profile asks for, if all of them are retries with more memory or time than that."""
    priority: int = 0
    """The highest among them."""


def _size(resources: Resources) -> tuple[float | None, int]:
    return resources.memory_gb, max(placed.time_minutes or 0 for placed in resources.placed())


def _before_retry(manifest: Manifest, run_ids: Sequence[str], resources: Resources) -> Resources | None:
    usual = None
    for run_id in run_ids:
        usual = manifest.runs[run_id][0].resources
        if _size(usual) == _size(resources):
            return None
    return usual


@dataclass(frozen=True, eq=False)
class Launch:
    """One launch of the sweep, as a survey found it."""

    state: State
    passed_on: Set[str] = frozenset()
    """Its runs that belong to a newer launch."""
    closed: str | None = None
    """Why nothing more is submitted for it, if so."""

    @property
    def manifest(self) -> Manifest:
        return self.state.manifest

    @property
    def number(self) -> int:
        return self.state.manifest.number

    @cached_property
    def demands(self) -> list[Demand]:
        queue_of: dict[int, str] = {}  # by the identity of the resources, since most runs share one object
        runs: dict[str, list[str]] = {}
        for run_id, resources in self.state.ready.items():
            if run_id not in self.passed_on:
                if id(resources) not in queue_of:
                    queue_of[id(resources)] = work_queue.name_for(self.number, resources)
                runs.setdefault(queue_of[id(resources)], []).append(run_id)
        return [self._demand(queue, run_ids) for queue, run_ids in runs.items()]

    def _demand(self, queue: str, run_ids: list[str]) -> Demand:
        resources = self.state.ready[run_ids[0]]
        return Demand(
            launch=self.number,
            queue=queue,
            resources=resources,
            runs=run_ids,
            units=run_order.count_units(self.manifest, run_ids),
            before_retry=_before_retry(self.manifest, run_ids, resources),
            priority=max(self._priorities.get(run_id, 0) for run_id in run_ids) if self._priorities else 0,
        )

    @cached_property
    def _priorities(self) -> dict[str, int]:
        return run_order.priorities(self.manifest)

    @cached_property
    def later(self) -> Counter[Block]:
        """How many runs of each block are not ready yet, since they wait for others or for a choice of tuning."""
        return Counter(self.manifest.runs[run_id][0] for run_id in self.state.waiting if run_id not in self.passed_on)

    @cached_property
    def run_times(self) -> RunTimes:
        return RunTimes.of(self.state)

    def blocks_of(self, demand: Demand) -> set[Block]:
        return {self.manifest.runs[run_id][0] for run_id in demand.runs}

    def demand_on(self, queue: str) -> Demand | None:
        return next((demand for demand in self.demands if demand.queue == queue), None)

    def lacks_results(self) -> bool:
        """Whether some run that is still its own is neither done nor withheld."""
        state = self.state
        lacking = chain(state.running, state.ready, state.waiting, state.failed, state.blocked)
        return any(run_id not in self.passed_on for run_id in lacking)

    @property
    def has_work_left(self) -> bool:
        return not self.closed and bool(self.state.running or self.demands)


class Result(StrEnum):
    """How a launch has ended. The name of its last job ends in this."""

    FINISHED = "finished"
    INCOMPLETE = "incomplete"
    """Every run is done but those that have failed or are blocked."""
    OUT_OF_BUDGET = "out-of-budget"
    STOPPED = "stopped"
    """Work is left, and nothing can carry the launch on."""


def report_folder(manifest: Manifest) -> str | None:
    """Where the launch's last job writes the report, if the profile asks for one."""
    asked = manifest.profile.report
    if not asked or manifest.trial:
        return None
    folder = os.path.join("sentlm-report", manifest.sweep) if asked is True else os.path.expanduser(asked)
    return os.path.join(manifest.cwd, folder)


# Jobs


class Role(Enum):
    WORKER = auto()
    FOLLOWER = auto()
    """Takes the reconciling step when its batch has ended."""
    POLL = auto()
    """Takes it after a while, when there is no batch to wait for."""
    WATCHDOG = auto()
    """Takes it after a longer while, in case the others are held or die."""
    LAST = auto()
    """Writes the report, and has the scheduler mail the launch's result."""


class Phase(Enum):
    WAITING = auto()
    STARTED = auto()
    HELD = auto()
    """It could not be launched, and the scheduler will not try again."""
    NEVER_STARTS = auto()
    """It breaks a rule of the site."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One of a sweep's jobs: an element of an array, a small job, or a local worker."""

    id: str
    role: Role = Role.WORKER
    phase: Phase = Phase.STARTED
    batch: int | None = None
    """The batch that it is a worker of, or that it follows."""
    name: str = ""
    state: str = ""
    reason: str = ""
    """These three are the scheduler's own words."""
    explanation: str = ""
    """The reason, with its meaning where that is known."""

    @property
    def started(self) -> bool:
        return self.phase is Phase.STARTED

    @property
    def is_worker(self) -> bool:
        return self.role is Role.WORKER


@dataclass(frozen=True, kw_only=True)
class BatchEnding:
    """What can be seen of a batch that has no job left."""

    did_work: bool
    """Whether one of its workers has made an attempt at a run."""
    was_cancelled: bool = False
    """Whether a person cancelled it."""
    id: str = ""
    """What the scheduler calls it."""
    nodes: frozenset[str] = frozenset()
    """Those on which its jobs started."""
    dead_jobs: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The node and the last words of each job that died before its worker started."""
    complaint: str = ""
    """What to tell the user if the launch stops because it did no work."""


@dataclass(frozen=True, kw_only=True)
class OpenBatch:
    """A batch that has not been marked as ended."""

    number: int
    batch: Batch
    queued: Set[str] = frozenset()
    """The runs that its work queue lists."""
    ending: BatchEnding | None = None
    """Set if none of its jobs is left."""


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Who takes the step."""

    is_a_job: bool = False
    """If not, a person is there to see its errors."""
    batch: int | None = None
    """The batch of which it is a worker."""
    stays: bool = False
    """Whether it is a worker that goes on after the step."""
    polls: int = 0
    """How many polls in a row have come before it."""


@dataclass(frozen=True, kw_only=True)
class Jobs:
    """A sweep's jobs. Those that are about to end, such as the caller, are not among them."""

    live: Sequence[Job] = ()
    batches: Sequence[OpenBatch] = ()
    on_offer: Mapping[str, Set[str]] = field(default_factory=dict)
    """For each demand's queue, the runs that it lists. It has none once workers have gone through the whole list."""
    reported: Set[Result] = frozenset()
    """The results of the newest launch that a last job has told of, or has tried to often enough."""
    caller: Caller = Caller()
    tried: Sequence[object] = ()
    """The actions that this step has taken so far. None is taken twice."""
    was_refused: bool = False
    """Whether the scheduler has refused one of them."""

    def workers_of(self, batch: int) -> list[Job]:
        return [job for job in self.live if job.is_worker and job.batch == batch]

    def waiting(self, *roles: Role) -> list[Job]:
        return [job for job in self.live if job.role in roles and not job.started]


# Limits


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the backend, the site and the budget allow."""

    jobs_can_wait: bool = True
    """Whether jobs can wait in a scheduler's queue, and so carry a launch on. If not, each job is a single worker that
    starts at once, and the caller stays to take every step."""
    room: Mapping[str, float] = field(default_factory=dict)
    """How many more jobs the site or the machine takes, by the name of the work queue for their resources."""
    max_jobs: Mapping[int, int] = field(default_factory=dict)
    """For each launch, the most worker jobs at once."""
    idle_batches: int = 2
    """A launch stops when so many batches in a row have done no work."""
    budget_left: Hours = Hours(math.inf, math.inf)  # noqa: RUF009

    @property
    def out_of_budget(self) -> bool:
        return min(self.budget_left) <= 0

    def room_for(self, launch: int, resources: Resources) -> float:
        return self.room.get(work_queue.name_for(launch, resources), math.inf)
