"""The life of a worker job: start its workers, and when they end, requeue or make way."""

import contextlib
import math
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial

from sentlm.cluster import queue, sbatch, slurm_commands
from sentlm.cluster.flags import cluster_of
from sentlm.cluster.meter import Meter, metering_job
from sentlm.cluster.queue import Job, Queue
from sentlm.errors import InputError
from sentlm.sweep.state import nodes, work_list
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.store import launches, logs, thawed_code
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.claim_loop import Worker
from sentlm.sweep.worker.guard import die_with_parent
from sentlm.sweep.worker.ranks import THREAD_VARIABLES
from sentlm.sweep.worker.supervisor import Host, Stop
from sentlm.utils import atomic

EXHAUSTED, BROKEN, STOPPED, STOPPED_AFTER_PROGRESS = 0, 1, 3, 4
"""A worker's exit status: no run was left to take, it raised, or it was told to stop."""
_BEFORE_ANY_WARNING_SECONDS = 400
"""A job that is stopped with more time left than this was not stopped for its time limit."""


def slurm_owner() -> Owner:
    """This process, as a part of its job. An element goes by array_index: its plain id can mean the whole array."""
    environment = os.environ
    if "SLURM_JOB_ID" not in environment:
        sys.exit("sentlm: Slurm's variables did not reach the job's Python. Let `run_inside` pass on its environment.")
    array, index = environment.get("SLURM_ARRAY_JOB_ID"), environment.get("SLURM_ARRAY_TASK_ID")
    job = f"{array}_{index}" if array and index else environment["SLURM_JOB_ID"]
    return Owner.me(job, int(environment.get("SLURM_RESTART_COUNT", 0)))


