"""The worker: goes through a batch's list, claims each run that is free, has it done, and records what came of it."""

import os
import random
import time
from collections import Counter, deque
from functools import partial

from sentlm import atomic
from sentlm.sweep.state import retry
from sentlm.sweep.state.handover import Handover
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.survey import Liveness, close_dead
from sentlm.sweep.store import attempts, launches, logs, results
from sentlm.sweep.store.attempts import Ending, Owner
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.messages import Assignment, Finished
from sentlm.sweep.worker.recorder import Recorder
from sentlm.sweep.worker.supervisor import Host, Stop, Supervisor

STOP_AFTER_FAILURES = 50
"""An experiment with no success is stopped once one worker has seen this many of its runs fail."""
_SAMPLE_AFTER_FAILURES = 5
"""From here on the worker draws at random, so that one bad corner of a grid does not stop the rest."""
_NEWS_SECONDS = 2.0
_BUSY = -1


class Worker:
    def __init__(
        self, store: Store, manifest: Manifest, folder: BatchFolder, batch: RunBatch, host: Host, stop: Stop
    ) -> None:
        self._store, self._manifest, self._folder, self._batch = store, manifest, folder, batch
        self._host, self._stop = host, stop
        self._supervisor = Supervisor(store, host, stop)
        self._recorder = Recorder(store, manifest, host.owner, host.log, stop.__bool__)
        self._random = random.Random(str(host.owner.name))
        self._todo: deque[int] = deque()
        self._dead: dict[Owner, Liveness] = {}
        self._handover = Handover(store, manifest)
        self._halted: set[Block] = set()
        self._working: set[Block] = set()
        self._failures: Counter[Block] = Counter()
        self._next_news, self._cancelled = 0.0, False
        self.progressed = False

    def run(self, place: float) -> bool:
        """Start at `place`, from 0 to 1, in the list. True if nothing is left in it to claim."""
        units = self._batch.units
        self._recorder.patiently(self._folder.worked.touch)
        start = int(place * len(units))
        order = [*range(start, len(units)), *range(start)]
        if self._host.owner.restart:  # what this job was doing before it was requeued comes first
            tried = attempts.attempted(self._store)
            order.sort(key=lambda at: tried.isdisjoint(units[at]))
            self._find_dead([at for at in order if not tried.isdisjoint(units[at])])
        try:
            busy = self._go_through(order)
            while busy and not self._ending():
                self._find_dead(busy)
                before, busy = len(busy), self._go_through(busy)
                if len(busy) == before:
                    break
        finally:
            self._supervisor.close()
        logs.mark_end("asked to stop" if self._ending() else "nothing left to claim")
        return not self._ending()

    def _ending(self) -> bool:
        if time.monotonic() >= self._next_news:
            self._next_news = time.monotonic() + _NEWS_SECONDS
            self._read_news()
        return bool(self._stop) or self._cancelled

    def _read_news(self) -> None:
        store, manifest = self._store, self._manifest
        self._cancelled = launches.cancelled(store, manifest)
        for place, block in enumerate(manifest.blocks):
            if store.halted(manifest.sweep, manifest.number, place).exists():
                self._halted.add(block)
        self._handover.refresh()

    def _find_dead(self, places: list[int]) -> None:
        histories = (attempts.history(self._store, run_id) for at in places for run_id in self._batch.units[at])
        owners = {history[-1].owner for history in histories if history and history[-1].owner}
        if owners:
            scheduler = self._host.liveness(owners)
            self._dead |= {owner: scheduler for owner in owners if scheduler.alive(owner) is False}

    def _go_through(self, order: list[int]) -> list[int]:
        """Returns the units that another worker held."""
        units, busy, misses = self._batch.units, [], 0
        self._todo = todo = deque(order)
        if self._host.owner.restart:
            self._drop_done()
        while todo and not self._ending():
            at = todo.popleft()
            claims = self._claim_unit(units[at])
            if claims:
                misses = 0
                if self._attempt(claims):
                    todo.appendleft(at)
                continue
            if claims is None:
                busy.append(at)
            misses += 1
            if misses > 8 + len(units) // 500 and todo:  # on another worker's heels: go elsewhere
                misses = 0
                self._drop_done()
                todo.rotate(self._random.randrange(len(todo) + 1))
        return busy

    def _drop_done(self) -> None:
        present, units = results.present(self._store), self._batch.units
        left = [at for at in self._todo if not present.issuperset(units[at])]
        self._todo.clear()
        self._todo.extend(left)

    def _claim_unit(self, unit: list[str]) -> dict[str, int] | None:
        """The runs claimed, with their attempts. None if another worker got to the unit first."""
        claims: dict[str, int] = {}
        for run_id in unit:
            if run_id in self._handover.runs or (self._halted and self._manifest.runs[run_id][0] in self._halted):
                continue
            number = self._recorder.patiently(partial(self._claim, run_id))
            if number == _BUSY and not claims:
                return None
            if number > 0:
                claims[run_id] = number
        return claims

    def _claim(self, run_id: str) -> int:
        """The number of the attempt now held; 0 if the run is not for this worker; or _BUSY."""
        store, owner, number = self._store, self._host.owner, 1
        if not attempts.claim(store, run_id, number, owner):
            history = attempts.history(store, run_id)
            if history and (holder := history[-1].owner):
                if holder not in self._dead:
                    return _BUSY
                history[-1] = close_dead(store, run_id, history[-1], self._dead[holder], write=True)
            if retry.next_try(self._manifest, run_id, history) != self._batch.resources:
                return 0
            number = len(history) + 1
            if not attempts.claim(store, run_id, number, owner):
                return _BUSY
        if os.path.exists(store.result(run_id)):  # checked after the claim, since a result precedes a claim's removal
            attempts.clear(store, run_id, number)
            return 0
        return number

    def _attempt(self, claims: dict[str, int]) -> bool:
        """Do the claimed runs. True if any of them failed, and so may have another try."""
        assignment = Assignment.of(self._manifest, claims, self._batch.resources)
        logs.mark_runs(list(claims), assignment.runs[0].attempt)
        answer = self._supervisor.perform(assignment)
        block = self._manifest.runs[assignment.runs[0].id][0]
        if isinstance(answer, Finished):
            self._recorder.succeeded(assignment, answer)
            self.progressed = True
            if block not in self._working:
                self._working.add(block)
                self._restore_order(block)
            return False
        if len(claims) > 1 and answer["cause"] == "exception":  # one bad sibling must not fail the rest
            failed = [self._attempt({run_id: number}) for run_id, number in claims.items()]
            return any(failed)
        return self._failed(assignment, block, answer)

    def _failed(self, assignment: Assignment, block: Block, record: Ending) -> bool:
        for run in assignment.runs:
            with_progress = attempts.with_progress(self._store, run.id, run.attempt, record)
            if with_progress.get("progressed"):
                record, self.progressed = with_progress, True
                break
        logs.say(f"sentlm: {record['summary']}")
        self._recorder.ended(assignment, record)
        if record["cause"] == "disk_full":
            time.sleep(min(2 ** assignment.runs[0].attempt, 60))
            self._recorder.patiently(self._store.probe_room)
        run_id = assignment.runs[0].id
        if block not in self._working and not retry.next_try(
            self._manifest, run_id, attempts.history(self._store, run_id)
        ):
            self._count_failure(block, record)
        return True

    def _count_failure(self, block: Block, record: Ending) -> None:
        self._failures[block] += 1
        if self._failures[block] == _SAMPLE_AFTER_FAILURES:
            shuffled = self._random.sample(list(self._todo), len(self._todo))
            self._todo.clear()
            self._todo.extend(shuffled)
        elif self._failures[block] == STOP_AFTER_FAILURES:
            manifest = self._manifest
            if not results.present(self._store).isdisjoint(block.ids):
                self._working.add(block)
                self._restore_order(block)
                return
            reason = f"{block.label} was stopped early, since its first runs all failed: {record['summary']}"
            path = self._store.halted(manifest.sweep, manifest.number, manifest.blocks.index(block))
            atomic.create_json(path, {"reason": reason})
            self._halted.add(block)

    def _restore_order(self, block: Block) -> None:
        """Neighbours in the list share their vectors."""
        if self._failures[block] >= _SAMPLE_AFTER_FAILURES:
            ordered = sorted(self._todo)
            self._todo.clear()
            self._todo.extend(ordered)
            self._todo.rotate(self._random.randrange(len(ordered) + 1))
