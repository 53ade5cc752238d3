"""Reads a YAML file strictly, and remembers where each key stands so that errors can point at it."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sentlm.config.ambiguous import Ambiguous, read_as_values
from sentlm.config.ambiguous import Key as Key
from sentlm.errors import InputError
from sentlm.text import read_text

Verbatim = Callable[[Key], bool]
"""Says where a value is its text as typed, even if it looks like a number.

Where one is given, a number in any other place keeps its spelling, as an `Ambiguous`, if Python's would differ.
"""
MAX_BYTES = 8 << 20
MAX_VALUES = 1_000_000
MAX_DEPTH = 40
_MERGE = "tag:yaml.org,2002:merge"
_AMBIGUOUS = "tag:sentlm,2026:ambiguous"
_WHOLE = r"(?:[0-9]{1,3}(?:_[0-9]{3})+|[0-9]+)"
_FRACTION = r"(?:[0-9]{3}(?:_[0-9]{3})*_[0-9]{1,3}|[0-9]+)"
_PLAIN_FORMS = {
    _AMBIGUOUS: r"yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|[-+]?0[0-9]{1,18}",
    "tag:yaml.org,2002:bool": r"true|True|TRUE|false|False|FALSE",
    "tag:yaml.org,2002:int": r"[-+]?(?:0|[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]*|0x[0-9a-fA-F_]+|0b[01_]+)",
    "tag:yaml.org,2002:float": rf"[-+]?{_WHOLE}(?:\.{_FRACTION}?(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)"
    rf"|\.{_FRACTION}(?:[eE][-+][0-9]+)?|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)",
    "tag:yaml.org,2002:null": r"~|null|Null|NULL|",
    _MERGE: r"<<",
}
"""What a value without quotes is, if not text. Underscores may only group digits in threes."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """YAML as people mean it: `3e-5` is a number, and a date, `1:4` and `2_4_8` are text."""

    yaml_implicit_resolvers = {None: [(tag, re.compile(rf"(?:{form})\Z")) for tag, form in _PLAIN_FORMS.items()]}


_Loader.add_constructor(_AMBIGUOUS, lambda loader, node: Ambiguous(node.value))
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


@dataclass
class Places:
    """The file and line of each key."""

    file: Path
    lines: dict[Key, tuple[Path, int]] = field(default_factory=dict)

    def nearest(self, key: Key) -> tuple[Path, int | None]:
        """The file and line of a key, or else of the nearest key above it that was written down."""
        for length in range(len(key), 0, -1):
            if key[:length] in self.lines:
                return self.lines[key[:length]]
        return self.file, None

    def where(self, key: Key) -> str:
        """File, line and key, to start an error message with."""
        file, line = self.nearest(key)
        start = f"{file}:{line}" if line else str(file)
        if not key:
            return start
        return f"{start}: {'.'.join(map(str, key))}"

    def error(self, key: Key, message: object) -> InputError:
        """An error that starts with a key's file and line."""
        return InputError(f"{self.where(key)}: {message}")

    @contextmanager
    def blaming(self, key: Key) -> Iterator[None]:
        """Starts any `InputError` that is raised inside with a key's file and line."""
        try:
            yield
        except InputError as error:
            raise self.error(key, error) from None


class _ValueBuilder:
    """Turns YAML nodes into values, within limits of size and depth, and notes the line of each key."""

    def __init__(self, loader: _Loader, places: Places, verbatim: Verbatim | None) -> None:
        self.loader, self.places, self.verbatim = loader, places, verbatim
        self.count = 0

    def build(self, node: yaml.Node, key: Key) -> Any:
        self.count += 1
        if self.count > MAX_VALUES:
            raise self.places.error(key[:4], f"more than {MAX_VALUES:,} values. Write a long axis as a `range`.")
        if len(key) > MAX_DEPTH:
            raise self.places.error(key[:4], f"nested more than {MAX_DEPTH} deep. Does an alias refer to itself?")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*key, index)) for index, item in enumerate(node.value)]
        if self.verbatim and self.verbatim(key):
            return node.value
        value = self.loader.construct_object(node)
        too_big = isinstance(value, int) and not -(2**63) <= value < 2**64
        if too_big or isinstance(value, bytes) or (isinstance(value, float) and not math.isfinite(value)):
            raise self.places.error(key, f"JSON cannot hold {node.value[:40]}. Put it in quotes to pass it as text.")
        is_respelt = type(value) in (int, float) and repr(value) != node.value
        if self.verbatim and is_respelt and re.fullmatch(_PLAIN_FORMS[node.tag], node.value):
            return Ambiguous(node.value)
        return value

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if name_node.tag == _MERGE:
                sources = value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
                for source in sources:
                    mapping = self.build(source, (*key, "<<"))
                    if not isinstance(mapping, dict):
                        raise self.places.error(key, "`<<` takes a mapping, or a list of mappings.")
                    merged = mapping | merged
                continue
            if not isinstance(name_node, yaml.ScalarNode):
                raise self.places.error(key, "a key must be plain text. Quote a value that holds `{` or `[`.")
            name = name_node.value
            first = self.places.lines.get((*key, name))
            self.places.lines[*key, name] = (self.places.file, name_node.start_mark.line + 1)
            if name in own and first:
                raise self.places.error((*key, name), f"duplicate key {name!r}, also on line {first[1]}. Keep one.")
            own[name] = self.build(value_node, (*key, name))
        return merged | own


def _parse(text: str, places: Places, verbatim: Verbatim | None) -> Any:
    loader = _Loader(text)
    try:
        # The C parser recurses without a limit, so depth is checked on its flat events first.
        depth = 0
        for event in yaml.parse(text, _Loader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH:
                raise places.error((), f"nested more than {MAX_DEPTH} deep. Flatten it.")
        node = loader.get_single_node()
        return None if node is None else _ValueBuilder(loader, places, verbatim).build(node, ())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        lines = text.split("\n")
        source = lines[line - 1] if line <= len(lines) else ""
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


def parse_argument(text: str, places: Places, verbatim: Verbatim | None = None) -> Any:
    """A value from the command line. It is YAML, except that `#` starts no comment."""
    stand_in = next(chr(code) for code in range(0xE100, 0xF000) if chr(code) not in text)

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {restored(name): restored(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [restored(inner) for inner in value]
        return value.replace(stand_in, "#") if type(value) is str else value

    return restored(_parse(text.replace("#", stand_in), places, verbatim))


def parse(text: str, places: Places) -> Any:
    """A value from the command line, for a place that also tries the text itself."""
    return read_as_values(parse_argument(text, places))


def load(path: Path, verbatim: Verbatim | None = None) -> tuple[dict[str, Any], Places]:
    """The mapping in a YAML file. It may hold `Ambiguous` values, which `schema.validate` settles."""
    places = Places(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise places.error((), f"larger than {MAX_BYTES >> 20} MB. Write a long axis as a `range`.")
        content = _parse(read_text(path), places, verbatim)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if not isinstance(content, dict | None):
        raise places.error((), "expected `key: value` lines at the top of the file.")
    return content or {}, places
