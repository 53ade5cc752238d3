"""The survey: the state of each run of a launch. Success comes from the store, and liveness from the scheduler.

`Surveyor.survey` is a query, and changes no state. `Surveyor.settle` also writes down what the survey found out.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sentlm.sweep import tuning
from sentlm.sweep.state import claims, retry, withholding
from sentlm.sweep.state.claims import Liveness
from sentlm.sweep.state.health import Health
from sentlm.sweep.state.lost_artifacts import cannot_be_remade
from sentlm.sweep.state.outcomes import Outcomes
from sentlm.sweep.state.trial import trial_runs
from sentlm.sweep.state.withholding import REASONS
from sentlm.sweep.store import artifacts, attempts, results
from sentlm.sweep.store.attempts import Attempt, Ending, Owner
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun, ResultIndex
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.tuning import later_steps

STATES = ("done", "running", "pending", "failed", "blocked", *REASONS)
"""A withheld run is counted under its reason."""
_LOST = "an upstream run has lost its files. `sentlm resume` makes them again, with all that was computed from them"
AskLiveness = Callable[[set[Owner]], Liveness]
"""Asks the scheduler, once, about the owners of some claims."""


@dataclass
class State:
    """Each wanted run is in just one of `done`, `running`, `ready`, `waiting`, `failed`, `blocked` and `withheld`."""

    manifest: Manifest
    done: dict[str, DoneRun] = field(default_factory=dict)
    running: dict[str, Owner] = field(default_factory=dict)
    ready: dict[str, Resources] = field(default_factory=dict)
    """With the resources that each needs, in the manifest's order."""
    waiting: set[str] = field(default_factory=set)
    undecided: dict[str, Sequence[str]] = field(default_factory=dict)
    """Those of `waiting`, `blocked` and `withheld` that stand for a run whose setting is not chosen yet, with a run
    of each setting that it may have."""
    wanted_by: dict[str, tuning.WantedRuns] = field(default_factory=dict)
    """The runs of each experiment that does only some of its cells. Another experiment may want others of them."""
    last: set[str] = field(default_factory=set)
    """Runs that no reported score rests on, such as an audit's."""
    failed: dict[str, Ending] = field(default_factory=dict)
    """With the record of the last attempt."""
    blocked: dict[str, str] = field(default_factory=dict)
    """With the reason."""
    withheld: dict[str, str] = field(default_factory=dict)
    """The runs that the launch does not do, and those that need one, each with its key in `withholding.REASONS`."""
    histories: dict[str, list[Attempt]] = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)
    """Running, as far as can be known: the owner cannot be asked after from here."""
    damaged: list[str] = field(default_factory=list)
    """Their result file cannot be used, or their artifact is needed and has lost files, so they are run again."""
    lost: set[str] = field(default_factory=set)
    """Done, but their artifact is needed and has lost files, and a new one would not match the results so far."""
    health: Health = field(default_factory=Health)

    def by_state(self) -> dict[str, Iterable[str]]:
        groups = (self.done, self.running, [*self.ready, *self.waiting], self.failed, self.blocked)
        withheld = ([run_id for run_id, why in self.withheld.items() if why == reason] for reason in REASONS)
        return dict(zip(STATES, (*groups, *withheld), strict=True))

    def runs_by_block(self) -> dict[Block, set[str]]:
        """The runs that each block wants. Experiments may share one, but a derived run counts only where none does."""
        wanted = set().union(*self.by_state().values())
        uncounted, runs_of = set(wanted), {}
        for block in self.manifest.blocks:  # the experiments come first
            own = (wanted if block.experiment else uncounted).intersection(block.ids)
            by_protocol = self.wanted_by.get(block.for_experiment or "")
            if by_protocol and (block.experiment or block.is_tuning):
                own &= by_protocol.ids.union(by_protocol.placeholders)
            uncounted -= own
            runs_of[block] = own
        return runs_of

    def counts(self) -> dict[str, int]:
        counts = {
            "done": len(self.done),
            "running": len(self.running),
            "pending": len(self.ready) + len(self.waiting),
            "failed": len(self.failed),
            "blocked": len(self.blocked),
            **dict.fromkeys(REASONS, 0),
            **Counter(self.withheld.values()),
        }
        return {"total": sum(counts.values()), **counts}

    @property
    def settled(self) -> bool:
        """Whether every run is done, failed, blocked or withheld."""
        return not (self.running or self.ready or self.waiting)

    @property
    def is_complete(self) -> bool:
        """Whether every run is done that the launch was asked for."""
        undone = any(REASONS[reason].leaves_incomplete for reason in set(self.withheld.values()))
        return self.settled and not (self.failed or self.blocked or undone)


