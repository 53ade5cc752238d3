"""The data that a run has read: taken from its journal, kept in the store, and compared with the files of today."""

import glob
import hashlib
import importlib.util
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.placeholders import filled
from sentlm.sweep.store.manifest import Revision
from sentlm.sweep.store.paths import Store
from sentlm.sweep.user_code import outline
from sentlm.sweep.user_code.reach import canonical_path, is_python, read_file
from sentlm.sweep.user_code.startup import sentlm_reads as journal
from sentlm.utils import atomic

Kind = Literal["file", "names", "contents"]
"""What counts: a file's content, the names that a pattern matches, or the content of all the files that it matches."""
ABSENT = "absent"
CHANGING = "changing"
"""The state of what changed while a run used it. It equals no state of any file."""
NAMED, DECLARED = "named", "declared"
"""The notes that sentlm adds to a journal: of a path in an argument, and of a pattern under `reads`."""
MOST_NAMED_FILES = 20_000
_MOST_HASHED_BYTES = 1 << 30
_LEAST_CACHED_BYTES = 1 << 18
_SYSTEM = ("/etc/", "/usr/", "/lib/", "/lib64/", "/run/", "/var/run/", "/var/cache/", "/bin/")
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME", "XDG_CACHE_HOME", "SLURM_TMPDIR")
_NOT_DATA = re.compile(r"(^|/)(\.(?!\./)[^/]|[^/]*\.(egg|dist)-info(/|$)|__pycache__(/|$))")
"""Hidden files and packages' metadata."""


class Read(NamedTuple):
    """One thing that a run depends on, as it was."""

    kind: Kind
    path: str
    """From the sweep file's folder, so that it means the same in a copy of the project."""
    elsewhere: str
    """The absolute path, for what lies outside that folder and may stay behind when it moves."""
    state: str


class Note(NamedTuple):
    """One entry of a journal. `sentlm_reads` says what each kind means."""

    kind: str
    path: str
    seen: str
    """A file's stamp or a pattern's digest, at the time."""
    opener: str
    relative: str


def notes_in(folder: str) -> list[Note]:
    """The notes of a journal. One that a kill has cut short is left out."""
    notes = []
    for name in sorted(atomic.names(folder)):
        for text in os.fsdecode(atomic.read(f"{folder}/{name}") or b"").split(journal.NOTE_END)[:-1]:
            fields = text.split(journal.FIELD_END)
            if len(fields) == len(Note._fields):
                notes.append(Note(*fields))
    return notes


def texts_in(value: Any) -> Iterator[str]:
    """The texts in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def _is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _below(folder: str) -> str:
    """The pattern for all the files of a folder."""
    return f"{glob.escape(folder)}/**"


class Files:
    """The state of files today. It hashes a file once for each size and time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._catalogue = Catalogue(store=store, base=store.root, data=store.root)
        self._digests: dict[tuple[str, str], str] = {}

    def digest(self, path: str) -> str:
        """The state of one file. That of Python code leaves out its comments and layout."""
        stamp = journal.stamp(path)
        if stamp in ("", "other"):
            return ABSENT
        if (path, stamp) not in self._digests:
            self._digests[path, stamp] = self._hashed(path, int(stamp.partition(" ")[0])) or stamp
        return self._digests[path, stamp]

    def _hashed(self, path: str, size: int) -> str | None:
        if size > _MOST_HASHED_BYTES or not os.access(path, os.R_OK):
            return None
        if size >= _LEAST_CACHED_BYTES and not path.endswith(".py"):
            return self._catalogue.stamps([Path(path)])[path][2][:16]
        return digest_of(path, read_file(path) or b"")

    def matches(self, pattern: str, most: int | None = None) -> list[str]:
        """The files that a pattern matches, or that are in a folder that it matches, outside the store."""
        store, data = str(self._store.root), str(self._store.root / "data")

        def below(path: str) -> Iterator[str]:
            if not os.path.isdir(path):
                yield path
            for folder, folders, names in os.walk(path):
                folders[:] = [name for name in folders if not _NOT_DATA.match(name) and f"{folder}/{name}" != store]
                yield from (f"{folder}/{name}" for name in names if not name.startswith("."))

        tops = glob.iglob(pattern.removesuffix("/**"), recursive=True)
        paths = (path for top in tops for path in below(top))
        return sorted(
            set(islice((path for path in paths if not _is_below(path, store) or _is_below(path, data)), most))
        )

    def stamps(self, paths: Iterable[str]) -> str:
        """A digest of some files' names, sizes and times."""
        return _hash(f"{path} {journal.stamp(path)}" for path in paths)

    def state(self, kind: Kind, path: str) -> str:
        """What a `Read` of this absolute path or pattern would hold now."""
        if kind == "file":
            return self.digest(path)
        if kind == "names":
            return journal.matching_names(path)
        paths = [match for match in self.matches(path) if not match.endswith((".py", ".pyc")) or "*" not in path[-2:]]
        if not paths:
            return ABSENT
        start = len(os.path.commonpath([os.path.dirname(match) for match in paths]))
        of_file = self.digest if len(paths) <= journal.MOST_FILES else journal.stamp
        return _hash(f"{match[start:]} {of_file(match)}" for match in paths)

    def today(self, read: Read, folder: str) -> Read:
        """A read as it would be today, in the project at `folder`. Data outside it that is gone has not changed."""
        path = os.path.normpath(os.path.join(folder if read.kind == "file" else glob.escape(folder), read.path))
        if read.elsewhere and not _has_a_match(read.kind, path):
            path = read.elsewhere
            if not _has_a_match(read.kind, path) and read.state != CHANGING:
                return read
        return read._replace(state=self.state(read.kind, path))


