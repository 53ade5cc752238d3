"""Gives a run a folder of its own that looks like the project's, for a program that writes scores under a fixed name.

It holds links to all that the project has, but for that file. So runs can go side by side, and none sees another's.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from sentlm.sweep.user_code.startup.sentlm_frozen import MIRROR
from sentlm.utils import atomic

_LEVELS_ABOVE = 3
"""How far up a path such as `../data` still leads to what the project has there."""


class Mirror:
    """A tree of links, in which each folder has its absolute path below the root."""

    def __init__(self, root: Path, project: str, metrics_file: str) -> None:
        """`metrics_file` starts from `project`, and lies inside it."""
        self._project = Path(os.path.realpath(project))
        self.original = Path(os.path.normpath(self._project / metrics_file))
        """Where the file would be without the mirror."""
        self._root = Path(os.path.realpath(root))
        self.folder, self.metrics_file = self._of(self._project), self._of(self.original)
        top = [*self._project.parents[:_LEVELS_ABOVE], self._project]
        self._onward = {
            path.parent: path.name
            for path in (self.original, *self.original.parents)
            if path.name and (path.parent in top or path.parent.is_relative_to(self._project))
        }
        """The folders that it has in place of links, each with the name in it that leads to the file."""
        for folder, onward in self._onward.items():
            if folder.is_dir():
                self._link(folder, onward)

    def _of(self, path: Path) -> Path:
        return Path(f"{self._root}{path}")

    @property
    def environment(self) -> dict[str, str]:
        """The variables by which the frozen code is found, and reads are noted, under the project's own paths."""
        return {MIRROR: str(self._root), "PWD": str(self.folder)}

    def _link(self, folder: Path, left_out: str) -> None:
        own = self._of(folder)
        atomic.make_folder(own)
        with contextlib.suppress(PermissionError):
            for name in set(atomic.names(folder)).difference([left_out], atomic.names(own)):
                with contextlib.suppress(FileExistsError):
                    os.symlink(os.path.join(folder, name), f"{own}/{name}")

    def _created(self) -> Iterator[Path]:
        for folder, onward in self._onward.items():
            with contextlib.suppress(FileNotFoundError), os.scandir(self._of(folder)) as entries:
                yield from (folder / entry.name for entry in entries if entry.name != onward and not entry.is_symlink())

    def keep_created(self, artifact: Path) -> None:
        """Move all else that the program has created in it to the run's artifact, since the mirror is removed."""
        for path in list(self._created()):
            kept = artifact / os.path.relpath(path, self._project).replace("../", "parent/")
            while os.path.lexists(kept):
                kept = kept.with_name(f"{kept.name}~")
            atomic.make_folder(kept.parent)
            shutil.move(self._of(path), kept)
