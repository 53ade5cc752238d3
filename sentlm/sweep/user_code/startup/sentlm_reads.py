"""Notes which files a run reads and writes, in a journal that sentlm reads afterwards.

An audit hook sees all that Python opens. The commonest readers that open files in C are wrapped. A journal is a folder
with a file for each process, so that processes on several nodes can share it.
"""

from __future__ import annotations

import _thread
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

JOURNAL = "SENTLM_JOURNAL"
UNWATCHED = "SENTLM_UNWATCHED"
"""The variables with the journal's folder, and with the folders that hold no data."""
_MIRROR = os.environ.get("SENTLM_MIRROR")
"""As in `sentlm_frozen`. What is opened below it is noted under its path in the project."""
READ, WRITTEN, UPDATED = "read", "written", "updated"
"""The kinds of note on a file: it was opened to read, to write, or for both."""
LISTED = "listed"
"""The names that a pattern matches were listed."""
LOADED = "loaded"
"""A frozen module, or the main script, was run."""
MANY = "many"
"""Too many files of a folder were read to note each."""
INTERPRETER = "interpreter"
"""A Python has started, with this search path and version."""
MOST_FILES = 1000
"""A process notes so many files of a folder one by one, and fewer once it has noted ten times that in all."""
FIELD_END, NOTE_END = "\0", "\0\n\0"

_PLAIN_READERS = {"numpy", "pandas", "torch", "pyarrow", "safetensors", "h5py", "PIL", "yaml", "scipy", "openpyxl"}
"""Libraries that open a file each time that they are asked for it. Any other may keep it for a later run."""
_NATIVE = {
    "pyarrow": {"memory_map": READ, "input_stream": READ},
    "pyarrow.parquet": {"read_table": READ, "ParquetFile": READ, "ParquetDataset": READ, "ParquetWriter": WRITTEN},
    "pyarrow.dataset": {"dataset": READ},
    "pyarrow.csv": {"read_csv": READ, "open_csv": READ},
    "pyarrow.json": {"read_json": READ},
    "pyarrow.feather": {"read_table": READ, "read_feather": READ},
    "pyarrow.ipc": {"open_file": READ, "open_stream": READ},
    "safetensors": {"safe_open": READ},
    "safetensors.torch": {"save_file": WRITTEN},
    "safetensors.numpy": {"save_file": WRITTEN},
    "h5py": {"File": UPDATED},
    "torch": {"save": WRITTEN},
}
"""For each library, its functions and classes that open in C a file whose path is their first argument. A function
that writes takes what it writes first, and then the path."""
_PATH_KEYWORDS = ("source", "path", "where", "filename", "name", "f", "input_file", "path_or_paths")
_PATHLIB_TELLS = sys.hexversion >= 0x03090000
"""Whether pathlib raises an event with the pattern that it is about to match."""
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"

_unwatched: tuple[str, ...] = ("/proc/", "/sys/", "/dev/", _STANDARD_LIBRARY)
_noted: set[tuple[str, str]] = set()
_in_folder: dict[tuple[str, str], int] = {}
_busy: set[int] = set()
"""The threads that are making a note, whose own file operations are not the run's."""
is_paused = [True]
"""It is set until `watch` is called, and in a worker whenever no code of the user's is running."""


def stamp(path: str) -> str:
    """A file's size and modification time. It is empty if there is no such file, and `other` for a folder or device."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}" if stat.S_ISREG(status.st_mode) else "other"


def matching_names(pattern: str) -> str:
    """A digest of the names that a pattern matches, below its first folder with a wildcard."""
    import glob
    import hashlib

    fixed = min((pattern.index(mark) for mark in "*?[" if mark in pattern), default=len(pattern))
    start = pattern.rfind("/", 0, fixed) + 1
    names = sorted(path[start:] for path in glob.glob(pattern, recursive=True) if "__pycache__" not in path)
    return hashlib.sha256(os.fsencode("\0".join(names))).hexdigest()[:16]


def write_note(*fields: str) -> None:
    """Add a note to this process's file of the journal."""
    folder = os.environ[JOURNAL]
    os.makedirs(folder, exist_ok=True)
    with open(f"{folder}/{os.uname().nodename}.{os.getpid()}", "ab", buffering=0) as stream:
        stream.write(os.fsencode(FIELD_END.join(fields) + NOTE_END))


