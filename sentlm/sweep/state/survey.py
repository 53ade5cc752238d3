"""Where each run of a launch stands. Success comes from the store, and liveness from whoever asks the scheduler."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sentlm.sweep import tuning
from sentlm.sweep.state import nodes, retry
from sentlm.sweep.state.trial import trial_runs
from sentlm.sweep.store import artifacts, attempts, results
from sentlm.sweep.store.attempts import Attempt, Ending, Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun, ResultIndex
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic

STATES = ("done", "running", "pending", "failed", "blocked")


class Liveness(Protocol):
    def alive(self, owner: Owner) -> bool | None:
        """None if it cannot be known from here."""

    def explain(self, owner: Owner) -> Ending:
        """The record for an attempt whose owner died without writing one."""


@dataclass
class State:
    """Each wanted run is in exactly one of `done`, `running`, `ready`, `waiting`, `failed` and `blocked`."""

    manifest: Manifest
    done: dict[str, DoneRun] = field(default_factory=dict)
    running: dict[str, Owner] = field(default_factory=dict)
    ready: dict[str, Resources] = field(default_factory=dict)
    """With the resources that each needs, in the manifest's order."""
    waiting: set[str] = field(default_factory=set)
    undecided: dict[str, Sequence[str]] = field(default_factory=dict)
    """Those of `waiting` and `blocked` that stand for a run whose setting is not chosen yet, with a run of each
    setting that it may have."""
    last: set[str] = field(default_factory=set)
    """Runs that no reported score rests on, such as an audit's."""
    failed: dict[str, Ending] = field(default_factory=dict)
    """With the record of the last attempt."""
    blocked: dict[str, str] = field(default_factory=dict)
    """With the reason."""
    histories: dict[str, list[Attempt]] = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)
    """Running, as far as can be known: the owner cannot be asked after from here."""
    damaged: list[str] = field(default_factory=list)
    """Their result file cannot be used, or their artifact is needed and has lost files, so they are run again."""
    bad_nodes: dict[str, nodes.BadNode] = field(default_factory=dict)
    bad_devices: list[nodes.BadDeviceNote] = field(default_factory=list)

    def by_state(self) -> dict[str, Iterable[str]]:
        groups = (self.done, self.running, [*self.ready, *self.waiting], self.failed, self.blocked)
        return dict(zip(STATES, groups, strict=True))

    def counts(self) -> dict[str, int]:
        counts = {
            "done": len(self.done),
            "running": len(self.running),
            "pending": len(self.ready) + len(self.waiting),
            "failed": len(self.failed),
            "blocked": len(self.blocked),
        }
        return {"total": sum(counts.values()), **counts}

    @property
    def settled(self) -> bool:
        return not (self.running or self.ready or self.waiting)


