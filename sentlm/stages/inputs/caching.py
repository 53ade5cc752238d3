"""Keeps what is slow to find out about an input."""

from collections.abc import Callable
from typing import TypeVar

from sentlm.sweep.catalogue import Catalogue

T = TypeVar("T")


def remembered(catalogue: Catalogue, key: str, compute: Callable[[], T]) -> T:
    """`compute()`, kept in the store for later plans and in memory for this one. The key holds all it depends on."""
    return catalogue.once(key, lambda: catalogue.cached(key, compute))
