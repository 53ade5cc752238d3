"""Keeps tokens, keys and passwords out of what is stored, by putting placeholders where they stood.

`<secret:NAME>` stands for an environment variable, and `<secret:NAME:password>` for a part of one, such as a URL's
password. A sweep is planned and stored with placeholders, and a run gets the values from its own environment just
before it starts. `<secret>` stands for one that no variable holds, and cannot be filled in again.
"""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TextIO
from urllib.parse import quote

import orjson

from sentlm.errors import InputError
from sentlm.utils import credentials
from sentlm.utils.environment import raw_environment

PLACEHOLDER = re.compile(r"<secret:(?P<variable>[^\s:<>]+)(?::[\w-]+)?>")
_SIGNS = re.compile("|".join(map(re.escape, credentials.SIGNS)).encode())
_given: set[str] = set()
"""The placeholders that this process, or one whose output it carries, has filled in."""


def _replaced(text: str, secrets: list[credentials.Found], placeholders: list[str]) -> str:
    for found, placeholder in reversed(list(zip(secrets, placeholders, strict=True))):
        text = text[: found.start] + placeholder + text[found.end :]
    return text


def _spellings(value: str) -> set[str]:
    """A value as it is, and as a URL, JSON and `repr` write it."""
    in_json = (json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
    return {value, value.strip(), quote(value, safe="", errors="replace"), repr(value)[1:-1], *in_json} - {""}


class _Environment:
    """The secrets in this process's environment at one moment."""

    def __init__(self) -> None:
        self.snapshot = dict(raw_environment())
        self.values: dict[str, str] = {}
        """Each secret, by its placeholder."""
        self.concealed: dict[str, str] = {}
        """Each variable that holds a secret, with placeholders in its value."""
        for raw_name, raw_value in sorted(self.snapshot.items()):
            self._add(os.fsdecode(raw_name), os.fsdecode(raw_value))
        # The longest comes first, since one may hold another. Of equal ones, that of a whole variable does.
        ordered = sorted(self.values.items(), key=lambda item: (-len(item[1]), item[0].count(":")))
        self.distinctive = [
            (spelling, placeholder)
            for placeholder, value in ordered
            if not credentials.is_guessable(value)
            for spelling in sorted(_spellings(value), key=len, reverse=True)
        ]
        """The spellings that no text holds by chance, each with its placeholder."""

    def _add(self, name: str, value: str) -> None:
        parts = credentials.found_in(value)
        if credentials.is_secret_variable(name, value) or [part[1:] for part in parts] == [(0, len(value))]:
            self.concealed[name] = f"<secret:{name}>"
            self.values[f"<secret:{name}>"] = value
        elif parts:
            placeholders = []
            for number, part in enumerate(parts, 1):
                placeholder = f"<secret:{name}:{part.kind}>"
                if placeholder in self.values:
                    placeholder = f"<secret:{name}:{part.kind}-{number}>"
                self.values[placeholder] = value[part.start : part.end]
                placeholders.append(placeholder)
            self.concealed[name] = _replaced(value, parts, placeholders)
        elif credentials.is_doubtful_variable(name, value):  # so that a sweep which uses it is seen, and refused
            self.concealed[name] = f"<secret:{name}>"


_latest: _Environment | None = None


def _environment() -> _Environment:
    global _latest
    if _latest is None or _latest.snapshot != raw_environment():
        _latest = _Environment()
    return _latest


def _without_distinctive(text: str, *, is_code: bool = False) -> str:
    for spelling, placeholder in _environment().distinctive:
        text = text.replace(spelling, placeholder)
    secrets = credentials.found_in(text, is_code=is_code)
    return _replaced(text, secrets, ["<secret>"] * len(secrets)) if secrets else text


def holds_secret(text: str, *, is_code: bool = False) -> bool:
    """Whether a text holds a secret of the environment, or one that shows by its form."""
    return _without_distinctive(text, is_code=is_code) != text


def note_given(message: bytes) -> None:
    """Take the secrets that a message to another process stands for as given, so that short ones are redacted too."""
    if b"<secret:" in message:
        _given.update(match[0] for match in PLACEHOLDER.finditer(message.decode()))


def redacted(text: str) -> str:
    """The text with placeholders for the environment's secrets, for passwords in URLs and for known forms of token."""
    text = _without_distinctive(text)
    for placeholder in tuple(_given):  # a short or plain one counts only if a run was given it, and as a whole word
        value = _environment().values.get(placeholder, "")
        if len(value) >= 4 and value in text:
            text = re.sub(rf"(?<!<secret:)(?<![\w<]){re.escape(value)}(?![\w>])", placeholder, text)
    return text


def redacted_data(data: Any, name: str = "") -> Any:
    """A copy of JSON data with every text redacted, and without what stands under a key or flag such as `api_key`.

    It needs no environment for that, so it also serves for records that an earlier release stored. `name` is the key
    that `data` itself stands under, such as an axis's name.
    """
    if isinstance(data, str):
        text = redacted(data)
        return "<secret>" if name and credentials.is_secret_setting(name, text) else text
    if isinstance(data, dict):
        return {
            _without_distinctive(key) if isinstance(key, str) else key: redacted_data(value, str(key))
            for key, value in data.items()
        }
    if isinstance(data, list | tuple):
        return [redacted_data(item, flag_before(data, index) or name) for index, item in enumerate(data)]
    return data


def flag_before(items: list[Any] | tuple[Any, ...], index: int) -> str:
    """The flag, such as `--api-key`, whose value an item of a command is. Empty if there is none."""
    before, item = items[index - 1] if index else None, items[index]
    is_flag = isinstance(before, str) and re.fullmatch(r"--?[\w.-]+", before)
    return str(before) if is_flag and not str(item).startswith("-") else ""


def redacted_output(values: dict[str, Any]) -> dict[str, Any]:
    """A run's metrics or details, redacted. Those that are all numbers, as most are, cost little."""
    if not values:
        return values
    encoded = orjson.dumps(values)
    has_text = encoded.count(b'"') != 2 * encoded.count(b'":') or b':"' in encoded  # else the only texts are keys
    if has_text or _SIGNS.search(encoded):
        return redacted_data(values)
    for spelling, _ in _environment().distinctive:
        if os.fsencode(spelling) in encoded:
            return redacted_data(values)
    return values


def redact_stream(stream: TextIO) -> None:
    """Redact all that Python code writes to a stream from now on, including code that holds the stream already."""
    write = stream.write

    def write_redacted(text: str) -> int:
        write(redacted(text) if isinstance(text, str) else text)
        return len(text)

    stream.write = write_redacted  # type: ignore[method-assign]


@contextlib.contextmanager
def concealed_environment() -> Iterator[None]:
    """A context in which the environment's variables hold placeholders in place of their secrets."""
    concealed = _environment().concealed
    real = {name: os.environ[name] for name in concealed}
    os.environ.update(concealed)
    try:
        yield
    finally:
        os.environ.update(real)


def has_placeholder(data: Any) -> bool:
    """Whether JSON data stands for a secret anywhere."""
    return b"<secret:" in orjson.dumps(data)


def concealed_params(validated: dict[str, Any] | None, planned: Mapping[str, Any]) -> dict[str, Any] | None:
    """The parameters that a stage was built with, with the placeholders that they were planned with."""
    if validated is None or not has_placeholder(planned):
        return validated
    derived: dict[str, Any] = redacted_data(validated)  # a validator may have copied a secret to another field
    return derived | {name: value for name, value in planned.items() if has_placeholder(value)}


def _value_of(match: re.Match[str]) -> str:
    placeholder, variable = match[0], match["variable"]
    whole = os.environ.get(variable) if placeholder == f"<secret:{variable}>" else None
    value = _environment().values.get(placeholder, whole)
    if value is None:
        raise InputError(f"the sweep takes a secret from {variable}, which does not hold it here. Export {variable}.")
    _given.add(placeholder)
    return value


def _with_texts(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: _with_texts(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [_with_texts(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def revealed(data: Any) -> Any:
    """Text or JSON data with the environment's secrets in place of their placeholders. Never store it."""
    if not has_placeholder(data):
        return data
    return _with_texts(data, lambda text: PLACEHOLDER.sub(_value_of, text))
