"""Rows of comma-, semicolon- and tab-separated files, and the header among them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sentlm.text.lines import default_encoding, fault, read_lines

NumberedRow = tuple[int, list[str]]
_Lines = Callable[[], Iterator[tuple[int, str]]]
"""Reads a file's lines afresh, so that several passes need not hold them in memory."""

_DELIMITERS = "\t,;|"
HEADER_WITHIN = 30
_SAMPLE_LINES = 400
_EXCEL_DELIMITER = re.compile(r"sep=([,;|\t])[,;|\t]*")
_MARKDOWN_RULE = re.compile(r"(:?-+:?)?")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SENTENCE = re.compile(r"\w \w+ ?[.?!]$")
csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation: `Story ID` is `storyid`."""
    return "".join(character for character in name.casefold() if character.isalnum())


def distinct_keys(path: Path, where: int | str, names: list[str]) -> list[str]:
    """The `column_key`s of a header's names. Two alike are an error."""
    keys = [column_key(name) for name in names]
    for key in keys:
        if key and keys.count(key) > 1:
            raise fault(path, where, f"two columns are named {key!r}. Rename or remove one.")
    return keys


def unquoted(cell: str) -> str:
    """A cell without the quotes that a CSV writer put on it, if it has them."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _csv_rows(path: Path, lines: Iterable[tuple[int, str]], delimiter: str, first: int) -> Iterator[NumberedRow]:
    texts = (line.replace("\r", " ").rstrip(" ") + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error:
        cause = 'a " opens a cell and does not close it. Put the whole cell in quotes and write each " inside as "".'
        raise fault(path, number, cause) from None


def _quoted_tab_rows(lines: Iterable[tuple[int, str]], first: int) -> Iterator[NumberedRow]:
    reader = csv.reader((line.replace("\r", " ") + "\n" for _, line in lines), delimiter="\t", strict=True)
    number = first
    for cells in reader:
        yield number, cells
        number = first + reader.line_num


def _has_cells_across_lines(lines: _Lines) -> bool:
    """Whether line breaks in quoted cells are the one reading that makes tab-separated lines a regular table."""
    if len({line.count("\t") for _, line in lines() if line.strip()}) < 2:
        return False
    widths = set()
    try:
        for _, cells in _quoted_tab_rows(lines(), 1):
            if any("\n" in cell and "\t" in cell for cell in cells):  # a lone quote has swallowed a row
                return False
            if any(cells):
                widths.add(len(cells))
    except csv.Error:
        return False
    return len(widths) == 1


def _tab_rows(lines: _Lines, first: int) -> Iterable[NumberedRow]:
    """One row a line, so a lone quote swallows nothing. Quotes come off only where a CSV writer put them on."""
    with_quotes = (cell.strip() for _, line in lines() if '"' in line for cell in line.split("\t") if '"' in cell)
    bare = not all(map(_QUOTED.fullmatch, with_quotes))
    if bare and _has_cells_across_lines(lines):
        return _quoted_tab_rows(lines(), first)
    # Where quotes stand bare, "Hello." is somebody speaking. Doubled quotes inside still show a CSV writer.
    most_quotes_kept = 2 if bare else 0
    return (
        (number, [unquoted(cell.strip()) if cell.count('"') > most_quotes_kept else cell for cell in line.split("\t")])
        for number, line in lines()
    )


def read_rows(
    path: Path, delimiter: str = "\t", *, quoting: bool = True, first: int = 1, encoding: str | None = None
) -> Iterator[NumberedRow]:
    """The stripped cells of each row that is not empty, from line `first` on, with the line where the row starts.

    With `quoting` off, every `"` is text: that is right for formats that never quote, such as SentEval's.
    """
    encoding = encoding or default_encoding(path)

    def lines() -> Iterator[tuple[int, str]]:
        return itertools.islice(read_lines(path, encoding), first - 1, None)

    rows: Iterable[NumberedRow]
    if not quoting:
        rows = ((number, line.split(delimiter)) for number, line in lines())
    elif delimiter == "\t":
        rows = _tab_rows(lines, first)
    else:
        rows = _csv_rows(path, lines(), delimiter, first)
    for number, cells in rows:
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            yield number, stripped


@dataclass(frozen=True)
class Header:
    """The row of a delimited file that names its columns, and how to read the rows below it."""

    line: int
    delimiter: str
    names: list[str]
    above: list[tuple[int, str]]
    """The lines that are taken for a title."""
    encoding: str | None


def find_header(path: Path, fits: Callable[[list[str]], bool], encoding: str | None = None) -> Header | None:
    """The first row near the top whose cells, as `column_key`s, satisfy `fits`. What is above it is a title."""
    filled = ((number, line) for number, line in read_lines(path, encoding) if line.strip(f" {_DELIMITERS}"))
    top = list(itertools.islice(filled, HEADER_WITHIN))
    for index, (number, line) in enumerate(top):
        if len(line) > 1 << 16:
            continue
        # A header of one column shows no delimiter: the file's ending decides.
        usual = "," if ".csv" in path.name.lower() else "\t"
        for delimiter in sorted(_DELIMITERS, key=lambda mark: (-line.count(mark), mark != usual)):
            cells = next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True))
            if fits([column_key(cell) for cell in cells]):
                return Header(number, delimiter, [cell.strip() for cell in cells], top[:index], encoding)
    return None


def rows_under(path: Path, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below a header, by the names of its columns."""
    keys = distinct_keys(path, header.line, header.names)
    width = max(index for index, key in enumerate(keys, 1) if key)
    for number, line in header.above:
        cells = next(csv.reader([line.replace("\r", " ")], delimiter=header.delimiter))
        fills_every_column = width > 1 and sum(map(bool, cells)) == width
        if fills_every_column and any(_SENTENCE.search(cell) for cell in cells):
            raise fault(path, number, f"this looks like data, but the header is on line {header.line}. Move it up.")
    for number, cells in read_rows(path, header.delimiter, first=header.line, encoding=header.encoding):
        if number == header.line or (len(cells[0]) < 64 and _repeats(cells, keys)):
            continue
        if header.delimiter == "|" and number == header.line + 1 and all(map(_MARKDOWN_RULE.fullmatch, cells)):
            continue
        if any(cells[width:]):
            cause = f"this row has more cells than the header on line {header.line} has names ({width})."
            raise fault(path, number, f"{cause} Put quotes round any cell that holds {header.delimiter!r}.")
        named = itertools.zip_longest(header.names[:width], cells[:width], fillvalue="")
        yield number, {name: cell for name, cell in named if name}


