"""Makes Python run the user's files as they were at launch, while they seem to be where they always were.

The content comes from the launch's archive. `__file__`, `sys.argv` and `sys.path` are those of a run by hand, so a
program finds and writes its files in the project.
"""

from __future__ import annotations

import io
import os
import sys
import zipimport
from importlib import machinery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from types import CodeType, ModuleType
    from typing import Any

INDEX = "files.txt"
"""The member of the archive that lists the frozen files' paths, with a NUL after each."""
MIRROR = "SENTLM_MIRROR"
"""The variable with the root of a run's own tree of links to the project, if it has one."""
_RUN_MAIN = "__spec__ = __package__ = None\nexec(__loader__.code)"
"""A script has no `__spec__`, which is how multiprocessing knows to start it by its path."""
_installed: list[_Frozen] = []


def _real_folder(folder: str) -> str:
    """A folder's path without links. For one of the run's own tree, that of the folder which it mirrors."""
    real, mirror = os.path.realpath(folder), os.environ.get(MIRROR)
    return real[len(mirror) :] if mirror and real.startswith(mirror + "/") else real


class _Frozen:
    """The frozen files of a launch. It also finds the user's top-level modules, for `sys.meta_path`."""

    def __init__(self, archive: str, on_load: Callable[[str], None], roots: Mapping[str, str]) -> None:
        self._archive, self._on_load, self._roots = zipimport.zipimporter(archive), on_load, roots
        self.paths = set(os.fsdecode(self._archive.get_data(INDEX)).split("\0")[:-1])
        self._names = {os.path.basename(path) for path in self.paths}
        self._folders = {os.path.dirname(path) for path in self.paths}
        self._folders |= {os.path.dirname(folder) for folder in self._folders}

    def known_as(self, path: str) -> str | None:
        """The path under which a file was frozen, or None if it was not."""
        folder, name = os.path.split(path)
        if name not in self._names:
            return None
        real = os.path.join(_real_folder(folder), name)
        return real if real in self.paths else None

    def source(self, path: str) -> bytes:
        """A frozen file's content. Tracebacks and `inspect` are given the same."""
        import linecache
        from importlib.util import decode_source

        real = self.known_as(path)
        assert real is not None
        self._on_load(real)
        content = self._archive.get_data("files" + real)
        linecache.cache[path] = (len(content), None, decode_source(content).splitlines(True), path)
        return content

    def code(self, path: str) -> CodeType:
        return compile(self.source(path), path, "exec", dont_inherit=True)

    def finder_of(self, folder: str) -> _FolderFinder:
        """For `sys.path_hooks`."""
        if _real_folder(folder) not in self._folders:
            raise ImportError
        return _FolderFinder(os.path.abspath(folder), self)

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        return _FolderFinder(self._roots[name], self).find_spec(name) if name in self._roots else None


class _FolderFinder(machinery.FileFinder):
    """Finds the modules of a folder that has frozen ones, also after those were removed or renamed."""

    def __init__(self, folder: str, frozen: _Frozen) -> None:
        super().__init__(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )
        self._frozen = frozen

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        from importlib.util import spec_from_file_location

        stem = os.path.join(self.path, fullname.rpartition(".")[2])
        for path in (stem + "/__init__.py", stem + ".py"):
            if self._frozen.known_as(path):
                return spec_from_file_location(fullname, path)
        spec = super().find_spec(fullname, target)
        if spec is None and any(path.startswith(stem + "/") for path in self._frozen.paths):
            spec = machinery.ModuleSpec(fullname, None)
            spec.submodule_search_locations = [stem]
        return spec


def install(archive: str, on_load: Callable[[str], None], roots: Mapping[str, str] | None = None) -> None:
    """Load the archive's files in place of the originals from now on, and tell `on_load` of each.

    `roots` has the folder of top-level modules that are to be found whatever `sys.path` says.
    """
    frozen = _Frozen(archive, on_load, roots or {})
    if not frozen.paths:
        return
    _installed[:] = [frozen]
    get_code, open_code = machinery.SourceFileLoader.get_code, io.open_code

    def frozen_code(loader: machinery.SourceFileLoader, name: str) -> CodeType | None:
        return frozen.code(loader.path) if frozen.known_as(loader.path) else get_code(loader, name)

    def frozen_stream(path: str) -> Any:
        return io.BytesIO(frozen.source(path)) if frozen.known_as(path) else open_code(path)

    machinery.SourceFileLoader.get_code = frozen_code  # type: ignore[method-assign,assignment]
    io.open_code = frozen_stream  # runpy reads a script with it
    sys.path_hooks.insert(0, frozen.finder_of)
    sys.path_importer_cache.clear()
    if roots:
        sys.meta_path.insert(0, frozen)


class _MainScript:
    """Stands in for the script that Python was started with.

    Python opens that file in C, unless a path hook claims it. It then asks the hook's finder for a `__main__`.
    """

    def __init__(self, frozen: _Frozen, path: str) -> None:
        self._frozen, self._path = frozen, os.path.abspath(path)

    def claim(self, entry: str) -> _MainScript:
        if os.path.abspath(entry) != self._path:
            raise ImportError
        sys.path_hooks.remove(self.claim)  # type: ignore[arg-type]
        self._entry = entry
        return self

    def find_spec(self, name: str, target: Sequence[str] | None = None) -> machinery.ModuleSpec | None:
        if name != "__main__":
            return None
        sys.path[sys.path.index(self._entry)] = os.path.dirname(os.path.realpath(self._path))
        del sys.path_importer_cache[self._entry]
        return machinery.ModuleSpec(name, self, origin=self._path)  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        self.code = self._frozen.code(self._path)
        return compile(_RUN_MAIN, "<sentlm>", "exec", dont_inherit=True)


def serve_main_script() -> None:
    """Have Python run the frozen copy of the script that it was started with, if that is frozen."""
    script = getattr(sys, "argv", [""])[0]
    if _installed and _installed[0].known_as(script):
        sys.path_hooks.insert(0, _MainScript(_installed[0], script).claim)  # type: ignore[arg-type]
