"""Finds the user's code that a stage can reach, and gives a digest of each part of it.

It reads the sources and runs nothing. Where it cannot tell whether something is used, it counts it.
"""

import glob
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sentlm.sweep.user_code import shell
from sentlm.sweep.user_code.outline import AS_SCRIPT, TOP_LEVEL, Import, Part, outline

SCRIPT_ENDINGS = (".py", ".sh", ".bash", ".R", ".jl", ".pl")
MOST_LEVELS_UP = 2
"""What lies further above the sweep file than this is not part of its project."""
_MODULE_FLAGS = ("-m", "--module")
_MODULE_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_MOST_SCRIPT_BYTES = 8 << 20
_LOOKS_IN_OWN_MODULE = frozenset({"eval", "exec", "globals", "locals"})
_LOOKS_ANYWHERE = frozenset(
    {
        "import_module",
        "__import__",
        "instantiate",
        "get_class",
        "get_method",
        "resolve_name",
        "locate",
        "run_module",
        "Fire",
    }
)
"""Code that uses one of these can reach a definition by a name that it is given as it runs."""
_FINDS_CLASSES = frozenset({"__subclasses__", "__init_subclass__", "pickle", "joblib", "dill", "cloudpickle"})
_READS_OUTPUT = frozenset({"redirect_stdout", "subprocess", "popen", "FileHandler"})

Read = Callable[[str], bytes | None]
"""From an absolute path to the file's content, or None if there is none."""
FindRoot = Callable[[str], str | None]
"""From a top-level module to the folder in which this Python finds it, if it is the user's own."""


@dataclass(frozen=True, kw_only=True)
class Program:
    """Where the user's code for some runs starts."""

    folder: str
    """The folder from which relative paths start: that of the sweep file."""
    targets: tuple[str, ...] = ()
    """The `module:name` of functions and classes."""
    arguments: tuple[str, ...] = ()
    """Those of a command."""
    listed: tuple[str, ...] = ()
    """The experiment's `files`, as it gives them."""
    reads: tuple[str, ...] = ()
    """The experiment's `reads`."""
    spellings: tuple[tuple[str, str, str], ...] = ()
    """The numbers that a command is given as they were typed: each one's parameter, its JSON, and its text."""
    output_counts: bool = False
    """Whether its scores are taken from what it prints."""
    has_parameters: bool = False
    """Whether it is given a run's parameters, any of which may name a file."""
    unnamed: tuple[str, ...] = ()
    """The parameters that name no file of its own, since what they mean counts in a run's key."""
    named: tuple[str, ...] = ()
    """Other texts that it is given, and that may name files."""
    is_kept: bool = False
    """Whether sentlm may keep what it returns for later runs, as it does a function encoder."""
    former_names: tuple[tuple[str, str], ...] = ()
    """Each file that was renamed, with the name that its parts keep."""


@dataclass
class Reach:
    """The code that a program can reach."""

    files: dict[str, str] = field(default_factory=dict)
    """The absolute path of each file, by a name that stays the same when the project is moved."""
    parts: dict[str, str] = field(default_factory=dict)
    """The digest of each part that counts, by a name such as `pool() in model.py`."""
    roots: dict[str, str] = field(default_factory=dict)
    """The folder of each of the user's top-level modules that it imports."""
    libraries: set[str] = field(default_factory=set)
    """The other top-level modules that it imports."""
    words: set[str] = field(default_factory=set)
    """The words of its shell scripts, some of which may name data."""
    generated: set[str] = field(default_factory=set)
    """Those of the words that name files which the scripts write. Such a file is neither code nor data."""
    in_place: set[str] = field(default_factory=set)
    """The files that a run opens where they are, since no frozen copy can be put in their way."""

    @property
    def digest(self) -> str:
        """What names this revision of the code."""
        lines = sorted(f"{name} {digest}\n" for name, digest in self.parts.items())
        return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()[:16]


