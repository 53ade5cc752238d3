"""Bytes to text, a block at a time. charset-normalizer chooses the encoding, among those that the manual lists."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

_BLOCK_BYTES = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WITHOUT_MARK = ["utf_16_le", "utf_16_be"]
"""UTF-16 without a byte-order mark. Nearly any bytes decode this way, but every real file of it has zero bytes."""

_INSIDE_CHARACTER = re.compile(rb"([\x80-\xff]|[\xd8-\xdb].)\Z", re.DOTALL)
_UTF8_CHARACTER = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\xbf]{2}|\xef\xbb\xbf|\xf0\x9f[\x80-\xbf]{2}")
_NOT_WINDOWS_1252 = re.compile(rb"[\x80-\xff]{5}|[\xc0-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")
_RESAVE = "Save the whole file as UTF-8."


class NotText(Exception):
    """The bytes are in none of the encodings, or in several."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def _encoding_of(block: bytes) -> str:
    from charset_normalizer import from_bytes

    wide = b"\0" in block
    readings = from_bytes(
        block[: len(block) // 2 * 2] if wide else block,
        cp_isolation=_ENCODINGS + _WITHOUT_MARK if wide else _ENCODINGS,
        threshold=float("inf"),  # tables and tokenised text do not look like prose
        preemptive_behaviour=False,
    )
    # Windows-1252 comes last: it fits nearly any bytes, and the library often ranks it above a short UTF-8 text.
    return min((reading.encoding for reading in readings), key=lambda name: name == "cp1252", default="cp1252")


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """A stream's bytes, cut between characters."""
    while block := bytearray(stream.read(_BLOCK_BYTES)):
        while _INSIDE_CHARACTER.search(block[-2:]) and (more := stream.read(4)):
            block += more
        yield bytes(block)


def _refuse_nonsense(block: bytes, first_line: int) -> None:
    """Read as Windows-1252, damaged UTF-8 and other alphabets would become nonsense without any error."""

    def line_at(offset: int) -> int:
        return first_line + block.count(b"\n", 0, offset)

    if found := _UTF8_CHARACTER.search(block):
        good = line_at(found.start())
        try:
            block.decode()
        except UnicodeDecodeError as error:
            bad = line_at(error.start)
            if bad == good:
                raise NotText(bad, f"this line is UTF-8 with damaged bytes in it. Mend the line. {_RESAVE}") from None
            cause = f"the file mixes encodings: line {good} is UTF-8 and line {bad} is not. {_RESAVE}"
            raise NotText(bad, cause) from None
        raise NotText(good, f"the file mixes encodings: this line is UTF-8 and earlier ones are not. {_RESAVE}")
    if found := _NOT_WINDOWS_1252.search(block):
        raise NotText(line_at(found.start()), f"the text is not UTF-8, UTF-16 or Windows-1252. {_RESAVE}")


def decode(stream: IO[bytes]) -> Iterator[str]:
    """A stream's text, in pieces. The first block that is more than plain ASCII settles the encoding."""
    encoding, line = "ascii", 1
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for block in _blocks(stream):
            if encoding == "ascii" and (not block.isascii() or (line == 1 and b"\0" in block)):
                encoding = _encoding_of(block)
                decoder = codecs.getincrementaldecoder(encoding)()
            if encoding == "cp1252" and b"\0" not in block:
                _refuse_nonsense(block, line)
            text = decoder.decode(block)
            line += text.count("\n")
            yield text
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        if encoding.startswith(("utf_16", "utf_32")):
            raise NotText(line, f"the UTF-{encoding[4:6]} text is damaged or cut short. Copy the file again.") from None
        raise NotText(line, f"the file mixes encodings, is damaged here, or is not text. {_RESAVE}") from None
