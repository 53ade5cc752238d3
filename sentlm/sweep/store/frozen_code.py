"""Copies sentlm and the user's modules and scripts into the store at launch. Jobs use `thawed_code`."""

import hashlib
import importlib.util
import io
import marshal
import os
import site
import sys
import sysconfig
import zipfile
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import msgspec

from sentlm.errors import InputError
from sentlm.sweep.store.manifest import Revision
from sentlm.sweep.store.paths import Store
from sentlm.sweep.user_code.outline import outline
from sentlm.sweep.user_code.reach import canonical_path, read_file
from sentlm.sweep.user_code.startup.sentlm_frozen import INDEX
from sentlm.utils import atomic, shipped
from sentlm.utils.redaction import holds_secret

_ARCHIVE = "sentlm.zip"
REVISIONS = "revisions.json"
"""The member that has `Manifest.revisions`, for the processes that do the runs."""
_MAIN = b"""import sys

from sentlm.utils.archive_import import import_from_memory

import_from_memory(sys.path[0])

from sentlm.cluster.entry import main

main()
"""
_COMPILED = (
    "sentlm/sweep/worker/",
    "sentlm/sweep/state/",
    "sentlm/sweep/store/",
    "sentlm/sweep/user_code/",
    "sentlm/sweep/revisions/",
    "sentlm/sweep/tuning/",
    "sentlm/sweep/adapters/",
    "sentlm/utils/",
)
"""What every worker imports. Python would compile each of these modules twice in each job, as it is in a zip."""
_UNCHECKED_HASH = (1).to_bytes(4, "little")


def archive(store: Store, code: str) -> Path:
    """The frozen sentlm, which Python runs as a program."""
    return store.code(code) / _ARCHIVE


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]


def _installed(path: Path) -> bool:
    """Whether a top-level module is a library. A site's `module load` and `pip --target` put some on PYTHONPATH."""
    if path.parent.name in ("site-packages", "dist-packages"):
        return True
    if any(path.is_relative_to(folder) for folder in _library_folders()):
        return True
    records = (record.read_bytes() for record in path.parent.glob("*.dist-info/RECORD"))
    name = os.fsencode(path.name)
    return any(line.startswith((name + b"/", name + b",")) for record in records for line in record.splitlines())


def _location(top: str) -> Path | None:
    """The file or folder of a top-level module, if it is the user's own."""
    if top in ("sentlm", "__main__") or top in sys.stdlib_module_names:
        return None
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    location = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    if not location:
        return None
    path = Path(canonical_path(location))
    return None if _installed(path.resolve()) or not (path.is_dir() or path.suffix == ".py") else path


def _modules_in(package: Path) -> list[Path]:
    """The Python files of a package, or the one file of a module."""
    modules = [] if package.is_dir() else [package]
    for folder, below, names in os.walk(package):
        below[:] = [name for name in below if name.isidentifier() and name != "__pycache__"]
        modules += [Path(folder, name) for name in names if name.endswith(".py")]
    return sorted(modules)


def _imports(source: bytes) -> list[str]:
    """The modules that a source file imports by their absolute names, anywhere in it."""
    statements = (statement for part in outline(source).values() for statement in part.imports)
    return [statement.module for statement in statements if not statement.module.startswith(".")]


def _own_files() -> list[Path]:
    return _modules_in(shipped.PACKAGE)


def own_stamps() -> list[tuple[Path, int]]:
    """The modification time of each of sentlm's own files, which shows when it is edited or upgraded."""
    return [(path, path.stat().st_mtime_ns) for path in _own_files()]


