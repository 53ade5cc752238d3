"""The worker: goes through a list of runs, claims each run that is free, has it done, and records what came of it."""

import contextlib
import os
import random
import time
from collections import Counter
from enum import Enum
from functools import partial

from sentlm.sweep.state import nodes, retry
from sentlm.sweep.state.handover import Handover
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.survey import Liveness, close_dead
from sentlm.sweep.state.work_list import PlannedRun
from sentlm.sweep.store import artifacts, attempts, launches, logs, results
from sentlm.sweep.store.attempts import Attempt, Ending, Owner
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker.messages import AssignedRun, Assignment, Finished, OneByOne
from sentlm.sweep.worker.recorder import Claim, Recorder
from sentlm.sweep.worker.route import Route
from sentlm.sweep.worker.supervisor import Host, Stop, Supervisor
from sentlm.utils import atomic

STOP_AFTER_FAILURES = 50
"""An experiment with no success is stopped once one worker has seen this many of its runs fail."""
_SAMPLE_AFTER_FAILURES = 5
"""From here on the worker draws at random, so that one bad corner of a grid does not stop the rest."""
_NEWS_SECONDS = 2.0
_MAY_BE_ONE_SIBLING = ("exception", "nan", "crash", "run_time")


class _NoClaim(Enum):
    BUSY = "another worker holds it"
    NOT_MINE = "it is done, has failed for good, or needs another job"


