"""A file's lines: compression, encoding, line ends, and files that are not the text they stand for."""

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
from sentlm.text.decoding import DecodingError, decode, detect, is_code_page

LARGE_BYTES = 16 << 20
"""Detection holds a file in memory, so a larger one that is streamed is taken to be UTF-8."""
_NAME_THE_ENCODING = "Save it as UTF-8 or, for an entry under `datasets:`, name its encoding with `encoding:`."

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
    """The error for a position in a file. `line` is a number, a phrase such as "row 3", or None for the whole file."""
    if line is None:
        return InputError(f"{path}: {cause}")
    where = f"line {line}" if isinstance(line, int) else line
    return InputError(f"{path}, {where}: {cause}")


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


def detect_encoding(path: Path) -> str:
    """The encoding of a file, from its whole content."""
    with open_bytes(path) as stream:
        content = stream.read()
    refuse_stand_in(path, content)
    if (encoding := detect(content)) is None:
        cause = "the file is damaged, is not text, or is in an encoding that cannot be detected."
        raise fault(path, None, f"{cause} {_NAME_THE_ENCODING}")
    if is_code_page(encoding):
        _refuse_damaged_utf8(path, content)
    return encoding


def _refuse_damaged_utf8(path: Path, content: bytes) -> None:
    """One bad byte rules out UTF-8, and a code page would then turn every other accent of the file into nonsense."""
    text = content.decode(errors="replace")
    invalid = text.count("\ufffd")
    valid = len(text) - len(text.encode("ascii", errors="ignore")) - invalid
    if 0 < invalid <= valid:
        cause = "this is not valid utf-8, though most of the file is: it is damaged here, or mixes encodings."
        raise fault(path, text.count("\n", 0, text.index("\ufffd")) + 1, f"{cause} Mend this line.")


def default_encoding(path: Path) -> str:
    """The encoding in which a file is streamed if none is named."""
    is_large = os.path.isfile(path) and os.path.getsize(path) > LARGE_BYTES
    return "utf-8" if is_large else detect_encoding(path)


def is_guess(path: Path, detected: str) -> bool:
    """Whether a file's detected encoding may misread it. ASCII with control characters is detected as a code page."""
    if not is_code_page(detected):
        return False
    with open_bytes(path) as stream:
        return not stream.read().isascii()


def check_guess(path: Path, guessed: str, remedy: str) -> None:
    """Refuse a file that a code page outside those that are detected fits better, and reads as another text."""
    with open_bytes(path) as stream:
        content = stream.read()
    rival = detect(content, among=None) or guessed
    if content.decode(rival, errors="replace") != content.decode(guessed, errors="replace"):
        cause = f"this file is not UTF-8, and may be {guessed} or {rival}, which give different texts."
        raise fault(path, None, f"{cause} {remedy}")


def check_encoding(path: Path, named: str) -> None:
    """Refuse a code page that was named for a Unicode file, which it would turn into nonsense without any error."""
    if not is_code_page(named):
        return
    with open_bytes(path) as stream:
        content = stream.read(LARGE_BYTES)
    detected = detect(content)
    if not content.isascii() and detected and detected.startswith("utf"):
        remedy = "Remove `encoding`, or save all the files in the one that it names."
        raise fault(path, None, f"this file is {detected.removesuffix('-sig')}, but `encoding` is {named}. {remedy}")


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Each line, empty ones too, with its number from 1 and without its ending. Memory is bounded.

    Only LF and CRLF end a line (or CR, in a file that has no LF): U+2028, form feeds and the like never do.
    """
    encoding = encoding or default_encoding(path)
    with open_bytes(path) as stream:
        refuse_stand_in(path, stream.read(200))
        stream.seek(0)
        try:
            pieces = decode(stream, encoding)
            start = next(pieces, "")
            refuse_stand_in(path, start[:200].encode(errors="replace"))
            newline = "\r" if "\n" not in start and "\r" in start else "\n"
            for number, line in enumerate(_split(itertools.chain([start], pieces), newline), 1):
                if "\0" in line:
                    cause = "there are zero bytes here: the file is damaged, is not text, or has another `encoding`."
                    raise fault(path, number, cause)
                # Files joined with `cat` have a byte-order mark at the start of each part.
                yield number, line.lstrip("\ufeff").rstrip("\r\n\x1a")
        except DecodingError as error:
            cause = f"this is not valid {encoding}: the file is damaged here, or has another encoding."
            raise fault(path, error.line, f"{cause} {_NAME_THE_ENCODING}") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """A whole file, with every line ended by LF."""
    return "".join(f"{line}\n" for _, line in read_lines(path, encoding))
