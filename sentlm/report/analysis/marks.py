"""What could mislead a reader: the marks beside numbers, and the warnings about a whole report."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache


class Mark(Enum):
    """A sign beside a number: its letter, that letter raised, and its meaning."""

    REPEATS = ("r", "ʳ", "repeats are missing")
    TUNING = ("t", "ᵗ", "tuned on fewer settings or seeds than the experiment has")
    NOT_FINITE = ("n", "ⁿ", "runs without a finite score are left out")
    EDGE = ("e", "ᵉ", "the best setting is at the edge of the grid")
    PARTIAL = ("a", "ᵃ", "an average over only part of its set")
    UNEVEN = ("d", "ᵈ", "averaged over a different set than its neighbours")
    UNFINISHED = ("u", "ᵘ", "unfinished entries are left out")
    PUBLISHED = ("p", "ᵖ", "published, not measured here")
    ABOVE = ("+", "⁺", "significantly above the baseline")
    BELOW = ("\N{MINUS SIGN}", "⁻", "significantly below the baseline")
    EQUAL = ("=", "⁼", "about equal: shown to be within the stated margin")
    OPEN = ("?", "ˀ", "not shown to differ from the best, nor to equal it")
    ALONE = ("c", "ᶜ", "differs when tested alone, but not after the correction for this table's tests")
    ONE_RUN = ("o", "ᵒ", "rests on one run or one upstream run, so another seed could change it")
    SEEDS_ALONE = ("s", "ˢ", "tested over seeds alone, for want of test predictions")
    UNTESTED = ("x", "ˣ", "untested, since its runs show no spread to test by")

    def __init__(self, letter: str, raised: str, meaning: str) -> None:
        self.letter, self.raised, self.meaning = letter, raised, meaning


Marks = frozenset[Mark]
NONE: Marks = frozenset()
UNSETTLED: Marks = frozenset({Mark.REPEATS, Mark.TUNING, Mark.UNEVEN, Mark.UNFINISHED})
"""A number with one of these will change when the sweep is finished, so no finding rests on it."""
OF_TESTS: Marks = frozenset({Mark.ABOVE, Mark.BELOW, Mark.EQUAL, Mark.OPEN, Mark.ALONE, Mark.UNTESTED})
"""The outcomes of a number's own test, which say nothing of a number that is computed from it."""


@dataclass(frozen=True)
class Notice:
    """A warning or a note about a whole report."""

    text: str
    gap: bool = True
    """Whether the strict option fails on it."""


def in_order(marks: Marks) -> list[Mark]:
    """The marks in the order of a legend."""
    return [mark for mark in Mark if mark in marks] if marks else []


@cache
def letters(marks: Marks) -> str:
    return "".join(mark.letter for mark in in_order(marks))


@cache
def raised(marks: Marks) -> str:
    return "".join(mark.raised for mark in in_order(marks))


def union(sets: Iterable[Marks]) -> Marks:
    return NONE.union(*sets)


def inherited(sets: Iterable[Marks]) -> Marks:
    """The marks of a number that is computed from numbers with these."""
    return union(sets) - OF_TESTS
