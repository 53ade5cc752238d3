"""Where each run of a launch stands. Success comes from the store, and liveness from whoever asks the scheduler."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from sentlm import atomic
from sentlm.sweep.state import retry, winners
from sentlm.sweep.state.trial import trial_runs
from sentlm.sweep.store import attempts, results
from sentlm.sweep.store.attempts import Attempt, Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.resources import Resources

STATES = ("done", "running", "pending", "failed", "blocked")


class Liveness(Protocol):
    def alive(self, owner: Owner) -> bool | None:
        """None if it cannot be known from here."""

    def explain(self, owner: Owner) -> dict[str, Any]:
        """The record for an attempt whose owner died without writing one."""


class DoneRun(NamedTuple):
    """The little of a result that status and pricing need."""

    seconds: float
    startup_seconds: float
    artifact_bytes: int
    code: str

    @classmethod
    def of(cls, result: results.Result) -> "DoneRun":
        return cls(result["seconds"], result.get("startup_seconds", 0.0), result["artifact_bytes"], result["code"])


@dataclass
class State:
    """Each wanted run is in exactly one of `done`, `running`, `ready`, `waiting`, `failed` and `blocked`."""

    manifest: Manifest
    done: dict[str, DoneRun] = field(default_factory=dict)
    running: dict[str, Owner] = field(default_factory=dict)
    ready: dict[str, Resources] = field(default_factory=dict)
    """With the resources that each needs, in the manifest's order."""
    waiting: set[str] = field(default_factory=set)
    failed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """With the record of the last attempt."""
    blocked: dict[str, str] = field(default_factory=dict)
    """With the reason."""
    histories: dict[str, list[Attempt]] = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)
    """Running, as far as can be known: the owner cannot be asked after from here."""
    damaged: list[str] = field(default_factory=list)
    """Their result file cannot be used, so they are run again."""

    def by_state(self) -> dict[str, Iterable[str]]:
        groups = (self.done, self.running, [*self.ready, *self.waiting], self.failed, self.blocked)
        return dict(zip(STATES, groups, strict=True))

    def counts(self) -> dict[str, int]:
        sizes = (len(self.done), len(self.running), len(self.ready) + len(self.waiting))
        counts = dict(zip(STATES, (*sizes, len(self.failed), len(self.blocked)), strict=True))
        return {"total": sum(counts.values()), **counts}

    @property
    def settled(self) -> bool:
        return not (self.running or self.ready or self.waiting)


