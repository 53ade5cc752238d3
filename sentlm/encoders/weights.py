"""Looks at a checkpoint's pooler without torch, so that `plan` can refuse `cls` before anything runs."""

import json
import pickle
import struct
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

from sentlm.encoders.folder import model_files, weight_files

ABSENT = "absent from its checkpoint"
UNTRAINED = "untrained (its bias is still exactly zero)"
_BYTES = {"DoubleStorage": 8, "LongStorage": 8, "FloatStorage": 4, "HalfStorage": 2, "BFloat16Storage": 2}


def is_pooler_bias(name: str) -> bool:
    return f".{name}".endswith((".pooler.dense.bias", ".pooler.bias"))


def pooler_fault(folder: Path) -> str | None:
    """Why the pooler cannot be used. None if it can, or if only loading the model will tell."""
    for name in weight_files(model_files(folder)):
        if name.endswith(".json"):
            continue
        try:
            bias = (_from_safetensors if name.endswith(".safetensors") else _from_bin)(folder / name)
        except Exception:  # a damaged file, or a form of pickle that only torch reads
            return None
        if bias is not None:
            return None if any(bias) else UNTRAINED
    return ABSENT


def _from_safetensors(path: Path) -> bytes | None:
    with path.open("rb") as stream:
        (size,) = struct.unpack("<Q", stream.read(8))
        for name, tensor in json.loads(stream.read(min(size, path.stat().st_size))).items():
            if is_pooler_bias(name):
                start, end = tensor["data_offsets"]
                stream.seek(8 + size + start)
                return stream.read(end - start)
    return None


class _Outline(pickle.Unpickler):
    """Reads where a .bin file keeps each tensor. It imports and calls nothing that the file names."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.item_bytes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        if name == "OrderedDict":
            return OrderedDict
        if name == "_rebuild_tensor_v2":
            return lambda storage, offset, size, *rest: (storage, offset, size)
        return _BYTES[name]

    def persistent_load(self, pid: Any) -> str:
        _, item_bytes, storage, *_ = pid
        self.item_bytes[storage] = item_bytes
        return str(storage)

    def pooler_bias(self) -> tuple[str, int, int] | None:
        """Its storage, and its start and length in bytes."""
        for name, (storage, offset, size) in self.load().items():
            if is_pooler_bias(name):
                return storage, offset * self.item_bytes[storage], size[0] * self.item_bytes[storage]
        return None


def _from_bin(path: Path) -> bytes | None:
    if not zipfile.is_zipfile(path):
        return _from_legacy_bin(path)
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        if (found := _Outline(archive.open(f"{root}/data.pkl")).pooler_bias()) is None:
            return None
        storage, start, length = found
        return archive.read(f"{root}/data/{storage}")[start : start + length]


def _from_legacy_bin(path: Path) -> bytes | None:
    """Before torch 1.6: three pickles of preamble, the tensors, the order of the storages, then each with its size."""
    with path.open("rb") as stream:
        for _ in range(3):
            _Outline(stream).load()
        outline = _Outline(stream)
        if (found := outline.pooler_bias()) is None:
            return None
        storage, start, length = found
        for each in _Outline(stream).load():
            (items,) = struct.unpack("<q", stream.read(8))
            if each == storage:
                break
            stream.seek(items * outline.item_bytes[each], 1)
        stream.seek(start, 1)
        return stream.read(length)
