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
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from sentlm import atomic, shipped
from sentlm.sweep.store.paths import Store

_MAIN = b"from sentlm.cluster.entry import main\n\nmain()\n"


def archive(store: Store, code: str) -> Path:
    """The frozen sentlm, which Python runs as a program."""
    return store.code(code) / "sentlm.zip"


def _installed(path: Path) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(path.is_relative_to(Path(folder).resolve()) for folder in folders)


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


def _imports(source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _user_code(modules: Iterable[str]) -> tuple[dict[str, str], dict[str, bytes], set[str]]:
    """The folders and files of these modules and all of the user's that they import, and every name imported."""
    origins: dict[str, str] = {}
    content: dict[str, bytes] = {}
    todo, seen = list(modules), set()
    while todo:
        top = todo.pop().partition(".")[0]
        if top not in seen and (found := _sources(top)):
            origins[top] = str(found[0])
            for path in found[1]:
                source = content[str(path.relative_to(found[0]))] = path.read_bytes()
                todo += _imports(source)
        seen.add(top)
    return dict(sorted(origins.items())), content, seen


class Code:
    """Today's code, read once."""

    def __init__(self, modules: Iterable[str]) -> None:
        self.origins, self._user, imported = _user_code(modules)
        self.generators = [name for name in ("numpy.random", "torch") if name.partition(".")[0] in imported]
        self._own = {
            str(path.relative_to(shipped.PACKAGE.parent)): path.read_bytes() for path in shipped.PACKAGE.rglob("*.py")
        }
        digest = hashlib.sha256()
        for name, source in sorted((self._own | self._user).items()):
            digest.update(f"{name} {len(source)}\n".encode() + source)
        self.fingerprint = digest.hexdigest()[:12]

    def freeze(self, store: Store) -> None:
        if archive(store, self.fingerprint).exists():
            return
        for name, source in self._user.items():
            atomic.write(store.code(self.fingerprint) / "user" / name, source)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as zipped:
            for name, source in (self._own | {"__main__.py": _MAIN}).items():
                zipped.writestr(name, source)
        atomic.write(archive(store, self.fingerprint), buffer.getvalue())  # last: it says that the copy is whole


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
