"""Keeps the outlines of a launch's Python files, so that the next plan parses only the files that were edited.

An outline is found by the hash of its file's content, so none can be out of date. The cache may be deleted.
"""

import contextlib
import hashlib
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sentlm.sweep.store.paths import Store
from sentlm.sweep.user_code import outline
from sentlm.sweep.user_code.outline import Part
from sentlm.utils import atomic


def _path(store: Store, sweep: str) -> Path:
    """Another Python may not parse the same files, and another sentlm may outline them differently."""
    outliner = hashlib.sha256(inspect.getsource(outline).encode()).hexdigest()
    return store.cache(f"outlines {sweep} {sys.version_info[:2]} {outliner}")


def load(store: Store, sweep: str) -> None:
    """Make known to this process the outlines that a sweep's last launch kept, unless they are damaged or private."""
    with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):
        content = atomic.read(_path(store, sweep)) or b"{}"
        outline.known |= msgspec.json.decode(content, type=dict[str, dict[str, Part]])


def save(store: Store, sweep: str, sources: Iterable[bytes]) -> None:
    """Keep the outlines that were made of these files, in place of those that the sweep had."""
    keys = {outline.key_of(source, with_logs=with_logs) for source in sources for with_logs in (False, True)}
    encoded = {}
    for key in keys & outline.known.keys():
        with contextlib.suppress(UnicodeEncodeError):  # JSON cannot hold half of a surrogate pair
            encoded[key] = msgspec.Raw(msgspec.json.encode(outline.known[key]))
    if encoded:
        with contextlib.suppress(OSError):  # a store that cannot be written is only slower
            atomic.write(_path(store, sweep), msgspec.json.encode(encoded))
