"""A length of time in a profile: minutes, or a duration as Slurm writes it."""

import math
import re
from typing import Any

from pydantic import BeforeValidator

_WITH_DAYS = re.compile(r"(\d+)-(\d+)(?::([0-5]?\d))?(?::([0-5]?\d))?")
_WITHOUT_DAYS = re.compile(r"()(\d+):([0-5]?\d):([0-5]?\d)")  # the empty group stands for the days


def _minutes(value: Any) -> Any:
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
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


AS_MINUTES = BeforeValidator(_minutes)
"""For `Annotated`. Seconds round up to a minute, as they do in Slurm."""
