"""Makes a job import the user's modules, and read their scripts, from the copy that was frozen at launch."""

import importlib
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from sentlm.sweep.store.frozen_code import unpack
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic


class _Finder:
    """Loads the user's modules from the frozen copy. `__file__` stays the original, so files beside it are found."""

    def __init__(self, frozen: Path, origins: Mapping[str, str]) -> None:
        self._frozen, self._modules, self._origins = frozen, frozen / "user", origins

    def _in_copy(self, name: str) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self._modules.joinpath(*name.split(".")[:-1]))])

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        origin = self._origins.get(name.partition(".")[0])
        if origin is None:
            return None
        spec = self._in_copy(name)
        if spec is None or spec.origin is None:  # absent or a bare folder, as after a purge
            unpack(self._frozen)
            importlib.invalidate_caches()
            spec = self._in_copy(name)
        if spec and spec.origin:
            spec.origin = str(Path(origin, Path(spec.origin).relative_to(self._modules)))
            spec.loader.get_resource_reader = SourceFileLoader(name, spec.origin).get_resource_reader  # type: ignore[union-attr]
        return spec


_THAWED: list[Path] = []
"""The frozen folder that this process runs from, if it is a job."""


def thaw(store: Store, code: str, origins: Mapping[str, str]) -> None:
    """Make this process import the user's modules as they were at launch."""
    _THAWED[:] = [store.code(code)]
    if origins:
        sys.meta_path.insert(0, _Finder(store.code(code), origins))
        sys.path += [folder for folder in dict.fromkeys(origins.values()) if folder not in sys.path]


def is_thawed() -> bool:
    """Whether this process runs from frozen code, as a job does."""
    return bool(_THAWED)


def copies_of(paths: Collection[str], base: Path) -> dict[str, str]:
    """Where a job reads these frozen files. Outside a job, as under `debug`, that is the files themselves.

    Links stand beside each copy for all else in its folder, and in those above it up to `base`. So a script finds what
    it looks for beside itself.
    """
    if not _THAWED:
        return {path: path for path in paths}
    frozen = _THAWED[0]
    unpack(frozen)
    folders = {Path(path).parent for path in paths}
    folders |= {above for folder in folders for above in folder.parents if above.is_relative_to(base)}
    for folder in folders:
        _link_the_rest(folder, frozen)
    return {path: f"{frozen}/files{path}" for path in paths}


def _link_the_rest(folder: Path, frozen: Path) -> None:
    """Beside the frozen copies of a folder's files, link to all else that the folder holds."""
    mirror = Path(f"{frozen}/files{folder}")
    for name in set(atomic.names(folder)) - set(atomic.names(mirror)) - {"__pycache__"}:
        if not frozen.is_relative_to(folder / name):  # a link to the store would be a loop
            with suppress(FileExistsError):
                (mirror / name).symlink_to(folder / name)