class Surveyor:
    """Surveys a store, as often as asked. Each result is read once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: dict[str, DoneRun] = {}

    def survey(self, manifest: Manifest, liveness: Callable[[set[Owner]], Liveness], *, settle: bool = False) -> State:
        """With `settle`, also write what follows from the survey: the ends of dead claims, and winners.

        The order matters. Claims are read before the scheduler is asked, so an owner that it omits is truly dead.
        Results are read last, since a worker writes its result before it drops its claim.
        """
        state = State(manifest)
        tried = attempts.attempted(self.store) & manifest.runs.keys()
        histories = {run_id: found for run_id in tried if (found := attempts.history(self.store, run_id))}
        owners = {found[-1].owner for found in histories.values() if found[-1].owner}
        oracle = liveness(owners)
        alive = {owner: oracle.alive(owner) for owner in owners}
        self._read_results(state)
        for run_id, history in histories.items():
            owner = history[-1].owner
            if run_id in state.done:
                if settle and not (owner and alive[owner] is not False):
                    tidy(self.store, run_id, len(history))
                continue
            state.histories[run_id] = history
            if owner and alive[owner] is not False:
                state.running[run_id] = owner
                if alive[owner] is None:
                    state.unsure.add(run_id)
            elif owner:
                history[-1] = close_dead(self.store, run_id, history[-1], oracle, write=settle)
        if settle:
            for run_id in state.damaged:
                set_aside(self.store, run_id)
        _Classifier(self.store, state, settle).run()
        return state

    def _read_results(self, state: State) -> None:
        manifest, known = state.manifest, self._known
        present = results.present(self.store)
        for run_id in manifest.runs:
            if run_id not in present:
                known.pop(run_id, None)
            elif run_id in known:
                state.done[run_id] = known[run_id]
            elif result := results.read(self.store, run_id):
                state.done[run_id] = known[run_id] = DoneRun.of(result)
            else:
                state.damaged.append(run_id)
        if len(manifest.links) == 1:
            return
        # A result whose artifact was cleaned away, or was never imported, cannot serve a run that is still to do.
        places = {block.links[cell] for run_id, (block, cell) in manifest.runs.items() if run_id not in state.done}
        todo = list({needed for place in places for needed in manifest.links[place].needs.values()})
        while todo:
            run_id = todo.pop()
            if run_id in state.done and state.done[run_id].artifact_bytes and not self.store.artifact(run_id).is_dir():
                del state.done[run_id], known[run_id]
                state.damaged.append(run_id)
                todo += manifest.link(run_id).needs.values()


class _Classifier:
    """Sorts the runs that are neither done nor running, and leaves out those that the launch does not want."""

    def __init__(self, store: Store, state: State, settle: bool) -> None:
        self._store, self._state, self._settle, self._manifest = store, state, settle, state.manifest
        self._gates: dict[int, tuple[str | None, bool]] = {}
        self._halted = {
            block: found["reason"]
            for place, block in enumerate(self._manifest.blocks)
            if (found := atomic.read_json(store.halted(self._manifest.sweep, self._manifest.number, place)))
        }

    def run(self) -> None:
        state, manifest = self._state, self._manifest
        wanted: Iterable[str] = manifest.runs
        held: dict[str, str | None] = {}
        if manifest.trial:
            wanted = trial_runs(manifest)
        elif any(block.protocol == "winner" for block in manifest.blocks):
            wanted, held = self._winners_only()
        for run_id in wanted:
            if run_id not in state.done and run_id not in held:
                self._sort(run_id)
        for run_id, reason in held.items():
            if reason:
                state.blocked[run_id] = reason
            else:
                state.waiting.add(run_id)
        if wanted is not manifest.runs:
            keep = set(wanted)
            for group in (state.done, state.running, state.ready, state.failed, state.blocked):
                for run_id in group.keys() - (keep - held.keys() if group is not state.blocked else keep):
                    del group[run_id]
            state.waiting &= keep
            state.unsure &= state.running.keys()

    def _winners_only(self) -> tuple[list[str], dict[str, str | None]]:
        """The wanted runs, and those among them that only stand for the repeats of a winner not yet known."""
        state, manifest = self._state, self._manifest
        wanted = {run_id for block in manifest.blocks if block.protocol == "full" for run_id in block.ids}
        held: dict[str, str | None] = {}
        for contest in (
            each for block in manifest.blocks if block.protocol == "winner" for each in winners.contests(block)
        ):
            wanted.update(contest.firsts)
            over = [self._sort(run_id) in ("done", "failed", "blocked") for run_id in contest.firsts]
            winner = None
            if all(over):
                winner = contest.winner(self._store, state.done)
                if winner is None:
                    winner = contest.decide(self._store, state.done, record=self._settle)
            if winner is not None:
                wanted.update(contest.repeats[winner])
                continue
            assert contest.block.select
            missing = (manifest.link(run_id).missing for run_id in contest.firsts)
            reason = next(filter(None, missing), f"no setting has a {contest.block.select['metric']} to win by")
            held |= dict.fromkeys(next(iter(contest.repeats.values())), reason if all(over) else None)
        held = {run_id: reason for run_id, reason in held.items() if run_id not in wanted}
        return [run_id for run_id in manifest.runs if run_id in wanted or run_id in held], held

    def _sort(self, run_id: str) -> str:
        state = self._state
        for name in ("done", "running", "failed", "blocked") if self._gates or state.histories else ("done",):
            if run_id in getattr(state, name):
                return name
        block, cell = self._manifest.runs[run_id]
        resources: Resources | None = block.resources
        if history := state.histories.get(run_id):
            resources = retry.next_try(self._manifest, run_id, history)
            if resources is None:
                state.failed[run_id] = history[-1].record or {}
                return "failed"
        reason, is_open = self._gate(block.links[cell]) if block.links[cell] else (None, True)
        if reason := reason or self._halted.get(block):
            state.blocked[run_id] = reason
            return "blocked"
        if is_open and resources is not None:
            state.ready[run_id] = resources
        else:
            state.waiting.add(run_id)
        return "pending"

    def _gate(self, place: int) -> tuple[str | None, bool]:
        """Why the runs with this link are blocked, if they are, and whether all that they need is done."""
        if place not in self._gates:
            link = self._manifest.links[place]
            reason = link.missing
            found = {needed: self._sort(needed) for needed in link.needs.values()}
            for needed, name in found.items():
                if name == "failed":
                    stage = self._manifest.runs[needed][0].stage
                    reason = reason or f"an upstream {stage} run failed: {self._state.failed[needed]['summary']}"
                elif name == "blocked":
                    reason = reason or self._state.blocked[needed]
            self._gates[place] = (reason, all(name == "done" for name in found.values()))
        return self._gates[place]


def close_dead(store: Store, run_id: str, attempt: Attempt, oracle: Liveness, *, write: bool) -> Attempt:
    """An attempt whose owner is dead, with the record that the owner left at the last moment or that explains it."""
    now = attempts.read(store, run_id, attempt.number)
    if now is not None and now.record is not None:
        return now
    assert attempt.owner
    record = attempts.with_progress(store, run_id, attempt.number, oracle.explain(attempt.owner))
    if write and now == attempt:
        attempts.end(store, run_id, attempt.number, record)
    return Attempt(attempt.number, record=record)


def tidy(store: Store, run_id: str, last: int) -> None:
    """Remove all that a finished run no longer needs."""
    if os.path.isdir(scratch := store.scratch_of(run_id)):
        atomic.remove_tree(scratch)
    attempts.clear(store, run_id, last)


def set_aside(store: Store, run_id: str) -> None:
    """Move a result out of the way, and keep it."""
    store.set_aside.mkdir(exist_ok=True)
    try:
        os.replace(store.result(run_id), store.set_aside / f"{run_id}.{os.urandom(3).hex()}.json")
    except FileNotFoundError:
        return
