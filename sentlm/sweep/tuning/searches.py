"""One entry's search for its best setting, and the records of what it found.

A search has three steps: every setting is screened on one seed, the best few meet in a run-off, and the winner is
repeated. Where there are no tuning seeds, the screening is on the first reported seed and there is no run-off.

Each record is named by the finished runs that it was made from, and lists them under `scores`. So a run that fails and
later finishes, or gets another id, leads to a new choice, and redoing a run removes the choices that rest on it.
"""

import math
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sentlm.sweep import metrics
from sentlm.sweep.store import attempts, results
from sentlm.sweep.store.manifest import AxisIndexes, Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning import best_setting, runoff
from sentlm.sweep.tuning.interface import Basis, Evidence, Placeholder, Scores, SoFar, Trial, WantedRuns
from sentlm.utils import atomic


def selection_scores(block: Block, store: Store, run_ids: Iterable[str]) -> dict[str, float]:
    """The metric that `select` names, of those finished runs that have a finite one."""
    assert block.select is not None
    scores = {}
    for run_id in run_ids:
        result = results.read(store, run_id)
        score = metrics.selected(metrics.as_numbers(result["metrics"]), block.select["metric"]) if result else None
        if isinstance(score, int | float) and math.isfinite(score):
            scores[run_id] = score
    return scores


def missing_input(run_ids: Iterable[str], manifest: Manifest) -> str | None:
    """What the first of these runs that cannot be done here lacks."""
    for run_id in run_ids:
        if missing := manifest.requirements_of(run_id).missing:
            return missing
    return None


@dataclass(slots=True)
class Candidate:
    """One setting of an entry, with its runs in order of seed."""

    setting: AxisIndexes
    cell: int
    """Its first cell in the experiment's block."""
    reported: list[str] = field(default_factory=list)
    tuning: list[str] = field(default_factory=list)
    """On the seeds that are not reported: the screening's, then the run-off's."""


