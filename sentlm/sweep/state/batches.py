"""A batch: jobs that were submitted together for one work queue. On Slurm it is a job array."""

import contextlib
import os
from dataclasses import dataclass

import msgspec

from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic


@dataclass(frozen=True, kw_only=True)
class Batch:
    launch: int
    queue: str
    """The name of the work queue that it was submitted for. On Slurm its jobs also serve any other that fits."""
    resources: Resources
    """Those of its jobs, in one placement."""
    needed: Resources | None = None
    """Those that the runs of its queue need, with all their placements."""
    jobs: int = 1
    last_run: str = ""
    """The last of the runs that were ready when it was submitted. While that one is ready, its jobs have work."""
    before_retry: Resources | None = None
    """What the profile asks for, if the batch is for retries with more memory or time than that."""


class BatchFolder:
    """A batch in the store, with the marks that its jobs leave."""

    def __init__(self, store: Store, sweep: str, number: int) -> None:
        self.sweep, self.number = sweep, number
        self.path = store.batch(sweep, number)
        self._batch = self.path / "batch.json"
        self._job = self.path / "job.json"
        self._ended = self.path / "ended.json"

    @classmethod
    def create(cls, store: Store, sweep: str, batch: Batch) -> "BatchFolder":
        number = max(atomic.numbers(store.batches(sweep)), default=0)
        while True:
            number += 1
            folder = cls(store, sweep, number)
            if not folder.has_ended and atomic.create_json(folder._batch, batch):
                return folder

    def load(self) -> Batch | None:
        """None if it has ended, or is not in today's form."""
        try:
            return msgspec.convert(atomic.read_json(self._batch), Batch)
        except msgspec.ValidationError:
            return None

    @property
    def job(self) -> str | None:
        """The backend's id for its jobs: that of the array, or the name of the local pool's process."""
        return atomic.read_json(self._job)

    def register(self, job: str) -> bool:
        """Record that id. False if another has the batch, as after a submit whose reply was lost."""
        if self.job is None:
            atomic.create_json(self._job, job)
        return self.job == job

    @property
    def user(self) -> int:
        """Who submitted it, in a store that a lab shares."""
        return atomic.retried(os.stat)(self.path).st_uid

    def mark_working(self, worker: str) -> None:
        """Say that a worker has claimed a run. The mark is made first, so that it is there if the worker is killed."""
        atomic.write(self.path / f"working.{worker}", b"")

    def unmark_working(self, worker: str) -> None:
        """Take that back, for a worker that ends with no attempt on record."""
        with contextlib.suppress(OSError):
            atomic.remove(self.path / f"working.{worker}")

    @property
    def did_work(self) -> bool:
        return any(name.startswith("working.") for name in atomic.names(self.path))

    def mark_leaving(self, job: str) -> None:
        """Say that a job will take no more runs, though the scheduler lists it for a moment longer."""
        with contextlib.suppress(OSError):
            (self.path / f"left.{job}").touch()

    def unmark_leaving(self, job: str) -> None:
        """Take that back, for a job that was requeued as it left."""
        with contextlib.suppress(OSError):
            atomic.remove(self.path / f"left.{job}")

    @property
    def leaving(self) -> set[str]:
        return {name.removeprefix("left.") for name in atomic.names(self.path) if name.startswith("left.")}

    def end(self) -> None:
        """Say that no job of it is left."""
        atomic.write_json(self._ended, {})
        atomic.remove(self._batch)

    @property
    def has_ended(self) -> bool:
        return atomic.exists(self._ended)


def every_folder(store: Store, sweep: str) -> list[BatchFolder]:
    return [BatchFolder(store, sweep, number) for number in atomic.numbers(store.batches(sweep))]


def open_batches(store: Store, sweep: str) -> list[tuple[BatchFolder, Batch]]:
    """The batches that have not ended, oldest first."""
    loaded = ((folder, folder.load()) for folder in every_folder(store, sweep))
    return [(folder, batch) for folder, batch in loaded if batch]


def users(store: Store, sweep: str) -> set[int]:
    """All who have submitted for a sweep."""
    return {folder.user for folder in every_folder(store, sweep)}
