"""Sorts the runs behind a difference into terms that are independent of each other.

Each entry's runs are exchangeable repeats. Two entries are joined into one term where their repeats share their luck:
they are the same runs, or each seed's runs need the same upstream run. A script can hide what it shares, so the entries
that one side averages within an experiment are also joined, by seed. That is valid whether or not they share anything.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sentlm.report.analysis.entries import Entry
from sentlm.report.analysis.points import METRIC, Point
from sentlm.report.results.stored import SweepResults
from sentlm.utils.components import connected_components

Weighted = tuple[float, Point]
"""An entry's score, and what it is multiplied by in a difference."""
Seeds = dict[str, list[Weighted]]
"""Scores by the name of their pretraining seed."""


class UnequalSeeds(Exception):
    """Entries share the luck of some of their seeds, but not of all."""


class RunScore(NamedTuple):
    """One run's score in one metric, and what it is multiplied by in a difference."""

    run: str
    point: Point
    weight: float

    @property
    def value(self) -> float:
        return self.point.by_run[self.run]

    @property
    def entry(self) -> Entry:
        assert self.point.entry
        return self.point.entry


def _seed_of(source: SweepResults, run_id: str) -> str | None:
    seed = source.manifest.params_of(run_id).get("seed")
    return None if seed is None else str(seed)


def _is_seeded(source: SweepResults, run_id: str) -> bool:
    return source.manifest.runs[run_id][0].trains or _seed_of(source, run_id) is not None


class _Origin(NamedTuple):
    """Where a run's luck comes from."""

    seed: str | None
    runs: frozenset[str]
    """Itself, and all that it needs."""
    seeded: frozenset[str]
    """Those of them that would come out otherwise under another seed."""


@dataclass
class _Member:
    """The repeats of one entry, or of one side's pretraining seeds, before any are joined."""

    repeats: list[list[RunScore]]
    names: list[Hashable]
    """Repeats of different members that have the same name are joined."""
    pretraining: bool = False
    spread_from_runs: float = 0.0


@dataclass(kw_only=True)
class Joined:
    """The runs of one term."""

    scores: list[RunScore]
    deviations: np.ndarray
    """(repeats, scores). Times the scores' values, it gives numbers whose squares add up to the term's variance."""
    repeats: int
    """The fewest that any of its entries has."""
    seeded: bool
    pretraining: bool
    spread_from_runs: float
    redone: frozenset[str]
    """The runs, upstream ones included, of which more repeats would need more."""

    @property
    def spread(self) -> float:
        values = np.array([score.value for score in self.scores], dtype=float)
        deviations = self.deviations @ values
        largest = max(abs(score.weight * score.value) for score in self.scores)
        return float(deviations @ deviations) if np.abs(deviations).max() > 1e-10 * largest else 0.0  # else rounding


def _by_member(numbers: Sequence[int], members: Sequence[_Member]) -> list[list[int]]:
    """A number for each repeat of all the members, as a list for each member."""
    remaining = iter(numbers)
    return [[next(remaining) for _ in member.repeats] for member in members]


def _deviations(members: Sequence[_Member], classes: Sequence[list[int]]) -> np.ndarray:
    """The rows are the joined repeats. Each member adds its repeats' distances from its own mean to them."""
    rows = {number: row for row, number in enumerate(dict.fromkeys(number for own in classes for number in own))}
    blocks = []
    for member, own in zip(members, classes, strict=True):
        of_scores = [rows[number] for number, repeat in zip(own, member.repeats, strict=True) for _ in repeat]
        shares = np.bincount([rows[number] for number in own], minlength=len(rows)) / len(own)
        centred = (np.arange(len(rows))[:, None] == of_scores) - shares[:, None]
        count = len(set(own))
        weights = np.array([score.weight for repeat in member.repeats for score in repeat])
        blocks.append(centred * weights * math.sqrt(count / max(1, count - 1)))
    return np.hstack(blocks)