class Worker:
    def __init__(
        self, store: Store, manifest: Manifest, folder: BatchFolder, batch: RunBatch, host: Host, stop: Stop
    ) -> None:
        """`manifest` and `batch` are as `work_list.outline` gives them."""
        self._store, self._manifest, self._folder, self._resources = store, manifest, folder, batch.resources
        self._host, self._stop = host, stop
        self._route = Route(store, manifest, folder, batch, random.Random(str(host.owner)), self._find_dead)
        self._supervisor = Supervisor(store, host, stop)
        self._recorder = Recorder(store, manifest, batch.resources, host, stopping=lambda: bool(stop))
        self._node = nodes.OwnNode(store, manifest, host.node)
        self._dead: dict[Owner, Liveness] = {}
        self._handover = Handover(store, manifest)
        self._upstream: dict[str, Result | None] = {}
        """The upstream runs that were checked since the last news. None for one that cannot be built on."""
        self._halted: set[Block] = set()
        self._working: set[Block] = set()
        """The blocks of which some run is known to be done. They are never stopped early."""
        self._one_by_one: set[Block] = set()
        """The blocks whose siblings cannot be done together."""
        self._failures: Counter[Block] = Counter()
        self._next_news = 0.0
        self._cancelled = False
        self._unfit: str | None = None
        """Why this worker's GPU or node cannot do the work."""
        self._has_tried = False
        self.progressed = False

    def run(self, place: float) -> bool:
        """True if nothing is left to claim. Without a shared list it starts at `place`, from 0 to 1, in its own."""
        atomic.share(self._host.log)
        self._recorder.patiently(partial(atomic.write, self._folder.worked, b""))
        route = self._route
        route.begin(place)
        if self._host.owner.restart:  # what this job was doing before it was requeued comes first
            tried = route.work.units_with(attempts.attempted(self._store))
            self._find_dead(tried)
            route.put_first(tried)
        try:
            while not self._ending():
                at = route.next_unit()
                if at is None:
                    break
                self._visit(at)
        finally:
            route.leave()
            self._supervisor.close()
            self._recorder.close()
        if not self._ending():
            logs.mark_end("nothing left to claim")
            return True
        logs.mark_end(self._unfit or "asked to stop")
        return False

    def _ending(self) -> bool:
        if time.monotonic() >= self._next_news:
            self._next_news = time.monotonic() + _NEWS_SECONDS
            self._read_news()
        return bool(self._stop or self._cancelled or self._unfit)

    def _read_news(self) -> None:
        """Learn what other processes have put in the store: a cancellation, bad nodes, halts and newer launches."""
        store, manifest = self._store, self._manifest
        self._cancelled = launches.cancelled(store, manifest)
        self._node.refresh()
        if reason := self._node.proven_bad():
            self._unfit = f"node {self._host.node} is bad: {reason}"
        self._halted = set(nodes.halted_blocks(store, manifest, self._node.faulty_nodes))
        self._handover.refresh()
        self._upstream.clear()

    def _find_dead(self, units: list[int]) -> None:
        histories = (attempts.history(self._store, run.id) for at in units for run in self._route.work.unit(at))
        owners = {history[-1].owner for history in histories if history and history[-1].owner}
        if owners:
            scheduler = self._host.liveness(owners)
            self._dead |= {owner: scheduler for owner in owners if scheduler.alive(owner) is False}

    def _visit(self, at: int) -> None:
        claims = self._claim_unit(self._route.work.unit(at))
        if claims:
            started = time.monotonic()
            may_go_again = self._attempt(claims)
            self._route.attempted(at, time.monotonic() - started, may_go_again=may_go_again)
        else:
            self._route.missed(at, is_held=claims is None)

    def _claim_unit(self, unit: list[PlannedRun]) -> list[Claim] | None:
        """The runs claimed. None if another worker got to the unit first."""
        claims: list[Claim] = []
        for run in unit:
            if run.id in self._handover.runs or run.block in self._halted or self._upstream_of(run) is None:
                continue
            claim = self._recorder.patiently(partial(self._claim, run))
            if isinstance(claim, Claim):
                claims.append(claim)
            elif claim is _NoClaim.BUSY and not claims:
                return None
        return claims

    def _upstream_of(self, run: PlannedRun) -> dict[str, Result] | None:
        """The results that a run needs. None if one was redone or purged since the batch was made."""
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
                closed = close_dead(store, run.id, history[-1], self._dead[holder], write=True)
                if closed is None or closed.record is None:
                    return _NoClaim.BUSY
                nodes.note_failed_run(store, self._manifest, run.block, run.id, closed.record)
                history[-1] = closed
            if self._next_try(run, history) != self._resources or self._belongs_elsewhere(history):
                return _NoClaim.NOT_MINE
            if not attempts.claim(store, run.id, len(history) + 1, owner):
                return _NoClaim.BUSY
        if atomic.exists(store.result(run.id)):  # checked after the claim, since a result precedes a claim's removal
            attempts.clear(store, run.id, len(history) + 1)
            return _NoClaim.NOT_MINE
        return Claim(run, history)

    def _next_try(self, run: PlannedRun, history: list[Attempt]) -> Resources | None:
        return retry.next_try(self._manifest, run.id, history, block=run.block, faulty_nodes=self._node.faulty_nodes)

    def _belongs_elsewhere(self, history: list[Attempt]) -> bool:
        """Failures on a faulty node are not counted, so a run must not be tried there again."""
        node = self._host.node
        return node in self._node.faulty_nodes and any(
            each.record and each.record.get("node") == node for each in history
        )

    def _attempt(self, claims: list[Claim]) -> bool:
        """Do the claimed runs. True if any of them is not done, and may have another try."""
        block = claims[0].run.block
        if len(claims) > 1 and block in self._one_by_one:
            return self._attempt_each(claims)
        assignment = self._assignment(claims)
        if assignment is None:
            self._give_back(claims)
            return True
        logs.mark_runs([claim.run.id for claim in claims], claims[0].attempt)
        started = time.monotonic()
        answer = self._supervisor.perform(assignment)
        if isinstance(answer, Finished):
            self._succeeded(claims, answer)
            return False
        if isinstance(answer, OneByOne):
            self._one_by_one.add(block)
            return self._attempt_each(claims)
        seconds = (time.monotonic() - started) / len(claims)
        if answer["cause"] == "device":
            self._note_bad_device(answer)
            self._give_back(claims, seconds)
            return False
        self._upstream.clear()
        if any(self._upstream_of(claim.run) is None for claim in claims):  # it went while they ran
            self._give_back(claims, seconds)
            return True
        if len(claims) > 1 and answer["cause"] in _MAY_BE_ONE_SIBLING:  # one bad sibling must not fail the rest
            return self._attempt_each(claims)
        self._failed(claims, answer, seconds)
        return True

    def _attempt_each(self, claims: list[Claim]) -> bool:
        any_failed = False
        for claim in claims:
            if self._ending():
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
        return Assignment.of(self._manifest, claims[0].run.block.target, runs, self._resources)

    def _give_back(self, claims: list[Claim], seconds: float = 0.0) -> None:
        for claim in claims:
            self._recorder.give_back(claim, seconds)

    def _note_bad_device(self, record: Ending) -> None:
        message = record["message"].strip().partition("\n")[0] or record["summary"]
        note = nodes.BadDeviceNote(
            node=self._host.node or self._host.owner.host,
            gpus=os.environ.get("CUDA_VISIBLE_DEVICES", ""),
            job=self._host.owner.name,
            message=message,
            shared=self._resources.workers_per_job > 1,
        )
        nodes.note_bad_device(self._store, self._manifest, note)
        self._unfit = f"its GPU cannot be used: {message}"

    def _succeeded(self, claims: list[Claim], answer: Finished) -> None:
        block = claims[0].run.block
        self._node.succeeded(block)
        self._recorder.succeeded(claims, answer)
        self._mark_tried()
        self.progressed = True
        if block not in self._working:
            self._mark_working(block)

    def _failed(self, claims: list[Claim], record: Ending, seconds: float) -> None:
        for claim in claims:
            with_progress = attempts.with_progress(self._store, claim.run.id, claim.attempt, record)
            if with_progress.get("progressed"):
                record = with_progress
                self.progressed = True
                break
        logs.say(f"sentlm: {record['summary']}")
        for claim in claims:
            stored = self._recorder.ended(claim, record, seconds)
        self._mark_tried()
        first = claims[0]
        self._node.failed(first.run.block, first.run.id, stored)
        if record["cause"] == "disk_full":
            time.sleep(min(2**first.attempt, 60))
            self._recorder.patiently(self._store.probe_room)
        history = [*first.earlier, Attempt(first.attempt, record=stored)]
        if first.run.block not in self._working and self._next_try(first.run, history) is None:
            self._count_failure(first.run.block, record)

    def _count_failure(self, block: Block, record: Ending) -> None:
        self._failures[block] += 1
        if self._failures[block] == _SAMPLE_AFTER_FAILURES:
            self._route.sample(block)
        elif self._failures[block] == STOP_AFTER_FAILURES:
            store, manifest = self._store, self._manifest
            place = manifest.blocks.index(block)
            ids = launches.load(store, manifest.sweep, manifest.number).blocks[place].ids
            if not results.present(store).isdisjoint(ids):
                self._mark_working(block)
                return
            reason = f"{block.label} was stopped early, since its first runs all failed: {record['summary']}"
            mark = {"reason": reason, "node": self._host.node}
            atomic.create_json(store.halted(manifest.sweep, manifest.number, place), mark)
            self._halted.add(block)
            self._route.stop_sampling(block)

    def _mark_working(self, block: Block) -> None:
        """Some run of it is done, so go back from drawing at random to the list's order."""
        self._working.add(block)
        self._route.stop_sampling(block)

    def _mark_tried(self) -> None:
        if not self._has_tried:
            self._has_tried = True
            with contextlib.suppress(OSError):
                atomic.write(self._folder.tried, b"")
