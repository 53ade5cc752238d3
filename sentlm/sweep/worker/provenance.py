"""Finds out, in the process that does the runs, which data a run has read and which packages it had."""

import gc
import logging
import os
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import filterfalse
from types import CodeType, ModuleType
from typing import NamedTuple

from sentlm.errors import InputError
from sentlm.sweep.revisions import journals, packages, reads
from sentlm.sweep.revisions.journals import JournalReader, Note
from sentlm.sweep.revisions.reads import Files, Read
from sentlm.sweep.store.manifest import Revision
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.thawed_code import Thawed
from sentlm.sweep.user_code.reach import canonical_path, is_python
from sentlm.sweep.user_code.startup import sentlm_reads as journal
from sentlm.sweep.worker.messages import AssignedRun
from sentlm.utils import atomic

_MOST_OBJECTS = 50_000
_OPAQUE = (ModuleType, CodeType, logging.Logger)


class Provenance(NamedTuple):
    """What a result records of where it came from."""

    reads: str
    packages: str
    versions: dict[str, str]


def _state_of(files: Collection[str]) -> int | None:
    """A hash of which objects the modules in these files hold. None if they hold too many to look at."""
    names = {name for name, module in list(sys.modules.items()) if _file_of(module) in files}
    variables = (variable for name in sorted(names) for variable in vars(sys.modules[name]).items())
    todo = [value for name, value in variables if not name.startswith("__")]
    seen: set[int] = set()
    held = []
    while todo:
        item = todo.pop()
        held.append(id(item))
        if len(held) > _MOST_OBJECTS:
            return None
        is_a_librarys_class = issubclass(type(item), type) and item.__module__ not in names
        is_a_modules_dict = type(item) is dict and "__spec__" in item
        if not (id(item) in seen or is_a_librarys_class or is_a_modules_dict or issubclass(type(item), _OPAQUE)):
            seen.add(id(item))
            todo += gc.get_referents(item)
    return hash(tuple(held))


def _file_of(module: object) -> str | None:
    return vars(module).get("__file__") if type(module) is ModuleType else None