def enter(store: Store, manifest: Manifest) -> None:
    """Give this process the folder and the code of the launch."""
    os.chdir(manifest.cwd if os.path.isdir(manifest.cwd) else store.root)
    thawed_code.thaw(store, manifest.code, manifest.modules)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _work(
    store: Store, manifest: Manifest, folder: BatchFolder, batch: RunBatch, host: Host, stop: Stop, place: float
) -> int:
    threads = max(1, batch.resources.cpus // batch.resources.workers_per_job)
    for name in THREAD_VARIABLES:
        os.environ[name] = str(threads)
    worker = Worker(store, manifest, folder, batch, host, stop)
    if worker.run(place):
        return EXHAUSTED
    return STOPPED_AFTER_PROGRESS if worker.progressed else STOPPED


def _open(store: Store, sweep: str, number: int) -> tuple[Manifest, BatchFolder, RunBatch] | None:
    folder = BatchFolder(store, sweep, number)
    if (found := work_list.outline(store, folder)) is None:
        logs.mark_job(0, {})
        logs.say("sentlm: this batch was given up before the job started")
        return None
    manifest, batch = found
    enter(store, manifest)
    return manifest, folder, batch


def work_here(store: Store, sweep: str, number: int, index: int, parent: int) -> int:
    """One worker of the local pool."""
    stop = Stop()
    die_with_parent(parent)
    owner = Owner.me()
    _write_to(store, owner.name)
    if (found := _open(store, sweep, number)) is None:
        return EXHAUSTED
    manifest, folder, batch = found
    logs.mark_job(0, {"memory_gb": batch.resources.memory_gb})
    host = Host(
        owner=owner,
        log=store.log(owner.name),
        liveness=partial(Queue, store),
        rank_command=sbatch.entry(store, manifest, "rank", manifest.number),
        memory_gb=batch.resources.memory_gb,
    )
    return _work(store, manifest, folder, batch, host, stop, index / batch.spread)


def _write_to(store: Store, name: str) -> None:
    atomic.make_folder(store.logs)
    descriptor = os.open(store.log(name), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)
    atomic.share(store.log(name))


def _own_job(owner: Owner) -> Job | None:
    """This start of this job, if the queue has it running."""
    found = queue.jobs(f"--jobs={owner.job}")
    return next(
        (job for job in found if (job.id, job.restart, job.state) == (owner.job, owner.restart, "RUNNING")), None
    )


def _granted_gb(batch: RunBatch) -> float | None:
    if batch.resources.memory_gb:
        return float(batch.resources.memory_gb)
    by_cpus = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or by_cpus
    return megabytes / 1024 if megabytes else None


def work_on_slurm(store: Store, sweep: str, number: int) -> int:
    """One element of an array."""
    stop = Stop()
    owner = slurm_owner()
    if (found := _open(store, sweep, number)) is None:
        return EXHAUSTED
    manifest, folder, batch = found

    def save_and_stop() -> None:
        stop.signal = signal.SIGTERM

    jobs = max(batch.spread, manifest.profile.max_jobs or 1)
    with metering_job(store, sweep, owner.job, batch.resources, jobs, save_and_stop) as meter:
        return _work_in_job(store, manifest, folder, batch, stop, meter)


def _work_in_job(
    store: Store, manifest: Manifest, folder: BatchFolder, batch: RunBatch, stop: Stop, meter: Meter
) -> int:
    owner = slurm_owner()
    resources = batch.resources
    array, _, index = owner.job.partition("_")
    node = os.environ.get("SLURMD_NODENAME", "")
    seconds = (resources.time_minutes or 0) * 60
    cluster = cluster_of(manifest.profile)
    facts: logs.JobFacts = {"memory_gb": _granted_gb(batch), "host": socket.gethostname(), "node": node}
    deadline = float(os.environ.get("SLURM_JOB_END_TIME") or time.time() + seconds)  # Slurm 22.05 does not say
    logs.mark_job(owner.restart, {**facts, "cluster": cluster, "deadline": deadline})
    atomic.share(store.log(owner.job))
    if not folder.register(array):
        logs.say(f"sentlm: job {folder.job} has this batch already")
        return EXHAUSTED
    latest_end = time.monotonic() + (seconds or math.inf)

    def seconds_left() -> float:
        with contextlib.suppress(slurm_commands.SlurmError):
            job = _own_job(owner)
            if job and job.seconds_left is not None:
                return job.seconds_left
        return latest_end - time.monotonic()

    def work(slot: int) -> int:
        rank_command = sbatch.entry(store, manifest, "rank", manifest.number)
        host = Host(
            owner=slurm_owner(),
            node=node,
            log=store.log(f"{owner.job}.{slot}" if slot else owner.job),
            liveness=partial(Queue, store),
            rank_command=sbatch.with_python(resources, rank_command),
            across_nodes=sbatch.srun(resources, resources.processes) if resources.nodes > 1 else (),
            memory_gb=_granted_gb(batch),
            seconds_left=seconds_left,
            warning_seconds=sbatch.warning_seconds(resources.time_minutes) + 65,  # Slurm may warn a minute early
        )
        if slot:
            _write_to(store, host.log.stem)
        place = (batch.first + int(index or 0) + slot / resources.workers_per_job) / batch.spread
        return _work(store, manifest, folder, batch, host, stop, place)

    with slurm_commands.on_cluster(cluster):
        count = resources.workers_per_job
        codes = [work(0)] if count == 1 else _side_by_side(work, count, stop)
        if launches.cancelled(store, manifest):
            return BROKEN if BROKEN in codes else 0
        if meter.is_used_up:
            logs.say("sentlm: the budget is spent")
            _leave(store, manifest, folder, owner, may_step=True)
        elif stop and set(codes) != {EXHAUSTED}:
            _after_stop(owner, stop, seconds_left, progressed=STOPPED_AFTER_PROGRESS in codes)
        elif EXHAUSTED in codes and BROKEN not in codes:
            _leave(store, manifest, folder, owner, may_step=not stop)
        else:
            _move_array_off_bad_nodes(store, manifest, folder, batch)
    return BROKEN if BROKEN in codes else 0


def _array_and_follower(store: Store, folder: BatchFolder) -> tuple[list[Job], list[Job]] | None:
    """The jobs of this batch and its followers. None if Slurm cannot be asked."""
    name = f"{sbatch.prefix(store, folder.sweep)}{folder.number}"
    for _ in range(10):
        try:
            found = queue.named(name, f"{name}.next")
        except slurm_commands.Unanswered:
            time.sleep(5)
        except slurm_commands.SlurmError:
            break
        else:
            return [job for job in found if job.name == name], [job for job in found if job.name != name]
    return None


def _move_array_off_bad_nodes(store: Store, manifest: Manifest, folder: BatchFolder, batch: RunBatch) -> None:
    """A node on which jobs end at once is always free, and would take the array's waiting jobs one after another."""
    bad = nodes.bad_nodes(store, manifest)
    elsewhere_works = [node for node, each in bad.items() if each.others_succeed]
    found = _array_and_follower(store, folder) if elsewhere_works else None
    if found is None:
        return
    array, _ = found
    waiting = [job.id for job in array if not job.started]
    if waiting:
        excluded = sbatch.excluding(batch.resources, elsewhere_works)
        slurm_commands.try_call("scontrol", "update", f"JobId={','.join(waiting)}", f"ExcNodeList={excluded}")


def _leave(store: Store, manifest: Manifest, folder: BatchFolder, owner: Owner, *, may_step: bool) -> None:
    """Cancel the array's waiting jobs, which would find nothing to do. The last to leave takes the follower's step.

    That spares the next stage the follower's wait in the queue. It also mends the chain if the follower is gone: a
    controller that crashes forgets the jobs of its last seconds, and a submitter can be killed half-way.
    """
    with contextlib.suppress(OSError):
        (folder.path / f"left.{owner.job}").touch()
    if (found := _array_and_follower(store, folder)) is None:
        return
    array, followers = found
    if any(job.state == "PENDING" for job in array):
        slurm_commands.try_call("scancel", "--state=PENDING", owner.job.partition("_")[0])
    leaving = {name.removeprefix("left.") for name in atomic.names(folder.path) if name.startswith("left.")}
    is_last = all(job.id in leaving for job in array if job.started)
    if not manifest.profile.followers:
        return
    try:
        taken = folder.path / "step-taken"  # workers that end together all find themselves the last
        ends_the_array = is_last and may_step and atomic.create(taken, b"")
        if ends_the_array or not (followers or atomic.exists(taken)):
            from sentlm.cluster.reconcile import reconcile

            submission = reconcile(store, manifest.sweep, owner, leaving=leaving)
            logs.say(f"sentlm: submitted {submission.submitted or 'nothing'}")
    except (InputError, OSError) as error:
        logs.say(f"sentlm: could not take the follower's step: {error}")


def _after_stop(owner: Owner, stop: Stop, seconds_left: Callable[[], float], *, progressed: bool) -> None:
    """Requeue at a time limit only after progress. Otherwise the follower decides, and can give more time."""
    try:
        job = _own_job(owner)
    except slurm_commands.SlurmError:
        if stop.signal == signal.SIGTERM:  # to exit now could forfeit a preemption's requeue; to requeue, undo a cancel
            time.sleep(300)
        return
    if job and (progressed or stop.signal == signal.SIGTERM or seconds_left() > _BEFORE_ANY_WARNING_SECONDS):
        logs.say("sentlm: requeueing")
        slurm_commands.try_call("scontrol", "requeue", owner.job)


def _side_by_side(work: Callable[[int], int], count: int, stop: Stop) -> list[int]:
    """Several workers in one job, spread over its GPUs."""
    devices = [each for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if each]
    parent = os.getpid()
    running = set()
    for slot in range(count):
        if (pid := os.fork()) == 0:
            code = BROKEN
            try:
                die_with_parent(parent)
                if devices:
                    os.environ["CUDA_VISIBLE_DEVICES"] = devices[slot % len(devices)]
                code = work(slot)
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
