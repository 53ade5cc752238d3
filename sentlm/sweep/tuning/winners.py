"""The protocol `winner`: every setting runs on the first seed, and only the best is repeated."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace

from sentlm.sweep import metrics
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import AxisIndexes, Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning.best_setting import choose
from sentlm.sweep.tuning.interface import Choices, ExpectedRuns, Placeholder, SoFar, TuningProtocol, WantedRuns
from sentlm.utils import atomic


def selection_scores(block: Block, store: Store, run_ids: Iterable[str]) -> dict[str, float]:
    """The metric that `select` names, of those finished runs that have a finite one."""
    assert block.select is not None
    scores = {}
    for run_id in run_ids:
        result = results.read(store, run_id)
        score = metrics.as_numbers(result["metrics"]).get(block.select["metric"]) if result else None
        if isinstance(score, int | float) and math.isfinite(score):
            scores[run_id] = score
    return scores


def missing_input(run_ids: Iterable[str], manifest: Manifest) -> str | None:
    """What the first of these runs that cannot be done here lacks."""
    for run_id in run_ids:
        if missing := manifest.requirements_of(run_id).missing:
            return missing
    return None


def settings_by_entry(block: Block) -> Counter[AxisIndexes]:
    """How many settings each entry has."""
    return Counter(entry for entry, _ in set(zip(block.keys("compared"), block.keys("tuned"), strict=True)))


@dataclass
class Search:
    """One entry's search for its best setting, and the record of the winner."""

    block: Block
    entry: AxisIndexes
    first_seed_runs: dict[str, AxisIndexes] = field(default_factory=dict)
    """The setting of each run on the first seed."""
    repeats: dict[AxisIndexes, list[str]] = field(default_factory=dict)
    """The later seeds' runs of each setting."""

    def among(self, settings: Container[AxisIndexes]) -> "Search":
        """The same search over fewer settings."""
        runs = {run_id: setting for run_id, setting in self.first_seed_runs.items() if setting in settings}
        repeats = {setting: self.repeats[setting] for setting in runs.values()}
        return replace(self, first_seed_runs=runs, repeats=repeats)

    def _finished(self, done: Container[str]) -> list[str]:
        return [run_id for run_id in self.first_seed_runs if run_id in done]

    def _record_key(self, done: Container[str]) -> str:
        # A setting that failed and later finishes gives a new key, so a record is never stale.
        return f"{self.block.select} {sorted(self._finished(done))}"

    def winner(self, store: Store, done: Container[str]) -> AxisIndexes | None:
        """The setting on record as the winner among the first seed's runs that are done."""
        record = atomic.read_json(store.winner(self._record_key(done)))
        return None if record is None else self.first_seed_runs.get(record["winner"])

    def record(self, store: Store, done: Container[str], winner: str, scores: dict[str, float]) -> bool:
        """Put a run on record as the winner. False if another setting is on record already.

        The record names every finished run, with null for one without a score, so that redoing any removes it.
        """
        of_every_run = {run_id: scores.get(run_id) for run_id in self._finished(done)}
        content = {"select": self.block.select, "scores": of_every_run, "winner": winner}
        atomic.create_json(store.winner(self._record_key(done)), content)
        return self.winner(store, done) == self.first_seed_runs[winner]

    def want(self, so_far: SoFar, wanted: WantedRuns) -> bool:
        """Add the first seed's runs to `wanted` and, once they are over, the winner's repeats. True if they are."""
        wanted.ids.update(self.first_seed_runs)
        if not all(map(so_far.is_over, self.first_seed_runs)):
            self.await_winner(wanted, None)
            return False
        setting = self.winner(so_far.store, so_far.done)
        if setting is None:
            setting = self._decide(so_far, wanted)
        if setting is None:
            assert self.block.select
            no_score = f"no setting has a {self.block.select['metric']} to win by"
            self.await_winner(wanted, missing_input(self.first_seed_runs, so_far.manifest) or no_score)
        else:
            wanted.ids.update(self.repeats[setting])
        return True

    def await_winner(self, wanted: WantedRuns, blocked_by: str | None) -> None:
        """Add placeholders for the repeats of a winner that is not known yet."""
        repeats_of_any_setting = next(iter(self.repeats.values()))
        placeholder = Placeholder(list(self.first_seed_runs), blocked_by)
        wanted.placeholders |= dict.fromkeys(repeats_of_any_setting, placeholder)

    def _decide(self, so_far: SoFar, wanted: WantedRuns) -> AxisIndexes | None:
        """The setting with the best validation score, or None if none has one. `wanted` gets the way to record it."""
        assert self.block.select is not None
        finished = self._finished(so_far.done)
        scores = selection_scores(self.block, so_far.store, finished)
        choice = choose({run_id: {0: score} for run_id, score in scores.items()}, self.block.select["mode"])
        if choice is None:
            return None
        wanted.to_record.append(lambda: self.record(so_far.store, set(finished), choice.setting, scores))
        return self.first_seed_runs[choice.setting]


def searches(block: Block) -> Iterator[Search]:
    """The search of each entry of an experiment, over all its settings."""
    by_entry: dict[AxisIndexes, Search] = {}
    cells = zip(block.ids, block.keys("compared"), block.keys("tuned"), block.is_first_seed(), strict=True)
    for run_id, entry, setting, is_first_seed in cells:
        if entry not in by_entry:
            by_entry[entry] = Search(block, entry)
        repeats = by_entry[entry].repeats.setdefault(setting, [])
        if is_first_seed:
            by_entry[entry].first_seed_runs.setdefault(run_id, setting)
        else:
            repeats.append(run_id)
    return iter(by_entry.values())


def recorded_winners(of_entries: Iterable[Search], store: Store, done: Container[str]) -> list[str]:
    """The first seed's runs of each winner that is on record."""
    run_ids = []
    for search in of_entries:
        winner = search.winner(store, done)
        run_ids += [run_id for run_id, setting in search.first_seed_runs.items() if setting == winner]
    return run_ids


def restore_winners(of_entries: Iterable[Search], store: Store, done: Container[str], run_ids: Iterable[str]) -> None:
    """Put on record what `recorded_winners` gave in another store."""
    winning = set(run_ids)
    for search in of_entries:
        if winner := next((run_id for run_id in search.first_seed_runs if run_id in winning), None):
            search.record(store, done, winner, {})


class RepeatTheWinner(TuningProtocol):
    """Follows one `Search` for each entry."""

    name = "winner"
    runs_every_cell = False
    records_choices = True
    choice_in_words = "on the first seed’s"  # noqa: RUF001

    def expected_runs(self, block: Block) -> ExpectedRuns:
        settings = settings_by_entry(block)
        cells = zip(block.keys("compared"), block.is_first_seed(), strict=True)
        own = [1.0 if is_first_seed else 1 / settings[entry] for entry, is_first_seed in cells]
        return ExpectedRuns(own, [0.0] * len(block.ids))

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        wanted = WantedRuns()
        for search in searches(block):
            search.want(so_far, wanted)
        return wanted

    def seeds_compared(self, repeats: int) -> int:
        return 1

    def seeds_in_words(self, seeds: int) -> str:
        return "the first seed"

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        return Choices(recorded_winners(searches(block), store, done))

    def restore(self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices) -> None:
        restore_winners(searches(block), store, done, choices.winners)
