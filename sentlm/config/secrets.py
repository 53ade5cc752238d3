"""Refuses a secret that is written out in a sweep, an override, a profile or code, since the store records those."""

import os
from collections.abc import Iterator
from typing import Any

import orjson

from sentlm.config.document import Key, Places
from sentlm.errors import InputError
from sentlm.utils import credentials
from sentlm.utils.redaction import PLACEHOLDER, flag_before, holds_secret, redacted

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


def refuse_doubtful_variables(resolved: Any, places: Places) -> None:
    """Raise `InputError` if a sweep took a value from a variable that may or may not be a secret.

    A secret stays out of run ids and any other value is stored, so a wrong guess would do harm either way.
    """
    for match in PLACEHOLDER.finditer(orjson.dumps(resolved, option=orjson.OPT_NON_STR_KEYS).decode()):
        name = match["variable"]
        if credentials.is_doubtful_variable(name, os.environ.get(name, "")):
            raise places.error(
                (),
                f"{name} could hold a secret, or a value that runs depend on. Export it as {name}_SECRET if it is a "
                "secret, and otherwise under a name without such words as KEY, TOKEN or PASS.",
            )