def _repeats(cells: list[str], keys: list[str]) -> bool:
    """Whether a row is the header again, as in files joined with `cat`."""
    return len(cells) == len(keys) and all(column_key(cell) == key for cell, key in zip(cells, keys, strict=True))


def _regularity(lines: list[str], delimiter: str) -> float:
    """The share of the rows that have the commonest number of cells, or 0 if that is one cell."""
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return 0
    [(width, count)] = Counter(map(len, rows)).most_common(1)
    return count / len(rows) if width > 1 else 0


def rows_without_header(path: Path, encoding: str | None = None) -> Iterator[NumberedRow]:
    """The rows of a file that has no header. Its delimiter is the one that gives the most regular table."""
    filled = ((number, line) for number, line in read_lines(path, encoding) if line.strip(f" {_DELIMITERS}"))
    top = list(itertools.islice(filled, _SAMPLE_LINES))
    if not top:
        return iter(())
    if declared := _EXCEL_DELIMITER.fullmatch(top[0][1]):
        return read_rows(path, declared[1], first=top[0][0] + 1, encoding=encoding)
    lines = [line.replace("\r", " ") for _, line in top]
    if sum("\t" in line for line in lines) * 2 >= len(lines):
        return read_rows(path, encoding=encoding)
    # A tie goes to the mark that is rarer in text. Where none divides the lines, each is one cell.
    delimiter = max("\t;|,", key=lambda mark: _regularity(lines, mark))
    return read_rows(path, delimiter, encoding=encoding)
