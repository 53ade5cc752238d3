"""The types of location that built-in inputs have. A location names its own under the key `type`."""

from collections.abc import Mapping
from typing import Any, Literal

LocationType = Literal[
    "dataset",
    "corpus",
    "official task",
    "derived task",
    "mteb copy",
    "mteb files",
    "model",
    "trained",
    "function",
    "vectors",
]

_TYPE_OF_OLD_KEY: dict[str, LocationType] = {
    "records": "dataset",
    "paths": "corpus",
    "kind": "derived task",
    "name": "official task",
    "hub": "mteb copy",
    "digests": "mteb files",
    "vectors": "vectors",
    "function": "function",
    "part": "trained",
    "folder": "model",
}
"""Manifests of 0.1 and 0.2 name no type. There it follows from the first of these keys that a location has."""


def type_of(location: Mapping[str, Any]) -> LocationType:
    """The type of a built-in input's location, in a manifest of any release."""
    if "type" in location:
        return location["type"]
    return next(name for key, name in _TYPE_OF_OLD_KEY.items() if key in location)
