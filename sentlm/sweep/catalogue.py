"""How stages turn the names in a sweep into data and models while the sweep is planned."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from sentlm.errors import InputError
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from sentlm.utils.stamps import Stamps, digest_in, sha256_of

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
    """The `module:name` of the user's functions that opening it calls. They count as the run's own code does."""
    files: Stamps = field(default_factory=dict)
    """The files that the identity stands for, from `Catalogue.stamps`. A run fails if one has changed since the launch.
    By default they are those that were given to `Catalogue.digest` while the input was built."""


@dataclass(frozen=True)
class Declaration:
    """One name under `encoders:`, `datasets:` or `experiments:` in a sweep file, not yet validated."""

    spec: Mapping[str, Any]
    base: Path
    """The folder of the file that declares it, from which its relative paths start."""
    where: str
    """File, line and key, to start an error message with."""


@dataclass(frozen=True)
class CommandData:
    """How a command gets the datasets of the built-in stages, which the sweep engine cannot read by itself."""

    input_of: Callable[["Catalogue", str], Input]
    """From a dataset's name to its input."""
    folds_of: Callable[["Catalogue", str], Sequence[str]]
    """From a dataset's name to those of its folds, if it has any."""
    exporter: str
    """The `module:name` of the function that a run calls with the input's location, to get the splits as files."""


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
    experiments: Mapping[str, Declaration] = field(default_factory=dict)
    command_data: CommandData | None = None
    download: bool = False
    """Whether to download what is public and missing. `run` and `fetch` do; `plan` never uses the network."""
    download_large: bool = False
    """Whether to download also what is very large. Only `fetch` does."""
    has_downloads: bool = field(default=False, init=False)
    """Whether the plan met anything to download or to pin, be that allowed or not."""
    warnings: list[str] = field(default_factory=list, init=False)
    _memo: dict[Hashable, tuple[Any, Stamps]] = field(default_factory=dict, init=False, repr=False)
    """Each value of `once`, and the files that were digested for it."""
    _digested: Stamps = field(default_factory=dict, init=False, repr=False)
    """The files given to `digest` inside the innermost call of `once` or `noting_files`."""

    def may_download(self) -> bool:
        """Whether a download that an input needs may start. Ask only where there is one, since that is noted."""
        self.has_downloads = True
        return self.download

    def experiment_behind(self, encoder: str) -> str | None:
        """The experiment from whose output an encoder comes, itself or through those that it is trained from."""
        for _ in self.encoders:  # no chain without a circle is longer
            entry = self.encoders.get(encoder) or self.encoders.get(encoder.rpartition("@")[0])
            if entry is None:
                break
            if "from" in entry.spec:
                return str(entry.spec["from"])
            params = entry.spec.get("params") if "stage" in entry.spec else None
            encoder = str(params.get("encoder", "")) if isinstance(params, Mapping) else ""
        return None

    def warn(self, text: str) -> None:
        """Say what could mislead a reader of the results. `plan`, `run` and the report show it."""
        if text not in self.warnings:
            self.warnings.append(text)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, called once a plan for each key."""
        if (known := self._memo.get(key)) is None:
            value, files = self._with_digested(compute)
            known = self._memo[key] = (_with_default_files(value, files), files)
        value, files = known
        self._digested |= files  # what is built from the value rests on its files too
        return value

    def cached(self, key: str, compute: Callable[[], T]) -> T:
        """`compute()`, which gives JSON, remembered in the store's cache. The key must hold all it depends on."""
        path = self.store.cache(key)
        if (entry := atomic.read_json(path)) is not None:
            return entry["value"]
        value = compute()
        atomic.write_cache(path, {"value": value})
        return value

    def stamps(self, paths: Iterable[Path]) -> Stamps:
        """The stamps of some files, for `Input.files`. Their digests are cached by size and modification time."""
        return {str(path.absolute()): self._stamp(path) for path in paths}

    def _stamp(self, path: Path) -> tuple[int, str, str]:
        try:
            stat = path.stat()
            digest = self.cached(f"digest {path.resolve()} {stat.st_size} {stat.st_mtime_ns}", lambda: sha256_of(path))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
        return stat.st_size, str(stat.st_mtime_ns), digest

    def digest(self, path: Path) -> str:
        """The SHA-256 of a file's content. The file joins the `files` of the input that is being built."""
        files = self.stamps([path])
        self._digested |= files
        return digest_in(files, path)

    def noting_files(self, find_needs: Callable[["Catalogue"], Mapping[str, T]]) -> Mapping[str, T]:
        """A stage's needs. Each input that lists no files is given those that the stage digested."""
        needs, files = self._with_digested(find_needs, self)
        if not files:
            return needs
        return {name: _with_default_files(need, files) for name, need in needs.items()}

    def _with_digested(self, compute: Callable[..., T], *arguments: Any) -> tuple[T, Stamps]:
        outer = self._digested
        self._digested = {}
        try:
            return compute(*arguments), self._digested
        finally:
            self._digested = outer

    def pinned(self, key: str) -> Any:
        """What `pin` recorded under this key, or None."""
        entry = atomic.read_json(self.store.pin(key))
        return None if entry is None else entry["value"]

    def pin(self, key: str, value: Any) -> Any:
        """Record JSON, such as a model's revision, for good. The first value wins, and is returned."""
        atomic.create_json(self.store.pin(key), {"key": key, "value": value})
        return self.pinned(key)


def _with_default_files(value: T, files: Stamps) -> T:
    if files and isinstance(value, Input) and not value.files:
        return replace(value, files=files)
    return value
