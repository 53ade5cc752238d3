"""Numbers and values as a person reads them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any


def duration(seconds: float) -> str:
    for limit, unit, name in ((90, 1, "s"), (5400, 60, "min"), (172800, 3600, "h")):
        if seconds < limit:
            return f"{seconds / unit:.{1 if name == 'h' else 0}f} {name}"
    return f"{seconds / 86400:,.1f} days"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 1000:
            return f"{number:.{1 if number < 10 and unit != 'B' else 0}f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def hours(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.2g}" if number < 1 else f"{number:.1f}"


def value(given: Any) -> str:
    """As one would type it in a selector."""
    return (
        given
        if isinstance(given, str) and re.fullmatch(r"[\w./:@+-]+", given)
        else json.dumps(given, ensure_ascii=False)
    )


def pairs(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value(each)}" for name, each in params.items())


def folded(messages: Sequence[str]) -> list[str]:
    """Messages that differ only in the name before their first colon or "needs", as one with all the names."""
    alike: dict[str, list[str]] = {}
    for message in messages:
        found = re.match(r"[^:]*?(\S+?)(?::| needs )", message)
        name = found[1].strip("'") if found else ""
        alike.setdefault(message.replace(name, "\0") if name else message, []).append(name)
    return [
        text.replace("\0", names[0]) if len(names) == 1 else f"{text.replace(chr(0), 'NAME')} NAME: {', '.join(names)}."
        for text, names in alike.items()
    ]


def printable(text: str) -> str:
    """Without the control characters that would drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
