"""Counts, lists and commands as a message gives them."""

import shlex
from collections.abc import Sequence
from functools import cache


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


@cache
def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else noun if noun.endswith("s") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def command(*words: str) -> str:
    return f"`sentlm {shlex.join(words)}`"
