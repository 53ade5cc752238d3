"""The worker: it claims each free run of its queue, has it done, and records what came of it."""

import contextlib
import os
import random
import time
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from enum import Enum
from typing import TYPE_CHECKING

from sentlm.sweep.state import causes, health, retry
from sentlm.sweep.state.batches import BatchFolder
from sentlm.sweep.state.claims import Liveness, close_dead, ending_of_dead, with_progress
from sentlm.sweep.state.handover import Handover
from sentlm.sweep.state.health import Health, Kind, Outcome
from sentlm.sweep.state.outcomes import Outcomes
from sentlm.sweep.state.work_list import PlannedRun, WorkList
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store import artifacts, attempts, launches, logs, results
from sentlm.sweep.store.attempts import Attempt, Ending, Owner
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker.messages import AssignedRun, Assignment, Finished, OneByOne, Setup
from sentlm.sweep.worker.queue_walk import QueueWalk, Visit
from sentlm.sweep.worker.recorder import Claim, Recorder
from sentlm.sweep.worker.supervisor import Supervisor
from sentlm.utils import atomic

if TYPE_CHECKING:  # it brings in the survey and tuning, which a local worker does without
    from sentlm.sweep.worker.lookahead import Lookahead

_POLL_SECONDS = 2.0
_RUNS_THAT_PROVE_A_NODE_BAD = 2
"""So many that failed on it must have succeeded elsewhere. Until then it may only have met a bad corner of the grid."""


class _NoClaim(Enum):
    BUSY = "another worker holds it"
    NOT_MINE = "it is done, has failed for good, or needs another job"


@dataclass
class Shift:
    """What came of a worker's going through its queue once."""

    attempted: bool = False
    progressed: bool = False
    """Whether it finished a run, or saved one at a new step."""
    was_cut_short: bool = False
    """By a signal."""
    was_cancelled: bool = False
    yielded: bool = False
    """To a queue of higher priority."""
    lacked_time: bool = False
    """Whether it stopped at a run that would not fit in its job's time."""
    unfit: bool = False
    """Whether its GPU or its node cannot do the work."""
    node_is_suspect: bool = False
    """Whether it leaves runs to other nodes, since they keep failing on its own."""

    def __or__(self, other: "Shift") -> "Shift":
        return Shift(*map(max, astuple(self), astuple(other)))


