"""The launches of a sweep: writing a manifest, and finding the latest by the name that the user types."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import orjson

from sentlm.errors import InputError, unknown
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic, shipped
from sentlm.utils.wording import command

_WITHHELD = re.compile(r"(\d+)\.withheld\.[0-9a-f]+")


class Listing(NamedTuple):
    """What one look at the folder of a sweep's launches shows."""

    names: list[str]

    @property
    def numbers(self) -> list[int]:
        """Those of the launches, oldest first."""
        stems = (name.removesuffix(".json") for name in self.names if name.endswith(".json"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def withheld_from(self, number: int) -> list[str]:
        """The names of the records that withhold runs from a launch. A manifest that is not recorded has none."""
        matches = filter(None, map(_WITHHELD.fullmatch, self.names))
        return [match[0] for match in matches if 0 < number <= int(match[1])]


def listing(store: Store, sweep: str) -> Listing:
    return Listing(atomic.names(store.launches(sweep)))


def numbers(store: Store, sweep: str) -> list[int]:
    """The numbers of a sweep's launches, oldest first."""
    return listing(store, sweep).numbers


def withhold(store: Store, sweep: str, run_ids: Iterable[str], reason: str, *, up_to: int) -> None:
    """Withhold runs from the launch `up_to` and from all before it. A later launch may do them again."""
    name = f"{up_to}.withheld.{os.urandom(6).hex()}"
    atomic.write_json(store.launches(sweep) / name, {reason: sorted(run_ids)})


def read_withheld(store: Store, sweep: str, name: str) -> dict[str, list[str]]:
    """The runs that one record withholds, by reason."""
    return atomic.read_json(store.launches(sweep) / name) or {}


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


def _is_gone(source: str) -> bool:
    """Whether a launch's sweep file is known to be gone. One in a folder that this user cannot enter may be there."""
    if not os.path.isabs(source):  # it was imported, and has only its file's name
        return True
    try:
        return not atomic.exists(source)
    except PermissionError:
        return False


def folder_for(store: Store, path: Path) -> str:
    """The sweep's folder in the store: the file's name, with a suffix if another file of that name is in use."""
    source = source_of(path)
    suffixed = f"{path.stem}-{hashlib.sha256(source.encode()).hexdigest()[:6]}"
    if numbers(store, suffixed):
        return suffixed
    holder = _field_of_latest(store, path.stem, "source")
    if holder is None or holder == source:
        return path.stem
    if holder not in shipped.names("sweeps") and _is_gone(holder):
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


def _without_number(name: str) -> tuple[str, int | None]:
    """The sweep and the launch in `SWEEP@N`."""
    sweep, _, number = name.rpartition("@")
    return (sweep, int(number)) if sweep and number.isdecimal() and not os.path.exists(f"{name}.yaml") else (name, None)


def file_of(name: str) -> Path | None:
    """The sweep file that a name means, if it is there."""
    try:
        return shipped.find("sweeps", _without_number(name)[0])
    except InputError:
        return None


def with_overrides(store: Store, name: str, overrides: Sequence[str]) -> str:
    """The name of the latest launch that had these overrides: the sweep's own, or `SWEEP@N` for an earlier launch."""
    last = latest(store, name)
    for number in reversed(numbers(store, last.sweep)):
        if (last if number == last.number else load(store, last.sweep, number)).overrides == list(overrides):
            return name if number == last.number else f"{name}@{number}"
    raise InputError(
        f"{name} has not been launched with the overrides {list(overrides)}. "
        f"Run it, or give those of its latest launch: {last.overrides}."
    )


def latest(store: Store, name: str) -> Manifest:
    """The latest launch of the sweep that `name` means, or launch N for `SWEEP@N`. The sweep's file need not exist."""
    name, number = _without_number(name)
    launched = sorted(sweep for sweep in atomic.names(store.sweeps) if numbers(store, sweep))
    if path := file_of(name):
        sweep = folder_for(store, path)
    elif name in launched:
        sweep = name
    else:
        sweep = _by_source(store, name, launched)
    if sweep in launched:
        known = numbers(store, sweep)
        if number not in (None, *known):
            raise InputError(f"{name} has no launch {number}. Its latest is {known[-1]}.")
        return load(store, sweep, number or known[-1])
    start = f"{name!r} has not been launched in the store {store.root}."
    if path or not launched:
        others = f" Launched there: {', '.join(launched)}." if launched else ""
        raise InputError(f"{start} Start it with {command('run', name)}, or name its store with --store.{others}")
    raise InputError(f"{start} It is an {unknown('sweep', sweep, launched)}")


def _content(manifest: Manifest) -> bytes:
    return orjson.dumps(manifest.to_json() | {"number": 0, "created": ""})


def save(store: Store, manifest: Manifest) -> Manifest:
    """Record a launch. If the latest is the same in every way, and nothing of it is stopped, that stands for it."""
    store.create()
    created = manifest.created or datetime.now(UTC).isoformat(timespec="seconds")
    while True:
        listed = listing(store, manifest.sweep)
        last = max(listed.numbers, default=0)
        if last and not listed.withheld_from(last) and not atomic.exists(store.closed(manifest.sweep, last)):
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
    closed = atomic.read_json(store.closed(sweep, number))
    return closed and {"why": "cancelled", "message": "it was cancelled"} | closed


def close(store: Store, sweep: str, number: int, why: str, message: str = "") -> None:
    atomic.write_json(store.closed(sweep, number), {"why": why, "message": message})


def close_as_cancelled(store: Store, sweep: str, number: int, message: str) -> None:
    """Close a launch, on a full disk too: any mark without a `why` means a cancellation, and a link needs no room."""
    try:
        close(store, sweep, number, "cancelled", message)
    except OSError as error:
        if not atomic.is_disk_full(error):
            raise
        atomic.remove(store.closed(sweep, number))
        os.link(store.root / "store.json", store.closed(sweep, number))


def open_numbers(store: Store, sweep: str) -> list[int]:
    """The launches that are not closed, so that jobs may still be submitted for them."""
    return [number for number in numbers(store, sweep) if not atomic.exists(store.closed(sweep, number))]


def cancelled(store: Store, manifest: Manifest) -> bool:
    closed = closure(store, manifest.sweep, manifest.number)
    return closed is not None and closed.get("why") == "cancelled"
