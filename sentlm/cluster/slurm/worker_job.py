"""The life of a worker job: it keeps its slots at work and, when they are done, requeues or makes way."""

import contextlib
import math
import os
import signal
import socket
import time
from dataclasses import replace
from functools import partial

from sentlm.cluster import job
from sentlm.cluster.facts import Role
from sentlm.cluster.meter import Meter
from sentlm.cluster.outlook import Offer
from sentlm.cluster.slurm import allocation, sbatch, squeue
from sentlm.cluster.slurm.commands import Slurm, SlurmError
from sentlm.cluster.slurm.dispatch import Dispatcher
from sentlm.cluster.slurm.liveness import JobLiveness
from sentlm.cluster.slurm.slots import Slots
from sentlm.cluster.slurm.surveys import Surveys
from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.state.outcomes import Outcomes
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker.supervisor import Host, Stop
from sentlm.utils import atomic

_LAST_SURVEY_SECONDS = 3
"""What a survey that is under way gets, when the job must end."""
_BEFORE_ANY_WARNING_SECONDS = 400
"""A job that is stopped with more time left than this was not stopped for its time limit."""


def work(store: Store, sweep: str, number: int) -> int:
    """Be one element of a batch's array, and give the job's exit status."""
    stop = Stop()
    owner, folder = allocation.owner(), BatchFolder(store, sweep, number)
    if (opened := job.open_batch(store, folder)) is None:
        return 0
    manifest, batch = opened

    def save_and_stop() -> None:
        stop.signal = signal.SIGTERM

    jobs = max(batch.jobs, manifest.profile.max_jobs or 1)
    with allocation.metered(store, sweep, owner.job, batch.resources, jobs, save_and_stop) as meter:
        return _WorkerJob(store, manifest, folder, batch, stop).run(meter)