class Worker:
    """Goes through one queue until nothing is left to claim. A slot of a Slurm job has one for each that it serves."""

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        folder: BatchFolder,
        queue: str,
        resources: Resources,
        supervisor: Supervisor,
        lookahead: "Lookahead | None" = None,
    ) -> None:
        """`manifest` is the queue's outline, and `resources` are what its runs need."""
        host, stop = supervisor.host, supervisor.stop
        self._store, self._manifest, self._folder, self._queue_name = store, manifest, folder, queue
        self._resources, self._host, self._stop = resources, host, stop
        self._supervisor, self._lookahead = supervisor, lookahead
        self._chance = random.Random(str(host.owner))
        self._queue = WorkQueue(store, manifest.sweep, queue)
        self._queue.refresh()
        self._walk = QueueWalk(store, self._queue, self, self._chance)
        self._setups = {block: Setup.of(manifest, block.target, resources) for block in manifest.blocks}
        self._recorder = Recorder(store, manifest, resources, host, stopping=lambda: bool(stop))
        self._outcomes = Outcomes(store, manifest)
        self._handover = Handover(store, manifest)

        # What other processes have put in the store, as of the last poll.
        self._next_poll = 0.0
        self._health = Health()
        self._stopped: set[Block] = set()
        """The blocks that are stopped, or that are left to other nodes."""
        self._upstream: dict[str, Result | None] = {}
        """The upstream runs that were checked since then. None for one that cannot be built on."""

        self._dead: dict[Owner, Liveness] = {}
        self._succeeded_at: set[Block] = set()
        """The blocks of which this worker has finished a run."""
        self._one_by_one: set[Block] = set()
        """The blocks whose siblings cannot be done together."""
        self._failures_in_a_row = 0
        """Those that may be its node's fault."""
        self._sampled: set[int] = set()
        """The blocks of which it has drawn runs at random, by their index."""
        self._is_sampling = False
        self._unfit: str | None = None
        """Why this worker's GPU or node cannot do the work."""
        self._name = f"{host.owner.name}.{host.owner.pid}"
        self._has_claimed = self._has_recorded = False
        self._was_requeued = bool(host.owner.restart)
        self._shift = Shift()
        self._should_yield: Callable[[], bool] = lambda: False

    def run(self, *, closing_pass: bool = True, should_yield: Callable[[], bool] = lambda: False) -> Shift:
        """Work through the queue as it stands. The supervisor is left open, with its warm child."""
        atomic.share(self._host.log)
        self._shift = shift = Shift()
        self._should_yield, self._next_poll = should_yield, 0.0
        self._sampled.clear()
        try:
            if self._was_requeued:
                self._was_requeued = False
                self._continue_after_requeue()
            self._walk.run(closing_pass=closing_pass)
        finally:
            self._recorder.close()
            if self._has_claimed and not self._has_recorded:
                self._folder.unmark_working(f"{self._name}.{self._queue_name}")
                self._has_claimed = False
        shift.was_cut_short, shift.unfit = bool(self._stop), bool(self._unfit)
        shift.node_is_suspect = self._host.node in {*self._health.faulty_nodes, *self._health.suspect_nodes.values()}
        logs.mark_end(self._why_it_ends())
        return shift

    def _why_it_ends(self) -> str:
        if self._shift.lacked_time:
            return "the next run cannot save, and would not end within the job's time"
        if self._shift.yielded:
            return "runs of a higher priority are ready"
        return self._unfit or ("asked to stop" if self._stop or self._shift.was_cancelled else "nothing left to claim")

    def _continue_after_requeue(self) -> None:
        """What this job was doing before it was requeued comes first."""
        work = self._queue.work
        tried = work.units_with(attempts.attempted(self._store))
        self.find_dead_owners(work, tried)
        for unit in tried:
            self.visit(work, unit)

    def must_end(self) -> bool:
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + _POLL_SECONDS
            self._poll_store()
        shift = self._shift
        return bool(self._stop.signal or self._unfit or shift.was_cancelled or shift.yielded or shift.lacked_time)

    def _poll_store(self) -> None:
        """Learn of a cancellation, of bad nodes and stopped experiments, and of newer launches."""
        self._shift.was_cancelled = launches.cancelled(self._store, self._manifest)
        self._shift.yielded = self._should_yield()
        self._read_health()
        self._handover.refresh()
        self._upstream.clear()

    def _is_withheld(self, assignment: Assignment) -> bool:
        """Whether one of the runs that are under way has been cancelled since."""
        with contextlib.suppress(OSError):  # a disk that does not answer must not cost the run
            self._handover.refresh()
        return any(run.id in self._handover.withheld for run in assignment.runs)

    def _read_health(self) -> None:
        self._health = self._outcomes.health()
        blocks = self._manifest.blocks
        if unsaid := [blocks[index] for index in self._health.failing_blocks if blocks[index] in self._succeeded_at]:
            for block in unsaid:  # without a node, a success goes on record only once the block's runs keep failing
                self._outcomes.run_succeeded(self._host.node, block)
            self._health = self._outcomes.health()
        for_others = (index for index, node in self._health.suspect_nodes.items() if node == self._host.node)
        self._stopped = {self._manifest.blocks[index] for index in (*self._health.stopped_blocks, *for_others)}
        if bad := self._health.bad_nodes.get(self._host.node):
            done_elsewhere = sum(atomic.exists(self._store.result(run_id)) for run_id in bad.failed_runs)
            if done_elsewhere >= _RUNS_THAT_PROVE_A_NODE_BAD:
                self._unfit = f"node {self._host.node} is bad: {bad.reason}"

    def find_dead_owners(self, work: WorkList, units: Iterable[int]) -> None:
        runs = (run for unit in units for run in work.unit(unit, self._manifest))
        histories = (attempts.history(self._store, run.id) for run in runs)
        owners = {history[-1].owner for history in histories if history and history[-1].owner}
        if owners:
            liveness = self._host.liveness(owners)
            self._dead |= {owner: liveness for owner in owners if liveness.alive(owner) is False}

    def visit(self, work: WorkList, unit: int) -> Visit:
        """Do one unit of the queue, but first sample its experiment if that keeps failing."""
        if self._health.failing_blocks and work.block_of(unit) in self._health.failing_blocks - self._sampled:
            self._sample(work, work.block_of(unit))
        return self._work_on(work, unit)

    def _sample(self, work: WorkList, block: int) -> None:
        """Draw a block's runs at random, until one succeeds somewhere or the block is stopped."""
        self._sampled.add(block)
        self._walk.give_back()
        units = work.units_of_block(block)
        self._chance.shuffle(units)
        self._is_sampling = True
        for unit in units:
            is_decided = block not in self._health.failing_blocks or self._manifest.blocks[block] in self._stopped
            if is_decided or self.must_end():
                break
            self._work_on(work, unit)
        self._is_sampling = False

    def _work_on(self, work: WorkList, unit: int) -> Visit:
        """Attempt a unit's runs for as long as they get another try with this worker's resources."""
        visit = Visit.PASSED_OVER
        while not self.must_end():
            claims = self._claim_unit(work.unit(unit, self._manifest))
            if claims is None:
                return Visit.HELD
            if not claims:
                return visit
            if self._lookahead and not self._lookahead.has_time_for([claim.run for claim in claims]):
                self._give_back(claims)
                self._shift.lacked_time = True
                break
            visit, self._shift.attempted = Visit.ATTEMPTED, True
            if not self._attempt(claims):
                return visit
        return Visit.LEFT

    def _claim_unit(self, unit: list[PlannedRun]) -> list[Claim] | None:
        """The runs claimed. None if another worker got to the unit first."""
        claims: list[Claim] = []
        for run in unit:
            if run.id in self._handover.runs or run.block in self._stopped:
                continue
            if run.requirements.needs and self._upstream_of(run) is None:
                continue
            claim = self._recorder.patiently(self._claim, run)
            if isinstance(claim, Claim):
                claims.append(claim)
            elif claim is _NoClaim.BUSY and not claims:
                return None
        return claims

    def _upstream_of(self, run: PlannedRun) -> dict[str, Result] | None:
        """The results that a run needs. None if one was redone or purged since the run was queued."""
        found = {}
        for name, needed in run.requirements.needs.items():
            if needed not in self._upstream:
                self._upstream[needed] = artifacts.usable_result(self._store, needed)
                if self._upstream[needed] is None:
                    logs.say(f"sentlm: run {needed} is gone or has lost files, so the runs that need it must wait")
            result = self._upstream[needed]
            if result is None:
                return None
            found[name] = result
        return found

    def _claim(self, run: PlannedRun) -> Claim | _NoClaim:
        store, owner = self._store, self._host.owner
        history: list[Attempt] = []
        if not attempts.claim(store, run.id, 1, owner):
            history = attempts.history(store, run.id)
            if history and (holder := history[-1].owner):
                if holder not in self._dead:
                    return _NoClaim.BUSY
                record = ending_of_dead(store, run.id, history[-1], self._dead[holder])
                if record is None:
                    return _NoClaim.BUSY
                close_dead(store, run.id, history[-1], record)
                self._outcomes.run_failed(run.block, run.id, record)
                history[-1] = Attempt(len(history), record=record)
            if self._next_try(run, history) != self._resources or self._belongs_elsewhere(history):
                return _NoClaim.NOT_MINE
            if not attempts.claim(store, run.id, len(history) + 1, owner):
                return _NoClaim.BUSY
        if atomic.exists(store.result(run.id)):  # checked after the claim, since a result precedes a claim's removal
            attempts.clear(store, run.id, len(history) + 1)
            return _NoClaim.NOT_MINE
        return Claim(run, history)

    def _next_try(self, run: PlannedRun, history: list[Attempt]) -> Resources | None:
        return retry.next_try(self._manifest, run.id, history, block=run.block, faulty_nodes=self._health.faulty_nodes)

    def _belongs_elsewhere(self, history: list[Attempt]) -> bool:
        """Failures on a faulty node are not counted, so a run must not be tried there again."""
        node = self._host.node
        return node in self._health.faulty_nodes and any(
            attempt.record and attempt.record.get("node") == node for attempt in history
        )

    def _attempt(self, claims: list[Claim]) -> bool:
        """Do the claimed runs. True if any of them is not done, and may have another try."""
        block = claims[0].run.block
        if not self._has_claimed:
            self._recorder.patiently(self._folder.mark_working, f"{self._name}.{self._queue_name}")
            self._has_claimed = True
        if len(claims) > 1 and block in self._one_by_one:
            return self._attempt_each(claims)
        assignment = self._assignment(claims)
        if assignment is None:
            self._give_back(claims)
            return True
        logs.mark_runs([claim.run.id for claim in claims], claims[0].attempt)
        started = time.monotonic()
        answer = self._supervisor.perform(assignment, self._is_withheld)
        if self._lookahead:
            self._lookahead.job_has_worked = True
        if isinstance(answer, Finished):
            if self._lookahead:
                self._lookahead.note([claim.run for claim in claims], answer.seconds)
            self._succeeded(claims, answer)
            return False
        if isinstance(answer, OneByOne):
            self._one_by_one.add(block)
            return self._attempt_each(claims)
        seconds = (time.monotonic() - started) / len(claims)
        if self._supervisor.stopped_withheld_run:  # its siblings are claimed again
            logs.say("sentlm: cancelled")
            self._give_back(claims, seconds)
            self._has_recorded = True
            return True
        if answer["cause"] == "device":
            self._note_bad_gpu(answer)
            self._give_back(claims, seconds)
            return False
        self._upstream.clear()
        if any(self._upstream_of(claim.run) is None for claim in claims):  # it went while they ran
            self._give_back(claims, seconds)
            return True
        if len(claims) > 1 and causes.of(answer).may_be_one_sibling:  # one bad sibling must not fail the rest
            return self._attempt_each(claims)
        self._failed(claims, answer, seconds)
        return True

    def _attempt_each(self, claims: list[Claim]) -> bool:
        any_failed = False
        for claim in claims:
            if self.must_end() or claim.run.id in self._handover.withheld:
                self._give_back([claim])
            elif self._attempt([claim]):
                any_failed = True
        return any_failed

    def _assignment(self, claims: list[Claim]) -> Assignment | None:
        runs = []
        for claim in claims:
            upstream = self._upstream_of(claim.run)
            if upstream is None:
                return None
            runs.append(AssignedRun.of(self._manifest, claim.run, claim.attempt, upstream))
        return Assignment(self._setups[claims[0].run.block], runs)

    def _give_back(self, claims: list[Claim], seconds: float = 0.0) -> None:
        for claim in claims:
            self._recorder.give_back(claim, seconds)

    def _note_bad_gpu(self, record: Ending) -> None:
        host = self._host
        message = record["message"].strip().partition("\n")[0] or record["summary"]
        node = record.get("node") or host.node  # a rank may have been on another of the job's nodes
        fault = Outcome(
            kind="device",
            node=node,
            subject=host.owner.name,
            message=message,
            host=record.get("host") or host.owner.host,
            gpus=os.environ.get("CUDA_VISIBLE_DEVICES", "") if node == host.node else "",
            shared=host.shares_gpu,
            queue=self._queue_name,
        )
        self._outcomes.add(fault)
        self._unfit = f"its GPU cannot be used: {message}"

    def _succeeded(self, claims: list[Claim], answer: Finished) -> None:
        block, node = claims[0].run.block, self._host.node
        is_news = block not in self._succeeded_at or self._failures_in_a_row or node in self._health.faulty_nodes
        if is_news and (node or self._health.failing_blocks):
            self._outcomes.run_succeeded(node, block)
            self._read_health()
        self._recorder.succeeded(claims, answer)
        self._has_recorded = self._shift.progressed = True
        self._failures_in_a_row = 0
        self._succeeded_at.add(block)

    def _failed(self, claims: list[Claim], record: Ending, seconds: float) -> None:
        for claim in claims:
            of_this_run = with_progress(self._store, claim.run.id, claim.attempt, record)
            if of_this_run.get("progressed"):
                record = of_this_run
                self._shift.progressed = True
                break
        logs.say(f"sentlm: {record['summary']}")
        for claim in claims:
            stored = self._recorder.ended(claim, record, seconds)
        self._has_recorded = True
        first = claims[0]
        if self._failures_in_a_row < health.MOST_FAILURES_KEPT:
            self._failures_in_a_row += self._outcomes.run_failed(first.run.block, first.run.id, stored)
        if record["cause"] == "disk_full":
            time.sleep(min(2**first.attempt, 60))
            self._recorder.patiently(self._store.probe_room)
        history = [*first.earlier, Attempt(first.attempt, record=stored)]
        index = self._manifest.blocks.index(first.run.block)
        if index not in self._health.working_blocks and self._next_try(first.run, history) is None:
            self._count_failed_run(index, first.run.id, record)

    def _count_failed_run(self, index: int, run_id: str, record: Ending) -> None:
        """Count a run that has failed for good with those of all workers, and give its block up after too many."""
        store, manifest, node = self._store, self._manifest, self._host.node
        kind: Kind = "draw-lost" if self._is_sampling else "run-lost"
        self._outcomes.add(Outcome(kind=kind, node=node, block=index, subject=f"{run_id} {self._name}"))
        self._read_health()
        if index in self._health.hopeless_blocks and manifest.blocks[index] not in self._stopped:
            ids = launches.load(store, manifest.sweep, manifest.number).blocks[index].ids
            if results.present(store).isdisjoint(ids):
                label = manifest.blocks[index].label
                reason = f"{label} was stopped early, since its first runs all failed: {record['summary']}"
                self._outcomes.add(Outcome(kind="gave-up", node=node, block=index, message=reason))
            else:  # an earlier launch has finished one
                self._outcomes.add(Outcome(kind="worked", block=index))
            self._read_health()