def canonical_path(path: str | Path) -> str:
    """A file's absolute path, with the links among its folders resolved."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


def read_file(path: str) -> bytes | None:
    """The content of a file as it is now."""
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError:
        return None


def is_script(path: str) -> bool:
    """Whether a file is a program in text, by its name or its first line."""
    if path.endswith(SCRIPT_ENDINGS):
        return True
    try:
        if not os.path.isfile(path) or not os.access(path, os.X_OK) or os.path.getsize(path) > _MOST_SCRIPT_BYTES:
            return False
        with open(path, "rb") as stream:
            return stream.read(2) == b"#!"
    except (OSError, ValueError):
        return False


def is_python(path: str, content: bytes) -> bool:
    """Whether a file is a Python program or module."""
    return path.endswith(".py") or (content.startswith(b"#!") and b"python" in content.partition(b"\n")[0])


@dataclass(eq=False)
class _Module:
    """A Python file that is reached."""

    path: str
    name: str
    source: bytes
    package: str
    """The folder from which its relative imports start."""
    search: tuple[str, ...]
    """The folders in which its absolute imports are looked for."""
    is_main: bool = False
    is_whole: bool = False
    """Whether all its definitions count, named or not."""
    uncounted: dict[str, Part] | None = None
    """Its parts that do not count so far, once it has been parsed."""


class _Walk:
    """Follows one program to all that it reaches."""

    def __init__(self, program: Program, read: Read, find_root: FindRoot, *, with_logs: bool) -> None:
        self._program, self._read_any, self._find_root, self._with_logs = program, read, find_root, with_logs
        self._folder = os.path.realpath(program.folder)
        self._former_names = dict(program.former_names)
        self.reach = Reach()
        self.reads_output = False
        """Whether some of the code may use what another part prints."""
        self._modules: dict[str, _Module] = {}
        self._counted: dict[tuple[_Module, str], Part] = {}
        self._mentions: set[str] = set()
        self._values: set[str] = set()
        self._bindings: list[tuple[_Module, Import, _Module | None]] = []
        """Each import in counted code, with the user's module that it names."""
        self._generated: set[str] = set()
        self._more_search: list[str] = []
        """Folders that a script or the environment may put on Python's path."""

    def _read(self, path: str) -> bytes | None:
        return None if path in self._generated else self._read_any(path)

    def walk(self, listed_files: Iterable[str]) -> Reach:
        program = self._program
        for target in program.targets:
            dotted, _, name = target.partition(":")
            self._mentions.update(name.split("."))
            if (start := self._import(dotted, (self._folder,))) and not name:
                start.is_whole = True
        if program.arguments:
            self._command(program.arguments)
        for path in map(canonical_path, listed_files):
            self._file(path, is_served=False, is_whole=True)
        while self._count_more():
            pass
        for (module, name), part in self._counted.items():
            if module.path:
                title = name if name in (TOP_LEVEL, AS_SCRIPT) or part.is_class else f"{name}()"
                where = "of" if name in (TOP_LEVEL, AS_SCRIPT) else "in"
                self.reach.parts[f"{title} {where} {self._former_names.get(module.name, module.name)}"] = part.digest
        if program.reads:
            self.reach.parts["the key `reads`"] = repr(sorted(program.reads))
        return self.reach

    # Commands and shell scripts.

    def _command(self, arguments: Sequence[str]) -> None:
        on_path = None if "/" in arguments[0] else shutil.which(arguments[0])
        program = on_path or os.path.join(self._folder, arguments[0])
        self._more_search += _added_to_path(program)
        if on_path and is_script(on_path) and is_python(on_path, source := read_file(on_path) or b""):
            self._code(source)  # a console script, whose package may be an editable install
        words = []
        for before, argument in zip(["", *arguments], arguments, strict=False):
            if argument.startswith("PYTHONPATH="):
                self._more_search += list(self._places(argument.partition("=")[2].split(os.pathsep), self._folder))
            if before == "-c" and "python" in arguments[0]:
                self._code(argument.encode())
            elif shell.is_text_flag(arguments[0], before):
                self._shell(argument, self._folder)
            else:
                words.append(argument.partition("=")[2] if re.match(r"[-\w.]+=", argument) else argument)
        self._words(words, self._folder, served={os.path.basename(word) for word in words})

    def _shell(self, text: str, beside: str) -> None:
        self.reads_output |= shell.reads_output(text)
        words = shell.words("\n".join(line for line in shell.statements(text) if not line.startswith("#!")))
        self.reach.words.update(words)
        self.reach.generated |= shell.written(text)
        self._generated.update(self._places(shell.written(text), beside))
        if "PYTHONPATH" in words or "cd" in words:
            self._more_search += filter(os.path.isdir, self._places(words, beside))
        self._words(words, beside, served=shell.called(text))

    def _places(self, words: Iterable[str], beside: str) -> Iterator[str]:
        """The paths that some words may mean."""
        for word in words:
            if "\0" not in word:
                for start in dict.fromkeys([self._folder, beside, *self._more_search]):
                    yield canonical_path(os.path.join(start, os.path.expanduser(word)))

    def _words(self, words: Sequence[str], beside: str, served: set[str]) -> None:
        """Follow the scripts and modules that a command line names."""
        for before, word in zip(["", *words], words, strict=False):
            if before in _MODULE_FLAGS and _MODULE_NAME.fullmatch(word):
                for name in (word, f"{word}.__main__"):
                    if module := self._import(name, (self._folder, beside)):
                        module.is_main = True
            for path in list(self._places([word], beside)):
                if is_script(path) and (word.endswith(SCRIPT_ENDINGS) or "/" in word) and not _is_installed(path):
                    self._file(path, is_served=os.path.basename(path) in served)

    def _file(self, path: str, *, is_served: bool, is_whole: bool = False) -> None:
        """Count a file that is named by its path. `is_served` says whether a run is given its frozen copy."""
        content = self._read(path)
        if content is None:
            return
        name = os.path.relpath(path, self._folder)
        if is_python(path, content):
            module = self._module(path, name, (os.path.dirname(os.path.realpath(path)),))
            assert module is not None
            module.is_main = True
            module.is_whole |= is_whole
            return
        if name in self.reach.files:
            return
        self.reach.files[name] = path
        if not is_served:
            self.reach.in_place.add(path)
        text = content.decode(errors="surrogateescape")
        if shell.is_shell(path, content) and "<<" not in text:  # in a here-document, every character counts
            content = "\n".join(shell.statements(text)).encode(errors="surrogateescape")
        self.reach.parts[self._former_names.get(name, name)] = hashlib.sha256(content).hexdigest()[:16]
        if shell.is_shell(path, content):
            self._shell(text, os.path.dirname(path))

    # Python.

    def _code(self, source: bytes) -> None:
        """Follow Python code that is in no file of the user's."""
        module = _Module("", "", source, self._folder, (self._folder,), is_main=True)
        self._modules[f"code {len(self._modules)}"] = module

    def _module(self, path: str, name: str, search: tuple[str, ...]) -> _Module | None:
        if path not in self._modules:
            source = self._read(path)
            if source is None:
                return None
            if self.reach.files.setdefault(name, path) != path:  # two folders have a module of this name
                name = os.path.relpath(path, self._folder)
                self.reach.files[name] = path
            self._modules[path] = _Module(path, name, source, os.path.dirname(path), search)
        return self._modules[path]

    def _is_module(self, folder: str, name: str) -> bool:
        return any(self._read(f"{folder}/{name}{ending}") is not None for ending in ("/__init__.py", ".py"))

    def _import(self, dotted: str, search: tuple[str, ...]) -> _Module | None:
        """The module of an absolute import, if it is the user's. Its packages are reached too."""
        top, *_ = names = dotted.split(".")
        if top == "sentlm":
            return None
        root = next((folder for folder in search if self._is_module(folder, top)), None)
        if root is None and top not in sys.stdlib_module_names:
            guesses = [*search, self._folder, *self._more_search]
            root = self._find_root(top) or next((folder for folder in guesses if self._holds(folder, names)), None)
            if root is None:
                self.reach.libraries.add(top)
        if root is None:
            return None
        self.reach.roots.setdefault(top, root)
        return self._descend(root, root, names, search)

    def _holds(self, folder: str, names: Sequence[str]) -> bool:
        """Whether an import can start in this folder. A package need not have an `__init__.py`."""
        depths = range(len(names))
        return any(self._is_module(os.path.join(folder, *names[:depth]), names[depth]) for depth in depths)

    def _descend(self, root: str, folder: str, names: Sequence[str], search: tuple[str, ...]) -> _Module | None:
        module = None
        for name in names:
            folder = os.path.join(folder, name)
            paths = (canonical_path(folder + ending) for ending in ("/__init__.py", ".py"))
            modules = (self._module(path, os.path.relpath(path, root), search) for path in paths)
            module = next(filter(None, modules), None)
        return module

    def _follow(self, importer: _Module, statement: Import) -> _Module | None:
        """The module that an import binds or takes a name from."""
        relative = statement.module.lstrip(".")
        inner = [*filter(None, [relative, statement.name])]
        level = len(statement.module) - len(relative)
        if not level:
            return self._import(".".join(inner), importer.search) or self._import(relative, importer.search)
        package = os.path.normpath(os.path.join(importer.package, *[".."] * (level - 1)))
        root = importer.path.removesuffix(importer.name) or self._folder
        start = self._descend(root, os.path.dirname(package), [os.path.basename(package)], importer.search)
        for dotted in (".".join(inner), relative):
            if dotted and (module := self._descend(root, package, dotted.split("."), importer.search)):
                return module
        return start

    def _count_more(self) -> bool:
        """Count the parts that those so far may use. False if there are no more."""
        before = len(self._counted), len(self._mentions), len(self._modules)
        everything = not self._mentions.isdisjoint(_LOOKS_ANYWHERE)
        classes = not self._mentions.isdisjoint(_FINDS_CLASSES)
        widened = False
        for importer, statement, module in self._bindings:
            used = importer.is_whole or statement.bound in self._mentions
            if used and statement.name:
                self._mentions.add(statement.name)
            is_the_module = module and statement.name in (None, "*", _name_of(module.path))
            handed_on = importer.is_whole or (statement.bound in self._values and statement.name != "*")
            if module and is_the_module and handed_on and not module.is_whole:
                module.is_whole = widened = True
        for module in list(self._modules.values()):
            if module.uncounted is None:
                module.uncounted = dict(outline(module.source, with_logs=self._with_logs))
            for name, part in list(module.uncounted.items()):
                if name == AS_SCRIPT:
                    counts = module.is_main
                else:
                    is_named = name in self._mentions or (classes and part.is_class)
                    counts = is_named or part.always_counts or module.is_whole or everything
                if counts:
                    del module.uncounted[name]
                    self._count(module, name, part)
        return widened or before != (len(self._counted), len(self._mentions), len(self._modules))

    def _count(self, module: _Module, name: str, part: Part) -> None:
        self._counted[module, name] = part
        self._mentions |= part.mentions
        self._values |= part.values
        self.reads_output |= not part.names.isdisjoint(_READS_OUTPUT)
        calls = part.names & part.values
        if (calls - {"eval"}) & _LOOKS_IN_OWN_MODULE or _calls_eval(module.source, calls) or _uses_itself(part):
            module.is_whole = True
        if part.is_class and (b"__init_subclass__" in module.source or b"metaclass" in module.source):
            self._mentions.add("__init_subclass__")
        if b"sys.path" in module.source:
            self._more_search += _guessed_search(module, part, self._folder)
        self._bindings += [(module, statement, self._follow(module, statement)) for statement in part.imports]
        for path in self._places(
            [text for text in sorted(part.texts) if text.endswith(SCRIPT_ENDINGS)], module.package
        ):
            if path != module.path:
                self._file(path, is_served=False)


