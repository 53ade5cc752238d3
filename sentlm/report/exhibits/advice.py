"""Says what would decide a comparison, in words and as fields of a CSV."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sentlm.report.analysis import forecasts
from sentlm.report.analysis.contrasts import ONE_RUN, Contrast
from sentlm.report.analysis.forecasts import EITHER_SIGN, MOST_SEEDS, POWER, Forecast, Price, Region
from sentlm.report.exhibits.number_text import rounded, six_figures
from sentlm.report.exhibits.tables import Column, csv_only
from sentlm.utils.wording import counted

NOTE = (
    "A chance is that of deciding on this test set, once the entries have that many seeds in all. It is rough, since "
    "few seeds show their spread poorly. Prices are at the pace of the finished runs."
)


class Advice(str):
    """A table's note on what to run next."""


@dataclass
class Adviser:
    """Says what more seeds or test documents would do for one comparison."""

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
        return bool(self.regions and self.forecast and self.forecast.seeds < seeds)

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
        return self.forecast.seeds_for(self.gap) if self.forecast and self.gap else None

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
        contrast = self.contrast
        if contrast.difference.untested and not (contrast.difference.untested == ONE_RUN and contrast.takes_seeds):
            return ""
        if contrast.one_run:
            which = "each entry" if self.forecast is None else "the upstream training too"
            start = "Run" if contrast.takes_seeds else "Give the stage a `seed`, and run"
            return f"{start} {which} with at least 4 seeds, since one run cannot show what seeds change."
        if not (self.forecast and self.regions):
            return ""
        limit = f"No number of seeds narrows the interval below ±{rounded(self.floor, self.style)}."
        if math.isnan(self.floor):
            limit = "Without test predictions, it is not known how far the test set limits it."
        return " ".join([*map(self._option, self.forecast.next_seeds), limit])

    def words_on_gap(self) -> str:
        """How large a new study must be to show the gap that the user named."""
        forecast, gap = self.forecast, self.gap
        if not (forecast and gap):
            return ""
        documents, ways = forecast.difference.documents, []
        if needed := self.seeds_needed:
            ways.append(self._seeds(needed) + (f" on {counted(documents.count, 'test document')}" if documents else ""))
        for seeds in (forecast.seeds, forecast.next_seeds[0]):
            if count := forecast.documents_for(gap, seeds):
                ways.append(f"{counted(count, 'test document')} with {self._seeds(seeds)}")
        start = f"To show a true gap of {gap:g} with a chance of {POWER:.0%}"
        if not ways:
            both = ", or more of both seeds and test documents" if documents else ""
            return f"{start}, a study needs over {self._seeds(MOST_SEEDS)}{both}."
        too_small = "" if needed else f" At this size even {self._seeds(MOST_SEEDS)} are too few."
        return f"{start}, a study needs {', or '.join(ways)}.{too_small}"


def _fields_for(seeds: int) -> list[Column[Adviser]]:
    def priced(name: str) -> Column[Adviser]:
        def amount(own: Adviser) -> float | None:
            price = own.price(seeds)
            return price and (price.runs if name == "runs" else six_figures(getattr(price, name)))

        return csv_only(f"{name}_{seeds}", amount)

    return [csv_only(f"chance_{seeds}", lambda own: round(own.chance(seeds), 4)), *map(priced, Price._fields)]


FIELDS: list[Column[Adviser]] = [
    csv_only("floor", lambda own: six_figures(own.floor)),
    *_fields_for(8),
    *_fields_for(16),
]
GAP_FIELDS: list[Column[Adviser]] = [
    csv_only("seeds_needed", lambda own: own.seeds_needed),
    csv_only("documents_needed", lambda own: own.documents_needed),
]
