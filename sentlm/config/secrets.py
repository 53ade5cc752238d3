"""Refuses a secret that is written out in a sweep, an override, a profile or code, since the store records those."""

from collections.abc import Iterator
from typing import Any

from sentlm.config.document import Key, Places
from sentlm.errors import InputError
from sentlm.utils import credentials
from sentlm.utils.redaction import flag_before, holds_secret, redacted

PROBLEM = "this holds a token or a password, which the store would record."


def _keys_with_secrets(data: Any, key: Key, name: str) -> Iterator[Key]:
    if isinstance(data, str):
        if holds_secret(data) or (name and credentials.is_secret_setting(name, data)):
            yield key
    elif isinstance(data, dict):
        for inner, value in data.items():
            if holds_secret(str(inner)):
                yield key
            yield from _keys_with_secrets(value, (*key, inner), str(inner))
    elif isinstance(data, list):
        for index, item in enumerate(data):
            if isinstance(item, str | dict | list):
                yield from _keys_with_secrets(item, key, flag_before(data, index) or name)


def refuse_in_settings(data: Any, key: Key, places: Places, remedy: str) -> None:
    """Raise `InputError` at the first secret in the data that stands at `key`. The message does not repeat it."""
    for wrong in _keys_with_secrets(data, key, str(key[-1]) if key else ""):
        raise InputError(redacted(f"{places.where(wrong)}: {PROBLEM} {remedy}"))
