"""Chooses an entry's setting. It is given validation scores and nothing else, so it cannot look at a test score."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

Setting = TypeVar("Setting", bound=Hashable)


@dataclass(frozen=True)
class Choice(Generic[Setting]):
    """The setting that was chosen, and on what evidence."""

    setting: Setting
    score: float
    """Its mean over the seeds that were compared."""
    contenders: int
    """How many settings were compared."""
    seeds: int
    """How many seeds they were compared on."""


def choose(scores: Mapping[Setting, Mapping[int, float | None]], mode: str) -> Choice[Setting] | None:
    """The setting with the best mean score, or None if none can win. A tie goes to the first in `scores`.

    `scores` has each setting's finished runs, by the number of their seed. A setting with a score that is absent or
    not finite cannot win. The others are compared on the same seeds: the contenders are the settings that have the
    most finished seed, and only seeds that every contender has are averaged.
    """
    usable: dict[Setting, dict[int, float]] = {}
    for setting, by_seed in scores.items():
        finite = {seed: score for seed, score in by_seed.items() if score is not None and math.isfinite(score)}
        if finite and len(finite) == len(by_seed):
            usable[setting] = finite
    if not usable:
        return None

    finished = Counter(seed for by_seed in usable.values() for seed in by_seed)
    most_finished = max(sorted(finished), key=finished.__getitem__)
    contenders = {setting: by_seed for setting, by_seed in usable.items() if most_finished in by_seed}
    shared = [seed for seed in finished if all(seed in by_seed for by_seed in contenders.values())]
    means = {
        setting: math.fsum(by_seed[seed] for seed in shared) / len(shared) for setting, by_seed in contenders.items()
    }

    def rounded(setting: Setting) -> float:
        """A setting's mean without its last bits, in which means that are equal on paper can differ."""
        return float(f"{means[setting]:.13e}")

    best = min(means, key=rounded) if mode == "min" else max(means, key=rounded)
    return Choice(best, means[best], contenders=len(contenders), seeds=len(shared))


def finalists(scores: Mapping[Setting, float | None], mode: str, count: int) -> list[Setting]:
    """The `count` settings with the best scores on one seed, best first. Ties and absent scores go as in `choose`."""
    left = {setting: {0: score} for setting, score in scores.items()}
    best: list[Setting] = []
    while len(best) < count and (choice := choose(left, mode)):
        best.append(choice.setting)
        del left[choice.setting]
    return best
