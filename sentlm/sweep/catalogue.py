"""How stages turn the names in a sweep into data and models while the sweep is planned."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sentlm.errors import InputError
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from sentlm.utils.stamps import DigestedFiles, Stamps, sha256_of

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Input:
    """Data or a model that runs read. Build each one once, inside `Catalogue.once`."""

    identity: Any
    """JSON that goes into the run id: content hashes, revisions and options, never names or paths.
    While the input is missing, anything that tells it from other inputs."""
    location: Any = None
    """JSON from which the run opens it. Paths in it are absolute."""
    missing: str | None = None
    """If it is not on this machine: what is absent, and how to get it."""
    code: tuple[str, ...] = ()
    """The user's modules that opening it imports. They are frozen at launch."""


@dataclass(frozen=True)
class Declaration:
    """One name under `encoders:` or `datasets:` in a sweep file, not yet validated."""

    spec: Mapping[str, Any]
    base: Path
    """The folder of the file that declares it, from which its relative paths start."""
    where: str
    """File, line and key, to start an error message with."""


@dataclass(kw_only=True)
class Catalogue:
    """The sweep's own entries, the data folder, and the store's memory of hashes and revisions."""

    store: Store
    base: Path
    """The folder of the sweep file."""
    data: Path
    """The data folder, with one sub-folder a dataset. It may not exist yet."""
    encoders: Mapping[str, Declaration] = field(default_factory=dict)
    datasets: Mapping[str, Declaration] = field(default_factory=dict)
    download: bool = False
    """Whether to download what is public and missing. `run` and `fetch` do; `plan` never uses the network."""
    download_large: bool = False
    """Whether to download also what is very large. Only `fetch` does."""
    warnings: list[str] = field(default_factory=list, init=False)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _digested: DigestedFiles = field(default_factory=DigestedFiles, init=False, repr=False)
    _files: dict[Input, Stamps] = field(default_factory=dict, init=False, repr=False)

    def warn(self, text: str) -> None:
        """Say what could mislead a reader of the results. `plan`, `run` and the report show it."""
        if text not in self.warnings:
            self.warnings.append(text)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, called once a plan for each key."""
        if key not in self._memo:
            value, files = self._digested.during(compute)
            self._memo[key] = value
            if isinstance(value, Input):
                self._files.setdefault(value, files)
        return self._memo[key]

    def cached(self, key: str, compute: Callable[[], T]) -> T:
        """`compute()`, which gives JSON, remembered in the store's cache. The key must hold all it depends on."""
        path = self.store.cache(key)
        if (found := atomic.read_json(path)) is not None:
            return found["value"]
        value = compute()
        atomic.write_cache(path, {"value": value})
        return value

    def digest(self, path: Path) -> str:
        """The SHA-256 of a file's content, cached by its size and modification time."""
        try:
            stat = path.stat()
            digest = self.cached(f"digest {path.resolve()} {stat.st_size} {stat.st_mtime_ns}", lambda: sha256_of(path))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
        self._digested.add(path, stat, digest)
        return digest

    def noting_files(self, find_needs: Callable[["Catalogue"], Mapping[str, T]]) -> Mapping[str, T]:
        """Call a stage's `needs`, and note the files that it digests for its inputs."""
        needs, files = self._digested.during(lambda: find_needs(self))
        if files:
            for need in needs.values():
                if isinstance(need, Input):
                    self._files.setdefault(need, files)
        return needs

    def files_of(self, need: Input) -> Stamps:
        """The files that an input's identity rests on, less those that its location already lists."""
        return self._digested.behind(need.identity, need.location, self._files.get(need, {}))

    def pinned(self, key: str) -> Any:
        """What `pin` recorded under this key, or None."""
        found = atomic.read_json(self.store.pin(key))
        return None if found is None else found["value"]

    def pin(self, key: str, value: Any) -> Any:
        """Record JSON, such as a model's revision, for good. The first value wins, and is returned."""
        atomic.create_json(self.store.pin(key), {"key": key, "value": value})
        return self.pinned(key)