def forget() -> None:
    """Note each file again, since another run begins in this process."""
    _noted.clear()
    _in_folder.clear()


def _opener() -> str | None:
    """Who opened a file: `library` for one that may keep it, None for sentlm itself, and otherwise `run`."""
    frame: Any = sys._getframe()
    opener = "run"
    while frame:
        top = str(frame.f_globals.get("__name__")).partition(".")[0]
        file = frame.f_code.co_filename
        if frame.f_globals is globals() or file.endswith("sentlm_frozen.py"):
            pass
        elif top == "sentlm":
            return None
        elif "-packages/" in file:
            opener = opener if top in _PLAIN_READERS else "library"
        elif not file.startswith((_STANDARD_LIBRARY, "<frozen")):
            break
        frame = frame.f_back
    return opener


def _note(kind: str, given: Any) -> None:
    thread = _thread.get_ident()
    if is_paused[0] or thread in _busy or not isinstance(given, (str, bytes, os.PathLike)):
        return
    _busy.add(thread)
    try:
        path = os.path.abspath(os.fsdecode(given))
        if _MIRROR and path.startswith(_MIRROR + "/"):
            path = path[len(_MIRROR) :]
        folder = os.path.dirname(path)
        count = _in_folder.get((kind, folder), 0)
        if (
            kind in (READ, WRITTEN)
            and count > (MOST_FILES if len(_noted) < 10 * MOST_FILES else 10)
            and folder != os.getcwd()
        ):
            kind, path = MANY if kind == READ else kind, folder
        if (kind, path) in _noted or path.startswith(_unwatched) or "-packages/" in path or "\0" in path:
            return
        opener = "run" if kind == LOADED else _opener()
        if opener:
            _noted.add((kind, path))
            _in_folder[kind, folder] = count + 1
            is_relative = not os.path.isabs(given)
            seen = matching_names(path) if kind == LISTED else stamp(path)
            write_note(kind, path, seen, opener, "relative" * is_relative)
    except (OSError, KeyError):  # the process has left the run's machine or its environment
        pass
    finally:
        _busy.discard(thread)


def note_loaded(path: str) -> None:
    """Note that a frozen module is in use."""
    _note(LOADED, path)


def note_interpreter() -> None:
    """Note which Python this is and where its packages are, and the script that it runs if that is not frozen."""
    if JOURNAL in os.environ:
        script = getattr(sys, "argv", [""])[0]
        _note(LOADED, None if script in ("", "-c", "-m") else script)
        _busy.add(_thread.get_ident())
        try:
            write_note(INTERPRETER, os.pathsep.join(sys.path), sys.version.split()[0], "run", "")
        except OSError:
            pass
        finally:
            _busy.clear()


def _on_open(path: Any, mode: str | None, flags: int) -> None:
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
        _note(WRITTEN, path)
    elif flags & os.O_RDWR:
        _note(UPDATED, path)
    elif mode is not None or (isinstance(path, str) and os.path.isfile(path)):  # `os.open` may start from any folder
        _note(READ, path)


def _on_listing(folder: Any) -> None:
    caller = sys._getframe(1).f_back
    caller = caller and caller.f_back
    module, function = (str(caller.f_globals.get("__name__")), caller.f_code.co_name) if caller else ("", "")
    is_for_a_pattern = module == "glob" or (module.startswith("pathlib") and function != "iterdir" and _PATHLIB_TELLS)
    is_for_an_import = module.startswith(("importlib", "_frozen_importlib", "pkg_resources"))
    if not isinstance(folder, int) and not is_for_a_pattern and not is_for_an_import:
        _on_pattern(folder or ".", "*")


def _on_pattern(folder: Any, pattern: Any) -> None:
    escaped = "".join(f"[{character}]" if character in "*?[" else character for character in os.fsdecode(folder))
    _note(LISTED, os.path.join(escaped, os.fsdecode(pattern)))


