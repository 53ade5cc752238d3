"""Bytes to lines: encodings, line ends, and files that are not the text they stand for."""

import codecs
import gzip
import io
import os
import re
import stat
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sentlm.errors import InputError

_HEAD_BYTES = 1 << 16
_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_STAND_INS = (
    (b"version https://git-lfs", "this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."),
    (b"/annex/objects/", "this is a git-annex pointer, not the data. Run `git annex get` in its repository."),
    (b"<!doctype html", "this is a web page, not the data. Download the raw file."),
    (b"<html", "this is a web page, not the data. Download the raw file."),
    (b"pk\x03\x04", "this is a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV."),
    (b"\xd0\xcf\x11\xe0", "this is an Excel or Word file. Save it as CSV or as plain text."),
    (b"{\\rtf", "this is a rich text file. Save it as plain text."),
    (b"%pdf-", "this is a PDF file. Save its text as plain text."),
)
_UNDECODED = re.compile("[\udc80-\udcff]")
_FOREIGN = re.compile(rb"[\x80-\xff]{5}|[\xc0-\xff]{4}")
_UTF8_LETTER = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\xbf]{2}")
_RESAVE = "Save the whole file as UTF-8."


def fault(path: Path, line: int | str | None, cause: str) -> InputError:
    """The error for a place in a file. `line` is a number, a phrase such as "row 3", or None for the whole file."""
    place = "" if line is None else f", line {line}" if isinstance(line, int) else f", {line}"
    return InputError(f"{path}{place}: {cause}")


def tidy(text: str) -> str:
    """Text with composed accents and one plain space for each run of white space, line separators included."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text)).split())


def refuse_stand_in(path: Path, head: bytes) -> None:
    """Refuse a file whose first bytes show a pointer, a web page or a document in place of data."""
    start = head[:200].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    for mark, cause in _STAND_INS:
        if start.startswith(mark):
            raise fault(path, 1, cause)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file's content, through gzip if it is compressed. A failure to read it is an `InputError`."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe cannot be read twice, and opening it may never return
            raise InputError(f"cannot read {path}: it is a folder, a pipe or a device. Name a plain file.")
        with open(path, "rb") as stream:
            if stream.peek(2)[:2] == b"\x1f\x8b":
                with gzip.GzipFile(fileobj=stream) as unpacked:
                    yield unpacked  # type: ignore[misc]
            else:
                yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise fault(path, None, f"the compressed file is damaged ({error}). Copy or download it again.") from None
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from None


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4 and min(even, odd) <= len(head) // 50:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _windows(path: Path, number: int, line: str) -> str:
    """A line that is not UTF-8, read as Windows-1252 unless it looks like something else."""
    raw = line.encode("utf-8", "surrogateescape")
    if _UTF8_LETTER.search(raw):
        raise fault(path, number, f"this line is UTF-8 with damaged bytes in it. Mend the line. {_RESAVE}")
    if not _FOREIGN.search(raw):
        try:
            return raw.decode("cp1252")
        except UnicodeDecodeError:
            pass
    raise fault(path, number, f"the text is not UTF-8, UTF-16 or Windows-1252. {_RESAVE}")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line, empty ones too, with its number from 1 and without its ending. Holds one line in memory.

    Only LF and CRLF end a line (or CR, in a file that has no LF): U+2028, form feeds and the like never do.
    """
    with open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
        encoding = _encoding(head)
        start = head.decode(encoding, "replace")
        refuse_stand_in(path, head if encoding == "utf-8" else start.encode())
        stream.seek(0)
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
        newline = "\r" if "\n" not in start and "\r" in start else "\n"
        first_seen: dict[str, int] = {}
        number = 0
        try:
            with io.TextIOWrapper(stream, encoding, errors, newline) as lines:
                for number, line in enumerate(lines, 1):
                    if "\0" in line:
                        raise fault(path, number, "there are zero bytes here: the file is damaged or is not text.")
                    if not line.isascii():
                        kind = "Windows-1252" if _UNDECODED.search(line) else "UTF-8"
                        first_seen.setdefault(kind, number)
                        if len(first_seen) > 1:
                            mix = " and ".join(f"line {at} is {name}" for name, at in first_seen.items())
                            raise fault(path, number, f"the file mixes encodings: {mix}. {_RESAVE}")
                        # Files joined with `cat` have a byte-order mark at the start of each part.
                        line = line.lstrip("\ufeff") if kind == "UTF-8" else _windows(path, number, line)
                    yield number, line.rstrip("\r\n\x1a")
        except UnicodeDecodeError:
            cause = f"the {encoding[:6].upper()} text is damaged or cut short. Copy the file again."
            raise fault(path, f"after line {number}" if number else None, cause) from None


def read_text(path: Path) -> str:
    """A whole file, with every line ended by LF."""
    return "".join(f"{line}\n" for _, line in read_lines(path))
