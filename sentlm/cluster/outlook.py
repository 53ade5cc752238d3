"""The outlook: what a reconciling step tells the worker jobs, so that one survey serves them all.

It is advisory, like the queues that it names: a job that has an old one, or none, serves its batch's own queue and
leaves, and the follower sees to the rest.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from sentlm.cluster.facts import Jobs, Launch, Limits
from sentlm.cluster.matching import Matching
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic


@dataclass(frozen=True)
class Offer:
    """A work queue that has ready runs."""

    queue: str
    resources: Resources
    """What its runs need."""
    priority: float = 0


@dataclass(frozen=True, kw_only=True)
class Outlook:
    offers: list[Offer] = field(default_factory=list)
    fitting: dict[str, list[str]] = field(default_factory=dict)
    """For each batch, by its number, the queues of `offers` that its jobs can serve."""
    started: dict[str, list[str]] = field(default_factory=dict)
    """For each batch, its jobs that are running."""
    lingering: list[str] = field(default_factory=list)
    """The idle jobs that should stay, since runs for them are about to become ready."""
    may_change: bool = False
    """Whether a survey could change what busy jobs should do, or how many there should be."""
    run_seconds: dict[str, float] = field(default_factory=dict)
    """As `RunTimes.estimates`."""
    runs: int = 0
    """How many a survey has to hold in memory."""
    survey_seconds: float = 0.0
    time: float = 0.0
    """When it was made, in seconds since the epoch."""
    turn: int = 0
    """The number of the lease under which it was made."""

    @classmethod
    def read(cls, store: Store, sweep: str) -> "Outlook":
        try:
            return msgspec.convert(atomic.read_json(store.followers(sweep) / "outlook.json"), cls)
        except msgspec.ValidationError:
            return cls()

    def write(self, store: Store, sweep: str) -> None:
        with contextlib.suppress(OSError):
            atomic.write_json(store.followers(sweep) / "outlook.json", self)

    @property
    def queues(self) -> set[str]:
        return {offer.queue for offer in self.offers}


def look_ahead(runs: Sequence[Launch], jobs: Jobs, limits: Limits) -> Outlook:
    """The outlook for a sweep, once `decide` has nothing left to do. It is a pure function of the same facts."""
    matching = Matching(runs, jobs, limits)
    fitting = {batch.number: matching.ready_for(batch) for batch in matching.live_batches}
    demands = dict.fromkeys(demand for demands in fitting.values() for demand in demands)
    has_priorities = len({block.priority for launch in matching.open for block in launch.manifest.experiments}) > 1
    has_budget = min(limits.budget_left) < math.inf
    run_seconds: dict[str, float] = {}
    for launch in reversed(matching.open) if matching.workers else ():
        run_seconds |= {key: seconds for key, seconds in launch.run_times.estimates().items() if seconds >= 1}
    return Outlook(
        offers=[Offer(demand.queue, demand.resources, demand.priority) for demand in demands],
        fitting={str(number): [demand.queue for demand in own] for number, own in fitting.items()},
        started={str(number): [job.id for job in matching.started_of(number)] for number in fitting},
        lingering=list(matching.lingering()),
        may_change=has_priorities or has_budget or any(launch.later for launch in matching.open),
        run_seconds=run_seconds,
        runs=sum(len(launch.manifest.runs) for launch in runs),
    )
