"""Reads a YAML file strictly, and remembers where each key stands so that errors can point at it."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sentlm.errors import InputError
from sentlm.text import read_text

Key = tuple[str | int, ...]
MAX_BYTES = 8 << 20
MAX_VALUES = 1_000_000
MAX_DEPTH = 40
_MERGE = "tag:yaml.org,2002:merge"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """YAML as OmegaConf reads it: `3e-5` is a number, and a date is text."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


@dataclass
class Places:
    """The file and line of each key."""

    file: Path
    lines: dict[Key, tuple[Path, int]] = field(default_factory=dict)

    def nearest(self, key: Key) -> tuple[Path, int | None]:
        for length in range(len(key), 0, -1):
            if key[:length] in self.lines:
                return self.lines[key[:length]]
        return self.file, None

    def where(self, key: Key) -> str:
        """File, line and key, to start an error message with."""
        file, line = self.nearest(key)
        return f"{file}{f':{line}' if line else ''}{': ' if key else ''}{'.'.join(map(str, key))}"

    def error(self, key: Key, message: object) -> InputError:
        return InputError(f"{self.where(key)}: {message}")


class _ValueBuilder:
    def __init__(self, loader: _Loader, places: Places) -> None:
        self.loader, self.places, self.count = loader, places, 0

    def build(self, node: yaml.Node, key: Key) -> Any:
        self.count += 1
        if self.count > MAX_VALUES:
            raise self.places.error(key[:4], f"more than {MAX_VALUES:,} values. Write a long axis as a `range`.")
        if len(key) > MAX_DEPTH:
            raise self.places.error(key[:4], f"nested more than {MAX_DEPTH} deep. Does an alias refer to itself?")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*key, place)) for place, item in enumerate(node.value)]
        value = self.loader.construct_object(node)
        too_big = isinstance(value, int) and not -(2**63) <= value < 2**64
        if too_big or isinstance(value, bytes) or (isinstance(value, float) and not math.isfinite(value)):
            raise self.places.error(key, f"JSON cannot hold {node.value[:40]}. Put it in quotes to pass it as text.")
        return value

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if name_node.tag == _MERGE:
                for source in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(found := self.build(source, (*key, "<<")), dict):
                        raise self.places.error(key, "`<<` takes a mapping, or a list of mappings.")
                    merged = found | merged
                continue
            if not isinstance(name_node, yaml.ScalarNode):
                raise self.places.error(key, "a key must be plain text. Quote a value that holds `{` or `[`.")
            name, first = name_node.value, self.places.lines.get((*key, name_node.value))
            self.places.lines[*key, name] = (self.places.file, name_node.start_mark.line + 1)
            if name in own and first:
                raise self.places.error((*key, name), f"duplicate key {name!r}, also on line {first[1]}. Keep one.")
            own[name] = self.build(value_node, (*key, name))
        return merged | own


def parse(text: str, places: Places) -> Any:
    loader = _Loader(text)
    try:
        # The C parser recurses without a limit, so depth is checked on its flat events first.
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise places.error((), f"nested more than {MAX_DEPTH} deep. Flatten it.")
        node = loader.get_single_node()
        return None if node is None else _ValueBuilder(loader, places).build(node, ())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        source = (text.split("\n")[line - 1 : line] or [""])[0]
        hint = "Check the indentation, brackets and quotes."
        if "\t" in source:
            hint = "Indent with spaces, not tabs."
        elif "\xa0" in text:
            hint = "It holds a no-break space, as text pasted from a page often does. Replace it with a plain one."
        elif "${" in source:
            hint = "Inside [...] or {...}, put quotes around ${...}."
        raise InputError(f"{places.file}:{line}: not valid YAML: {error.problem}. {hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{places.file}: not valid YAML: {' '.join(str(error).split())}") from None


def load(path: Path) -> tuple[dict[str, Any], Places]:
    """The mapping in a YAML file."""
    places = Places(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise places.error((), f"larger than {MAX_BYTES >> 20} MB. Write a long axis as a `range`.")
        found = parse(read_text(path), places)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if not isinstance(found, dict | None):
        raise places.error((), "expected `key: value` lines at the top of the file.")
    return found or {}, places
