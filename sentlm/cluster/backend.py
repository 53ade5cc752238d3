"""The interface of a place where a launch runs. `launch.backend_for` chooses one, from the profile.

A `Backend` answers the commands. Its `Scheduler` holds one sweep's jobs while the reconciling step changes them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from sentlm.cluster.decide import Submit, SubmitSmall
from sentlm.cluster.facts import BatchEnding, Job, Launch, Limits, OpenBatch, Phase, Result, Role
from sentlm.cluster.outlook import Outlook
from sentlm.errors import InputError
from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.state.claims import Liveness
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import launches
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Profile, Resources


class SchedulerError(InputError):
    """A command of the scheduler failed."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said
        """The scheduler's own words."""


class NoRoom(SchedulerError):
    """A job was refused because of the number of jobs."""


class RetryRefused(SchedulerError):
    """A retry was refused for its larger memory or time, since the site takes the same job without that."""


class Scheduler(ABC):
    """One sweep's jobs, kept up to date as a step submits and cancels."""

    @abstractmethod
    def jobs(self) -> list[Job]: ...

    @abstractmethod
    def can_see(self, folder: BatchFolder) -> bool:
        """Whether `jobs` has all of this batch's jobs, so that it has ended if there are none."""

    @abstractmethod
    def explain(self, folder: BatchFolder, batch: Batch) -> BatchEnding:
        """What can be seen of a batch that has no job left."""

    @abstractmethod
    def limits(self, runs: Sequence[Launch], batches: Sequence[OpenBatch]) -> Limits: ...

    @abstractmethod
    def liveness(self, owners: set[Owner]) -> Liveness: ...

    @abstractmethod
    def submit(self, manifest: Manifest, batch: Batch, action: Submit) -> Iterator[tuple[BatchFolder, Batch]]:
        """Submit as many of the batch's jobs as are taken, in one batch or several, and give each as it goes in."""

    @abstractmethod
    def cancel(self, job_ids: Collection[str]) -> None: ...

    def submit_small(self, manifest: Manifest, action: SubmitSmall) -> None:
        """Asked only of a scheduler whose jobs can wait."""
        raise NotImplementedError

    def announce(self, outlook: Outlook) -> None:
        """Put the outlook where the jobs find it. Asked only of a scheduler whose jobs can wait."""
        raise NotImplementedError

    def reported(self) -> frozenset[Result]:
        """As `Jobs.reported`."""
        return frozenset()


@dataclass
class Step:
    """What came of one reconciling step."""

    state: State | None = None
    """Of the newest launch."""
    submitted: list[tuple[str, int]] = field(default_factory=list)
    """The id and the size of each new batch."""
    stuck: bool = False
    """Work is left, and the submit limit leaves no room for a job that would see to it."""
    no_room: str = ""
    """The site's words, if its submit limit kept every worker out."""
    doubts: list[str] = field(default_factory=list)
    """After a launch's first step: the limits of the site that its later jobs seem to break."""


@dataclass(kw_only=True)
class Listing:
    """The answer to one question to the scheduler about a sweep and some claims."""

    liveness: Liveness
    jobs: list[Job] = field(default_factory=list)
    error: InputError | None = None
    """Why the scheduler could not be asked."""
    hidden_users: set[int] = field(default_factory=set)
    """Those with open batches whose jobs the site hides."""


class LastJob(NamedTuple):
    """The latest job that was to write a launch's report."""

    id: str
    wrote_report: bool | None
    """None until it has come to its end."""
    last_words: str


@dataclass
class LaunchStatus:
    """A launch as it stands."""

    state: State
    jobs: list[Job]
    """The sweep's jobs, without the watchdog."""
    closure: dict[str, str] | None
    error: InputError | None
    watchdog: Job | None = None
    hidden_users: set[int] = field(default_factory=set)
    notice: str = ""
    """Why the launch's own jobs have not carried it on."""
    last_job: LastJob | None = None

    @property
    def workers(self) -> list[Job]:
        return [job for job in self.jobs if job.is_worker]

    @property
    def cannot_start(self) -> bool:
        """Whether every worker waits for a reason that will not pass."""
        return bool(self.workers) and all(job.phase is Phase.NEVER_STARTS for job in self.workers)


class Backend(ABC):
    """The place where the launches of one profile run."""

    jobs_outlive_the_command: ClassVar[bool]

    def __init__(self, store: Store, profile: Profile) -> None:
        self.store, self.profile = store, profile

    @property
    def name(self) -> str:
        """Equal for two backends that submit to the same place."""
        return self.profile.backend

    def require(self) -> None:  # noqa: B027
        """Raise `InputError` if nothing can be launched from here."""

    def require_accepted(self, manifest: Manifest) -> None:  # noqa: B027
        """Raise `InputError` if a launch would take over from an earlier one, and its own jobs would be refused."""

    def fit(self, resources: Resources) -> Resources:
        """The resources, inside the site's limits."""
        return resources

    @abstractmethod
    def why_no_gpus(self, manifest: Manifest) -> str | None:
        """Why no job of this launch will have a GPU, or None if one will."""

    @abstractmethod
    def liveness(self, owners: set[Owner]) -> Liveness:
        """It asks a scheduler only if some owner is a job."""

    @abstractmethod
    def listing(self, sweep: str, owners: set[Owner]) -> Listing: ...

    def status(self, manifest: Manifest, surveyor: Surveyor | None = None) -> LaunchStatus:
        """A launch as it stands, from the store and one question to the scheduler. It changes nothing."""
        listings = []

        def ask(owners: set[Owner]) -> Liveness:
            listings.append(self.listing(manifest.sweep, owners))
            return listings[0].liveness

        state = (surveyor or Surveyor(self.store)).survey(manifest, ask)
        [listing] = listings
        return LaunchStatus(
            state=state,
            jobs=[job for job in listing.jobs if job.role is not Role.WATCHDOG],
            closure=launches.closure(self.store, manifest.sweep, manifest.number),
            error=listing.error,
            watchdog=next((job for job in listing.jobs if job.role is Role.WATCHDOG), None),
            hidden_users=listing.hidden_users,
        )

    @abstractmethod
    def start(self, name: str, manifest: Manifest, *, will_wait: bool) -> Step | None:
        """Submit a recorded launch's first jobs. None where nothing runs until `wait` is called."""

    @abstractmethod
    def wait(self, manifest: Manifest, show: Callable[[State], None]) -> LaunchStatus:
        """Take the reconciling step whenever it is due, until nothing more will happen."""

    @abstractmethod
    def pause_between_queries(self, waited: float) -> float:
        """The seconds between two looks at a launch that has been watched for so many."""

    @abstractmethod
    def cancel(self, sweep: str) -> int:
        """Cancel the jobs of a sweep whose launches are closed, and count them."""

    def checks(self, kinds: Mapping[str, Resources]) -> Iterable[tuple[str, str, bool]]:
        """For `doctor`: the subject and the text of each finding about these kinds of job, and whether it is good."""
        return ()