@dataclass
class _Unrecorded:
    """What a survey has found out, and the store does not say yet."""

    dead_claims: list[tuple[str, Attempt, Ending]] = field(default_factory=list)
    finished_with_attempts: dict[str, int] = field(default_factory=dict)
    """The number of attempts that are left over of runs that are done."""
    choices: list[Callable[[], bool]] = field(default_factory=list)


class Surveyor:
    """Surveys a store, as often as asked. It opens only the results that the index lacks."""

    def __init__(self, store: Store, indexes: dict[str, ResultIndex] | None = None) -> None:
        """`indexes` has those of sweeps that the caller has loaded already."""
        self.store = store
        self._indexes = indexes or {}
        self._usable: set[str] = set()

    def survey(self, manifest: Manifest, ask_liveness: AskLiveness) -> State:
        """The state of a launch. Nothing is written but the index of results, which is a cache."""
        return self._survey(manifest, ask_liveness, _Unrecorded(), scored=True)

    def settle(self, manifest: Manifest, ask_liveness: AskLiveness) -> State:
        """The state of a launch, with dead claims closed, damaged results set aside and tuning's choices recorded."""
        self._usable.clear()  # what is submitted must not rest on an old look at the disk
        while True:
            unrecorded = _Unrecorded()
            state = self._survey(manifest, ask_liveness, unrecorded)
            if self._record(state, unrecorded):
                return state

    def _record(self, state: State, unrecorded: _Unrecorded) -> bool:
        """False if the state may no longer hold: a node has new failures, or another process made another choice."""
        store, manifest = self.store, state.manifest
        still_holds = True
        for run_id, last_attempt in unrecorded.finished_with_attempts.items():
            claims.tidy(store, run_id, last_attempt)
        for run_id, claim, record in unrecorded.dead_claims:
            claims.close_dead(store, run_id, claim, record)
            if Outcomes(store, manifest).run_failed(manifest.runs[run_id][0], run_id, record):
                still_holds = False
        for run_id in state.damaged:
            results.set_aside(store, run_id)
        return still_holds and all(record_choice() for record_choice in unrecorded.choices)

    def _survey(
        self, manifest: Manifest, ask_liveness: AskLiveness, unrecorded: _Unrecorded, *, scored: bool = False
    ) -> State:
        # The order matters. Claims are read before the scheduler is asked, so an owner that it omits is truly dead.
        # Results are read last, since a worker writes its result before it drops its claim.
        state = State(manifest)
        histories = self._read_histories(manifest)
        owners = {history[-1].owner for history in histories.values() if history[-1].owner}
        liveness = ask_liveness(owners)
        alive = {owner: liveness.alive(owner) for owner in owners}
        if manifest.sweep not in self._indexes:
            self._indexes[manifest.sweep] = ResultIndex(self.store, manifest.sweep)
        state.done, state.damaged = self._indexes[manifest.sweep].read(manifest.runs, scored=scored)
        withheld = withholding.of_launch(self.store, manifest)
        self._drop_unusable_upstream(state, withheld)
        for run_id, history in histories.items():
            owner = history[-1].owner
            is_held = owner is not None and alive[owner] is not False
            if run_id in state.done:
                if not is_held:
                    unrecorded.finished_with_attempts[run_id] = len(history)
                continue
            if owner and is_held:
                state.running[run_id] = owner
                if alive[owner] is None:
                    state.unsure.add(run_id)
            elif owner:
                claim = history.pop()
                if record := claims.ending_of_dead(self.store, run_id, claim, liveness):
                    history.append(Attempt(claim.number, record=record))
                    unrecorded.dead_claims.append((run_id, claim, record))
            if history:
                state.histories[run_id] = history
        state.health = Outcomes(self.store, manifest).health()
        unrecorded.choices = _sort_wanted_runs(self.store, state, withheld)
        return state

    def _read_histories(self, manifest: Manifest) -> dict[str, list[Attempt]]:
        tried = attempts.attempted(self.store) & manifest.runs.keys()
        histories = {run_id: attempts.history(self.store, run_id) for run_id in tried}
        return {run_id: history for run_id, history in histories.items() if history}

    def _drop_unusable_upstream(self, state: State, withheld: dict[str, str]) -> None:
        """A result whose artifact was purged, cleaned away or never imported cannot serve a run that is still to do."""
        manifest = state.manifest
        if len(manifest.requirements) == 1 or not state.done:  # no run needs anything, or none can be lost
            return
        not_done = manifest.runs.keys() - state.done.keys()
        if not any(self._is_lost(run_id, state) for run_id in _read_directly_by(not_done, manifest)):
            return  # the usual case, in which the tuning protocols need not be asked
        still_to_do = tuning.still_to_do(self.store, manifest, state.done.keys()) - withheld.keys()
        todo = list(_read_directly_by(still_to_do, manifest))
        while todo:
            run_id = todo.pop()
            if self._is_lost(run_id, state) and cannot_be_remade(manifest, [run_id], state.done.keys()):
                state.lost.add(run_id)
            elif self._is_lost(run_id, state):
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