class Watcher:
    """Watches the runs of one process.

    A run depends on what it opens, and on what earlier runs opened and may have left in memory, as a cached loader
    does. That is taken to be so if the user's modules hold other objects after such a run than before.
    """

    def __init__(self, store: Store, thawed: Thawed) -> None:
        self._store, self._thawed, self._files = store, thawed, Files(store)
        self._own_journal = f"{tempfile.gettempdir()}/sentlm-reads-{os.urandom(8).hex()}"
        self._journal = self._own_journal
        """That of the present run. Only a run that can continue from a checkpoint needs one in the store."""
        self._readers: dict[int, JournalReader] = {}
        self._kept: list[tuple[Revision, set[Read]]] = []
        self._state: int | None = None
        self._no_paths: set[str] = set()
        """Texts that were seen to name nothing."""
        self._saved: set[str] = set()
        self._packages = packages.Packages(store)
        self._plain: dict[int | None, Provenance] = {}
        if thawed.revisions:
            unwatched = (store.scratch, store.artifacts, store.codes, store.root / "tracking")
            os.environ[journal.UNWATCHED] = os.pathsep.join(f"{folder}/" for folder in unwatched)
            os.environ |= thawed.environment() | {journal.JOURNAL: self._journal}
        self._is_watching = False
        self._cwd = os.getcwd()

    def _watch(self, index: int) -> None:
        if self._thawed.revisions[index].program.targets:  # a command's own processes watch themselves
            if not self._is_watching:
                self._is_watching = True
                journal.watch()
            journal.forget()
            journal.is_paused[0] = False

    def _pause(self) -> None:
        journal.is_paused[0] = True
        if self._journal != self._own_journal:
            self._journal = os.environ[journal.JOURNAL] = self._own_journal

    @contextmanager
    def loading(self, index: int | None) -> Iterator[None]:
        """A context in which a stage of this revision is imported. All its runs depend on what that reads."""
        if index is None:
            yield
            return
        self._watch(index)
        try:
            yield
        finally:
            self._pause()
            self._keep(self._thawed.revisions[index], self._reader(index).reads(self._take_own_notes()))

    def begin(self, runs: Sequence[AssignedRun], *, can_continue: bool) -> None:
        """Start the journal of a run, or of siblings, with the files that they are told of."""
        index = runs[0].revision
        if index is None:
            return
        if can_continue:
            self._journal = os.environ[journal.JOURNAL] = self._store.journal(runs[0].id)
        revision = self._thawed.revisions[index]
        for run in runs:
            texts = list(filterfalse(self._no_paths.__contains__, journals.named_texts(revision, run.params)))
            if texts or revision.program.reads or revision.generated:
                for note in self._declared(revision, run, texts):
                    journal.write_note(*note)
        for path in revision.in_place:
            journal.write_note(journal.READ, path, journal.stamp(path), "run", "")
        self._watch(index)

    def _declared(self, revision: Revision, run: AssignedRun, texts: Sequence[str]) -> list[Note]:
        """The notes of the paths that some texts of a run name, and of its experiment's `reads`."""
        cwd = revision.program.folder if revision.program.arguments else os.getcwd()
        notes = list(journals.declared_notes(self._files, revision, texts, run.params, cwd))
        if not any(note.kind == journals.NAMED for note in notes):
            self._no_paths.update(text for text in texts if "/" not in text and "." not in text)
        return [note for note in notes if not self._is_given_frozen(note, revision)]

    def _is_given_frozen(self, note: Note, revision: Revision) -> bool:
        """Whether a note names one of the run's own files, of which it does not get the original."""
        path = canonical_path(note.path)
        if note.kind != journals.NAMED or path not in revision.files:
            return False
        return is_python(path, self._thawed[path]) or self._thawed.for_argument(path) is not None

    def _take_own_notes(self) -> list[Note]:
        if not os.access(self._own_journal, os.F_OK):
            return []
        notes = journals.notes_in(self._own_journal)
        atomic.remove_tree(self._own_journal)
        return notes

    def _reader(self, index: int) -> JournalReader:
        if index not in self._readers:
            self._readers[index] = JournalReader(
                self._files, self._store, self._thawed.revisions[index], self._thawed, self._cwd
            )
        return self._readers[index]

    def end(self, runs: Sequence[AssignedRun]) -> Provenance:
        """What the run, or the siblings, have read and used."""
        index = runs[0].revision
        in_store = self._journal if self._journal != self._own_journal else None
        self._pause()
        notes = [] if index is None else journals.notes_in(in_store) if in_store else self._take_own_notes()
        if not notes and index in self._plain:
            return self._plain[index]
        if index is None:
            return self._plain.setdefault(None, Provenance("", *self._packages.of(None, ())))
        revision = self._thawed.revisions[index]
        pythons = [note for note in notes if note.kind == journal.INTERPRETER]
        unseen = []
        if revision.program.arguments and not pythons:  # as with `python -I`, which ran its files where they are
            sources = [path for path in revision.files if path.endswith(".py")]
            notes += [Note(journal.READ, path, journal.stamp(path), "run", "") for path in sources]
            unseen = [journals.UNSEEN] if sources else []
        if rewritten := journals.rewritten_modules(notes, self._thawed):
            raise InputError(
                f"this run wrote {rewritten[0]} and then imported it, but got the copy that was frozen at launch. "
                "Write such settings to a file that is read with `open`, or to a module in a folder of the run's own."
            )
        own = self._reader(index).reads(notes, known={path for run in runs for path in run.files})
        if own and revision.program.targets:
            self._keep(revision, own)
        kept = (read for of, some in self._kept if not set(of.files).isdisjoint(revision.files) for read in some)
        search_path, python = None, {}
        if revision.program.arguments and pythons:
            search_path, python = pythons[-1].path.split(os.pathsep), {"python": pythons[-1].seen}
        listed, versions = self._packages.of(search_path, revision.libraries)
        provenance = Provenance(reads.save(self._store, {*own, *kept, *unseen}, self._saved), listed, python | versions)
        if not notes:
            self._plain[index] = provenance
        return provenance

    def _keep(self, revision: Revision, own: dict[Read, Note]) -> None:
        """Remember those of a run's reads that later runs may use without opening them again."""
        before, self._state = self._state, _state_of(self._thawed) if revision.program.targets else None
        keeps_all = revision.program.is_kept or before is None or before != self._state
        kept = {
            read for read, note in own.items() if keeps_all or note.opener == "library" or note.kind == journal.LOADED
        }
        if kept:
            for of, some in self._kept:
                if of is revision:
                    some |= kept
                    break
            else:
                self._kept.append((revision, kept))
            self._plain.clear()
