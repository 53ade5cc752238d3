"""A point: one number of a report, with its place on the axes and all that it was made from."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.report.analysis.differences import TuningLuck
from sentlm.report.analysis.entries import Entry, as_text, spelt
from sentlm.report.analysis.marks import NONE, Mark, Marks
from sentlm.report.analysis.queries import Definitions
from sentlm.report.analysis.statistics import Correlation
from sentlm.report.labels import joined

METRIC, EXPERIMENT = "@metric", "@experiment"
"""Axes that every point has. `metric` and `experiment` mean them too, unless a stage has such a parameter."""
SECONDS = "result.seconds"
"""The metric that every run has: its wall time, over all its attempts."""
_LABELS_OF = "corpus/labels/"
Place = tuple[str, ...]
"""A point's values on some axes."""


class Absent(InputError):
    """The sweep has nothing of what a query asks for."""


@dataclass(kw_only=True, slots=True, eq=False, repr=False)
class Point:
    """One number: an entry's score, a published one, or one that was computed from other points."""

    axes: dict[str, str]
    fixed: Mapping[str, str] = field(default_factory=dict)
    value: float = math.nan
    """NaN until there is a result."""
    blocked: bool = False
    """Whether no result is on its way, for want of data or a model."""
    sd: float = math.nan
    n: int = 0
    across: str = ""
    """What n counts and the deviation is across: `seed`, `dataset`, `task`. Empty for a number that is only quoted."""
    marks: Marks = NONE
    remarks: tuple[str, ...] = ()
    """What a mark stands for here, a stage's caveat, or the credit for a published number."""
    source: str = ""
    """Where it was published, if it is quoted from there."""
    entry: Entry | None = None
    by_run: Mapping[str, float] = field(default_factory=dict)
    """For an entry's own point, the value of each run that has one."""
    parts: Sequence["Point"] = ()
    """The points that this one was computed from."""
    is_mean: bool = False
    """Whether it is the plain mean of its parts."""
    is_difference: bool = False
    """Whether it is its first part minus its second."""
    minimised: bool | None = None
    """For a metric of the user's own, whether lower is better, if the report file says."""
    metric_varies: bool = False
    """Whether it is one of an experiment's main scores whose datasets or tasks have different main metrics."""
    holds: Mapping[str, str] = field(default_factory=dict)
    """For an axis of groups, the members that this point's group holds, where they are few enough to name."""
    chosen: Mapping[str, str] = field(default_factory=dict)
    """For an axis along which it was chosen on validation, the value that won."""
    luck_of_choice: TuningLuck | None = None
    """What that choice adds to its uncertainty, where seeds show it."""
    how: str = ""
    """A sentence on how it follows from its parts, unless it is their mean or their difference."""
    correlation: Correlation | None = None
    interval: tuple[float, float] | None = None
    """Of a correlation or a difference, at 95%."""

    @property
    def is_published(self) -> bool:
        return Mark.PUBLISHED in self.marks

    @property
    def lower_is_better(self) -> bool:
        leaf = next(self.leaves())
        if leaf.entry is None or self.correlation or not (self.metric_varies or leaf.axes[METRIC] == self.axes[METRIC]):
            return False
        if leaf.minimised is not None:
            return leaf.minimised
        return leaf.axes[METRIC] == SECONDS or leaf.entry.experiment.lower_is_better(leaf.axes[METRIC])

    @property
    def finished(self) -> bool:
        return not math.isnan(self.value)

    def leaves(self) -> Iterator["Point"]:
        """The points at the bottom of its computation: entries' scores and published numbers."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    def __str__(self) -> str:
        return spelt({axis: value for axis, value in self.axes.items() if axis not in (METRIC, EXPERIMENT)})


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values) if values else math.nan


def deviation(values: Sequence[float]) -> float:
    """The sample standard deviation."""
    if len(values) < 2:
        return math.nan
    if min(values) == max(values):
        return 0.0
    return math.dist(values, [mean(values)] * len(values)) / math.sqrt(len(values) - 1)


def remarks_of(points: Iterable[Point]) -> tuple[str, ...]:
    """The points' remarks, each once."""
    return tuple(dict.fromkeys(remark for point in points for remark in point.remarks))


def sources_of(points: Iterable[Point]) -> list[str]:
    """Where the numbers that these points rest on were published."""
    return list(dict.fromkeys(leaf.source for point in points for leaf in point.leaves() if leaf.source))


def entries_of(points: Iterable[Point]) -> list[Entry]:
    """The entries that these points rest on, each once."""
    return list(dict.fromkeys(leaf.entry for point in points for leaf in point.leaves() if leaf.entry))


def credit(source: str) -> str:
    """The remark that names the source of a published number."""
    return f"Published: {source}"


@lru_cache(maxsize=1024)
def _pattern(wanted: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, wanted.split("*"))), re.DOTALL)


def matches(value: str | None, wanted: Any) -> bool:
    """Whether an axis value is the one that a report file wrote. `*` stands for any text."""
    text = as_text(wanted)
    return value == text or (value is not None and "*" in text and bool(_pattern(text).fullmatch(value)))


