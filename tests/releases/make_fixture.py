"""Makes the store, the archive and the expected results of this release, in the folder of its number.

    .venv/bin/python -m tests.releases.make_fixture

For a new release, raise the version, copy the last folder to the new number, and add to its sweep whatever the store's
format has gained. Once a release is out, its folder never changes.

The sweep first runs with the files under `earlier/` in place of their namesakes. The edit to those in `accepted/` is
then accepted, and that to those in `fixed/` is not, so their runs are done again.
"""

import re
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from sentlm import __version__
from tests.support import Project

FOLDER = Path(__file__).parent / __version__.rpartition(".")[0]
MADE = ("store", "results.zip", "results.json")
LEFT_OUT = shutil.ignore_patterns("code", "cache", "index", "logs")
"""What may be deleted from any store, and the frozen code, which is many times as large as all the rest."""


def run_with_edits(project):
    def put_back(kind):
        for path in (FOLDER / "earlier" / kind).glob("*.py"):
            shutil.copyfile(FOLDER / path.name, project.folder / path.name)

    for path in FOLDER.glob("earlier/*/*.py"):
        shutil.copyfile(path, project.folder / path.name)
    project.sentlm("run", "sweep", "--workers", 1, timeout=None)
    put_back("accepted")
    project.sentlm("accept", "sweep", "--why", "It only names a value")
    put_back("fixed")
    project.sentlm("run", "sweep", "--workers", 1)


def forget_the_machine(store, folder):
    """Give the project's folder, the environment and the host plain names, in the store's records and file names."""

    def plain(text):
        text = text.replace(str(folder), "/example/sweep").replace(sys.prefix, "/example/env")
        return re.sub(rf"\b{re.escape(socket.gethostname())}\b", "node1", text)

    for path in [path for path in store.rglob("*") if path.is_file()]:
        if path.suffix == ".json" and not path.is_relative_to(store / "artifacts"):
            path.write_text(plain(path.read_text()))
        path.rename(path.with_name(plain(path.name)))


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve() / "sweep"
        project = Project(shutil.copytree(FOLDER, folder, ignore=shutil.ignore_patterns(*MADE)))
        run_with_edits(project)
        project.sentlm("export", "sweep", "--out", FOLDER / "results.zip")
        (FOLDER / "results.json").write_text(project.sentlm("results", "sweep", "--format", "json").stdout)
        shutil.rmtree(FOLDER / "store", ignore_errors=True)
        forget_the_machine(shutil.copytree(project.store, FOLDER / "store", ignore=LEFT_OUT), folder)


if __name__ == "__main__":
    main()
