"""Counts, sizes, values, lists and commands as a message gives them."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

_GAP = "\0"


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


@cache
def counted(number: int, noun: str) -> str:
    if number == 1 or noun.endswith("s"):
        return f"{number:,} {noun}"
    if noun.endswith("ry"):
        return f"{number:,} {noun[:-1]}ies"
    return f"{number:,} {noun}s"


def command(*words: str) -> str:
    return f"`sentlm {shlex.join(words)}`"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 1000:
            decimals = 1 if number < 10 and unit != "B" else 0
            return f"{number:.{decimals}f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def as_typed(given: Any) -> str:
    """As one would type it in a selector."""
    if isinstance(given, str) and re.fullmatch(r"[\w./:@+-]+", given):
        return given
    return json.dumps(given, ensure_ascii=False)


def pairs(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={as_typed(each)}" for name, each in params.items())


def _templates(message: str) -> dict[str, str]:
    """Each way to put a gap in place of one word of a message, with that word."""
    return {message.replace(word, _GAP): word for word in re.findall(r"\w(?:[\w./@+-]*\w)?", message)}


def folded(messages: Sequence[str]) -> list[str]:
    """Messages that differ in one word only, such as a dataset's name, as one message with all those words."""
    templates = [_templates(message) for message in messages]
    uses = Counter(template for own in templates for template in own)
    words_of: dict[str, list[str]] = {}
    for message, own in zip(messages, templates, strict=True):
        commonest = max(own, key=lambda template: uses[template], default=message)
        words_of.setdefault(commonest, []).append(own.get(commonest, ""))
    found = []
    for template, words in words_of.items():
        if len(words) == 1:
            found.append(template.replace(_GAP, words[0]))
        else:
            found.append(f"{template.replace(_GAP, 'NAME')} NAME: {', '.join(words)}.")
    return found
