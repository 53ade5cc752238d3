"""Reads and writes dataclasses so that releases with different fields can share a store."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING, fields
from typing import Any


def known(cls: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that are fields of a dataclass. Any others come from a later release, and are passed over."""
    return {name: value for name, value in stored.items() if name in cls.__dataclass_fields__}


def split(record: Any, first_format: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A dataclass's fields that store format 1 has, and its later fields that are not at their default."""
    first, later = {}, {}
    for each in fields(record):
        value = getattr(record, each.name)
        default = each.default if each.default_factory is MISSING else each.default_factory()
        if each.name in first_format:
            first[each.name] = value
        elif value != default:
            later[each.name] = value
    return first, later
