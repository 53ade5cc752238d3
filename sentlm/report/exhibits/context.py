"""What each kind of exhibit is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from sentlm.config.document import Places
from sentlm.errors import InputError
from sentlm.report.analysis.entries import ExperimentResults
from sentlm.report.analysis.points import Absent
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.verdicts import FindingOutcome
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import Table, TableBuilder
from sentlm.report.results.stored import SweepResults

APPENDIX = "appendix/"
"""How the name of a table of the appendix starts."""


class _InFamily(Protocol):
    @property
    def family(self) -> str | None: ...


Spec = TypeVar("Spec")
FamilySpec = TypeVar("FamilySpec", bound=_InFamily)
Made = TypeVar("Made")


@dataclass(frozen=True)
class Exhibit:
    """A table, and the figure of its numbers if it has one."""

    table: Table
    chart: Chart | None = None
    for_look_up: bool = False
    """Whether it goes after the others."""
    findings: Sequence[FindingOutcome] = ()
    """The findings that it decides. The page opens with them, and links to the rows that have their numbers as keys."""


@dataclass(kw_only=True, repr=False)
class Context:
    """The results that exhibits are made from, and a record of what could not be made."""

    source: SweepResults
    experiments: list[ExperimentResults]
    scores: Scores
    tables: TableBuilder
    places: Places
    """Where each key stands in the report file."""
    optional: bool
    """Whether the sweep may lack what the report file names."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The names of the exhibits and numbers that were left out, by the reason."""
    warnings: list[str] = field(default_factory=list)
    """Those of exhibits that were left out. The others' are in their tables."""
    not_drawn: list[str] = field(default_factory=list)
    """The tables whose figure would have compared nothing."""

    @contextmanager
    def part(self, *key: str | int) -> Iterator[None]:
        """Makes one part of the report file. Errors name its line, and what the sweep cannot give yet is left out."""
        try:
            yield
        except InputError as error:
            if not (isinstance(error, Absent) and self.scores.lenient):
                raise self.places.error(key, error) from None
            self.left_out.setdefault(str(error), []).append(str(key[1]))

    def make_all(self, section: str, specs: Mapping[str, Spec], make: Callable[[str, Spec], Made]) -> dict[str, Made]:
        """What `make` gives for each item of a section that is not left out, by name."""
        made = {}
        for name, spec in specs.items():
            with self.part(section, name):
                made[name] = make(name, spec)
        return made

    def make_families(
        self, section: str, specs: Mapping[str, FamilySpec], make: Callable[[str, FamilySpec], Made]
    ) -> list[list[Made]]:
        """The same, grouped by the family of tests that each item names. One that names none is a family by itself."""
        families: dict[str, list[Made]] = {}
        for name, made in self.make_all(section, specs, make).items():
            families.setdefault(specs[name].family or name, []).append(made)
        return list(families.values())
