"""The amount of work in a run, from which its price follows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Work:
    """How much a run has to do. With it, a run on a sample prices one on the whole data."""

    unit: str
    """What is counted, such as `steps`. A finished run gives its own count as a detail or a metric of this name."""
    amount: int
    set_by: tuple[str, ...] = ()
    """Those of the stage's `costs` that act only through the amount and `like`, such as the dataset's name."""
    like: Mapping[str, Any] = field(default_factory=dict)
    """Details that a finished run must share to price this one, by dotted name. Numbers may differ by a quarter."""
    parts: Mapping[str, float] = field(default_factory=dict)
    """The units of each part that the run times with `Context.add_timing`, the largest part first.
    Without parts, all of a run's time is taken to grow with the amount."""
    estimated: bool = False
    """Whether the amount is not a count of the data itself, but a published size, say."""
    leaves_artifact: bool = True
    can_be_timed: bool = False
    """Whether `run` heeds `Context.timing_only`, so that `sentlm time` can use it."""
    timed_without: tuple[str, ...] = ()
    """The upstream runs that it then does without, by their names in `needs`."""
