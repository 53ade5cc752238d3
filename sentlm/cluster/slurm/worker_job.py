"""The life of a worker job: it starts its workers and, when they end, requeues or makes way."""

import contextlib
import math
import os
import signal
import socket
import time
import traceback
from collections.abc import Callable
from functools import partial

from sentlm.cluster import job
from sentlm.cluster.facts import Job, Role
from sentlm.cluster.job import BROKEN, EXHAUSTED, STOPPED_AFTER_PROGRESS
from sentlm.cluster.meter import Meter
from sentlm.cluster.slurm import allocation, sbatch, squeue
from sentlm.cluster.slurm.commands import Slurm, SlurmError, Unanswered
from sentlm.cluster.slurm.liveness import JobLiveness
from sentlm.errors import InputError
from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.state.outcomes import Outcomes
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.guard import die_with_parent
from sentlm.sweep.worker.supervisor import Host, Stop
from sentlm.utils import atomic

_BEFORE_ANY_WARNING_SECONDS = 400
"""A job that is stopped with more time left than this was not stopped for its time limit."""


def work(store: Store, sweep: str, number: int) -> int:
    """Be one element of a batch's array, and give the job's exit status."""
    stop = Stop()
    owner, folder = allocation.owner(), BatchFolder(store, sweep, number)
    if (opened := job.open_batch(store, folder)) is None:
        return EXHAUSTED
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
        self._seconds = (batch.resources.time_minutes or 0) * 60
        self._latest_end = time.monotonic() + (self._seconds or math.inf)

    def run(self, meter: Meter) -> int:
        self._start_log()
        if not self._folder.register(squeue.array_of(self._owner.job)):
            logs.say(f"sentlm: job {self._folder.job} has this batch already")
            return EXHAUSTED
        if self._owner.restart:
            self._folder.unmark_leaving(self._owner.job)
        slots = self._batch.resources.workers_per_job
        codes = [self._work(0)] if slots == 1 else _side_by_side(self._work, slots, self._stop)
        if launches.cancelled(self._store, self._manifest):
            pass
        elif meter.is_used_up:
            logs.say("sentlm: the budget is spent")
            self._leave(may_step=True)
        elif self._stop and set(codes) != {EXHAUSTED}:
            self._requeue_if_due(progressed=STOPPED_AFTER_PROGRESS in codes)
        elif EXHAUSTED in codes and BROKEN not in codes:
            self._leave(may_step=not self._stop)
        else:
            self._move_array_off_bad_nodes()
        return BROKEN if BROKEN in codes else 0

    def _start_log(self) -> None:
        facts: logs.JobFacts = {
            "memory_gb": allocation.memory_gb(self._batch.resources),
            "host": socket.gethostname(),
            "node": self._node,
            "cluster": self._slurm.cluster,
            "deadline": float(os.environ.get("SLURM_JOB_END_TIME") or time.time() + self._seconds),  # 22.05 has none
        }
        logs.mark_job(self._owner.restart, facts)
        atomic.share(self._store.log(self._owner.job))

    def _work(self, slot: int) -> int:
        store, manifest, resources = self._store, self._manifest, self._batch.resources
        host = Host(
            owner=allocation.owner(),
            node=self._node,
            log=store.log(f"{self._owner.job}.{slot}" if slot else self._owner.job),
            liveness=partial(JobLiveness, store, slurm=self._slurm),
            rank_command=sbatch.with_python(resources, job.command(store, manifest, "rank", manifest.number)),
            gpus=allocation.granted(resources).gpu / resources.workers_per_job,
            shares_gpu=resources.workers_per_job > 1,
            across_nodes=sbatch.srun(resources, resources.processes) if resources.nodes > 1 else (),
            memory_gb=allocation.memory_gb(resources),
            seconds_left=self._seconds_left,
            warning_seconds=sbatch.warning_seconds(resources.time_minutes) + 65,  # Slurm may warn a minute early
        )
        if slot:
            job.log_to(store, host.log.stem)
        return job.work(store, manifest, self._folder, self._batch, host, self._stop)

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

    def _array_and_followers(self) -> list[Job] | None:
        """The jobs of this batch and those that follow it. None if Slurm cannot be asked."""
        store, sweep = self._store, self._manifest.sweep
        names = [squeue.job_name(store, sweep, role, self._folder.number) for role in (Role.WORKER, Role.FOLLOWER)]
        for _ in range(10):
            try:
                return squeue.of_sweep(store, sweep, squeue.named(self._slurm, *names))
            except Unanswered:
                time.sleep(5)
            except SlurmError:
                break
        return None

    def _move_array_off_bad_nodes(self) -> None:
        """A node on which jobs end at once is always free, and would take the array's waiting jobs one by one."""
        bad_nodes = Outcomes(self._store, self._manifest).health().bad_nodes
        to_avoid = [node for node, verdict in bad_nodes.items() if verdict.others_succeed]
        jobs = self._array_and_followers() if to_avoid else None
        if waiting := [other.id for other in jobs or () if other.is_worker and not other.started]:
            excluded = sbatch.excluding(self._batch.resources, to_avoid)
            self._slurm.try_call("scontrol", "update", f"JobId={','.join(waiting)}", f"ExcNodeList={excluded}")

    def _leave(self, *, may_step: bool) -> None:
        """Cancel the array's waiting jobs, which would find nothing to do. The last to leave takes the follower's step.

        That spares the next stage the follower's wait in the queue. It also makes up for a follower that is gone: a
        controller that crashes forgets the jobs of its last seconds, and a submitter can be killed half-way.
        """
        self._folder.mark_leaving(self._owner.job)
        if (jobs := self._array_and_followers()) is None:
            return
        array = [other for other in jobs if other.is_worker]
        if any(other.state == "PENDING" for other in array):
            self._slurm.try_call("scancel", "--state=PENDING", squeue.array_of(self._owner.job))
        if not self._manifest.profile.followers:
            return
        is_last = self._folder.leaving.issuperset(other.id for other in array if other.started)
        has_follower = len(array) < len(jobs)
        try:
            taken = self._folder.path / "step-taken"  # workers that end together all find themselves the last
            ends_the_array = is_last and may_step and atomic.create(taken, b"")
            if ends_the_array or not (has_follower or atomic.exists(taken)):
                from sentlm.cluster.slurm.step import take_step

                step = take_step(self._store, self._manifest.sweep, self._owner, self._slurm)
                logs.say(f"sentlm: submitted {step.submitted or 'nothing'}")
        except (InputError, OSError) as error:
            logs.say(f"sentlm: could not submit the next jobs: {error}")

    def _requeue_if_due(self, *, progressed: bool) -> None:
        """At a time limit, requeue only after progress. Otherwise the follower decides, and can give more time."""
        is_terminated = self._stop.signal == signal.SIGTERM
        try:
            is_running = self._in_queue() is not None
        except SlurmError:
            if is_terminated:  # to exit now could forfeit a preemption's requeue, and to requeue could undo a cancel
                time.sleep(300)
            return
        if is_running and (progressed or is_terminated or self._seconds_left() > _BEFORE_ANY_WARNING_SECONDS):
            logs.say("sentlm: requeueing")
            self._slurm.try_call("scontrol", "requeue", self._owner.job)


def _side_by_side(be_a_worker: Callable[[int], int], count: int, stop: Stop) -> list[int]:
    """Run several workers in one job, spread over its GPUs, and give their exit statuses."""
    devices = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
    parent = os.getpid()
    running = set()
    for slot in range(count):
        if (pid := os.fork()) == 0:
            code = BROKEN
            try:
                die_with_parent(parent)
                if devices:
                    os.environ["CUDA_VISIBLE_DEVICES"] = devices[slot % len(devices)]
                code = be_a_worker(slot)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(code)
        running.add(pid)
    codes = []
    passed_on = 0
    while running:
        if stop.signal != passed_on:
            passed_on = stop.signal
            for pid in running:
                os.kill(pid, passed_on)
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid in running:
            running.remove(pid)
            code = os.waitstatus_to_exitcode(status)
            codes.append(BROKEN if code < 0 else code)  # below zero, a signal ended it
        else:
            time.sleep(0.1)
    return codes
