"""Turns a run's journal, the notes of what its processes opened, into the data that its result depends on."""

import glob
import importlib.util
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sentlm.sweep.metrics import flat
from sentlm.sweep.placeholders import filled
from sentlm.sweep.revisions.reads import ABSENT, CHANGING, NOT_DATA, Files, Kind, Read, digest_of, is_below, texts_in
from sentlm.sweep.store.manifest import Revision
from sentlm.sweep.store.paths import Store
from sentlm.sweep.user_code.reach import MOST_LEVELS_UP, Program, canonical_path
from sentlm.sweep.user_code.startup import sentlm_reads as journal
from sentlm.utils import atomic

NAMED, DECLARED = "named", "declared"
"""The notes that sentlm adds to a journal: of a path in an argument, and of a pattern under `reads`."""
MOST_NAMED_FILES = 20_000
UNSEEN = Read("unseen", "", "sweep", "", "")
_NUMBERS = frozenset({int, float, bool})
_SYSTEM = ("/etc/", "/usr/", "/lib/", "/lib64/", "/run/", "/var/run/", "/var/cache/", "/bin/")
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME", "XDG_CACHE_HOME", "SLURM_TMPDIR")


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


def _below(folder: str) -> str:
    """The pattern for all the files of a folder."""
    return f"{glob.escape(folder)}/**"


def filled_for(program: Program, template: str, arguments: Mapping[str, Any]) -> str:
    """A path or an argument as the run with these arguments has it. A dotted name reaches into a mapping."""
    spellings: dict[str, dict[str, str]] = {}
    for name, as_json, typed in program.spellings:
        spellings.setdefault(name, {})[as_json] = typed
    return filled(template, {**flat(arguments), **arguments}, spellings)


def named_texts(revision: Revision, params: Mapping[str, Any]) -> Iterator[str]:
    """The texts among a run's arguments and parameters, any of which may name a file."""
    program = revision.program
    yield from revision.words
    yield from program.named
    if program.has_parameters:
        for name, value in params.items():
            if type(value) not in _NUMBERS and name not in program.unnamed:
                yield from texts_in(value)
    for argument in program.arguments[1:]:
        try:
            yield filled_for(program, argument, params)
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
        elif stamp and os.path.isdir(path) and not is_below(folder, path):
            paths = files.matches(_below(path), MOST_NAMED_FILES + 1)
            if len(paths) <= MOST_NAMED_FILES:
                yield Note(NAMED, _below(path), files.stamps(paths), "folder", relative)
    for name in revision.generated:
        yield Note(journal.WRITTEN, os.path.normpath(os.path.join(cwd, name)), "", "run", "relative")
    for template in revision.program.reads:
        given = os.path.expanduser(filled_for(revision.program, template, params))
        path = os.path.normpath(os.path.join(folder, given))
        pattern = glob.escape(path) if os.path.exists(path) else os.path.join(glob.escape(folder), given)
        relative = "relative" * (not os.path.isabs(given))
        yield Note(DECLARED, os.path.normpath(pattern), files.stamps(files.matches(pattern)), "run", relative)


class _Seen(NamedTuple):
    """What a whole journal says of some paths."""

    written: set[str]
    opened: set[str]
    is_watched: bool
    """Whether a Python of the run noted what it opened and listed."""