@cache
def _bytecode(name: str, source: bytes) -> bytes:
    """The .pyc file of a member of the archive, as PEP 552 has it. Another version of Python uses the source."""
    code = compile(source, f"{_ARCHIVE}/{name}", "exec", dont_inherit=True, optimize=0)
    return importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH + importlib.util.source_hash(source) + marshal.dumps(code)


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
        self.revisions: list[Revision] = []
        self._files: dict[str, bytes] = {}
        """The user's files, by their absolute paths."""
        self._imported: set[str] = set()
        self._path = list(sys.path)
        self._modules: dict[str, ModuleType] = {}
        """The user's modules as this code imported them, kept from one `in_use` to the next."""
        self._hidden: dict[str, ModuleType] = {}
        """The process's own modules of those names, kept while this code is in use."""

    def add(self, module: str) -> None:
        """Read a module and all that it imports, as far as they are the user's own. Call it inside `in_use`."""
        todo = [module]
        while todo:
            top = todo.pop().partition(".")[0]
            if top in self._imported:
                continue
            self._imported.add(top)
            if (location := _location(top)) and (paths := _modules_in(location)):
                self.origins[top] = str(location.parent)
                self._hidden |= _take_loaded({top})
                for path in paths:
                    todo += _imports(self.read(canonical_path(path)) or b"")

    def read(self, path: str) -> bytes | None:
        """The content of one of the user's files, which is frozen from now on. None if there is no such file."""
        if path not in self._files and (content := read_file(path)) is not None:
            self._files[path] = content
        return self._files.get(path)

    @property
    def sources(self) -> Iterable[bytes]:
        """The content of each of the user's files."""
        return self._files.values()

    def leave_out(self, names: Iterable[str], folder: str) -> None:
        """Freeze none of these files of a folder, since the runs write them."""
        for name in names:
            self._files.pop(canonical_path(os.path.join(folder, name)), None)

    def root_of(self, top: str) -> str | None:
        """The folder in which this Python finds a top-level module, if it is the user's own."""
        if top in self.origins:
            return self.origins[top]
        location = _location(top)
        is_a_module = location and (location.is_file() or any(location.glob("*.py")))
        return str(location.parent) if location and is_a_module else None

    def add_package(self, folder: Path) -> None:
        """Read all the modules of a package, since a run may import any of them by a name that it computes."""
        if (folder / "__init__.py").is_file():
            for path in _modules_in(folder):
                self.read(canonical_path(path))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A context in which the user's modules are imported from this code. Afterwards the process has its own."""
        path = list(sys.path)
        token = _IN_USE.set(self)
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
        """The spec of one of the user's modules, which loads the bytes that were read. For `sys.meta_path`."""
        folder = self.origins.get(name.partition(".")[0])
        if folder is None:
            return None
        spec = PathFinder.find_spec(name, path or [folder])
        if spec and spec.origin and (path_read := canonical_path(spec.origin)) in self._files:
            spec.loader = _ReadOnceLoader(name, spec.origin, self._files[path_read])
        return spec

    @property
    def slow_imports(self) -> list[str]:
        """Those of numpy and torch that the user's modules import. Workers load them first, outside any run's time."""
        return [name for name in ("numpy.random", "torch") if name.partition(".")[0] in self._imported]

    @cached_property
    def _own(self) -> dict[str, bytes]:
        return {str(path.relative_to(shipped.PACKAGE.parent)): path.read_bytes() for path in _own_files()}

    def refuse_secrets(self) -> None:
        """Raise `InputError` if one of the user's files holds a token or a password."""
        for name, content in self._files.items():
            text = content.decode(errors="replace")
            if holds_secret(text, is_code=True):
                lines = enumerate(text.split("\n"), 1)
                where = next((f" on line {number}" for number, line in lines if holds_secret(line, is_code=True)), "")
                raise InputError(
                    f"{name} holds a token or a password{where}, and would be copied into the store. "
                    "Export it in your shell, which jobs inherit, and read it from the environment."
                )

    def _members(self) -> dict[str, bytes]:
        """What the archive holds, by name, less bytecode."""
        users = {f"files{path}": content for path, content in self._files.items()}
        index = b"".join(os.fsencode(path) + b"\0" for path in sorted(self._files))
        return self._own | users | {INDEX: index, REVISIONS: msgspec.json.encode(self.revisions)}

    @property
    def fingerprint(self) -> str:
        """A hash of all the code, which names its folder in the store."""
        digest = hashlib.sha256()
        for name, content in sorted(self._members().items()):
            digest.update(os.fsencode(f"{name} {len(content)}\n") + content)
        return digest.hexdigest()[:12]

    def freeze(self, store: Store) -> None:
        """Write the code to the store, as one archive."""
        path = archive(store, self.fingerprint)
        if not path.exists():
            members = self._members() | {"__main__.py": _MAIN}
            compiled = [name for name in self._own if name.startswith(_COMPILED)]
            members |= {f"{name}c": _bytecode(name, self._own[name]) for name in compiled}
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w") as zipped:
                for name, content in members.items():
                    zipped.writestr(name, content)
            atomic.write(path, buffer.getvalue())


def is_purged(store: Store, code: str) -> bool:
    """Whether a launch's frozen code is gone, so that none of its jobs can start. `resume` freezes it again."""
    return bool(code) and not archive(store, code).exists()


_IN_USE: ContextVar[Code | None] = ContextVar("code in use", default=None)


def will_import(module: str) -> None:
    """Say that a module is about to be imported, so that the plan under way takes it into its code."""
    if code := _IN_USE.get():
        code.add(module)


def _take_loaded(tops: Container[str]) -> dict[str, ModuleType]:
    """Remove these top-level modules and their submodules from `sys.modules`, and give them."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}
