"""The contest between an entry's settings on its first seed, and the record of who won it."""

import math
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace

from sentlm.sweep import metrics
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning.best_setting import choose
from sentlm.utils import atomic

AxisPlaces = tuple[int, ...]


def selection_scores(block: Block, store: Store, run_ids: Iterable[str]) -> dict[str, float]:
    """The metric that `select` names, of those finished runs that have a finite one."""
    assert block.select is not None
    scores = {}
    for run_id in run_ids:
        result = results.read(store, run_id)
        score = metrics.flat(result["metrics"]).get(block.select["metric"]) if result else None
        if isinstance(score, int | float) and math.isfinite(score):
            scores[run_id] = score
    return scores


@dataclass
class Contest:
    """The settings of one entry."""

    block: Block
    entry: AxisPlaces
    firsts: dict[str, AxisPlaces] = field(default_factory=dict)
    """The first seed's run of each setting."""
    repeats: dict[AxisPlaces, list[str]] = field(default_factory=dict)
    """The later seeds' runs of each setting."""

    def among(self, settings: Container[AxisPlaces]) -> "Contest":
        firsts = {run_id: setting for run_id, setting in self.firsts.items() if setting in settings}
        return replace(self, firsts=firsts, repeats={setting: self.repeats[setting] for setting in firsts.values()})

    def _finished(self, done: Container[str]) -> list[str]:
        return [run_id for run_id in self.firsts if run_id in done]

    def _key(self, done: Container[str]) -> str:
        # A setting that failed and later finishes makes a new contest, so a record is never stale.
        return f"{self.block.select} {sorted(self._finished(done))}"

    def winner(self, store: Store, done: Container[str]) -> AxisPlaces | None:
        """The setting on record as the winner among the first runs that are done."""
        record = atomic.read_json(store.winner(self._key(done)))
        return None if record is None else self.firsts.get(record["winner"])

    def record(self, store: Store, done: Container[str], winner: str, scores: dict[str, float]) -> bool:
        """The record names every finished run, with null for one without a score, so that redoing any removes it."""
        of_every_run = {run_id: scores.get(run_id) for run_id in self._finished(done)}
        content = {"select": self.block.select, "scores": of_every_run, "winner": winner}
        atomic.create_json(store.winner(self._key(done)), content)
        return self.winner(store, done) == self.firsts[winner]

    def decide(self, store: Store, done: Container[str], to_record: list[Callable[[], bool]]) -> AxisPlaces | None:
        """The best setting on the first seed's validation score, or None if none has one. A tie goes to the first."""
        assert self.block.select is not None
        scores = selection_scores(self.block, store, self._finished(done))
        choice = choose({run_id: {0: score} for run_id, score in scores.items()}, self.block.select["mode"])
        if choice is None:
            return None
        finished = set(self._finished(done))
        to_record.append(lambda: self.record(store, finished, choice.setting, scores))
        return self.firsts[choice.setting]


def contests(block: Block) -> Iterator[Contest]:
    """One contest for each entry of an experiment, between all its settings."""
    found: dict[AxisPlaces, Contest] = {}
    cells = zip(block.ids, block.keys("compared"), block.keys("tuned"), block.keys("replicated"), strict=True)
    for run_id, entry, setting, seed in cells:
        if entry not in found:
            found[entry] = Contest(block, entry)
        repeats = found[entry].repeats.setdefault(setting, [])
        if any(seed):
            repeats.append(run_id)
        else:
            found[entry].firsts.setdefault(run_id, setting)
    return iter(found.values())
