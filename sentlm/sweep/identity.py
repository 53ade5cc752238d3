"""Run ids. The text that is hashed is part of the store's format: never change it.

    <stage>\\n<version>\\n   then   "name"=<value>\\n for each parameter   then   "name"<<identity>\\n for each need

Names are sorted, and names and values are JSON with sorted keys and no spaces.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

LENGTH = 16
MISSING = "?"
"""Starts the stand-in id of a run whose input is missing."""

canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode
"""From a value to its one JSON text."""


def same_value(one: Any, other: Any) -> bool:
    """Whether a value that a user names is this one of an axis: 1 is 1.0, but not `true`."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def heading(stage: str, version: Any) -> str:
    """The first two lines."""
    return f"{stage}\n{canonical(version)}\n"


def parameter(name: str, value: Any, added: Mapping[str, Any]) -> str:
    """A parameter's line. One that was added later has none at the value that older runs had."""
    text = canonical(value)
    if name in added and json.loads(canonical(added[name])) == json.loads(text):
        return ""
    return f"{canonical(name)}={text}\n"


def need(name: str, identity: Any) -> str:
    """The line of an upstream run's id, or of an input's identity."""
    return f"{canonical(name)}<{canonical(identity)}\n"


def digest(lines: Iterable[str]) -> str:
    """The id of a run with these lines."""
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:LENGTH]
