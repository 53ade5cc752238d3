"""Says what would decide a comparison, in words and as fields of a CSV."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sentlm.report.analysis import forecasts
from sentlm.report.analysis.contrasts import ONE_RUN, Contrast
from sentlm.report.analysis.forecasts import EITHER_SIGN, POWER, Forecast, Price, Region
from sentlm.report.exhibits.tables import Column, csv_only, rounded, six_figures
from sentlm.utils.wording import counted

NOTE = (
    "A chance is that of deciding on this test set, once the entries have that many seeds in all. It is rough, since "
    "few seeds show their spread poorly. Prices are at the pace of the finished runs."
)


class Advice(str):
    """A table's note on what to run next."""


@dataclass
class Outlook:
    """What more seeds or test documents would do for one comparison."""

    contrast: Contrast
    style: str
    """The format of its numbers."""
    regions: Sequence[Region] | None = EITHER_SIGN
    """Where an interval would decide it. None if it is decided."""
    gap: float | None = None

    @cached_property
    def forecast(self) -> Forecast | None:
        return Forecast.of(self.contrast.difference)

    def _is_ahead(self, seeds: int) -> bool:
        return bool(self.regions and self.forecast and self.forecast.seeds and self.forecast.seeds < seeds)

    def chance(self, seeds: int) -> float:
        if not (self._is_ahead(seeds) and self.forecast and self.regions):
            return math.nan
        return self.forecast.chance(seeds, self.regions)

    def price(self, seeds: int) -> Price | None:
        return forecasts.price(self.contrast, seeds) if self._is_ahead(seeds) else None

    @property
    def floor(self) -> float:
        return self.forecast.floor if self.forecast else math.nan

    @property
    def seeds_needed(self) -> int | None:
        return self.forecast.seeds_for(self.gap) if self.forecast and self.forecast.seeds and self.gap else None

    @property
    def documents_needed(self) -> int | None:
        return self.forecast.documents_for(self.gap) if self.forecast and self.gap else None

    def _seeds(self, count: int) -> str:
        pretraining = any(term.pretraining for term in self.contrast.joined)
        return counted(count, "pretraining seed" if pretraining else "seed")

    def _option(self, seeds: int) -> str:
        price = self.price(seeds)
        assert price
        return f"{self._seeds(seeds)}: a {self.chance(seeds):.0%} chance ({counted(price.runs, 'more run')}, {price})."

    def words(self) -> str:
        """What would decide it. Empty if it is decided, or if nothing can be said."""
        if self.contrast.difference.untested not in (None, ONE_RUN):
            return ""
        if self.contrast.one_run:
            which = "each entry" if self.forecast is None else "the upstream training too"
            return f"Run {which} with at least 4 seeds, since one run cannot show what seeds change."
        if not (self.forecast and self.regions):
            return ""
        sentences = [*map(self._option, self.forecast.next_seeds)]
        if math.isnan(self.floor):
            sentences.append("Without test predictions, it is not known how far the test set limits it.")
        elif sentences:
            sentences.append(f"No number of seeds gets the margin below ±{rounded(self.floor, self.style)}.")
        else:
            sentences.append("Its runs take no seed, so only more test documents can decide it.")
        return " ".join(sentences)

    def words_on_gap(self) -> str:
        """How large a new study must be to show the gap that the user named."""
        forecast, gap = self.forecast, self.gap
        if not (forecast and gap):
            return ""
        documents, ways = forecast.difference.documents, []
        if forecast.seeds:
            size = f" on {counted(documents.count, 'test document')}" if documents else ""
            if seeds := self.seeds_needed:
                ways.append(f"{self._seeds(seeds)}{size}")
        for seeds in [forecast.seeds, forecast.next_seeds[0]] if forecast.seeds else [None]:
            if count := forecast.documents_for(gap, seeds or 1):
                ways.append(counted(count, "test document") + (f" with {self._seeds(seeds)}" if seeds else ""))
        start = f"To show a true gap of {gap:g} with a chance of {POWER:.0%}"
        if not ways:
            return f"{start}, neither more seeds nor more test documents are enough alone."
        too_small = (
            " At this size no number of seeds does." if documents and forecast.seeds and not self.seeds_needed else ""
        )
        return f"{start}, a study needs {', or '.join(ways)}.{too_small}"


def _fields_for(seeds: int) -> list[Column[Outlook]]:
    def priced(name: str) -> Column[Outlook]:
        def amount(own: Outlook) -> float | None:
            price = own.price(seeds)
            return price and (price.runs if name == "runs" else six_figures(getattr(price, name)))

        return csv_only(f"{name}_{seeds}", amount)

    return [csv_only(f"chance_{seeds}", lambda own: round(own.chance(seeds), 4)), *map(priced, Price._fields)]


FIELDS: list[Column[Outlook]] = [
    csv_only("floor", lambda own: six_figures(own.floor)),
    *_fields_for(8),
    *_fields_for(16),
]
GAP_FIELDS: list[Column[Outlook]] = [
    csv_only("seeds_needed", lambda own: own.seeds_needed),
    csv_only("documents_needed", lambda own: own.documents_needed),
]
