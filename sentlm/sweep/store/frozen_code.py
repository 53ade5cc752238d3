"""Copies sentlm and the user's modules into the store at launch, and imports from that copy in jobs."""

import ast
import hashlib
import importlib.util
import io
import os
import site
import sys
import sysconfig
import zipfile
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from sentlm import atomic, shipped
from sentlm.sweep.store.paths import Store

_MAIN = b"from sentlm.cluster.entry import main\n\nmain()\n"


def archive(store: Store, code: str) -> Path:
    """The frozen sentlm, which Python runs as a program."""
    return store.code(code) / "sentlm.zip"


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]


def _installed(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _library_folders())


def _sources(top: str) -> tuple[Path, list[Path]] | None:
    """The folder that a top-level module is in and its files, if it is the user's own, in pure Python."""
    if top in ("sentlm", "__main__") or top in sys.stdlib_module_names:
        return None
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    path = next((Path(os.path.abspath(place)) for place in places if place), None)
    if path is None or _installed(path.resolve()):
        return None
    if not path.is_dir():
        return (path.parent, [path]) if path.suffix == ".py" else None
    found = []
    for folder, below, names in os.walk(path):
        below[:] = [name for name in below if name.isidentifier() and name != "__pycache__"]
        if any(name.endswith(".so") for name in names):
            return None
        found += [Path(folder, name) for name in names if name.endswith(".py")]
    return (path.parent, sorted(found)) if found else None


@cache
def _imports(source: bytes) -> list[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found.append(node.module)
    return found


def _own_files() -> list[Path]:
    return sorted(shipped.PACKAGE.rglob("*.py"))


def own_stamps() -> list[tuple[Path, int]]:
    """Changes when sentlm itself is edited or upgraded."""
    return [(path, path.stat().st_mtime_ns) for path in _own_files()]


class _ReadOnceLoader(SourceFileLoader):
    """Compiles bytes that were read before. Neither the file nor its cached bytecode can make a difference."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class Code:
    """The code of one launch. Each file is read once: planning imports those bytes, and `freeze` stores them.

    So a module that a notebook imported long ago, or that is edited while a sweep is planned, cannot give the runs
    their ids from one version and their results from another.
    """

    def __init__(self) -> None:
        self.origins: dict[str, str] = {}
        """The user's top-level modules, each with the folder that it is in."""
        self._user: dict[str, bytes] = {}
        self._imported: set[str] = set()
        self._path = list(sys.path)
        self._modules: dict[str, ModuleType] = {}
        self._hidden: dict[str, ModuleType] = {}

    def add(self, module: str) -> None:
        """Read a module and all that it imports, as far as they are the user's own. Call it inside `in_use`."""
        todo = [module]
        while todo:
            top = todo.pop().partition(".")[0]
            if top in self._imported:
                continue
            self._imported.add(top)
            if found := _sources(top):
                folder, paths = found
                self.origins[top] = str(folder)
                self._hidden |= _take_loaded({top})
                for path in paths:
                    source = self._user[str(path.relative_to(folder))] = path.read_bytes()
                    todo += _imports(source)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Inside, the user's modules are imported from this code. Afterwards the process has its own again."""
        path, token = list(sys.path), _IN_USE.set(self)
        self._hidden = _take_loaded(self.origins)
        sys.modules.update(self._modules)
        sys.path[:] = self._path
        sys.meta_path.insert(0, self)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._path = list(sys.path)
            sys.path[:] = path
            self._modules = _take_loaded(self.origins)
            sys.modules.update(self._hidden)
            _IN_USE.reset(token)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Python's import system asks this."""
        folder = self.origins.get(name.partition(".")[0])
        if folder is None:
            return None
        spec = PathFinder.find_spec(name, path or [folder])
        if spec and spec.origin and (file := os.path.relpath(spec.origin, folder)) in self._user:
            spec.loader = _ReadOnceLoader(name, spec.origin, self._user[file])
        return spec

    @property
    def generators(self) -> list[str]:
        """The libraries with a global random generator that the user's modules import."""
        return [name for name in ("numpy.random", "torch") if name.partition(".")[0] in self._imported]

    @cached_property
    def _own(self) -> dict[str, bytes]:
        return {str(path.relative_to(shipped.PACKAGE.parent)): path.read_bytes() for path in _own_files()}

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name, source in sorted((self._own | self._user).items()):
            digest.update(f"{name} {len(source)}\n".encode() + source)
        return digest.hexdigest()[:12]

    def freeze(self, store: Store) -> None:
        fingerprint = self.fingerprint
        if archive(store, fingerprint).exists():
            return
        for name, source in self._user.items():
            atomic.write(store.code(fingerprint) / "user" / name, source)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as zipped:
            for name, source in (self._own | {"__main__.py": _MAIN}).items():
                zipped.writestr(name, source)
        atomic.write(archive(store, fingerprint), buffer.getvalue())  # last: it says that the copy is whole


_IN_USE: ContextVar[Code | None] = ContextVar("code in use", default=None)


def will_import(module: str) -> None:
    """Say that a module is about to be imported, so that the plan under way takes it into its code."""
    if code := _IN_USE.get():
        code.add(module)


def _take_loaded(tops: Container[str]) -> dict[str, ModuleType]:
    """Remove these top-level modules and their submodules from `sys.modules`, and give them."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}


def changed_files(store: Store, code: str, other: str) -> list[str]:
    """The user's files that two frozen copies both have, with different content."""
    one, two = store.code(code) / "user", store.code(other) / "user"
    names = (path.relative_to(one) for path in one.rglob("*.py")) if code != other else ()
    return [
        str(name) for name in names if (two / name).is_file() and (two / name).read_bytes() != (one / name).read_bytes()
    ]


class _Finder:
    """Loads the user's modules from the frozen copy. `__file__` stays the original, so files beside it are found."""

    def __init__(self, frozen: Path, origins: Mapping[str, str]) -> None:
        self._frozen, self._origins = frozen, origins

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        origin = self._origins.get(name.partition(".")[0])
        if origin is None:
            return None
        spec = PathFinder.find_spec(name, [str(self._frozen.joinpath(*name.split(".")[:-1]))])
        if spec and spec.origin:
            spec.origin = str(Path(origin, Path(spec.origin).relative_to(self._frozen)))
            spec.loader.get_resource_reader = SourceFileLoader(name, spec.origin).get_resource_reader  # type: ignore[union-attr]
        return spec


def thaw(store: Store, code: str, origins: Mapping[str, str]) -> None:
    """Make this process import the user's modules as they were at launch."""
    if origins:
        sys.meta_path.insert(0, _Finder(store.code(code) / "user", origins))
        sys.path += [folder for folder in dict.fromkeys(origins.values()) if folder not in sys.path]
