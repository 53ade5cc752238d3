"""Counts, sizes, values, lists and commands as a message gives them."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any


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


def size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 1000:
            return f"{number:.{1 if number < 10 and unit != 'B' else 0}f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def as_typed(given: Any) -> str:
    """As one would type it in a selector."""
    return (
        given
        if isinstance(given, str) and re.fullmatch(r"[\w./:@+-]+", given)
        else json.dumps(given, ensure_ascii=False)
    )


def pairs(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={as_typed(each)}" for name, each in params.items())


def folded(messages: Sequence[str]) -> list[str]:
    """Messages that differ in one word only, such as a dataset's name, as one message with all those words."""
    forms = [
        {message.replace(word, "\0"): word for word in re.findall(r"\w(?:[\w./@+-]*\w)?", message)}
        for message in messages
    ]
    uses = Counter(form for own in forms for form in own)
    alike: dict[str, list[str]] = {}
    for message, own in zip(messages, forms, strict=True):
        form = max(own, key=uses.__getitem__, default=message)
        alike.setdefault(form, []).append(own.get(form, ""))
    return [
        form.replace("\0", words[0]) if len(words) == 1 else form.replace("\0", "NAME") + f" NAME: {', '.join(words)}."
        for form, words in alike.items()
    ]