def _read_directly_by(run_ids: Iterable[str], manifest: Manifest) -> set[str]:
    indexes = {block.requirement_index[cell] for block, cell in (manifest.runs[run_id] for run_id in run_ids)}
    return {needed for index in indexes for needed in manifest.requirements[index].needs.values()}


_Group = Literal["done", "running", "ready", "waiting", "failed", "blocked", "withheld"]


class _Readiness(NamedTuple):
    """Whether the runs that share some requirements can start."""

    blocked_by: str | None
    upstream_done: bool
    withheld_as: str | None
    """The reason for which one of the runs that they need is withheld."""


class _Classifier:
    """Says in which group of `State` a run belongs, given those that are done and those that are running."""

    def __init__(self, state: State, withheld: dict[str, str]) -> None:
        self._state, self._manifest, self._withheld = state, state.manifest, withheld
        self._readiness: dict[int, _Readiness] = {}
        self._stopped = {state.manifest.blocks[index]: why for index, why in state.health.stopped_blocks.items()}

    def classify(self, run_id: str) -> tuple[_Group, Any]:
        """Its group and, if it is ready, failed, blocked or withheld, what `State` keeps with it there."""
        state = self._state
        if run_id in state.done:
            return "done", None
        if run_id in self._withheld:  # whoever may still be at it, this launch does not wait for them
            return "withheld", self._withheld[run_id]
        if run_id in state.running:
            return "running", None
        block, cell = self._manifest.runs[run_id]
        blocked_by, upstream_done, withheld_as = self._readiness_of(block.requirement_index[cell])
        if withheld_as:
            return "withheld", withheld_as
        resources: Resources | None = block.resources
        if history := state.histories.get(run_id):
            resources = retry.next_try(self._manifest, run_id, history, faulty_nodes=state.health.faulty_nodes)
            if resources is None:
                return "failed", history[-1].record
        if reason := blocked_by or self._stopped.get(block):
            return "blocked", reason
        return ("ready", resources) if upstream_done else ("waiting", None)

    def is_over(self, run_id: str) -> bool:
        """Whether tuning need not wait for a run."""
        group, detail = self.classify(run_id)
        return REASONS[detail].is_given_up if group == "withheld" else group in ("done", "failed", "blocked")

    def withholds_choice(self, like_one_of: Sequence[str]) -> str | None:
        """The reason for which no setting will be chosen among these runs, if it is that they are withheld."""
        if not self._withheld:
            return None
        reasons = [detail for group, detail in map(self.classify, like_one_of) if group == "withheld"]
        all_withheld = len(reasons) == len(like_one_of)
        return next((reason for reason in reasons if all_withheld or not REASONS[reason].is_given_up), None)

    def _readiness_of(self, index: int) -> _Readiness:
        if index not in self._readiness:
            requirements = self._manifest.requirements[index]
            blocked_by, upstream_done, withheld_as = requirements.missing, True, None
            for needed in requirements.needs.values():
                group, detail = self.classify(needed)
                upstream_done = upstream_done and group == "done"
                if needed in self._state.lost:
                    blocked_by = blocked_by or _LOST
                elif group == "failed" and not blocked_by:
                    blocked_by = f"an upstream {self._manifest.runs[needed][0].stage} run failed: {detail['summary']}"
                elif group == "blocked" and not blocked_by:
                    blocked_by = detail
                elif group == "withheld":
                    withheld_as = withheld_as or detail
            self._readiness[index] = _Readiness(blocked_by, upstream_done, withheld_as)
        return self._readiness[index]