def _on_spawn(arguments: Any, folder: Any = None) -> None:
    """Note the files that another program is told of. It reads those that stay as they are, and writes the others."""
    texts = [arguments] if isinstance(arguments, (str, bytes, os.PathLike)) else arguments
    line = " ".join(os.fsdecode(text) for text in texts if isinstance(text, (str, bytes, os.PathLike)))
    for word in line.translate({ord(mark): " " for mark in "<>|;&='\"()"}).split()[:MOST_FILES]:
        path, ending = os.path.join(os.fsdecode(folder or ""), word), word.rpartition(".")[2]
        may_be_made = "." in word and ending.isalpha() and len(ending) < 6 and ":" not in word and "@" not in word
        if not word.endswith(".py") and (may_be_made or (os.path.isfile(path) and not os.access(path, os.X_OK))):
            _note(UPDATED, path)


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "glob.glob": lambda pattern, recursive: _note(LISTED, pattern),
    "pathlib.Path.glob": _on_pattern,
    "pathlib.Path.rglob": lambda folder, pattern: _on_pattern(folder, f"**/{pattern}"),
    "os.rename": lambda old, new, *folders: _note(WRITTEN, new),
    "os.system": lambda command: _on_spawn([command]),
    "subprocess.Popen": lambda program, arguments, folder, environment: _on_spawn(arguments, folder),
    "sqlite3.connect": lambda database: _note(UPDATED, database),
    "import": lambda name, compiled_module, *search: _note(READ, compiled_module),
    "ctypes.dlopen": lambda name: _note(READ, name if "/" in str(name) else None),
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and not is_paused[0]:
        _EVENTS[event](*arguments)


def _note_arguments(kind: str, arguments: Sequence[Any], options: dict[str, Any]) -> None:
    candidates = [*arguments[:1], *map(options.get, _PATH_KEYWORDS)]
    for candidate in candidates:
        for path in candidate if isinstance(candidate, list) else [candidate]:
            if isinstance(path, (str, os.PathLike)) and "://" not in str(path):
                _note(MANY if os.path.isdir(path) else kind, path)


def _wrap(library: ModuleType) -> None:
    """Make a library's readers and writers note their files."""
    import functools

    def noting(original: Any, kind: str, skipped: int) -> Any:
        @functools.wraps(original, updated=())
        def wrapper(*arguments: Any, **options: Any) -> Any:
            _note_arguments(kind, arguments[skipped:], options)
            return original(*arguments, **options)

        return wrapper

    for name, kind in _NATIVE[library.__name__].items():
        original = getattr(library, name, None)
        if isinstance(original, type) and hasattr(original.__init__, "__code__"):  # type: ignore[misc]
            original.__init__ = noting(original.__init__, kind, 1)  # type: ignore[misc]
        elif original is not None:
            wrapper = noting(original, kind, int(kind == WRITTEN))
            wrapper.__module__, wrapper.__qualname__ = library.__name__, name  # by which pickle finds it
            setattr(library, name, wrapper)


class _Wrapper:
    """Wraps each of those libraries as it is imported. For `sys.meta_path`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _NATIVE:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later_finders)), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_wrap(library: ModuleType) -> None:
                load(library)
                _wrap(library)

            spec.loader.exec_module = load_and_wrap  # type: ignore[method-assign,assignment]
        return spec


def watch() -> None:
    """Note from now on what this process reads and writes. It cannot be undone, only paused."""
    global _unwatched
    _unwatched += tuple(filter(None, os.environ.get(UNWATCHED, "").split(os.pathsep)))
    _unwatched += tuple(
        prefix + "/" for prefix in (sys.prefix, sys.base_prefix) if not f"{os.getcwd()}/".startswith(prefix + "/")
    )
    for name in _NATIVE.keys() & sys.modules.keys():
        _wrap(sys.modules[name])
    sys.meta_path.insert(0, _Wrapper())
    sys.addaudithook(_audit)
    is_paused[0] = False
