"""The outlook: what a reconciling step tells the worker jobs, so that one survey serves them all.

`decide.look_ahead` makes it. It is advisory, like the queues that it names: a job that has an old one, or none, serves
its batch's own queue and leaves, and the follower sees to the rest.
"""

import contextlib
from dataclasses import dataclass, field

import msgspec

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
