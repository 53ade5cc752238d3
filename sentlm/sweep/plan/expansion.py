"""Refuses a sweep whose `${...}` references multiply into more than can be held, before any is filled in."""

import re
from typing import Any

from sentlm.config.document import MAX_VALUES, Key, Places

_REFERENCE = re.compile(r"(?<!\\)\$\{\s*(?:oc\.(?:select|dict\.\w+|deprecated):\W*?)?(\.*)([\w.\[\]-]+)(?=(\$?))")
"""The dots of a relative reference, its path, and a `$` if the rest of the path is another reference."""
_CHARACTERS_A_VALUE = 100


class _Sizes:
    """The number of values that each part of a definition comes to. A long text counts as many."""

    def __init__(self, definition: dict[str, Any], places: Places) -> None:
        self._definition, self._places = definition, places
        self._known: dict[Key, float] = {}

    def of(self, key: Key, node: Any) -> float:
        if not isinstance(node, dict | list) and not (isinstance(node, str) and "${" in node):
            return 1 + len(node) / _CHARACTERS_A_VALUE if isinstance(node, str) else 1
        if key not in self._known:
            self._known[key] = 0  # a reference that leads back here is refused when it is filled in
            if isinstance(node, str):
                size = 1 + sum(self._of_reference(key, *found) for found in _REFERENCE.findall(node))
            else:
                size = 1 + sum(self.of((*key, name), member) for name, member in _members(node).items())
            if size > MAX_VALUES:
                remedy = "Nest fewer references, and write a long axis as a `range`."
                raise self._places.error(key[:4], f"its `${{...}}` come to more than {MAX_VALUES:,} values. {remedy}")
            self._known[key] = size
        return self._known[key]

    def _of_reference(self, source: Key, dots: str, path: str, goes_on: str) -> float:
        names = [*(source[: -len(dots)] if dots else ()), *re.findall(r"[\w-]+", path)]
        key: Key = ()
        node: Any = self._definition
        for name in map(str, names):
            if isinstance(node, str):  # the path leads through another reference
                break
            members = _members(node)
            if name not in members:
                if not goes_on:
                    return 0
                break
            key, node = (*key, name), members[name]
        if goes_on and not isinstance(node, str):  # it may name any member
            return max((self.of((*key, name), member) for name, member in _members(node).items()), default=0)
        return self.of(key, node)


def _members(node: Any) -> dict[str, Any]:
    pairs = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    return {str(name): member for name, member in pairs}


def check_size(definition: dict[str, Any], places: Places) -> None:
    """Raise `InputError` if the definition would be too large with its references filled in."""
    try:
        _Sizes(definition, places).of((), definition)
    except RecursionError:
        raise places.error((), "its `${...}` lead through too many others. Nest fewer references.") from None