def _wanted_runs(store: Store, state: State, classifier: _Classifier) -> tuning.WantedRuns | None:
    """The runs that a trial or the tuning protocols want. None if that is all of the manifest's."""
    manifest = state.manifest
    if manifest.trial:
        return tuning.WantedRuns(set(trial_runs(manifest)))
    if tuning.wants_every_run(manifest):
        return None
    so_far = tuning.SoFar(store=store, manifest=manifest, done=state.done, is_over=classifier.is_over)
    return tuning.wanted_of_launch(so_far)


def _wanted_by_skipped_only(manifest: Manifest, wanted: tuning.WantedRuns) -> set[str]:
    """The runs in the grids that `--only` names which their tuning does not want, though a skipped experiment does.

    They depend on the results so far, so the manifest cannot list them with the other skipped runs.
    """
    if not manifest.only:
        return set()
    asked_for = later_steps.with_awaited(manifest, manifest.only)
    in_grids, in_use = set[str](), set[str]()
    for block in manifest.blocks:
        if block.experiment in asked_for and (by_protocol := wanted.by_experiment.get(block.label)):
            in_grids.update(block.ids)
            in_use |= by_protocol.ids
        elif block.experiment in asked_for or not (block.experiment or block.is_tuning):
            in_use.update(block.ids)
    return (in_grids & wanted.ids) - in_use - manifest.needed_by(in_use)


def _sort_wanted_runs(store: Store, state: State, withheld: dict[str, str]) -> list[Callable[[], bool]]:
    """Put each wanted run in its group, and leave the others out. Gives tuning's choices that are not on record."""
    classifier = _Classifier(state, withheld)
    wanted = _wanted_runs(store, state, classifier)
    if wanted and (skipped := _wanted_by_skipped_only(state.manifest, wanted)):
        classifier = _Classifier(state, dict.fromkeys(skipped, withholding.SKIPPED) | withheld)
    groups: dict[_Group, dict[str, Any]] = {"ready": state.ready, "failed": state.failed, "blocked": state.blocked}
    groups["withheld"] = state.withheld
    for run_id in state.manifest.runs:
        if run_id not in state.done and (wanted is None or run_id in wanted.ids):
            group, detail = classifier.classify(run_id)
            if group in groups:
                groups[group][run_id] = detail
            elif group == "waiting":
                state.waiting.add(run_id)
    state.running = {run_id: owner for run_id, owner in state.running.items() if run_id not in state.withheld}
    state.unsure &= state.running.keys()
    if wanted is None:
        return []
    state.done = {run_id: run for run_id, run in state.done.items() if run_id in wanted.ids}
    state.running = {run_id: owner for run_id, owner in state.running.items() if run_id in wanted.ids}
    state.unsure &= wanted.ids
    state.last, state.wanted_by = wanted.last, wanted.by_experiment
    for run_id, placeholder in wanted.placeholders.items():
        if run_id in wanted.ids:
            continue
        state.undecided[run_id] = placeholder.like_one_of
        if reason := classifier.withholds_choice(placeholder.like_one_of):
            state.withheld[run_id] = reason
        elif placeholder.blocked_by:
            state.blocked[run_id] = placeholder.blocked_by
        else:
            state.waiting.add(run_id)
    awaited = next((reason for reason in state.withheld.values() if not REASONS[reason].is_given_up), None)
    if awaited and not (state.ready or state.running):  # what still waits, waits for a choice among withheld runs
        state.withheld |= dict.fromkeys(state.waiting, awaited)
        state.waiting.clear()
    return wanted.to_record
