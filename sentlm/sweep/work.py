"""What a stage says of a run's work, from which its price follows: its units, and its pace key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Work:
    """How many units of work a run has, and which other runs take as long for a unit.

    Those are the runs with the same pace key: the stage's `costs` less `size_params`, and the details in `pace`.
    So a run on a sample prices one on the whole data.
    """

    unit: str
    """What is counted, such as `steps`. A finished run gives its own count as a detail or a metric of this name."""
    amount: int
    parts: Mapping[str, float] = field(default_factory=dict)
    """The units of each part that the run times with `Context.add_timing`, the largest part first.
    Without parts, all of a run's time is taken to grow with the amount."""
    size_params: tuple[str, ...] = ()
    """Those of `costs` that only set how many units there are, or act through the details, such as `epochs`."""
    pace: Mapping[str, Any] = field(default_factory=dict)
    """The details of a result that set the time of a unit, by dotted name. Numbers may differ by a quarter."""
    estimated: bool = False
    """Whether the amount is not a count of the data itself, but a published size, say."""
    leaves_artifact: bool = True
    can_be_timed: bool = False
    """Whether `run` heeds `Context.timing_only`, so that `sentlm time` can use it."""
    timed_without: tuple[str, ...] = ()
    """The upstream runs that it then does without, by their names in `needs`."""
