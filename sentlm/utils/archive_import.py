"""Imports sentlm's modules from a copy of their archive in memory.

Python's own importer opens the archive anew for each module, which asks a file server some 1,500 times in every job.
"""

import importlib.util
import io
import marshal
import sys
import zipfile
from collections.abc import Sequence
from importlib.abc import InspectLoader
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

_HEADER_BYTES = 16
"""Of a .pyc file."""


class _FromMemory(InspectLoader):
    def __init__(self, archive: str) -> None:
        self._archive = archive
        with open(archive, "rb") as stream:
            self._zipped = zipfile.ZipFile(io.BytesIO(stream.read()))
        self._members = set(self._zipped.namelist())

    def _member(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        return next((member for member in (f"{stem}/__init__.py", f"{stem}.py") if member in self._members), None)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        member = self._member(name) if name.startswith("sentlm.") else None
        if member is None:
            return None
        file = f"{self._archive}/{member}"
        folders = [file.rpartition("/")[0]] if member.endswith("/__init__.py") else None
        return importlib.util.spec_from_file_location(name, file, loader=self, submodule_search_locations=folders)

    def get_source(self, fullname: str) -> str:
        return importlib.util.decode_source(self._zipped.read(str(self._member(fullname))))

    def get_code(self, fullname: str) -> CodeType:
        """From the archive's bytecode, where it has some for this version of Python."""
        member = self._member(fullname)
        compiled = self._zipped.read(f"{member}c") if f"{member}c" in self._members else b""
        if not compiled.startswith(importlib.util.MAGIC_NUMBER):
            return compile(self.get_source(fullname), f"{self._archive}/{member}", "exec", dont_inherit=True)
        code: CodeType = marshal.loads(compiled[_HEADER_BYTES:])
        return code


def import_from_memory(archive: str) -> None:
    """Read the archive once, and take all of sentlm's modules that are not loaded yet from that copy."""
    sys.meta_path.insert(0, _FromMemory(archive))
