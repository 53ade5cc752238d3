"""The data that a run has read: kept in the store, and compared with the files of today."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.store.paths import Store
from sentlm.sweep.user_code import outline
from sentlm.sweep.user_code.reach import is_python, read_file
from sentlm.sweep.user_code.startup import sentlm_reads as journal
from sentlm.utils import atomic

Kind = Literal["file", "names", "contents", "unseen"]
"""What counts: a file's content, the names that a pattern matches, or the content of all the files that it matches.
`unseen` says that the run's Python could not be watched."""
ABSENT = "absent"
CHANGING = "changing"
"""The state of what changed while a run used it. It equals no state of any file."""
_MOST_HASHED_BYTES = 1 << 30
_LEAST_CACHED_BYTES = 1 << 18
NOT_DATA = re.compile(r"(^|/)(\.(?!\./)[^/]|[^/]*\.(egg|dist)-info(/|$)|__pycache__(/|$))")
"""Hidden files and packages' metadata."""


class Read(NamedTuple):
    """One thing that a run depends on, as it was."""

    kind: Kind
    path: str
    start: Literal["sweep", "launch"]
    """The path starts from the sweep file's folder, so that it means the same in a copy of the project. Or it starts
    from the folder of the launch, if that is how a function opened it."""
    elsewhere: str
    """The absolute path, for what lies outside the project and may stay behind when it moves."""
    state: str

    def path_from(self, folder: str) -> str:
        """Its absolute path or pattern."""
        return os.path.normpath(os.path.join(folder if self.kind == "file" else glob.escape(folder), self.path))


def texts_in(value: Any) -> Iterator[str]:
    """The texts in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def is_below(path: str, folder: str) -> bool:
    """Whether a path is a folder or lies in it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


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
                folders[:] = [name for name in folders if not NOT_DATA.match(name) and f"{folder}/{name}" != store]
                yield from (f"{folder}/{name}" for name in names if not name.startswith("."))

        tops = glob.iglob(pattern.removesuffix("/**"), recursive=True)
        paths = (path for top in tops for path in below(top))
        return sorted(set(islice((path for path in paths if not is_below(path, store) or is_below(path, data)), most)))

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
        """A read as it would be today, if its path starts at `folder`. Data elsewhere that is gone has not changed."""
        if read.kind == "unseen":
            return read
        path = read.path_from(folder)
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
