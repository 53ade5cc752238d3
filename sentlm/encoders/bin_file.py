"""Reads one vector from a `pytorch_model.bin`. The only kept reader of that format is torch, which `plan` avoids."""

import os
import pickle
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

_ITEM_BYTES = {"DoubleStorage": 8, "LongStorage": 8, "FloatStorage": 4, "HalfStorage": 2, "BFloat16Storage": 2}


class _Contents(pickle.Unpickler):
    """Reads where the file keeps each tensor. It imports and calls nothing that the file names."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.item_bytes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        if name == "OrderedDict":
            return OrderedDict
        if name == "_rebuild_tensor_v2":
            return lambda storage, offset, size, *rest: (storage, offset, size)
        return _ITEM_BYTES[name]

    def persistent_load(self, pid: Any) -> str:
        _, item_bytes, storage, *_ = pid
        self.item_bytes[storage] = item_bytes
        return str(storage)

    def find(self, wanted: Callable[[str], bool]) -> tuple[str, int, int] | None:
        """The vector's storage, and its start and length in bytes."""
        for name, (storage, offset, size) in self.load().items():
            if wanted(name):
                return storage, offset * self.item_bytes[storage], size[0] * self.item_bytes[storage]
        return None


def vector_bytes(path: Path, wanted: Callable[[str], bool]) -> bytes | None:
    """The content of the first one-dimensional tensor whose name is `wanted`, or None if no name is."""
    if not zipfile.is_zipfile(path):
        return _from_legacy_file(path, wanted)
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        span = _Contents(archive.open(f"{root}/data.pkl")).find(wanted)
        if span is None:
            return None
        storage, start, length = span
        return archive.read(f"{root}/data/{storage}")[start : start + length]


def _from_legacy_file(path: Path, wanted: Callable[[str], bool]) -> bytes | None:
    """`vector_bytes` for a file from before torch 1.6.

    It holds three pickles of preamble, the tensors, the order of the storages, and then each storage with its size.
    """
    with path.open("rb") as stream:
        for _ in range(3):
            _Contents(stream).load()
        contents = _Contents(stream)
        span = contents.find(wanted)
        if span is None:
            return None
        storage, start, length = span
        for key in _Contents(stream).load():
            (items,) = struct.unpack("<q", stream.read(8))
            if key == storage:
                break
            stream.seek(items * contents.item_bytes[key], os.SEEK_CUR)
        stream.seek(start, os.SEEK_CUR)
        return stream.read(length)