class JournalReader:
    """Reads the journals of the runs of one revision."""

    def __init__(self, files: Files, store: Store, revision: Revision, frozen: Mapping[str, bytes], cwd: str) -> None:
        """`frozen` has the content of the launch's frozen files, and `cwd` is the folder of the launch."""
        self._files, self._frozen, self._own = files, frozen, frozenset(revision.files)
        self._program, self._folder, self._cwd = revision.program, revision.program.folder, cwd
        near = [path for path in revision.files if os.path.relpath(path, self._folder).count("../") <= MOST_LEVELS_UP]
        self._project = os.path.commonpath([self._folder, *map(os.path.dirname, near)])
        self._data = str(store.root / "data")
        caches = [os.environ.get(name) for name in _CACHE_VARIABLES]
        unwatched = [*_SYSTEM, tempfile.gettempdir(), *filter(None, caches)]
        self._unwatched = [folder for folder in unwatched if not is_below(self._folder, folder)]
        self._store = None if is_below(self._folder, str(store.root)) else str(store.root)

    def _is_data(self, path: str, *, is_named: bool) -> bool:
        if self._store and is_below(path, self._store):
            return is_below(path, self._data)
        if path.endswith((".py", ".pyc")) and os.path.isdir(f"{path.rpartition('/sentlm/')[0]}/sentlm/sweep/user_code"):
            return False
        if is_named:
            return not path.startswith(("/bin/", "/usr/bin/", "/etc/"))
        if NOT_DATA.search(os.path.relpath(path, self._folder)):
            return False
        return is_below(path, self._folder) or not any(is_below(path, folder) for folder in self._unwatched)

    def _read(self, kind: Kind, note: Note, state: str, path: str = "") -> Read:
        path = path or note.path
        from_launch = bool(note.relative and self._program.targets) and note.kind != DECLARED
        start = self._cwd if from_launch else self._folder
        relative = os.path.relpath(path, start if kind == "file" else glob.escape(start))
        may_stay_behind = not note.relative and not is_below(path, self._project)
        return Read(kind, relative, "launch" if from_launch else "sweep", path * may_stay_behind, state)

    def reads(self, notes: Iterable[Note], known: Collection[str] = (), *, is_over: bool = True) -> dict[Read, Note]:
        """What the run depends on, each with its first note. `known` are files that count in its key already.

        What an argument names, and has changed by the end of the run, is taken for an output. Before the run is over,
        it is in doubt.
        """
        notes = list(dict.fromkeys(map(_of_source, notes)))
        written = {note.path for note in notes if note.kind == journal.WRITTEN}
        written |= {
            note.path for note in notes if note.kind == journal.UPDATED and journal.stamp(note.path) != note.seen
        }
        opened = {note.path for note in notes if note.kind == journal.READ or (note.kind == NAMED and not is_over)}
        is_watched = bool(self._program.targets) or any(note.kind == journal.INTERPRETER for note in notes)
        seen = _Seen(written, opened, is_watched)
        reads: dict[Read, Note] = {}
        for note in notes:
            if note.kind in (journal.WRITTEN, journal.INTERPRETER) or note.path in known:
                continue
            if note.kind == DECLARED or self._is_data(note.path, is_named=note.kind == NAMED):
                for read in self._of_note(note, seen):
                    reads.setdefault(read, note)
        return reads

    def _of_note(self, note: Note, seen: _Seen) -> Iterator[Read]:
        path = note.path
        if note.kind == DECLARED or note.opener == "folder":
            yield from self._of_named_files(note, seen)
        elif note.kind == journal.LISTED:
            yield from self._of_listing(note, seen)
        elif note.kind == journal.MANY:
            if not is_below(self._folder, path) and not any(is_below(output, path) for output in seen.written):
                yield self._read("contents", note, self._files.state("contents", _below(path)), _below(path))
        elif note.seen != "other" and (read := self._of_file(note, seen)):
            yield read

    def _of_named_files(self, note: Note, seen: _Seen) -> Iterator[Read]:
        """What a pattern under `reads`, or a folder in an argument, adds."""
        files, pattern = self._files, note.path
        paths = files.matches(pattern)
        if files.stamps(paths) != note.seen:
            is_written = any(is_below(output, pattern.removesuffix("/**")) for output in seen.written)
            if note.kind == DECLARED or (pattern in seen.opened and not is_written):
                yield self._read("contents", note, CHANGING)
        elif note.kind == NAMED and seen.is_watched and len(paths) <= journal.MOST_FILES:
            # A file that is added later, as to a shared cache, matters only to a run that lists the folder.
            yield from (
                self._read("file", note, files.digest(path), path) for path in paths if not path.endswith(".py")
            )
        else:
            yield self._read("contents", note, files.state("contents", pattern))

    def _of_listing(self, note: Note, seen: _Seen) -> Iterator[Read]:
        """The names that a run has listed. Where it also writes, only those like the files that it read count."""
        matches = set(glob.iglob(note.path, recursive=True)) if seen.written else set()
        if all(matches.isdisjoint([output, *map(str, Path(output).parents)]) for output in seen.written):
            yield self._read("names", note, note.seen)
        elif note.path.endswith("*"):
            for ending in {os.path.splitext(path)[1] for path in matches & (seen.opened - seen.written)}:
                yield self._read("names", note, self._files.state("names", note.path + ending), note.path + ending)

    def _of_file(self, note: Note, seen: _Seen) -> Read | None:
        path, now = note.path, journal.stamp(note.path)
        real = canonical_path(path)
        if note.kind == journal.LOADED and real in self._frozen:
            return None if real in self._own else self._read("file", note, digest_of(real, self._frozen[real]), real)
        if path in seen.written and real not in self._own:
            return None
        if now != note.seen:
            is_input = note.kind == journal.LOADED or path in seen.opened or real in self._own
            return self._read("file", note, CHANGING) if is_input and note.seen and (now or real in self._own) else None
        state = self._files.digest(path)
        if real in self._own and real in self._frozen and state == digest_of(real, self._frozen[real]):
            return None
        is_a_guess = note.kind == journal.UPDATED or path.endswith((".py", ".pyc"))
        return None if state == ABSENT and is_a_guess else self._read("file", note, state)


def _of_source(note: Note) -> Note:
    """The note of a module's source, for one of its cached bytecode."""
    if note.kind == journal.READ and note.path.endswith(".pyc") and "/__pycache__/" in note.path and note.seen:
        path = importlib.util.source_from_cache(note.path)
        return note._replace(path=path, seen=journal.stamp(path))
    return note


def rewritten_modules(notes: Iterable[Note], frozen: Collection[str]) -> list[str]:
    """The frozen modules that a run has written and then loaded, so that it did not get what it wrote."""
    written, rewritten = set(), []
    for note in notes:
        if note.kind == journal.WRITTEN and note.path.endswith(".py"):
            written.add(canonical_path(note.path))
        elif note.kind == journal.LOADED and note.path in written and note.path in frozen:
            rewritten.append(note.path)
    return rewritten
