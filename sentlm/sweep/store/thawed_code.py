"""Makes a job, and the programs that it starts, run the user's code as it was frozen at launch."""

import os
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from sentlm.sweep.store import frozen_code
from sentlm.sweep.store.manifest import Revision
from sentlm.sweep.store.paths import Store
from sentlm.sweep.user_code import shell
from sentlm.sweep.user_code.reach import canonical_path, is_python, read_file
from sentlm.sweep.user_code.startup import sentlm_frozen, sentlm_reads
from sentlm.utils import atomic

_LINKED_LEVELS = 2
"""Beside a copy there are links to what its folder holds, and the one above."""


class Thawed(Mapping[str, bytes]):
    """The frozen code that this process runs from. It maps each of the user's files to its content at launch."""

    def __init__(self, archive: Path) -> None:
        self._archive, self._copies = archive, archive.parent / "copies"
        with zipfile.ZipFile(archive) as zipped:
            self._paths = set(os.fsdecode(zipped.read(sentlm_frozen.INDEX)).split("\0")[:-1])
            self.revisions = msgspec.json.decode(zipped.read(frozen_code.REVISIONS), type=list[Revision])
        self._contents: dict[str, bytes] = {}

    def __contains__(self, path: object) -> bool:
        return path in self._paths

    def __getitem__(self, path: str) -> bytes:
        if path not in self._contents:
            with zipfile.ZipFile(self._archive) as zipped:
                self._contents[path] = zipped.read(f"files{path}")
        return self._contents[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def environment(self) -> dict[str, str]:
        """The variables by which the programs that a run starts use the frozen code."""
        startup = f"{self._archive}/{sentlm_frozen.__package__.replace('.', '/')}"
        python_path = os.pathsep.join(
            dict.fromkeys(filter(None, [startup, *os.environ.get("PYTHONPATH", "").split(":")]))
        )
        return {"PYTHONPATH": python_path, shell.STARTUP: startup, shell.COPIES: str(self._copies)}

    def for_argument(self, path: str) -> str | None:
        """The copy to give a program in place of a frozen file. None where the original will do.

        Python loads the frozen content by itself. A shell reads its script as it goes, so it always gets a copy,
        which takes itself for the original. Any other file is best read where it is, as long as it is unchanged.
        """
        path = canonical_path(path)
        if path not in self:
            return None
        content = self[path]
        if is_python(path, content) or (not shell.is_shell(path, content) and read_file(path) == content):
            return None
        self._write_copies()
        return f"{self._copies}{path}"

    def for_shell_text(self, text: str) -> str:
        """The text after `sh -c`, made to call the frozen scripts."""
        self._write_copies()
        return shell.frozen(text, self._scripts)

    @cached_property
    def _not_python(self) -> list[str]:
        return [path for path in self if not path.endswith(".py") and not is_python(path, self[path])]

    @cached_property
    def _scripts(self) -> set[str]:
        return {os.path.basename(path) for path in self._not_python}

    def _write_copies(self) -> None:
        """Write those copies that are not there, as after a purge, with links to what is around the originals."""
        for path in self._not_python:
            copy, content = Path(f"{self._copies}{path}"), self[path]
            if copy.is_symlink() or not copy.is_file():
                if shell.is_shell(path, content):
                    content = os.fsencode(shell.frozen(os.fsdecode(content), self._scripts, path))
                with atomic.writing(copy) as temporary:
                    temporary.write_bytes(content)
                    mode = temporary.stat().st_mode
                    temporary.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
        if not atomic.exists(f"{self._copies}.sh"):
            atomic.write(f"{self._copies}.sh", shell.LOCATE.encode())
        for folder in {folder for path in self._not_python for folder in Path(path).parents[:_LINKED_LEVELS]}:
            self._link_the_rest(folder)

    def _link_the_rest(self, folder: Path) -> None:
        mirror = Path(f"{self._copies}{folder}")
        with suppress(PermissionError):
            for name in set(atomic.names(folder)) - set(atomic.names(mirror)) - {"__pycache__"}:
                if not self._archive.is_relative_to(folder / name):  # a link to the store would be a loop
                    with suppress(FileExistsError):
                        (mirror / name).symlink_to(folder / name)


_THAWED: list[Thawed] = []


def thaw(store: Store, code: str, origins: Mapping[str, str]) -> None:
    """Make this process import the user's modules as they were at launch."""
    archive = frozen_code.archive(store, code)
    _THAWED[:] = [Thawed(archive)]
    if origins:
        sentlm_frozen.install(str(archive), sentlm_reads.note_loaded, origins)
        sys.path += [folder for folder in dict.fromkeys(origins.values()) if folder not in sys.path]


def current() -> Thawed | None:
    """The frozen code that this process runs from. None outside a job, as under `debug`."""
    return _THAWED[0] if _THAWED else None
