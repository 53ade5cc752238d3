"""Bytes to text. chardet detects the encoding, among those that the manual lists."""

import codecs
from collections.abc import Iterator
from typing import IO

_BLOCK_BYTES = 1 << 16
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_CODE_PAGES = ("cp1252", "cp1251", "cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949")


class DecodingError(Exception):
    """A line of a file is not valid in the file's encoding."""

    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


def detect(content: bytes, among: tuple[str, ...] | None = _UNICODE + _CODE_PAGES) -> str | None:
    """The name of the content's encoding, or None if it is not text in any of `among`, which None makes all of them."""
    import chardet

    guess = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=among,
        no_match_encoding=None,
        compat_names=False,
    )
    return guess["encoding"]


def is_code_page(encoding: str) -> bool:
    """Whether an encoding is neither ASCII nor a UTF. Nearly any bytes are valid in one, so detecting it is a guess."""
    return codecs.lookup(encoding).name not in _UNICODE


def decode(stream: IO[bytes], encoding: str) -> Iterator[str]:
    """A stream's text, a block at a time."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        while block := stream.read(_BLOCK_BYTES):
            text = decoder.decode(block)
            line += text.count("\n")
            yield text
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise DecodingError(line + error.object.count(b"\n", 0, error.start)) from None
    except UnicodeError:  # `utf-16` raises this for a file that has no byte-order mark
        raise DecodingError(line) from None
