"""A file's lines: compression, line ends, and files that are not the text they stand for."""

import codecs
import gzip
import itertools
import os
import stat
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sentlm.errors import InputError
from sentlm.text.decoding import NotText, decode

_STAND_INS = (
    (b"version https://git-lfs", "this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."),
    (b"/annex/objects/", "this is a git-annex pointer, not the data. Run `git annex get` in its repository."),
    (b"<!doctype html", "this is a web page, not the data. Download the raw file."),
    (b"<html", "this is a web page, not the data. Download the raw file."),
    (b"pk\x03\x04", "this is a zip archive or an Excel workbook. Unpack it, end its name in .xlsx, or save it as CSV."),
    (b"\xd0\xcf\x11\xe0", "this is an Excel or Word file. Save it as CSV or as plain text."),
    (b"{\\rtf", "this is a rich text file. Save it as plain text."),
    (b"%pdf-", "this is a PDF file. Save its text as plain text."),
)


def fault(path: Path, line: int | str | None, cause: str) -> InputError:
    """The error for a place in a file. `line` is a number, a phrase such as "row 3", or None for the whole file."""
    if line is None:
        return InputError(f"{path}: {cause}")
    place = f"line {line}" if isinstance(line, int) else line
    return InputError(f"{path}, {place}: {cause}")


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


def _split(pieces: Iterator[str], newline: str) -> Iterator[str]:
    """The lines of a text that comes in pieces."""
    unfinished: list[str] = []
    for piece in pieces:
        *lines, rest = piece.split(newline)
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished.clear()
            yield from lines
        unfinished.append(rest)
    if last := "".join(unfinished):
        yield last


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line, empty ones too, with its number from 1 and without its ending. Memory does not grow with the file.

    Only LF and CRLF end a line (or CR, in a file that has no LF): U+2028, form feeds and the like never do.
    """
    with open_bytes(path) as stream:
        refuse_stand_in(path, stream.read(200))
        stream.seek(0)
        try:
            pieces = decode(stream)
            start = next(pieces, "")
            refuse_stand_in(path, start[:200].encode())
            newline = "\r" if "\n" not in start and "\r" in start else "\n"
            for number, line in enumerate(_split(itertools.chain([start], pieces), newline), 1):
                if "\0" in line:
                    raise fault(path, number, "there are zero bytes here: the file is damaged or is not text.")
                # Files joined with `cat` have a byte-order mark at the start of each part.
                yield number, line.lstrip("\ufeff").rstrip("\r\n\x1a")
        except NotText as error:
            raise fault(path, error.line, str(error)) from None


def read_text(path: Path) -> str:
    """A whole file, with every line ended by LF."""
    return "".join(f"{line}\n" for _, line in read_lines(path))