def _name_of(path: str) -> str:
    """The last part of the name of the module in a file."""
    return os.path.basename(path.removesuffix("/__init__.py").removesuffix(".py"))


def _calls_eval(source: bytes, names: set[str]) -> bool:
    """Whether code calls the built-in `eval`, and not just a model's."""
    return "eval" in names and bool(re.search(rb"(?<![.\w])eval\s*\(", source))


def _uses_itself(part: Part) -> bool:
    """Whether code may get hold of its own module, as with `sys.modules[__name__]`."""
    return {"sys", "modules"} <= part.names


def _guessed_search(module: _Module, part: Part, folder: str) -> list[str]:
    """The folders that code which changes `sys.path` may add to it."""
    if "path" not in part.names:
        return []
    starts = [module.package, *map(str, Path(module.package).parents[:2]), folder]
    named = [
        os.path.join(start, text.lstrip("/")) for text in sorted(part.texts) if "\0" not in text for start in starts
    ]
    absolute = [text for text in sorted(part.texts) if text.startswith("/") and "\0" not in text]
    return [os.path.realpath(path) for path in [*starts, *named, *absolute] if os.path.isdir(path)]


def _added_to_path(program: str) -> list[str]:
    """The folders that editable installs add to the path of the Python environment that a program is in."""
    environment = os.path.dirname(os.path.dirname(program))
    folders = []
    for path in glob.glob(f"{glob.escape(environment)}/lib/python*/site-packages/*.pth"):
        lines = (read_file(path) or b"").decode(errors="replace").splitlines()
        folders += [line for line in lines if line.startswith("/") and "-packages" not in line]
    return folders


def _is_installed(path: str) -> bool:
    """Whether a script belongs to the system or to a Python environment, as `activate` and `conda.sh` do."""
    in_environment = any(
        (above / "pyvenv.cfg").is_file() or (above / "conda-meta").is_dir() for above in Path(path).parents[1:3]
    )
    return in_environment or "-packages/" in path or path.startswith(("/bin/", "/etc/", "/usr/bin/", "/usr/share/"))


def reach(program: Program, listed_files: Sequence[str], read: Read, find_root: FindRoot) -> Reach:
    """The code that a program can reach. `listed_files` are those that its `listed` patterns match."""
    walk = _Walk(program, read, find_root, with_logs=program.output_counts)
    reached = walk.walk(listed_files)
    if walk.reads_output and not program.output_counts:
        return _Walk(program, read, find_root, with_logs=True).walk(listed_files)
    return reached