class _WorkerJob:
    def __init__(self, store: Store, manifest: Manifest, folder: BatchFolder, batch: Batch, stop: Stop) -> None:
        self._store, self._manifest, self._folder, self._batch, self._stop = store, manifest, folder, batch, stop
        self._slurm, self._owner = Slurm.of(manifest.profile), allocation.owner()
        self._node = os.environ.get("SLURMD_NODENAME", "")
        self._started = time.monotonic() - allocation.age()
        self._limit_seconds = allocation.limit_seconds(batch.resources, self._slurm)
        self._surveys = Surveys(store, manifest.sweep, self._owner, self._slurm)

    def run(self, meter: Meter) -> int:
        self._start_log()
        if not self._folder.register(squeue.array_of(self._owner.job)):
            logs.say(f"sentlm: job {self._folder.job} has this batch already")
            return 0
        if self._owner.restart:
            self._folder.unmark_leaving(self._owner.job)
        slots = Slots(self._store, self._folder, self._stop, self._host_of)
        dispatcher = Dispatcher(
            self._store,
            self._folder,
            Offer(self._batch.queue, self._batch.needed or self._batch.resources),
            slots,
            self._surveys,
            self._stop,
            job=self._owner.job,
            linger_minutes=self._manifest.profile.linger_minutes,
            memory_gb=allocation.memory_gb(self._batch.resources),
        )
        dispatcher.run()
        slots.close()
        self._surveys.close(_LAST_SURVEY_SECONDS)
        if not launches.cancelled(self._store, self._manifest):
            self._end(dispatcher, is_broken=slots.has_lost_one, is_out_of_budget=meter.is_used_up)
        return job.BROKEN if slots.has_lost_one else 0

    def _end(self, dispatcher: Dispatcher, *, is_broken: bool, is_out_of_budget: bool) -> None:
        shifts = dispatcher.shifts
        if is_out_of_budget:
            logs.say("sentlm: the budget is spent")
            self._leave(always_step=True)
        elif (self._stop or shifts.lacked_time) and dispatcher.has_work_left:
            self._requeue_if_due(progressed=shifts.progressed)
        elif is_broken or shifts.unfit or shifts.node_is_suspect:
            self._move_array_off_bad_nodes()
            if shifts.node_is_suspect and not is_broken:
                self._leave(always_step=True)
        elif self._stop:
            self._folder.mark_leaving(self._owner.job)
        else:
            self._leave()

    def _start_log(self) -> None:
        has_limit = self._limit_seconds < math.inf
        facts: logs.JobFacts = {
            "memory_gb": allocation.memory_gb(self._batch.resources),
            "time_minutes": round(self._limit_seconds / 60) if has_limit else None,
            "host": socket.gethostname(),
            "node": self._node,
            "cluster": self._slurm.cluster,
            "deadline": time.time() + (self._latest_end - time.monotonic() if has_limit else 0),
        }
        logs.mark_job(self._owner.restart, facts)
        atomic.share(self._store.log(self._owner.job))

    @property
    def _latest_end(self) -> float:
        return self._started + self._limit_seconds

    def _host_of(self, slot: int, resources: Resources) -> Host:
        """For a slot that does runs which need these resources. Each but the first gets a log of its own."""
        store, manifest, asked = self._store, self._manifest, self._batch.resources
        host = Host(
            owner=allocation.owner(),
            node=self._node,
            log=store.log(f"{self._owner.job}.{slot}" if slot else self._owner.job),
            liveness=partial(JobLiveness, store, slurm=self._slurm),
            rank_command=sbatch.with_python(resources, job.command(store, manifest, "rank", manifest.number)),
            gpus=allocation.granted(asked).gpu / resources.workers_per_job,
            shares_gpu=resources.workers_per_job > 1,
            across_nodes=sbatch.srun(asked, resources.processes) if resources.nodes > 1 else (),
            memory_gb=allocation.memory_gb(asked),
            started=self._started,
            limit_seconds=self._limit_seconds,
            seconds_left=self._seconds_left,
            warning_seconds=sbatch.warning_seconds(asked) + 65,  # Slurm may warn a minute early
        )
        if slot:
            job.log_to(store, host.log.stem)
        return host

    def _in_queue(self) -> squeue.QueuedJob | None:
        """This start of this job, if the queue has it running."""
        me = (self._owner.job, self._owner.restart, "RUNNING")
        rows = squeue.jobs(self._slurm, f"--jobs={self._owner.job}")
        return next((row for row in rows if (row.id, row.restart, row.state) == me), None)

    def _seconds_left(self) -> float:
        with contextlib.suppress(SlurmError):
            row = self._in_queue()
            if row and row.seconds_left is not None:
                return row.seconds_left
        return self._latest_end - time.monotonic()

    def _move_array_off_bad_nodes(self) -> None:
        """A node on which jobs end at once is always free, and would take the array's waiting jobs one by one."""
        store, sweep = self._store, self._manifest.sweep
        outcomes = Outcomes(store, self._manifest)
        health = outcomes.health()
        to_avoid = {node for node, verdict in health.bad_nodes.items() if verdict.others_succeed}
        if self._node in health.suspect_nodes.values():
            if self._has_other_nodes({*to_avoid, self._node}):
                to_avoid.add(self._node)
            else:
                outcomes.stop_for_good(self._node)
        with contextlib.suppress(SlurmError):
            name = squeue.job_name(store, sweep, Role.WORKER, self._folder.number)
            array = squeue.named(self._slurm, name) if to_avoid else []
            if waiting := [other.id for other in array if not other.started]:
                excluded = sbatch.excluding(self._batch.resources, to_avoid)
                self._slurm.call("scontrol", "update", f"JobId={','.join(waiting)}", f"ExcNodeList={excluded}")

    def _has_other_nodes(self, nodes: set[str]) -> bool:
        """Whether the site would take such a job without these nodes. A refusal for another reason does not count."""
        from sentlm.cluster.slurm.scheduler import worker_request

        request = worker_request(self._store, self._manifest, 0, self._batch.resources, None)
        return not replace(request, exclude=nodes).refusal(self._store) or bool(request.refusal(self._store))

    def _leave(self, *, always_step: bool = False) -> None:
        """Take no more runs. The last of an array to leave takes the follower's step, which spares that one's wait."""
        self._folder.mark_leaving(self._owner.job)
        running = self._surveys.outlook.started.get(str(self._folder.number), ())
        if self._manifest.profile.followers and (always_step or self._folder.leaving.issuperset(running)):
            self._surveys.take_last_step()

    def _requeue_if_due(self, *, progressed: bool) -> None:
        """At a time limit, requeue only after progress. Otherwise the next step decides, and can give more time.

        A job that started with less time than it asked for would keep that limit, so a new one takes its place.
        """
        is_terminated = self._stop.signal == signal.SIGTERM
        try:
            is_running = self._in_queue() is not None
        except SlurmError:
            if is_terminated:  # to exit now could forfeit a preemption's requeue, and to requeue could undo a cancel
                time.sleep(300)
            return
        if not is_running:
            return
        was_shortened = self._limit_seconds < (self._batch.resources.time_minutes or 0) * 60
        is_early = self._seconds_left() > _BEFORE_ANY_WARNING_SECONDS
        if is_terminated or (not was_shortened and (progressed or is_early)):
            logs.say("sentlm: requeueing")
            self._slurm.try_call("scontrol", "requeue", self._owner.job)
        elif was_shortened or not self._stop:
            self._leave(always_step=True)
