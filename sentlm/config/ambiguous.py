"""Values with two readings: `no` is a boolean or a language, and `010` a number or a label.

They stay `Ambiguous` until it is known what their place wants. A place that takes either refuses them.
Where a file's spellings are kept, so is a number that Python would write in another way, such as `3.10` or `1e-5`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sentlm.errors import InputError

Key = tuple[str | int, ...]
"""The way from the top of a file to one value."""
Refused = Callable[[Any], set[Key]]
"""From some data to the keys at which a schema refuses it."""


class Ambiguous(str):
    """The text as it was typed, without quotes."""

    @property
    def value(self) -> bool | int | float:
        """Its other reading."""
        if self.isalpha():
            return self.lower() in ("yes", "on")
        digits = self.replace("_", "")
        if digits.lstrip("+-").isdecimal():
            return int(digits)
        return int(digits, 0) if re.match("[-+]?0[xb]", digits) else float(digits)

    @property
    def is_number(self) -> bool:
        """Whether it is plainly a number, whose spelling matters only to a program that is given it as text."""
        return not self.isalpha() and not re.fullmatch("[-+]?0[0-9]+", self)


def found_in(data: Any, key: Key = ()) -> Iterator[tuple[Key, Ambiguous]]:
    if isinstance(data, Ambiguous):
        yield key, data
    elif isinstance(data, dict | list):
        members: Iterable[tuple[Any, Any]] = data.items() if isinstance(data, dict) else enumerate(data)
        for part, each in members:
            if isinstance(each, dict | list | Ambiguous):
                yield from found_in(each, (*key, part))


def replaced(data: Any, reading: Callable[[Ambiguous], Any]) -> Any:
    """A copy in which each ambiguous value is read in one way."""
    if isinstance(data, dict):
        return {name: replaced(each, reading) for name, each in data.items()}
    if isinstance(data, list):
        return [replaced(each, reading) for each in data]
    return reading(data) if isinstance(data, Ambiguous) else data


def read_as_values(data: Any) -> Any:
    """A copy with the booleans and numbers, and not the texts."""
    return replaced(data, lambda each: each.value)


def put(data: Any, key: Iterable[str | int], value: Any) -> None:
    *above, last = key
    for part in above:
        data = data[part]
    data[last] = value


def settle(data: Any, refused: Refused, where: Callable[[Key], str] | None) -> None:
    """Give each ambiguous value in a mapping or a list the one reading that is not refused.

    Where both readings fit, raise `InputError`, which `where` starts. Without `where` the value is then left open,
    for a later schema that knows more.
    """
    found = list(found_in(data))
    if not found:
        return
    refused_as_value = refused(read_as_values(data))
    refused_as_text = refused(replaced(data, str))
    for key, each in found:
        if key in refused_as_value and key in refused_as_text:  # the error that follows should show what was typed
            put(data, key, str(each) if each.isalpha() else each.value)
        elif key in refused_as_value:
            put(data, key, str(each))
        elif key in refused_as_text:
            put(data, key, each.value)
        elif where:
            raise InputError(
                f"{where(key)}: {each} can be read in two ways, and no type says which is meant. "
                f"Write '{each}' in quotes for the text, or {str(each.value).lower()}."
            )
