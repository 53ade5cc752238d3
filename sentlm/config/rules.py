"""Rules on the values of settings, written beside their types: `cpus: Annotated[int, Rule(ge=1)]`.

Jobs read settings that were checked at launch. So a rule loads pydantic, which is slow to import, only when a file is
checked against it.
"""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any

_WITH_DAYS = re.compile(r"(\d+)-(\d+)(?::([0-5]?\d))?(?::([0-5]?\d))?")
_WITHOUT_DAYS = re.compile(r"()(\d+):([0-5]?\d):([0-5]?\d)")  # the empty group stands for the days


class Rule:
    """What a setting accepts, beyond its type."""

    def __init__(self, *, parse: Callable[[Any], Any] | None = None, also: Any = None, **limits: Any) -> None:
        """`parse` turns what a person wrote into the type, and `also` is a further type that they may write.

        `limits` are arguments of pydantic's `Field`, such as `ge` and `pattern`.
        """
        self._parse, self._also, self._limits = parse, also, limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import BeforeValidator, Field

        checked: Any = Annotated[source, Field(**self._limits)]
        if self._parse:
            checked = Annotated[checked, BeforeValidator(self._parse)]
        return handler.generate_schema(checked if self._also is None else self._also | checked)


def minutes(value: Any) -> Any:
    """The minutes in a duration as Slurm writes it, with seconds rounded up. A number is returned as it is."""
    if not isinstance(value, str):
        return value
    if two_parts := re.fullmatch(r"(\d+):([0-5]?\d)", value):
        as_hours = int(two_parts[1]) * 60 + int(two_parts[2])
        raise ValueError(
            f"{value} is minutes and seconds to Slurm, and hours and minutes to most people. "
            f"Write {value}:00 or {as_hours} for hours, or 0:{value} for minutes."
        )
    found = _WITH_DAYS.fullmatch(value) or _WITHOUT_DAYS.fullmatch(value)
    if not found:
        raise ValueError(f"got {value!r}; expected a number of minutes, HOURS:MM:SS or DAYS-HH:MM:SS.")
    days, hours, whole_minutes, seconds = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + whole_minutes + math.ceil(seconds / 60)


Count = Annotated[int, Rule(ge=1)]
Amount = Annotated[float, Rule(gt=0, allow_inf_nan=False)]
WholeMinutes = Annotated[int, Rule(ge=1, parse=minutes)]
Minutes = Annotated[float, Rule(gt=0, parse=minutes)]
