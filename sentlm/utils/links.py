"""Keeps a folder's symbolic links working when the folder moves."""

import os
import shutil
from pathlib import Path


def mend_links(folder: Path, *, doomed: Path | None = None) -> None:
    """Make the links within a folder relative. Those into `doomed`, which is about to be deleted, become copies."""
    folder = folder.resolve()
    paths = [Path(below, name) for below, folders, files in os.walk(folder) for name in (*folders, *files)]
    for link in filter(Path.is_symlink, paths):
        target = Path(os.path.realpath(link))
        if target.is_relative_to(folder):
            link.unlink()
            link.symlink_to(os.path.relpath(target, link.parent))
        elif doomed and target.is_relative_to(doomed.resolve()) and target.exists() and target not in folder.parents:
            link.unlink()
            if target.is_dir():
                shutil.copytree(target, link)
            else:
                shutil.copy2(target, link)
