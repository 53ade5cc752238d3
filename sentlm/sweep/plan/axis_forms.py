"""The values of an axis that is not a list: a range, or random draws. None is computed before it is asked for."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.sweep.plan.sweep_file import AXIS_FORMS


@dataclass(frozen=True)
class ComputedValues:
    """The values of an axis, by their number and a function from an index to a value."""

    size: int
    value_at: Callable[[int], Any]
    sampled: bool = False

    def __iter__(self) -> Iterator[Any]:
        return map(self.value_at, range(self.size))


def _are_numbers(given: Any, *lengths: int) -> bool:
    return isinstance(given, list) and len(given) in lengths and all(type(bound) in (int, float) for bound in given)


def _range(bounds: Any) -> ComputedValues:
    if not _are_numbers(bounds, 2, 3) or bounds[2:] == [0]:
        raise InputError("a range is [start, stop] or [start, stop, step], in numbers.")
    if all(type(bound) is int for bound in bounds):
        whole = range(*bounds)
        size = -((whole.start - whole.stop) // whole.step)  # rounded up; `len` overflows on a huge range
        return ComputedValues(max(0, size), whole.__getitem__)
    if len(bounds) == 2:
        raise InputError("a range of fractions needs its step: [start, stop, step].")
    start, stop, step = (Decimal(repr(bound)) for bound in bounds)  # so that the third tenth is 0.3
    return ComputedValues(max(0, math.ceil((stop - start) / step)), lambda at: float(start + at * step))


def _between(low: float, high: float, axis: str, number: int, *, is_log: bool) -> float:
    """An axis's draw of this number. It depends on these arguments alone. Ids rest on that: never change it."""
    share = int.from_bytes(hashlib.sha256(f"{axis} {number}".encode()).digest()[:6]) / 2**48
    if is_log:
        return math.exp(math.log(low) + share * (math.log(high) - math.log(low)))
    return low + share * (high - low)


def _draws(axis: str, form: str, bounds: Any, samples: int | None) -> ComputedValues:
    """Random values. A whole number N is drawn as often as a fraction from N up to N + 1 would be."""
    is_log, is_whole = form.endswith("log_uniform"), form.startswith("int_")
    if not _are_numbers(bounds, 2) or bounds[0] >= bounds[1] or not math.isfinite(bounds[1] - bounds[0]):
        raise InputError(f"`{form}` takes [low, high], two numbers with the lower one first.")
    low, high = map(float, bounds)
    if is_whole and not (low.is_integer() and high.is_integer()):
        raise InputError(f"`{form}` takes whole numbers. For fractions, use `{form.removeprefix('int_')}`.")
    if is_log and low <= 0:
        raise InputError(f"`{form}` needs bounds above 0. Raise the lower one, or use `{form.replace('log_', '')}`.")
    if samples is None:
        raise InputError("a sampled axis needs to know how many draws to make. Add `samples: 20` to the experiment.")
    narrowness = max(abs(low), abs(high)) / (high - low)
    digits = 4 + max(0, round(math.log10(narrowness)))  # few enough to read, and the same on every machine

    def draw(number: int) -> float:
        return min(max(float(f"{_between(low, high, axis, number, is_log=is_log):.{digits}g}"), low), high)

    def draw_whole(number: int) -> int:
        return min(max(math.floor(_between(low, high + 1, axis, number, is_log=is_log)), int(low)), int(high))

    return ComputedValues(samples, draw_whole if is_whole else draw, sampled=True)


def values_of(axis: str, given: dict[str, Any], samples: int | None) -> ComputedValues:
    """The values of an axis that is written as a mapping, such as `{range: [0, 5]}`."""
    for form in given:
        if form not in AXIS_FORMS:
            raise InputError(f"an axis is a list, a range or a distribution: {unknown('key', form, AXIS_FORMS)}")
    if len(given) != 1:
        raise InputError(f"an axis is a list, or one of {', '.join(AXIS_FORMS)}. Give one.")
    [(form, bounds)] = given.items()
    return _range(bounds) if form == "range" else _draws(axis, form, bounds, samples)