class Surveyor:
    """Surveys a store, as often as asked. It opens only the results that the index lacks."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._indexes: dict[str, ResultIndex] = {}
        self._usable: set[str] = set()

    def survey(self, manifest: Manifest, liveness: Callable[[set[Owner]], Liveness], *, settle: bool = False) -> State:
        """With `settle`, also write what follows from the survey: the ends of dead claims, and tuning's choices.

        The order matters. Claims are read before the scheduler is asked, so an owner that it omits is truly dead.
        Results are read last, since a worker writes its result before it drops its claim.
        """
        state = State(manifest)
        histories = self._read_histories(manifest)
        owners = {history[-1].owner for history in histories.values() if history[-1].owner}
        scheduler = liveness(owners)
        alive = {owner: scheduler.alive(owner) for owner in owners}
        if manifest.sweep not in self._indexes:
            self._indexes[manifest.sweep] = ResultIndex(self.store, manifest.sweep)
        state.done, state.damaged = self._indexes[manifest.sweep].read(manifest.runs)
        self._drop_unusable_upstream(state, settle)
        for run_id, history in histories.items():
            owner = history[-1].owner
            held = owner is not None and alive[owner] is not False
            if run_id in state.done:
                if settle and not held:
                    tidy(self.store, run_id, len(history))
                continue
            state.histories[run_id] = history
            if owner is None:
                continue
            if held:
                state.running[run_id] = owner
                if alive[owner] is None:
                    state.unsure.add(run_id)
                continue
            closed = close_dead(self.store, run_id, history.pop(), scheduler, write=settle)
            if closed:
                history.append(closed)
                if settle and closed.record:
                    block, _ = manifest.runs[run_id]
                    nodes.note_failed_run(self.store, manifest, block, run_id, closed.record)
            elif not history:
                del state.histories[run_id]
        if settle:
            for run_id in state.damaged:
                results.set_aside(self.store, run_id)
        state.bad_nodes = nodes.bad_nodes(self.store, manifest)
        state.bad_devices = nodes.bad_devices(self.store, manifest)
        _Classifier(self.store, state, settle).run()
        return state

    def _read_histories(self, manifest: Manifest) -> dict[str, list[Attempt]]:
        tried = attempts.attempted(self.store) & manifest.runs.keys()
        histories = {run_id: attempts.history(self.store, run_id) for run_id in tried}
        return {run_id: history for run_id, history in histories.items() if history}

    def _drop_unusable_upstream(self, state: State, settle: bool) -> None:
        """A result whose artifact was purged, cleaned away or never imported cannot serve a run that is still to do."""
        manifest = state.manifest
        if len(manifest.requirements) == 1:  # no run needs anything
            return
        if settle:  # what is submitted must not rest on an old look at the disk
            self._usable.clear()
        not_done = manifest.runs.keys() - state.done.keys()
        if not any(self._is_lost(run_id, state) for run_id in _needed_by(not_done, manifest)):
            return  # the usual case, in which the tuning protocols need not be asked
        todo = list(_needed_by(tuning.still_to_do(self.store, manifest, state.done.keys()), manifest))
        while todo:
            run_id = todo.pop()
            if self._is_lost(run_id, state):
                del state.done[run_id]
                state.damaged.append(run_id)
                todo += manifest.requirements_of(run_id).needs.values()

    def _is_lost(self, run_id: str, state: State) -> bool:
        """Whether a run is done, but its artifact cannot be used."""
        if run_id not in state.done or run_id in self._usable:
            return False
        if artifacts.usable_result(self.store, run_id):
            self._usable.add(run_id)
        return run_id not in self._usable


def _needed_by(run_ids: Iterable[str], manifest: Manifest) -> set[str]:
    places = {block.requirement_index[cell] for block, cell in (manifest.runs[run_id] for run_id in run_ids)}
    return {needed for place in places for needed in manifest.requirements[place].needs.values()}


class _Readiness(NamedTuple):
    """Whether the runs that share some requirements can start."""

    blocked_by: str | None
    upstream_done: bool


class _Classifier:
    """Sorts the runs that are neither done nor running, and leaves out those that the launch does not want."""

    def __init__(self, store: Store, state: State, settle: bool) -> None:
        self._store, self._state, self._settle, self._manifest = store, state, settle, state.manifest
        self._readiness: dict[int, _Readiness] = {}
        self._faulty_nodes = nodes.at_fault(state.bad_nodes)
        self._halted = nodes.halted_blocks(store, self._manifest, self._faulty_nodes)

    def run(self) -> None:
        state, manifest = self._state, self._manifest
        if manifest.trial:
            self._sort_only(tuning.WantedRuns(set(trial_runs(manifest))))
        elif all(tuning.of(block).runs_every_cell for block in manifest.blocks):
            for run_id in manifest.runs:
                if run_id not in state.done:
                    self._sort(run_id)
        else:
            self._sort_only(self._ask_protocols())

    def _ask_protocols(self) -> tuning.WantedRuns:
        so_far = tuning.SoFar(
            store=self._store,
            manifest=self._manifest,
            done=self._state.done,
            is_over=lambda run_id: self._sort(run_id) in ("done", "failed", "blocked"),
        )
        wanted = tuning.wanted_of_launch(so_far)
        if self._settle and not all(record() for record in wanted.to_record):
            return self._ask_protocols()
        return wanted

    def _sort_only(self, wanted: tuning.WantedRuns) -> None:
        state = self._state
        for run_id in self._manifest.runs:
            if run_id in wanted.ids:
                self._sort(run_id)
        for group in (state.done, state.running, state.ready, state.failed, state.blocked):
            for run_id in group.keys() - wanted.ids:
                del group[run_id]
        state.waiting &= wanted.ids
        state.unsure &= wanted.ids
        state.last = wanted.last
        for run_id, placeholder in wanted.placeholders.items():
            if run_id in wanted.ids:
                continue
            state.undecided[run_id] = placeholder.like_one_of
            if placeholder.blocked_by:
                state.blocked[run_id] = placeholder.blocked_by
            else:
                state.waiting.add(run_id)

    def _sort(self, run_id: str) -> str:
        """Put a run in its group unless it is in one, and give the name of its state."""
        state = self._state
        if run_id in state.done:
            return "done"
        if run_id in state.running:
            return "running"
        if run_id in state.failed:
            return "failed"
        if run_id in state.blocked:
            return "blocked"
        block, cell = self._manifest.runs[run_id]
        resources = block.resources
        if history := state.histories.get(run_id):
            next_try = retry.next_try(self._manifest, run_id, history, faulty_nodes=self._faulty_nodes)
            if next_try is None:
                assert history[-1].record
                state.failed[run_id] = history[-1].record
                return "failed"
            resources = next_try
        blocked_by, upstream_done = self._readiness_of(block.requirement_index[cell])
        blocked_by = blocked_by or self._halted.get(block)
        if blocked_by:
            state.blocked[run_id] = blocked_by
            return "blocked"
        if upstream_done:
            state.ready[run_id] = resources
        else:
            state.waiting.add(run_id)
        return "pending"

    def _readiness_of(self, place: int) -> _Readiness:
        if place not in self._readiness:
            requirements = self._manifest.requirements[place]
            blocked_by = requirements.missing
            upstream = {needed: self._sort(needed) for needed in requirements.needs.values()}
            for needed, name in upstream.items():
                if blocked_by:
                    break
                if name == "failed":
                    stage = self._manifest.runs[needed][0].stage
                    blocked_by = f"an upstream {stage} run failed: {self._state.failed[needed]['summary']}"
                elif name == "blocked":
                    blocked_by = self._state.blocked[needed]
            self._readiness[place] = _Readiness(blocked_by, all(name == "done" for name in upstream.values()))
        return self._readiness[place]


def close_dead(store: Store, run_id: str, attempt: Attempt, scheduler: Liveness, *, write: bool) -> Attempt | None:
    """An attempt whose owner is dead, with the record that the owner left at the last moment or that explains it.

    None if the owner gave its claim back before it ended.
    """
    now = attempts.read(store, run_id, attempt.number)
    if now is None or now.record is not None:
        return now
    if now != attempt:
        return None
    assert attempt.owner
    record = attempts.with_progress(store, run_id, attempt.number, scheduler.explain(attempt.owner))
    if write:
        attempts.end(store, run_id, attempt.number, record)
    return Attempt(attempt.number, record=record)


def tidy(store: Store, run_id: str, last: int) -> None:
    """Remove all that a finished run no longer needs."""
    scratch = store.scratch_of(run_id)
    if os.path.isdir(scratch):
        atomic.remove_tree(scratch)
    attempts.clear(store, run_id, last)