@dataclass
class Search:
    """The search of one entry among some settings."""

    block: Block
    entry: AxisIndexes
    number: int
    """The entry's index among the experiment's."""
    candidates: list[Candidate] = field(default_factory=list)
    size: runoff.Size | None = None
    """That of the run-off. None for a search that chooses on the first reported seed."""

    def among(self, settings: Container[AxisIndexes]) -> "Search":
        """The same search over fewer settings."""
        return replace(self, candidates=[candidate for candidate in self.candidates if candidate.setting in settings])

    def on_first_seed(self) -> "Search":
        """The search among the same settings that uses no tuning seed."""
        return replace(self, size=None)

    def as_recorded(self, store: Store, done: Container[str]) -> "Search":
        """The search to follow: the one on the first seed, if it is all that is needed or has been decided."""
        first = self.on_first_seed()
        if self.size is None or len(self.screening) < 2:
            return first
        return first if first._is_decided(store, done) and not self.winner(store, done) else self

    def as_chosen(self, winners: Container[str]) -> "Search":
        """The same as `as_recorded`, from the `winners` of `Choices`."""
        first = self.on_first_seed()
        return first if len(self.screening) < 2 or any(run_id in winners for run_id in first.screening) else self

    @property
    def screening(self) -> dict[str, Candidate]:
        """The candidates, by their run of the first step. Of two names for one setting, the first counts."""
        by_run: dict[str, Candidate] = {}
        for candidate in self.candidates:
            by_run.setdefault((candidate.tuning if self.size else candidate.reported)[0], candidate)
        return by_run

    def _repeats(self, candidate: Candidate) -> list[str]:
        """The runs that are left to do once a candidate has won."""
        return candidate.reported if self.size else candidate.reported[1:]

    def _runoff(self, finalists: Iterable[str]) -> list[str]:
        """The further runs of some finalists. Here and below, a candidate goes by its run of the screening."""
        screening = self.screening
        return [run_id for finalist in finalists for run_id in screening[finalist].tuning[1:]]

    # The rule. `scores` has every finished run, with None for one that has no finite score.

    @property
    def _mode(self) -> str:
        assert self.block.select
        return self.block.select["mode"]

    def _finalists_by(self, scores: Scores) -> list[str]:
        """Those that go on to the run-off. There are none unless two could win it."""
        if not (self.size and self.size.seeds):
            return []
        screened = {run_id: scores[run_id] for run_id in self.screening if run_id in scores}
        finalists = best_setting.finalists(screened, self._mode, self.size.finalists)
        return finalists if len(finalists) > 1 else []

    def _last_round(self, finalists: Collection[str], scores: Scores) -> dict[str, list[str]]:
        """The runs by which the winner is chosen, of each candidate that can win.

        If every finalist has diverged on some seed, the others stand by their screening.
        """
        screening = self.screening
        final = {run_id: candidate.tuning for run_id, candidate in screening.items() if run_id in finalists}
        if any(all(scores.get(run_id, 0) is not None for run_id in runs) for runs in final.values()):
            return final
        return {run_id: [run_id] for run_id in screening if run_id not in final}

    def winner_by(self, finalists: Collection[str], scores: Scores) -> str | None:
        """The candidate with the best mean score in the last round, or None if none can win."""
        by_seed = {
            candidate: {seed: scores[run_id] for seed, run_id in enumerate(runs) if run_id in scores}
            for candidate, runs in self._last_round(finalists, scores).items()
        }
        choice = best_setting.choose(by_seed, self._mode)
        return choice.setting if choice else None

    # The records.

    def _scores(self, store: Store, finished: Sequence[str]) -> dict[str, float | None]:
        finite = selection_scores(self.block, store, finished)
        return {run_id: finite.get(run_id) for run_id in finished}

    def _finished(self, done: Container[str], finalists: Iterable[str] = ()) -> list[str]:
        return [run_id for run_id in (*self.screening, *self._runoff(finalists)) if run_id in done]

    def _finalists_path(self, store: Store, screened: Iterable[str]) -> str:
        assert self.size
        return str(store.winner(f"finalists {self.block.select} {self.size.finalists} {sorted(screened)}"))

    def _winner_path(self, store: Store, finished: Iterable[str]) -> str:
        return str(store.winner(f"{self.block.select} {sorted(finished)}"))

    def _recorded_finalists(self, store: Store, done: Container[str]) -> list[str] | None:
        if not (self.size and self.size.seeds):
            return []
        record = atomic.read_json(self._finalists_path(store, self._finished(done)))
        return None if record is None else list(record["finalists"])

    def _winner_record(self, store: Store, done: Container[str]) -> dict[str, Any] | None:
        finalists = self._recorded_finalists(store, done)
        if finalists is None:
            return None
        record = atomic.read_json(self._winner_path(store, self._finished(done, finalists)))
        return record if record and record["winner"] in self.screening else None

    def winner(self, store: Store, done: Container[str]) -> str | None:
        """The winner on record for the runs that are done."""
        record = self._winner_record(store, done)
        return record["winner"] if record else None

    def _is_decided(self, store: Store, done: Container[str]) -> bool:
        """Whether a winner is on record, and no setting has joined since: each one ran or failed for that choice."""
        record = self._winner_record(store, done)
        return record is not None and all(
            run_id in done or run_id in record["scores"] or attempts.read(store, run_id, 1) for run_id in self.screening
        )

    def _recorder(self, path: str, key: str, value: object, scores: Scores) -> Callable[[], bool]:
        """The way to put a finding on record, which gives False if another is there already."""

        def record() -> bool:
            atomic.create_json(path, {"select": self.block.select, "scores": scores, key: value})
            return bool((atomic.read_json(path) or {}).get(key) == value)

        return record

    def _finalists(self, store: Store, done: Container[str], wanted: WantedRuns) -> list[str]:
        """The finalists of a screening that is over. For new ones, `wanted` gets the way to record them."""
        finalists = self._recorded_finalists(store, done)
        if finalists is None:
            scores = self._scores(store, self._finished(done))
            finalists = self._finalists_by(scores)
            if scores:
                path = self._finalists_path(store, scores)
                wanted.to_record.append(self._recorder(path, "finalists", finalists, scores))
        return finalists

    def restore(self, store: Store, done: Container[str], winner: str) -> None:
        """Put on record a winner that another store chose among the same runs. Those that failed there count too."""
        found = WantedRuns()
        finished = self._finished(done, self._finalists(store, done, found))
        path = self._winner_path(store, finished)
        among = dict.fromkeys([*self.screening, *finished])
        for record in (*found.to_record, self._recorder(path, "winner", winner, among)):
            record()

    # What the engine asks.

    def want(self, so_far: SoFar, wanted: WantedRuns) -> bool:
        """Add the runs of each step that has been reached to `wanted`. True once the choosing is over."""
        store, done, screening = so_far.store, so_far.done, self.screening
        wanted.ids.update(screening)
        if not all(map(so_far.is_over, screening)):
            self.await_finalists(wanted, None)
            return False
        finalists = self._finalists(store, done, wanted)
        runoff_runs = self._runoff(finalists)
        wanted.ids.update(runoff_runs)
        if not all(map(so_far.is_over, runoff_runs)):
            self._await_winner(wanted, [screening[finalist] for finalist in finalists], None)
            return False
        winner = self.winner(store, done)
        if winner is None:
            scores = self._scores(store, self._finished(done, finalists))
            if winner := self.winner_by(finalists, scores):
                wanted.to_record.append(self._recorder(self._winner_path(store, scores), "winner", winner, scores))
        if winner:
            wanted.ids.update(self._repeats(screening[winner]))
            wanted.winners.add(screening[winner].reported[0])
            return True
        assert self.block.select
        reason = (
            missing_input(screening, so_far.manifest) or f"no setting has a {self.block.select['metric']} to win by"
        )
        if finalists:
            self._await_winner(wanted, self.candidates, reason)
        else:
            self.await_finalists(wanted, reason)
        return True

    def await_finalists(self, wanted: WantedRuns, blocked_by: str | None) -> None:
        """Add placeholders for the run-off and the repeats of a search whose screening has named nobody yet."""
        if self.size:
            screening = list(self.screening)
            any_finalists = self._runoff(screening[: self.size.finalists])
            wanted.placeholders |= dict.fromkeys(any_finalists, Placeholder(screening, blocked_by))
        self._await_winner(wanted, self.candidates, blocked_by)

    def _await_winner(self, wanted: WantedRuns, possible: Sequence[Candidate], blocked_by: str | None) -> None:
        placeholder = Placeholder(list(dict.fromkeys(candidate.reported[0] for candidate in possible)), blocked_by)
        wanted.placeholders |= dict.fromkeys(self._repeats(possible[0]), placeholder)

    # What the report asks.

    @property
    def basis(self) -> Basis:
        if len(self.screening) < 2:
            return "none"
        return "run-off" if self.size else "first seed"

    def finalists_so_far(self, scores: Scores) -> list[str] | None:
        """The finalists, or None while the screening lacks runs and no run of a run-off shows that it is over."""
        finalists = self._finalists_by(scores)
        is_over = all(run_id in scores for run_id in self.screening) or any(
            run_id in scores for run_id in self._runoff(finalists)
        )
        return finalists if is_over else None

    def evidence(self, scores: Scores) -> Evidence:
        """The runs that the choice rests on, as far as they are known."""
        screening, finalists = self.screening, self.finalists_so_far(scores)

        def trials(runs: Mapping[str, Sequence[str]]) -> list[Trial]:
            return [
                Trial(screening[candidate].cell, seed, run_id)
                for candidate, own in runs.items()
                for seed, run_id in enumerate(own)
            ]

        of_finalists = trials({finalist: screening[finalist].tuning for finalist in finalists or ()})
        return Evidence(
            basis=self.basis,
            settings=len(screening),
            seeds=1 + (self.size.seeds if self.size and finalists != [] else 0),
            first_round=trials({run_id: [run_id] for run_id in screening}),
            last_round=trials(self._last_round(finalists or (), scores)),
            runoff=[trial for trial in of_finalists if trial.seed],
            tuning_to_come=self.size.runs(len(screening)) if self.size and finalists is None else 0,
            repeats=len(self._repeats(self.candidates[0])),
        )


def searches(block: Block, manifest: Manifest) -> Iterator[Search]:
    """The search of each entry of an experiment, over all its settings."""
    size, by_entry = runoff.size_of(block), dict[AxisIndexes, Search]()
    candidates: dict[tuple[AxisIndexes, AxisIndexes], Candidate] = {}
    for cell, key in enumerate(zip(block.keys("compared"), block.keys("tuned"), strict=True)):
        if key not in candidates:
            entry, setting = key
            if entry not in by_entry:
                by_entry[entry] = Search(block, entry, len(by_entry), size=size)
            candidates[key] = Candidate(setting, cell)
            by_entry[entry].candidates.append(candidates[key])
        candidates[key].reported.append(block.ids[cell])
    if extra := runoff.tuning_block(block, manifest):
        for run_id, entry, setting in zip(extra.ids, extra.keys("compared"), extra.keys("tuned"), strict=True):
            candidates[entry, setting].tuning.append(run_id)
    return iter(by_entry.values())