def _has_a_match(kind: Kind, path: str) -> bool:
    return os.path.exists(path) if kind == "file" else any(glob.iglob(path, recursive=True))


def _hash(lines: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()[:16]


def digest_of(path: str, content: bytes) -> str:
    """The state of a file with this content."""
    return outline.digest(content) if is_python(path, content) else hashlib.sha256(content).hexdigest()[:16]


def named_texts(revision: Revision, params: Mapping[str, Any]) -> Iterator[str]:
    """The texts among a run's arguments and parameters, any of which may name a file."""
    program = revision.program
    yield from revision.words
    yield from program.named
    if program.has_parameters:
        yield from texts_in([value for name, value in params.items() if name not in program.unnamed])
    for argument in program.arguments[1:]:
        try:
            yield filled(argument, params)
        except KeyError:  # a path that sentlm makes
            continue


def declared_notes(
    files: Files, revision: Revision, texts: Iterable[str], params: Mapping[str, Any], cwd: str
) -> Iterator[Note]:
    """The notes that a run starts with: of the paths that these texts name, and of its experiment's `reads`."""
    folder = revision.program.folder
    for text in dict.fromkeys(part for whole in texts for part in (whole, whole.partition("=")[2]) if part):
        path = os.path.normpath(os.path.join(cwd, os.path.expanduser(text)))
        stamp, relative = journal.stamp(path), "relative" * (not os.path.isabs(text))
        if stamp and stamp != "other":
            yield Note(NAMED, path, stamp, "run", relative)
        elif stamp and os.path.isdir(path) and not _is_below(folder, path):
            paths = files.matches(_below(path), MOST_NAMED_FILES + 1)
            if len(paths) <= MOST_NAMED_FILES:
                yield Note(NAMED, _below(path), files.stamps(paths), "folder", relative)
    for template in revision.program.reads:
        given = os.path.expanduser(filled(template, params))
        path = os.path.normpath(os.path.join(folder, given))
        pattern = glob.escape(path) if os.path.exists(path) else os.path.join(glob.escape(folder), given)
        relative = "relative" * (not os.path.isabs(given))
        yield Note(DECLARED, os.path.normpath(pattern), files.stamps(files.matches(pattern)), "run", relative)


class Interpreter:
    """Turns the notes of one run into what it depends on."""

    def __init__(self, files: Files, store: Store, revision: Revision, frozen: Mapping[str, bytes]) -> None:
        """`frozen` has the content of the launch's frozen files."""
        self._files, self._frozen, self._own = files, frozen, frozenset(revision.files)
        self._folder = revision.program.folder
        self._data = str(store.root / "data")
        caches = [os.environ.get(name) for name in _CACHE_VARIABLES]
        unwatched = [*_SYSTEM, tempfile.gettempdir(), *filter(None, caches)]
        self._unwatched = [folder for folder in unwatched if not _is_below(self._folder, folder)]
        self._store = None if _is_below(self._folder, str(store.root)) else str(store.root)

    def _is_data(self, path: str, *, is_named: bool) -> bool:
        if self._store and _is_below(path, self._store):
            return _is_below(path, self._data)
        if path.endswith((".py", ".pyc")) and os.path.isdir(f"{path.rpartition('/sentlm/')[0]}/sentlm/sweep/user_code"):
            return False
        if not is_named and _NOT_DATA.search(os.path.relpath(path, self._folder)):
            return False
        return _is_below(path, self._folder) or not any(_is_below(path, folder) for folder in self._unwatched)

    def _read(self, kind: Kind, note: Note, state: str, path: str = "") -> Read:
        path = path or note.path
        relative = os.path.relpath(path, self._folder if kind == "file" else glob.escape(self._folder))
        return Read(kind, relative, path if relative.startswith("../") and not note.relative else "", state)

    def reads(self, notes: Iterable[Note], known: Collection[str] = (), *, is_over: bool = True) -> dict[Read, Note]:
        """What the run depends on, each with its first note. `known` are files that count in its key already.

        What an argument names, and has changed by the end of the run, is taken for an output. Before the run is over,
        it is in doubt.
        """
        notes = [_of_source(note) for note in notes]
        written = {note.path for note in notes if note.kind == journal.WRITTEN}
        opened = {note.path for note in notes if note.kind == journal.READ}
        if not is_over:
            opened |= {note.path for note in notes if note.kind == NAMED}
        reads: dict[Read, Note] = {}
        for note in dict.fromkeys(notes):
            if note.kind in (journal.WRITTEN, journal.INTERPRETER) or note.path in known:
                continue
            is_data = note.kind == DECLARED or self._is_data(note.path, is_named=note.kind == NAMED)
            if is_data and (read := self._of_note(note, written, opened)):
                reads.setdefault(read, note)
        return reads

    def _of_note(self, note: Note, written: Collection[str], opened: Collection[str]) -> Read | None:
        files, path = self._files, note.path
        if note.kind == DECLARED or note.opener == "folder":
            if files.stamps(files.matches(path)) == note.seen:
                return self._read("contents", note, files.state("contents", path))
            is_written = any(_is_below(output, path.removesuffix("/**")) for output in written)
            is_input = note.kind == DECLARED or (path in opened and not is_written)
            return self._read("contents", note, CHANGING) if is_input else None
        if note.kind == journal.MANY:
            if _is_below(self._folder, path) or any(_is_below(output, path) for output in written):
                return None
            return self._read("contents", note, files.state("contents", _below(path)), _below(path))
        if note.kind == journal.LISTED:
            matches = set(glob.iglob(path, recursive=True)) if written else set()
            if any(not matches.isdisjoint([output, *map(str, Path(output).parents)]) for output in written):
                return None
            return self._read("names", note, note.seen)
        if path in written or os.path.dirname(path) in written or note.seen == "other":
            return None
        return self._of_file(note, was_opened=path in opened)

    def _of_file(self, note: Note, *, was_opened: bool) -> Read | None:
        path, now = note.path, journal.stamp(note.path)
        real = canonical_path(path)
        if note.kind == journal.LOADED and real in self._frozen:
            return None if real in self._own else self._read("file", note, digest_of(real, self._frozen[real]), real)
        if now != note.seen:
            is_input = note.kind == journal.LOADED or was_opened or real in self._own
            return self._read("file", note, CHANGING) if is_input and note.seen and (now or real in self._own) else None
        state = self._files.digest(path)
        if real in self._own and real in self._frozen and state == digest_of(real, self._frozen[real]):
            return None
        return None if state == ABSENT and path.endswith((".py", ".pyc")) else self._read("file", note, state)


def _of_source(note: Note) -> Note:
    """The note of a module's source, for one of its cached bytecode."""
    if note.kind == journal.READ and note.path.endswith(".pyc") and "/__pycache__/" in note.path and note.seen:
        path = importlib.util.source_from_cache(note.path)
        return note._replace(path=path, seen=journal.stamp(path))
    return note


def save(store: Store, reads: Iterable[Read], saved: set[str]) -> str:
    """Keep a list of reads in the store, once, and give its digest. `saved` has those that are known to be there."""
    rows = sorted(map(list, reads))
    if not rows:
        return ""
    digest = _hash(map(ascii, rows))
    if digest not in saved and not atomic.exists(store.reads(digest)):
        atomic.create_json(store.reads(digest), [[os.fsencode(text).decode("latin-1") for text in row] for row in rows])
    saved.add(digest)
    return digest


def load(store: Store, digest: str) -> list[Read] | None:
    """The reads with this digest. None if the store lacks them, as for a result that was imported."""
    if not digest:
        return []
    rows = atomic.read_json(store.reads(digest)) if digest.isalnum() else None
    return rows and [Read._make(os.fsdecode(text.encode("latin-1")) for text in row) for row in rows]
