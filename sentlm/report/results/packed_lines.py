"""Holds a million lines of JSON in a small part of their size."""

import zlib
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

_CHUNK_BYTES = 32 << 10


@lru_cache(maxsize=64)
def _unpacked(chunk: bytes) -> list[bytes]:
    return zlib.decompress(chunk).split(b"\n")


class PackedLines:
    """A list of lines that is compressed in chunks. It is quickest when it is read in order."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._starts = array("Q", [0])
        """The number of the first line of each chunk, and then of the lines that are not packed yet."""
        self._unpacked: list[bytes] = []
        self._unpacked_bytes = 0

    def __len__(self) -> int:
        return self._starts[-1] + len(self._unpacked)

    def append(self, line: bytes) -> None:
        """`line` has no line break but at its end."""
        self._unpacked.append(line.rstrip(b"\n"))
        self._unpacked_bytes += len(line)
        if self._unpacked_bytes >= _CHUNK_BYTES:
            self._chunks.append(zlib.compress(b"\n".join(self._unpacked), 1))
            self._starts.append(len(self))
            self._unpacked, self._unpacked_bytes = [], 0

    def __getitem__(self, number: int) -> bytes:
        chunk = bisect_right(self._starts, number) - 1
        lines = _unpacked(self._chunks[chunk]) if chunk < len(self._chunks) else self._unpacked
        return lines[number - self._starts[chunk]]

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))