def matches_typed(value: str | None, wanted: str) -> bool:
    """The same for text from a command line, where `0.00003` means `3e-5` too."""
    try:
        return matches(value, wanted) or float(value or "") == float(wanted)
    except ValueError:
        return False


def dataset_of_task(task: str | None) -> str | None:
    """The dataset whose own labels a probe's task predicts, so that it stands beside other stages on that dataset."""
    return task.removeprefix(_LABELS_OF) if task and task.startswith(_LABELS_OF) else None


class Axes:
    """Reads points by axis name: the sweep's axes, its fixed parameters, and the axes that the report file derives."""

    def __init__(self, file: Definitions) -> None:
        self._derived = file.axes
        self._labels = {**file.labels, METRIC: file.labels.get("metric", {})}
        self._headings = file.headings

    def base(self, axis: str) -> str:
        """The sweep's axis that this one is derived from, or itself."""
        return self._derived[axis].of if axis in self._derived else axis

    def listed_value(self, point: Point, axis: str) -> str | None:
        """The value, but None where a derived axis does not list what the point has."""
        if axis not in self._derived:
            return self.value(point, axis)
        derived = self._derived[axis]
        given = point.axes.get(derived.of, point.fixed.get(derived.of))
        for name, members in derived.values.items():
            if any(matches(given, member) for member in members):
                return name
        return None

    def value(self, point: Point, axis: str) -> str | None:
        """A point's value on an axis, or None if it has no such axis."""
        if axis in self._derived:
            name = self.listed_value(point, axis)
            if name:
                return name
            if axis not in point.axes and axis not in point.fixed:
                base = self.base(axis)
                return point.axes.get(base, point.fixed.get(base))  # a value that is not listed stands for itself
        own = point.axes.get(axis, point.fixed.get(axis))
        if own is None and axis == "dataset":
            return dataset_of_task(point.axes.get("task", point.fixed.get("task")))
        return point.axes.get(f"@{axis}") if own is None else own

    def place(self, point: Point, axes: Sequence[str]) -> Place:
        """A point's values on these axes. One that it lacks is empty."""
        return tuple(self.value(point, axis) or "" for axis in axes)

    def require(self, points: Sequence[Point], axes: Iterable[str]) -> None:
        """Raise InputError for an axis that none of the points has."""
        for axis in axes:
            if points and axis not in self._derived and all(self.value(point, axis) is None for point in points):
                names = {name.removeprefix("@"): None for point in points for name in (*point.axes, *point.fixed)}
                entry = next((leaf.entry for leaf in points[0].leaves() if leaf.entry), None)
                roles = {known.name: known.role for known in entry.experiment.block.axes} if entry else {}
                if roles.get(axis, "compared") != "compared":
                    raise InputError(f"{axis} is {roles[axis]}, so entries do not differ by it. Use a compared axis.")
                raise unknown("axis", axis, [*names, *self._derived])

    def label(self, axis: str, value: str) -> str:
        """How the report file wants a value shown."""
        return self._labels.get(axis, {}).get(value, value)

    def heading(self, axis: str) -> str:
        """How the report file wants an axis's name shown."""
        name = axis.removeprefix("@")
        return self._headings.get(name, name)

    def shown(self, axes: Sequence[str], place: Place) -> str:
        """The labels of a place's values, as one text."""
        return joined(", ", (self.label(axis, value) for axis, value in zip(axes, place, strict=True) if value))

    def named(self, axes: Sequence[str], place: Place, points: Iterable[Point]) -> str:
        """As shown, but a group that stands for all these points is followed by the members that it holds."""
        finished, words = [point for point in points if point.finished], []
        for axis, value in zip(axes, place, strict=True):
            held = {point.holds[axis] for point in finished if axis in point.holds}
            members = f" ({held.pop()})" if len(held) == 1 else ""
            if value:
                words.append(joined("", [self.label(axis, value), members]))
        return joined(", ", words)

    def ordered(self, axes: Sequence[str], places: Iterable[Place]) -> list[Place]:
        """The distinct places: labelled values in the order of their labels, then the others as they first appear."""
        distinct = list(dict.fromkeys(places))
        ranks = []
        for position, axis in enumerate(axes):
            known = [*self._labels.get(axis, ()), *(self._derived[axis].values if axis in self._derived else ())]
            values = dict.fromkeys([*known, *(place[position] for place in distinct)])
            ranks.append({value: rank for rank, value in enumerate(values)})
        return sorted(distinct, key=lambda place: [rank[value] for rank, value in zip(ranks, place, strict=True)])

    def index(self, points: Sequence[Point], axes: Sequence[str], remedy: str) -> dict[Place, Point]:
        """The one point at each place. Two at one place are an error: nothing is averaged unless the file says so."""
        self.require(points, axes)
        at: dict[Place, Point] = {}
        for point in points:
            first = at.setdefault(self.place(point, axes), point)
            if first is not point:
                differ = [axis for axis in first.axes | point.axes if first.axes.get(axis) != point.axes.get(axis)]
                named = ", ".join(axis.removeprefix("@") for axis in differ)
                how = f"differ in {named}. Name that in {remedy}" if differ else "are alike. Remove one"
                raise InputError(f"two scores would stand in one place, such as {first}. They {how}.")
        return at
