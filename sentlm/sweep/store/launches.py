"""The launches of a sweep: writing a manifest, and finding the latest by the name that the user types."""

import hashlib
import os
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import orjson

from sentlm.errors import InputError, unknown
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic, shipped
from sentlm.utils.wording import command


def numbers(store: Store, sweep: str) -> list[int]:
    """The numbers of a sweep's launches, oldest first."""
    stems = (name.removesuffix(".json") for name in atomic.names(store.launches(sweep)) if name.endswith(".json"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def load(store: Store, sweep: str, number: int) -> Manifest:
    path = store.manifest(sweep, number)
    try:
        manifest = Manifest.from_json(atomic.read_json(path))
    except ValueError:
        raise InputError(
            f"the manifest {path} is damaged. Move it away and `sentlm run` the sweep: finished runs are kept."
        ) from None
    return replace(manifest, sweep=sweep, number=number)


def source_of(path: Path) -> str:
    """How a manifest names its sweep file."""
    return path.stem if path.parent == shipped.folder("sweeps") else str(path)


def _field_of_latest(store: Store, sweep: str, field: str) -> str | None:
    launched = numbers(store, sweep)
    manifest = atomic.read_json(store.manifest(sweep, launched[-1])) if launched else None
    return manifest.get(field) if isinstance(manifest, dict) else None


def folder_for(store: Store, path: Path) -> str:
    """The sweep's folder in the store: the file's name, with a suffix if another file of that name is in use."""
    source = source_of(path)
    suffixed = f"{path.stem}-{hashlib.sha256(source.encode()).hexdigest()[:6]}"
    if numbers(store, suffixed):
        return suffixed
    holder = _field_of_latest(store, path.stem, "source")
    if holder is None or holder == source:
        return path.stem
    if holder not in shipped.names("sweeps") and not Path(holder).is_file():  # that file is gone
        return path.stem
    copied_with_the_store = _field_of_latest(store, path.stem, "from_store") == os.path.relpath(path, store.root)
    return path.stem if copied_with_the_store else suffixed


def _by_source(store: Store, name: str, launched: list[str]) -> str:
    """The folder for a sweep file that is no longer there."""
    stem = Path(name).name.removesuffix(".yaml").removesuffix(".yml")
    with_any_suffix = re.compile(re.escape(stem) + r"(-[0-9a-f]{6})?")
    sources = {each: _field_of_latest(store, each, "source") for each in launched if with_any_suffix.fullmatch(each)}
    wanted = Path(name).resolve().with_name(stem)
    for sweep, source in sources.items():
        if source and Path(source).with_suffix("") == wanted:
            return sweep
    if len(sources) > 1:
        choices = ", ".join(f"{each} (from {source})" for each, source in sources.items())
        raise InputError(f"there is no file {name}, and several sweeps have its name. Name one of: {choices}.")
    return stem


def latest(store: Store, name: str) -> Manifest:
    """The latest launch of the sweep that `name` means. The sweep's file need not exist."""
    launched = sorted(sweep for sweep in atomic.names(store.sweeps) if numbers(store, sweep))
    try:
        path = shipped.find("sweeps", name)
    except InputError:
        path = None
    if path:
        sweep = folder_for(store, path)
    elif name in launched:
        sweep = name
    else:
        sweep = _by_source(store, name, launched)
    if sweep in launched:
        return load(store, sweep, numbers(store, sweep)[-1])
    start = f"{name!r} has not been launched in the store {store.root}."
    if path or not launched:
        others = f" Launched there: {', '.join(launched)}." if launched else ""
        raise InputError(f"{start} Start it with {command('run', name)}, or name its store with --store.{others}")
    raise InputError(f"{start} It is an {unknown('sweep', sweep, launched)}")


def _content(manifest: Manifest) -> bytes:
    return orjson.dumps(manifest.to_json() | {"number": 0, "created": ""})


def save(store: Store, manifest: Manifest) -> Manifest:
    """Record a launch. If the latest one is the same in every way and still open, that one stands for it."""
    store.create()
    created = manifest.created or datetime.now(UTC).isoformat(timespec="seconds")
    while True:
        last = max(numbers(store, manifest.sweep), default=0)
        if last and not atomic.exists(store.closed(manifest.sweep, last)):
            previous = load(store, manifest.sweep, last)
            if _content(previous) == _content(manifest):
                return previous
        numbered = replace(manifest, number=last + 1, created=created)
        if atomic.create_json(store.manifest(manifest.sweep, numbered.number), numbered.to_json()):
            return numbered


def closure(store: Store, sweep: str, number: int) -> dict[str, str] | None:
    """If nothing more is submitted for a launch: `why` and a `message`.

    `why` is cancelled, superseded, imported, out-of-budget, or no-progress for a launch whose jobs do no work.
    """
    return atomic.read_json(store.closed(sweep, number))


def close(store: Store, sweep: str, number: int, why: str, message: str = "") -> None:
    atomic.write_json(store.closed(sweep, number), {"why": why, "message": message})


def open_numbers(store: Store, sweep: str) -> list[int]:
    """The launches that are not closed, so that jobs may still be submitted for them."""
    return [number for number in numbers(store, sweep) if not atomic.exists(store.closed(sweep, number))]


def cancelled(store: Store, manifest: Manifest) -> bool:
    closed = closure(store, manifest.sweep, manifest.number)
    return closed is not None and closed.get("why") == "cancelled"
