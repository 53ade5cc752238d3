"""One step's view of the queue, which it keeps up to date as it submits and cancels."""

import os
from collections.abc import Collection, Iterable

from sentlm.cluster import queue, sbatch, slurm_commands
from sentlm.cluster.queue import Job
from sentlm.cluster.sbatch import Request
from sentlm.cluster.site import Site
from sentlm.sweep.state import run_batches
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources


class SweepJobs:
    def __init__(self, store: Store, sweep: str, site: Site, leaving: Collection[str]) -> None:
        """The jobs in `leaving` are about to end: they count against limits, but nothing can be expected of them."""
        self._site, self._leaving = site, leaving
        self._prefix, self._watchdog = sbatch.prefix(store, sweep), sbatch.watchdog_name(store, sweep)
        users = run_batches.users(store, sweep)
        self._all = queue.of_users(users)
        self.hidden_users = queue.hidden_users(users, self._all)

    def every(self) -> list[Job]:
        names = (self._prefix, self._watchdog)
        return [job for job in self._all if job.name.startswith(names) and job.id not in self._leaving]

    def named(self, suffix: object) -> list[Job]:
        """By the end of their name: a batch's number for its workers."""
        name = f"{self._prefix}{suffix}"
        return [job for job in self._all if job.name == name and job.id not in self._leaving]

    def waiting(self, suffix: object) -> list[Job]:
        return [job for job in self.named(suffix) if not job.started]

    def followers(self) -> list[Job]:
        """Those that have not started."""
        return [job for job in self.every() if job.name.endswith((".next", ".poll")) and not job.started]

    def watchdogs(self) -> list[Job]:
        return [job for job in self.every() if job.name == self._watchdog and not job.started]

    def room(self, resources: Resources) -> float:
        return self._site.room(resources, self._all)

    def add(self, array: str, request: Request) -> None:
        place = self._site.placement(request.resources)
        ids = [f"{array}_{index}" for index in range(request.size)] if request.size else [array]
        self._all += [Job(each, "PENDING", 0, None, os.getuid(), *place, "None", request.name) for each in ids]

    def cancel(self, jobs: Iterable[Job]) -> None:
        """Cancel waiting jobs. One that has started in the meantime is left alone."""
        ids = {job.id for job in jobs}
        if ids:
            slurm_commands.try_call("scancel", "--state=PENDING", *sorted(ids))
            self._all = [job for job in self._all if job.id not in ids]