class Repeats:
    """Finds the terms of differences, and remembers where each run's luck comes from."""

    def __init__(self) -> None:
        self._origins: dict[str, _Origin] = {}

    def _origin(self, score: RunScore) -> _Origin:
        if score.run not in self._origins:
            source = score.entry.experiment.source
            runs = frozenset({score.run, *source.manifest.upstream(score.run)})
            seeded = frozenset(run_id for run_id in runs if _is_seeded(source, run_id))
            self._origins[score.run] = _Origin(_seed_of(source, score.run), runs, seeded)
        return self._origins[score.run]

    def _of_entries(self, points: Sequence[Weighted]) -> list[_Member]:
        """A run on both sides cancels, and entries that differ only in `seed` are one."""
        scores: dict[tuple[str, str], RunScore] = {}
        for weight, point in points:
            for run_id in point.by_run:
                known = scores.get((point.axes[METRIC], run_id), RunScore(run_id, point, 0.0))
                scores[point.axes[METRIC], run_id] = known._replace(weight=known.weight + weight / point.n)
        alike: dict[Hashable, list[RunScore]] = defaultdict(list)
        for (metric, _), score in sorted(scores.items(), key=lambda item: item[0]):
            if abs(score.weight) > 1e-12:
                others = tuple(item for item in score.entry.axes.items() if item[0] != "seed")
                alike[score.entry.experiment.name, others, metric, round(score.weight, 12)].append(score)
        members = []
        for own in alike.values():
            side = (own[0].entry.experiment.name, own[0].weight > 0, len(own) > 1)
            members.append(
                _Member([[score] for score in own], [(side, self._origin(score).seed or score.run) for score in own])
            )
        return members

    def _drawn_by(self, member: _Member) -> tuple[list[frozenset[str]], frozenset[str]]:
        """The runs on which each repeat rests and not all of them do, and the seeded runs on which all of them do."""
        origins = [[self._origin(score) for score in repeat] for repeat in member.repeats]
        runs = [frozenset().union(*(origin.runs for origin in own)) for own in origins]
        common = frozenset.intersection(*runs)
        seeded = common & frozenset().union(*(origin.seeded for origin in origins[0]))
        return (runs if len(runs) == 1 else [own - common for own in runs]), seeded

    def terms(self, points: Sequence[Weighted], pretrained: Sequence[Seeds]) -> tuple[list[Joined], bool]:
        """The terms of a difference, and whether it rests on a seeded run that is not repeated and does not cancel.

        `pretrained` has the scores that are means over pretraining seeds, and `points` the others.
        """
        members = [*map(_of_pretraining, pretrained), *self._of_entries(points)]
        if not members:
            return [], False
        drawn, unrepeated = zip(*map(self._drawn_by, members), strict=True)
        links = [runs for own in drawn for runs in own]
        shared = [frozenset(own) for own in _by_member(connected_components(links), members)]
        if len(set(shared)) > len(set(connected_components(shared))):
            raise UnequalSeeds
        names = [name for member in members for name in member.names]
        classes = _by_member(
            connected_components([(*runs, name) for runs, name in zip(links, names, strict=True)]), members
        )
        by_term: dict[int, list[int]] = defaultdict(list)
        for index, term in enumerate(connected_components(classes)):
            by_term[term].append(index)
        terms = []
        for indexes in by_term.values():
            own = [members[index] for index in indexes]
            scores = [score for member in own for repeat in member.repeats for score in repeat]
            joined = Joined(
                scores=scores,
                deviations=_deviations(own, [classes[index] for index in indexes]),
                repeats=min(len(set(classes[index])) for index in indexes),
                seeded=any(self._origin(score).seeded for score in scores),
                pretraining=any(member.pretraining for member in own),
                spread_from_runs=sum(member.spread_from_runs for member in own),
                redone=frozenset().union(*(runs for index in indexes for runs in drawn[index])),
            )
            terms.append(joined)
        return terms, self._is_left_over(members, unrepeated)

    def _is_left_over(self, members: Sequence[_Member], unrepeated: Sequence[frozenset[str]]) -> bool:
        """Whether one of these runs counts for one side alone. One that both sides rest on is what they are about."""
        candidates = frozenset().union(*unrepeated)
        sides: dict[str, set[bool]] = defaultdict(set)
        for member in members if candidates else ():
            for score in (score for repeat in member.repeats for score in repeat):
                for run_id in self._origin(score).seeded & candidates:
                    sides[run_id].add(score.weight > 0)
        return any(len(own) == 1 for own in sides.values())


def _of_pretraining(seeds: Seeds) -> _Member:
    """The runs under one pretraining seed are one repeat."""
    repeats = [
        [RunScore(run_id, point, weight / point.n) for weight, point in seeds[name] for run_id in point.by_run]
        for name in sorted(seeds)
    ]
    points = [weighted for own in seeds.values() for weighted in own]
    from_runs = sum((weight * point.sd) ** 2 / point.n for weight, point in points if point.n > 1)
    return _Member(repeats, [object() for _ in repeats], pretraining=True, spread_from_runs=from_runs)
