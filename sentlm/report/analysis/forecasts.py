"""What would decide a comparison: the margin with more seeds or test documents, their chance and their price.

The variance of a difference has three parts. The documents' own, A, falls only with more documents. Each run's errors
on single documents, r, fall with either, and the seeds' own spread, s, falls only with more seeds.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scipy import special

from sentlm.report.analysis.contrasts import Contrast
from sentlm.report.analysis.differences import ALPHA, Difference, pooled, quantile
from sentlm.sweep.store.result_index import Summary

POWER = 0.8
MOST_SEEDS = 128
MOST_DOCUMENTS = 10_000_000
Region = tuple[float, float, float]
"""Two limits and a level. An interval at that level decides the comparison if it lies wholly between them."""
EITHER_SIGN: Sequence[Region] = ((0, math.inf, ALPHA), (-math.inf, 0, ALPHA))


@dataclass(frozen=True)
class Forecast:
    """The margins that a difference would have in a larger study."""

    difference: Difference

    @classmethod
    def of(cls, difference: Difference) -> "Forecast | None":
        """None without a test, or where one run cannot show how much seeds matter."""
        if difference.untested or any(term.repeats == 1 for term in difference.terms):
            return None
        return cls(difference) if difference.terms else None

    @property
    def seeds(self) -> int:
        """The fewest repeats that an entry has now."""
        return min(term.repeats for term in self.difference.terms)

    @property
    def next_seeds(self) -> list[int]:
        """The two next numbers of seeds that are worth pricing: 8 and 16, for fewer than 8."""
        first = max(8, 2 ** self.seeds.bit_length())
        return [first, 2 * first]

    @property
    def floor(self) -> float:
        """The margin that no number of seeds removes. NaN without predictions, which alone show it."""
        documents = self.difference.documents
        if not documents:
            return math.nan
        lasting = self.difference.variances["documents"] + self.difference.tuning.lasting
        return quantile(documents.degrees) * math.sqrt(lasting)

    def _variance(self, seeds: int, times: float = 1.0) -> tuple[float, float]:
        """With its degrees of freedom, for at least so many seeds, on so many times the documents."""
        difference, now = self.difference, self.seeds
        of_documents = difference.variances.get("documents", 0.0) / times
        tuning = difference.tuning
        total = of_documents + tuning.lasting
        total += (tuning.bias**2 + tuning.variance - tuning.lasting) * now / max(now, seeds)
        known_from = []
        for term in difference.terms:
            repeats = max(seeds, term.repeats)
            own_errors, excess = (part * term.repeats / repeats for part in (term.own_errors / times, term.excess))
            of_documents += own_errors
            total += own_errors + excess
            known_from.append((own_errors + excess, repeats - 1.0))
        if difference.documents:
            known_from.append((of_documents, (difference.documents.degrees + 1) * times - 1))
        known, degrees = pooled(known_from)
        return total, max(degrees * (total / known) ** 2, max(seeds, now) - 1) if known else math.inf

    def margin(self, seeds: int, times: float = 1.0, alpha: float = ALPHA) -> float:
        variance, degrees = self._variance(seeds, times)
        return quantile(degrees, alpha) * math.sqrt(variance)

    def chance(self, seeds: int, regions: Sequence[Region] = EITHER_SIGN) -> float:
        """The chance that so many seeds in all decide it on this test set, whose luck has been drawn already."""
        value = self.difference.value
        moves = math.sqrt(max(0.0, self._variance(1)[0] - self._variance(seeds)[0]))
        chance = 0.0
        for above, below, alpha in regions:
            margin = self.margin(seeds, alpha=alpha)
            low, high = above + margin - value, below - margin - value
            if low < high:
                chance += special.ndtr(high / moves) - special.ndtr(low / moves) if moves else low < 0 < high
        return min(1.0, float(chance))

    def _shows(self, gap: float, seeds: int, times: float) -> bool:
        """Whether a new study of this size would find a true gap with a chance of `POWER`."""
        variance, degrees = self._variance(seeds, times)
        return gap >= (quantile(degrees) + float(special.ndtri(POWER))) * math.sqrt(variance)

    def seeds_for(self, gap: float) -> int | None:
        """The fewest seeds, from today's on, that would show a gap on a test set of this size. None if none do."""
        return _least(range(self.seeds, max(self.seeds, MOST_SEEDS) + 1), lambda seeds: self._shows(gap, seeds, 1))

    def documents_for(self, gap: float, seeds: int = 1) -> int | None:
        """The fewest test documents that would show a gap with at least so many seeds. None if none do."""
        if not (documents := self.difference.documents):
            return None
        least = math.ceil(3 * documents.count / (documents.degrees + 1))
        return _least(range(least, MOST_DOCUMENTS), lambda count: self._shows(gap, seeds, count / documents.count))


def _least(sizes: range, is_enough: Callable[[int], bool]) -> int | None:
    index = bisect.bisect_left(sizes, True, key=is_enough)
    return sizes[index] if index < len(sizes) else None


class Price(NamedTuple):
    """What more seeds would take, at the pace of the runs that are done."""

    runs: int
    cpu_hours: float
    gpu_hours: float

    def __str__(self) -> str:
        hours, unit = (self.gpu_hours, "GPU") if self.gpu_hours else (self.cpu_hours, "core")
        amount, of = (hours, "hours") if hours >= 1.5 else (60 * hours, "minutes")
        return f"{amount:,.0f} {unit} {of}" if amount >= 9.95 else f"{max(amount, 0.1):.1f} {unit} {of}"


def price(contrast: Contrast, seeds: int) -> Price:
    """The price of bringing a comparison's entries, and the upstream runs of their seeds, to so many seeds."""
    runs = cpu_seconds = gpu_seconds = 0.0
    for term in contrast.joined:
        if not 1 < term.repeats < seeds:
            continue
        spent: dict[str, Summary] = {}
        upstream = term.redone - {score.run for score in term.scores}
        for entry in dict.fromkeys(score.entry for score in term.scores):
            summaries = entry.experiment.source.summaries
            spent |= {run: summaries[run] for run in upstream if run in summaries}
            for part in entry.folds or [entry]:  # where all seeds choose, every setting needs the new ones
                settings = part.tuning_runs if part.basis == "all seeds" else [part.runs]
                spent |= {run: part.experiment.source.summaries[run] for own in settings for run in own}
        more = seeds / term.repeats - 1
        runs += more * len(spent)
        cpu_seconds += more * sum(summary.seconds * summary.setup.cpus for summary in spent.values())
        gpu_seconds += more * sum(summary.seconds * summary.setup.gpus for summary in spent.values())
    return Price(round(runs), cpu_seconds / 3600, gpu_seconds / 3600)
